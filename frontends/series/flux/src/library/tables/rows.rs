//! Functions that choose or rewrite rows.

use foldhash::HashSet;
use trefoil_series::TimeRange;

use crate::error::{bail, unsupported};
use crate::library::natives;
use crate::runtime::{
    Call, Context, FromValue, Function, Name, Native, Origin, Record, Stream, Value,
};
use crate::syntax::Node;
use crate::time::{Duration, civil};
use crate::{Cell, Column, Kind, Position, Result, Table};

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "range"("<-tables start stop") => range,
    "filter"("<-tables fn onEmpty") => filter,
    "map"("<-tables fn mergeKey") => map,
    "yield"("<-tables name") => |call| {
        let stream = call.tables()?;
        call.context.results.borrow_mut().push((call.text("name", crate::script::DEFAULT_RESULT)?, stream.clone()));
        Ok(stream)
    },
    "reduce"("<-tables fn identity") => reduce,
    "sample"("<-tables n pos column") => sample,
    "unique"("<-tables column") => |call| {
        let column = call.column()?;
        call.tables()?.map_tables(call, move |_, table| Ok(table.take(first_appearances(table.column(&column)?))))
    },
    "fill"("<-tables column value usePrevious") => fill,
    "hourSelection"("<-tables start stop location timeColumn") => hour_selection,
    "timeShift"("<-tables duration columns") => time_shift,
};

/// Calls `function` with each row as `r`.
pub(super) fn for_each_row(
    context: &Context,
    position: Position,
    function: &Function,
    table: &Table,
    mut visit: impl FnMut(usize, Value) -> Result<()>,
) -> Result<()> {
    for_each_record(table, |row, record| {
        visit(row, function.apply(context, position, [("r", record.clone().into())])?)
    })
}

/// Visits each row, reusing one record.
pub(crate) fn for_each_record(
    table: &Table,
    mut visit: impl FnMut(usize, &Record) -> Result<()>,
) -> Result<()> {
    let mut record = table.record(0);
    let varying: Vec<_> =
        table.columns.iter().enumerate().filter(|(_, it)| it.constant().is_none()).collect();
    for row in 0..table.len() {
        varying.iter().for_each(|(index, column)| record.set_cell(*index, column.get(row)));
        visit(row, &record)?;
    }
    Ok(())
}

pub(crate) fn is_true(value: Value) -> Result<bool> {
    Ok(Option::<bool>::convert(value)? == Some(true))
}

pub(crate) fn keep_rows(
    context: &Context,
    position: Position,
    function: &Function,
    table: Table,
) -> Result<Table> {
    let mut kept = Vec::new();
    for_each_row(context, position, function, &table, |row, verdict| {
        kept.extend(is_true(verdict)?.then_some(row));
        Ok(())
    })?;
    Ok(if kept.len() == table.len() { table } else { table.take(kept) })
}

pub(super) fn first_appearances(column: &Column) -> Vec<usize> {
    let mut seen = HashSet::default();
    (0..column.len()).filter(|&row| seen.insert(column.get(row))).collect()
}

fn range(call: &Call) -> Result<Stream> {
    let range = TimeRange::new(call.time("start")?, call.time_or("stop", call.context.now.get())?);
    if range.is_empty() {
        bail!("cannot query an empty range");
    }
    let input = call.tables()?;
    if let Origin::Read(read) = input.origin() {
        return read.within(range).stream(call);
    }
    if let Origin::Foreign(read) = input.origin() {
        return read.within(range).stream(call);
    }
    let bounds = input.bounds().map_or(range, |old| old.intersect(range));
    let stream = input.map_parts(call, move |_, table| {
        let edge =
            |name, default| table.key_cell(name).and_then(|cell| cell.time()).unwrap_or(default);
        let own =
            TimeRange::new(edge("_start", range.start), edge("_stop", range.stop)).intersect(range);
        let times = table.column("_time")?;
        let mut table = table.take(
            (0..table.len())
                .filter(|&row| times.get(row).time().is_some_and(|it| range.contains(it))),
        );
        for (name, time) in [("_stop", own.stop), ("_start", own.start)] {
            let column = Column::key(name, Cell::Time(time), table.len());
            match table.find(name) {
                Some(_) => table.set(column),
                None => table.columns.insert(0, column),
            }
        }
        Ok((!own.is_empty()).then_some(table))
    })?;
    Ok(stream.with_bounds(Some(bounds)))
}

fn filter(call: &Call) -> Result<Stream> {
    let (input, function, position) = (call.tables()?, call.get::<Function>("fn")?, call.position);
    let keep_empty = call.choice("onEmpty", &["drop", "keep"])? == "keep";
    let narrows = input.narrows();
    match input.origin() {
        Origin::Read(read) if !keep_empty => read.filtered(call, function).stream(call),
        Origin::Foreign(read) if !keep_empty => read.filtered(call, function).stream(call),
        _ => input
            .map_parts(call, move |context, table| {
                Ok(Some(keep_rows(context, position, &function, table)?)
                    .filter(|kept| keep_empty || !kept.is_empty()))
            })
            .map(|stream| stream.with_narrows(narrows)),
    }
}

