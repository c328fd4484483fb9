//! Running a pipeline on a collection or a view. Every read is a pipeline: `find` is one too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::Mutex;
use trefoil_engine::rights::{Caller, Grant};
use trefoil_engine::{Direction, Transaction};

use crate::collection::Collection;
use crate::command::statistics;
use crate::index::Kind;
use crate::namespace::Namespace;
use crate::pipeline::{
    Collections, FullScan, Pipeline, Rows, Stage, origin_through, rows_needed, rows_of,
};
use crate::plan::{Hints, Plan};
use crate::rows::{self, Condition, RowSource};
use crate::scan::{self, Examined, Source};
use crate::{Context, Doc, Path, Result, Text, Value, code, doc, ensure};

/// How deep views and lookups may be built on one another.
const MAX_NESTING: usize = 20;

/// One database under one snapshot.
#[derive(Clone)]
pub(crate) struct Reader {
    pub(crate) tx: Transaction,
    database: Text,
    nesting: usize,
    pub(crate) trace: Option<Arc<Trace>>,
}

/// What `explain` learns from a query.
#[derive(Default)]
pub(crate) struct Trace {
    /// The plan of the outermost query.
    pub(crate) plan: Mutex<Option<Doc>>,
    pub(crate) examined: Arc<Examined>,
}

/// MongoDB's report on the query that `open` starts. If it `executes`, the rows are read to count their cost.
pub(crate) fn explain(
    namespace: Option<String>,
    executes: bool,
    open: impl FnOnce(Arc<Trace>) -> Result<Rows>,
) -> Result<Doc> {
    let (trace, started) = (Arc::new(Trace::default()), Instant::now());
    let mut rows = open(trace.clone())?;
    let plan = trace.plan.lock().take().unwrap_or_else(|| doc! { "stage": "EOF" });
    let planner =
        doc! { "namespace": namespace, "winningPlan": plan.clone(), "rejectedPlans": Vec::new() };
    let mut reply = doc! { "explainVersion": "1", "queryPlanner": planner };
    if executes {
        let returned = Value::count(rows.try_fold(0_u64, |count, row| row.map(|_| count + 1))?);
        reply = reply.with(
            "executionStats",
            doc! {
                "executionSuccess": true,
                "nReturned": returned.clone(),
                "executionTimeMillis": Value::count(started.elapsed().as_millis()),
                "totalKeysExamined": Value::count(trace.examined.keys.load(Relaxed)),
                "totalDocsExamined": Value::count(trace.examined.documents.load(Relaxed)),
                "executionStages": plan.with("nReturned", returned),
            },
        );
    }
    Ok(reply)
}

impl Reader {
    pub(crate) fn new(tx: Transaction, database: &Text) -> Self {
        Self { tx, database: database.clone(), nesting: 0, trace: None }
    }

    fn nested(&self) -> Result<Self> {
        ensure!(
            self.nesting < MAX_NESTING,
            code::VIEW_DEPTH_LIMIT_EXCEEDED,
            "views and lookups are nested more than {MAX_NESTING} deep"
        );
        Ok(Self { nesting: self.nesting + 1, ..self.clone() })
    }

    /// Gives up the rights that the author of a view lacked, so that it cannot borrow its reader's.
    fn limit_to(&mut self, limit: &BTreeSet<Grant>, view: &str) {
        let caller = match self.tx.caller() {
            Some(reader) => Caller {
                name: format!("{} or the author of view {view}", reader.name),
                ..reader.limited_to(limit)
            },
            None => Caller {
                account: None,
                name: format!("the author of view {view}"),
                grants: limit.clone(),
            },
        };
        self.tx = self.tx.clone().for_caller(Some(Arc::new(caller)));
    }

    fn find(&self, name: &str) -> Result<Option<Arc<Collection>>> {
        if name.is_empty() {
            Ok(None)
        } else {
            Namespace::new(&self.database, name)?.find(&self.tx)
        }
    }

