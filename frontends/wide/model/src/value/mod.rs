//! Values, held in the byte form of Cassandra's native protocol.
//!
//! A value carries no type: its column supplies that. Keeping the wire form means that a cell travels from a request
//! to the store and back without being converted, and that ties between equal timestamps break on the same bytes as
//! in Cassandra. Only functions, JSON and serde look inside.

mod check;
pub mod composite;
mod decimal;
mod deserialize;
mod duration;
pub mod json;
pub mod order;
mod serialize;
pub mod temporal;
pub mod text;
pub(crate) mod vint;
mod zone;

pub use check::checked;
pub use decimal::{Decimal, Rounding};
pub use deserialize::{from_row, from_value};
pub use duration::Duration;
pub use serialize::Input;

use crate::Type;

/// The bytes of one non-null value. Any type also admits the empty value, which is not null.
pub type Value = bytes::Bytes;

/// An `int`.
pub fn int(number: i32) -> Value {
    Value::copy_from_slice(&number.to_be_bytes())
}

/// A `bigint`, `counter`, `timestamp` or `time`.
pub fn bigint(number: i64) -> Value {
    Value::copy_from_slice(&number.to_be_bytes())
}

/// A `float`.
pub fn float(number: f32) -> Value {
    Value::copy_from_slice(&number.to_be_bytes())
}

/// A `double`.
pub fn double(number: f64) -> Value {
    Value::copy_from_slice(&number.to_be_bytes())
}

/// A `boolean`.
pub fn boolean(truth: bool) -> Value {
    Value::from_static(if truth { &[1] } else { &[0] })
}

/// A `text`.
pub fn text(text: &str) -> Value {
    Value::copy_from_slice(text.as_bytes())
}

/// A `uuid` or `timeuuid`.
pub fn uuid(id: uuid::Uuid) -> Value {
    Value::copy_from_slice(id.as_bytes())
}

/// A value of a fixed-width integer type, keeping the low bits of `number`.
pub fn wrapped(ty: &Type, number: i64) -> Value {
    Value::copy_from_slice(&number.to_be_bytes()[8 - ty.width().unwrap_or(8).min(8)..])
}

/// Reads any two's-complement integer, keeping its low 64 bits.
pub fn as_i64(bytes: &[u8]) -> i64 {
    let sign = bytes.first().map_or(0, |&first| i64::from(first as i8 >> 7));
    bytes.iter().fold(sign, |number, &byte| (number << 8) | i64::from(byte))
}

/// Reads a `float` or a `double`.
pub fn as_f64(bytes: &[u8]) -> f64 {
    let bits = as_i64(bytes);
    if bytes.len() == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) }
}
