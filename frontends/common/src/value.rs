//! The values that pass between the models.

use std::sync::Arc;

use serde_json::Value as Json;

/// Nanoseconds in a millisecond.
pub const MILLISECOND: i128 = 1_000_000;

/// The name of a column.
pub type Name = Arc<str>;

/// Named values, in order.
pub type Row = Vec<(Name, Value)>;

/// What the values of a column are, where they are not null.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "most are named for a kind of value")]
pub enum Type {
    Bool,
    Int,
    Float,
    Decimal,
    /// An `Int` where it fits, and otherwise a `Decimal`.
    BigInteger,
    Time,
    /// Texts, bytes, ids, lists or records.
    Other,
}

/// A value of any model.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f64),
    /// An exact number of any size, as it is written.
    Decimal(Arc<str>),
    Text(Arc<str>),
    /// Nanoseconds since 1970. Documents and tables have times that 64 bits of those cannot hold.
    Time(i128),
    Bytes(Arc<[u8]>),
    Uuid([u8; 16]),
    ObjectId([u8; 12]),
    List(Vec<Value>),
    Record(Row),
}

impl Value {
    /// The time so many milliseconds after the start of 1970.
    pub fn at_millis(millis: i64) -> Self {
        Self::Time(i128::from(millis) * MILLISECOND)
    }

    /// The millisecond that a time lies in.
    pub fn millis(&self) -> Option<i64> {
        let Self::Time(time) = self else { return None };
        time.div_euclid(MILLISECOND).try_into().ok()
    }

    /// The UUID that is spelled so.
    pub fn parse_uuid(text: &str) -> Option<[u8; 16]> {
        hex::decode(text.replace('-', "")).ok()?.try_into().ok()
    }

    /// What messages call its type.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::UInt(_) => "an integer",
            Self::Float(_) => "a double",
            Self::Decimal(_) => "a decimal",
            Self::Text(_) => "a string",
            Self::Time(_) => "a date",
            Self::Bytes(_) => "binary data",
            Self::Uuid(_) => "a UUID",
            Self::ObjectId(_) => "an ObjectId",
            Self::List(_) => "an array",
            Self::Record(_) => "an object",
        }
    }

    /// How a model that lacks its type sees it. A list or a record is JSON.
    pub fn to_text(&self) -> Arc<str> {
        match self {
            Self::Text(text) | Self::Decimal(text) => text.clone(),
            Self::Time(time) => jiff::Timestamp::from_nanosecond(*time)
                .map_or_else(|_| time.to_string(), |instant| instant.to_string())
                .into(),
            Self::Bytes(bytes) => format!("0x{}", hex::encode(bytes)).into(),
            Self::Uuid(id) => {
                [0..4, 4..6, 6..8, 8..10, 10..16].map(|it| hex::encode(&id[it])).join("-").into()
            }
            Self::ObjectId(id) => hex::encode(id).into(),
            _ => self.to_json().to_string().into(),
        }
    }

    /// The nearest value in JSON.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Int(number) => (*number).into(),
            Self::UInt(number) => (*number).into(),
            Self::Float(number) => (*number).into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Record(members) => {
                members.iter().map(|(name, value)| (name.to_string(), value.to_json())).collect()
            }
            _ => (*self.to_text()).into(),
        }
    }
}
