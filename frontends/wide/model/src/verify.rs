//! What `check` requires of a table.

use trefoil_engine::check::Checker;
use trefoil_engine::{Direction, KeyRange, ObjectId, catalog};

use crate::layout::{self, Entry, Kind, Place};
use crate::record::{Element, Header};
use crate::schema::{ColumnId, Keyspace, Schema};
use crate::tombstones::Tombstone;
use crate::{Error, Result, at_second, row_edit};

pub(crate) fn verify(checker: &mut Checker, id: ObjectId) -> trefoil_engine::Result<()> {
    let Some(table) = catalog::get_by_id::<Schema>(checker.transaction(), id)? else {
        return catalog::get_by_id::<Keyspace>(checker.transaction(), id).map(drop);
    };
    checker.records(&table, |checker, key, stored| {
        verify_record(checker, &table, key, stored).map_err(Error::into_engine)
    })
}

fn verify_record(checker: &mut Checker, table: &Entry, key: &[u8], stored: &[u8]) -> Result<()> {
    let place = Place::of(&table.definition, key)?;
    let grace = i64::from(table.definition.grace_seconds);
    let due = match (place.column, place.kind) {
        // The elements of a dropped column are reclaimed all together.
        (Some(id), _) if table.definition.position_of(id).is_none() => None,
        (Some(id), _) => {
            let element = Element::decode(stored)?;
            verify_owner(checker, table, key, &place, id)?;
            element.cell.deadline(grace)
        }
        (None, Kind::Tombstone) => {
            Some(Tombstone::decode(stored)?.deleted_at.saturating_add(grace))
        }
        (None, _) => {
            let header = Header::decode(stored)?;
            verify_header(checker, table, key, place, &header)?;
            row_edit::deadline(&header, grace)
        }
    };
    Ok(due.map_or(Ok(()), |second| checker.expect_deadline(key, at_second(second)))?)
}

/// Readers reach an element only through its row's header.
fn verify_owner(
    checker: &mut Checker,
    table: &Entry,
    key: &[u8],
    place: &Place,
    column: ColumnId,
) -> Result<()> {
    let stored = checker.transaction().get(&place.header(table, key))?;
    let groups = stored.map(|it| Header::decode(&it)).transpose()?.unwrap_or_default().groups;
    if groups.iter().all(|group| group.column != column) {
        checker.fault(key, "a collection's element has no row");
    }
    Ok(())
}

fn verify_header(
    checker: &mut Checker,
    table: &Entry,
    key: &[u8],
    place: Place,
    header: &Header,
) -> Result<()> {
    let schema = &table.definition;
    let columns =
        if place.kind == Kind::Statics { schema.partition_key() } else { schema.primary_key() };
    let values = header.values(place.values)?;
    if values.len() != columns.len()
        || *layout::header(schema, &layout::partition(table, &values), &values) != *key
    {
        checker.fault(key, "the row's primary key is not the one in its key");
    }
    for group in &header.groups {
        let Some(position) = schema.position_of(group.column) else { continue };
        let range = KeyRange::prefix(&layout::elements(table, group.column, key));
        let (mut elements, mut count) =
            (checker.transaction().scan(&range, Direction::Ascending)?, 0);
        while elements.next()?.is_some() {
            count += 1;
        }
        if count != group.count {
            let name = &schema.columns[position].name;
            checker
                .fault(key, format!("column {name} has {count} of its {} elements", group.count));
        }
    }
    Ok(())
}
