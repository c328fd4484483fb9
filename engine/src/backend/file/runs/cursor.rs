//! A position in one run, which moves in one direction through a range.

use std::ops::Range;
use std::sync::Arc;

use super::block::{Block, Slot, compare};
use super::cache::{BlockCache, Caching};
use super::run::Run;
use super::stream::Kind;
use crate::{Direction, KeyRange, Result};

/// What the cursors of one scan have in common.
pub(super) struct Course<'a> {
    pub(super) cache: &'a BlockCache,
    pub(super) caching: Caching,
    pub(super) range: &'a KeyRange,
    pub(super) direction: Direction,
}

impl Course<'_> {
    /// The entries of a block that lie in the range.
    fn entries_within(&self, block: &Block) -> Range<usize> {
        let (start, end) = (self.range.start(), self.range.end());
        // Most blocks of a long scan lie wholly inside, and a short scan ends close to where it begins.
        let first = if compare(block.key(0), start).is_ge() { 0 } else { block.position(start) };
        if compare(block.key(block.len() - 1), end).is_lt() {
            return first..block.len();
        }
        first..block.position_from(first, end)
    }
}

/// The entries of an index that may lead into a range, given those `within` it. The first one past its end may begin inside.
fn children(index: &Block, within: Range<usize>) -> Range<usize> {
    within.start..index.len().min(within.end + 1)
}

pub(super) struct RunCursor {
    pub(super) run: Arc<Run>,
    unread_sections: Range<usize>,
    index: Arc<Block>,
    unread_blocks: Range<usize>,
    /// The blocks of the index that lie wholly in the range, and so need no search.
    inner_blocks: Range<usize>,
    block: Arc<Block>,
    unread_entries: Range<usize>,
    current: usize,
}

impl RunCursor {
    /// A cursor on the run's first entry in the range, if it has one there.
    pub(super) fn open(run: &Arc<Run>, course: &Course<'_>) -> Result<Option<Self>> {
        let sections = &run.sections(course.cache)?.list;
        let unread_sections = children(sections, course.entries_within(sections));
        // Any block serves until the first is loaded, and this one costs no allocation.
        let mut cursor = Self {
            run: Arc::clone(run),
            unread_sections,
            index: Arc::clone(sections),
            unread_blocks: 0..0,
            inner_blocks: 0..0,
            block: Arc::clone(sections),
            unread_entries: 0..0,
            current: 0,
        };
        Ok(cursor.advance(course)?.then_some(cursor))
    }

    #[inline]
    pub(super) fn key(&self) -> &[u8] {
        self.block.key(self.current)
    }

    #[inline]
    pub(super) fn slot(&self) -> Slot<'_> {
        self.block.slot(self.current)
    }

    /// Returns whether there was another entry.
    #[inline]
    pub(super) fn advance(&mut self, course: &Course<'_>) -> Result<bool> {
        loop {
            if let Some(entry) = course.direction.next_of(&mut self.unread_entries) {
                self.current = entry;
                return Ok(true);
            }
            if !self.load_next_block(course)? {
                return Ok(false);
            }
        }
    }

    fn load_next_block(&mut self, course: &Course<'_>) -> Result<bool> {
        let load = |position, kind| course.cache.get(self.run.id, position, kind, course.caching);
        loop {
            if let Some(block) = course.direction.next_of(&mut self.unread_blocks) {
                self.block = load(self.index.numbers(block)?[0], Kind::Entries)?;
                self.unread_entries = match self.inner_blocks.contains(&block) {
                    true => 0..self.block.len(),
                    false => course.entries_within(&self.block),
                };
                return Ok(true);
            }
            let Some(section) = course.direction.next_of(&mut self.unread_sections) else {
                return Ok(false);
            };
            self.index =
                load(self.run.sections(course.cache)?.list.numbers(section)?[0], Kind::Index)?;
            let last_keys_within = course.entries_within(&self.index);
            self.inner_blocks = last_keys_within.start + 1..last_keys_within.end;
            self.unread_blocks = children(&self.index, last_keys_within);
        }
    }
}
