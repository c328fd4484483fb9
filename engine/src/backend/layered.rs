//! Scans through a layer of changes that lies over other entries.
//!
//! A transaction reads its buffer over its snapshot, and a snapshot reads overlays over the runs.
//! Each is this same merge.

use std::cmp::Ordering;
use std::collections::VecDeque;

use bytes::Bytes;

use super::{Entries, SharedKey};
use crate::{Direction, KeyRange, Result};

/// A key and its new value; `None` hides the entry below.
pub(crate) type Shadow = (SharedKey, Option<Bytes>);

/// Pages start small, for short scans, and grow to spread the cost of seeking.
const FIRST_PAGE: usize = 4;
const LARGEST_PAGE: usize = 256;
/// An idle cursor keeps its page, so one of large values ends early.
const PAGE_BYTES: usize = 64 << 10;

pub(crate) trait Layer: Send + 'static {
    /// The first changes in `range`: about `limit`, and none only if there are none.
    fn page(&self, range: &KeyRange, direction: Direction, limit: usize) -> Result<Page>;
}

pub(crate) struct Page {
    pub(crate) shadows: VecDeque<Shadow>,
    /// Whether it is known that none follows.
    pub(crate) is_last: bool,
}

impl Page {
    pub(crate) fn of(all: impl Iterator<Item = Shadow>, limit: usize) -> Self {
        let (mut shadows, mut bytes) = (VecDeque::new(), 0);
        for shadow in all {
            bytes += shadow.1.as_ref().map_or(0, Bytes::len);
            shadows.push_back(shadow);
            if shadows.len() == limit || bytes >= PAGE_BYTES {
                return Self { shadows, is_last: false };
            }
        }
        Self { shadows, is_last: true }
    }
}

/// Takes a page from either end of an ordered map's range.
pub(crate) fn take_page<T>(
    mut entries: impl DoubleEndedIterator<Item = T>,
    direction: Direction,
    limit: usize,
    shadow: impl FnMut(T) -> Option<Shadow>,
) -> Page {
    Page::of(std::iter::from_fn(|| direction.next_of(&mut entries)).filter_map(shadow), limit)
}

/// Lays `layer` over `below`. A layer with nothing in the range costs nothing afterwards.
pub(crate) fn over(
    layer: impl Layer,
    below: Box<dyn Entries>,
    range: &KeyRange,
    direction: Direction,
) -> Result<Box<dyn Entries>> {
    let page = layer.page(range, direction, FIRST_PAGE)?;
    if page.shadows.is_empty() {
        return Ok(below);
    }
    Ok(Box::new(Layered {
        layer,
        page,
        page_size: FIRST_PAGE,
        range: range.clone(),
        direction,
        below,
        below_state: Below::Consumed,
        current: None,
        deletions: 0,
    }))
}

#[derive(PartialEq)]
enum Below {
    Consumed,
    Waiting,
    Ended,
}

struct Layered<L> {
    layer: L,
    page: Page,
    page_size: usize,
    range: KeyRange,
    direction: Direction,
    below: Box<dyn Entries>,
    below_state: Below,
    /// The entry being lent, unless it is the one below.
    current: Option<(SharedKey, Bytes)>,
    deletions: u64,
}

impl<L: Layer> Layered<L> {
    /// The next page is read first, so that a failure to read it passes nothing over.
    fn pop_shadow(&mut self) -> Result<Option<Shadow>> {
        if let Some((key, _)) = self.page.shadows.front()
            && self.page.shadows.len() == 1
            && !self.page.is_last
        {
            self.page_size = (self.page_size * 2).min(LARGEST_PAGE);
            let remaining = self.range.clone().after(key, self.direction);
            let next = self.layer.page(&remaining, self.direction, self.page_size)?;
            return Ok(std::mem::replace(&mut self.page, next).shadows.pop_front());
        }
        Ok(self.page.shadows.pop_front())
    }
}

impl<L: Layer> Entries for Layered<L> {
    fn advance(&mut self) -> Result<bool> {
        loop {
            if self.below_state == Below::Consumed {
                self.below_state =
                    if self.below.advance()? { Below::Waiting } else { Below::Ended };
            }
            let shadow_against_below = match (self.page.shadows.front(), &self.below_state) {
                (None, Below::Ended) => return Ok(false),
                (None, _) => Ordering::Greater,
                (Some(_), Below::Ended) => Ordering::Less,
                (Some((key, _)), _) => match self.direction {
                    Direction::Ascending => (**key).cmp(self.below.entry().0),
                    Direction::Descending => self.below.entry().0.cmp(key),
                },
            };
            if shadow_against_below.is_ge() {
                self.below_state = Below::Consumed;
            }
            if shadow_against_below.is_gt() {
                self.current = None;
                return Ok(true);
            }
            if let Some((key, Some(value))) = self.pop_shadow()? {
                self.current = Some((key, value));
                return Ok(true);
            }
            self.deletions += 1;
        }
    }

    fn deletions_passed(&self) -> u64 {
        self.deletions + self.below.deletions_passed()
    }

    fn entry(&self) -> (&[u8], &[u8]) {
        match &self.current {
            Some((key, value)) => (key, value),
            None => self.below.entry(),
        }
    }
}

/// The bottom of a stack that has nothing on disk.
pub(crate) struct NoEntries;

impl Entries for NoEntries {
    fn advance(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn entry(&self) -> (&[u8], &[u8]) {
        (&[], &[])
    }
}
