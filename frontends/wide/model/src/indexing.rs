//! The index entries of a record.
//!
//! An entry points to the key that holds the value: a header, or one element. So indexing a collection keeps the cost
//! of changing one element constant. Entries stay until their cell is reclaimed; readers test every row they are led
//! to, which is what keeps answers right under TTLs and range deletes.

use trefoil_engine::index::{Index, Indexed};
use trefoil_engine::{Key, Transaction};
use unicode_normalization::UnicodeNormalization;

use crate::layout::{self, Entry, Kind, Place};
use crate::record::{Element, Header};
use crate::schema::{Column, IndexSpec, IndexTarget, Schema};
use crate::{Error, Result, Type, Value};

impl IndexSpec {
    /// A value as this index compares it.
    pub fn fold(&self, ty: &Type, value: &Value) -> Value {
        if self.options.is_empty() || !ty.is_text() {
            return value.clone();
        }
        let is = |option: &str, setting: &str| {
            self.options.get(option).is_some_and(|own| own.eq_ignore_ascii_case(setting))
        };
        let text = String::from_utf8_lossy(value);
        let text =
            if is("case_sensitive", "false") { text.to_lowercase() } else { text.into_owned() };
        if is("normalize", "true") { text.nfc().collect() } else { text }.into()
    }

    /// The types of an entry's values.
    fn types<'a>(&self, column: &'a Column) -> impl Iterator<Item = &'a Type> {
        let path = matches!(self.target, IndexTarget::Keys | IndexTarget::Entries)
            .then(|| column.path_type());
        let value = match self.target {
            IndexTarget::Full => Some(&column.ty),
            IndexTarget::Keys => None,
            _ => column.ty.contained(),
        };
        path.into_iter().chain(value)
    }
}

pub(crate) fn entry(index: &Index<IndexSpec>, column: &Column, values: &[&Value]) -> Key {
    let typed = index.definition.types(column).zip(values);
    typed.fold(index.key(), |key, (ty, value)| {
        key.with(layout::part(ty, &index.definition.fold(ty, value)))
    })
}

/// The entries of the header stored under the key `values`.
pub(crate) fn header_entries(
    schema: &Schema,
    index: &Index<IndexSpec>,
    values: &[Value],
    header: &Header,
) -> Vec<Key> {
    let Some(position) = schema.position_of(index.definition.column).filter(|_| !header.is_empty())
    else {
        return Vec::new();
    };
    let value =
        values.get(position).or_else(|| header.cell(index.definition.column)?.value.as_ref());
    value.map(|value| entry(index, &schema.columns[position], &[value])).into_iter().collect()
}

/// The entries of an element that holds `value`, or is a tombstone.
pub(crate) fn element_entries(
    index: &Index<IndexSpec>,
    column: &Column,
    path: &Value,
    value: Option<&Value>,
) -> Vec<Key> {
    let Some(value) = value.filter(|_| index.definition.column == column.id) else {
        return Vec::new();
    };
    let is_path_first =
        index.definition.target != IndexTarget::Values || matches!(column.ty, Type::Set(_));
    vec![if is_path_first {
        entry(index, column, &[path, value])
    } else {
        entry(index, column, &[value])
    }]
}

impl Indexed for Schema {
    type Error = Error;

    fn entries(
        _: &Transaction,
        table: &Entry,
        index: &Index<IndexSpec>,
        key: &[u8],
        stored: &[u8],
    ) -> Result<Vec<Key>> {
        let schema = &table.definition;
        let place = Place::of(schema, key)?;
        if let Some(id) = place.column {
            let Some(column) = schema.position_of(id).map(|position| &schema.columns[position])
            else {
                return Ok(Vec::new());
            };
            let Element { path, cell } = Element::decode(stored)?;
            return Ok(element_entries(
                index,
                column,
                &layout::path(column, place.tail(key), path)?,
                cell.value.as_ref(),
            ));
        }
        if place.kind == Kind::Tombstone {
            return Ok(Vec::new());
        }
        let header = Header::decode(stored)?;
        Ok(header_entries(schema, index, &header.values(place.values)?, &header))
    }
}
