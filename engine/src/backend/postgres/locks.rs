//! The advisory locks that keep two servers from validating against each other's unfinished commits.
//!
//! There are three levels: everything, a *zone* (one family of one object), and a key.
//!
//! | To | everything | zone | key |
//! |---|---|---|---|
//! | write or lock a key | shared | shared | exclusive |
//! | guard a key | shared | shared | shared |
//! | guard a range, or append to a queue | shared | exclusive | |
//! | guard in the catalog, or add to counters | shared | shared | |
//! | write in the catalog | shared | exclusive | |
//! | guard a range of several zones | exclusive | | |
//!
//! They are taken in the order of their numbers, so they cannot deadlock.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{KeyRange, catalog, key};

/// The store has room for a few thousand locks in all. Past this many, the level above is locked.
const MOST_OF_A_LEVEL: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    Shared,
    Exclusive,
}

/// Keeps the locks of one schema apart from those of others.
#[derive(Clone, Copy)]
pub(super) struct LockSpace(u64);

impl LockSpace {
    pub(super) fn of(schema: &str) -> Self {
        Self(xxh3_64(schema.as_bytes()))
    }

    pub(super) fn everything(self) -> i64 {
        self.number(&[])
    }

    fn number(self, name: &[u8]) -> i64 {
        xxh3_64_with_seed(name, self.0).cast_signed()
    }
}

#[derive(Default)]
pub(super) struct Locks<'a> {
    wants_everything: bool,
    zones: BTreeMap<&'a [u8], Mode>,
    /// No more are noted once there are too many.
    keys: BTreeMap<&'a [u8], Mode>,
}

impl<'a> Locks<'a> {
    pub(super) fn key(&mut self, key: &'a [u8], mode: Mode) {
        let Some(zone) = key::zone(key) else { return self.everything() };
        if catalog::holds(key) {
            return raise(&mut self.zones, zone, mode);
        }
        if self.keys.len() < MOST_OF_A_LEVEL {
            raise(&mut self.zones, zone, Mode::Shared);
            raise(&mut self.keys, key, mode);
        } else {
            raise(&mut self.zones, zone, Mode::Exclusive);
        }
    }

    pub(super) fn range(&mut self, range: &'a KeyRange) {
        match key::zone(range.start()).filter(|zone| range.end() <= KeyRange::prefix(zone).end()) {
            Some(zone) if catalog::holds(zone) => raise(&mut self.zones, zone, Mode::Shared),
            Some(zone) => raise(&mut self.zones, zone, Mode::Exclusive),
            None => self.everything(),
        }
    }

    /// Appenders take turns, so that their positions follow the order in which they become visible.
    pub(super) fn queue(&mut self, key: &'a [u8]) {
        match key::zone(key) {
            Some(zone) => raise(&mut self.zones, zone, Mode::Exclusive),
            None => self.everything(),
        }
    }

    pub(super) fn counters(&mut self, key: &'a [u8]) {
        match key::zone(key) {
            Some(zone) => raise(&mut self.zones, zone, Mode::Shared),
            None => self.everything(),
        }
    }

    pub(super) fn everything(&mut self) {
        self.wants_everything = true;
    }

    /// Their numbers in order, and whether each is shared.
    pub(super) fn numbers(self, space: LockSpace) -> (Vec<i64>, Vec<bool>) {
        if self.wants_everything || self.zones.len() > MOST_OF_A_LEVEL {
            return (vec![space.everything()], vec![false]);
        }
        let mut numbers = BTreeMap::new();
        for (name, mode) in self.zones.into_iter().chain(self.keys) {
            raise(&mut numbers, space.number(name), mode);
        }
        // First, so that none who waits for it holds anything that its holder may want.
        let everything = (space.everything(), true);
        let rest = numbers.into_iter().map(|(number, mode)| (number, mode == Mode::Shared));
        std::iter::once(everything).chain(rest).unzip()
    }
}

fn raise<K: Ord>(modes: &mut BTreeMap<K, Mode>, name: K, mode: Mode) {
    let held = modes.entry(name).or_insert(mode);
    *held = mode.max(*held);
}
