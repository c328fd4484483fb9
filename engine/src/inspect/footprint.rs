//! The keys that one record occupies, wherever they lie.

use super::Explained;
use crate::catalog::Object;
use crate::index::Indexed;
use crate::{Direction, Error, KeyRange, Result, Timestamp, Transaction, expiry, key};

/// A record can have millions of elements or index entries, and a person wants to see a few.
const MOST_KEYS: usize = 1000;

/// Gathers the first thousand keys of a record. Its front end says where to look.
pub struct Footprint<'a> {
    tx: &'a Transaction,
    found: Vec<Explained>,
}

impl<'a> Footprint<'a> {
    /// One that has no keys yet.
    pub fn new(tx: &'a Transaction) -> Self {
        Self { tx, found: Vec::new() }
    }

    /// Adds `key`, if it is stored.
    pub fn key(&mut self, key: &[u8]) -> Result<()> {
        if self.found.len() < MOST_KEYS
            && self.found.iter().all(|known| known.key != key)
            && let Some(value) = self.tx.get(key)?
        {
            self.found.push(Explained::new(self.tx, key, &value)?);
        }
        Ok(())
    }

    /// Adds the keys in `range`.
    pub fn range(&mut self, range: &KeyRange) -> Result<()> {
        let mut entries = self.tx.scan(range, Direction::Ascending)?;
        while self.found.len() < MOST_KEYS
            && let Some((key, value)) = entries.next()?
        {
            self.found.push(Explained::new(self.tx, key, value)?);
        }
        Ok(())
    }

    /// Adds a record of `object`, and its entry in each index.
    pub fn record<D: Indexed>(&mut self, object: &Object<D>, key: &[u8]) -> Result<()> {
        let Some(value) = self.tx.get(key)? else { return Ok(()) };
        self.key(key)?;
        for index in object.indexes.iter().filter(|index| index.ready) {
            let entries = D::entries(self.tx, object, index, key, &value);
            for entry in entries.map_err(Error::front_end)? {
                self.key(&index.stored(entry, key)?.0)?;
            }
        }
        Ok(())
    }

    /// The keys that were added, then their entries in the expiry schedule.
    pub fn finish(mut self) -> Result<Vec<Explained>> {
        let mut own: Vec<Vec<u8>> = self.found.iter().map(|it| it.key.clone()).collect();
        own.sort_unstable();
        // An entry is only a hint and may stand at any time, so the whole schedule is read.
        deadlines(self.tx, usize::MAX, |deadline, target| {
            if own.binary_search_by(|key| key[..].cmp(target)).is_ok() {
                let key = expiry::entry_key(deadline, target).into_bytes();
                let meaning = "when the sweeper looks at that key".to_owned();
                let decoded = key::describe(&key);
                self.found.push(Explained { key, decoded, meaning, value_bytes: 0 });
            }
            Ok(())
        })?;
        Ok(self.found)
    }
}

/// Shows `visit` the first `limit` entries of the expiry schedule: each deadline and its key.
pub fn deadlines(
    tx: &Transaction,
    limit: usize,
    mut visit: impl FnMut(Timestamp, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut entries =
        tx.scan(&KeyRange::prefix(&expiry::schedule_prefix()), Direction::Ascending)?;
    for _ in 0..limit {
        let Some((entry, _)) = entries.next()? else { break };
        let mut parts = key::decode(entry)?.parts;
        visit(Timestamp::from_micros(parts.int()?), parts.target()?)?;
    }
    Ok(())
}
