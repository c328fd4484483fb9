//! A transaction's own writes.
//!
//! The map is persistent: a clone shares its nodes and is unaffected by later writes. That is all
//! there is to savepoints, and to cursors that do not meet their own statement's writes.
//!
//! While a clone lives, each write copies the nodes on its path. A batch takes a savepoint for every statement and drops
//! it after a few writes, so the latest few wait in a list, and enter the map when the next clone is made.

use std::sync::Arc;

use bytes::Bytes;
use imbl::OrdMap;

use crate::backend::layered::{Layer, Page, take_page};
use crate::backend::{Change, SharedKey};
use crate::counters::Additions;
use crate::feed::Event;
use crate::{Direction, KeyRange, Result};

/// What a change takes beside its key and value.
const CHANGE_OVERHEAD_BYTES: usize = 96;
/// What it takes beyond that while it is committed: its place in the commit, and in the overlay.
const COMMIT_OVERHEAD_BYTES: usize = 250;
const MOST_RECENT_CHANGES: usize = 8;
/// What a waiting change replaces is still counted, which must not matter.
const LARGEST_RECENT_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(super) struct Buffer {
    changes: OrdMap<SharedKey, Change>,
    /// Later than `changes`, and with distinct keys. A copy has none.
    recent: Vec<(SharedKey, Change)>,
    /// The contested keys of changes that have been taken out for the commit.
    taken_keys: Vec<SharedKey>,
    size_bytes: usize,
    appends: u64,
    pub(super) additions: Additions,
    pub(super) events: Events,
}

/// What the transaction has for the change feed. It is kept apart from the writes, so that it counts
/// neither towards their size limit nor as data that a full file refuses.
#[derive(Clone, Default)]
pub(super) struct Events {
    newest: Option<Arc<Link>>,
    pub(super) size_bytes: usize,
    pub(super) label: Bytes,
}

struct Link {
    event: Event,
    earlier: Option<Arc<Link>>,
}

impl Events {
    pub(super) fn is_empty(&self) -> bool {
        self.newest.is_none()
    }

    pub(super) fn push(&mut self, event: Event) {
        self.size_bytes += event.size_bytes();
        self.newest = Some(Arc::new(Link { event, earlier: self.newest.take() }));
    }

    pub(super) fn oldest_first(&self) -> Vec<&Event> {
        let links = std::iter::successors(self.newest.as_deref(), |link| link.earlier.as_deref());
        let mut events: Vec<_> = links.map(|link| &link.event).collect();
        events.reverse();
        events
    }
}

impl Drop for Events {
    /// Link by link, since a long list would overflow the stack.
    fn drop(&mut self) {
        while let Some(link) = self.newest.take().and_then(Arc::into_inner) {
            self.newest = link.earlier;
        }
    }
}

impl Buffer {
    pub(super) fn cost(key: &[u8], change: &Change) -> usize {
        key.len() + change.value_bytes() + CHANGE_OVERHEAD_BYTES
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub(super) fn commit_overhead_bytes(&self) -> usize {
        (self.changes.len() + self.recent.len()) * COMMIT_OVERHEAD_BYTES
    }

    pub(super) fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.recent.is_empty() && self.additions.is_empty()
    }

    /// `None` if the snapshot decides; `Some(None)` if the key was deleted here.
    pub(super) fn get(&self, key: &[u8]) -> Option<Option<Bytes>> {
        self.find(key)?.outcome().map(Option::<&Bytes>::cloned)
    }

    fn find(&self, key: &[u8]) -> Option<&Change> {
        let recent = self.recent.iter().find(|(recent, _)| **recent == *key);
        recent.map_or_else(|| self.changes.get(key), |(_, change)| Some(change))
    }

    pub(super) fn record(&mut self, key: SharedKey, change: Change) {
        // A write already conflicts as a lock would.
        if matches!(change, Change::Lock) && self.find(&key).is_some() {
            return;
        }
        self.size_bytes += Self::cost(&key, &change);
        if let Some(place) = self.recent.iter().position(|(recent, _)| *recent == key) {
            self.size_bytes -= Self::cost(&key, &self.recent.swap_remove(place).1);
        }
        let is_large = change.value_bytes() > LARGEST_RECENT_BYTES;
        self.recent.push((key, change));
        if is_large || self.recent.len() > MOST_RECENT_CHANGES {
            self.settle();
        }
    }

    fn settle(&mut self) {
        for (key, change) in self.recent.drain(..) {
            if let Some(replaced) = self.changes.insert(key.clone(), change) {
                self.size_bytes -= Self::cost(&key, &replaced);
            }
        }
    }

    /// A copy that later writes do not change. It shares the map.
    pub(super) fn copy(&mut self) -> Self {
        self.settle();
        Self {
            changes: self.changes.clone(),
            recent: Vec::new(),
            taken_keys: Vec::new(),
            additions: self.additions.clone(),
            events: self.events.clone(),
            ..*self
        }
    }

    pub(super) fn next_append_number(&mut self) -> u64 {
        self.appends += 1;
        self.appends - 1
    }

    /// In key order. The map is freed, so a large commit's overlay can use its memory.
    pub(super) fn take_changes(&mut self) -> Vec<(SharedKey, Change)> {
        // Most transactions are so small that they never need the map.
        if self.changes.is_empty() {
            self.recent.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            return self.recent.clone();
        }
        self.settle();
        let mut changes = Vec::with_capacity(self.changes.len());
        changes.extend(std::mem::take(&mut self.changes));
        self.taken_keys.reserve_exact(changes.len());
        self.taken_keys.extend(contested(changes.iter().map(|(key, change)| (key, change))));
        changes
    }

    /// The keys on which another writer could conflict with this one.
    pub(super) fn contested_keys(&self) -> impl Iterator<Item = SharedKey> {
        let waiting = self.recent.iter().map(|(key, change)| (key, change));
        contested(self.changes.iter().chain(waiting)).chain(self.taken_keys.iter().cloned())
    }
}

fn contested<'a>(
    changes: impl Iterator<Item = (&'a SharedKey, &'a Change)>,
) -> impl Iterator<Item = SharedKey> {
    changes.filter(|(_, change)| change.is_contested()).map(|(key, _)| key.clone())
}

impl Layer for Buffer {
    fn page(&self, range: &KeyRange, direction: Direction, limit: usize) -> Result<Page> {
        Ok(take_page(
            self.changes.range::<_, [u8]>(range.bounds()),
            direction,
            limit,
            |(key, change)| Some((key.clone(), change.outcome()?.cloned())),
        ))
    }
}
