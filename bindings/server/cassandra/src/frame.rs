//! Frames: `version, flags, stream (2), opcode, length (4), body`.

use std::io::Read;

use bytes::Bytes;

use crate::error::{Error, Result, violation};

pub(crate) const VERSION: u8 = 4;
pub(crate) const EVENT_STREAM: i16 = -1;
/// The largest request, before or after decompression.
pub(crate) const MAX_BODY_BYTES: usize = 64 << 20;
/// The largest request from a client that has not logged in.
pub(crate) const MAX_GREETING_BYTES: usize = 64 << 10;

const RESPONSE: u8 = 0x80;
const COMPRESSED: u8 = 0x01;
const CUSTOM_PAYLOAD: u8 = 0x04;
/// Smaller replies gain nothing from compression, which is chosen frame by frame.
const SMALLEST_COMPRESSED: usize = 512;
/// LZ4 cannot shrink anything more than this.
const BEST_LZ4_RATIO: usize = 255;

pub(crate) struct Header {
    version: u8,
    flags: u8,
    pub stream: i16,
    pub opcode: u8,
    length: usize,
}

impl Header {
    pub(crate) fn read(input: &mut impl Read) -> Result<Header> {
        let mut bytes = [0; 9];
        input.read_exact(&mut bytes[..2])?;
        // Versions 1 and 2 had one byte for the stream.
        input.read_exact(if bytes[0] < 3 { &mut bytes[3..] } else { &mut bytes[2..] })?;
        let [version, flags, high, low, opcode, length @ ..] = bytes;
        Ok(Header {
            version,
            flags,
            // Cassandra 3 refuses a newer version on stream 0, and gocql steps down on no other.
            stream: if version > VERSION { 0 } else { i16::from_be_bytes([high, low]) },
            opcode,
            length: u32::from_be_bytes(length) as usize,
        })
    }

    pub(crate) fn has_custom_payload(&self) -> bool {
        self.flags & CUSTOM_PAYLOAD != 0
    }

    /// Reads the body. Memory grows with the bytes that arrive, not with the length claimed.
    pub(crate) fn body(
        &self,
        input: &mut impl Read,
        limit: usize,
        may_be_compressed: bool,
    ) -> Result<Bytes> {
        if self.length > limit {
            return violation(format!(
                "a request of {} bytes is larger than the limit of {limit}",
                self.length
            ));
        }
        let mut body = Vec::with_capacity(self.length.min(MAX_GREETING_BYTES));
        if input.take(self.length as u64).read_to_end(&mut body)? < self.length {
            return violation("the connection ended inside a frame");
        }
        if self.version != VERSION {
            // Drivers match these words to step down to a version that works.
            return violation(format!(
                "Invalid or unsupported protocol version ({}); the lowest supported version is {VERSION} and the greatest is {VERSION}",
                self.version
            ));
        }
        if self.flags & COMPRESSED == 0 || body.is_empty() {
            return Ok(body.into());
        }
        let Some((size, block)) = body.split_first_chunk().filter(|_| may_be_compressed) else {
            return violation("the frame is compressed, but STARTUP chose no compression");
        };
        let size = u32::from_be_bytes(*size) as usize;
        if size > limit.min(block.len() * BEST_LZ4_RATIO) {
            return violation(format!(
                "a compressed request claims a false or too large size of {size} bytes"
            ));
        }
        let plain = lz4_flex::decompress(block, size)
            .map_err(|cause| Error::Protocol(format!("bad LZ4 data: {cause}")))?;
        Ok(plain.into())
    }
}

/// Appends a response frame to `out`.
pub(crate) fn write(out: &mut Vec<u8>, stream: i16, opcode: u8, body: &[u8], compress: bool) {
    let packed = (compress && body.len() >= SMALLEST_COMPRESSED)
        .then(|| [&(body.len() as u32).to_be_bytes()[..], &lz4_flex::compress(body)].concat());
    let (flags, body) = packed.as_deref().map_or((0, body), |packed| (COMPRESSED, packed));
    out.extend([RESPONSE | VERSION, flags]);
    out.extend(stream.to_be_bytes());
    out.push(opcode);
    out.extend((body.len() as u32).to_be_bytes());
    out.extend_from_slice(body);
}
