//! Makes a database from an archive.
//!
//! It is built as a standby in `DEST.restoring`, and takes its name once it is whole. That file knows how far it has
//! got, in the base and in the log, so a restore that was cut short goes on from there.

use std::path::{Path, PathBuf};

use trefoil_engine::Error::{Closed, ForeignFile, InUse, NewerFormat};
use trefoil_engine::replica::{self, Role, Seed};
use trefoil_engine::{Engine, Options, Timestamp, location};

use crate::archive::Archive;
use crate::base::Base;
use crate::replay::{self, Applied, Cursor};
use crate::settings::Sizes;
use crate::survey::{Span, Survey};
use crate::time::shown;
use crate::{Error, Result};

/// How far a restore has got: how many of the objects it has read, and how many there are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// In the parts of the base copy.
    Base(u64, u64),
    /// In the segments of the log, of which it may not need all.
    Log(u64, u64),
}

/// What a restore has made.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Restored {
    /// The moment that it shows.
    pub time: Timestamp,
    /// What was wrong with the archive, and did not stop it.
    pub warnings: Vec<String>,
}

pub(crate) struct Restore<'a> {
    pub(crate) archive: &'a Archive,
    pub(crate) sizes: Sizes,
    pub(crate) options: Options,
    pub(crate) at: Option<Timestamp>,
    pub(crate) progress: &'a mut dyn FnMut(Progress),
    /// Asked after each part of the base.
    pub(crate) is_stopped: &'a dyn Fn() -> bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    Primary,
    Standby,
    /// In place of one that has been left behind.
    NewStandby,
}

impl Archive {
    /// Makes a new database that holds the commits made by `at`, or all of them. It never overwrites a file.
    pub fn restore(
        &self,
        destination: &Path,
        at: Option<Timestamp>,
        options: Options,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Restored> {
        location::require_file(destination, "a restore")?;
        Restore {
            archive: self,
            sizes: Sizes::default(),
            options,
            at,
            progress,
            is_stopped: &|| false,
        }
        .run(destination, Goal::Primary)
    }
}

fn partial_of(destination: &Path) -> PathBuf {
    destination.with_added_extension("restoring")
}

impl Restore<'_> {
    /// Puts a standby made from `base` in the place of the one that `engine` has open.
    pub(crate) fn replace(mut self, engine: &Engine, file: &Path, base: &Base) -> Result<()> {
        self.options = self.options.create(false);
        let partial = partial_of(file);
        self.load(&partial, base)?;
        Ok(engine.replace_file(&partial)?)
    }

    pub(crate) fn run(mut self, destination: &Path, goal: Goal) -> Result<Restored> {
        self.options = self.options.create(false).background_jobs(false);
        if goal != Goal::NewStandby {
            replica::check_vacant(destination, &self.options)?;
        }
        let survey = self.archive.survey()?;
        let span = self.choose(&survey)?;
        let mut warnings = Vec::from_iter(survey.problems.iter().map(Error::to_string));
        if let Some(time) = survey.awaiting_base.filter(|_| self.at.is_none()) {
            warnings.push(format!(
                "the archive has commits up to {}, but they follow a gap, and their base copy has not arrived",
                shown(time)
            ));
        }

        let partial = partial_of(destination);
        let (engine, mut cursor) = self.load_any(&partial, span, &mut warnings)?;
        // A standby replays the log itself, and knows how to get around what is damaged.
        if goal == Goal::Primary {
            match self.replay(&engine, &mut cursor, span.last_segment) {
                Err(error) if error.is_damage() && self.at == Some(cursor.time()) => {
                    warnings.retain(|known| *known != error.to_string());
                    warnings.push(error.to_string());
                }
                Err(cause) if cause.is_damage() => {
                    return Err(Error::Interrupted { cause: cause.into(), reached: cursor.time() });
                }
                outcome => outcome?,
            }
            engine.fork(Role::Primary)?;
        }
        engine.close()?;
        replica::rename(&partial, destination, goal == Goal::NewStandby, &self.options)?;
        Ok(Restored { time: self.at.unwrap_or(cursor.time()), warnings })
    }