    /// The match of a filter that the planner can [answer unparsed](Plan::for_bare_id), under the collection's collation.
    pub(crate) fn point_read(
        &self,
        collection: Option<&Collection>,
        filter: &Doc,
        hints: &Hints,
    ) -> Result<Option<Rows>> {
        let Some(collection) = collection else { return Ok(None) };
        let Some(key) = Plan::for_bare_id(collection, filter, hints) else { return Ok(None) };
        let examined = self.trace.as_ref().map(|trace| &*trace.examined);
        let found = scan::fetch(&self.tx, collection, &key, examined)?;
        if let Some(trace) = &self.trace {
            trace.plan.lock().get_or_insert_with(|| Plan::ById(key).describe(collection));
        }
        Ok(Some(Box::new(found.map(|doc| Ok(doc.into())).into_iter())))
    }

    /// A collection that does not exist reads as empty.
    pub(crate) fn run(
        &self,
        collection: Option<Arc<Collection>>,
        mut pipeline: Pipeline,
        hints: &Hints,
    ) -> Result<Rows> {
        if let Some(view) = &collection
            && let Some((source, stages)) = view.definition.view()
        {
            let same = view.definition.collation == pipeline.context.collation;
            ensure!(
                same,
                code::OPTION_NOT_SUPPORTED_ON_VIEW,
                "Cannot override a view's default collation"
            );
            let stages = Pipeline::parse_nested(stages.as_list(), &pipeline.context)?.stages;
            let mut inner = self.nested()?;
            let mut later = Vec::new();
            if let Some(limit) = &view.definition.author_rights {
                inner.limit_to(limit, &view.name.join("."));
                // The reader's own stages keep the reader's rights. Those that read nothing else need none.
                pipeline.optimize()?;
                let plain =
                    pipeline.stages.iter().take_while(|it| it.reads_only_its_input()).count();
                later = pipeline.stages.split_off(plain);
            }
            let later = Pipeline::of(later, &pipeline.context);
            pipeline.stages.splice(..0, stages);
            return self.chain(inner.run(self.find(&source)?, pipeline, hints)?, later);
        }
        pipeline.optimize()?;
        let input = match (collection, pipeline.stages.first()) {
            (Some(collection), Some(Stage::Statistics(name, options))) => {
                let rows = statistics::stage(&self.tx, &collection, name, options)?;
                pipeline.stages.remove(0);
                rows_of(rows)
            }
            (None, Some(Stage::Statistics(name, _))) => {
                ensure!(
                    name == "$indexStats",
                    code::NAMESPACE_NOT_FOUND,
                    "{name} needs a collection that exists"
                );
                pipeline.stages.remove(0);
                rows_of(Vec::new())
            }
            (_, Some(Stage::From(_))) => rows_of(Vec::new()),
            (Some(collection), _) => self.scan(collection, &mut pipeline, hints)?,
            (None, _) => pipeline.take_filter().map(|_| rows_of(Vec::new()))?,
        };
        self.chain(input, pipeline)
    }

    /// Passes rows through stages, which may read this database's other collections.
    pub(crate) fn chain(&self, input: Rows, pipeline: Pipeline) -> Result<Rows> {
        if pipeline.stages.is_empty() {
            return Ok(input);
        }
        pipeline.run(input, &(Arc::new(self.clone()) as Arc<dyn Collections>))
    }

