//! Finds the ids of a round's series.
//!
//! A fleet's round has many of the bucket's series, and walking their records in order is several times quicker than
//! looking each one up. Where the round's series turn out to lie far apart, it looks them up after all.
//! On a shared store those lookups share round trips.

use trefoil_engine::{Cursor, Direction, KeyRange, Transaction};

use crate::Result;
use crate::layout::{Keys, SeriesRecord};

/// Passing over this many records costs about as much as a lookup.
const MOST_STEPS: usize = 16;
/// Beginning a walk costs several lookups, so this many lie between two walks, and twice as many after each that was not worth it.
const LOOKUPS_BETWEEN_WALKS: usize = 32;

pub(super) struct Ids {
    tx: Transaction,
    keys: Keys,
    /// It is at the first record that has not been passed.
    walk: Option<Cursor>,
    lookups: usize,
    lookups_needed: usize,
}

impl Ids {
    pub(super) fn new(tx: Transaction, keys: Keys) -> Self {
        Self { tx, keys, walk: None, lookups: 0, lookups_needed: LOOKUPS_BETWEEN_WALKS }
    }

    /// Announces the series whose ids are asked for next.
    pub(super) fn announce<'a>(&self, series: impl Iterator<Item = &'a str>) {
        self.tx.prefetch(|reads| series.for_each(|name| reads.key(&self.keys.record(name))));
    }

    /// `None` for a series that has no record. It is quickest if the names rise.
    pub(super) fn of(&mut self, series: &str) -> Result<Option<u64>> {
        if let Some(id) = self.walk_to(series)? {
            self.lookups_needed = LOOKUPS_BETWEEN_WALKS.max(self.lookups_needed - 1);
            return Ok(Some(id));
        }
        // Long names are shortened in keys, and sort otherwise there, so a walk never proves that one is absent.
        let key = self.keys.record(series);
        self.lookups += 1;
        if self.walk.is_none() && self.lookups >= self.lookups_needed {
            let later = KeyRange::new(key.to_vec(), KeyRange::prefix(&self.keys.records()).end());
            let mut walk = self.tx.scan(&later, Direction::Ascending)?;
            self.walk = walk.next()?.is_some().then_some(walk);
            (self.lookups, self.lookups_needed) = (0, self.lookups_needed * 2);
        }
        let stored = self.tx.get(&key)?;
        Ok(stored.map(|stored| SeriesRecord::peek(&stored).map(|(_, id)| id)).transpose()?)
    }

    fn walk_to(&mut self, series: &str) -> Result<Option<u64>> {
        let Some(walk) = &mut self.walk else { return Ok(None) };
        for _ in 0..MOST_STEPS {
            let (name, id) = SeriesRecord::peek(walk.current().1)?;
            if name >= series.as_bytes() {
                return Ok((name == series.as_bytes()).then_some(id));
            }
            if walk.next()?.is_none() {
                break;
            }
        }
        (self.walk, self.lookups) = (None, 0);
        Ok(None)
    }
}
