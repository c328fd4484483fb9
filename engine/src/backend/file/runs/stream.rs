//! A stream of blocks, written once from start to end and read at any block.
//!
//! ```text
//! block = kind (1) | stored length (4) | length (4) | contents, as zstd if the stored length is the shorter
//! ```
//!
//! Blocks follow each other with no regard for where one piece ends and the next begins.

use bytes::{Buf, BufMut};
use zstd::bulk::Decompressor;

use super::output::Output;
use crate::backend::file::piece::{PAYLOAD_BYTES, Piece, StreamId, Trailer};
use crate::{Error, MAX_VALUE_BYTES, Result};

pub(crate) const HEADER_BYTES: usize = 9;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// The zeros that fill the rest of a piece.
    Padding = 0,
    Entries = 1,
    /// One large value.
    Value = 2,
    Index = 3,
    Filter = 4,
    Manifest = 5,
    /// A second copy of entries, which only salvage reads.
    Spare = 6,
}

impl Kind {
    const ALL: [Self; 7] = [
        Self::Padding,
        Self::Entries,
        Self::Value,
        Self::Index,
        Self::Filter,
        Self::Manifest,
        Self::Spare,
    ];
}

pub(super) struct StreamWriter {
    /// That of the piece being filled.
    trailer: Trailer,
    payload: Vec<u8>,
}

impl StreamWriter {
    pub(super) fn new(stream: StreamId, age: u32) -> Self {
        let trailer = Trailer { stream, number: 0, age, first_block: None };
        Self { trailer, payload: Piece::empty_payload() }
    }

    pub(super) fn id(&self) -> StreamId {
        self.trailer.stream
    }

    pub(super) fn position(&self) -> u64 {
        u64::from(self.trailer.number) * PAYLOAD_BYTES as u64 + self.payload.len() as u64
    }

    /// Returns where the block begins.
    pub(super) fn write(
        &mut self,
        output: &mut Output,
        kind: Kind,
        contents: &[u8],
    ) -> Result<u64> {
        // A reader takes a longer one for damage.
        Error::check_size("block", contents.len(), MAX_VALUE_BYTES)?;
        // A lookup may need an index and a filter of each run, so those are kept quick to load.
        let compressed = match kind {
            Kind::Index | Kind::Filter => None,
            _ => output.compressor.compress(contents),
        };
        let (position, stored) = (self.position(), compressed.as_deref().unwrap_or(contents));
        let mut header = [kind as u8; HEADER_BYTES];
        let mut lengths = &mut header[1..];
        lengths.put_u32_le(stored.len() as u32);
        lengths.put_u32_le(contents.len() as u32);
        self.trailer.first_block.get_or_insert(self.payload.len() as u16);
        self.append(output, &header)?;
        self.append(output, stored)?;
        Ok(position)
    }

    fn append(&mut self, output: &mut Output, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let fitting;
            (fitting, bytes) = bytes.split_at(bytes.len().min(PAYLOAD_BYTES - self.payload.len()));
            self.payload.extend_from_slice(fitting);
            if self.payload.len() == PAYLOAD_BYTES {
                self.end_piece(output)?;
            }
        }
        Ok(())
    }

    /// Pads the piece being filled, if it holds anything, and returns how many the stream has.
    pub(super) fn end_piece(&mut self, output: &mut Output) -> Result<u32> {
        if !self.payload.is_empty() {
            let payload = std::mem::replace(&mut self.payload, Piece::empty_payload());
            output.add(payload, self.trailer)?;
            (self.trailer.number, self.trailer.first_block) = (self.trailer.number + 1, None);
        }
        Ok(self.trailer.number)
    }
}

pub(crate) trait PieceSource {
    /// Calls `visit` with the payload of a piece, or fails.
    fn read(&self, stream: StreamId, number: u32, visit: &mut dyn FnMut(&[u8])) -> Result<()>;
}

pub(crate) struct StoredBlock {
    pub(crate) kind: Kind,
    length: usize,
    stored: Vec<u8>,
}

impl StoredBlock {
    pub(crate) fn read(source: &dyn PieceSource, stream: StreamId, position: u64) -> Result<Self> {
        let piece_bytes = PAYLOAD_BYTES as u64;
        let mut number = u32::try_from(position / piece_bytes).map_err(|_| malformed())?;
        let mut skipped = (position % piece_bytes) as usize;
        let (mut header, mut header_bytes) = ([0; HEADER_BYTES], 0);
        let (mut block, mut stored_bytes) = (Err(()), 0);
        loop {
            source.read(stream, number, &mut |payload| {
                let mut rest = &payload[skipped..];
                if header_bytes < HEADER_BYTES {
                    let taken = rest.len().min(HEADER_BYTES - header_bytes);
                    rest.copy_to_slice(&mut header[header_bytes..][..taken]);
                    header_bytes += taken;
                    // Padding may be shorter than a header, and the last piece has none after it.
                    if header[0] == Kind::Padding as u8 {
                        (header, header_bytes) = ([0; _], HEADER_BYTES);
                    }
                    if header_bytes == HEADER_BYTES {
                        block = Self::after(&header, &mut stored_bytes).ok_or(());
                    }
                }
                if let Ok(Self { stored, .. }) = &mut block {
                    stored.extend_from_slice(&rest[..rest.len().min(stored_bytes - stored.len())]);
                }
            })?;
            match block {
                Ok(block) if block.stored.len() == stored_bytes => return Ok(block),
                Err(()) if header_bytes == HEADER_BYTES => return Err(malformed()),
                _ => (number, skipped) = (number.checked_add(1).ok_or_else(malformed)?, 0),
            }
        }
    }

    /// A block with room for what `header` announces.
    fn after(mut header: &[u8], stored_bytes: &mut usize) -> Option<Self> {
        let kind = *Kind::ALL.get(usize::from(header.get_u8()))?;
        *stored_bytes = header.get_u32_le() as usize;
        let length = header.get_u32_le() as usize;
        (*stored_bytes <= length && length <= MAX_VALUE_BYTES).then(|| Self {
            kind,
            length,
            stored: Vec::with_capacity(*stored_bytes),
        })
    }

    /// How much of the stream it takes.
    pub(crate) fn stream_bytes(&self) -> u64 {
        (HEADER_BYTES + self.stored.len()) as u64
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.stored.len() < self.length
    }

    /// The decompressor is made when it is first needed.
    pub(crate) fn into_contents(self, zstd: &mut Option<Decompressor<'static>>) -> Result<Vec<u8>> {
        if !self.is_compressed() {
            return Ok(self.stored);
        }
        let mut contents = Vec::with_capacity(self.length);
        match zstd.get_or_insert_default().decompress_to_buffer(&self.stored, &mut contents) {
            Ok(length) if length == self.length => Ok(contents),
            _ => Err(malformed()),
        }
    }
}

pub(crate) fn malformed() -> Error {
    Error::damaged("a block of the file is malformed")
}
