//! The contract between transactions and whatever stores the keys.
//!
//! It asks only for what a distributed store can give too: ordered keys of bounded size, snapshots,
//! and a commit that is done, conflicting or unknown. There is no range delete, and no version in
//! any key above this line.

mod claims;
pub(crate) mod file;
pub(crate) mod layered;
mod local;
pub(crate) mod memory;
mod peers;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod shared_key;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use sha2::{Digest as _, Sha256};

pub use self::peers::Instance;
pub(crate) use self::peers::{Lease, Peers, Waker, new_instance};
pub(crate) use self::shared_key::SharedKey;
use crate::counters::Addition;
use crate::request::MemoryPool;
use crate::{
    Direction, Durability, Error, KeyRange, Request, Result, Statistics, TransactionOptions,
    location,
};

/// The largest value that any backend must store.
pub const MAX_VALUE_BYTES: usize = 64 << 20;

#[cfg_attr(not(feature = "postgres"), allow(unused_variables))]
pub(crate) fn open_url(url: &Path, create: bool) -> Result<Box<dyn Backend>> {
    let text = url.to_string_lossy();
    let detail = match text.split("://").next() {
        #[cfg(feature = "postgres")]
        Some("postgres" | "postgresql") => {
            return Ok(Box::new(postgres::Postgres::open(&text, create)?));
        }
        #[cfg(not(feature = "postgres"))]
        Some("postgres" | "postgresql") => "this Trefoil was built without the feature `postgres`",
        _ => "a database is a file or a postgres:// URL",
    };
    Err(Error::BadLocation { location: location::shown(url), detail: detail.to_owned() })
}

pub(crate) trait Backend: Send + Sync {
    /// Takes a snapshot that holds every acknowledged commit.
    fn begin(&self, terms: Terms<'_>) -> Result<Box<dyn Snapshot>>;

    /// The version of the catalog when a shared store last answered. Another server may have changed it since.
    fn last_seen_catalog_version(&self) -> Option<u64> {
        None
    }

    /// Whether another server has sent a heartbeat in the last few seconds.
    fn has_heard_from(&self, _instance: Instance) -> Result<bool> {
        Ok(false)
    }

    /// `None` if no other process can have the database open.
    fn peers(&self) -> Option<&dyn Peers> {
        None
    }

    /// What a snapshot taken now would give as [its own](Snapshot::catalog_version), if that is known at no cost.
    fn catalog_version(&self) -> Option<u64> {
        None
    }

    /// `None` unless it is a file that can be written.
    fn log(&self) -> Option<&dyn CommitLog> {
        None
    }

    /// `None` unless it was opened as a standby that follows an archive.
    fn standby_file(&self) -> Option<&crate::replica::StandbyFile> {
        None
    }

    /// Lets its cache use what requests leave idle of `pool`.
    fn borrow_from(&self, _pool: &Arc<MemoryPool>) {}

    fn statistics(&self) -> Statistics;

    /// Returns unused space, if it has a file of its own.
    fn compact(&self, _request: &Request) -> Result<()> {
        Ok(())
    }

    /// Comes before the last commits, so that a remote store that has stalled cannot hold them up for long.
    fn begin_closing(&self) {}

    /// Makes every commit durable and refuses later ones. Closing twice is harmless.
    fn close(&self) -> Result<()>;
}

/// How a snapshot is taken. By default it is fresh, and no wait has a limit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms<'a> {
    /// It first waits, in order of arrival, until the turn's keys are its alone. They stay so until it is released.
    pub(crate) turn: Option<&'a Turn>,
    /// Waits end then, with `TimedOut`.
    pub(crate) deadline: Option<Instant>,
    /// A remote store saves a round trip where these allow, and waits no longer than the request does.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    pub(crate) transaction: Option<(&'a TransactionOptions, &'a Request)>,
}

/// What a backend with a log of its own adds, for copies that follow it.
pub(crate) trait CommitLog {
    fn file_id(&self) -> u64;

    /// Calls `work` with the last commit in the log. A snapshot that it takes holds that one and no later.
    fn between_commits(&self, work: &mut dyn FnMut(u64));

    fn random_number(&self) -> Result<u64>;

    /// Makes the relaxed commits so far durable.
    fn sync(&self) -> Result<()>;

    #[cfg_attr(not(any(test, feature = "testing")), allow(dead_code))]
    fn step(&self, step: Step);
}

/// The background work of a file, which a simulation runs when it chooses.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(not(any(test, feature = "testing")), allow(dead_code, unreachable_pub))]
pub enum Step {
    /// Flushes the frozen overlay, if there is one.
    Checkpoint,
    /// Syncs the relaxed commits.
    SyncLog,
    /// Does the merges that are due amid writes, and returns space.
    Merge,
    /// The same, as after a pause in the writes.
    MergeWhileIdle,
}

/// The database as of one moment. Reads never wait for writers.
pub(crate) trait Snapshot: Send + Sync {
    /// A wait for a remote store ends with `request`.
    fn get(&self, key: &[u8], request: Option<&Request>) -> Result<Option<Bytes>>;

    /// The entries stay valid for as long as this snapshot lives. Waits for a remote store end with `request`.
    fn scan(
        &self,
        range: &KeyRange,
        direction: Direction,
        request: Option<&Request>,
    ) -> Result<Box<dyn Entries>>;

    /// Rising keys in `range` that cut it into parts worth a thread each. A store need not know any.
    fn split_points(&self, _range: &KeyRange) -> Result<Vec<Vec<u8>>> {
        Ok(Vec::new())
    }

