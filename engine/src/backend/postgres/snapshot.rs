//! One transaction's view of the store.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Instant;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

use super::Store;
use super::limits::Limits;
use super::lookups::Lookup;
use super::pages::{FIRST_PAGE, Page, PageRequest};
use super::prefetched::Prefetched;
use super::provisional::Provisional;
use super::read_ahead::ReadAhead;
use super::readings::Reading;
use super::turns::Place;
use crate::backend::{Commit, Digest, Entries, ExpectedRead, SharedKey, Snapshot};
use crate::{Direction, Error, KeyRange, Request, Result, catalog};

/// Keys beyond these are found to conflict only at the commit.
const MOST_OUTDATED: usize = 1024;

pub(super) struct StoreSnapshot {
    place: Place,
    view: Arc<View>,
}

struct View {
    store: Arc<Store>,
    reading: Arc<Reading>,
    provisional: Option<Provisional>,
    deadline: Option<Instant>,
    began_on: ThreadId,
    /// Held while it is being filled, so that threads which share a query do not fetch the same keys.
    cache: Mutex<Cache>,
    /// Keys that were read and had been written since, so that a claim can fail without asking.
    outdated: Mutex<HashSet<SharedKey>>,
    /// A statement may take a failed read for a fault in its data, and must not commit on that.
    failure: OnceLock<Error>,
}

#[derive(Default)]
struct Cache {
    prefetched: Prefetched,
    read_ahead: ReadAhead,
}

impl StoreSnapshot {
    pub(super) fn new(
        place: Place,
        reading: Arc<Reading>,
        provisional: Option<Provisional>,
    ) -> Self {
        place.store.open_snapshots.fetch_add(1, Relaxed);
        let view = View {
            store: Arc::clone(&place.store),
            reading,
            provisional,
            deadline: place.deadline,
            began_on: thread::current().id(),
            cache: Mutex::default(),
            outdated: Mutex::default(),
            failure: OnceLock::new(),
        };
        Self { place, view: Arc::new(view) }
    }

    fn open_scan(
        &self,
        range: &KeyRange,
        direction: Direction,
        request: Option<&Request>,
    ) -> Box<dyn Entries> {
        let is_descending = direction == Direction::Descending;
        let first = PageRequest { range: range.clone(), is_descending, limit: FIRST_PAGE };
        Box::new(Scan {
            view: Arc::clone(&self.view),
            request: request.cloned(),
            next_page: Some(first).filter(|_| !range.is_empty()),
            page: None,
            next_entry: 0,
            current: ((&[][..]).into(), Bytes::new()),
        })
    }
}

impl View {
    fn limits<'a>(&self, request: Option<&'a Request>) -> Limits<'a> {
        let is_helper = thread::current().id() != self.began_on;
        Limits { request, deadline: self.deadline, is_helper }
    }

    fn cache(&self, limits: Limits<'_>) -> Result<MutexGuard<'_, Cache>> {
        let wait = || self.noting_failure(limits.wait(|pause| self.cache.try_lock_for(pause)));
        self.cache.try_lock().map_or_else(wait, Ok)
    }

    fn get(&self, key: &[u8], limits: Limits<'_>) -> Result<Option<Bytes>> {
        if !catalog::holds(key) {
            let Cache { prefetched, read_ahead } = &mut *self.cache(limits)?;
            if let Some(known) = prefetched.get(key, |it: &_| self.fetch_ranges(it, limits))? {
                return Ok(known);
            }
            if let Some(known) = read_ahead.get(key, |request| self.fetch_page(request, limits))? {
                return Ok(known);
            }
        }
        self.fetch_value(key, limits)
    }

    fn fetch_value(&self, key: &[u8], limits: Limits<'_>) -> Result<Option<Bytes>> {
        let lookup = Lookup { key: key.into(), reading: Arc::clone(&self.reading) };
        let found = self.noting_failure(self.store.get(lookup, limits))?;
        self.provisional.iter().for_each(|it| it.note_catalog(found.catalog_version));
        if found.is_outdated {
            self.note_outdated(vec![key.into()]);
        }
        Ok(found.value)
    }

    fn fetch_page(&self, request: &PageRequest, limits: Limits<'_>) -> Result<Page> {
        let mut page = self.noting_failure(self.store.page(&self.reading, request, limits))?;
        self.note_outdated(std::mem::take(&mut page.outdated));
        Ok(page)
    }

    fn fetch_ranges(
        &self,
        requests: &Arc<[PageRequest]>,
        limits: Limits<'_>,
    ) -> Result<Vec<Option<Page>>> {
        let mut found = self.noting_failure(self.store.ranges(&self.reading, requests, limits))?;
        self.provisional.iter().for_each(|it| it.note_catalog(found.catalog_version));
        for page in found.pages.iter_mut().flatten() {
            self.note_outdated(std::mem::take(&mut page.outdated));
        }
        Ok(found.pages)
    }

    fn note_outdated(&self, keys: Vec<SharedKey>) {
        if keys.is_empty() {
            return;
        }
        self.provisional.iter().for_each(Provisional::note_outdated_key);
        let mut outdated = self.outdated.lock();
        let room = MOST_OUTDATED - outdated.len();
        outdated.extend(keys.into_iter().take(room));
    }

    fn noting_failure<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| drop(self.failure.set(error.clone())))
    }

    fn check_reads(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |failure| Err(failure.clone()))
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.store.open_snapshots.fetch_sub(1, Relaxed);
    }
}

