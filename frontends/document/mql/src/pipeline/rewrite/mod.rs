//! Rewrites a pipeline into one that gives the same rows for less work.
//!
//! ```text
//! $project {buyer: "$customer"}            $match {customer: 7}       an index can serve these three
//! $lookup  {as: "shop"}                    $sort  {placed: -1}
//! $match   {buyer: 7}               =>     $limit 10
//! $sort    {placed: -1}                    $project
//! $limit   10                              $lookup                    joins ten rows
//! ```
//!
//! There are three passes: [`filters`] move ahead, then lookups go whose results nothing reads, then [`limits`] and
//! their sorts move ahead. Each move rests on the [`origin`] of a field: where in a stage's input it came from.
//!
//! A rewrite may spare a row the stage that would have failed on it. It never shows a stage a row or a value that the
//! stage could not have met, unless the stage cannot fail: an error's text could tell a view's reader what is hidden.

mod filters;
mod limits;
mod origin;

pub(crate) use origin::{Origin, origin_through};

use super::{Pipeline, Stage};
use crate::Result;
use crate::needs::Needs;

impl Pipeline {
    /// Rewrites the stages. Those of nested pipelines are rewritten when they are run.
    pub(crate) fn optimize(&mut self) -> Result<()> {
        if self.stages.windows(2).all(is_settled) || !is_enabled() {
            return Ok(());
        }
        let stages = filters::push_down(std::mem::take(&mut self.stages))?;
        self.stages = limits::push_down(without_unread_lookups(stages), &self.context)?;
        Ok(())
    }
}

/// Whether no rewrite applies to two neighbours. It holds for all the stages of a `find` on a collection.
fn is_settled(pair: &[Stage]) -> bool {
    match pair {
        [_, Stage::Match(_)]
        | [Stage::Skip(_), Stage::Skip(_)]
        | [Stage::Limit(_), Stage::Limit(_)] => false,
        [Stage::Match(_) | Stage::Sort(_) | Stage::Skip(_) | Stage::Limit(_), _] => true,
        _ => false,
    }
}

/// Only tests can turn rewrites off.
pub(super) fn is_enabled() -> bool {
    #[cfg(test)]
    if crate::tests::switches::current().as_written {
        return false;
    }
    true
}

fn without_unread_lookups(stages: Vec<Stage>) -> Vec<Stage> {
    if !stages.iter().any(|stage| stage.joined_field().is_some()) {
        return stages;
    }
    let (mut needs, mut kept) = (Needs::whole(), Vec::<Stage>::new());
    for stage in stages.into_iter().rev() {
        // A field that is set again keeps the place among the others that the lookup gave it.
        let is_unread = |name| !needs.has_field(name) && !kept.iter().any(|it| it.may_set(name));
        if !stage.joined_field().is_some_and(is_unread) {
            needs = stage.needs(needs);
            kept.push(stage);
        }
    }
    kept.reverse();
    kept
}

impl Stage {
    /// The top-level field in which a lookup puts its result.
    fn joined_field(&self) -> Option<&str> {
        match self {
            Self::Lookup(lookup) => Some(&lookup.target.parts()[0]),
            Self::GraphLookup(lookup) => Some(&lookup.target.parts()[0]),
            _ => None,
        }
    }

    /// Whether it sets a top-level field, in the place that the field has if it is there.
    fn may_set(&self, name: &str) -> bool {
        match self {
            Self::Project(projection) => projection.overwrites(name),
            _ => self.joined_field() == Some(name),
        }
    }

    /// Whether it gives one row for each that it takes, in the same order.
    pub(super) fn is_one_to_one(&self) -> bool {
        matches!(
            self,
            Self::Project(_) | Self::ReplaceRoot(_) | Self::Lookup(_) | Self::GraphLookup(_)
        )
    }
}
