//! Space set aside in a file of its own, so that a full disk can be got out of from inside.
//!
//! Deleting takes space before it frees any: for the log, for tombstones, and for the output of a merge. So new
//! data is accepted only while the reserve covers what it will take to checkpoint that data, delete it and
//! merge. Any write that then meets a full disk, whoever filled it, draws on the reserve.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use super::disk::{Disk, DiskFile};
use super::space;
use crate::{Error, Result};

/// The reserve grows and shrinks by this much.
const STEP_BYTES: u64 = 512 << 10;
const LEAST_BYTES: u64 = 2 * STEP_BYTES;
/// With their indexes, filters and padding, runs are at worst this much larger than what they hold.
const RUN_BYTES_PER_LOG_BYTE: u64 = 2;
/// redb doubles its space when it has none left. Without holes that takes the disk, and a file up to this size may.
const DOUBLING_BYTES: u64 = 24 << 20;
/// The allowance for tombstones goes by the size of the data.
const SHARE_FOR_TOMBSTONES: u64 = 16;
const MOST_BYTES_FOR_TOMBSTONES: u64 = 512 << 20;

/// What a closed file keeps past its end, in place of the reserve: enough to open it and drop something, should
/// the disk fill meanwhile. Opening gives it back.
pub(super) fn bytes_while_closed(file_bytes: u64) -> u64 {
    (file_bytes / SHARE_FOR_TOMBSTONES).clamp(STEP_BYTES / 2, 8 * STEP_BYTES)
}

pub(super) struct Reserve {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    /// Made when it is first needed. Its lock is held while `held_bytes` changes.
    file: Mutex<Option<Arc<dyn DiskFile>>>,
    held_bytes: AtomicU64,
    is_short: AtomicBool,
    has_been_short: AtomicBool,
    is_closed: AtomicBool,
    /// Of the main file: what its streams need, and its free pages.
    used_bytes: AtomicU64,
    free_bytes: AtomicU64,
    largest_merge_bytes: AtomicU64,
    /// What the log holds and the runs do not: in the running generation, and in the one being checkpointed.
    active_log_bytes: AtomicU64,
    frozen_log_bytes: AtomicU64,
}

impl Reserve {
    /// Takes over the reserve that a crash or a full disk left beside `database`, if there is one.
    pub(super) fn beside(disk: Arc<dyn Disk>, database: &Path) -> Self {
        let path = super::path_beside(database, "-reserved-space");
        let file = disk.open(&path, false).ok();
        let held_bytes = file.as_ref().and_then(|file| file.occupied().ok()).unwrap_or(0);
        Self {
            disk,
            path,
            file: Mutex::new(file),
            held_bytes: held_bytes.into(),
            is_short: false.into(),
            has_been_short: false.into(),
            is_closed: false.into(),
            used_bytes: 0.into(),
            largest_merge_bytes: 0.into(),
            free_bytes: 0.into(),
            active_log_bytes: 0.into(),
            frozen_log_bytes: 0.into(),
        }
    }

    pub(super) fn held_bytes(&self) -> u64 {
        self.held_bytes.load(Relaxed)
    }

    /// How much may be written to the main file with no risk of a wait for space.
    pub(super) fn room_bytes(&self) -> u64 {
        if self.is_short() { self.held_bytes() + self.free_bytes.load(Relaxed) } else { u64::MAX }
    }

    /// Whether it has been drawn on or could not grow, and has not been filled since.
    pub(super) fn is_short(&self) -> bool {
        self.is_short.load(Relaxed)
    }

    pub(super) fn note_logged(&self, bytes: u64) {
        self.active_log_bytes.fetch_add(bytes, Relaxed);
    }

    pub(super) fn note_frozen(&self) {
        self.frozen_log_bytes.store(self.active_log_bytes.swap(0, Relaxed), Relaxed);
    }

    pub(super) fn note_checkpointed(&self) {
        self.frozen_log_bytes.store(0, Relaxed);
    }

    pub(super) fn note_file(&self, file_bytes: u64, used_bytes: u64, largest_merge_bytes: u64) {
        self.used_bytes.store(used_bytes, Relaxed);
        self.free_bytes.store(file_bytes.saturating_sub(used_bytes), Relaxed);
        self.largest_merge_bytes.store(largest_merge_bytes, Relaxed);
    }

    fn needed_bytes(&self, new_bytes: u64) -> u64 {
        let log_bytes = self.active_log_bytes.load(Relaxed) + self.frozen_log_bytes.load(Relaxed);
        let growth_bytes = RUN_BYTES_PER_LOG_BYTE * (log_bytes + new_bytes);
        let (used_bytes, free_bytes) =
            (self.used_bytes.load(Relaxed), self.free_bytes.load(Relaxed));
        let for_tombstones = (used_bytes / SHARE_FOR_TOMBSTONES).min(MOST_BYTES_FOR_TOMBSTONES);
        let page_bytes = growth_bytes + self.largest_merge_bytes.load(Relaxed) + for_tombstones;
        let file_growth_bytes = match (page_bytes + STEP_BYTES).saturating_sub(free_bytes) {
            0 => 0,
            lacking_bytes => lacking_bytes.max((used_bytes + free_bytes).min(DOUBLING_BYTES)),
        };
        LEAST_BYTES + new_bytes + file_growth_bytes
    }

