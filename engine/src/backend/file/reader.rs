//! Reads the tree as of one of its commits.

use std::sync::Arc;

use bytes::Bytes;
use redb::{AccessGuard, ReadOnlyTable, ReadableTable};

use super::pages::Pages;
use super::tree::Raw;
use super::{unreadable, value};
use crate::backend::Entries;
use crate::backend::local::Base;
use crate::{Direction, Error, KeyRange, Result};

pub(super) struct Reader {
    pub(super) table: ReadOnlyTable<Raw, Raw>,
    pub(super) pages: Arc<Pages>,
}

impl Base for Reader {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let stored =
            unreadable::catch(|| self.table.get(key).map_err(|error| self.pages.translate(error)))?;
        stored.map(|stored| Ok(value::decode(key, stored.value())?.into_owned().into())).transpose()
    }

    fn scan(self: Arc<Self>, range: &KeyRange, direction: Direction) -> Result<Box<dyn Entries>> {
        let scan = Scan::try_new(self, |reader| match reader.table.range(range.bounds()) {
            Ok(range) => Ok(Place { range, entry: None }),
            Err(error) => Err(reader.pages.translate(error)),
        })?;
        Ok(Box::new(TreeEntries { scan, direction, decompressed: Vec::new(), failure: None }))
    }
}

struct Place<'a> {
    range: redb::Range<'a, Raw, Raw>,
    entry: Option<(AccessGuard<'a, Raw>, AccessGuard<'a, Raw>)>,
}

self_cell::self_cell!(
    /// redb's own owning range counts references to the transaction for every entry, which slows a scan.
    struct Scan {
        owner: Arc<Reader>,
        #[not_covariant]
        dependent: Place,
    }
);

/// Lends each entry from its page in the cache.
struct TreeEntries {
    scan: Scan,
    direction: Direction,
    decompressed: Vec<u8>,
    /// A scan that has met an unreadable page must not go on past it.
    failure: Option<Error>,
}

impl TreeEntries {
    #[inline]
    fn step(&mut self) -> Result<bool> {
        self.scan.with_dependent_mut(|reader, place| {
            let next = match self.direction {
                Direction::Ascending => place.range.next(),
                Direction::Descending => place.range.next_back(),
            };
            let (key, stored) = match next {
                Some(Ok(entry)) => place.entry.insert(entry),
                Some(Err(error)) => return Err(reader.pages.translate(error)),
                None => return Ok(false),
            };
            if value::in_place(stored.value()).is_none() {
                self.decompressed = value::decode(key.value(), stored.value())?.into_owned();
            }
            Ok(true)
        })
    }
}

impl Entries for TreeEntries {
    fn advance(&mut self) -> Result<bool> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        unreadable::catch(|| self.step()).inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn entry(&self) -> (&[u8], &[u8]) {
        self.scan.with_dependent(|_, place| match &place.entry {
            Some((key, stored)) => {
                (key.value(), value::in_place(stored.value()).unwrap_or(&self.decompressed))
            }
            None => (&[][..], &[][..]),
        })
    }
}
