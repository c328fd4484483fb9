//! The call that lists objects, with their sizes and deadlines, and the state of the engine.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value as Json, json};
use trefoil_engine::inspect::{self, Summary};
use trefoil_engine::{ObjectId, Timestamp, Transaction, key};
use trefoil_session::Session;

use crate::Failure;

/// The page asks every few seconds, so it reads about this many keys in all, unless it is told to read every one.
const KEYS_TO_READ: u64 = 200_000;

#[derive(Deserialize)]
pub(crate) struct Wanted {
    /// Without this, only the catalog is read.
    sizes: Option<Sizes>,
}

#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "lowercase")]
enum Sizes {
    Quick,
    Exact,
}

pub(crate) fn describe(session: &Session, wanted: &Wanted) -> Result<Json, Failure> {
    // Taken first, so that this call's own snapshot is not counted.
    let statistics = session.scope().engine().statistics();
    let listed = session.readable_objects()?;
    let tx = session.scope().read()?;
    let parts = listed.iter().map(|it| 1 + it.indexes.len() as u64).sum::<u64>();
    let most_keys = match wanted.sizes {
        None => 0,
        Some(Sizes::Quick) => (KEYS_TO_READ / (parts + 1)).max(1),
        Some(Sizes::Exact) => u64::MAX,
    };
    let (deadlines, has_more_deadlines) = deadlines(&tx, most_keys)?;
    let measured = |mut summary: Summary| {
        summary.measure(&tx, most_keys)?;
        let (count, next) = deadlines.get(&summary.id).copied().unzip();
        Ok::<_, Failure>(json!({
            "id": summary.id.to_string(), "name": summary.name,
            "keys": summary.keys, "bytes": summary.bytes, "hasMore": summary.keys == most_keys,
            "deadlines": count.unwrap_or(0), "nextDeadline": next.map(Timestamp::millis),
        }))
    };
    let mut objects = Vec::new();
    for it in listed {
        let mut object = measured(it.object)?;
        object["model"] = json!(it.model);
        object["indexes"] = it.indexes.into_iter().map(measured).collect::<Result<_, _>>()?;
        objects.push(object);
    }
    let engine = session.scope().engine();
    let archive = engine
        .replication()
        .map(|it| json!({"lagSeconds": it.lag.as_secs(), "isFailing": it.is_failing}));
    Ok(json!({
        "isStandby": engine.is_standby(), "archive": archive,
        "user": session.identity().name(), "now": tx.now().millis(),
        "objects": objects, "hasMoreDeadlines": has_more_deadlines,
        "fileBytes": statistics.file_bytes, "logBytes": statistics.log_bytes,
        "commits": statistics.commits, "conflicts": statistics.conflicts,
        "openSnapshots": statistics.open_snapshots,
        "isFull": statistics.is_full,
        "isReadOnly": statistics.is_read_only || engine.is_for_reading() && !engine.is_standby(),
    }))
}

/// How many deadlines an object has, and its first.
type Deadlines = HashMap<ObjectId, (u64, Timestamp)>;

/// Also says whether the schedule goes on past `limit`.
fn deadlines(tx: &Transaction, limit: u64) -> Result<(Deadlines, bool), Failure> {
    let (mut found, mut read) = (Deadlines::new(), 0);
    inspect::deadlines(tx, limit.try_into().unwrap_or(usize::MAX), |deadline, target| {
        found.entry(key::decode(target)?.object).or_insert((0, deadline)).0 += 1;
        read += 1;
        Ok(())
    })?;
    Ok((found, read == limit))
}
