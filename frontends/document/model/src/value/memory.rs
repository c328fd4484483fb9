//! About how much memory a value takes. Decoded, that can be many times its size as BSON.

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
}
