//! Commits, in groups: those that arrive during one round trip share the next, and its sync.
//!
//! A group is one call of `commit_group`, which locks, validates and writes. That checks each member
//! against the store's history but not against the others, so the members must not meet: each claims
//! its keys here first, and one that guards what an earlier member writes waits for the next group.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam::channel;
use parking_lot::{Condvar, MutexGuard};
use tokio_postgres::Row;

use super::Store;
use super::limits::Limits;
use super::locks::{Locks, Mode};
use super::pool::{Failure, Parameters, Pool, column};
use super::readings::{READ_LANES, Reading};
use super::runtime::Reply;
use super::turns::{self, Place};
use crate::backend::claims::{self, Claims, Owner};
use crate::backend::{Change, Commit};
use crate::request::Wait;
use crate::{Error, KeyRange, Result, catalog, counters, key, queue};

const COMMIT: &str = "SELECT commit_group($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22)";
const COMMITTED: i32 = 0;
const CONFLICT: i32 = 1;
const MUST_WAIT: i32 = 2;
const LEASE_LOST: i32 = 3;
/// A group takes no more members once it holds this much.
const GROUP_BYTES: usize = 4 << 20;
/// PostgreSQL takes no message or array of a gigabyte.
const MAX_COMMIT_BYTES: usize = 512 << 20;
/// A commit that has been sent is awaited this much past its limits, since its outcome would otherwise be unknown.
const GRACE: Duration = Duration::from_millis(500);

/// Decides among the transactions of this server.
#[derive(Default)]
pub(super) struct Referee {
    pub(super) claims: Claims,
    pub(super) commits: u64,
    pub(super) conflicts: u64,
    under_way: HashMap<Owner, Arc<Commit>>,
    one_has_ended: Arc<Condvar>,
    closed: bool,
}

impl AsMut<Claims> for Referee {
    fn as_mut(&mut self) -> &mut Claims {
        &mut self.claims
    }
}

pub(super) fn wait_for_those_under_way(
    referee: &mut MutexGuard<'_, Referee>,
    mut wait: Wait<'_>,
    is_awaited: impl Fn(&Commit) -> bool,
) -> Result<()> {
    const CHECK_EVERY: Duration = Duration::from_millis(50);
    let signal = Arc::clone(&referee.one_has_ended);
    let is_busy = |referee: &mut Referee| referee.under_way.values().any(|it| is_awaited(it));
    while is_busy(referee) {
        let pause = MutexGuard::unlocked(referee, || wait.next_pause(CHECK_EVERY))?;
        signal.wait_while_for(referee, &is_busy, pause);
    }
    Ok(())
}

pub(super) struct Request {
    commit: Arc<Commit>,
    bytes: usize,
    reading: Arc<Reading>,
    runs_alone: bool,
    /// Set by whichever comes first: the task that sends it, or its caller who gives up.
    is_taken: Arc<AtomicBool>,
    /// `None` if another server's statement runs alone where it writes.
    reply: Reply<Option<()>>,
}

impl Store {
    /// Every commit is synced: others could build on one that a crash of the store then took back.
    pub(super) fn commit(
        &self,
        place: &Place,
        reading: &Arc<Reading>,
        commit: Commit,
    ) -> Result<()> {
        let bytes =
            commit.changes.iter().map(|(key, change)| key.len() + change.value_bytes()).sum();
        Error::check_size("transaction", bytes, MAX_COMMIT_BYTES)?;
        let commit = Arc::new(commit);
        self.admit(place, &commit)?;
        let outcome = turns::poll(Wait::new(commit.request.as_ref(), place.deadline), || {
            self.submit(place, &commit, bytes, reading)
        })
        .map_err(|error| match error {
            Error::Closed => Error::CommitUnknown { cause: Arc::new(error) },
            other => other,
        });
        place.release();
        let mut referee = self.referee.lock();
        referee.commits += u64::from(outcome.is_ok());
        referee.conflicts += u64::from(matches!(outcome, Err(Error::Conflict)));
        referee.under_way.remove(&place.owner);
        referee.one_has_ended.notify_all();
        outcome
    }

