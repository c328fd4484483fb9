//! About how much memory a value takes. Decoded, that can be many times its size as BSON.

use super::raw::Elements;
use super::{Doc, Text, Value};

/// What one allocation costs beside its contents.
pub const ALLOCATION_BYTES: usize = 32;
/// One element of an array.
pub const ELEMENT_BYTES: usize = size_of::<Value>();
/// One field of a decoded document.
pub const FIELD_BYTES: usize = size_of::<(Text, Value)>();

/// A vector that grows starts with room for this many.
const LEAST_CAPACITY: usize = 4;

impl Value {
    /// The bytes that it points to, without those that its elements and fields point to.
    #[inline]
    pub fn shallow_memory(&self) -> usize {
        match self {
            Self::Array(items) => {
                ALLOCATION_BYTES + items.len().max(LEAST_CAPACITY) * ELEMENT_BYTES
            }
            Self::Doc(doc) => match doc.as_raw() {
                Some(bytes) => bytes.len(),
                None => ALLOCATION_BYTES + doc.decoded().len().max(LEAST_CAPACITY) * FIELD_BYTES,
            },
            Self::String(text) => text.len(),
            Self::Binary(_, bytes) => bytes.len(),
            _ => 0,
        }
    }

    /// All the bytes that it points to, or `most` if that is less. What it shares counts each time.
    pub fn memory_up_to(&self, most: usize) -> usize {
        let mut bytes = self.shallow_memory();
        let mut add = |part: &Self| {
            bytes += part.memory_up_to(most.saturating_sub(bytes));
            bytes < most
        };
        match self {
            Self::Array(items) if most > 0 => _ = items.iter().all(add),
            Self::Doc(doc) if most > 0 && doc.as_raw().is_none() => {
                _ = doc.decoded().iter().all(|(_, value)| add(value));
            }
            _ => {}
        }
        bytes.min(most)
    }

    /// What it takes as an element of an array.
    pub fn memory(&self) -> usize {
        ELEMENT_BYTES + self.memory_up_to(usize::MAX)
    }
}

impl Doc {
    /// As [`Value::memory`].
    pub fn memory(&self) -> usize {
        Value::Doc(self.clone()).memory()
    }

    /// What reading its fields takes, and the most that reading those of a document within it takes.
    /// It decodes nothing, and gives zeros for a document that is decoded already.
    pub fn memory_to_decode(&self) -> (usize, usize) {
        self.as_raw().map_or((0, 0), |bytes| to_decode(bytes, FIELD_BYTES))
    }
}

/// Arrays are decoded with their document, and documents only when they are read. So it gives the bytes for one
/// level, and the most for any level below.
fn to_decode(encoded: &[u8], bytes_each: usize) -> (usize, usize) {
    const DOCUMENT: u8 = 3;
    const ARRAY: u8 = 4;
    let (mut count, mut own, mut inner) = (0, ALLOCATION_BYTES, 0);
    for element in Elements::new(encoded) {
        count += 1;
        if element.kind == ARRAY {
            let (array, below) = to_decode(element.body, ELEMENT_BYTES);
            (own, inner) = (own + array, inner.max(below));
        } else if element.kind == DOCUMENT {
            let (level, below) = to_decode(element.body, FIELD_BYTES);
            inner = inner.max(level + below);
        }
    }
    (own + count.max(LEAST_CAPACITY) * bytes_each, inner)
}
