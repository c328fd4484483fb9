//! The one cache of blocks: entries, large values, indexes and filters compete for it on equal terms.

use std::sync::Arc;

use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use zstd::bulk::Decompressor;

use super::block::Block;
use super::stream::{Kind, StoredBlock, malformed};
use crate::Result;
use crate::backend::file::piece::StreamId;
use crate::backend::file::tree::Tree;

const USUAL_BLOCK_BYTES: usize = 6 << 10;
/// The block's own header, the cache's entry for it, and the allocator's rounding.
const OVERHEAD_BYTES: usize = 400;
/// One value must not push out more than this share of the cache.
const LARGEST_SHARE: u64 = 32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Caching {
    Keep,
    /// For blocks that are read once, as by a merge.
    Bypass,
}

#[derive(Clone)]
struct ByMemory;

impl Weighter<(StreamId, u64), Arc<Block>> for ByMemory {
    fn weight(&self, _: &(StreamId, u64), block: &Arc<Block>) -> u64 {
        (block.memory_bytes() + OVERHEAD_BYTES) as u64
    }
}

pub(super) struct BlockCache {
    tree: Arc<Tree>,
    blocks: Cache<(StreamId, u64), Arc<Block>, ByMemory>,
    /// One takes 100 KB, so there are as many as are used at once, and not one for each thread.
    decompressors: Mutex<Vec<Decompressor<'static>>>,
}

impl BlockCache {
    pub(super) fn new(tree: Arc<Tree>, bytes: usize) -> Self {
        let blocks = Cache::with_weighter(bytes / USUAL_BLOCK_BYTES + 1, bytes as u64, ByMemory);
        Self { tree, blocks, decompressors: Mutex::default() }
    }

    #[inline]
    pub(super) fn get(
        &self,
        stream: StreamId,
        position: u64,
        kind: Kind,
        caching: Caching,
    ) -> Result<Arc<Block>> {
        let cached = match caching {
            Caching::Keep => self.blocks.get(&(stream, position)),
            Caching::Bypass => self.blocks.peek(&(stream, position)),
        };
        match cached {
            // Each block is checked to be of its kind as it is loaded, and only those of entries have a length.
            Some(block) if (block.len() > 0) == matches!(kind, Kind::Entries | Kind::Index) => {
                Ok(block)
            }
            Some(_) => Err(malformed()),
            None => self.load(stream, position, kind, caching),
        }
    }

    fn load(
        &self,
        stream: StreamId,
        position: u64,
        kind: Kind,
        caching: Caching,
    ) -> Result<Arc<Block>> {
        let stored = StoredBlock::read(&*self.tree, stream, position)?;
        if stored.kind != kind {
            return Err(malformed());
        }
        let mut zstd = if stored.is_compressed() { self.decompressors.lock().pop() } else { None };
        let contents = stored.into_contents(&mut zstd)?;
        if let Some(zstd) = zstd {
            self.decompressors.lock().push(zstd);
        }
        let block = Arc::new(match kind {
            Kind::Entries | Kind::Index => Block::of_entries(contents)?,
            _ => Block::of_bytes(contents),
        });
        let is_small = block.memory_bytes() as u64 <= self.blocks.capacity() / LARGEST_SHARE;
        if caching == Caching::Keep && (is_small || kind != Kind::Value) {
            self.blocks.insert((stream, position), Arc::clone(&block));
        }
        Ok(block)
    }

    /// Makes room at once, since blocks that were read often would otherwise be the last to go.
    pub(super) fn forget(&self, streams: &[StreamId]) {
        self.blocks.retain(|(stream, _), _| streams.binary_search(stream).is_err());
    }
}
