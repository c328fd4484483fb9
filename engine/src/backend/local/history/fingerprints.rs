//! Older changes of single keys, as hashes.

use std::collections::VecDeque;

use xxhash_rust::xxh3::xxh3_64;

/// An entry is 44 bits of a key's hash, and then how far its commit lies after the first of its run. Among a
/// million entries, one key in 17 million is taken for another.
const DISTANCE_BITS: u32 = 20;
const LONGEST_DISTANCE: u64 = (1 << DISTANCE_BITS) - 1;
/// A run is sorted, and dropped, as a whole.
const RUNS: usize = 32;

pub(super) struct Fingerprints {
    runs: VecDeque<Run>,
    run_length: usize,
    /// Nothing is known of the commits up to this one.
    dropped_through: u64,
}

struct Run {
    first: u64,
    last: u64,
    entries: Vec<u64>,
    is_sorted: bool,
}

impl Fingerprints {
    pub(super) fn new(limit_bytes: usize) -> Self {
        let run_length = limit_bytes / RUNS / size_of::<u64>();
        Self { runs: VecDeque::new(), run_length, dropped_through: 0 }
    }

    /// Changes come in the order of their commits.
    pub(super) fn add(&mut self, key: &[u8], sequence: u64) {
        let has_room = |run: &Run| {
            run.entries.len() < self.run_length && sequence - run.first <= LONGEST_DISTANCE
        };
        if !self.runs.back().is_some_and(has_room) {
            if self.runs.len() == RUNS {
                self.dropped_through = self.runs.pop_front().map_or(0, |run| run.last);
            }
            let entries = Vec::with_capacity(self.run_length);
            self.runs.push_back(Run { first: sequence, last: sequence, entries, is_sorted: true });
        }
        if let Some(run) = self.runs.back_mut() {
            run.entries.push(xxh3_64(key) & !LONGEST_DISTANCE | (sequence - run.first));
            (run.last, run.is_sorted) = (sequence, false);
        }
    }

    pub(super) fn may_have_changed(&mut self, key: &[u8], snapshot: u64) -> bool {
        let latest_possible = xxh3_64(key) | LONGEST_DISTANCE;
        let has_changed = |run: &mut Run| {
            if !std::mem::replace(&mut run.is_sorted, true) {
                run.entries.sort_unstable();
            }
            let reached = run.entries.partition_point(|entry| *entry <= latest_possible);
            run.entries[..reached].last().is_some_and(|entry| {
                entry | LONGEST_DISTANCE == latest_possible
                    && run.first + (entry & LONGEST_DISTANCE) > snapshot
            })
        };
        snapshot < self.dropped_through
            || self.runs.iter_mut().filter(|run| run.last > snapshot).any(has_changed)
    }

    pub(super) fn forget_through(&mut self, sequence: u64) {
        while self.runs.pop_front_if(|run| run.last <= sequence).is_some() {}
    }
}
