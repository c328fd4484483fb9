//! The log's unit: one group of commits, kept whole or not at all.
//!
//! ```text
//! frame = marker (8) | checksum (8) | body length (8) | synced through (8) | body
//! body  = last sequence number (8) | record...
//!
//! a write      key length (2) | value length (4; all ones for a delete) | key | value
//! compressed   ff ff | length (4) | length of the records (4) | LZ4 of records that are writes
//! ```
//!
//! The marker is particular to one database and generation, and the checksum covers the frame's
//! offset, so what an earlier use left in the file never passes for a frame.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_64_with_seed};

use super::header::DatabaseId;
use crate::backend::local::Accepted;
use crate::key::MAX_KEY_BYTES;
use crate::{Error, Result};

const HEADER_BYTES: usize = 32;
/// The length of a frame that holds no writes.
pub(super) const BARE_BYTES: usize = HEADER_BYTES + 8;
const RECORD_HEADER_BYTES: usize = 6;
/// No key is this long.
const COMPRESSED: u16 = u16::MAX;
/// A sync of less than this takes as long however short it is, so compression would only delay it.
const COMPRESS_FROM_BYTES: usize = 16 << 10;
/// Writes are gathered into stretches of about this size. A larger value is written from where it lies.
const STRETCH_BYTES: usize = 256 << 10;
const CHECKED_FROM: usize = 16;
const DELETE: u32 = u32::MAX;
/// No database counts this far, and one that began beyond it could run out of numbers.
const HIGHEST_NUMBER: u64 = u64::MAX / 2;

pub(super) type Marker = [u8; 8];

pub(super) fn marker(id: DatabaseId, generation: u64) -> Marker {
    xxh3_64_with_seed(&generation.to_le_bytes(), id.0).to_le_bytes()
}

/// A frame whose header is filled in once its place is known.
pub(super) struct Unsealed {
    /// The header and what follows it. As a rule it is the whole frame.
    pub(super) head: Vec<u8>,
    pub(super) rest: Vec<Bytes>,
    /// The size of its writes, before compression.
    pub(super) written_bytes: usize,
}

/// `None` if the group only locks keys.
pub(super) fn encode(group: &[Arc<Accepted>]) -> Option<Unsealed> {
    let changes = group.iter().flat_map(|commit| &commit.changes);
    let writes = changes.filter_map(|(key, change)| Some((key, change.outcome()?)));
    let sizes = writes
        .clone()
        .map(|(key, value)| RECORD_HEADER_BYTES + key.len() + value.map_or(0, Bytes::len));
    let written_bytes: usize = sizes.sum();
    let mut frame = with_number(group.last().filter(|_| written_bytes > 0)?.sequence);
    frame.written_bytes = written_bytes;
    let (mut stretch, mut is_compressible) =
        (Vec::with_capacity(written_bytes.min(STRETCH_BYTES)), true);
    for (key, value) in writes {
        let large_value = value.filter(|value| value.len() > STRETCH_BYTES);
        if stretch.len() >= STRETCH_BYTES || large_value.is_some() {
            frame.add_writes(&mut stretch, &mut is_compressible);
        }
        stretch.put_u16_le(key.len() as u16);
        stretch.put_u32_le(value.map_or(DELETE, |value| value.len() as u32));
        stretch.put_slice(key);
        match large_value {
            Some(value) => {
                frame.add(&stretch);
                stretch.clear();
                frame.rest.push(value.clone());
            }
            None => stretch.put_slice(value.map_or(&[], |value| value)),
        }
    }
    frame.add_writes(&mut stretch, &mut is_compressible);
    Some(frame)
}

/// A frame that holds one number and no writes.
pub(super) fn with_number(number: u64) -> Unsealed {
    let head = [&[0; HEADER_BYTES][..], &number.to_le_bytes()].concat();
    Unsealed { head, rest: Vec::new(), written_bytes: 0 }
}

impl Unsealed {
    /// Empties `writes`. Once a stretch has not shrunk by a quarter, the frame's others are not tried.
    fn add_writes(&mut self, writes: &mut Vec<u8>, is_compressible: &mut bool) {
        if *is_compressible && writes.len() >= COMPRESS_FROM_BYTES {
            let compressed = lz4_flex::compress_prepend_size(writes);
            *is_compressible = compressed.len() <= writes.len() / 4 * 3;
            if *is_compressible {
                writes.clear();
                writes.put_u16_le(COMPRESSED);
                writes.put_u32_le(compressed.len() as u32);
                writes.put_slice(&compressed);
            }
        }
        self.add(writes);
        writes.clear();
    }

