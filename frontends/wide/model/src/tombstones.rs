//! Partition and range deletes.
//!
//! Such a delete writes one key, however many rows it covers, and readers hide what it shadows. The rows themselves
//! are purged in the background. Writers of rows never look here, so they do not conflict with it.

use serde::{Deserialize, Serialize};
use trefoil_engine::{Direction, KeyRange, Transaction, expiry};

use crate::layout::{self, Entry};
use crate::row_edit::Allowance;
use crate::schema::Column;
use crate::{Bound, Error, Result, Slice, Value, fork, now_seconds};

/// One stored delete, as MessagePack with field names.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Tombstone {
    pub partition: Vec<Value>,
    pub slice: Slice,
    pub timestamp: i64,
    /// The second when it was written; the grace period counts from here.
    pub deleted_at: i64,
    /// The last key purged, while a purge is under way.
    pub purged_to: Option<Value>,
}

fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(rmp_serde::to_vec_named(value).map_err(trefoil_engine::Error::front_end)?)
}

impl Tombstone {
    pub(crate) fn decode(stored: &[u8]) -> Result<Tombstone> {
        rmp_serde::from_slice(stored).map_err(|_| Error::damaged("tombstone"))
    }

    pub(crate) fn store(&self, tx: &Transaction, key: &[u8]) -> Result<()> {
        Ok(tx.put(key, pack(self)?)?)
    }

    fn covers(&self, clustering: &[Column], other: &Tombstone) -> bool {
        self.timestamp >= other.timestamp
            && self.slice.start.compare(clustering, &other.slice.start).is_le()
            && self.slice.end.compare(clustering, &other.slice.end).is_ge()
    }
}

pub(crate) fn delete(
    tx: &Transaction,
    table: &Entry,
    partition: Vec<Value>,
    slice: Slice,
    timestamp: i64,
) -> Result<()> {
    let identity = |bound: &Bound| {
        [
            &[u8::from(bound.after)][..],
            &crate::value::composite::tuple(bound.prefix.iter().map(Some)),
        ]
        .concat()
    };
    // Deletes such as `WHERE time < ?` repeat with one open end. Keying by that end first puts them side by side,
    // so that each replaces those before it.
    let (open, other) = if slice.end.prefix.len() < slice.start.prefix.len() {
        (&slice.end, &slice.start)
    } else {
        (&slice.start, &slice.end)
    };
    let family =
        fork::prefix(table, &layout::partition(table, &partition), &slice).with(identity(open));
    let key = family.clone().with(identity(other));
    let new =
        Tombstone { partition, slice, timestamp, deleted_at: now_seconds(tx), purged_to: None };
    let mut siblings = tx.scan(&KeyRange::prefix(&family), Direction::Ascending)?;
    // Those that are left go when their grace period ends.
    let allowance = Allowance::of_statement(tx);
    while let Some((sibling_key, stored)) = siblings.next()? {
        let sibling = Tombstone::decode(stored)?;
        if sibling.covers(table.definition.clustering(), &new) {
            return Ok(());
        } else if new.covers(table.definition.clustering(), &sibling) && !allowance.is_spent() {
            tx.delete(sibling_key)?;
        }
    }
    new.store(tx, &key)?;
    Ok(expiry::schedule_now(tx, &key)?)
}