    fn choose<'s>(&self, survey: &'s Survey) -> Result<&'s Span> {
        let place = self.archive.place.clone();
        let holds = |span: &&Span| self.at.is_none_or(|at| (span.first..=span.last).contains(&at));
        let span = survey.spans.iter().rfind(holds);
        match (span, self.at, survey.problems.first()) {
            // The latest state is not to be had from an earlier span, unless the later one never had a base.
            (Some(_), None, Some(problem)) if survey.awaiting_base.is_some() => {
                Err(problem.clone())
            }
            (Some(span), ..) => Ok(span),
            (None, _, Some(problem)) => Err(problem.clone()),
            (None, Some(at), None) if !survey.spans.is_empty() => {
                Err(Error::Outside { place, at, held: survey.held() })
            }
            (None, ..) => Err(Error::Empty { place }),
        }
    }

    /// From the latest base that is early enough, or if that is damaged from the one before.
    fn load_any(
        &mut self,
        partial: &Path,
        span: &Span,
        warnings: &mut Vec<String>,
    ) -> Result<(Engine, Cursor)> {
        let until = self.at.unwrap_or(Timestamp::MAX);
        let usable = || span.bases.iter().rev().filter(|base| base.time() <= until);
        match Engine::open(partial, self.options.clone()) {
            Err(error @ (InUse { .. } | ForeignFile { .. } | NewerFormat { .. })) => {
                return Err(error.into());
            }
            Err(_) => {}
            Ok(engine) => {
                // One that is behind the latest base may have stopped at damage, which that base avoids.
                let is_on_the_way = |cursor: &Cursor| {
                    usable().any(|base| base.name == cursor.base)
                        && usable().all(|base| base.name.segment <= cursor.segment)
                        && cursor.time() <= until
                };
                if let Some(cursor) = Cursor::of(&engine).filter(is_on_the_way) {
                    return Ok((engine, cursor));
                }
            }
        }
        let mut failure = Error::Empty { place: self.archive.place.clone() };
        for base in usable() {
            match self.load(partial, base) {
                Ok(()) => {
                    return Ok((Engine::open(partial, self.options.clone())?, Cursor::at(base)));
                }
                Err(error) if error.is_damage() => {
                    warnings.push(format!("{error}; an earlier base copy was used"));
                    failure = error;
                }
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }

    fn load(&mut self, partial: &Path, base: &Base) -> Result<()> {
        let (archive, seed) = (self.archive, Seed::begin(partial, base.name.id, &self.options)?);
        let arrived = seed.last_key().unwrap_or_default();
        let (first, total) =
            (base.parts.partition_point(|part| part.last_key <= arrived), base.parts.len());
        seed.finish(base.position, Cursor::at(base).encode(), |add| {
            for (number, part) in
                (first..).zip(archive.each(first..total, |it| archive.part(base, it)))
            {
                part?.iter().try_for_each(|(key, value)| add(key, value))?;
                (self.progress)(Progress::Base(number as u64 + 1, total as u64));
                if (self.is_stopped)() {
                    return Err(Closed.into());
                }
            }
            Ok(())
        })
    }

    fn replay(&mut self, engine: &Engine, cursor: &mut Cursor, last: u64) -> Result<()> {
        let (archive, id, first) = (self.archive, cursor.archive, cursor.base.segment);
        let until = self.at.unwrap_or(Timestamp::MAX);
        for segment in
            archive.each(cursor.segment + 1..=last, |number| archive.segment(number, Some(id)))
        {
            if replay::apply((archive, self.sizes), engine, cursor, &segment?, until)?
                != Applied::Whole
            {
                break;
            }
            (self.progress)(Progress::Log(cursor.segment - first, last - first));
        }
        Ok(())
    }
}
