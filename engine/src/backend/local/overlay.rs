//! Recent commits, in memory, with the versions that open snapshots still need.
//!
//! ```text
//!  "a" -> (9: "new") (4: "old")      a snapshot at 7 reads a = "old", and finds b deleted
//!  "b" -> (6: deleted)
//! ```

use std::collections::VecDeque;
use std::iter::successors;
use std::sync::atomic::{AtomicUsize, Ordering, fence};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use crossbeam_skiplist::SkipMap;
use parking_lot::Mutex;

use super::filter::KeyFilter;
use super::spilled::Spilled;
use crate::backend::layered::{Layer, Page, Shadow};
use crate::backend::{Change, SharedKey};
use crate::{Direction, Error, KeyRange, Result};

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

    fn forget_values(&mut self) {
        (self.latest.value, self.older) = Default::default();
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
    /// Set just before `entries` is emptied. It holds nothing if they could not be written out.
    spilled: OnceLock<Option<Spilled>>,
}

impl Overlay {
    /// An overlay that is the whole database.
    pub(crate) fn alone() -> Self {
        Self {
            entries: SkipMap::new(),
            filter: None,
            to_tidy: Mutex::default(),
            written_bytes: AtomicUsize::new(0),
            spilled: OnceLock::new(),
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
    pub(super) fn get(&self, key: &[u8], snapshot: u64) -> Result<Option<Option<Bytes>>> {
        if self.filter.as_ref().is_some_and(|filter| !filter.may_hold(key)) {
            return Ok(None);
        }
        let entry = self.entries.get(&SharedKey::from(key));
        let found = entry.and_then(|it| Some(it.value().lock().at(snapshot)?.value.clone()));
        self.spilled()?.map_or(Ok(found), |spilled| spilled.get(key, snapshot))
    }

    /// Moves it out of memory, once nothing more is written to it. If that fails, its snapshots expire.
    pub(crate) fn spill(&self) {
        let entries = self.entries.iter().map(|entry| {
            let versions = entry.value().lock();
            let all = versions.older.iter().chain([&versions.latest]);
            let all = all.map(|version| (version.sequence, version.value.clone()));
            (Bytes::copy_from_slice(entry.key()), all.collect())
        });
        let spilled = Spilled::write(entries).inspect_err(|cause| {
            tracing::warn!(%cause, "old snapshots expire, for lack of a temporary file; see TMPDIR");
        });
        self.spilled.get_or_init(|| spilled.ok());
        fence(Ordering::Release);
        // The skip list frees a node only some time after its removal.
        self.entries.iter().for_each(|entry| entry.value().lock().forget_values());
        self.entries.clear();
        *self.to_tidy.lock() = VecDeque::new();
    }

    /// A reader asks this after it has read `entries`, which count only if they were not emptied meanwhile.
    fn spilled(&self) -> Result<Option<&Spilled>> {
        fence(Ordering::Acquire);
        self.spilled.get().map(|spilled| spilled.as_ref().ok_or(Error::SnapshotExpired)).transpose()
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
    fn page(&self, range: &KeyRange, direction: Direction, limit: usize) -> Result<Page> {
        // Not `SkipMap::range`: in version 0.1.3 it keeps a reference to each node that it has passed,
        // so one that is removed later is never freed.
        let (entries, (start, end)) = (&self.overlay.entries, range.bounds());
        let is_ascending = direction == Direction::Ascending;
        let first =
            if is_ascending { entries.lower_bound(start) } else { entries.upper_bound(end) };
        let shadows =
            successors(first, |entry| if is_ascending { entry.next() } else { entry.prev() })
                .take_while(|entry| {
                    let key = &**entry.key();
                    if is_ascending { key < range.end() } else { key >= range.start() }
                })
                .filter_map(|entry| {
                    let value = entry.value().lock().at(self.snapshot)?.value.clone();
                    Some((entry.key().clone(), value))
                });
        let page = Page::of(shadows, limit);
        let spilled = self.overlay.spilled()?;
        spilled.map_or(Ok(page), |spilled| spilled.page(range, direction, self.snapshot))
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn a_key_that_was_scanned_and_then_deleted_is_freed() {
        let overlay = Arc::new(Overlay::alone());
        let keys: Vec<Arc<[u8]>> = (1..=10).map(|byte| [byte; 100].into()).collect();
        let apply_to_all = |sequence, change| {
            keys.iter()
                .for_each(|key| overlay.apply(sequence, &SharedKey::Long(key.clone()), &change));
        };
        apply_to_all(1, Change::Put(Bytes::new()));
        for direction in [Direction::Ascending, Direction::Descending] {
            let layer = OverlayAt { overlay: Arc::clone(&overlay), snapshot: 1 };
            assert_eq!(layer.page(&KeyRange::all(), direction, 8).unwrap().shadows.len(), 8);
        }
        apply_to_all(2, Change::Delete);
        overlay.tidy(2);

        // The skip list frees a node only when no thread can still be looking at it.
        let deadline = Instant::now() + Duration::from_secs(30);
        while keys.iter().any(|key| Arc::strong_count(key) > 1) {
            assert!(Instant::now() < deadline, "a node has leaked");
            crossbeam::epoch::pin().flush();
        }
    }
}
