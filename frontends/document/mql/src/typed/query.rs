//! The calls that read.

use std::borrow::Cow;
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use trefoil_engine::{Scope, Transaction};

use trefoil_engine::rights::Right;

use super::{CollectionRef, NO_COLLECTION};
use crate::collection::Collection;
use crate::namespace::{Namespace, check_right};
use crate::pipeline::{Pipeline, Rows, Stage, rows_of};
use crate::plan::{Hints, Plan};
use crate::read::{Explained, Reader, explain};
use crate::value::{MAX_DOCUMENT_BYTES, key};
use crate::write::{Change, Settings, output};
use crate::{
    ChangeStream, Context, Doc, Filter, Path, Projection, Result, SortOrder, Value, change_stream,
    code, doc, ensure,
};

/// Which documents to read, in what order and shape. An empty document or 0 leaves that part out.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// What they must match.
    pub filter: Doc,
    /// Their order, or `{$natural: 1 or -1}`.
    pub sort: Doc,
    /// How many to leave out.
    pub skip: u64,
    /// The most to give.
    pub limit: u64,
    /// The fields of each result.
    pub projection: Doc,
    /// How strings compare, if not as in the collection.
    pub collation: Doc,
    /// The index to use.
    pub hints: Hints,
}

impl Query {
    /// All that match.
    pub fn matching(filter: Doc) -> Self {
        Self { filter, ..Self::default() }
    }

    /// Whether a query that matches one document at most gives that document as it is stored.
    fn gives_one_unchanged(&self) -> bool {
        self.skip == 0
            && self.sort.is_empty()
            && self.projection.is_empty()
            && self.collation.is_empty()
    }

    pub(crate) fn page(&self) -> impl Iterator<Item = Stage> {
        let skip = (self.skip > 0).then_some(Stage::Skip(self.skip));
        skip.into_iter().chain((self.limit > 0).then_some(Stage::Limit(self.limit)))
    }

    pub(crate) fn projection(&self, filter: &Filter) -> Result<Option<Projection>> {
        self.projection.non_empty().map(|spec| Projection::for_find(spec, filter)).transpose()
    }
}

/// A collection, which may not exist, under one snapshot.
pub(crate) struct Opened {
    pub(crate) reader: Reader,
    pub(crate) collection: Option<Arc<Collection>>,
}

