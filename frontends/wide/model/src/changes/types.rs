//! Changes to tables, as readers of the feed get them.

use std::fmt;

use serde::de::value::Error as SerdeError;
use serde::de::{DeserializeOwned, Error as _};

use crate::schema::Column;
use crate::value::{self, json};
use crate::{Type, Value};

/// One change to a table.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TableChange {
    /// Its keyspace.
    pub keyspace: String,
    /// Its name.
    pub table: String,
    /// What happened.
    pub operation: TableOperation,
}

/// What happened to a table. A write or delete is given as it was made: as in Cassandra, it has no
/// effect on a cell with a later timestamp.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum TableOperation {
    /// A row was written or, if the key is only that of a partition, its static columns.
    #[non_exhaustive]
    Write {
        /// The key columns, in order.
        key: Vec<ColumnValue>,
        /// What was done, in order.
        edits: Vec<Edit>,
        /// The write time, in microseconds.
        timestamp: i64,
        /// Seconds that the new cells live, unless for ever.
        ttl: Option<u32>,
    },
    /// The rows of a partition between two bounds were deleted, in the table's order. For one row both
    /// bounds are its clustering key, and for the whole partition both are empty.
    #[non_exhaustive]
    Delete {
        /// The partition key.
        partition: Vec<ColumnValue>,
        /// The first rows.
        start: RowBound,
        /// The last rows.
        end: RowBound,
        /// The write time, in microseconds.
        timestamp: i64,
    },
    /// Cells of a row were reclaimed after their TTL.
    #[non_exhaustive]
    Expire {
        /// The key columns, in order.
        key: Vec<ColumnValue>,
        /// What has ended: [`Edit::Exist`], [`Edit::Delete`] or [`Edit::Remove`].
        edits: Vec<Edit>,
    },
    /// Every row was removed.
    Truncate,
    /// The table was dropped.
    Drop,
}

/// One end of a range of rows.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RowBound {
    /// The leading clustering columns.
    pub prefix: Vec<ColumnValue>,
    /// Whether the rows with that prefix are in the range.
    pub is_inclusive: bool,
}

/// One change to a row.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Edit {
    /// The row exists even if every column is null, as after an `INSERT`.
    Exist,
    /// A column that is stored whole took a value.
    Set(ColumnValue),
    /// The named column became null. Assigning a collection is this, and then its elements.
    Delete(String),
    /// This was added to a counter.
    Increment(ColumnValue),
    /// A set gained a member.
    Add(ColumnValue),
    /// A map's key, a user type's field name or a list item's id, and the value that it took.
    Put(ColumnValue, ColumnValue),
    /// A set's member, a map's key, a user type's field name or a list item's id was removed.
    Remove(ColumnValue),
    /// A list gained a last item.
    Append(ColumnValue),
    /// A list gained a first item.
    Prepend(ColumnValue),
}

/// A value of a column, or a part of one. It displays as JSON.
#[derive(Clone)]
pub struct ColumnValue {
    column: String,
    ty: Type,
    value: Value,
}

impl ColumnValue {
    /// The name of the column.
    pub fn column(&self) -> &str {
        &self.column
    }

    /// Reads the value, as from a row.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, SerdeError> {
        let value = Some(self.value.clone());
        value::from_value(&self.column, &self.ty, value).map_err(SerdeError::custom)
    }

    /// For bindings to other languages. Not covered by any promise.
    #[doc(hidden)]
    pub fn raw(&self) -> (&Type, &Value) {
        (&self.ty, &self.value)
    }

    pub(super) fn of(column: &Column, ty: &Type, value: Value) -> Self {
        Self { column: column.name.clone(), ty: ty.clone(), value }
    }
}

impl fmt::Display for ColumnValue {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = json::format(&self.ty, Some(&self.value));
        out.write_str(&json.unwrap_or_else(|cause| cause.to_string()))
    }
}

impl fmt::Debug for ColumnValue {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}={self}", self.column)
    }
}
