//! A standby's side: asks for the next segment, again and again.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trefoil_engine::replica::{Position, Status};
use trefoil_engine::{Engine, Options, Timestamp};

use crate::archive::Archive;
use crate::archiver::Trouble;
use crate::base::Base;
use crate::replay::{self, Applied, Cursor};
use crate::restore::Restore;
use crate::settings::Sizes;
use crate::{Error, Result, segment};

/// A segment that is missing looks like one that is yet to come. Only a listing tells them apart, and costs more.
const POLLS_PER_LISTING: u32 = 40;
/// After this many segments in a row it is behind, and a listing tells how many to ask for at once.
const HITS_PER_LISTING: u32 = 4;

pub(crate) struct Follower {
    archive: Archive,
    sizes: Sizes,
    /// For the file that replaces the standby's.
    options: Options,
    is_stopped: AtomicBool,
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
    /// Where it was when it was found to be too far behind, until its file has been replaced.
    left_at: Option<Position>,
    /// Whether its file takes no more writes until it has been opened again.
    has_failed: bool,
}

#[derive(Default)]
struct Health {
    behind_since: Option<Instant>,
    trouble: Trouble,
    gaps: u64,
}

/// A file that has been moved or replaced is not the standby's to open again.
fn is_failed_write(engine: &Engine, error: &Error) -> bool {
    use trefoil_engine::Error::{CommitUnknown, Displaced, Io, ReadOnly};
    match error {
        Error::Engine(ReadOnly { cause } | CommitUnknown { cause }) => {
            !matches!(**cause, Displaced { .. })
        }
        // After some failures the file cannot be read either.
        Error::Engine(Io { .. }) => engine.statistics().is_read_only,
        _ => false,
    }
}

impl Follower {
    pub(crate) fn new(archive: Archive, sizes: Sizes, options: Options) -> Self {
        let (is_stopped, place, health) = Default::default();
        Self { archive, sizes, options, is_stopped, place, health }
    }

    /// Cuts short the loading of a base, which a later opening goes on with.
    pub(crate) fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    /// Takes what the archive holds now. If that is away or damaged, the standby can still be read.
    pub(crate) fn start(&self, engine: &Engine) -> Result<()> {
        let not_followed = || Error::NotFollowed { place: self.archive.place.clone() };
        let cursor = Cursor::of(engine).ok_or_else(not_followed)?;
        if self.archive.id().is_ok_and(|id| id != cursor.archive) {
            return Err(not_followed());
        }
        *self.place.lock() = Some(Place {
            cursor,
            last_listed: 0,
            polls_until_listing: 0,
            hits: 0,
            left_at: None,
            has_failed: false,
        });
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
        if let Err(error) = &outcome {
            place.polls_until_listing = 0;
            place.has_failed |= is_failed_write(engine, error);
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
        if place.has_failed {
            engine.reopen_file()?;
            let not_followed = || Error::NotFollowed { place: self.archive.place.clone() };
            (place.cursor, place.has_failed) =
                (Cursor::of(engine).ok_or_else(not_followed)?, false);
            tracing::warn!("the standby has recovered from a failed write");
        }
        if place.left_at.is_some() {
            let obstacle = Error::AwaitingBase { place: self.archive.place.clone() };
            return self.go_around(engine, place, obstacle).map(|()| true);
        }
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
            return self.go_around(engine, place, obstacle).map(|()| true);
        }
        place.hits += 1;
        Ok(true)
    }

    /// Moves to the newest base, if that lies beyond the next segment, or the log has begun afresh with it.
    fn go_around(&self, engine: &Engine, place: &mut Place, obstacle: Error) -> Result<()> {
        let cursor = place.cursor;
        let Some(newest) = self.archive.base_names()?.pop() else { return Err(obstacle) };
        let base = self.archive.base(newest, Some(cursor.archive))?;
        if newest.segment <= cursor.segment && base.stretch == cursor.stretch {
            return Err(obstacle);
        }
        // In another history, what has been cached by its commit's number would be wrong.
        let own = place.left_at.map_or_else(|| engine.position(), Ok)?;
        if base.position.history != own.history || base.position.sequence <= own.sequence {
            return Err(Error::LeftBehind { place: self.archive.place.clone() });
        }
        if place.left_at.is_none() {
            match replay::leap((&self.archive, self.sizes), engine, &base) {
                Err(Error::LeftBehind { .. }) => place.left_at = Some(own),
                outcome => outcome?,
            }
        }
        if place.left_at.is_some() {
            self.replace_file(engine, &base)?;
        }
        (place.cursor, place.left_at) = (Cursor::at(&base), None);
        let cause = if obstacle.is_damage() { obstacle.to_string() } else { "a gap".to_owned() };
        tracing::warn!(cause, "the standby has gone on from the newest base copy");
        self.health.lock().gaps += 1;
        Ok(())
    }

    fn replace_file(&self, engine: &Engine, base: &Base) -> Result<()> {
        let left_behind = || Error::LeftBehind { place: self.archive.place.clone() };
        let file = engine.standby_path().ok_or_else(left_behind)?;
        self.health.lock().behind_since.get_or_insert_with(Instant::now);
        tracing::info!("the standby is far behind, and loads the newest base copy into a new file");
        let restore = Restore {
            archive: &self.archive,
            sizes: self.sizes,
            options: self.options.clone(),
            at: None,
            progress: &mut |_| (),
            is_stopped: &|| self.is_stopped.load(Relaxed),
        };
        restore.replace(engine, file, base)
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
