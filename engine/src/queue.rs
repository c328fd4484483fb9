//! An ordered queue for each object, whose positions follow commit order.
//!
//! Appending never conflicts, because the position is given at commit. A snapshot that holds an entry
//! holds every earlier one that has not been deleted. Entries are ordinary keys: read them with
//! [`Transaction::scan`] over [`range`], and remove them with [`Transaction::delete`].

use bytes::Bytes;

use crate::backend::{Change, Snapshot};
use crate::{Direction, Family, Key, KeyRange, ObjectId, Result, Transaction, key};

/// Stands in for the commit's number until there is one, so a transaction reads its own entries last.
const UNCOMMITTED: u64 = u64::MAX;

/// An entry's place in its queue. Only its order means anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    commit: u64,
    within_commit: u64,
}

impl Position {
    /// The position of the entry stored under `key`.
    pub fn of(key: &[u8]) -> Result<Self> {
        let mut parts = key::decode(key)?.parts;
        Ok(Self { commit: parts.uint()?, within_commit: parts.uint()? })
    }

    /// False for the reading transaction's own entries. A committed position is never given again, so
    /// what is stored there may be cached.
    pub fn is_committed(self) -> bool {
        self.commit != UNCOMMITTED
    }

    /// The key of this position in `object`'s queue.
    pub fn key(self, object: ObjectId) -> Key {
        commit_prefix(object, self.commit).with(self.within_commit)
    }
}

/// Adds an entry to `object`'s queue.
pub fn append(tx: &Transaction, object: ObjectId, entry: impl Into<Bytes>) -> Result<()> {
    tx.change(&provisional_key(object, tx.next_append_number()), Change::Append(entry.into()))
}

pub(crate) fn provisional_key(object: ObjectId, within_commit: u64) -> Key {
    Position { commit: UNCOMMITTED, within_commit }.key(object)
}

/// What the keys that one commit appended begin with.
pub(crate) fn commit_prefix(object: ObjectId, commit: u64) -> Key {
    Key::new(object, Family::QUEUE).with(commit)
}

/// The keys of `object`'s queue, oldest first.
pub fn range(object: ObjectId) -> KeyRange {
    KeyRange::prefix(&Key::new(object, Family::QUEUE))
}

/// The number of the commit that appended `key`, if it is a queue entry.
pub(crate) fn commit_of(key: &[u8]) -> Option<u64> {
    let mut decoded = key::decode(key).ok().filter(|decoded| decoded.family == Family::QUEUE)?;
    decoded.parts.uint().ok()
}

pub(crate) fn committed_key(provisional: &[u8], commit: u64) -> Result<Key> {
    Ok(Position { commit, ..Position::of(provisional)? }.key(key::decode(provisional)?.object))
}

/// What comes before and after the commit's number in a provisional key.
#[cfg(feature = "postgres")]
pub(crate) fn around_commit(provisional: &[u8]) -> Result<(&[u8], &[u8])> {
    let object = key::decode(provisional)?.object;
    let [head, whole] = [Key::new(object, Family::QUEUE), commit_prefix(object, UNCOMMITTED)];
    Ok((&provisional[..head.len()], &provisional[whole.len()..]))
}

/// The highest number of a commit in any queue.
pub(crate) fn last_commit(snapshot: &dyn Snapshot) -> Result<u64> {
    let (mut rest, mut highest) = (KeyRange::all(), 0);
    loop {
        let mut entries = snapshot.scan(&rest, Direction::Descending, None)?;
        if !entries.advance()? {
            return Ok(highest);
        }
        let last = entries.entry().0;
        highest = highest.max(commit_of(last).unwrap_or(0));
        rest = rest.after(key::zone(last).unwrap_or(last), Direction::Descending);
    }
}
