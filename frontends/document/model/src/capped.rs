//! Capped collections: records are numbered as they arrive, and the oldest make room.
//!
//! Every writer updates the collection's totals, so writers commit in the order of their numbers,
//! and a reader that tails the collection misses nothing.

use trefoil_engine::{Direction, Key, KeyRange, Transaction};

use crate::collection::Collection;
use crate::store::{self, BATCH_BYTES, BATCH_ITEMS};
use crate::{Doc, Result, doc, layout};

struct Totals {
    next: i64,
    documents: i64,
    bytes: i64,
}

impl Totals {
    fn read(tx: &Transaction, collection: &Collection) -> Result<Self> {
        let stored =
            tx.get(&layout::capped_state(collection.id))?.map(layout::document).unwrap_or_default();
        let [next, documents, bytes] =
            ["next", "documents", "bytes"].map(|name| stored.get(name).as_integer().unwrap_or(0));
        Ok(Self { next, documents, bytes })
    }

    fn write(&self, tx: &Transaction, collection: &Collection) -> Result<()> {
        let stored = doc! { "next": self.next, "documents": self.documents, "bytes": self.bytes };
        Ok(tx.put(&layout::capped_state(collection.id), stored.to_vec())?)
    }
}

/// Counts a new document, and returns its key.
pub(crate) fn append(tx: &Transaction, collection: &Collection, doc: &Doc) -> Result<Key> {
    let Totals { next, documents, bytes } = Totals::read(tx, collection)?;
    Totals { next: next + 1, documents: documents + 1, bytes: bytes + doc.size() as i64 }
        .write(tx, collection)?;
    Ok(layout::capped_record(collection.id, next.unsigned_abs()))
}

/// Counts a changed or removed document, if the collection is capped.
pub(crate) fn resize(
    tx: &Transaction,
    collection: &Collection,
    old: &Doc,
    new: Option<&Doc>,
) -> Result<()> {
    if collection.definition.cap.is_none() {
        return Ok(());
    }
    let mut totals = Totals::read(tx, collection)?;
    totals.documents -= i64::from(new.is_none());
    totals.bytes += new.map_or(0, Doc::size) as i64 - old.size() as i64;
    totals.write(tx, collection)
}

/// Removes the oldest documents until the collection fits, but never the `newest`. After the cap
/// has been lowered a long way, each insert does a bounded share of that work.
pub(crate) fn trim(tx: &Transaction, collection: &Collection, newest: &[u8]) -> Result<()> {
    let Some(cap) = collection.definition.cap else { return Ok(()) };
    let overfull = || {
        Totals::read(tx, collection).map(|totals| {
            totals.documents as u64 > cap.documents || totals.bytes as u64 > cap.bytes
        })
    };
    if !overfull()? {
        return Ok(());
    }
    let mut oldest = tx.scan(
        &KeyRange::new(layout::records(collection.id).into_bytes(), newest),
        Direction::Ascending,
    )?;
    // Documents with very many index entries must not add up to more than a transaction holds.
    let size_limit = tx.size_bytes() + BATCH_BYTES;
    for _ in 0..BATCH_ITEMS {
        let Some((key, stored)) = oldest.next()? else { break };
        store::delete(tx, collection, key, &layout::document(stored.to_vec()))?;
        if !overfull()? || tx.size_bytes() >= size_limit {
            break;
        }
    }
    Ok(())
}
