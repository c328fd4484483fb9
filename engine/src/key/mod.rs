//! The one key layout: `object id | family | tuple`.
//!
//! ```text
//!  05          10        30 41 4b 00 01    15 2a
//!  object 5    record    text "AK"         int 42
//! ```
//!
//! Keys compare as plain bytes, and sort as their parts do. No part's encoding is a prefix of
//! another's, so the keys that begin with some parts form one range. Each part carries its type, so
//! any key can be decoded without knowing who wrote it.
//!
//! A long text or byte string is *shortened* to a prefix and a hash, and the parts after it still
//! work. Equality is unaffected, but values that share the prefix sort by hash. So range bounds
//! widen ([`KeyRange::is_widened`]), and a reader that needs order re-sorts each run of keys with
//! the same [`unordered_run`]. The whole value must be kept in the record.

mod decode;
mod part;
mod range;

use std::fmt;
use std::ops::Deref;

pub use decode::{Decoded, Parts, decode, describe, unordered_run};
pub use part::{HASH_BYTES, Part};
pub use range::KeyRange;
use serde::{Deserialize, Serialize};

/// The longest key that any backend must store.
pub const MAX_KEY_BYTES: usize = 2048;

/// The most that a tuple should take. An index entry holds two: its values and a record's key.
const TUPLE_BUDGET_BYTES: usize = 960;
const LONGEST_PREFIX_BYTES: usize = 200;

/// Names a collection, bucket, table or index in its keys. Ids are never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ObjectId(pub(crate) u64);

impl ObjectId {
    /// Owns the engine's own keys: the catalog and the expiry schedule.
    pub const SYSTEM: Self = Self(0);

    /// Ids below this take one byte. Above it, the first byte counts the bytes that follow.
    const ONE_BYTE_LIMIT: u8 = 0xf0;

    /// The id as a number.
    pub fn get(self) -> u64 {
        self.0
    }

    fn encode(self, out: &mut Vec<u8>) {
        match u8::try_from(self.0) {
            Ok(small) if small < Self::ONE_BYTE_LIMIT => out.push(small),
            _ => part::encode_magnitude(Self::ONE_BYTE_LIMIT, self.0, out),
        }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// The bytes of a key that name its object and family, if it is that long.
pub(crate) fn zone(key: &[u8]) -> Option<&[u8]> {
    key.get(..usize::from(key.first()?.saturating_sub(ObjectId::ONE_BYTE_LIMIT)) + 2)
}

/// The bytes of a key up to the end of its first part. Whatever begins with them has the same stem.
pub(crate) fn stem(key: &[u8]) -> Option<&[u8]> {
    let mut parts = decode(key).ok()?.parts;
    match parts.next()?.ok()? {
        Part::Key(_) => None,
        _ => Some(&key[..key.len() - parts.rest().len()]),
    }
}

/// Separates the kinds of keys that one object holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Family(pub(crate) u8);

impl Family {
    /// Object definitions, by name.
    pub const CATALOG: Self = Self(0x01);
    /// Progress and other small state.
    pub const STATE: Self = Self(0x02);
    /// Sums that writers [add to](crate::counters).
    pub const COUNTERS: Self = Self(0x03);
    /// Documents, rows and whatever else an index points to.
    pub const RECORD: Self = Self(0x10);
    /// Compressed runs of values.
    pub const CHUNK: Self = Self(0x11);
    /// Entries that lead to other keys.
    pub const INDEX: Self = Self(0x20);
    /// Deadlines.
    pub const EXPIRY: Self = Self(0x21);
    /// Entries numbered at commit.
    pub const QUEUE: Self = Self(0x30);
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::CATALOG => "catalog",
            Self::STATE => "state",
            Self::COUNTERS => "counters",
            Self::RECORD => "record",
            Self::CHUNK => "chunk",
            Self::INDEX => "index",
            Self::EXPIRY => "expiry",
            Self::QUEUE => "queue",
            _ => "unknown",
        })
    }
}

/// Which way a key part sorts, or a scan runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    /// Smallest first.
    #[default]
    Ascending,
    /// Largest first.
    Descending,
}

impl Direction {
    /// Takes the next item in this direction from items in ascending order.
    #[inline]
    pub(crate) fn next_of<T>(self, items: &mut impl DoubleEndedIterator<Item = T>) -> Option<T> {
        match self {
            Self::Ascending => items.next(),
            Self::Descending => items.next_back(),
        }
    }
}

/// A key under construction. It dereferences to its bytes, and compares as they do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    bytes: Vec<u8>,
    prefix_limit: usize,
}

impl Key {
    /// A key with no parts yet. It has room for four long parts; see [`Key::for_parts`].
    pub fn new(object: ObjectId, family: Family) -> Self {
        let mut bytes = Vec::with_capacity(48);
        object.encode(&mut bytes);
        bytes.push(family.0);
        Self::from_bytes(bytes)
    }

    /// Continues a key that was encoded before.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), prefix_limit: LONGEST_PREFIX_BYTES }
    }

    /// Shortens long parts enough for `count` of them to fit, up to 45. The count is part of the
    /// layout: it must be the same whenever the same key or a prefix of it is built.
    #[must_use]
    pub fn for_parts(mut self, count: usize) -> Self {
        let share = TUPLE_BUDGET_BYTES / count.max(1);
        self.prefix_limit =
            share.saturating_sub(part::SHORTENING_BYTES).clamp(1, LONGEST_PREFIX_BYTES);
        self
    }

    /// Adds an ascending part.
    #[must_use]
    pub fn with<'a>(mut self, part: impl Into<Part<'a>>) -> Self {
        self.push(part, Direction::Ascending);
        self
    }

    /// Adds a part, and returns whether it had to be shortened.
    pub fn push<'a>(&mut self, part: impl Into<Part<'a>>, direction: Direction) -> bool {
        let start = self.bytes.len();
        let shortened = part.into().encode(self.prefix_limit, &mut self.bytes);
        if direction == Direction::Descending {
            self.bytes[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
        shortened
    }

    /// Ends this key with another whole key, as index and expiry entries do.
    pub(crate) fn pointing_to(self, key: &[u8]) -> Self {
        self.with(Part::Key(key))
    }

    /// The encoded key.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(self))
    }
}
