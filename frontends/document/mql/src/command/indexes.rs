//! Making, changing, listing and dropping indexes.

use trefoil_engine::{Transaction, catalog};

use super::{Call, Reply};
use crate::code::INVALID_OPTIONS;
use crate::collection::Collection;
use crate::typed::indexes::CreatedIndexes;
use crate::{Doc, Options, Result, Value, doc, ensure, error, index_spec};

pub(super) fn create(call: &Call<'_>) -> Result<Reply> {
    let collection = call.collection()?;
    let CreatedIndexes { before, after, existed } =
        collection.create_indexes(&call.options().required("indexes", Options::docs)?)?;
    Ok(Reply::Doc(doc! {
        "numIndexesBefore": Value::count(before),
        "numIndexesAfter": Value::count(after),
        "createdCollectionAutomatically": !existed,
        "note": (before == after).then_some("all indexes already exist"),
    }))
}

pub(super) fn drop(call: &Call<'_>) -> Result<Reply> {
    let count =
        call.collection()?.drop_indexes(&call.options().required("index", Options::any)?)?;
    Ok(doc! { "nIndexesWas": Value::count(count) }.into())
}

pub(super) fn list(call: &Call<'_>) -> Result<Reply> {
    let collection = call.collection()?;
    Ok(call.listing(&collection.namespace.collection, collection.indexes()?))
}

/// The `index` option of `collMod`. Returns the old and new value of what it changed.
pub(super) fn modify(tx: &Transaction, collection: &Collection, change: &Doc) -> Result<Doc> {
    let options =
        Options::new("collMod.index", change).allow("name keyPattern expireAfterSeconds hidden")?;
    let selector = options.any("name")?.xor(options.any("keyPattern")?);
    let name = index_spec::select_one(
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
