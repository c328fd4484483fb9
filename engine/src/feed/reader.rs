//! Following the feed. A reader holds a position and a bounded batch, and never a snapshot.

use std::collections::VecDeque;
use std::time::Duration;

use super::entry::{self, Commit, Commits, Head};
use super::position::{Position, keys_after, true_time};
use super::{find, switch, trim};
use crate::{Direction, Engine, Error, ObjectId, Result, Timestamp, Transaction};

/// A batch ends with the commit that takes it past this size.
const BATCH_BYTES: usize = 256 << 10;
/// Other servers cannot ring the bell.
const POLL_EVERY: Duration = Duration::from_millis(50);

/// Where a [`Reader`] begins.
#[derive(Debug, Clone, Copy, Default)]
pub enum Start {
    /// With the next commit.
    #[default]
    Now,
    /// With the oldest commit that is kept.
    Oldest,
    /// With the commit after this position.
    After(Position),
    /// With the first commit at this time or later.
    At(Timestamp),
}

/// Gives each commit once, in order.
#[derive(Debug)]
pub struct Reader {
    engine: Engine,
    /// After the last commit that was handed out.
    position: Position,
    batch: VecDeque<Commit>,
    /// A start that lies in the future.
    not_before: Timestamp,
    /// How often the bell had rung when the reader last found nothing, unless it has found something since.
    caught_up_at: Option<u64>,
}

impl Reader {
    /// Switches the feed on if need be, unless there is a position to go on from.
    pub fn open(engine: &Engine, start: Start) -> Result<Self> {
        if !matches!(start, Start::After(_)) {
            switch::switch_on_for_reader(engine)?;
        }
        let tx = engine.scope().read()?;
        let feed = find(&tx)?.ok_or(Error::HistoryLost)?;
        let position = match start {
            Start::Now => entry::end(&tx, feed.id, Direction::Descending)?.position,
            Start::Oldest => entry::base(&tx, feed.id)?.position,
            Start::After(position) => check_kept(&tx, feed.id, position).map(|()| position)?,
            Start::At(time) => last_before(&tx, feed.id, time)?,
        };
        trim::note_reader(&tx, &feed, position.time)?;
        Ok(Self {
            engine: engine.clone(),
            position,
            batch: VecDeque::new(),
            not_before: if let Start::At(time) = start { time } else { Timestamp::MIN },
            caught_up_at: None,
        })
    }

    /// Where another reader would go on from.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The next commit, if there is one yet.
    pub fn try_next(&mut self) -> Result<Option<Commit>> {
        loop {
            if self.batch.is_empty() {
                self.fetch()?;
            }
            let Some(commit) = self.batch.pop_front() else { return Ok(None) };
            self.position = commit.position;
            if commit.time() >= self.not_before {
                self.not_before = Timestamp::MIN;
                return Ok(Some(commit));
            }
        }
    }

    /// Sleeps until [`Reader::try_next`] is worth calling again, or for `limit`.
    pub fn wait(&self, limit: Duration) -> Result<()> {
        let limit = if self.engine.is_shared() { limit.min(POLL_EVERY) } else { limit };
        self.caught_up_at.map_or(Ok(()), |seen| self.engine.core.feed_bell.wait(seen, limit))
    }

    fn fetch(&mut self) -> Result<()> {
        // Taken before the snapshot, so that no commit falls between the two.
        let rings = self.engine.core.feed_bell.rings();
        let tx = self.engine.scope().read()?;
        let feed = find(&tx)?.ok_or(Error::HistoryLost)?;
        check_kept(&tx, feed.id, self.position)?;
        let mut commits = Commits::after(&tx, feed.id, self.position)?;
        let (mut batch, mut bytes) = (VecDeque::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(commit) = commits.next()?
        {
            bytes += commit.size_bytes();
            batch.push_back(commit);
        }
        let latest = batch.iter().map(Commit::time).max();
        latest.map_or(Ok(()), |time| trim::note_reader(&tx, &feed, time))?;
        (self.caught_up_at, self.batch) = (batch.is_empty().then_some(rings), batch);
        Ok(())
    }
}

fn check_kept(tx: &Transaction, feed: ObjectId, position: Position) -> Result<()> {
    let key = position.key(feed);
    let head = tx.get(&key)?.map(|value| Head::of(&key, &value)).transpose()?.flatten();
    head.filter(|head| head.position == position).map(drop).ok_or(Error::HistoryLost)
}

/// The position before the first commit at `time` or later.
fn last_before(tx: &Transaction, feed: ObjectId, time: Timestamp) -> Result<Position> {
    let Head { mut position, trimmed_through } = entry::base(tx, feed)?;
    if Some(time) <= trimmed_through.map(|latest| true_time(tx, latest)) {
        return Err(Error::HistoryLost);
    }
    let mut entries = tx.scan(&keys_after(feed, position.commit), Direction::Ascending)?;
    while let Some((key, value)) = entries.next()? {
        match Head::of(key, value)? {
            Some(head) if true_time(tx, head.position.time) >= time => break,
            Some(head) => position = head.position,
            None => {}
        }
    }
    Ok(position)
}
