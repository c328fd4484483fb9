//! `find`, `aggregate`, `count` and `distinct`.

use super::{Call, Cursor, Reply, Request, explain, tail};
use crate::namespace::Namespace;
use crate::pipeline::Pipeline;
use crate::plan::Hints;
use crate::typed::NO_COLLECTION;
use crate::{
    CollectionRef, Doc, Options, Query, Result, Text, Value, bail, change_stream, code, doc,
    ensure, index_spec,
};

pub(super) fn hints(options: Options<'_>) -> Result<Hints> {
    let (min, max) = (doc_or_empty(options, "min")?, doc_or_empty(options, "max")?);
    Ok(Hints { min, max, ..Hints::index(options.get("hint"))? })
}

pub(super) fn doc_or_empty(options: Options<'_>, name: &str) -> Result<Doc> {
    Ok(options.doc(name)?.unwrap_or_default())
}

/// What every command that reads may say beside its filter, which has this name.
fn query(options: Options<'_>, filter: &str) -> Result<Query> {
    Ok(Query {
        collation: doc_or_empty(options, "collation")?,
        hints: hints(options)?,
        skip: options.count("skip")?.unwrap_or(0),
        ..Query::matching(doc_or_empty(options, filter)?)
    })
}

pub(super) fn find(call: &Call<'_>) -> Result<Reply> {
    let (options, collection) = (call.options(), call.collection()?);
    let mut query = Query {
        projection: doc_or_empty(options, "projection")?,
        sort: doc_or_empty(options, "sort")?,
        limit: options.count("limit")?.unwrap_or(0),
        ..query(options, "filter")?
    };
    ensure!(
        !options.is_set("showRecordId")?,
        code::COMMAND_NOT_SUPPORTED,
        "showRecordId is not supported: records are keyed by _id"
    );
    if options.is_set("returnKey")? {
        query.projection = key_projection(&collection, &query.hints)?;
    }
    if options.is_set("tailable")? {
        return tail::follow(call, &collection, &query).map(Reply::Cursor);
    }
    Ok(Reply::Cursor(call.cursor(&collection.namespace.collection, collection.find(&query)?)))
}

/// `returnKey` gives the fields of the hinted index.
fn key_projection(collection: &CollectionRef<'_>, hints: &Hints) -> Result<Doc> {
    let stored = collection.open()?.collection;
    let hinted = stored.as_ref().zip(hints.index.as_ref()).and_then(|(collection, hint)| {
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
        return explain::explain(&Call::new(Request { command: &command, ..call.request })?);
    }
    let collection = match options.get("aggregate").as_whole() {
        Some(1) => call.on(Namespace::new(call.request.database, NO_COLLECTION)?),
        _ => call.collection()?,
    };
    let (opened, collation) = (collection.open()?, doc_or_empty(options, "collation")?);
    let (context, hints) = (collection.context_in(&opened, &collation)?, hints(options)?);
    let stages = options.required("pipeline", Options::array)?;
    if change_stream::is_stream(&stages) {
        return watch(call, &collection, &stages, &collation);
    }
    let pipeline = Pipeline::parse(&stages, &context)?;
    ensure!(
        options.doc("cursor")?.is_some(),
        code::FAILED_TO_PARSE,
        "aggregate needs the 'cursor' option"
    );
    let linearizable = options.get("readConcern").get("level").as_str() == Some("linearizable");
    ensure!(
        !linearizable || pipeline.output.is_none(),
        code::INVALID_OPTIONS,
        "$out and $merge cannot be used with the read concern 'linearizable'"
    );
    let bypass_validation = options.is_set("bypassDocumentValidation")?;
    let rows = collection.run_pipeline(opened, pipeline, &hints, bypass_validation)?;
    Ok(Reply::Cursor(call.cursor(&collection.namespace.collection, rows)))
}

fn watch(
    call: &Call<'_>,
    collection: &CollectionRef<'_>,
    stages: &[Value],
    collation: &Doc,
) -> Result<Reply> {
    call.options().required("cursor", Options::doc)?;
    ensure!(
        call.trace.is_none(),
        code::COMMAND_NOT_SUPPORTED,
        "explain is not supported for $changeStream"
    );
    // A stream does not inherit its collection's collation.
    let mut context = call.context.clone().collated(collation, None)?;
    context.request = call.endless_request();
    let stream = collection.watch(stages, &context)?;
    let cursor = call.cursor(&collection.namespace.collection, stream.rows());
    Ok(Reply::Cursor(Cursor { stream: Some(stream), request: context.request, ..cursor }))
}

/// The query of a `count` or a `distinct`.
pub(super) fn counted(options: Options<'_>) -> Result<Query> {
    let limit = options.integer("limit")?.map_or(0, i64::unsigned_abs);
    Ok(Query { limit, ..query(options, "query")? })
}

pub(super) fn count(call: &Call<'_>) -> Result<Reply> {
    let count = call.collection()?.count(&counted(call.options())?)?;
    Ok(doc! { "n": Value::count(count) }.into())
}

/// The path and the query of a `distinct`.
pub(super) fn distinct_of(options: Options<'_>) -> Result<(Text, Query)> {
    Ok((options.required("key", Options::text)?, counted(options)?))
}

pub(super) fn distinct(call: &Call<'_>) -> Result<Reply> {
    let (path, query) = distinct_of(call.options())?;
    Ok(doc! { "values": call.collection()?.distinct(&path, &query)? }.into())
}
