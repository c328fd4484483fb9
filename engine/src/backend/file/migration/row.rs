//! A row of format 1. Small neighbours share one, under the last of their keys.
//!
//! ```text
//! one entry    0 | value
//! compressed   1 | LZ4 of the value
//! several      2 | count (1) | end of each key and of each value (2 each) | key | value | key | value ...
//! ```

use crate::{Error, Result, key};

const PLAIN: u8 = 0;
const LZ4: u8 = 1;
const SEVERAL: u8 = 2;

const BYTES_FOR_ENDS: usize = 4;

type Entry<'a> = (&'a [u8], &'a [u8]);

fn decompress(key: &[u8], stored: &[u8]) -> Result<Vec<u8>> {
    let compressed = stored.strip_prefix(&[LZ4]);
    compressed
        .and_then(|compressed| lz4_flex::decompress_size_prepended(compressed).ok())
        .ok_or_else(|| {
            Error::damaged(format!("the value of {} cannot be decoded", key::describe(key)))
        })
}

fn count(several: &[u8]) -> usize {
    several.get(1).map_or(0, |&count| count.into())
}

/// Past the last entry, the key is empty.
#[inline]
fn nth(several: &[u8], index: usize) -> Entry<'_> {
    let ends =
        several.get(2..2 + BYTES_FOR_ENDS * count(several)).unwrap_or_default().as_chunks().0;
    let end = |part: usize| ends.get(part).map_or(0, |&end| usize::from(u16::from_le_bytes(end)));
    let start = if index == 0 { 2 + 2 * ends.len() } else { end(2 * index - 1) };
    let (key_end, value_end) = (end(2 * index), end(2 * index + 1));
    (
        several.get(start..key_end).unwrap_or_default(),
        several.get(key_end..value_end).unwrap_or_default(),
    )
}

/// A copy of one row, ready to be read. Loading the next reuses its memory.
#[derive(Default)]
pub(super) struct Row {
    /// A row of several as it is stored, or else a value.
    bytes: Vec<u8>,
    is_single: bool,
    only_key: Vec<u8>,
}

impl Row {
    pub(super) fn load(&mut self, key: &[u8], stored: &[u8]) -> Result<()> {
        match stored.split_first() {
            Some((&SEVERAL, _)) => stored.clone_into(&mut self.bytes),
            Some((&PLAIN, value)) => value.clone_into(&mut self.bytes),
            _ => self.bytes = decompress(key, stored)?,
        }
        self.is_single = stored.first() != Some(&SEVERAL);
        if self.is_single {
            key.clone_into(&mut self.only_key);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        if self.is_single { 1 } else { count(&self.bytes) }
    }

    #[inline]
    pub(super) fn entry(&self, index: usize) -> Entry<'_> {
        if self.is_single { (&self.only_key, &self.bytes) } else { nth(&self.bytes, index) }
    }
}
