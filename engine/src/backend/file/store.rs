//! What the committing threads and the background threads share.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crossbeam::channel::Receiver;
use parking_lot::Mutex;

use super::checkpoint::{Checkpoint, Intake};
use super::log::Log;
use super::reserve::Reserve;
use super::runs::Runs;
use super::size_limit::SizeLimit;
use super::space::Space;
use super::throttle::Throttle;
use crate::backend::local::Layers;
use crate::{Error, Options, Result};

pub(super) struct Store {
    pub(super) runs: Runs,
    pub(super) log: Log,
    pub(super) layers: Arc<Layers>,
    pub(super) throttle: Throttle,
    pub(super) overlay_bytes: usize,
    pub(super) size_limit: SizeLimit,
    pub(super) reserve: Arc<Reserve>,
    /// Held to append to the log, and to begin a checkpoint.
    pub(super) intake: Mutex<Intake>,
    pub(super) checkpoints: AtomicU64,
    /// Set only where background work is [stepped](super::stepping).
    pub(super) due_checkpoints: OnceLock<Receiver<Checkpoint>>,
    /// How many checkpoints there had been when a compaction last left the file to be shortened on closing.
    pub(super) compacted_at: AtomicU64,
    /// Whether keys were deleted since upkeep last looked at the overlay.
    pub(super) has_new_deletes: AtomicBool,
    /// Whether upkeep sleeps, or soon will, so that the next commit must call it.
    pub(super) wakes_upkeep: AtomicBool,
    /// The free space that stayed in the file when each way to return it was last tried.
    pub(super) free_after_punching: AtomicU64,
    pub(super) free_after_shortening: AtomicU64,
    pub(super) is_closing: AtomicBool,
    /// Held from reading the latest version until `layers` has it, so that no older one replaces a newer.
    rebasing: Mutex<()>,
    /// After a failed write or sync nobody knows what the disk holds, so nothing more is written.
    failure: OnceLock<Arc<Error>>,
}

impl Store {
    pub(super) fn new(
        runs: Runs,
        log: Log,
        layers: Arc<Layers>,
        reserve: Arc<Reserve>,
        options: &Options,
    ) -> Result<Arc<Self>> {
        let overlay_bytes = options.overlay_bytes();
        let store = Self {
            size_limit: SizeLimit::new(options.file_size_limit, &runs),
            runs,
            log,
            layers,
            throttle: Throttle::new(overlay_bytes),
            overlay_bytes,
            reserve,
            intake: Mutex::default(),
            checkpoints: AtomicU64::new(0),
            due_checkpoints: OnceLock::new(),
            compacted_at: AtomicU64::new(u64::MAX),
            has_new_deletes: AtomicBool::new(false),
            wakes_upkeep: AtomicBool::new(false),
            free_after_punching: AtomicU64::new(0),
            free_after_shortening: AtomicU64::new(0),
            is_closing: AtomicBool::new(false),
            rebasing: Mutex::default(),
            failure: OnceLock::new(),
        };
        store.review_space()?;
        store.space().set_patient(true);
        Ok(Arc::new(store))
    }

    pub(super) fn space(&self) -> &Space {
        &self.runs.tree.space
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(Error::ReadOnly { cause: Arc::clone(cause) }))
    }

    pub(super) fn fail(&self, error: Error) -> Arc<Error> {
        // The file may now be somebody's restored backup.
        if matches!(error, Error::Displaced { .. }) {
            self.runs.tree.pages.stop_writing(error.clone());
        }
        Arc::clone(self.failure.get_or_init(|| {
            tracing::error!(%error, "the database is now read-only");
            Arc::new(error)
        }))
    }

    /// For a write to the main file that follows no sync of the log, which would have looked.
    pub(super) fn check_custody(&self) -> Result<()> {
        self.check_writable()?;
        self.log.custody.check().map_err(|error| Error::ReadOnly { cause: self.fail(error) })
    }

    /// Gives new snapshots the latest runs. If those `hold_frozen_overlay`, it is let go.
    pub(super) fn rebase(&self, hold_frozen_overlay: bool) {
        let _in_order = self.rebasing.lock();
        self.layers.rebase(self.runs.version(), hold_frozen_overlay);
    }

    /// Called whenever the runs have changed.
    pub(super) fn review_space(&self) -> Result<()> {
        let (tree, version) = (&self.runs.tree, self.runs.version());
        let file_bytes = tree.file_bytes()?;
        self.size_limit.review(&self.runs, file_bytes);
        self.reserve.note_file(file_bytes, tree.used_bytes(), version.largest_partition_bytes());
        // If it cannot be filled it is marked as short, which is all that is wanted here.
        let _ = self.reserve.cover(0);
        Ok(())
    }

    pub(super) fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::Relaxed)
    }
}
