//! Ranges of rows inside a partition.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::Value;
use crate::schema::Column;
use crate::value::order;

/// A place between rows: just before or just after all rows whose clustering key starts with `prefix`.
/// No row lies on a bound, so there is no inclusive or exclusive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bound {
    /// Values of the leading clustering columns.
    pub prefix: Vec<Value>,
    /// Whether it lies after those rows.
    pub after: bool,
}

/// The rows between two bounds, in the table's own order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slice {
    /// The earlier bound.
    pub start: Bound,
    /// The later bound.
    pub end: Bound,
}

/// Compares keys on the columns that both have, in the table's order.
pub fn compare_keys(columns: &[Column], left: &[Value], right: &[Value]) -> Ordering {
    let by_column = columns.iter().zip(left.iter().zip(right)).map(|(column, (left, right))| {
        let ascending = order::compare(&column.ty, left, right);
        if column.descending { ascending.reverse() } else { ascending }
    });
    by_column.into_iter().find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}

impl Bound {
    fn side(&self) -> Ordering {
        if self.after { Ordering::Greater } else { Ordering::Less }
    }

    /// Where this bound lies in relation to another.
    pub fn compare(&self, clustering: &[Column], other: &Bound) -> Ordering {
        compare_keys(clustering, &self.prefix, &other.prefix).then(
            match self.prefix.len().cmp(&other.prefix.len()) {
                Ordering::Less => self.side(),
                Ordering::Equal => self.after.cmp(&other.after),
                Ordering::Greater => other.side().reverse(),
            },
        )
    }

    pub(crate) fn precedes(&self, clustering: &[Column], row: &[Value]) -> bool {
        compare_keys(clustering, &self.prefix, row).then(self.side()).is_lt()
    }
}

impl Slice {
    /// All rows whose clustering key starts with `prefix`.
    pub fn under(prefix: Vec<Value>) -> Slice {
        Slice {
            start: Bound { prefix: prefix.clone(), after: false },
            end: Bound { prefix, after: true },
        }
    }

    /// The rows that come after `row` in the table's order, or before it.
    pub fn beyond(row: Vec<Value>, backwards: bool) -> Slice {
        let (edge, whole) = (Bound { prefix: row, after: !backwards }, Slice::under(Vec::new()));
        if backwards { Slice { end: edge, ..whole } } else { Slice { start: edge, ..whole } }
    }

    /// Whether it spans the whole partition.
    pub fn is_whole(&self) -> bool {
        self.start.prefix.is_empty() && self.end.prefix.is_empty()
    }

    /// Whether the row lies inside.
    pub fn contains(&self, clustering: &[Column], row: &[Value]) -> bool {
        self.start.precedes(clustering, row) && !self.end.precedes(clustering, row)
    }

    /// What this slice shares with another, if anything.
    pub fn intersect(&self, clustering: &[Column], other: &Slice) -> Option<Slice> {
        let start = std::cmp::max_by(&self.start, &other.start, |left, right| {
            left.compare(clustering, right)
        });
        let end =
            std::cmp::min_by(&self.end, &other.end, |left, right| left.compare(clustering, right));
        start
            .compare(clustering, end)
            .is_lt()
            .then(|| Slice { start: start.clone(), end: end.clone() })
    }

    /// The clustering key, if the slice can hold only one row.
    pub fn single_row(&self, clustering: &[Column]) -> Option<&[Value]> {
        let is_single =
            self.start.prefix.len() == clustering.len() && self.start.prefix == self.end.prefix;
        (is_single && !self.start.after && self.end.after).then_some(&self.start.prefix)
    }
}
