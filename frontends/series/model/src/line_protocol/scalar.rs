//! Field values and timestamps. Each function consumes what it reads from the front of `rest`.

use crate::time::{MAX_TIME, MIN_TIME};
use crate::{FieldType, Precision};

/// So many decimal digits fit the 53 bits of a float exactly.
const EXACT_DIGITS: usize = 15;
const POWERS_OF_TEN: [f64; EXACT_DIGITS + 1] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// A string, without its quotes and still escaped.
pub(super) fn quoted<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], &'static str> {
    let mut from = 1;
    while let Some(found) = rest.get(from..).and_then(|tail| memchr::memchr2(b'"', b'\\', tail)) {
        let at = from + found;
        if rest[at] == b'"' {
            return Ok(&super::take(rest, at + 1)[1..at]);
        }
        from = at + 2;
    }
    // The string swallows the remaining input. Trying again at each later line would be quadratic.
    *rest = &[];
    Err("unbalanced quotes")
}

/// A number or a boolean, as its type and bits.
#[inline]
pub(super) fn bare(rest: &mut &[u8]) -> Result<(FieldType, u64), &'static str> {
    short_number(rest).map_or_else(|| any_word(rest), Ok)
}

/// The usual case in one pass: an integer or a plain decimal of at most 15 digits. Both the digits
/// and the power of ten are exact floats, so their quotient is correctly rounded.
#[inline]
fn short_number(rest: &mut &[u8]) -> Option<(FieldType, u64)> {
    let negative = rest.first() == Some(&b'-');
    let mut tail = &rest[usize::from(negative)..];
    let mut number = 0;
    let whole_digits = digits(&mut tail, &mut number);
    if !(1..=EXACT_DIGITS).contains(&whole_digits) {
        return None;
    }
    let parsed = if let [b'i', after @ ..] = tail {
        tail = after;
        (FieldType::Integer, if negative { number.wrapping_neg() } else { number })
    } else {
        let mut decimals = 0;
        if let [b'.', after @ ..] = tail {
            tail = after;
            decimals = digits(&mut tail, &mut number);
        }
        if whole_digits + decimals > EXACT_DIGITS {
            return None;
        }
        let magnitude = number as f64 / POWERS_OF_TEN[decimals];
        (FieldType::Float, if negative { -magnitude } else { magnitude }.to_bits())
    };
    tail.first().is_none_or(ends_word).then(|| {
        *rest = tail;
        parsed
    })
}

/// Appends the leading digits to `number`, which wraps past 19 of them, and counts them.
#[inline]
fn digits(rest: &mut &[u8], number: &mut u64) -> usize {
    let before = rest.len();
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        *number = number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        *rest = after;
    }
    before - rest.len()
}

fn ends_word(byte: &u8) -> bool {
    matches!(byte, b',' | b' ' | b'\n' | b'\r')
}

fn any_word(rest: &mut &[u8]) -> Result<(FieldType, u64), &'static str> {
    let length = rest.iter().position(ends_word).unwrap_or(rest.len());
    let word = str::from_utf8(super::take(rest, length)).map_err(|_| "invalid UTF-8")?;
    match word {
        "" => return Err("missing field value"),
        "t" | "T" | "true" | "True" | "TRUE" => return Ok((FieldType::Boolean, 1)),
        "f" | "F" | "false" | "False" | "FALSE" => return Ok((FieldType::Boolean, 0)),
        _ if !word.starts_with(|first: char| first.is_ascii_digit() || "-.".contains(first)) => {
            return Err("invalid boolean; a string needs double quotes");
        }
        _ => {}
    }
    if let Some(integer) = word.strip_suffix('i') {
        let number: i64 = integer.parse().map_err(|_| "invalid or too large integer")?;
        Ok((FieldType::Integer, number as u64))
    } else if let Some(unsigned) = word.strip_suffix('u') {
        Ok((FieldType::Unsigned, unsigned.parse().map_err(|_| "invalid unsigned integer")?))
    } else {
        let number = word.parse().ok().filter(|number: &f64| number.is_finite());
        Ok((FieldType::Float, number.ok_or("invalid number")?.to_bits()))
    }
}

#[inline]
pub(super) fn timestamp(rest: &mut &[u8], precision: Precision) -> Result<i64, &'static str> {
    const OUTSIDE: &str = "time outside range 1677-09-21 to 2262-04-11; check the precision";
    let negative = rest.first() == Some(&b'-');
    *rest = &rest[usize::from(negative)..];
    let mut magnitude = 0;
    match digits(rest, &mut magnitude) {
        0 => return Err("bad timestamp"),
        1..=19 => {}
        _ => return Err(OUTSIDE),
    }
    let unit = if negative { -precision.nanoseconds() } else { precision.nanoseconds() };
    let time = i64::try_from(magnitude).ok().and_then(|magnitude| magnitude.checked_mul(unit));
    time.filter(|time| (MIN_TIME..=MAX_TIME).contains(time)).ok_or(OUTSIDE)
}
