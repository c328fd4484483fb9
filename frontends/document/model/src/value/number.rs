//! BSON's four kinds of number: how they convert and compare.

use std::cmp::Ordering;

use super::{Decimal, Value};

/// 2^63, the first double past the 64-bit integers.
pub(crate) const LONG_LIMIT: f64 = 9_223_372_036_854_775_808.0;

impl Value {
    /// Whether this is an int, long, double or decimal.
    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Long(_) | Self::Double(_) | Self::Decimal(_))
    }

    /// Whether this is a double or decimal NaN.
    pub fn is_nan(&self) -> bool {
        match self {
            Self::Double(number) => number.is_nan(),
            Self::Decimal(number) => Decimal::from(*number).is_nan(),
            _ => false,
        }
    }

    /// Whether this is a zero of any kind and sign.
    pub fn is_zero(&self) -> bool {
        match self {
            Self::Decimal(number) => Decimal::from(*number).is_zero(),
            other => other.as_f64() == Some(0.0),
        }
    }

    /// An int or a long.
    pub fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::Int(number) => Some(number.into()),
            Self::Long(number) => Some(number),
            _ => None,
        }
    }

    /// Any number, as the nearest double.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Double(number) => Some(number),
            Self::Decimal(number) => Some(Decimal::from(number).to_f64()),
            _ => self.as_integer().map(|number| number as f64),
        }
    }

    /// The whole part of any number, if it fits 64 bits.
    pub fn truncated(&self) -> Option<i64> {
        match *self {
            Self::Double(number) => {
                (-LONG_LIMIT..LONG_LIMIT).contains(&number).then_some(number as i64)
            }
            Self::Decimal(number) => Decimal::from(number).to_i64(),
            _ => self.as_integer(),
        }
    }

    /// Any number that is exactly a 64-bit integer.
    pub fn as_whole(&self) -> Option<i64> {
        self.truncated().filter(|&whole| compare(self, &Self::Long(whole)).is_eq())
    }

    /// Any number that is exactly a 32-bit integer.
    pub fn as_i32(&self) -> Option<i32> {
        self.as_whole()?.try_into().ok()
    }

    /// Any number as it enters decimal arithmetic.
    pub fn as_decimal(&self) -> Option<Decimal> {
        match *self {
            Self::Decimal(number) => Some(number.into()),
            Self::Double(number) => Some(Decimal::from_f64(number)),
            _ => self.as_integer().map(|number| i128::from(number).into()),
        }
    }
}

/// Orders two numbers exactly, with NaN below all others.
pub fn compare(left: &Value, right: &Value) -> Ordering {
    let precise = |value: &Value| match value {
        Value::Double(number) => Some(Decimal::from_f64_precise(*number)),
        other => other.as_decimal(),
    };
    let order = match (left, right) {
        (Value::Double(left), Value::Double(right)) => left.partial_cmp(right),
        (Value::Decimal(_), _) | (_, Value::Decimal(_)) => {
            precise(left).partial_cmp(&precise(right))
        }
        (Value::Double(double), _) => compare_mixed(*double, right),
        (_, Value::Double(double)) => compare_mixed(*double, left).map(Ordering::reverse),
        _ => Some(left.as_integer().cmp(&right.as_integer())),
    };
    order.unwrap_or_else(|| right.is_nan().cmp(&left.is_nan()))
}

fn compare_mixed(double: f64, integer: &Value) -> Option<Ordering> {
    let integer = integer.as_integer()?;
    // Rounding the integer may make a tie that its low bits then settle.
    Some(double.partial_cmp(&(integer as f64))?.then((double as i128).cmp(&integer.into())))
}
