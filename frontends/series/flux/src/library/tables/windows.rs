//! `window()`, and the functions that aggregate over windows and put the pieces back together.

use std::collections::BTreeMap;
use std::rc::Rc;

use trefoil_series::{Aggregate, TimeRange};

use super::aggregates::{narrowed, simple};
use super::columns::duplicate;
use super::experimental::fill_empty_tables;
use super::partials::{self, Each};
use crate::error::invalid;
use crate::library::natives;
use crate::runtime::{Call, Context, FromValue, Function, Name, Native, Origin, Sink, Stream};
use crate::storage::WindowRows;
use crate::table::Groups;
use crate::time::{Duration, Windows};
use crate::{Cell, Column, Result, Table};

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "window"("<-tables every period offset location timeColumn startColumn stopColumn createEmpty") => |call| {
        let cutter = Cutter {
            time: call.text("timeColumn", "_time")?,
            edges: [call.text("startColumn", "_start")?, call.text("stopColumn", "_stop")?],
            ..Cutter::new(windows(call)?, call.or("createEmpty", false)?)
        };
        cutter.apply(call, call.tables()?)
    },
    "aggregateWindow"("<-tables every period fn offset location column timeSrc timeDst createEmpty") => aggregate_window,
    "timedMovingAverage"("<-tables every period column") => |call| {
        let pieces = Cutter::new(windows(call)?, false).apply(call, call.tables()?)?;
        rejoin(call, simple(call, pieces, Aggregate::Mean, call.column()?)?)
    },
};

pub(super) fn windows(call: &Call) -> Result<Windows> {
    let duration = |name| call.or(name, Duration::ZERO);
    Windows::new(duration("every")?, duration("period")?, duration("offset")?, call.location()?)
}

/// Cuts tables into one table for each window.
pub(super) struct Cutter {
    windows: Windows,
    create_empty: bool,
    time: Name,
    edges: [Name; 2],
}

impl Cutter {
    pub(super) fn new(windows: Windows, create_empty: bool) -> Self {
        Self {
            windows,
            create_empty,
            time: "_time".into(),
            edges: ["_start".into(), "_stop".into()],
        }
    }

    pub(super) fn apply(self, call: &Call, input: Stream) -> Result<Stream> {
        let bounds = input.bounds().ok_or_else(|| {
            invalid!("nil bounds passed to window; use range to set the window range")
        })?;
        let plain = self.windows.is_tumbling() && !self.windows.is_infinite();
        let origin = match input.origin() {
            _ if !plain || self.create_empty || !self.has_default_columns() => Origin::Other,
            Origin::Read(read) => Origin::Windowed(read.clone(), self.windows.clone().into()),
            Origin::Reshaped(reshaped) => {
                Origin::ReshapedWindows(reshaped.clone(), self.windows.clone().into())
            }
            _ => Origin::Other,
        };
        let position = call.position;
        let stream = Stream::new(call, Some(bounds), move |context, sink| {
            let mut groups = Groups::new(context);
            input.for_each_table(context, &mut |table| {
                // The pieces of two tables can share a key only if those differ in their bounds.
                let spans_bounds =
                    self.edges.iter().zip([bounds.start, bounds.stop]).all(|(name, edge)| {
                        table.key_cell(name).is_none_or(|cell| cell == Cell::Time(edge))
                    });
                let cut = match plain && spans_bounds {
                    true => self.cut(context, &table, bounds, sink),
                    false => self.cut(context, &table, bounds, &mut |piece| groups.add(piece)),
                };
                cut.map_err(|error| error.at(position))
            })?;
            groups.drain(sink)
        })?;
        Ok(stream.with_origin(origin))
    }

    fn has_default_columns(&self) -> bool {
        [&*self.time, &*self.edges[0], &*self.edges[1]] == ["_time", "_start", "_stop"]
    }

