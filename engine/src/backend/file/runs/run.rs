//! A run: entries in key order, in one stream that never changes.
//!
//! ```text
//! | entries | value | entries | ... | index | filter | entries | ... | index | filter | sections |
//!  \______________ a section _______________________/
//!
//! sections   the last key of each section  ->  the positions of its index and its filter
//! index      the last key of each block    ->  its position, and the stored bytes of one of its entries
//! ```
//!
//! Of a large run only the list of sections must stay in memory. The rest comes through the cache, so a run may be any
//! number of times the memory. Every lookup asks a filter of each run, so those are *pinned* here while the cache has room.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::block::{Block, Slot, compare};
use super::cache::{BlockCache, Caching, Pinned};
use super::filter::{Line, PASSES_ALL, PASSES_NONE, Probe};
use super::heads::Heads;
use super::stream::{Kind, malformed};
use crate::backend::file::pages::layout::PAGE_BYTES;
use crate::backend::file::piece::StreamId;
use crate::{KeyRange, Result};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) id: StreamId,
    /// The number of the last flush that it holds entries of. Of two runs with one key, the higher has its value.
    pub(super) age: u32,
    pub(super) pieces: u32,
    /// The position of the list of sections.
    pub(super) sections: u64,
    /// About how much a merge with all older runs would free: what it hides in them, and its own tombstones.
    pub(super) dead_bytes: u64,
    /// Whether an entry of it takes a piece or more. A few such can be most of the file, so no sample may miss them.
    pub(super) has_heavy_entries: bool,
    pub(super) first_key: Bytes,
    pub(crate) last_key: Bytes,
    #[serde(skip)]
    pub(super) loaded: OnceLock<Sections>,
    /// A merge has failed to read it, so none tries again until the database is reopened.
    #[serde(skip)]
    pub(super) is_unreadable: AtomicBool,
}

#[derive(Debug)]
pub(super) struct Sections {
    pub(super) list: Arc<Block>,
    heads: Heads,
    /// For each section, its filter if that is pinned.
    filters: Box<[OnceLock<Pinned>]>,
}

impl Sections {
    /// The filter of the one that would hold `key`, if that is pinned. The run must span the key.
    #[inline]
    fn pinned_filter(&self, key: &[u8]) -> Option<&Pinned> {
        let place = match self.filters.len() {
            1 => 0,
            _ => self.heads.position(key).unwrap_or_else(|| self.list.position(key)),
        };
        self.filters.get(place)?.get()
    }
}

impl Run {
    pub(super) fn bytes(&self) -> u64 {
        u64::from(self.pieces) * PAGE_BYTES as u64
    }

    pub(super) fn overlaps(&self, range: &KeyRange) -> bool {
        compare(&self.first_key, range.end()).is_lt()
            && compare(range.start(), &self.last_key).is_le()
    }

    #[inline]
    pub(super) fn sections(&self, cache: &BlockCache) -> Result<&Sections> {
        if let Some(loaded) = self.loaded.get() {
            return Ok(loaded);
        }
        let list = cache.get(self.id, self.sections, Kind::Index, Caching::Bypass)?;
        let filters = (0..list.len()).map(|_| OnceLock::new()).collect();
        let last_keys = (0..list.len()).map(|section| list.key(section));
        let heads = Heads::new(&self.first_key, &self.last_key, last_keys);
        Ok(self.loaded.get_or_init(|| Sections { list, heads, filters }))
    }

    pub(super) fn spans(&self, key: &[u8]) -> bool {
        compare(&self.first_key, key).is_le() && compare(key, &self.last_key).is_le()
    }

    /// The line of a filter that says whether it may hold `key`, as far as that is known without the cache.
    #[inline]
    pub(super) fn line_for(&self, key: &[u8], probe: &Probe) -> &Line {
        // Keys that rise with time leave each run its own range.
        if !self.spans(key) {
            return PASSES_NONE;
        }
        let pinned = self.loaded.get().and_then(|sections| sections.pinned_filter(key));
        pinned.map_or(PASSES_ALL, |filter| probe.line_in(filter))
    }

    /// The position of the index of the section where `key` would be, unless its filter rules `probe` out.
    #[inline]
    pub(super) fn consult_filter(
        &self,
        cache: &BlockCache,
        key: &[u8],
        probe: &Probe,
    ) -> Result<Option<u64>> {
        let Sections { list, filters, .. } = self.sections(cache)?;
        let section = list.position(key);
        let passes = match filters.get(section).map(OnceLock::get) {
            None => false,
            Some(Some(pinned)) => probe.passes(pinned),
            Some(None) => self.consult_unpinned(cache, section, probe)?,
        };
        if !passes {
            return Ok(None);
        }
        Ok(Some(list.numbers(section)?[0]))
    }

    fn consult_unpinned(&self, cache: &BlockCache, section: usize, probe: &Probe) -> Result<bool> {
        let Sections { list, filters, .. } = self.sections(cache)?;
        let is_pinned = filters.len() == 1 || cache.has_room_to_pin();
        let caching = if is_pinned { Caching::Bypass } else { Caching::Keep };
        let filter = cache.get(self.id, list.numbers(section)?[1], Kind::Filter, caching)?;
        if is_pinned {
            filters[section].get_or_init(|| cache.pin(filter.bytes()));
        }
        Ok(probe.passes(filter.bytes()))
    }

    /// The position of the block that may hold `key`, and what an entry takes there.
    #[inline]
    pub(super) fn locate(
        &self,
        cache: &BlockCache,
        key: &[u8],
        probe: &Probe,
    ) -> Result<Option<[u64; 2]>> {
        let Some(position) = self.consult_filter(cache, key, probe)? else { return Ok(None) };
        let index = cache.get(self.id, position, Kind::Index, Caching::Keep)?;
        match index.position(key) {
            block if block < index.len() => index.numbers(block).map(Some),
            _ => Err(malformed()),
        }
    }

    /// `age` is that of the version that asks.
    #[inline]
    pub(super) fn get(
        &self,
        cache: &BlockCache,
        key: &[u8],
        probe: &Probe,
        age: u32,
    ) -> Result<Lookup> {
        let Some([position, _]) = self.locate(cache, key, probe)? else {
            return Ok(Lookup::Unknown);
        };
        let block = cache.get(self.id, position, Kind::Entries, Caching::Keep)?;
        let entry = block.position(key);
        if entry == block.len() || block.key(entry) != key {
            return Ok(Lookup::Unknown);
        }
        Ok(match block.slot(entry) {
            Slot::Tombstone => Lookup::Deleted,
            Slot::Value(value) => {
                cache.keep_entry(key, probe.hash, age, value);
                // A slice would keep the whole block in memory for as long as its reader keeps the value.
                Lookup::Found(Bytes::copy_from_slice(value))
            }
            Slot::Elsewhere(position) => {
                let value = cache.get(self.id, position, Kind::Value, Caching::Keep)?;
                Lookup::Found(match Arc::try_unwrap(value) {
                    Ok(own) => own.into_bytes().into(),
                    Err(cached) => Bytes::copy_from_slice(cached.bytes()),
                })
            }
        })
    }
}

pub(super) enum Lookup {
    Found(Bytes),
    Deleted,
    /// Older runs decide.
    Unknown,
}
