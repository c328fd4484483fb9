//! `find`, `aggregate`, `count` and `distinct`.

use std::collections::BTreeMap;
use std::sync::Arc;

use trefoil_engine::rights::Right;

use super::{Call, Cursor, Reply, Request, explain, tail};
use crate::collection::Collection;
use crate::namespace::{Namespace, check_right};
use crate::pipeline::{Pipeline, Rows, Stage};
use crate::plan::Hints;
use crate::read::Reader;
use crate::value::{MAX_DOCUMENT_BYTES, key};
use crate::write::{Settings, output};
use crate::{
    Collation, Context, Doc, Filter, Options, Path, Projection, Result, SortOrder, Value, bail,
    change_stream, code, doc, ensure, index_spec,
};

/// A collection, which may not exist, and the setting in which a command reads it.
struct Query {
    reader: Reader,
    collection: Option<Arc<Collection>>,
    context: Context,
    hints: Hints,
}

pub(super) fn hints(options: Options<'_>) -> Result<Hints> {
    let index = match options.get("hint") {
        Value::Doc(empty) if empty.is_empty() => None,
        hint @ (Value::Doc(_) | Value::String(_)) => Some(hint),
        Value::Missing => None,
        other => bail!(code::FAILED_TO_PARSE, "a hint is a name or a key pattern, not {other}"),
    };
    Ok(Hints { index, min: non_empty(options, "min")?, max: non_empty(options, "max")? })
}

pub(super) fn non_empty(options: Options<'_>, name: &str) -> Result<Option<Doc>> {
    Ok(options.doc(name)?.filter(|doc| !doc.is_empty()))
}

impl Query {
    fn open(call: &Call<'_>, namespace: Option<&Namespace>) -> Result<Self> {
        let tx = call.request.scope.read()?.with_request(call.context.request.clone());
        let mut reader = Reader::new(tx, call.request.database);
        reader.trace = call.trace.clone();
        let collection =
            namespace.map(|namespace| namespace.find(&reader.tx)).transpose()?.flatten();
        let collation = match non_empty(call.options(), "collation")? {
            Some(spec) => Collation::parse(&spec)?,
            None => collection
                .as_ref()
                .map(|collection| collection.definition.collation.clone())
                .unwrap_or_default(),
        };
        Ok(Self {
            reader,
            collection,
            context: Context { collation, ..call.context.clone() },
            hints: hints(call.options())?,
        })
    }

    fn filter(&self, options: Options<'_>, name: &str) -> Result<Filter> {
        Filter::parse_with_search(&options.doc(name)?.unwrap_or_default(), &self.context)
    }

    fn run(self, stages: Vec<Stage>) -> Result<Rows> {
        self.reader.run(self.collection, Pipeline::of(stages, &self.context), &self.hints)
    }
}

pub(super) fn find(call: &Call<'_>) -> Result<Reply> {
    let (options, namespace) = (call.options(), call.namespace()?);
    let mut query = Query::open(call, Some(&namespace))?;
    ensure!(
        !options.is_set("showRecordId")?,
        code::COMMAND_NOT_SUPPORTED,
        "showRecordId is not supported: records are keyed by _id"
    );
    let is_tailing = options.is_set("tailable")?;
    if is_tailing {
        query.context.request = call.endless_request();
    }
    let filter = query.filter(options, "filter")?;
    let mut projection = non_empty(options, "projection")?;
    if options.is_set("returnKey")? {
        projection = Some(key_projection(&query)?);
    }
    let projection = projection.map(|spec| Projection::for_find(&spec, &filter)).transpose()?;
    let mut stages = Vec::new();
    match non_empty(options, "sort")? {
        Some(natural) if natural.contains("$natural") => query.hints.index = Some(natural.into()),
        Some(spec) => stages.push(Stage::Sort(SortOrder::parse(&spec, &query.context.collation)?)),
        None => {}
    }
    if is_tailing {
        let forwards = |hint: &Value| hint.get("$natural").as_whole() == Some(1);
        let plain = stages.is_empty() && query.hints.index.as_ref().is_none_or(forwards);
        ensure!(plain, code::BAD_VALUE, "a tailable cursor takes no sort or hint");
        let rows = tail::follow(call.request.scope, query.collection.as_ref(), filter, projection)?;
        let rows = query.reader.chain(rows, Pipeline::of(page(options)?, &query.context))?;
        let tailable = query.collection.is_some() && options.count("limit")?.unwrap_or(0) == 0;
        return Ok(Reply::Cursor(Cursor {
            tailable,
            request: call.endless_request(),
            ..call.cursor(&namespace.collection, rows)
        }));
    }
    stages.insert(0, Stage::Match(filter));
    stages.extend(page(options)?);
    stages.extend(projection.map(Stage::Project));
    Ok(Reply::Cursor(call.cursor(&namespace.collection, query.run(stages)?)))
}

/// The `skip` and `limit` of a `find`, of which 0 means none.
fn page(options: Options<'_>) -> Result<Vec<Stage>> {
    let given = |name| options.count(name).map(|count| count.filter(|&count| count > 0));
    Ok(given("skip")?
        .map(Stage::Skip)
        .into_iter()
        .chain(given("limit")?.map(Stage::Limit))
        .collect())
}

