//! One way to read a collection: ranges of one index, or of the records themselves.

use std::ops::Range;

use trefoil_engine::{Direction, KeyRange};

use super::shape::SortTerm;
use crate::filter::Node;
use crate::value::memory::ALLOCATION_BYTES;

/// What reading a document by its key costs, where passing an index entry costs 1.
pub(crate) const FETCH_COST: u64 = 8;

/// Some of a filter's conditions: bit `n` stands for number `n`. Those past the first 64 are in no such set.
pub(super) type Conditions = u64;

pub(super) fn condition(number: usize) -> Conditions {
    if number < 64 { 1 << number } else { 0 }
}

/// The default reads nothing. Sets of columns are bits, like [`Conditions`].
#[derive(Default)]
pub(crate) struct Candidate {
    /// The index's place in the collection; `None` reads the records, in order of `_id`.
    pub(crate) index: Option<usize>,
    /// The length of what precedes an entry's first column.
    pub(crate) prefix_bytes: usize,
    /// How many columns precede the record's key.
    pub(crate) fields: usize,

    /// Ascending and disjoint.
    pub(crate) ranges: Vec<KeyRange>,
    pub(crate) direction: Direction,
    /// The columns that the ranges do not bound, each with the encoded parts that an entry may have there.
    pub(crate) checks: Vec<(usize, Vec<KeyRange>)>,
    /// Conditions to test on an entry, and the columns that they read.
    pub(crate) key_filter: Option<(Vec<Node>, Vec<usize>)>,
    /// Whether an entry that passes all of the above belongs to a match.
    pub(crate) is_conclusive: bool,
    /// The columns that hold all that is needed of a match, if there are such.
    pub(crate) cover: Option<Vec<usize>>,

    /// The columns that the order asked for is made of, if there are such.
    pub(crate) sort_terms: Option<Vec<SortTerm>>,
    /// If it can give that order: the stretches of `ranges` that each come in it.
    pub(crate) sorted: Option<Vec<Range<usize>>>,
    /// The columns on whose order in the keys that rests.
    pub(crate) ordering_columns: u64,

    /// Whether a document may come up more than once.
    pub(crate) repeats: bool,
    /// Whether it finds one document at most.
    pub(crate) single: bool,
    /// How much the filter narrows it; 0 if not at all.
    pub(crate) narrowness: usize,
    /// The conditions that went into its ranges.
    pub(super) narrowed_by: Conditions,
    /// How many of the leading columns have listed values.
    pub(super) listed_columns: usize,
    /// Whether the index leaves some documents out.
    pub(super) is_partial: bool,
    /// Whether `explain` should call it a scan of the collection.
    pub(crate) natural: bool,
}

impl Candidate {
    /// Whether every key in its ranges is that of a match, and of another one.
    pub(crate) fn is_tight(&self) -> bool {
        self.is_conclusive && self.checks.is_empty() && self.key_filter.is_none() && !self.repeats
    }

    /// Whether it needs no documents, but for values that their keys do not give back.
    pub(crate) fn is_index_only(&self) -> bool {
        self.is_conclusive && self.cover.is_some()
    }

    /// About what each key costs, with the document that it leads to.
    pub(crate) fn key_cost(&self) -> u64 {
        match self.index {
            None => 2,
            Some(_) if self.is_index_only() => 1,
            Some(_) => 1 + FETCH_COST,
        }
    }

    /// Orders candidates by how good they look before any key is read.
    pub(super) fn promise(&self) -> impl Ord + use<> {
        let is_sorted = self.sorted.is_some();
        let is_lean = (!self.repeats, std::cmp::Reverse((self.key_cost(), self.fields)));
        (self.single, is_sorted, self.is_tight(), self.narrowness, self.is_conclusive, is_lean)
    }

    /// Whether it is as good as `other` in every way, so that the two need no race.
    pub(super) fn dominates(&self, other: &Self) -> bool {
        let is_as_narrow = other.narrowed_by & !self.narrowed_by == 0 && !other.is_partial;
        self.single
            || (is_as_narrow || self.is_tight())
                && (self.sorted.is_some() || other.sorted.is_none())
                && (self.key_cost() <= other.key_cost() || self.is_tight() && !other.is_conclusive)
    }

    /// About what it takes.
    pub(super) fn memory(&self) -> usize {
        let range = |it: &KeyRange| {
            size_of::<KeyRange>() + ALLOCATION_BYTES + it.start().len() + it.end().len()
        };
        let checked = self.checks.iter().flat_map(|check| &check.1);
        size_of::<Self>() + self.ranges.iter().chain(checked).map(range).sum::<usize>()
    }
}

/// Sorts ranges and joins those that overlap, as bounds that were widened for long values may.
pub(super) fn disjoint(mut ranges: Vec<KeyRange>) -> Vec<KeyRange> {
    ranges.sort_unstable();
    ranges.dedup_by(|next, last| {
        let overlaps = next.start() < last.end();
        if overlaps {
            *last = KeyRange::new(last.start(), last.end().max(next.end()));
        }
        overlaps
    });
    ranges
}
