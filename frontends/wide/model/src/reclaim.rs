//! Giving back space, when the engine's scheduler says that a key is due. Readers already hide all that goes here.

use trefoil_engine::{Direction, KeyRange, Timestamp, Transaction};

use crate::layout::{self, Entry, Kind, Place};
use crate::record::{Element, Header};
use crate::row_edit::{Allowance, RowEdit};
use crate::tombstones::Tombstone;
use crate::{Result, Value, at_second, now_seconds};

/// How many keys of a dropped column one call deletes.
const BATCH_KEYS: usize = 500;

/// Reclaims what is dead under `key`, and returns when to come back.
pub(crate) fn reclaim(tx: &Transaction, table: &Entry, key: &[u8]) -> Result<Option<Timestamp>> {
    let mut tuple = trefoil_engine::key::decode(key)?.parts;
    if tuple.uint().is_ok() && tuple.rest().is_empty() {
        return purge_dropped_column(tx, key);
    }
    let Some(stored) = tx.get(key)? else { return Ok(None) };
    let place = Place::of(&table.definition, key)?;
    if place.kind == Kind::Tombstone {
        return purge_under(tx, table, key, Tombstone::decode(&stored)?);
    }
    let header_key = place.header(table, key);
    let Some(header) = tx.get(&header_key)?.map(|header| Header::decode(&header)).transpose()?
    else {
        return Ok(None);
    };
    let mut edit = RowEdit::of(tx, table, header_key, header.values(place.values.clone())?, header);
    let Some(id) = place.column else {
        edit.resume_purges(&mut Allowance::of_step(tx))?;
        return Ok(edit.finish()?.map(at_second));
    };
    let Some(position) = table.definition.position_of(id) else { return Ok(None) };
    let next = edit.age_element(
        &table.definition.columns[position],
        key,
        place.tail(key),
        Element::decode(&stored)?,
    )?;
    edit.finish()?;
    Ok(next.map(at_second))
}

fn purge_dropped_column(tx: &Transaction, prefix: &[u8]) -> Result<Option<Timestamp>> {
    let mut elements = tx.scan(&KeyRange::prefix(prefix), Direction::Ascending)?;
    for _ in 0..BATCH_KEYS {
        let Some((key, _)) = elements.next()? else { return Ok(None) };
        tx.delete(key)?;
    }
    Ok(Some(tx.now()))
}

/// Purges what a tombstone shadows: once when it is new, and again before it goes, for writes that came late.
fn purge_under(
    tx: &Transaction,
    table: &Entry,
    key: &[u8],
    mut tombstone: Tombstone,
) -> Result<Option<Timestamp>> {
    let schema = &table.definition;
    let partition = layout::partition(table, &tombstone.partition);
    let mut range = layout::rows(schema, &partition, &tombstone.slice).0;
    if tombstone.slice.is_whole() {
        range = KeyRange::new(layout::statics(&partition).into_bytes(), range.end());
    }
    if let Some(last) = tombstone.purged_to.take() {
        range = range.after(&last, Direction::Ascending);
    }
    let mut rows = tx.scan(&range, Direction::Ascending)?;
    let mut allowance = Allowance::of_step(tx);
    while !allowance.is_spent() {
        let Some((row_key, stored)) = rows.next()? else {
            let due = tombstone.deleted_at + i64::from(schema.grace_seconds);
            if due <= now_seconds(tx) {
                return Ok(tx.delete(key).map(|()| None)?);
            }
            return tombstone.store(tx, key).map(|()| Some(at_second(due)));
        };
        let header = Header::decode(stored)?;
        let values = header.values(Place::of(schema, row_key)?.values)?;
        if tombstone.slice.contains(schema.clustering(), &values[schema.partition_key().len()..]) {
            let mut edit = RowEdit::of(tx, table, layout::resume(table, row_key), values, header);
            edit.shadow = Some(tombstone.timestamp);
            edit.purge_all(&mut allowance)?;
            edit.finish()?;
        }
        allowance.note_read(row_key, stored);
    }
    tombstone.purged_to = Some(Value::copy_from_slice(rows.current().0));
    tombstone.store(tx, key).map(|()| Some(tx.now()))
}
