//! What a reader is asked for.

use std::ops::{Bound, RangeInclusive};

use crate::{Slice, Value};

/// A request for rows.
#[derive(Clone, Debug)]
pub struct Scan {
    /// Which partitions, and so in what order.
    pub partitions: Partitions,
    /// Which rows of each: disjoint slices in the table's order.
    pub slices: Vec<Slice>,
    /// Whether each partition is read backwards.
    pub reversed: bool,
    /// The spread columns to read, by position. Elements cost a read each, so others come back as null.
    pub fetch: Vec<(usize, Fetch)>,
    /// The [`Row::key`](crate::Row::key) to continue after. A bare partition key skips that whole partition.
    pub after: Option<Vec<Value>>,
}

/// The partitions of a [`Scan`].
#[derive(Clone, Debug)]
pub enum Partitions {
    /// These, which are sorted by value.
    Keys(Vec<Vec<Value>>),
    /// Those with these tokens, in token order. The most selective of the probes may narrow the search, but the caller
    /// must still test each row: the reader can return more than they match.
    Tokens(RangeInclusive<i64>, Vec<Probe>),
}

/// A search in an index.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The index's name.
    pub index: String,
    /// What to look for.
    pub wanted: Wanted,
}

/// What a [`Probe`] looks for.
#[derive(Clone, Debug)]
pub enum Wanted {
    /// One value, or a map's key and value.
    Equal(Vec<Value>),
    /// Values between two bounds.
    Between(Bound<Value>, Bound<Value>),
}

/// Which elements of a spread column to read: those whose paths lie between two bounds, both included.
#[derive(Clone, Debug, Default)]
pub struct Fetch {
    /// The least path, if there is a limit.
    pub from: Option<Value>,
    /// The greatest path, if there is a limit.
    pub to: Option<Value>,
}
