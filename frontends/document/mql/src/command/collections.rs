//! Making, changing, listing and dropping collections and views.

use std::sync::Arc;

use trefoil_engine::rights::Right;
use trefoil_engine::{Transaction, catalog};

use super::query::doc_or_empty;
use super::{Call, Reply, indexes};
use crate::code::{self, INVALID_OPTIONS};
use crate::collection::{self, Collection};
use crate::namespace::{Namespace, check_right};
use crate::pipeline::Pipeline;
use crate::typed::all_in;
use crate::{
    Collation, Context, Doc, Filter, Options, Result, Value, bail, changes, doc, ensure, error,
};

pub(super) const CREATE_OPTIONS: &str = "capped size max validator validationLevel validationAction collation viewOn pipeline \
    idIndex storageEngine indexOptionDefaults timeseries clusteredIndex expireAfterSeconds changeStreamPreAndPostImages encryptedFields";
const UNSUPPORTED: [&str; 5] = [
    "timeseries",
    "clusteredIndex",
    "expireAfterSeconds",
    "changeStreamPreAndPostImages",
    "encryptedFields",
];

/// The options that `create` and `collMod` share, checked.
fn settings(options: Options<'_>, context: &Context) -> Result<Doc> {
    let validator = options.doc("validator")?;
    validator
        .iter()
        .try_for_each(|validator| Filter::parse(validator, context).map(std::mem::drop))?;
    let stages = options.array("pipeline")?;
    stages
        .iter()
        .try_for_each(|stages| Pipeline::parse_nested(stages, context).map(std::mem::drop))?;
    let one_of = |name, choices: &[&'static str]| {
        options.choice(name, &choices.iter().map(|choice| (*choice, *choice)).collect::<Vec<_>>())
    };
    Ok(doc! {
        "validator": validator,
        "validationLevel": one_of("validationLevel", &["off", "strict", "moderate"])?,
        "validationAction": one_of("validationAction", &["error", "warn"])?,
        "viewOn": options.text("viewOn")?,
        "pipeline": stages,
    })
}

/// Follows a view to its collection, to refuse one that would be built on itself.
fn check_view(tx: &Transaction, view: &Namespace, options: &Doc) -> Result<()> {
    let mut source = options.get("viewOn");
    while let Value::String(name) = source {
        ensure!(
            name != view.collection,
            code::GRAPH_CONTAINS_CYCLE,
            "the view {view} would be built on itself"
        );
        source = Namespace::new(&view.database, name)?
            .find(tx)?
            .map(|found| found.definition.options.get("viewOn"))
            .unwrap_or_default();
    }
    Ok(())
}

pub(super) fn create(call: &Call<'_>) -> Result<Reply> {
    let (options, namespace) = (call.options(), call.namespace()?);
    if let Some(option) = UNSUPPORTED.iter().find(|option| options.get(option).is_truthy()) {
        bail!(code::COMMAND_NOT_SUPPORTED, "the collection option '{option}' is not supported");
    }
    let (capped, size) = (options.is_set("capped")?, options.count("size")?);
    ensure!(
        capped == size.is_some(),
        INVALID_OPTIONS,
        "'capped' and 'size' must be given together"
    );
    ensure!(size != Some(0), code::BAD_VALUE, "'size' must be above 0");
    let max = options.integer("max")?;
    ensure!(capped || max.is_none(), INVALID_OPTIONS, "'max' needs 'capped' and 'size'");
    let by_id = Value::from(doc! { "_id": 1 });
    ensure!(
        options
            .doc("idIndex")?
            .is_none_or(|index| index.get("key").equals(&by_id, &Collation::SIMPLE)),
        code::BAD_VALUE,
        "the key of 'idIndex' must be {by_id}"
    );
    let cap = doc! {
        "capped": capped.then_some(true),
        "size": size.map(Value::count),
        "max": max.map(Value::count),
    };
    let collation =
        call.context.clone().collated(&doc_or_empty(options, "collation")?, None)?.collation;
    let mut wanted: Doc = cap.iter().chain(settings(options, &call.context)?.iter()).collect();
    let is_view = wanted.contains("viewOn");
    ensure!(is_view || !wanted.contains("pipeline"), INVALID_OPTIONS, "'pipeline' needs 'viewOn'");
    ensure!(
        !is_view || !capped && !wanted.contains("validator"),
        INVALID_OPTIONS,
        "a view cannot be capped or validated"
    );
    if is_view && !wanted.contains("pipeline") {
        wanted.set("pipeline", Vec::new());
    }
    wanted.set("collation", collation.spec());

    call.request.scope.write(|tx| {
        if let Some(existing) = namespace.find(tx)? {
            let same = Value::Doc(existing.definition.options.clone())
                .equals(&wanted.clone().into(), &Collation::SIMPLE);
            ensure!(
                same,
                code::NAMESPACE_EXISTS,
                "Collection {namespace} already exists, with other options"
            );
            ensure!(
                !call.request.command.contains("autocommit"),
                code::NAMESPACE_EXISTS,
                "Collection {namespace} already exists"
            );
            return Ok(());
        }
        if is_view {
            check_view(tx, &namespace, &wanted)?;
            // Clients expect to find it once a database has a view.
            collection::find_or_create(tx, &Namespace::new(&namespace.database, "system.views")?)?;
        }
        collection::create(tx, &namespace, wanted.clone()).map(std::mem::drop)
    })?;
    Ok(Doc::new().into())
}

