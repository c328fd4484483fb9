//! Running writes together. A single write is a batch of one, and every batch is atomic and isolated.

use trefoil_engine::PREFETCH_ITEMS;
use trefoil_wide::{Result, require};

use super::{Write, trial};
use crate::run::Run;
use crate::{BatchKind, Outcome};

/// One write of a batch, with its bound values.
pub(crate) struct Member<'a> {
    pub write: &'a Write,
    pub run: &'a Run,
}

/// Runs `members` in their transaction. `kind` is nothing for a lone statement. `chosen` is the batch's own
/// `USING TIMESTAMP`, and `client_timestamp` the default that a driver sent.
pub(crate) fn run_batch(
    members: &[Member],
    kind: Option<BatchKind>,
    chosen: Option<i64>,
    client_timestamp: Option<i64>,
) -> Result<Outcome> {
    let Some(first) = members.first() else { return Ok(Outcome::Done) };
    let is_conditional = members.iter().any(|member| member.write.guard.is_some());
    let has_own_timestamps = members.iter().any(|member| member.write.timestamp.is_some());
    let counters = members.iter().filter(|member| member.write.table.has_counters()).count();
    require!(
        !is_conditional || !members.iter().any(|member| member.write.has_choice()),
        "IN cannot name the rows of a conditional write or batch"
    );
    require!(
        counters == 0 || counters == members.len(),
        "a batch cannot mix counters with other writes"
    );
    require!(
        counters > 0 || kind != Some(BatchKind::Counter),
        "a COUNTER batch holds only writes to counters"
    );
    require!(
        counters == 0 || kind != Some(BatchKind::Logged),
        "writes to counters need a COUNTER or UNLOGGED batch"
    );
    require!(
        chosen.is_none() || !has_own_timestamps,
        "give a TIMESTAMP to the batch or to its statements, not to both"
    );
    require!(
        !(chosen.is_some() || has_own_timestamps) || !(is_conditional || counters > 0),
        "a batch with conditions or counters cannot choose its TIMESTAMP"
    );

    // Conditions and counters build on what they read, so their order must be the server's.
    let client_timestamp = client_timestamp.filter(|_| !is_conditional && counters == 0);
    let by_the_clock = || client_timestamp.unwrap_or_else(|| first.run.new_timestamp());
    let timestamp = chosen.map_or_else(|| after_misdated(members, by_the_clock()), Ok)?;
    // Every write is planned before any is applied: all see the data as it was before the batch.
    let plan_all = |outline: bool| -> Result<Vec<_>> {
        members
            .iter()
            .map(|member| member.write.mutations(member.run, timestamp, outline))
            .collect()
    };
    let (plans, mut answer) = (plan_all(false), Outcome::Done);
    if is_conditional {
        // A change that cannot be made, such as to a missing list item, is no error unless the conditions hold.
        let outlines = if plans.is_err() { plan_all(true)? } else { Vec::new() };
        let (applied, rows) =
            trial::decide(members, plans.as_ref().unwrap_or(&outlines), kind.is_some())?;
        answer = Outcome::Rows(rows);
        if !applied {
            return Ok(answer);
        }
    }
    let mut plans = plans?;
    for (place, member) in members.iter().enumerate() {
        if place.is_multiple_of(PREFETCH_ITEMS) {
            let coming = members.iter().zip(&plans).skip(place).take(PREFETCH_ITEMS);
            let mutations = coming
                .flat_map(|(member, plan)| plan.iter().map(move |it| (&member.write.table, it)));
            trefoil_wide::prefetch(&first.run.tx, mutations);
        }
        std::mem::take(&mut plans[place]).into_iter().try_for_each(|mutation| {
            trefoil_wide::apply(&member.run.tx, &member.write.table, mutation)
        })?;
    }
    Ok(answer)
}

/// `timestamp`, or a later one if that would lose to a write from before the clock was set back.
fn after_misdated(members: &[Member], timestamp: i64) -> Result<i64> {
    let mut earliest = timestamp;
    for Member { write, run } in members.iter().filter(|it| it.run.tx.setback().is_some()) {
        // A write that cannot be planned is reported by the real planning.
        let planned = write.mutations(run, timestamp, false).unwrap_or_default();
        for mutation in planned.iter().filter(|mutation| mutation.timestamp == timestamp) {
            let latest = trefoil_wide::latest_misdated(&run.tx, &write.table, mutation)?;
            earliest = earliest.max(latest.map_or(timestamp, |latest| latest + 1));
        }
    }
    Ok(earliest)
}
