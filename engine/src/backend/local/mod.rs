//! Multi-version concurrency control inside one process, shared by the file and memory backends.
//!
//! Every commit gets the next *sequence number*. A snapshot is such a number: it sees the commits up
//! to it and no others. Writers work on their own, and meet only to commit:
//!
//! ```text
//!  validate            append             apply              publish
//!  against `history` -> to the `Journal` -> to the `overlay` -> the new sequence number
//!  and `claims`         \_________ one leader, for a whole `group` _________/
//! ```
//!
//! A commit is published only once the journal has it, so no reader sees what a crash could undo,
//! unless its writer asked for relaxed durability.

mod claims;
mod filter;
mod group;
mod history;
mod layers;
mod memo;
mod overlay;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;

use self::claims::{Claims, Owner};
pub(crate) use self::group::Accepted;
use self::group::CommitQueue;
use self::history::History;
use self::layers::Pin;
pub(crate) use self::layers::{Base, Layers};
pub(crate) use self::overlay::Overlay;
use super::{Backend, Change, Commit, Entries, SharedKey, Snapshot, Turn};
use crate::options::MemoryPlan;
use crate::{Direction, Durability, Error, KeyRange, Result, Statistics, queue};

/// How long claims last when their transaction has no time limit.
const CLAIM_LIFETIME: Duration = Duration::from_secs(60);

/// Makes commits outlive the process.
pub(crate) trait Journal: Send + Sync {
    /// Slows a writer of `bytes` down while storage lags behind.
    fn admit(&self, bytes: usize) -> Result<()>;

    /// Whether the store had reached its size limit when it last looked. Appending a group that writes
    /// nothing makes it look again.
    fn is_full(&self) -> bool {
        false
    }

    /// Waits for that look, and fails if the store is still full.
    fn check_room(&self) -> Result<()> {
        Ok(())
    }

    /// Fills in what it knows.
    fn describe(&self, _statistics: &mut Statistics) {}

    /// Stores a group as safely as its strictest member asks. One thread calls at a time, and applies
    /// the group to the overlay before the next call.
    fn append(&self, group: &[Accepted]) -> Result<()>;

    /// Called once, after the last `append`.
    fn close(&self) -> Result<()>;
}

pub(crate) struct Local(Arc<Shared>);

struct Shared {
    layers: Arc<Layers>,
    journal: Box<dyn Journal>,
    /// Held only to decide, never across I/O.
    referee: Mutex<Referee>,
    queue: CommitQueue,
    next_owner: AtomicU64,
}

/// Decides which commits go ahead, and in what order.
struct Referee {
    history: History,
    claims: Claims,
    last_sequence: u64,
    commits: u64,
    conflicts: u64,
    closed: bool,
}

impl Local {
    pub(crate) fn new(layers: Arc<Layers>, journal: Box<dyn Journal>, memory: MemoryPlan) -> Self {
        let referee = Referee {
            history: History::new(memory.conflict_history()),
            claims: Claims::default(),
            last_sequence: layers.published(),
            commits: 0,
            conflicts: 0,
            closed: false,
        };
        Self(Arc::new(Shared {
            layers,
            journal,
            referee: Mutex::new(referee),
            queue: CommitQueue::default(),
            next_owner: AtomicU64::new(0),
        }))
    }
}

impl Backend for Local {
    fn begin(&self, turn: Option<&Turn>, deadline: Option<Instant>) -> Result<Box<dyn Snapshot>> {
        let shared = &self.0;
        let owner = Owner(shared.next_owner.fetch_add(1, Ordering::Relaxed));
        if let Some(turn) = turn {
            let mut referee = shared.referee.lock();
            let on_arrival = referee.last_sequence;
            claims::wait_for_turn(&mut referee, owner, turn, deadline)?;
            // The commit that won may still be on its way to the disk, and a snapshot without it would lose again.
            let changes = turn.keys.iter().map(|key| referee.history.last_change_of(key));
            let winner =
                if turn.alone { referee.last_sequence } else { changes.fold(on_arrival, u64::max) };
            drop(referee);
            shared.layers.wait_until_published(winner);
        }
        Ok(Box::new(LocalSnapshot {
            pin: shared.layers.pin(),
            shared: Arc::clone(shared),
            owner,
            deadline,
            holds_claims: AtomicBool::new(turn.is_some()),
        }))
    }

    fn statistics(&self) -> Statistics {
        let Referee { commits, conflicts, .. } = *self.0.referee.lock();
        let open_snapshots = self.0.layers.open_snapshots() as u64;
        let mut statistics =
            Statistics { commits, conflicts, open_snapshots, ..Statistics::default() };
        self.0.journal.describe(&mut statistics);
        statistics
    }

