//! The functions that look at a window's points together.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use trefoil_series::Held;

use super::calls::Reduction;
use super::reading::Reading;
use super::rows::{self, Row, Rows};
use super::schema::Variable;
use crate::Result;
use crate::syntax::Operator;
use crate::term::{Value, binary, compare};

/// The points of one window. There is at least one.
type Points<'a> = &'a mut dyn Iterator<Item = Result<Row>>;

pub(super) fn each_window<'a>(
    reading: Reading<'a>,
    reduction: &'a Reduction,
    points: Rows<'a>,
) -> Rows<'a> {
    let mut points = points.peekable();
    let mut results = Vec::new().into_iter();
    let mut held = reading.plan.memory.part();
    rows::from_fn(move || {
        while results.len() == 0 {
            let Some(first) = points.next().transpose()? else { return Ok(None) };
            let (time, window) = (first.time, reading.plan.window(first.time));
            let others = std::iter::from_fn(|| {
                points.next_if(|row| row.as_ref().map_or(true, |row| window.contains(row.time)))
            });
            held.shrink(usize::MAX);
            let mut reduced = reduce(
                reading,
                reduction,
                time,
                &mut std::iter::once(Ok(first)).chain(others),
                &mut held,
            )?;
            reduced.sort_by_key(|row| rows::rank(row.time, reading.plan.descending));
            results = reduced.into_iter();
        }
        Ok(results.next())
    })
}

fn reduce(
    reading: Reading,
    reduction: &Reduction,
    time: i64,
    points: Points,
    held: &mut Held,
) -> Result<Vec<Row>> {
    let one = |value: Value| vec![Row { time, values: vec![value] }];
    Ok(match reduction {
        Reduction::Spread => one(spread(points)?),
        Reduction::Stddev => one(Some(stddev(points)?.into())),
        Reduction::Median => one(Some(median(points, held)?.into())),
        Reduction::Mode => one(mode(&sorted_by_value(points, held)?)),
        Reduction::Distinct => distinct(points, held)?,
        Reduction::CountDistinct => one(Some((distinct(points, held)?.len() as i64).into())),
        Reduction::Percentile(percent) => {
            let sorted = sorted_by_value(points, held)?;
            let rank = (sorted.len() as f64 * percent / 100.0 + 0.5).floor() as usize;
            rank.checked_sub(1)
                .and_then(|position| sorted.into_iter().nth(position))
                .into_iter()
                .collect()
        }
        Reduction::Sample(size) => sample(points, *size, held)?,
        Reduction::Extremes { greatest, count, per } => {
            extremes(points, *greatest, *count, &slots_of(per, reading), held)?
        }
    })
}

fn by_value(a: &Row, b: &Row) -> Ordering {
    a.value().zip(b.value()).and_then(|(a, b)| compare(a, b)).unwrap_or(Ordering::Equal)
}

fn sorted_by_value(points: Points, held: &mut Held) -> Result<Vec<Row>> {
    let mut rows = points
        .map(|row| row.and_then(|row| Ok(held.grow(row.size_bytes()).map(|()| row)?)))
        .collect::<Result<Vec<_>>>()?;
    rows.sort_by(by_value);
    Ok(rows)
}

fn spread(points: Points) -> Result<Value> {
    let Some(mut least) = points.next().transpose()? else { return Ok(None) };
    let mut greatest = least.clone();
    for row in points {
        let row = row?;
        if by_value(&row, &least).is_lt() {
            least = row;
        } else if by_value(&row, &greatest).is_gt() {
            greatest = row;
        }
    }
    Ok(greatest
        .value()
        .zip(least.value())
        .and_then(|(greatest, least)| binary(Operator::Subtract, greatest, least)))
}

/// Welford's method, which needs one pass and loses no precision to large values.
fn stddev(points: Points) -> Result<f64> {
    let (mut count, mut mean, mut squares) = (0.0, 0.0, 0.0);
    for row in points {
        let number = row?.number();
        let distance = number - mean;
        count += 1.0;
        mean += distance / count;
        squares += distance * (number - mean);
    }
    Ok(f64::sqrt(squares / (count - 1.0)))
}

