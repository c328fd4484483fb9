//! Slows writers gradually while a checkpoint runs.
//!
//! Letting them run until the overlay is full would stop them all for the rest of the checkpoint.
//! Instead the overlay may fill in step with the checkpoint's progress, and each commit sleeps a
//! little longer the further ahead the writers are. The sleep goes by the commit's size, so that a small one pays
//! little for what a large one has filled.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::space::Space;
use crate::Result;

/// The share of the overlay that may fill before the checkpoint has done anything.
const HEAD_START: f64 = 0.25;
/// How far ahead, as a share of the overlay, writers are when the delay is at its longest.
const FULL_BRAKE_AT: f64 = 0.25;
/// At full brake, a commit's first bytes cost this much each. It holds a writer of small commits to a megabyte a second.
const DELAY_PER_FIRST_BYTE: Duration = Duration::from_micros(1);
const FIRST_BYTES: usize = 20_000;
const DELAY_PER_BYTE: Duration = Duration::from_nanos(50);
/// A small commit takes about this much of the overlay, however little it writes.
const LEAST_COMMIT_BYTES: usize = 500;
const LOOK_EVERY: Duration = Duration::from_millis(20);

fn longest_delay(commit_bytes: usize) -> Duration {
    DELAY_PER_FIRST_BYTE.mul_f64(commit_bytes.clamp(LEAST_COMMIT_BYTES, FIRST_BYTES) as f64)
        + DELAY_PER_BYTE.mul_f64(commit_bytes as f64)
}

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
            self.ended.wait_for(&mut progress, LOOK_EVERY);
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
            self.ended.wait_for(&mut progress, longest_delay(commit_bytes).mul_f64(brake));
        }
        Ok(())
    }
}
