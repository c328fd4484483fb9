//! Settings for opening a database, and for a transaction.

use std::fmt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use trefoil_engine::ManualClock;
pub use trefoil_engine::{Durability, Isolation};

/// How to open a database.
#[derive(Clone, Default)]
#[must_use]
pub struct Options(pub(crate) trefoil_engine::Options, pub(crate) trefoil_archive::Settings);

impl Options {
    /// The defaults: 256 MiB of memory, the system clock, and a missing file is created.
    pub fn new() -> Self {
        Self::default()
    }

    /// Bounds the memory used for caches, recent commits, sorts and groups.
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self(self.0.memory_budget(bytes), self.1)
    }

    /// Whether a missing file is created.
    pub fn create(self, create: bool) -> Self {
        Self(self.0.create(create), self.1)
    }

    /// Opens a file without writing to it or beside it, so it may be on read-only media. Any number of processes may,
    /// while none has it open to write. A write fails with [`ErrorKind::Invalid`](crate::ErrorKind::Invalid).
    pub fn read_only(self, read_only: bool) -> Self {
        Self(self.0.read_only(read_only), self.1)
    }

    /// The longest wait between sweeps while anything is due to expire; a minute by default. Expired
    /// data is hidden at once whatever this is.
    pub fn sweep_interval(self, interval: Duration) -> Self {
        Self(self.0.sweep_interval(interval), self.1)
    }

    /// Refuses new data, with [`ErrorKind::Full`](crate::ErrorKind::Full), once the file has grown to
    /// about this size, until deletes have made room in it.
    pub fn file_size_limit(self, bytes: u64) -> Self {
        Self(self.0.file_size_limit(bytes), self.1)
    }

    /// Believes the system's clock as it is on opening. Otherwise, after it has leapt ahead, what has
    /// expired by the leap is hidden but kept for a day.
    pub fn trust_clock(self, trust: bool) -> Self {
        Self(self.0.trust_clock(trust), self.1)
    }

    /// Sends every commit to an [archive](crate::Archive): a folder, or with the feature `s3` an `s3://bucket/prefix`.
    /// A standby begins to once it is promoted.
    pub fn archive(mut self, place: impl AsRef<Path>) -> Self {
        self.1.archive = Some(place.as_ref().to_owned());
        self
    }

    /// How far back the archive can restore: 30 days by default, and at least 10 minutes.
    pub fn archive_keep(mut self, period: Duration) -> Self {
        self.1.keep = period;
        self
    }

    /// How much may wait on the local disk while the archive is away; 1 GiB by default. Past that the archive has a gap.
    pub fn archive_backlog(mut self, bytes: u64) -> Self {
        self.1.backlog_bytes = bytes;
        self
    }

    /// Opens the file as a standby of the database that writes to this archive, and makes it if it is missing.
    pub fn follow(mut self, place: impl AsRef<Path>) -> Self {
        self.1.follow = Some(place.as_ref().to_owned());
        self
    }

    /// Takes the time from `clock`, so that a test of expiry need not wait.
    pub fn test_clock(self, clock: &TestClock) -> Self {
        Self(self.0.clock(clock.0.clone()), self.1)
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Options").finish_non_exhaustive()
    }
}

/// How to run a transaction.
#[derive(Debug, Clone, Copy, Default)]
#[must_use]
pub struct TransactionOptions(pub(crate) trefoil_engine::TransactionOptions);

impl TransactionOptions {
    /// The defaults: snapshot isolation, a synced commit, and no timeout.
    pub fn new() -> Self {
        Self::default()
    }

    /// Which concurrent changes make it conflict.
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self(self.0.isolation(isolation))
    }

    /// What its commit survives.
    pub fn durability(self, durability: Durability) -> Self {
        Self(self.0.durability(durability))
    }

    /// Fails it with [`ErrorKind::TimedOut`](crate::ErrorKind::TimedOut) once it is this old, counting
    /// retries and waits for other writers.
    pub fn timeout(self, limit: Duration) -> Self {
        Self(self.0.time_limit(limit))
    }
}

/// A clock that moves only when told to. Clones share one time.
#[derive(Debug, Clone)]
pub struct TestClock(ManualClock);

impl TestClock {
    /// A clock standing at `start`.
    pub fn new(start: SystemTime) -> Self {
        Self(ManualClock::new(start))
    }

    /// Moves the clock forward.
    pub fn advance(&self, duration: Duration) {
        self.0.advance(duration);
    }
}