fn median(points: Points, held: &mut Held) -> Result<f64> {
    let mut numbers = points
        .map(|row| {
            held.grow(2 * size_of::<f64>())?;
            Ok(row?.number())
        })
        .collect::<Result<Vec<_>>>()?;
    numbers.sort_unstable_by(f64::total_cmp);
    let (lower, upper) = (numbers[(numbers.len() - 1) / 2], numbers[numbers.len() / 2]);
    Ok(lower + (upper - lower) / 2.0)
}

/// As in InfluxDB, of two repeated values that tie the greater wins unless it first came after the
/// other's last, and with no repeats the least value wins.
fn mode(sorted: &[Row]) -> Value {
    let is_boolean =
        matches!(sorted.first()?.value(), Some(trefoil_series::FieldValue::Boolean(_)));
    let winner = sorted.chunk_by(|a, b| by_value(a, b).is_eq()).reduce(|best, run| {
        let wins_tie = is_boolean || (run.len() > 1 && run[0].time <= best[best.len() - 1].time);
        if run.len() > best.len() || (run.len() == best.len() && wins_tie) { run } else { best }
    });
    winner?[0].value().cloned()
}

/// Values cannot be hashed as they are, since floats are among them.
fn fingerprint<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    values.into_iter().map(|value| format!("{value:?}")).collect()
}

fn distinct(points: Points, held: &mut Held) -> Result<Vec<Row>> {
    let (mut seen, mut firsts) = (HashSet::new(), Vec::new());
    for row in points {
        let row = row?;
        if seen.insert(fingerprint(&row.values)) {
            held.grow(2 * row.size_bytes())?;
            firsts.push(row);
        }
    }
    firsts.sort_by(by_value);
    Ok(firsts)
}

/// Reservoir sampling: each point is equally likely to be kept, without knowing how many will come.
fn sample(points: Points, size: usize, held: &mut Held) -> Result<Vec<Row>> {
    let mut kept = Vec::new();
    for (position, row) in points.enumerate() {
        let row = row?;
        if position < size {
            held.grow(row.size_bytes())?;
            kept.push(row);
        } else if let Some(replaced) = kept.get_mut(fastrand::usize(..=position)) {
            *replaced = row;
        }
    }
    Ok(kept)
}

/// Where the selected variables named by `per` stand in a row.
fn slots_of(per: &[Variable], reading: Reading) -> Vec<usize> {
    let variables = reading.plan.variables.iter().enumerate();
    variables
        .filter(|(_, variable)| per.contains(variable))
        .map(|(position, _)| 1 + position)
        .collect()
}

fn extremes(
    points: Points,
    greatest: bool,
    count: usize,
    per: &[usize],
    held: &mut Held,
) -> Result<Vec<Row>> {
    let best_first = |a: &Row, b: &Row| {
        if greatest { by_value(b, a) } else { by_value(a, b) }.then(a.time.cmp(&b.time))
    };
    let keep_best = |rows: &mut Vec<Row>| {
        rows.sort_by(best_first);
        rows.truncate(count);
    };
    let mut kept: Vec<Row> = Vec::new();
    let mut position_of_tags = HashMap::new();
    let mut counted = 0;
    for row in points {
        let row = row?;
        if !per.is_empty() {
            let position = *position_of_tags
                .entry(fingerprint(per.iter().map(|&slot| &row.values[slot])))
                .or_insert(kept.len());
            if let Some(rival) = kept.get_mut(position) {
                if best_first(&row, rival).is_lt() {
                    *rival = row;
                }
                continue;
            }
        } else if kept.len() / 2 > count {
            keep_best(&mut kept);
        }
        if kept.len() == counted {
            held.grow(row.size_bytes())?;
            counted += 1;
        }
        kept.push(row);
    }
    keep_best(&mut kept);
    Ok(kept)
}
