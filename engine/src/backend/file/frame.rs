//! The log's unit: one group of commits, kept whole or not at all.
//!
//! ```text
//! frame = marker (8) | checksum (8) | body length (8) | synced through (8) | body
//! body  = last sequence number (8) | stamp | record...
//! stamp = fe ff | the last sequence number of the frame before (8) | time (8)
//!
//! a write      key length (2) | value length (4; all ones for a delete) | key | value
//! a boundary   fd ff | sequence number of the commit that ends here (8)
//! compressed   ff ff | length (4) | length of the records (4) | LZ4 of records that are not compressed
//! ```
//!
//! The last commit ends with the frame. Frames of format 1 have no stamp and no boundaries.
//!
//! The marker is particular to one database and generation, and the checksum covers the frame's
//! offset, so what an earlier use left in the file never passes for a frame.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_64_with_seed};

use super::header::DatabaseId;
use crate::backend::local::Accepted;
use crate::key::MAX_KEY_BYTES;
use crate::{Error, Result, Timestamp};

const HEADER_BYTES: usize = 32;
/// The length of a frame that holds no writes.
pub(super) const BARE_BYTES: usize = HEADER_BYTES + 8;
const RECORD_HEADER_BYTES: usize = 6;
/// No key is this long.
const COMPRESSED: u16 = u16::MAX;
const STAMP: u16 = COMPRESSED - 1;
const BOUNDARY: u16 = COMPRESSED - 2;
const STAMP_BYTES: usize = 18;
const BOUNDARY_BYTES: usize = 10;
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

/// What the commits of one frame share.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Stamp {
    /// The last commit in the log before them. Commits that wrote nothing leave holes in the numbers, so only this
    /// shows that no frame is missing.
    pub(crate) previous: u64,
    /// When they were appended.
    pub(crate) time: Timestamp,
}

fn writes_of(commit: &Accepted) -> impl Iterator<Item = (&[u8], Option<&Bytes>)> {
    commit.changes.iter().filter_map(|(key, change)| Some((&**key, change.outcome()?)))
}

