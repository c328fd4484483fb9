//! Opens a database with its archive, and runs the archiver and the follower on threads.

use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trefoil_engine::replica::{self, Group, Role, Status};
use trefoil_engine::{Engine, Options, location};

use crate::archive::Archive;
use crate::archiver::Archiver;
use crate::follower::Follower;
use crate::outbox::Arrival;
use crate::restore::{Goal, Progress, Restore};
use crate::settings::{Settings, Sizes};
use crate::signal::Signal;
use crate::store::{Folder, Store};
use crate::{Error, Result};

/// Half of the second that is promised, leaving the rest for the request. A store charges for each.
const SEND_EVERY: Duration = Duration::from_millis(500);
const POLL_EVERY: Duration = Duration::from_millis(250);
const FIRST_RETRY_AFTER: Duration = Duration::from_millis(250);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(4);
/// A base may become due, or old, while nothing is written.
const LOOK_EVERY: Duration = Duration::from_secs(60);
const REPORT_EVERY: Duration = Duration::from_secs(5);
const SHORTEST_KEEP: Duration = Duration::from_mins(10);

/// Opens the file at `path`, which then sends its commits to an archive, or follows one, as `settings` say.
pub fn open(path: &Path, options: Options, settings: &Settings) -> Result<Engine> {
    location::require_file(path, "an archive")?;
    if settings.keep < SHORTEST_KEEP {
        return Err(Error::Invalid("an archive must keep at least 10 minutes".to_owned()));
    }
    let parts = Parts {
        archive: settings.archive.as_deref().map(Archive::at).transpose()?,
        follow: settings.follow.as_deref().map(Archive::at).transpose()?,
        spool: Arc::new(Folder::spool_of(path)),
        sizes: Sizes::default(),
        has_threads: true,
    };
    parts.open(path, &options, settings).map(|(engine, _)| engine)
}

/// What a simulation replaces.
pub(crate) struct Parts {
    pub(crate) archive: Option<Archive>,
    pub(crate) follow: Option<Archive>,
    pub(crate) spool: Arc<dyn Store>,
    pub(crate) sizes: Sizes,
    pub(crate) has_threads: bool,
}

impl Parts {
    pub(crate) fn open(
        &self,
        path: &Path,
        options: &Options,
        settings: &Settings,
    ) -> Result<(Engine, Arc<Work>)> {
        let open = |options: Options| -> Result<_> {
            let archiver = |archive| {
                let (followed, spool) = (self.follow.as_ref(), Arc::clone(&self.spool));
                Archiver::new(archive, followed, spool, settings, self.sizes)
            };
            let follower = |archive| Follower::new(archive, self.sizes, options.clone());
            let work = Arc::new(Work {
                archiver: self.archive.clone().map(archiver),
                follower: self.follow.clone().map(follower),
                signals: Default::default(),
            });
            let replicator = Replicator {
                work: Arc::clone(&work),
                has_threads: self.has_threads,
                threads: Mutex::default(),
                failure: Mutex::default(),
            };
            Ok((Engine::open(path, options.replicator(Arc::new(replicator)))?, work))
        };
        let Some(archive) = &self.follow else { return open(options.clone()) };
        let make = |goal| -> Result<()> {
            let mut reported = Instant::now();
            let progress = &mut |progress| {
                if let Progress::Base(done, total) = progress
                    && reported.elapsed() >= REPORT_EVERY
                {
                    reported = Instant::now();
                    tracing::info!(percent = 100 * done / total, "loading the base copy");
                }
            };
            let restore = Restore {
                archive,
                sizes: self.sizes,
                options: options.clone(),
                at: None,
                progress,
                is_stopped: &|| false,
            };
            restore
                .run(path, goal)?
                .warnings
                .iter()
                .for_each(|warning| tracing::warn!("{warning}"));
            Ok(())
        };
        if replica::check_vacant(path, options).is_ok() {
            make(Goal::Standby)?;
        }
        match open(options.clone().create(false)) {
            Err(Error::LeftBehind { .. }) => {
                tracing::warn!(
                    "the archive no longer goes on from this standby, so it is made anew"
                );
                make(Goal::NewStandby)?;
                open(options.clone().create(false))
            }
            outcome => outcome,
        }
    }
}

pub(crate) struct Work {
    pub(crate) archiver: Option<Archiver>,
    pub(crate) follower: Option<Follower>,
    signals: Signals,
}

#[derive(Default)]
struct Signals {
    send: Signal,
    /// A whole segment waits, so there is no reason to let more gather.
    hurry: Signal,
    copy: Signal,
    follow: Signal,
}

/// Repeats `step` until `signal` is stopped. When it has nothing to do, it waits for `signal`, or for `rest`.
fn repeat(signal: &Signal, rest: Duration, mut step: impl FnMut() -> Result<bool>) {
    let mut retry_after = FIRST_RETRY_AFTER;
    loop {
        let outcome = step();
        let goes_on = match outcome {
            Ok(true) => signal.pause(Duration::ZERO),
            Ok(false) => signal.wait(rest),
            Err(_) => signal.pause(retry_after),
        };
        retry_after = if outcome.is_ok() {
            FIRST_RETRY_AFTER
        } else {
            LONGEST_RETRY_AFTER.min(2 * retry_after)
        };
        if !goes_on {
            return;
        }
    }
}

