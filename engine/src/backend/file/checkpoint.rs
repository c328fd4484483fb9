//! Moves a frozen overlay into the tree.
//!
//! It works in key order, so neighbours share page copies. Only its last commit moves the log position.
//! A crash before that replays the same writes again, which changes nothing.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use super::merge::merge;
use super::tree::{Progress, Tree};
use crate::Result;
use crate::backend::local::Overlay;

const PAUSE: Duration = Duration::from_millis(5);
const PAUSES: usize = 10;

pub(super) struct Checkpoint {
    pub(super) overlay: Arc<Overlay>,
    pub(super) progress: Progress,
}

impl Checkpoint {
    /// Calls `between_slices` with the share of keys done so far.
    pub(super) fn run(
        &self,
        tree: &Tree,
        mut between_slices: impl FnMut(f64) -> Result<()>,
    ) -> Result<()> {
        merge(tree, self.overlay.latest(), self.progress, |done| {
            between_slices(done as f64 / self.overlay.key_count() as f64)
        })
    }

    /// Whoever holds the overlay last frees it, which takes as long as a thousand commits. So this
    /// waits a little for the short transactions that still read it.
    ///
    /// Of the overlays that longer ones read, only the latest stays in memory, as `kept`.
    pub(super) fn free(self, kept: &mut Weak<Overlay>) {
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
