//! Merges runs in the background, and returns the space that this frees.
//!
//! A delete frees space in four steps, each of which comes only when it is worth its cost:
//!
//! ```text
//! tombstone in the overlay -> flushed -> merged with what it hides -> the old runs removed -> holes punched
//! ```

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::holes;
use super::runs::{Permission, Pressure};
use super::store::Store;
use crate::backend::Change;
use crate::backend::local::Accepted;
use crate::{Error, Result};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// With no commit between this many looks, the database is idle. A pause between two bursts of writes is shorter.
const IDLE_AFTER_LOOKS: u32 = 10;
const WEIGH_DELETES_EVERY: Duration = Duration::from_secs(5);
const WORTHWHILE_LOG_BYTES: u64 = 2 << 20;
const WORTHWHILE_BYTES: u64 = 256 << 10;
/// Reads wait while a file is shortened, which with this much in it takes some tens of milliseconds.
pub(super) const QUICK_TO_SHORTEN_BYTES: u64 = 8 << 20;
/// What a merge needs beside its output: the manifest, and redb's own pages.
const MERGE_OVERHEAD_BYTES: u64 = 256 << 10;
/// Closing does only a few small merges. Without them a database that is opened for single commands would never merge.
const CLOSING_MERGES: usize = 4;
const CLOSING_MERGE_BYTES: u64 = 8 << 20;

impl Store {
    /// Sleeps for as long as there is nothing to come back to.
    pub(super) fn keep_up_in_background(&self) {
        let (calls, mut is_finished) = (&self.runs.merger.1, false);
        let (mut deletes_weighed, mut quiet_looks) = (Instant::now(), 0_u32);
        loop {
            let last_commit = self.layers.published();
            let is_called = if is_finished {
                calls.recv().is_ok()
            } else {
                calls.recv_timeout(LOOK_EVERY).is_ok()
            };
            let is_quiet = !is_called && self.layers.published() == last_commit;
            quiet_looks = if is_quiet { quiet_looks.saturating_add(1) } else { 0 };
            let is_idle = quiet_looks >= IDLE_AFTER_LOOKS;
            // Set a look ahead of the sleep, so that no commit slips in between.
            self.wakes_upkeep.store(quiet_looks >= IDLE_AFTER_LOOKS - 1, Relaxed);
            let pressure = if is_idle { Pressure::Idle } else { Pressure::Busy };
            let outcome = Error::catch_panic("a merge", || {
                self.may_keep_up()?;
                let has_just_paused = [1, IDLE_AFTER_LOOKS].contains(&quiet_looks);
                if has_just_paused || deletes_weighed.elapsed() >= WEIGH_DELETES_EVERY && !is_idle {
                    deletes_weighed = Instant::now();
                    self.flush_if_it_frees_much(pressure)?;
                }
                if is_idle {
                    self.empty_logs()?;
                }
                self.keep_up(pressure)
            });
            match outcome {
                Ok(old_runs_are_kept) => is_finished = is_idle && !old_runs_are_kept,
                Err(Error::Closed) => return,
                Err(error) => return drop(self.fail(error)),
            }
        }
    }

    /// Called for each group that reaches the log.
    pub(super) fn note_commits(&self, group: &[Arc<Accepted>]) {
        let mut changes = group.iter().flat_map(|commit| &commit.changes);
        if !self.has_new_deletes.load(Relaxed)
            && changes.any(|(_, change)| matches!(change, Change::Delete))
        {
            self.has_new_deletes.store(true, Relaxed);
        }
        if self.wakes_upkeep.load(Relaxed) && self.wakes_upkeep.swap(false, Relaxed) {
            self.runs.call_merger();
        }
    }

    /// Called at the end of a checkpoint. By doing the work itself, it has the throttle hold writers to that pace.
    pub(super) fn catch_up_with_upkeep(&self) -> Result<()> {
        if self.is_short_of_space() {
            return self.keep_up(Pressure::Short).map(drop);
        }
        self.catch_up_with_merges(&|| self.may_keep_up())
    }

    fn catch_up_with_merges(&self, permission: Permission<'_>) -> Result<()> {
        while self.runs.is_behind() && self.merge_some(Pressure::Busy, u64::MAX, permission)? {}
        Ok(())
    }

    pub(super) fn tidy_before_closing(&self) -> Result<()> {
        // The logs are gone, so custody can no longer be checked.
        let permission = &|| self.check_writable();
        for _ in 0..CLOSING_MERGES {
            if !self.merge_some(Pressure::Idle, CLOSING_MERGE_BYTES, permission)? {
                break;
            }
        }
        self.catch_up_with_merges(permission)?;
        self.runs.remove_unused(permission)?;
        if self.compacted_at.load(Relaxed) == self.checkpoints.load(Relaxed) - 1 {
            return self.runs.tree.shorten();
        }
        self.return_space(Pressure::Busy, permission)
    }

    pub(super) fn may_keep_up(&self) -> Result<()> {
        if self.is_closing() { Err(Error::Closed) } else { self.check_custody() }
    }

    fn is_short_of_space(&self) -> bool {
        self.reserve.is_short() || self.size_limit.is_near()
    }

