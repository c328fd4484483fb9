//! Reads a range of a version: one partition after another, and in each, all of its runs side by side.
//!
//! ```text
//!  newer run    b:deleted   d:2
//!  older run    a:1   b:1   d:1   e:1
//!  the scan     a:1         d:2   e:1
//! ```

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use super::block::{Block, Slot, compare};
use super::cache::Caching;
use super::cursor::{Course, RunCursor};
use super::filter::{KeyHash, Probe};
use super::run::Run;
use super::stream::Kind;
use super::version::Version;
use crate::backend::Entries;
use crate::{Direction, Error, KeyRange, Result};

/// The runs of one partition, read as one. It gives tombstones too.
#[derive(Default)]
pub(super) struct Merged {
    /// Sorted by their keys, which all differ: of two cursors that meet, the older moves on.
    cursors: Vec<RunCursor>,
    /// Whether the first cursor's entry has been given out.
    is_taken: bool,
    large_value: Option<Arc<Block>>,
    /// The run that failed to be read.
    pub(super) culprit: Option<Arc<Run>>,
}

impl Merged {
    pub(super) fn add(&mut self, run: &Arc<Run>, course: &Course<'_>) -> Result<()> {
        if let Some(cursor) = RunCursor::open(run, course).inspect_err(|_| self.blame(run))? {
            self.cursors.insert(0, cursor);
            self.sink_first(course)?;
        }
        Ok(())
    }

    fn blame(&mut self, run: &Arc<Run>) {
        self.culprit = Some(Arc::clone(run));
    }

    /// Returns whether there was another entry.
    #[inline]
    pub(super) fn advance(&mut self, course: &Course<'_>) -> Result<bool> {
        if std::mem::replace(&mut self.is_taken, true)
            && !self.cursors.is_empty()
            && self.advance_cursor(0, course)?
        {
            self.sink_first(course)?;
        }
        self.large_value = None;
        let Some(first) = self.cursors.first() else { return Ok(false) };
        if let Slot::Elsewhere(position) = first.slot() {
            let run = Arc::clone(&first.run);
            let value = course.cache.get(run.id, position, Kind::Value, course.caching);
            self.large_value = Some(value.inspect_err(|_| self.blame(&run))?);
        }
        Ok(true)
    }

    /// A cursor that has reached its end is removed.
    #[inline]
    fn advance_cursor(&mut self, place: usize, course: &Course<'_>) -> Result<bool> {
        let outcome = self.cursors[place].advance(course);
        match outcome {
            Ok(true) => {}
            Ok(false) => drop(self.cursors.remove(place)),
            Err(_) => self.culprit = Some(Arc::clone(&self.cursors[place].run)),
        }
        outcome
    }

    /// Moves the first cursor to its place among the others. As a rule one comparison shows that it is there.
    #[inline]
    fn sink_first(&mut self, course: &Course<'_>) -> Result<()> {
        for place in 1..self.cursors.len() {
            let (before, after) = (&self.cursors[place - 1], &self.cursors[place]);
            let order = match course.direction {
                Direction::Ascending => compare(before.key(), after.key()),
                Direction::Descending => compare(after.key(), before.key()),
            };
            match order {
                Ordering::Less => break,
                Ordering::Greater => self.cursors.swap(place - 1, place),
                Ordering::Equal => {
                    if before.run.age < after.run.age {
                        self.cursors.swap(place - 1, place);
                    }
                    if !self.advance_cursor(place, course)? {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// The entry that the last successful `advance` reached. A tombstone has no value.
    #[inline]
    pub(super) fn entry(&self) -> (&[u8], Option<&[u8]>) {
        let Some(first) = self.cursors.first() else { return (&[], None) };
        let value = match first.slot() {
            Slot::Value(value) => Some(value),
            Slot::Tombstone => None,
            Slot::Elsewhere(_) => self.large_value.as_deref().map(Block::bytes),
        };
        (first.key(), value)
    }
}

pub(super) struct Scan {
    version: Arc<Version>,
    range: KeyRange,
    direction: Direction,
    unread_partitions: Range<usize>,
    /// The part of `range` in the partition being read, unless that is all of it.
    clipped: Option<KeyRange>,
    merged: Merged,
    tombstones: u64,
    /// A scan that has met an unreadable page stays failed, and does not go on past it.
    failure: Option<Error>,
}

impl Scan {
    pub(super) fn new(version: Arc<Version>, range: &KeyRange, direction: Direction) -> Self {
        Self {
            unread_partitions: version.partitions_within(range),
            version,
            range: range.clone(),
            direction,
            clipped: None,
            merged: Merged::default(),
            tombstones: 0,
            failure: None,
        }
    }

    #[inline]
    fn advance_to_value(&mut self) -> Result<bool> {
        self.version.note_read()?;
        loop {
            let range = self.clipped.as_ref().unwrap_or(&self.range);
            let course = self.version.course(range, self.direction, Caching::Keep);
            while self.merged.advance(&course)? {
                if self.merged.entry().1.is_some() {
                    return Ok(true);
                }
                self.tombstones += 1;
            }
            let Some(partition) = self.direction.next_of(&mut self.unread_partitions) else {
                return Ok(false);
            };
            self.enter(partition)?;
        }
    }

    fn enter(&mut self, place: usize) -> Result<()> {
        let version = &*self.version;
        self.clipped = version.clip(&self.range, place);
        let range = self.clipped.as_ref().unwrap_or(&self.range);
        let course = version.course(range, self.direction, Caching::Keep);
        let partition = &version.partitions[place];
        let stem = range.stem().map(|stem| Probe::new(KeyHash::of(stem)));
        self.merged = Merged::default();
        let mut seeks = 0;
        for run in partition.runs.iter().filter(|run| run.overlaps(range)) {
            if let Some(stem) = &stem
                && run.consult_filter(course.cache, range.start(), stem)?.is_none()
            {
                continue;
            }
            self.merged.add(run, &course)?;
            seeks += 1;
        }
        version.note_seeks(partition, seeks);
        Ok(())
    }
}

impl Entries for Scan {
    fn advance(&mut self) -> Result<bool> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.advance_to_value()
            .map_err(|error| self.failure.insert(self.version.explain(error)).clone())
    }

    #[inline]
    fn entry(&self) -> (&[u8], &[u8]) {
        let (key, value) = self.merged.entry();
        (key, value.unwrap_or_default())
    }

    fn deletions_passed(&self) -> u64 {
        self.tombstones
    }
}
