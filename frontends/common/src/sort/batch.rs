//! The entries that a sort holds in memory, packed into blocks so that their size is known.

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

/// Where an entry is. Its value follows its key. Only an entry with a block of its own can end far in.
#[derive(Clone, Copy)]
struct Slot {
    block: u32,
    start: u32,
    key_end: usize,
    end: usize,
}

impl Slot {
    fn key(self, blocks: &[Vec<u8>]) -> &[u8] {
        &blocks[self.block as usize][self.start as usize..self.key_end]
    }
}

impl Batch {
    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.block_bytes + self.slots.len() * SLOT_BYTES
    }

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
        let (key_end, end) = (start + key.len(), block.len());
        self.slots.push(Slot { block: number as u32, start: start as u32, key_end, end });
    }

    /// Orders the entries, and keeps the first `limit`.
    pub(super) fn sort(&mut self, limit: usize) {
        self.slots.sort_by_key(|slot| slot.key(&self.blocks));
        self.slots.truncate(limit);
    }

    /// A copy without the bytes of the entries that were dropped.
    pub(super) fn compacted(&self) -> Self {
        let mut copy = Self::default();
        self.iter().for_each(|(key, value)| copy.push(key, value));
        copy
    }

    pub(super) fn get(&self, position: usize) -> (&[u8], &[u8]) {
        let slot = self.slots[position];
        (slot.key(&self.blocks), &self.blocks[slot.block as usize][slot.key_end..slot.end])
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> {
        (0..self.len()).map(|position| self.get(position))
    }
}
