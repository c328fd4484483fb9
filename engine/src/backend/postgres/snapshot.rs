//! One transaction's view of the store.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use parking_lot::Mutex;

use super::Store;
use super::lookups::Lookup;
use super::pages::{FIRST_PAGE, Page, PageRequest};
use super::read_ahead::ReadAhead;
use super::readings::Reading;
use super::turns::Place;
use crate::backend::{Commit, Digest, Entries, SharedKey, Snapshot};
use crate::{Direction, Error, KeyRange, Result, catalog};

/// Keys beyond these are found to conflict only at the commit.
const MOST_OUTDATED: usize = 1024;
const LARGEST_OF_MANY_BYTES: i32 = 16 << 10;

pub(super) struct StoreSnapshot {
    place: Place,
    view: Arc<View>,
}

struct View {
    store: Arc<Store>,
    reading: Arc<Reading>,
    deadline: Option<Instant>,
    read_ahead: Mutex<ReadAhead>,
    /// Keys that were read and had been written since, so that a claim can fail without asking.
    outdated: Mutex<HashSet<SharedKey>>,
    /// A statement may take a failed read for a fault in its data, and must not commit on that.
    failure: OnceLock<Error>,
}

impl StoreSnapshot {
    pub(super) fn new(place: Place, reading: Arc<Reading>) -> Self {
        place.store.open_snapshots.fetch_add(1, Relaxed);
        let view = View {
            store: Arc::clone(&place.store),
            reading,
            deadline: place.deadline,
            read_ahead: Mutex::default(),
            outdated: Mutex::default(),
            failure: OnceLock::new(),
        };
        Self { place, view: Arc::new(view) }
    }
}

impl View {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        Ok(self.get_many(&[key.into()], i32::MAX)?.pop().flatten())
    }

    fn get_many(&self, keys: &[SharedKey], most_bytes: i32) -> Result<Vec<Option<Bytes>>> {
        let lookup = Lookup { keys: keys.to_vec(), reading: Arc::clone(&self.reading), most_bytes };
        let found = self.noting_failure(self.store.get(lookup, self.deadline))?;
        let outdated = keys.iter().zip(&found).filter(|(_, found)| found.is_outdated);
        self.note_outdated(outdated.map(|(key, _)| key.clone()));
        Ok(found.into_iter().map(|found| found.value).collect())
    }

    fn page(&self, request: &PageRequest) -> Result<Arc<Page>> {
        let mut page =
            self.noting_failure(self.store.page(&self.reading, request, self.deadline))?;
        self.note_outdated(std::mem::take(&mut page.outdated));
        Ok(Arc::new(page))
    }

    fn note_outdated(&self, keys: impl IntoIterator<Item = SharedKey>) {
        let mut outdated = self.outdated.lock();
        let room = MOST_OUTDATED - outdated.len();
        outdated.extend(keys.into_iter().take(room));
    }

    fn noting_failure<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| drop(self.failure.set(error.clone())))
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.store.open_snapshots.fetch_sub(1, Relaxed);
    }
}

impl Snapshot for StoreSnapshot {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        if catalog::holds(key) {
            return self.view.get(key);
        }
        let known = self.view.read_ahead.lock().get(key, |request| self.view.page(request))?;
        known.map_or_else(|| self.view.get(key), Ok)
    }

    fn get_many(&self, keys: &[SharedKey]) -> Result<Vec<Option<Bytes>>> {
        self.view.get_many(keys, LARGEST_OF_MANY_BYTES)
    }

    fn scan(&self, range: &KeyRange, direction: Direction) -> Result<Box<dyn Entries>> {
        let is_descending = direction == Direction::Descending;
        let first = PageRequest { range: range.clone(), is_descending, limit: FIRST_PAGE };
        Ok(Box::new(Scan {
            view: Arc::clone(&self.view),
            next_page: Some(first).filter(|_| !range.is_empty()),
            page: None,
            next_entry: 0,
            current: ((&[][..]).into(), Bytes::new()),
        }))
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
        match self.view.failure.get() {
            Some(failure) => Err(failure.clone()),
            None => self.view.store.commit(&self.place, &self.view.reading, commit),
        }
    }

    fn release(&self) {
        self.place.release();
    }
}

struct Scan {
    view: Arc<View>,
    next_page: Option<PageRequest>,
    page: Option<Arc<Page>>,
    next_entry: usize,
    current: (SharedKey, Bytes),
}

impl Entries for Scan {
    fn advance(&mut self) -> Result<bool> {
        loop {
            if let Some((key, value)) =
                self.page.as_ref().and_then(|it| it.entries.get(self.next_entry))
            {
                let value = value.clone().map_or_else(|| self.view.get(key), |it| Ok(Some(it)))?;
                let value = value.ok_or_else(|| Error::damaged("a key has left a snapshot"))?;
                (self.current, self.next_entry) = ((key.clone(), value), self.next_entry + 1);
                return Ok(true);
            }
            let Some(request) = &self.next_page else { return Ok(false) };
            let page = self.view.page(request)?;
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
