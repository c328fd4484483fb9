//! Removing the elements that a delete has shadowed.
//!
//! A collection can grow, by small writes, to more than one transaction could delete. So a delete purges only what its
//! [`Allowance`] covers, and notes in the header where it stopped. The header is then due at once, and the sweeper goes
//! on from there. Meanwhile the column keeps a tombstone of its own, however short the grace period, since nothing else
//! hides what is left.

use trefoil_engine::{Direction, KeyRange, Transaction};

use super::{LONG_AGO, RowEdit};
use crate::record::{Element, Group};
use crate::schema::Column;
use crate::{Cell, Result, Value, layout};

/// With the largest header, this still fits in a transaction.
const STEP_BYTES: usize = 512 << 10;

/// How many bytes a purge may still read and write.
pub(crate) struct Allowance<'a> {
    tx: &'a Transaction,
    limit_bytes: usize,
    read_bytes: usize,
}

impl<'a> Allowance<'a> {
    /// It counts all that `tx` has written, so that many deletes together purge no more than one.
    pub(crate) fn of_statement(tx: &'a Transaction) -> Self {
        Self { tx, limit_bytes: STEP_BYTES, read_bytes: 0 }
    }

    /// It counts from now, so that a step in the background always gets somewhere.
    pub(crate) fn of_step(tx: &'a Transaction) -> Self {
        Self { tx, limit_bytes: tx.size_bytes() + STEP_BYTES, read_bytes: 0 }
    }

    pub(crate) fn note_read(&mut self, key: &[u8], value: &[u8]) {
        self.read_bytes += key.len() + value.len();
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.tx.size_bytes() + self.read_bytes >= self.limit_bytes
    }
}

impl<'a> RowEdit<'a> {
    /// Deletes the elements of `column` that were written up to `timestamp`.
    pub(crate) fn clear(&mut self, column: &Column, timestamp: i64) -> Result<()> {
        Cell::tombstone(timestamp, self.now).merge_into(&mut self.group(column).deletion);
        self.purge(column, Value::new(), &mut Allowance::of_statement(self.tx))
    }

    /// Purges every collection, after a delete of the row or of more.
    pub(crate) fn purge_all(&mut self, allowance: &mut Allowance) -> Result<()> {
        let mut starts = self.starts(|_| Some(Value::new())).into_iter();
        starts.try_for_each(|(column, start)| self.purge(column, start, allowance))
    }

    /// Goes on with the purges that are unfinished.
    pub(crate) fn resume_purges(&mut self, allowance: &mut Allowance) -> Result<()> {
        let mut starts = self.starts(|group| group.purged_to.clone()).into_iter();
        starts.try_for_each(|(column, start)| self.purge(column, start, allowance))
    }

    /// The spread columns for which `start_of` gives a place to purge from.
    fn starts(&self, start_of: impl Fn(&Group) -> Option<Value>) -> Vec<(&'a Column, Value)> {
        let schema = &self.table.definition;
        let start = |group: &Group| {
            Some((&schema.columns[schema.position_of(group.column)?], start_of(group)?))
        };
        self.header.groups.iter().filter_map(start).collect()
    }

    /// Purges the elements whose keys end in something greater than `after`.
    fn purge(&mut self, column: &Column, after: Value, allowance: &mut Allowance) -> Result<()> {
        if self.group(column).count == 0 {
            return Ok(());
        }
        let prefix = layout::elements(self.table, column.id, &self.key);
        let mut last = [&prefix[..], &after[..]].concat();
        let range = KeyRange::prefix(&prefix).after(&last, Direction::Ascending);
        let mut elements = self.tx.scan(&range, Direction::Ascending)?;
        while !allowance.is_spent() {
            let Some((key, stored)) = elements.next()? else {
                self.group(column).purged_to = None;
                return Ok(());
            };
            self.age_element(column, key, &key[prefix.len()..], Element::decode(stored)?)?;
            allowance.note_read(key, stored);
            key.clone_into(&mut last);
        }
        let wider = self.deleted_through();
        let group = self.group(column);
        group.purged_to = Some(Value::copy_from_slice(&last[prefix.len()..]));
        if let Some(timestamp) = wider {
            // The wider tombstone may go first. This copy needs no grace period of its own.
            Cell::tombstone(timestamp, LONG_AGO).merge_into(&mut group.deletion);
        }
        Ok(())
    }
}
