//! Refuses new data once the file has reached its limit, until deletes have made room in it.
//!
//! Only a checkpoint makes the file grow, and it fills free pages first. So the tree, which is slow to
//! measure, is measured only when the file has grown past the limit or is already known to be full.
//!
//! An old snapshot keeps pages from being reused, and so makes the file grow whatever it holds. Past the limit
//! an idle one expires, and new data is refused until one that is being read, such as a backup's, has ended.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::tree::Tree;
use crate::{Error, Result};

const LONGEST_IDLE: Duration = Duration::from_secs(2);
/// Long enough to see a snapshot become idle.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(20);

pub(super) struct SizeLimit {
    limit_bytes: u64,
    file_bytes: AtomicU64,
    is_reached: AtomicBool,
    /// Whether the file has grown past the limit, and old snapshots have been open ever since.
    is_outgrown: AtomicBool,
}

impl SizeLimit {
    pub(super) fn new(limit_bytes: u64) -> Self {
        Self {
            limit_bytes,
            file_bytes: AtomicU64::new(0),
            is_reached: false.into(),
            is_outgrown: false.into(),
        }
    }

    pub(super) fn is_reached(&self) -> bool {
        self.is_reached.load(Ordering::Relaxed)
    }

    pub(super) fn has_room(&self, tree: &Tree) -> bool {
        if self.is_outgrown.load(Ordering::Relaxed) {
            if tree.readers.expire_idle(LONGEST_IDLE) > 0 {
                return false;
            }
            self.is_outgrown.store(false, Ordering::Relaxed);
        }
        !self.is_reached()
    }

    pub(super) fn wait_for_room(&self, tree: &Tree) -> Result<()> {
        let began = Instant::now();
        while !self.has_room(tree) {
            if self.is_reached() || began.elapsed() > LONGEST_WAIT {
                return Err(Error::Full { limit_bytes: self.limit_bytes });
            }
            thread::sleep(LOOK_EVERY);
        }
        Ok(())
    }

    /// Called on opening and after each checkpoint.
    pub(super) fn review(&self, tree: &Tree) -> Result<()> {
        let file_bytes = tree.file_bytes()?;
        let has_grown = self.file_bytes.swap(file_bytes, Ordering::Relaxed) < file_bytes;
        let has_passed = has_grown && file_bytes >= self.limit_bytes;
        self.is_outgrown.fetch_or(has_passed, Ordering::Relaxed);
        if self.is_reached() || has_passed {
            // Checkpoints need free pages to work in.
            let usable_bytes = self.limit_bytes / 8 * 7;
            self.is_reached.store(tree.used_bytes()? >= usable_bytes, Ordering::Relaxed);
        }
        Ok(())
    }
}
