//! How entries are packed into the tree's rows.
//!
//! redb spends more on stepping to a row than a reader spends on a small entry. So small neighbours
//! share one row, under the last of their keys, and the row that may hold a key is the first at or after it.
//!
//! ```text
//! one entry    0 | value
//! compressed   1 | LZ4 of the value
//! several      2 | count (1) | end of each key and of each value (2 each) | key | value | key | value ...
//! ```

use bytes::BufMut;

use crate::{Error, Result, key};

const PLAIN: u8 = 0;
const LZ4: u8 = 1;
const SEVERAL: u8 = 2;

/// Four such rows fill a page. Larger ones would leave more of it empty.
const SHARED_ROW_BYTES: usize = 980;
const BYTES_FOR_ENDS: usize = 4;
const MOST_IN_A_ROW: usize = u8::MAX as usize;
/// Smaller values are quicker to read in place.
const COMPRESS_FROM_BYTES: usize = 2048;

pub(super) type Entry<'a> = (&'a [u8], &'a [u8]);

fn size_in_shared_row((key, value): &Entry<'_>) -> usize {
    BYTES_FOR_ENDS + key.len() + value.len()
}

fn is_small(entry: &Entry<'_>) -> bool {
    size_in_shared_row(entry) <= SHARED_ROW_BYTES / 2
}

/// Turns entries, in key order, into rows.
pub(super) fn pack<'a>(entries: &[Entry<'a>]) -> Vec<(&'a [u8], Vec<u8>)> {
    let mut rows = Vec::new();
    for mut run in entries.chunk_by(|a, b| is_small(a) && is_small(b)) {
        let mut run_bytes: usize = run.iter().map(size_in_shared_row).sum();
        while !run.is_empty() {
            // A row that has just overflowed splits evenly, so that both halves have room.
            let room = if run_bytes > SHARED_ROW_BYTES && run_bytes < SHARED_ROW_BYTES * 3 / 2 {
                run_bytes / 2
            } else {
                SHARED_ROW_BYTES
            };
            let sizes = run.iter().take(MOST_IN_A_ROW).scan(0, |sum, entry| {
                *sum += size_in_shared_row(entry);
                Some(*sum)
            });
            let (row, rest) = run.split_at(sizes.take_while(|&sum| sum <= room).count().max(1));
            run_bytes -= row.iter().map(size_in_shared_row).sum::<usize>();
            rows.push((row[row.len() - 1].0, encode(row)));
            run = rest;
        }
    }
    rows
}

fn encode(entries: &[Entry<'_>]) -> Vec<u8> {
    if let [(_, value)] = entries {
        let compressed =
            (value.len() >= COMPRESS_FROM_BYTES).then(|| lz4_flex::compress_prepend_size(value));
        return match compressed.filter(|compressed| compressed.len() <= value.len() / 4 * 3) {
            Some(compressed) => [&[LZ4], &compressed[..]].concat(),
            None => [&[PLAIN], *value].concat(),
        };
    }
    let mut row = Vec::with_capacity(2 + SHARED_ROW_BYTES);
    row.extend([SEVERAL, entries.len() as u8]);
    let parts = entries.iter().flat_map(|&(key, value)| [key, value]);
    let mut end = row.len() + BYTES_FOR_ENDS * entries.len();
    for part in parts.clone() {
        end += part.len();
        row.put_u16_le(end as u16);
    }
    parts.for_each(|part| row.extend_from_slice(part));
    row
}

/// Whether new neighbours should be packed together with what this row holds.
pub(super) fn can_share(key: &[u8], stored: &[u8]) -> bool {
    match stored.split_first() {
        Some((&PLAIN, value)) => is_small(&(key, value)),
        Some((&tag, _)) => tag == SEVERAL,
        None => false,
    }
}

/// The value of `wanted`, given the first row at or after it.
pub(super) fn find(wanted: &[u8], key: &[u8], stored: &[u8]) -> Result<Option<Vec<u8>>> {
    match stored.split_first() {
        Some((&SEVERAL, _)) => {
            let (found, value) = nth(stored, position(stored, wanted));
            Ok((found == wanted).then(|| value.to_vec()))
        }
        _ if key != wanted => Ok(None),
        Some((&PLAIN, value)) => Ok(Some(value.to_vec())),
        _ => decompress(key, stored).map(Some),
    }
}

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

/// How many of the entries come before `key`.
fn position(several: &[u8], key: &[u8]) -> usize {
    let (mut low, mut high) = (0, count(several));
    while low < high {
        let middle = low.midpoint(high);
        if nth(several, middle).0 < key { low = middle + 1 } else { high = middle }
    }
    low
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
    /// A row that [`can_share`], and so is not compressed.
    pub(super) fn shared(key: &[u8], stored: &[u8]) -> Self {
        match stored.split_first() {
            Some((&PLAIN, value)) => {
                Self { bytes: value.to_vec(), is_single: true, only_key: key.to_vec() }
            }
            _ => Self { bytes: stored.to_vec(), ..Self::default() },
        }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        (0..self.len()).map(|index| self.entry(index))
    }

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

    /// How many of its entries come before `key`.
    pub(super) fn position(&self, key: &[u8]) -> usize {
        if self.is_single { usize::from(*self.only_key < *key) } else { position(&self.bytes, key) }
    }
}
