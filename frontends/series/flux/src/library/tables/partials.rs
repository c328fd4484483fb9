//! Aggregates of tables that join several series, such as `group |> aggregateWindow`.
//!
//! Storage reduces each series to one row for each window. Those rows are regrouped and cut into windows as the points
//! would have been, and are then combined. A selector's row is the point that it took, so the same selector combines them.

use std::rc::Rc;

use trefoil_series::Aggregate;

use super::aggregates::on_rows;
use super::reshaped::{Points, Reshaped};
use super::windows::Cutter;
use crate::runtime::{Call, Stream};
use crate::storage::{PARTIAL_COUNT, PARTIAL_MEAN};
use crate::time::Windows;
use crate::{Cell, Column, Kind, Result};

/// What gets one result.
pub(super) enum Each {
    Table,
    /// A tumbling window of `window`.
    Window(Rc<Windows>),
    /// One of `aggregateWindow`.
    WindowRow {
        windows: Rc<Windows>,
        create_empty: bool,
    },
}

/// `aggregate` of `_value` in `reshaped`. `None` if storage cannot help.
pub(super) fn aggregate(
    call: &Call,
    reshaped: &Reshaped,
    aggregate: Aggregate,
    each: Each,
) -> Result<Option<Stream>> {
    let Some(read) = reshaped.read(Points::Kept).filter(|it| it.is_pushed_down(call.context))
    else {
        return Ok(None);
    };
    // `window` leaves `_start` and `_stop` where they are among the columns.
    let keeps_bounds = matches!(each, Each::Window(_));
    let windows = match each {
        Each::Table => None,
        Each::Window(windows) => Some((windows, false)),
        Each::WindowRow { windows, create_empty } => Some((windows, create_empty)),
    };
    let mut partials = read.partials(call, aggregate, windows.as_ref().map(|it| it.0.clone()))?;
    if let Some((_, grouping)) = reshaped.as_grouped_read().filter(|_| !aggregate.is_selector()) {
        // Only the key is kept in the end, and the other tags would be spelled out for every row.
        let grouping = grouping.clone();
        partials = partials.map_parts(call, move |_, mut part| {
            part.columns.retain(|column| {
                let is_bound = matches!(&*column.name, "_start" | "_stop");
                !column.in_key || grouping.includes(&column.name) || keeps_bounds && is_bound
            });
            Ok(part)
        })?;
    }
    let mut pieces = reshaped.replay(call, partials)?;
    if let Some((windows, create_empty)) = windows {
        pieces = Cutter::new((*windows).clone(), create_empty).apply(call, pieces)?;
    }
    if !matches!(aggregate, Aggregate::Count | Aggregate::Mean) {
        return on_rows(call, pieces, aggregate, "_value".into()).map(Some);
    }
    let combined = pieces.map_tables(call, move |_, table| {
        let counts = || table.column(PARTIAL_COUNT)?.numbers("count").map(Iterator::flatten);
        let count: f64 = counts()?.sum();
        let (kind, cell) = if aggregate == Aggregate::Count {
            (Kind::Int, Cell::Int(count as i64))
        } else {
            let means = table.column(PARTIAL_MEAN)?.numbers("mean")?.flatten();
            let sum: f64 = means.zip(counts()?).map(|(mean, count)| mean * count).sum();
            (Kind::Float, (count > 0.0).then_some(sum / count).into())
        };
        table.keys_with([Column::collect("_value", kind, [cell])?])
    });
    combined.map(Some)
}
