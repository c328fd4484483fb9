//! The reads that one snapshot [expects](crate::Transaction::prefetch), and the answers that have come for them.
//!
//! ```text
//!  announced   a  b  c  d  e  f  g
//!  read           ^                     fetches b to f, as many as one answer holds; a is passed over, and g waits
//! ```
//!
//! An answer tells of the keys that are absent from its range too, and a snapshot never changes, so it serves any read
//! that falls inside. Whatever is not found here is read from the store in the ordinary way.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::sync::Arc;

use bytes::Bytes;

use super::pages::{Page, PageRequest};
use super::ranges::ANSWER_BYTES;
use crate::backend::SharedKey;
use crate::{KeyRange, Result};

const MOST_WAITING: usize = 8192;
const LARGEST_BATCH: usize = 2048;
/// The limits of a batch's ranges add up to about this at most.
const BATCH_ENTRIES: usize = 16 << 10;
/// Before a fetch, the oldest answers go until this much is left, or until [`ANSWER_BYTES`] are if they have been read.
const KEPT_BYTES: usize = 3 * ANSWER_BYTES;
/// What a slot, or an entry in it, takes beside its keys and values.
const OVERHEAD_BYTES: usize = 128;

/// Asks the store, which gives a page or nothing for each request.
pub(super) trait Fetch: FnOnce(&Arc<[PageRequest]>) -> Result<Vec<Option<Page>>> {}

impl<F: FnOnce(&Arc<[PageRequest]>) -> Result<Vec<Option<Page>>>> Fetch for F {}

#[derive(Default)]
pub(super) struct Prefetched {
    /// By the start of their ranges. Only the nearest is looked at, so one range can hide a part of another.
    slots: BTreeMap<SharedKey, Slot>,
    /// The slots without an answer, by their numbers.
    waiting: BTreeMap<u64, SharedKey>,
    /// The others, oldest first, with their numbers and sizes.
    answered: VecDeque<(SharedKey, u64, usize)>,
    answered_bytes: usize,
    next_number: u64,
    /// How many requests to send next, after an answer that had no room for all.
    batch_size: Option<usize>,
}

struct Slot {
    request: PageRequest,
    /// Its place in the order of announcements.
    number: u64,
    /// Its entries rise, whichever way they were asked for.
    page: Option<Page>,
    was_read: bool,
}

impl Prefetched {
    pub(super) fn expect(&mut self, requests: impl Iterator<Item = PageRequest>) {
        for request in requests.take(MOST_WAITING) {
            if self.slots.get(request.range.start()).is_some_and(|slot| slot.request == request) {
                continue;
            }
            let (start, number) = (SharedKey::from(request.range.start()), self.next_number);
            self.next_number += 1;
            self.waiting.insert(number, start.clone());
            let slot = Slot { request, number, page: None, was_read: false };
            if let Some(replaced) = self.slots.insert(start, slot) {
                self.waiting.remove(&replaced.number);
            }
        }
        while self.waiting.len() > MOST_WAITING
            && let Some((_, start)) = self.waiting.pop_first()
        {
            self.slots.remove(&start);
        }
    }

    /// What a read of `key` finds, or `None` if the store must be asked for it.
    pub(super) fn get(&mut self, key: &[u8], fetch: impl Fetch) -> Result<Option<Option<Bytes>>> {
        let Some((_, page)) = self.answer_at(Included(key), fetch)? else { return Ok(None) };
        Ok(page.get(key))
    }

    /// The start of what `request` asks for, or `None` if the store must be asked for it.
    pub(super) fn page(
        &mut self,
        request: &PageRequest,
        fetch: impl Fetch,
    ) -> Result<Option<Page>> {
        let PageRequest { range, is_descending, .. } = request;
        let edge = if *is_descending { Excluded(range.end()) } else { Included(range.start()) };
        let Some((known, page)) = self.answer_at(edge, fetch)? else { return Ok(None) };
        let position = |key: &[u8]| page.entries.partition_point(|(held, _)| **held < *key);
        let mut entries = page.entries[position(range.start())..position(range.end())].to_vec();
        let rest = if *is_descending {
            entries.reverse();
            KeyRange::new(range.start(), known.0)
        } else {
            KeyRange::new(known.1, range.end())
        };
        Ok(Some(Page {
            entries,
            outdated: Vec::new(),
            rest: Some(rest).filter(|it| !it.is_empty()),
        }))
    }

