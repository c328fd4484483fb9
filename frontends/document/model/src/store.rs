//! Getting, scanning, putting and removing documents, with their index entries, counts, deadlines and change events.

use std::sync::Arc;

use bson::oid::ObjectId;
use trefoil_engine::counters::{self, Counters};
use trefoil_engine::{Cursor, Direction, Reads, Scope, Timestamp, Transaction, expiry};

use crate::collection::{self, Collection};
use crate::index::{self, ID_INDEX};
use crate::namespace::Namespace;
use crate::value::key;
use crate::{
    Doc, Result, Text, Value, bail, capped, changes, code, counts, doc, is_operator, layout,
};

/// Work on many documents commits once it has written this much.
pub const BATCH_BYTES: usize = 2 << 20;
/// The most documents or statements that such work puts in one commit.
pub const BATCH_ITEMS: usize = 1000;
/// MongoDB's limit, which leaves room for the levels that a reply adds.
pub const MAX_STORED_DEPTH: usize = 180;

/// A new document as it is stored: encoded, with a valid `_id` first and empty timestamps filled in.
pub fn prepare(doc: &Doc, now: Timestamp) -> Result<Doc> {
    let id = doc.get("_id");
    match &id {
        Value::Array(_) | Value::Regex(_) | Value::Undefined => {
            bail!(code::INVALID_ID_FIELD, "The '_id' value cannot be of type {}", id.type_name())
        }
        Value::Doc(id) if id.names().any(is_operator) => bail!(
            code::DOLLAR_PREFIXED_FIELD_NAME,
            "the fields of an _id may not start with '$': {id}"
        ),
        _ => {}
    }
    if doc.names().next() == Some("_id") && !doc.has_timestamp() {
        return doc.encoded_within(MAX_STORED_DEPTH);
    }
    let id = (
        Text::from_static("_id"),
        id.present().unwrap_or_else(|| Value::ObjectId(ObjectId::new())),
    );
    let others = doc.select(|name| name != b"_id").map(|(name, value)| match value {
        Value::Timestamp(0) => (name, Value::next_timestamp(now.millis())),
        value => (name, value),
    });
    [id].into_iter().chain(others).collect::<Doc>().encoded_within(MAX_STORED_DEPTH)
}

/// The key that the document with this `_id` has, or would have unless the collection is capped.
pub fn key_of(tx: &Transaction, collection: &Collection, id: &Value) -> Result<Option<Vec<u8>>> {
    let Some(index) = collection.index(ID_INDEX) else {
        return Ok(Some(layout::record(collection, id).into_bytes()));
    };
    let entry = layout::entries(index).with(key::encode(id, &index.definition.collation));
    Ok(tx.get(&entry)?.map(Vec::from))
}

/// The stored document with this `_id` and its key, even if it has expired.
pub fn find(
    tx: &Transaction,
    collection: &Collection,
    id: &Value,
) -> Result<Option<(Vec<u8>, Doc)>> {
    let Some(key) = key_of(tx, collection, id)? else { return Ok(None) };
    Ok(tx.get(&key)?.map(|stored| (key, layout::document(stored))))
}

/// The document under a record's key, unless it has expired.
pub fn get(tx: &Transaction, collection: &Collection, key: &[u8]) -> Result<Option<Doc>> {
    let Some(doc) = tx.get(key)?.map(layout::document) else { return Ok(None) };
    Ok(collection::is_live(tx, collection, &doc)?.then_some(doc))
}

/// The documents that have not expired, with their keys, in the order of those: all, or those `after` a key.
pub fn scan(
    tx: &Transaction,
    collection: &Arc<Collection>,
    after: Option<&[u8]>,
) -> Result<Records> {
    let mut range = layout::all_records(collection.id);
    if let Some(key) = after {
        range = range.after(key, Direction::Ascending);
    }
    let cursor = tx.scan(&range, Direction::Ascending)?;
    Ok(Records { cursor, collection: collection.clone() })
}

/// What [`scan`] gives.
pub struct Records {
    cursor: Cursor,
    collection: Arc<Collection>,
}

impl Records {
    fn advance(&mut self) -> Result<Option<(Vec<u8>, Doc)>> {
        while let Some((key, stored)) = self.cursor.next()? {
            let (key, doc) = (key.to_vec(), layout::document(stored.to_vec()));
            if collection::is_live(self.cursor.transaction(), &self.collection, &doc)? {
                return Ok(Some((key, doc)));
            }
        }
        Ok(None)
    }
}

