//! What one place in a table can hold.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use trefoil_series::{FieldType, FieldValue};

/// The type of a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Kind {
    /// Not known, because the column has held only nulls.
    Null,
    Bool,
    Int,
    UInt,
    Float,
    String,
    Time,
}

impl Kind {
    pub(crate) fn is_numeric(self) -> bool {
        matches!(self, Self::Int | Self::UInt | Self::Float)
    }

    pub(crate) fn name(self) -> &'static str {
        ["null", "bool", "int", "uint", "float", "string", "time"][self as usize]
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl From<FieldType> for Kind {
    fn from(field_type: FieldType) -> Self {
        match field_type {
            FieldType::Float => Self::Float,
            FieldType::Integer => Self::Int,
            FieldType::Unsigned => Self::UInt,
            FieldType::String => Self::String,
            FieldType::Boolean => Self::Bool,
        }
    }
}

/// One value in a table. Cells have a total order, with null first, so they can be sorted and
/// used as keys.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub enum Cell {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f64),
    String(Arc<str>),
    /// Nanoseconds since 1970-01-01 UTC.
    Time(i64),
}

impl Cell {
    /// The type of the value.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Null => Kind::Null,
            Self::Bool(_) => Kind::Bool,
            Self::Int(_) => Kind::Int,
            Self::UInt(_) => Kind::UInt,
            Self::Float(_) => Kind::Float,
            Self::String(_) => Kind::String,
            Self::Time(_) => Kind::Time,
        }
    }

    /// Whether there is no value.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The value in JSON. A time is RFC 3339 text; a float that is not finite is null.
    pub fn to_json(&self) -> serde_json::Value {
        match *self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(flag) => flag.into(),
            Self::Int(number) => number.into(),
            Self::UInt(number) => number.into(),
            Self::Float(number) => number.into(),
            Self::String(_) | Self::Time(_) => self.to_string().into(),
        }
    }

    pub(crate) fn number(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::UInt(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    pub(crate) fn time(&self) -> Option<i64> {
        if let Self::Time(time) = *self { Some(time) } else { None }
    }

    pub(crate) fn into_field(self) -> Option<FieldValue> {
        Some(match self {
            Self::Null => return None,
            Self::Bool(flag) => flag.into(),
            Self::Int(number) | Self::Time(number) => number.into(),
            Self::UInt(number) => number.into(),
            Self::Float(number) => number.into(),
            Self::String(text) => text.into(),
        })
    }

    /// The bits of anything but a string.
    pub(super) fn word(&self) -> u64 {
        match *self {
            Self::Null | Self::String(_) => 0,
            Self::Bool(flag) => flag.into(),
            Self::Int(number) | Self::Time(number) => number as u64,
            Self::UInt(number) => number,
            Self::Float(number) => number.to_bits(),
        }
    }

    pub(super) fn from_word(kind: Kind, word: u64) -> Self {
        match kind {
            Kind::Null | Kind::String => Self::Null,
            Kind::Bool => Self::Bool(word != 0),
            Kind::Int => Self::Int(word as i64),
            Kind::UInt => Self::UInt(word),
            Kind::Float => Self::Float(f64::from_bits(word)),
            Kind::Time => Self::Time(word as i64),
        }
    }
}

impl Ord for Cell {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(left), Self::Bool(right)) => left.cmp(right),
            (Self::Int(left), Self::Int(right)) | (Self::Time(left), Self::Time(right)) => {
                left.cmp(right)
            }
            (Self::UInt(left), Self::UInt(right)) => left.cmp(right),
            (Self::Float(left), Self::Float(right)) => left.total_cmp(right),
            (Self::String(left), Self::String(right)) if Arc::ptr_eq(left, right) => {
                Ordering::Equal
            }
            (Self::String(left), Self::String(right)) => left.cmp(right),
            _ => self.kind().cmp(&other.kind()),
        }
    }
}

impl PartialOrd for Cell {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cell {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cell {}

impl Hash for Cell {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::String(text) => text.hash(state),
            other => other.word().hash(state),
        }
    }
}

/// As in annotated CSV: null is empty, and a time has no trailing zeros.
impl fmt::Display for Cell {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Bool(flag) => flag.fmt(out),
            Self::Int(number) => out.write_str(itoa::Buffer::new().format(*number)),
            Self::UInt(number) => out.write_str(itoa::Buffer::new().format(*number)),
            Self::Float(f64::INFINITY) => out.write_str("+Inf"),
            Self::Float(f64::NEG_INFINITY) => out.write_str("-Inf"),
            Self::Float(number) => number.fmt(out),
            Self::String(text) => out.write_str(text),
            Self::Time(time) => trefoil_series::time::format_time(*time).fmt(out),
        }
    }
}

impl From<FieldValue> for Cell {
    fn from(value: FieldValue) -> Self {
        match value {
            FieldValue::Float(number) => Self::Float(number),
            FieldValue::Integer(number) => Self::Int(number),
            FieldValue::Unsigned(number) => Self::UInt(number),
            FieldValue::String(text) => Self::String(text),
            FieldValue::Boolean(flag) => Self::Bool(flag),
        }
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<Option<f64>> for Cell {
    fn from(number: Option<f64>) -> Self {
        number.map_or(Self::Null, Self::Float)
    }
}
