//! Queries and their results.

use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use trefoil_mql::{Change, CollectionRef, Doc, Hints, Query, Returning, Rows, Value, WriteOptions};

use super::{Built, Collection, Document, finish, optional_document, value};
use crate::{Error, ErrorKind, Result};

/// A query that has not run yet.
#[derive(Debug, Clone)]
#[must_use = "a query does nothing until it is run"]
pub struct Find {
    collection: Collection,
    query: Built<Query>,
    timeout: Option<Duration>,
}

impl Find {
    pub(super) fn new(collection: Collection, filter: impl Serialize) -> Self {
        let query = optional_document("filter", filter).map(Query::matching);
        Self { collection, query, timeout: None }
    }

    fn with(self, change: impl FnOnce(Query) -> Built<Query>) -> Self {
        Self { query: self.query.and_then(change), ..self }
    }

    fn open(&self) -> Result<(CollectionRef<'_>, Query)> {
        let mut collection = self.collection.typed()?;
        if let Some(limit) = self.timeout {
            collection = collection.within(limit);
        }
        Ok((collection, finish(self.query.clone())?))
    }

    /// Orders the results, as in `doc! { "age": -1, "name": 1 }`.
    pub fn sort(self, order: impl Serialize) -> Self {
        self.with(|query| Ok(Query { sort: optional_document("sort", order)?, ..query }))
    }

    /// Leaves out the first results.
    pub fn skip(self, count: u64) -> Self {
        self.with(|query| Ok(Query { skip: count, ..query }))
    }

    /// Returns at most this many results. As in MongoDB, 0 means no limit.
    pub fn limit(self, count: u64) -> Self {
        self.with(|query| Ok(Query { limit: count, ..query }))
    }

    /// Chooses or computes the fields of each result.
    pub fn projection(self, fields: impl Serialize) -> Self {
        self.with(|query| {
            Ok(Query { projection: optional_document("projection", fields)?, ..query })
        })
    }

    /// Compares strings by a language's rules, as in `doc! { "locale": "en", "strength": 2 }`.
    pub fn collation(self, collation: impl Serialize) -> Self {
        self.with(|query| {
            Ok(Query { collation: optional_document("collation", collation)?, ..query })
        })
    }

    /// Insists on an index, given by name or by key pattern.
    pub fn hint(self, index: impl Serialize) -> Self {
        self.with(|query| {
            let hints = Hints::index(value("hint", index)?).map_err(|cause| cause.to_string())?;
            Ok(Query { hints, ..query })
        })
    }

    /// Fails the query if it is still being read after this long.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit.max(Duration::from_millis(1))), ..self }
    }

    /// Runs the query. Results are read from one snapshot as the cursor advances.
    pub fn run<T: DeserializeOwned>(self) -> Result<Cursor<T>> {
        let (collection, query) = self.open()?;
        Ok(Cursor::new(collection.find(&query)?))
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
        self.modify_first(Some(finish(value("update", update))?))
    }

    /// Atomically deletes the first result, and returns it.
    pub fn delete_first<T: DeserializeOwned>(self) -> Result<Option<T>> {
        self.modify_first(None)
    }

    /// Runs the query, and reports its plan and the keys and documents that it examined.
    pub fn explain(self) -> Result<Document> {
        let (collection, query) = self.open()?;
        Ok(collection.explain(&query)?.to_document()?)
    }

    fn modify_first<T: DeserializeOwned>(self, update: Option<Value>) -> Result<Option<T>> {
        let (collection, query) = self.open()?;
        let Query { filter, sort, skip: 0, limit: 0, projection, collation, hints } = query else {
            let message = "update_first and delete_first take no skip or limit";
            return Err(Error::new(ErrorKind::Invalid, message));
        };
        let returning = Some(Returning { new: update.is_some(), fields: projection });
        let change =
            Change { filter, update, sort, collation, hints, returning, ..Change::default() };
        let outcome = collection.write([change.into()], WriteOptions::default())?.pop();
        let found = outcome.unwrap_or_default().into_result()?.value;
        Ok(found.as_ref().map(Doc::decode).transpose()?)
    }
}

/// The results of a query. It keeps its snapshot until it is dropped.
pub struct Cursor<T> {
    rows: Rows,
    item: PhantomData<fn() -> T>,
}

impl<T> Cursor<T> {
    pub(super) fn new(rows: Rows) -> Self {
        Self { rows, item: PhantomData }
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
