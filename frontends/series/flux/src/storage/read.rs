//! A read of one bucket, with what has been folded into it so far.

use std::rc::Rc;

use trefoil_common::parallel::{self, Ahead};
use trefoil_series::{
    self as series, Aggregate, Bucket, FieldValue, Predicate, Reader, Series, SeriesKey, Subject,
    TimeRange, WindowValue,
};

use super::{filter, push_down};
use crate::error::invalid;
use crate::foreign::{Narrowing, Narrows};
use crate::runtime::{Call, Context, Function, Name, Origin, Sink, Stream};
use crate::{Cell, Column, Position, Result, Table};

/// The columns before the tags, in InfluxDB's order. A tag of such a name is left out.
const FIXED: [&str; 6] = ["_start", "_stop", "_time", "_value", "_field", "_measurement"];

pub(super) type WindowValues<'a> = dyn Iterator<Item = series::Result<WindowValue>> + 'a;

#[derive(Clone)]
pub(crate) struct Read {
    pub(super) bucket: Bucket,
    range: Option<TimeRange>,
    pub(super) predicate: Predicate,
    /// Filters that the predicate does not fully express.
    row_filters: Vec<(Function, Position)>,
    /// How many rows of each table are needed, and whether those are its last.
    ends: (usize, bool),
    /// Set if only the row that this selector takes from each table is needed.
    extreme: Option<Aggregate>,
}

impl Read {
    pub(super) fn of(call: &Call) -> Result<Self> {
        Ok(Self {
            bucket: super::bucket(call)?,
            range: None,
            predicate: Predicate::ALL,
            row_filters: Vec::new(),
            ends: (usize::MAX, false),
            extreme: None,
        })
    }

    pub(crate) fn within(&self, range: TimeRange) -> Self {
        Self { range: Some(self.range.map_or(range, |old| old.intersect(range))), ..self.clone() }
    }

    pub(crate) fn filtered(&self, call: &Call, filter: Function) -> Self {
        let mut read = self.clone();
        let (predicate, complete) = push_down::translate(call.context, &filter);
        read.predicate = read.predicate.and(predicate);
        read.row_filters.extend((!complete).then_some((filter, call.position)));
        read
    }

    /// A read of only the first or the `last` rows of each table.
    pub(crate) fn ends(&self, rows: usize, last: bool) -> Self {
        // With no row at all there would be no table, where `limit` leaves an empty one.
        Self { ends: (rows.max(1), last), ..self.clone() }
    }

    /// A read that may give only the first row with the least or the `greatest` value in each table.
    pub(crate) fn extreme(&self, greatest: bool) -> Self {
        let selector = if greatest { Aggregate::Max } else { Aggregate::Min };
        Self { extreme: self.row_filters.is_empty().then_some(selector), ..self.clone() }
    }

    /// A stream that nothing more is folded into.
    pub(crate) fn stream_alone(self, call: &Call) -> Result<Stream> {
        Stream::new(call, self.range, move |context, sink| self.produce(context, sink))
    }

    /// Whether storage alone knows which points this reads, and so can aggregate or list them.
    pub(crate) fn is_pushed_down(&self, context: &Context) -> bool {
        context.push_down && self.row_filters.is_empty()
    }

    pub(super) fn range(&self) -> Result<TimeRange> {
        let bucket = &self.bucket.name;
        self.range.ok_or_else(|| {
            invalid!("cannot submit unbounded read to {bucket:?}; try bounding 'from' with a call to 'range'")
        })
    }

    pub(crate) fn stream(self, call: &Call) -> Result<Stream> {
        let read = Rc::new(self);
        let origin = Origin::Read(read.clone());
        Ok(Stream::new(call, read.range, move |context, sink| read.produce(context, sink))?
            .with_origin(origin)
            .with_narrows(Narrows::Series))
    }

    pub(super) fn produce(&self, context: &Context, sink: &mut Sink) -> Result<()> {
        let range = self.range()?;
        self.for_each_column(context, &mut |layout, column| {
            if let Some(selector) = self.extreme
                && let Some(found) = column.aggregate(selector, |_| range).next().transpose()?
                // A sort tells the two zeros apart, and a selector does not.
                && found.value != FieldValue::Float(0.0)
            {
                let time = Column::of_times(layout.time_name(), vec![found.time]);
                let value = Column::repeated(layout.value_name(), found.value.into(), 1);
                return sink(layout.table(range, Some(time), value));
            }
            let (mut left, from_end) = self.ends;
            let mut blocks = if from_end { column.blocks_reversed() } else { column.blocks() };
            let (mut later_parts, mut memory) = (Vec::new(), context.reservation());
            while left > 0
                && let Some(block) = blocks.next()
            {
                context.tick()?;
                let block = block?;
                context.examined.count_points(block.len());
                let times = Column::of_times(layout.time_name(), block.times);
                let mut table = layout.table(
                    range,
                    Some(times),
                    Column::of_values(layout.value_name(), block.values),
                );
                for (function, position) in &self.row_filters {
                    table = filter::apply(context, *position, function, table)
                        .map_err(|error| error.at(*position))?;
                }
                if table.len() > left {
                    table = table.take(if from_end {
                        table.len() - left..table.len()
                    } else {
                        0..left
                    });
                }
                left -= table.len();
                if table.is_empty() {
                    continue;
                }
                if from_end {
                    memory.grow(table.size_bytes())?;
                    later_parts.push(table);
                } else {
                    sink(table)?;
                }
            }
            later_parts.into_iter().rev().try_for_each(&mut *sink)
        })
    }

