//! The one cache of what the runs hold: blocks, indexes, filters and single entries compete for it on equal terms.
//!
//! A block never changes, so it is never invalidated. An entry that a lookup has found is kept by its key alone, which
//! spares the next lookup every filter and index, and outlasts merges. A flush removes the entries that it changes.
//!
//! Its size is its own share of the budget, plus what it has [borrowed](crate::request::Borrower), less the filters that
//! runs have pinned.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use zstd::bulk::Decompressor;

use super::block::Block;
use super::filter::KeyHash;
use super::stream::{Kind, StoredBlock, malformed};
use crate::Result;
use crate::backend::file::piece::StreamId;
use crate::backend::file::tree::Tree;
use crate::request::{Borrower, MemoryPool};

const USUAL_ITEM_BYTES: usize = 4 << 10;
/// An item's own header, and the cache's record of it.
const OVERHEAD_BYTES: usize = 160;
/// The allocator rounds sizes up by about one part in this many.
const ROUNDING_SHARE: usize = 8;
/// One value must not push out more than this share of the cache.
const LARGEST_SHARE: u64 = 32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Caching {
    Keep,
    /// For blocks that are read once, as by a merge.
    Bypass,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name {
    /// By its stream and position.
    Block(StreamId, u64),
    Entry(u64),
}

#[derive(Clone)]
enum Item {
    Block(Arc<Block>),
    /// It holds for versions of that age and later.
    Entry {
        key_and_value: Arc<[u8]>,
        key_bytes: u32,
        age: u32,
    },
}

#[derive(Clone)]
struct ByMemory;

impl Weighter<Name, Item> for ByMemory {
    fn weight(&self, _: &Name, item: &Item) -> u64 {
        let bytes = match item {
            Item::Block(block) => block.memory_bytes(),
            Item::Entry { key_and_value, .. } => key_and_value.len(),
        };
        (bytes + bytes / ROUNDING_SHARE + OVERHEAD_BYTES) as u64
    }
}

/// A filter that its run keeps. It counts against the cache until it is dropped.
#[derive(Debug)]
pub(super) struct Pinned {
    bytes: Box<[u8]>,
    all_pinned_bytes: Arc<AtomicUsize>,
}

impl std::ops::Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.all_pinned_bytes.fetch_sub(self.bytes.len(), Relaxed);
    }
}

pub(super) struct BlockCache {
    tree: Arc<Tree>,
    items: Cache<Name, Item, ByMemory>,
    own_bytes: usize,
    /// Locked while the cache is resized.
    borrowed_bytes: Mutex<usize>,
    pinned_bytes: Arc<AtomicUsize>,
    /// The pool that it borrows from, and itself as that knows it.
    lender: OnceLock<(Arc<MemoryPool>, Weak<dyn Borrower>)>,
    /// The age of the latest flush, from the moment that it begins. Only versions that hold it may add entries.
    latest_age: RwLock<u32>,
    /// A load that looks up only keys which are not there need not look here, nor its flushes.
    has_entries: AtomicBool,
    /// One takes 100 KB, so there are as many as are used at once, and not one for each thread.
    decompressors: Mutex<Vec<Decompressor<'static>>>,
}

impl BlockCache {
    pub(super) fn new(tree: Arc<Tree>, bytes: usize) -> Self {
        let items = Cache::with_weighter(bytes / USUAL_ITEM_BYTES + 1, bytes as u64, ByMemory);
        Self {
            tree,
            items,
            own_bytes: bytes,
            borrowed_bytes: Mutex::default(),
            pinned_bytes: Arc::default(),
            lender: OnceLock::new(),
            latest_age: RwLock::default(),
            has_entries: AtomicBool::default(),
            decompressors: Mutex::default(),
        }
    }

    pub(super) fn borrow_from(self: &Arc<Self>, pool: &Arc<MemoryPool>) {
        self.lender.get_or_init(|| (Arc::clone(pool), Arc::<Self>::downgrade(self)));
    }

