//! Settings for opening a database and for beginning a transaction.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::backend::file::disk::{Disk, RealDisk};
use crate::replica::Replicator;
use crate::{Clock, FrontEnd};

const MIB: usize = 1 << 20;

/// How to open a database.
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) memory: MemoryPlan,
    pub(crate) clock: Option<Arc<dyn Clock>>,
    pub(crate) front_ends: Vec<Arc<dyn FrontEnd>>,
    pub(crate) services: Vec<Arc<dyn Any + Send + Sync>>,
    pub(crate) sweep_interval: Duration,
    pub(crate) background_jobs: bool,
    pub(crate) create: bool,
    pub(crate) read_only: bool,
    pub(crate) durability: Durability,
    pub(crate) file_size_limit: u64,
    pub(crate) trust_clock: bool,
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) replicator: Option<Arc<dyn Replicator>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            memory: MemoryPlan { budget: 256 * MIB },
            clock: None,
            front_ends: Vec::new(),
            services: Vec::new(),
            sweep_interval: Duration::from_secs(60),
            background_jobs: true,
            create: true,
            read_only: false,
            durability: Durability::default(),
            file_size_limit: u64::MAX,
            trust_clock: false,
            disk: Arc::new(RealDisk),
            replicator: None,
        }
    }
}

impl Options {
    /// The defaults: 256 MiB of memory, the system clock and no front end.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sizes the page cache, the overlays and the front ends' working memory. The floor is 1 MiB.
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        self.memory.budget = bytes.max(MIB);
        self
    }

    /// Replaces the system clock, or that of a shared store.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.clock = Some(Arc::new(clock));
        self
    }

    /// Registers a front end.
    pub fn front_end(mut self, front_end: impl FrontEnd) -> Self {
        self.front_ends.push(Arc::new(front_end));
        self
    }

    /// Keeps a value that owns no keys, such as a language's plans, for as long as the database is open. It must
    /// not hold an [`Engine`](crate::Engine), or that never closes.
    pub fn service(mut self, service: impl Any + Send + Sync) -> Self {
        self.services.push(Arc::new(service));
        self
    }

    /// The longest that a job with a deadline sleeps before it reads the clock again.
    pub fn sweep_interval(mut self, interval: Duration) -> Self {
        self.sweep_interval = interval.max(Duration::from_millis(1));
        self
    }

    /// When off, jobs run only in [`Engine::settle`](crate::Engine::settle), so a test decides when.
    pub fn background_jobs(mut self, enabled: bool) -> Self {
        self.background_jobs = enabled;
        self
    }

    /// How safe the commits of [`Engine::scope`](crate::Engine::scope) are, unless a statement says otherwise.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.durability = durability;
        self
    }

    /// Whether a missing file is created. It is by default.
    pub fn create(mut self, create: bool) -> Self {
        self.create = create;
        self
    }

    /// Opens a file without writing to it or beside it. Any number of processes may, while none has it open to write.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// Whether [`Self::read_only`] is set.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// Refuses new data, with [`Error::Full`](crate::Error::Full), once the file takes about this
    /// much of the disk, until deletes have made room in it. The floor is 1 MiB.
    pub fn file_size_limit(mut self, bytes: u64) -> Self {
        self.file_size_limit = bytes.max(MIB as u64);
        self
    }

    /// Believes the clock as it is on opening, without the day's wait that follows a leap.
    pub fn trust_clock(mut self, trust: bool) -> Self {
        self.trust_clock = trust;
        self
    }

    /// Has `replicator` copy the commits of a file, or bring a standby another's.
    pub fn replicator(mut self, replicator: Arc<dyn Replicator>) -> Self {
        self.replicator = Some(replicator);
        self
    }

    /// What is in the overlays is accepted before the file has grown by it, so a limit keeps them small.
    pub(crate) fn overlay_bytes(&self) -> usize {
        self.memory.overlay().min(usize::try_from(self.file_size_limit / 64).unwrap_or(usize::MAX))
    }
}

/// How the one memory budget is shared out.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MemoryPlan {
    pub(crate) budget: usize,
}

