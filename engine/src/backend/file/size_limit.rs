//! Refuses new data once the live data has reached the file's limit, until deletes have made room.
//!
//! Near the limit, upkeep tolerates little dead data and little free space, so the file stays close to the live data.
//! But an old snapshot keeps runs that are otherwise unused. Past the limit an idle one expires, and new data is
//! refused until one that is being read, such as a backup's, has ended.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use super::runs::Runs;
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
    pub(super) fn new(limit_bytes: u64, runs: &Runs) -> Self {
        // The merges of closing may have freed a little, which does not lift a refusal.
        let is_reached = live_bytes(runs) >= limit_bytes / 32 * 31;
        Self {
            limit_bytes,
            file_bytes: AtomicU64::new(0),
            is_reached: is_reached.into(),
            is_outgrown: false.into(),
        }
    }

    pub(super) fn is_reached(&self) -> bool {
        self.is_reached.load(Relaxed)
    }

    pub(super) fn is_near(&self) -> bool {
        self.file_bytes.load(Relaxed) >= self.resuming_bytes()
    }

    /// Without a margin, the file would be full for one write and not for the next.
    fn resuming_bytes(&self) -> u64 {
        self.limit_bytes / 8 * 7
    }

    pub(super) fn has_room(&self, runs: &Runs) -> bool {
        if self.is_outgrown.load(Relaxed) {
            if runs.readers.expire_idle(LONGEST_IDLE) > 0 {
                return false;
            }
            self.is_outgrown.store(false, Relaxed);
        }
        !self.is_reached()
    }

    pub(super) fn wait_for_room(&self, runs: &Runs) -> Result<()> {
        let began = Instant::now();
        while !self.has_room(runs) {
            if self.is_reached() || began.elapsed() > LONGEST_WAIT {
                return Err(Error::Full { limit_bytes: self.limit_bytes });
            }
            thread::sleep(LOOK_EVERY);
        }
        Ok(())
    }

    pub(super) fn review(&self, runs: &Runs, file_bytes: u64) {
        let has_grown = self.file_bytes.swap(file_bytes, Relaxed) < file_bytes;
        self.is_outgrown.fetch_or(has_grown && file_bytes >= self.limit_bytes, Relaxed);
        let threshold = if self.is_reached() { self.resuming_bytes() } else { self.limit_bytes };
        self.is_reached.store(live_bytes(runs) >= threshold, Relaxed);
    }
}

fn live_bytes(runs: &Runs) -> u64 {
    // A run that several partitions share counts for each.
    runs.version().live_bytes().min(runs.tree.used_bytes())
}
