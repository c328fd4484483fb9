//! Decoded points of one field of one series: a column of times beside a column of values.

use std::ops::Range;
use std::sync::Arc;

use crate::{FieldType, FieldValue, TimeRange};

/// A column of values of one type.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub enum Values {
    Float(Vec<f64>),
    Integer(Vec<i64>),
    Unsigned(Vec<u64>),
    String(Vec<Arc<str>>),
    Boolean(Vec<bool>),
}

/// Runs `$body` with `$column` bound to the vector inside, whatever its type.
macro_rules! with_column {
    ($values:expr, $column:ident => $body:expr) => {
        match $values {
            Values::Float($column) => $body,
            Values::Integer($column) => $body,
            Values::Unsigned($column) => $body,
            Values::String($column) => $body,
            Values::Boolean($column) => $body,
        }
    };
}
pub(crate) use with_column;

macro_rules! wrap {
    ($($element:ty => $variant:ident),*) => {$(
        impl From<Vec<$element>> for Values {
            fn from(column: Vec<$element>) -> Self {
                Self::$variant(column)
            }
        }
    )*};
}
wrap!(f64 => Float, i64 => Integer, u64 => Unsigned, Arc<str> => String, bool => Boolean);

impl Values {
    /// The type of the values.
    pub fn field_type(&self) -> FieldType {
        match self {
            Self::Float(_) => FieldType::Float,
            Self::Integer(_) => FieldType::Integer,
            Self::Unsigned(_) => FieldType::Unsigned,
            Self::String(_) => FieldType::String,
            Self::Boolean(_) => FieldType::Boolean,
        }
    }

    /// The value at `index`, which must be in bounds.
    pub fn value(&self, index: usize) -> FieldValue {
        with_column!(self, column => column[index].to_owned().into())
    }
}

/// Consecutive points of one field of one series, in rising order of time.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Block {
    /// The time of each point.
    pub times: Vec<i64>,
    /// The value of each point.
    pub values: Values,
}

impl Block {
    pub(crate) fn new(field_type: FieldType) -> Self {
        let values = match field_type {
            FieldType::Float => Values::Float(Vec::new()),
            FieldType::Integer => Values::Integer(Vec::new()),
            FieldType::Unsigned => Values::Unsigned(Vec::new()),
            FieldType::String => Values::String(Vec::new()),
            FieldType::Boolean => Values::Boolean(Vec::new()),
        };
        Self { times: Vec::new(), values }
    }

    pub(crate) fn reserve(&mut self, count: usize) {
        self.times.reserve(count);
        with_column!(&mut self.values, column => column.reserve(count));
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        self.times.len()
    }

    /// Whether there is no point.
    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// Each point's time and value.
    pub fn into_points(self) -> impl DoubleEndedIterator<Item = (i64, FieldValue)> {
        (0..self.len()).map(move |index| (self.times[index], self.values.value(index)))
    }

    /// From the first point to the last.
    pub(crate) fn extent(&self) -> Option<TimeRange> {
        Some(TimeRange::inclusive(*self.times.first()?, *self.times.last()?))
    }

    /// The positions of the points inside `range`.
    pub(crate) fn positions(&self, range: TimeRange) -> Range<usize> {
        let start = self.times.partition_point(|&time| time < range.start);
        start..start + self.times[start..].partition_point(|&time| time < range.stop)
    }

    /// The length of its strings.
    pub(crate) fn text_bytes(&self) -> usize {
        match &self.values {
            Values::String(strings) => strings.iter().map(|text| text.len()).sum(),
            _ => 0,
        }
    }

    /// The start of `positions`, up to about `limit_bytes` of text. A longer string comes alone.
    pub(crate) fn up_to_text(&self, positions: Range<usize>, limit_bytes: usize) -> Range<usize> {
        let Values::String(strings) = &self.values else { return positions };
        let mut bytes = 0;
        let has_room = |text: &&Arc<str>| {
            let before = bytes;
            bytes += text.len();
            before < limit_bytes && text.len() < limit_bytes
        };
        let count = strings[positions.clone()].iter().take_while(has_room).count();
        positions.start..positions.end.min(positions.start + count.max(1))
    }

    pub(crate) fn slice(&self, positions: Range<usize>) -> Self {
        let times = self.times[positions.clone()].to_vec();
        Self {
            times,
            values: with_column!(&self.values, column => column[positions].to_vec().into()),
        }
    }

    pub(crate) fn remove(&mut self, range: TimeRange) {
        let positions = self.positions(range);
        self.times.drain(positions.clone());
        with_column!(&mut self.values, column => drop(column.drain(positions)));
    }

    pub(crate) fn clip(&mut self, range: TimeRange) {
        if self.extent().is_some_and(|extent| !range.covers(extent)) {
            self.remove(TimeRange::new(range.stop, i64::MAX));
            self.remove(TimeRange::new(i64::MIN, range.start));
        }
    }

    /// Adds the points of `newer`, a block of the same type. They win where times are equal.
    pub(crate) fn merge(&mut self, newer: Self) {
        self.append(newer);
        self.settle();
    }

    /// The same for points that are all later than these.
    pub(crate) fn append(&mut self, newer: Self) {
        match (&mut self.values, newer.values) {
            (Values::Float(column), Values::Float(more)) => column.extend(more),
            (Values::Integer(column), Values::Integer(more)) => column.extend(more),
            (Values::Unsigned(column), Values::Unsigned(more)) => column.extend(more),
            (Values::String(column), Values::String(more)) => column.extend(more),
            (Values::Boolean(column), Values::Boolean(more)) => column.extend(more),
            _ => return debug_assert!(false, "a column has one type"),
        }
        self.times.extend(newer.times);
    }

    /// Puts points appended in any order into order of time, keeping the last written of each time.
    pub(crate) fn settle(&mut self) {
        if self.times.is_sorted_by(|earlier, later| earlier < later) {
            return;
        }
        let mut order: Vec<usize> = (0..self.len()).collect();
        order.sort_by_key(|&index| self.times[index]);
        order.dedup_by(|later, kept| {
            let repeated = self.times[*later] == self.times[*kept];
            if repeated {
                *kept = *later;
            }
            repeated
        });
        self.times = pick(&self.times, &order);
        with_column!(&mut self.values, column => *column = pick(column, &order));
    }
}

fn pick<T: Clone>(column: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&index| column[index].clone()).collect()
}
