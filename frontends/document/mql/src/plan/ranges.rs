//! From the bounds of each column to the ranges of keys to read.
//!
//! ```text
//!  index   (shop,     day,     total)
//!  filter  in [1, 2]  >= 5     < 100
//!          prefixes   ranges   a check of each entry
//! ```
//!
//! A sort on `day` is served too: the entries under each prefix come in that order, and the scan merges them.

use std::ops::{Bound, Range};

use trefoil_engine::{Direction, Key, KeyRange};

use super::Optimization;
use super::bounds::Bounds;
use super::candidate::{Candidate, Conditions, disjoint};
use super::intervals::is_point;
use super::shape::{Shape, SortTerm};

/// Lists of values on several fields multiply; past this many ranges, later fields are checked
/// entry by entry.
pub(super) const MAX_RANGES: usize = 4096;
/// The most scans to merge. Each is open from the start, and holds its blocks.
pub(super) const MAX_MERGED: usize = 256;

/// The candidate that reads these bounds, and the conditions which every entry that it passes meets.
pub(super) fn within(
    shape: &Shape<'_>,
    bounds: &[Option<Bounds>],
    sort_terms: Option<Vec<SortTerm>>,
) -> (Candidate, Conditions) {
    let bounds_of = |number: usize| bounds.get(number)?.as_ref().filter(|it| !it.keys.is_all());
    let is_fixed = |number| bounds_of(number).is_some_and(|bounds| bounds.keys.is_single());
    let mut candidate = Candidate {
        index: shape.place,
        prefix_bytes: shape.prefix.len(),
        fields: shape.fields,
        single: (0..shape.fields).all(is_fixed) && shape.index().is_none_or(|index| index.unique),
        repeats: shape.columns.iter().enumerate().any(|(at, it)| it.multikey && !is_fixed(at)),
        ..Candidate::default()
    };
    let order = sort_terms.as_ref().and_then(|terms| merged_order(shape, terms, bounds_of));
    let merged_columns = order.map_or(0, |(columns, _)| columns);

    let (mut prefixes, mut merged) = (vec![shape.prefix.clone()], Vec::new());
    let (mut ranges, mut answered) = (None, 0);
    for (number, column) in shape.columns.iter().enumerate() {
        let Some(bounds) = bounds_of(number) else { continue };
        let intervals = &bounds.keys.0;
        let is_in_ranges = number == candidate.listed_columns
            && (prefixes.len() == 1 || prefixes.len() * intervals.len() <= MAX_RANGES);
        let under = |prefixes: &[Key]| -> Vec<KeyRange> {
            let pairs = prefixes.iter().flat_map(|it| intervals.iter().map(move |keys| (it, keys)));
            pairs.map(|(prefix, keys)| range(prefix, keys, column.direction)).collect()
        };
        let mut answer = |ranges: &[KeyRange]| {
            answered |= if ranges.iter().any(KeyRange::is_widened) { 0 } else { bounds.answers };
        };
        if !is_in_ranges {
            let parts = under(&[shape.bare_key(number)]);
            answer(&parts);
            candidate.checks.push((number, disjoint(parts)));
            continue;
        }
        candidate.narrowed_by |= bounds.uses;
        prefixes = prefixes.into_iter().map(|prefix| shape.before_column(prefix, number)).collect();
        if !bounds.keys.is_points() {
            answer(ranges.insert(under(&prefixes)));
            candidate.narrowness += 1;
            continue;
        }
        answer(&[]);
        prefixes = extended(prefixes, intervals, column.direction);
        candidate.narrowness += 3;
        candidate.listed_columns += 1;
        if candidate.listed_columns == merged_columns {
            merged.clone_from(&prefixes);
        }
    }
    let whole = || prefixes.iter().map(|prefix| KeyRange::prefix(prefix)).collect();
    candidate.ranges = disjoint(ranges.unwrap_or_else(whole));

    if let Some(((_, direction), terms)) = order.zip(sort_terms.as_ref()) {
        let is_ordering = |number: &usize| {
            (merged_columns..shape.columns_in_key()).contains(number) && !is_fixed(*number)
        };
        let ordering = terms.iter().map(|term| term.0).filter(is_ordering);
        candidate.ordering_columns = ordering.fold(0, |columns, number| columns | 1 << number);
        candidate.direction = direction;
        candidate.sorted = Some(stretches(&candidate.ranges, merged));
    }
    candidate.sort_terms = sort_terms;
    (candidate, answered)
}

/// The fewest leading columns whose listed values, each read apart, give the order of `terms`, and in which direction.
fn merged_order<'a>(
    shape: &Shape<'_>,
    terms: &[SortTerm],
    bounds_of: impl Fn(usize) -> Option<&'a Bounds>,
) -> Option<(usize, Direction)> {
    let is_fixed = |number| bounds_of(number).is_some_and(|bounds| bounds.keys.is_single());
    let mut scans = 1;
    for columns in 0..=shape.fields {
        if let Some(direction) = shape.direction(terms, |at| at < columns || is_fixed(at)) {
            return Some((columns, direction));
        }
        scans *= bounds_of(columns).filter(|bounds| bounds.keys.is_points())?.keys.0.len();
        if scans > MAX_MERGED || !Optimization::SortMerge.is_on() {
            break;
        }
    }
    None
}

/// Each prefix, continued with each of the listed values.
fn extended(mut prefixes: Vec<Key>, points: &[Range<Vec<u8>>], direction: Direction) -> Vec<Key> {
    if points.len() != 1 {
        prefixes =
            prefixes.iter().flat_map(|prefix| points.iter().map(|_| prefix.clone())).collect();
    }
    for (prefix, point) in prefixes.iter_mut().zip(points.iter().cycle()) {
        prefix.push(&point.start, direction);
    }
    prefixes
}

/// The keys that continue `prefix` with a value from an interval.
fn range(prefix: &Key, keys: &Range<Vec<u8>>, direction: Direction) -> KeyRange {
    if is_point(keys) {
        let mut key = prefix.clone();
        key.push(&keys.start, direction);
        return KeyRange::prefix(&key);
    }
    let (start, end) = (Bound::Included((&keys.start).into()), Bound::Excluded((&keys.end).into()));
    KeyRange::between(prefix, start, end, direction)
}

/// The ranges under each prefix, or all as one if there is none.
fn stretches(ranges: &[KeyRange], mut prefixes: Vec<Key>) -> Vec<Range<usize>> {
    prefixes.sort_unstable();
    let start = |prefix: &Key| ranges.partition_point(|range| range.start() < &prefix[..]);
    let starts = || prefixes.iter().skip(1).map(start);
    let ends = starts().chain([ranges.len()]);
    [0].into_iter().chain(starts()).zip(ends).map(|(start, end)| start..end).collect()
}
