//! `fill()`: rows for windows without points, and values for the gaps in rows.

use trefoil_series::time::Windows;
use trefoil_series::{Aggregate, FieldType, FieldValue, TimeRange};

use super::calls::{Call, Reduction};
use super::plan::Plan;
use super::rows::{self, Row, Rows, rank};
use crate::Result;
use crate::error::require;
use crate::syntax::Fill;
use crate::term::{Value, cast};

/// More than any chart shows, and soon reached by a slip such as `time(1ns)`.
const MOST_FILLED_WINDOWS: i64 = 10_000_000;

/// Adds a row for each window of `range` that `input` skips. Input without any row stays empty, and an
/// open end of the range is not filled.
pub(super) fn empty_windows<'a>(
    plan: &'a Plan,
    windows: &'a Windows,
    call: &Call,
    input: Rows<'a>,
    range: TimeRange,
) -> Rows<'a> {
    let is_count =
        matches!(call, Call::Fold(Aggregate::Count, _) | Call::Reduce(Reduction::CountDistinct, _));
    let fill = match &plan.fill {
        Fill::None => return input,
        Fill::Null if is_count => Fill::Number(0_i64.into()),
        other => other.clone(),
    };
    let first = (range.start != TimeRange::ALL.start).then(|| windows.around(range.start).start);
    let last = (range.stop != TimeRange::ALL.stop)
        .then(|| windows.around(range.stop.saturating_sub(1)).start);
    let (due, end) = if plan.descending { (last, first) } else { (first, last) };
    let mut filler = Filler {
        plan,
        windows,
        fill,
        kind: call.result_type(),
        input: Box::new(input.fuse()),
        upcoming: None,
        previous: None,
        due,
        end,
        has_begun: false,
    };
    rows::from_fn(move || filler.next())
}

struct Filler<'a> {
    plan: &'a Plan,
    windows: &'a Windows,
    fill: Fill,
    kind: Option<FieldType>,
    input: Rows<'a>,
    upcoming: Option<Row>,
    previous: Option<Row>,
    /// The start of the next window to give.
    due: Option<i64>,
    /// The start of the last.
    end: Option<i64>,
    has_begun: bool,
}

impl Filler<'_> {
    fn next(&mut self) -> Result<Option<Row>> {
        if self.upcoming.is_none() {
            self.upcoming = self.input.next().transpose()?;
        }
        let upcoming_time = self.upcoming.as_ref().map(|row| row.time);
        self.has_begun |= upcoming_time.is_some();
        let order = |time| rank(time, self.plan.descending);
        let is_gap = |&due: &i64| match (upcoming_time, self.end) {
            (Some(time), _) => order(due) < order(time),
            (None, end) => self.has_begun && end.is_some_and(|end| order(due) <= order(end)),
        };
        let row = match self.due.filter(is_gap) {
            Some(due) => {
                let remaining = self.end.or(upcoming_time).unwrap_or(due).abs_diff(due)
                    / self.windows.width.unsigned_abs();
                require!(
                    remaining <= MOST_FILLED_WINDOWS.unsigned_abs(),
                    "the query would fill {remaining} windows, and the limit is {MOST_FILLED_WINDOWS}: widen GROUP BY time, narrow the range or use fill(none)"
                );
                Row { time: due, values: vec![self.value_at(due)] }
            }
            None => {
                let Some(row) = self.upcoming.take() else { return Ok(None) };
                if matches!(self.fill, Fill::Previous | Fill::Linear) {
                    self.previous = Some(row.clone());
                }
                row
            }
        };
        let following = match self.plan.descending {
            true => self.windows.around(row.time.saturating_sub(1)).start,
            false => self.windows.around(row.time).stop,
        };
        // At the end of time there is no further window.
        self.due = Some(following).filter(|&following| following != row.time);
        Ok(Some(row))
    }

    fn value_at(&self, time: i64) -> Value {
        match &self.fill {
            Fill::Number(number) => number_as(number, self.kind),
            Fill::Previous => self.previous.as_ref()?.value().cloned(),
            Fill::Linear => {
                let (before, after) = (self.previous.as_ref()?, self.upcoming.as_ref()?);
                let steps = |time: i64| {
                    (time / self.windows.width - before.time / self.windows.width) as f64
                };
                let slope = (after.value()?.as_f64()? - before.number()) / steps(after.time);
                cast((slope * steps(time) + before.number()).into(), self.kind?)
            }
            Fill::Null | Fill::None => None,
        }
    }
}

fn number_as(number: &FieldValue, kind: Option<FieldType>) -> Value {
    match kind? {
        FieldType::String => Some("".into()),
        FieldType::Boolean => Some(false.into()),
        numeric => cast(number.clone(), numeric),
    }
}

/// Fills the values that are missing where another call or field has made a row.
pub(super) fn gaps_in_rows<'a>(input: Rows<'a>, plan: &'a Plan) -> Rows<'a> {
    let mut stand_ins: Vec<Value> = match &plan.fill {
        Fill::Number(number) => {
            plan.slot_types.iter().map(|&kind| number_as(number, kind)).collect()
        }
        Fill::Previous => vec![None; plan.slot_types.len()],
        Fill::Null | Fill::None | Fill::Linear => return input,
    };
    Box::new(input.map(move |row| {
        let mut row = row?;
        for (value, stand_in) in row.values.iter_mut().zip(&mut stand_ins) {
            if value.is_none() {
                value.clone_from(stand_in);
            } else if plan.fill == Fill::Previous {
                stand_in.clone_from(value);
            }
        }
        Ok(row)
    }))
}
