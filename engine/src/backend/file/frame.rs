//! The log's unit: one group of commits, kept whole or not at all.
//!
//! ```text
//! frame = marker (8) | checksum (8) | body length (8) | synced through (8) | body
//! body  = last sequence number (8) | write...
//! write = key length (2) | value length (4; all ones for a delete) | key | value
//! ```
//!
//! The marker is particular to one database and generation, and the checksum covers the frame's
//! offset, so what an earlier use left in the file never passes for a frame.

use std::sync::Arc;

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::header::DatabaseId;
use crate::backend::local::Accepted;
use crate::{Error, Result};

const HEADER_BYTES: usize = 32;
/// The length of a frame that holds no writes.
pub(super) const BARE_BYTES: usize = HEADER_BYTES + 8;
const CHECKED_FROM: usize = 16;
const DELETE: u32 = u32::MAX;
/// No database counts this far, and one that began beyond it could run out of numbers.
const HIGHEST_NUMBER: u64 = u64::MAX / 2;

pub(super) type Marker = [u8; 8];

pub(super) fn marker(id: DatabaseId, generation: u64) -> Marker {
    xxh3_64_with_seed(&generation.to_le_bytes(), id.0).to_le_bytes()
}

/// A frame with room for its header, or `None` if the group only locks keys.
pub(super) fn encode(group: &[Arc<Accepted>]) -> Option<Vec<u8>> {
    let changes = group.iter().flat_map(|commit| &commit.changes);
    let writes = changes.filter_map(|(key, change)| Some((key, change.outcome()?)));
    let size: usize = writes
        .clone()
        .map(|(key, value)| 6 + key.len() + value.map_or(0, |value| value.len()))
        .sum();
    let mut frame = with_number(group.last().filter(|_| size > 0)?.sequence);
    frame.reserve_exact(size);
    for (key, value) in writes {
        frame.put_u16_le(key.len() as u16);
        frame.put_u32_le(value.map_or(DELETE, |value| value.len() as u32));
        frame.put_slice(key);
        frame.put_slice(value.map_or(&[], |value| value));
    }
    Some(frame)
}

/// A frame that holds one number and no writes.
pub(super) fn with_number(number: u64) -> Vec<u8> {
    [&[0; HEADER_BYTES][..], &number.to_le_bytes()].concat()
}

/// Fills in the header, once the frame's place is known.
pub(super) fn seal(frame: &mut [u8], marker: Marker, offset: u64, synced_through: u64) {
    let body_bytes = (frame.len() - HEADER_BYTES) as u64;
    let (front, checked) = frame.split_at_mut(CHECKED_FROM);
    let mut fields = &mut checked[..];
    fields.put_u64_le(body_bytes);
    fields.put_u64_le(synced_through);
    let mut fields = front;
    fields.put_slice(&marker);
    fields.put_u64_le(checksum(checked, marker, offset));
}

fn checksum(checked: &[u8], marker: Marker, offset: u64) -> u64 {
    xxh3_64(checked) ^ xxh3_64_with_seed(&marker, offset)
}

pub(super) struct Frame<'a> {
    /// The offset of the next frame.
    pub(super) end: usize,
    /// How much of the log was known to be on the disk when this frame was written.
    pub(super) synced_through: u64,
    pub(super) number: u64,
    writes: &'a [u8],
}

/// A key, and its value unless it was deleted.
type Write<'a> = (&'a [u8], Option<&'a [u8]>);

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
        (checksum(&log[offset + CHECKED_FROM..end], marker, offset as u64) == stored_checksum)
            .then_some(Self { end, synced_through, number, writes })
    }

    pub(super) fn next_write(&mut self) -> Result<Option<Write<'a>>> {
        if self.number > HIGHEST_NUMBER {
            return Err(Error::damaged("a log frame has an impossible sequence number"));
        }
        if self.writes.is_empty() {
            return Ok(None);
        }
        self.take_write()
            .map(Some)
            .ok_or_else(|| Error::damaged("a log frame holds a malformed write"))
    }

    fn take_write(&mut self) -> Option<Write<'a>> {
        let key_bytes = self.writes.try_get_u16_le().ok()?;
        let value_bytes = self.writes.try_get_u32_le().ok()?;
        let key = self.writes.split_off(..usize::from(key_bytes))?;
        match value_bytes {
            DELETE => Some((key, None)),
            length => Some((key, Some(self.writes.split_off(..length as usize)?))),
        }
    }
}
