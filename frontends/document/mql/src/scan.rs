//! Running a plan: from ranges of keys to the documents that match.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use trefoil_engine::index::Entry;
use trefoil_engine::{
    Cursor, Direction, Error as EngineError, KeyRange, PREFETCH_ITEMS, Transaction, key,
};

use crate::collection::{self, Collection};
use crate::pipeline::{self, Row, Rows, rows_of};
use crate::plan::{Candidate, Plan, Slices};
use crate::search::Matcher;
use crate::seen::Seen;
use crate::{Doc, Filter, Result, SortOrder, layout, store};

/// What `explain` reports of a query's work.
#[derive(Default)]
pub(crate) struct Examined {
    pub(crate) keys: AtomicU64,
    pub(crate) documents: AtomicU64,
}

/// A collection under a snapshot, and the test that its documents must pass.
pub(crate) struct Source {
    pub(crate) tx: Transaction,
    pub(crate) collection: Arc<Collection>,
    pub(crate) filter: Filter,
    pub(crate) examined: Option<Arc<Examined>>,
}

impl Source {
    /// The matches, in `order` if the plan says that it is sorted.
    pub(crate) fn rows(self, plan: Plan, order: Option<SortOrder>) -> Result<Rows> {
        let order = order.filter(|_| plan.is_sorted());
        let (mut candidates, matcher, slices) = match plan {
            Plan::ById(key) => {
                let examined = self.examined.as_deref();
                let Some(doc) = fetch(&self.tx, &self.collection, &key, examined)? else {
                    return Ok(rows_of(Vec::new()));
                };
                return Ok(Box::new(
                    self.filter.matches(&doc)?.then(|| Ok(doc.into())).into_iter(),
                ));
            }
            Plan::Scans(candidates) => (candidates, None, None),
            Plan::Sliced(first, slices) => (vec![first], None, Some(slices)),
            Plan::Text(candidates, matcher) => (candidates, Some(matcher), None),
        };
        candidates.reverse();
        let is_union = candidates.len() > 1 || slices.is_some();
        let seen = (is_union || candidates.iter().any(|candidate| candidate.repeats))
            .then(|| Seen::new(self.tx.request()));
        for candidate in
            candidates.iter_mut().filter(|candidate| candidate.direction == Direction::Ascending)
        {
            candidate.ranges.reverse();
        }
        Ok(Box::new(Scan {
            source: Arc::new(self),
            candidates,
            slices,
            open: None,
            announced: Announced::default(),
            run: None,
            seen,
            matcher,
            order,
        }))
    }

    fn count(&self, counter: fn(&Examined) -> &AtomicU64) {
        if let Some(examined) = &self.examined {
            counter(examined).fetch_add(1, Relaxed);
        }
    }

    /// The document that an index entry points to.
    fn indexed(&self, record: &[u8]) -> Result<Doc> {
        let stored = self.tx.get(record)?;
        Ok(layout::document(
            stored.ok_or_else(|| EngineError::damaged("an index entry has no document"))?,
        ))
    }
}

/// Candidates and their ranges are stacks: the last is being read.
struct Scan {
    source: Arc<Source>,
    candidates: Vec<Candidate>,
    /// They give more candidates, once those have been read.
    slices: Option<Slices>,
    open: Option<(KeyRange, Cursor)>,
    announced: Announced,
    /// Long values that share a prefix lie in hash order, and are sorted before the scan goes on.
    run: Option<Rows>,
    /// The records met so far, if one can be met twice.
    seen: Option<Seen>,
    matcher: Option<Box<Matcher>>,
    order: Option<SortOrder>,
}

/// Has the ranges of a query such as `$in` fetched together from a shared store, in growing batches.
#[derive(Default)]
struct Announced {
    /// How many of the candidate's next ranges have been announced.
    left: usize,
    batch_size: usize,
}

impl Announced {
    /// A range with more entries than this is worth round trips of its own.
    const ENTRIES: usize = 8;

    fn before_range(&mut self, tx: &Transaction, candidate: &Candidate) -> Result<()> {
        if self.left == 0 && tx.engine().is_shared() {
            self.batch_size = (self.batch_size * 8).clamp(8, PREFETCH_ITEMS / 2);
            let (ranges, direction) =
                (candidate.ranges.iter().rev().take(self.batch_size), candidate.direction);
            self.left = ranges.len();
            tx.prefetch(|reads| {
                ranges
                    .clone()
                    .for_each(|range| reads.range(range.clone(), direction, Self::ENTRIES))
            });
            let mut records = Vec::new();
            for range in ranges.filter(|_| candidate.index.is_some()) {
                let (mut entries, most) =
                    (tx.scan(range, direction)?, records.len() + Self::ENTRIES);
                while records.len() < most
                    && let Some((key, value)) = entries.next()?
                {
                    records.push(Entry::decode(key, value)?.record.to_vec());
                }
            }
            tx.prefetch(|reads| records.iter().for_each(|record| reads.key(record)));
        }
        self.left = self.left.saturating_sub(1);
        Ok(())
    }
}

