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
//! Of a large run only the list of sections stays in memory. The rest comes through the cache, so a lookup of a key that is
//! not there costs one cached filter, and a run may be any number of times the memory.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::block::{Block, Slot, compare};
use super::cache::{BlockCache, Caching};
use super::filter::{self, KeyHash};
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
    pub(super) first_key: Bytes,
    pub(crate) last_key: Bytes,
    #[serde(skip)]
    pub(super) loaded_sections: OnceLock<Arc<Block>>,
    /// If it has only one section: the position of its index, and its filter. Most runs are young and that small, and
    /// every lookup in their partition asks them, so this spares it the cache.
    #[serde(skip)]
    pub(super) only_section: OnceLock<(u64, Box<[u8]>)>,
    /// A merge has failed to read it, so none tries again until the database is reopened.
    #[serde(skip)]
    pub(super) is_unreadable: AtomicBool,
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
    pub(super) fn sections(&self, cache: &BlockCache) -> Result<&Block> {
        if let Some(loaded) = self.loaded_sections.get() {
            return Ok(loaded);
        }
        let read = cache.get(self.id, self.sections, Kind::Index, Caching::Bypass)?;
        Ok(self.loaded_sections.get_or_init(|| read))
    }

    /// The position of the index of the section where `key` would be, unless its filter rules `hash` out.
    #[inline]
    pub(super) fn consult_filter(
        &self,
        cache: &BlockCache,
        key: &[u8],
        hash: KeyHash,
    ) -> Result<Option<u64>> {
        if let Some((index, filter)) = self.only_section.get() {
            return Ok((filter::may_hold(filter, hash) && *key <= *self.last_key).then_some(*index));
        }
        let sections = self.sections(cache)?;
        let section = sections.position(key);
        if section == sections.len() {
            return Ok(None);
        }
        let [index, filter] = sections.numbers(section)?;
        let caching = if sections.len() == 1 { Caching::Bypass } else { Caching::Keep };
        let filter = cache.get(self.id, filter, Kind::Filter, caching)?;
        if sections.len() == 1 {
            self.only_section.get_or_init(|| (index, filter.bytes().into()));
        }
        Ok(filter::may_hold(filter.bytes(), hash).then_some(index))
    }

    /// The position of the block that may hold `key`, and what an entry takes there.
    #[inline]
    pub(super) fn locate(
        &self,
        cache: &BlockCache,
        key: &[u8],
        hash: KeyHash,
    ) -> Result<Option<[u64; 2]>> {
        if self.only_section.get().is_none() && *key < *self.first_key {
            return Ok(None);
        }
        let Some(position) = self.consult_filter(cache, key, hash)? else { return Ok(None) };
        let index = cache.get(self.id, position, Kind::Index, Caching::Keep)?;
        match index.position(key) {
            block if block < index.len() => index.numbers(block).map(Some),
            _ => Err(malformed()),
        }
    }

    /// `age` is that of the version that asks.
    pub(super) fn get(
        &self,
        cache: &BlockCache,
        key: &[u8],
        hash: KeyHash,
        age: u32,
    ) -> Result<Lookup> {
        let Some([position, _]) = self.locate(cache, key, hash)? else {
            return Ok(Lookup::Unknown);
        };
        let block = cache.get(self.id, position, Kind::Entries, Caching::Keep)?;
        let entry = block.position(key);
        if entry == block.len() || block.key(entry) != key {
            return Ok(Lookup::Unknown);
        }
        Ok(match block.slot(entry) {
            Slot::Tombstone => Lookup::Deleted,
            // A slice would keep the whole block in memory for as long as its reader keeps the value.
            Slot::Value(value) => Lookup::Found(cache.keep_entry(key, hash, age, value)),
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
