//! The handle to a collection.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use trefoil_mql::{CollectionRef, Doc, Handle, Query, Text, Value, doc};
use trefoil_session::Session;

use super::{
    Bson, Cursor, Document, Find, Index, ObjectId, Order, Write, WriteSummary, finish,
    optional_document, value,
};
use crate::{Durability, Error, ErrorKind, Result};

/// A collection, on the database or inside a transaction. It is cheap to clone.
#[derive(Clone)]
pub struct Collection {
    session: Session,
    name: Text,
    handle: Arc<Handle>,
}

impl Collection {
    pub(super) fn new(session: Session, name: &str) -> Self {
        Self { session, name: name.into(), handle: Arc::default() }
    }

    /// The same collection with another write concern. Inside a transaction the commit decides.
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self {
            session: self.session.within(self.session.scope().with_durability(durability)),
            ..self.clone()
        }
    }

    /// Inserts a document and returns its `_id`, which is a new [`ObjectId`] if it had none.
    pub fn insert_one(&self, document: impl Serialize) -> Result<Bson> {
        Ok(self.insert_many([document])?.pop().unwrap_or(Bson::Null))
    }

    /// Inserts documents in order and returns their `_id`s. Those before a failure stay inserted,
    /// unless the call is inside a transaction that then fails.
    pub fn insert_many(
        &self,
        documents: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<Vec<Bson>> {
        let collection = self.typed()?;
        let (mut documents, mut ids) = (documents.into_iter().peekable(), Vec::new());
        while documents.peek().is_some() {
            let mut batch = Vec::new();
            for document in documents.by_ref().take(super::write::CHUNK) {
                let mut document = Doc::encode(&document)?;
                if !document.contains("_id") {
                    document.set("_id", Value::ObjectId(ObjectId::new()));
                }
                ids.push(document.get("_id").to_bson()?);
                batch.push(document);
            }
            collection.insert(batch)?;
        }
        Ok(ids)
    }

    /// Begins a query. An empty filter matches every document.
    pub fn find(&self, filter: impl Serialize) -> Find {
        Find::new(self.clone(), filter)
    }

    /// One document that matches.
    pub fn find_one<T: DeserializeOwned>(&self, filter: impl Serialize) -> Result<Option<T>> {
        let found = self.typed()?.find_one(matching(filter)?.filter)?;
        Ok(found.as_ref().map(Doc::decode).transpose()?)
    }

    /// The number of documents that match.
    pub fn count(&self, filter: impl Serialize) -> Result<u64> {
        Ok(self.typed()?.count(&matching(filter)?)?)
    }

    /// The different values at a path among the documents that match.
    pub fn distinct<T: DeserializeOwned>(
        &self,
        path: &str,
        filter: impl Serialize,
    ) -> Result<Vec<T>> {
        #[derive(serde::Deserialize)]
        struct Distinct<T> {
            values: Vec<T>,
        }
        let values = self.typed()?.distinct(path, &matching(filter)?)?;
        Ok(doc! { "values": values }.decode::<Distinct<T>>()?.values)
    }

    /// Runs an aggregation pipeline.
    pub fn aggregate<T: DeserializeOwned>(
        &self,
        stages: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<Cursor<T>> {
        let stages = stages.into_iter().map(|stage| finish(value("pipeline", stage)));
        Ok(Cursor::new(self.typed()?.aggregate(&stages.collect::<Result<Vec<_>>>()?)?))
    }

    /// Updates one document that matches, with operators or a pipeline.
    pub fn update_one(
        &self,
        filter: impl Serialize,
        update: impl Serialize,
    ) -> Result<WriteSummary> {
        self.write(Write::update_one(filter, update))
    }

    /// Updates every document that matches. Each is changed atomically, and those before a failure
    /// stay changed; for all or nothing, call it in a transaction or use [`write_all`](Self::write_all).
    pub fn update_many(
        &self,
        filter: impl Serialize,
        update: impl Serialize,
    ) -> Result<WriteSummary> {
        self.write(Write::update_many(filter, update))
    }

    /// Updates one document that matches or, if none does, inserts one made from filter and update.
    pub fn upsert(&self, filter: impl Serialize, update: impl Serialize) -> Result<WriteSummary> {
        self.write(Write::update_one(filter, update).upsert())
    }

    /// Replaces one document that matches, keeping its `_id`.
    pub fn replace_one(
        &self,
        filter: impl Serialize,
        document: impl Serialize,
    ) -> Result<WriteSummary> {
        self.write(Write::replace_one(filter, document))
    }

    /// Deletes one document that matches, and says whether there was one.
    pub fn delete_one(&self, filter: impl Serialize) -> Result<bool> {
        Ok(self.write(Write::delete_one(filter))?.deleted > 0)
    }

    /// Deletes every document that matches, and returns how many.
    pub fn delete_many(&self, filter: impl Serialize) -> Result<u64> {
        Ok(self.write(Write::delete_many(filter))?.deleted)
    }

    /// Runs one write that has options.
    pub fn write(&self, write: Write) -> Result<WriteSummary> {
        self.bulk_write([write], Order::Ordered)?.into_result()
    }

    /// Runs the writes as one: if any fails, on any document, none has any effect. They must fit
    /// the size limit of a transaction.
    pub fn write_all(&self, writes: impl IntoIterator<Item = Write>) -> Result<WriteSummary> {
        let writes = Vec::from_iter(writes);
        self.session.atomically(|session| {
            Self::new(session.clone(), &self.name)
                .bulk_write(writes.iter().cloned(), Order::Ordered)?
                .into_result()
        })
    }

    /// Builds an index, unless it exists, while other writes go on.
    pub fn create_index(&self, index: Index) -> Result<()> {
        self.typed()?.create_indexes(&[finish(index.0)?])?;
        Ok(())
    }

    /// Describes each index, as MongoDB's `listIndexes` does.
    pub fn indexes(&self) -> Result<Vec<Document>> {
        self.typed()?.indexes()?.iter().map(|spec| Ok(spec.to_document()?)).collect()
    }

    /// Drops the index of this name.
    pub fn drop_index(&self, name: &str) -> Result<()> {
        self.typed()?.drop_indexes(&name.into())?;
        Ok(())
    }

    /// Drops the collection with its indexes, if it exists.
    pub fn drop(&self) -> Result<()> {
        self.typed()?.drop()?;
        Ok(())
    }

    pub(super) fn typed(&self) -> Result<CollectionRef<'_>> {
        let invalid = || {
            Error::new(
                ErrorKind::Invalid,
                format!("a collection is named database.name, not '{}'", self.name),
            )
        };
        let (database, collection) = self.name.split_once('.').ok_or_else(invalid)?;
        let [database, collection] = [database, collection].map(|part| self.name.slice_ref(part));
        Ok(self.session.collection(&database, collection)?.with_handle(&self.handle))
    }
}

fn matching(filter: impl Serialize) -> Result<Query> {
    finish(optional_document("filter", filter)).map(Query::matching)
}

impl std::fmt::Debug for Collection {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_tuple("Collection").field(&&*self.name).finish()
    }
}
