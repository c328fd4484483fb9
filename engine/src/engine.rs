//! The handle to an open database.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::backend::{self, Backend, Instance, Lease, Snapshot, Terms, Turn};
use crate::catalog::{self, Catalog};
use crate::clock::timekeeper::{self, Timekeeper};
use crate::clock::{GuardedClock, SystemClock};
use crate::jobs::Scheduler;
use crate::options::MemoryPlan;
use crate::replica::{Replica, StandbyFile};
use crate::request::{LiveRequests, MemoryPool, Request};
use crate::{
    Durability, Error, FrontEnd, Job, Options, Result, Scope, Statistics, Timestamp, Transaction,
    TransactionOptions, expiry, feed, location, transfer,
};

/// An open database. Clones share it, and it closes when the last clone or transaction is dropped.
#[derive(Clone)]
pub struct Engine {
    pub(crate) core: Arc<Core>,
    /// Absent from the handles that jobs get, so that they do not keep the database open.
    _keep_open: Option<Arc<CloseOnDrop>>,
    /// The term under which this handle does background work on a shared store.
    pub(crate) lease: Option<Lease>,
}

pub(crate) struct Core {
    pub(crate) backend: Box<dyn Backend>,
    instance: Instance,
    pub(crate) catalog: Catalog,
    pub(crate) memory: MemoryPlan,
    memory_pool: Arc<MemoryPool>,
    /// The owner's, without limits.
    pub(crate) request: Request,
    pub(crate) live_requests: LiveRequests,
    durability: Durability,
    pub(crate) file_size_limit: u64,
    read_only: bool,
    pub(crate) clock: GuardedClock,
    pub(crate) front_ends: Vec<Arc<dyn FrontEnd>>,
    services: Vec<Arc<dyn Any + Send + Sync>>,
    pub(crate) feed_bell: feed::Bell,
    pub(crate) scheduler: Scheduler,
    pub(crate) replica: Replica,
    /// Dropped as closing begins.
    guards: Mutex<Vec<Box<dyn Send>>>,
}

impl Core {
    fn close(self: &Arc<Self>) -> Result<()> {
        self.guards.lock().clear();
        self.backend.begin_closing();
        self.feed_bell.close();
        self.scheduler.stop();
        // If this cannot be written, the time stored within the last minute stands.
        let engine = Engine { core: Arc::clone(self), _keep_open: None, lease: None };
        let _ = timekeeper::save(&engine);
        self.replica.close(&engine)
    }
}

struct CloseOnDrop(Arc<Core>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        if let Err(error) = self.0.close() {
            tracing::error!(%error, "the database did not close cleanly; the next opening takes up what is left");
        }
    }
}

