//! Writes entries that arrive in key order into a new database file, with its pages packed full.
//!
//! The file takes its name only once it is whole, so a copy that was cut short is never taken for one.

use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::disk::{Disk, RealDisk};
use super::merge::merge;
use super::partial::Partial;
use super::space::Space;
use super::tree::{Progress, Tree};
use crate::backend::Entries;
use crate::backend::local::Overlay;
use crate::{Error, Result, queue};

const CACHE_BYTES: usize = 8 << 20;

pub(crate) struct Copy<'a> {
    destination: &'a Path,
    partial: Partial,
    tree: Tree,
    /// The copy's own commits must come after every position in its queues.
    sequence: u64,
}

impl<'a> Copy<'a> {
    pub(crate) fn check_vacant(destination: &Path) -> Result<()> {
        if fs::symlink_metadata(destination).is_ok() {
            return Err(Error::io(destination, io::ErrorKind::AlreadyExists.into()));
        }
        Ok(())
    }

    pub(crate) fn begin(destination: &'a Path) -> Result<Self> {
        Self::check_vacant(destination)?;
        let io_error = |cause| Error::io(destination, cause);
        let absolute = std::path::absolute(destination).map_err(io_error)?;
        let partial = Partial::create(absolute.parent().unwrap_or(&absolute)).map_err(io_error)?;
        let file = Arc::<fs::File>::clone(&partial.file);
        let tree = Tree::create(file, destination, Space::default(), CACHE_BYTES)?;
        Ok(Self { destination, partial, tree, sequence: 0 })
    }

    pub(crate) fn append(&mut self, entries: &mut dyn Entries) -> Result<()> {
        let mut outcome = Ok(false);
        let changes = std::iter::from_fn(|| {
            outcome = entries.advance();
            let (key, value) = matches!(outcome, Ok(true)).then(|| entries.entry())?;
            self.sequence = self.sequence.max(queue::commit_of(key).unwrap_or(0));
            Some((key.into(), Some(Bytes::copy_from_slice(value))))
        });
        merge(&self.tree, changes.fuse(), Progress::default(), |_| Ok(()))?;
        outcome.map(drop)
    }

    /// Lays later changes over what was appended.
    pub(super) fn apply(&mut self, changes: &Overlay, sequence: u64) -> Result<()> {
        self.sequence = self.sequence.max(sequence);
        merge(&self.tree, changes.latest(), Progress::default(), |_| Ok(()))
    }

    pub(crate) fn finish(self) -> Result<()> {
        let io_error = |cause| Error::io(self.destination, cause);
        self.tree
            .commit(|_| Ok(Some(Progress { sequence: self.sequence, ..Progress::default() })))?;
        self.tree.close()?;
        self.partial.persist(self.destination).map_err(io_error)?;
        RealDisk
            .canonical(self.destination)
            .and_then(|path| RealDisk.sync_directory_of(&path))
            .map_err(io_error)
    }
}
