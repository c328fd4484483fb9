//! A row as readers see it: only what is live.

use std::sync::Arc;

use crate::schema::Column;
use crate::value::{as_i64, composite};
use crate::{Cell, Type, Value};

/// One row of a table.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// The partition key, then the clustering key. A partition with static cells and no rows is shown as one row
    /// without a clustering key.
    pub key: Vec<Value>,
    /// What each column after the primary key holds.
    pub data: Vec<Datum>,
    /// Whether an `INSERT` keeps it alive, whatever its cells hold.
    pub is_inserted: bool,
}

/// What one column of a row holds.
#[derive(Clone, Debug, Default)]
pub enum Datum {
    /// Nothing, or nothing that was asked for.
    #[default]
    Null,
    /// A scalar or frozen value.
    Single(Cell),
    /// The elements of a spread column by path, in order. Never empty.
    Spread(Arc<[(Value, Cell)]>),
}

impl Row {
    /// What the column at `position` holds; nothing for a key column.
    pub fn datum(&self, key_len: usize, position: usize) -> &Datum {
        position.checked_sub(key_len).and_then(|index| self.data.get(index)).unwrap_or(&Datum::Null)
    }

    /// The value of the column at `position`.
    pub fn value(&self, schema: &crate::schema::Schema, position: usize) -> Option<Value> {
        match self.key.get(position) {
            Some(part) => Some(part.clone()),
            None => {
                self.datum(schema.primary_key().len(), position).value(&schema.columns[position])
            }
        }
    }

    /// The value of every column.
    pub fn into_values(self, schema: &crate::schema::Schema) -> Vec<Option<Value>> {
        let key_len = schema.primary_key().len();
        let mut values = Vec::with_capacity(schema.columns.len());
        values.extend(self.key.into_iter().map(Some));
        values.resize(key_len, None);
        let columns = self.data.into_iter().zip(&schema.columns[key_len..]);
        values.extend(columns.map(|(datum, column)| match datum {
            Datum::Single(cell) => cell.value,
            other => other.value(column),
        }));
        values.resize(schema.columns.len(), None);
        values
    }
}

impl Datum {
    /// The column's whole value.
    pub fn value(&self, column: &Column) -> Option<Value> {
        let elements = match self {
            Datum::Null => return None,
            Datum::Single(cell) => return cell.value.clone(),
            Datum::Spread(elements) => {
                elements.iter().filter_map(|(path, cell)| Some((path, cell.value.as_ref()?)))
            }
        };
        Some(match &column.ty {
            Type::User(user) => {
                let mut fields = vec![None; user.fields.len()];
                for (path, value) in elements {
                    if let Some(field) = fields.get_mut(as_i64(path) as usize) {
                        *field = Some(value);
                    }
                }
                composite::tuple(fields)
            }
            ty @ Type::Set(_) => composite::collection(ty, elements.map(|(member, _)| member)),
            ty @ Type::Map(..) => {
                composite::collection(ty, elements.flat_map(|(key, value)| [key, value]))
            }
            ty => composite::collection(ty, elements.map(|(_, item)| item)),
        })
    }

    /// The elements of a spread column.
    pub fn elements(&self) -> &[(Value, Cell)] {
        if let Datum::Spread(elements) = self { elements } else { &[] }
    }
}
