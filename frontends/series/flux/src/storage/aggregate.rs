//! Aggregates that storage computes, dressed as the tables that Flux would have made.

use std::rc::Rc;

use trefoil_series::{self as series, Aggregate, TimeRange};

use super::Read;
use super::read::{Layout, WindowValues};
use crate::error::bail;
use crate::foreign::Narrows;
use crate::runtime::{Call, Context, Sink, Stream};
use crate::time::Windows;
use crate::{Cell, Column, Kind, Result};

/// The rows that `aggregateWindow` asks for.
pub(crate) struct WindowRows {
    pub(crate) windows: Windows,
    pub(crate) create_empty: bool,
    /// Whether a row has the time of its window's start, and not of its stop.
    pub(crate) at_start: bool,
}

/// Rows in one part of a long table.
const PART_ROWS: usize = 8192;

/// The columns of [`Read::partials`] that `group`, `keep` and `drop` do not see.
pub(crate) const PARTIAL_COUNT: &str = "\0count";
pub(crate) const PARTIAL_MEAN: &str = "\0mean";

impl Read {
    /// The tables of the read, with one row for each window that has points, at a time in that window. For a count or a
    /// mean, `_value` has the field's type but is null, and two more columns say what the points came to.
    pub(crate) fn partials(
        self: &Rc<Self>,
        call: &Call,
        aggregate: Aggregate,
        windows: Option<Rc<Windows>>,
    ) -> Result<Stream> {
        let (read, range) = (self.clone(), self.range()?);
        let is_weighed = matches!(aggregate, Aggregate::Count | Aggregate::Mean);
        Stream::new(call, Some(range), move |context, sink| {
            let windows = windows.as_deref();
            let around = |time| windows.map_or(range, |windows| windows.around(time));
            read.for_each_aggregate(context, aggregate, around, |layout, column, found| {
                loop {
                    let (mut times, mut counts) = (Vec::new(), Vec::new());
                    let mut values = Column::empty(layout.value_name(), Kind::Null);
                    for window in found.take(PART_ROWS) {
                        context.tick()?;
                        result_kind(aggregate, column)?;
                        let window = window?;
                        times.push(window.time);
                        counts.push(window.count as i64);
                        values.push(window.value.into())?;
                    }
                    if times.is_empty() {
                        return Ok(());
                    }
                    let mut hidden = Vec::new();
                    if is_weighed {
                        let nulls = Column::nulls(
                            layout.value_name(),
                            column.field_type().into(),
                            times.len(),
                        );
                        let mut means = std::mem::replace(&mut values, nulls);
                        means.name = PARTIAL_MEAN.into();
                        hidden.push(Column::of_values(PARTIAL_COUNT, counts.into()));
                        hidden.extend((aggregate == Aggregate::Mean).then_some(means));
                    }
                    let mut table = layout.table(
                        range,
                        Some(Column::of_times(layout.time_name(), times)),
                        values,
                    );
                    table.columns.extend(hidden);
                    sink(table)?;
                }
            })
        })
    }

    /// One table of one row for each window with points, or for the whole range.
    pub(crate) fn aggregated(
        self: &Rc<Self>,
        call: &Call,
        aggregate: Aggregate,
        windows: Option<Rc<Windows>>,
    ) -> Result<Stream> {
        let (read, range) = (self.clone(), self.range()?);
        Stream::new(call, Some(range), move |context, sink| {
            let windows = windows.as_deref();
            let around = |time| windows.map_or(range, |windows| windows.around(time));
            read.for_each_aggregate(context, aggregate, around, |layout, column, found| {
                for window in found {
                    context.tick()?;
                    result_kind(aggregate, column)?;
                    let window = window?;
                    let time = aggregate
                        .is_selector()
                        .then(|| Column::of_times(layout.time_name(), vec![window.time]));
                    let value = Column::repeated(layout.value_name(), window.value.into(), 1);
                    sink(layout.table(window.window.intersect(range), time, value))?;
                }
                Ok(())
            })
        })
        .map(|stream| stream.with_narrows(Narrows::Series))
    }

    /// One table for each field of each series, with a row for each window.
    pub(crate) fn aggregated_by_window(
        self: &Rc<Self>,
        call: &Call,
        aggregate: Aggregate,
        rows: WindowRows,
    ) -> Result<Stream> {
        let (read, range) = (self.clone(), self.range()?);
        Stream::new(call, Some(range), move |context, sink| {
            let around = |time| rows.windows.around(time);
            read.for_each_aggregate(context, aggregate, around, |layout, column, found| {
                if !aggregate.accepts(column.field_type()) && column.is_empty()? {
                    return Ok(());
                }
                let kind = result_kind(aggregate, column)?;
                let empty = if aggregate == Aggregate::Count { Cell::Int(0) } else { Cell::Null };
                rows.produce(context, range, layout, (kind, empty), found, sink)
            })
        })
        .map(|stream| stream.with_narrows(Narrows::Series))
    }
}

impl WindowRows {
    /// `empty` is the value of a window without points.
    fn produce(
        &self,
        context: &Context,
        range: TimeRange,
        layout: &Layout,
        (kind, empty): (Kind, Cell),
        found: &mut WindowValues,
        sink: &mut Sink,
    ) -> Result<()> {
        let mut found = found.peekable();
        if found.peek().is_none() {
            return Ok(());
        }
        let mut numbers = self.windows.near(range);
        if self.create_empty {
            context.check_windows(&numbers)?;
        }
        let mut rows = std::iter::from_fn(|| {
            if self.create_empty {
                let window =
                    numbers.by_ref().map(|it| self.windows.bounds(it)).find(|it| !it.is_empty())?;
                if found
                    .peek()
                    .is_none_or(|next| next.as_ref().is_ok_and(|next| next.window != window))
                {
                    return Some(Ok((window, empty.clone())));
                }
            }
            Some(found.next()?.map(|next| (next.window, next.value.into())))
        });
        loop {
            let (mut times, mut values) = (Vec::new(), Column::empty(layout.value_name(), kind));
            for row in rows.by_ref().take(PART_ROWS) {
                context.tick()?;
                let (window, value) = row?;
                let window = window.intersect(range);
                times.push(if self.at_start { window.start } else { window.stop });
                values.push(value)?;
            }
            if times.is_empty() {
                return Ok(());
            }
            sink(layout.table(range, Some(Column::of_times(layout.time_name(), times)), values))?;
        }
    }
}

fn result_kind(aggregate: Aggregate, column: &series::Column) -> Result<Kind> {
    let kind = Kind::from(column.field_type());
    if !aggregate.accepts(column.field_type()) {
        bail!(
            "unsupported input type for {}: field {:?} is {kind}",
            aggregate.name(),
            column.field()
        );
    }
    Ok(match aggregate {
        Aggregate::Count => Kind::Int,
        Aggregate::Mean => Kind::Float,
        _ => kind,
    })
}
