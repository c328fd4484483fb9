//! Answers a run of reads of rising keys from a page, in place of a round trip for each.
//!
//! It serves reads that nobody has [announced](super::prefetched), as of ids that are made one by one. A page tells of
//! the keys that are absent from its range too, and a snapshot never changes, so it stays true.

use bytes::Bytes;

use super::pages::{FIRST_PAGE, Page, PageRequest};
use crate::backend::SharedKey;
use crate::{KeyRange, Result, key};

/// A run of this many steps is taken to go on. Each page that is wasted multiplies it by as much again.
const SHORTEST_RUN: u32 = 4;
/// A page is wasted unless it answers one read for every so many keys that it may hold.
const KEYS_FOR_A_READ: usize = 8;
/// One page is kept for each, so this bounds the memory.
const MOST_ZONES: usize = 8;

/// The runs of one snapshot, one for each zone.
#[derive(Default)]
pub(super) struct ReadAhead(Vec<Run>);

struct Run {
    last: SharedKey,
    steps: u32,
    steps_needed: u32,
    window: Option<Window>,
}

struct Window {
    request: PageRequest,
    page: Page,
    reads: usize,
}

impl ReadAhead {
    /// What a read of `key` finds, or `None` if the store must be asked for it.
    pub(super) fn get(
        &mut self,
        key: &[u8],
        fetch: impl FnOnce(&PageRequest) -> Result<Page>,
    ) -> Result<Option<Option<Bytes>>> {
        let Some(zone) = key::zone(key) else { return Ok(None) };
        let Some(run) = self.0.iter_mut().find(|run| run.last.starts_with(zone)) else {
            if self.0.len() < MOST_ZONES {
                let steps_needed = SHORTEST_RUN;
                self.0.push(Run { last: key.into(), steps: 0, steps_needed, window: None });
            }
            return Ok(None);
        };
        if let Some(window) = run.window.as_mut().filter(|window| window.covers(key)) {
            return Ok(window.get(key));
        }
        let Some(limit) = run.step_to(key) else { return Ok(None) };
        let range = KeyRange::new(key, KeyRange::prefix(zone).end());
        let request = PageRequest { range, is_descending: false, limit };
        let window = run.window.insert(Window { page: fetch(&request)?, request, reads: 0 });
        Ok(window.covers(key).then(|| window.get(key)).flatten())
    }
}

impl Run {
    /// The size of the page to fetch, if one is worth it.
    fn step_to(&mut self, key: &[u8]) -> Option<usize> {
        self.steps = if *key > *self.last { self.steps.saturating_add(1) } else { 0 };
        self.last = key.into();
        if self.steps < self.steps_needed {
            return None;
        }
        let Some(Window { request, page, reads }) = self.window.take() else {
            return Some(FIRST_PAGE);
        };
        if reads * KEYS_FOR_A_READ >= request.limit {
            return Some(page.next_limit(&request));
        }
        (self.steps, self.steps_needed) = (0, self.steps_needed.saturating_mul(SHORTEST_RUN));
        None
    }
}

impl Window {
    fn covers(&self, key: &[u8]) -> bool {
        self.request.range.contains(key)
            && self.page.rest.as_ref().is_none_or(|rest| !rest.contains(key))
    }

    /// `None` for a value that was too large for the page.
    fn get(&mut self, key: &[u8]) -> Option<Option<Bytes>> {
        self.reads += 1;
        self.page.get(key)
    }
}
