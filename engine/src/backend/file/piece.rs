//! A piece of a stream: the one kind of value that redb holds.
//!
//! ```text
//! piece = payload | stream id (8) | number (4) | age (4) | first block (2) | checksum (4)
//! ```
//!
//! A piece fills one of redb's pages exactly, so its trailer ends the page. That lets `salvage` and `holes` tell what
//! a page holds by looking at it, with no knowledge of redb's trees.

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::header::DatabaseId;
use super::pages::layout::PAGE_BYTES;

/// What a leaf with one row spends on its header, the value's end and the key.
const LEAF_BYTES: usize = 20;
const TRAILER_BYTES: usize = 22;
const PIECE_BYTES: usize = PAGE_BYTES - LEAF_BYTES;
pub(super) const PAYLOAD_BYTES: usize = PIECE_BYTES - TRAILER_BYTES;
const NO_BLOCK: u16 = u16::MAX;

/// Chosen at random, so that no piece left by a crash or a deletion can pass for one of a later stream.
pub(super) type StreamId = u64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Trailer {
    pub(super) stream: StreamId,
    /// Its place in the stream, from 0.
    pub(super) number: u32,
    /// Its run's age, by which salvage orders the runs if the manifest is gone.
    pub(super) age: u32,
    /// Where in the payload the first block begins, if one does. Salvage goes on from there after a lost piece.
    pub(super) first_block: Option<u16>,
}

pub(super) struct Piece {
    pub(super) trailer: Trailer,
    pub(super) bytes: Vec<u8>,
}

impl Piece {
    pub(super) fn empty_payload() -> Vec<u8> {
        Vec::with_capacity(PIECE_BYTES)
    }

    /// A short payload is padded with zeros.
    pub(super) fn seal(mut bytes: Vec<u8>, trailer: Trailer, database: DatabaseId) -> Self {
        bytes.resize(PAYLOAD_BYTES, 0);
        bytes.put_u64_le(trailer.stream);
        bytes.put_u32_le(trailer.number);
        bytes.put_u32_le(trailer.age);
        bytes.put_u16_le(trailer.first_block.unwrap_or(NO_BLOCK));
        bytes.put_slice(&checksum(&bytes, database));
        Self { trailer, bytes }
    }
}

/// Splits a piece whose page has passed its own checksum.
pub(super) fn split(piece: &[u8]) -> Option<(&[u8], Trailer)> {
    let (payload, mut fields) = piece.split_at_checked(PAYLOAD_BYTES)?;
    let trailer = Trailer {
        stream: fields.try_get_u64_le().ok()?,
        number: fields.try_get_u32_le().ok()?,
        age: fields.try_get_u32_le().ok()?,
        first_block: Some(fields.try_get_u16_le().ok()?).filter(|&place| place != NO_BLOCK),
    };
    Some((payload, trailer))
}

/// The piece of `database` that an unchecked page holds, if it holds a whole one.
pub(super) fn in_page(page: &[u8], database: DatabaseId) -> Option<(&[u8], Trailer)> {
    let piece = page.get(LEAF_BYTES..)?;
    let (checked, found) = piece.split_last_chunk()?;
    split(piece).filter(|_| *found == checksum(checked, database))
}

fn checksum(checked: &[u8], database: DatabaseId) -> [u8; 4] {
    (xxh3_64_with_seed(checked, database.0) as u32).to_le_bytes()
}
