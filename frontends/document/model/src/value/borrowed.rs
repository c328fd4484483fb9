//! Values that stay in somebody else's bytes, such as those that a cursor lends.
//!
//! A [`Value`] shares its buffer by counting references, so it needs a buffer of its own first. A scan that looks at
//! two fields of each document would spend most of its time on that. Here only what is asked for is ever copied.

use bytes::Bytes;

use super::raw::{self, Element, Elements};
use super::{Rank, Value, key};
use crate::Collation;

const MISSING: u8 = 0;
const DOUBLE: u8 = 1;
const STRING: u8 = 2;
const DOCUMENT: u8 = 3;
const ARRAY: u8 = 4;
const NULL: u8 = 10;
const INT: u8 = 16;
const LONG: u8 = 18;

/// A BSON value that is still encoded, or the absence of one.
#[derive(Clone, Copy)]
pub struct RawValue<'a> {
    kind: u8,
    body: &'a [u8],
}

/// A number other than a decimal. Unlike a [`Value`] it needs no dropping, and fits in registers.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the variants are BSON's types")]
pub enum RawNumber {
    Int(i32),
    Long(i64),
    Double(f64),
}

impl RawNumber {
    /// As [`RawValue::write`].
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Int(number) => RawValue { kind: INT, body: &number.to_le_bytes() }.write(out),
            Self::Long(number) => RawValue { kind: LONG, body: &number.to_le_bytes() }.write(out),
            Self::Double(number) => {
                RawValue { kind: DOUBLE, body: &number.to_le_bytes() }.write(out)
            }
        }
    }
}

impl From<RawNumber> for Value {
    #[inline]
    fn from(number: RawNumber) -> Self {
        match number {
            RawNumber::Int(number) => Self::Int(number),
            RawNumber::Long(number) => Self::Long(number),
            RawNumber::Double(number) => Self::Double(number),
        }
    }
}

impl<'a> RawValue<'a> {
    /// No value at all.
    pub const MISSING: Self = Self { kind: MISSING, body: &[] };
    /// Null.
    pub const NULL: Self = Self { kind: NULL, body: &[] };

    /// A document whose bytes were checked before. Wrong bytes read as a shorter document.
    #[inline]
    pub fn document(body: &'a [u8]) -> Self {
        Self { kind: DOCUMENT, body }
    }

    /// A 64-bit integer, from its little-endian bytes.
    pub fn long(body: &'a [u8; 8]) -> Self {
        Self { kind: LONG, body }
    }

    /// Whether there is no value.
    #[inline]
    pub fn is_missing(self) -> bool {
        self.kind == MISSING
    }

    /// Whether this is a document.
    #[inline]
    pub fn is_doc(self) -> bool {
        self.kind == DOCUMENT
    }

    /// Whether this is an array.
    #[inline]
    pub fn is_array(self) -> bool {
        self.kind == ARRAY
    }

    /// This value, with null in place of a missing one.
    #[inline]
    pub fn or_null(self) -> Self {
        if self.kind == MISSING { Self::NULL } else { self }
    }

    /// The UTF-8 of a string.
    #[inline]
    pub fn as_text(self) -> Option<&'a [u8]> {
        if self.kind == STRING { raw::string_bytes(self.body) } else { None }
    }

    /// A field of a document; missing for any other value.
    #[inline]
    pub fn get(self, name: &str) -> Self {
        if self.kind == DOCUMENT {
            for Element { kind, name: own, body } in Elements::new(self.body) {
                if raw::is_same_name(own, name.as_bytes()) {
                    return Self { kind, body };
                }
            }
        }
        Self::MISSING
    }

    /// The elements of an array; none for any other value.
    #[inline]
    pub fn items(self) -> impl Iterator<Item = Self> {
        let elements = Elements::new(if self.kind == ARRAY { self.body } else { &[] });
        elements.map(|Element { kind, body, .. }| Self { kind, body })
    }

    /// The same value, in a buffer of its own if it needs one.
    #[inline]
    pub fn to_value(self) -> Value {
        match self.as_number() {
            Some(number) => number.into(),
            None if self.is_missing() => Value::Missing,
            None => self.copied(),
        }
    }

    /// The number, if it is an int, a long or a double.
    #[inline]
    pub fn as_number(self) -> Option<RawNumber> {
        Some(match self.kind {
            INT => RawNumber::Int(i32::from_le_bytes(*self.body.first_chunk()?)),
            LONG => RawNumber::Long(i64::from_le_bytes(*self.body.first_chunk()?)),
            DOUBLE => RawNumber::Double(f64::from_le_bytes(*self.body.first_chunk()?)),
            _ => return None,
        })
    }

    fn copied(self) -> Value {
        if let Some(text) = self.as_text() {
            return str::from_utf8(text).map_or(Value::Null, Value::from);
        }
        if self.is_array() {
            return self.items().map(Self::to_value).collect();
        }
        if raw::fixed_size(self.kind).is_some() {
            return Element { kind: self.kind, name: &[], body: self.body }.value(&Bytes::new());
        }
        let buffer = Bytes::copy_from_slice(self.body);
        Element { kind: self.kind, name: &[], body: &buffer }.value(&buffer)
    }

    /// Appends its [key](key::append).
    #[inline]
    pub fn append_key(self, collation: &Collation, out: &mut Vec<u8>) {
        match self.as_text() {
            Some(text) if collation.is_simple() => {
                out.push(Rank::String as u8);
                key::append_bytes(text, out);
            }
            _ => key::append(&self.to_value(), collation, out),
        }
    }

    /// Appends its type and its body, which is what [`Self::read`] takes.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        out.push(self.kind);
        // Numbers are the usual case, and a copy of a known size needs no call.
        if let Ok(body) = <[u8; 4]>::try_from(self.body) {
            out.extend_from_slice(&body);
        } else if let Ok(body) = <[u8; 8]>::try_from(self.body) {
            out.extend_from_slice(&body);
        } else {
            out.extend_from_slice(self.body);
        }
    }

    /// Takes one value off the front of `bytes`. It is missing if they have ended.
    #[inline]
    pub fn read(bytes: &mut &'a [u8]) -> Self {
        let Some((&kind, rest)) = bytes.split_first() else { return Self::MISSING };
        let size = if kind == MISSING { Some(0) } else { raw::body_size(kind, rest) };
        let Some((body, rest)) = size.and_then(|size| rest.split_at_checked(size)) else {
            return Self::MISSING;
        };
        *bytes = rest;
        Self { kind, body }
    }
}

impl Value {
    /// As [`RawValue::write`].
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        out.push(self.type_code());
        self.write_body(out);
    }
}
