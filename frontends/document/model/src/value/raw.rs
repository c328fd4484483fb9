//! Reading encoded BSON in place.
//!
//! A document is `length, elements, 0` and an element is `type, name, 0, body`. Every body's size
//! follows from its type and first bytes, so finding a field is a series of jumps. The `bson`
//! crate's reader rechecks each name it passes; here bytes are checked once, on the way in.

use std::sync::Arc;

use bytes::Bytes;

use super::{Doc, MAX_DEPTH, MAX_DOCUMENT_BYTES, Text, Value};
use crate::{Result, code, ensure, error};

pub(super) struct Element<'a> {
    pub(super) kind: u8,
    pub(super) name: &'a [u8],
    pub(super) body: &'a [u8],
}

/// The elements of one document. Stops at the end or at the first malformed one.
pub(super) struct Elements<'a>(&'a [u8]);

impl<'a> Elements<'a> {
    #[inline]
    pub(super) fn new(document: &'a [u8]) -> Self {
        Self(document.get(4..).unwrap_or_default())
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        let (&kind, rest) = self.0.split_first()?;
        let (name, rest) = c_string(rest)?;
        let (body, rest) = rest.split_at_checked(body_size(kind, rest)?)?;
        self.0 = rest;
        Some(Element { kind, name, body })
    }
}

/// The size of a body of this type, if they all have the same.
#[inline]
pub(super) fn fixed_size(kind: u8) -> Option<usize> {
    match kind {
        6 | 10 | 127 | 255 => Some(0),
        8 => Some(1),
        16 => Some(4),
        1 | 9 | 17 | 18 => Some(8),
        7 => Some(12),
        19 => Some(16),
        _ => None,
    }
}

/// The size of the body with which `bytes` begin.
#[inline(always)]
pub(super) fn body_size(kind: u8, bytes: &[u8]) -> Option<usize> {
    Some(match kind {
        2 | 13 | 14 => length(bytes)? + 4,
        3 | 4 | 15 => length(bytes)?,
        5 => length(bytes)? + 5,
        12 => length(bytes)? + 16,
        11 => regex_size(bytes)?,
        _ => fixed_size(kind)?,
    })
}

#[cold]
fn regex_size(bytes: &[u8]) -> Option<usize> {
    Some(bytes.len() - c_string(c_string(bytes)?.1)?.1.len())
}

/// Names are short, and a call to `memcmp` would cost more than comparing them.
#[inline]
pub(super) fn is_same_name(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(left, right)| left == right)
}

#[inline]
fn length(bytes: &[u8]) -> Option<usize> {
    usize::try_from(i32::from_le_bytes(*bytes.first_chunk()?)).ok()
}

#[inline]
fn c_string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = first_zero(bytes)?;
    Some((&bytes[..end], &bytes[end + 1..]))
}

/// Looks at eight bytes at a time. Subtracting 1 from each sets the high bit of the first that is zero.
#[inline]
fn first_zero(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (words, tail) = bytes.as_chunks();
    for (number, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        let zeros = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if zeros != 0 {
            return Some(8 * number + zeros.trailing_zeros() as usize / 8);
        }
    }
    Some(8 * words.len() + tail.iter().position(|&byte| byte == 0)?)
}

/// The text of a string body: a length, the bytes and a zero.
#[inline]
pub(super) fn string_bytes(body: &[u8]) -> Option<&[u8]> {
    body.get(4..)?.strip_suffix(&[0])
}

pub(super) fn text(buffer: &Bytes, part: &[u8]) -> Option<Text> {
    Text::try_from(buffer.slice_ref(part)).ok()
}