impl Engine {
    /// Opens or creates the database at `path`, recovering from a crash if there was one. With the
    /// feature `postgres`, the path may be a `postgres://` URL, which any number of processes can share.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        let path = path.as_ref();
        if options.read_only {
            location::require_file(path, "opening read-only")?;
            if options.replicator.is_some() {
                let detail =
                    "opened read-only, it can neither write an archive nor follow one".to_owned();
                return Err(Error::BadLocation { location: location::shown(path), detail });
            }
        }
        if !location::is_url(path) {
            let file = backend::file::open(Arc::clone(&options.disk), path, &options)?;
            return Self::start(StandbyFile::around(file, path, &options), options);
        }
        if options.file_size_limit != u64::MAX {
            location::require_file(path, "a size limit")?;
        }
        let backend = backend::open_url(path, options.create)?;
        transfer::check_finished(&*backend, path)?;
        Self::start(backend, options)
    }

    /// Opens a database that lives in memory. Its data does not count against the memory budget.
    pub fn in_memory(options: Options) -> Result<Self> {
        if options.read_only {
            let detail = "opening read-only works only on a file".to_owned();
            return Err(Error::BadLocation { location: ":memory:".to_owned(), detail });
        }
        Self::start(backend::memory::open(options.memory), options)
    }

    pub(crate) fn start(backend: Box<dyn Backend>, options: Options) -> Result<Self> {
        let options = options.front_end(feed::Feed);
        let mut jobs: Vec<Box<dyn Job>> = vec![
            Box::new(expiry::Sweeper::default()),
            Box::new(catalog::Reclaimer::default()),
            Box::new(Timekeeper),
        ];
        jobs.extend(options.front_ends.iter().flat_map(|front_end| front_end.jobs()));
        let (peers, scheduler) = (backend.peers(), Scheduler::new(jobs, options.sweep_interval));
        if let Some(peers) = peers.filter(|_| options.background_jobs) {
            peers.set_waker(scheduler.waker());
        }
        let clock = options.clock.or_else(|| peers.map(|peers| peers.clock()));
        let memory_pool =
            Arc::new(MemoryPool::new(options.memory.pool(), options.memory.working()));
        backend.borrow_from(&memory_pool);
        let core = Arc::new(Core {
            instance: peers.map_or_else(backend::new_instance, |peers| Ok(peers.instance()))?,
            replica: Replica::open(&*backend, options.replicator)?,
            backend,
            catalog: Catalog::default(),
            memory: options.memory,
            request: Request::new(Arc::clone(&memory_pool)),
            memory_pool,
            live_requests: LiveRequests::default(),
            durability: options.durability,
            file_size_limit: options.file_size_limit,
            read_only: options.read_only,
            clock: GuardedClock::new(clock.unwrap_or_else(|| Arc::new(SystemClock))),
            front_ends: options.front_ends,
            services: options.services,
            feed_bell: feed::Bell::default(),
            scheduler,
            guards: Mutex::default(),
        });
        let engine = Self {
            core: Arc::clone(&core),
            _keep_open: Some(Arc::new(CloseOnDrop(Arc::clone(&core)))),
            lease: None,
        };
        // What has no log, or cannot be written now, can still be read.
        let _ = engine.end_note();
        timekeeper::restore(&engine, options.trust_clock)?;
        core.replica.start(&engine.unowned())?;
        if options.background_jobs && !options.read_only {
            core.scheduler.start(&engine.unowned()).map_err(Error::front_end)?;
        }
        Ok(engine)
    }

    /// A handle for background work, which does not keep the database open.
    pub fn unowned(&self) -> Self {
        Self { core: Arc::clone(&self.core), _keep_open: None, lease: None }
    }

    /// Keeps `guard` until the database begins to close, and drops it while the file is still locked.
    pub fn keep_until_closing(&self, guard: impl Send + 'static) {
        self.core.guards.lock().push(Box::new(guard));
    }

    /// The scope in which each statement is a transaction of its own.
    pub fn scope(&self) -> Scope {
        let options = TransactionOptions::new().durability(self.core.durability);
        Scope::standalone(self.clone(), options, self.core.request.clone())
    }

    /// Begins a transaction that the caller commits. [`Scope::write`] also retries.
    pub fn begin(&self, options: TransactionOptions) -> Result<Transaction> {
        Transaction::open(self, options, self.core.request.clone())
    }

    /// As [`Self::begin`], but waits no longer than `limit` for a shared store.
    pub fn begin_within(
        &self,
        options: TransactionOptions,
        limit: Duration,
    ) -> Result<Transaction> {
        let request = &self.core.request;
        Ok(Transaction::open(self, options, request.within(limit))?.with_request(request.clone()))
    }

    pub(crate) fn snapshot(
        &self,
        options: TransactionOptions,
        turn: Option<&Turn>,
        waits_until: Option<Instant>,
        request: &Request,
    ) -> Result<Box<dyn Snapshot>> {
        let terms = Terms { turn, deadline: waits_until, transaction: Some((&options, request)) };
        let snapshot = self.core.backend.begin(terms)?;
        if options.presumed_catalog.is_some()
            && options.presumed_catalog != snapshot.catalog_version()
        {
            return Err(Error::RightsOutdated);
        }
        Ok(snapshot)
    }

    /// What the version of the catalog was when a shared store last answered, for
    /// [`TransactionOptions::presuming_catalog`]. `None` if the database is not shared.
    pub fn last_seen_catalog_version(&self) -> Option<u64> {
        self.core.backend.last_seen_catalog_version()
    }

    /// A number that stays the same until a commit changes the catalog, and so until any definition, account or right
    /// changes. `None` on a shared store, where only a transaction can tell.
    pub fn catalog_version(&self) -> Option<u64> {
        self.core.backend.catalog_version()
    }

    /// The registered front end of type `F`.
    pub fn front_end<F: FrontEnd>(&self) -> Option<&F> {
        self.core.front_ends.iter().find_map(|front_end| (&**front_end as &dyn Any).downcast_ref())
    }

    /// The [service](Options::service) of type `S`.
    pub fn service<S: Any>(&self) -> Option<&S> {
        self.core.services.iter().find_map(|service| service.downcast_ref())
    }

    pub(crate) fn front_end_named(&self, name: &str) -> Option<&dyn FrontEnd> {
        self.core
            .front_ends
            .iter()
            .map(|front_end| &**front_end)
            .find(|front_end| front_end.name() == name)
    }

    /// The time. It follows a clock that is set back, so it cannot order events.
    pub fn now(&self) -> Timestamp {
        self.core.clock.read().now
    }

    /// The time less any leap of the clock that may yet be taken back. What cannot be undone goes by it.
    pub fn confirmed_time(&self) -> Timestamp {
        self.core.clock.read().confirmed
    }

    /// For an id that is stored. On a simulated disk it follows the seed, so that a run can be replayed.
    pub fn random_number(&self) -> Result<u64> {
        match self.core.backend.log() {
            Some(log) => log.random_number(),
            None => getrandom::u64()
                .map_err(|cause| Error::front_end(std::io::Error::other(cause.to_string()))),
        }
    }

    /// The bytes of a version 4 UUID, made from [`Self::random_number`].
    pub fn random_uuid(&self) -> Result<[u8; 16]> {
        let bits = u128::from(self.random_number()?) << 64 | u128::from(self.random_number()?);
        let mut bytes = bits.to_be_bytes();
        // The version and the variant.
        (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
        Ok(bytes)
    }

    /// How long work that is due by the clock should wait, because the clock has just leapt and may
    /// come back. Jobs are woken if it does.
    pub fn clock_unsteady_for(&self) -> Duration {
        self.core.clock.unsteady_for()
    }

    /// The [memory budget](Options::memory_budget), in bytes.
    pub fn memory_budget(&self) -> usize {
        self.core.memory.budget
    }

    /// The share of the memory budget, in bytes, left to front ends for their caches, sorts and groups.
    pub fn working_memory(&self) -> usize {
        self.core.memory.working()
    }

    /// Counts and sizes, for monitoring. It reads no data.
    pub fn statistics(&self) -> Statistics {
        let reserved_memory_bytes = self.core.memory_pool.reserved_bytes() as u64;
        let stored = self.core.backend.statistics();
        let is_read_only = stored.is_read_only || self.core.replica.is_superseded();
        Statistics { reserved_memory_bytes, is_read_only, ..stored }
    }

    /// Has the named job run at `time`, unless it is due sooner.
    pub fn wake(&self, job: &str, time: Timestamp) {
        self.core.scheduler.wake(job, time);
        self.core.backend.peers().inspect(|peers| peers.wake(job, time));
    }

    /// A handle for work that only one process may do at a time, as jobs get. `None` on a standby, or if another
    /// server holds the lease on that. Once the lease has passed on, its commits fail with [`Error::LeaseLost`].
    pub fn for_jobs(&self) -> Result<Option<Self>> {
        match self.core.backend.peers().filter(|_| self.lease.is_none()) {
            None => Ok(Some(self.clone()).filter(|_| !self.is_for_reading())),
            Some(peers) => {
                Ok(peers.lease()?.map(|lease| Self { lease: Some(lease), ..self.clone() }))
            }
        }
    }

    /// Names this opening of the database, for marking work that must not outlive it.
    pub fn instance(&self) -> Instance {
        self.core.instance
    }

    /// Whether `instance` still has the database open.
    pub fn is_running(&self, instance: Instance) -> Result<bool> {
        match self.core.backend.peers() {
            Some(peers) if instance != self.instance() => peers.is_running(instance),
            _ => Ok(instance == self.instance()),
        }
    }

    /// Whether it is meant to take no writes: it is a standby, or was [opened read-only](Options::read_only).
    pub fn is_for_reading(&self) -> bool {
        self.core.read_only || self.is_standby()
    }

    /// Whether other processes may have the database open too.
    pub fn is_shared(&self) -> bool {
        self.core.backend.peers().is_some()
    }

    /// Runs every background job on this thread until none has work that is due. On a shared store
    /// that is left to the server that holds the lease.
    pub fn settle(&self) -> Result<()> {
        match self.for_jobs()?.map(|engine| self.core.scheduler.settle(&engine)) {
            None | Some(Err(Error::LeaseLost)) => Ok(()),
            Some(outcome) => outcome,
        }
    }

    /// Closes the database for every handle, and reports what dropping could only log.
    pub fn close(&self) -> Result<()> {
        self.core.close()
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").finish_non_exhaustive()
    }
}
