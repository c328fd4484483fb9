//! Writes entries that arrive in key order into a new database file.
//!
//! The file takes its name only once it is whole, so a copy that was cut short is never taken for one.

use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::disk::{Disk, RealDisk};
use super::partial::Partial;
use super::runs::{Flush, Load, Pressure, Runs};
use super::space::Space;
use crate::backend::Entries;
use crate::replica::{Lineage, Position, lineage};
use crate::{Error, Options, Result, queue};

const MEMORY_BUDGET_BYTES: usize = 128 << 20;

/// Takes a key and its value, or none to delete it.
pub(super) type Lay<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>) -> Result<()>;

pub(crate) struct Copy<'a> {
    destination: &'a Path,
    partial: Partial,
    runs: Runs,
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
        let options = Options::new().memory_budget(MEMORY_BUDGET_BYTES);
        let runs = Runs::create(file, destination, Space::default(), &options)?;
        Ok(Self { destination, partial, runs, sequence: 0 })
    }

    /// Adds the entries that come after the last key that it has.
    pub(crate) fn append(&mut self, entries: &mut dyn Entries) -> Result<()> {
        let (last_key, mut load) = (self.runs.version().last_key(), Load::begin(&self.runs)?);
        while entries.advance()? {
            let (key, value) = entries.entry();
            self.sequence = self.sequence.max(queue::commit_of(key).unwrap_or(0));
            if key != lineage::KEY && last_key.as_ref().is_none_or(|last| *key > **last) {
                load.add(key, value)?;
            }
        }
        load.finish()
    }

    /// Lays the changes that `produce` gives, in key order, over what it has.
    pub(super) fn lay(&mut self, produce: impl FnOnce(Lay<'_>) -> Result<()>) -> Result<()> {
        let (mut flush, mut is_empty) = (Flush::begin(&self.runs, &|| Ok(()))?, true);
        produce(&mut |key, value| {
            // A copy begins a history of its own.
            if key == lineage::KEY {
                return Ok(());
            }
            is_empty = false;
            self.sequence = self.sequence.max(queue::commit_of(key).unwrap_or(0));
            flush.add(key, value)
        })?;
        if !is_empty {
            flush.commit(None)?;
            while self.runs.merge_some(Pressure::Idle, u64::MAX, &|| Ok(()))? {}
        }
        Ok(())
    }

    pub(super) fn note_sequence(&mut self, sequence: u64) {
        self.sequence = self.sequence.max(sequence);
    }

    /// Records the commit that it is a copy of. It comes after the last entry.
    pub(crate) fn note_origin(&mut self, origin: Position) -> Result<()> {
        self.note_sequence(origin.sequence);
        let lineage = Lineage { origin: Some(origin), ..Lineage::new(self.runs.tree.id.0) };
        let mut load = Load::begin(&self.runs)?;
        load.add(lineage::KEY, &lineage.encode()?)?;
        load.finish()
    }

    pub(crate) fn finish(self) -> Result<()> {
        let io_error = |cause| Error::io(self.destination, cause);
        self.runs.change_manifest(|manifest| manifest.progress.sequence = self.sequence)?;
        self.runs.tree.close()?;
        self.partial.persist(self.destination).map_err(io_error)?;
        RealDisk
            .canonical(self.destination)
            .and_then(|path| RealDisk.sync_directory_of(&path))
            .map_err(io_error)
    }
}
