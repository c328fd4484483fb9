//! Predicate pushdown: each condition of a `$match` moves as far ahead as it holds the same meaning.
//!
//! | Ahead of | moves a condition |
//! |---|---|
//! | `$sort`, `$match` | always |
//! | `$project`, `$set`, `$unset`, `$replaceRoot` | on fields that pass unchanged or are renamed |
//! | `$unwind`, `$lookup`, `$graphLookup` | on other fields |
//! | `$lookup` with `$unwind` | on the joined document: into the lookup's query |
//! | `$group` | that compares the key with values |
//! | `$unionWith` | always, and a copy goes into the other pipeline |
//!
//! Where the input only says that a row *may* pass, a copy moves ahead and the condition stays. A condition that can
//! fail passes only stages that keep every row, and never overtakes one that was written before it. One that never
//! holds stays, as in MongoDB, so that it hides no error of an earlier stage.

use super::Origin;
use crate::filter::Node;
use crate::pipeline::Stage;
use crate::{Filter, Path, Result};

struct Condition {
    node: Node,
    can_fail: bool,
    /// Whether the condition itself has stayed behind.
    is_copy: bool,
}

/// What a condition becomes ahead of a stage.
enum Crossing {
    /// It need not be tested afterwards.
    Moved(Node),
    /// This holds for every row that will pass it, and perhaps for others.
    Implied(Node),
    /// The stage has taken it over.
    Absorbed,
}

pub(super) fn push_down(written: Vec<Stage>) -> Result<Vec<Stage>> {
    let mut stages = Vec::with_capacity(written.len());
    for stage in written {
        match stage {
            // `$text` is allowed only at the head, and must not get there by a rewrite.
            Stage::Match(filter) if filter.search().is_none() && !stages.is_empty() => {
                add_filter(&mut stages, &filter)?;
            }
            other => stages.push(other),
        }
    }
    Ok(stages)
}

fn add_filter(stages: &mut Vec<Stage>, filter: &Filter) -> Result<()> {
    let condition =
        |node: &Node| Condition { node: node.clone(), can_fail: node.can_fail(), is_copy: false };
    let mut moving: Vec<_> = filter.root().conjuncts().iter().map(condition).collect();
    let mut place = stages.len();
    while !moving.is_empty() {
        let mut staying = Vec::new();
        for condition in std::mem::take(&mut moving) {
            filter.context().step()?;
            let before = &mut stages[..place];
            let may_move = !condition.node.never_holds()
                && (!condition.can_fail || staying.is_empty() && keeps_every_row(before));
            let crossing = if may_move { cross(before, &condition.node, filter)? } else { None };
            match crossing {
                Some(Crossing::Moved(node)) => moving.push(Condition { node, ..condition }),
                Some(Crossing::Implied(node)) if !condition.can_fail => {
                    moving.push(Condition { node, is_copy: true, can_fail: false });
                    staying.extend((!condition.is_copy).then_some(condition.node));
                }
                Some(Crossing::Absorbed) => {}
                _ => staying.push(condition.node),
            }
        }
        if !staying.is_empty() {
            stages.insert(place, Stage::Match(filter.with_conditions(staying)));
        }
        place = place.saturating_sub(1);
    }
    Ok(())
}

/// Of the last of `stages`.
fn keeps_every_row(stages: &[Stage]) -> bool {
    stages.last().is_some_and(|stage| stage.is_one_to_one() || matches!(stage, Stage::Sort(_)))
}

/// Takes `node` across the last of `stages`, if it can cross.
fn cross(stages: &mut [Stage], node: &Node, filter: &Filter) -> Result<Option<Crossing>> {
    if let [.., Stage::Lookup(lookup), Stage::Unwind(unwind)] = stages
        && unwind.path == lookup.target
        && !unwind.keep_empty
        && unwind.index.is_none()
        && let Some(inner) = node.renamed(&|path| below(&lookup.target, path))
    {
        lookup.filters.push(filter.with_conditions(vec![inner]));
        return Ok(Some(Crossing::Absorbed));
    }
    Ok(match stages {
        // The filters at the head become one, in the order in which they stand.
        [] | [Stage::Match(_)] => None,
        [.., Stage::Match(_) | Stage::Sort(_)] => Some(Crossing::Moved(node.clone())),
        [.., Stage::UnionWith(_, other)] => {
            filter.context().count(node.memory())?;
            other.stages.push(Stage::Match(filter.with_conditions(vec![node.clone()])));
            Some(Crossing::Moved(node.clone()))
        }
        // A group's key stands for values that are equal but differ, such as 1 and 1.0, or null and a missing one.
        [.., Stage::Group(group)] if node.only_compares() => {
            renamed(node, &|path| group.origin(path))
        }
        [.., stage]
            if stage.is_one_to_one() || matches!(stage, Stage::Unwind(_) | Stage::Redact(_)) =>
        {
            renamed(node, &|path| stage.origin(path))
        }
        _ => None,
    })
}

fn renamed(node: &Node, origin: &dyn Fn(&Path) -> Option<Origin>) -> Option<Crossing> {
    if let Some(moved) = node.renamed(&|path| origin(path)?.exact()) {
        return Some(Crossing::Moved(moved));
    }
    let implied = node.renamed(&|path| Some(origin(path)?.at_least()))?;
    node.needs_a_scalar().then_some(Crossing::Implied(implied))
}

/// The rest of `path`, if it lies below `prefix`.
fn below(prefix: &Path, path: &Path) -> Option<Path> {
    let rest = path.parts().strip_prefix(prefix.parts()).filter(|rest| !rest.is_empty())?;
    Path::from_parts(rest).ok()
}
