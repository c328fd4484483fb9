//! The entries of a candidate that pass its checks, each split into its columns.
//!
//! An entry that fails a check tells where the next one that could pass lies. With the index `(day, shop)` and the
//! filter `{day: {$gte: 5}, shop: 2}`:
//!
//! ```text
//!  (5, 1) (5, 1) (5, 1) (5, 2) (5, 3) (5, 3) (5, 4) (6, 1)
//!  fails: go to (5, 2)  passes fails: go past (5)   ...
//! ```

use std::ops::Range;

use trefoil_engine::index::Entry;
use trefoil_engine::key::{HASH_BYTES, Parts};
use trefoil_engine::{Direction, Error as EngineError, PREFETCH_ITEMS};

use super::Step;
use super::keys::Keys;
use crate::Result;

/// A seek costs as much as many steps, so the place to go to is first looked for among this many entries.
const STEPS_BEFORE_SEEK: usize = 16;
/// Follows no part of a key, and sorts after all that do.
const PAST_PARTS: u8 = 0xff;

pub(super) struct Entries {
    pub(super) keys: Keys,
    /// Where each of the index's own columns ends in the current key.
    ends: Vec<usize>,
    /// A bit for each of them that was shortened.
    shortened: u64,
    /// What [`Keys::seek`] would take to leave out the entries that are known to be of no use. Empty if none is.
    boundary: Vec<u8>,
    /// Whether the next step gives the current entry again.
    is_held: bool,
}

impl Entries {
    pub(super) fn new(keys: Keys) -> Self {
        Self { keys, ends: Vec::new(), shortened: 0, boundary: Vec::new(), is_held: false }
    }

    #[inline]
    pub(super) fn step(&mut self) -> Result<Step> {
        if std::mem::take(&mut self.is_held) {
            return Ok(Step::Found(()));
        }
        if !if self.boundary.is_empty() { self.keys.advance()? } else { self.skip()? } {
            return Ok(Step::Ended);
        }
        let (candidate, key) = (self.keys.candidate(), self.keys.current().0);
        self.ends.clear();
        self.shortened = 0;
        let mut parts = Parts::new(key.get(candidate.prefix_bytes..).unwrap_or_default());
        for number in 0..candidate.fields {
            self.shortened |= u64::from(!parts.pass()?) << number;
            self.ends.push(key.len() - parts.rest().len());
        }
        let passes = candidate.checks.is_empty() || self.check()?;
        Ok(if passes { Step::Found(()) } else { Step::Passed })
    }

    /// Has the next step give the current entry again.
    pub(super) fn hold(&mut self) {
        self.is_held = true;
    }

    /// Leaves out the entries that agree with the current one up to and with a column.
    pub(super) fn skip_repeats(&mut self, column: usize) {
        self.boundary.clear();
        self.boundary.extend_from_slice(&self.keys.current().0[..self.ends[column]]);
        if self.keys.candidate().direction == Direction::Ascending {
            self.boundary.push(PAST_PARTS);
        }
    }

    /// Moves to the first entry beyond the boundary.
    fn skip(&mut self) -> Result<bool> {
        let is_ascending = self.keys.candidate().direction == Direction::Ascending;
        // On a shared store a seek is a round trip.
        let is_shared = self.keys.source().tx.engine().is_shared();
        let mut steps_left = if is_shared { PREFETCH_ITEMS } else { STEPS_BEFORE_SEEK };
        let has_entry = loop {
            if steps_left == 0 {
                self.keys.seek(&self.boundary)?;
                break self.keys.advance()?;
            }
            steps_left -= 1;
            let has_entry = self.keys.advance()?;
            if !has_entry || (self.keys.current().0 >= &self.boundary[..]) == is_ascending {
                break has_entry;
            }
        };
        self.boundary.clear();
        Ok(has_entry)
    }

    /// Whether the entry passes. If not, the boundary is set.
    fn check(&mut self) -> Result<bool> {
        let (candidate, key) = (self.keys.candidate(), self.keys.current().0);
        for (number, allowed) in &candidate.checks {
            let span = self.span(*number)?;
            let part = &key[span.clone()];
            let next = allowed.partition_point(|range| range.end() <= part);
            if allowed.get(next).is_some_and(|range| range.start() <= part) {
                continue;
            }
            let edge = match candidate.direction {
                Direction::Ascending => {
                    allowed.get(next).map_or(&[PAST_PARTS][..], |it| it.start())
                }
                Direction::Descending => allowed[..next].last().map_or(&[][..], |it| it.end()),
            };
            self.boundary.extend(key[..span.start].iter().chain(edge));
            return Ok(false);
        }
        Ok(true)
    }

    /// The current entry. A record is its own.
    #[inline]
    pub(super) fn entry(&self) -> Result<Entry<'_>> {
        let (candidate, (key, value)) = (self.keys.candidate(), self.keys.current());
        if candidate.index.is_none() {
            return Ok(Entry { values: key, note: &[], record: key });
        }
        let end = self.ends.last().map_or(candidate.prefix_bytes, |&end| end);
        Ok(Entry::decode_after(key, value, Parts::new(key.get(end..).unwrap_or_default()))?)
    }

    /// A column of the current entry, still encoded.
    #[inline]
    pub(super) fn column(&self, number: usize) -> Result<&[u8]> {
        if number < self.ends.len() {
            return Ok(&self.keys.current().0[self.span(number)?]);
        }
        Ok(trefoil_engine::key::decode(self.entry()?.record)?.parts.rest())
    }

    /// Where a column is in the current key.
    #[inline]
    fn span(&self, number: usize) -> Result<Range<usize>> {
        let Some(&end) = self.ends.get(number) else {
            let end = self.keys.current().0.len();
            let start = end.checked_sub(self.column(number)?.len());
            return Ok(start.ok_or_else(|| EngineError::damaged("an index entry has no _id"))?..end);
        };
        let start = self.ends[..number].last();
        Ok(start.map_or(self.keys.candidate().prefix_bytes, |&start| start)..end)
    }

    /// If one of these columns was shortened, the start of the key up to its hash. The keys that share that are
    /// not in the order of their values.
    #[inline]
    pub(super) fn unordered_run(&self, columns: u64) -> Result<Option<&[u8]>> {
        let (mut shortened, id) = (self.shortened, self.ends.len());
        if columns >> id & 1 == 1 && !Parts::new(self.column(id)?).pass()? {
            shortened |= 1 << id;
        }
        if shortened & columns == 0 {
            return Ok(None);
        }
        let end = self.span((shortened & columns).trailing_zeros() as usize)?.end;
        Ok(Some(&self.keys.current().0[..end - HASH_BYTES]))
    }
}
