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
//!
//! An entry may end with a [note](with_note): a few bytes that take no part in its order or its uniqueness.
//! They are kept at the start of the value, as `ff, length, note`. No key begins with `ff`.

mod build;
mod exemption;

use serde::{Deserialize, Serialize};

pub use self::build::{Indexed, create, finish, resume_builds};
pub(crate) use self::exemption::Exemption;
use crate::catalog::{self, Definition, Object};
use crate::key::{self, Parts};
use crate::{
    Cursor, Direction, Error, Family, Key, KeyRange, ObjectId, Part, Result, Transaction, expiry,
};

const NOTE_MARK: u8 = 0xff;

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
    ///
    /// Returns by how many bytes the index grows, once it is ready.
    pub fn update(
        &self,
        tx: &Transaction,
        record: &[u8],
        mut before: Vec<Key>,
        mut after: Vec<Key>,
    ) -> Result<i64> {
        for entries in [&mut before, &mut after] {
            entries.sort_unstable();
            entries.dedup();
        }
        let gone = before.iter().filter(|entry| after.binary_search(entry).is_err());
        let mut growth = 0;
        let gone = gone.map(|entry| {
            let (key, value) = self.stored(entry.clone(), record)?;
            growth -= (key.len() + value.len()) as i64;
            Ok(key)
        });
        let gone = gone.collect::<Result<Vec<Key>>>()?;
        if gone.len() >= exemption::FEWEST_ENTRIES {
            tx.exempt_removal(record, &gone);
        }
        gone.iter().try_for_each(|key| self.remove(tx, record, key))?;
        for entry in after.into_iter().filter(|entry| before.binary_search(entry).is_err()) {
            growth += self.add(tx, record, entry)? as i64;
        }
        Ok(growth)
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

    /// The key and the value that store `entry` for `record`.
    pub fn stored(&self, mut entry: Key, record: &[u8]) -> Result<(Key, Vec<u8>)> {
        let mut value = Vec::new();
        if let (values, note @ [_, ..]) = split_note(&entry)? {
            Error::check_size("note of an index entry", note.len(), u8::MAX.into())?;
            value.extend([NOTE_MARK, note.len() as u8].iter().chain(note));
            let length = values.len();
            let mut bytes = entry.into_bytes();
            bytes.truncate(length);
            entry = Key::from_bytes(bytes);
        }
        if !self.unique {
            return Ok((entry.pointing_to(record), value));
        }
        value.extend_from_slice(record);
        Ok((entry, value))
    }

    /// Returns the bytes that the entry takes.
    fn add(&self, tx: &Transaction, record: &[u8], entry: Key) -> Result<usize> {
        let (entry, value) = self.stored(entry, record)?;
        let bytes = entry.len() + value.len();
        if self.unique
            && let Some(held) = tx.get(&entry)?
            && let owner = Entry::decode(&entry, &held)?.record.to_vec()
            && owner != record
        {
            // An expired record must not stand in the way, however far the sweeper has got.
            expiry::expire(tx, &owner)?;
            if tx.get(&entry)?.is_some() {
                let (index, entry) = (self.name.clone(), entry.into_bytes());
                return Err(Error::Duplicate { index, entry, owner, record: record.into() });
            }
        }
        tx.put(&entry, value).map(|()| bytes)
    }

    fn remove(&self, tx: &Transaction, record: &[u8], key: &Key) -> Result<()> {
        if !self.unique {
            return tx.delete(key);
        }
        // During a build, a record that has not been reached yet may share its values with the owner.
        match tx.get(key)? {
            Some(held) if Entry::decode(key, &held)?.record == record => tx.delete(key),
            // A batch of the build may be adding it.
            _ => tx.lock(key),
        }
    }
}

/// Ends an entry with a note of up to 255 bytes. An empty one is the same as none.
pub fn with_note(entry: Key, note: &[u8]) -> Key {
    if note.is_empty() { entry } else { entry.with(Part::Key(note)) }
}

/// Parts an entry, as its front end built it, into its values and its note.
pub fn split_note(entry: &[u8]) -> Result<(&[u8], &[u8])> {
    Ok(match key::decode(entry)?.parts.any_target()? {
        Some(note) => (&entry[..entry.len() - note.len() - 1], note),
        None => (entry, &[]),
    })
}

/// An open scan of an index.
pub struct IndexCursor(Cursor);

/// One entry of an index.
#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    /// [`Index::key`] and the values.
    pub values: &'a [u8],
    /// Its [note](with_note), which may be empty.
    pub note: &'a [u8],
    /// The key of the record.
    pub record: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Reads an entry from the key and value that store it.
    pub fn decode(key: &'a [u8], value: &'a [u8]) -> Result<Self> {
        Self::decode_after(key, value, key::decode(key)?.parts)
    }

    /// As [`Self::decode`], for a reader that has come as far as `rest` in the key.
    #[inline]
    pub fn decode_after(key: &'a [u8], value: &'a [u8], mut rest: Parts<'a>) -> Result<Self> {
        let (note, owner) = match value {
            [NOTE_MARK, length, after @ ..] => after
                .split_at_checked(usize::from(*length))
                .ok_or_else(|| Error::damaged("the note of an index entry is cut short"))?,
            _ => (&[][..], value),
        };
        if !owner.is_empty() {
            return Ok(Self { values: key, note, record: owner });
        }
        let record = rest.target()?;
        Ok(Self { values: &key[..key.len() - record.len() - 1], note, record })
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
