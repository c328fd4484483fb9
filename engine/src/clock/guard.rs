//! The engine's time, made from a clock that may be set wrong.
//!
//! Nothing here can tell whether a clock that jumps was wrong before or is wrong now. So there are two times:
//!
//! - **Now** follows the clock, ahead and back. It dates new data, and readers hide by it what has expired.
//!   If it is wrong, putting the clock right undoes that.
//! - **The expected time** moves with the [`Uptime`], which nobody can set. Whatever cannot be undone, such as
//!   reclaiming, goes by the earlier of the two.
//!
//! They differ by the clock's *leaps*. A leap is on probation for a day, and then joins the expected time.
//! One that is taken back meanwhile has destroyed nothing.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::{Clock, Timestamp, Uptime, whole_micros};

const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const PROBATION: i64 = 24 * 60 * MINUTE;
/// How long work that can be done again waits for a leap to be taken back.
const LONGEST_WAIT: i64 = 10 * MINUTE;
/// A smaller difference between the clocks is drift.
const TOLERANCE: i64 = SECOND;
/// The uptime is read only once the clock has moved this far, or back.
const COMPARE_EVERY: i64 = SECOND / 10;
/// Beyond the latest reading that is known. It covers the time between two saves, and clients' clocks.
const SETBACK_MARGIN: i64 = 2 * MINUTE;
/// 2025 began then. An earlier reading is from a clock that has lost its time, as with a flat battery.
const EARLIEST_SET_CLOCK: i64 = 1_735_689_600 * SECOND;
const MOST_LEAPS: usize = 16;

/// What outlives a restart. Times are in microseconds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Memory {
    /// The expected time at `uptime`.
    expected: i64,
    uptime: Uptime,
    /// Oldest first, and all in one direction.
    leaps: Vec<Leap>,
    pub(super) setback: Option<Setback>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Leap {
    size: i64,
    age: i64,
}

/// Times that the clock has shown, and then taken back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setback {
    first: i64,
    last: i64,
    wrong_since: i64,
}

impl Setback {
    /// What bears one of these times, and is still in the future, was dated by the wrong clock.
    pub fn times(self) -> RangeInclusive<Timestamp> {
        Timestamp(self.first)..=Timestamp(self.last)
    }

    /// When the clock went wrong, by the corrected clock; or when it was corrected, if that is all that is known.
    pub fn wrong_since(self) -> Timestamp {
        Timestamp(self.wrong_since)
    }

    fn including(self, earlier: Option<Self>) -> Self {
        let earlier = earlier.unwrap_or(self);
        Self { first: self.first.min(earlier.first), last: self.last.max(earlier.last), ..self }
    }
}

impl Memory {
    /// Of a time that was stored with nothing to vouch for it.
    pub(super) fn unconfirmed(time: Timestamp) -> Self {
        Self { expected: time.0, uptime: Uptime::default(), leaps: Vec::new(), setback: None }
    }

    /// What the clock would show if it had not leapt again.
    fn foreseen(&self) -> i64 {
        self.leaps.iter().fold(self.expected, |time, leap| time.saturating_add(leap.size))
    }

    /// Takes in a reading of both clocks, and returns whether the clock has leapt.
    fn compare(&mut self, reading: i64, uptime: Uptime) -> bool {
        let passed = uptime.since(self.uptime).map(whole_micros);
        self.uptime = uptime;
        self.expected = self.expected.saturating_add(passed.unwrap_or(0));
        let foreseen = self.foreseen();
        let is_unset = reading < EARLIEST_SET_CLOCK && foreseen >= EARLIEST_SET_CLOCK;
        let step = if is_unset { 0 } else { reading.saturating_sub(foreseen) };
        // Across a reboot only the clock can say how long its earlier leaps have stood.
        let aged = passed.unwrap_or(step.max(0));
        self.leaps.iter_mut().for_each(|leap| leap.age = leap.age.saturating_add(aged));
        let has_leapt = step.saturating_abs() > TOLERANCE;
        if has_leapt {
            self.leap(step, foreseen);
            log_leap(step, passed.is_some(), self.foreseen() > self.expected);
        } else {
            self.expected += step;
        }
        for leap in self.leaps.extract_if(.., |leap| leap.age >= PROBATION) {
            tracing::info!(seconds = leap.size / SECOND, "the clock's leap is now believed");
            self.expected = self.expected.saturating_add(leap.size);
        }
        let now = self.foreseen();
        self.setback.take_if(|setback| setback.last < now);
        has_leapt
    }

    fn leap(&mut self, step: i64, from: i64) {
        let to = from.saturating_add(step);
        // A step undoes earlier leaps the other way, the latest first.
        let (mut rest, mut undone_age) = (Leap { size: step, age: 0 }, None);
        while let Some(earlier) = self.leaps.pop_if(|it| it.size.signum() == -rest.size.signum()) {
            undone_age = Some(earlier.age);
            rest.size += earlier.size;
            if rest.size.signum() == earlier.size.signum() {
                rest.age = earlier.age;
            }
        }
        let overshot = rest.size < -TOLERANCE;
        if rest.size.saturating_abs() <= TOLERANCE {
            self.expected += rest.size;
        } else if self.leaps.len() < MOST_LEAPS {
            self.leaps.push(rest);
        } else if let Some(last) = self.leaps.last_mut() {
            *last = Leap { size: last.size.saturating_add(rest.size), ..rest };
        }
        if step < 0 {
            // Of the times that a leap passed over, none was shown.
            let shown_for = undone_age.filter(|_| !overshot);
            let first =
                shown_for.map_or(to, |age| from.saturating_sub(age).saturating_sub(SETBACK_MARGIN));
            let last = from.saturating_add(SETBACK_MARGIN);
            let wrong_since = to.saturating_sub(undone_age.unwrap_or(0));
            self.setback = Some(Setback { first, last, wrong_since }.including(self.setback));
        }
    }
}