    pub(super) fn for_each_column(
        &self,
        context: &Context,
        visit: &mut dyn FnMut(&Layout, &series::Column) -> Result<()>,
    ) -> Result<()> {
        let mut layout = Layout::new();
        self.scan(context)?.try_for_each(|series| layout.for_each_column(context, &series?, visit))
    }

    /// Visits each column with its aggregate for each window that has points.
    pub(super) fn for_each_aggregate(
        &self,
        context: &Context,
        aggregate: Aggregate,
        around: impl Fn(i64) -> TimeRange + Sync,
        mut visit: impl FnMut(&Layout, &series::Column, &mut WindowValues) -> Result<()>,
    ) -> Result<()> {
        let size_bytes = |window: &WindowValue| match &window.value {
            FieldValue::String(text) => 2 * size_of::<WindowValue>() + text.len(),
            _ => 2 * size_of::<WindowValue>(),
        };
        let compute = |series: &Series, ahead: &mut Ahead| -> Option<Vec<_>> {
            let windows = series.columns.iter().map(|it| it.aggregate(aggregate, &around));
            windows.map(|windows| ahead.collect(windows, size_bytes)).collect()
        };
        let mut layout = Layout::new();
        let scan = self.scan(context)?.map(|series| Ok(series?));
        parallel::in_order(&context.request, scan, compute, |series, ahead| {
            let mut ahead = ahead.into_iter().flatten();
            layout.for_each_column(context, series, &mut |layout, column| match ahead.next() {
                Some(windows) => visit(layout, column, &mut windows.into_iter().map(Ok)),
                None => visit(layout, column, &mut column.aggregate(aggregate, &around)),
            })
        })
    }

    fn scan(&self, context: &Context) -> Result<series::Scan> {
        let (reader, mut predicate) =
            (context.snapshot.read(&self.bucket)?, self.predicate.clone());
        if let Some(narrowing) = context.narrowing.take().filter(|_| context.push_down) {
            predicate = predicate.and(self.partners(&reader, &narrowing)?);
        }
        Ok(reader.scan(self.range()?, &predicate)?)
    }

    /// The series that a join has use for.
    fn partners(&self, reader: &Reader, narrowing: &Narrowing) -> Result<Predicate> {
        for rival in narrowing.rivals.iter().filter(|name| !FIXED.contains(&&***name)) {
            let tagged = push_down::exists(Subject::named(rival)).and(self.predicate.clone());
            if reader.scan(self.range()?, &tagged)?.next().is_some() {
                return Ok(Predicate::ALL);
            }
        }
        let keys = narrowing.keys.iter().filter(|(name, _)| !matches!(&**name, "_time" | "_value"));
        let among = keys.map(|(name, cells)| {
            let texts = cells.iter().filter(|cell| cell.kind() == crate::Kind::String);
            let texts = texts.map(Cell::to_string).filter(|text| !text.is_empty());
            Predicate::among(Subject::named(name), texts)
        });
        Ok(Predicate::And(among.collect()))
    }
}

/// The columns of the tables of one field of one series.
pub(super) struct Layout {
    fixed: [Name; 6],
    /// The field, the measurement and the tags.
    key: Vec<(Name, Cell)>,
}

impl Layout {
    fn new() -> Self {
        Self { fixed: FIXED.map(Name::from), key: Vec::new() }
    }

    fn for_each_column(
        &mut self,
        context: &Context,
        series: &Series,
        visit: &mut dyn FnMut(&Self, &series::Column) -> Result<()>,
    ) -> Result<()> {
        context.examined.count_series();
        self.set_series(&series.key);
        series.columns.iter().try_for_each(|column| {
            context.tick()?;
            self.key[0].1 = column.field().into();
            visit(self, column)
        })
    }

    fn set_series(&mut self, series: &SeriesKey) {
        let [.., field, measurement] = self.fixed.clone();
        self.key = vec![(field, Cell::Null), (measurement, series.measurement().into())];
        let tags = series.tags().filter(|(name, _)| !FIXED.contains(name));
        self.key.extend(tags.map(|(name, value)| (name.into(), value.into())));
    }

    pub(super) fn time_name(&self) -> Name {
        self.fixed[2].clone()
    }

    pub(super) fn value_name(&self) -> Name {
        self.fixed[3].clone()
    }

    pub(super) fn table(&self, bounds: TimeRange, times: Option<Column>, values: Column) -> Table {
        let length = values.len();
        let edges = self.fixed.iter().zip([bounds.start, bounds.stop]);
        let mut columns = Vec::with_capacity(4 + self.key.len());
        columns
            .extend(edges.map(|(name, time)| Column::key(name.clone(), Cell::Time(time), length)));
        columns.extend(times);
        columns.push(values);
        columns.extend(
            self.key.iter().map(|(name, cell)| Column::key(name.clone(), cell.clone(), length)),
        );
        Table { columns, length }
    }
}
