//! Slows writers gradually while a checkpoint runs.
//!
//! Letting them run until the overlay is full would stop them all for the rest of the checkpoint.
//! Instead the overlay may fill in step with the checkpoint's progress, and each commit sleeps a
//! little longer the further ahead the writers are.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::space::Space;
use crate::Result;

/// The share of the overlay that may fill before the checkpoint has done anything.
const HEAD_START: f64 = 0.25;
/// How far ahead, as a share of the overlay, writers are when the delay is at its longest.
const FULL_BRAKE_AT: f64 = 0.25;
const LONGEST_DELAY: Duration = Duration::from_millis(20);
const LONGEST_DELAY_PER_BYTE: Duration = Duration::from_nanos(50);

pub(super) struct Throttle {
    /// The running checkpoint's share done.
    progress: Mutex<Option<f64>>,
    ended: Condvar,
    overlay_bytes: usize,
}

impl Throttle {
    pub(super) fn new(overlay_bytes: usize) -> Self {
        Self { progress: Mutex::new(None), ended: Condvar::new(), overlay_bytes }
    }

    pub(super) fn is_checkpointing(&self) -> bool {
        self.progress.lock().is_some()
    }

    pub(super) fn checkpoint_began(&self) {
        *self.progress.lock() = Some(0.0);
    }

    /// The checkpoint of closing holds no writer back, so its reports are ignored.
    pub(super) fn report(&self, share_done: f64) {
        if let Some(progress) = &mut *self.progress.lock() {
            *progress = share_done;
        }
    }

    pub(super) fn checkpoint_ended(&self) {
        *self.progress.lock() = None;
        self.ended.notify_all();
    }

    /// Waits for the running checkpoint to end, unless it is itself waiting for space.
    pub(super) fn wait_for_checkpoint(&self, space: &Space) -> Result<()> {
        let mut progress = self.progress.lock();
        while progress.is_some() {
            space.check()?;
            self.ended.wait_for(&mut progress, LONGEST_DELAY);
        }
        Ok(())
    }

    pub(super) fn admit(
        &self,
        commit_bytes: usize,
        active_bytes: impl FnOnce() -> usize,
        space: &Space,
    ) -> Result<()> {
        let mut progress = self.progress.lock();
        let Some(share_done) = *progress else { return Ok(()) };
        let filled = active_bytes() as f64 / self.overlay_bytes as f64;
        if filled + commit_bytes as f64 / self.overlay_bytes as f64 >= 1.0 + FULL_BRAKE_AT {
            drop(progress);
            return self.wait_for_checkpoint(space);
        }
        let ahead = filled - (HEAD_START + (1.0 - HEAD_START) * share_done);
        if ahead > 0.0 {
            let brake = (ahead / FULL_BRAKE_AT).min(1.0).powi(2);
            let longest = LONGEST_DELAY + LONGEST_DELAY_PER_BYTE.mul_f64(commit_bytes as f64);
            self.ended.wait_for(&mut progress, longest.mul_f64(brake));
        }
        Ok(())
    }
}
