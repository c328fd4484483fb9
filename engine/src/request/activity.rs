//! What all handles to one request share: its running time, and the ways that it can be stopped.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Request;
use crate::{Error, Result};

const STEPS_BETWEEN_CHECKS: u32 = 128;
/// Asking may take a system call, or a wait for an interpreter's lock. A short request never asks.
const TIME_BETWEEN_QUESTIONS: Duration = Duration::from_millis(50);

type HasLeft = Arc<dyn Fn() -> bool + Send + Sync>;

pub(super) struct Activity {
    steps: AtomicU32,
    is_stopped: AtomicBool,
    /// What its reservations have taken from the pool.
    pub(super) reserved_bytes: AtomicUsize,
    state: Mutex<State>,
}

struct State {
    /// Its running time up to the last pause, and when it was resumed, unless it is paused.
    earlier: Duration,
    running_since: Option<Instant>,
    waiter: Waiter,
    next_question: Duration,
    /// The answer to the last question.
    has_left: bool,
}

#[derive(Clone)]
enum Waiter {
    Nobody,
    Client(HasLeft),
    Driver(Request),
}

impl State {
    fn running_time(&self) -> Duration {
        self.earlier + self.running_since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

impl Activity {
    pub(super) fn new(has_left: Option<HasLeft>) -> Arc<Self> {
        let state = State {
            earlier: Duration::ZERO,
            running_since: Some(Instant::now()),
            waiter: has_left.map_or(Waiter::Nobody, Waiter::Client),
            next_question: TIME_BETWEEN_QUESTIONS,
            has_left: false,
        };
        let (steps, is_stopped, reserved_bytes) = Default::default();
        Arc::new(Self { steps, is_stopped, reserved_bytes, state: Mutex::new(state) })
    }

    pub(super) fn running_time(&self) -> Duration {
        self.state.lock().running_time()
    }

    /// Returns whether a check is due. Threads may lose each other's steps, which spares a locked instruction.
    #[inline]
    pub(super) fn count_step(&self) -> bool {
        let steps = self.steps.load(Relaxed).wrapping_add(1);
        self.steps.store(steps, Relaxed);
        steps.is_multiple_of(STEPS_BETWEEN_CHECKS)
    }

    pub(super) fn check(&self, running_time: Duration, may_ask: bool) -> Result<()> {
        if self.is_stopped.load(Relaxed) {
            return Err(Error::Stopped);
        }
        let state = self.state.lock();
        let (waiter, is_due) = (state.waiter.clone(), running_time >= state.next_question);
        let had_left = state.has_left;
        // The question may itself run a query.
        drop(state);
        match waiter {
            Waiter::Driver(driver) => driver.check_asking(may_ask),
            Waiter::Client(_) if !may_ask => {
                if had_left {
                    Err(Error::Abandoned)
                } else {
                    Ok(())
                }
            }
            Waiter::Client(has_left) if is_due => {
                let has_left = has_left();
                self.state.lock().has_left = has_left;
                if has_left {
                    return Err(Error::Abandoned);
                }
                self.state.lock().next_question = running_time + TIME_BETWEEN_QUESTIONS;
                Ok(())
            }
            Waiter::Client(_) | Waiter::Nobody => Ok(()),
        }
    }

    pub(super) fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    pub(super) fn pause(&self) {
        let mut state = self.state.lock();
        (state.earlier, state.running_since) = (state.running_time(), None);
        state.waiter = Waiter::Nobody;
    }

    pub(super) fn resume(self: &Arc<Self>, driver: &Request) {
        let drives_itself = driver.0.activity.as_ref().is_some_and(|it| Arc::ptr_eq(it, self));
        let mut state = self.state.lock();
        state.running_since.get_or_insert_with(Instant::now);
        if !drives_itself {
            state.waiter = Waiter::Driver(driver.clone());
        }
    }
}