pub(super) fn modify(call: &Call<'_>) -> Result<Reply> {
    let (options, namespace) = (call.options(), call.namespace()?);
    let limit = |name| options.count(name).map(|limit| limit.map(Value::count));
    let cap = doc! { "size": limit("cappedSize")?, "max": limit("cappedMax")? };
    ensure!(
        options.count("cappedSize")? != Some(0),
        code::BAD_VALUE,
        "'cappedSize' must be above 0"
    );
    let changes = settings(options, &call.context)?;
    let index_change = options.doc("index")?;
    let reply = call.request.scope.write(|tx| {
        let collection = namespace.find(tx)?.ok_or_else(|| namespace.not_found())?;
        let is_view = collection.definition.view().is_some();
        ensure!(
            changes.names().all(|name| matches!(name, "viewOn" | "pipeline") == is_view),
            INVALID_OPTIONS,
            "these options do not apply to {namespace}"
        );
        ensure!(
            cap.is_empty() || collection.definition.cap.is_some(),
            INVALID_OPTIONS,
            "{namespace} is not capped"
        );
        let mut merged = Doc::merging(
            collection.definition.options.iter().chain(changes.iter()).chain(cap.iter()),
        );
        if changes.contains("validator") {
            for (name, default) in [("validationLevel", "strict"), ("validationAction", "error")] {
                merged.set(name, merged.get(name).present().unwrap_or_else(|| default.into()));
            }
            merged.set(
                "validator",
                Some(merged.get("validator")).filter(|validator| *validator != Doc::new().into()),
            );
        }
        ensure!(
            tx.caller().is_none() || changes.contains("pipeline") == changes.contains("viewOn"),
            INVALID_OPTIONS,
            "give both 'viewOn' and 'pipeline' to change a view"
        );
        check_view(tx, &namespace, &merged)?;
        let collection = catalog::alter(tx, &collection, |collection| {
            collection.definition.options = merged;
            if changes.contains("pipeline") {
                collection.definition.author_rights = collection::rights_to_read(tx);
            }
        })?;
        index_change
            .as_ref()
            .map_or(Ok(Doc::new()), |change| indexes::modify(tx, &collection, change))
    })?;
    if reply.contains("expireAfterSeconds_new") {
        crate::store::reschedule(call.request.scope, &namespace)?;
    }
    Ok(reply.into())
}

pub(super) fn drop(call: &Call<'_>) -> Result<Reply> {
    let collection = call.collection()?;
    let Some(indexes) = collection.drop()? else { return Ok(Doc::new().into()) };
    Ok(doc! { "nIndexesWas": Value::count(indexes), "ns": collection.namespace.to_string() }.into())
}

pub(super) fn drop_database(call: &Call<'_>) -> Result<Reply> {
    let operand = call.options().get("dropDatabase");
    ensure!(
        operand.as_whole() == Some(1),
        if operand.is_number() { 5255100 } else { code::TYPE_MISMATCH },
        "dropDatabase takes 1, not {operand}: it drops the database that it is sent to"
    );
    let is_admin = call.request.database == "admin";
    ensure!(!is_admin, code::ILLEGAL_OPERATION, "the admin database cannot be dropped");
    call.request.scope.write(|tx| {
        let all = all_in(tx, call.request.database)?;
        all.iter().try_for_each(|collection| collection::remove(tx, collection))?;
        if all.is_empty() { Ok(()) } else { changes::dropped_database(tx, call.request.database) }
    })?;
    Ok(doc! { "dropped": call.request.database.clone() }.into())
}

pub(super) fn rename(call: &Call<'_>) -> Result<Reply> {
    let options = call.options();
    let [from, to] = ["renameCollection", "to"]
        .map(|name| Namespace::parse(&options.required(name, Options::text)?));
    let (from, to, drop_target) = (from?, to?, options.is_set("dropTarget")?);
    ensure!(from != to, code::ILLEGAL_OPERATION, "Can't rename a collection to itself");
    to.check_creatable()?;
    for side in [&from, &to] {
        side.check_holds_documents()?;
        check_right(call.request.scope.caller(), Right::Write, &side.database)?;
    }
    call.request.scope.write(|tx| {
        let collection = from.require(tx)?;
        if let Some(target) = to.find(tx)? {
            if !drop_target || target.definition.view().is_some() {
                return Err(error!(code::NAMESPACE_EXISTS, "target namespace {to} exists"));
            }
            catalog::remove(tx, &target)?;
        }
        catalog::rename(tx, &collection, &to.parts())?;
        changes::renamed(tx, &collection, &to)
    })?;
    Ok(Doc::new().into())
}

/// The documents that pass the command's `filter`.
pub(super) fn filtered(call: &Call<'_>, docs: impl Iterator<Item = Doc>) -> Result<Vec<Doc>> {
    let filter = Filter::parse(&call.options().doc("filter")?.unwrap_or_default(), &call.context)?;
    docs.filter_map(|doc| filter.matches(&doc).map(|passes| passes.then_some(doc)).transpose())
        .collect()
}

pub(super) fn list(call: &Call<'_>) -> Result<Reply> {
    let describe = |collection: &Arc<Collection>| {
        let definition = &collection.definition;
        let stored = definition.view().is_none();
        doc! {
            "name": collection.name.last().cloned(),
            "type": if stored { "collection" } else { "view" },
            "options": definition.options.clone(),
            "info": doc! { "readOnly": !stored, "uuid": stored.then(|| Value::Binary(4, definition.uuid.to_vec().into())) },
            "idIndex": stored.then(|| definition.id_index()),
        }
    };
    let mut listed = filtered(
        call,
        all_in(&call.request.scope.read()?, call.request.database)?.iter().map(describe),
    )?;
    if call.options().is_set("nameOnly")? {
        listed.iter_mut().for_each(|entry| *entry = entry.without(&["options", "info", "idIndex"]));
    }
    Ok(call.listing("$cmd.listCollections", listed))
}
