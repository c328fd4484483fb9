//! Cassandra's order for each type, as a byte string that sorts the same way.
//!
//! Values that Cassandra treats as equal get the same bytes: `1.0` and `1.00`, or a tuple with and without trailing
//! nulls. The latter is what lets `ALTER TYPE` add a field to a type that keys already use. The empty value of any
//! type encodes as nothing, and so comes first.

use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};

use super::{Decimal, Value, as_f64, as_i64, composite};
use crate::Type;

const NULL_PART: u8 = 1;
const PRESENT_PART: u8 = 2;
const SIGN_BIT: u64 = 1 << 63;

/// Compares two values of one type.
pub fn compare(ty: &Type, left: &Value, right: &Value) -> Ordering {
    if left == right || left.is_empty() || right.is_empty() || sorts_as_bytes(ty) {
        left.cmp(right)
    } else if sorts_as_integer(ty) {
        as_i64(left).cmp(&as_i64(right))
    } else if matches!(ty, Type::Float | Type::Double) {
        float_rank(left).cmp(&float_rank(right))
    } else {
        encode(ty, left).cmp(&encode(ty, right))
    }
}

/// Whether the order is that of signed integers of at most 64 bits.
pub(crate) fn sorts_as_integer(ty: &Type) -> bool {
    matches!(
        ty,
        Type::TinyInt
            | Type::SmallInt
            | Type::Int
            | Type::BigInt
            | Type::Counter
            | Type::Timestamp
            | Type::Time
    )
}

fn sorts_as_bytes(ty: &Type) -> bool {
    matches!(ty, Type::Ascii | Type::Text | Type::Blob | Type::Inet | Type::Date | Type::Duration)
}

/// The bytes whose plain order is the order of the values.
pub fn encode(ty: &Type, value: &Value) -> Value {
    if value.is_empty() || sorts_as_bytes(ty) {
        return value.clone();
    }
    let word = |rank: u64| rank.to_be_bytes().to_vec();
    Value::from(match ty {
        _ if sorts_as_integer(ty) => word(as_i64(value) as u64 ^ SIGN_BIT),
        Type::Boolean => vec![u8::from(value[0] != 0)],
        Type::Float | Type::Double => word(float_rank(value)),
        Type::Uuid | Type::TimeUuid if value.len() == 16 => encode_uuid(ty, value),
        Type::VarInt => encode_varint(value),
        Type::Decimal => encode_decimal(&Decimal::decode(value)),
        _ => encode_parts(ty, value),
    })
}

/// The value behind [`encode`]'s bytes, for types whose encoding loses nothing.
pub(crate) fn decode(ty: &Type, encoded: Value) -> Option<Value> {
    if encoded.is_empty() || sorts_as_bytes(ty) {
        return Some(encoded);
    }
    if !matches!(ty, Type::Uuid | Type::TimeUuid) || encoded.len() != 16 {
        return None;
    }
    let (high, low) = (as_i64(&encoded[..8]) as u64, as_i64(&encoded[8..]) as u64);
    let high = match high >> 60 {
        1 => (high << 32) | ((high >> 16) & 0xffff_0000) | (high >> 48),
        version => ((high << 4) & !0xffff) | (version << 12) | (high & 0xfff),
    };
    Some([high.to_be_bytes(), (low ^ clock_mask(ty)).to_be_bytes()].concat().into())
}

/// Whether [`decode`] undoes [`encode`] for this type.
pub(crate) fn is_reversible(ty: &Type) -> bool {
    sorts_as_bytes(ty) || matches!(ty, Type::Uuid | Type::TimeUuid)
}

/// Java's order: negative zero below zero, and every NaN last.
fn float_rank(value: &[u8]) -> u64 {
    let number = as_f64(value);
    match number.to_bits() {
        _ if number.is_nan() => u64::MAX,
        bits if bits & SIGN_BIT == 0 => bits | SIGN_BIT,
        bits => !bits,
    }
}

/// A `timeuuid` compares its last eight bytes as signed; a `uuid` as unsigned.
fn clock_mask(ty: &Type) -> u64 {
    if *ty == Type::TimeUuid { 0x8080_8080_8080_8080 } else { 0 }
}

