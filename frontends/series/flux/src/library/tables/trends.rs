//! Functions that relate each row to the rows before it.

use trefoil_series::TimeRange;

use super::aggregates::{add, ordered_times};
use super::rows::{for_each_row, is_true};
use crate::library::natives;
use crate::runtime::{Call, Function, Name, Native, Stream};
use crate::time::{Duration, Location, Windows};
use crate::{Cell, Column, Kind, Result, Table};

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "derivative"("<-tables unit nonNegative columns timeColumn initialZero") => |call| {
        derivative(call, call.or("nonNegative", false)?)
    },
    "difference"("<-tables nonNegative columns keepFirst initialZero") => |call| {
        let flag = |name| call.or(name, false);
        let rule = Difference { non_negative: flag("nonNegative")?, keep_first: flag("keepFirst")?, initial_zero: flag("initialZero")? };
        rule.apply(call)
    },
    "increase"("<-tables columns") => |call| {
        cumulative_sum(call, Difference { non_negative: true, keep_first: true, initial_zero: true }.apply(call)?)
    },
    "cumulativeSum"("<-tables columns") => |call| cumulative_sum(call, call.tables()?),
    "elapsed"("<-tables unit timeColumn columnName") => elapsed,
    "stateCount"("<-tables fn column") => |call| track_state(call, Some(call.text("column", "stateCount")?), None, "unit"),
    "stateDuration"("<-tables fn column timeColumn unit") => |call| {
        track_state(call, None, Some(call.text("column", "stateDuration")?), "unit")
    },
    "stateTracking"("<-tables fn countColumn durationColumn durationUnit timeColumn") => |call| {
        track_state(call, call.optional("countColumn")?, call.optional("durationColumn")?, "durationUnit")
    },
};

pub(crate) static INTERPOLATE: &[Native] = natives! {
    "linear"("<-tables every") => interpolate,
};

pub(crate) static EVENTS: &[Native] = natives! {
    "duration"("<-tables unit columnName timeColumn stopColumn stop") => event_durations,
};

/// Replaces each of the columns `names` that the table has.
fn rewrite(
    table: &mut Table,
    names: &[Name],
    compute: impl Fn(&Column) -> Result<Column>,
) -> Result<()> {
    for name in names {
        if let Some(column) = table.find(name) {
            table.set_outside_key(compute(column)?)?;
        }
    }
    Ok(())
}

/// `current` less `previous`. Integers stay integers, so large counters lose no digits.
fn change(previous: &Cell, current: &Cell) -> Cell {
    match (previous, current) {
        (Cell::Int(previous), Cell::Int(current)) => Cell::Int(current.wrapping_sub(*previous)),
        (Cell::UInt(previous), Cell::UInt(current)) => {
            Cell::Int(current.wrapping_sub(*previous) as i64)
        }
        (Cell::Float(previous), Cell::Float(current)) => Cell::Float(current - previous),
        _ => Cell::Null,
    }
}

fn zero(kind: Kind) -> Cell {
    match kind {
        Kind::Int => Cell::Int(0),
        Kind::UInt => Cell::UInt(0),
        _ => Cell::Float(0.0),
    }
}

pub(super) fn derivative(call: &Call, non_negative: bool) -> Result<Stream> {
    let (unit, names, time_column) =
        (call.unit("unit")? as f64, call.columns()?, call.text("timeColumn", "_time")?);
    let initial_zero = call.or("initialZero", false)?;
    call.tables()?.map_tables(call, move |_, table| {
        let times = ordered_times(&table, &time_column)?;
        let rows: Vec<usize> =
            (0..table.len()).filter(|&row| row == 0 || times[row] != times[row - 1]).collect();
        let mut table = table.take(rows.iter().copied());
        rewrite(&mut table, &names, |column| {
            column.require_numeric("derivative")?;
            let mut previous: Option<(i64, Cell)> = None;
            let rates = column.cells().zip(&rows).map(|(cell, &row)| {
                cell.number()?;
                let (then, before) = previous.replace((times[row], cell.clone()))?;
                if non_negative && cell < before {
                    return initial_zero.then_some(0.0);
                }
                Some(change(&before, &cell).number()? / (times[row].abs_diff(then) as f64 / unit))
            });
            Column::collect(column.name.clone(), Kind::Float, rates.map(Cell::from))
        })?;
        Ok(table.take(1..table.len()))
    })
}

struct Difference {
    non_negative: bool,
    keep_first: bool,
    initial_zero: bool,
}

impl Difference {
    fn apply(self, call: &Call) -> Result<Stream> {
        let names = call.columns()?;
        call.tables()?.map_tables(call, move |_, mut table| {
            rewrite(&mut table, &names, |column| self.of(column))?;
            Ok(if self.keep_first { table } else { table.take(1..table.len()) })
        })
    }

    fn of(&self, column: &Column) -> Result<Column> {
        column.require_numeric("difference")?;
        let kind = if column.kind() == Kind::UInt { Kind::Int } else { column.kind() };
        let origin = zero(column.kind());
        let mut previous = None;
        let changes = column.cells().map(|cell| {
            if cell.is_null() {
                return Cell::Null;
            }
            match previous.replace(cell.clone()) {
                None if self.keep_first && self.initial_zero => zero(kind),
                Some(before) if !self.non_negative || cell >= before => change(&before, &cell),
                // A counter that fell has started again from zero.
                Some(_) if self.initial_zero && cell >= origin => change(&origin, &cell),
                _ => Cell::Null,
            }
        });
        Column::collect(column.name.clone(), kind, changes)
    }
}