    /// Hears what is about to be read, so that a remote store can send it together.
    fn expect(&self, _reads: Vec<ExpectedRead>, _request: &Request) {}

    /// Sums up the first `limit` entries of `range`. `None` if there are none, or if a remote store
    /// could not tell without sending them.
    fn digest(&self, range: &KeyRange, limit: usize) -> Result<Option<Digest>> {
        let mut entries = self.scan(range, Direction::Ascending, None)?;
        let (mut hash, mut last_key) = (Sha256::new(), None);
        for _ in 0..limit {
            if !entries.advance()? {
                break;
            }
            let (key, value) = entries.entry();
            [key, value].iter().for_each(|part| hash.update(Sha256::digest(part)));
            last_key = Some(key.to_vec());
        }
        Ok(last_key.map(|last_key| Digest { last_key, hash: hash.finalize().to_vec() }))
    }

    /// Snapshots that give the same number see the same catalog.
    fn catalog_version(&self) -> Option<u64> {
        None
    }

    /// Keeps other writers off `key` until release, or fails with `Conflict` if one came first.
    fn claim(&self, key: &SharedKey) -> Result<()>;

    /// Applies all of `commit` or none of it. It conflicts if, since this snapshot, another commit
    /// changed or locked a key that this one changes, locks or guards.
    fn commit(&self, commit: Commit) -> Result<()>;

    /// Whether it holds commits that were not yet safe, as one that had a turn may.
    fn reads_ahead(&self) -> bool {
        false
    }

    /// Takes the place of `commit` where nothing is written: waits for the commits that it has read
    /// ahead, and conflicts if one has failed, or if it was taken optimistically and has proved stale.
    fn confirm(&self) -> Result<()> {
        Ok(())
    }

    /// Gives up claims and turns. Dropping the snapshot does so too.
    fn release(&self);
}

#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub(crate) enum ExpectedRead {
    Key(SharedKey),
    /// The first `limit` entries of a range.
    Range {
        range: KeyRange,
        direction: Direction,
        limit: usize,
    },
}

#[derive(PartialEq)]
pub(crate) struct Digest {
    pub(crate) last_key: Vec<u8>,
    /// The SHA-256 of the SHA-256 of each key and value in turn.
    pub(crate) hash: Vec<u8>,
}

/// A position in a scan. It lends each entry, so scanning allocates nothing.
pub(crate) trait Entries: Send {
    /// Moves to the next entry, and returns whether there is one.
    fn advance(&mut self) -> Result<bool>;

    /// The key and value that the last successful `advance` reached.
    fn entry(&self) -> (&[u8], &[u8]);

    /// How many tombstones it has stepped over.
    fn deletions_passed(&self) -> u64 {
        0
    }
}

/// What a transaction that has conflicted waits for before it runs again.
#[derive(Debug, Clone, Default)]
pub(crate) struct Turn {
    /// Sorted and distinct.
    pub(crate) keys: Vec<SharedKey>,
    /// Also holds back other commits, for work whose keys keep changing or whose reads conflict.
    pub(crate) alone: bool,
    /// Only those that change something here need wait.
    pub(crate) territory: BTreeSet<KeyRange>,
    /// How often it has conflicted.
    pub(crate) losses: u32,
    /// The wait ends with this request.
    pub(crate) request: Option<Request>,
}

#[derive(Debug, Clone)]
pub(crate) enum Change {
    Put(Bytes),
    Delete,
    /// Conflicts like a write, and changes nothing.
    Lock,
    /// A queue entry under a provisional key. The backend gives it its position.
    Append(Bytes),
    /// Adds to counters. The backend works out the sum.
    Add(Arc<Addition>),
}

impl Change {
    /// What a reader of the key now finds, or `None` if that is as before.
    pub(crate) fn outcome(&self) -> Option<Option<&Bytes>> {
        match self {
            Self::Put(value) | Self::Append(value) => Some(Some(value)),
            Self::Delete => Some(None),
            Self::Lock => None,
            Self::Add(addition) => addition.sum().map(Some),
        }
    }

    /// Whether its key will have a value that it gives.
    pub(crate) fn stores(&self) -> bool {
        matches!(self, Self::Put(_) | Self::Append(_) | Self::Add(_))
    }

    /// Whether another writer of its key could conflict with it.
    pub(crate) fn is_contested(&self) -> bool {
        !matches!(self, Self::Append(_) | Self::Add(_))
    }

    pub(crate) fn value_bytes(&self) -> usize {
        self.outcome().flatten().map_or(0, Bytes::len)
    }
}

#[derive(Default)]
pub(crate) struct Commit {
    /// In key order.
    pub(crate) changes: Vec<(SharedKey, Change)>,
    pub(crate) guarded_keys: Vec<SharedKey>,
    pub(crate) guarded_ranges: Vec<KeyRange>,
    pub(crate) durability: Durability,
    /// On a standby, the number that the primary gave it.
    pub(crate) sequence: Option<u64>,
    /// Whether a size limit applies to it.
    pub(crate) adds_data: bool,
    /// The term that a background job began under.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    pub(crate) lease: Option<Lease>,
    /// A wait for another's turn ends with this request.
    pub(crate) request: Option<Request>,
}

impl Commit {
    /// Whether it changes a key in `territory`.
    fn enters(&self, territory: &BTreeSet<KeyRange>) -> bool {
        territory.iter().any(|range| range.contains_any(&self.changes, |(key, _)| key))
    }

    /// The keys on which another writer could conflict with this one.
    fn contested_keys(&self) -> impl Iterator<Item = &SharedKey> {
        self.changes.iter().filter(|(_, change)| change.is_contested()).map(|(key, _)| key)
    }
}
