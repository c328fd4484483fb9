//! Values as bytes that sort like the values. Equal values, such as 1 and 1.0, get equal bytes.
//!
//! A key starts with its value's [`Rank`], and no key is a prefix of another, so keys can be
//! joined, and inverted to sort backwards. Indexes, sorts, groups and sets all use them.
//!
//! The hard part is numbers, whose four kinds interleave. A number is written as ever finer
//! approximations from below, and stops at the first that is exact:
//!
//! ```text
//! 7       [integer 7] EXACT
//! 7.5     [integer 7] MORE [double 7.5]    EXACT
//! 7.6m    [integer 7] MORE [double 7.599…] MORE [decimal exponent, coefficient]
//! ```
//!
//! An integer takes only the bytes it needs; its first byte says how many.

use std::ops::Range;

use dec::Rounding;

use super::{Decimal, Rank, Value};
use crate::Collation;

const END_OF_LIST: u8 = 1;
const EXACT: u8 = 1;
const MORE: u8 = 2;

const NAN: u8 = Rank::Number as u8;
const BELOW_INTEGERS: u8 = NAN + 1;
const LOWEST_INTEGER: u8 = NAN + 2;
/// Less the number of bytes that follow.
const NEGATIVE: u8 = NAN + 10;
/// Plus the number of bytes that follow.
const POSITIVE: u8 = NAN + 11;
const ABOVE_INTEGERS: u8 = NAN + 20;

/// The key of a value.
pub fn encode(value: &Value, collation: &Collation) -> Vec<u8> {
    let mut key = Vec::with_capacity(24);
    append(value, collation, &mut key);
    key
}

/// The keys of all values of one rank. NaN is not among the numbers: no range query finds it.
pub fn of_rank(rank: Rank) -> Range<Vec<u8>> {
    match rank {
        Rank::Number => vec![BELOW_INTEGERS]..vec![ABOVE_INTEGERS + 1],
        other => vec![other as u8]..vec![other as u8 + 1],
    }
}

/// The keys of all strings that start with `prefix`, under the simple collation.
pub fn of_prefix(prefix: &str) -> Range<Vec<u8>> {
    let mut start = encode(&prefix.into(), &Collation::SIMPLE);
    start.pop();
    // No byte of UTF-8 is 0xff.
    let end = [&start[..], &[0xff]].concat();
    start..end
}

/// Appends the key of a value.
pub fn append(value: &Value, collation: &Collation, key: &mut Vec<u8>) {
    if value.is_number() {
        return append_number(value, key);
    }
    key.push(value.rank() as u8);
    match value {
        Value::String(text) | Value::Symbol(text) => append_bytes(&collation.sort_key(text), key),
        Value::Doc(doc) => {
            for (name, value) in doc.iter() {
                key.push(value.rank() as u8);
                append_bytes(name.as_bytes(), key);
                append(&value, collation, key);
            }
            key.push(END_OF_LIST);
        }
        Value::Array(items) => {
            items.iter().for_each(|item| append(item, collation, key));
            key.push(END_OF_LIST);
        }
        Value::Binary(subtype, bytes) => {
            append_integer(bytes.len() as i64, key);
            key.push(*subtype);
            key.extend_from_slice(bytes);
        }
        Value::ObjectId(id) => key.extend_from_slice(&id.bytes()),
        Value::Bool(flag) => key.push(1 + u8::from(*flag)),
        Value::Date(millis) => append_integer(*millis, key),
        Value::Timestamp(bits) => key.extend_from_slice(&bits.to_be_bytes()),
        Value::Regex(regex) => {
            append_bytes(regex.0.as_bytes(), key);
            append_bytes(regex.1.as_bytes(), key);
        }
        Value::Code(text) => append_bytes(text.as_bytes(), key),
        Value::DbPointer(bytes) | Value::CodeWithScope(bytes) => append_bytes(bytes, key),
        _ => {}
    }
}

/// Zero ends the run, so 0 and 1 inside it become `1 1` and `1 2`.
pub(super) fn append_bytes(bytes: &[u8], key: &mut Vec<u8>) {
    for run in bytes.split_inclusive(|&byte| byte <= 1) {
        match run.split_last() {
            Some((&last, before)) if last <= 1 => key.extend(before.iter().chain(&[1, last + 1])),
            _ => key.extend_from_slice(run),
        }
    }
    key.push(0);
}