    fn resize(&self, borrowed_bytes: &usize) {
        let pinned_bytes = self.pinned_bytes.load(Relaxed).min(self.most_pinned_bytes());
        self.items.set_capacity((self.own_bytes + borrowed_bytes - pinned_bytes) as u64);
    }

    /// No byte of the cache spares as many reads as one of a filter.
    fn most_pinned_bytes(&self) -> usize {
        self.own_bytes / 4 * 3
    }

    pub(super) fn has_room_to_pin(&self) -> bool {
        self.pinned_bytes.load(Relaxed) < self.most_pinned_bytes()
    }

    pub(super) fn pin(&self, filter: &[u8]) -> Pinned {
        self.pinned_bytes.fetch_add(filter.len(), Relaxed);
        self.resize(&self.borrowed_bytes.lock());
        Pinned { bytes: filter.into(), all_pinned_bytes: Arc::clone(&self.pinned_bytes) }
    }

    /// The value of `key` in a version of that `age`, if it is cached.
    #[inline]
    pub(super) fn entry(&self, key: &[u8], hash: KeyHash, age: u32) -> Option<Bytes> {
        if !self.has_entries.load(Relaxed) {
            return None;
        }
        let Item::Entry { key_and_value, key_bytes, age: since } =
            self.items.get(&Name::Entry(hash.0))?
        else {
            return None;
        };
        let (own_key, value) = key_and_value.split_at(key_bytes as usize);
        // A copy fetches all of a cold value at once, where a decoder would wait for one field after another.
        (since <= age && own_key == key).then(|| Bytes::copy_from_slice(value))
    }

    /// Notes that a version of that `age` has `value` for `key`.
    pub(super) fn keep_entry(&self, key: &[u8], hash: KeyHash, age: u32, value: &[u8]) {
        let latest_age = self.latest_age.read();
        if *latest_age <= age {
            let key_and_value = Arc::from([key, value].concat());
            self.has_entries.store(true, Relaxed);
            let entry = Item::Entry { key_and_value, key_bytes: key.len() as u32, age };
            self.items.insert(Name::Entry(hash.0), entry);
        }
    }

    pub(super) fn begin_flush(&self, age: u32) {
        *self.latest_age.write() = age;
    }

    /// Called for each key of a flush, before any version holds it.
    pub(super) fn forget_entry(&self, hash: KeyHash) {
        if self.has_entries.load(Relaxed) {
            self.items.remove(&Name::Entry(hash.0));
        }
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
            Caching::Keep => self.items.get(&Name::Block(stream, position)),
            Caching::Bypass => self.items.peek(&Name::Block(stream, position)),
        };
        match cached {
            // Each block is checked to be of its kind as it is loaded, and only those of entries have a length.
            Some(Item::Block(block))
                if (block.len() > 0) == matches!(kind, Kind::Entries | Kind::Index) =>
            {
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
        let is_small = block.memory_bytes() as u64 <= self.own_bytes as u64 / LARGEST_SHARE;
        if caching == Caching::Keep && (is_small || kind != Kind::Value) {
            if let Some((pool, borrower)) = self.lender.get() {
                pool.lend_if_idle(borrower);
            }
            self.items.insert(Name::Block(stream, position), Item::Block(Arc::clone(&block)));
        }
        Ok(block)
    }

    /// Makes room at once, since blocks that were read often would otherwise be the last to go.
    pub(super) fn forget(&self, streams: &[StreamId]) {
        self.items.retain(|name, _| !matches!(name, Name::Block(stream, _) if streams.binary_search(stream).is_ok()));
        self.resize(&self.borrowed_bytes.lock());
    }
}

impl Borrower for BlockCache {
    fn set_loan(&self, bytes: usize) {
        let mut borrowed_bytes = self.borrowed_bytes.lock();
        *borrowed_bytes = bytes;
        // Evicting the coldest would leave holes all over the allocator's pages, and free none of those.
        if self.items.weight() > (self.own_bytes + bytes) as u64 {
            self.items.clear();
        }
        self.resize(&borrowed_bytes);
    }
}