impl CollectionRef<'_> {
    pub(crate) fn open(&self) -> Result<Opened> {
        self.open_in(self.limited_scope().read()?)
    }

    /// On a shared store even the snapshot takes a wait, which must end with the command's time.
    fn limited_scope(&self) -> Cow<'_, Scope> {
        match self.context.as_ref().filter(|_| self.scope.engine().is_shared()) {
            Some(context) => Cow::Owned(self.scope.clone().with_request(context.request.clone())),
            None => Cow::Borrowed(self.scope),
        }
    }

    fn open_in(&self, mut tx: Transaction) -> Result<Opened> {
        if let Some(context) = &self.context {
            tx = tx.with_request(context.request.clone());
        }
        let collection = match self.handle {
            Some(handle) => self.namespace.find_through(&tx, handle)?,
            None => self.namespace.find(&tx)?,
        };
        let mut reader = Reader::new(tx, &self.namespace.database);
        reader.trace = self.trace.clone();
        Ok(Opened { reader, collection })
    }

    pub(crate) fn context_in(&self, opened: &Opened, collation: &Doc) -> Result<Context> {
        self.context().collated(collation, opened.collection.as_deref())
    }

    /// The results of a query, read from one snapshot as they are taken.
    pub fn find(&self, query: &Query) -> Result<Rows> {
        if self.scope.engine().is_shared()
            && self.trace.is_none()
            && let Some(rows) = self.find_by_id(query)?
        {
            return Ok(rows);
        }
        self.find_in(self.open()?, query)
    }

    /// Saves a shared store a round trip, if the query names one document by its `_id`.
    fn find_by_id(&self, query: &Query) -> Result<Option<Rows>> {
        if Plan::bare_id(&query.filter, &query.hints).is_none()
            || !query.sort.is_empty()
            || !query.collation.is_empty()
        {
            return Ok(None);
        }
        self.limited_scope().read_briefly(|tx| {
            let opened = self.open_in(tx)?;
            if opened.collection.as_ref().is_some_and(|it| !it.definition.is_keyed_by_id()) {
                return Ok(None);
            }
            let rows = self.find_in(opened, query)?.collect::<Result<Vec<_>>>()?;
            Ok(Some(Box::new(rows.into_iter().map(Ok)) as Rows))
        })
    }

    /// The first document that matches.
    pub fn find_one(&self, filter: Doc) -> Result<Option<Doc>> {
        let first = self.find(&Query { filter, limit: 1, ..Query::default() })?.next();
        Ok(first.transpose()?.map(|row| row.doc))
    }

    fn find_in(&self, opened: Opened, query: &Query) -> Result<Rows> {
        if query.gives_one_unchanged()
            && let Some(rows) = opened.reader.point_read(
                opened.collection.as_deref(),
                &query.filter,
                &query.hints,
            )?
        {
            return Ok(rows);
        }
        let (pipeline, hints) = self.pipeline_of(&opened, query)?;
        opened.reader.run(opened.collection, pipeline, &hints)
    }

    fn pipeline_of(&self, opened: &Opened, query: &Query) -> Result<(Pipeline, Hints)> {
        let context = self.context_in(opened, &query.collation)?;
        let filter = Filter::parse_with_search(&query.filter, &context)?;
        let projection = query.projection(&filter)?;
        let (mut stages, mut hints) = (vec![Stage::Match(filter)], query.hints.clone());
        match query.sort.non_empty() {
            Some(natural) if natural.contains("$natural") => {
                hints.index = Some(natural.clone().into())
            }
            Some(spec) => stages.push(Stage::Sort(SortOrder::parse(spec, &context.collation)?)),
            None => {}
        }
        stages.extend(query.page());
        stages.extend(projection.map(Stage::Project));
        Ok((Pipeline::of(stages, &context), hints))
    }

    /// The number of a query's results.
    pub fn count(&self, query: &Query) -> Result<u64> {
        let counted = self.counted(query)?.next().transpose()?;
        Ok(counted.and_then(|row| row.doc.get("n").as_integer()).map_or(0, i64::unsigned_abs))
    }

    /// A row with the number of a query's results as `n`, unless there are none.
    pub(crate) fn counted(&self, query: &Query) -> Result<Rows> {
        let opened = self.open()?;
        let (mut pipeline, hints) = self.pipeline_of(&opened, query)?;
        pipeline.stages.retain(|stage| !matches!(stage, Stage::Sort(_) | Stage::Project(_)));
        let tally = doc! { "$group": doc! { "_id": Value::Null, "n": doc! { "$sum": 1 } } };
        pipeline.stages.extend(Pipeline::parse(&[tally.into()], &pipeline.context)?.stages);
        opened.reader.run(opened.collection, pipeline, &hints)
    }

    /// The different values at a path among a query's results, in order.
    pub fn distinct(&self, path: &str, query: &Query) -> Result<Vec<Value>> {
        let (path, context, rows) = self.rows_for_distinct(path, query)?;
        let (mut values, mut bytes) = (BTreeMap::new(), 0);
        let mut memory = context.request.reservation();
        for row in rows {
            for value in path.leaves(&row?.doc) {
                let Entry::Vacant(free) = values.entry(key::encode(&value, &context.collation))
                else {
                    continue;
                };
                bytes += value.size() + 9;
                ensure!(
                    bytes <= MAX_DOCUMENT_BYTES,
                    17217,
                    "the result of distinct is larger than 16 MB; use $group"
                );
                memory.grow(size_of::<Vec<u8>>() + free.key().capacity() + value.memory())?;
                free.insert(value.detached());
            }
        }
        Ok(values.into_values().collect())
    }

    /// Enough of a query's results, and of each, to have all the different values at a path.
    pub(crate) fn rows_for_distinct(
        &self,
        path: &str,
        query: &Query,
    ) -> Result<(Path, Context, Rows)> {
        let path = Path::new(path)?;
        ensure!(
            !path.as_str().contains('\0'),
            9527900,
            "the key of distinct cannot hold a zero byte"
        );
        let opened = self.open()?;
        let (pipeline, hints) = self.pipeline_of(&opened, query)?;
        let (context, hints) =
            (pipeline.context.clone(), Hints { distinct: Some(path.clone()), ..hints });
        Ok((path, context, opened.reader.run(opened.collection, pipeline, &hints)?))
    }

    /// Runs a query, and reports its plan and the keys and documents that it examined.
    pub fn explain(mut self, query: &Query) -> Result<Doc> {
        let how = Explained { executes: true, is_count: false };
        explain(Some(self.namespace.to_string()), how, |trace| {
            self.trace = Some(trace);
            self.find(query)
        })
    }

    /// The documents that a change would apply to.
    pub(crate) fn targets(&self, change: &Change) -> Result<Rows> {
        change.check()?;
        let reader = self.open()?.reader;
        let collection = self.namespace.find_stored(&reader.tx)?;
        change.parse(collection.as_deref(), &self.context())?.targets(&reader, collection)
    }

    /// The results of an aggregation pipeline. One that ends in `$out` or `$merge` has written, and has none.
    pub fn aggregate(&self, stages: &[Value]) -> Result<Rows> {
        let opened = self.open()?;
        if change_stream::is_stream(stages) {
            return Ok(self.watch(stages, &self.context())?.rows());
        }
        let pipeline = Pipeline::parse(stages, &self.context_in(&opened, &Doc::new())?)?;
        self.run_pipeline(opened, pipeline, &Hints::default(), false)
    }

    /// `None` if the pipeline is sent to the database.
    fn source(&self) -> Option<&Namespace> {
        Some(&self.namespace).filter(|namespace| namespace.collection != NO_COLLECTION)
    }

    pub(crate) fn watch(&self, stages: &[Value], context: &Context) -> Result<ChangeStream> {
        change_stream::open(self.scope, &self.namespace.database, self.source(), stages, context)
    }

    pub(crate) fn run_pipeline(
        &self,
        opened: Opened,
        mut pipeline: Pipeline,
        hints: &Hints,
        bypass_validation: bool,
    ) -> Result<Rows> {
        ensure!(
            pipeline.has_own_source() == self.source().is_none(),
            code::INVALID_NAMESPACE,
            "a pipeline starts with $documents or $from exactly when it names no collection"
        );
        let output = pipeline.output.take().filter(|_| self.trace.is_none());
        let settings =
            Settings { context: pipeline.context.clone(), ordered: true, bypass_validation };
        let rows = opened.reader.run(opened.collection, pipeline, hints)?;
        let Some(output) = output else { return Ok(rows) };
        let database = output.database.as_ref().unwrap_or(&self.namespace.database);
        let target = Namespace::new(database, output.collection)?;
        check_right(self.scope.caller(), Right::Write, &target.database)?;
        target.check_holds_documents()?;
        match &output.merge {
            Some(merge) => output::merge(self.scope, rows, &target, merge, &settings)?,
            None => output::replace(self.scope, rows, &target, &settings)?,
        }
        Ok(rows_of(Vec::new()))
    }
}
