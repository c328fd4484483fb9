//! A second copy: restoring from an archive, and promoting a standby.
//!
//! [`Options::archive`] makes a database write an archive, and [`Options::follow`] makes a standby.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{Duration, SystemTime};

#[doc(hidden)]
pub use trefoil_archive::Progress;
use trefoil_archive::{Settings, Survey, time};
use trefoil_engine::{Engine, ManualClock, Timestamp, inspect};
use trefoil_session::{IN_MEMORY, with_front_ends};

use crate::{Database, Error, Options, Result};

/// Those that had passed before the restored moment come first, and a database that runs has few.
const DEADLINES_READ: usize = 100_000;

/// An archive, to be looked at or restored. A database may be writing to it meanwhile.
#[derive(Debug, Clone)]
pub struct Archive(trefoil_archive::Archive);

/// What an archive holds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Contents {
    /// The periods in which every moment can be restored, oldest first. Between two of them the archive has a gap.
    pub periods: Vec<RangeInclusive<SystemTime>>,
    /// The time of the last commit, if that follows a gap and cannot be restored until a base copy has arrived.
    pub awaiting_base: Option<SystemTime>,
    /// Names each object that was found to be missing, damaged or foreign.
    pub problems: Vec<String>,
}

/// What a restore has made.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Restored {
    /// The moment that the copy shows.
    pub time: SystemTime,
    /// Whether some of its data has since passed its TTL or retention, so that only a clock set to `time` shows it.
    pub has_expired_data: bool,
    /// What was wrong with the archive, and did not stop the restore.
    pub warnings: Vec<String>,
}

/// How far an archive is behind its database, or a standby behind its archive.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Lag {
    /// How long the oldest commit that cannot yet be restored has waited. On a standby, how long it has been since it
    /// had all that the archive held.
    pub time: Duration,
    /// The size of the commits that wait to be sent.
    pub unsent_bytes: u64,
    /// Whether the last attempt to reach the archive failed. The cause is logged through `tracing`.
    pub is_failing: bool,
    /// How many gaps there have been since the database was opened.
    pub gaps: u64,
}

impl Contents {
    fn of(survey: trefoil_archive::Result<Survey>) -> Result<Self> {
        let survey = survey.map_err(Error::of_archive)?;
        Ok(Self {
            periods: survey.spans.iter().map(|span| span.first.into()..=span.last.into()).collect(),
            awaiting_base: survey.awaiting_base.map(Into::into),
            problems: survey.problems.iter().map(ToString::to_string).collect(),
        })
    }
}

impl Archive {
    /// The archive in a folder, or with the feature `s3` at an `s3://bucket/prefix`.
    pub fn at(place: impl AsRef<Path>) -> Result<Self> {
        trefoil_archive::Archive::at(place.as_ref()).map(Self).map_err(Error::of_archive)
    }

    /// What can be restored. It reads only a few objects.
    pub fn contents(&self) -> Result<Contents> {
        Contents::of(self.0.survey())
    }

    /// The same, once every object has been read and verified.
    pub fn check(&self) -> Result<Contents> {
        self.check_with(&mut |_, _| ())
    }

    /// For the command line. Not covered by any promise.
    #[doc(hidden)]
    pub fn check_with(&self, progress: &mut dyn FnMut(u64, u64)) -> Result<Contents> {
        Contents::of(self.0.check(progress))
    }

    /// Makes a new, closed database with exactly the transactions committed by `at`, or with all of them. It never
    /// overwrites a file, and the same call goes on with a restore that was cut short. Of `options`, only the memory
    /// budget and the clock matter.
    pub fn restore(
        &self,
        destination: impl AsRef<Path>,
        at: Option<SystemTime>,
        options: Options,
    ) -> Result<Restored> {
        self.restore_with(destination.as_ref(), at, options, &mut |_| ())
    }

