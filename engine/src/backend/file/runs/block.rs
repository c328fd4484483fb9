//! A block of entries in key order. A run's data and its indexes have this one form.
//!
//! ```text
//! key | value | key | value ... | for each: key length (2), value length (2) | count (4)
//! ```
//!
//! Two value lengths are special: one marks a tombstone, and one a large value that has a block to itself, in whose
//! place the entry holds that block's position. Keys are stored whole, so a reader lends them where they lie;
//! compression takes out what they share.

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
        self.spans.partition_point(|&span| self.key_of(span) < key)
    }
}
