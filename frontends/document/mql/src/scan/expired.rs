//! Knowing that a document has not expired, without reading it.
//!
//! A document that has expired and is not yet swept has an entry at the old end of a TTL index. Mostly there is
//! none, or a few. They are listed a little at a time while the scan goes on, so a short query does not pay for a
//! long backlog, and until the list is complete every document is read.

use std::collections::HashSet;

use trefoil_engine::index::Entry;
use trefoil_engine::{Cursor, Direction, KeyRange, Reservation};

use super::Source;
use crate::value::memory::ALLOCATION_BYTES;
use crate::{Result, layout};

/// How many entries are listed for each record that is asked about.
const STEPS: usize = 8;
/// A longer list is given up.
const MOST_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) enum Expired {
    #[default]
    NotAsked,
    /// No document has expired.
    None,
    Listed(Box<List>),
    /// Any document may have.
    Unknown,
}

pub(super) struct List {
    unread: Vec<KeyRange>,
    cursor: Option<Cursor>,
    records: HashSet<Box<[u8]>>,
    memory: Reservation,
}

impl Expired {
    /// False if the record may have expired.
    #[inline]
    pub(super) fn spares(&mut self, source: &Source, record: &[u8]) -> Result<bool> {
        Ok(self.is_none(source)?
            || matches!(self, Self::Listed(list) if list.is_complete() && !list.records.contains(record)))
    }

    /// False if any record may have.
    #[inline]
    pub(super) fn is_none(&mut self, source: &Source) -> Result<bool> {
        if !matches!(self, Self::None) {
            self.list_more(source)?;
        }
        Ok(matches!(self, Self::None))
    }

    fn list_more(&mut self, source: &Source) -> Result<()> {
        if let Self::NotAsked = self {
            *self = Self::of(source);
        }
        let Self::Listed(list) = self else { return Ok(()) };
        for _ in 0..STEPS {
            if let Some(cursor) = &mut list.cursor
                && let Some((key, value)) = cursor.next()?
            {
                source.note(|examined| &examined.keys, 1);
                let record = Entry::decode(key, value)?.record;
                let bytes = record.len() + 2 * size_of::<Box<[u8]>>() + ALLOCATION_BYTES;
                if list.memory.bytes() > MOST_BYTES || !list.memory.try_grow(bytes) {
                    *self = Self::Unknown;
                    return Ok(());
                }
                list.records.insert(record.into());
                continue;
            }
            let next = list.unread.pop().map(|range| source.tx.scan(&range, Direction::Ascending));
            list.cursor = next.transpose()?;
            if list.cursor.is_none() {
                break;
            }
        }
        if list.is_complete() && list.records.is_empty() {
            *self = Self::None;
        }
        Ok(())
    }

    fn of(source: &Source) -> Self {
        let ready = source.collection.indexes.iter().filter(|index| index.ready);
        let unread =
            Vec::from_iter(ready.filter_map(|it| layout::expired_entries(it, source.tx.now())));
        if unread.is_empty() {
            return Self::None;
        }
        let (records, memory) = (HashSet::new(), source.tx.request().reservation());
        Self::Listed(Box::new(List { unread, cursor: None, records, memory }))
    }
}

impl List {
    fn is_complete(&self) -> bool {
        self.cursor.is_none() && self.unread.is_empty()
    }
}