    /// Gives up at its time limit. Then a commit that is still waiting to be sent never will be.
    fn submit(
        &self,
        place: &Place,
        commit: &Arc<Commit>,
        bytes: usize,
        reading: &Arc<Reading>,
    ) -> Result<Option<()>> {
        let (limits, runs_alone) =
            (Limits::new(commit.request.as_ref(), place.deadline), place.runs_alone);
        let ((reply, answer), is_taken) = (channel::bounded(1), Arc::new(AtomicBool::new(false)));
        let (commit, reading) = (Arc::clone(commit), Arc::clone(reading));
        let request =
            Request { commit, bytes, reading, runs_alone, is_taken: Arc::clone(&is_taken), reply };
        self.wanted_commits.add(request);
        limits.wait(|pause| self.runtime.receive(&answer, pause)).unwrap_or_else(|cause| {
            if !is_taken.swap(true, Relaxed) {
                return Err(cause);
            }
            let unknown = || Err(Error::CommitUnknown { cause: Arc::new(cause) });
            self.runtime.receive(&answer, GRACE).unwrap_or_else(unknown)
        })
    }

    fn admit(&self, place: &Place, commit: &Arc<Commit>) -> Result<()> {
        let mut referee = self.referee.lock();
        claims::wait_while_another_is_alone(&mut referee, place.owner, commit, place.deadline)?;
        if referee.closed {
            return Err(Error::Closed);
        }
        if !commit.contested_keys().all(|key| referee.claims.allows(place.owner, key)) {
            referee.conflicts += 1;
            return Err(Error::Conflict);
        }
        place.holds_claims.store(true, Relaxed);
        commit
            .contested_keys()
            .for_each(|key| referee.claims.take(place.owner, key, place.deadline));
        referee.under_way.insert(place.owner, Arc::clone(commit));
        Ok(())
    }

    /// Waits for the commits under way. Returns false if it was called before.
    pub(super) fn refuse_commits(&self) -> bool {
        let mut referee = self.referee.lock();
        let was_open = !std::mem::replace(&mut referee.closed, true);
        // Without limits the wait cannot fail.
        let _ = wait_for_those_under_way(&mut referee, Wait::new(None, None), |_| true);
        was_open
    }

    pub(super) async fn serve_commits(self: Arc<Self>, pool: Pool) {
        let mut waiting = VecDeque::new();
        loop {
            let inbox = &self.wanted_commits;
            waiting.extend(if waiting.is_empty() { inbox.take().await } else { inbox.take_now() });
            let group = waiting.drain(..group_size(&waiting));
            let group = Vec::from_iter(group.filter(|it| !it.is_taken.swap(true, Relaxed)));
            if group.is_empty() {
                continue;
            }
            let outcomes = self.send(&pool, &group).await;
            for (place, request) in group.iter().enumerate() {
                let _ = request.reply.send(match outcomes.as_ref().map(|all| all.get(place)) {
                    Ok(Some(&COMMITTED)) => Ok(Some(())),
                    Ok(Some(&CONFLICT)) => Err(Error::Conflict),
                    Ok(Some(&MUST_WAIT)) => Ok(None),
                    Ok(Some(&LEASE_LOST)) => Err(Error::LeaseLost),
                    Ok(_) => Err(Error::damaged("the store's function that commits")),
                    Err(error) => Err(error.clone()),
                });
            }
        }
    }

    async fn send(&self, pool: &Pool, group: &[Request]) -> Result<Vec<i32>> {
        let lane = self.membership.lane();
        let mut call = Call { lane, ..Call::default() };
        group.iter().zip(1..).try_for_each(|(request, member)| call.add(member, request))?;
        let (lock_numbers, locks_shared) = call.locks.numbers(self.locks);
        let tails = call.tails.iter().any(Option::is_some).then_some(&call.tails);
        #[rustfmt::skip]
        let parameters: Parameters<'_> = &[
            &&self.instance[..], &lane, &lock_numbers, &locks_shared,
            &call.stamps, &call.ranks, &call.leases, &call.changes_catalog,
            &call.guard_members, &call.guarded,
            &call.range_members, &call.range_starts, &call.range_ends,
            &call.members, &call.keys, &tails, &call.values, &call.are_locks,
            &call.counter_members, &call.counters, &call.amounts, &call.lone_members,
        ];
        let mut patience = pool.patience();
        loop {
            match self.try_send(pool, parameters).await {
                Ok(rows) => return column(rows?.first(), 0),
                Err(failure) => patience.wait_after(failure).await?,
            }
        }
    }

    /// After a `Failure` nothing was committed. The error inside says that this is unknown.
    async fn try_send(
        &self,
        pool: &Pool,
        parameters: Parameters<'_>,
    ) -> Result<Result<Vec<Row>>, Failure> {
        let mut connection = pool.take().await?;
        let (commit, read) = (
            connection.prepare(COMMIT, parameters.len()).await?,
            connection.prepare(READ_LANES, 0).await?,
        );
        let asked = Instant::now();
        // Retries and provisional snapshots start from a reading that holds this group, taken in the same round trip.
        let lanes = connection.run(&read, &[]);
        let (outcomes, lanes) = tokio::join!(biased; connection.run(&commit, parameters), lanes);
        if !lanes.is_ok_and(|rows| self.readings.note(&rows, asked).is_ok()) {
            self.readings.note_unread_commit();
        }
        match outcomes {
            Ok(rows) => {
                pool.put_back(connection);
                Ok(Ok(rows))
            }
            Err(lost @ Failure::Lost(_)) => {
                Ok(Err(Error::CommitUnknown { cause: Arc::new(lost.into_error(&pool.address)) }))
            }
            Err(refusal) => Err(refusal),
        }
    }
}

