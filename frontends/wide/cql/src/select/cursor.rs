//! Running a `SELECT`: rows are read, filtered, grouped, limited and projected one at a time.

use std::sync::Arc;

use trefoil_wide::schema::{Role, Schema};
use trefoil_wide::value::as_i64;
use trefoil_wide::{Partitions, Reader, Result, Row, Scan, Value, compare_keys, require};

use super::paging::Progress;
use super::{Query, Source, access};
use crate::expr::{Env, Expr, fetches};
use crate::functions::aggregate::Accumulator;
use crate::run::Run;
use crate::{Request, Values};

enum Feed {
    Stored(Box<Reader>),
    Listed(std::vec::IntoIter<Row>),
}

impl Feed {
    /// Lets it pass over what is left of the last row's partition.
    fn skip_partition(&mut self) {
        if let Feed::Stored(reader) = self {
            reader.skip_partition();
        }
    }
}

/// A running query.
pub(crate) struct Cursor {
    query: Arc<Query>,
    run: Run,
    feed: Feed,
    /// The right side of each filter.
    operands: Vec<Vec<Option<Value>>>,
    per_partition_limit: i64,
    progress: Progress,
    /// The row that ended the last group by beginning the next.
    waiting: Option<Row>,
    /// All results, last first, when partitions had to be merged.
    merged: Option<Vec<Values>>,
}

fn limit(expr: Option<&Expr>, run: &Run) -> Result<i64> {
    let Some(expr) = expr.filter(|expr| !expr.is_unset(run)) else { return Ok(i64::MAX) };
    let limit = as_i64(&expr.required(run, "a limit")?);
    require!(limit > 0, "a limit must be positive, not {limit}");
    Ok(limit)
}

impl Cursor {
    pub(crate) fn open(query: &Arc<Query>, run: Run, request: &Request) -> Result<Cursor> {
        let (schema, restrictions) = (query.source.schema(), &query.restrictions);
        let per_partition_limit =
            if query.distinct { 1 } else { limit(query.per_partition_limit.as_ref(), &run)? };
        let mut progress = Progress {
            key: Vec::new(),
            left: limit(query.limit.as_ref(), &run)?,
            left_in_partition: 0,
        };
        if let Some(state) = &request.paging_state {
            progress = Progress::decode(schema, state)?;
        }
        let partitions = access::partitions(&query.source, restrictions, &run)?;
        let partition_count = if let Partitions::Keys(keys) = &partitions { keys.len() } else { 1 };
        let resumed_len = if progress.left_in_partition > 0 {
            progress.key.len()
        } else {
            schema.partition_key().len()
        };
        let scan = Scan {
            slices: restrictions.slices(schema, &run, partition_count)?,
            reversed: query.reversed,
            fetch: fetches(query.reads(), schema, &run)?,
            after: progress.key.get(..resumed_len).map(<[Value]>::to_vec),
            partitions,
        };
        require!(
            query.merge_depth.is_none()
                || request.page_size.is_none()
                || query.is_moot(partition_count, &scan.slices),
            "ORDER BY with IN on the partition key cannot be paged; turn paging off for this query, or sort in the client"
        );
        let feed = match &query.source {
            Source::Stored(table) => Feed::Stored(Box::new(Reader::new(&run.tx, table, scan)?)),
            Source::System(table) => Feed::Listed(table.read(&run.tx, request, &scan)?.into_iter()),
        };
        let operands = restrictions
            .filters
            .iter()
            .map(|test| Ok(test.present_operands(&run)?.into_iter().map(Some).collect()));
        let operands = operands.collect::<Result<_>>()?;
        let mut cursor = Cursor {
            query: query.clone(),
            run,
            feed,
            operands,
            per_partition_limit,
            progress,
            waiting: None,
            merged: None,
        };
        if let Some(depth) = query.merge_depth.filter(|_| !query.is_one_group()) {
            cursor.merged = Some(cursor.merge(depth)?);
        }
        Ok(cursor)
    }

    /// Where to resume, if anything may follow.
    pub(crate) fn paging_state(&self) -> Option<Value> {
        (self.progress.left > 0).then(|| self.progress.encode())
    }

    pub(crate) fn next(&mut self) -> Result<Option<Values>> {
        match &mut self.merged {
            Some(results) => Ok(results.pop()),
            None => self.compute_next(),
        }
    }

    fn schema(&self) -> &Schema {
        self.query.source.schema()
    }

