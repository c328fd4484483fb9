//! The parts of a tuple, and their order-preserving encoding.
//!
//! A part is a tag byte and a body. A descending part is the same bytes inverted; tags stay below
//! `0x80`, so the first byte tells the direction too.

use std::borrow::Cow;
use std::fmt;

use sha2::{Digest, Sha256};

pub(super) mod tag {
    pub(in crate::key) const KEY: u8 = 0x00;
    pub(in crate::key) const NULL: u8 = 0x01;
    pub(in crate::key) const FALSE: u8 = 0x02;
    pub(in crate::key) const TRUE: u8 = 0x03;
    /// Plus the body's length for a positive number, minus it for a negative one.
    pub(in crate::key) const INT_ZERO: u8 = 0x14;
    pub(in crate::key) const FLOAT: u8 = 0x20;
    pub(in crate::key) const TEXT: u8 = 0x30;
    pub(in crate::key) const BYTES: u8 = 0x31;
    /// Plus the body's length.
    pub(in crate::key) const UINT_ZERO: u8 = 0x40;
}

/// What follows a zero byte in a string. Both endings sort below any further content.
pub(super) mod after_zero {
    pub(in crate::key) const END: u8 = 0x01;
    pub(in crate::key) const SHORTENED: u8 = 0x02;
    pub(in crate::key) const ESCAPED_ZERO: u8 = 0xff;
}

/// The length of the hash that ends a shortened part. Unique keys rest on it, so it is a cryptographic one.
pub const HASH_BYTES: usize = 16;
/// What a shortened part takes beyond its prefix: the tag, one straddling escape, the ending and the hash.
pub(super) const SHORTENING_BYTES: usize = 4 + HASH_BYTES;
pub(super) const SIGN_BIT: u64 = 1 << 63;

/// One value of a tuple. Values of different types sort by type, in the order below.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Part<'a> {
    /// Another whole key. It ends the tuple.
    Key(&'a [u8]),
    /// No value.
    Null,
    /// False, then true.
    Bool(bool),
    /// A signed integer; small ones take few bytes.
    Int(i64),
    /// A float, in IEEE 754's total order.
    Float(f64),
    /// Text, in the order of its UTF-8 bytes.
    Text(Cow<'a, str>),
    /// Bytes. A front end with an order of its own encodes values to sortable bytes, and stores those.
    Bytes(Cow<'a, [u8]>),
    /// An unsigned integer; small ones take few bytes.
    Uint(u64),
    /// Decoded from a shortened string: only its prefix is known. It encodes as those bytes.
    Shortened(Cow<'a, [u8]>),
}

impl Part<'_> {
    /// Appends the ascending encoding, and returns whether the value was shortened.
    pub(super) fn encode(&self, prefix_limit: usize, out: &mut Vec<u8>) -> bool {
        match self {
            Self::Key(key) => {
                out.push(tag::KEY);
                out.extend_from_slice(key);
            }
            Self::Null => out.push(tag::NULL),
            Self::Bool(value) => out.push(if *value { tag::TRUE } else { tag::FALSE }),
            Self::Int(value @ 0..) => encode_magnitude(tag::INT_ZERO, value.unsigned_abs(), out),
            Self::Int(negative) => {
                let length = significant_bytes(negative.unsigned_abs());
                out.push(tag::INT_ZERO - length);
                out.extend_from_slice(
                    &(!negative.unsigned_abs()).to_be_bytes()[usize::from(8 - length)..],
                );
            }
            Self::Float(value) => {
                let bits = value.to_bits();
                let sortable = if bits & SIGN_BIT == 0 { bits | SIGN_BIT } else { !bits };
                out.push(tag::FLOAT);
                out.extend_from_slice(&sortable.to_be_bytes());
            }
            Self::Uint(value) => encode_magnitude(tag::UINT_ZERO, *value, out),
            Self::Text(text) => {
                return encode_string(tag::TEXT, text.as_bytes(), prefix_limit, out);
            }
            Self::Bytes(bytes) | Self::Shortened(bytes) => {
                return encode_string(tag::BYTES, bytes, prefix_limit, out);
            }
        }
        false
    }
}

fn significant_bytes(value: u64) -> u8 {
    8 - (value.leading_zeros() / 8) as u8
}

/// Longer numbers are larger, so putting the length in the tag keeps order.
pub(super) fn encode_magnitude(zero_tag: u8, value: u64, out: &mut Vec<u8>) {
    let length = significant_bytes(value);
    out.push(zero_tag + length);
    out.extend_from_slice(&value.to_be_bytes()[usize::from(8 - length)..]);
}

fn encode_string(tag: u8, value: &[u8], prefix_limit: usize, out: &mut Vec<u8>) -> bool {
    out.push(tag);
    let cut_at = out.len() + prefix_limit;
    for &byte in value {
        if out.len() >= cut_at {
            out.extend_from_slice(&[0, after_zero::SHORTENED]);
            out.extend_from_slice(&Sha256::digest(value)[..HASH_BYTES]);
            return true;
        }
        out.push(byte);
        if byte == 0 {
            out.push(after_zero::ESCAPED_ZERO);
        }
    }
    out.extend_from_slice(&[0, after_zero::END]);
    false
}

impl fmt::Display for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) => write!(f, "-> {}", super::describe(key)),
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Uint(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Bytes(bytes) => {
                f.write_str("0x")?;
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
            }
            Self::Shortened(prefix) => write!(f, "\"{}\"...", prefix.escape_ascii()),
        }
    }
}

macro_rules! part_from {
    ($($source:ty => |$value:ident| $part:expr),* $(,)?) => {$(
        impl<'a> From<$source> for Part<'a> {
            fn from($value: $source) -> Self {
                $part
            }
        }
    )*};
}

part_from! {
    bool => |value| Self::Bool(value),
    i64 => |value| Self::Int(value),
    u64 => |value| Self::Uint(value),
    f64 => |value| Self::Float(value),
    &'a str => |text| Self::Text(text.into()),
    &'a String => |text| Self::Text(text.into()),
    &'a [u8] => |bytes| Self::Bytes(bytes.into()),
    &'a Vec<u8> => |bytes| Self::Bytes(bytes.into()),
    Vec<u8> => |bytes| Self::Bytes(bytes.into()),
}
