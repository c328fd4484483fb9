//! Readings of the lanes, which are this backend's snapshots, and the store's clock that comes with them.
//!
//! The store reads all lanes at one instant, so of two readings one holds all that the other does, and
//! the sums of their stamps tell which. Transactions that begin together share one.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_postgres::Row;

use super::pool::column;
use crate::{Clock, Error, Result, Timestamp, Uptime};

/// A macro, so that another statement can include it.
macro_rules! read_lanes {
    () => {
        "SELECT array_agg(stamp ORDER BY lane), sum(catalog)::bigint, micros() FROM lanes"
    };
}
pub(super) use read_lanes;
pub(super) const READ_LANES: &str = read_lanes!();

/// A request that has run for longer than this reads the lanes afresh.
const LONGEST_REUSE: Duration = Duration::from_millis(100);
/// The heartbeat reads the lanes more often than this, unless the store is away.
const LONGEST_PROVISIONAL_USE: Duration = Duration::from_secs(5);
/// For this long, a sighting of the store's clock is kept if later ones were slower on their way.
const SIGHTING_LASTS: Duration = Duration::from_secs(1);

pub(super) struct Reading {
    pub(super) stamps: Vec<i64>,
    pub(super) rank: i64,
    pub(super) catalog_version: i64,
}

#[derive(Default)]
pub(super) struct Readings {
    state: Mutex<State>,
    pub(super) clock: Arc<StoreClock>,
}

#[derive(Default)]
struct State {
    latest: Option<Latest>,
    /// Oldest first.
    in_use: VecDeque<Weak<Reading>>,
    /// When a commit of this server last ended without a reading that holds it.
    last_unread_commit: Option<Instant>,
}

struct Latest {
    reading: Arc<Reading>,
    /// It holds every commit that was acknowledged before this.
    asked: Instant,
    answered: Instant,
}

impl Readings {
    /// Takes in an answer to [`READ_LANES`], and returns the latest reading.
    pub(super) fn note(&self, rows: &[Row], asked: Instant) -> Result<Arc<Reading>> {
        let (stamps, catalog_version): (Vec<i64>, i64) =
            (column(rows.first(), 0)?, column(rows.first(), 1)?);
        if stamps.len() != super::LANES {
            return Err(Error::damaged("the store's table of lanes"));
        }
        self.clock.note(Timestamp::from_micros(column(rows.first(), 2)?));
        let rank = stamps.iter().sum();
        let state = &mut *self.state.lock();
        let mut asked = asked;
        if let Some(latest) = &mut state.latest {
            // Answers on two connections can overtake each other. Otherwise a lower rank is the truth:
            // the store has lost commits, as to a standby that lagged.
            let was_overtaken = rank < latest.reading.rank && asked < latest.answered;
            asked = asked.max(latest.asked);
            if was_overtaken || stamps == latest.reading.stamps {
                latest.asked = asked;
                return Ok(Arc::clone(&latest.reading));
            }
        }
        let reading = Arc::new(Reading { stamps, rank, catalog_version });
        state.in_use.push_back(Arc::downgrade(&reading));
        state.latest =
            Some(Latest { reading: Arc::clone(&reading), asked, answered: Instant::now() });
        Ok(reading)
    }

    pub(super) fn note_unread_commit(&self) {
        self.state.lock().last_unread_commit = Some(Instant::now());
    }

    /// The latest reading, if it holds all of this server's commits.
    pub(super) fn latest(&self) -> Option<Arc<Reading>> {
        self.latest_if_asked_after(None)
    }

    /// The same, if it also holds what any server acknowledged before `moment`.
    pub(super) fn taken_after(&self, moment: Instant) -> Option<Arc<Reading>> {
        self.latest_if_asked_after(Some(moment)).filter(|_| moment.elapsed() < LONGEST_REUSE)
    }

    /// The same as [`Self::latest`], if it is likely to be current.
    pub(super) fn recent(&self) -> Option<Arc<Reading>> {
        self.latest_if_asked_after(Instant::now().checked_sub(LONGEST_PROVISIONAL_USE))
    }

    pub(super) fn last_seen_catalog_version(&self) -> Option<i64> {
        self.state.lock().latest.as_ref().map(|latest| latest.reading.catalog_version)
    }

    fn latest_if_asked_after(&self, moment: Option<Instant>) -> Option<Arc<Reading>> {
        let state = self.state.lock();
        let latest = state.latest.as_ref()?;
        (Some(latest.asked) > state.last_unread_commit.max(moment))
            .then(|| Arc::clone(&latest.reading))
    }

    /// No snapshot of this server, now or later, is older.
    pub(super) fn oldest(&self) -> Option<Arc<Reading>> {
        let in_use = &mut self.state.lock().in_use;
        in_use.retain(|reading| reading.strong_count() > 0);
        in_use.iter().find_map(Weak::upgrade)
    }
}

/// The store's time when last seen, plus the time since. It is never ahead of the store, nor behind
/// the latest reading, so a transaction's time is later than that of every commit that it sees.
#[derive(Default)]
pub(super) struct StoreClock(Mutex<Option<(Timestamp, Instant)>>);

impl StoreClock {
    fn note(&self, time: Timestamp) {
        let mut sighting = self.0.lock();
        if sighting.is_none_or(|(seen, at)| {
            at.elapsed() > SIGHTING_LASTS || seen.plus(at.elapsed()) < time
        }) {
            *sighting = Some((time, Instant::now()));
        }
    }
}

impl Clock for StoreClock {
    fn now(&self) -> Timestamp {
        self.0.lock().map_or(Timestamp::MIN, |(seen, at)| seen.plus(at.elapsed()))
    }

    fn uptime(&self) -> Option<Uptime> {
        Some(Uptime::of_this_machine())
    }
}
