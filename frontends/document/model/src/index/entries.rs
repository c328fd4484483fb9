//! The entries that a document has in an index.

use sha2::{Digest, Sha256};
use trefoil_engine::index::{Indexed, with_note};
use trefoil_engine::{Direction, Error as EngineError, Key, Transaction, catalog, expiry};

use super::{Index, IndexDefinition, Kind, Wildcard, current, type_bits};
use crate::collection::{Collection, Definition};
use crate::value::key;
use crate::{Collation, Doc, Error, Result, Value, code, doc, ensure, error, layout, tuples};

/// A document's entries. If it is the first to put an array in a field, the catalog learns of it.
pub fn entries(
    tx: &Transaction,
    collection: &Collection,
    index: &Index,
    doc: &Doc,
) -> Result<Vec<Key>> {
    let definition = &index.definition;
    if !definition.covers(tx, doc)? {
        return Ok(Vec::new());
    }
    match &definition.kind {
        Kind::Text(fields) => {
            let entry =
                |term: String| layout::entry(index, [(term.into_bytes(), Direction::Ascending)]);
            Ok(fields.terms(doc)?.into_iter().map(entry).collect())
        }
        Kind::Wildcard(wildcard) => {
            let mut found = Vec::new();
            wildcard_entries(index, wildcard, "", doc, &mut found);
            Ok(found)
        }
        Kind::Ordered => {
            let tuples = tuples::extract(doc, definition.fields.iter().map(|field| &field.path))?;
            if tuples.through_arrays & !definition.multikey != 0 {
                ensure!(
                    definition.fields.iter().all(|field| !field.hashed),
                    16766,
                    "hashed indexes do not support arrays"
                );
                mark_multikey(tx, collection, index, tuples.through_arrays)?;
            }
            let note = type_bits::of(definition, doc, &tuples);
            let kept = tuples
                .rows
                .into_iter()
                .filter(|row| !definition.sparse || !row.iter().all(Value::is_missing));
            Ok(kept.map(|row| with_note(ordered_entry(index, &row), &note)).collect())
        }
    }
}

/// The entries that a document would have in an ordered index, whether or not that covers it. It changes nothing.
pub(crate) fn likely_entries(index: &Index, doc: &Doc) -> Vec<Key> {
    let tuples = tuples::extract(doc, index.definition.fields.iter().map(|field| &field.path));
    tuples.iter().flat_map(|tuples| &tuples.rows).map(|row| ordered_entry(index, row)).collect()
}

fn ordered_entry(index: &Index, values: &[Value]) -> Key {
    let parts = index.definition.fields.iter().zip(values).map(|(field, value)| {
        let key = key::encode(
            if value.is_missing() { &Value::Null } else { value },
            &index.definition.collation,
        );
        (if field.hashed { hashed(&key) } else { key }, field.direction)
    });
    layout::entry(index, parts)
}

/// What a hashed field holds in place of a value's key.
pub fn hashed(key: &[u8]) -> Vec<u8> {
    Sha256::digest(key)[..8].to_vec()
}

/// One entry for each value that is not a document, under its path without array positions.
fn wildcard_entries(
    index: &Index,
    wildcard: &Wildcard,
    prefix: &str,
    doc: &Doc,
    found: &mut Vec<Key>,
) {
    for (name, value) in doc.iter() {
        let path = format!("{prefix}{name}");
        for item in value.as_list() {
            if let Value::Doc(inner) = item {
                wildcard_entries(index, wildcard, &format!("{path}."), inner, found);
            } else if wildcard.holds(&path) {
                let parts =
                    [path.as_bytes().to_vec(), key::encode(item, &index.definition.collation)];
                found.push(layout::entry(index, parts.map(|part| (part, Direction::Ascending))));
            }
        }
    }
}

fn mark_multikey(
    tx: &Transaction,
    collection: &Collection,
    index: &Index,
    fields: u32,
) -> Result<()> {
    // An earlier document of this statement may have marked it already.
    let collection = current(tx, collection)?;
    let unmarked = |other: &Index| other.id == index.id && fields & !other.definition.multikey != 0;
    if let Some(place) = collection.indexes.iter().position(unmarked) {
        catalog::alter(tx, &collection, |collection| {
            collection.indexes[place].definition.multikey |= fields
        })?;
    }
    Ok(())
}

impl Indexed for Definition {
    type Error = Error;

    const WRITERS_REMOVE_ENTRIES: bool = true;

    fn entries(
        tx: &Transaction,
        collection: &Collection,
        index: &Index,
        key: &[u8],
        value: &[u8],
    ) -> Result<Vec<Key>> {
        let doc = layout::document(value.to_vec());
        if let Some(deadline) = index.definition.deadline(tx, &doc)? {
            expiry::schedule(tx, deadline, key)?;
        }
        entries(tx, collection, index, &doc)
    }

    fn on_ready(
        tx: &Transaction,
        collection: &Collection,
        index: &Index,
    ) -> trefoil_engine::Result<()> {
        crate::counts::count_index(tx, collection, index)
    }
}

/// Turns the engine's report of a duplicate into MongoDB's, which names the values.
pub fn explain_duplicate(error: Error, collection: &Collection, index: &Index, doc: &Doc) -> Error {
    let Some(EngineError::Duplicate { entry, .. }) = error.cause() else { return error };
    let fields = &index.definition.fields;
    let rows =
        tuples::extract(doc, fields.iter().map(|field| &field.path)).unwrap_or_default().rows;
    let values =
        rows.into_iter().find(|row| *ordered_entry(index, row) == entry[..]).unwrap_or_default();
    let values = fields
        .iter()
        .zip(values)
        .map(|(field, value)| (field.path.as_str().into(), value.or_null()));
    duplicate_key(collection, &index.definition.spec, values.collect(), &index.definition.collation)
}

pub(crate) fn duplicate_key(
    collection: &Collection,
    spec: &Doc,
    values: Doc,
    collation: &Collation,
) -> Error {
    let (namespace, name) = (collection.name.join("."), spec.get("name"));
    error!(
        code::DUPLICATE_KEY,
        "E11000 duplicate key error collection: {namespace} index: {} dup key: {values}",
        name.as_str().unwrap_or_default()
    )
    .with_details(
        doc! { "keyPattern": spec.get("key"), "keyValue": values, "collation": collation.spec() },
    )
}

impl IndexDefinition {
    /// Whether the two forms of a document certainly have the same entries.
    pub(crate) fn is_unaffected(&self, old: &Doc, new: &Doc) -> bool {
        let is_indexed = |name: &[u8]| {
            name == b"_id" || self.fields.iter().any(|it| it.path.parts()[0].as_bytes() == name)
        };
        matches!(self.kind, Kind::Ordered)
            && self.partial.is_none()
            && type_bits::are_alike(old, new, is_indexed)
    }
}
