//! Queries and their results.

use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use trefoil_mql::pipeline::Rows;
use trefoil_mql::{Doc, Reply, doc};

use super::{Collection, Document, Fields};
use crate::Result;

/// A query that has not run yet.
#[derive(Debug, Clone)]
#[must_use = "a query does nothing until it is run"]
pub struct Find {
    collection: Collection,
    fields: Fields,
}

impl Find {
    pub(super) fn new(collection: Collection, filter: impl Serialize) -> Self {
        Self { collection, fields: Fields::new().with("filter", filter) }
    }

    fn with(self, name: &'static str, value: impl Serialize) -> Self {
        Self { fields: self.fields.with(name, value), ..self }
    }

    /// Orders the results, as in `doc! { "age": -1, "name": 1 }`.
    pub fn sort(self, order: impl Serialize) -> Self {
        self.with("sort", order)
    }

    /// Leaves out the first results.
    pub fn skip(self, count: u64) -> Self {
        self.with("skip", i64::try_from(count).unwrap_or(i64::MAX))
    }

    /// Returns at most this many results. As in MongoDB, 0 means no limit.
    pub fn limit(self, count: u64) -> Self {
        self.with("limit", i64::try_from(count).unwrap_or(i64::MAX))
    }

    /// Chooses or computes the fields of each result.
    pub fn projection(self, fields: impl Serialize) -> Self {
        self.with("projection", fields)
    }

    /// Compares strings by a language's rules, as in `doc! { "locale": "en", "strength": 2 }`.
    pub fn collation(self, collation: impl Serialize) -> Self {
        self.with("collation", collation)
    }

    /// Insists on an index, given by name or by key pattern.
    pub fn hint(self, index: impl Serialize) -> Self {
        self.with("hint", index)
    }

    /// Fails the query if it is still being read after this long.
    pub fn timeout(self, limit: Duration) -> Self {
        self.with("maxTimeMS", i64::try_from(limit.as_millis().max(1)).unwrap_or(i64::MAX))
    }

    /// Runs the query. Results are read from one snapshot as the cursor advances.
    pub fn run<T: DeserializeOwned>(self) -> Result<Cursor<T>> {
        self.collection.run("find", self.fields).map(Cursor::new)
    }

    /// Runs the query and collects the results.
    pub fn to_vec<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        self.run()?.collect()
    }

    /// Runs the query for its first result.
    pub fn first<T: DeserializeOwned>(self) -> Result<Option<T>> {
        self.limit(1).run()?.next().transpose()
    }

    /// Atomically updates the first result, and returns it as it is afterwards.
    pub fn update_first<T: DeserializeOwned>(self, update: impl Serialize) -> Result<Option<T>> {
        self.with("update", update).with("new", true).modify_first()
    }

    /// Atomically deletes the first result, and returns it.
    pub fn delete_first<T: DeserializeOwned>(self) -> Result<Option<T>> {
        self.with("remove", true).modify_first()
    }

    /// Runs the query, and reports its plan and the keys and documents that it examined.
    pub fn explain(self) -> Result<Document> {
        let (database, collection) = self.collection.names()?;
        let command = doc! { "explain": self.fields.after(doc! { "find": collection })? };
        Ok(self.collection.session.command(&database, &command, None)?.into_doc().to_document()?)
    }

    fn modify_first<T: DeserializeOwned>(self) -> Result<Option<T>> {
        let rename = |fields: Doc| {
            fields
                .without(&["filter", "projection"])
                .with("query", fields.get("filter"))
                .with("fields", fields.get("projection"))
        };
        let reply =
            self.collection.run("findAndModify", Fields(self.fields.0.map(rename)))?.into_doc();
        Ok(reply.get("value").as_doc().map(Doc::decode).transpose()?)
    }
}

/// The results of a query. It keeps its snapshot until it is dropped.
pub struct Cursor<T> {
    rows: Rows,
    item: PhantomData<fn() -> T>,
}

impl<T> Cursor<T> {
    pub(super) fn new(reply: Reply) -> Self {
        Self { rows: reply.into_rows(), item: PhantomData }
    }
}

impl<T: DeserializeOwned> Iterator for Cursor<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        Some(self.rows.next()?.and_then(|row| row.doc.decode()).map_err(Into::into))
    }
}

impl<T> std::fmt::Debug for Cursor<T> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Cursor").finish_non_exhaustive()
    }
}
