//! Checking bytes that came from outside.

use super::decimal::MAX_NUMBER_BYTES;
use super::{Duration, Value, as_i64, composite, temporal};
use crate::{Result, Type, require};

/// Verifies that `value` belongs to `ty`, and returns it with its sets and maps in order.
pub fn checked(ty: &Type, value: Value) -> Result<Value> {
    if value.is_empty() {
        // For compatibility with its oldest clients, Cassandra lets its older types be empty.
        let is_newer =
            matches!(ty, Type::TinyInt | Type::SmallInt | Type::Date | Type::Time | Type::Duration);
        require!(
            !is_newer && !ty.is_collection() && !matches!(ty, Type::Vector(..)),
            "a {ty} cannot be empty"
        );
        return Ok(value);
    }
    if !ty.is_native() {
        let mut parts = composite::parts(ty, &value)?;
        for (position, part) in parts.iter_mut().enumerate() {
            if let Some(part_type) = ty.part(position) {
                *part = part.take().map(|part| checked(part_type, part)).transpose()?;
            }
        }
        return composite::assemble(ty, parts);
    }
    if let Some(width) = ty.width() {
        require!(value.len() == width, "a {ty} takes {width} bytes, not {}", value.len());
    }
    require!(
        !ty.is_number() || value.len() <= MAX_NUMBER_BYTES,
        "a {ty} may take at most {MAX_NUMBER_BYTES} bytes"
    );
    let is_valid = match ty {
        Type::Ascii => value.is_ascii(),
        Type::Text => std::str::from_utf8(&value).is_ok(),
        Type::Decimal => value.len() > 4,
        Type::Inet => matches!(value.len(), 4 | 16),
        Type::TimeUuid => value[6] >> 4 == 1,
        Type::Time => (0..temporal::NANOS_PER_DAY).contains(&as_i64(&value)),
        Type::Duration => Duration::decode(&value).is_ok(),
        _ => true,
    };
    require!(is_valid, "the value is not a valid {ty}");
    Ok(value)
}