    /// Fails unless the reserve is, or can be made, large enough for `new_bytes` more of data.
    pub(super) fn cover(&self, new_bytes: u64) -> Result<()> {
        let needed_bytes = self.needed_bytes(new_bytes);
        if !self.is_short() && needed_bytes <= self.held_bytes() {
            return Ok(());
        }
        let mut file = self.file.lock();
        // Without a margin, the disk would be full for one write and not for the next.
        let margin = if self.is_short() { 2 * STEP_BYTES } else { STEP_BYTES };
        match self.grow(&mut file, (needed_bytes + margin).next_multiple_of(STEP_BYTES)) {
            Err(cause) if space::is_exhausted(&cause) => {
                self.set_short(true);
                Err(Error::DiskFull { path: self.path.with_file_name("") })
            }
            // Data is no less safe without a reserve, such as one longer than any file may be.
            Ok(()) | Err(_) => {
                self.set_short(false);
                Ok(())
            }
        }
    }

    fn grow(&self, slot: &mut Option<Arc<dyn DiskFile>>, wanted_bytes: u64) -> io::Result<()> {
        let held_bytes = self.held_bytes();
        if wanted_bytes <= held_bytes || self.is_closed.load(Relaxed) {
            return Ok(());
        }
        let file = match slot {
            Some(file) => file,
            None => slot.insert(self.disk.open(&self.path, true)?),
        };
        // An allocation that fails may keep what it got.
        file.allocate(held_bytes..wanted_bytes).inspect_err(|_| _ = file.resize(held_bytes))?;
        self.held_bytes.store(wanted_bytes, Relaxed);
        Ok(())
    }

    fn set_short(&self, is_short: bool) {
        self.has_been_short.fetch_or(is_short, Relaxed);
        match (self.is_short.swap(is_short, Relaxed), is_short) {
            (false, true) => tracing::error!("the disk is full; new data is refused"),
            (true, false) => tracing::info!("the disk has room again"),
            _ => {}
        }
    }

    /// Gives back what it no longer needs.
    pub(super) fn shrink(&self) {
        let file = self.file.lock();
        let kept_bytes = (self.needed_bytes(0) + STEP_BYTES).next_multiple_of(STEP_BYTES);
        if kept_bytes < self.held_bytes()
            && file.as_ref().is_some_and(|file| file.resize(kept_bytes).is_ok())
        {
            self.held_bytes.store(kept_bytes, Relaxed);
        }
    }

    /// Gives one step back to the disk. Returns false if none is left.
    pub(super) fn draw(&self) -> bool {
        let (file, held_bytes) = (self.file.lock(), self.held_bytes());
        let left_bytes = held_bytes.saturating_sub(STEP_BYTES);
        let has_drawn =
            held_bytes > 0 && file.as_ref().is_some_and(|file| file.resize(left_bytes).is_ok());
        if has_drawn {
            self.held_bytes.store(left_bytes, Relaxed);
        }
        if self.held_bytes() < self.needed_bytes(0) {
            self.set_short(true);
        }
        has_drawn
    }

    /// Called before closing frees the logs' space, which another program that has filled the disk would take too.
    pub(super) fn look_for_full_disk(&self) {
        let grown = self.grow(&mut self.file.lock(), self.held_bytes() + 2 * STEP_BYTES);
        self.has_been_short
            .fetch_or(grown.is_err_and(|cause| space::is_exhausted(&cause)), Relaxed);
    }

    /// A closed database is one file, unless the disk has been full, and the next opening may need this one.
    /// Closing has cut off the free pages, which leaves the main file `file_bytes`.
    pub(super) fn close(&self, file_bytes: u64) {
        let has_room = !self.has_been_short.load(Relaxed);
        self.note_file(file_bytes, file_bytes, 0);
        while !has_room && !self.is_closed.load(Relaxed) && self.held_bytes() < self.needed_bytes(0)
        {
            if self.grow(&mut self.file.lock(), self.held_bytes() + STEP_BYTES).is_err() {
                break;
            }
        }
        let mut file = self.file.lock();
        self.is_closed.store(true, Relaxed);
        if file.take().is_some() && has_room {
            // If it stays, the next opening takes it over.
            let _ = self.disk.remove(&self.path);
        }
    }
}

impl std::fmt::Debug for Reserve {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reserve").field("held_bytes", &self.held_bytes).finish_non_exhaustive()
    }
}
