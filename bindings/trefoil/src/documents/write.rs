//! Writes with options, and lists of them.

use serde::Serialize;
use trefoil_mql::{self as mql, Doc, Reply, Value, doc};

use super::{Bson, Collection, Fields};
use crate::{Error, ErrorKind, Result};

/// A long list of writes is sent in pieces of this many.
pub(super) const CHUNK: usize = 10_000;

/// One write, for [`Collection::write`], [`Collection::write_all`] or [`Collection::bulk_write`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Write(Fields);

impl Write {
    /// Inserts a document.
    pub fn insert(document: impl Serialize) -> Self {
        Self(Fields(Ok(doc! { "insert": 0 })).with("document", document))
    }

    /// Updates one document that matches, with operators or a pipeline.
    pub fn update_one(filter: impl Serialize, update: impl Serialize) -> Self {
        Self::update(filter, update, false)
    }

    /// Updates every document that matches.
    pub fn update_many(filter: impl Serialize, update: impl Serialize) -> Self {
        Self(Self::update(filter, update, false).0.with("multi", true))
    }

    /// Replaces one document that matches, keeping its `_id`.
    pub fn replace_one(filter: impl Serialize, document: impl Serialize) -> Self {
        Self::update(filter, document, true)
    }

    /// Deletes one document that matches.
    pub fn delete_one(filter: impl Serialize) -> Self {
        Self(Fields(Ok(doc! { "delete": 0 })).with("filter", filter))
    }

    /// Deletes every document that matches.
    pub fn delete_many(filter: impl Serialize) -> Self {
        Self(Self::delete_one(filter).0.with("multi", true))
    }

    /// Makes an update or a replacement insert a document if none matches.
    pub fn upsert(self) -> Self {
        Self(self.0.with("upsert", true))
    }

    /// Says which elements each `$[name]` in an update stands for.
    pub fn array_filters(self, filters: impl IntoIterator<Item = impl Serialize>) -> Self {
        Self(self.0.with("arrayFilters", Vec::from_iter(filters)))
    }

    /// Compares strings by a language's rules.
    pub fn collation(self, collation: impl Serialize) -> Self {
        Self(self.0.with("collation", collation))
    }

    /// A forgotten `$set` must not silently replace a document.
    fn update(filter: impl Serialize, update: impl Serialize, replaces: bool) -> Self {
        let Fields(fields) =
            Fields(Ok(doc! { "update": 0 })).with("filter", filter).with("updateMods", update);
        Self(Fields(fields.and_then(|fields| match (fields.get("updateMods").as_doc().is_none_or(Doc::starts_with_operator), replaces) {
            (true, true) => Err("a replacement cannot hold update operators".to_owned()),
            (false, false) => Err("an update needs operators, such as $set; to replace a document use replace_one".to_owned()),
            _ => Ok(fields),
        })))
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

    fn add(&mut self, first: usize, reply: Reply) -> Result<()> {
        let Reply::Cursor(results) = reply else {
            return Err(Error::new(ErrorKind::Invalid, "bulkWrite gave no results"));
        };
        let count = |name| results.summary.get(name).as_integer().map_or(0, i64::unsigned_abs);
        self.summary.inserted += count("nInserted");
        self.summary.matched += count("nMatched");
        self.summary.modified += count("nModified");
        self.summary.deleted += count("nDeleted");
        for (index, row) in (first..).zip(results.rows) {
            let result = row?.doc;
            self.summary.upserted_ids.extend(
                result.get("upserted").get("_id").present().map(|id| id.to_bson()).transpose()?,
            );
            if result.contains("code") {
                self.failures
                    .push(WriteFailure { index, error: mql::Error::from_doc(&result).into() });
            }
        }
        Ok(())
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
        let database = self.names()?.0;
        let (mut writes, mut result) = (writes.into_iter().peekable(), BulkResult::default());
        for first in (0..).step_by(CHUNK) {
            if writes.peek().is_none() || order == Order::Ordered && !result.failures.is_empty() {
                break;
            }
            let operations = writes
                .by_ref()
                .take(CHUNK)
                .map(|write| write.0.into_doc())
                .collect::<Result<Value>>()?;
            let namespaces = vec![doc! { "ns": self.name.clone() }.into()];
            let command = doc! { "bulkWrite": 1, "ops": operations, "nsInfo": namespaces, "ordered": order == Order::Ordered };
            result.add(first, self.session.command(&database, &command, None)?)?;
        }
        Ok(result)
    }
}
