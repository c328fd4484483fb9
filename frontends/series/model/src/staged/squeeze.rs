//! Compression of the parts of a queue entry. Every byte of one is written to the log, and a fleet's are mostly
//! names and headers, which zstd leaves half the size that LZ4 does.
//!
//! ```text
//! the length when expanded, or 0 if it is not compressed | length | bytes
//! ```

use crate::encoding::{Damaged, Reader, Writer};

const LEVEL: i32 = 1;
/// Fewer bytes are not worth the compressor's tables.
const LEAST_BYTES: usize = 4 << 10;
/// What would shrink by more is left as it is, so that a damaged length cannot ask for all the memory.
const MAX_RATIO: usize = 4096;

pub(super) fn store(out: &mut Vec<u8>, plain: &[u8]) {
    out.put_count(0);
    out.put_bytes(plain);
}

pub(super) fn squeeze(out: &mut Vec<u8>, plain: &[u8]) {
    let compress = || zstd::bulk::compress(plain, LEVEL).ok();
    let is_useful = |bytes: &Vec<u8>| (plain.len() / MAX_RATIO..plain.len()).contains(&bytes.len());
    match (plain.len() >= LEAST_BYTES).then(compress).flatten().filter(is_useful) {
        Some(compressed) => {
            out.put_count(plain.len());
            out.put_bytes(&compressed);
        }
        None => store(out, plain),
    }
}

pub(super) fn expand(reader: &mut Reader) -> Result<Vec<u8>, Damaged> {
    const BAD: Damaged = Damaged("a queue entry does not decompress");
    match (reader.count()?, reader.bytes()?) {
        (0, plain) => Ok(plain.to_vec()),
        (length, bytes) if length / MAX_RATIO > bytes.len() => Err(BAD),
        (length, bytes) => {
            let plain = zstd::bulk::decompress(bytes, length);
            plain.ok().filter(|plain| plain.len() == length).ok_or(BAD)
        }
    }
}
