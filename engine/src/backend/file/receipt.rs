//! The main file's note of how much of the log is safely on the disk.
//!
//! ```text
//! generation (8) | synced length (8) | checksum (8)
//! ```
//!
//! A log that has lost its end looks just like one that a crash cut off, so only something outside it can
//! tell. The receipt is written after each sync of the log and is not synced itself: a power cut can leave an
//! older one, which says less, but never one that says too much.

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::disk::DiskFile;
use super::header::DatabaseId;

/// The sector after the header's.
const OFFSET: u64 = 512;
const ENCODED_BYTES: usize = 24;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Receipt {
    pub(super) generation: u64,
    pub(super) length: u64,
}

impl Receipt {
    /// `None` if the file has none that is whole and its own.
    pub(super) fn read(file: &dyn DiskFile, id: DatabaseId) -> std::io::Result<Option<Self>> {
        let mut encoded = [0; ENCODED_BYTES];
        match file.read(OFFSET, &mut encoded) {
            Err(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => return Ok(None),
            outcome => outcome?,
        }
        let mut fields = &encoded[..];
        let receipt = Self { generation: fields.get_u64_le(), length: fields.get_u64_le() };
        Ok((receipt.encode(id) == encoded).then_some(receipt))
    }

    pub(super) fn write(self, file: &dyn DiskFile, id: DatabaseId) -> std::io::Result<()> {
        file.write(OFFSET, &self.encode(id))
    }

    /// How long `receipt` says that a generation is, at least.
    pub(super) fn length_of(receipt: Option<Self>, generation: u64) -> u64 {
        receipt.filter(|it| it.generation == generation).map_or(0, |it| it.length)
    }

    fn encode(self, id: DatabaseId) -> Vec<u8> {
        let mut encoded = Vec::with_capacity(ENCODED_BYTES);
        encoded.put_u64_le(self.generation);
        encoded.put_u64_le(self.length);
        encoded.put_u64_le(xxh3_64_with_seed(&encoded, id.0));
        encoded
    }
}
