//! The first page of the file. It is read before anything is written, so a file that is foreign or
//! too new is refused untouched.
//!
//! ```text
//! magic (8) | format version (4) | database id (8) | complete (1) | checksum (8)
//! ```
//!
//! It changes only while the file is created or migrated, and a write that fails may leave any part of it. So a new
//! file first gets a length that no database has, by which half of a first header is known.

use std::path::Path;

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64;

use super::disk::DiskFile;
use super::pages::layout::FIRST_GROUP_OFFSET;
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"Trefoil\0";
const FORMAT_VERSION: u32 = 2;
const ENCODED_BYTES: usize = 29;

/// Chosen at random, to tie a log to its file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct DatabaseId(pub(super) u64);

#[derive(Clone, Copy)]
pub(super) struct Header {
    version: u32,
    pub(super) id: DatabaseId,
    /// False while the file is being created. Such a file holds no commit, and is created afresh.
    pub(super) complete: bool,
}

impl Header {
    pub(super) fn complete(id: DatabaseId) -> Self {
        Self { version: FORMAT_VERSION, id, complete: true }
    }

    /// `None` for an empty file.
    pub(super) fn read(file: &dyn DiskFile, path: &Path) -> Result<Option<Self>> {
        let size = file.size().map_err(|cause| Error::io(path, cause))?;
        if size == 0 {
            return Ok(None);
        }
        let mut encoded = [0; ENCODED_BYTES];
        let present = size.min(ENCODED_BYTES as u64) as usize;
        file.read(0, &mut encoded[..present]).map_err(|cause| Error::io(path, cause))?;
        if size == FIRST_GROUP_OFFSET && is_blank(file).map_err(|cause| Error::io(path, cause))? {
            return Ok(Some(Self { complete: false, ..Self::complete(DatabaseId(0)) }));
        }
        let Some(mut fields) = encoded.strip_prefix(MAGIC) else {
            return Err(Error::ForeignFile { path: path.to_owned() });
        };
        let found = fields.get_u32_le();
        if found > FORMAT_VERSION {
            return Err(Error::NewerFormat {
                path: path.to_owned(),
                found,
                supported: FORMAT_VERSION,
            });
        }
        let header = Self {
            version: found,
            id: DatabaseId(fields.get_u64_le()),
            complete: fields.get_u8() == 1,
        };
        if header.encode() != encoded && !header.was_being_written(&encoded) {
            return Err(Error::damaged(format!(
                "the header of {} fails its checksum",
                path.display()
            )));
        }
        Ok(Some(header))
    }

    /// Empties `file`, and marks it as being created.
    pub(super) fn begin(file: &dyn DiskFile, id: DatabaseId) -> std::io::Result<()> {
        file.resize(0)?;
        file.resize(FIRST_GROUP_OFFSET)?;
        file.sync()?;
        Self { complete: false, ..Self::complete(id) }.write(file)
    }

    /// Whether `encoded` begins as this header, and ends as one that it replaces: an incomplete or an older one.
    fn was_being_written(&self, encoded: &[u8]) -> bool {
        let written =
            encoded.iter().zip(self.encode()).take_while(|(found, new)| *found == new).count();
        let replaced = [
            Self { complete: false, ..*self },
            Self { version: self.version.wrapping_sub(1), ..*self },
        ];
        self.complete && replaced.iter().any(|old| encoded[written..] == old.encode()[written..])
    }

    pub(super) fn write(&self, file: &dyn DiskFile) -> std::io::Result<()> {
        file.write(0, &self.encode())?;
        file.sync()
    }

    fn encode(&self) -> Vec<u8> {
        let mut encoded = MAGIC.to_vec();
        encoded.put_u32_le(self.version);
        encoded.put_u64_le(self.id.0);
        encoded.put_u8(self.complete.into());
        encoded.put_u64_le(xxh3_64(&encoded));
        encoded
    }
}

/// Whether a new file holds at most the beginning of a header, and zeros.
fn is_blank(file: &dyn DiskFile) -> std::io::Result<bool> {
    let mut contents = vec![0; FIRST_GROUP_OFFSET as usize];
    file.read(0, &mut contents)?;
    let written = contents.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    Ok(written <= ENCODED_BYTES && MAGIC.starts_with(&contents[..written.min(MAGIC.len())]))
}
