//! redb's header, which says where its tree begins, and is the one thing overwritten in place.
//!
//! ```text
//! database id (8) | length as redb sees it (8) | length of the file (8) | redb's header (472) | manifest (8)
//! | checksum (8)
//! ```
//!
//! It is stored twice, with a sync between the two, so a crash tears at most one copy, and either
//! serves if the other is damaged.

use std::io;
use std::path::Path;

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64;

use super::layout::{FIRST_GROUP_OFFSET, ROOT_OFFSETS};
use crate::backend::file::disk::DiskFile;
use crate::backend::file::header::DatabaseId;
use crate::backend::file::piece::StreamId;
use crate::{Error, Result};

const TREE_HEADER_BYTES: usize = 472;
const ENCODED_BYTES: usize = 512;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Root {
    pub(crate) id: DatabaseId,
    pub(super) tree_bytes: u64,
    /// A shorter file has lost its end.
    pub(super) file_bytes: u64,
    pub(crate) tree_header: [u8; TREE_HEADER_BYTES],
    /// For salvage, which cannot ask redb. Zero stands for none.
    pub(crate) manifest: Option<StreamId>,
}

impl Root {
    pub(crate) fn empty(id: DatabaseId) -> Self {
        Self {
            id,
            tree_bytes: 0,
            file_bytes: FIRST_GROUP_OFFSET,
            tree_header: [0; _],
            manifest: None,
        }
    }

    /// The newer of the copies that are whole.
    pub(crate) fn read(file: &dyn DiskFile, path: &Path) -> Result<Self> {
        Self::newer(Self::read_copies(file, path)?, path)
    }

    /// Reads the root of a file that is going to be written, and makes both copies whole again.
    pub(crate) fn open(file: &dyn DiskFile, path: &Path) -> Result<Self> {
        let io_error = |cause| Error::io(path, cause);
        let copies = Self::read_copies(file, path)?;
        let mut root = Self::newer(copies.clone(), path)?;
        let size = file.size().map_err(io_error)?;
        if size < root.file_bytes {
            return Err(Error::cut_short(path));
        }
        // The next root vouches for this size, which a failed sync may have kept from the disk.
        file.resize(size).map_err(io_error)?;
        for (copy, offset) in copies.into_iter().zip(ROOT_OFFSETS) {
            if copy.as_ref() != Some(&root) {
                // The good copy may be one that a killed process left unsynced.
                file.sync().and_then(|()| file.write(offset, &root.encode())).map_err(io_error)?;
            }
        }
        root.file_bytes = size;
        Ok(root)
    }

    /// The first sync covers the pages that this root leads to, and the last root's second copy.
    pub(super) fn write(&self, file: &dyn DiskFile) -> io::Result<()> {
        let encoded = self.encode();
        ROOT_OFFSETS.into_iter().try_for_each(|offset| {
            file.sync()?;
            file.write(offset, &encoded)
        })
    }

    pub(super) fn part(&mut self, offset: u64, length: usize) -> io::Result<&mut [u8]> {
        self.tree_header
            .get_mut(offset as usize..offset as usize + length)
            .ok_or_else(|| io::Error::other("the tree's header is longer than its place"))
    }

    fn newer([first, second]: [Option<Self>; 2], path: &Path) -> Result<Self> {
        first.or(second).ok_or_else(|| {
            Error::damaged(format!("both roots of {} fail their checksums", path.display()))
        })
    }

    fn read_copies(file: &dyn DiskFile, path: &Path) -> Result<[Option<Self>; 2]> {
        let [first, second] = ROOT_OFFSETS.map(|offset| {
            let mut encoded = [0; ENCODED_BYTES];
            file.read(offset, &mut encoded).map(|()| Self::decode(&encoded)).map_err(|cause| {
                match cause.kind() {
                    io::ErrorKind::UnexpectedEof => Error::cut_short(path),
                    _ => Error::io(path, cause),
                }
            })
        });
        Ok([first?, second?])
    }

    fn decode(encoded: &[u8; ENCODED_BYTES]) -> Option<Self> {
        let mut fields = &encoded[..];
        let root = Self {
            id: DatabaseId(fields.get_u64_le()),
            tree_bytes: fields.get_u64_le(),
            file_bytes: fields.get_u64_le(),
            tree_header: *fields.first_chunk()?,
            manifest: Some(fields.get(TREE_HEADER_BYTES..)?.get_u64_le()).filter(|&id| id != 0),
        };
        (root.encode() == encoded).then_some(root)
    }

    fn encode(&self) -> Vec<u8> {
        let mut encoded = Vec::with_capacity(ENCODED_BYTES);
        encoded.put_u64_le(self.id.0);
        encoded.put_u64_le(self.tree_bytes);
        encoded.put_u64_le(self.file_bytes);
        encoded.put_slice(&self.tree_header);
        encoded.put_u64_le(self.manifest.unwrap_or(0));
        encoded.put_u64_le(xxh3_64(&encoded));
        encoded
    }
}
