//! Freezes the overlay, and flushes it as new runs.
//!
//! The commit that adds the runs also moves the log position. A crash before it replays the same writes again.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use crossbeam::channel::{Receiver, Sender};

use super::runs::{Flush, Progress, Runs};
use super::store::Store;
use crate::backend::local::Overlay;
use crate::{Error, Result};

const PAUSE: Duration = Duration::from_millis(5);
const PAUSES: usize = 10;
const KEYS_BETWEEN_REPORTS: usize = 64;

#[derive(Default)]
pub(super) struct Intake {
    /// The last commit that was appended to the log. It may not have reached the overlay yet.
    pub(super) last_appended: u64,
    /// To the thread that runs checkpoints, until the database closes.
    pub(super) checkpoints: Option<Sender<Checkpoint>>,
}

pub(super) struct Checkpoint {
    overlay: Arc<Overlay>,
    progress: Progress,
}

/// Calls `report` with the share of keys done so far, and `before_commit` once all are written.
pub(super) fn flush(
    runs: &Runs,
    overlay: &Overlay,
    progress: Option<Progress>,
    report: impl Fn(f64),
    before_commit: impl FnOnce(),
) -> Result<()> {
    let (mut flush, key_count) = (Flush::begin(runs, &|| Ok(()))?, overlay.key_count());
    for (done, (key, value)) in overlay.latest().enumerate() {
        flush.add(&key, value.as_deref())?;
        if done % KEYS_BETWEEN_REPORTS == 0 {
            report(done as f64 / key_count as f64);
        }
    }
    before_commit();
    flush.commit(progress)
}

impl Store {
    /// Does nothing if one is running, or if it would do nothing.
    pub(super) fn begin_checkpoint(&self, intake: &Intake) -> Result<()> {
        let checkpoints = intake.checkpoints.as_ref().ok_or(Error::Closed)?;
        self.layers.wait_until_published(intake.last_appended);
        let has_work = self.layers.active_bytes() > 0
            || self.reserve.is_short() && self.has_space_to_return()?;
        // Asked in this order, a checkpoint that ended in failure is never followed by another.
        let is_due = has_work && !self.throttle.is_checkpointing();
        self.check_writable()?;
        if is_due {
            let generation =
                self.log.rotate().map_err(|error| Error::ReadOnly { cause: self.fail(error) })?;
            self.throttle.checkpoint_began();
            checkpoints.send(self.freeze(generation, true)).map_err(|_| Error::Closed)?;
        }
        Ok(())
    }

    /// Returns once every commit that was acknowledged before the call is in the runs.
    pub(super) fn checkpoint_now(&self) -> Result<()> {
        self.step_checkpoint();
        self.throttle.wait_for_checkpoint(self.space())?;
        self.begin_checkpoint(&self.intake.lock())?;
        self.step_checkpoint();
        self.throttle.wait_for_checkpoint(self.space())?;
        self.check_writable()
    }

    pub(super) fn freeze(&self, generation: u64, log_is_live: bool) -> Checkpoint {
        self.reserve.note_frozen();
        let progress = Progress { generation, sequence: self.log.last_commit(), log_is_live };
        Checkpoint { overlay: self.layers.freeze(Overlay::in_front(self.overlay_bytes)), progress }
    }

    pub(super) fn run_checkpoint(&self, checkpoint: &Checkpoint) -> Result<()> {
        // As late as can be: by then an archive has most of these commits, and need not keep them.
        let release = || self.log.release_through(checkpoint.progress.sequence);
        let report = |share_done| self.throttle.report(share_done);
        flush(&self.runs, &checkpoint.overlay, Some(checkpoint.progress), report, release)?;
        self.rebase(true);
        self.reserve.note_checkpointed();
        self.runs.readers.note_checkpoint();
        self.checkpoints.fetch_add(1, Relaxed);
        Ok(())
    }

    pub(super) fn complete_checkpoint(&self, checkpoint: &Checkpoint) {
        let outcome = Error::catch_panic("a checkpoint", || {
            self.run_checkpoint(checkpoint)?;
            if self.reserve.is_short() {
                self.log.shorten_idle_file()?;
            }
            self.review_space()?;
            // Closing may cut short the merges. A flush that was not done is a failure, whatever its cause.
            match self.catch_up_with_upkeep() {
                Err(Error::Closed) => Ok(()),
                outcome => outcome,
            }
        });
        if let Err(error) = outcome {
            self.fail(error);
        }
        self.throttle.checkpoint_ended();
        self.runs.call_merger();
    }

    pub(super) fn checkpoint_in_background(&self, checkpoints: Receiver<Checkpoint>) {
        let mut kept_overlay = Weak::new();
        for checkpoint in checkpoints {
            self.complete_checkpoint(&checkpoint);
            checkpoint.free(&mut kept_overlay);
        }
    }
}

impl Checkpoint {
    /// Whoever holds the overlay last frees it, which takes as long as a thousand commits. So this
    /// waits a little for the short transactions that still read it.
    ///
    /// Of the overlays that longer ones read, only the latest stays in memory, as `kept`.
    fn free(self, kept: &mut Weak<Overlay>) {
        for _ in 0..PAUSES {
            if Arc::strong_count(&self.overlay) == 1 {
                return;
            }
            thread::sleep(PAUSE);
        }
        if let Some(earlier) = std::mem::replace(kept, Arc::downgrade(&self.overlay)).upgrade() {
            earlier.spill();
        }
    }
}
