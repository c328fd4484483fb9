//! The two kinds of `$group` that need not see every row: one that counts, and one that keeps a row of each group.

use std::sync::Arc;

use crate::accumulator::State;
use crate::expr::Expr;
use crate::pipeline::{Rows, Stage};
use crate::plan::{Hints, Plan, Planner};
use crate::scan::{Scan, Source};
use crate::value::key;
use crate::{Context, Doc, Path, Result, SortOrder, Text, Value};

/// One group with nothing but `{$sum: 1}`, which is what `count`, `countDocuments` and `$count` come to.
pub(super) struct Tally {
    /// How many stages it stands for: the group, and a limit before it.
    stages: usize,
    most: u64,
    id: Value,
    names: Vec<Text>,
}

impl Tally {
    pub(super) fn of(stages: &[Stage]) -> Option<Self> {
        let (stages, most, group) = match stages {
            [Stage::Limit(most), Stage::Group(group), ..] => (2, *most, group),
            [Stage::Group(group), ..] => (1, u64::MAX, group),
            _ => return None,
        };
        let Expr::Literal(id) = group.id() else { return None };
        let names = group.outputs().iter().map(|(name, accumulator)| {
            let counts = matches!(accumulator.initial(), State::Sum(_))
                && matches!(accumulator.input(), Expr::Literal(Value::Int(1)));
            counts.then(|| name.clone())
        });
        Some(Self { stages, most, id: id.clone().or_null(), names: names.collect::<Option<_>>()? })
    }

    /// Removes its stages, and gives their result: one row, or none if there is nothing to count. `count` is told
    /// where it may stop.
    pub(super) fn take_over(
        self,
        stages: &mut Vec<Stage>,
        count: impl FnOnce(u64) -> Result<u64> + Send + 'static,
    ) -> Rows {
        stages.drain(..self.stages);
        let count = move || match count(self.most) {
            Ok(0) => None,
            counted => Some(counted.map(|count| {
                let counts = self.names.into_iter().map(|name| (name, Value::count(count)));
                Doc::from_iter([(Text::from_static("_id"), self.id)].into_iter().chain(counts))
                    .into()
            })),
        };
        Box::new(std::iter::once_with(count).flatten())
    }
}

/// Groups by one field, with nothing but `$first`, or nothing but `$last`.
pub(super) struct Ends {
    path: Path,
    /// `None` if it has no accumulator, so that any row will do.
    wants_last: Option<bool>,
}

impl Ends {
    pub(super) fn of(stages: &[Stage]) -> Option<Self> {
        let [Stage::Group(group), ..] = stages else { return None };
        let Expr::Field(path) = group.id() else { return None };
        let mut wants_last = None;
        for (_, accumulator) in group.outputs() {
            let State::Ends { last, limit: None, .. } = *accumulator.initial() else { return None };
            if *wants_last.get_or_insert(last) != last {
                return None;
            }
        }
        Some(Self { path: path.clone(), wants_last })
    }

    /// A plan that gives the groups one after another, and the wanted row as the first of each.
    pub(super) fn plan(
        &self,
        source: &Arc<Source>,
        order: Option<&SortOrder>,
        hints: &Hints,
    ) -> Result<Option<Plan>> {
        // Without a sort, the first row is the one that a scan of the collection would meet first. No index has a
        // capped collection's order.
        if order.is_none()
            && self.wants_last.is_some()
            && source.collection.definition.cap.is_some()
        {
            return Ok(None);
        }
        let id = Path::id();
        let Some(mut terms) = order.map_or(Some(vec![(&id, false)]), SortOrder::paths) else {
            return Ok(None);
        };
        let is_reversed = self.wants_last == Some(true);
        terms.iter_mut().for_each(|(_, descending)| *descending ^= is_reversed);
        let as_asked = terms.iter().any(|&(path, descending)| *path == self.path && descending);
        // Within a group its own field has one value, so where and how the sort has it does not matter.
        terms.retain(|(path, _)| **path != self.path && self.wants_last.is_some());
        for descending in [as_asked, !as_asked] {
            let terms = [(&self.path, descending)].into_iter().chain(terms.iter().copied());
            let order = Arc::new(SortOrder::by(terms, &source.filter.context().collation));
            if let Some(plan) =
                Planner::new(source, Some(&order)).distinct(&self.path, false, hints)?
            {
                return Ok(Some(plan));
            }
        }
        Ok(None)
    }

    /// The scan may give further rows of a group, which `$last` must not see.
    pub(super) fn one_for_each(self, scan: Scan, context: &Context) -> Rows {
        if self.wants_last != Some(true) {
            return Box::new(scan);
        }
        let (collation, mut last_key) = (context.collation.clone(), Vec::new());
        Box::new(scan.filter(move |row| {
            let Ok(row) = row else { return true };
            let key = key::encode(&self.path.get(&row.doc).or_null(), &collation);
            std::mem::replace(&mut last_key, key) != last_key
        }))
    }
}
