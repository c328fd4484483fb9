//! Applying mutations.

use trefoil_engine::{KeyRange, Transaction, feed};

use crate::changes::{self, Happening};
use crate::row_edit::{Allowance, RowEdit};
use crate::{Cell, Change, Effect, Mutation, Result, Table, Value, layout, tombstones, value};

/// Writes a mutation into a transaction.
pub fn apply(tx: &Transaction, table: &Table, mutation: Mutation) -> Result<()> {
    if matches!(&mutation.effect, Effect::Change(changes) if changes.is_empty()) {
        return Ok(());
    }
    // Recorded last, since the write may first reclaim cells that have expired.
    let copy = feed::is_on(tx)?.then(|| mutation.clone());
    write(tx, table, mutation)?;
    copy.map_or(Ok(()), |mutation| changes::record(tx, table, || Happening::Applied(mutation)))
}

fn write(tx: &Transaction, table: &Table, mutation: Mutation) -> Result<()> {
    let Mutation { mut key, timestamp, ttl, effect } = mutation;
    let changes = match effect {
        Effect::Change(changes) => changes,
        Effect::Delete(slice) => {
            let Some(row) = slice.single_row(table.clustering()) else {
                return tombstones::delete(tx, &table.0, key, slice, timestamp);
            };
            key.extend_from_slice(row);
            let mut edit = RowEdit::open(tx, &table.0, key)?;
            Cell::tombstone(timestamp, edit.now).merge_into(&mut edit.header.deletion);
            edit.purge_all(&mut Allowance::of_statement(tx))?;
            return edit.finish().map(drop);
        }
    };
    let mut edit = RowEdit::open(tx, &table.0, key)?;
    let (now, ends_at) = (edit.now, (ttl > 0).then(|| edit.now + i64::from(ttl)));
    let cell = |value: Option<Value>| {
        if value.is_some() {
            Cell { timestamp, value, ends_at }
        } else {
            Cell::tombstone(timestamp, now)
        }
    };
    for change in changes {
        match change {
            Change::MarkLive => cell(Some(Value::new())).merge_into(&mut edit.header.liveness),
            Change::Set(position, value) => {
                edit.set(&table.columns[position], cell(value), Cell::beats)
            }
            Change::Increment(position, step) => {
                edit.increment(&table.columns[position], step, timestamp)?
            }
            Change::Clear(position) => edit.clear(&table.columns[position], timestamp)?,
            Change::Replace(position) => {
                edit.clear(&table.columns[position], timestamp.saturating_sub(1))?
            }
            Change::Element(position, path, value) => {
                edit.merge_element(&table.columns[position], path, cell(value))?
            }
            Change::Append(position, items) => {
                let column = &table.columns[position];
                for item in items {
                    edit.group(column).highest += 1;
                    let place = value::bigint(edit.group(column).highest);
                    edit.merge_element(column, place, cell(Some(item)))?;
                }
            }
            Change::Prepend(position, items) => {
                let column = &table.columns[position];
                for item in items.into_iter().rev() {
                    edit.group(column).lowest -= 1;
                    let place = value::bigint(edit.group(column).lowest);
                    edit.merge_element(column, place, cell(Some(item)))?;
                }
            }
        }
    }
    edit.finish().map(drop)
}

/// Makes the transaction conflict with any other that changes what a read of this row would show.
pub fn claim(tx: &Transaction, table: &Table, key: &[Value]) {
    let partition = layout::partition(&table.0, key);
    tx.guard(&layout::header(table, &partition, key));
    if !table.clustering().is_empty() {
        tx.guard(&layout::statics(&partition));
        tx.guard_range(&KeyRange::prefix(&layout::tombstones(&partition)));
    }
}
