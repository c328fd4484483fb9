//! BSON from and to the values that pass between the models.

use bson::oid::ObjectId;
use trefoil_common::{self as rows, Value as Neutral};

use super::encode::Encoder;
use super::{Doc, Text, Value};
use crate::{Result, code, ensure, error};

const UUID_SUBTYPE: u8 = 4;

impl Doc {
    /// A row of another model as a document.
    pub fn from_neutral(row: rows::Row) -> Result<Self> {
        let mut encoder = Encoder::for_fields(row.len());
        for (name, value) in row {
            ensure!(
                !name.contains('\0'),
                code::BAD_VALUE,
                "{name:?} cannot name a field, because it holds a zero byte"
            );
            match value {
                Neutral::Text(text) => encoder.string(&name, &text),
                other => encoder.value(&name, &Value::from_neutral(other)?),
            }
        }
        Ok(encoder.finish())
    }
}

impl Value {
    /// A value of another model. A time is rounded down to its millisecond.
    pub fn from_neutral(value: Neutral) -> Result<Self> {
        let decimal = |text: &str| text.parse().map_or_else(|_| text.into(), Self::Decimal);
        Ok(match value {
            Neutral::Null => Self::Null,
            Neutral::Bool(flag) => flag.into(),
            Neutral::Int(number) => number.into(),
            Neutral::UInt(number) => {
                i64::try_from(number).map_or_else(|_| decimal(&number.to_string()), Self::Long)
            }
            Neutral::Float(number) => number.into(),
            Neutral::Decimal(text) => decimal(&text),
            Neutral::Text(text) => (*text).into(),
            Neutral::Time(_) => Self::Date(
                value.millis().ok_or_else(|| error!(code::OVERFLOW, "a time is out of range"))?,
            ),
            Neutral::Bytes(bytes) => Self::Binary(0, bytes.to_vec().into()),
            Neutral::Uuid(id) => Self::Binary(UUID_SUBTYPE, id.to_vec().into()),
            Neutral::ObjectId(id) => Self::ObjectId(ObjectId::from_bytes(id)),
            Neutral::List(items) => {
                items.into_iter().map(Self::from_neutral).collect::<Result<_>>()?
            }
            Neutral::Record(members) => Doc::from_neutral(members)?.into(),
        })
    }

    /// This value for another model. A type that only BSON has becomes its Extended JSON.
    pub fn to_neutral(&self) -> Result<Neutral> {
        Ok(match self {
            Self::Missing | Self::Null | Self::Undefined => Neutral::Null,
            Self::Bool(flag) => Neutral::Bool(*flag),
            Self::Int(number) => Neutral::Int((*number).into()),
            Self::Long(number) => Neutral::Int(*number),
            Self::Double(number) => Neutral::Float(*number),
            Self::Decimal(number) => Neutral::Decimal(number.to_string().into()),
            Self::String(text) => Neutral::Text((**text).into()),
            Self::Date(millis) => Neutral::at_millis(*millis),
            Self::Binary(subtype, bytes) => match <[u8; 16]>::try_from(&bytes[..]) {
                Ok(id) if *subtype == UUID_SUBTYPE => Neutral::Uuid(id),
                _ => Neutral::Bytes(bytes[..].into()),
            },
            Self::ObjectId(id) => Neutral::ObjectId(id.bytes()),
            Self::Array(items) => {
                Neutral::List(items.iter().map(Self::to_neutral).collect::<Result<_>>()?)
            }
            Self::Doc(doc) => {
                let member =
                    |(name, value): (Text, Self)| Ok(((*name).into(), value.to_neutral()?));
                Neutral::Record(doc.iter().map(member).collect::<Result<_>>()?)
            }
            _ => Neutral::Text(self.to_json()?.to_string().into()),
        })
    }
}