impl Iterator for Records {
    type Item = Result<(Vec<u8>, Doc)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

/// Announces what [`insert`] will read, to see that a document's `_id` and unique values are free.
pub fn announce_insert(collection: &Collection, doc: &Doc, reads: &mut Reads) {
    if let Some(id) = doc.get("_id").present().filter(|_| collection.definition.is_keyed_by_id()) {
        reads.key(&layout::record(collection, &id));
    }
    for index in collection.indexes.iter().filter(|index| index.unique) {
        index::likely_entries(index, doc).iter().for_each(|entry| reads.key(entry));
    }
}

/// Adds a [prepared](prepare) document. Its `_id` and its values in unique indexes must be free.
pub fn insert(tx: &Transaction, collection: &Collection, doc: &Doc) -> Result<()> {
    if collection.definition.cap.is_some() {
        let key = capped::append(tx, collection, doc)?;
        change(tx, collection, &key, None, Some(doc))?;
        changes::inserted(tx, collection, doc)?;
        return capped::trim(tx, collection, &key);
    }
    let id = doc.get("_id");
    let key = layout::record(collection, &id);
    let old = tx.get(&key)?.map(layout::document);
    if let Some(old) = &old
        && collection::is_live(tx, collection, old)?
    {
        let definition = &collection.definition;
        return Err(index::duplicate_key(
            collection,
            &definition.id_index(),
            doc! { "_id": id },
            &definition.collation,
        ));
    }
    old.iter().try_for_each(|old| changes::expired(tx, collection, old))?;
    change(tx, collection, &key, old.as_ref(), Some(doc))?;
    changes::inserted(tx, collection, doc)
}

/// Puts `new` in the place of `old`. `describe` gives the change feed an `updateDescription`, or none for a replacement.
pub fn replace(
    tx: &Transaction,
    collection: &Collection,
    key: &[u8],
    old: &Doc,
    new: &Doc,
    describe: impl FnOnce() -> Option<Doc>,
) -> Result<()> {
    capped::resize(tx, collection, old, Some(new))?;
    change(tx, collection, key, Some(old), Some(new))?;
    changes::updated(tx, collection, (old, new), describe)
}

/// Removes the document `old`, which is stored under `key`.
pub fn delete(tx: &Transaction, collection: &Collection, key: &[u8], old: &Doc) -> Result<()> {
    remove(tx, collection, key, old)?;
    changes::deleted(tx, collection, old)
}

pub(crate) fn expire(
    tx: &Transaction,
    collection: &Collection,
    key: &[u8],
    old: &Doc,
) -> Result<()> {
    remove(tx, collection, key, old)?;
    changes::expired(tx, collection, old)
}

fn remove(tx: &Transaction, collection: &Collection, key: &[u8], old: &Doc) -> Result<()> {
    capped::resize(tx, collection, old, None)?;
    change(tx, collection, key, Some(old), None)
}

fn change(
    tx: &Transaction,
    collection: &Collection,
    key: &[u8],
    old: Option<&Doc>,
    new: Option<&Doc>,
) -> Result<()> {
    match new {
        Some(new) => tx.put(key, new.to_bytes())?,
        None => tx.delete(key)?,
    }
    let mut growth = Counters::default();
    for (doc, sign) in [(old, -1), (new, 1)] {
        growth.extend(doc.into_iter().flat_map(|doc| counts::of_record(key, doc.size(), sign)));
    }
    for index in &collection.indexes {
        if old.zip(new).is_some_and(|(old, new)| index.definition.is_unaffected(old, new)) {
            continue;
        }
        let entries = |doc: Option<&Doc>| {
            doc.map_or(Ok(Vec::new()), |doc| index::entries(tx, collection, index, doc))
        };
        // A document that an unfinished index cannot hold has no entries there to remove.
        let before = entries(old).or_else(|error| {
            if index.ready || error.cause().is_some() { Err(error) } else { Ok(Vec::new()) }
        })?;
        let bytes = index.update(tx, key, before, entries(new)?).map_err(|error| {
            index::explain_duplicate(error.into(), collection, index, new.unwrap_or(&Doc::new()))
        })?;
        growth.extend([(counts::slot(index), bytes)]);
    }
    counters::add(tx, collection.id, growth)?;

    let deadline = |doc: Option<&Doc>| {
        doc.map_or(Ok(None), |doc| collection::deadline(tx, collection, doc, false))
    };
    let (before, after) = (deadline(old)?, deadline(new)?);
    if before != after {
        before.into_iter().try_for_each(|deadline| expiry::cancel(tx, deadline, key))?;
        after.into_iter().try_for_each(|deadline| expiry::schedule(tx, deadline, key))?;
    }
    Ok(())
}

/// Tells the sweeper of every document's deadline after a lifetime has changed. Readers know already.
pub fn reschedule(scope: &Scope, namespace: &Namespace) -> Result<()> {
    let reader = scope.read()?;
    let collection = namespace.require(&reader)?;
    let mut records = reader.scan(&layout::all_records(collection.id), Direction::Ascending)?;
    loop {
        let mut batch = Vec::new();
        while batch.len() < BATCH_ITEMS
            && let Some((key, stored)) = records.next()?
        {
            batch.extend(
                collection::deadline(
                    &reader,
                    &collection,
                    &layout::document(stored.to_vec()),
                    false,
                )?
                .map(|deadline| (deadline, key.to_vec())),
            );
        }
        if batch.is_empty() {
            return Ok(());
        }
        scope.write(|tx| {
            batch.iter().try_for_each(|(deadline, key)| expiry::schedule(tx, *deadline, key))
        })?;
    }
}
