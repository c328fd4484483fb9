//! The table functions of `experimental` and its sub-packages that the universe lacks.

use trefoil_series::Aggregate;

use super::aggregates::simple;
use super::columns::{self, Grouping};
use super::trends;
use super::windows::{self, Cutter};
use crate::library::natives;
use crate::runtime::{Call, FromValue, Name, Native, Record, Stream, Value};
use crate::table::Groups;
use crate::{Cell, Column, Kind, Result};

pub(crate) static EXPERIMENTAL: &[Native] = natives! {
    "group"("<-tables columns mode") => |call| {
        call.choice("mode", &["extend"])?;
        let names: Vec<Name> = call.get("columns")?;
        call.tables()?.regroup(call, move |_, mut table| {
            table.columns.iter_mut().for_each(|column| column.in_key |= names.contains(&column.name));
            Ok(table)
        })
    },
    "set"("<-tables o") => |call| {
        let members = call.get::<Record>("o")?;
        let cells = members.iter().map(|(name, value)| Ok((name.clone(), Cell::convert(value.clone())?)));
        columns::set(call, cells.collect::<Result<_>>()?)
    },
    "objectKeys"("o") => |call| Value::array(call.get::<Record>("o")?.iter().map(|(name, _)| name.clone().into()).collect()),
    "alignTime"("<-tables alignTo") => |call| {
        let origin = call.time_or("alignTo", 0)?;
        call.tables()?.map_tables(call, move |_, mut table| {
            let times = table.times("_time")?;
            let aligned = times.iter().map(|time| origin.saturating_add(time.saturating_sub(times[0])));
            table.set_outside_key(Column::of_times("_time", aligned.collect())).map(|()| table)
        })
    },
    "unpivot"("<-tables otherColumns") => unpivot,
    "preview"("<-tables nrows ntables") => |call| {
        let (input, rows, tables) = (call.tables()?, call.or("nrows", 5usize)?, call.or("ntables", 5usize)?);
        Stream::new(call, input.bounds(), move |context, sink| {
            let mut allowed = 0..tables;
            input.for_each_table(context, &mut |table| allowed.next().map_or(Ok(()), |_| sink(table.take(0..rows.min(table.len())))))
        })
    },
};

pub(crate) static TABLE: &[Native] = natives! {
    "fill"("<-tables") => |call| fill_empty_tables(call, call.tables()?),
};

pub(crate) static AGGREGATE: &[Native] = natives! {
    "rate"("<-tables every groupColumns unit") => rate,
};

/// Gives each table without rows one row of nulls.
pub(super) fn fill_empty_tables(call: &Call, input: Stream) -> Result<Stream> {
    input.map_tables(call, |_, mut table| {
        if table.is_empty() {
            table.length = 1;
            for column in &mut table.columns {
                *column = if column.in_key {
                    column.resized(1)
                } else {
                    Column::nulls(column.name.clone(), column.kind(), 1)
                };
            }
        }
        Ok(table)
    })
}

/// The mean rate of each series in each window, summed over the series of each group.
fn rate(call: &Call) -> Result<Stream> {
    let pieces =
        Cutter::new(windows::windows(call)?, true).apply(call, trends::derivative(call, true)?)?;
    let mut columns: Vec<Name> = call.or("groupColumns", Vec::new())?;
    columns.extend(["_start".into(), "_stop".into()]);
    let groups = Grouping::by(columns)
        .apply(call, simple(call, pieces, Aggregate::Mean, "_value".into())?)?;
    windows::rejoin(call, simple(call, groups, Aggregate::Sum, "_value".into())?)
}

fn unpivot(call: &Call) -> Result<Stream> {
    let (input, others) =
        (call.tables()?, call.or::<Vec<Name>>("otherColumns", vec!["_time".into()])?);
    Stream::new(call, input.bounds(), move |context, sink| {
        let mut groups = Groups::new(context);
        input.for_each_part(context, &mut |table| {
            let stays = |column: &Column| column.in_key || others.contains(&column.name);
            for field in
                table.columns.iter().filter(|column| !stays(column) && column.kind() != Kind::Null)
            {
                let rows: Vec<usize> =
                    (0..table.len()).filter(|&row| !field.get(row).is_null()).collect();
                let mut narrow = crate::Table { columns: Vec::new(), length: rows.len() };
                narrow
                    .columns
                    .extend(table.columns.iter().filter(|it| stays(it)).map(|it| it.take(&rows)));
                narrow.set(Column::key("_field", Cell::String(field.name.clone()), rows.len()));
                let mut values = field.take(&rows);
                values.name = "_value".into();
                narrow.set(values);
                groups.add(narrow)?;
            }
            Ok(())
        })?;
        groups.drain(sink)
    })
}
