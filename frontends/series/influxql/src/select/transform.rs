//! The functions of a row and those before it.

use std::cmp::Ordering;
use std::collections::VecDeque;

use super::calls::Transformation;
use super::indicators;
use super::reading::Reading;
use super::rows::{self, Row, Rows};
use crate::syntax::Operator;
use crate::term::{Value, binary, compare};

type Step = Box<dyn FnMut(&Row) -> Value>;

/// Every input row has a value.
pub(super) fn each_row<'a>(
    transformation: Transformation,
    mut input: Rows<'a>,
    reading: Reading<'a>,
) -> Rows<'a> {
    let mut step = step(transformation);
    let (mut held, mut rows_to_remember) = match transformation {
        Transformation::MovingAverage(period) | Transformation::Indicator { period, .. } => {
            (reading.plan.memory.part(), period)
        }
        _ => (reading.plan.memory.part(), 0),
    };
    rows::from_fn(move || {
        while let Some(row) = input.next().transpose()? {
            reading.request.step()?;
            if let Some(remaining) = rows_to_remember.checked_sub(1) {
                held.grow(2 * size_of::<f64>())?;
                rows_to_remember = remaining;
            }
            if let Some(value) = step(&row) {
                return Ok(Some(Row::single(row.time, value)));
            }
        }
        Ok(None)
    })
}

fn step(transformation: Transformation) -> Step {
    match transformation {
        Transformation::Derivative { unit, non_negative } => {
            between_times(non_negative, move |before, after| {
                let change = binary(Operator::Subtract, after.value()?, before.value()?)?;
                // An unsigned difference would wrap when the value falls.
                let change = if after.number() < before.number() && change.as_f64()? > 0.0 {
                    after.number() - before.number()
                } else {
                    change.as_f64()?
                };
                Some((change / (after.time.abs_diff(before.time) as f64 / unit as f64)).into())
            })
        }
        Transformation::Difference { non_negative } => {
            between_times(non_negative, |before, after| {
                binary(Operator::Subtract, after.value()?, before.value()?)
            })
        }
        Transformation::Elapsed { unit } => {
            let mut previous = None;
            Box::new(move |row| {
                Some((row.time.saturating_sub(previous.replace(row.time)?) / unit).into())
            })
        }
        Transformation::CumulativeSum => {
            let mut total: Value = None;
            Box::new(move |row| {
                total = total.as_ref().map_or(row.value().cloned(), |total| {
                    binary(Operator::Add, total, row.value()?)
                });
                total.clone()
            })
        }
        Transformation::MovingAverage(period) => {
            let (mut recent, mut sum) = (VecDeque::new(), 0.0);
            Box::new(move |row| {
                if recent.len() == period {
                    sum -= recent.pop_front()?;
                }
                recent.push_back(row.number());
                sum += row.number();
                (recent.len() == period).then(|| (sum / period as f64).into())
            })
        }
        Transformation::Indicator { kind, period, hold, warmup } => {
            let mut next = indicators::start(kind, period, warmup);
            let (hold, mut seen) = (hold.unwrap_or(kind.default_hold(period, warmup)), 0);
            Box::new(move |row| {
                let value = next(row.number());
                seen += 1;
                (seen > hold && !value.is_infinite()).then(|| value.into())
            })
        }
    }
}

/// Compares each row with the one before. Of several rows of one time, only the first counts.
fn between_times(skip_falls: bool, change: impl Fn(&Row, &Row) -> Value + 'static) -> Step {
    let mut previous: Option<Row> = None;
    Box::new(move |row| {
        if previous.as_ref().is_some_and(|previous| previous.time == row.time) {
            return None;
        }
        let before = previous.replace(row.clone())?;
        let has_fallen = compare(row.value()?, before.value()?).is_some_and(Ordering::is_lt);
        if skip_falls && has_fallen { None } else { change(&before, row) }
    })
}

/// The area under the line through the points, for each window. The line is cut at a window's edge.
pub(super) fn integral<'a>(reading: Reading<'a>, unit: i64, mut points: Rows<'a>) -> Rows<'a> {
    // The edges of the window around a time, in the order of reading.
    let edges = move |time| match (&reading.plan.windows, reading.plan.window(time)) {
        (None, _) => (0, None),
        (_, window) if reading.plan.descending => (window.stop, Some(window.start)),
        (_, window) => (window.start, Some(window.stop)),
    };
    let area = move |from: (i64, f64), to: (i64, f64)| {
        0.5 * (from.1 + to.1) * (to.0.saturating_sub(from.0) as f64 / unit as f64)
    };
    let order = move |time| rows::rank(time, reading.plan.descending);
    let mut previous: Option<(i64, f64)> = None;
    let (mut window, mut sum) = ((0, None), 0.0);
    rows::from_fn(move || {
        while let Some(row) = points.next().transpose()? {
            let point = (row.time, row.number());
            let Some(before) = previous.replace(point) else {
                window = edges(point.0);
                continue;
            };
            let Some(edge) =
                window.1.filter(|&edge| order(point.0) >= order(edge) && point.0 != before.0)
            else {
                sum += area(before, point);
                continue;
            };
            let share =
                edge.saturating_sub(before.0) as f64 / point.0.saturating_sub(before.0) as f64;
            let at_edge = (edge, before.1 + (point.1 - before.1) * share);
            let finished = Row::single(window.0, sum + area(before, at_edge));
            (window, sum) = (edges(point.0), area(at_edge, point));
            return Ok(Some(finished));
        }
        Ok(previous.take().filter(|last| last.0 != window.0).map(|_| Row::single(window.0, sum)))
    })
}