impl Snapshot for StoreSnapshot {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.view.get(key, self.view.limits(None))
    }

    fn get_for(&self, key: &[u8], request: &Request) -> Result<Option<Bytes>> {
        self.view.get(key, self.view.limits(Some(request)))
    }

    fn scan(&self, range: &KeyRange, direction: Direction) -> Result<Box<dyn Entries>> {
        Ok(self.open_scan(range, direction, None))
    }

    fn scan_for(
        &self,
        range: &KeyRange,
        direction: Direction,
        request: &Request,
    ) -> Result<Box<dyn Entries>> {
        Ok(self.open_scan(range, direction, Some(request)))
    }

    fn expect(&self, reads: Vec<ExpectedRead>, request: &Request) {
        let page_request = |ExpectedRead { range, direction, limit }| PageRequest {
            range,
            is_descending: direction == Direction::Descending,
            limit,
        };
        // The next read reports a request that has ended.
        if let Ok(mut cache) = self.view.cache(self.view.limits(Some(request))) {
            cache.prefetched.expect(reads.into_iter().map(page_request));
        }
    }

    fn digest(&self, range: &KeyRange, limit: usize) -> Result<Option<Digest>> {
        self.view.store.digest(&self.view.reading, range, limit)
    }

    fn catalog_version(&self) -> Option<u64> {
        Some(self.view.reading.catalog_version.cast_unsigned())
    }

    fn claim(&self, key: &SharedKey) -> Result<()> {
        let is_outdated = self.view.outdated.lock().contains(key);
        self.place.claim(key, is_outdated)
    }

    fn commit(&self, commit: Commit) -> Result<()> {
        self.view.check_reads()?;
        self.confirm()?;
        self.view.store.commit(&self.place, &self.view.reading, commit)
    }

    fn confirm(&self) -> Result<()> {
        let view = &self.view;
        let Some(provisional) = &view.provisional else { return Ok(()) };
        view.check_reads()?;
        provisional.confirm(|request| {
            Ok(view.store.read_lanes(view.limits(Some(request)))?.catalog_version)
        })
    }

    fn release(&self) {
        self.place.release();
    }
}

struct Scan {
    view: Arc<View>,
    request: Option<Request>,
    next_page: Option<PageRequest>,
    page: Option<Page>,
    next_entry: usize,
    current: (SharedKey, Bytes),
}

impl Entries for Scan {
    fn advance(&mut self) -> Result<bool> {
        let (view, limits) = (&self.view, || self.view.limits(self.request.as_ref()));
        loop {
            if let Some((key, value)) =
                self.page.as_ref().and_then(|it| it.entries.get(self.next_entry))
            {
                let value = value
                    .clone()
                    .map_or_else(|| view.fetch_value(key, limits()), |it| Ok(Some(it)))?;
                let value = value.ok_or_else(|| Error::damaged("a key has left a snapshot"))?;
                (self.current, self.next_entry) = ((key.clone(), value), self.next_entry + 1);
                return Ok(true);
            }
            let Some(request) = &self.next_page else { return Ok(false) };
            let fetch = |requests: &_| view.fetch_ranges(requests, limits());
            let prefetched = view.cache(limits())?.prefetched.page(request, fetch)?;
            let page = prefetched.map_or_else(|| view.fetch_page(request, limits()), Ok)?;
            let (limit, is_descending) = (page.next_limit(request), request.is_descending);
            self.next_page =
                page.rest.clone().map(|range| PageRequest { range, is_descending, limit });
            (self.page, self.next_entry) = (Some(page), 0);
        }
    }

    fn entry(&self) -> (&[u8], &[u8]) {
        (&self.current.0, &self.current.1)
    }
}
