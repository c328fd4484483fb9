//! The aggregates whose partial results combine: count, sum, mean, min, max, first and last.
//!
//! Members are read one after another, so memory grows with the windows and not with the series. Where
//! no row needs checking, the series model computes a member's part from its columns or chunk summaries.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use trefoil_series::{Aggregate, Column, FieldValue, Held, TimeRange};

use super::group::Member;
use super::reading::Reading;
use super::rows::{self, Row, Rows};
use super::schema::Variable;
use crate::Result;
use crate::syntax::Operator;
use crate::term::{binary, compare};

/// The result over some points. For a mean, the value is their sum.
struct Partial {
    count: u64,
    row: Row,
}

pub(super) fn fold<'a>(
    reading: Reading<'a>,
    aggregate: Aggregate,
    field: &'a Variable,
    range: TimeRange,
) -> Rows<'a> {
    rows::deferred(move || {
        let mut windows = Windows {
            reading,
            aggregate,
            partials: BTreeMap::new(),
            held: reading.plan.memory.part(),
        };
        for member in &reading.group.members {
            windows.add_member(member, field, range)?;
        }
        for source in &reading.group.unlisted {
            for series in source.scan(reading.plan, range, &reading.group.tags)? {
                windows.add_member(&Member::Stored(series?), field, range)?;
            }
        }
        let Windows { partials, held, .. } = windows;
        let mut partials = partials.into_values();
        Ok(std::iter::from_fn(move || {
            let _until_the_last_row = &held;
            let partial =
                if reading.plan.descending { partials.next_back() } else { partials.next() };
            partial.map(|partial| partial.finish(aggregate))
        }))
    })
}

struct Windows<'a> {
    reading: Reading<'a>,
    aggregate: Aggregate,
    partials: BTreeMap<i64, Partial>,
    held: Held,
}

impl Windows<'_> {
    fn add_member(&mut self, member: &Member, field: &Variable, range: TimeRange) -> Result<()> {
        let reading = self.reading;
        reading.request.step()?;
        if let Member::Stored(stored) = member
            && let Some(column) = stored.plain_column(field)
            && reading.plan.variables.is_empty()
        {
            return self.add_column(column, range);
        }
        reading.member_points(member, field, range).try_for_each(|row| self.add(1, row?))
    }

    fn add_column(&mut self, column: &Column, range: TimeRange) -> Result<()> {
        let reading = self.reading;
        // The scan may reach past `range` for another call's sake. Those points get windows of their own.
        let window_around = move |time| match time {
            _ if time < range.start => TimeRange::new(TimeRange::ALL.start, range.start),
            _ if time >= range.stop => TimeRange::new(range.stop, TimeRange::ALL.stop),
            _ => reading.window(time).intersect(range),
        };
        for result in column.aggregate(self.aggregate, window_around) {
            let result = result?;
            reading.request.step()?;
            if range.contains(result.time) {
                self.add(result.count, Row::single(result.time, result.value))?;
            }
        }
        Ok(())
    }

    /// `row` holds the aggregate of `count` points. That of one point is the point itself.
    fn add(&mut self, count: u64, mut row: Row) -> Result<()> {
        if self.aggregate == Aggregate::Mean {
            row.values[0] = Some((row.number() * count as f64).into());
        }
        match self.partials.entry(self.reading.window(row.time).start) {
            Entry::Occupied(known) => {
                known.into_mut().absorb(self.aggregate, Partial { count, row })
            }
            Entry::Vacant(vacant) => {
                self.held.grow(row.size_bytes())?;
                vacant.insert(Partial { count, row });
            }
        }
        Ok(())
    }
}

impl Partial {
    fn absorb(&mut self, aggregate: Aggregate, other: Self) {
        self.count += other.count;
        let (Some(ours), Some(theirs)) = (self.row.value(), other.row.value()) else { return };
        let greater = compare(theirs, ours).unwrap_or(std::cmp::Ordering::Equal);
        let earlier = self.row.time.cmp(&other.row.time);
        let preference = match aggregate {
            Aggregate::Count => return,
            Aggregate::Sum | Aggregate::Mean => {
                return self.row.values[0] = binary(Operator::Add, ours, theirs);
            }
            Aggregate::Min => greater.reverse().then(earlier),
            Aggregate::Max => greater.then(earlier),
            // Among points of one time InfluxDB takes the greatest, except that the first boolean is false.
            Aggregate::First if matches!(ours, FieldValue::Boolean(_)) => {
                earlier.then(greater.reverse())
            }
            Aggregate::First => earlier.then(greater),
            Aggregate::Last => earlier.reverse().then(greater),
        };
        if preference.is_gt() {
            self.row = other.row;
        }
    }

    fn finish(self, aggregate: Aggregate) -> Row {
        match aggregate {
            Aggregate::Count => Row::single(self.row.time, self.count.cast_signed()),
            Aggregate::Mean => Row::single(self.row.time, self.row.number() / self.count as f64),
            _ => self.row,
        }
    }
}
