//! The package `trefoil`: collections and tables as sources.
//!
//! Each gives one table. The `filter` and `range` calls that follow it directly, and the keys of a
//! join, are folded into the read: they tell the source what it may skip, and then test each row
//! before it joins the table. A `limit` after those ends the read, and a `sort` with one may read
//! only the start of each partition.
//!
//! The parts of a table must agree on their columns and types. Where a schema tells those in advance,
//! each part is handed on as it fills. Otherwise they wait for the last row, on disk if need be.

mod cells;
mod filter;
mod narrowing;
mod passes;

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use filter::Filter;
pub(crate) use narrowing::{Narrowing, Narrows, read_sides};
use passes::{Wanted, is_null};
use trefoil_common::{self as rows, Condition, Row, RowSource, Source, Test};
use trefoil_series::TimeRange;

use crate::error::invalid;
use crate::library::natives;
use crate::runtime::{Call, Context, Function, Name, Native, Origin, Record, Sink, Stream};
use crate::table::{Groups, Leading, PART_BYTES};
use crate::{Cause, Cell, Column, Error, Kind, Result, Table};

pub(crate) static TREFOIL: &[Native] = natives! {
    "collection"("db name columns floats timeColumn") => |call| {
        let (database, name) = (call.get::<Name>("db")?.to_string(), call.get::<Name>("name")?.to_string());
        Foreign::open(call, &Source::Collection { database, name })?.stream(call)
    },
    "table"("name columns floats timeColumn") => |call| {
        Foreign::open(call, &Source::Table { name: call.get::<Name>("name")?.to_string() })?.stream(call)
    },
};

const TIME: &str = "_time";

/// A read of one collection or table, with what has been folded into it so far.
#[derive(Clone)]
pub(crate) struct Foreign {
    source: Arc<dyn RowSource>,
    columns: Option<Vec<Name>>,
    /// The type of each column that the source has fixed and that is read. `None` where the values decide.
    kinds: Option<Vec<(Name, Option<Kind>)>>,
    /// Whether every row has the same columns.
    is_regular: bool,
    /// Columns whose numbers all become floats.
    floats: Vec<Name>,
    /// The column that is shown as `_time`.
    time_column: Name,
    range: Option<TimeRange>,
    filters: Vec<Rc<Filter>>,
    limit: usize,
    /// Set if only these rows are needed.
    leading: Option<Leading>,
}

impl Foreign {
    fn open(call: &Call, source: &Source) -> Result<Self> {
        call.context.reads_other_models.set(true);
        let (mut columns, time_column) =
            (call.optional::<Vec<Name>>("columns")?, call.text("timeColumn", TIME)?);
        if let Some(columns) = &mut columns {
            columns.extend(call.has("timeColumn").then(|| time_column.clone()));
            let mut seen = HashSet::new();
            columns.retain(|name| seen.insert(name.clone()));
        }
        let source = rows::open(call.context.snapshot.transaction(), source)?;
        let floats: Vec<Name> = call.or("floats", Vec::new())?;
        let kinds = source.schema().map(|mut schema| {
            schema.retain(|(name, _)| columns.as_ref().is_none_or(|it| it.contains(name)));
            let kind = |(name, ty)| {
                let kind = cells::kind(ty, floats.contains(&name));
                (name, kind)
            };
            schema.into_iter().map(kind).collect()
        });
        Ok(Self {
            source,
            is_regular: columns.is_some() || kinds.is_some(),
            kinds,
            columns,
            floats,
            time_column,
            range: None,
            filters: Vec::new(),
            limit: usize::MAX,
            leading: None,
        })
    }

    pub(crate) fn within(&self, range: TimeRange) -> Self {
        Self { range: Some(self.range.map_or(range, |old| old.intersect(range))), ..self.clone() }
    }

    pub(crate) fn filtered(&self, call: &Call, function: Function) -> Self {
        let mut read = self.clone();
        read.filters.push(Filter::new(call, function, self.range).into());
        read
    }

    /// A read that may end after `rows`, unless later ones could add columns. Nothing more may be folded into it.
    pub(crate) fn first(&self, rows: usize) -> Self {
        // With no row at all there would be no table, where `limit` leaves an empty one.
        Self { limit: if self.is_regular { rows.max(1) } else { usize::MAX }, ..self.clone() }
    }

    /// A read that may leave out all but the `leading` rows. Nothing more may be folded into it.
    pub(crate) fn leading(&self, leading: &Leading) -> Self {
        Self { leading: Some(leading.clone()).filter(|_| self.is_typed()), ..self.clone() }
    }

    /// Whether no row can change the columns or their types.
    fn is_typed(&self) -> bool {
        self.kinds.as_ref().is_some_and(|all| all.iter().all(|it| it.1.is_some()))
    }

    pub(crate) fn stream(self, call: &Call) -> Result<Stream> {
        let read = Rc::new(self);
        let origin = Origin::Foreign(read.clone());
        let stream =
            Stream::new(call, read.range, move |context, sink| read.produce(context, sink));
        Ok(stream?.with_origin(origin).with_narrows(Narrows::Rows))
    }

