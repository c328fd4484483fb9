//! A standby's side: asks for the next segment, again and again.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trefoil_engine::replica::Status;
use trefoil_engine::{Engine, Timestamp};

use crate::archive::Archive;
use crate::archiver::Trouble;
use crate::replay::{self, Applied, Cursor};
use crate::settings::Sizes;
use crate::{Error, Result, segment};

/// A segment that is missing looks like one that is yet to come. Only a listing tells them apart, and costs more.
const POLLS_PER_LISTING: u32 = 40;
/// After this many segments in a row it is behind, and a listing tells how many to ask for at once.
const HITS_PER_LISTING: u32 = 4;

pub(crate) struct Follower {
    archive: Archive,
    sizes: Sizes,
    /// Absent unless the database is a standby. It is held during requests.
    place: Mutex<Option<Place>>,
    health: Mutex<Health>,
}

struct Place {
    cursor: Cursor,
    /// The last segment that a listing has shown.
    last_listed: u64,
    polls_until_listing: u32,
    hits: u32,
}

#[derive(Default)]
struct Health {
    behind_since: Option<Instant>,
    trouble: Trouble,
    gaps: u64,
}

impl Follower {
    pub(crate) fn new(archive: Archive, sizes: Sizes) -> Self {
        Self { archive, sizes, place: Mutex::default(), health: Mutex::default() }
    }

    /// Takes what the archive holds now. If that is away or damaged, the standby can still be read.
    pub(crate) fn start(&self, engine: &Engine) -> Result<()> {
        let not_followed = || Error::NotFollowed { place: self.archive.place.clone() };
        let cursor = Cursor::of(engine).ok_or_else(not_followed)?;
        if self.archive.id().is_ok_and(|id| id != cursor.archive) {
            return Err(not_followed());
        }
        *self.place.lock() =
            Some(Place { cursor, last_listed: 0, polls_until_listing: 0, hits: 0 });
        match self.catch_up(engine) {
            Err(error @ Error::LeftBehind { .. }) => Err(error),
            _ => Ok(()),
        }
    }

    /// Applies the segments that are there when it is called, since a busy primary always has another.
    pub(crate) fn catch_up(&self, engine: &Engine) -> Result<()> {
        let reached = || self.place.lock().as_ref().map_or(u64::MAX, |place| place.cursor.segment);
        let listed = self.archive.last_segment_after(reached().min(segment::HIGHEST_NUMBER));
        let last = self.noting(listed)?.unwrap_or(0);
        self.place.lock().iter_mut().for_each(|place| place.last_listed = last);
        while reached() < last && self.step(engine)? {}
        if reached() >= last {
            self.health.lock().behind_since = None;
        }
        Ok(())
    }

    /// Runs `promote` while nothing is applied, and follows no more if it succeeds.
    pub(crate) fn end_with(&self, promote: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut place = self.place.lock();
        promote().map(|()| *place = None)
    }

    /// Applies the next few segments. Returns false if there is none yet.
    pub(crate) fn step(&self, engine: &Engine) -> Result<bool> {
        let mut place = self.place.lock();
        let Some(place) = &mut *place else { return Ok(false) };
        let outcome = self.advance(engine, place);
        if outcome.is_err() {
            place.polls_until_listing = 0;
        }
        self.noting(outcome).inspect(|&has_advanced| {
            let behind_since = &mut self.health.lock().behind_since;
            *behind_since = has_advanced.then(|| behind_since.unwrap_or_else(Instant::now));
        })
    }

    fn noting<T>(&self, outcome: Result<T>) -> Result<T> {
        let mut health = self.health.lock();
        let lag = match &outcome {
            Ok(_) => Duration::ZERO,
            Err(_) => health.behind_since.get_or_insert_with(Instant::now).elapsed(),
        };
        health.trouble.note("following the archive", outcome.as_ref().err(), lag);
        outcome
    }

    fn advance(&self, engine: &Engine, place: &mut Place) -> Result<bool> {
        let (archive, id, next) = (&self.archive, place.cursor.archive, place.cursor.segment + 1);
        if place.last_listed < next
            && (place.polls_until_listing == 0 || place.hits >= HITS_PER_LISTING)
        {
            place.last_listed = archive.last_segment_after(next - 1)?.unwrap_or(0);
            (place.polls_until_listing, place.hits) = (POLLS_PER_LISTING, 0);
            if place.last_listed == 0 && archive.id().is_ok_and(|found| found != id) {
                return Err(Error::NotFollowed { place: archive.place.clone() });
            }
        }
        let last = place.last_listed.clamp(next, next + archive.store.width() as u64 - 1);
        for segment in archive.each(next..=last, |number| archive.segment(number, Some(id))) {
            let applied = match segment {
                Err(Error::Missing { .. }) if place.last_listed < next => {
                    (place.polls_until_listing, place.hits) =
                        (place.polls_until_listing.saturating_sub(1), 0);
                    return Ok(false);
                }
                segment => segment.and_then(|segment| {
                    replay::apply(
                        (archive, self.sizes),
                        engine,
                        &mut place.cursor,
                        &segment,
                        Timestamp::MAX,
                    )
                }),
            };
            let obstacle = match applied {
                Ok(Applied::Gap) => Error::AwaitingBase { place: archive.place.clone() },
                Ok(_) => continue,
                Err(error) if error.is_damage() => error,
                Err(error) => return Err(error),
            };
            return self.go_around(engine, &mut place.cursor, obstacle).map(|()| true);
        }
        place.hits += 1;
        Ok(true)
    }

    /// Moves to the newest base, if that lies beyond the next segment, or the log has begun afresh with it.
    fn go_around(&self, engine: &Engine, cursor: &mut Cursor, obstacle: Error) -> Result<()> {
        let Some(newest) = self.archive.base_names()?.pop() else { return Err(obstacle) };
        let base = self.archive.base(newest, Some(cursor.archive))?;
        if newest.segment <= cursor.segment && base.stretch == cursor.stretch {
            return Err(obstacle);
        }
        *cursor = replay::leap((&self.archive, self.sizes), engine, &base)?;
        let cause = if obstacle.is_damage() { obstacle.to_string() } else { "a gap".to_owned() };
        tracing::warn!(cause, "the standby has gone on from the newest base copy");
        self.health.lock().gaps += 1;
        Ok(())
    }

    pub(crate) fn status(&self) -> Status {
        let health = self.health.lock();
        Status {
            lag: health.behind_since.map_or(Duration::ZERO, |since| since.elapsed()),
            unsent_bytes: 0,
            is_failing: health.trouble.is_lasting(),
            gaps: health.gaps,
        }
    }
}
