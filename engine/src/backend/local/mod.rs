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
//! unless its writer asked for relaxed durability. Only a retry reads `ahead` of that.

mod ahead;
mod filter;
mod gaps;
mod group;
mod history;
mod layers;
mod overlay;
mod snapshot;
mod spilled;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use self::ahead::Ahead;
use self::gaps::Gaps;
pub(crate) use self::group::Accepted;
use self::group::CommitQueue;
use self::history::History;
pub(crate) use self::layers::{Base, Layers};
pub(crate) use self::overlay::Overlay;
use self::snapshot::LocalSnapshot;
use super::claims::{self, Claims, Owner};
use super::{Backend, Change, CommitLog, Snapshot, Terms};
use crate::options::MemoryPlan;
use crate::request::MemoryPool;
use crate::{Error, Request, Result, Statistics};

/// Makes commits outlive the process.
pub(crate) trait Journal: Send + Sync {
    /// Slows a writer of `bytes` down while storage lags behind.
    fn admit(&self, bytes: usize) -> Result<()>;

    /// Fails if the store is too full for `bytes` of new data.
    fn check_room(&self, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// What is in memory can no longer be trusted, and must not replace what was appended.
    fn stop_writing(&self, _cause: Error) {}

    /// As [`Backend::borrow_from`].
    fn borrow_from(&self, _pool: &Arc<MemoryPool>) {}

    /// Fills in what it knows.
    fn describe(&self, _statistics: &mut Statistics) {}

    /// Stores a group as safely as its strictest member asks. One thread calls at a time, and applies
    /// the group to the overlay before the next call.
    fn append(&self, group: &[Arc<Accepted>]) -> Result<()>;

    fn log(&self) -> Option<&dyn CommitLog> {
        None
    }

    /// Returns unused space.
    fn compact(&self, _request: &Request) -> Result<()> {
        Ok(())
    }

    /// Called once, after the last `append`.
    fn close(&self) -> Result<()>;
}

pub(crate) struct Local(Arc<Shared>);

struct Shared {
    layers: Arc<Layers>,
    journal: Box<dyn Journal>,
    /// Held only to decide, never across I/O.
    referee: Mutex<Referee>,
    /// Changed only under that lock.
    gaps: Gaps,
    queue: CommitQueue,
    next_owner: AtomicU64,
    /// The last commit that was accepted and could not be stored.
    last_failed: AtomicU64,
    /// A leader's panic. It may have applied part of a commit, so nothing more is published.
    poison: OnceLock<Arc<Error>>,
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

impl AsMut<Claims> for Referee {
    fn as_mut(&mut self) -> &mut Claims {
        &mut self.claims
    }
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
            gaps: Gaps::default(),
            queue: CommitQueue::default(),
            next_owner: AtomicU64::new(0),
            last_failed: AtomicU64::new(0),
            poison: OnceLock::new(),
        }))
    }
}

impl Backend for Local {
    fn begin(&self, Terms { turn, deadline, .. }: Terms<'_>) -> Result<Box<dyn Snapshot>> {
        let shared = &self.0;
        let owner = OnceLock::new();
        // The commit that won may still be on its way to the disk, and a snapshot without it would lose again.
        let mut unfinished = Vec::new();
        if let Some(turn) = turn {
            let (mut referee, owner) =
                (shared.referee.lock(), owner.get_or_init(|| shared.new_owner()));
            claims::wait_for_turn(&mut referee, *owner, turn, deadline)?;
            if turn.alone {
                let last_sequence = referee.last_sequence;
                drop(referee);
                shared.layers.wait_until_published(last_sequence);
            } else {
                unfinished = shared.queue.unfinished();
            }
        }
        let (view, ahead) = Ahead::with_view(shared, unfinished);
        Ok(Box::new(LocalSnapshot {
            view,
            ahead,
            shared: Arc::clone(shared),
            owner,
            deadline,
            holds_claims: AtomicBool::new(turn.is_some()),
        }))
    }

    fn catalog_version(&self) -> Option<u64> {
        Some(self.0.layers.catalog_version())
    }

    fn log(&self) -> Option<&dyn CommitLog> {
        self.0.journal.log()
    }

    fn borrow_from(&self, pool: &Arc<MemoryPool>) {
        self.0.journal.borrow_from(pool);
    }

    fn statistics(&self) -> Statistics {
        let Referee { commits, conflicts, .. } = *self.0.referee.lock();
        let open_snapshots = self.0.layers.open_snapshots() as u64;
        let mut statistics =
            Statistics { commits, conflicts, open_snapshots, ..Statistics::default() };
        self.0.journal.describe(&mut statistics);
        statistics.is_read_only |= self.0.check_not_poisoned().is_err();
        statistics
    }

    fn compact(&self, request: &Request) -> Result<()> {
        self.0.journal.compact(request)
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
    fn new_owner(&self) -> Owner {
        Owner(self.next_owner.fetch_add(1, Ordering::Relaxed))
    }

    /// The leader's work. It must not unwind, since every later writer waits for its turn.
    fn complete(&self, group: &[Arc<Accepted>]) -> Result<()> {
        self.check_not_poisoned()?;
        Error::catch_panic("a commit", || Ok(self.append_and_publish(group))).unwrap_or_else(
            |panic| {
                let cause = Arc::clone(self.poison.get_or_init(|| Arc::new(panic.clone())));
                self.journal.stop_writing(panic);
                self.layers.stop_publishing();
                Err(Error::CommitUnknown { cause })
            },
        )
    }

    fn check_not_poisoned(&self) -> Result<()> {
        self.poison.get().map_or(Ok(()), |cause| Err(Error::ReadOnly { cause: Arc::clone(cause) }))
    }

    /// A group that fails is published empty, since others wait on its numbers.
    fn append_and_publish(&self, group: &[Arc<Accepted>]) -> Result<()> {
        let appended = self
            .check_foundations(group)
            .and_then(|()| self.settle_additions(group))
            .and_then(|()| self.journal.append(group));
        let last_sequence = group.last().map_or(0, |commit| commit.sequence);
        if appended.is_err() {
            self.last_failed.store(last_sequence, Ordering::Release);
        }
        self.layers.publish(if appended.is_ok() { group } else { &[] }, last_sequence);
        appended
    }

    /// Only the leader knows which earlier commits have failed. The log gets the sums, so a replay adds nothing twice.
    fn settle_additions(&self, group: &[Arc<Accepted>]) -> Result<()> {
        for (position, commit) in group.iter().enumerate() {
            for (key, change) in &commit.changes {
                if let Change::Add(addition) = change {
                    let in_group = ahead::latest_value(&group[..position], key);
                    addition.settle(in_group.map_or_else(|| self.layers.view().get(key), Ok)?);
                }
            }
        }
        Ok(())
    }

    /// Conflicts if one of `commits` has read ahead, and what it read may have failed since.
    fn check_foundations(&self, commits: &[Arc<Accepted>]) -> Result<()> {
        let mut read_ahead = commits.iter().filter_map(|commit| commit.read_ahead_of);
        read_ahead.try_for_each(|published| self.check_none_failed_after(published))
    }

    fn check_none_failed_after(&self, sequence: u64) -> Result<()> {
        self.check_not_poisoned()?;
        let has_failed = self.last_failed.load(Ordering::Acquire) > sequence;
        if has_failed { Err(Error::Conflict) } else { Ok(()) }
    }
}
