//! Secondary indexes, shared by every model.
//!
//! A front end says which *entries* a record has: keys that begin with [`Index::key`] and go on with
//! the indexed values, none or many for one record. The engine stores them:
//!
//! ```text
//! plain     #7 index (values..., -> record key)  ->  nothing
//! unique    #7 index (values...)                 ->  record key
//! ```
//!
//! Two transactions that want one unique entry write the same key, so one of them conflicts.

mod build;
mod exemption;

use serde::{Deserialize, Serialize};

pub use self::build::{Indexed, create, finish, resume_builds};
pub(crate) use self::exemption::Exemption;
use crate::catalog::{self, Definition, Object};
use crate::{
    Cursor, Direction, Error, Family, Key, KeyRange, ObjectId, Result, Transaction, expiry, key,
};

/// An index of a catalog object.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Index<I> {
    /// The first part of each of its keys.
    pub id: ObjectId,
    /// Distinct within its object.
    pub name: String,
    /// Whether an entry may belong to only one record.
    pub unique: bool,
    /// False while it is being built, when queries must not use it.
    pub ready: bool,
    /// What its front end recorded.
    pub definition: I,
}

impl<I> Index<I> {
    /// The start of every entry, and of every range to scan.
    pub fn key(&self) -> Key {
        Key::new(self.id, Family::INDEX)
    }

    /// Follows a change to `record`, writing only the entries that differ. Either list may be empty or
    /// repeat an entry. Fails with [`Error::Duplicate`] if a live record holds a new unique entry.
    pub fn update(
        &self,
        tx: &Transaction,
        record: &[u8],
        mut before: Vec<Key>,
        mut after: Vec<Key>,
    ) -> Result<()> {
        for entries in [&mut before, &mut after] {
            entries.sort_unstable();
            entries.dedup();
        }
        let gone = before.iter().filter(|entry| after.binary_search(entry).is_err());
        let gone: Vec<Key> = gone.map(|entry| self.stored_key(entry.clone(), record)).collect();
        if gone.len() >= exemption::FEWEST_ENTRIES {
            tx.exempt_removal(record, &gone);
        }
        gone.iter().try_for_each(|key| self.remove(tx, record, key))?;
        let mut added = after.into_iter().filter(|entry| before.binary_search(entry).is_err());
        added.try_for_each(|entry| self.add(tx, record, entry))
    }

    /// Reads the entries in `range`.
    pub fn scan(
        &self,
        tx: &Transaction,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<IndexCursor> {
        tx.scan(range, direction).map(IndexCursor)
    }

    /// The key under which `entry` is stored for `record`.
    pub(crate) fn stored_key(&self, entry: Key, record: &[u8]) -> Key {
        if self.unique { entry } else { entry.pointing_to(record) }
    }

    fn add(&self, tx: &Transaction, record: &[u8], entry: Key) -> Result<()> {
        if !self.unique {
            return tx.put(&entry.pointing_to(record), Vec::new());
        }
        if let Some(owner) = tx.get(&entry)?.filter(|owner| owner != record) {
            // An expired record must not stand in the way, however far the sweeper has got.
            expiry::expire(tx, &owner)?;
            if tx.get(&entry)?.is_some() {
                let (index, entry) = (self.name.clone(), entry.into_bytes());
                return Err(Error::Duplicate {
                    index,
                    entry,
                    owner: owner.into(),
                    record: record.into(),
                });
            }
        }
        tx.put(&entry, record.to_vec())
    }

    fn remove(&self, tx: &Transaction, record: &[u8], key: &Key) -> Result<()> {
        if !self.unique {
            return tx.delete(key);
        }
        // During a build, a record that has not been reached yet may share its values with the owner.
        match tx.get(key)? {
            Some(owner) if owner == record => tx.delete(key),
            _ => Ok(()),
        }
    }
}

/// An open scan of an index.
pub struct IndexCursor(Cursor);

/// One entry of an index.
#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    /// The entry as the front end built it: [`Index::key`] and the values.
    pub values: &'a [u8],
    /// The key of the record.
    pub record: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Reads an entry from the key and value that store it.
    pub fn decode(key: &'a [u8], value: &'a [u8]) -> Result<Self> {
        if !value.is_empty() {
            return Ok(Self { values: key, record: value });
        }
        let record = key::decode(key)?.parts.target()?;
        Ok(Self { values: &key[..key.len() - record.len() - 1], record })
    }
}

impl IndexCursor {
    /// Lends the next entry. A record with several entries in the range comes once for each.
    #[expect(clippy::should_implement_trait, reason = "an `Iterator` cannot lend its items")]
    pub fn next(&mut self) -> Result<Option<Entry<'_>>> {
        self.0.next()?.map(|(key, value)| Entry::decode(key, value)).transpose()
    }
}

/// Drops the index called `name`, or fails with [`Error::NotFound`].
pub fn remove<D: Definition>(
    tx: &Transaction,
    object: &Object<D>,
    name: &str,
) -> Result<std::sync::Arc<Object<D>>> {
    object.index(name).ok_or_else(|| Error::NotFound { kind: "index", name: name.to_owned() })?;
    catalog::alter(tx, object, |object| object.indexes.retain(|index| index.name != name))
}
