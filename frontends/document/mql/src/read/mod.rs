//! Running a pipeline on a collection or a view. Every read is a pipeline: `find` is one too.

mod explain;
mod groups;
mod source;

use std::collections::BTreeSet;
use std::sync::Arc;

use trefoil_engine::Transaction;
use trefoil_engine::rights::{Caller, Grant};

use self::explain::Counted;
pub(crate) use self::explain::{Explained, Trace, explain};
use crate::collection::Collection;
use crate::command::statistics;
use crate::index::Kind;
use crate::namespace::Namespace;
use crate::pipeline::{Collections, Pipeline, Rows, Stage, origin_through, rows_of};
use crate::plan::{Hints, Plan};
use crate::rows::{self, RowSource};
use crate::{Context, Doc, Path, Result, Text, code, doc, ensure, scan};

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
        self.trace_plan(Plan::describe_by_id);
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
