//! Compares an object's records with its indexes.
//!
//! Each record's entries are looked up and counted. An index with no more entries than that has no
//! stray, so only a faulty one is read the other way, from each entry to its record.

use super::Checker;
use crate::catalog::{self, Object};
use crate::index::{Entry, Index, Indexed, split_note};
use crate::{Error, Family, Key, KeyRange, Result};

impl Checker {
    /// Has `verify` look at each of the object's records, and checks the entries of those that pass.
    /// An index that is still being built may lack entries, but may have no stray.
    pub fn records<D: Indexed>(
        &mut self,
        object: &Object<D>,
        mut verify: impl FnMut(&mut Self, &[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut matched = vec![0_u64; object.indexes.len()];
        self.each(
            &KeyRange::prefix(&Key::new(object.id, Family::RECORD)),
            |checker, key, value| {
                verify(checker, key, value)?;
                for (index, matched) in object.indexes.iter().zip(&mut matched) {
                    for entry in checker.entries(object, index, key, value)? {
                        *matched += u64::from(checker.look_up(object, index, entry, key)?);
                    }
                }
                Ok(())
            },
        )?;
        for (index, matched) in object.indexes.iter().zip(matched) {
            let (range, mut stored) = (KeyRange::object(index.id), 0);
            self.each(&range, |_, _, _| {
                stored += 1;
                Ok(())
            })?;
            if stored != matched {
                self.each(&range, |checker, key, value| match Entry::decode(key, value) {
                    Ok(entry) if checker.is_wanted(object, index, entry)? => Ok(()),
                    _ => checker.stray(key, &format!("an entry of index {}", index.name)),
                })?;
            }
        }
        Ok(())
    }

    /// A record's entries, sorted and distinct.
    fn entries<D: Indexed>(
        &self,
        object: &Object<D>,
        index: &Index<D::Index>,
        key: &[u8],
        value: &[u8],
    ) -> Result<Vec<Key>> {
        // Working them out may write, as it would in a build.
        let tx = self.transaction();
        let (savepoint, size_before) = (tx.savepoint(), tx.size_bytes());
        let entries = D::entries(tx, object, index, key, value);
        let written = (tx.size_bytes() != size_before).then(|| catalog::stored(tx, object));
        tx.rollback_to(savepoint);
        if !index.ready && entries.is_err() {
            // The build will fail at this record, and drop the index.
            return Ok(Vec::new());
        }
        if let Some(written) = written.filter(|_| index.ready)
            && written? != catalog::stored(tx, object)?
        {
            let problem = format!("the catalog's entry of index {} does not allow for", index.name);
            return Err(Error::damaged(format!("{problem} this record")));
        }
        let mut entries = entries.map_err(Error::front_end)?;
        entries.sort_unstable();
        entries.dedup();
        Ok(entries)
    }

    /// Whether the index holds `entry` for `record`.
    fn look_up<D: Indexed>(
        &mut self,
        object: &Object<D>,
        index: &Index<D::Index>,
        entry: Key,
        record: &[u8],
    ) -> Result<bool> {
        let (key, value) = index.stored(entry, record)?;
        let stored = self.transaction().get(&key)?;
        if stored.as_ref().is_some_and(|stored| *stored == value) {
            return Ok(true);
        }
        match stored.as_ref().and_then(|stored| Entry::decode(&key, stored).ok()) {
            _ if !index.ready => {}
            Some(other) if other.record != record && self.is_wanted(object, index, other)? => self
                .fault(
                    record,
                    format!("unique index {} has this record's value twice", index.name),
                ),
            _ => self.expect(&key, &value, &format!("an entry of index {}", index.name))?,
        }
        Ok(false)
    }

    /// Whether the entry's record is there and gives rise to it.
    fn is_wanted<D: Indexed>(
        &self,
        object: &Object<D>,
        index: &Index<D::Index>,
        entry: Entry<'_>,
    ) -> Result<bool> {
        let is_own = entry.record.starts_with(&Key::new(object.id, Family::RECORD));
        let Some(value) = self.transaction().get(entry.record)?.filter(|_| is_own) else {
            return Ok(false);
        };
        // A record that cannot be understood has been reported, and keeps its entries.
        let entries = self.entries(object, index, entry.record, &value);
        let is_same = |own: &Key| split_note(own).is_ok_and(|(values, _)| values == entry.values);
        Ok(entries.map_or(true, |entries| entries.iter().any(is_same)))
    }
}
