//! Where each read is a round trip, a scan of an index fetches the records of its next entries together.
//!
//! They are kept beneath the write buffer, as part of the snapshot, so fetching early changes no answer.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use super::{Cursor, Transaction};
use crate::backend::{Entries, SharedKey};
use crate::index::Entry;
use crate::{Direction, KeyRange, Result};

/// Batches start at one entry, for queries that want no more, and grow by this factor.
const GROWTH: usize = 8;
const LARGEST_BATCH: usize = 128;

/// Records that have been fetched, and not read yet.
pub(super) type Prefetched = BTreeMap<SharedKey, Bytes>;

impl Transaction {
    /// As [`Self::scan`], for a range of an [index](crate::index) whose records will be [read](Self::get).
    pub fn scan_index(&self, range: &KeyRange, direction: Direction) -> Result<Cursor> {
        let mut entries = self.entries(range, direction)?;
        if self.engine().is_shared() {
            let (batch, batch_size) = (VecDeque::new(), 1);
            entries =
                Box::new(Prefetching { entries, transaction: self.clone(), batch, batch_size });
        }
        Ok(Cursor::new(entries, self.clone()))
    }

    fn prefetch(&self, records: Vec<SharedKey>) -> Result<()> {
        let values = self.0.snapshot.get_many(&records)?;
        let prefetched = &mut self.open_state()?.prefetched;
        // Scans that ended early have left theirs. One batch may belong to an outer scan.
        if prefetched.len() > LARGEST_BATCH {
            prefetched.clear();
        }
        prefetched.extend(records.into_iter().zip(values).filter_map(|(key, it)| Some((key, it?))));
        Ok(())
    }
}

struct Prefetching {
    entries: Box<dyn Entries>,
    transaction: Transaction,
    /// Its first entry is the one being lent.
    batch: VecDeque<(SharedKey, Vec<u8>)>,
    batch_size: usize,
}

impl Entries for Prefetching {
    fn advance(&mut self) -> Result<bool> {
        self.batch.pop_front();
        if self.batch.is_empty() {
            let mut records = Vec::new();
            while self.batch.len() < self.batch_size && self.entries.advance()? {
                let (key, value) = self.entries.entry();
                records.push(Entry::decode(key, value)?.record.into());
                self.batch.push_back((key.into(), value.to_vec()));
            }
            self.batch_size = LARGEST_BATCH.min(self.batch_size * GROWTH);
            if records.len() > 1 {
                self.transaction.prefetch(records)?;
            }
        }
        Ok(!self.batch.is_empty())
    }

    fn entry(&self) -> (&[u8], &[u8]) {
        self.batch.front().map_or((&[], &[]), |(key, value)| (key, value))
    }
}
