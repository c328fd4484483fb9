//! BSON values that are cheap to clone and lazy to decode.
//!
//! A stored or received document stays in its bytes. Reading a field skips to it and decodes that
//! one element; strings and subdocuments are slices of the same buffer. Only a level that is
//! changed becomes a list of fields, so a query that filters and returns documents never decodes
//! what it does not test, and sends each one with a single copy.

mod borrowed;
mod decimal;
mod display;
mod doc;
mod encode;
mod interop;
pub mod key;
pub mod memory;
mod neutral;
pub mod number;
mod order;
mod raw;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use borrowed::{RawNumber, RawValue};
use bytes::Bytes;
pub use decimal::Decimal;
pub use doc::Doc;
pub use order::Rank;

/// A shared UTF-8 string.
pub type Text = bytestring::ByteString;

/// The largest document that can be stored or returned.
pub const MAX_DOCUMENT_BYTES: usize = 16 << 20;
/// The deepest nesting of any value. Recursion over values relies on this bound.
pub const MAX_DEPTH: usize = 200;

/// A BSON value, or the absence of one. `==` means identical in type and field order.
#[derive(Clone, Default, PartialEq)]
#[allow(missing_docs, reason = "the variants are BSON's types")]
// After a tag of one byte, a move copies seven more in two overlapping halves, which stalls the processor.
#[repr(u32)]
pub enum Value {
    /// No value at all: what reading an absent field gives.
    #[default]
    Missing,
    MinKey,
    Undefined,
    Null,
    Int(i32),
    Long(i64),
    Double(f64),
    Decimal(bson::Decimal128),
    String(Text),
    Symbol(Text),
    Doc(Doc),
    Array(Arc<Vec<Value>>),
    /// Subtype and bytes.
    Binary(u8, Bytes),
    ObjectId(bson::oid::ObjectId),
    Bool(bool),
    /// Milliseconds since 1970.
    Date(i64),
    /// Seconds in the high half, a counter in the low half.
    Timestamp(u64),
    /// Pattern and options.
    Regex(Arc<(Text, Text)>),
    /// The encoded element, which nothing looks into.
    DbPointer(Bytes),
    Code(Text),
    /// The encoded element, which nothing looks into.
    CodeWithScope(Bytes),
    MaxKey,
}

/// BSON's type numbers and their names in queries.
pub const TYPE_NAMES: [(u8, &str); 21] = [
    (1, "double"),
    (2, "string"),
    (3, "object"),
    (4, "array"),
    (5, "binData"),
    (6, "undefined"),
    (7, "objectId"),
    (8, "bool"),
    (9, "date"),
    (10, "null"),
    (11, "regex"),
    (12, "dbPointer"),
    (13, "javascript"),
    (14, "symbol"),
    (15, "javascriptWithScope"),
    (16, "int"),
    (17, "timestamp"),
    (18, "long"),
    (19, "decimal"),
    (127, "maxKey"),
    (255, "minKey"),
];

impl Value {
    /// The milliseconds since 1970 of a date, a timestamp or an ObjectId.
    pub fn as_instant(&self) -> Option<i64> {
        match self {
            Self::Date(millis) => Some(*millis),
            Self::Timestamp(bits) => Some((bits >> 32) as i64 * 1000),
            // MongoDB reads the seconds as signed.
            Self::ObjectId(id) => {
                Some(i64::from(i32::from_be_bytes(*id.bytes().first_chunk()?)) * 1000)
            }
            _ => None,
        }
    }

    /// BSON's number for this value's type; 0 for a missing value.
    pub fn type_code(&self) -> u8 {
        match self {
            Self::Missing => 0,
            Self::Double(_) => 1,
            Self::String(_) => 2,
            Self::Doc(_) => 3,
            Self::Array(_) => 4,
            Self::Binary(..) => 5,
            Self::Undefined => 6,
            Self::ObjectId(_) => 7,
            Self::Bool(_) => 8,
            Self::Date(_) => 9,
            Self::Null => 10,
            Self::Regex(_) => 11,
            Self::DbPointer(_) => 12,
            Self::Code(_) => 13,
            Self::Symbol(_) => 14,
            Self::CodeWithScope(_) => 15,
            Self::Int(_) => 16,
            Self::Timestamp(_) => 17,
            Self::Long(_) => 18,
            Self::Decimal(_) => 19,
            Self::MaxKey => 127,
            Self::MinKey => 255,
        }
    }

