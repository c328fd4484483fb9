//! A `$lookup` at work.
//!
//! It runs a query on the other collection for each row, and its `let` variables are constants in that query, so the
//! planner can use an index for them. Two cases make a hash table instead:
//!
//! - With no index to use, a collection that fits in memory is read once.
//! - On a shared store, where each query takes a round trip, one query fetches the matches of a batch of rows.
//!
//! Before an `$unwind` of its result, it never gathers the matches, so there may be any number of them.

use std::collections::VecDeque;
use std::sync::Arc;

use trefoil_engine::Reservation;

use super::hash_join::HashTable;
use super::join::{Lookup, Target, equal_to_any};
use super::reshape::Unwind;
use super::{Collections, Pipeline, Row, Rows, Stage, deferred, gather, rows_of};
use crate::{Context, Doc, Path, Result, Value};

/// Batches grow by this factor, so that a query which stops early has read little ahead.
const BATCH_GROWTH: usize = 16;
const MOST_BATCH_VALUES: usize = 1024;
const MOST_BATCH_BYTES: usize = 256 << 10;

struct Joining {
    lookup: Lookup,
    context: Context,
    collections: Arc<dyn Collections>,
    input: std::iter::Fuse<Rows>,
    rows_taken: u64,
    table: Option<HashTable>,
    /// The rows of the batch that `table` is for.
    waiting: VecDeque<Result<Row>>,
    /// How many values the next batch may have, or 0 if rows are not joined in batches.
    batch_values: usize,
    /// The result, if it is the same for every row.
    constant: Option<Value>,
    /// It stands for the latest result.
    memory: Reservation,
}

/// `unwind` is the next stage, if that unwinds the lookup's result.
pub(super) fn run(
    lookup: Lookup,
    unwind: Option<Unwind>,
    input: Rows,
    context: Context,
    collections: Arc<dyn Collections>,
) -> Rows {
    let mut joining = Joining {
        memory: context.request.reservation(),
        lookup,
        context,
        collections,
        input: input.fuse(),
        rows_taken: 0,
        table: None,
        waiting: VecDeque::new(),
        batch_values: 0,
        constant: None,
    };
    let Some(unwind) = unwind.map(Arc::new) else {
        return Box::new(std::iter::from_fn(move || {
            Some(joining.next_row()?.and_then(|row| joining.gathered(row)))
        }));
    };
    let each_row = std::iter::from_fn(move || {
        let rows = joining.next_row()?.and_then(|row| joining.unwound(row, unwind.clone()));
        Some(deferred(|| rows))
    });
    Box::new(each_row.flatten())
}

/// The values that a row asks for. One that has none asks for null.
fn local_values(local: &Path, doc: &Doc) -> Vec<Value> {
    let values = local.leaves(doc);
    if values.is_empty() { vec![Value::Null] } else { values }
}

/// Whether a row may share a query with others: its values are found by a plain `$in`, and only under their own keys.
fn can_share(values: &[Value]) -> bool {
    let is_special = |it: &Value| matches!(it, Value::Doc(_) | Value::Array(_) | Value::Regex(_));
    !values.iter().any(|value| value.is_nullish() || is_special(value))
}

impl Joining {
    /// The next row, for which `table` is ready.
    fn next_row(&mut self) -> Option<Result<Row>> {
        if let Some(row) = self.waiting.pop_front() {
            return Some(row);
        }
        let row = self.input.next()?;
        self.rows_taken += 1;
        Some(row.and_then(|row| {
            // For a single row one query is cheaper than a table.
            if self.rows_taken == 2 {
                self.choose_method()?;
            }
            if self.batch_values > 0 {
                self.load_batch(&row)?;
            }
            Ok(row)
        }))
    }

