//! Reads rows from stored series, whose fields are separate columns.

use std::sync::Arc;

use trefoil_engine::Request;
use trefoil_series::{
    Column, FieldType, FieldValue, Predicate, Reader, Scan, Series, Snapshot, Subject, TimeRange,
};

use super::plan::Plan;
use super::rows::{self, Row, Rows};
use super::schema::Variable;
use crate::syntax::{Cast, Measurement};
use crate::term::{Value, cast};
use crate::{Context, Result, condition};

/// What a decoded point takes while its block is being read.
const POINT_BYTES: usize = 16;

/// One measurement of one bucket.
pub(super) struct StoredSource {
    reader: Arc<Reader>,
    pub(super) measurement: String,
    pub(super) fields: Vec<(String, FieldType)>,
    pub(super) pushes_down: bool,
}

impl StoredSource {
    pub(super) fn find(
        context: &Context,
        snapshot: &Snapshot,
        named: &Measurement,
    ) -> Result<Vec<Self>> {
        let bucket =
            context.bucket(snapshot, named.database.as_deref(), named.policy.as_deref())?;
        let reader = Arc::new(snapshot.read(&bucket)?);
        let measurements = reader.candidate_measurements(&named.name.predicate())?;
        let source = |measurement: String| {
            Ok(Self {
                fields: reader.fields(&measurement)?,
                reader: Arc::clone(&reader),
                measurement,
                pushes_down: context.pushes_down,
            })
        };
        measurements.into_iter().map(source).collect()
    }

    pub(super) fn tag_keys(&self) -> Result<Vec<String>> {
        Ok(self.reader.tag_keys(TimeRange::ALL, &Predicate::measurement(&self.measurement))?)
    }

    fn has_field(&self, name: &str) -> bool {
        self.fields.binary_search_by(|(field, _)| field.as_str().cmp(name)).is_ok()
    }

    /// The series that `plan` reads here and that have `tags`, with only the columns that it needs.
    pub(super) fn scan<'p>(
        &'p self,
        plan: &Plan,
        range: TimeRange,
        tags: &[String],
    ) -> Result<StoredScan<'p>> {
        let filtered = plan.filter.iter().flat_map(|filter| &filter.variables);
        let variables =
            plan.calls.iter().map(|call| call.field()).chain(&plan.variables).chain(filtered);
        let fields = variables
            .filter(|variable| variable.field_type.is_some())
            .map(|variable| variable.name.clone());
        let mut predicate =
            Predicate::measurement(&self.measurement).and(Predicate::among(Subject::Field, fields));
        for (key, value) in plan.dimensions.iter().zip(tags) {
            predicate = predicate.and(Predicate::tag(key, value));
        }
        let mut needs_filter = !self.pushes_down;
        if let Some(filter) = plan.filter.as_ref().filter(|_| self.pushes_down) {
            let narrowed = condition::narrow(&filter.condition, &|name| self.has_field(name));
            (predicate, needs_filter) = (predicate.and(narrowed.predicate), !narrowed.is_exact);
        }
        Ok(StoredScan { series: self.reader.scan(range, &predicate)?, source: self, needs_filter })
    }
}

pub(super) struct StoredScan<'p> {
    pub(super) series: Scan,
    source: &'p StoredSource,
    needs_filter: bool,
}

impl<'p> Iterator for StoredScan<'p> {
    type Item = Result<StoredSeries<'p>>;

    fn next(&mut self) -> Option<Self::Item> {
        let Self { source, needs_filter, .. } = *self;
        let found = self.series.next()?.map(|series| StoredSeries { series, source, needs_filter });
        Some(found.map_err(Into::into))
    }
}

pub(super) struct StoredSeries<'p> {
    pub(super) series: Series,
    source: &'p StoredSource,
    needs_filter: bool,
}