    /// The page that tells of the last key up to `edge`, and the keys between which it has all.
    fn answer_at(
        &mut self,
        edge: Bound<&[u8]>,
        fetch: impl Fetch,
    ) -> Result<Option<(Span<'_>, &Page)>> {
        let Some((start, slot)) = self.slots.range::<[u8], _>((Unbounded, edge)).next_back() else {
            return Ok(None);
        };
        if !reaches(slot.known(), edge) {
            return Ok(None);
        }
        let start = start.clone();
        if slot.page.is_none() {
            self.fetch_from(slot.number, fetch)?;
        }
        let Some(slot) = self.slots.get_mut(&start) else { return Ok(None) };
        slot.was_read = true;
        let known = slot.known();
        Ok(slot.page.as_ref().filter(|_| reaches(known, edge)).map(|page| (known, page)))
    }

    fn fetch_from(&mut self, first: u64, fetch: impl Fetch) -> Result<()> {
        self.make_room();
        let (batch_size, mut entries) = (self.batch_size.unwrap_or(LARGEST_BATCH), 0);
        let slots = self.waiting.range(first..).filter_map(|(_, start)| self.slots.get(start));
        let has_room = |slot: &&Slot| {
            let before = entries;
            entries += slot.request.limit;
            before < BATCH_ENTRIES
        };
        let requests: Arc<[_]> =
            slots.take(batch_size).take_while(has_room).map(|slot| slot.request.clone()).collect();
        let mut kept = 0;
        for (request, page) in requests.iter().zip(fetch(&requests)?) {
            // One whose values did not fit goes on waiting, unless it is the one being read.
            if kept == 0 || page.as_ref().is_none_or(Page::has_all_values) {
                self.keep(request, page);
                kept += 1;
            }
        }
        let next_size = if kept < requests.len() { kept + 1 } else { batch_size * 2 };
        self.batch_size = Some(next_size.min(LARGEST_BATCH));
        Ok(())
    }

    fn keep(&mut self, request: &PageRequest, page: Option<Page>) {
        let Some(slot) = self.slots.get_mut(request.range.start()) else { return };
        let Some(start) = self.waiting.remove(&slot.number) else { return };
        let Some(mut page) = page else { return drop(self.slots.remove(&start)) };
        if request.is_descending {
            page.entries.reverse();
        }
        let entry_bytes = |(key, value): &(SharedKey, Option<Bytes>)| {
            OVERHEAD_BYTES + key.len() + value.as_ref().map_or(0, Bytes::len)
        };
        let bytes =
            OVERHEAD_BYTES + 3 * start.len() + page.entries.iter().map(entry_bytes).sum::<usize>();
        slot.page = Some(page);
        self.answered.push_back((start, slot.number, bytes));
        self.answered_bytes += bytes;
    }

    fn make_room(&mut self) {
        while let Some((start, number, bytes)) = self.answered.front() {
            // A later announcement may have taken its place.
            let slot = self.slots.get(start).filter(|slot| slot.number == *number);
            let is_spent = slot.is_none_or(|slot| slot.was_read);
            if self.answered_bytes <= if is_spent { ANSWER_BYTES } else { KEPT_BYTES } {
                return;
            }
            if slot.is_some() {
                self.slots.remove(start);
            }
            self.answered_bytes -= bytes;
            self.answered.pop_front();
        }
    }
}

/// The keys from the first up to the second.
type Span<'a> = (&'a [u8], &'a [u8]);

/// Whether the last key up to `edge` is in the span.
fn reaches((start, end): Span<'_>, edge: Bound<&[u8]>) -> bool {
    match edge {
        Included(key) => start <= key && key < end,
        Excluded(key) => start < key && key <= end,
        Unbounded => false,
    }
}

impl Slot {
    /// What its answer tells of, or may when it comes.
    fn known(&self) -> Span<'_> {
        let range = &self.request.range;
        match self.page.as_ref().and_then(|page| page.rest.as_ref()) {
            Some(rest) if self.request.is_descending => (rest.end(), range.end()),
            Some(rest) => (range.start(), rest.start()),
            None => (range.start(), range.end()),
        }
    }
}