impl MemoryPlan {
    /// Each of the two overlays. The cap bounds the log, and so the time that recovery takes.
    pub(crate) fn overlay(self) -> usize {
        (self.budget / 16).min(128 * MIB)
    }

    /// It gives up room for what nothing counts: the program, requests and the allocator's slack.
    pub(crate) fn page_cache(self) -> usize {
        (self.budget / 2).saturating_sub(80 * MIB).max(self.budget / 8)
    }

    /// All requests together.
    pub(crate) fn pool(self) -> usize {
        self.budget / 8 * 3
    }

    /// One sort, group or result.
    pub(crate) fn working(self) -> usize {
        self.budget / 4
    }

    pub(crate) fn conflict_history(self) -> usize {
        (self.budget / 16).max(4 * MIB)
    }

    /// The floor lets the largest value through whatever the budget.
    pub(crate) fn transaction(self) -> usize {
        self.working().max(crate::MAX_VALUE_BYTES + MIB)
    }
}

/// Which concurrent changes make a transaction conflict.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isolation {
    /// Changes to what it wrote. Write skew is possible.
    #[default]
    Snapshot,
    /// Changes to what it read, too. The guarantee holds among transactions that ask for it.
    Serializable,
}

/// How safe a commit is when it is acknowledged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// On the disk: it survives a power cut.
    #[default]
    Synced,
    /// With the operating system, and synced within 100 ms: it survives a crash of the process.
    Relaxed,
}

/// How a transaction runs.
#[derive(Debug, Clone, Copy, Default)]
#[must_use]
pub struct TransactionOptions {
    pub(crate) isolation: Isolation,
    pub(crate) durability: Durability,
    pub(crate) claim_writes: bool,
    pub(crate) time_limit: Option<Duration>,
    /// When the request that it serves came in.
    pub(crate) asked_at: Option<Instant>,
    /// Whether it may begin on a snapshot that is not known to be current, and conflict if that mattered.
    pub(crate) is_optimistic: bool,
    /// The version of the catalog by which its caller's rights were worked out, if that may have changed.
    pub(crate) presumed_catalog: Option<u64>,
    /// Whether it takes the confirmed time for now, because it reclaims.
    pub(crate) at_confirmed_time: bool,
    /// Whether it is one statement on its own.
    pub(crate) is_statement: bool,
    /// Whether it cannot commit a write, and so needs no guards.
    pub(crate) only_reads: bool,
}

impl TransactionOptions {
    /// The defaults: snapshot isolation, synced commits, no claims and no time limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the isolation level.
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        self.isolation = isolation;
        self
    }

    /// Sets how safe the commit is when acknowledged.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.durability = durability;
        self
    }

    /// Claims each key as it is written, so a second writer fails at that write, not at commit.
    /// Statements on their own wait for the claim to end, which takes at most the time limit, or a minute.
    pub fn claim_writes(mut self, claim: bool) -> Self {
        self.claim_writes = claim;
        self
    }

    /// Fails the transaction with [`Error::TimedOut`](crate::Error::TimedOut) once it is this old,
    /// counting retries and waits for other writers.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = Some(limit);
        self
    }

    /// Says that the request being served had come in by `moment`. On a shared store its transactions
    /// can then share a snapshot taken since, where each would cost a round trip.
    pub fn asked_at(mut self, moment: Instant) -> Self {
        (self.asked_at, self.presumed_catalog) = (Some(moment), None);
        self
    }

    /// Says that the caller's rights were worked out for an earlier request, at this
    /// [version](crate::Engine::last_seen_catalog_version) of the catalog. If that has changed, the transaction fails with
    /// [`Error::RightsOutdated`](crate::Error::RightsOutdated). It is for a request that is a single transaction.
    pub fn presuming_catalog(mut self, version: u64) -> Self {
        (self.presumed_catalog, self.asked_at) = (Some(version), None);
        self
    }

    pub(crate) fn deadline(self) -> Option<Instant> {
        self.time_limit.and_then(|limit| Instant::now().checked_add(limit))
    }
}
