//! Functions that run a stream during evaluation, and give plain values back to the script.

use super::rows::is_true;
use crate::error::invalid;
use crate::library::natives;
use crate::runtime::{Call, Function, Native, Record, Stream, Value};
use crate::{Column, Result, Table};

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "tableFind"("<-tables fn") => |call| {
        Stream::of(call, vec![find(call, "tables")?.ok_or_else(|| invalid!("no table found"))?])
    },
    "getColumn"("<-table column") => |call| array(Some(find(call, "table")?.unwrap_or_default().column(&call.column()?)?)),
    "getRecord"("<-table idx") => |call| {
        let index: i64 = call.get("idx")?;
        record(find(call, "table")?, index).ok_or_else(|| invalid!("index out of bounds: {index}"))
    },
    "findColumn"("<-tables fn column") => |call| array(find(call, "tables")?.unwrap_or_default().find(&call.column()?)),
    "findRecord"("<-tables fn idx") => |call| {
        Ok(record(find(call, "tables")?, call.get("idx")?).unwrap_or_else(|| Record::of_cells([])))
    },
};

/// The first table whose key satisfies `fn`, if there is such an argument.
fn find(call: &Call, stream: &str) -> Result<Option<Table>> {
    let wanted: Option<Function> = call.optional("fn")?;
    let mut found = None;
    call.get::<Stream>(stream)?.for_each_table(call.context, &mut |table| {
        let test = |wanted: &Function| {
            is_true(wanted.apply(
                call.context,
                call.position,
                [("key", Record::of_cells(table.key()).into())],
            )?)
        };
        if found.is_none() && wanted.as_ref().map_or(Ok(true), test)? {
            found = Some(table);
        }
        Ok(())
    })?;
    Ok(found)
}

fn array(column: Option<&Column>) -> Result<Value> {
    Value::check_size(column.map_or(0, Column::len) * size_of::<Value>())?;
    Value::array(column.iter().flat_map(|column| column.cells()).map(Value::from).collect())
}

fn record(table: Option<Table>, index: i64) -> Option<Record> {
    let (table, row) = table.zip(usize::try_from(index).ok())?;
    (row < table.len()).then(|| table.record(row))
}
