//! One transaction's view of the store.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Instant;
use std::vec;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

use super::Store;
use super::expected_keys::{ExpectedKeys, FEWEST_KEYS, Fetch};
use super::keys::Values;
use super::limits::Limits;
use super::lookups::Lookup;
use super::pages::{FIRST_PAGE, Page, PageRequest};
use super::prefetched::Prefetched;
use super::provisional::Provisional;
use super::read_ahead::ReadAhead;
use super::readings::Reading;
use super::runtime::Pending;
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
    keys: ExpectedKeys,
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
            let Cache { keys, prefetched, read_ahead } = &mut *self.cache(limits)?;
            if let Some(known) = keys.get(key, &(self, limits))? {
                return Ok(known);
            }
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
        self.receive_page(self.store.ask_for_page(&self.reading, request.clone()), limits)
    }

    fn receive_page(&self, asked: Pending<Page>, limits: Limits<'_>) -> Result<Page> {
        let mut page = self.noting_failure(self.store.runtime.wait(asked, limits))?;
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

impl Fetch for (&View, Limits<'_>) {
    fn ask(&self, keys: Vec<SharedKey>) -> Pending<Values> {
        self.0.store.ask_for_values(&self.0.reading, keys)
    }

    fn wait(&self, asked: Pending<Values>) -> Result<Values> {
        let (view, limits) = *self;
        let mut values = view.noting_failure(view.store.runtime.wait(asked, limits))?;
        view.note_outdated(std::mem::take(&mut values.outdated));
        Ok(values)
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.store.open_snapshots.fetch_sub(1, Relaxed);
    }
}

impl Snapshot for StoreSnapshot {
    fn get(&self, key: &[u8], request: Option<&Request>) -> Result<Option<Bytes>> {
        self.view.get(key, self.view.limits(request))
    }

    fn scan(
        &self,
        range: &KeyRange,
        direction: Direction,
        request: Option<&Request>,
    ) -> Result<Box<dyn Entries>> {
        let is_descending = direction == Direction::Descending;
        let first = PageRequest { range: range.clone(), is_descending, limit: FIRST_PAGE };
        Ok(Box::new(Scan {
            view: Arc::clone(&self.view),
            request: request.cloned(),
            next_page: Some(first).filter(|_| !range.is_empty()),
            asked_ahead: None,
            entries: Vec::new().into_iter(),
            current: ((&[][..]).into(), Bytes::new()),
        }))
    }

    fn expect(&self, reads: Vec<ExpectedRead>, request: &Request) {
        // The next read reports a request that has ended.
        let Ok(mut cache) = self.view.cache(self.view.limits(Some(request))) else { return };
        let is_key = |read: &&ExpectedRead| matches!(read, ExpectedRead::Key(_));
        let has_many_keys = reads.iter().filter(is_key).count() >= FEWEST_KEYS;
        let (mut keys, mut pages) = (Vec::new(), Vec::new());
        for read in reads {
            match read {
                ExpectedRead::Key(key) if has_many_keys => keys.push(key),
                ExpectedRead::Key(key) => {
                    let range = KeyRange::new(&*key, [&*key, &[0]].concat());
                    // A range that fills its limit is not known to have ended.
                    pages.push(PageRequest { range, is_descending: false, limit: 2 });
                }
                ExpectedRead::Range { range, direction, limit } => {
                    let is_descending = direction == Direction::Descending;
                    pages.push(PageRequest { range, is_descending, limit });
                }
            }
        }
        cache.keys.expect(keys);
        cache.prefetched.expect(pages.into_iter());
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
    /// The answer to `next_page`, which a long scan asks for while it reads the page before.
    asked_ahead: Option<Pending<Page>>,
    entries: vec::IntoIter<(SharedKey, Option<Bytes>)>,
    current: (SharedKey, Bytes),
}

impl Entries for Scan {
    fn advance(&mut self) -> Result<bool> {
        let (view, limits) = (&self.view, || self.view.limits(self.request.as_ref()));
        loop {
            if let Some((key, value)) = self.entries.as_slice().first().cloned() {
                let value =
                    value.map_or_else(|| view.fetch_value(&key, limits()), |it| Ok(Some(it)))?;
                let value = value.ok_or_else(|| Error::damaged("a key has left a snapshot"))?;
                // Only now, so that a read which has failed passes over nothing.
                self.entries.next();
                self.current = (key, value);
                return Ok(true);
            }
            let Some(request) = &self.next_page else { return Ok(false) };
            let page = match self.asked_ahead.take() {
                Some(asked) => view.receive_page(asked, limits())?,
                None => {
                    let fetch = |requests: &_| view.fetch_ranges(requests, limits());
                    let prefetched = view.cache(limits())?.prefetched.page(request, fetch)?;
                    prefetched.map_or_else(|| view.fetch_page(request, limits()), Ok)?
                }
            };
            let (limit, is_descending) = (page.next_limit(request), request.is_descending);
            self.next_page = page.rest.map(|range| PageRequest { range, is_descending, limit });
            if let Some(next) = self.next_page.clone().filter(|_| page.entries.len() > FIRST_PAGE) {
                self.asked_ahead = Some(view.store.ask_for_page(&view.reading, next));
            }
            self.entries = page.entries.into_iter();
        }
    }

    fn entry(&self) -> (&[u8], &[u8]) {
        (&self.current.0, &self.current.1)
    }
}
