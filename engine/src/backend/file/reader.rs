//! Reads the tree as of one of its commits.

use std::ops::{Bound, Range};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use redb::{ReadOnlyTable, ReadableTable};

use super::packed::{self, Row};
use super::pages::Pages;
use super::tree::Raw;
use crate::backend::Entries;
use crate::backend::local::Base;
use crate::{Direction, Error, KeyRange, Result};

type Cursor<'a> = redb::Cursor<'a, Raw, Raw>;

/// It reaches redb only through locks, so that [`Reader::expire`] can let go of the pages at any moment.
pub(super) struct Reader {
    version: RwLock<Option<Arc<Version>>>,
    pages: Arc<Pages>,
    scans: Mutex<Vec<Weak<Mutex<Option<Place>>>>>,
    was_read: AtomicBool,
}

struct Version {
    table: ReadOnlyTable<Raw, Raw>,
    /// Last, so that it is dropped after the table.
    _counted: Arc<()>,
}

impl Reader {
    pub(super) fn new(table: ReadOnlyTable<Raw, Raw>, pages: Arc<Pages>, counted: Arc<()>) -> Self {
        let version = RwLock::new(Some(Arc::new(Version { table, _counted: counted })));
        Self { version, pages, scans: Mutex::default(), was_read: false.into() }
    }

    /// Whether it has been read since this was last asked.
    pub(super) fn take_was_read(&self) -> bool {
        self.was_read.swap(false, Relaxed)
    }

    /// Fails every later read, those of open scans too.
    pub(super) fn expire(&self) {
        self.version.write().take();
        for scan in self.scans.lock().drain(..).filter_map(|scan| scan.upgrade()) {
            scan.lock().take();
        }
    }

    fn note_read(&self) {
        if !self.was_read.load(Relaxed) {
            self.was_read.store(true, Relaxed);
        }
    }
}

impl Base for Reader {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.note_read();
        let version = self.version.read();
        let table = &version.as_ref().ok_or(Error::SnapshotExpired)?.table;
        let found = self.pages.reading(|| {
            let row = table.lower_bound(Bound::Included(key))?.next()?;
            Ok(row.map(|(row_key, stored)| packed::find(key, row_key.value(), stored.value())))
        })?;
        Ok(found.transpose()?.flatten().map(Bytes::from))
    }

    fn scan(self: Arc<Self>, range: &KeyRange, direction: Direction) -> Result<Box<dyn Entries>> {
        let version = self.version.read();
        let place = Place::try_new(version.clone().ok_or(Error::SnapshotExpired)?, |version| {
            self.pages.reading(|| match direction {
                Direction::Ascending => version.table.lower_bound(Bound::Included(range.start())),
                Direction::Descending => {
                    // The row at or after the end may begin inside the range.
                    let mut cursor = version.table.lower_bound(Bound::Included(range.end()))?;
                    cursor.next().map(|_| cursor)
                }
            })
        })?;
        let place = Arc::new(Mutex::new(Some(place)));
        let mut scans = self.scans.lock();
        if scans.len() == scans.capacity() {
            scans.retain(|scan| scan.strong_count() > 0);
            // Otherwise a list that is nearly all open scans would be swept for every new one.
            let open = scans.len();
            scans.reserve(open);
        }
        scans.push(Arc::downgrade(&place));
        drop((scans, version));
        Ok(Box::new(TreeEntries {
            reader: self,
            place,
            range: range.clone(),
            direction,
            row: Row::default(),
            is_first_row: true,
            unread: 0..0,
            current: 0,
            has_more_rows: Ok(true),
        }))
    }
}

self_cell::self_cell!(
    struct Place {
        owner: Arc<Version>,
        #[not_covariant]
        dependent: Cursor,
    }
);

struct TreeEntries {
    place: Arc<Mutex<Option<Place>>>,
    reader: Arc<Reader>,
    range: KeyRange,
    direction: Direction,
    row: Row,
    is_first_row: bool,
    /// The row's entries that lie in the range and are still to come.
    unread: Range<usize>,
    current: usize,
    /// A scan that has met an unreadable page stays failed, and does not go on past it.
    has_more_rows: Result<bool>,
}

impl TreeEntries {
    /// Returns whether rows after this one may still reach into the range.
    fn read_row(&mut self) -> Result<bool> {
        let Self { place, reader, range, direction, row, .. } = self;
        reader.note_read();
        let mut place = place.lock();
        let loaded =
            place.as_mut().ok_or(Error::SnapshotExpired)?.with_dependent_mut(|_, cursor| {
                reader.pages.reading(|| {
                    let found = match direction {
                        Direction::Ascending => cursor.next()?,
                        Direction::Descending => cursor.prev()?,
                    };
                    Ok(found.map(|(key, stored)| row.load(key.value(), stored.value())))
                })
            })?;
        if loaded.transpose()?.is_none() {
            return Ok(false);
        }
        // Between the first row and the last, one comparison a row is enough.
        let is_first = std::mem::take(&mut self.is_first_row);
        let (length, is_ascending) = (row.len(), *direction == Direction::Ascending);
        let meets_start = (is_first || !is_ascending) && row.entry(0).0 < range.start();
        let meets_end =
            (is_first || is_ascending) && row.entry(length.saturating_sub(1)).0 >= range.end();
        let first = if meets_start { row.position(range.start()) } else { 0 };
        self.unread = first..if meets_end { row.position(range.end()) } else { length };
        Ok(if is_ascending { !meets_end } else { !meets_start })
    }
}

impl Entries for TreeEntries {
    fn advance(&mut self) -> Result<bool> {
        loop {
            let next = match self.direction {
                Direction::Ascending => self.unread.next(),
                Direction::Descending => self.unread.next_back(),
            };
            if let Some(index) = next {
                self.current = index;
                return Ok(true);
            }
            if !matches!(self.has_more_rows, Ok(true)) {
                return self.has_more_rows.clone();
            }
            self.has_more_rows = self.read_row();
        }
    }

    fn entry(&self) -> (&[u8], &[u8]) {
        self.row.entry(self.current)
    }
}
