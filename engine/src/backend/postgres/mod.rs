//! The backend that any number of servers share, on PostgreSQL or a store that speaks its protocol.
//!
//! No transaction of the store outlives one statement. So a server that is paused or dead holds no
//! lock there, an open cursor holds no connection, and a snapshot survives a failover.
//!
//! ```text
//!  keys      key -> value, stamp, lane           the database as it is now
//!  history   key, stamp, lane -> the row before  what recent commits replaced
//!  lanes     lane -> stamp of its last commit    sixteen rows; each server commits through one
//! ```
//!
//! A commit's *stamp* is later than that of every commit before it. A snapshot is a [reading](readings)
//! of the lanes: it holds the commits whose stamps their lanes had reached. Where a key has been written
//! later, a [read](lookups) takes the old value, if there was one, from `history`, and a [commit](commits) conflicts.
//! Servers in different lanes share no row, and wait for each other only where their [`locks`] meet.

mod address;
mod commits;
mod environment;
mod expected_keys;
mod hosts;
mod keys;
mod limits;
mod locks;
mod lookups;
mod membership;
mod pages;
mod pool;
mod pooler;
mod prefetched;
mod provisional;
mod ranges;
mod read_ahead;
mod readings;
mod runtime;
mod setup;
mod snapshot;
mod turns;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::address::Address;
use self::commits::Referee;
use self::environment::Environment;
use self::limits::Limits;
use self::locks::LockSpace;
use self::membership::{LEASE_LASTS, Membership};
use self::pool::Pool;
use self::provisional::Provisional;
use self::readings::{Readings, StoreClock};
use self::runtime::{Inbox, Runtime};
use self::snapshot::StoreSnapshot;
use super::{Backend, Instance, Lease, Peers, Snapshot, Terms, Turn, Waker};
use crate::{Clock, Error, Result, Statistics, Timestamp, TransactionOptions};

/// As in `schema.sql`.
const LANES: usize = 16;
/// Beside these, one connection commits and one sends heartbeats.
const READING_CONNECTIONS: usize = 6;
/// How long closing waits to say goodbye. Without that, the others soon notice the silence.
const LEAVING_TIME: Duration = Duration::from_secs(3);
/// How long it waits in all, for a store that has stalled.
const CLOSING_TIME: Duration = Duration::from_secs(10);

pub(crate) struct Postgres(Arc<Store>);

struct Store {
    runtime: Runtime,
    instance: Instance,
    locks: LockSpace,
    pool: Pool,
    readings: Readings,
    membership: Membership,
    referee: Mutex<Referee>,
    wanted_lookups: Inbox<lookups::Request>,
    wanted_commits: Inbox<commits::Request>,
    next_owner: AtomicU64,
    open_snapshots: AtomicU64,
}

impl Postgres {
    pub(crate) fn open(url: &str, create: bool) -> Result<Self> {
        let variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        let address = Arc::new(Address::parse(url, Environment(&variable))?);
        let this = Self(Arc::new(Store {
            runtime: Runtime::start()?,
            instance: super::new_instance()?,
            locks: LockSpace::of(&address.schema),
            pool: Pool::new(&address, READING_CONNECTIONS),
            readings: Readings::default(),
            membership: Membership::new(Pool::new(&address, 1)),
            referee: Mutex::default(),
            wanted_lookups: Inbox::default(),
            wanted_commits: Inbox::default(),
            next_owner: AtomicU64::new(0),
            open_snapshots: AtomicU64::new(0),
        }));
        this.0.call(None, move |store| async move {
            setup::prepare(&address, store.locks, create).await?;
            store.beat().await?;
            tokio::spawn(store.clone().keep_beating());
            tokio::spawn(store.clone().keep_trimming());
            tokio::spawn(store.clone().serve_commits(Pool::new(&address, 1)));
            tokio::spawn(store.clone().serve_lookups());
            Ok(())
        })?;
        Ok(this)
    }

    /// Runs SQL in the database's schema, for tests that play the part of time or of an operator.
    #[cfg(test)]
    pub(crate) fn execute(&self, sql: &'static str) -> Result<usize> {
        self.0.call(None, |store| async move {
            let run = async { Ok(store.pool.take().await?.client.query(sql, &[]).await?.len()) };
            run.await.map_err(|failure: pool::Failure| failure.into_error(&store.pool.address))
        })
    }
}

