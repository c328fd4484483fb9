//! Recent commits, in memory, with the versions that open snapshots still need.
//!
//! ```text
//!  "a" -> (9: "new") (4: "old")      a snapshot at 7 reads a = "old", and finds b deleted
//!  "b" -> (6: deleted)
//! ```

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use crossbeam_skiplist::SkipMap;
use parking_lot::Mutex;

use super::filter::KeyFilter;
use crate::backend::layered::{Layer, Shadow, take_page};
use crate::backend::{Change, SharedKey};
use crate::{Direction, KeyRange};

/// What an entry takes beside its key and value: the skip-list node and three allocations' headers.
const ENTRY_OVERHEAD_BYTES: usize = 200;

struct Version {
    sequence: u64,
    value: Option<Bytes>,
}

struct Versions {
    latest: Version,
    /// Oldest first.
    older: Vec<Version>,
    /// No lower layer has the key, so a deletion needs no marker once every snapshot sees it.
    nothing_below: bool,
}

impl Versions {
    fn at(&self, snapshot: u64) -> Option<&Version> {
        if self.latest.sequence <= snapshot {
            return Some(&self.latest);
        }
        self.older[..self.older.partition_point(|version| version.sequence <= snapshot)].last()
    }

    fn drop_unreachable(&mut self, oldest_snapshot: u64) {
        if self.latest.sequence <= oldest_snapshot {
            self.older = Vec::new();
        } else {
            let reached = self.older.partition_point(|version| version.sequence <= oldest_snapshot);
            self.older.drain(..reached.saturating_sub(1));
        }
    }
}

/// Any number of threads read it while one writes.
pub(crate) struct Overlay {
    entries: SkipMap<SharedKey, Mutex<Versions>>,
    /// Absent when no layer lies below, since most lookups then hit.
    filter: Option<KeyFilter>,
    /// Keys that will have something to drop once no snapshot is older than the given commit.
    to_tidy: Mutex<VecDeque<(u64, SharedKey)>>,
    written_bytes: AtomicUsize,
}

impl Overlay {
    /// An overlay that is the whole database.
    pub(crate) fn alone() -> Self {
        Self {
            entries: SkipMap::new(),
            filter: None,
            to_tidy: Mutex::default(),
            written_bytes: AtomicUsize::new(0),
        }
    }

    /// An overlay in front of other layers, expected to take about `limit_bytes`.
    pub(crate) fn in_front(limit_bytes: usize) -> Self {
        Self {
            filter: Some(KeyFilter::for_keys(limit_bytes / ENTRY_OVERHEAD_BYTES)),
            ..Self::alone()
        }
    }

    /// Counts every write, even of one key, so it bounds the log as well as the memory.
    pub(crate) fn written_bytes(&self) -> usize {
        self.written_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn key_count(&self) -> usize {
        self.entries.len()
    }

    /// The newest value of each key, in key order.
    pub(crate) fn latest(&self) -> impl Iterator<Item = Shadow> {
        self.entries
            .iter()
            .map(|entry| (entry.key().clone(), entry.value().lock().latest.value.clone()))
    }

    /// `None` if the lower layers decide; `Some(None)` if the key is deleted.
    pub(super) fn get(&self, key: &[u8], snapshot: u64) -> Option<Option<Bytes>> {
        if self.filter.as_ref().is_some_and(|filter| !filter.may_hold(key)) {
            return None;
        }
        let entry = self.entries.get(&SharedKey::from(key))?;
        entry.value().lock().at(snapshot).map(|version| version.value.clone())
    }

    pub(crate) fn apply(&self, sequence: u64, key: &SharedKey, change: &Change) {
        let Some(value) = change.outcome() else { return };
        self.written_bytes
            .fetch_add(key.len() + change.value_bytes() + ENTRY_OVERHEAD_BYTES, Ordering::Relaxed);
        if let Some(filter) = &self.filter {
            filter.insert(key);
        }
        let version = || Version { sequence, value: value.cloned() };
        let nothing_below = self.filter.is_none() || matches!(change, Change::Append(_));
        let entry = self.entries.get_or_insert_with(key.clone(), || {
            Mutex::new(Versions { latest: version(), older: Vec::new(), nothing_below })
        });
        let mut versions = entry.value().lock();
        let overwrites = versions.latest.sequence != sequence;
        if overwrites {
            let previous = std::mem::replace(&mut versions.latest, version());
            versions.older.push(previous);
        }
        if overwrites || (value.is_none() && versions.nothing_below) {
            self.to_tidy.lock().push_back((sequence, key.clone()));
        }
    }

    /// Drops the versions that no snapshot can reach. Only the writing thread may call it.
    pub(crate) fn tidy(&self, oldest_snapshot: u64) {
        let mut to_tidy = self.to_tidy.lock();
        while let Some((_, key)) =
            to_tidy.pop_front_if(|(sequence, _)| *sequence <= oldest_snapshot)
        {
            let Some(entry) = self.entries.get(&key) else { continue };
            let mut versions = entry.value().lock();
            versions.drop_unreachable(oldest_snapshot);
            let latest = &versions.latest;
            if versions.nothing_below
                && latest.value.is_none()
                && latest.sequence <= oldest_snapshot
            {
                drop(versions);
                entry.remove();
            }
        }
    }
}

/// An overlay as one snapshot sees it.
pub(super) struct OverlayAt {
    pub(super) overlay: Arc<Overlay>,
    pub(super) snapshot: u64,
}

impl Layer for OverlayAt {
    fn page(&self, range: &KeyRange, direction: Direction, limit: usize) -> VecDeque<Shadow> {
        take_page(
            self.overlay.entries.range::<[u8], _>(range.bounds()),
            direction,
            limit,
            |entry| {
                let value = entry.value().lock().at(self.snapshot)?.value.clone();
                Some((entry.key().clone(), value))
            },
        )
    }
}