/// How many of the first requests can be validated together.
fn group_size(waiting: &VecDeque<Request>) -> usize {
    let (mut written, mut zones, mut bytes) = (BTreeSet::<&[u8]>::new(), BTreeSet::new(), 0);
    for (place, Request { commit, bytes: own_bytes, .. }) in waiting.iter().enumerate() {
        // Its written keys too, since a claim can lapse.
        let mut keys = commit.contested_keys().chain(&commit.guarded_keys);
        let is_met = |range: &KeyRange| {
            written.range::<[u8], _>(range.bounds()).next().is_some()
                || zones
                    .iter()
                    .any(|&zone| !KeyRange::prefix(zone).intersect(range.clone()).is_empty())
        };
        if keys.any(|key| written.contains(&**key)) || commit.guarded_ranges.iter().any(is_met) {
            return place;
        }
        bytes += own_bytes;
        if bytes >= GROUP_BYTES || place + 1 == waiting.len() {
            return place + 1;
        }
        for (key, change) in &commit.changes {
            match change {
                Change::Append(_) | Change::Add(_) => zones.extend(key::zone(key)),
                _ => drop(written.insert(key)),
            }
        }
    }
    0
}

/// The arguments of `commit_group`.
#[derive(Default)]
struct Call<'a> {
    lane: i32,
    locks: Locks<'a>,
    stamps: Vec<i64>,
    ranks: Vec<i64>,
    leases: Vec<Option<i64>>,
    changes_catalog: bool,
    guard_members: Vec<i32>,
    guarded: Vec<&'a [u8]>,
    range_members: Vec<i32>,
    range_starts: Vec<&'a [u8]>,
    range_ends: Vec<&'a [u8]>,
    members: Vec<i32>,
    keys: Vec<&'a [u8]>,
    tails: Vec<Option<&'a [u8]>>,
    values: Vec<Option<&'a [u8]>>,
    are_locks: Vec<bool>,
    counter_members: Vec<i32>,
    counters: Vec<Vec<u8>>,
    amounts: Vec<Vec<u8>>,
    lone_members: Vec<i32>,
}

impl<'a> Call<'a> {
    fn add(&mut self, member: i32, request: &'a Request) -> Result<()> {
        let Request { commit, reading, .. } = request;
        self.lone_members.extend(request.runs_alone.then_some(member));
        self.stamps.extend(&reading.stamps);
        self.ranks.push(reading.rank);
        self.leases.push(commit.lease.map(|lease| lease.0));
        for key in &commit.guarded_keys {
            self.locks.key(key, Mode::Shared);
            self.guard_members.push(member);
            self.guarded.push(key);
        }
        for range in &commit.guarded_ranges {
            self.locks.range(range);
            self.range_members.push(member);
            self.range_starts.push(range.start());
            self.range_ends.push(range.end());
        }
        for (key, change) in &commit.changes {
            if let Change::Add(addition) = change {
                self.locks.counters(key);
                self.counter_members.push(member);
                let own_key = counters::key(addition.object, self.lane.unsigned_abs().into());
                self.counters.push(own_key.into_bytes());
                self.amounts.push(addition.amounts.encode());
                continue;
            }
            let (key, tail) = if let Change::Append(_) = change {
                self.locks.queue(key);
                queue::around_commit(key).map(|(head, tail)| (head, Some(tail)))?
            } else {
                self.locks.key(key, Mode::Exclusive);
                (&**key, None)
            };
            self.changes_catalog |= catalog::holds(key);
            self.members.push(member);
            self.keys.push(key);
            self.tails.push(tail);
            self.values.push(change.outcome().flatten().map(|value| &**value));
            self.are_locks.push(matches!(change, Change::Lock));
        }
        Ok(())
    }
}
