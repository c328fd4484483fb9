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

pub(crate) const HEADER_BYTES: usize = 9;

const QUERY: u8 = 0x07;
const PREPARE: u8 = 0x09;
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
    /// How much of the body is still to be read.
    pub length: usize,
    /// What a compressed body claims to hold.
    plain_bytes: Option<usize>,
}

impl Header {
    pub(crate) fn read(input: &mut impl Read) -> Result<Header> {
        let mut bytes = [0; HEADER_BYTES];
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
            plain_bytes: None,
        })
    }

    pub(crate) fn has_custom_payload(&self) -> bool {
        self.flags & CUSTOM_PAYLOAD != 0
    }

    /// Whether its body is mostly a statement's text.
    pub(crate) fn is_text(&self) -> bool {
        matches!(self.opcode, QUERY | PREPARE)
    }

    /// Checks the length, and reads the size that a compressed body begins with.
    pub(crate) fn begin_body(&mut self, input: &mut impl Read, limit: usize) -> Result<()> {
        if self.length > limit {
            return violation(format!(
                "a request of {} bytes is larger than the limit of {limit}",
                self.length
            ));
        }
        if self.flags & COMPRESSED == 0 || self.length < 4 || self.version != VERSION {
            return Ok(());
        }
        let mut size = [0; 4];
        input.read_exact(&mut size)?;
        self.length -= size.len();
        self.plain_bytes = Some(u32::from_be_bytes(size) as usize);
        Ok(())
    }

    /// Checks a frame of which `received` more bytes have come, and gives the size of its plain body.
    pub(crate) fn check(
        &self,
        received: usize,
        limit: usize,
        may_be_compressed: bool,
    ) -> Result<usize> {
        if received < self.length {
            return violation("the connection ended inside a frame");
        }
        if self.version != VERSION {
            // Drivers match these words to step down to a version that works.
            return violation(format!(
                "Invalid or unsupported protocol version ({}); the lowest supported version is {VERSION} and the greatest is {VERSION}",
                self.version
            ));
        }
        if self.flags & COMPRESSED == 0 || self.length == 0 && self.plain_bytes.is_none() {
            return Ok(self.length);
        }
        let Some(size) = self.plain_bytes.filter(|_| may_be_compressed) else {
            return violation("the frame is compressed, but STARTUP chose no compression");
        };
        if size > limit.min(self.length * BEST_LZ4_RATIO) {
            return violation(format!(
                "a compressed request claims a false or too large size of {size} bytes"
            ));
        }
        Ok(size)
    }

    /// The body of a frame that has passed [`Self::check`].
    pub(crate) fn unpack(&self, body: Vec<u8>) -> Result<Bytes> {
        let Some(size) = self.plain_bytes else { return Ok(body.into()) };
        let plain = lz4_flex::decompress(&body, size)
            .map_err(|cause| Error::Protocol(format!("bad LZ4 data: {cause}")))?;
        Ok(plain.into())
    }
}

/// Appends a response frame to `out`.
pub(crate) fn write(out: &mut Vec<u8>, stream: i16, opcode: u8, body: &[u8], compress: bool) {
    let packed = (compress && body.len() >= SMALLEST_COMPRESSED)
        .then(|| [&(body.len() as u32).to_be_bytes()[..], &lz4_flex::compress(body)].concat());
    let (flags, body) = packed.as_deref().map_or((0, body), |packed| (COMPRESSED, packed));
    out.reserve(HEADER_BYTES + body.len());
    out.extend([RESPONSE | VERSION, flags]);
    out.extend(stream.to_be_bytes());
    out.push(opcode);
    out.extend((body.len() as u32).to_be_bytes());
    out.extend_from_slice(body);
}
