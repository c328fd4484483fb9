//! The five types of field.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::encoding::Damaged;

/// The type of a field. The first write fixes it for the whole measurement.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum FieldType {
    /// A finite 64-bit float.
    Float = 0,
    /// A signed 64-bit integer.
    Integer = 1,
    /// An unsigned 64-bit integer.
    Unsigned = 2,
    /// UTF-8 text.
    String = 3,
    /// True or false.
    Boolean = 4,
}

impl FieldType {
    /// InfluxDB's name for the type.
    pub fn name(self) -> &'static str {
        match self {
            Self::Float => "float",
            Self::Integer => "integer",
            Self::Unsigned => "unsigned",
            Self::String => "string",
            Self::Boolean => "boolean",
        }
    }

    /// Whether values can be added up.
    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Float | Self::Integer | Self::Unsigned)
    }

    pub(crate) fn from_tag(tag: u8) -> Result<Self, Damaged> {
        let all = [Self::Float, Self::Integer, Self::Unsigned, Self::String, Self::Boolean];
        all.get(usize::from(tag)).copied().ok_or(Damaged("unknown field type"))
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// The value of one field at one time.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub enum FieldValue {
    /// A finite 64-bit float.
    Float(f64),
    /// A signed 64-bit integer.
    Integer(i64),
    /// An unsigned 64-bit integer.
    Unsigned(u64),
    /// UTF-8 text.
    String(Arc<str>),
    /// True or false.
    Boolean(bool),
}

impl FieldValue {
    /// The type of this value.
    pub fn field_type(&self) -> FieldType {
        match self {
            Self::Float(_) => FieldType::Float,
            Self::Integer(_) => FieldType::Integer,
            Self::Unsigned(_) => FieldType::Unsigned,
            Self::String(_) => FieldType::String,
            Self::Boolean(_) => FieldType::Boolean,
        }
    }

    /// The value as a float, if it is a number.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Float(number) => Some(number),
            Self::Integer(number) => Some(number as f64),
            Self::Unsigned(number) => Some(number as f64),
            Self::String(_) | Self::Boolean(_) => None,
        }
    }
}

macro_rules! convert {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for FieldValue {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
convert!(f64 => Float, f32 => Float, i64 => Integer, i32 => Integer, u64 => Unsigned);
convert!(bool => Boolean, &str => String, String => String, Arc<str> => String);
