//! Writes with options, and lists of them.

use serde::Serialize;
use trefoil_mql::{Action, Change, Doc, Outcome, WriteOptions};

use super::{Bson, Built, Collection, finish, optional_document, value};
use crate::{Error, Result};

/// A long list of writes is serialized and run in pieces of this many.
pub(super) const CHUNK: usize = 10_000;
const NEEDS_OPERATORS: &str =
    "an update needs operators, such as $set; to replace a document use replace_one";

/// One write, for [`Collection::write`], [`Collection::write_all`] or [`Collection::bulk_write`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Write(Built<Action>);

impl Write {
    /// Inserts a document.
    pub fn insert(document: impl Serialize) -> Self {
        Self(super::document("document", document).map(Action::Insert))
    }

    /// Updates one document that matches, with operators or a pipeline.
    pub fn update_one(filter: impl Serialize, update: impl Serialize) -> Self {
        Self::update(filter, update, false)
    }

    /// Updates every document that matches.
    pub fn update_many(filter: impl Serialize, update: impl Serialize) -> Self {
        Self::update_one(filter, update).for_all()
    }

    /// Replaces one document that matches, keeping its `_id`.
    pub fn replace_one(filter: impl Serialize, document: impl Serialize) -> Self {
        Self::update(filter, document, true)
    }

    /// Deletes one document that matches.
    pub fn delete_one(filter: impl Serialize) -> Self {
        let filter = super::document("filter", filter);
        Self(filter.map(|filter| Change { filter, ..Change::default() }.into()))
    }

    /// Deletes every document that matches.
    pub fn delete_many(filter: impl Serialize) -> Self {
        Self::delete_one(filter).for_all()
    }

    /// Makes an update or a replacement insert a document if none matches.
    pub fn upsert(self) -> Self {
        self.with_update("upsert", |change| Ok(Change { upsert: true, ..change }))
    }

    /// Says which elements each `$[name]` in an update stands for.
    pub fn array_filters(self, filters: impl IntoIterator<Item = impl Serialize>) -> Self {
        let filters = filters.into_iter().map(|filter| super::document("array_filters", filter));
        self.with_update("array_filters", |change| {
            Ok(Change { array_filters: filters.collect::<Built<_>>()?, ..change })
        })
    }

    /// Compares strings by a language's rules.
    pub fn collation(self, collation: impl Serialize) -> Self {
        self.with("collation", |change| {
            Ok(Change { collation: optional_document("collation", collation)?, ..change })
        })
    }

    fn for_all(self) -> Self {
        self.with("multi", |change| Ok(Change { multi: true, ..change }))
    }

    /// A forgotten `$set` must not silently replace a document.
    fn update(filter: impl Serialize, update: impl Serialize, replaces: bool) -> Self {
        Self(super::document("filter", filter).and_then(|filter| {
            let update = value("update", update)?;
            match (update.as_doc().is_none_or(Doc::starts_with_operator), replaces) {
                (true, true) => Err("a replacement cannot hold update operators".to_owned()),
                (false, false) => Err(NEEDS_OPERATORS.to_owned()),
                _ => Ok(Change { filter, update: Some(update), ..Change::default() }.into()),
            }
        }))
    }

    fn with(self, option: &str, set: impl FnOnce(Change) -> Built<Change>) -> Self {
        Self(self.0.and_then(|action| match action {
            Action::Change(change) => set(*change).map(Action::from),
            Action::Insert(_) => Err(format!("{option} does not apply to an insert")),
        }))
    }

    fn with_update(self, option: &str, set: impl FnOnce(Change) -> Built<Change>) -> Self {
        self.with(option, |change| match change.update {
            Some(_) => set(change),
            None => Err(format!("{option} does not apply to a delete")),
        })
    }
}

/// What a bulk write does after one of its writes has failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// It stops.
    Ordered,
    /// It goes on with the rest.
    Unordered,
}

/// What one write or a list of them did.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct WriteSummary {
    /// Documents inserted, not counting upserts.
    pub inserted: u64,
    /// Documents that updates and replacements found.
    pub matched: u64,
    /// Those among them that changed.
    pub modified: u64,
    /// Documents deleted.
    pub deleted: u64,
    /// The `_id` of each document that an upsert made.
    pub upserted_ids: Vec<Bson>,
}

/// The outcome of a bulk write, in which some writes may have failed.
#[derive(Debug, Default)]
#[must_use = "some of the writes may have failed"]
#[non_exhaustive]
pub struct BulkResult {
    /// What was written.
    pub summary: WriteSummary,
    /// The writes that failed, in order.
    pub failures: Vec<WriteFailure>,
}

/// One failed write of a list.
#[derive(Debug)]
#[non_exhaustive]
pub struct WriteFailure {
    /// Its place in the list, from 0.
    pub index: usize,
    /// Why it failed.
    pub error: Error,
}

impl BulkResult {
    /// The summary or, if any write failed, the first error.
    pub fn into_result(self) -> Result<WriteSummary> {
        self.failures.into_iter().next().map_or(Ok(self.summary), |failure| Err(failure.error))
    }

    fn add(&mut self, index: usize, counter: Counter, outcome: Outcome) -> Result<()> {
        match outcome.upserted {
            Some(id) => self.summary.upserted_ids.push(id.to_bson()?),
            None => *counter(&mut self.summary) += outcome.count,
        }
        self.summary.modified += outcome.modified;
        self.failures
            .extend(outcome.error.map(|error| WriteFailure { index, error: error.into() }));
        Ok(())
    }
}

/// Where the documents that a write has dealt with are counted.
type Counter = fn(&mut WriteSummary) -> &mut u64;

fn counter(action: &Action) -> Counter {
    match action {
        Action::Insert(_) => |summary| &mut summary.inserted,
        Action::Change(change) if change.update.is_some() => |summary| &mut summary.matched,
        Action::Change(_) => |summary| &mut summary.deleted,
    }
}

impl Collection {
    /// Runs a list of writes, each atomic for one document, and reports each that fails. It is an
    /// error only if a write cannot be serialized or the database itself fails.
    pub fn bulk_write(
        &self,
        writes: impl IntoIterator<Item = Write>,
        order: Order,
    ) -> Result<BulkResult> {
        let collection = self.typed()?;
        let options =
            WriteOptions { unordered: order == Order::Unordered, ..WriteOptions::default() };
        let (mut writes, mut result) = (writes.into_iter().peekable(), BulkResult::default());
        for first in (0..).step_by(CHUNK) {
            if writes.peek().is_none() || order == Order::Ordered && !result.failures.is_empty() {
                break;
            }
            let actions = writes.by_ref().take(CHUNK).map(|write| finish(write.0));
            let actions = actions.collect::<Result<Vec<_>>>()?;
            let counters = Vec::from_iter(actions.iter().map(counter));
            let outcomes = collection.write(actions, options)?;
            for (index, (counter, outcome)) in (first..).zip(counters.into_iter().zip(outcomes)) {
                result.add(index, counter, outcome)?;
            }
        }
        Ok(result)
    }
}
