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
        conditions: &[&Node],
    ) -> Result<Option<(Candidate, Self)>> {
        for (place, condition) in conditions.iter().enumerate() {
            let Node::Field(_, Test::In(list, patterns)) = condition else { continue };
            if !list.is_long() || !patterns.is_empty() {
                continue;
            }
            let Some(first) = list.slice(0, planner.collation)? else { continue };
            let without = planner.candidates(conditions);
            let narrowness_without =
                |index| without.iter().filter(|it| it.index == index).map(|it| it.narrowness).max();
            let mut with = with_slice(planner, conditions, place, first);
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
    pub(crate) fn next(&mut self, planner: Planner<'_>) -> Result<Option<Candidate>> {
        let conditions: Vec<&Node> = planner.source.filter.root().conjuncts().iter().collect();
        let Some(slice) = self.list.slice(self.next, planner.collation)? else { return Ok(None) };
        let mut candidates = with_slice(planner, &conditions, self.place, slice);
        candidates.retain(|it| it.index == self.index && it.narrowness > 0);
        let best = candidates.into_iter().max_by_key(|it| it.narrowness);
        self.next = if best.is_some() { self.next + 1 } else { usize::MAX };
        Ok(Some(best.unwrap_or_else(|| planner.natural(Direction::Ascending, &conditions))))
    }
}

/// The candidates for the conditions, with a slice instead of the list at `place`.
fn with_slice(
    planner: Planner<'_>,
    conditions: &[&Node],
    place: usize,
    slice: ValueSet,
) -> Vec<Candidate> {
    let mut sliced = conditions[place].clone();
    if let Node::Field(_, Test::In(list, _)) = &mut sliced {
        *list = slice;
    }
    let mut conditions = conditions.to_vec();
    conditions[place] = &sliced;
    planner.candidates(&conditions)
}
