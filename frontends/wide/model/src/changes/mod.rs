//! What tables add to the change feed.
//!
//! An event is a version and then MessagePack: the mutation as it was applied, with the definitions of
//! the columns that it names, so that it can be read after the table has changed or gone.

mod types;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trefoil_engine::feed::{self, Event};
use trefoil_engine::{Error as EngineError, Transaction};

pub use self::types::{ColumnValue, Edit, RowBound, TableChange, TableOperation};
use crate::catalog::FRONT_END;
use crate::schema::{Column, Schema};
use crate::{Bound, Effect, Mutation, Result, Type, Value, value};

const VERSION: u8 = 1;

/// As stored.
#[derive(Serialize, Deserialize)]
pub(crate) enum Happening {
    Applied(Mutation),
    /// What has expired, as the mutation that would delete it.
    Expired(Mutation),
    Truncated,
    Dropped,
}

/// The key columns and those that a mutation names, by position.
type Columns = BTreeMap<usize, Column>;

pub(crate) fn record(
    tx: &Transaction,
    schema: &Schema,
    describe: impl FnOnce() -> Happening,
) -> Result<()> {
    Ok(feed::record(tx, || {
        let (happening, mut positions) = (describe(), Vec::new());
        if let Happening::Applied(mutation) | Happening::Expired(mutation) = &happening {
            positions.extend(0..schema.primary_key().len());
            if let Effect::Change(changes) = &mutation.effect {
                positions.extend(changes.iter().filter_map(crate::Change::position));
            }
        }
        let columns: BTreeMap<usize, &Column> =
            positions.into_iter().map(|at| (at, &schema.columns[at])).collect();
        let mut body = vec![VERSION];
        rmp_serde::encode::write_named(&mut body, &(columns, happening))
            .map_err(EngineError::front_end)?;
        let place = vec![FRONT_END.to_owned(), schema.keyspace.clone(), schema.name.clone()];
        Ok(Event { place, body: body.into() })
    })?)
}

/// `None` for an event of another model.
pub fn decode(event: &Event) -> trefoil_engine::Result<Option<TableChange>> {
    let [model, keyspace, table] = &event.place[..] else { return Ok(None) };
    if model != FRONT_END {
        return Ok(None);
    }
    let stored = event.body.strip_prefix(&[VERSION]).and_then(|it| rmp_serde::from_slice(it).ok());
    let operation = stored
        .and_then(|(columns, happening): (Columns, Happening)| operation(&columns, happening))
        .ok_or_else(|| EngineError::damaged("a change to a table does not decode"))?;
    Ok(Some(TableChange { keyspace: keyspace.clone(), table: table.clone(), operation }))
}

fn operation(columns: &Columns, happening: Happening) -> Option<TableOperation> {
    let (Mutation { key, timestamp, ttl, effect }, has_expired) = match happening {
        Happening::Applied(mutation) => (mutation, false),
        Happening::Expired(mutation) => (mutation, true),
        Happening::Truncated => return Some(TableOperation::Truncate),
        Happening::Dropped => return Some(TableOperation::Drop),
    };
    let named = |values: Vec<Value>, first: usize| -> Vec<ColumnValue> {
        let pairs = columns.values().skip(first).zip(values);
        pairs.map(|(column, value)| ColumnValue::of(column, &column.ty, value)).collect()
    };
    let key = named(key, 0);
    let changes = match effect {
        Effect::Change(changes) => changes,
        Effect::Delete(slice) => {
            let bound = |bound: Bound, is_end: bool| RowBound {
                is_inclusive: bound.after == is_end,
                prefix: named(bound.prefix, key.len()),
            };
            let (start, end) = (bound(slice.start, false), bound(slice.end, true));
            return Some(TableOperation::Delete { partition: key, start, end, timestamp });
        }
    };
    let mut edits = Vec::new();
    changes.into_iter().try_for_each(|change| add_edits(&mut edits, columns, change))?;
    Some(if has_expired {
        TableOperation::Expire { key, edits }
    } else {
        TableOperation::Write { key, edits, timestamp, ttl: (ttl > 0).then_some(ttl) }
    })
}

fn add_edits(edits: &mut Vec<Edit>, columns: &Columns, change: crate::Change) -> Option<()> {
    use crate::Change::{Append, Clear, Element, Increment, MarkLive, Prepend, Replace, Set};
    let Some(position) = change.position() else {
        edits.push(Edit::Exist);
        return Some(());
    };
    let column = columns.get(&position)?;
    let of = |ty: &Type, value| ColumnValue::of(column, ty, value);
    let item = |value| of(column.ty.contained().unwrap_or(&column.ty), value);
    match change {
        MarkLive => {}
        Set(_, Some(value)) => edits.push(Edit::Set(of(&column.ty, value))),
        Set(_, None) | Clear(_) | Replace(_) => edits.push(Edit::Delete(column.name.clone())),
        Increment(_, step) => edits.push(Edit::Increment(of(&Type::BigInt, value::bigint(step)))),
        Append(_, items) => edits.extend(items.into_iter().map(item).map(Edit::Append)),
        Prepend(_, items) => edits.extend(items.into_iter().rev().map(item).map(Edit::Prepend)),
        Element(_, path, content) => {
            let (path, content) = match &column.ty {
                Type::User(user) => {
                    let field = user.fields.get(usize::try_from(value::as_i64(&path)).ok()?)?;
                    (of(&Type::Text, value::text(&field.name)), content.map(|it| of(&field.ty, it)))
                }
                _ => (of(column.path_type(), path), content.map(item)),
            };
            edits.push(match content {
                None => Edit::Remove(path),
                Some(_) if matches!(column.ty, Type::Set(_)) => Edit::Add(path),
                Some(content) => Edit::Put(path, content),
            });
        }
    }
    Some(())
}
