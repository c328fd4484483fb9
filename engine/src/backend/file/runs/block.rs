//! A block of entries in key order. A run's data and its indexes have this one form.
//!
//! ```text
//! key | value | key | value ... | for each: key length (2), value length (2) | count (4)
//! ```
//!
//! Two value lengths are special: one marks a tombstone, and one a large value that has a block to itself, in whose
//! place the entry holds that block's position. Keys are stored whole, so a reader lends them where they lie;
//! compression takes out what they share.

use std::cmp::Ordering;
use std::ops::Range;

use bytes::BufMut;

use super::stream::malformed;
use crate::Result;

pub(super) const LARGEST_INLINE_BYTES: usize = 16 << 10;
const TOMBSTONE: u16 = u16::MAX;
const ELSEWHERE: u16 = u16::MAX - 1;
const LENGTHS_BYTES: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Slot<'a> {
    Value(&'a [u8]),
    /// The key was deleted, whatever older runs hold.
    Tombstone,
    /// The position of the value's own block.
    Elsewhere(u64),
}

#[derive(Default)]
pub(super) struct BlockBuilder {
    bytes: Vec<u8>,
    lengths: Vec<u8>,
}

impl BlockBuilder {
    pub(super) fn add(&mut self, key: &[u8], slot: Slot<'_>) {
        self.bytes.put_slice(key);
        self.lengths.put_u16_le(key.len() as u16);
        self.lengths.put_u16_le(match slot {
            Slot::Value(value) => {
                self.bytes.put_slice(value);
                value.len() as u16
            }
            Slot::Tombstone => TOMBSTONE,
            Slot::Elsewhere(position) => {
                self.bytes.put_u64_le(position);
                ELSEWHERE
            }
        });
    }

    pub(super) fn count(&self) -> usize {
        self.lengths.len() / LENGTHS_BYTES
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.bytes.len() + self.lengths.len()
    }

    /// Returns the block, and begins the next.
    pub(super) fn finish(&mut self) -> Vec<u8> {
        let count = self.count();
        let capacity = self.size_bytes() / 4 * 5;
        let mut block = std::mem::replace(&mut self.bytes, Vec::with_capacity(capacity));
        block.append(&mut self.lengths);
        block.put_u32_le(count as u32);
        block
    }
}

/// A block in memory. One that holds a value or a filter has only bytes.
#[derive(Debug, Default)]
pub(crate) struct Block {
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

#[derive(Debug, Clone, Copy)]
struct Span {
    start: u32,
    key_bytes: u16,
    value_bytes: u16,
}

impl Span {
    fn key_end(self) -> usize {
        self.start as usize + usize::from(self.key_bytes)
    }

    fn end(self) -> usize {
        self.key_end()
            + match self.value_bytes {
                TOMBSTONE => 0,
                ELSEWHERE => size_of::<u64>(),
                length => usize::from(length),
            }
    }
}

impl Block {
    pub(super) fn of_bytes(bytes: Vec<u8>) -> Self {
        Self { bytes, spans: Vec::new() }
    }

    /// Checks that there is an entry, and that each lies within the block, so that reading cannot fail.
    pub(crate) fn of_entries(bytes: Vec<u8>) -> Result<Self> {
        let (rest, count) = bytes.split_last_chunk().ok_or_else(malformed)?;
        let lengths_bytes = (u32::from_le_bytes(*count) as usize).saturating_mul(LENGTHS_BYTES);
        let entries_bytes = rest.len().checked_sub(lengths_bytes).ok_or_else(malformed)?;
        let mut spans = Vec::with_capacity(lengths_bytes / LENGTHS_BYTES);
        let mut end = 0;
        for &[a, b, c, d] in rest[entries_bytes..].as_chunks().0 {
            let (key_bytes, value_bytes) = (u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]));
            let span = Span { start: end as u32, key_bytes, value_bytes };
            end = span.end();
            if end > entries_bytes {
                return Err(malformed());
            }
            spans.push(span);
        }
        if spans.is_empty() { Err(malformed()) } else { Ok(Self { bytes, spans }) }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.bytes.capacity() + size_of_val(&*self.spans)
    }

    pub(crate) fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub(crate) fn key(&self, index: usize) -> &[u8] {
        self.key_of(self.spans[index])
    }

    #[inline]
    fn key_of(&self, span: Span) -> &[u8] {
        &self.bytes[span.start as usize..span.key_end()]
    }

    #[inline]
    pub(crate) fn slot(&self, index: usize) -> Slot<'_> {
        let span = self.spans[index];
        let value = &self.bytes[span.key_end()..span.end()];
        match (span.value_bytes, value.first_chunk()) {
            (TOMBSTONE, _) => Slot::Tombstone,
            (ELSEWHERE, Some(position)) => Slot::Elsewhere(u64::from_le_bytes(*position)),
            _ => Slot::Value(value),
        }
    }

    /// The two numbers that an entry of an index holds.
    pub(super) fn numbers(&self, index: usize) -> Result<[u64; 2]> {
        let Slot::Value(value) = self.slot(index) else { return Err(malformed()) };
        let &[first, second] = value.as_chunks().0 else { return Err(malformed()) };
        Ok([first, second].map(u64::from_le_bytes))
    }

    /// How many of the entries come before `key`.
    #[inline]
    pub(super) fn position(&self, key: &[u8]) -> usize {
        self.position_within(0..self.len(), key)
    }

    /// As [`Self::position`], where that is no less than `least`, and as a rule not much more.
    #[inline]
    pub(super) fn position_from(&self, least: usize, key: &[u8]) -> usize {
        let (mut low, mut step) = (least, 1);
        while low + step <= self.len() && compare(self.key(low + step - 1), key).is_lt() {
            (low, step) = (low + step, 2 * step);
        }
        self.position_within(low..self.len().min(low + step - 1), key)
    }

    #[inline]
    fn position_within(&self, entries: Range<usize>, key: &[u8]) -> usize {
        entries.start
            + self.spans[entries].partition_point(|&span| compare(self.key_of(span), key).is_lt())
    }
}

/// The order of slices. Keys mostly differ in their first words, where a call of `memcmp` costs more than its work.
#[inline]
pub(super) fn compare(mut a: &[u8], mut b: &[u8]) -> Ordering {
    while let (Some((ours, a_rest)), Some((theirs, b_rest))) =
        (a.split_first_chunk(), b.split_first_chunk())
    {
        if ours != theirs {
            return u64::from_be_bytes(*ours).cmp(&u64::from_be_bytes(*theirs));
        }
        (a, b) = (a_rest, b_rest);
    }
    a.iter().cmp(b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searches_agree_with_the_order_of_slices() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut any_key =
            || Vec::from_iter((0..random.usize(..20)).map(|_| random.u8(..8) / 7 * 255));
        let keys =
            Vec::from_iter(std::collections::BTreeSet::from_iter((0..200).map(|_| any_key())));
        let mut builder = BlockBuilder::default();
        keys.iter().for_each(|key| builder.add(key, Slot::Tombstone));
        let block = Block::of_entries(builder.finish()).unwrap();
        for wanted in (0..300).map(|_| any_key()).chain([vec![255; 30]]) {
            let expected = keys.partition_point(|key| *key < wanted);
            assert_eq!(block.position(&wanted), expected);
            assert!((0..=expected).all(|least| block.position_from(least, &wanted) == expected));
        }
    }
}
