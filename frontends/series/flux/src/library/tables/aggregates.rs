//! Functions that replace each table by its group key and a computed value.

use std::collections::BTreeMap;
use std::rc::Rc;

use trefoil_series::Aggregate;

use super::columns::{Grouping, POINT_COLUMNS};
use super::partials::Each;
use super::reshaped::{Reshaped, one_row_of_each_series};
use super::rows::first_appearances;
use super::{joins, partials, quantiles, selectors};
use crate::error::{bail, invalid};
use crate::library::natives;
use crate::runtime::{Call, Name, Native, Origin, Stream};
use crate::storage::Read;
use crate::{Cell, Column, Kind, Result, Table};

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "count"("<-tables column") => |call| called(call, Aggregate::Count),
    "sum"("<-tables column") => |call| called(call, Aggregate::Sum),
    "mean"("<-tables column") => |call| called(call, Aggregate::Mean),
    "spread"("<-tables column") => |call| of_column(call, call.tables()?, call.column()?, spread),
    "stddev"("<-tables column mode") => |call| {
        let lost_freedom = if call.choice("mode", &["sample", "population"])? == "sample" { 1.0 } else { 0.0 };
        of_numbers(call, move |numbers| (moment(numbers, 2) / (numbers.len() as f64 - lost_freedom)).sqrt())
    },
    "skew"("<-tables column") => |call| {
        of_numbers(call, |numbers| (numbers.len() as f64).sqrt() * moment(numbers, 3) / moment(numbers, 2).powf(1.5))
    },
    "quantile"("<-tables column q method compression") => |call| quantiles::quantile(call, call.get("q")?),
    "median"("<-tables column method compression") => |call| quantiles::quantile(call, 0.5),
    "mode"("<-tables column") => mode,
    "distinct"("<-tables column") => distinct,
    "integral"("<-tables unit timeColumn column interpolate") => |call| {
        integral(call, call.choice("interpolate", &["", "linear"])? == "linear", false)
    },
    "timeWeightedAvg"("<-tables unit") => |call| integral(call, true, true),
    "covariance"("<-tables columns pearsonr valueDst") => |call| {
        covariance(call, call.tables()?, call.get("columns")?, call.or("pearsonr", false)?)
    },
    "cov"("x y on pearsonr") => |call| joined_covariance(call, call.or("pearsonr", false)?),
    "pearsonr"("x y on") => |call| joined_covariance(call, true),
};

pub(super) fn called(call: &Call, aggregate: Aggregate) -> Result<Stream> {
    simple(call, call.tables()?, aggregate, call.column()?)
}

/// One of the aggregates and selectors that storage can compute.
pub(super) fn simple(
    call: &Call,
    input: Stream,
    aggregate: Aggregate,
    column: Name,
) -> Result<Stream> {
    let on_value = *column == *"_value";
    match input.origin().clone() {
        Origin::Read(read) if on_value && read.is_pushed_down(call.context) => {
            read.aggregated(call, aggregate, None)
        }
        Origin::Windowed(read, windows) if on_value && read.is_pushed_down(call.context) => {
            read.aggregated(call, aggregate, Some(windows))
        }
        Origin::ReshapedWindows(reshaped, windows) if on_value => {
            let pushed = partials::aggregate(call, &reshaped, aggregate, Each::Window(windows))?;
            pushed.map_or_else(|| on_rows(call, input, aggregate, column), Ok)
        }
        Origin::Reshaped(reshaped) if on_value => {
            let grouped = reshaped.as_grouped_read().filter(|_| aggregate != Aggregate::Mean);
            let Some((read, grouping)) = grouped else {
                let pushed = partials::aggregate(call, &reshaped, aggregate, Each::Table)?;
                return pushed.map_or_else(|| on_rows(call, input, aggregate, column), Ok);
            };
            // Each series is reduced first, so the groups hold a row for each series, not each point.
            let partial = simple(call, (**read).clone().stream(call)?, aggregate, column.clone())?;
            let (combine, column) = match aggregate {
                Aggregate::Count => (Aggregate::Sum, column),
                // As in InfluxDB, these go by time across the series of a group.
                Aggregate::First => (Aggregate::Min, "_time".into()),
                Aggregate::Last => (Aggregate::Max, "_time".into()),
                _ => (aggregate, column),
            };
            on_rows(call, grouping.apply(call, partial)?, combine, column)
        }
        _ => on_rows(call, input, aggregate, column),
    }
}