    /// The name that `$type` gives this value.
    pub fn type_name(&self) -> &'static str {
        let code = self.type_code();
        TYPE_NAMES.iter().find(|entry| entry.0 == code).map_or("missing", |entry| entry.1)
    }

    /// Whether there is no value.
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing)
    }

    /// Whether this is null, undefined or missing.
    pub fn is_nullish(&self) -> bool {
        matches!(self, Self::Missing | Self::Null | Self::Undefined)
    }

    /// Whether a condition takes this value as true: all but false, zero and the nullish.
    pub fn is_truthy(&self) -> bool {
        match self {
            Self::Bool(flag) => *flag,
            other => !other.is_nullish() && !other.is_zero(),
        }
    }

    /// This value, unless it is missing.
    pub fn present(self) -> Option<Self> {
        (!self.is_missing()).then_some(self)
    }

    /// This value, with null in place of a missing one.
    pub fn or_null(self) -> Self {
        if self.is_missing() { Self::Null } else { self }
    }

    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The document, if this is one.
    pub fn as_doc(&self) -> Option<&Doc> {
        if let Self::Doc(doc) = self { Some(doc) } else { None }
    }

    /// The elements, if this is an array.
    pub fn as_array(&self) -> Option<&[Value]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    /// The elements of an array, or else this value alone.
    pub fn as_list(&self) -> &[Value] {
        self.as_array().unwrap_or(std::slice::from_ref(self))
    }

    /// A field of a document; missing for any other value.
    pub fn get(&self, name: &str) -> Value {
        self.as_doc().map_or(Self::Missing, |doc| doc.get(name))
    }

    /// A count, as the narrower of BSON's integers that holds it.
    pub fn count(count: impl TryInto<i64>) -> Self {
        let count = count.try_into().unwrap_or(i64::MAX);
        i32::try_from(count).map_or(Self::Long(count), Self::Int)
    }

    /// A timestamp for the time `now`, in milliseconds, that differs from all earlier ones.
    pub fn next_timestamp(now: i64) -> Self {
        Self::Timestamp(next_timestamp(now))
    }

    /// A copy that shares no buffer, so that keeping it does not keep its whole document.
    pub fn detached(&self) -> Self {
        match self {
            Self::String(text) => Self::from(&**text),
            Self::Binary(subtype, bytes) => Self::Binary(*subtype, Bytes::copy_from_slice(bytes)),
            Self::Doc(doc) => Self::Doc(Doc::from_trusted(doc.to_vec().into())),
            Self::Array(items) => items.iter().map(Self::detached).collect(),
            other => other.clone(),
        }
    }
}

/// The bits of a timestamp for the time `now`, in milliseconds. They are above those of all earlier ones,
/// unless the clock has been set back since.
pub fn next_timestamp(now: i64) -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    /// In seconds. `now` is when a transaction began, so it may be this old.
    const LONGEST_LAG: u64 = 60;
    let second = now.max(0) as u64 / 1000;
    let next = |last: u64| match last >> 32 > second + LONGEST_LAG {
        true => second << 32 | u64::from((last as u32).wrapping_add(1)),
        false => last.max(second << 32) + 1,
    };
    next(LAST.update(Ordering::Relaxed, Ordering::Relaxed, next))
}

macro_rules! conversions {
    ($($source:ty => $variant:ident,)*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions! {
    bool => Bool,
    i32 => Int,
    i64 => Long,
    f64 => Double,
    &str => String,
    String => String,
    Text => String,
    Doc => Doc,
    Vec<Value> => Array,
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::Array(Arc::new(items.into_iter().map(Into::into).collect()))
    }
}
