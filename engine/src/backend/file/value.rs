//! How a value is stored in the tree: `payload | codec (1)`.

use std::borrow::Cow;

use crate::{Error, Result, key};

const PLAIN: u8 = 0;
const LZ4: u8 = 1;

/// Smaller values share a page with their neighbours, and are quicker to read in place.
const COMPRESS_FROM_BYTES: usize = 2048;

pub(super) fn encode(value: &[u8], stored: &mut Vec<u8>) {
    stored.clear();
    let compressed =
        (value.len() >= COMPRESS_FROM_BYTES).then(|| lz4_flex::compress_prepend_size(value));
    let (payload, codec) = match &compressed {
        Some(compressed) if compressed.len() <= value.len() / 4 * 3 => (&compressed[..], LZ4),
        _ => (value, PLAIN),
    };
    stored.extend_from_slice(payload);
    stored.push(codec);
}

/// The value, if it can be read where it lies.
#[inline]
pub(super) fn in_place(stored: &[u8]) -> Option<&[u8]> {
    stored.strip_suffix(&[PLAIN])
}

pub(super) fn decode<'a>(key: &[u8], stored: &'a [u8]) -> Result<Cow<'a, [u8]>> {
    let decoded = match stored.split_last() {
        Some((&PLAIN, payload)) => Some(payload.into()),
        Some((&LZ4, payload)) => lz4_flex::decompress_size_prepended(payload).ok().map(Cow::Owned),
        _ => None,
    };
    decoded.ok_or_else(|| {
        Error::damaged(format!("the value of {} cannot be decoded", key::describe(key)))
    })
}
