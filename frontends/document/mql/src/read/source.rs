//! The start of a pipeline on a collection: which of its stages the scan takes over.
//!
//! | Stages | Taken over |
//! |---|---|
//! | `$match` | always |
//! | `$sort` | if an index gives the order; with a limit, also if it merely holds the fields |
//! | `$skip` | unless a sort is left |
//! | `$group` that only counts | unless each document must be tested; with no filter, the [kept count](crate::counts) answers |
//! | `$project` that only keeps fields | if the keys hold them |

use std::sync::Arc;

use trefoil_engine::Direction;

use super::Reader;
use super::explain::{self, Outline};
use super::groups::{Ends, Tally};
use crate::collection::Collection;
use crate::counts::Counts;
use crate::needs::Needs;
use crate::pipeline::{FullScan, Pipeline, Rows, Stage, fields_needed, rows_needed};
use crate::plan::{Hints, Optimization, Plan, Planner};
use crate::scan::{self, Page, Scan, Source};
use crate::{Result, SortOrder, doc};

impl Reader {
    /// The rows for the stages that it leaves in `pipeline`.
    pub(super) fn scan(
        &self,
        collection: Arc<Collection>,
        pipeline: &mut Pipeline,
        hints: &Hints,
    ) -> Result<Rows> {
        let filter = pipeline.take_filter()?;
        let stages = &mut pipeline.stages;
        let is_unfiltered = filter.root().conjuncts().is_empty() && filter.search().is_none();
        if is_unfiltered
            && hints.index.is_none()
            && Optimization::KeptCount.is_on()
            && let Some(tally) = Tally::of(stages)
        {
            self.trace_plan(|| doc! { "stage": "RECORD_STORE_FAST_COUNT" });
            let tx = self.tx.clone();
            let count = move |most| Ok(Counts::of(&tx, &collection)?.documents().min(most));
            return Ok(tally.take_over(stages, count));
        }
        let distinct = hints.distinct.as_ref().filter(|_| stages.is_empty());
        let needs = distinct.map_or_else(
            || fields_needed(stages),
            |path| {
                let mut needs = Needs::default();
                needs.add(path);
                needs
            },
        );
        let source = Arc::new(Source {
            tx: self.tx.clone(),
            collection,
            filter,
            is_projected: ends_in_projection_of(stages, &needs),
            needs,
            examined: self.trace.as_ref().map(|trace| trace.examined.clone()),
        });
        let order = match stages.first() {
            Some(Stage::Sort(order)) => Some(Arc::new(order.clone())),
            _ => None,
        };
        let sorts = usize::from(order.is_some());
        let planner = Planner::new(&source, order.as_ref());

        if let Some(key) = planner.by_id(hints) {
            stages.drain(..sorts);
            self.trace_plan(|| explain::with_stages(Plan::describe_by_id(), stages));
            let found =
                scan::fetch(&source.tx, &source.collection, &key, source.examined.as_deref())?;
            let is_match = found.as_ref().map_or(Ok(false), |doc| source.filter.matches(doc))?;
            return Ok(Box::new(found.filter(|_| is_match).map(|doc| Ok(doc.into())).into_iter()));
        }
        let ends = Ends::of(&stages[sorts..]);
        let seeking = match (distinct, &ends) {
            (Some(path), _) => planner.distinct(path, true, hints)?,
            (_, Some(ends)) => ends.plan(&source, order.as_deref(), hints)?,
            _ => None,
        };
        if let Some(plan) = seeking {
            stages.drain(..sorts);
            self.trace_plan(|| explain::with_stages(Outline::of(&plan).describe(&source), stages));
            let page = Page { is_ordered: false, skip: 0, limit: u64::MAX };
            let rows = Scan::new(&source, plan, page);
            return Ok(match ends {
                Some(ends) => ends.one_for_each(rows, source.filter.context()),
                None => Box::new(rows),
            });
        }

        let (skip, later) = match &stages[sorts..] {
            [Stage::Skip(skip @ 1..), later @ ..] => (*skip, later),
            later => (0, later),
        };
        let page = Page { is_ordered: order.is_some(), skip, limit: rows_needed(later) };
        let plans = planner.plans(hints, page.limit != u64::MAX)?;
        let traced = plans.iter().filter(|_| self.trace.is_some());
        let mut rejected: Vec<_> = traced
            .map(|plan| {
                explain::with_sort(Outline::of(plan).describe(&source), !page.is_served_by(plan))
            })
            .collect();
        let (place, scan) = scan::race(&source, plans, page)?;
        if let Some(trace) = self.trace.as_ref().filter(|trace| trace.plan.lock().is_none()) {
            rejected.remove(place);
            *trace.rejected.lock() = rejected;
        }
        Ok(self.take_over(&source, scan, order, page, pipeline))
    }

    /// The rows of the scan that was chosen.
    fn take_over(
        &self,
        source: &Arc<Source>,
        scan: Scan,
        order: Option<Arc<SortOrder>>,
        page: Page,
        pipeline: &mut Pipeline,
    ) -> Rows {
        let stages = &mut pipeline.stages;
        let paging = usize::from(page.is_ordered) + usize::from(page.skip > 0);
        let mut outline = Outline::of(&scan.plan);
        if let Some((candidate, order)) = scan.keys_to_sort(page).zip(order) {
            stages.drain(..paging);
            (outline.sorts_keys, outline.skip) = (true, page.skip);
            self.trace_plan(|| explain::with_stages(outline.describe(source), stages));
            return scan::top(source.clone(), candidate.clone(), order, page);
        }
        if source.is_projected && scan.plan.is_index_only() {
            stages.pop();
        }
        let mut tally = None;
        if page.is_served_by(&scan.plan) {
            stages.drain(..paging);
            outline.skip = page.skip;
            let tests_records =
                scan.plan.only_scan().is_some_and(|it| it.index.is_none() && !it.is_conclusive);
            if !tests_records {
                tally = Tally::of(stages);
            }
        }
        outline.is_counted = tally.is_some() && scan.keys_to_count().is_some();
        self.trace_plan(|| explain::with_stages(outline.describe(source), stages));
        if let Some(tally) = tally {
            return tally.take_over(stages, |most| scan.count_rows(most));
        }
        let has_paged = page.is_served_by(&scan.plan) && paging > 0;
        match full_scan(source, &scan.plan, stages).filter(|_| !has_paged) {
            Some(full_scan) => full_scan.run(pipeline),
            None => Box::new(scan),
        }
    }
}

/// A scan on every core, if the plan reads one range of records for stages that can run so.
fn full_scan(source: &Source, plan: &Plan, stages: &[Stage]) -> Option<FullScan> {
    let scan = plan.only_scan().filter(|_| FullScan::can_run(stages))?;
    let (None, Direction::Ascending, [range]) = (scan.index, scan.direction, &scan.ranges[..])
    else {
        return None;
    };
    Some(FullScan {
        tx: source.tx.clone(),
        collection: source.collection.clone(),
        range: range.clone(),
        filter: source.filter.clone(),
        examined: source.examined.clone(),
        counts_keys: !scan.natural,
    })
}

/// Whether the stages only pick rows, and then keep exactly the top-level fields that they need.
fn ends_in_projection_of(stages: &[Stage], needs: &Needs) -> bool {
    let [picking @ .., Stage::Project(projection)] = stages else { return false };
    let Some((kept, mut needed)) = projection.kept().zip(needs.paths()) else { return false };
    picking.iter().all(|stage| matches!(stage, Stage::Sort(_) | Stage::Skip(_) | Stage::Limit(_)))
        && needed.all(|path| matches!(path.parts(), [name] if kept.contains(&name)))
}