pub(super) fn on_rows(
    call: &Call,
    input: Stream,
    aggregate: Aggregate,
    column: Name,
) -> Result<Stream> {
    match aggregate {
        // Flux counts nulls too.
        Aggregate::Count => {
            of_column(call, input, column, |column| Ok((Kind::Int, Cell::Int(column.len() as i64))))
        }
        Aggregate::Sum => of_column(call, input, column, |column| {
            column.require_numeric("sum")?;
            Ok((column.kind(), column.cells().fold(Cell::Null, add)))
        }),
        Aggregate::Mean => of_column(call, input, column, |column| {
            let numbers = column.numbers("mean")?.flatten();
            let (sum, count) =
                numbers.fold((0.0, 0.0), |(sum, count), number| (sum + number, count + 1.0));
            Ok((Kind::Float, (count > 0.0).then_some(sum / count).into()))
        }),
        selector => selectors::select(call, input, selector, column),
    }
}

/// The sum of two numbers of one type, either of which may be null.
pub(super) fn add(left: Cell, right: Cell) -> Cell {
    match (left, right) {
        (Cell::Int(left), Cell::Int(right)) => Cell::Int(left.wrapping_add(right)),
        (Cell::UInt(left), Cell::UInt(right)) => Cell::UInt(left.wrapping_add(right)),
        (Cell::Float(left), Cell::Float(right)) => Cell::Float(left + right),
        (Cell::Null, only) | (only, _) => only,
    }
}

/// `input` without the columns that an aggregate of `column` ignores, if they would otherwise be
/// spelled out for every point of a group.
pub(super) fn narrowed(call: &Call, input: Stream, column: Name) -> Result<Stream> {
    let reshaped = Reshaped::of(&input);
    let Some((read, grouping)) = reshaped.as_grouped_read() else { return Ok(input) };
    group_narrowly(call, (**read).clone(), grouping, column)
}

fn group_narrowly(
    call: &Call,
    read: Read,
    grouping: &Rc<Grouping>,
    column: Name,
) -> Result<Stream> {
    let wanted = grouping.clone();
    let narrow = read.stream_alone(call)?.map_parts(call, move |_, mut table| {
        // Without its key columns a part would be taken for a piece of the table before it, which
        // is harmless here: the only reader regroups.
        table
            .columns
            .retain(|it| wanted.includes(&it.name) || it.name == column || it.name() == "_time");
        Ok(table)
    })?;
    grouping.apply(call, narrow)
}

fn of_column(
    call: &Call,
    input: Stream,
    name: Name,
    compute: impl Fn(&Column) -> Result<(Kind, Cell)> + 'static,
) -> Result<Stream> {
    // The whole table is held, so it is worth dropping the other columns first.
    let kept = name.clone();
    let input = narrowed(call, input, name.clone())?.map_parts(call, move |_, mut part| {
        part.columns.retain(|column| column.in_key || column.name == kept);
        Ok(part)
    })?;
    input.map_tables(call, move |_, table| {
        let (kind, cell) = compute(table.column(&name)?)?;
        table.keys_with([Column::collect(name.clone(), kind, [cell])?])
    })
}

/// A float computed from the numbers of the column that are not null; null if there is none.
pub(super) fn of_numbers(
    call: &Call,
    compute: impl Fn(&mut [f64]) -> f64 + 'static,
) -> Result<Stream> {
    let function = call.name;
    of_column(call, call.tables()?, call.column()?, move |column| {
        let mut numbers: Vec<f64> = column.numbers(function)?.flatten().collect();
        Ok((Kind::Float, (!numbers.is_empty()).then(|| compute(&mut numbers)).into()))
    })
}

pub(super) fn average(numbers: &[f64]) -> f64 {
    numbers.iter().sum::<f64>() / numbers.len() as f64
}

/// The sum of the deviations from the mean, each raised to `power`.
fn moment(numbers: &[f64], power: i32) -> f64 {
    let mean = average(numbers);
    numbers.iter().map(|number| (number - mean).powi(power)).sum()
}

fn spread(column: &Column) -> Result<(Kind, Cell)> {
    column.require_numeric("spread")?;
    let present = || column.cells().filter(|cell| !cell.is_null());
    let width = match present().max().zip(present().min()) {
        Some((Cell::Int(max), Cell::Int(min))) => Cell::Int(max.wrapping_sub(min)),
        Some((Cell::UInt(max), Cell::UInt(min))) => Cell::UInt(max - min),
        Some((Cell::Float(max), Cell::Float(min))) => Cell::Float(max - min),
        _ => Cell::Null,
    };
    Ok((column.kind(), width))
}

/// The most frequent values, or null if all are equally frequent.
fn mode(call: &Call) -> Result<Stream> {
    let name = call.column()?;
    call.tables()?.map_tables(call, move |_, table| {
        let column = table.column(&name)?;
        let mut counts: BTreeMap<Cell, usize> = BTreeMap::new();
        column
            .cells()
            .filter(|cell| !cell.is_null())
            .for_each(|cell| *counts.entry(cell).or_default() += 1);
        let (distinct, most) = (counts.len(), counts.values().copied().max());
        counts.retain(|_, count| Some(*count) == most);
        let modes = match counts.len() == distinct && !column.in_key {
            true => vec![Cell::Null],
            false => counts.into_keys().collect(),
        };
        table.keys_with([Column::collect("_value", column.kind(), modes)?])
    })
}