    fn produce(&self, context: &Context, sink: &mut Sink) -> Result<()> {
        let narrowing =
            context.narrowing.take().filter(|it| self.is_regular || it.rivals.is_empty());
        let conditions = match context.push_down {
            true => self.conditions(narrowing.as_ref()),
            false => Vec::new(),
        };
        let mut waiting = Groups::new(context);
        let mut hand_on = |part: Table| match self.completed(part)? {
            part if self.is_typed() => sink(part),
            part => waiting.add(part).map_err(advise),
        };
        let mut part = Table::default();
        for (runs, limit, wanted) in self.passes(&conditions)? {
            for run in runs {
                let (mut rows, mut count) = (run?, 0);
                while count < limit
                    && let Some(row) = rows.next()
                {
                    context.tick()?;
                    context.examined.count_row();
                    let record = self.record(row?)?;
                    match wanted {
                        Wanted::Nulls(column) if !is_null(&record, column) => break,
                        Wanted::Values(column) if is_null(&record, column) => break,
                        _ => {}
                    }
                    if narrowing.as_ref().is_none_or(|it| it.admits(&record))
                        && self.admits(context, &record)?
                    {
                        part.push(&record).map_err(advise)?;
                        count += 1;
                        if part.size_bytes() >= PART_BYTES {
                            hand_on(std::mem::take(&mut part))?;
                        }
                    }
                }
            }
        }
        if !part.is_empty() {
            hand_on(part)?;
        }
        waiting.drain(sink)
    }

    /// Gives a part its bounds, and the types of the columns that are all null in it.
    fn completed(&self, mut part: Table) -> Result<Table> {
        for column in part.columns.iter_mut().filter(|it| it.kind() == Kind::Null) {
            let name = if column.name() == TIME { &self.time_column } else { &column.name };
            let kind = self.kinds.iter().flatten().find(|it| it.0 == *name).and_then(|it| it.1);
            column.adopt(kind.unwrap_or(Kind::Null))?;
        }
        if let Some(range) = self.range {
            for (name, time) in [("_stop", range.stop), ("_start", range.start)] {
                part.columns.retain(|column| column.name() != name);
                part.columns.insert(0, Column::key(name, Cell::Time(time), part.len()));
            }
        }
        Ok(part)
    }

    /// What the source is told, under its own names for the columns.
    fn conditions(&self, narrowing: Option<&Narrowing>) -> Vec<Condition> {
        let edge = |side, time: i64| Condition::bound(TIME.into(), side, Cell::Time(time).into());
        let edges = self.range.iter().flat_map(|range| {
            [edge(Test::AtLeast, range.start), edge(Test::AtMost, range.stop)].into_iter().flatten()
        });
        let keys = narrowing.iter().flat_map(|it| &it.keys).filter_map(|(column, cells)| {
            Condition::among(column.clone(), cells.iter().cloned().map(Into::into))
        });
        let filters = self.filters.iter().flat_map(|filter| filter.conditions.iter().cloned());
        let rename = |condition: Condition| match &*condition.column {
            TIME => Condition { column: self.time_column.clone(), ..condition },
            _ => condition,
        };
        // Turning into a float can make unequal numbers equal.
        let all = edges.chain(keys).chain(filters).map(rename);
        all.filter(|it| !self.floats.contains(&it.column)).collect()
    }

    fn record(&self, mut row: Row) -> Result<Record> {
        if let Some(columns) = &self.columns {
            let value = |name: &Name| {
                row.iter().find(|it| it.0 == *name).map_or(rows::Value::Null, |it| it.1.clone())
            };
            row = columns.iter().map(|name| (name.clone(), value(name))).collect();
        }
        row.retain(|(name, _)| **name != *TIME || *name == self.time_column);
        let cell = |(name, value): (Name, rows::Value)| {
            let cell = cells::cell(value, self.floats.contains(&name))
                .map_err(|error| invalid!("column {name:?}: {error}"))?;
            Ok((if name == self.time_column { TIME.into() } else { name }, cell))
        };
        Ok(Record::of_cells(row.into_iter().map(cell).collect::<Result<Vec<_>>>()?))
    }

    fn admits(&self, context: &Context, record: &Record) -> Result<bool> {
        if let Some(range) = self.range {
            let time = record.get(TIME).ok_or_else(|| {
                invalid!("range() needs a column _time; name the one to use with timeColumn")
            });
            let time = match time {
                Err(_) if *self.time_column != *TIME && !self.is_regular => None,
                time => time?.to_cell().and_then(|cell| cell.time()),
            };
            if !time.is_some_and(|time| range.contains(time)) {
                return Ok(false);
            }
        }
        for filter in &self.filters {
            if !filter.admits(context, record)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Says what to do about a column whose values differ in type.
fn advise(error: Error) -> Error {
    match error.cause() {
        Cause::Invalid(_) => invalid!("{error}; name it in `floats`, or leave it out of `columns`"),
        _ => error,
    }
}
