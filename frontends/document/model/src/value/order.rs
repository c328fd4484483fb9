//! BSON's total order: first by class of type, then by value.

use std::cmp::Ordering;

use super::{Text, Value, number};
use crate::Collation;

/// Classes of mutually comparable types, in order. The number of each is the first byte of its
/// [keys](super::key), and is therefore part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "the variants are BSON's types")]
pub enum Rank {
    MinKey = 10,
    Undefined = 15,
    Null = 20,
    Number = 30,
    String = 60,
    Doc = 70,
    Array = 80,
    Binary = 90,
    ObjectId = 100,
    Bool = 110,
    Date = 120,
    Timestamp = 130,
    Regex = 140,
    DbPointer = 150,
    Code = 160,
    CodeWithScope = 170,
    MaxKey = 240,
}

impl Value {
    /// The class of types that this value is ordered among.
    pub fn rank(&self) -> Rank {
        match self {
            Self::MinKey => Rank::MinKey,
            Self::Missing | Self::Undefined => Rank::Undefined,
            Self::Null => Rank::Null,
            Self::Int(_) | Self::Long(_) | Self::Double(_) | Self::Decimal(_) => Rank::Number,
            Self::String(_) | Self::Symbol(_) => Rank::String,
            Self::Doc(_) => Rank::Doc,
            Self::Array(_) => Rank::Array,
            Self::Binary(..) => Rank::Binary,
            Self::ObjectId(_) => Rank::ObjectId,
            Self::Bool(_) => Rank::Bool,
            Self::Date(_) => Rank::Date,
            Self::Timestamp(_) => Rank::Timestamp,
            Self::Regex(_) => Rank::Regex,
            Self::DbPointer(_) => Rank::DbPointer,
            Self::Code(_) => Rank::Code,
            Self::CodeWithScope(_) => Rank::CodeWithScope,
            Self::MaxKey => Rank::MaxKey,
        }
    }

    /// Orders any two values. Strings, at any depth, follow the collation.
    pub fn compare(&self, other: &Self, collation: &Collation) -> Ordering {
        self.rank().cmp(&other.rank()).then_with(|| match (self, other) {
            (
                Self::String(left) | Self::Symbol(left),
                Self::String(right) | Self::Symbol(right),
            ) => collation.compare(left, right),
            (Self::Doc(left), Self::Doc(right)) => {
                let by_field = |left: (Text, Value), right: (Text, Value)| {
                    let head = (left.1.rank(), left.0).cmp(&(right.1.rank(), right.0));
                    head.then_with(|| left.1.compare(&right.1, collation))
                };
                lexicographic(left.iter(), right.iter(), by_field)
            }
            (Self::Array(left), Self::Array(right)) => {
                lexicographic(left.iter(), right.iter(), |left, right| {
                    left.compare(right, collation)
                })
            }
            (Self::Binary(left_type, left), Self::Binary(right_type, right)) => {
                (left.len(), left_type, left).cmp(&(right.len(), right_type, right))
            }
            (Self::ObjectId(left), Self::ObjectId(right)) => left.cmp(right),
            (Self::Bool(left), Self::Bool(right)) => left.cmp(right),
            (Self::Date(left), Self::Date(right)) => left.cmp(right),
            (Self::Timestamp(left), Self::Timestamp(right)) => left.cmp(right),
            (Self::Regex(left), Self::Regex(right)) => left.cmp(right),
            (Self::Code(left), Self::Code(right)) => left.cmp(right),
            (Self::DbPointer(left), Self::DbPointer(right))
            | (Self::CodeWithScope(left), Self::CodeWithScope(right)) => left.cmp(right),
            _ if self.is_number() => number::compare(self, other),
            _ => Ordering::Equal,
        })
    }

    /// Whether two values are equal to a query, for which 1 and 1.0 are the same.
    pub fn equals(&self, other: &Self, collation: &Collation) -> bool {
        self.compare(other, collation).is_eq()
    }

    /// Whether a collation can affect how this value compares.
    pub fn holds_strings(&self) -> bool {
        matches!(self.rank(), Rank::String | Rank::Doc | Rank::Array)
    }
}

fn lexicographic<T>(
    mut left: impl Iterator<Item = T>,
    mut right: impl Iterator<Item = T>,
    compare: impl Fn(T, T) -> Ordering,
) -> Ordering {
    loop {
        let order = match (left.next(), right.next()) {
            (Some(left), Some(right)) => compare(left, right),
            (left, right) => return left.is_some().cmp(&right.is_some()),
        };
        if order.is_ne() {
            return order;
        }
    }
}