impl Element<'_> {
    /// Decodes this element of `buffer`, sharing the buffer where it can.
    pub(super) fn value(&self, buffer: &Bytes) -> Value {
        self.decode(buffer).unwrap_or(Value::Null)
    }

    fn decode(&self, buffer: &Bytes) -> Option<Value> {
        let body = self.body;
        let string = || text(buffer, string_bytes(body)?);
        Some(match self.kind {
            1 => Value::Double(f64::from_le_bytes(*body.first_chunk()?)),
            2 => Value::String(string()?),
            3 => Value::Doc(Doc::from_trusted(buffer.slice_ref(body))),
            4 => Elements::new(body).map(|element| element.value(buffer)).collect(),
            5 => Value::Binary(*body.get(4)?, buffer.slice_ref(body.get(5..)?)),
            6 => Value::Undefined,
            7 => Value::ObjectId(bson::oid::ObjectId::from_bytes(*body.first_chunk()?)),
            8 => Value::Bool(body != [0]),
            9 => Value::Date(i64::from_le_bytes(*body.first_chunk()?)),
            11 => {
                let (pattern, rest) = c_string(body)?;
                Value::Regex(Arc::new((text(buffer, pattern)?, text(buffer, c_string(rest)?.0)?)))
            }
            12 => Value::DbPointer(buffer.slice_ref(body)),
            13 => Value::Code(string()?),
            14 => Value::Symbol(string()?),
            15 => Value::CodeWithScope(buffer.slice_ref(body)),
            16 => Value::Int(i32::from_le_bytes(*body.first_chunk()?)),
            17 => Value::Timestamp(u64::from_le_bytes(*body.first_chunk()?)),
            18 => Value::Long(i64::from_le_bytes(*body.first_chunk()?)),
            19 => Value::Decimal(bson::Decimal128::from_bytes(*body.first_chunk()?)),
            127 => Value::MaxKey,
            255 => Value::MinKey,
            _ => Value::Null,
        })
    }
}

/// `document` with another value in one field, unless it lacks the field or would grow too large.
pub(super) fn splice(document: &[u8], name: &str, value: &Value) -> Option<Vec<u8>> {
    let mut elements = Elements::new(document);
    let old = elements.find(|element| element.name == name.as_bytes())?;
    let (before, after) = document.split_at(document.len() - elements.0.len());
    let before = &before[..before.len() - old.body.len()];
    let size = before.len() + value.size() + after.len();
    (size <= MAX_DOCUMENT_BYTES).then(|| {
        let mut out = Vec::with_capacity(size);
        out.extend_from_slice(&(size as u32).to_le_bytes());
        out.extend_from_slice(&before[4..]);
        out[before.len() - name.len() - 2] = value.type_code();
        value.write_body(&mut out);
        out.extend_from_slice(after);
        out
    })
}

pub(super) fn validate(document: &[u8]) -> Result<()> {
    validate_within(document, MAX_DEPTH)
}

fn validate_within(document: &[u8], levels: usize) -> Result<()> {
    ensure!(levels > 0, code::OVERFLOW, "BSON is nested more than {MAX_DEPTH} levels deep");
    let framed = length(document) == Some(document.len());
    ensure!(framed, code::INVALID_BSON, "a BSON document does not have its stated length");
    let is_text = |bytes: &[u8]| bytes.is_ascii() || str::from_utf8(bytes).is_ok();
    let is_string = |body: &[u8]| string_bytes(body).is_some_and(is_text);
    let mut elements = Elements::new(document);
    for Element { kind, name, body } in &mut elements {
        let invalid = || {
            let name = String::from_utf8_lossy(name);
            error!(code::INVALID_BSON, "BSON field '{name}' is malformed or is not UTF-8")
        };
        let valid = match kind {
            2 | 13 | 14 => is_string(body),
            3 | 4 => validate_within(body, levels - 1).map(|()| true)?,
            8 => body == [0] || body == [1],
            11 => is_text(body),
            12 => is_string(&body[..body.len() - 12]),
            15 => {
                let split = |rest: &[u8]| Some(length(rest)? + 4).filter(|&end| end <= rest.len());
                let rest = body.get(4..).ok_or_else(invalid)?;
                let (source, scope) = rest.split_at(split(rest).ok_or_else(invalid)?);
                validate_within(scope, levels - 1)?;
                is_string(source)
            }
            _ => true,
        };
        if !valid || !is_text(name) {
            return Err(invalid());
        }
    }
    ensure!(elements.0 == [0], code::INVALID_BSON, "a BSON element is cut short or of no type");
    Ok(())
}

/// Whether an encoded document nests at most `levels` deep, counting itself.
pub(super) fn fits_depth(document: &[u8], levels: usize) -> bool {
    // Each level takes at least seven bytes, so a small document needs no walk.
    levels > 0
        && (document.len() / 7 < levels
            || Elements::new(document)
                .filter(|element| matches!(element.kind, 3 | 4))
                .all(|element| fits_depth(element.body, levels - 1)))
}
