//! Planning an `$in` that has too many values to make ranges of at once.
//!
//! A document matches the list if it matches one slice of it. So the scan asks for the ranges of one slice after
//! another, and their union finds every match.

use trefoil_engine::Direction;

use super::Candidate;
use super::planner::Planner;
use crate::Result;
use crate::filter::{Node, Test, ValueSet};

/// The slices of one list that are still to be read.
pub(crate) struct Slices {
    /// The index that serves them; `None` is the records.
    index: Option<usize>,
    /// The list's place among the conditions.
    place: usize,
    list: ValueSet,
    next: usize,
}

impl Slices {
    /// The first slice's scan and the slices after it, if a long list narrows the search as much as all else does.
    pub(super) fn choose(
        planner: Planner<'_>,
        conditions: &[Node],
    ) -> Result<Option<(Candidate, Self)>> {
        let planner = Planner { order: None, ..planner };
        for (place, condition) in conditions.iter().enumerate() {
            let Node::Field(_, Test::In(list, patterns)) = condition else { continue };
            if !list.is_long() || !patterns.is_empty() {
                continue;
            }
            let Some(first) = list.slice(0, planner.collation)? else { continue };
            let without = planner.candidates(conditions);
            let narrowness_without =
                |index| without.iter().filter(|it| it.index == index).map(|it| it.narrowness).max();
            let mut with = planner.candidates(&with_slice(conditions, place, first));
            with.retain(|it| {
                it.narrowness > narrowness_without(it.index).unwrap_or(0)
                    && without
                        .iter()
                        .all(|other| !other.single && other.narrowness <= it.narrowness)
            });
            if let Some(best) = with.into_iter().max_by_key(|it| it.narrowness) {
                let rest = Self { index: best.index, place, list: list.clone(), next: 1 };
                return Ok(Some((best, rest)));
            }
        }
        Ok(None)
    }

    /// The scan of the next slice. One that the index cannot serve reads the collection, which ends the list.
    pub(super) fn next(
        &mut self,
        planner: Planner<'_>,
        conditions: &[Node],
    ) -> Result<Option<Candidate>> {
        let Some(slice) = self.list.slice(self.next, planner.collation)? else { return Ok(None) };
        let mut candidates = planner.candidates(&with_slice(conditions, self.place, slice));
        candidates.retain(|it| it.index == self.index && it.narrowness > 0);
        let best = candidates.into_iter().max_by_key(|it| it.narrowness);
        self.next = if best.is_some() { self.next + 1 } else { usize::MAX };
        Ok(Some(best.unwrap_or_else(|| planner.natural(Direction::Ascending))))
    }
}

fn with_slice(conditions: &[Node], place: usize, slice: ValueSet) -> Vec<Node> {
    let mut conditions = conditions.to_vec();
    if let Node::Field(_, Test::In(list, _)) = &mut conditions[place] {
        *list = slice;
    }
    conditions
}
