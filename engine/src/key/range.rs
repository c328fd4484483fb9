//! Ranges of keys.

use std::ops::Bound;

use super::part::HASH_BYTES;
use super::{Direction, Key, ObjectId, Part};

/// Sorts after every key, since no object id begins with this byte.
const PAST_EVERY_KEY: u8 = 0xff;

/// The keys from `start`, included, to `end`, excluded.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub struct KeyRange {
    start: Vec<u8>,
    end: Vec<u8>,
    widened: bool,
}

impl KeyRange {
    /// The keys from `start`, included, to `end`, excluded.
    pub fn new(start: impl Into<Vec<u8>>, end: impl Into<Vec<u8>>) -> Self {
        Self { start: start.into(), end: end.into(), widened: false }
    }

    /// Every key that begins with `prefix`, itself included.
    pub fn prefix(prefix: &[u8]) -> Self {
        Self::new(prefix, past_prefix(prefix))
    }

    /// No object's id begins with `ff`.
    pub(crate) fn all() -> Self {
        Self::new([], [0xff])
    }

    /// Any bytes that could be stored, whether or not they are a key of an object.
    pub(crate) fn unbounded() -> Self {
        Self::new([], [0xff; super::MAX_KEY_BYTES + 1])
    }

    /// Every key of one object.
    pub fn object(object: ObjectId) -> Self {
        let mut prefix = Vec::new();
        object.encode(&mut prefix);
        Self::prefix(&prefix)
    }

    /// The keys that continue `prefix` with a part between two values. The bounds speak of values;
    /// `direction` is the one that the part is stored in.
    pub fn between(
        prefix: &Key,
        lower: Bound<Part<'_>>,
        upper: Bound<Part<'_>>,
        direction: Direction,
    ) -> Self {
        let (first, last) = match direction {
            Direction::Ascending => (lower, upper),
            Direction::Descending => (upper, lower),
        };
        let mut range = Self::prefix(prefix);
        if let Some((edge, included)) = range.edge(prefix, first, direction) {
            range.start = if included { edge } else { past_prefix(&edge) };
        }
        if let Some((edge, included)) = range.edge(prefix, last, direction) {
            range.end = if included { past_prefix(&edge) } else { edge };
        }
        range
    }

    /// The prefix of the keys that lie on a bound, and whether they are inside. A shortened bound
    /// takes in every value that shares its prefix.
    fn edge(
        &mut self,
        prefix: &Key,
        bound: Bound<Part<'_>>,
        direction: Direction,
    ) -> Option<(Vec<u8>, bool)> {
        let included = matches!(bound, Bound::Included(_));
        let (Bound::Included(part) | Bound::Excluded(part)) = bound else { return None };
        let mut key = prefix.clone();
        let shortened = key.push(part, direction);
        let mut edge = key.into_bytes();
        if shortened {
            edge.truncate(edge.len() - HASH_BYTES);
            self.widened = true;
        }
        Some((edge, included || shortened))
    }

    /// Whether a bound was shortened, so that the reader must check each value against it.
    pub fn is_widened(&self) -> bool {
        self.widened
    }

    /// What remains for a scan in `direction` that has read `key`.
    pub fn after(mut self, key: &[u8], direction: Direction) -> Self {
        match direction {
            Direction::Ascending => self.start = self.start.max([key, &[0]].concat()),
            Direction::Descending => self.end = self.end.min(key.to_vec()),
        }
        self
    }

    /// The keys in both ranges.
    pub fn intersect(self, other: Self) -> Self {
        Self {
            start: self.start.max(other.start),
            end: self.end.min(other.end),
            widened: self.widened || other.widened,
        }
    }

    /// The first key that could be in the range.
    pub fn start(&self) -> &[u8] {
        &self.start
    }

    /// The first key past the range.
    pub fn end(&self) -> &[u8] {
        &self.end
    }

    /// Whether no key can be in the range.
    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }

    /// Whether `key` is in the range.
    pub fn contains(&self, key: &[u8]) -> bool {
        self.start() <= key && key < self.end()
    }

    /// Whether it holds the key of any of `items`, which are in key order.
    pub(crate) fn contains_any<T>(&self, items: &[T], key_of: impl Fn(&T) -> &[u8]) -> bool {
        let first = items.partition_point(|item| key_of(item) < self.start());
        items.get(first).is_some_and(|item| self.contains(key_of(item)))
    }

    /// The [stem](super::stem) that all its keys have, if they have one.
    pub(crate) fn stem(&self) -> Option<&[u8]> {
        super::stem(&self.start)
            .filter(|stem| self.end.starts_with(stem) || self.end == past_prefix(stem))
    }

    /// Ordered maps panic on an end before the start, so such a range is made merely empty.
    pub(crate) fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        (Bound::Included(self.start()), Bound::Excluded(self.end().max(self.start())))
    }
}

fn past_prefix(prefix: &[u8]) -> Vec<u8> {
    match prefix.iter().rposition(|&byte| byte != 0xff) {
        Some(last) => [&prefix[..last], &[prefix[last] + 1]].concat(),
        None => vec![PAST_EVERY_KEY],
    }
}