    /// Takes over the pipeline's leading filter and, if an index gives that order, its sort.
    fn scan(
        &self,
        collection: Arc<Collection>,
        pipeline: &mut Pipeline,
        hints: &Hints,
    ) -> Result<Rows> {
        let filter = pipeline.take_filter()?;
        let order = if let Some(Stage::Sort(order)) = pipeline.stages.first() {
            Some(order.clone())
        } else {
            None
        };
        let needed = rows_needed(&pipeline.stages[usize::from(order.is_some())..]);
        let plan = Plan::choose(&self.tx, &collection, &filter, order.as_ref(), needed, hints)?;
        let gives_order = order.is_some() && plan.is_sorted();
        if gives_order {
            pipeline.stages.remove(0);
        }
        if let Some(trace) = &self.trace {
            trace
                .plan
                .lock()
                .get_or_insert_with(|| describe(plan.describe(&collection), &pipeline.stages));
        }
        let examined = self.trace.as_ref().map(|trace| trace.examined.clone());
        let tx = self.tx.clone();
        if let Plan::Scans(scans) = &plan
            && let [scan] = &scans[..]
            && let (None, Direction::Ascending, [range]) =
                (scan.index, scan.direction, &scan.ranges[..])
            && !gives_order
            && FullScan::can_run(&pipeline.stages)
        {
            let (range, counts_keys) = (range.clone(), !scan.is_natural());
            return Ok(
                FullScan { tx, collection, range, filter, examined, counts_keys }.run(pipeline)
            );
        }
        Source { tx, collection, filter, examined }.rows(plan, order)
    }
}

/// Puts the stages on top of a scan's description, in the order in which they run.
fn describe(scan: Doc, stages: &[Stage]) -> Doc {
    // A reply may nest only so deep.
    let shown = stages.iter().take(MAX_NESTING).map(Stage::describe);
    shown.fold(scan, |input, stage| stage.with("inputStage", input))
}

/// A bucket or a table whose rows `explain` counts among the documents examined.
struct Counted(Arc<dyn RowSource>, Arc<Examined>);

impl RowSource for Counted {
    fn read(
        &self,
        conditions: &[Condition],
        columns: Option<&[rows::Name]>,
    ) -> rows::Result<rows::Rows> {
        let examined = self.1.clone();
        let rows = self.0.read(conditions, columns)?;
        Ok(Box::new(rows.inspect(move |_| _ = examined.documents.fetch_add(1, Relaxed))))
    }

    fn has_index(&self, column: &str) -> bool {
        self.0.has_index(column)
    }
}

impl Collections for Reader {
    fn open(&self, source: &rows::Source) -> Result<Arc<dyn RowSource>> {
        let source = rows::open(&self.tx, source)?;
        let Some(trace) = &self.trace else { return Ok(source) };
        trace.plan.lock().get_or_insert_with(|| doc! { "stage": "FROM" });
        Ok(Arc::new(Counted(source, trace.examined.clone())))
    }

    fn aggregate(&self, collection: &str, pipeline: Pipeline) -> Result<Rows> {
        self.nested()?.run(self.find(collection)?, pipeline, &Hints::default())
    }

    fn is_remote(&self) -> bool {
        #[cfg(test)]
        if crate::tests::switches::current().remote {
            return true;
        }
        self.tx.engine().is_shared()
    }

    fn has_index(&self, collection: &str, path: &Path, context: &Context) -> Result<bool> {
        let Some(collection) = self.find(collection)? else { return Ok(false) };
        if let Some((source, stages)) = collection.definition.view() {
            let stages = Pipeline::parse_nested(stages.as_list(), context)?.stages;
            let Some(path) = origin_through(&stages, path) else { return Ok(false) };
            return self.nested()?.has_index(&source, &path, context);
        }
        let collation = &context.collation;
        let mut usable =
            collection.indexes.iter().filter(|index| index.ready).map(|index| &index.definition);
        let by_id = path.as_str() == "_id" && collection.definition.collation == *collation;
        Ok(by_id
            || usable.any(|index| {
                let leads = match &index.kind {
                    Kind::Wildcard(wildcard) => wildcard.holds(path.as_str()),
                    _ => index.fields.first().is_some_and(|field| field.path == *path),
                };
                leads && !index.hidden && index.partial.is_none() && index.collation == *collation
            }))
    }
}
