//! The engine's time, made from a clock that may jump.
//!
//! **Back.** Expired data must not return, so time does not follow. It runs on at half speed, which
//! keeps timestamps in order, until the clock has caught up.
//!
//! **Far ahead.** The clock may be wrong, or the database may have lain on a shelf; nothing here can
//! tell. So time follows, and readers hide what has expired, but the leap is on *probation* for a day.
//! Nothing is reclaimed meanwhile, and if the clock comes back, time comes back with it.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Clock, Timestamp};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const PROBATION: Duration = DAY;
const LONGEST_BELIEVED_STEP: Duration = DAY.saturating_mul(30);
/// A clock that is behind may jump too, and only its small steps are the passing of time.
const LONGEST_STEP_WHILE_BEHIND: Duration = Duration::from_secs(60);

/// What must outlive a restart.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Memory {
    /// Time is never earlier than this again.
    pub(super) believed: Timestamp,
    /// Where a leap on probation landed.
    pub(super) leap: Option<Timestamp>,
}

struct State {
    memory: Memory,
    now: Timestamp,
    last_reading: Timestamp,
}

pub(crate) struct ForwardClock {
    source: Arc<dyn Clock>,
    state: Mutex<State>,
    /// When transactions next ask for the time to be stored.
    pub(super) next_save: AtomicI64,
}

impl ForwardClock {
    pub(crate) fn new(source: Arc<dyn Clock>) -> Self {
        let now = source.now();
        let state = State { memory: Memory { believed: now, leap: None }, now, last_reading: now };
        Self { source, state: Mutex::new(state), next_save: i64::MAX.into() }
    }

    pub(crate) fn now(&self) -> Timestamp {
        let state = &mut *self.state.lock();
        let reading = self.source.now();
        let step = reading.since(std::mem::replace(&mut state.last_reading, reading));
        if self.source.is_fallible() {
            state.judge(reading);
        }
        if reading >= state.now {
            state.now = reading;
        } else {
            state.now = state.now.plus(step.min(LONGEST_STEP_WHILE_BEHIND) / 2);
        }
        if state.memory.leap.is_none() {
            state.memory.believed = state.now;
        }
        state.now
    }

    /// When expired data may be reclaimed again, if it may not be now.
    pub(crate) fn probation_end(&self) -> Option<Timestamp> {
        self.memory().leap.map(|landed| landed.plus(PROBATION))
    }

    pub(super) fn is_fallible(&self) -> bool {
        self.source.is_fallible()
    }

    pub(super) fn memory(&self) -> Memory {
        self.now();
        self.state.lock().memory
    }

    pub(super) fn recall(&self, memory: Memory) {
        let mut state = self.state.lock();
        (state.memory, state.now) = (memory, memory.leap.unwrap_or(memory.believed));
    }
}

impl State {
    fn judge(&mut self, reading: Timestamp) {
        if self.memory.leap.take_if(|landed| landed.since(reading) > DAY).is_some() {
            self.now = self.memory.believed;
        }
        if reading.since(self.now) > LONGEST_BELIEVED_STEP {
            let days = reading.since(self.now).as_secs() / DAY.as_secs();
            tracing::warn!(
                days,
                "the clock has leapt ahead; expired data is hidden, but kept for a day"
            );
            self.memory.leap = Some(reading);
        }
        self.memory.leap.take_if(|landed| reading >= landed.plus(PROBATION));
    }
}
