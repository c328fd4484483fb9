//! Recent commits, in memory, with the versions that open snapshots still need. Textbooks call it the memtable.
//!
//! ```text
//!         latest          older
//!  "a" -> (9: "new")      (4: "old")      a snapshot at 7 reads a = "old", and finds b deleted
//!  "b" -> (6: deleted)
//! ```
//!
//! It is a B-tree behind a lock. A skip list would need none, but costs twice as much to fill, scan and free. The filter
//! lets most lookups pass without the lock, and nobody holds that for more than a [`STRIDE`] of entries.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, VecDeque, btree_map};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use parking_lot::{RwLock, RwLockWriteGuard};

use super::filter::KeyFilter;
use super::spilled::Spilled;
use crate::backend::layered::{Layer, Page, Shadow};
use crate::backend::{Change, SharedKey};
use crate::{Direction, Error, KeyRange, Result};

/// What an entry takes beside its value and a long key: its share of a node, and the value's header.
const ENTRY_OVERHEAD_BYTES: usize = 176;
/// So many entries take some tens of microseconds.
const STRIDE: usize = 256;

struct Version {
    sequence: u64,
    value: Option<Bytes>,
}

struct Latest {
    version: Version,
    /// No lower layer has the key, so a deletion needs no marker once every snapshot sees it.
    nothing_below: bool,
}

#[derive(Default)]
struct Entries {
    latest: BTreeMap<SharedKey, Latest>,
    /// Oldest first. Few keys have any.
    older: HashMap<SharedKey, Vec<Version>, foldhash::fast::RandomState>,
    /// Keys that will have something to drop once no snapshot is older than the given commit.
    to_tidy: VecDeque<(u64, SharedKey)>,
}

impl Entries {
    /// `None` if the key came after `snapshot`; `Some(None)` if it was deleted then.
    #[inline]
    fn value_at(&self, key: &SharedKey, latest: &Latest, snapshot: u64) -> Option<Option<Bytes>> {
        if latest.version.sequence <= snapshot {
            return Some(latest.version.value.clone());
        }
        let older = self.older.get(key)?;
        let reached = older.partition_point(|version| version.sequence <= snapshot);
        Some(older[..reached].last()?.value.clone())
    }

    fn insert(&mut self, key: &SharedKey, version: Version, nothing_below: bool) {
        let sequence = version.sequence;
        match self.latest.entry(key.clone()) {
            btree_map::Entry::Vacant(_) if nothing_below && version.value.is_none() => {}
            btree_map::Entry::Vacant(free) => _ = free.insert(Latest { version, nothing_below }),
            btree_map::Entry::Occupied(mut taken) => {
                let replaced = std::mem::replace(&mut taken.get_mut().version, version);
                self.older.entry(key.clone()).or_default().push(replaced);
                self.to_tidy.push_back((sequence, key.clone()));
            }
        }
    }

    fn tidy(&mut self, key: &SharedKey, oldest_snapshot: u64) {
        let Some(latest) = self.latest.get(key) else { return };
        if latest.version.sequence <= oldest_snapshot {
            self.older.remove(key);
            if latest.nothing_below && latest.version.value.is_none() {
                self.latest.remove(key);
            }
        } else if let Some(older) = self.older.get_mut(key) {
            let reached = older.partition_point(|version| version.sequence <= oldest_snapshot);
            older.drain(..reached.saturating_sub(1));
        }
    }
}

enum Contents {
    InMemory(Entries),
    Spilled(Spilled),
    /// They could not be written out.
    Expired,
}

/// Any number of threads read it while one writes.
pub(crate) struct Overlay {
    contents: RwLock<Contents>,
    /// Absent when no layer lies below, since most lookups then hit.
    filter: Option<KeyFilter>,
    written_bytes: AtomicUsize,
}

impl Overlay {
    /// An overlay that is the whole database.
    pub(crate) fn alone() -> Self {
        let contents = RwLock::new(Contents::InMemory(Entries::default()));
        Self { contents, filter: None, written_bytes: AtomicUsize::new(0) }
    }

