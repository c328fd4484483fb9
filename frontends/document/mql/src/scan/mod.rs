//! Running a plan: from ranges of keys to the documents that match.
//!
//! Each layer drops what it can before the next and dearer one sees it:
//!
//! ```text
//!  keys       the stored keys in a candidate's ranges
//!  entries    those whose columns pass its checks, seeking past the others
//!  branch     those that pass the conditions which can be tested on keys
//!  merge      several branches in one order; or else one after another
//!  Scan       each record once; a row from its keys if they suffice, or else from its document
//! ```
//!
//! A layer does a small piece of work at each [`Step`], so that a [`race`] can share its time between plans.

mod branch;
mod entries;
mod expired;
mod keys;
mod merge;
mod race;
mod top;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use trefoil_engine::{Error as EngineError, Transaction};

use self::branch::Branch;
use self::expired::Expired;
use self::keys::Keys;
use self::merge::Merge;
pub(crate) use self::race::{cheapest, race};
pub(crate) use self::top::top;
use crate::collection::{self, Collection};
use crate::needs::Needs;
use crate::pipeline::Row;
use crate::plan::{Candidate, FETCH_COST, Plan, Planner};
use crate::seen::Seen;
use crate::{Doc, Filter, Result, layout, store};

/// A count looks at its request after this many keys.
const KEYS_BETWEEN_CHECKS: u64 = 4096;

/// What `explain` reports of a query's work.
#[derive(Default)]
pub(crate) struct Examined {
    pub(crate) keys: AtomicU64,
    pub(crate) documents: AtomicU64,
}

/// A collection under a snapshot, the test that its documents must pass, and what is needed of those that do.
pub(crate) struct Source {
    pub(crate) tx: Transaction,
    pub(crate) collection: Arc<Collection>,
    pub(crate) filter: Filter,
    pub(crate) needs: Needs,
    /// Whether the query ends by keeping just that. A plan that makes its rows from keys does it in passing.
    pub(crate) is_projected: bool,
    pub(crate) examined: Option<Arc<Examined>>,
}

/// Which of a query's rows will be read.
#[derive(Clone, Copy)]
pub(crate) struct Page {
    /// Whether they are counted in an order that was asked for.
    pub(crate) is_ordered: bool,
    pub(crate) skip: u64,
    /// `u64::MAX` for all.
    pub(crate) limit: u64,
}

impl Page {
    /// Whether the plan's rows need no sort, so that its scan can do the skipping.
    pub(crate) fn is_served_by(self, plan: &Plan) -> bool {
        !self.is_ordered || plan.order.is_some()
    }
}

enum Step<T = ()> {
    Found(T),
    /// There may be more.
    Passed,
    Ended,
}

impl Source {
    #[inline]
    fn note(&self, counter: fn(&Examined) -> &AtomicU64, count: u64) {
        if let Some(examined) = &self.examined {
            counter(examined).fetch_add(count, Relaxed);
        }
    }

    /// Whether its transaction has written, and so may have changed a document after a cursor was opened on its entry.
    fn has_written(&self) -> bool {
        self.tx.size_bytes() > 0
    }

    /// The document that an index entry points to, unless the transaction has deleted it since.
    fn indexed(&self, record: &[u8]) -> Result<Option<Doc>> {
        self.note(|examined| &examined.documents, 1);
        match self.tx.get(record)? {
            None if !self.has_written() => {
                Err(EngineError::damaged("an index entry has no document").into())
            }
            stored => Ok(stored.map(layout::document)),
        }
    }

    /// That document, if it is a match. With `is_match`, the entry has shown that it passes the filter.
    #[inline]
    fn indexed_match(&self, record: &[u8], is_match: bool) -> Result<Option<Doc>> {
        let Some(doc) = self.indexed(record)? else { return Ok(None) };
        self.accepted(doc, is_match && !self.has_written())
    }