fn distinct(call: &Call) -> Result<Stream> {
    let name = call.column()?;
    let input = call.tables()?;
    let input = match Reshaped::of(&input).as_grouped_read() {
        _ if POINT_COLUMNS.contains(&&*name) || !call.context.push_down => {
            narrowed(call, input, name.clone())?
        }
        Some((read, grouping)) => {
            group_narrowly(call, read.ends(1, false), grouping, name.clone())?
        }
        None => one_row_of_each_series(call, input)?,
    };
    input.map_tables(call, move |_, table| {
        let absent = Column::nulls("_value", Kind::String, 1);
        let column = table.find(&name).unwrap_or(&absent);
        let cells = first_appearances(column).into_iter().map(|row| column.get(row));
        let values = Column::collect("_value", column.kind(), cells)?;
        let mut result = table.keys_only(values.len());
        result.replace(values);
        Ok(result)
    })
}

/// The area under straight lines between the points, which `extend` to the table's bounds.
fn integral(call: &Call, extend: bool, averaged: bool) -> Result<Stream> {
    let (unit, name, time_column) =
        (call.unit("unit")?, call.column()?, call.text("timeColumn", "_time")?);
    call.tables()?.map_tables(call, move |_, table| {
        let edge = |name| {
            let time = table.key_cell(name).and_then(|cell| cell.time());
            time.ok_or_else(|| {
                invalid!("integral function needs {name} column to be part of group key")
            })
        };
        let (start, stop) = (edge("_start")?, edge("_stop")?);
        let times = ordered_times(&table, &time_column)?;
        let numbers = table.column(&name)?.numbers("integral")?;
        let mut points: Vec<(i64, f64)> =
            times.into_iter().zip(numbers).filter_map(|(time, it)| Some((time, it?))).collect();
        points.dedup_by_key(|(time, _)| *time);
        let elapsed = |from: i64, to: i64| (i128::from(to) - i128::from(from)) as f64;
        if let (true, Some(&first), Some(&last)) = (extend, points.first(), points.last()) {
            let on_line = |near: (i64, f64), far: (i64, f64), time| match near.0 == far.0 {
                true => (time, near.1),
                false => (
                    time,
                    near.1 + (far.1 - near.1) / elapsed(near.0, far.0) * elapsed(near.0, time),
                ),
            };
            let inner = 1.min(points.len() - 1);
            let ends = (
                on_line(first, points[inner], start.min(first.0)),
                on_line(last, points[points.len() - 1 - inner], stop),
            );
            points.insert(0, ends.0);
            points.push(ends.1);
        }
        let divisor = if averaged { elapsed(start, stop) } else { unit as f64 };
        let strips = points
            .windows(2)
            .map(|pair| 0.5 * (pair[0].1 + pair[1].1) * elapsed(pair[0].0, pair[1].0) / divisor);
        table.keys_with([Column::repeated(
            name.clone(),
            Cell::Float(strips.fold(0.0, |sum, strip| sum + strip)),
            1,
        )])
    })
}

pub(super) fn ordered_times(table: &Table, column: &str) -> Result<Vec<i64>> {
    let times = table.times(column)?;
    if !times.is_sorted() {
        bail!("found out-of-order times in column {column:?}; sort by it first");
    }
    Ok(times)
}

fn covariance(call: &Call, input: Stream, columns: Vec<Name>, normalize: bool) -> Result<Stream> {
    let Ok([first, second]) = <[Name; 2]>::try_from(columns) else {
        bail!("must provide exactly two columns")
    };
    let target = call.text("valueDst", "_value")?;
    input.map_tables(call, move |_, table| {
        let pairs = table
            .column(&first)?
            .numbers("covariance")?
            .zip(table.column(&second)?.numbers("covariance")?);
        let (left, right): (Vec<f64>, Vec<f64>) =
            pairs.filter_map(|(left, right)| left.zip(right)).unzip();
        let (left_mean, right_mean) = (average(&left), average(&right));
        let product: f64 = left
            .iter()
            .zip(&right)
            .map(|(left, right)| (left - left_mean) * (right - right_mean))
            .sum();
        let divisor = match left.len() {
            0 | 1 => f64::NAN,
            _ if normalize => (moment(&left, 2) * moment(&right, 2)).sqrt(),
            count => count as f64 - 1.0,
        };
        table.keys_with([Column::repeated(target.clone(), Cell::Float(product / divisor), 1)])
    })
}

fn joined_covariance(call: &Call, normalize: bool) -> Result<Stream> {
    let joined =
        joins::on_columns(call, [("x".into(), call.get("x")?), ("y".into(), call.get("y")?)])?;
    covariance(call, joined, vec!["_value_x".into(), "_value_y".into()], normalize)
}