impl Store {
    /// Runs `work` on the backend's thread, and waits for it.
    fn call<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        self: &Arc<Self>,
        deadline: Option<Instant>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T> {
        self.call_within(Limits::new(None, deadline), work)
    }

    /// The same, for a request. When the wait ends, the work goes on unheard.
    fn call_within<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        self: &Arc<Self>,
        limits: Limits<'_>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T> {
        self.runtime.call(limits, work(Arc::clone(self)))
    }

    fn begin(
        self: &Arc<Self>,
        turn: Option<&Turn>,
        options: &TransactionOptions,
        limits: Limits<'_>,
    ) -> Result<Box<dyn Snapshot>> {
        let place = turns::Place::take(self, turn, limits.deadline)?;
        let known = match turn {
            Some(turn) if turns::is_stored(turn) => None,
            // The reading that came back with the winner's commit, or with the conflict, will do for a retry.
            Some(_) if !options.is_optimistic => self.readings.latest(),
            _ => options.asked_at.and_then(|moment| self.readings.taken_after(moment)),
        };
        if known.is_none()
            && turn.is_none()
            && options.is_optimistic
            && let Some((request, reading)) = limits.request.zip(self.readings.recent())
        {
            let provisional = Provisional::new(&reading, request);
            return Ok(Box::new(StoreSnapshot::new(place, reading, Some(provisional))));
        }
        let reading = known.map_or_else(|| self.read_lanes(limits), Ok)?;
        Ok(Box::new(StoreSnapshot::new(place, reading, None)))
    }
}

impl Backend for Postgres {
    fn begin(&self, Terms { turn, deadline, transaction }: Terms<'_>) -> Result<Box<dyn Snapshot>> {
        let (options, request) = transaction.unzip();
        self.0.begin(turn, &options.copied().unwrap_or_default(), Limits::new(request, deadline))
    }

    fn last_seen_catalog_version(&self) -> Option<u64> {
        self.0.readings.last_seen_catalog_version().map(i64::cast_unsigned)
    }

    fn has_heard_from(&self, instance: Instance) -> Result<bool> {
        const HEARD: &str = "SELECT FROM servers WHERE id = $1 AND seen > micros() - $2";
        self.0.call(None, |store| async move {
            Ok(!store.pool.query(HEARD, &[&&instance[..], &LEASE_LASTS]).await?.is_empty())
        })
    }

    fn peers(&self) -> Option<&dyn Peers> {
        Some(self)
    }

    fn statistics(&self) -> Statistics {
        let Referee { commits, conflicts, .. } = *self.0.referee.lock();
        Statistics {
            commits,
            conflicts,
            open_snapshots: self.0.open_snapshots.load(Relaxed),
            ..Statistics::default()
        }
    }

    fn begin_closing(&self) {
        self.0.runtime.stop_after(CLOSING_TIME);
    }

    fn close(&self) -> Result<()> {
        if self.0.refuse_commits() {
            let deadline = Instant::now() + LEAVING_TIME;
            let _ = self.0.call(Some(deadline), |store| async move { store.leave().await });
            self.0.runtime.stop();
        }
        Ok(())
    }
}

impl Peers for Postgres {
    fn instance(&self) -> Instance {
        self.0.instance
    }

    fn is_running(&self, instance: Instance) -> Result<bool> {
        self.0.call(None, |store| async move { store.knows(instance).await })
    }

    fn clock(&self) -> Arc<dyn Clock> {
        Arc::<StoreClock>::clone(&self.0.readings.clock)
    }

    fn lease(&self) -> Result<Option<Lease>> {
        self.0.lease()
    }

    fn wake(&self, job: &str, time: Timestamp) {
        self.0.membership.pass_on(job, time);
    }

    fn set_waker(&self, waker: Waker) {
        self.0.membership.set_waker(waker);
    }

    fn skip_positions_through(&self, commit: u64) -> Result<()> {
        const SKIP: &str =
            "WITH done AS (UPDATE lanes SET stamp = greatest(stamp, $1) WHERE lane = 1) SELECT 1";
        let stamp = i64::try_from(commit).map_err(|_| Error::damaged("a position in a queue"))?;
        self.0.call(None, |store| async move { store.pool.query(SKIP, &[&stamp]).await.map(drop) })
    }
}

impl Drop for Postgres {
    /// The backend's tasks hold the store, so nothing else would end them.
    fn drop(&mut self) {
        let _ = self.close();
    }
}
