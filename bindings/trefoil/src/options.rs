//! Settings for opening a database, and for a transaction.

use std::fmt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use trefoil_engine::ManualClock;
pub use trefoil_engine::{Durability, Isolation};

/// How to open a database.
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    pub(crate) engine: trefoil_engine::Options,
    pub(crate) archives: trefoil_archive::Settings,
    #[cfg(feature = "commands")]
    pub(crate) refuses_commands: bool,
}

impl Options {
    /// The defaults: 256 MiB of memory, the system clock, and a missing file is created.
    pub fn new() -> Self {
        Self::default()
    }

    /// Bounds the memory used for caches, recent commits, sorts and groups.
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self { engine: self.engine.memory_budget(bytes), ..self }
    }

    /// Whether a missing file is created.
    pub fn create(self, create: bool) -> Self {
        Self { engine: self.engine.create(create), ..self }
    }

    /// Opens a file without writing to it or beside it, so it may be on read-only media. Any number of processes may,
    /// while none has it open to write. A write fails with [`ErrorKind::Invalid`](crate::ErrorKind::Invalid).
    pub fn read_only(self, read_only: bool) -> Self {
        Self { engine: self.engine.read_only(read_only), ..self }
    }

    /// Whether the `trefoil` command can work on the file while this program has it open, as it can by default. It comes
    /// through a socket in `FILE-served` that only this program's user may use, and runs on a thread of this program.
    #[cfg(feature = "commands")]
    pub fn commands(self, takes_commands: bool) -> Self {
        Self { refuses_commands: !takes_commands, ..self }
    }

    /// The longest wait between sweeps while anything is due to expire; a minute by default. Expired
    /// data is hidden at once whatever this is.
    pub fn sweep_interval(self, interval: Duration) -> Self {
        Self { engine: self.engine.sweep_interval(interval), ..self }
    }

    /// Refuses new data, with [`ErrorKind::Full`](crate::ErrorKind::Full), once the file has grown to
    /// about this size, until deletes have made room in it.
    pub fn file_size_limit(self, bytes: u64) -> Self {
        Self { engine: self.engine.file_size_limit(bytes), ..self }
    }

    /// Believes the system's clock as it is on opening. Otherwise, after it has leapt ahead, what has
    /// expired by the leap is hidden but kept for a day.
    pub fn trust_clock(self, trust: bool) -> Self {
        Self { engine: self.engine.trust_clock(trust), ..self }
    }

    /// Sends every commit to an [archive](crate::Archive): a folder, or with the feature `s3` an `s3://bucket/prefix`.
    /// A standby begins to once it is promoted.
    pub fn archive(mut self, place: impl AsRef<Path>) -> Self {
        self.archives.archive = Some(place.as_ref().to_owned());
        self
    }

    /// How far back the archive can restore: 30 days by default, and at least 10 minutes.
    pub fn archive_keep(mut self, period: Duration) -> Self {
        self.archives.keep = period;
        self
    }

    /// How much may wait on the local disk while the archive is away; 1 GiB by default. Past that the archive has a gap.
    pub fn archive_backlog(mut self, bytes: u64) -> Self {
        self.archives.backlog_bytes = bytes;
        self
    }

    /// Opens the file as a standby of the database that writes to this archive, and makes it if it is missing.
    pub fn follow(mut self, place: impl AsRef<Path>) -> Self {
        self.archives.follow = Some(place.as_ref().to_owned());
        self
    }

    /// Takes the time from `clock`, so that a test of expiry need not wait.
    pub fn test_clock(self, clock: &TestClock) -> Self {
        Self { engine: self.engine.clock(clock.0.clone()), ..self }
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
