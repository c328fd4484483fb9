//! What the catalog stores about keyspaces, tables and indexes.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Result, Type, UserType, Value, invalid};

/// How long tombstones are kept unless a table says otherwise: ten days.
const DEFAULT_GRACE_SECONDS: u32 = 864_000;

/// A namespace of tables and user types.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Keyspace {
    /// Its name.
    pub name: String,
    /// Kept for clients to read back. There is one node.
    pub replication: BTreeMap<String, String>,
    /// Kept for clients to read back. Durability is chosen for the database.
    pub durable_writes: bool,
    /// Its user types. Columns hold copies, which `ALTER TYPE` renews.
    pub types: BTreeMap<String, Arc<UserType>>,
}

/// The part a column plays, in the order that columns are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    /// Part of the partition key.
    Partition,
    /// Part of the clustering key.
    Clustering,
    /// Shared by the rows of a partition.
    Static,
    /// Any other.
    Regular,
}

/// Names a column in stored data. Never reused, so dropping or renaming a column touches no row.
pub type ColumnId = u32;

/// One column of a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    /// Given by [`Schema::add_columns`].
    pub id: ColumnId,
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: Type,
    /// Its part in the table.
    pub role: Role,
    /// Whether a clustering column runs from high to low.
    pub descending: bool,
    /// Whether it is a collection or user type that is not frozen, and so has a cell for each element.
    pub spread: bool,
}

impl Column {
    /// A column that no table holds yet.
    pub fn new(name: &str, ty: Type, role: Role, spread: bool) -> Column {
        Column { id: 0, name: name.to_owned(), ty, role, descending: false, spread }
    }

    /// Whether it is part of the primary key.
    pub fn is_key(&self) -> bool {
        self.role <= Role::Clustering
    }

    /// The type of what names an element: a set's member, a map's key, or a list's or user type's position.
    pub fn path_type(&self) -> &Type {
        match &self.ty {
            Type::Set(key) | Type::Map(key, _) => key,
            _ => &Type::BigInt,
        }
    }
}

/// The definition of a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    /// Its keyspace.
    pub keyspace: String,
    /// Its name.
    pub name: String,
    /// The identity that clients see.
    pub uuid: uuid::Uuid,
    /// In the order of `SELECT *`: the primary key, then static and regular columns, each by name.
    pub columns: Vec<Column>,
    /// Columns that were dropped, with when, in milliseconds.
    pub dropped: Vec<(Column, i64)>,
    /// Seconds that cells live when a write names no TTL; zero for ever.
    pub default_ttl: u32,
    /// Seconds that tombstones are kept.
    pub grace_seconds: u32,
    /// Options that tune Cassandra's storage, where they were set. Kept for clients to read back.
    pub options: BTreeMap<String, Value>,
    partition_len: usize,
    key_len: usize,
    /// For each column id ever given, its place in `columns`.
    positions: Vec<Option<usize>>,
}

impl Schema {
    /// A table with these columns. Key columns must come in key order.
    pub fn new(keyspace: &str, name: &str, columns: Vec<Column>) -> Schema {
        let mut schema = Schema {
            keyspace: keyspace.to_owned(),
            name: name.to_owned(),
            uuid: uuid::Uuid::new_v4(),
            columns: Vec::new(),
            dropped: Vec::new(),
            default_ttl: 0,
            grace_seconds: DEFAULT_GRACE_SECONDS,
            options: BTreeMap::new(),
            partition_len: columns.iter().filter(|column| column.role == Role::Partition).count(),
            key_len: columns.iter().filter(|column| column.is_key()).count(),
            positions: Vec::new(),
        };
        schema.add_columns(columns);
        schema
    }

    /// Adds columns under new ids.
    pub fn add_columns(&mut self, columns: Vec<Column>) {
        for column in columns {
            self.columns.push(Column { id: self.positions.len() as ColumnId, ..column });
            self.positions.push(None);
        }
        self.arrange();
    }

    /// Drops the column at `position`. Its cells are ignored from now on, and go when their row is next written.
    pub fn drop_column(&mut self, position: usize, now_millis: i64) {
        let column = self.columns.remove(position);
        self.dropped.retain(|(earlier, _)| earlier.name != column.name);
        self.dropped.push((column, now_millis));
        self.arrange();
    }

    fn arrange(&mut self) {
        self.columns.sort_by_cached_key(|column| {
            (column.role, (!column.is_key()).then(|| column.name.clone()))
        });
        self.positions.fill(None);
        for (position, column) in self.columns.iter().enumerate() {
            self.positions[column.id as usize] = Some(position);
        }
    }

    /// The columns of the partition key.
    pub fn partition_key(&self) -> &[Column] {
        &self.columns[..self.partition_len]
    }

    /// The columns of the clustering key.
    pub fn clustering(&self) -> &[Column] {
        &self.columns[self.partition_len..self.key_len]
    }

    /// The partition key, then the clustering key.
    pub fn primary_key(&self) -> &[Column] {
        &self.columns[..self.key_len]
    }

    /// Whether any column is static.
    pub fn has_statics(&self) -> bool {
        self.columns.get(self.key_len).is_some_and(|column| column.role == Role::Static)
    }

    /// Whether the table holds counters, and so nothing else.
    pub fn has_counters(&self) -> bool {
        self.columns.iter().any(|column| column.ty == Type::Counter)
    }

    /// The place of the named column.
    pub fn position(&self, name: &str) -> Result<usize> {
        let position = self.columns.iter().position(|column| column.name == name);
        position.ok_or_else(|| {
            invalid!("Undefined column name {name} in table {}.{}", self.keyspace, self.name)
        })
    }

    /// The place of a column, unless it has been dropped.
    pub fn position_of(&self, id: ColumnId) -> Option<usize> {
        self.positions.get(id as usize).copied().flatten()
    }
}

/// What an index takes from its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexTarget {
    /// The whole value.
    Full,
    /// A map's keys.
    Keys,
    /// A list's or set's elements, or a map's values.
    Values,
    /// A map's keys with their values.
    Entries,
}

/// The definition of a secondary index.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexSpec {
    /// Its name, unique in the keyspace.
    pub name: String,
    /// The indexed column.
    pub column: ColumnId,
    /// What it takes from the column.
    pub target: IndexTarget,
    /// The class of a storage-attached index, as it was spelled. Both kinds are stored alike.
    pub class: Option<String>,
    /// Options of a storage-attached index: `case_sensitive` and `normalize`.
    pub options: BTreeMap<String, String>,
}