    fn env<'a>(&'a self, row: Option<&'a Row>, aggregates: &'a [Option<Value>]) -> Env<'a> {
        Env { run: &self.run, row: row.map(|row| (self.schema(), row)), aggregates }
    }

    fn share_prefix(&self, length: usize, left: &[Value], right: &[Value]) -> bool {
        // Partitions are told apart by their bytes, rows by their order.
        let (partition, columns) =
            (self.schema().partition_key().len(), &self.schema().columns[..length]);
        left.get(..partition) == right.get(..partition)
            && compare_keys(columns, left, right).is_eq()
    }

    /// The next row that passes the filters.
    fn next_row(&mut self) -> Result<Option<Row>> {
        if let Some(row) = self.waiting.take() {
            return Ok(Some(row));
        }
        'rows: loop {
            self.run.tx.request().step()?;
            let row = match &mut self.feed {
                Feed::Stored(reader) => reader.next_row()?,
                Feed::Listed(rows) => rows.next(),
            };
            let Some(row) = row else { return Ok(None) };
            for (test, operands) in self.query.restrictions.filters.iter().zip(&self.operands) {
                if !test.holds(&self.env(Some(&row), &[]), operands)? {
                    // The other rows of its partition have the same value there.
                    let role = self.schema().columns[test.columns.start].role;
                    if matches!(role, Role::Partition | Role::Static) {
                        self.feed.skip_partition();
                    }
                    continue 'rows;
                }
            }
            return Ok(Some(row));
        }
    }

    /// The next row of a partition that has not used up its limit, counted against that limit.
    fn next_admitted(&mut self) -> Result<Option<Row>> {
        while let Some(row) = self.next_row()? {
            if !self.share_prefix(0, &row.key, &self.progress.key) {
                self.progress.left_in_partition = self.per_partition_limit;
            }
            if self.progress.left_in_partition > 0 {
                self.progress.left_in_partition -= 1;
                self.progress.key.clone_from(&row.key);
                if self.progress.left_in_partition == 0 && self.query.grouping.is_none() {
                    self.feed.skip_partition();
                }
                return Ok(Some(row));
            }
            self.feed.skip_partition();
        }
        Ok(None)
    }

    fn compute_next(&mut self) -> Result<Option<Values>> {
        if self.progress.left <= 0 {
            return Ok(None);
        }
        let first = self.next_admitted()?;
        if first.is_none() && !self.query.is_one_group() {
            return Ok(None);
        }
        self.progress.left = if self.query.is_one_group() { 0 } else { self.progress.left - 1 };
        let is_grouped = self.query.grouping.is_some() || self.query.is_one_group();
        let aggregates = if is_grouped { self.fold_group(first.as_ref())? } else { Vec::new() };
        self.query.project(&self.run, first, &aggregates).map(Some)
    }

    /// Consumes the group that `first` begins, and returns its aggregates.
    fn fold_group(&mut self, first: Option<&Row>) -> Result<Values> {
        let query = self.query.clone();
        let mut states: Vec<Accumulator> =
            query.aggregates.iter().map(|(aggregate, _)| aggregate.start()).collect();
        let mut add = |cursor: &Cursor, row: &Row| {
            let env = cursor.env(Some(row), &[]);
            states
                .iter_mut()
                .zip(&query.aggregates)
                .try_for_each(|(state, (_, argument))| state.add(argument.eval(&env)?))
        };
        if let Some(first) = first {
            add(self, first)?;
            while let Some(row) = if query.distinct && self.query.is_one_group() {
                self.next_admitted()?
            } else {
                self.next_row()?
            } {
                if !self.share_group(first, &row)? {
                    self.waiting = Some(row);
                    break;
                }
                add(self, &row)?;
                self.progress.key = row.key;
            }
        }
        states.into_iter().map(Accumulator::finish).collect()
    }

    fn share_group(&self, first: &Row, row: &Row) -> Result<bool> {
        let Some(grouping) = &self.query.grouping else { return Ok(true) };
        let bucket = |row| {
            grouping
                .bucket
                .as_ref()
                .map(|bucket| bucket.eval(&self.env(Some(row), &[])))
                .transpose()
        };
        Ok(!self.query.distinct
            && self.share_prefix(grouping.key_len, &first.key, &row.key)
            && bucket(first)? == bucket(row)?)
    }

    /// Sorts the results of several partitions by their leading clustering columns.
    fn merge(&mut self, depth: usize) -> Result<Vec<Values>> {
        let query = self.query.clone();
        let schema = query.source.schema();
        let limit = std::mem::replace(&mut self.progress.left, i64::MAX);
        // No partition can give more than the limit.
        self.per_partition_limit = self.per_partition_limit.min(limit);
        let mut results = Vec::new();
        while let Some(values) = self.compute_next()? {
            results.push((self.progress.key[schema.partition_key().len()..].to_vec(), values));
        }
        results.sort_by(|(left, _), (right, _)| {
            let forwards = compare_keys(&schema.clustering()[..depth], left, right)
                .then(left.len().cmp(&right.len()));
            if query.reversed { forwards.reverse() } else { forwards }
        });
        results.truncate(usize::try_from(limit).unwrap_or(usize::MAX));
        Ok(results.into_iter().rev().map(|(_, values)| values).collect())
    }
}
