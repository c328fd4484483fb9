//! Background work. Each job has a thread, which sleeps until the job is due.

mod assignment;
mod failures;

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

pub use self::assignment::Assignment;
use self::failures::Failures;
use crate::backend::Waker;
use crate::clock::Times;
use crate::{Engine, Error, ObjectId, Result, Timestamp};

const RETRY_AFTER: Duration = Duration::from_secs(5);
/// The confirmed time leaps too, when the probation ends.
const LONGEST_SLEEP_ON_PROBATION: Duration = Duration::from_secs(60);

/// Work that runs once when the database opens, and then when it asks to or is woken.
///
/// On a shared store only the holder of [the lease](Engine::for_jobs) runs it, unless it
/// [is spread](Self::is_spread). It is woken there whenever the lease changes hands or a server is found dead.
pub trait Job: Send + 'static {
    /// What [`Engine::wake`] and [`Transaction::wake_on_commit`](crate::Transaction::wake_on_commit) call it.
    fn name(&self) -> &'static str;

    /// Whether it also runs on each server that wakes it. It must then take an [`Assignment`] for what it works on.
    fn is_spread(&self) -> bool {
        false
    }

    /// Does a bounded share of the work, since closing waits for it. A failure is logged and retried.
    fn run(&mut self, engine: &Engine) -> Result<Next>;
}

/// When a job wants to run again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// At once: work remains.
    Now,
    /// At this time, by the engine's clock.
    At(Timestamp),
    /// Only when woken.
    WhenWoken,
}

impl Next {
    /// Turns a confirmed time into what the clock will show then.
    pub(crate) fn by_the_clock(self, engine: &Engine) -> Self {
        let Times { now, confirmed, .. } = engine.core.clock.read();
        match self {
            Self::At(time) if confirmed < now => {
                Self::At(now.plus(time.since(confirmed).min(LONGEST_SLEEP_ON_PROBATION)))
            }
            next => next,
        }
    }

    fn time(self) -> Timestamp {
        match self {
            Self::Now => Timestamp::MIN,
            Self::At(time) => time,
            Self::WhenWoken => Timestamp::MAX,
        }
    }
}

struct Slot {
    name: &'static str,
    is_spread: bool,
    job: Mutex<Box<dyn Job>>,
    alarm: Mutex<Alarm>,
    alarm_changed: Condvar,
}

struct Alarm {
    due: Timestamp,
    stopped: bool,
}

impl Slot {
    fn wake(&self, time: Timestamp) {
        let mut alarm = self.alarm.lock();
        if time < alarm.due {
            alarm.due = time;
            self.alarm_changed.notify_one();
        }
    }

    /// Returns false once the scheduler has stopped.
    fn wait_until_due(&self, engine: &Engine, longest_sleep: Duration) -> bool {
        let mut alarm = self.alarm.lock();
        let mut before = Timestamp::MIN;
        while !alarm.stopped {
            let now = engine.now();
            let remaining = alarm.due.since(now);
            // If time has come back from a leap, the alarm was set by the wrong clock.
            if remaining.is_zero() || now < std::mem::replace(&mut before, now) {
                // Cleared before the run, so a wake that comes during it is kept.
                alarm.due = Timestamp::MAX;
                return true;
            } else if alarm.due == Timestamp::MAX {
                self.alarm_changed.wait(&mut alarm);
            } else {
                // The clock may jump while this thread sleeps.
                self.alarm_changed.wait_for(&mut alarm, remaining.min(longest_sleep));
            }
        }
        false
    }

    fn serve(&self, engine: &Engine, longest_sleep: Duration) {
        while self.wait_until_due(engine, longest_sleep) {
            let run = || match engine.for_jobs()? {
                _ if self.is_spread && engine.is_shared() => self.job.lock().run(engine),
                Some(engine) => self.job.lock().run(&engine),
                None => Ok(Next::WhenWoken),
            };
            let failure = match Error::catch_panic(self.name, run) {
                Ok(next) => {
                    engine.report_job(self.name, ObjectId::SYSTEM, None);
                    self.wake(next.time());
                    continue;
                }
                // Neither is the job's failure, and no retry would help.
                Err(Error::LeaseLost | Error::ReadOnly { .. }) => continue,
                Err(error) => error.to_string(),
            };
            engine.report_job(self.name, ObjectId::SYSTEM, Some(failure));
            self.wake(engine.now().plus(RETRY_AFTER));
        }
    }
}

pub(crate) struct Scheduler {
    slots: Vec<Arc<Slot>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    longest_sleep: Duration,
    pub(crate) failures: Failures,
}

impl Scheduler {
    pub(crate) fn new(jobs: Vec<Box<dyn Job>>, longest_sleep: Duration) -> Self {
        let slot = |job: Box<dyn Job>| Slot {
            name: job.name(),
            is_spread: job.is_spread(),
            job: Mutex::new(job),
            alarm: Mutex::new(Alarm { due: Timestamp::MIN, stopped: false }),
            alarm_changed: Condvar::new(),
        };
        Self {
            slots: jobs.into_iter().map(slot).map(Arc::new).collect(),
            threads: Mutex::default(),
            longest_sleep,
            failures: Failures::default(),
        }
    }

    pub(crate) fn start(&self, engine: &Engine) -> std::io::Result<()> {
        for slot in &self.slots {
            let (slot, engine, longest_sleep) =
                (Arc::clone(slot), engine.clone(), self.longest_sleep);
            let thread = thread::Builder::new().name(slot.name.to_owned());
            self.threads.lock().push(thread.spawn(move || slot.serve(&engine, longest_sleep))?);
        }
        Ok(())
    }

    pub(crate) fn wake(&self, name: &str, time: Timestamp) {
        self.slots.iter().filter(|slot| slot.name == name).for_each(|slot| slot.wake(time));
    }

    pub(crate) fn wake_all(&self) {
        self.slots.iter().for_each(|slot| slot.wake(Timestamp::MIN));
    }

    pub(crate) fn waker(&self) -> Waker {
        let slots = self.slots.clone();
        Box::new(move |name, time| {
            let named = slots.iter().filter(|slot| name.is_none_or(|name| slot.name == name));
            named.for_each(|slot| slot.wake(time));
        })
    }

    pub(crate) fn settle(&self, engine: &Engine) -> Result<()> {
        // One job's work may wake another, so go round until none is due. Holding the job keeps its
        // thread from starting a run, or waits for the run that it has started.
        let mut must_run = true;
        loop {
            let mut ran = false;
            for slot in &self.slots {
                let mut job = slot.job.lock();
                let mut is_due = must_run || slot.alarm.lock().due <= engine.now();
                while is_due {
                    slot.alarm.lock().due = Timestamp::MAX;
                    let next = job
                        .run(engine)
                        .inspect_err(|_| slot.wake(engine.now().plus(RETRY_AFTER)))?;
                    is_due = next == Next::Now;
                    if !is_due {
                        slot.wake(next.time());
                    }
                    ran = true;
                }
            }
            if !ran {
                return Ok(());
            }
            must_run = false;
        }
    }

    pub(crate) fn stop(&self) {
        for slot in &self.slots {
            slot.alarm.lock().stopped = true;
            slot.alarm_changed.notify_one();
        }
        for thread in self.threads.lock().drain(..) {
            // `serve` catches panics, so there is nothing to report.
            let _ = thread.join();
        }
    }
}
