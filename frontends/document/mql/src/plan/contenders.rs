//! From the candidates of each index to the few plans that are worth a [race](crate::scan::race).

use std::sync::Arc;

use trefoil_engine::Direction;

use super::candidate::{Candidate, Conditions, condition};
use super::ranges::MAX_MERGED;
use super::{Optimization, Plan, Planner};
use crate::filter::Node;
use crate::{Result, scan};

/// An `$or` of at most this many branches has the conditions around it repeated in each.
const MAX_DISTRIBUTED: usize = 32;

impl Planner<'_> {
    /// At least one plan, the most promising first. With `is_limited`, only the first rows will be read.
    pub(super) fn contenders(&self, conditions: &[&Node], is_limited: bool) -> Result<Vec<Plan>> {
        let (narrow, mut whole): (Vec<_>, Vec<_>) =
            self.candidates(conditions).into_iter().partition(|it| it.narrowness > 0);
        let narrow = undominated(narrow);
        let used = narrow.iter().fold(0, |all, candidate| all | candidate.narrowed_by);
        let is_settled = narrow.iter().any(|candidate| candidate.single || candidate.is_tight());
        let mut plans: Vec<_> = narrow.into_iter().map(|it| self.plan(it)).collect();
        let lacks_order =
            |plans: &[Plan]| self.order.is_some() && plans.iter().all(|plan| plan.order.is_none());
        if !is_settled || lacks_order(&plans) {
            plans.extend(self.unions(conditions, used, plans.is_empty())?);
        }

        // An index that only gives the order is best if the first rows turn up early in it.
        let may_race = is_limited && Optimization::Race.is_on();
        if !whole.is_empty() && (plans.is_empty() || may_race && lacks_order(&plans)) {
            let for_order = whole.swap_remove(0);
            let may_fetch_all = for_order.index.is_some() && !for_order.is_conclusive;
            plans.push(self.plan(for_order));
            if may_race && may_fetch_all && plans.len() == 1 {
                plans.push(self.plan(self.natural(Direction::Ascending, conditions)));
            }
        }
        if plans.is_empty() {
            let fallback = self.for_count(conditions);
            let natural = || self.natural(Direction::Ascending, conditions);
            plans.push(self.plan(fallback.unwrap_or_else(natural)));
        }
        Ok(plans)
    }

    /// To count all documents, the smallest index that has one entry for each, or else the keys of the records.
    fn for_count(&self, conditions: &[&Node]) -> Option<Candidate> {
        if !conditions.is_empty() || !self.needs_no_field() || !Optimization::Covering.is_on() {
            return None;
        }
        let places = self.usable(conditions, |index| index.definition.partial.is_none()).map(Some);
        let all = places.flat_map(|place| self.build(place, conditions, false));
        let by_id = || self.build(None, conditions, false).pop();
        all.filter(Candidate::is_tight)
            .min_by_key(|candidate| candidate.fields)
            .or_else(|| by_id().filter(|_| self.collection.definition.cap.is_none()))
    }

    /// The plans that read an index for each branch of an `$or`, if one that is not `used` already allows that.
    fn unions(
        &self,
        conditions: &[&Node],
        used: Conditions,
        is_last_hope: bool,
    ) -> Result<Vec<Plan>> {
        for (number, node) in conditions.iter().enumerate() {
            if !matches!(node, Node::Or(_)) || used & condition(number) != 0 {
                continue;
            }
            let mut branches = Vec::new();
            gather_branches(node, &mut branches);
            let mut around = conditions.to_vec();
            around.remove(number);
            if (is_last_hope || branches.len() <= MAX_DISTRIBUTED)
                && let Some(plans) = self.union(&branches, &around)?
            {
                return Ok(plans);
            }
        }
        Ok(Vec::new())
    }

    /// A merge, if each branch can give the order, and the union of their narrowest scans unless that is the same.
    fn union(&self, branches: &[&Node], around: &[&Node]) -> Result<Option<Vec<Plan>>> {
        let is_distributed = branches.len() <= MAX_DISTRIBUTED;
        let (mut narrowest, mut sorted) = (Vec::new(), Vec::new());
        for branch in branches {
            let own = branch.conjuncts();
            let conditions: Vec<&Node> =
                own.iter().chain(around.iter().copied().filter(|_| is_distributed)).collect();
            let own_set = (0..own.len()).fold(0, |all, number| all | condition(number));
            let mut candidates = self.candidates(&conditions);
            candidates
                .retain(|it| it.narrowness > 0 && (it.is_partial || it.narrowed_by & own_set != 0));
            for candidate in &mut candidates {
                candidate.is_conclusive &= is_distributed || around.is_empty();
            }
            let mut candidates: Vec<_> =
                undominated(candidates).into_iter().map(Arc::new).collect();
            if candidates.is_empty() {
                return Ok(None);
            }
            sorted.extend(candidates.iter().find(|candidate| candidate.sorted.is_some()).cloned());
            let plans: Vec<_> =
                candidates.iter().map(|it| Plan::of(vec![it.clone()], None)).collect();
            let best = candidates.swap_remove(scan::cheapest(self.source, &plans)?);
            // Lists on several fields multiply, so a short branch can have thousands of ranges.
            self.source.filter.context().count(best.memory())?;
            narrowest.push(best);
            if sorted.iter().flat_map(|it| &it.sorted).map(Vec::len).sum::<usize>() > MAX_MERGED {
                sorted.clear();
            }
        }
        let mut plans = Vec::new();
        let can_merge = self.order.is_some()
            && sorted.len() == branches.len()
            && Optimization::SortMerge.is_on();
        if !can_merge
            || sorted.iter().zip(&narrowest).any(|(left, right)| !Arc::ptr_eq(left, right))
        {
            plans.push(Plan::of(narrowest, None));
        }
        if can_merge {
            plans.insert(0, Plan::of(sorted, self.order.cloned()));
        }
        Ok(Some(plans))
    }
}

/// Drops each candidate that a more promising one is as good as.
fn undominated(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    for place in (1..candidates.len()).rev() {
        if candidates[..place].iter().any(|better| better.dominates(&candidates[place])) {
            candidates.remove(place);
        }
    }
    candidates
}

fn gather_branches<'a>(node: &'a Node, branches: &mut Vec<&'a Node>) {
    match node {
        Node::Or(nodes) => nodes.iter().for_each(|node| gather_branches(node, branches)),
        other => branches.push(other),
    }
}
