//! One way to read a collection: ranges of one index, or of the records themselves.

use trefoil_engine::{Direction, KeyRange};

use super::intervals::Intervals;
use crate::collection::Collection;
use crate::value::memory::ALLOCATION_BYTES;
use crate::{Doc, doc};

#[derive(Clone)]
pub(crate) struct Candidate {
    /// The index's place in the collection; `None` reads the records, in order of `_id`.
    pub(crate) index: Option<usize>,
    /// Ascending and disjoint.
    pub(crate) ranges: Vec<KeyRange>,
    pub(crate) direction: Direction,
    /// For each field, the keys that an entry must have beyond lying in a range.
    pub(crate) checks: Vec<Option<Intervals>>,
    /// Whether a document may come up more than once.
    pub(crate) repeats: bool,
    /// Whether it gives the order that was asked for.
    pub(crate) sorted: bool,
    /// Whether it finds one document at most.
    pub(crate) single: bool,
    /// How much the filter narrows it; 0 if not at all.
    pub(crate) narrowness: usize,
    /// Whether `explain` should call it a scan of the collection.
    pub(crate) natural: bool,
}

impl Candidate {
    pub(super) fn over(index: Option<usize>, mut ranges: Vec<KeyRange>) -> Self {
        ranges.sort();
        // Bounds that were widened for long values may overlap.
        ranges.dedup_by(|next, last| {
            let overlaps = next.start() < last.end();
            if overlaps {
                *last = KeyRange::new(last.start(), last.end().max(next.end()));
            }
            overlaps
        });
        Self {
            index,
            ranges,
            direction: Direction::Ascending,
            checks: Vec::new(),
            repeats: false,
            sorted: false,
            single: false,
            narrowness: 0,
            natural: false,
        }
    }

    /// About what it takes.
    pub(super) fn memory(&self) -> usize {
        let range = |it: &KeyRange| {
            size_of::<KeyRange>() + ALLOCATION_BYTES + it.start().len() + it.end().len()
        };
        size_of::<Self>() + self.ranges.iter().map(range).sum::<usize>()
    }

    pub(crate) fn is_natural(&self) -> bool {
        self.natural
    }

    pub(super) fn describe(&self, collection: &Collection) -> Doc {
        let direction = if self.direction == Direction::Ascending { "forward" } else { "backward" };
        if self.natural {
            return doc! { "stage": "COLLSCAN", "direction": direction };
        }
        let index = self.index.map(|place| &collection.indexes[place]);
        let spec = index.map_or_else(
            || collection.definition.id_index(),
            |index| index.definition.spec.clone(),
        );
        doc! {
            "stage": "IXSCAN",
            "keyPattern": spec.get("key"),
            "indexName": spec.get("name"),
            "isMultiKey": index.is_some_and(|index| index.definition.multikey != 0),
            "isUnique": index.is_none_or(|index| index.unique),
            "isSparse": spec.get("sparse").is_truthy(),
            "isPartial": spec.contains("partialFilterExpression"),
            "direction": direction,
        }
    }
}