    fn close(&self) -> Result<()> {
        let mut referee = self.0.referee.lock();
        if std::mem::replace(&mut referee.closed, true) {
            return Ok(());
        }
        let last_sequence = referee.last_sequence;
        drop(referee);
        self.0.layers.wait_until_published(last_sequence);
        self.0.journal.close()
    }
}

impl Shared {
    /// The leader's work. A group that fails is published empty, since others wait on its numbers.
    fn complete(&self, group: &[Accepted]) -> Result<()> {
        let appended = self.journal.append(group);
        let last_sequence = group.last().map_or(0, |commit| commit.sequence);
        self.layers.publish(if appended.is_ok() { group } else { &[] }, last_sequence);
        appended
    }
}

struct LocalSnapshot {
    pin: Pin,
    shared: Arc<Shared>,
    owner: Owner,
    deadline: Option<Instant>,
    holds_claims: AtomicBool,
}

impl LocalSnapshot {
    fn is_free_to_write(&self, referee: &mut Referee, key: &[u8]) -> bool {
        !referee.history.changed_since(key, self.pin.sequence())
            && referee.claims.allows(self.owner, key)
    }

    fn is_valid(&self, referee: &mut Referee, commit: &Commit) -> bool {
        let since = self.pin.sequence();
        let mut written =
            commit.changes.iter().filter(|(_, change)| !matches!(change, Change::Append(_)));
        written.all(|(key, _)| self.is_free_to_write(referee, key))
            && !commit.guarded_keys.iter().any(|key| referee.history.changed_since(key, since))
            && !commit
                .guarded_ranges
                .iter()
                .any(|range| referee.history.range_changed_since(range, since))
    }
}

impl Snapshot for LocalSnapshot {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.pin.get(key)
    }

    fn scan(&self, range: &KeyRange, direction: Direction) -> Result<Box<dyn Entries>> {
        self.pin.scan(range, direction)
    }

    fn claim(&self, key: &SharedKey) -> Result<()> {
        let mut referee = self.shared.referee.lock();
        if !self.is_free_to_write(&mut referee, key) {
            referee.conflicts += 1;
            return Err(Error::Conflict);
        }
        self.holds_claims.store(true, Ordering::Relaxed);
        referee.claims.take(self.owner, key, self.deadline);
        Ok(())
    }

    fn commit(&self, commit: Commit) -> Result<()> {
        let shared = &self.shared;
        if commit.adds_data && shared.journal.is_full() {
            self.commit(Commit::default())?;
            shared.journal.check_room()?;
        }
        shared.journal.admit(
            commit.changes.iter().map(|(key, change)| key.len() + change.value_bytes()).sum(),
        )?;
        let oldest_snapshot = shared.layers.oldest_snapshot();

        let mut referee = shared.referee.lock();
        claims::wait_while_another_is_alone(&mut referee, self.owner, self.deadline)?;
        if referee.closed {
            return Err(Error::Closed);
        }
        referee.history.forget_through(oldest_snapshot);
        if !self.is_valid(&mut referee, &commit) {
            referee.conflicts += 1;
            return Err(Error::Conflict);
        }
        let sequence = referee.last_sequence + 1;
        let changes = give_positions(commit.changes, sequence)?;
        referee.last_sequence = sequence;
        referee.commits += 1;
        referee.history.record(sequence, changes.iter().map(|(key, _)| key));
        // Joining under the referee's lock keeps the queue in sequence order.
        let synced = commit.durability == Durability::Synced;
        let place = shared.queue.join(Accepted { sequence, changes, synced });
        // The history now protects the keys, so the next in line can wake while this commit is synced.
        if self.holds_claims.swap(false, Ordering::Relaxed) {
            referee.claims.release(self.owner);
        }
        drop(referee);

        shared.queue.finish(place, |group| shared.complete(group))
    }

    fn release(&self) {
        if self.holds_claims.swap(false, Ordering::Relaxed) {
            self.shared.referee.lock().claims.release(self.owner);
        }
    }
}

impl Drop for LocalSnapshot {
    fn drop(&mut self) {
        self.release();
    }
}

fn give_positions(
    mut changes: Vec<(SharedKey, Change)>,
    sequence: u64,
) -> Result<Vec<(SharedKey, Change)>> {
    for (key, change) in &mut changes {
        if let Change::Append(_) = change {
            *key = SharedKey::from(&*queue::committed_key(key, sequence)?);
        }
    }
    Ok(changes)
}
