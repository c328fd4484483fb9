//! Finds the range tombstones that may cover a row, without reading the others.
//!
//! Take clustering keys as strings of bits. The *fork* of a range is the longest string that both its bounds begin with, so
//! every row inside begins with it too. A tombstone is stored under its fork:
//!
//! ```text
//! range 0100..0111   fork 01       row 0110 looks under 0110, 011, 01 and 0
//! range 0010..0011   fork 001
//! ```
//!
//! Ranges with the same fork all span the point where its next bit turns from 0 to 1, so of disjoint ranges each has its
//! own. A search does not try every length: it seeks the stored fork before the one that it wants, and what those two
//! share is the next that can exist.
//!
//! A range with an open end has the empty fork. Those lie outside this index, and every reader of the partition reads them.
//! So do all the tombstones that format 1 wrote.

use trefoil_engine::key::Parts;
use trefoil_engine::{Direction, Key, KeyRange, Transaction};

use crate::layout::{self, Entry};
use crate::schema::Column;
use crate::tombstones::Tombstone;
use crate::{Error, Result, Slice, Value};

/// A longer fork is cut. Even with every byte escaped this is too short for a key to shorten it, or its values.
const MOST_BYTES: usize = 96;

/// A string of bits. The bytes and then the length sort as the strings do.
#[derive(Clone, PartialEq)]
struct Fork {
    /// Padded with zeros.
    bytes: Vec<u8>,
    bits: usize,
}

impl Fork {
    fn of(clustering: &[Column], values: &[Value]) -> Fork {
        let mut bytes = layout::clustering_bytes(clustering, values);
        bytes.truncate(MOST_BYTES);
        Fork { bits: 8 * bytes.len(), bytes }
    }

    fn cut(mut self, bits: usize) -> Fork {
        self.bytes.truncate(bits.div_ceil(8));
        if let Some(last) = self.bytes.last_mut() {
            *last &= u8::MAX << (bits.next_multiple_of(8) - bits);
        }
        Fork { bits, ..self }
    }

    fn shared_with(self, other: &Fork) -> Fork {
        let differences = self.bytes.iter().zip(&other.bytes).map(|(left, right)| left ^ right);
        let first = differences.enumerate().find(|(_, bits)| *bits != 0);
        let same =
            first.map_or(usize::MAX, |(byte, bits)| 8 * byte + bits.leading_zeros() as usize);
        let bits = same.min(self.bits).min(other.bits);
        self.cut(bits)
    }

    /// What the keys of its tombstones begin with.
    fn key(&self, index: &Key) -> Key {
        index.clone().for_parts(1).with(&self.bytes[..]).with(self.bits as u64)
    }

    /// From what follows the index's prefix in a key.
    fn decode(tail: &[u8]) -> Result<Fork> {
        let mut parts = Parts::new(tail);
        let bytes = parts.bytes()?.ok_or_else(|| Error::damaged("tombstone key"))?.into_owned();
        Ok(Fork { bytes, bits: parts.uint()? as usize })
    }
}

/// What the key of a tombstone for `slice` begins with.
pub(crate) fn prefix(table: &Entry, partition: &Key, slice: &Slice) -> Key {
    let bound = |values| Fork::of(table.definition.clustering(), values);
    match bound(&slice.start.prefix).shared_with(&bound(&slice.end.prefix)) {
        Fork { bits: 0, .. } => layout::tombstones(partition),
        fork => layout::resume(table, &fork.key(&layout::forked_tombstones(partition))),
    }
}

/// The latest timestamp among the tombstones in the index that cover `row`.
pub(crate) fn latest_over(
    tx: &Transaction,
    clustering: &[Column],
    partition: &Key,
    row: &[Value],
) -> Result<Option<i64>> {
    let index = layout::forked_tombstones(partition);
    let (mut wanted, mut latest) = (Fork::of(clustering, row), None);
    loop {
        let up_to_wanted =
            KeyRange::new(index.to_vec(), KeyRange::prefix(&wanted.key(&index)).end());
        let mut entries = tx.scan(&up_to_wanted, Direction::Descending)?;
        wanted = loop {
            let Some((key, stored)) = entries.next()? else { return Ok(latest) };
            let found = Fork::decode(&key[index.len()..])?;
            let shared = wanted.clone().shared_with(&found);
            if shared != found {
                break shared;
            }
            let Tombstone { slice, timestamp, .. } = Tombstone::decode(stored)?;
            latest = latest.max(slice.contains(clustering, row).then_some(timestamp));
        };
        if up_to_wanted.end() == KeyRange::prefix(&wanted.key(&index)).end() {
            return Err(Error::damaged("tombstone key"));
        }
    }
}