    /// Returns whether old snapshots keep runs that are otherwise unused.
    pub(super) fn keep_up(&self, pressure: Pressure) -> Result<bool> {
        let pressure = if self.is_short_of_space() { Pressure::Short } else { pressure };
        let permission = &|| self.may_keep_up();
        while self.merge_some(pressure, u64::MAX, permission)? {}
        let old_runs_are_kept = self.runs.remove_unused(permission)?;
        self.return_space(pressure, permission)?;
        self.review_space().map(|()| old_runs_are_kept)
    }

    /// Returns false if none was due that writes at most `most_bytes`.
    pub(super) fn merge_some(
        &self,
        pressure: Pressure,
        most_bytes: u64,
        permission: Permission<'_>,
    ) -> Result<bool> {
        // A write to the tree that meets a full disk can only wait, and checkpoints would wait behind it.
        let room_bytes = self.reserve.room_bytes().saturating_sub(MERGE_OVERHEAD_BYTES);
        let has_merged = self.runs.merge_some(pressure, most_bytes.min(room_bytes), permission)?;
        if has_merged {
            self.rebase(false);
            self.review_space()?;
        }
        Ok(has_merged)
    }

    /// Once a burst of writes is over, its logs, its overlay and the reserve for them are only a burden.
    fn empty_logs(&self) -> Result<()> {
        if self.log.file_bytes()? < WORTHWHILE_LOG_BYTES {
            return Ok(());
        }
        match self.checkpoint_now() {
            Err(cause) if cause.is_out_of_space() => return Ok(()),
            outcome => outcome?,
        }
        let _no_checkpoint_begins = self.intake.lock();
        // Asked in this order, the checkpoint that has ended has also succeeded.
        if !self.throttle.is_checkpointing() {
            self.check_custody()?;
            self.log.shorten()?;
            self.reserve.shrink();
        }
        Ok(())
    }

    /// A tombstone or a short value is small, so those that replace any amount of data may lie in an overlay that never fills.
    pub(super) fn flush_if_it_frees_much(&self, pressure: Pressure) -> Result<()> {
        let (overlay, version) = (self.layers.active(), self.runs.version());
        // While writes come in, only the keys that are likely to count are looked up.
        let weighs_all = pressure != Pressure::Busy;
        if !(self.has_new_deletes.swap(false, Relaxed) || weighs_all || version.has_heavy_entries())
        {
            return Ok(());
        }
        let freed = overlay.latest().filter_map(|(key, value)| {
            let is_weighed = weighs_all || value.is_none() || version.may_be_heavy(&key);
            let old_bytes = if is_weighed { version.weigh(&key).ok()?? } else { 0 };
            old_bytes.checked_sub(value.map_or(0, |value| value.len() as u64))
        });
        let freed_bytes: u64 = freed.sum();
        if freed_bytes >= WORTHWHILE_BYTES.max(version.live_bytes() / pressure.tolerance()) {
            self.has_new_deletes.fetch_or(self.throttle.is_checkpointing(), Relaxed);
            self.begin_checkpoint(&self.intake.lock())?;
        }
        Ok(())
    }

    /// Free pages are soon used again, so some are tolerated.
    fn return_space(&self, pressure: Pressure, permission: Permission<'_>) -> Result<()> {
        let tree = &self.runs.tree;
        if self.is_worth_punching(pressure)? {
            holes::punch(tree, permission)?;
            self.free_after_punching.store(self.free_bytes()?, Relaxed);
        }
        // `ls` does not show holes.
        let is_long = tree.pages.tree_bytes() > 2 * QUICK_TO_SHORTEN_BYTES + 2 * tree.used_bytes();
        if self.must_shorten()? || is_long && tree.used_bytes() <= QUICK_TO_SHORTEN_BYTES {
            permission()?;
            tree.shorten()?;
            self.free_after_shortening.store(self.free_bytes()?, Relaxed);
        }
        Ok(())
    }

    /// Whether a full disk could be given some of the file.
    pub(super) fn has_space_to_return(&self) -> Result<bool> {
        Ok(self.is_worth_punching(Pressure::Short)? || self.must_shorten()?)
    }

    fn is_worth_punching(&self, pressure: Pressure) -> Result<bool> {
        // A small limit leaves less room than is otherwise worth the trouble.
        let least_bytes = WORTHWHILE_BYTES / if self.size_limit.is_near() { 8 } else { 1 };
        let worthwhile_bytes = least_bytes.max(self.runs.tree.used_bytes() / pressure.tolerance());
        Ok(self.freed_since(&self.free_after_punching)? >= worthwhile_bytes)
    }

    /// Not every file system has holes. The next write may double a shortened file, so that must fit in what it frees.
    fn must_shorten(&self) -> Result<bool> {
        let worthwhile_bytes = 4 * WORTHWHILE_BYTES + self.runs.tree.used_bytes();
        Ok(self.reserve.is_short()
            && self.freed_since(&self.free_after_shortening)? >= worthwhile_bytes)
    }

    /// Not every free page can be given back, so those that stayed last time do not count.
    fn freed_since(&self, stayed_bytes: &AtomicU64) -> Result<u64> {
        let free_bytes = self.free_bytes()?;
        Ok(free_bytes.saturating_sub(stayed_bytes.fetch_min(free_bytes, Relaxed)))
    }

    /// What the file takes of the disk beyond what its streams need.
    pub(super) fn free_bytes(&self) -> Result<u64> {
        Ok(self.runs.tree.file_bytes()?.saturating_sub(self.runs.tree.used_bytes()))
    }
}
