//! The monotonic clock, by which the time of day is checked.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// Both go on while the machine sleeps.
#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::Monotonic;

/// Where the system does not name its boot, readings can be compared only within one process.
static BOOT: LazyLock<u64> = LazyLock::new(|| {
    let named = std::fs::read("/proc/sys/kernel/random/boot_id");
    named.map_or_else(|_| RandomState::new().hash_one(()), |name| xxh3_64(&name))
});

/// How long a machine has been running. Nobody can set that.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Uptime {
    /// Tells this start of the machine from every other. It is 0 if that is unknown.
    pub boot: u64,
    /// The time since.
    pub elapsed: Duration,
}

impl Uptime {
    pub(crate) fn of_this_machine() -> Self {
        Self { boot: *BOOT, elapsed: clock_gettime(CLOCK).try_into().unwrap_or_default() }
    }

    /// `None` if the machine has started again in between.
    pub(super) fn since(self, earlier: Self) -> Option<Duration> {
        self.elapsed.checked_sub(earlier.elapsed).filter(|_| self.boot == earlier.boot)
    }
}