/// The document under a record's key.
pub(crate) fn fetch(
    tx: &Transaction,
    collection: &Collection,
    key: &[u8],
    examined: Option<&Examined>,
) -> Result<Option<Doc>> {
    let found = store::get(tx, collection, key)?;
    if let Some(examined) = examined.filter(|_| found.is_some()) {
        examined.keys.fetch_add(1, Relaxed);
        examined.documents.fetch_add(1, Relaxed);
    }
    Ok(found)
}

impl Iterator for Scan {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        self.advance().transpose()
    }
}

impl Scan {
    fn advance(&mut self) -> Result<Option<Row>> {
        loop {
            self.source.filter.context().step()?;
            if let Some(row) = self.run.as_mut().and_then(Iterator::next) {
                return row.map(Some);
            }
            self.run = None;
            if let Some(slices) = self.slices.as_mut().filter(|_| self.candidates.is_empty()) {
                let Source { tx, collection, filter, .. } = &*self.source;
                match Plan::next_slice(tx, collection, filter, slices)? {
                    Some(mut next) => {
                        next.ranges.reverse();
                        self.candidates.push(next);
                    }
                    None => self.slices = None,
                }
            }
            let Some(candidate) = self.candidates.last_mut() else { return self.next_deferred() };
            let Some((range, cursor)) = &mut self.open else {
                if candidate.ranges.len() > 1 {
                    self.announced.before_range(&self.source.tx, candidate)?;
                }
                match candidate.ranges.pop() {
                    Some(range) => {
                        let cursor = match candidate.index {
                            Some(_) => self.source.tx.scan_index(&range, candidate.direction)?,
                            None => self.source.tx.scan(&range, candidate.direction)?,
                        };
                        self.open = Some((range, cursor));
                    }
                    None => {
                        self.candidates.pop();
                        self.announced.left = 0;
                    }
                }
                continue;
            };
            let Some((key, value)) = cursor.next()? else {
                self.open = None;
                continue;
            };
            let entry = if candidate.index.is_some() {
                Entry::decode(key, value)?
            } else {
                Entry { values: key, note: &[], record: key }
            };

            if let Some(order) = &self.order
                && let Some(prefix) = key::unordered_run(entry.values)?
            {
                let run = KeyRange::prefix(prefix).intersect(range.clone());
                let inside = Candidate { ranges: vec![run.clone()], ..candidate.clone() };
                candidate.ranges.push(match candidate.direction {
                    Direction::Ascending => KeyRange::new(run.end(), range.end()),
                    Direction::Descending => KeyRange::new(range.start(), run.start()),
                });
                self.sort_run(inside, order.clone());
                continue;
            }

            if !candidate.is_natural() {
                self.source.count(|examined| &examined.keys);
            }
            if !passes_checks(candidate, entry.values)? {
                continue;
            }
            if let Some(seen) = &mut self.seen
                && !seen.is_due(entry.record)?
            {
                continue;
            }
            let doc = match candidate.index {
                None => layout::document(value.to_vec()),
                Some(_) => self.source.indexed(entry.record)?,
            };
            if let Some(row) = self.row(doc)? {
                return Ok(Some(row));
            }
        }
    }

    /// The next match among the records that were put off until the ranges had been read.
    fn next_deferred(&mut self) -> Result<Option<Row>> {
        while let Some(record) = self.seen.as_mut().map_or(Ok(None), Seen::next_deferred)? {
            self.source.filter.context().step()?;
            if let Some(row) = self.row(self.source.indexed(&record)?)? {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// The document with its score, if it matches.
    fn row(&self, doc: Doc) -> Result<Option<Row>> {
        let Source { tx, collection, filter, .. } = &*self.source;
        self.source.count(|examined| &examined.documents);
        if !collection::is_live(tx, collection, &doc)? || !filter.matches(&doc)? {
            return Ok(None);
        }
        let Some(matcher) = &self.matcher else { return Ok(Some(doc.into())) };
        let score = match matcher.score(&doc)? {
            None if filter.matches_unsearched(&doc)? => Some(0.0),
            score => score,
        };
        Ok(score.map(|_| Row { doc, score }))
    }

    /// A plan that is sorted meets no document twice.
    fn sort_run(&mut self, run: Candidate, order: SortOrder) {
        let rows = Scan {
            source: self.source.clone(),
            candidates: vec![run],
            slices: None,
            open: None,
            announced: Announced::default(),
            run: None,
            seen: None,
            matcher: None,
            order: None,
        };
        self.run = Some(pipeline::sort(Box::new(rows), order, self.source.filter.context()));
        self.open = None;
    }
}

fn passes_checks(candidate: &Candidate, entry: &[u8]) -> Result<bool> {
    if candidate.checks.is_empty() {
        return Ok(true);
    }
    let mut parts = key::decode(entry)?.parts;
    for check in &candidate.checks {
        // A shortened value is left to the filter.
        if let (Some(value), Some(keys)) = (parts.bytes()?, check)
            && !keys.contains(&value)
        {
            return Ok(false);
        }
    }
    Ok(true)
}
