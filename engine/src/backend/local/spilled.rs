//! An overlay that only old snapshots still read, moved out of memory into a temporary file.
//!
//! The file is a run of blocks, each a MessagePack list of keys and their versions. Only each block's first key
//! and place stay in memory.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Bytes;

use crate::backend::SharedKey;
use crate::backend::layered::{Page, Shadow, take_page};
use crate::{Direction, Error, KeyRange, Result};

const BLOCK_BYTES: usize = 16 << 10;

/// A key, and the commits that wrote it with what they wrote, oldest first.
pub(super) type Entry = (Bytes, Vec<(u64, Option<Bytes>)>);

pub(super) struct Spilled {
    file: File,
    blocks: Vec<(SharedKey, Range<u64>)>,
}

impl Spilled {
    /// `entries` come in key order.
    pub(super) fn write(entries: impl Iterator<Item = Entry>) -> io::Result<Self> {
        let (mut file, mut blocks, mut end) = (tempfile::tempfile()?, Vec::new(), 0);
        let mut entries = entries.peekable();
        while let Some((first_key, _)) = entries.peek() {
            let (first_key, mut block, mut bytes) = (SharedKey::from(&**first_key), Vec::new(), 0);
            while let Some((key, versions)) = entries.next_if(|_| bytes < BLOCK_BYTES) {
                let values = versions.iter().filter_map(|(_, value)| value.as_ref());
                bytes += key.len() + values.map(Bytes::len).sum::<usize>();
                block.push((key, versions));
            }
            let encoded = rmp_serde::to_vec(&block).map_err(io::Error::other)?;
            file.write_all(&encoded)?;
            blocks.push((first_key, end..end + encoded.len() as u64));
            end += encoded.len() as u64;
        }
        Ok(Self { file, blocks })
    }

    /// What a snapshot sees of one block.
    fn read(&self, place: &Range<u64>, snapshot: u64) -> Result<Vec<Shadow>> {
        let mut encoded = vec![0; (place.end - place.start) as usize];
        let read = self.file.read_exact_at(&mut encoded, place.start);
        read.map_err(|cause| Error::io(&std::env::temp_dir(), cause))?;
        let block: Vec<Entry> = rmp_serde::from_slice(&encoded).map_err(Error::damaged)?;
        let seen = |(key, versions): Entry| {
            let (_, value) = versions.into_iter().rfind(|(sequence, _)| *sequence <= snapshot)?;
            Some((SharedKey::from(&*key), value))
        };
        Ok(block.into_iter().filter_map(seen).collect())
    }

    pub(super) fn get(&self, key: &[u8], snapshot: u64) -> Result<Option<Option<Bytes>>> {
        let reached = self.blocks.partition_point(|(first_key, _)| **first_key <= *key);
        let Some((_, place)) = self.blocks[..reached].last() else { return Ok(None) };
        let mut shadows = self.read(place, snapshot)?.into_iter();
        Ok(shadows.find(|(found, _)| **found == *key).map(|(_, value)| value))
    }

    /// The changes in the first block that has any in `range`.
    pub(super) fn page(
        &self,
        range: &KeyRange,
        direction: Direction,
        snapshot: u64,
    ) -> Result<Page> {
        let start = self.blocks.partition_point(|(first_key, _)| **first_key <= *range.start());
        let end = self.blocks.partition_point(|(first_key, _)| **first_key < *range.end());
        let mut blocks = self.blocks.get(start.saturating_sub(1)..end).unwrap_or_default().iter();
        while let Some((_, place)) = direction.next_of(&mut blocks) {
            let shadows = self.read(place, snapshot)?.into_iter();
            let in_range = |shadow: Shadow| range.contains(&shadow.0).then_some(shadow);
            let page = take_page(shadows, direction, usize::MAX, in_range);
            if !page.shadows.is_empty() {
                return Ok(Page { is_last: page.is_last && blocks.len() == 0, ..page });
            }
        }
        Ok(Page::of(std::iter::empty(), 1))
    }
}
