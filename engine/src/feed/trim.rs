//! Keeps the feed within its retention, and switches off one that nobody reads.
//!
//! Writers share no counter, so the job adds up what they appended since it last looked. It then drops
//! whole commits from the old end, and shrinks the last of them to the new base.

use std::time::Duration;

use super::entry::{self, Head};
use super::position::{Position, keys_after, true_time};
use super::switch::Settings;
use super::{NAME, find};
use crate::catalog::{self, Object};
use crate::{
    Direction, Durability, Engine, Error, Family, Job, Key, Next, ObjectId, Result, Timestamp,
    Transaction,
};

/// How long the job lets changes gather.
pub(super) const REST: Duration = Duration::from_secs(1);
const BATCH_COMMITS: usize = 2000;
const BATCH_BYTES: u64 = 16 << 20;
/// Readers write down that they are there at most this often.
const READER_LEASE: Duration = Duration::from_secs(600);
/// History may take one part in this many of a file's size limit.
const SHARE_OF_FILE: u64 = 8;

fn state(feed: ObjectId, name: &str) -> Key {
    Key::new(feed, Family::STATE).with(name)
}

fn read_state<const N: usize>(tx: &Transaction, key: &Key) -> Result<Option<[u8; N]>> {
    let stored = tx.get(key)?.map(|stored| (*stored).try_into());
    stored.transpose().map_err(|_| Error::damaged("the state of the change feed"))
}

/// The bytes of the commits after the base, up to and including `counted_through`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Size {
    bytes: u64,
    counted_through: u64,
}

impl Size {
    pub(super) fn read(tx: &Transaction, feed: ObjectId) -> Result<Self> {
        let both = read_state(tx, &state(feed, "size"))?.map_or(0, u128::from_le_bytes);
        Ok(Self { bytes: both as u64, counted_through: (both >> 64) as u64 })
    }

    fn write(self, tx: &Transaction, feed: ObjectId) -> Result<()> {
        tx.put(
            &state(feed, "size"),
            [self.bytes, self.counted_through].map(u64::to_le_bytes).concat(),
        )
    }
}

fn wanted_until(tx: &Transaction, feed: ObjectId) -> Result<Timestamp> {
    let stored = read_state(tx, &state(feed, "wanted"))?;
    Ok(stored.map_or(Timestamp::MIN, |time| Timestamp::from_micros(i64::from_le_bytes(time))))
}

/// Notes that a reader has come to a commit of this time. One that only waits writes nothing.
pub(super) fn note_reader(
    tx: &Transaction,
    feed: &Object<Settings>,
    time: Timestamp,
) -> Result<()> {
    if !feed.definition.on_demand || time <= wanted_until(tx, feed.id)? {
        return Ok(());
    }
    let noted = tx.engine().scope().with_durability(Durability::Relaxed).write(|tx| {
        if find(tx)?.is_none_or(|current| current.id != feed.id) {
            return Ok(());
        }
        tx.makes_room();
        let until = tx.now().max(time).plus(READER_LEASE);
        tx.put(&state(feed.id, "wanted"), until.micros().to_le_bytes().to_vec())
    });
    // A database that cannot be written can still be read.
    noted.or_else(|error| match error {
        Error::ReadOnly { .. } | Error::Standby | Error::OpenedReadOnly | Error::Io { .. } => {
            Ok(())
        }
        error => Err(error),
    })
}

/// A commit's place in the queue, and the room that it takes.
struct Stored {
    position: Position,
    keys: Vec<Vec<u8>>,
    bytes: u64,
}

/// A batch of the commits after `commit`, which also ends before the first that is not `wanted`. That
/// is told each position and the bytes before it. Also returns the time of the commit that follows.
fn batch_after(
    tx: &Transaction,
    feed: ObjectId,
    commit: u64,
    wanted: impl Fn(Position, u64) -> bool,
) -> Result<(Vec<Stored>, Option<Timestamp>)> {
    let mut entries = tx.scan(&keys_after(feed, commit), Direction::Ascending)?;
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while let Some((key, value)) = entries.next()? {
        if let Some(Head { position, .. }) = Head::of(key, value)? {
            if batch.len() == BATCH_COMMITS || bytes >= BATCH_BYTES || !wanted(position, bytes) {
                return Ok((batch, Some(position.time)));
            }
            batch.push(Stored { position, keys: Vec::new(), bytes: 0 });
        }
        let Some(stored) = batch.last_mut() else { continue };
        let size = (key.len() + value.len()) as u64;
        stored.keys.push(key.to_vec());
        stored.bytes += size;
        bytes += size;
    }
    Ok((batch, None))
}

pub(super) struct Trimmer;

impl Job for Trimmer {
    fn name(&self) -> &'static str {
        NAME
    }

    fn run(&mut self, engine: &Engine) -> Result<Next> {
        let next = engine.scope().with_durability(Durability::Relaxed).write(|tx| {
            tx.makes_room();
            find(tx)?.map_or(Ok(Next::WhenWoken), |feed| step(tx, &feed))
        })?;
        Ok(next.by_the_clock(engine))
    }
}

fn step(tx: &Transaction, feed: &Object<Settings>) -> Result<Next> {
    let (core, retention) = (&tx.engine().core, feed.definition.retention);
    let (base, before) = (entry::base(tx, feed.id)?, Size::read(tx, feed.id)?);
    let counted_through = before.counted_through.max(base.position.commit);
    let (new, uncounted) = batch_after(tx, feed.id, counted_through, |_, _| true)?;
    let mut size = Size {
        bytes: before.bytes + new.iter().map(|commit| commit.bytes).sum::<u64>(),
        counted_through: new.last().map_or(counted_through, |commit| commit.position.commit),
    };

    let most_bytes = retention.bytes.min(core.file_size_limit / SHARE_OF_FILE);
    // A leap of the clock that may yet be taken back ages nothing.
    let now = tx.confirmed_time();
    let due = |time| true_time(tx, time).plus(retention.age);
    let (old, oldest_kept) = batch_after(tx, feed.id, base.position.commit, |position, freed| {
        position.commit <= size.counted_through
            && (size.bytes.saturating_sub(freed) > most_bytes || due(position.time) <= now)
    })?;
    if let Some(last) = old.last() {
        // Every position that a reader holds is about to be too old, so nobody can resume.
        if feed.definition.on_demand && last.position.time > wanted_until(tx, feed.id)? {
            tx.guard(&state(feed.id, "wanted"));
            return catalog::remove(tx, feed).map(|()| Next::WhenWoken);
        }
        tx.delete(&base.position.key(feed.id))?;
        old.iter().flat_map(|commit| &commit.keys).try_for_each(|key| tx.delete(key))?;
        let times = old.iter().map(|commit| commit.position.time).chain(base.trimmed_through);
        let times = times.map(|time| true_time(tx, time));
        let latest = times.fold(Timestamp::MIN, Timestamp::max);
        tx.put(&last.position.key(feed.id), entry::encode_base(last.position.time, latest))?;
        size.bytes = size.bytes.saturating_sub(old.iter().map(|commit| commit.bytes).sum());
    }
    if size != before {
        size.write(tx, feed.id)?;
    }
    Ok(match oldest_kept {
        None => Next::WhenWoken,
        Some(time) if uncounted.is_some() || size.bytes > most_bytes || due(time) <= now => {
            Next::Now
        }
        Some(time) => Next::At(due(time).max(now.plus(REST))),
    })
}
