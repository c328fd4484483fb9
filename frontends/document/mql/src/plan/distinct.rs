//! Plans that need one match for each value of a field, and so seek past the value's other entries.
//!
//! `distinct` is one such query. Another is a `$group` by the field that keeps only its first row. The rows that
//! such a plan gives still go through `distinct` or the `$group`, so it may give more than it must.

use super::shape::Column;
use super::{Optimization, Plan, Planner};
use crate::filter::Node;
use crate::index::Index;
use crate::{Path, Result};

/// Which entries a scan may pass over once it has given a row.
#[derive(Clone, Copy)]
pub(crate) struct Repeats {
    /// Those that agree with the row's entry up to and with this column.
    pub(crate) column: usize,
    /// For `distinct`, a null key counts only if the row has a null: a missing field gives no value.
    pub(crate) wants_values: bool,
}

impl Planner<'_> {
    /// A plan that gives the first match, in the planner's order if it has one, for each value at `path`.
    /// With `wants_values`, each element of an array is a value, and a document without one need not be found.
    pub(crate) fn distinct(
        &self,
        path: &Path,
        wants_values: bool,
        hints: &super::Hints,
    ) -> Result<Option<Plan>> {
        let filter = &self.source.filter;
        if filter.search().is_some() || hints.has_bounds() || !Optimization::DistinctScan.is_on() {
            return Ok(None);
        }
        let hinted = match &hints.index {
            Some(hint) if hint.get("$natural").is_missing() => Some(self.hinted_place(hint)?),
            Some(_) => return Ok(None),
            None => None,
        };
        let column_in = |index: &Index| {
            let definition = &index.definition;
            let column = definition.fields.iter().position(|it| it.path == *path && !it.hashed);
            column.filter(|_| definition.collation == *self.collation)
        };
        let conditions: Vec<&Node> = filter.root().conjuncts().iter().collect();
        let mut found = Vec::new();
        for place in self.usable(&conditions, |index| column_in(index).is_some()) {
            let index = &self.collection.indexes[place];
            let (Some(column), Some(candidate)) =
                (column_in(index), self.build(Some(place), &conditions, wants_values).pop())
            else {
                continue;
            };
            let is_multikey = |number| Column::of(self.collection, Some(place), number).multikey;
            // Bounds on an array select entries, and would hide the other elements of a match.
            let is_bound_in_array = (0..candidate.fields).filter(|&at| is_multikey(at)).any(|at| {
                let first = &index.definition.fields[at].path.parts()[0];
                conditions.iter().any(|node| {
                    node.any(
                        &mut |it| matches!(it, Node::Field(path, _) if path.parts()[0] == *first),
                    )
                })
            });
            if hinted.is_none_or(|hinted| hinted == Some(place))
                && candidate.is_conclusive
                && (column == 0 || candidate.narrowness > 0)
                && !(is_multikey(column) && (is_bound_in_array || path.has_position()))
                && (self.order.is_none()
                    || candidate.sorted.as_ref().is_some_and(|it| it.len() == 1))
            {
                found.push((column, candidate));
            }
        }
        let best = found.into_iter().max_by_key(|(column, candidate)| {
            (
                std::cmp::Reverse(column.saturating_sub(candidate.listed_columns)),
                candidate.promise(),
            )
        });
        let Some((column, candidate)) = best else { return Ok(None) };
        // Another index may leave only a few matches, where this one has many values.
        let others = self.unordered().candidates(&conditions);
        if hinted.is_none() && others.iter().any(|it| it.narrowed_by & !candidate.narrowed_by != 0)
        {
            return Ok(None);
        }
        Ok(Some(Plan { repeats: Some(Repeats { column, wants_values }), ..self.plan(candidate) }))
    }
}
