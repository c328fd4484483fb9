//! How documents land on the engine's keys.
//!
//! ```text
//! collection  record (_id)                   ->  BSON
//! collection  counters                       ->  documents, their bytes, the bytes of each index
//! index       index  (value, value, ...)     ->  type bits, and what the engine keeps
//!
//! capped      record (sequence number)       ->  BSON
//! capped      state  ()                      ->  next number, documents, bytes
//! text        index  (term)
//! wildcard    index  (path, value)
//! receipts    record (session, statement)    ->  BSON: what a retryable write answered
//! ```
//!
//! Each `_id` and value is one part, holding its [order-preserving key](crate::value::key)
//! under the collation of its collection or index.

use std::ops::Bound::Included;

use trefoil_engine::{Bytes, Direction, Family, Key, KeyRange, ObjectId, Timestamp};

use crate::collection::Collection;
use crate::index::Index;
use crate::value::key;
use crate::{Doc, Value};

/// The start of every record of a collection.
pub fn records(collection: ObjectId) -> Key {
    Key::new(collection, Family::RECORD)
}

/// Every record of a collection.
pub fn all_records(collection: ObjectId) -> KeyRange {
    KeyRange::prefix(&records(collection))
}

/// The key of a document, unless the collection is capped.
pub fn record(collection: &Collection, id: &Value) -> Key {
    records(collection.id).with(key::encode(id, &collection.definition.collation))
}

pub(crate) fn capped_record(collection: ObjectId, sequence: u64) -> Key {
    records(collection).with(sequence)
}

pub(crate) fn capped_state(collection: ObjectId) -> Key {
    Key::new(collection, Family::STATE)
}

/// A record's value.
pub fn document(stored: impl Into<Bytes>) -> Doc {
    Doc::from_trusted(stored.into())
}

/// The start of every entry of an index.
pub fn entries(index: &Index) -> Key {
    shortening_as(index, index.key())
}

/// `key`, set to shorten long values as the entries of an index do.
pub fn shortening_as(index: &Index, key: Key) -> Key {
    key.for_parts(index.definition.fields.len().max(2))
}

/// Where a TTL index has an entry for every document that it has made expire by `now`. `None` for another index.
pub fn expired_entries(index: &Index, now: Timestamp) -> Option<KeyRange> {
    let definition = &index.definition;
    let (Some(seconds), [field]) = (definition.lifetime_seconds, &definition.fields[..]) else {
        return None;
    };
    // The dates of these are not the keys of their entries.
    if field.hashed || definition.multikey != 0 && field.path.has_position() {
        return Some(KeyRange::object(index.id));
    }
    let dates = [i64::MIN, now.millis().saturating_sub(seconds * 1000)].map(Value::Date);
    let [oldest, newest] =
        dates.map(|date| Included(key::encode(&date, &definition.collation).into()));
    Some(KeyRange::between(&entries(index), oldest, newest, field.direction))
}

pub(crate) fn entry(index: &Index, parts: impl IntoIterator<Item = (Vec<u8>, Direction)>) -> Key {
    let mut entry = entries(index);
    for (part, direction) in parts {
        entry.push(part, direction);
    }
    entry
}

pub(crate) fn receipt(log: ObjectId, session: &[u8], statement: i64) -> Key {
    records(log).with(session).with(statement)
}
