//! Remembers where scans begin with many deleted keys, so that later ones start beyond them.
//!
//! A queue, a capped collection and the expiry schedule all delete from the head, and then look for the new head.
//! Until a merge drops the tombstones, each look would step over all of them:
//!
//! ```text
//!  x x x x x x x x x x x x a b c       x: deleted
//!  \________ a gap ______/
//! ```
//!
//! A gap is a range that has been empty since some commit. A commit that stores a key in it cuts it short before it
//! is published, so a gap holds for every snapshot from that one on.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;

use crate::backend::{Change, Entries, SharedKey};
use crate::{Direction, KeyRange, Result};

/// Stepping over fewer costs less than noting them.
pub(super) const FEWEST_DELETIONS: u64 = 32;
/// Each costs every scan and every commit a comparison.
const MOST_GAPS: usize = 32;

#[derive(Default)]
pub(super) struct Gaps {
    has_any: AtomicBool,
    /// Least recently extended first.
    gaps: RwLock<VecDeque<Gap>>,
}

pub(super) struct Gap {
    pub(super) range: KeyRange,
    /// That of the scans which meet it first.
    direction: Direction,
    empty_since: u64,
}

impl Gap {
    /// What a scan of `range` has passed before it reached `first_key`, or its end.
    pub(super) fn before(
        first_key: Option<&[u8]>,
        range: &KeyRange,
        direction: Direction,
        snapshot: u64,
    ) -> Self {
        let range = first_key
            .map_or_else(|| range.clone(), |key| range.clone().after(key, reverse(direction)));
        Self { range, direction, empty_since: snapshot }
    }

    /// Whether a scan of `range` begins in it, or where it ends.
    fn leads(&self, range: &KeyRange, direction: Direction) -> bool {
        let first = match direction {
            Direction::Ascending => range.start(),
            Direction::Descending => range.end(),
        };
        self.direction == direction && (self.range.start()..=self.range.end()).contains(&first)
    }
}

impl Gaps {
    /// What is left to scan of `range`, if it begins with a gap.
    pub(super) fn skip(
        &self,
        range: &KeyRange,
        direction: Direction,
        snapshot: u64,
    ) -> Option<KeyRange> {
        if !self.has_any.load(Relaxed) {
            return None;
        }
        let gaps = self.gaps.read();
        let gap =
            gaps.iter().rfind(|gap| gap.leads(range, direction) && gap.empty_since <= snapshot)?;
        Some(match direction {
            Direction::Ascending => KeyRange::new(gap.range.end(), range.end()),
            Direction::Descending => KeyRange::new(range.start(), gap.range.start()),
        })
    }

    /// No commit may be accepted meanwhile, and none since the gap's snapshot may have changed it.
    pub(super) fn add(&self, mut new: Gap) {
        let mut gaps = self.gaps.write();
        let continued = gaps.iter().position(|gap| gap.leads(&new.range, new.direction));
        if let Some(old) = continued.and_then(|place| gaps.remove(place)) {
            let (start, end) =
                (old.range.start().min(new.range.start()), old.range.end().max(new.range.end()));
            new.range = KeyRange::new(start, end);
            new.empty_since = new.empty_since.max(old.empty_since);
        }
        if gaps.len() == MOST_GAPS {
            gaps.pop_front();
        }
        gaps.push_back(new);
        self.has_any.store(true, Relaxed);
    }

    /// Called as a commit is accepted. Its changes are in key order.
    pub(super) fn cut_short(&self, changes: &[(SharedKey, Change)]) {
        if !self.has_any.load(Relaxed) {
            return;
        }
        self.gaps.write().retain_mut(|gap| {
            let before = |end: &[u8]| changes.partition_point(|(key, _)| **key < *end);
            let first = before(gap.range.start());
            let mut stored = changes[first..before(gap.range.end()).max(first)]
                .iter()
                .filter(|(_, change)| change.stores());
            let nearest = match gap.direction {
                Direction::Ascending => stored.next(),
                Direction::Descending => stored.next_back(),
            };
            if let Some((key, _)) = nearest {
                gap.range = gap.range.clone().after(key, reverse(gap.direction));
            }
            !gap.range.is_empty()
        });
    }
}

fn reverse(direction: Direction) -> Direction {
    match direction {
        Direction::Ascending => Direction::Descending,
        Direction::Descending => Direction::Ascending,
    }
}

/// A scan whose first step has been taken.
pub(super) struct Begun {
    pub(super) entries: Box<dyn Entries>,
    pub(super) first_step: Option<Result<bool>>,
}

impl Entries for Begun {
    fn advance(&mut self) -> Result<bool> {
        self.first_step.take().unwrap_or_else(|| self.entries.advance())
    }

    fn entry(&self) -> (&[u8], &[u8]) {
        self.entries.entry()
    }

    fn deletions_passed(&self) -> u64 {
        self.entries.deletions_passed()
    }
}