    fn add(&mut self, bytes: &[u8]) {
        if self.rest.is_empty() && self.head.len() < STRETCH_BYTES {
            self.head.extend_from_slice(bytes);
        } else if !bytes.is_empty() {
            self.rest.push(Bytes::copy_from_slice(bytes));
        }
    }

    pub(super) fn len(&self) -> usize {
        self.head.len() + self.rest.iter().map(Bytes::len).sum::<usize>()
    }

    pub(super) fn seal(&mut self, marker: Marker, offset: u64, synced_through: u64) {
        let body_bytes = (self.len() - HEADER_BYTES) as u64;
        let (mut front, checked) = self.head.split_at_mut(CHECKED_FROM);
        let mut fields = &mut checked[..];
        fields.put_u64_le(body_bytes);
        fields.put_u64_le(synced_through);
        let hash = if self.rest.is_empty() {
            xxh3_64(checked)
        } else {
            let mut hasher = Xxh3::new();
            hasher.update(checked);
            self.rest.iter().for_each(|part| hasher.update(part));
            hasher.digest()
        };
        front.put_slice(&marker);
        front.put_u64_le(checksum(hash, marker, offset));
    }
}

fn checksum(hash: u64, marker: Marker, offset: u64) -> u64 {
    hash ^ xxh3_64_with_seed(&marker, offset)
}

pub(super) struct Frame<'a> {
    /// The offset of the next frame.
    pub(super) end: usize,
    /// How much of the log was known to be on the disk when this frame was written.
    pub(super) synced_through: u64,
    pub(super) number: u64,
    writes: &'a [u8],
}

/// Takes a key, and its value unless it was deleted.
type Visit<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>);

impl<'a> Frame<'a> {
    /// The frame at `offset`, if a whole and correct one is there.
    pub(super) fn at(log: &'a [u8], offset: usize, marker: Marker) -> Option<Self> {
        let mut rest = log.get(offset..)?.strip_prefix(&marker)?;
        let stored_checksum = rest.try_get_u64_le().ok()?;
        let body_bytes = usize::try_from(rest.try_get_u64_le().ok()?).ok()?;
        let synced_through = rest.try_get_u64_le().ok()?;
        let mut writes = rest.get(..body_bytes)?;
        let end = offset + HEADER_BYTES + body_bytes;
        let number = writes.try_get_u64_le().ok()?;
        (checksum(xxh3_64(&log[offset + CHECKED_FROM..end]), marker, offset as u64)
            == stored_checksum)
            .then_some(Self { end, synced_through, number, writes })
    }

    pub(super) fn for_each_write(&self, visit: Visit<'_>) -> Result<()> {
        if self.number > HIGHEST_NUMBER {
            return Err(Error::damaged("a log frame has an impossible sequence number"));
        }
        read_records(self.writes, true, visit)
            .ok_or_else(|| Error::damaged("a log frame holds a malformed write"))
    }
}

fn read_records(mut records: &[u8], may_be_compressed: bool, visit: Visit<'_>) -> Option<()> {
    while !records.is_empty() {
        let (key_bytes, value_bytes) =
            (records.try_get_u16_le().ok()?, records.try_get_u32_le().ok()?);
        if key_bytes == COMPRESSED && may_be_compressed {
            let mut compressed = records.split_off(..value_bytes as usize)?;
            // A stretch ends with the write that fills it.
            let length = Some(compressed.try_get_u32_le().ok()? as usize)
                .filter(|&it| it <= 3 * STRETCH_BYTES)?;
            read_records(&lz4_flex::decompress(compressed, length).ok()?, false, visit)?;
            continue;
        }
        let key =
            records.split_off(..usize::from(key_bytes)).filter(|key| key.len() <= MAX_KEY_BYTES)?;
        match value_bytes {
            DELETE => visit(key, None),
            length => visit(key, Some(records.split_off(..length as usize)?)),
        }
    }
    Some(())
}
