//! Writes, as the model takes them. Columns are named by their position in the table.
//!
//! The change feed stores them, so their names are part of the file format.

use serde::{Deserialize, Serialize};

use crate::{Slice, Value};

/// One write to one partition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mutation {
    /// The partition key, followed by the clustering key when a row is changed.
    pub key: Vec<Value>,
    /// The write time, in microseconds.
    pub timestamp: i64,
    /// Seconds that the new cells live; zero for ever.
    pub ttl: u32,
    /// What to do.
    pub effect: Effect,
}

/// What a [`Mutation`] does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Effect {
    /// Changes a row or, if the key has no clustering part, the static cells.
    Change(Vec<Change>),
    /// Deletes the rows in a slice. The whole slice takes the static cells with it.
    Delete(Slice),
}

/// One change to a row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// Makes the row exist even if every column is null, as `INSERT` does and `UPDATE` does not.
    MarkLive,
    /// Sets or deletes a scalar or frozen column.
    Set(usize, Option<Value>),
    /// Adds to a counter.
    Increment(usize, i64),
    /// Deletes all elements of a spread column.
    Clear(usize),
    /// Deletes the elements of a spread column written before this mutation, making way for new ones.
    Replace(usize),
    /// Sets or deletes the element at a path. A set's members have the empty value.
    Element(usize, Value, Option<Value>),
    /// Adds items to the end of a list.
    Append(usize, Vec<Value>),
    /// Adds items to the front of a list.
    Prepend(usize, Vec<Value>),
}

impl Change {
    /// The column that it changes.
    pub(crate) fn position(&self) -> Option<usize> {
        match self {
            Self::MarkLive => None,
            Self::Set(position, _)
            | Self::Increment(position, _)
            | Self::Clear(position)
            | Self::Replace(position)
            | Self::Element(position, ..)
            | Self::Append(position, _)
            | Self::Prepend(position, _) => Some(*position),
        }
    }
}