/// `None` if the group only locks keys.
pub(super) fn encode(group: &[Arc<Accepted>], stamp: Stamp) -> Option<Unsealed> {
    let sizes = group
        .iter()
        .flat_map(|commit| writes_of(commit))
        .map(|(key, value)| RECORD_HEADER_BYTES + key.len() + value.map_or(0, Bytes::len));
    let written_bytes: usize = sizes.sum();
    let last = group.last().filter(|_| written_bytes > 0)?.sequence;
    let record_bytes = written_bytes + BOUNDARY_BYTES * (group.len() - 1);
    let mut head =
        Vec::with_capacity(BARE_BYTES + STAMP_BYTES + record_bytes.min(COMPRESS_FROM_BYTES));
    head.put_bytes(0, HEADER_BYTES);
    head.put_u64_le(last);
    head.put_u16_le(STAMP);
    head.put_u64_le(stamp.previous);
    head.put_i64_le(stamp.time.micros());
    let mut frame = Unsealed { head, rest: Vec::new(), written_bytes };
    let (mut stretch, mut is_compressible) =
        (Vec::with_capacity(record_bytes.min(STRETCH_BYTES)), true);
    for commit in group {
        let mut has_written = false;
        for (key, value) in writes_of(commit) {
            has_written = true;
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
        if has_written && commit.sequence != last {
            stretch.put_u16_le(BOUNDARY);
            stretch.put_u64_le(commit.sequence);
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

    pub(super) fn into_body(mut self) -> Bytes {
        self.head.reserve_exact(self.len() - self.head.len());
        self.rest.iter().for_each(|part| self.head.extend_from_slice(part));
        Bytes::from(self.head).slice(HEADER_BYTES..)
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
    pub(super) body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The frame at `offset`, if a whole and correct one is there.
    pub(super) fn at(log: &'a [u8], offset: usize, marker: Marker) -> Option<Self> {
        let mut rest = log.get(offset..)?.strip_prefix(&marker)?;
        let stored_checksum = rest.try_get_u64_le().ok()?;
        let body_bytes = usize::try_from(rest.try_get_u64_le().ok()?).ok()?;
        let synced_through = rest.try_get_u64_le().ok()?;
        let body = rest.get(..body_bytes)?;
        let end = offset + HEADER_BYTES + body_bytes;
        let number = u64::from_le_bytes(*body.first_chunk()?);
        (checksum(xxh3_64(&log[offset + CHECKED_FROM..end]), marker, offset as u64)
            == stored_checksum)
            .then_some(Self { end, synced_through, number, body })
    }
}

/// Takes a key, and its value unless it was deleted.
type Visit<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>);

/// What a frame holds, and what is shipped of it.
pub(crate) struct Body<'a> {
    pub(crate) number: u64,
    pub(crate) stamp: Option<Stamp>,
    records: &'a [u8],
}

impl<'a> Body<'a> {
    pub(crate) fn read(mut records: &'a [u8]) -> Result<Self> {
        let number = records.try_get_u64_le().map_err(|_| malformed())?;
        let mut stamp = None;
        if let Some(rest) = records.strip_prefix(&STAMP.to_le_bytes()) {
            records = rest;
            let previous = records.try_get_u64_le().map_err(|_| malformed())?;
            let time = Timestamp::from_micros(records.try_get_i64_le().map_err(|_| malformed())?);
            stamp = Some(Stamp { previous, time });
        }
        if number > HIGHEST_NUMBER || stamp.is_some_and(|stamp| stamp.previous >= number) {
            return Err(Error::damaged("a log frame has an impossible sequence number"));
        }
        Ok(Self { number, stamp, records })
    }

    pub(crate) fn for_each_write(&self, visit: Visit<'_>) -> Result<()> {
        let mut ended = self.stamp.map_or(self.number, |stamp| stamp.previous);
        self.read_records(self.records, true, &mut ended, visit).ok_or_else(malformed)
    }

    /// `ended` is the last commit whose end has been passed.
    fn read_records(
        &self,
        mut records: &[u8],
        may_be_compressed: bool,
        ended: &mut u64,
        visit: Visit<'_>,
    ) -> Option<()> {
        while !records.is_empty() {
            let key_bytes = records.try_get_u16_le().ok()?;
            if key_bytes == BOUNDARY {
                let commit = records.try_get_u64_le().ok()?;
                *ended = Some(commit).filter(|&it| *ended < it && it < self.number)?;
                continue;
            }
            let value_bytes = records.try_get_u32_le().ok()?;
            if key_bytes == COMPRESSED && may_be_compressed {
                let mut compressed = records.split_off(..value_bytes as usize)?;
                // A stretch ends with the write that fills it.
                let length = Some(compressed.try_get_u32_le().ok()? as usize)
                    .filter(|&it| it <= 3 * STRETCH_BYTES)?;
                let stretch = lz4_flex::decompress(compressed, length).ok()?;
                self.read_records(&stretch, false, ended, visit)?;
                continue;
            }
            let key = records
                .split_off(..usize::from(key_bytes))
                .filter(|key| key.len() <= MAX_KEY_BYTES)?;
            match value_bytes {
                DELETE => visit(key, None),
                length => visit(key, Some(records.split_off(..length as usize)?)),
            }
        }
        Some(())
    }
}

fn malformed() -> Error {
    Error::damaged("a log frame holds a malformed record")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Change;

    const STAMPED: Stamp = Stamp { previous: 4, time: Timestamp::from_micros(77) };

    fn body_of(commits: &[(u64, Change)]) -> Bytes {
        let accepted = |(sequence, change): &(u64, Change)| {
            let key = b"key"[..].into();
            Arc::new(Accepted::for_test(*sequence, vec![(key, change.clone())]))
        };
        encode(&Vec::from_iter(commits.iter().map(accepted)), STAMPED).unwrap().into_body()
    }

    #[test]
    fn a_frame_gives_back_its_stamp_and_its_writes_at_any_size() {
        for length in [0, 100, COMPRESS_FROM_BYTES, STRETCH_BYTES + 1] {
            let value = Bytes::from(vec![7; length]);
            let put = || Change::Put(value.clone());
            let body = body_of(&[(6, put()), (7, Change::Lock), (8, Change::Delete), (9, put())]);
            let (body, mut lengths) = (Body::read(&body).unwrap(), Vec::new());
            body.for_each_write(&mut |_, value| lengths.push(value.map(<[u8]>::len))).unwrap();
            assert_eq!((body.number, body.stamp), (9, Some(STAMPED)));
            assert_eq!(lengths, [Some(length), None, Some(length)]);
        }
    }

    #[test]
    fn a_boundary_follows_each_commit_but_the_last_and_must_be_in_order() {
        let mut body = body_of(&[(6, Change::Delete), (9, Change::Delete)]).to_vec();
        let boundary = 8 + STAMP_BYTES + RECORD_HEADER_BYTES + 3;
        assert_eq!(body[boundary..][..BOUNDARY_BYTES], *b"\xfd\xff\x06\0\0\0\0\0\0\0");
        assert_eq!(body.len(), boundary + BOUNDARY_BYTES + RECORD_HEADER_BYTES + 3);
        for wrong in [4, 9] {
            body[boundary + 2] = wrong;
            assert!(Body::read(&body).unwrap().for_each_write(&mut |_, _| ()).is_err());
        }
    }
}