/// The version leads; version 1 then sorts by its time.
fn encode_uuid(ty: &Type, value: &[u8]) -> Vec<u8> {
    let (high, low) = (as_i64(&value[..8]) as u64, as_i64(&value[8..]) as u64);
    let high = match (high >> 12) & 0xf {
        1 => (high << 48) | ((high << 16) & 0xffff_0000_0000) | (high >> 32),
        version => (version << 60) | ((high & !0xffff) >> 4) | (high & 0xfff),
    };
    [high.to_be_bytes(), (low ^ clock_mask(ty)).to_be_bytes()].concat()
}

/// The signed length, then the shortest two's-complement form.
fn encode_varint(value: &[u8]) -> Vec<u8> {
    let number = BigInt::from_signed_bytes_be(value);
    let digits = number.to_signed_bytes_be();
    let length =
        if number.sign() == Sign::Minus { -(digits.len() as i32) } else { digits.len() as i32 };
    [&(length as u32 ^ (1 << 31)).to_be_bytes()[..], &digits].concat()
}

/// The sign, then the power of ten and the significant digits, both inverted for negative numbers.
fn encode_decimal(number: &Decimal) -> Vec<u8> {
    if number.unscaled.sign() == Sign::NoSign {
        return vec![0x80];
    }
    let digits = number.unscaled.magnitude().to_string();
    let power = digits.len() as i64 - i64::from(number.scale);
    let mut out = vec![0xff];
    out.extend((power as u64 ^ SIGN_BIT).to_be_bytes());
    out.extend(digits.trim_end_matches('0').bytes());
    out.push(1);
    if number.unscaled.sign() == Sign::Minus {
        out.iter_mut().for_each(|byte| *byte = !*byte);
    }
    out
}

fn encode_parts(ty: &Type, value: &Value) -> Vec<u8> {
    let Ok(mut parts) = composite::parts(ty, value) else { return value.to_vec() };
    while parts.pop_if(|part| part.is_none()).is_some() {}
    // The leading byte keeps an empty collection apart from the empty value.
    let mut out = vec![PRESENT_PART];
    for (position, part) in parts.iter().enumerate() {
        let Some((part, part_type)) = part.as_ref().zip(ty.part(position)) else {
            out.push(NULL_PART);
            continue;
        };
        out.push(PRESENT_PART);
        for &byte in encode(part_type, part).iter() {
            out.push(byte);
            out.extend((byte == 0).then_some(0xff));
        }
        out.push(0);
    }
    out
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::value;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn varints_sort_like_numbers(left: i128, right: i128, shift in 0..127_u32) {
            let (left, right) = (left >> shift, right >> shift);
            let key = |number: i128| encode(&Type::VarInt, &number.to_be_bytes().to_vec().into());
            prop_assert_eq!(key(left).cmp(&key(right)), left.cmp(&right));
        }

        #[test]
        fn decimals_sort_like_numbers(left in (-200..200_i64, -3..3), right in (-200..200_i64, -3..3)) {
            let key = |(digits, scale): (i64, i32)| {
                encode(&Type::Decimal, &Decimal { unscaled: digits.into(), scale }.encode())
            };
            let exact = |(digits, scale): (i64, i32)| digits * 10_i64.pow((3 - scale) as u32);
            prop_assert_eq!(key(left).cmp(&key(right)), exact(left).cmp(&exact(right)));
        }

        #[test]
        fn nested_lists_sort_part_by_part(
            lists in prop::collection::vec(prop::collection::vec(prop::collection::vec(0..3_u8, 0..3), 0..3), 2)
        ) {
            let ty = Type::list(Type::Blob);
            let key = |list: &[Vec<u8>]| {
                let items: Vec<Value> = list.iter().cloned().map(Value::from).collect();
                encode(&ty, &composite::collection(&ty, &items))
            };
            prop_assert_eq!(key(&lists[0]).cmp(&key(&lists[1])), lists[0].cmp(&lists[1]));
        }

        #[test]
        fn uuids_decode_again(bits: u128) {
            let id = value::uuid(uuid::Uuid::from_u128(bits));
            for ty in [Type::Uuid, Type::TimeUuid] {
                prop_assert_eq!(decode(&ty, encode(&ty, &id)), Some(id.clone()));
            }
        }
    }
}
