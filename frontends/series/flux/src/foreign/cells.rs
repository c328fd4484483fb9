//! Cells and errors, from and to those that pass between the models.

use trefoil_common::{self as rows, Kind, Type, Value};

use crate::error::invalid;
use crate::{Cause, Cell, Result};

/// A type that Flux lacks becomes a string. With `as_float`, any number becomes a float.
pub(super) fn cell(value: Value, as_float: bool) -> Result<Cell> {
    Ok(match value {
        Value::Int(number) if as_float => Cell::Float(number as f64),
        Value::Decimal(text) if as_float => text.parse().ok().into(),
        Value::Null => Cell::Null,
        Value::Bool(flag) => Cell::Bool(flag),
        Value::Int(number) => Cell::Int(number),
        Value::UInt(number) => Cell::UInt(number),
        Value::Float(number) => Cell::Float(number),
        Value::Time(time) => {
            Cell::Time(time.try_into().map_err(|_| {
                invalid!("{} is outside Flux's years, 1677 to 2262", value.to_text())
            })?)
        }
        other => Cell::String(other.to_text()),
    })
}

/// What [`cell`] makes of the values of a column, if that does not depend on them.
pub(super) fn kind(ty: Type, as_float: bool) -> Option<crate::Kind> {
    Some(match ty {
        Type::Int | Type::Decimal | Type::BigInteger if as_float => crate::Kind::Float,
        Type::BigInteger => return None,
        Type::Bool => crate::Kind::Bool,
        Type::Int => crate::Kind::Int,
        Type::Float => crate::Kind::Float,
        Type::Time => crate::Kind::Time,
        Type::Decimal | Type::Other => crate::Kind::String,
    })
}

impl From<Cell> for Value {
    fn from(cell: Cell) -> Self {
        match cell {
            Cell::Null => Self::Null,
            Cell::Bool(flag) => Self::Bool(flag),
            Cell::Int(number) => Self::Int(number),
            Cell::UInt(number) => Self::UInt(number),
            Cell::Float(number) => Self::Float(number),
            Cell::String(text) => Self::Text(text),
            Cell::Time(time) => Self::Time(time.into()),
        }
    }
}

impl From<rows::Error> for Cause {
    fn from(error: rows::Error) -> Self {
        match error {
            rows::Error::Engine(error) => error.into(),
            rows::Error::Refused(Kind::Unsupported, message) => Self::Unsupported(message),
            rows::Error::Refused(Kind::TooLarge, message) => Self::Limit(message),
            rows::Error::Refused(_, message) => Self::Invalid(message),
        }
    }
}