    /// An overlay in front of other layers, expected to take about `limit_bytes`.
    pub(crate) fn in_front(limit_bytes: usize) -> Self {
        let filter = Some(KeyFilter::for_keys(limit_bytes / ENTRY_OVERHEAD_BYTES));
        Self { filter, ..Self::alone() }
    }

    /// Counts every write, even of one key, so it bounds the log as well as the memory.
    pub(crate) fn written_bytes(&self) -> usize {
        self.written_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn key_count(&self) -> usize {
        match &*self.contents.read() {
            Contents::InMemory(entries) => entries.latest.len(),
            Contents::Spilled(_) | Contents::Expired => 0,
        }
    }

    /// The newest value of each key, in key order. It must not have been spilled.
    pub(crate) fn latest(&self) -> impl Iterator<Item = Shadow> {
        let mut rest = KeyRange::unbounded();
        let strides = std::iter::from_fn(move || {
            let Contents::InMemory(entries) = &*self.contents.read() else { return None };
            let stride = entries.latest.range::<[u8], _>(rest.bounds()).take(STRIDE);
            let stride =
                Vec::from_iter(stride.map(|(key, it)| (key.clone(), it.version.value.clone())));
            rest = rest.clone().after(&stride.last()?.0, Direction::Ascending);
            Some(stride)
        });
        strides.flatten()
    }

    /// `None` if the lower layers decide; `Some(None)` if the key is deleted.
    pub(super) fn get(&self, key: &[u8], snapshot: u64) -> Result<Option<Option<Bytes>>> {
        if self.filter.as_ref().is_some_and(|filter| !filter.may_hold(key)) {
            return Ok(None);
        }
        match &*self.contents.read() {
            Contents::InMemory(entries) => {
                let found = entries.latest.get_key_value(&SharedKey::from(key));
                Ok(found.and_then(|(key, latest)| entries.value_at(key, latest, snapshot)))
            }
            Contents::Spilled(spilled) => spilled.get(key, snapshot),
            Contents::Expired => Err(Error::SnapshotExpired),
        }
    }

    fn page(
        &self,
        range: &KeyRange,
        direction: Direction,
        snapshot: u64,
        limit: usize,
    ) -> Result<Page> {
        let mut rest = Cow::Borrowed(range);
        loop {
            let contents = self.contents.read();
            let entries = match &*contents {
                Contents::InMemory(entries) => entries,
                Contents::Spilled(spilled) => return spilled.page(&rest, direction, snapshot),
                Contents::Expired => return Err(Error::SnapshotExpired),
            };
            let (mut within, mut last_key) = (entries.latest.range::<[u8], _>(rest.bounds()), None);
            let stride = std::iter::from_fn(|| direction.next_of(&mut within)).take(STRIDE);
            let shadows = stride.filter_map(|(key, latest)| {
                last_key = Some(key);
                Some((key.clone(), entries.value_at(key, latest, snapshot)?))
            });
            let mut page = Page::of(shadows, limit);
            page.is_last = within.next().is_none();
            match last_key {
                // The whole stride came after the snapshot.
                Some(key) if page.shadows.is_empty() && !page.is_last => {
                    rest = Cow::Owned(rest.into_owned().after(key, direction));
                }
                _ => return Ok(page),
            }
        }
    }

    /// Moves it out of memory, once nothing more is written to it. If that fails, its snapshots expire.
    pub(crate) fn spill(&self) {
        let spilled = match &*self.contents.read() {
            Contents::InMemory(entries) => {
                Spilled::write(entries.latest.iter().map(|(key, latest)| {
                    let all = entries.older.get(key).into_iter().flatten().chain([&latest.version]);
                    let all = all.map(|version| (version.sequence, version.value.clone()));
                    (Bytes::copy_from_slice(key), all.collect())
                }))
            }
            Contents::Spilled(_) | Contents::Expired => return,
        };
        let spilled = spilled.inspect_err(|cause| {
            tracing::warn!(%cause, "old snapshots expire, for lack of a temporary file; see TMPDIR");
        });
        let contents = spilled.map_or(Contents::Expired, Contents::Spilled);
        // Freed once the lock is given up.
        let _entries = std::mem::replace(&mut *self.contents.write(), contents);
    }

    pub(crate) fn apply(&self, sequence: u64, key: &SharedKey, change: &Change) {
        self.apply_all(sequence, [(key, change)]);
    }

    pub(super) fn apply_all<'a>(
        &self,
        sequence: u64,
        changes: impl IntoIterator<Item = (&'a SharedKey, &'a Change)>,
    ) {
        let (mut contents, mut bytes) = (self.contents.write(), 0);
        for (count, (key, change)) in (1..).zip(changes) {
            let (Some(value), Contents::InMemory(entries)) = (change.outcome(), &mut *contents)
            else {
                continue;
            };
            bytes += key.heap_bytes() + change.value_bytes() + ENTRY_OVERHEAD_BYTES;
            if let Some(filter) = &self.filter {
                filter.insert(key);
            }
            let nothing_below = self.filter.is_none() || matches!(change, Change::Append(_));
            entries.insert(key, Version { sequence, value: value.cloned() }, nothing_below);
            let_readers_in(&mut contents, count);
        }
        self.written_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    /// Drops the versions that no snapshot can reach.
    pub(crate) fn tidy(&self, oldest_snapshot: u64) {
        let mut contents = self.contents.write();
        for count in 1.. {
            let Contents::InMemory(entries) = &mut *contents else { return };
            let Some((_, key)) = entries.to_tidy.pop_front_if(|(it, _)| *it <= oldest_snapshot)
            else {
                return;
            };
            entries.tidy(&key, oldest_snapshot);
            let_readers_in(&mut contents, count);
        }
    }
}

fn let_readers_in(contents: &mut RwLockWriteGuard<'_, Contents>, entries_done: usize) {
    if entries_done.is_multiple_of(STRIDE) {
        RwLockWriteGuard::bump(contents);
    }
}

/// An overlay as one snapshot sees it.
pub(super) struct OverlayAt {
    pub(super) overlay: Arc<Overlay>,
    pub(super) snapshot: u64,
}

impl Layer for OverlayAt {
    fn page(&self, range: &KeyRange, direction: Direction, limit: usize) -> Result<Page> {
        self.overlay.page(range, direction, self.snapshot, limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: u16) -> SharedKey {
        SharedKey::from(&number.to_be_bytes()[..])
    }

    #[test]
    fn a_deleted_key_is_freed_once_no_snapshot_sees_it() {
        let (overlay, value) = (Overlay::alone(), Bytes::from(vec![1; 10]));
        overlay.apply(1, &key(0), &Change::Put(value.clone()));
        overlay.apply(2, &key(0), &Change::Delete);
        overlay.tidy(1);
        assert_eq!(overlay.get(&key(0), 1).unwrap(), Some(Some(value.clone())));
        overlay.tidy(2);
        assert!(value.is_unique() && overlay.key_count() == 0);
    }

    #[test]
    fn a_page_is_found_behind_many_strides_of_later_keys() {
        let (overlay, put) = (Overlay::in_front(0), Change::Put(Bytes::new()));
        overlay.apply(1, &key(1000), &put);
        (0..2000).for_each(|number| overlay.apply(2, &key(number), &Change::Delete));
        for direction in [Direction::Ascending, Direction::Descending] {
            let page = overlay.page(&KeyRange::all(), direction, 1, 4).unwrap();
            assert_eq!(page.shadows, [(key(1000), Some(Bytes::new()))]);
            assert!(overlay.page(&KeyRange::all(), direction, 0, 4).unwrap().shadows.is_empty());
        }
        assert!(overlay.latest().map(|(key, _)| key).eq((0..2000).map(key)));
    }
}