impl Work {
    fn send(&self, engine: &Engine) {
        let Some(archiver) = &self.archiver else { return };
        repeat(&self.signals.send, LOOK_EVERY, || {
            let began = Instant::now();
            let has_sent = archiver.send(Some(engine))?;
            if has_sent {
                self.signals.copy.raise();
                if !archiver.outbox.is_full() {
                    self.signals.hurry.wait(SEND_EVERY.saturating_sub(began.elapsed()));
                }
            }
            Ok(has_sent)
        });
    }

    fn copy(&self, engine: &Engine) {
        let Some(archiver) = &self.archiver else { return };
        repeat(&self.signals.copy, LOOK_EVERY, || archiver.copy(engine));
    }

    fn follow(&self, engine: &Engine) {
        let Some(follower) = &self.follower else { return };
        repeat(&self.signals.follow, POLL_EVERY, || follower.step(engine));
    }
}

struct Replicator {
    work: Arc<Work>,
    has_threads: bool,
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// Why the archive could not be brought up to date before closing.
    failure: Mutex<Option<Error>>,
}

impl Replicator {
    fn spawn(
        &self,
        name: &str,
        engine: &Engine,
        run: fn(&Work, &Engine),
    ) -> trefoil_engine::Result<()> {
        if self.has_threads {
            let (work, engine) = (Arc::clone(&self.work), engine.clone());
            let thread =
                thread::Builder::new().name(name.to_owned()).spawn(move || run(&work, &engine));
            self.threads.lock().push(thread.map_err(trefoil_engine::Error::front_end)?);
        }
        Ok(())
    }
}

impl replica::Replicator for Replicator {
    fn receive(&self, groups: Vec<Group>) {
        let Some(archiver) = &self.work.archiver else { return };
        let Arrival { is_first, fills_segment } = archiver.outbox.receive(groups);
        if is_first {
            self.work.signals.send.raise();
        }
        if fills_segment {
            self.work.signals.hurry.raise();
        }
    }

    fn release_through(&self, sequence: u64) {
        self.work.archiver.iter().for_each(|archiver| archiver.outbox.spool_through(sequence));
    }

    fn start(&self, engine: &Engine) -> trefoil_engine::Result<()> {
        let Work { archiver, follower, .. } = &*self.work;
        if engine.is_standby() {
            archiver.iter().for_each(|archiver| archiver.outbox.abandon());
            if let Some(follower) = follower {
                follower.start(engine)?;
                self.spawn("follow", engine, Work::follow)?;
            }
        } else {
            match (follower, engine.lineage()?.role) {
                (None, _) => {}
                // So the settings of a service need no change for it to start again.
                (Some(_), Role::Promoted) => {
                    tracing::warn!("this standby has been promoted, and follows no more")
                }
                (Some(_), _) => {
                    let refusal = "this database is no standby; give a name that is free, and one is made there";
                    return Err(Error::Invalid(refusal.to_owned()).into());
                }
            }
            archiver.iter().try_for_each(|archiver| archiver.start(engine))?;
        }
        if archiver.is_some() {
            self.spawn("archive", engine, Work::send)?;
            self.spawn("base copy", engine, Work::copy)?;
        }
        Ok(())
    }

    fn promote(&self, engine: &Engine) -> trefoil_engine::Result<Option<trefoil_engine::Error>> {
        let Work { archiver, follower, signals } = &*self.work;
        let fork = || {
            archiver.iter().for_each(|archiver| archiver.outbox.open());
            Ok(engine.fork(Role::Promoted)?)
        };
        // The archive may have been lost together with the primary.
        let obstacle = follower.as_ref().and_then(|follower| follower.catch_up(engine).err());
        if let Some(error) = &obstacle {
            tracing::warn!(%error, "the standby is promoted without what it could not get from the archive");
        }
        match follower {
            None => fork()?,
            Some(follower) => {
                follower.end_with(fork)?;
                signals.follow.stop();
            }
        }
        tracing::warn!("the standby has been promoted, and takes writes");
        archiver.iter().try_for_each(|archiver| archiver.take_over(engine))?;
        [&signals.send, &signals.copy].into_iter().for_each(Signal::raise);
        Ok(obstacle.map(Into::into))
    }

    fn stop(&self, engine: &Engine) {
        let Signals { send, hurry, copy, follow } = &self.work.signals;
        [send, hurry, copy, follow].into_iter().for_each(Signal::stop);
        self.work.follower.iter().for_each(Follower::stop);
        // A thread that has panicked has said so, and its work is tried once more here.
        self.threads.lock().drain(..).for_each(|thread| _ = thread.join());
        *self.failure.lock() =
            self.work.archiver.as_ref().and_then(|it| it.drain(Some(engine)).err());
    }

    fn finish(&self) -> trefoil_engine::Result<()> {
        let Some(archiver) = &self.work.archiver else { return Ok(()) };
        let failure = self.failure.lock().take().or_else(|| archiver.drain(None).err());
        match failure {
            None => Ok(()),
            Some(error @ Error::Taken { .. }) => Err(error.into()),
            Some(cause) => Err(Error::Unsent { cause: cause.into() }.into()),
        }
    }

    fn status(&self, engine: &Engine) -> Option<Status> {
        match engine.is_standby() {
            true => self.work.follower.as_ref().map(Follower::status),
            false => self.work.archiver.as_ref().map(Archiver::status),
        }
    }
}
