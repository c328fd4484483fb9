//! The pages' checksums, one block for each group of pages, with the blocks in use kept in memory.

use std::collections::BTreeMap;
use std::io;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::layout::{self, PAGE_BYTES};
use crate::backend::file::disk::DiskFile;
use crate::backend::file::header::DatabaseId;

type Sum = [u8; 4];
type Block = Box<[Sum]>;

#[derive(Debug)]
pub(super) struct Sums {
    id: DatabaseId,
    blocks: Mutex<Blocks>,
}

#[derive(Debug)]
struct Blocks {
    /// As on the disk. A group has one slot, and pushes out whichever other was there.
    recent: Vec<Option<(u64, Block)>>,
    unwritten: BTreeMap<u64, Block>,
}

impl Blocks {
    fn recent(&mut self, group: u64) -> &mut Option<(u64, Block)> {
        let slots = self.recent.len();
        &mut self.recent[group as usize % slots]
    }

    fn take(&mut self, file: &dyn DiskFile, group: u64) -> io::Result<Block> {
        if let Some((_, block)) = self.recent(group).take_if(|(held, _)| *held == group) {
            return Ok(block);
        }
        let mut block = Block::from([Sum::default(); layout::PAGES_PER_GROUP as usize]);
        let offset = layout::offset_of_sums(group);
        // A group that is only now being written has no block yet.
        let present = file.size()?.saturating_sub(offset).min(PAGE_BYTES as u64) as usize;
        file.read(offset, &mut block.as_flattened_mut()[..present])?;
        Ok(block)
    }
}

impl Sums {
    pub(super) fn new(id: DatabaseId, memory_bytes: usize) -> Self {
        let recent = vec![None; (memory_bytes / PAGE_BYTES).max(1)];
        Self { id, blocks: Mutex::new(Blocks { recent, unwritten: BTreeMap::new() }) }
    }

    /// It covers the page's number and database, so a page in the wrong place fails too.
    fn of(&self, page: u64, contents: &[u8]) -> Sum {
        let place = xxh3_64(&(self.id.0 ^ page).to_le_bytes());
        ((xxh3_64(contents) ^ place) as u32).to_le_bytes()
    }

    pub(super) fn verify(
        &self,
        file: &dyn DiskFile,
        page: u64,
        contents: &[u8],
    ) -> io::Result<bool> {
        let (sum, (group, place)) = (self.of(page, contents), layout::group_of(page));
        let mut blocks = self.blocks.lock();
        if let Some(block) = blocks.unwritten.get(&group) {
            return Ok(block[place] == sum);
        }
        let block = blocks.take(file, group)?;
        Ok(blocks.recent(group).insert((group, block)).1[place] == sum)
    }

    pub(super) fn record(&self, file: &dyn DiskFile, page: u64, contents: &[u8]) -> io::Result<()> {
        let (sum, (group, place)) = (self.of(page, contents), layout::group_of(page));
        let mut blocks = self.blocks.lock();
        let mut block =
            blocks.unwritten.remove(&group).map_or_else(|| blocks.take(file, group), Ok)?;
        block[place] = sum;
        blocks.unwritten.insert(group, block);
        Ok(())
    }

    pub(super) fn has_many_unwritten(&self) -> bool {
        let blocks = self.blocks.lock();
        blocks.unwritten.len() > blocks.recent.len()
    }

    /// Readers go on meanwhile, since a write may wait for space.
    pub(super) fn write_out(
        &self,
        mut write: impl FnMut(u64, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        loop {
            let first = self
                .blocks
                .lock()
                .unwritten
                .first_key_value()
                .map(|(group, block)| (*group, block.clone()));
            let Some((group, block)) = first else { return Ok(()) };
            write(layout::offset_of_sums(group), block.as_flattened())?;
            let mut blocks = self.blocks.lock();
            blocks.unwritten.remove(&group);
            *blocks.recent(group) = Some((group, block));
        }
    }
}
