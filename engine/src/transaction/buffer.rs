//! A transaction's own writes.
//!
//! The map is persistent: a clone shares its nodes and is unaffected by later writes. That is all
//! there is to savepoints, and to cursors that do not meet their own statement's writes.

use std::sync::Arc;

use bytes::Bytes;
use imbl::OrdMap;

use crate::backend::layered::{Layer, Page, take_page};
use crate::backend::{Change, SharedKey};
use crate::feed::Event;
use crate::{Direction, KeyRange, Result};

/// What a change takes beside its key and value.
const CHANGE_OVERHEAD_BYTES: usize = 96;

#[derive(Clone, Default)]
pub(super) struct Buffer {
    changes: OrdMap<SharedKey, Change>,
    size_bytes: usize,
    appends: u64,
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

    pub(super) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// `None` if the snapshot decides; `Some(None)` if the key was deleted here.
    pub(super) fn get(&self, key: &[u8]) -> Option<Option<Bytes>> {
        self.changes.get(key)?.outcome().map(Option::<&Bytes>::cloned)
    }

    pub(super) fn record(&mut self, key: SharedKey, change: Change) {
        // A write already conflicts as a lock would.
        if matches!(change, Change::Lock) && self.changes.contains_key(&key) {
            return;
        }
        self.size_bytes += Self::cost(&key, &change);
        if let Some(replaced) = self.changes.insert(key.clone(), change) {
            self.size_bytes -= Self::cost(&key, &replaced);
        }
    }

    pub(super) fn next_append_number(&mut self) -> u64 {
        self.appends += 1;
        self.appends - 1
    }

    pub(super) fn changes(&self) -> Vec<(SharedKey, Change)> {
        self.changes.iter().map(|(key, change)| (key.clone(), change.clone())).collect()
    }

    /// The keys on which another writer could conflict with this one.
    pub(super) fn contested_keys(&self) -> impl Iterator<Item = SharedKey> {
        self.changes
            .iter()
            .filter(|(_, change)| !matches!(change, Change::Append(_)))
            .map(|(key, _)| key.clone())
    }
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