fn cumulative_sum(call: &Call, input: Stream) -> Result<Stream> {
    let names = call.columns()?;
    input.map_tables(call, move |_, mut table| {
        rewrite(&mut table, &names, |column| {
            if !column.kind().is_numeric() {
                return Ok(column.clone());
            }
            let totals = column.cells().scan(zero(column.kind()), |total, cell| {
                *total = add(total.clone(), cell);
                Some(total.clone())
            });
            Column::collect(column.name.clone(), column.kind(), totals)
        })?;
        Ok(table)
    })
}

fn elapsed(call: &Call) -> Result<Stream> {
    let (unit, time_column, name) = (
        call.unit("unit")?,
        call.text("timeColumn", "_time")?,
        call.text("columnName", "elapsed")?,
    );
    call.tables()?.map_tables(call, move |_, table| {
        let times = table.times(&time_column)?;
        let gaps = times.windows(2).map(|pair| Cell::Int(pair[1].saturating_sub(pair[0]) / unit));
        let mut table = table.take(1..table.len());
        table.set_outside_key(Column::collect(name.clone(), Kind::Int, gaps)?).map(|()| table)
    })
}

/// The time from each row to the next, and from the last to the stop.
fn event_durations(call: &Call) -> Result<Stream> {
    let unit = if call.has("unit") { call.unit("unit")? } else { 1 };
    let stop = if call.has("stop") { Some(call.time("stop")?) } else { None };
    let (name, time_column, stop_column) = (
        call.text("columnName", "duration")?,
        call.text("timeColumn", "_time")?,
        call.text("stopColumn", "_stop")?,
    );
    call.tables()?.map_tables(call, move |_, mut table| {
        let times = table.times(&time_column)?;
        let stop = match stop {
            None => table.times(&stop_column)?.last().copied(),
            given => given,
        };
        let ends = times.iter().copied().skip(1).chain(stop);
        let lengths =
            times.iter().zip(ends).map(|(start, end)| Cell::Int(end.saturating_sub(*start) / unit));
        let column = Column::collect(name.clone(), Kind::Int, lengths)?;
        table.set_outside_key(column).map(|()| table)
    })
}

/// How many rows, and how long, `fn` has held without a break; -1 where it does not hold.
fn track_state(
    call: &Call,
    count_column: Option<Name>,
    duration_column: Option<Name>,
    unit: &str,
) -> Result<Stream> {
    let (function, position) = (call.get::<Function>("fn")?, call.position);
    let (unit, time_column) = (call.unit(unit)?, call.text("timeColumn", "_time")?);
    call.tables()?.map_tables(call, move |context, mut table| {
        // For each row, the row at which its state began.
        let mut since: Vec<Option<usize>> = Vec::with_capacity(table.len());
        for_each_row(context, position, &function, &table, |row, verdict| {
            let began = since.last().copied().flatten().unwrap_or(row);
            since.push(is_true(verdict)?.then_some(began));
            Ok(())
        })?;
        let column = |name: &Name, measure: &dyn Fn(usize, usize) -> i64| {
            let cells = since
                .iter()
                .enumerate()
                .map(|(row, began)| Cell::Int(began.map_or(-1, |began| measure(began, row))));
            Column::collect(name.clone(), Kind::Int, cells)
        };
        if let Some(name) = &count_column {
            table.set_outside_key(column(name, &|began, row| (row - began + 1) as i64)?)?;
        }
        if let Some(name) = &duration_column {
            let times = ordered_times(&table, &time_column)?;
            table.set_outside_key(column(name, &|began, row| {
                times[row].saturating_sub(times[began]) / unit
            })?)?;
        }
        Ok(table)
    })
}

/// Adds a row at each multiple of `every` between two points, on the line between them.
fn interpolate(call: &Call) -> Result<Stream> {
    let every = call.get("every")?;
    let grid = Windows::new(every, every, Duration::ZERO, Location::default())?;
    call.tables()?.map_tables(call, move |context, table| {
        if let Some(extra) =
            table.columns.iter().find(|it| !it.in_key && !matches!(it.name(), "_time" | "_value"))
        {
            crate::error::bail!(
                "interpolate.linear requires column {:?} to be in group key",
                extra.name
            );
        }
        let known_times = ordered_times(&table, "_time")?;
        let numbers = table.column("_value")?.numbers("interpolate.linear")?;
        let known: Vec<_> = known_times
            .iter()
            .zip(numbers)
            .filter_map(|(time, number)| Some((*time, number?)))
            .collect();
        if let (Some(first), Some(last)) = (known.first(), known.last()) {
            context.check_windows(&grid.near(TimeRange::inclusive(first.0, last.0)))?;
        }
        let mut points: Vec<(i64, f64)> = known.first().copied().into_iter().collect();
        for pair in known.windows(2) {
            let ((start, from), (stop, to)) = (pair[0], pair[1]);
            let slope = (to - from) / stop.abs_diff(start) as f64;
            let mut time = grid.around(start).stop;
            while time < stop {
                context.tick()?;
                points.push((time, from + slope * time.abs_diff(start) as f64));
                time = grid.around(time).stop;
            }
            points.push((stop, to));
        }
        let (times, values): (Vec<i64>, Vec<f64>) = points.into_iter().unzip();
        table.keys_with([
            Column::of_times("_time", times),
            Column::of_values("_value", values.into()),
        ])
    })
}