    fn choose_method(&mut self) -> Result<()> {
        let Lookup { from, fields, stages, .. } = &self.lookup;
        let Some((_, foreign)) = fields else { return Ok(()) };
        if matches!(from, Target::Pipeline) || foreign.has_position() {
            return Ok(());
        }
        if !from.has_index(foreign, &self.context, &*self.collections)? {
            let rows =
                from.aggregate(Pipeline::of(Vec::new(), &self.context), &self.collections)?;
            self.table = HashTable::load(rows, foreign, &self.context)?;
        } else if matches!(from, Target::Collection(_)) && self.collections.is_remote() {
            // A pipeline may want only the first of many matches.
            self.batch_values = if stages.is_empty() { BATCH_GROWTH } else { 0 };
        }
        Ok(())
    }

    /// Reads on from `first`, and fetches the matches of all those rows.
    fn load_batch(&mut self, first: &Row) -> Result<()> {
        let Some((local, foreign)) = &self.lookup.fields else { return Ok(()) };
        let shared_values = |row: &Row| {
            Some(local_values(local, &row.doc)).filter(|it| can_share(it)).unwrap_or_default()
        };
        let (mut values, mut bytes) = (shared_values(first), 0);
        while values.len().max(self.waiting.len() + 1) < self.batch_values
            && bytes < MOST_BATCH_BYTES
            && self.waiting.back().is_none_or(Result::is_ok)
            && let Some(row) = self.input.next()
        {
            if let Ok(row) = &row {
                values.extend(shared_values(row));
                bytes += row.doc.memory();
            }
            self.waiting.push_back(row);
        }
        self.table = None;
        let filter = equal_to_any(foreign, &values, &self.context)?;
        let query = Pipeline::of(vec![Stage::Match(filter)], &self.context);
        let rows = self.lookup.from.aggregate(query, &self.collections)?;
        self.table = HashTable::load(rows, foreign, &self.context)?;
        self.batch_values = match self.table {
            Some(_) => MOST_BATCH_VALUES.min(self.batch_values * BATCH_GROWTH),
            None => 0,
        };
        Ok(())
    }

    /// The documents that a row is joined with.
    fn matches(&self, row: &Row) -> Result<Rows> {
        let Self { lookup, context, collections, .. } = self;
        let mut inner = context.clone();
        for (name, expr) in &lookup.variables {
            inner.define(name.clone(), expr.evaluate_row(row, context)?);
        }
        let mut pipeline = Pipeline::parse(&lookup.stages, &inner)?;
        pipeline.stages.extend(lookup.filters.iter().cloned().map(Stage::Match));
        if let Some((local, foreign)) = &lookup.fields {
            let values = local_values(local, &row.doc);
            let place = usize::from(matches!(lookup.from, Target::Pipeline));
            pipeline.stages.insert(place, Stage::Match(equal_to_any(foreign, &values, context)?));
            if let Some(table) = &self.table
                && (self.batch_values == 0 || can_share(&values))
            {
                context.step()?;
                let candidates = table.candidates(&values, &context.collation);
                return pipeline.run(rows_of(candidates), collections);
            }
        }
        lookup.from.aggregate(pipeline, collections)
    }

    /// The row with the array of its matches.
    fn gathered(&mut self, mut row: Row) -> Result<Row> {
        let joined = match &self.constant {
            Some(constant) => constant.clone(),
            None => {
                self.memory.shrink(usize::MAX);
                gather(self.matches(&row)?, &mut self.memory)?
            }
        };
        if self.lookup.is_constant() {
            self.constant = Some(joined.clone());
        }
        self.lookup.target.set(&mut row.doc, joined);
        Ok(row)
    }

    /// The row once with each of its matches.
    fn unwound(&self, mut row: Row, unwind: Arc<Unwind>) -> Result<Rows> {
        let (mut matches, mut count) = (self.matches(&row)?.fuse(), 0);
        self.lookup.target.set(&mut row.doc, Value::Null);
        Ok(Box::new(std::iter::from_fn(move || {
            count += 1;
            match matches.next() {
                Some(Ok(found)) => {
                    Some(Ok(unwind.output(&row, found.doc.into(), Value::Long(count - 1))))
                }
                None if count == 1 && unwind.keep_empty => {
                    Some(Ok(unwind.output(&row, Value::Missing, Value::Null)))
                }
                failure_or_end => failure_or_end,
            }
        })))
    }
}
