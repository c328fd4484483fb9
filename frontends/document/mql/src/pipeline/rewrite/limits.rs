//! Limit pushdown: `$skip`, `$limit` and a `$sort` that has a limit move ahead of the stages that change each row.
//! So only the rows of one page are reshaped or joined, and an index may give the order.

use super::Origin;
use crate::pipeline::{Stage, rows_needed};
use crate::{Context, Doc, Path, Result, SortOrder, Value};

/// Ahead of a projection a sort holds larger rows, which is worth it only for this many.
const MOST_ROWS_UNPROJECTED: u64 = 10_000;

pub(super) fn push_down(written: Vec<Stage>, context: &Context) -> Result<Vec<Stage>> {
    let mut stages = Vec::with_capacity(written.len());
    let mut written = written.into_iter();
    while let Some(stage) = written.next() {
        context.step()?;
        match stage {
            Stage::Skip(_) | Stage::Limit(_) => add_bound(&mut stages, stage),
            Stage::Sort(order) => {
                add_sort(&mut stages, order, rows_needed(written.as_slice()), context);
            }
            other => stages.push(other),
        }
    }
    Ok(stages)
}

fn add_bound(stages: &mut Vec<Stage>, bound: Stage) {
    let place = stages.iter().rposition(|stage| !stage.is_one_to_one()).map_or(0, |last| last + 1);
    match (stages[..place].last_mut(), bound) {
        (Some(Stage::Skip(earlier)), Stage::Skip(more)) => *earlier = earlier.saturating_add(more),
        (Some(Stage::Limit(earlier)), Stage::Limit(limit)) => *earlier = limit.min(*earlier),
        (_, bound) => stages.insert(place, bound),
    }
}

fn add_sort(stages: &mut Vec<Stage>, mut order: SortOrder, needed: u64, context: &Context) {
    if needed == u64::MAX {
        return stages.push(Stage::Sort(order));
    }
    let mut place = stages.len();
    let mut holds_few = needed <= MOST_ROWS_UNPROJECTED && context.allow_disk_use;
    loop {
        let crossed = match &stages[..place] {
            [.., Stage::Lookup(_) | Stage::GraphLookup(_)] => 1,
            [.., Stage::Project(_) | Stage::ReplaceRoot(_)] if holds_few => 1,
            // The limit must stay behind, but only the rows that it takes are joined.
            [earlier @ .., Stage::Lookup(lookup), Stage::Unwind(unwind)]
                if unwind.path == lookup.target
                    && context.allow_disk_use
                    && (unwind.keep_empty || cannot_fail(&order, earlier)) =>
            {
                holds_few = false;
                2
            }
            _ => break,
        };
        let Some(earlier) = ahead_of(&stages[place - crossed..place], &order, context) else {
            break;
        };
        (order, place) = (earlier, place - crossed);
    }
    stages.insert(place, Stage::Sort(order));
}

/// A sort fails on two arrays side by side, and a stored `_id` is no array.
fn cannot_fail(order: &SortOrder, earlier: &[Stage]) -> bool {
    let id = Path::id();
    let keeps_id =
        |stage: &Stage| stage.origin(&id).and_then(Origin::exact).is_some_and(|path| path == id);
    let may_be_array = |path: &Path| *path != id || !earlier.iter().all(keeps_id);
    order.paths().is_some_and(|paths| paths.iter().filter(|term| may_be_array(term.0)).count() < 2)
}

/// The same order in the input of `stages`. A sort tells apart more than a filter does, such as a scalar in an array
/// from nothing, so the top-level field of each path must pass whole.
fn ahead_of(stages: &[Stage], order: &SortOrder, context: &Context) -> Option<SortOrder> {
    let mut spec = Doc::new();
    for (path, descending) in order.paths()? {
        let (field, rest) = path.parts().split_at(1);
        let field = Path::from_parts(field).ok()?;
        let source =
            stages.iter().try_rfold(field, |field, stage| stage.origin(&field)?.exact())?;
        let source = Path::from_parts(source.parts().iter().chain(rest)).ok()?;
        if spec.contains(source.as_str()) {
            return None;
        }
        spec.set(source.as_str(), Value::Int(if descending { -1 } else { 1 }));
    }
    SortOrder::parse(&spec, &context.collation).ok()
}
