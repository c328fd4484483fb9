//! Writes one run, from entries that arrive in key order.

use bytes::Bytes;

use super::block::{BlockBuilder, LARGEST_INLINE_BYTES, Slot};
use super::filter::{self, KeyHash};
use super::output::Output;
use super::run::Run;
use super::stream::{Kind, StreamWriter};
use crate::backend::file::piece::PAYLOAD_BYTES;
use crate::{Result, catalog, key};

/// A block is made as large as will compress into about one piece, which is what a lookup must read anyway.
const LARGEST_BLOCK_BYTES: usize = 4 * PAYLOAD_BYTES;
/// Each block costs a scan several misses of the processor's cache, so one grows further until it has this many entries.
const LEAST_BLOCK_ENTRIES: usize = 12;
/// A section ends once its filter or its index fills about a piece.
const SECTION_HASHES: usize = 2400;
const SECTION_INDEX_BYTES: usize = 3600;
/// The last key of each section stays in memory, so long keys must not make sections short.
const LEAST_SECTION_BLOCKS: usize = 24;

pub(super) struct RunWriter {
    stream: StreamWriter,
    age: u32,
    first_key: Bytes,
    last_key: Vec<u8>,
    entries: BlockBuilder,
    block_bytes: usize,
    /// Where the block being filled began, with the large values that belong to it.
    block_start: u64,
    /// Of the section being filled.
    index: BlockBuilder,
    hashes: Vec<KeyHash>,
    last_stem: Option<KeyHash>,
    sections: BlockBuilder,
    /// The catalog's blocks, to be written again. Without them, salvage could name nothing that it finds.
    spares: Vec<Vec<u8>>,
    holds_catalog: bool,
    has_heavy_entries: bool,
    pub(super) dead_bytes: u64,
}

impl RunWriter {
    pub(super) fn new(output: &mut Output, age: u32, first_key: &[u8]) -> Result<Self> {
        output.compressor.try_again();
        Ok(Self {
            stream: StreamWriter::new(output.begin_stream()?, age),
            age,
            first_key: Bytes::copy_from_slice(first_key),
            last_key: first_key.to_vec(),
            entries: BlockBuilder::default(),
            block_bytes: 2 * PAYLOAD_BYTES,
            block_start: 0,
            index: BlockBuilder::default(),
            hashes: Vec::new(),
            last_stem: None,
            sections: BlockBuilder::default(),
            spares: Vec::new(),
            holds_catalog: false,
            has_heavy_entries: false,
            dead_bytes: 0,
        })
    }

    pub(super) fn written_bytes(&self) -> u64 {
        self.stream.position()
    }

    /// Whether `key` is of another object or family than the last.
    pub(super) fn is_new_zone(&self, key: &[u8]) -> bool {
        key::zone(key) != key::zone(&self.last_key)
    }

    /// No value makes a tombstone.
    pub(super) fn add(
        &mut self,
        output: &mut Output,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<()> {
        let large_value = value.filter(|value| value.len() > LARGEST_INLINE_BYTES);
        let is_new_zone = self.is_new_zone(key);
        let is_full = !self.has_room_for(key.len() + value.map_or(0, <[u8]>::len));
        // Small zones share blocks. The catalog keeps to itself, since its blocks are written twice.
        let is_worth_ending = self.entries.size_bytes() > PAYLOAD_BYTES / 4 || self.holds_catalog;
        if is_full || is_new_zone && is_worth_ending {
            self.end_block(output)?;
        }
        if is_new_zone {
            output.compressor.try_again();
        }
        let slot = match (large_value, value) {
            (Some(large), _) => Slot::Elsewhere(self.stream.write(output, Kind::Value, large)?),
            (None, Some(small)) => Slot::Value(small),
            (None, None) => Slot::Tombstone,
        };
        self.entries.add(key, slot);
        self.holds_catalog |= catalog::holds(key);
        key.clone_into(&mut self.last_key);
        self.add_to_filter(key);
        // Alone in its block, a large value has its true weight in the index.
        if large_value.is_some() { self.end_block(output) } else { Ok(()) }
    }

    /// Whether the block being filled can take another entry. One of a piece or more keeps to itself, so that its
    /// neighbours are neither read nor lost with it.
    fn has_room_for(&self, entry_bytes: usize) -> bool {
        let (count, bytes) = (self.entries.count(), self.entries.size_bytes());
        let are_small = entry_bytes < PAYLOAD_BYTES && bytes < count * PAYLOAD_BYTES;
        let may_grow = are_small && count < LEAST_BLOCK_ENTRIES;
        bytes + entry_bytes <= if may_grow { LARGEST_BLOCK_BYTES } else { self.block_bytes }
    }

    /// With the stems in it, a filter also serves scans of one partition of rows, or of one indexed value.
    fn add_to_filter(&mut self, key: &[u8]) {
        self.hashes.push(KeyHash::of(key));
        let stem = key::stem(key).filter(|stem| stem.len() < key.len()).map(KeyHash::of);
        if stem != self.last_stem {
            self.hashes.extend(stem);
            self.last_stem = stem;
        }
    }

    fn end_block(&mut self, output: &mut Output) -> Result<()> {
        let count = self.entries.count() as u64;
        if count == 0 {
            return Ok(());
        }
        let block = self.entries.finish();
        let position = self.stream.write(output, Kind::Entries, &block)?;
        let end = self.stream.position();
        self.block_bytes = (PAYLOAD_BYTES * block.len() / (end - position) as usize)
            .clamp(PAYLOAD_BYTES, LARGEST_BLOCK_BYTES);
        let weight = (end - self.block_start).div_ceil(count);
        self.has_heavy_entries |= weight >= PAYLOAD_BYTES as u64;
        add_numbers(&mut self.index, &self.last_key, [position, weight]);
        if std::mem::take(&mut self.holds_catalog) {
            self.spares.push(block);
        }
        let is_index_full = self.index.size_bytes() >= SECTION_INDEX_BYTES
            && self.index.count() >= LEAST_SECTION_BLOCKS;
        if self.hashes.len() >= SECTION_HASHES || is_index_full {
            self.end_section(output)?;
        }
        self.block_start = self.stream.position();
        Ok(())
    }

    fn end_section(&mut self, output: &mut Output) -> Result<()> {
        if self.index.count() > 0 {
            let index = self.stream.write(output, Kind::Index, &self.index.finish())?;
            let filter = self.stream.write(output, Kind::Filter, &filter::build(&self.hashes))?;
            add_numbers(&mut self.sections, &self.last_key, [index, filter]);
            self.hashes.clear();
            self.last_stem = None;
        }
        Ok(())
    }

    /// It must have been given an entry.
    pub(super) fn finish(mut self, output: &mut Output) -> Result<Run> {
        self.end_block(output)?;
        self.end_section(output)?;
        let sections = self.stream.write(output, Kind::Index, &self.sections.finish())?;
        self.stream.end_piece(output)?;
        for spare in &self.spares {
            self.stream.write(output, Kind::Spare, spare)?;
        }
        Ok(Run {
            id: self.stream.id(),
            age: self.age,
            pieces: self.stream.end_piece(output)?,
            sections,
            dead_bytes: self.dead_bytes,
            has_heavy_entries: self.has_heavy_entries,
            first_key: self.first_key,
            last_key: self.last_key.into(),
            ..Run::default()
        })
    }
}

fn add_numbers(index: &mut BlockBuilder, key: &[u8], numbers: [u64; 2]) {
    index.add(key, Slot::Value(numbers.map(u64::to_le_bytes).as_flattened()));
}
