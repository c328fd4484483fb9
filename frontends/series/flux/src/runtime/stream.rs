//! A stream of tables: a recipe that pushes its tables into a sink each time it is run.
//!
//! A long table may arrive in *parts*: consecutive tables with the same key. Functions that look
//! at one row at a time work on parts, so `from |> filter |> map` holds a few thousand rows however
//! many it reads. The others ask for whole tables, and only functions that change group keys hold
//! more than one.

use std::rc::Rc;

use trefoil_series::TimeRange;

use super::value::Bulk;
use super::{Call, Context, Name};
use crate::foreign::{Foreign, Narrows};
use crate::library::Reshaped;
use crate::storage::Read;
use crate::table::{GroupKey, Groups, Leading};
use crate::time::Windows;
use crate::{Position, Result, Table};

pub(crate) type Sink<'a> = dyn FnMut(Table) -> Result<()> + 'a;
type Producer = dyn Fn(&Context, &mut Sink) -> Result<()>;

/// What is known of how a stream was made, for functions that can be pushed down to storage.
#[derive(Clone)]
pub(crate) enum Origin {
    Other,
    /// `from |> range |> filter`.
    Read(Rc<Read>),
    /// The same, cut into tumbling windows of which none is empty.
    Windowed(Rc<Read>, Rc<Windows>),
    /// Any stream, after `group`, `keep`, `drop` or `rename`.
    Reshaped(Rc<Reshaped>),
    /// The same, cut into tumbling windows of which none is empty.
    ReshapedWindows(Rc<Reshaped>, Rc<Windows>),
    /// The input of a `sort`, and its order.
    Sorted(Stream, Rc<Leading>),
    /// A collection or a table, with `range` and `filter`.
    Foreign(Rc<Foreign>),
}

#[derive(Clone)]
pub(crate) struct Stream(Rc<Recipe>);

#[derive(Clone)]
struct Recipe {
    produce: Rc<Producer>,
    /// The time range given by `range()`, which windows are clipped to.
    bounds: Option<TimeRange>,
    origin: Origin,
    narrows: Narrows,
    position: Position,
    bulk: Bulk,
}

impl Stream {
    pub(crate) fn new(
        call: &Call,
        bounds: Option<TimeRange>,
        produce: impl Fn(&Context, &mut Sink) -> Result<()> + 'static,
    ) -> Result<Self> {
        let (position, bulk) = (call.position, call.bulk()?);
        Ok(Self(Rc::new(Recipe {
            produce: Rc::new(produce),
            bounds,
            origin: Origin::Other,
            narrows: Narrows::Nothing,
            position,
            bulk,
        })))
    }

    /// A stream of tables that exist already.
    pub(crate) fn of(call: &Call, tables: Vec<Table>) -> Result<Self> {
        // They stay until the script ends, so the memory is never given back.
        call.context.memory.keep(tables.iter().map(Table::size_bytes).sum())?;
        Self::new(call, None, move |_, sink| tables.iter().cloned().try_for_each(sink))
    }

    pub(crate) fn with_origin(mut self, origin: Origin) -> Self {
        Rc::make_mut(&mut self.0).origin = origin;
        self
    }

    /// Promises that its read may skip what a join's keys rule out, with no effect on the other rows.
    pub(crate) fn with_narrows(mut self, narrows: Narrows) -> Self {
        Rc::make_mut(&mut self.0).narrows = narrows;
        self
    }

    pub(crate) fn narrows(&self) -> Narrows {
        self.0.narrows
    }

    pub(crate) fn with_bounds(mut self, bounds: Option<TimeRange>) -> Self {
        Rc::make_mut(&mut self.0).bounds = bounds;
        self
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.0.origin
    }

    pub(crate) fn bounds(&self) -> Option<TimeRange> {
        self.0.bounds
    }

    /// The smallest range that covers the bounds of all `streams`.
    pub(crate) fn common_bounds(streams: &[Self]) -> Option<TimeRange> {
        streams.iter().filter_map(Self::bounds).reduce(TimeRange::hull)
    }

