//! A server's heartbeat. It keeps the history that this server's snapshots need, takes the lease on
//! background jobs when that is free, and carries requests to run a job to whoever holds it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::sleep;

use super::pool::{Parameters, Pool, column};
use super::readings::READ_LANES;
use super::{LANES, Store};
use crate::backend::{Instance, Lease, Waker};
use crate::{Result, Timestamp};

const BEAT_EVERY: Duration = Duration::from_millis(500);
const TRIM_EVERY: Duration = Duration::from_secs(2);
/// After this silence, in microseconds, another server takes over the jobs.
pub(super) const LEASE_LASTS: i64 = 5_000_000;
/// After this silence a server counts as dead, and its snapshots expire.
const FORGOTTEN_AFTER: i64 = 60_000_000;

const TRIM: &str = "SELECT trim_history($1)";

/// A server takes the lease from one whose claim is weaker.
enum Claim {
    None = 0,
    /// It runs jobs only when its caller asks, so it must not keep them from a server that always does.
    StandIn = 1,
    RunsJobs = 2,
}

pub(super) struct Membership {
    /// Its own, so that heartbeats wait behind no query.
    pool: Pool,
    /// Held during a heartbeat. True while alarms may have been lost with an answer.
    beating: tokio::sync::Mutex<bool>,
    lane: AtomicI32,
    wants_lease: AtomicBool,
    has_sought_lease: AtomicBool,
    lease: Mutex<Option<Lease>>,
    alarms: Mutex<BTreeMap<String, Timestamp>>,
    waker: OnceLock<Waker>,
}

impl Membership {
    pub(super) fn new(pool: Pool) -> Self {
        Self {
            pool,
            beating: false.into(),
            lane: AtomicI32::new(1),
            wants_lease: false.into(),
            has_sought_lease: false.into(),
            lease: Mutex::default(),
            alarms: Mutex::default(),
            waker: OnceLock::new(),
        }
    }

    pub(super) fn lane(&self) -> i32 {
        self.lane.load(Relaxed)
    }

    pub(super) fn set_waker(&self, waker: Waker) {
        let _ = self.waker.set(waker);
    }

    /// Even the holder of the lease does so, since it may have lost the lease and not know yet.
    pub(super) fn pass_on(&self, job: &str, time: Timestamp) {
        let mut alarms = self.alarms.lock();
        match alarms.get_mut(job) {
            Some(due) => *due = time.min(*due),
            None => drop(alarms.insert(job.to_owned(), time)),
        }
    }

    fn claim(&self) -> Claim {
        match (self.wants_lease.load(Relaxed), self.waker.get()) {
            (false, _) => Claim::None,
            (true, None) => Claim::StandIn,
            (true, Some(_)) => Claim::RunsJobs,
        }
    }

    fn wake(&self, job: Option<&str>, time: Timestamp) {
        self.waker.get().inspect(|waker| waker(job, time));
    }
}

impl Store {
    /// From the first call on, this server is a candidate for the lease.
    pub(super) fn lease(self: &Arc<Self>) -> Result<Option<Lease>> {
        let membership = &self.membership;
        if !membership.has_sought_lease.load(Relaxed) {
            membership.wants_lease.store(true, Relaxed);
            self.call(None, |store| async move { store.beat().await })?;
            membership.has_sought_lease.store(true, Relaxed);
        }
        Ok(*membership.lease.lock())
    }

    pub(super) async fn keep_beating(self: Arc<Self>) {
        let mut is_cut_off = false;
        loop {
            sleep(BEAT_EVERY).await;
            let outcome = self.beat().await;
            match (&outcome, is_cut_off) {
                (Err(error), false) => {
                    tracing::warn!(%error, "lost the store, and will keep trying")
                }
                (Ok(()), true) => tracing::info!("the store is back"),
                _ => {}
            }
            is_cut_off = outcome.is_err();
        }
    }

    pub(super) async fn keep_trimming(self: Arc<Self>) {
        loop {
            sleep(TRIM_EVERY).await;
            let trimmed = self.pool.query_once(TRIM, &[&FORGOTTEN_AFTER]).await;
            // The heartbeat tells of a store that is lost.
            if let Some(failure) = trimmed.err().filter(|failure| !failure.may_pass()) {
                tracing::error!(error = %failure.into_error(&self.pool.address), "could not trim history");
            }
        }
    }

    pub(super) async fn beat(&self) -> Result<()> {
        const BEAT: &str = "SELECT * FROM take_heartbeat($1, $2, $3, $4, $5, $6, $7, $8, $9)";
        let membership = &self.membership;
        let (pool, mut beating) = (&membership.pool, membership.beating.lock().await);
        let may_have_lost_alarms = std::mem::replace(&mut *beating, true);
        // Before its first reading a server keeps all history.
        let (stamps, rank) =
            self.readings.oldest().map_or((vec![0; LANES], 0), |it| (it.stamps.clone(), it.rank));
        let alarms = std::mem::take(&mut *membership.alarms.lock());
        let (jobs, dues): (Vec<_>, Vec<_>) =
            alarms.iter().map(|(job, due)| (job, due.micros())).unzip();
        #[rustfmt::skip]
        let parameters: Parameters<'_> = &[
            &&self.instance[..], &stamps, &rank, &(membership.claim() as i32), &jobs, &dues,
            &self.locks.everything(), &LEASE_LASTS, &FORGOTTEN_AFTER,
        ];
        let rows = pool.query_once(BEAT, parameters).await.map_err(|failure| {
            alarms.iter().for_each(|(job, due)| membership.pass_on(job, *due));
            failure.into_error(&pool.address)
        })?;
        let row = rows.first();
        membership.lane.store(column(row, 0)?, Relaxed);
        let held = column::<Option<i64>>(row, 1)?.map(Lease);
        let is_new = std::mem::replace(&mut *membership.lease.lock(), held) != held;
        // What a dead server meant to ask for is not known, so every job looks for itself.
        if held.is_some() && (is_new || may_have_lost_alarms || column(row, 2)?) {
            membership.wake(None, Timestamp::MIN);
        }
        let (jobs, dues): (Option<Vec<&str>>, Option<Vec<i64>>) =
            (column(row, 3)?, column(row, 4)?);
        for (job, due) in jobs.into_iter().flatten().zip(dues.into_iter().flatten()) {
            membership.wake(Some(job), Timestamp::from_micros(due));
        }
        *beating = false;

        // An idle server's latest reading would otherwise keep history for ever.
        let asked = Instant::now();
        let rows = pool.query_once(READ_LANES, &[]).await;
        self.readings
            .note(&rows.map_err(|failure| failure.into_error(&pool.address))?, asked)
            .map(drop)
    }

    pub(super) async fn knows(&self, instance: Instance) -> Result<bool> {
        let rows = self.pool.query("SELECT FROM servers WHERE id = $1", &[&&instance[..]]).await?;
        Ok(!rows.is_empty())
    }

    /// Passes on its last alarms, and frees the lease and the history at once.
    pub(super) async fn leave(&self) -> Result<()> {
        const LEAVE: &str = "WITH done AS (DELETE FROM servers WHERE id = $1) SELECT 1";
        let membership = &self.membership;
        membership.wants_lease.store(false, Relaxed);
        self.beat().await?;
        // No later heartbeat may bring it back.
        std::mem::forget(membership.beating.lock().await);
        membership.pool.query(LEAVE, &[&&self.instance[..]]).await?;
        // A command may not have lived to see a round of trimming.
        membership.pool.query(TRIM, &[&FORGOTTEN_AFTER]).await.map(drop)
    }
}
