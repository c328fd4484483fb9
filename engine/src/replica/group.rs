//! The log's frames as others get them, and what a standby makes of several.

use bytes::Bytes;

use super::lineage;
use crate::backend::file::frame::Body;
use crate::backend::{Change, SharedKey};
use crate::{Error, MAX_VALUE_BYTES, Result, Timestamp, key};

/// Commits that were appended to the log together.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Group {
    /// The last commit in the log before them.
    pub previous: u64,
    /// The last of them.
    pub sequence: u64,
    /// When they were appended, by the clock as it was.
    pub time: Timestamp,
    /// What [`Group::decode`] reads.
    pub encoded: Bytes,
}

impl Group {
    /// Reads its numbers and time. Its writes are read by [`Batch::add`].
    pub fn decode(encoded: Bytes) -> Result<Self> {
        let Body { number, stamp, .. } = Body::read(&encoded)?;
        let stamp = stamp.ok_or_else(|| Error::damaged("a group of commits has no time"))?;
        Ok(Self { previous: stamp.previous, sequence: number, time: stamp.time, encoded })
    }
}

/// Changes that a standby makes in one step. Of several to one key, the last counts.
#[derive(Default)]
pub struct Batch {
    changes: Vec<(SharedKey, Change)>,
    size_bytes: usize,
}

impl Batch {
    /// Adds the writes of `group`. After a failure the batch must be dropped.
    pub fn add(&mut self, group: &Group) -> Result<()> {
        let mut outcome = Ok(());
        Body::read(&group.encoded)?.for_each_write(&mut |key, value| {
            // That one is about the primary's own file.
            if key != lineage::KEY && outcome.is_ok() {
                outcome = self.set(key, value);
            }
        })?;
        outcome
    }

    /// No value deletes the key.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let value_bytes = value.map_or(0, <[u8]>::len);
        if key.len() > key::MAX_KEY_BYTES || value_bytes > MAX_VALUE_BYTES || key >= &[0xff][..] {
            return Err(Error::damaged("a commit writes what no database can hold"));
        }
        self.size_bytes += size_of::<(SharedKey, Change)>() + key.len() + value_bytes;
        let change = value.map_or(Change::Delete, |it| Change::Put(Bytes::copy_from_slice(it)));
        self.changes.push((key.into(), change));
        Ok(())
    }

    /// About how much memory it takes.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub(super) fn into_sorted(mut self) -> Vec<(SharedKey, Change)> {
        self.changes.reverse();
        self.changes.sort_by(|a, b| a.0.cmp(&b.0));
        self.changes.dedup_by(|older, newer| older.0 == newer.0);
        self.changes
    }
}