fn map(call: &Call) -> Result<Stream> {
    let (input, function, position) = (call.tables()?, call.get::<Function>("fn")?, call.position);
    let merge_key = call.or("mergeKey", false)?;
    let assigned = assigned_columns(&function);
    let change = move |context: &Context, table: Table| {
        let mut mapped = if merge_key { table.keys_only(0) } else { Table::default() };
        let mut memory = context.reservation();
        for_each_row(context, position, &function, &table, |_, value| {
            let record = Record::convert(value)?;
            let kept =
                table.key_columns().filter(|it| merge_key && record.get(it.name()).is_none());
            kept.for_each(|column| mapped.set(column.resized(mapped.len() + 1)));
            mapped.push(&record)?;
            Ok(memory.cover(mapped.size_bytes())?)
        })?;
        for column in &mut mapped.columns {
            let old = table.find(column.name());
            column.in_key = old.is_some_and(Column::in_key);
            if column.kind() == Kind::Null {
                column.adopt(old.map_or(Kind::Null, Column::kind))?;
            }
        }
        // A column that is null throughout and new has no type, and Flux leaves it out.
        mapped.columns.retain(|column| column.kind() != Kind::Null);
        Ok(mapped)
    };
    let input = input.map_parts(call, |_, table| Ok((!table.is_empty()).then_some(table)))?;
    match assigned {
        Some(names) => input.regroup_if_keyed(call, names, change),
        None => input.regroup(call, change),
    }
}

/// The columns that `function` sets, if it has the form `(r) => ({r with ...})`.
fn assigned_columns(function: &Function) -> Option<Vec<Name>> {
    let Function::Closure(closure) = function else { return None };
    match &closure.lambda.result.node {
        Node::Record { base: Some(base), properties } if base.is_first_parameter() => {
            Some(properties.iter().map(|(name, _)| name.clone()).collect())
        }
        _ => None,
    }
}

fn reduce(call: &Call) -> Result<Stream> {
    let (function, identity, position) =
        (call.get::<Function>("fn")?, call.get::<Record>("identity")?, call.position);
    let reduced = call.tables()?.map_tables(call, move |context, table| {
        let mut total = Value::Record(identity.clone());
        for row in 0..table.len() {
            total = function.apply(
                context,
                position,
                [("r", table.record(row).into()), ("accumulator", total)],
            )?;
        }
        let mut result = table.keys_only(1);
        let mut members: Vec<_> = Record::convert(total)?.iter().cloned().collect();
        members.sort_by(|left, right| left.0.cmp(&right.0));
        for (name, value) in members {
            result.replace(Column::repeated(name, Cell::convert(value)?, 1));
        }
        Ok(result)
    })?;
    reduced.merged(call)
}

fn sample(call: &Call) -> Result<Stream> {
    let step = call.period_count()?;
    // A negative `pos` leaves the offset to chance; the clock's last digits will do.
    let first = usize::try_from(call.or("pos", -1i64)?)
        .unwrap_or(call.context.now.get() as usize / 1000 % step);
    if first >= step {
        bail!("pos must be less than n, but {first} >= {step}");
    }
    call.tables()?
        .map_tables(call, move |_, table| Ok(table.take((first..table.len()).step_by(step))))
}

fn fill(call: &Call) -> Result<Stream> {
    let (name, value) = (call.column()?, call.optional::<Cell>("value")?);
    let use_previous = call.or("usePrevious", false)?;
    if value.is_some() == use_previous {
        bail!("fill requires exactly one of value or usePrevious");
    }
    let filled = call.tables()?.map_tables(call, {
        let name = name.clone();
        move |_, mut table| {
            let absent = Column::nulls(name.clone(), Kind::Null, table.len());
            let old = if use_previous {
                table.column(&name)?
            } else {
                table.find(&name).unwrap_or(&absent)
            };
            let mut filler = value.clone().unwrap_or(Cell::Null);
            if ![Kind::Null, filler.kind()].contains(&old.kind()) && !use_previous {
                bail!("fill column type mismatch: {}/{}", old.kind(), filler.kind());
            }
            let cells = old.cells().map(|cell| {
                if cell.is_null() {
                    return filler.clone();
                }
                if use_previous {
                    filler = cell.clone();
                }
                cell
            });
            let filled = Column::collect(name.clone(), old.kind(), cells)?;
            if !table.is_empty() {
                table.replace(filled);
            }
            Ok(table)
        }
    })?;
    filled.regroup_if_keyed(call, vec![name], |_, table| Ok(table))
}

fn hour_selection(call: &Call) -> Result<Stream> {
    let (first, last): (i64, i64) = (call.get("start")?, call.get("stop")?);
    if !(0..24).contains(&first) || !(0..24).contains(&last) {
        bail!("start and stop must be between 0 and 23");
    }
    let (location, column) = (call.location()?, call.text("timeColumn", "_time")?);
    call.tables()?.map_parts(call, move |_, table| {
        let times = table.times(&column)?;
        let hours_in = |hour: i64| (hour - first).rem_euclid(24);
        let wanted =
            |&row: &usize| hours_in(civil(location.wall(times[row])).time()[0]) <= hours_in(last);
        Ok(table.take((0..table.len()).filter(wanted)))
    })
}

fn time_shift(call: &Call) -> Result<Stream> {
    let (input, shift) = (call.tables()?, call.get::<Duration>("duration")?);
    let names: Vec<Name> =
        call.or("columns", ["_start", "_stop", "_time"].map(Name::from).into())?;
    let bounds = input
        .bounds()
        .map(|old| TimeRange::new(shift.after_time(old.start), shift.after_time(old.stop)));
    let shifted = input.map_parts(call, move |_, mut table| {
        for column in table.columns.iter_mut().filter(|column| names.contains(&column.name)) {
            if column.kind() != Kind::Time {
                return Err(unsupported(format!(
                    "shifting the {} column {:?}",
                    column.kind(),
                    column.name
                )));
            }
            column.change(Kind::Time, |cell| {
                Ok(cell.time().map_or(Cell::Null, |it| Cell::Time(shift.after_time(it))))
            })?;
        }
        Ok(table)
    })?;
    Ok(shifted.with_bounds(bounds))
}
