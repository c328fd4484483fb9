//! What the engine calls back: reclaiming, index builds, and explaining keys to people.

use trefoil_engine::check::Checker;
use trefoil_engine::index::Entry as IndexEntry;
use trefoil_engine::{FrontEnd, Job, ObjectId, Timestamp, Transaction, catalog, index, key};

use crate::layout::{self, Entry, Kind, Place};
use crate::record::{Element, Header};
use crate::schema::{Column, Schema};
use crate::tombstones::Tombstone;
use crate::value::json;
use crate::{Bound, Cell, Error, Result, Type, Value, excerpt, reclaim};

pub(crate) const NAME: &str = "wide";

/// The wide-column model, for registering with the engine.
#[derive(Debug, Default)]
pub struct Wide;

impl FrontEnd for Wide {
    fn name(&self) -> &'static str {
        NAME
    }

    fn explain(
        &self,
        tx: &Transaction,
        key: &[u8],
        value: &[u8],
    ) -> trefoil_engine::Result<String> {
        let object = key::decode(key)?.object;
        let Some(table) = catalog::get_by_id::<Schema>(tx, object)? else {
            return Ok(key::describe(key));
        };
        let explained = match table.indexes.iter().find(|index| index.id == object) {
            Some(index) => Ok(format!(
                "entry of index {} for {}",
                index.name,
                key::describe(IndexEntry::decode(key, value)?.record)
            )),
            None => explain(&table, key, value),
        };
        explained.map_err(Error::into_engine)
    }

    fn verify(&self, checker: &mut Checker, object: ObjectId) -> trefoil_engine::Result<()> {
        crate::verify::verify(checker, object)
    }

    fn expire(&self, tx: &Transaction, key: &[u8]) -> trefoil_engine::Result<Option<Timestamp>> {
        let Some(table) = catalog::get_by_id::<Schema>(tx, key::decode(key)?.object)? else {
            return Ok(None);
        };
        reclaim::reclaim(tx, &table, key).map_err(Error::into_engine)
    }

    fn jobs(&self) -> Vec<Box<dyn Job>> {
        vec![index::resume_builds::<Schema>()]
    }
}

fn show(ty: &Type, value: &Value) -> String {
    excerpt(&json::format(ty, Some(value)).unwrap_or_else(|cause| cause.to_string()))
}

fn show_key(columns: &[Column], values: &[Value]) -> String {
    let named = columns
        .iter()
        .zip(values)
        .map(|(column, value)| format!("{}={}", column.name, show(&column.ty, value)));
    named.collect::<Vec<_>>().join(", ")
}

fn show_cell(ty: Option<&Type>, cell: &Cell) -> String {
    let (content, ends) = match (&cell.value, cell.ends_at) {
        (None, _) => ("deleted".to_owned(), String::new()),
        (Some(value), end) => (
            ty.map_or("present".to_owned(), |ty| show(ty, value)),
            end.map(|second| format!(" until second {second}")).unwrap_or_default(),
        ),
    };
    format!("{content} @{}{ends}", cell.timestamp)
}

fn explain(table: &Entry, key: &[u8], stored: &[u8]) -> Result<String> {
    let schema = &table.definition;
    let column = |id| schema.position_of(id).map(|position| &schema.columns[position]);
    let place = Place::of(schema, key)?;
    if let Some(id) = place.column {
        let Some(column) = column(id) else { return Ok("element of a dropped column".into()) };
        let Element { path, cell } = Element::decode(stored)?;
        let path = layout::path(column, place.tail(key), path)?;
        let value_type = match &column.ty {
            Type::Set(_) => None,
            ty => ty.contained().or_else(|| ty.part(crate::value::as_i64(&path) as usize)),
        };
        return Ok(format!(
            "element {}[{}]: {}",
            column.name,
            show(column.path_type(), &path),
            show_cell(value_type, &cell)
        ));
    }
    if place.kind == Kind::Tombstone {
        let Tombstone { partition, slice, timestamp, .. } = Tombstone::decode(stored)?;
        let bound = |bound: &Bound| {
            format!(
                "{} ({})",
                if bound.after { "after" } else { "before" },
                show_key(schema.clustering(), &bound.prefix)
            )
        };
        let range = if slice.is_whole() {
            String::new()
        } else {
            format!(" from {} to {}", bound(&slice.start), bound(&slice.end))
        };
        return Ok(format!(
            "partition ({}) deleted{range} @{timestamp}",
            show_key(schema.partition_key(), &partition)
        ));
    }
    let header = Header::decode(stored)?;
    let markers = header.liveness.iter().chain(&header.deletion).map(|cell| show_cell(None, cell));
    let cells = header.cells.iter().filter_map(|(id, cell)| {
        column(*id).map(|it| format!("{}: {}", it.name, show_cell(Some(&it.ty), cell)))
    });
    let groups = header.groups.iter().filter_map(|group| {
        column(group.column).map(|it| format!("{}: {} elements", it.name, group.count))
    });
    let kind = if place.kind == Kind::Statics { "static cells" } else { "row" };
    let contents: Vec<String> = markers.chain(cells).chain(groups).collect();
    Ok(format!(
        "{kind} ({}) {}",
        show_key(schema.primary_key(), &header.values(place.values)?),
        contents.join("; ")
    ))
}