/// `returnKey` gives the fields of the hinted index.
fn key_projection(query: &Query) -> Result<Doc> {
    let hinted =
        query.collection.as_ref().zip(query.hints.index.as_ref()).and_then(|(collection, hint)| {
            let name = Value::from(index_spec::select(collection, hint).pop());
            index_spec::listing(collection, true)
                .into_iter()
                .find(|index| index.get("name") == name)?
                .get("key")
                .as_doc()
                .cloned()
        });
    let Some(key) = hinted else {
        bail!(code::COMMAND_NOT_SUPPORTED, "returnKey is supported only with a hint")
    };
    Ok(Doc::merging(doc! { "_id": 0 }.iter().chain(key.iter().map(|(path, _)| (path, 1.into())))))
}

pub(super) fn aggregate(call: &Call<'_>) -> Result<Reply> {
    let options = call.options();
    if options.is_set("explain")? {
        let command = doc! { "explain": call.request.command.without(&["explain"]).with("cursor", Doc::new()), "verbosity": "queryPlanner" };
        return explain::explain(&Call::new(Request { command: &command, ..call.request }, None)?);
    }
    let namespace =
        if options.get("aggregate").as_whole() == Some(1) { None } else { Some(call.namespace()?) };
    let query = Query::open(call, namespace.as_ref())?;
    let stages = options.required("pipeline", Options::array)?;
    if change_stream::is_stream(&stages) {
        return watch(call, namespace.as_ref(), &stages, query.context);
    }
    let mut pipeline = Pipeline::parse(&stages, &query.context)?;
    ensure!(
        options.doc("cursor")?.is_some(),
        code::FAILED_TO_PARSE,
        "aggregate needs the 'cursor' option"
    );
    let literal = pipeline.has_own_source();
    ensure!(
        literal == namespace.is_none(),
        code::INVALID_NAMESPACE,
        "a pipeline starts with $documents or $from exactly when it names no collection"
    );
    let linearizable = options.get("readConcern").get("level").as_str() == Some("linearizable");
    ensure!(
        !linearizable || pipeline.output.is_none(),
        code::INVALID_OPTIONS,
        "$out and $merge cannot be used with the read concern 'linearizable'"
    );
    let output = pipeline.output.take().filter(|_| call.trace.is_none());
    let settings = Settings {
        context: query.context.clone(),
        ordered: true,
        bypass_validation: options.is_set("bypassDocumentValidation")?,
    };
    let rows = query.run(pipeline.stages)?;
    let name = namespace.as_ref().map_or("$cmd.aggregate", |namespace| &namespace.collection);
    let Some(output) = output else { return Ok(Reply::Cursor(call.cursor(name, rows))) };
    let target = Namespace::new(
        output.database.as_ref().unwrap_or(call.request.database),
        output.collection,
    )?;
    check_right(call.request.scope.caller(), Right::Write, &target.database)?;
    target.check_holds_documents()?;
    match &output.merge {
        Some(merge) => output::merge(call.request.scope, rows, &target, merge, &settings)?,
        None => output::replace(call.request.scope, rows, &target, &settings)?,
    }
    Ok(call.listing(name, Vec::new()))
}

fn watch(
    call: &Call<'_>,
    namespace: Option<&Namespace>,
    stages: &[Value],
    context: Context,
) -> Result<Reply> {
    call.options().required("cursor", Options::doc)?;
    ensure!(
        call.trace.is_none(),
        code::COMMAND_NOT_SUPPORTED,
        "explain is not supported for $changeStream"
    );
    // A stream does not inherit its collection's collation.
    let is_given = non_empty(call.options(), "collation")?.is_some();
    let mut context = if is_given { context } else { call.context.clone() };
    context.request = call.endless_request();
    let Request { scope, database, .. } = call.request;
    let stream = change_stream::open(scope, database, namespace, stages, &context)?;
    let name = namespace.map_or("$cmd.aggregate", |namespace| &namespace.collection);
    let cursor = call.cursor(name, stream.rows());
    Ok(Reply::Cursor(Cursor { stream: Some(stream), request: context.request, ..cursor }))
}

/// The rows that `count` or `distinct` looks at.
pub(super) fn matches(call: &Call<'_>) -> Result<(Rows, Context)> {
    let (options, query) = (call.options(), Query::open(call, Some(&call.namespace()?))?);
    let mut stages = vec![Stage::Match(query.filter(options, "query")?)];
    stages.extend(options.count("skip")?.map(Stage::Skip));
    stages.extend(
        options
            .integer("limit")?
            .filter(|&limit| limit != 0)
            .map(|limit| Stage::Limit(limit.unsigned_abs())),
    );
    let context = query.context.clone();
    Ok((query.run(stages)?, context))
}

pub(super) fn count(call: &Call<'_>) -> Result<Reply> {
    let count = matches(call)?.0.try_fold(0_u64, |count, row| row.map(|_| count + 1))?;
    Ok(doc! { "n": Value::count(count) }.into())
}

pub(super) fn distinct(call: &Call<'_>) -> Result<Reply> {
    let path = Path::new(call.options().required("key", Options::text)?)?;
    ensure!(!path.as_str().contains('\0'), 9527900, "the key of distinct cannot hold a zero byte");
    let (rows, context) = matches(call)?;
    let (mut values, mut bytes) = (BTreeMap::new(), 0);
    let mut memory = context.request.reservation();
    for row in rows {
        for value in path.leaves(&row?.doc) {
            values.entry(key::encode(&value, &context.collation)).or_insert_with(|| {
                bytes += value.size() + 9;
                memory.record(2 * (value.size() + size_of::<Value>()));
                value.detached()
            });
        }
        ensure!(
            bytes <= MAX_DOCUMENT_BYTES,
            17217,
            "the result of distinct is larger than 16 MB; use $group"
        );
    }
    Ok(doc! { "values": values.into_values().collect::<Value>() }.into())
}