    /// The document, if it has not expired and passes the filter, which `is_match` may say already.
    #[inline]
    fn accepted(&self, doc: Doc, is_match: bool) -> Result<Option<Doc>> {
        let is_accepted = collection::is_live(&self.tx, &self.collection, &doc)?
            && (is_match || self.filter.matches(&doc)?);
        Ok(is_accepted.then_some(doc))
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

/// The matches that a plan finds, in its order if it has one.
pub(crate) struct Scan {
    source: Arc<Source>,
    pub(crate) plan: Plan,
    input: Input,
    /// The rows that it found while it raced.
    found: std::vec::IntoIter<Row>,
    /// The records met so far, if one can be met twice. In a merge, only those with the current sort key.
    seen: Option<Seen>,
    /// Whether the records that `seen` put off are next.
    is_catching_up: bool,
    expired: Expired,
    rows_to_skip: u64,
    /// Its work so far, in the units of [`FETCH_COST`].
    cost: u64,
}

enum Input {
    /// The branch being read, and the place of the plan's next scan.
    InTurn(Option<Box<Branch>>, usize),
    Merged(Box<Merge>),
}

impl Scan {
    pub(crate) fn new(source: &Arc<Source>, plan: Plan, page: Page) -> Self {
        let may_repeat = plan.scans.len() > 1
            || plan.slices.is_some()
            || plan.scans.iter().any(|scan| scan.repeats);
        let is_split = |scan: &Arc<Candidate>| scan.sorted.as_ref().is_some_and(|it| it.len() > 1);
        let input = match &plan.order {
            Some(order) if may_repeat || plan.scans.iter().any(is_split) => {
                Input::Merged(Box::new(Merge::new(source, &plan, order)))
            }
            _ => Input::InTurn(None, 0),
        };
        Self {
            source: source.clone(),
            input,
            found: Default::default(),
            seen: may_repeat.then(|| Seen::new(source.tx.request())),
            is_catching_up: false,
            expired: Expired::default(),
            rows_to_skip: if page.is_served_by(&plan) { page.skip } else { 0 },
            cost: 0,
            plan,
        }
    }

    /// The scan whose keys are as many as the matches, unless some have expired.
    pub(crate) fn keys_to_count(&self) -> Option<&Arc<Candidate>> {
        let is_fresh = self.cost == 0;
        self.plan.only_scan().filter(|scan| is_fresh && scan.is_tight() && scan.is_index_only())
    }

    /// The number of its rows, up to `most`.
    pub(crate) fn count_rows(mut self, most: u64) -> Result<u64> {
        if let Some(candidate) = self.keys_to_count().cloned()
            && self.expired.is_none(&self.source)?
        {
            let mut keys = Keys::to_count(&self.source, &candidate);
            let (most, mut count) = (most.saturating_add(self.rows_to_skip), 0);
            while let more @ 1.. = keys.count(KEYS_BETWEEN_CHECKS.min(most - count))? {
                self.source.filter.context().request.check()?;
                count += more;
            }
            return Ok(count.saturating_sub(self.rows_to_skip));
        }
        self.take(most as usize).try_fold(0, |count, row| row.map(|_| count + 1))
    }

    #[inline]
    fn step(&mut self) -> Result<Step<Row>> {
        self.cost += 1;
        if self.is_catching_up {
            return self.catch_up();
        }
        let step = match &mut self.input {
            Input::Merged(merge) => merge.step()?,
            Input::InTurn(Some(branch), _) => match branch.step()? {
                Step::Found(()) => Step::Found(&mut **branch),
                Step::Passed => Step::Passed,
                Step::Ended => return self.open_next(),
            },
            Input::InTurn(None, _) => return self.open_next(),
        };
        let branch = match step {
            Step::Found(branch) => branch,
            Step::Passed => return Ok(Step::Passed),
            Step::Ended => return self.catch_up(),
        };
        if let Some(seen) = &mut self.seen
            && !seen.is_due(branch.record()?)?
        {
            return Ok(Step::Passed);
        }

        let is_match = branch.is_match && self.plan.matcher.is_none();
        let may_do_without = self.rows_to_skip > 0 || branch.candidate().cover.is_some();
        let mut row = None;
        if is_match && may_do_without && self.expired.spares(&self.source, branch.record()?)? {
            let covered =
                if self.rows_to_skip > 0 { Some(Doc::new()) } else { branch.covered()? };
            row = covered.map(Row::from);
        }
        if row.is_none() {
            self.cost += if branch.candidate().index.is_some() { FETCH_COST } else { 1 };
            row = row_of(&self.source, &self.plan, branch.matching()?)?;
        }
        if let Some((repeats, row)) = self.plan.repeats.zip(row.as_ref()) {
            branch.skip_repeats(repeats, &row.doc)?;
        }
        Ok(self.unless_skipped(row))
    }

    /// Goes on to the plan's next scan.
    fn open_next(&mut self) -> Result<Step<Row>> {
        let Input::InTurn(branch, place) = &mut self.input else { return Ok(Step::Passed) };
        *branch = None;
        let mut next = self.plan.scans.get(*place).cloned();
        if let Some(slices) = self.plan.slices.as_mut().filter(|_| next.is_none()) {
            next = slices.next(Planner::new(&self.source, None))?.map(Arc::new);
        }
        let Some(scan) = next else { return self.catch_up() };
        let (all, order) = (0..scan.ranges.len(), self.plan.order.as_ref());
        *branch = Some(Box::new(Branch::new(&self.source, &scan, all, order)));
        *place += 1;
        Ok(Step::Passed)
    }

    /// Looks at one of the records that were put off until the input had come to an end.
    fn catch_up(&mut self) -> Result<Step<Row>> {
        let record = self.seen.as_mut().map_or(Ok(None), Seen::next_deferred)?;
        self.is_catching_up = record.is_some();
        let Some(record) = record else {
            let has_more = matches!(&self.input, Input::Merged(merge) if !merge.is_done());
            return Ok(if has_more { Step::Passed } else { Step::Ended });
        };
        self.cost += FETCH_COST;
        let row = row_of(&self.source, &self.plan, self.source.indexed_match(&record, false)?)?;
        Ok(self.unless_skipped(row))
    }

    #[inline]
    fn unless_skipped(&mut self, row: Option<Row>) -> Step<Row> {
        match row {
            Some(row) if self.rows_to_skip == 0 => return Step::Found(row),
            Some(_) => self.rows_to_skip -= 1,
            None => {}
        }
        Step::Passed
    }

    fn advance(&mut self) -> Result<Option<Row>> {
        if let Some(row) = self.found.next() {
            return Ok(Some(row));
        }
        loop {
            self.source.filter.context().step()?;
            match self.step()? {
                Step::Found(row) => return Ok(Some(row)),
                Step::Passed => {}
                Step::Ended => return Ok(None),
            }
        }
    }
}

impl Iterator for Scan {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        self.advance().transpose()
    }
}

/// The row for a whole document that passes the filter, unless a search leaves it out.
#[inline]
fn row_of(source: &Source, plan: &Plan, doc: Option<Doc>) -> Result<Option<Row>> {
    let Some(doc) = doc else { return Ok(None) };
    let mut row = Row::from(doc);
    if let Some(matcher) = &plan.matcher {
        row.score = match matcher.score(&row.doc)? {
            None if source.filter.matches_unsearched(&row.doc)? => Some(0.0),
            None => return Ok(None),
            score => score,
        };
    }
    if source.is_projected && plan.is_index_only() {
        row.doc = row.doc.iter().filter(|(name, _)| source.needs.has_field(name)).collect();
    }
    Ok(Some(row))
}