fn append_integer(number: i64, key: &mut Vec<u8>) {
    let magnitude = if number < 0 { !number } else { number };
    let width = 8 - (magnitude.leading_zeros() / 8) as u8;
    key.push(if number < 0 { NEGATIVE - width } else { POSITIVE + width });
    key.extend_from_slice(&number.to_be_bytes()[8 - usize::from(width)..]);
}

fn append_number(number: &Value, key: &mut Vec<u8>) {
    if let Some(whole) = number.as_integer().or_else(|| number.as_whole()) {
        append_integer(whole, key);
        return key.push(EXACT);
    }
    let Some(mut double) = number.as_f64().filter(|double| !double.is_nan()) else {
        return key.push(NAN);
    };
    let decimal =
        if let Value::Decimal(stored) = number { Some(Decimal::from(*stored)) } else { None };
    let floor = match decimal {
        Some(decimal) => decimal.round(0, Rounding::Floor).to_i64(),
        None => Value::Double(double.floor()).truncated(),
    };
    match floor {
        Some(floor) => append_integer(floor, key),
        None => key.push(if double < 0.0 { BELOW_INTEGERS } else { ABOVE_INTEGERS }),
    }
    key.push(MORE);

    if decimal.is_some_and(|decimal| decimal < Decimal::from_f64_precise(double)) {
        double = double.next_down();
    }
    let bits = double.to_bits();
    key.extend_from_slice(&(if double < 0.0 { !bits } else { bits | 1 << 63 }).to_be_bytes());
    let Some(decimal) = decimal.filter(|&decimal| decimal != Decimal::from_f64_precise(double))
    else {
        return key.push(EXACT);
    };
    key.push(MORE);

    let (exponent, coefficient) = decimal.normalized();
    let magnitude = ((exponent + 8192) as u128) << 113 | coefficient;
    key.extend_from_slice(&(if double < 0.0 { !magnitude } else { magnitude }).to_be_bytes());
}

/// Reads back the key of a plain value under the simple collation; anything else gives `None`. Numbers come
/// back by value, not by type, and a decimal may be rounded.
pub fn decode_scalar(key: &[u8]) -> Option<Value> {
    let (&tag, body) = key.split_first()?;
    let is = |rank: Rank| tag == rank as u8;
    Some(match tag {
        BELOW_INTEGERS | ABOVE_INTEGERS => decode_double(body)?,
        LOWEST_INTEGER..ABOVE_INTEGERS => match decode_integer(key)? {
            (whole, [EXACT]) => Value::Long(whole),
            (_, rest) => decode_double(rest)?,
        },
        _ if is(Rank::Null) => Value::Null,
        _ if is(Rank::String) => decode_text(body.strip_suffix(&[0])?)?,
        _ if is(Rank::Binary) => {
            let (&subtype, bytes) = decode_integer(body)?.1.split_first()?;
            Value::Binary(subtype, bytes.to_vec().into())
        }
        _ if is(Rank::Timestamp) => Value::Timestamp(u64::from_be_bytes(*body.first_chunk()?)),
        _ if is(Rank::ObjectId) => Value::ObjectId((*body.first_chunk::<12>()?).into()),
        _ if is(Rank::Bool) => Value::Bool(body == [2]),
        _ if is(Rank::Date) => Value::Date(decode_integer(body)?.0),
        _ => return None,
    })
}

/// Reads `MORE [double]`.
fn decode_double(rest: &[u8]) -> Option<Value> {
    let bits = u64::from_be_bytes(*rest.get(1..)?.first_chunk()?);
    Some(Value::Double(f64::from_bits(if bits >> 63 == 1 { bits ^ 1 << 63 } else { !bits })))
}

/// Undoes [`append_bytes`].
fn decode_text(escaped: &[u8]) -> Option<Value> {
    if !escaped.contains(&1) {
        return str::from_utf8(escaped).ok().map(Value::from);
    }
    let (mut rest, mut bytes) = (escaped.iter(), Vec::with_capacity(escaped.len()));
    while let Some(&byte) = rest.next() {
        bytes.push(if byte == 1 { rest.next()?.checked_sub(1)? } else { byte });
    }
    String::from_utf8(bytes).ok().map(Value::from)
}

fn decode_integer(key: &[u8]) -> Option<(i64, &[u8])> {
    let (&tag, body) = key.split_first()?;
    let (width, fill) = if tag < POSITIVE { (NEGATIVE - tag, -1) } else { (tag - POSITIVE, 0) };
    let (bytes, rest) = body.split_at_checked(usize::from(width)).filter(|_| width <= 8)?;
    Some((bytes.iter().fold(fill, |number: i64, &byte| number << 8 | i64::from(byte)), rest))
}
