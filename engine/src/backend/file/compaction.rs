//! Merges every partition into one run and returns all free space, on request, while the database is in use.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use bytes::Bytes;

use super::holes;
use super::runs::{Permission, Pressure};
use super::store::Store;
use super::upkeep::QUICK_TO_SHORTEN_BYTES;
use crate::{Request, Result};

/// How long the snapshots that were open are given to end. What a longer one keeps is returned when it does.
const PAUSE: Duration = Duration::from_millis(10);
const PAUSES: usize = 100;

impl Store {
    pub(super) fn compact(&self, request: &Request) -> Result<()> {
        self.check_custody()?;
        self.checkpoint_now()?;
        let permission = &|| request.check().and_then(|()| self.may_keep_up());
        let outcome = self.merge_all(permission).and_then(|()| self.return_all_space(permission));
        // If the file was overwritten meanwhile, that is the cause to report.
        let outcome = outcome.or_else(|error| self.check_custody().and(Err(error)));
        // A request that was stopped, or a run that cannot be read, does no harm to the file.
        if let Some(failure) = self.runs.tree.pages.failure() {
            self.fail(failure.clone());
        }
        self.runs.call_merger();
        outcome
    }

    fn merge_all(&self, permission: Permission<'_>) -> Result<()> {
        let largest_bytes = self.runs.version().largest_partition_bytes();
        // A write to the tree that meets a full disk can only wait, and checkpoints would wait behind it.
        self.runs.tree.check_room_to_rewrite(largest_bytes, self.reserve.held_bytes())?;
        let mut next = Some(Bytes::new());
        while let Some(start) = next {
            permission()?;
            next = self.runs.tidy_partition(&start, permission)?;
            self.rebase(false);
            self.runs.remove_unused(permission)?;
        }
        // This joins the partitions that have become small.
        self.merge_some(Pressure::Short, u64::MAX, permission).map(drop)
    }

    fn return_all_space(&self, permission: Permission<'_>) -> Result<()> {
        let tree = &self.runs.tree;
        for _ in 0..PAUSES {
            if !self.runs.remove_unused(permission)? {
                break;
            }
            thread::sleep(PAUSE);
        }
        holes::punch(tree, permission)?;
        // Reads would wait while pages move to the front, so if the holes have done the job that is left to closing.
        let lacks_holes = self.free_bytes()? > tree.used_bytes() / Pressure::Idle.tolerance();
        if lacks_holes || tree.used_bytes() <= QUICK_TO_SHORTEN_BYTES {
            permission()?;
            tree.shorten()?;
        }
        self.compacted_at.store(self.checkpoints.load(Relaxed), Relaxed);
        self.free_after_punching.store(self.free_bytes()?, Relaxed);
        self.review_space()
    }
}
