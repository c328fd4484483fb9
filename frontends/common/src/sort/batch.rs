//! The entries that a sort holds in memory, packed into blocks so that their size is known.

use std::cmp::Ordering;

const HEAD_BYTES: usize = size_of::<u128>();
const FIRST_BLOCK_BYTES: usize = 1 << 10;
const LARGEST_BLOCK_BYTES: usize = 1 << 20;
/// A slot, its vector's room to grow, and the scratch space of a stable sort.
const SLOT_BYTES: usize = 3 * size_of::<Slot>();

#[derive(Default)]
pub(super) struct Batch {
    blocks: Vec<Vec<u8>>,
    block_bytes: usize,
    slots: Vec<Slot>,
}

/// Where an entry is. Its value follows its key.
#[derive(Clone, Copy)]
struct Slot {
    /// The start of the key, padded with zeros. It settles most comparisons without a visit to the block.
    head: u128,
    block: u32,
    start: u32,
    key_length: u32,
    value_length: u32,
}

impl Slot {
    fn entry(self, blocks: &[Vec<u8>]) -> (&[u8], &[u8]) {
        let bytes = &blocks[self.block as usize][self.start as usize..];
        let (key, rest) = bytes.split_at(self.key_length as usize);
        (key, &rest[..self.value_length as usize])
    }

    fn compare(&self, other: &Self, blocks: &[Vec<u8>]) -> Ordering {
        if self.head != other.head {
            self.head.cmp(&other.head)
        } else if self.key_length.min(other.key_length) as usize <= HEAD_BYTES {
            self.key_length.cmp(&other.key_length)
        } else {
            self.entry(blocks).0.cmp(other.entry(blocks).0)
        }
    }
}

impl Batch {
    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.block_bytes + self.slots.len() * SLOT_BYTES
    }

    /// The key and the value must each be shorter than 4 GiB.
    pub(super) fn push(&mut self, key: &[u8], value: &[u8]) {
        let size = key.len() + value.len();
        if self.blocks.last().is_none_or(|block| block.capacity() - block.len() < size.max(1)) {
            let capacity = (self.block_bytes / 4).clamp(FIRST_BLOCK_BYTES, LARGEST_BLOCK_BYTES);
            self.blocks.push(Vec::with_capacity(capacity.max(size)));
            self.block_bytes += capacity.max(size);
        }
        let number = self.blocks.len() - 1;
        let block = &mut self.blocks[number];
        let start = block.len();
        block.extend_from_slice(key);
        block.extend_from_slice(value);
        let mut head = [0; HEAD_BYTES];
        let shown = key.len().min(HEAD_BYTES);
        head[..shown].copy_from_slice(&key[..shown]);
        self.slots.push(Slot {
            head: u128::from_be_bytes(head),
            block: number as u32,
            start: start as u32,
            key_length: key.len() as u32,
            value_length: value.len() as u32,
        });
    }

    /// Orders the entries, and keeps the first `limit`.
    pub(super) fn sort(&mut self, limit: usize) {
        self.slots.sort_by(|left, right| left.compare(right, &self.blocks));
        self.slots.truncate(limit);
    }

    /// A copy without the bytes of the entries that were dropped.
    pub(super) fn compacted(&self) -> Self {
        let mut copy = Self::default();
        self.iter().for_each(|(key, value)| copy.push(key, value));
        copy
    }

    pub(super) fn get(&self, position: usize) -> (&[u8], &[u8]) {
        self.slots[position].entry(&self.blocks)
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> {
        (0..self.len()).map(|position| self.get(position))
    }
}