impl StoredSeries<'_> {
    fn column(&self, variable: &Variable) -> Option<&Column> {
        let columns = variable.field_type.map(|_| &self.series.columns)?;
        let place = columns.partition_point(|column| column.field() < variable.name.as_str());
        columns.get(place).filter(|column| column.field() == variable.name)
    }

    /// The column, if every one of its points counts as it is, so that the model can aggregate it.
    pub(super) fn plain_column(&self, variable: &Variable) -> Option<&Column> {
        self.column(variable)
            .filter(|column| !self.needs_filter && Some(column.field_type()) == variable.field_type)
    }

    /// A row for each time at which one of the `wanted` fields has a point.
    pub(super) fn rows<'a>(
        &'a self,
        plan: &'a Plan,
        wanted: &[Variable],
        range: TimeRange,
        request: &'a Request,
    ) -> Rows<'a> {
        let filter = plan.filter.as_ref().filter(|_| self.needs_filter);
        let filtered = filter.map_or(&[][..], |filter| &filter.variables);
        let mut streams = Vec::new();
        let mut slot = |variable: &Variable, tag: Value| match self
            .column(variable)
            .zip(variable.field_type)
        {
            Some((column, kind)) => {
                streams.push(points(column, kind, range, plan, request));
                Slot::Stream(streams.len() - 1)
            }
            None => Slot::Constant(tag),
        };
        let tag = |variable: &Variable| self.series.key.tag(&variable.name);
        let tested_tag = |variable: &Variable| match (variable.name.as_str(), variable.cast) {
            (condition::MEASUREMENT, None) => self.series.key.measurement(),
            _ => tag(variable).unwrap_or_default(),
        };
        let output: Vec<_> = (wanted.iter())
            .map(|variable| {
                slot(
                    variable,
                    tag(variable).filter(|_| variable.field_type.is_none()).map(FieldValue::from),
                )
            })
            .collect();
        let tested: Vec<_> = (filtered.iter())
            .map(|variable| {
                let is_tag = variable
                    .cast
                    .map_or(!self.source.has_field(&variable.name), |cast| cast == Cast::Tag);
                slot(variable, is_tag.then(|| tested_tag(variable).into()))
            })
            .collect();

        Box::new(rows::join(streams, 1, plan.descending).filter_map(move |row| {
            let keep = |row: Row| {
                let read =
                    |slots: &[Slot]| slots.iter().map(|slot| slot.read(&row)).collect::<Vec<_>>();
                let has_point = output.iter().any(
                    |slot| matches!(slot, Slot::Stream(stream) if row.values[*stream].is_some()),
                );
                (has_point && filter.is_none_or(|filter| filter.term.holds(&read(&tested))))
                    .then(|| Row { time: row.time, values: read(&output) })
            };
            row.map(keep).transpose()
        }))
    }
}

enum Slot {
    Stream(usize),
    Constant(Value),
}

impl Slot {
    fn read(&self, joined: &Row) -> Value {
        match self {
            Self::Stream(stream) => joined.values[*stream].clone(),
            Self::Constant(value) => value.clone(),
        }
    }
}

fn points<'a>(
    column: &Column,
    kind: FieldType,
    range: TimeRange,
    plan: &Plan,
    request: &'a Request,
) -> Rows<'a> {
    let descending = plan.descending;
    let mut blocks = if descending { column.blocks_reversed() } else { column.blocks() };
    let mut block = None;
    let mut held = plan.memory.part();
    rows::from_fn(move || {
        loop {
            request.step()?;
            let points = match &mut block {
                Some(points) => points,
                None => {
                    held.shrink(usize::MAX);
                    let Some(next) = blocks.next().transpose()? else { return Ok(None) };
                    held.grow(next.len() * POINT_BYTES)?;
                    block.insert(next.into_points())
                }
            };
            match if descending { points.next_back() } else { points.next() } {
                Some((time, value)) if range.contains(time) => {
                    return Ok(Some(Row { time, values: vec![cast(value, kind)] }));
                }
                Some(_) => {}
                None => block = None,
            }
        }
    })
}