    pub(super) fn bulk(&self) -> Bulk {
        self.0.bulk
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn for_each_part(&self, context: &Context, sink: &mut Sink) -> Result<()> {
        context.tick()?;
        context
            .nested(|| (self.0.produce)(context, sink))
            .map_err(|error| error.at(self.0.position))
    }

    pub(crate) fn for_each_table(&self, context: &Context, sink: &mut Sink) -> Result<()> {
        let mut open: Option<(GroupKey, Table)> = None;
        let mut memory = context.reservation();
        self.for_each_part(context, &mut |part| {
            context.tick()?;
            let key = part.key();
            if let Some((_, table)) = open.as_mut().filter(|(open_key, _)| *open_key == key) {
                table.append(&part)?;
                return Ok(memory.cover(table.size_bytes())?);
            }
            let finished = open.replace((key, part));
            memory.shrink(usize::MAX);
            finished.map_or(Ok(()), |(_, table)| sink(table))
        })?;
        open.map_or(Ok(()), |(_, table)| sink(table))
    }

    /// Turns each part into another with the same key, or drops it.
    pub(crate) fn map_parts<T: Into<Option<Table>>>(
        self,
        call: &Call,
        change: impl Fn(&Context, Table) -> Result<T> + 'static,
    ) -> Result<Self> {
        self.map_with(call, Self::for_each_part, change)
    }

    /// Turns each whole table into another with the same key, or drops it.
    pub(crate) fn map_tables<T: Into<Option<Table>>>(
        self,
        call: &Call,
        change: impl Fn(&Context, Table) -> Result<T> + 'static,
    ) -> Result<Self> {
        self.map_with(call, Self::for_each_table, change)
    }

    fn map_with<T: Into<Option<Table>>>(
        self,
        call: &Call,
        visit: fn(&Self, &Context, &mut Sink) -> Result<()>,
        change: impl Fn(&Context, Table) -> Result<T> + 'static,
    ) -> Result<Self> {
        let position = call.position;
        Self::new(call, self.bounds(), move |context, sink| {
            visit(&self, context, &mut |table| {
                let changed = change(context, table).map_err(|error| error.at(position))?;
                changed.into().map_or(Ok(()), &mut *sink)
            })
        })
    }

    /// Turns each part into rows with any keys, and gathers those into new tables.
    pub(crate) fn regroup(
        self,
        call: &Call,
        change: impl Fn(&Context, Table) -> Result<Table> + 'static,
    ) -> Result<Self> {
        self.map_parts(call, change)?.merged(call)
    }

    /// The same for a change that can only alter the key of tables whose key has one of `names`.
    /// The other tables pass straight through.
    pub(crate) fn regroup_if_keyed(
        self,
        call: &Call,
        names: Vec<Name>,
        change: impl Fn(&Context, Table) -> Result<Table> + 'static,
    ) -> Result<Self> {
        let position = call.position;
        Self::new(call, self.bounds(), move |context, sink| {
            let mut groups = Groups::new(context);
            self.for_each_part(context, &mut |part| {
                let keyed = part.key_columns().any(|column| names.contains(&column.name));
                let changed = change(context, part).map_err(|error| error.at(position))?;
                if keyed { groups.add(changed) } else { sink(changed) }
            })?;
            groups.drain(sink)
        })
    }

    /// Joins up the tables that have the same key, wherever they are in the stream.
    pub(crate) fn merged(self, call: &Call) -> Result<Self> {
        self.merged_keeping(call, call.position, None)
    }

    /// The same for a reader that needs only the `leading` rows of each. A clash is reported at `position`.
    pub(crate) fn merged_keeping(
        self,
        call: &Call,
        position: Position,
        leading: Option<Leading>,
    ) -> Result<Self> {
        Self::new(call, self.bounds(), move |context, sink| {
            let mut groups = Groups::new(context).keeping(leading.as_ref());
            self.for_each_part(context, &mut |part| {
                groups.add(part).map_err(|error| error.at(position))
            })?;
            groups.drain(sink)
        })
    }
}