fn log_leap(step: i64, is_witnessed: bool, is_ahead: bool) {
    let seconds = step.saturating_abs() / SECOND;
    if step < 0 {
        tracing::warn!(seconds, "the clock has gone back, and the database's time with it");
    } else if is_witnessed && !is_ahead {
        tracing::warn!(seconds, "the clock, which had gone back, has come forward again");
    } else if is_witnessed {
        tracing::warn!(
            seconds,
            "the clock has leapt ahead; what expires by that is kept for a day"
        );
    } else {
        tracing::info!(seconds, "only the clock says how long the database was closed");
    }
}

struct State {
    memory: Memory,
    /// The clock's reading at the last comparison.
    compared_at: i64,
    /// Zero unless the clock is unset.
    correction: i64,
    now: i64,
}

pub(crate) struct GuardedClock {
    source: Arc<dyn Clock>,
    /// Absent if the source cannot be wrong.
    state: Option<Mutex<State>>,
    has_leapt: AtomicBool,
    /// When transactions next ask for the time to be stored.
    pub(super) next_save: AtomicI64,
}

/// The clock at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Times {
    pub(crate) now: Timestamp,
    /// Never later than `now`.
    pub(crate) confirmed: Timestamp,
    /// Only while some of its times are still to come.
    pub(crate) setback: Option<Setback>,
}

impl GuardedClock {
    pub(crate) fn new(source: Arc<dyn Clock>) -> Self {
        let state = source.uptime().map(|uptime| {
            let now = source.now().0;
            let memory = Memory { uptime, ..Memory::unconfirmed(Timestamp(now)) };
            Mutex::new(State { memory, compared_at: now, correction: 0, now })
        });
        Self { source, state, has_leapt: false.into(), next_save: i64::MAX.into() }
    }

    pub(crate) fn read(&self) -> Times {
        let Some(state) = self.update() else {
            let now = self.source.now();
            return Times { now, confirmed: now, setback: None };
        };
        let lead = state.memory.foreseen().saturating_sub(state.memory.expected).max(0);
        let (now, confirmed) = (Timestamp(state.now), Timestamp(state.now.saturating_sub(lead)));
        Times { now, confirmed, setback: state.memory.setback }
    }

    /// How much longer the leaps must stand before work that can be done again goes by them.
    pub(crate) fn unsteady_for(&self) -> Duration {
        let Some(state) = self.update() else { return Duration::ZERO };
        let wait = |leap: &Leap| leap.size.saturating_abs().min(LONGEST_WAIT) - leap.age;
        let longest = state.memory.leaps.iter().map(wait).fold(0, i64::max);
        Duration::from_micros(longest.unsigned_abs())
    }

    /// Whether the clock has leapt since this was last asked.
    pub(super) fn take_leap(&self) -> bool {
        self.has_leapt.load(Ordering::Relaxed) && self.has_leapt.swap(false, Ordering::Relaxed)
    }

    pub(super) fn memory(&self) -> Option<Memory> {
        self.update().map(|state| state.memory.clone())
    }

    /// Goes on from an earlier opening. With `trust`, the clock's leaps since are believed at once.
    pub(super) fn recall(&self, memory: Memory, trust: bool) {
        let Some(mut state) = self.update() else { return };
        let is_vouched_for = memory.uptime.boot != 0;
        state.memory = memory;
        let reading = self.source.now().0;
        self.compare(&mut state, reading);
        if trust || !is_vouched_for && state.memory.setback.is_some() {
            (state.memory.expected, state.correction) = (reading, 0);
            state.memory.leaps.clear();
        }
        state.now = reading.saturating_add(state.correction);
    }

    /// Learns of a setback that another server saw.
    pub(super) fn include(&self, setback: Setback) {
        if let Some(mut state) = self.update().filter(|state| state.now <= setback.last) {
            let own = state.memory.setback.unwrap_or(setback);
            state.memory.setback = Some(own.including(Some(setback)));
        }
    }

    fn update(&self) -> Option<MutexGuard<'_, State>> {
        let mut state = self.state.as_ref()?.lock();
        let reading = self.source.now().0;
        let is_due = !(0..COMPARE_EVERY).contains(&reading.saturating_sub(state.compared_at));
        let has_leapt = is_due && self.compare(&mut state, reading);
        let time = reading.saturating_add(state.correction);
        // Drift is not followed back, and what is written meanwhile still gets a time of its own.
        state.now = if has_leapt || time >= state.now { time } else { state.now + 1 };
        Some(state)
    }

    fn compare(&self, state: &mut State, reading: i64) -> bool {
        let has_leapt = state.memory.compare(reading, self.source.uptime().unwrap_or_default());
        let correction = state.memory.foreseen().saturating_sub(reading);
        if correction != 0 && state.correction == 0 {
            tracing::warn!(
                "the clock is not set; the database's time goes on from the last it knew"
            );
        }
        (state.compared_at, state.correction) = (reading, correction);
        self.has_leapt.fetch_or(has_leapt, Ordering::Relaxed);
        has_leapt
    }
}
