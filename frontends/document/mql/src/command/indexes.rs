//! Making, changing, listing and dropping indexes.

use trefoil_engine::{Error as EngineError, ObjectId, Transaction, catalog, index as engine_index};

use super::{Call, Reply};
use crate::code::{self, INDEX_NOT_FOUND, INVALID_OPTIONS};
use crate::collection::{self, Collection, Definition};
use crate::index::{self, ID_INDEX};
use crate::{Doc, Error, Options, Result, Value, bail, doc, ensure, error, index_spec, layout};

pub(super) fn create(call: &Call<'_>) -> Result<Reply> {
    let (scope, namespace) = (call.request.scope, call.namespace()?);
    let requests = call.options().required("indexes", Options::docs)?;
    ensure!(!requests.is_empty(), code::BAD_VALUE, "createIndexes needs at least one index");
    let (collection, before, wanted, existed) = scope.write(|tx| {
        let existed = namespace.find(tx)?.is_some();
        let before = collection::find_or_create(tx, &namespace)?;
        let (mut collection, mut wanted) = (before.clone(), Vec::new());
        for request in &requests {
            let definition = index_spec::normalize(tx, request, &collection.definition.collation)?;
            let name = definition.name();
            if !index_spec::exists(&collection, &definition)? {
                engine_index::create(tx, &collection, &name, definition.is_unique(), definition)?;
                collection = index::current(tx, &collection)?;
            }
            wanted.push(name);
        }
        Ok::<_, Error>((collection, before, wanted, existed))
    })?;

    // One that another client is still building is waited for, by helping.
    let unfinished =
        collection.indexes.iter().filter(|index| !index.ready && wanted.contains(&index.name));
    let mut unfinished = Vec::from_iter(unfinished);
    // A TTL index removes documents as soon as it is ready, so whatever may fail goes first.
    unfinished.sort_by_key(|index| (index.definition.lifetime_seconds.is_some(), !index.unique));
    for index in unfinished {
        if let Err(failure) = engine_index::finish::<Definition>(scope, index.id) {
            let is_new = |id: ObjectId| {
                collection.indexes.iter().any(|index| index.id == id)
                    && before.indexes.iter().all(|index| index.id != id)
            };
            return scope
                .write(|tx| {
                    // The indexes of one command are made together or not at all.
                    catalog::alter(tx, &*index::current(tx, &collection)?, |collection| {
                        collection.indexes.retain(|index| !is_new(index.id))
                    })?;
                    let Some(EngineError::Duplicate { record, .. }) = failure.cause() else {
                        return Ok::<_, Error>(None);
                    };
                    Ok(tx.get(record)?.map(layout::document))
                })
                .and_then(|doc| {
                    Err(index::explain_duplicate(
                        failure,
                        &collection,
                        index,
                        &doc.unwrap_or_default(),
                    ))
                });
        }
    }
    let [before, after] =
        [&before, &collection].map(|collection| index_spec::listing(collection, false).len());
    Ok(Reply::Doc(doc! {
        "numIndexesBefore": Value::count(before),
        "numIndexesAfter": Value::count(after),
        "createdCollectionAutomatically": !existed,
        "note": (before == after).then_some("all indexes already exist"),
    }))
}

/// The name of the one index that a name or key pattern refers to. `_id_` is not for changing.
fn select_one(collection: &Collection, selector: &Value) -> Result<String> {
    match &index_spec::select(collection, selector)[..] {
        [name] if name == ID_INDEX => {
            bail!(INVALID_OPTIONS, "the _id index cannot be dropped or changed")
        }
        [name] => Ok(name.clone()),
        [] => bail!(INDEX_NOT_FOUND, "index not found: {selector}"),
        _ => bail!(181, "several indexes have the key {selector}; give a name"),
    }
}

pub(super) fn drop(call: &Call<'_>) -> Result<Reply> {
    let (namespace, selector) =
        (call.namespace()?, call.options().required("index", Options::any)?);
    let is_selector = |it: &Value| matches!(it, Value::String(_) | Value::Doc(_));
    ensure!(
        selector.as_list().iter().all(is_selector),
        code::TYPE_MISMATCH,
        "an index is given by its name or its key, not by {selector}"
    );
    let count = call.request.scope.write(|tx| {
        let collection = namespace.require(tx)?;
        let all = selector.as_str() == Some("*");
        let names = selector
            .as_list()
            .iter()
            .filter(|selector| !all && !index_spec::select(&collection, selector).is_empty())
            .map(|selector| select_one(&collection, selector))
            .collect::<Result<Vec<_>>>()?;
        catalog::alter(tx, &collection, |collection| {
            collection
                .indexes
                .retain(|index| index.name == ID_INDEX || !all && !names.contains(&index.name))
        })?;
        Ok::<_, Error>(index_spec::listing(&collection, false).len())
    })?;
    Ok(doc! { "nIndexesWas": Value::count(count) }.into())
}

pub(super) fn list(call: &Call<'_>) -> Result<Reply> {
    let namespace = call.namespace()?;
    let collection = namespace.require(&call.request.scope.read()?)?;
    Ok(call.listing(&namespace.collection, index_spec::listing(&collection, true)))
}

/// The `index` option of `collMod`. Returns the old and new value of what it changed.
pub(super) fn modify(tx: &Transaction, collection: &Collection, change: &Doc) -> Result<Doc> {
    let options =
        Options::new("collMod.index", change).allow("name keyPattern expireAfterSeconds hidden")?;
    let selector = options.any("name")?.xor(options.any("keyPattern")?);
    let name = select_one(
        collection,
        &selector.ok_or_else(|| {
            error!(INVALID_OPTIONS, "give the index by either name or keyPattern")
        })?,
    )?;
    let place = collection.indexes.iter().position(|index| index.name == name).unwrap_or_default();
    let definition = &collection.indexes[place].definition;
    let (mut changed, mut reply) = (definition.spec.clone(), Doc::new());
    if let Some(seconds) = options.any("expireAfterSeconds")? {
        ensure!(definition.fields.len() == 1, INVALID_OPTIONS, "a TTL index has a single field");
        let seconds = index_spec::lifetime(&seconds, INVALID_OPTIONS)?;
        reply = doc! { "expireAfterSeconds_old": definition.lifetime_seconds, "expireAfterSeconds_new": seconds.as_integer() };
        changed.set("expireAfterSeconds", seconds);
    }
    if let Some(hidden) = options.flag("hidden")?.filter(|&hidden| hidden != definition.hidden) {
        reply = reply.with("hidden_old", !hidden).with("hidden_new", hidden);
        changed.set("hidden", hidden.then_some(true));
    }
    catalog::alter(tx, collection, |collection| {
        collection.indexes[place].definition.spec = changed
    })?;
    Ok(reply)
}
