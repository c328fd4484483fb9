//! Sets of values, as ranges of their keys.

use std::ops::Range;

/// Sorts after every key.
const END: u8 = 0xff;

/// Disjoint ranges in ascending order.
#[derive(Clone, PartialEq)]
pub(super) struct Intervals(pub(super) Vec<Range<Vec<u8>>>);

/// The first byte string after a key. No other key lies between the two.
pub(super) fn after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

pub(super) fn point(key: Vec<u8>) -> Range<Vec<u8>> {
    let end = after(&key);
    key..end
}

pub(super) fn is_point(range: &Range<Vec<u8>>) -> bool {
    range.end.split_last() == Some((&0, &range.start[..]))
}

pub(super) fn everything() -> Range<Vec<u8>> {
    Vec::new()..vec![END]
}

impl Intervals {
    pub(super) fn of(ranges: impl IntoIterator<Item = Range<Vec<u8>>>) -> Self {
        let mut ranges: Vec<_> =
            ranges.into_iter().filter(|range| range.start < range.end).collect();
        ranges.sort_by(|left, right| left.start.cmp(&right.start));
        ranges.dedup_by(|next, last| {
            let overlaps = next.start <= last.end;
            if overlaps && next.end > last.end {
                last.end = std::mem::take(&mut next.end);
            }
            overlaps
        });
        Self(ranges)
    }

    pub(super) fn complement(&self) -> Self {
        let starts =
            [everything().start].into_iter().chain(self.0.iter().map(|range| range.end.clone()));
        let ends = self.0.iter().map(|range| range.start.clone()).chain([everything().end]);
        Self::of(starts.zip(ends).map(|(start, end)| start..end))
    }

    pub(super) fn intersect(&self, other: &Self) -> Self {
        let (mut left, mut right, mut common) = (&self.0[..], &other.0[..], Vec::new());
        while let ([first, left_rest @ ..], [second, right_rest @ ..]) = (left, right) {
            let (start, end) = ((&first.start).max(&second.start), (&first.end).min(&second.end));
            if start < end {
                common.push(start.clone()..end.clone());
            }
            if first.end <= second.end {
                left = left_rest;
            } else {
                right = right_rest;
            }
        }
        Self(common)
    }

    pub(super) fn contains(&self, key: &[u8]) -> bool {
        self.0
            .get(self.0.partition_point(|range| *range.end <= *key))
            .is_some_and(|range| *range.start <= *key)
    }

    /// Whether the set is a list of single values.
    pub(super) fn is_points(&self) -> bool {
        self.0.iter().all(is_point)
    }

    pub(super) fn is_all(&self) -> bool {
        matches!(&self.0[..], [only] if only.start.is_empty() && only.end == [END])
    }

    pub(super) fn is_single(&self) -> bool {
        self.0.len() == 1 && self.is_points()
    }
}
