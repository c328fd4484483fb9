//! Opens a file: creates it, or replays the log that a crash left behind.
//!
//! Each step can itself be cut short by a crash, and is then simply done again.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::checkpoint::Checkpoint;
use super::disk::{Disk, DiskFile};
use super::frame::Frame;
use super::generation::Generation;
use super::header::Header;
use super::log::{self, Log};
use super::receipt::Receipt;
use super::reserve::Reserve;
use super::space::Space;
use super::tree::{Progress, Tree};
use crate::backend::Change;
use crate::backend::local::Overlay;
use crate::{Error, Options, Result};

/// A main file that is locked and open, whose log has not been looked at.
pub(super) struct Recovery {
    disk: Arc<dyn Disk>,
    file: Arc<dyn DiskFile>,
    /// Its canonical name, beside which the other files lie.
    path: PathBuf,
    tree: Tree,
    pub(super) reserve: Arc<Reserve>,
}

impl Recovery {
    pub(super) fn begin(disk: &Arc<dyn Disk>, given: &Path, options: &Options) -> Result<Self> {
        let io_error = |cause| Error::io(given, cause);
        let was_there = disk.open(given, false).is_ok();
        let file = disk.open(given, options.create).map_err(io_error)?;
        if !file.try_lock().map_err(io_error)? {
            return Err(Error::InUse { path: given.to_owned() });
        }
        let path = disk.canonical(given).map_err(io_error)?;
        let reserve = Arc::new(Reserve::beside(Arc::clone(disk), &path));
        let (space, cache_bytes) = (Space::with(&reserve), options.memory.page_cache());
        let tree = match Header::read(&*file, given)? {
            Some(header @ Header { complete: true, .. }) => {
                let tree = Tree::open(Arc::clone(&file), given, space, cache_bytes)?;
                // If its sync failed, the disk still says incomplete, and a power cut would empty the file.
                header.write(&*file).map_err(io_error)?;
                tree
            }
            // This empty file was once a database. Making a new one would hide that.
            _ if !options.create
                || was_there && disk.open(&log::path_of(&path, 0), false).is_ok() =>
            {
                return Err(Error::cut_short(given));
            }
            _ => {
                if let Err(refusal) = log::check_disposable(&**disk, &path, None) {
                    if !was_there {
                        disk.remove(&path).map_err(io_error)?;
                    }
                    return Err(refusal);
                }
                Tree::create(Arc::clone(&file), given, space, cache_bytes)?
            }
        };
        Ok(Self { disk: Arc::clone(disk), file, path, tree, reserve })
    }

    /// Returns a tree that holds every commit, an empty log, and the last sequence number.
    pub(super) fn finish(self, overlay_bytes: usize) -> Result<(Tree, Log, u64)> {
        let mut progress = self.tree.progress()?;
        if progress.log_is_live {
            let start = progress;
            let store = |overlay, progress| {
                Checkpoint { overlay: Arc::new(overlay), progress }.run(&self.tree, |_| Ok(()))
            };
            let mut overlay = Overlay::in_front(overlay_bytes);
            let mut version = 0;
            let sequence = self.replay(start, |frame| {
                apply(frame, &overlay, &mut version)?;
                if overlay.written_bytes() >= overlay_bytes {
                    store(
                        std::mem::replace(&mut overlay, Overlay::in_front(overlay_bytes)),
                        start,
                    )?;
                }
                Ok(())
            })?;
            progress = Progress { generation: start.generation + 2, sequence, log_is_live: false };
            store(overlay, progress)?;
        }
        let Self { disk, file, path, tree, .. } = self;
        log::check_disposable(&*disk, &path, Some((tree.id, progress.generation)))?;
        let log = Log::create(disk, (&path, &file), &tree, progress.generation)?;
        tree.commit(|_| Ok(Some(Progress { log_is_live: true, ..progress })))?;
        Ok((tree, log, progress.sequence))
    }

    /// Returns the tree as it is, the log's commits in an overlay, and the version that sees them all.
    pub(super) fn finish_in_memory(self, overlay_bytes: usize) -> Result<(Tree, Overlay, u64)> {
        let (progress, overlay) = (self.tree.progress()?, Overlay::in_front(overlay_bytes));
        let mut version = 0;
        let mut sequence = progress.sequence;
        if progress.log_is_live {
            sequence = self.replay(progress, |frame| apply(frame, &overlay, &mut version))?;
        }
        Ok((self.tree, overlay, sequence.max(version)))
    }

    /// Visits the frames that the tree lacks, once all are checked, and returns the last sequence number.
    ///
    /// At most two generations are outstanding: the one being checkpointed, and the one after it.
    fn replay(
        &self,
        start: Progress,
        mut visit: impl FnMut(&mut Frame<'_>) -> Result<()>,
    ) -> Result<u64> {
        let id = self.tree.id;
        let read = |number| Generation::read(&*self.disk, &self.path, id, number);
        let (first, second) = (read(start.generation)?, read(start.generation + 1)?);
        if first.previous_length().is_none() {
            return Err(Error::MissingLog { path: first.path });
        }
        let receipt = Receipt::read(&*self.file, id).map_err(|it| Error::io(&self.path, it))?;
        let first_length = second.previous_length();
        let mut frames =
            first.frames(first_length.unwrap_or(Receipt::length_of(receipt, start.generation)))?;
        frames.extend(second.frames(Receipt::length_of(receipt, start.generation + 1))?);
        frames.iter_mut().try_for_each(&mut visit)?;
        Ok(frames.iter().map(|frame| frame.number).fold(start.sequence, u64::max))
    }
}

/// Puts a frame's writes into `overlay`, each as a version after the last.
pub(super) fn apply(frame: &mut Frame<'_>, overlay: &Overlay, version: &mut u64) -> Result<()> {
    while let Some((key, value)) = frame.next_write()? {
        let change =
            value.map_or(Change::Delete, |value| Change::Put(Bytes::copy_from_slice(value)));
        *version += 1;
        overlay.apply(*version, &key.into(), &change);
    }
    Ok(())
}
