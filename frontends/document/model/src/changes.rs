//! What documents add to the change feed.
//!
//! An event is a BSON document: `v` (the version), `op`, `coll`, and what that operation needs. The
//! database is in the event's place.

use sha2::{Digest, Sha256};
use trefoil_engine::feed::{self, Event};
use trefoil_engine::{Error as EngineError, Transaction};

use crate::collection::Collection;
use crate::namespace::Namespace;
use crate::{Doc, FRONT_END, Receipt, Result, Text, Value, doc, layout};

const VERSION: i32 = 1;
const SESSION_ID_BYTES: usize = 16;

/// One change to a database or a collection.
#[derive(Clone)]
pub struct Change {
    /// The database.
    pub database: Text,
    /// The collection, unless the whole database was dropped.
    pub collection: Option<Text>,
    /// What happened.
    pub operation: Operation,
}

/// What happened to a document or a collection.
#[derive(Clone)]
pub enum Operation {
    /// This document was inserted.
    Insert(Doc),
    /// This document took the place of one with its `_id`.
    Replace(Doc),
    /// The `_id` of a document, and MongoDB's `updateDescription`.
    Update(Value, Doc),
    /// The document with this `_id` was deleted.
    Delete(Value),
    /// The document with this `_id` was reclaimed after its TTL.
    Expire(Value),
    /// The collection was dropped.
    Drop,
    /// The collection took this database and name.
    Rename(Text, Text),
    /// The database was dropped, after each of its collections.
    DropDatabase,
}

impl Change {
    /// `None` for an event of another model.
    pub fn decode(event: &Event) -> trefoil_engine::Result<Option<Self>> {
        let [model, place] = &event.place[..] else { return Ok(None) };
        if model != FRONT_END {
            return Ok(None);
        }
        let unknown = || EngineError::damaged("a change to documents does not decode");
        let stored = layout::document(event.body.clone());
        let text = |name| stored.get(name).as_str().map(Text::from);
        let doc = || stored.get("doc").as_doc().cloned().ok_or_else(unknown);
        let operation = match text("op").filter(|_| stored.get("v") == VERSION.into()).as_deref() {
            Some("insert") => Operation::Insert(doc()?),
            Some("replace") => Operation::Replace(doc()?),
            Some("update") => Operation::Update(stored.get("id"), doc()?),
            Some("delete") => Operation::Delete(stored.get("id")),
            Some("expire") => Operation::Expire(stored.get("id")),
            Some("drop") => Operation::Drop,
            Some("rename") => {
                Operation::Rename(place.as_str().into(), text("to").ok_or_else(unknown)?)
            }
            Some("dropDatabase") => Operation::DropDatabase,
            _ => return Err(unknown()),
        };
        let database = text("fromDb").unwrap_or_else(|| place.as_str().into());
        Ok(Some(Self { database, collection: text("coll"), operation }))
    }
}

fn record(tx: &Transaction, database: &str, describe: impl FnOnce() -> Doc) -> Result<()> {
    Ok(feed::record(tx, || {
        let place = vec![FRONT_END.to_owned(), database.to_owned()];
        Ok(Event { place, body: describe().with("v", VERSION).to_bytes() })
    })?)
}

fn record_in(tx: &Transaction, collection: &Collection, what: impl FnOnce() -> Doc) -> Result<()> {
    record(tx, &collection.name[0], || what().with("coll", collection.name.last().cloned()))
}

pub(crate) fn inserted(tx: &Transaction, collection: &Collection, doc: &Doc) -> Result<()> {
    record_in(tx, collection, || doc! { "op": "insert", "doc": doc.clone() })
}

pub(crate) fn updated(
    tx: &Transaction,
    collection: &Collection,
    (old, new): (&Doc, &Doc),
    describe: impl FnOnce() -> Option<Doc>,
) -> Result<()> {
    record_in(tx, collection, || match describe() {
        Some(description) => doc! { "op": "update", "id": old.get("_id"), "doc": description },
        None => doc! { "op": "replace", "doc": new.clone() },
    })
}

pub(crate) fn deleted(tx: &Transaction, collection: &Collection, old: &Doc) -> Result<()> {
    record_in(tx, collection, || doc! { "op": "delete", "id": old.get("_id") })
}

pub(crate) fn expired(tx: &Transaction, collection: &Collection, old: &Doc) -> Result<()> {
    record_in(tx, collection, || doc! { "op": "expire", "id": old.get("_id") })
}

/// A view holds no documents, so dropping one changes none.
pub(crate) fn dropped(tx: &Transaction, collection: &Collection) -> Result<()> {
    if collection.definition.view().is_some() {
        return Ok(());
    }
    record_in(tx, collection, || doc! { "op": "drop" })
}

/// The event belongs to the new database. To the readers of another, the collection is gone.
pub fn renamed(tx: &Transaction, collection: &Collection, to: &Namespace) -> Result<()> {
    let from = collection.name[0].as_str();
    record(tx, &to.database, || {
        doc! { "op": "rename", "fromDb": from, "coll": collection.name.last().cloned(), "to": to.collection.clone() }
    })?;
    if from == &*to.database { Ok(()) } else { dropped(tx, collection) }
}

/// Records that a database is gone, after each of its collections.
pub fn dropped_database(tx: &Transaction, database: &str) -> Result<()> {
    record(tx, database, || doc! { "op": "dropDatabase" })
}

/// Has the events of a driver's transaction name it.
pub(crate) fn label(tx: &Transaction, receipt: &Receipt) {
    feed::label(tx, || {
        let Some((id, account)) = receipt.session.split_at_checked(SESSION_ID_BYTES) else {
            return Vec::new();
        };
        let lsid = doc! {
            "id": Value::Binary(4, id.to_vec().into()),
            "uid": Value::Binary(0, Sha256::digest(account).to_vec().into()),
        };
        doc! { "lsid": lsid, "txnNumber": receipt.number }.to_vec()
    });
}
