//! The aggregates whose partial results combine: count, sum, mean, min, max, first and last.
//!
//! Members are read one after another, so memory grows with the windows and not with the series. Where
//! no row needs checking, the series model computes a member's part from its columns or chunk summaries.

use trefoil_engine::Request;
use trefoil_series::{Aggregate, Column, FieldValue, Held, TimeRange, WindowValue};

use super::group::Member;
use super::partials::{Partial, Partials};
use super::plan::Plan;
use super::reading::Reading;
use super::rows::{self, Row, Rows};
use super::schema::Variable;
use crate::Result;

pub(super) fn fold<'a>(
    Reading { plan, group, slot, request }: Reading<'a>,
    aggregate: Aggregate,
    field: &'a Variable,
    range: TimeRange,
) -> Rows<'a> {
    rows::deferred(move || {
        let mut windows = Windows::new(plan, aggregate, field, range)?;
        // Rows that were computed ahead in vain are computed again, so the group keeps its own.
        if let Some(begun) = group.begun.get(slot) {
            windows.held.grow(begun.held.bytes())?;
            windows.partials.clone_from(&begun.partials);
        }
        for member in &group.members {
            windows.add_member(member, request)?;
        }
        for source in &group.unlisted {
            for series in source.scan(plan, range, &group.tags)? {
                windows.add_member(&Member::Stored(series?), request)?;
            }
        }
        let Windows { partials, held, .. } = windows;
        let mut partials = partials.into_sorted();
        Ok(std::iter::from_fn(move || {
            let _until_the_last_row = &held;
            let partial = if plan.descending { partials.next_back() } else { partials.next() };
            partial.map(|partial| partial.finish(aggregate))
        }))
    })
}

impl Plan {
    /// Empty results for each call. The plan must read its series in turn.
    pub(super) fn begin_calls(&self) -> Result<Vec<Windows<'_>>> {
        let mut begun = Vec::with_capacity(self.calls.len());
        for call in &self.calls {
            let Some(aggregate) = call.folds_with() else { continue };
            let range = self.extended(self.range, call.windows_before());
            begun.push(Windows::new(self, aggregate, call.field(), range)?);
        }
        Ok(begun)
    }

    /// The window of `time`, ended early where it overlaps the next, as it may at a change of the clock.
    #[inline]
    fn own_part_of_window(&self, time: i64) -> TimeRange {
        let mut window = self.window(time);
        if self.windows.as_ref().is_some_and(|windows| !windows.zone.is_utc()) {
            while self.window(window.stop - 1).start != window.start {
                window.stop = time.midpoint(window.stop - 1).min(window.stop - 2) + 1;
            }
        }
        window
    }
}

/// One call's results so far, for one group.
pub(super) struct Windows<'a> {
    plan: &'a Plan,
    aggregate: Aggregate,
    field: &'a Variable,
    range: TimeRange,
    partials: Partials,
    held: Held,
}

impl<'a> Windows<'a> {
    pub(super) fn new(
        plan: &'a Plan,
        aggregate: Aggregate,
        field: &'a Variable,
        range: TimeRange,
    ) -> Result<Self> {
        let mut held = plan.memory.part();
        held.grow(size_of::<Self>())?;
        Ok(Self { plan, aggregate, field, range, partials: Partials::default(), held })
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held.bytes()
    }

    pub(super) fn into_partials(self) -> impl Iterator<Item = Partial> + use<> {
        self.partials.into_sorted()
    }

    /// Returns how many points that took in.
    pub(super) fn add_member(&mut self, member: &Member, request: &Request) -> Result<u64> {
        request.step()?;
        if let Member::Stored(stored) = member
            && let Some(column) = stored.plain_column(self.field)
            && self.plan.variables.is_empty()
        {
            return self.add_column(column, request);
        }
        member.points(self.plan, self.field, self.range, request).try_fold(0, |count, row| {
            let Row { time, mut values } = row?;
            let (start, value) =
                (self.plan.window(time).start.max(self.range.start), values.remove(0));
            self.add(Partial { start, count: 1, time, value, beside: values }).map(|()| count + 1)
        })
    }

    fn add_column(&mut self, column: &Column, request: &Request) -> Result<u64> {
        let (plan, range, mut total) = (self.plan, self.range, 0);
        // The scan may reach past `range` for another call's sake. Those points get windows of their own.
        let window_around = move |time| match time {
            _ if time < range.start => TimeRange::new(TimeRange::ALL.start, range.start),
            _ if time >= range.stop => TimeRange::new(range.stop, TimeRange::ALL.stop),
            _ => plan.own_part_of_window(time).intersect(range),
        };
        for result in column.aggregate(self.aggregate, window_around) {
            let WindowValue { window, count, time, value, .. } = result?;
            request.step()?;
            total += count;
            if range.contains(time) && !self.add_to_float_sum(window.start, count, &value) {
                let (start, value) = (window.start, Some(value));
                self.add(Partial { start, count, time, value, beside: Vec::new() })?;
            }
        }
        Ok(total)
    }

    /// The commonest case of [`Self::add`], without making a partial. False if this is another.
    #[inline]
    fn add_to_float_sum(&mut self, start: i64, count: u64, value: &FieldValue) -> bool {
        let addend = match (self.aggregate, value) {
            (Aggregate::Sum, FieldValue::Float(sum)) => *sum,
            (Aggregate::Mean, FieldValue::Float(mean)) => mean * count as f64,
            _ => return false,
        };
        let Some(Partial { value: Some(FieldValue::Float(sum)), count: known, .. }) =
            self.partials.find(start)
        else {
            return false;
        };
        (*sum, *known) = (*sum + addend, *known + count);
        true
    }

    /// `partial` has the aggregate of its points. That of one point is the point itself.
    #[inline]
    fn add(&mut self, mut partial: Partial) -> Result<()> {
        if self.aggregate == Aggregate::Mean {
            partial.value = Some((partial.number() * partial.count as f64).into());
        }
        self.combine(partial)
    }

    /// `partial` is as [`Self::into_partials`] gives it.
    #[inline]
    pub(super) fn combine(&mut self, partial: Partial) -> Result<()> {
        match self.partials.find(partial.start) {
            Some(known) => known.absorb(self.aggregate, partial),
            None => {
                self.held.grow(partial.size_bytes())?;
                self.partials.insert(partial);
            }
        }
        Ok(())
    }
}
