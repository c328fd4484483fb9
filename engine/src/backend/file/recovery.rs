//! Opens a file: creates it, or replays the log that a crash left behind.
//!
//! Each step can itself be cut short by a crash, and is then simply done again.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::disk::{Disk, DiskFile};
use super::frame::{Body, Frame};
use super::generation::Generation;
use super::header::Header;
use super::log::{self, Log};
use super::receipt::Receipt;
use super::reserve::Reserve;
use super::runs::{Pressure, Progress, Runs};
use super::space::Space;
use super::{checkpoint, migration};
use crate::backend::Change;
use crate::backend::local::Overlay;
use crate::replica::{Group, Replicator};
use crate::{Error, Options, Result};

/// A main file that is locked and open, whose log has not been looked at.
pub(super) struct Recovery {
    disk: Arc<dyn Disk>,
    file: Arc<dyn DiskFile>,
    /// Its canonical name, beside which the other files lie.
    path: PathBuf,
    runs: Runs,
    pub(super) reserve: Arc<Reserve>,
    replicator: Option<Arc<dyn Replicator>>,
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
        let space = Space::with(&reserve);
        let runs = match Header::read(&*file, given)? {
            Some(header @ Header { complete: true, .. }) => {
                let runs = Runs::open(Arc::clone(&file), given, space, options)?;
                // If its sync failed, the disk still says incomplete, and a power cut would empty the file.
                header.write(&*file).map_err(io_error)?;
                runs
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
                Runs::create(Arc::clone(&file), given, space, options)?
            }
        };
        if runs.manifest().seed.is_some() {
            let detail = "a restore into it has not finished; run that restore again".to_owned();
            return Err(Error::BadLocation { location: given.display().to_string(), detail });
        }
        let replicator = options.replicator.clone();
        Ok(Self { disk: Arc::clone(disk), file, path, runs, reserve, replicator })
    }

    /// Returns runs that hold every commit, an empty log, and the last sequence number.
    pub(super) fn finish(self, overlay_bytes: usize) -> Result<(Runs, Log, u64)> {
        if migration::is_due(&self.runs) {
            migration::run(&self.runs, &*self.file, |progress| match progress.log_is_live {
                true => self.replay(progress, |_| Ok(())).map(drop),
                false => self.check_logs_disposable(progress),
            })?;
        }
        let mut progress = self.runs.manifest().progress;
        if progress.log_is_live {
            let (mut overlay, mut version) = (Overlay::in_front(overlay_bytes), 0);
            let sequence = self.replay(progress, |frame| {
                apply(frame, &overlay, &mut version)?;
                if let Some(replicator) = &self.replicator
                    && Body::read(frame.body)?.stamp.is_some()
                {
                    replicator.receive(vec![Group::decode(Bytes::copy_from_slice(frame.body))?]);
                }
                if overlay.written_bytes() >= overlay_bytes {
                    self.flush(
                        &std::mem::replace(&mut overlay, Overlay::in_front(overlay_bytes)),
                        None,
                    )?;
                }
                Ok(())
            })?;
            progress =
                Progress { generation: progress.generation + 2, sequence, log_is_live: false };
            self.replicator.iter().for_each(|replicator| replicator.release_through(sequence));
            self.flush(&overlay, Some(progress))?;
        }
        self.check_logs_disposable(progress)?;
        let Self { disk, file, path, runs, replicator, .. } = self;
        let log = Log::create(disk, (&path, &file), &runs.tree, progress, replicator)?;
        runs.change_manifest(|manifest| manifest.progress.log_is_live = true)?;
        Ok((runs, log, progress.sequence))
    }

    fn check_logs_disposable(&self, progress: Progress) -> Result<()> {
        log::check_disposable(
            &*self.disk,
            &self.path,
            Some((self.runs.tree.id, progress.generation)),
        )
    }

    fn flush(&self, overlay: &Overlay, progress: Option<Progress>) -> Result<()> {
        checkpoint::flush(&self.runs, overlay, progress, |_| (), || ())?;
        // A log that was written with more memory makes many runs.
        while self.runs.is_behind() && self.runs.merge_some(Pressure::Busy, u64::MAX, &|| Ok(()))? {
        }
        Ok(())
    }

    /// Returns the runs as they are, the log's commits in an overlay, and the version that sees them all. Returns
    /// nothing if the file must first be migrated.
    pub(super) fn finish_in_memory(
        self,
        overlay_bytes: usize,
    ) -> Result<Option<(Runs, Overlay, u64)>> {
        if migration::is_due(&self.runs) {
            return Ok(None);
        }
        let (progress, overlay) = (self.runs.manifest().progress, Overlay::in_front(overlay_bytes));
        let mut version = 0;
        let mut sequence = progress.sequence;
        if progress.log_is_live {
            sequence = self.replay(progress, |frame| apply(frame, &overlay, &mut version))?;
        }
        Ok(Some((self.runs, overlay, sequence.max(version))))
    }

    /// Visits the frames that the runs lack, once all are checked, and returns the last sequence number.
    ///
    /// At most two generations are outstanding: the one being checkpointed, and the one after it.
    fn replay(
        &self,
        start: Progress,
        mut visit: impl FnMut(&Frame<'_>) -> Result<()>,
    ) -> Result<u64> {
        let id = self.runs.tree.id;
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
        check_links(&frames, start.sequence)?;
        frames.iter().try_for_each(&mut visit)?;
        Ok(frames.iter().map(|frame| frame.number).fold(start.sequence, u64::max))
    }
}

/// Fails unless each frame follows the one before, and the first the commit `last`.
fn check_links(frames: &[Frame<'_>], mut last: u64) -> Result<()> {
    for frame in frames {
        if let Some(stamp) = Body::read(frame.body)?.stamp.filter(|stamp| stamp.previous != last) {
            return Err(Error::damaged(format!(
                "the log goes on from commit {}, but what comes before ends with {last}",
                stamp.previous
            )));
        }
        last = frame.number;
    }
    Ok(())
}

/// Puts a frame's writes into `overlay`, each as a version after the last.
pub(super) fn apply(frame: &Frame<'_>, overlay: &Overlay, version: &mut u64) -> Result<()> {
    Body::read(frame.body)?.for_each_write(&mut |key, value| {
        let change =
            value.map_or(Change::Delete, |value| Change::Put(Bytes::copy_from_slice(value)));
        *version += 1;
        overlay.apply(*version, &key.into(), &change);
    })
}