    fn cut(
        &self,
        context: &Context,
        table: &Table,
        bounds: TimeRange,
        sink: &mut Sink,
    ) -> Result<()> {
        const WINDOW_BYTES: usize = 96;
        let mut memory = context.reservation();
        let mut rows_by_window: BTreeMap<i128, Vec<usize>> = BTreeMap::new();
        let times = table.column(&self.time)?;
        let mut latest: Option<(i128, TimeRange)> = None;
        for (row, time) in
            times.cells().enumerate().filter_map(|(row, cell)| Some((row, cell.time()?)))
        {
            let repeat =
                latest.filter(|(_, window)| self.windows.is_tumbling() && window.contains(time));
            let numbers = repeat.map_or_else(
                || self.windows.near(TimeRange::inclusive(time, time)),
                |it| it.0..=it.0,
            );
            context.check_windows(&numbers)?;
            for number in numbers {
                context.tick()?;
                latest = repeat.or_else(|| Some((number, self.windows.bounds(number))));
                if latest.is_some_and(|(_, window)| window.contains(time)) {
                    let rows = rows_by_window.entry(number).or_default();
                    memory.grow(if rows.is_empty() { WINDOW_BYTES } else { size_of::<usize>() })?;
                    rows.push(row);
                }
            }
        }
        let mut emit = |number, rows: Vec<usize>| {
            context.tick()?;
            let window = self.windows.bounds(number).intersect(bounds);
            if window.is_empty() {
                return Ok(());
            }
            let mut piece = table.take(rows);
            for (name, edge) in self.edges.iter().zip([window.start, window.stop]) {
                piece.set(Column::key(name.clone(), Cell::Time(edge), piece.len()));
            }
            sink(piece)
        };
        if !self.create_empty {
            return rows_by_window.into_iter().try_for_each(|(number, rows)| emit(number, rows));
        }
        let mut numbers = self.windows.near(bounds);
        context.check_windows(&numbers)?;
        numbers
            .try_for_each(|number| emit(number, rows_by_window.remove(&number).unwrap_or_default()))
    }
}

fn aggregate_window(call: &Call) -> Result<Stream> {
    call.get::<Duration>("every")?;
    let (mut input, function, column) =
        (call.tables()?, call.get::<Function>("fn")?, call.column()?);
    let (windows, create_empty) = (windows(call)?, call.or("createEmpty", true)?);
    let native = if let Function::Native(native) = function { native.name } else { "" };
    let source = call.text("timeSrc", "_stop")?;
    if let (Origin::Read(read), Some(aggregate)) = (input.origin(), Aggregate::named(native))
        && read.is_pushed_down(call.context)
        && windows.is_tumbling()
        && matches!(
            [&*column, &*source, &*call.text("timeDst", "_time")?],
            ["_value", "_start" | "_stop", "_time"]
        )
    {
        let rows = WindowRows { windows, create_empty, at_start: *source == *"_start" };
        return Rc::clone(read).aggregated_by_window(call, aggregate, rows);
    }
    let finish = |reduced| {
        rejoin(call, if create_empty { fill_empty_tables(call, reduced)? } else { reduced })
    };
    if let (Origin::Reshaped(reshaped), Some(aggregate)) =
        (input.origin(), Aggregate::named(native))
        && windows.is_tumbling()
        && *column == *"_value"
        && let Some(reduced) = partials::aggregate(
            call,
            reshaped,
            aggregate,
            Each::WindowRow { windows: windows.clone().into(), create_empty },
        )?
    {
        return finish(reduced);
    }
    if ["count", "sum", "mean", "median", "spread", "stddev"].contains(&native) {
        input = narrowed(call, input, column.clone())?;
    }
    let pieces = Cutter::new(windows, create_empty).apply(call, input)?;
    let arguments = [("column", column.into())];
    let reduced = Stream::convert(function.call(
        call.context,
        call.position,
        Some(pieces.into()),
        arguments,
    )?)?;
    finish(reduced)
}

/// Gives the rows of each window a time, and gathers the windows into tables again.
pub(super) fn rejoin(call: &Call, pieces: Stream) -> Result<Stream> {
    let (bounds, target) =
        (pieces.bounds().unwrap_or(TimeRange::ALL), call.text("timeDst", "_time")?);
    let timed = duplicate(call, pieces, call.text("timeSrc", "_stop")?, target.clone())?;
    timed.regroup(call, move |_, table| {
        let times = table.column(&target)?;
        let mut table = table.take((0..table.len()).filter(|&row| !times.get(row).is_null()));
        for (name, edge) in [("_start", bounds.start), ("_stop", bounds.stop)] {
            table.set(Column::key(name, Cell::Time(edge), table.len()));
        }
        Ok(table)
    })
}
