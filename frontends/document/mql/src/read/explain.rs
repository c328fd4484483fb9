//! What `explain` learns from a query, and how it words that.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::Mutex;

use super::{MAX_NESTING, Reader};
use crate::pipeline::{Rows, Stage};
use crate::plan::Plan;
use crate::rows::{self, Condition, RowSource};
use crate::scan::{Examined, Source};
use crate::{Doc, Result, Value, doc};

/// What `explain` learns from a query.
#[derive(Default)]
pub(crate) struct Trace {
    /// The plan of the outermost query, and those that lost the race against it.
    pub(crate) plan: Mutex<Option<Doc>>,
    pub(super) rejected: Mutex<Vec<Doc>>,
    /// All of the work, that of the race and of inner queries too.
    pub(crate) examined: Arc<Examined>,
}

/// How much `explain` does, and of what.
#[derive(Clone, Copy)]
pub(crate) struct Explained {
    /// Whether the rows are read, to count their cost.
    pub(crate) executes: bool,
    /// Whether the query is the `count` command's, whose one row has the count as `n`.
    pub(crate) is_count: bool,
}

/// MongoDB's report on the query that `open` starts.
pub(crate) fn explain(
    namespace: Option<String>,
    Explained { executes, is_count }: Explained,
    open: impl FnOnce(Arc<Trace>) -> Result<Rows>,
) -> Result<Doc> {
    let (trace, started) = (Arc::new(Trace::default()), Instant::now());
    let mut rows = open(trace.clone())?;
    let mut plan = trace.plan.lock().take().unwrap_or_else(|| doc! { "stage": "EOF" });
    if is_count && plan.get("stage").as_str() == Some("GROUP") {
        plan.set("stage", "COUNT");
    }
    let rejected: Value = trace.rejected.lock().drain(..).collect();
    let planner =
        doc! { "namespace": namespace, "winningPlan": plan.clone(), "rejectedPlans": rejected };
    let reply = doc! { "explainVersion": "1", "queryPlanner": planner };
    if !executes {
        return Ok(reply);
    }
    if is_count {
        plan.set("nCounted", rows.next().transpose()?.map_or(0.into(), |row| row.doc.get("n")));
    }
    let returned = Value::count(rows.try_fold(0_u64, |count, row| row.map(|_| count + 1))?);
    let statistics = doc! {
        "executionSuccess": true,
        "nReturned": returned.clone(),
        "executionTimeMillis": Value::count(started.elapsed().as_millis()),
        "totalKeysExamined": Value::count(trace.examined.keys.load(Relaxed)),
        "totalDocsExamined": Value::count(trace.examined.documents.load(Relaxed)),
        "executionStages": plan.with("nReturned", returned),
    };
    Ok(reply.with("executionStats", statistics))
}

impl Reader {
    /// Records a plan, if this query is explained and it is the first.
    pub(super) fn trace_plan(&self, describe: impl FnOnce() -> Doc) {
        if let Some(trace) = &self.trace {
            trace.plan.lock().get_or_insert_with(describe);
        }
    }
}

/// A plan, and the stages that its scan has taken over.
pub(super) struct Outline<'a> {
    plan: &'a Plan,
    pub(super) is_counted: bool,
    pub(super) sorts_keys: bool,
    pub(super) skip: u64,
}

impl<'a> Outline<'a> {
    pub(super) fn of(plan: &'a Plan) -> Self {
        Self { plan, is_counted: false, sorts_keys: false, skip: 0 }
    }

    pub(super) fn describe(&self, source: &Source) -> Doc {
        let keys = self.plan.describe_keys(&source.collection, self.is_counted);
        let skips = if self.skip > 0 { &[Stage::Skip(self.skip)][..] } else { &[] };
        match (self.plan.is_conclusive(), self.sorts_keys) {
            (true, sorts) => self.plan.describe_rows(with_stages(with_sort(keys, sorts), skips)),
            (false, false) => with_stages(self.plan.describe_rows(keys), skips),
            // The filter reads documents before the sort, and those of the first rows are read again.
            (false, true) => {
                let sorted = with_sort(self.plan.describe_rows(keys), true);
                self.plan.describe_rows(with_stages(sorted, skips))
            }
        }
    }
}

pub(super) fn with_sort(input: Doc, sorts: bool) -> Doc {
    if sorts {
        doc! { "stage": "SORT", "inputStage": input }
    } else {
        input
    }
}

/// Puts the stages on top of a scan's description, in the order in which they run.
pub(super) fn with_stages(scan: Doc, stages: &[Stage]) -> Doc {
    // A reply may nest only so deep.
    let shown = stages.iter().take(MAX_NESTING).map(Stage::describe);
    shown.fold(scan, |input, stage| stage.with("inputStage", input))
}

/// A bucket or a table whose rows `explain` counts among the documents examined.
pub(super) struct Counted(pub(super) Arc<dyn RowSource>, pub(super) Arc<Examined>);

impl RowSource for Counted {
    fn read(
        &self,
        conditions: &[Condition],
        columns: Option<&[rows::Name]>,
    ) -> rows::Result<rows::Rows> {
        Ok(counted(self.0.read(conditions, columns)?, self.1.clone()))
    }

    fn read_sorted(
        &self,
        conditions: &[Condition],
        columns: Option<&[rows::Name]>,
        order: &[rows::Order],
    ) -> rows::Result<Option<rows::Runs>> {
        let examined = self.1.clone();
        let runs = self.0.read_sorted(conditions, columns, order)?;
        let count = move |run: rows::Result<rows::Rows>| Ok(counted(run?, examined.clone()));
        Ok(runs.map(|runs| Box::new(runs.map(count)) as rows::Runs))
    }

    fn has_index(&self, column: &str) -> bool {
        self.0.has_index(column)
    }
}

fn counted(rows: rows::Rows, examined: Arc<Examined>) -> rows::Rows {
    Box::new(rows.inspect(move |_| _ = examined.documents.fetch_add(1, Relaxed)))
}