    /// For the command line. Not covered by any promise.
    #[doc(hidden)]
    pub fn restore_with(
        &self,
        destination: &Path,
        at: Option<SystemTime>,
        options: Options,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Restored> {
        let (options, at) = (options.engine.background_jobs(false), at.map(Timestamp::from));
        let now = Engine::in_memory(options.clone())?.now();
        let restored = self
            .0
            .restore(destination, at, options.clone(), progress)
            .map_err(Error::of_archive)?;
        let as_it_was = with_front_ends(options.clock(ManualClock::new(restored.time)));
        let copy = Engine::open(destination, as_it_was)?;
        let has_expired_data = expires_by(&copy, now)?;
        copy.close()?;
        Ok(Restored { time: restored.time.into(), has_expired_data, warnings: restored.warnings })
    }

    /// Reads a time as `trefoil restore --at` does. For the command line and Python. Not covered by any promise.
    #[doc(hidden)]
    pub fn parse_time(text: &str) -> Result<SystemTime> {
        time::parse(text, SystemTime::now().into()).map(Into::into).map_err(Error::of_archive)
    }
}

/// Whether something that `engine` shows by its own clock is hidden by `later`.
fn expires_by(engine: &Engine, later: Timestamp) -> Result<bool> {
    let (tx, mut is_found) = (engine.scope().read()?, false);
    inspect::deadlines(&tx, DEADLINES_READ, |deadline, _| {
        is_found |= tx.now() < deadline && deadline <= later;
        Ok(())
    })?;
    // A point is hidden long before the deadline of its partition.
    #[cfg(feature = "series")]
    {
        use trefoil_series::{Predicate, Store, TimeRange};
        let snapshot = Store::new(tx.scope()).snapshot()?;
        for bucket in snapshot.all_buckets()? {
            let Some(retention) = bucket.settings.retention else { continue };
            let hidden = TimeRange::new(i64::MIN, later.nanos().saturating_sub(retention));
            for series in snapshot.read(&bucket)?.scan(hidden, &Predicate::ALL)? {
                for column in series?.columns {
                    for block in column.blocks() {
                        if block?.into_points().next().is_some() {
                            return Ok(true);
                        }
                    }
                }
            }
        }
    }
    Ok(is_found)
}

impl Database {
    /// Whether it applies another database's commits, and refuses writes with [`Standby`](crate::ErrorKind::Standby).
    /// A standby stays one, however it is opened, until it is promoted.
    pub fn is_standby(&self) -> bool {
        self.engine().is_standby()
    }

    /// Makes a standby take writes and run its background work, from now on. It first takes all that it can from the
    /// archive that it follows, and returns what kept it from taking more, if anything did.
    pub fn promote(&self) -> Result<Option<Error>> {
        let explained = |error: trefoil_engine::Error| Error::of_archive(error.into());
        Ok(self.engine().promote().map_err(explained)?.map(explained))
    }

    /// `None` unless it writes an archive or follows one.
    pub fn archive_lag(&self) -> Option<Lag> {
        let status = self.engine().replication()?;
        let (unsent_bytes, is_failing, gaps) =
            (status.unsent_bytes, status.is_failing, status.gaps);
        Some(Lag { time: status.lag, unsent_bytes, is_failing, gaps })
    }
}

/// Opens a database with every built-in front end. For the command line. Not covered by any promise.
#[doc(hidden)]
pub fn open_engine(
    path: &Path,
    options: trefoil_engine::Options,
    settings: &Settings,
) -> trefoil_archive::Result<Engine> {
    if settings.archive.is_none() && settings.follow.is_none() {
        return Ok(trefoil_session::open(path, trefoil_archive::keeping_commits(path, options))?);
    } else if path == Path::new(IN_MEMORY) {
        return Err(trefoil_archive::Error::Invalid(format!(
            "{IN_MEMORY}: an archive works only on a file"
        )));
    }
    trefoil_archive::open(path, with_front_ends(options), settings)
}
