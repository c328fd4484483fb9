//! Background work lets waiting requests have its core.
//!
//! The scheduler leaves a busy thread running for milliseconds. With a flush, a merge and a sweep on a machine of two
//! cores, a request that takes 50 µs would wait that long, and so would all who wait for a lock that it holds.

use std::thread;
use std::time::{Duration, Instant};

const SHORTEST_TURN: Duration = Duration::from_micros(200);
/// The work goes on for at least one part in this many of the time that it has just given up. So a machine that is
/// always busy slows it down, but cannot starve it.
const LEAST_SHARE: u32 = 2;
const ENTRIES_BETWEEN_LOOKS: u32 = 64;

#[derive(Default, Clone)]
pub(crate) struct Courtesy {
    turn_ends: Option<Instant>,
    entries: u32,
}

impl Courtesy {
    /// Called for each entry of a long pass, with no lock held that a request needs.
    #[inline]
    pub(crate) fn note_entry(&mut self) {
        self.entries = self.entries.wrapping_add(1);
        if self.entries.is_multiple_of(ENTRIES_BETWEEN_LOOKS) {
            self.give_way();
        }
    }

    pub(crate) fn give_way(&mut self) {
        let before = Instant::now();
        if self.turn_ends.is_none_or(|end| end <= before) {
            thread::yield_now();
            let after = Instant::now();
            self.turn_ends = Some(after + SHORTEST_TURN.max((after - before) / LEAST_SHARE));
        }
    }
}
