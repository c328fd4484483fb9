//! `insert`, `update`, `delete`, `findAndModify` and `bulkWrite`: five spellings of one list of statements.

use trefoil_engine::rights::Right;

use super::query::{doc_or_empty, hints};
use super::{Call, Cursor, Reply};
use crate::code::{self, FAILED_TO_PARSE};
use crate::namespace::{Namespace, check_right};
use crate::pipeline::{Rows, rows_of};
use crate::write::{self, Action, Change, Outcome, Returning, Statement, WriteOptions};
use crate::{Doc, Error, MAX_WRITE_BATCH, Options, Result, Value, bail, doc, ensure, error};

/// Past this many bytes of write errors, the rest carry only their codes, so that the reply fits.
const ERROR_TEXT_BYTES: usize = 1 << 20;

fn items(call: &Call<'_>, name: &str) -> Result<Vec<Doc>> {
    let items = call.options().required(name, Options::docs)?;
    let count = items.len();
    ensure!(
        (1..=MAX_WRITE_BATCH).contains(&count),
        code::INVALID_LENGTH,
        "a write has 1 to {MAX_WRITE_BATCH} operations, not {count}"
    );
    Ok(items)
}

/// What every kind of change may say beside its filter and its update.
fn change(options: Options<'_>, filter: Doc, update: Option<Value>) -> Result<Change> {
    ensure!(
        update.is_some() || options.get("arrayFilters").is_nullish(),
        FAILED_TO_PARSE,
        "arrayFilters need an update"
    );
    Ok(Change {
        filter,
        update,
        array_filters: options.docs("arrayFilters")?.unwrap_or_default(),
        constants: options.doc("c")?.or(options.doc("constants")?).unwrap_or_default(),
        multi: options.is_set("multi")?,
        upsert: options.is_set("upsert")?,
        sort: doc_or_empty(options, "sort")?,
        collation: doc_or_empty(options, "collation")?,
        hints: hints(options)?,
        returning: None,
    })
}

impl Change {
    /// Reads one update in MongoDB's form, `{q, u, ...}`, which pymongo's operations have too.
    pub fn of_update(spec: &Doc) -> Result<Self> {
        let options = Options::new("update.updates", spec)
            .allow("q u c multi upsert arrayFilters collation hint sort")?;
        change(
            options,
            options.required("q", Options::doc)?,
            Some(options.required("u", Options::any)?),
        )
    }

    /// Reads one delete in MongoDB's form, `{q, limit, ...}`.
    pub fn of_delete(spec: &Doc) -> Result<Self> {
        let options = Options::new("delete.deletes", spec).allow("q limit collation hint")?;
        let multi = match options.required("limit", Options::any)?.as_whole() {
            Some(limit @ (0 | 1)) => limit == 0,
            _ => bail!(FAILED_TO_PARSE, "the limit of a delete must be 0 or 1"),
        };
        Ok(Self { multi, ..change(options, options.required("q", Options::doc)?, None)? })
    }
}

/// The changes of an `update`, a `delete` or a `findAndModify`.
fn changes(call: &Call<'_>) -> Result<Vec<Change>> {
    match &*call.name {
        "update" => items(call, "updates")?.iter().map(Change::of_update).collect(),
        "delete" => items(call, "deletes")?.iter().map(Change::of_delete).collect(),
        _ => {
            let options = call.options();
            let (update, remove, new) =
                (options.any("update")?, options.is_set("remove")?, options.is_set("new")?);
            ensure!(
                remove != update.is_some(),
                FAILED_TO_PARSE,
                "findAndModify needs either an update or remove: true"
            );
            ensure!(
                !remove || !(new || options.is_set("upsert")?),
                FAILED_TO_PARSE,
                "remove: true cannot go with new or upsert"
            );
            let returning = Some(Returning { new, fields: doc_or_empty(options, "fields")? });
            Ok(vec![Change {
                returning,
                ..change(options, doc_or_empty(options, "query")?, update)?
            }])
        }
    }
}

fn write_options<'a>(call: &Call<'a>) -> Result<WriteOptions<'a>> {
    let options = call.options();
    Ok(WriteOptions {
        // A driver's transaction is aborted by the first error, so nothing after it may run.
        unordered: options.flag("ordered")? == Some(false)
            && !call.request.command.contains("autocommit"),
        bypass_validation: options.is_set("bypassDocumentValidation")?,
        receipt: call.request.receipt,
    })
}

fn run_changes(call: &Call<'_>) -> Result<Vec<Outcome>> {
    let actions = changes(call)?.into_iter().map(Action::from);
    let mut outcomes = call.collection()?.write(actions, write_options(call)?)?;
    // MongoDB reports nothing of a statement that failed halfway, though its changes stay.
    for outcome in outcomes.iter_mut().filter(|outcome| outcome.error.is_some()) {
        (outcome.count, outcome.modified) = (0, 0);
    }
    Ok(outcomes)
}

/// The documents that a write would change, for `explain`.
pub(super) fn targets(call: &Call<'_>) -> Result<Rows> {
    let [change] = &changes(call)?[..] else {
        bail!(code::INVALID_LENGTH, "explain takes a write of one statement")
    };
    call.collection()?.targets(change)
}

fn total<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>, count: fn(&Outcome) -> u64) -> Value {
    Value::count(outcomes.into_iter().map(count).sum::<u64>())
}

/// Reports errors in full until the budget is spent.
fn error_reporter() -> impl FnMut(Doc, &Error) -> Doc {
    let mut bytes = 0;
    move |head, error| {
        let report = if bytes < ERROR_TEXT_BYTES {
            error.to_doc().without(&["codeName"])
        } else {
            doc! { "code": error.code(), "errmsg": "" }
        };
        bytes += report.size();
        head.iter().chain(report.iter()).collect()
    }
}

fn summary(outcomes: &[Outcome]) -> Doc {
    let mut report = error_reporter();
    let numbered = || {
        outcomes
            .iter()
            .enumerate()
            .map(|(index, outcome)| (doc! { "index": Value::count(index) }, outcome))
    };
    let list = |items: Vec<Value>| Some(items).filter(|items| !items.is_empty());
    let unusual =
        outcomes.iter().any(|outcome| outcome.error.is_some() || outcome.upserted.is_some());
    let numbered = || numbered().take(if unusual { usize::MAX } else { 0 });
    doc! {
        "n": total(outcomes, |outcome| outcome.count),
        "upserted": list(numbered().filter_map(|(head, outcome)| Some(head.with("_id", outcome.upserted.clone()?).into())).collect()),
        "writeErrors": list(numbered().filter_map(|(head, outcome)| Some(report(head, outcome.error.as_ref()?).into())).collect()),
    }
}

pub(super) fn insert(call: &Call<'_>) -> Result<Reply> {
    let actions = items(call, "documents")?.into_iter().map(Action::Insert);
    Ok(summary(&call.collection()?.write(actions, write_options(call)?)?).into())
}

pub(super) fn update(call: &Call<'_>) -> Result<Reply> {
    let outcomes = run_changes(call)?;
    Ok(summary(&outcomes).with("nModified", total(&outcomes, |outcome| outcome.modified)).into())
}

pub(super) fn delete(call: &Call<'_>) -> Result<Reply> {
    Ok(summary(&run_changes(call)?).into())
}

pub(super) fn find_and_modify(call: &Call<'_>) -> Result<Reply> {
    let outcome = run_changes(call)?.pop().unwrap_or_default().into_result()?;
    let updated = call
        .request
        .command
        .contains("update")
        .then_some(outcome.count > 0 && outcome.upserted.is_none());
    let last = doc! { "n": Value::count(outcome.count), "updatedExisting": updated, "upserted": outcome.upserted };
    Ok(doc! { "lastErrorObject": last, "value": Value::from(outcome.value).or_null() }.into())
}

fn bulk_statement(spec: &Doc, namespaces: &[Namespace]) -> Result<Statement> {
    let (kind, place) = spec.first().unwrap_or_default();
    let options = Options::new("bulkWrite.ops", spec);
    let filtered = |known, update| {
        change(options.allow(known)?, options.required("filter", Options::doc)?, update)
    };
    let action = match &*kind {
        "insert" => {
            Action::Insert(options.allow("insert document")?.required("document", Options::doc)?)
        }
        "update" => {
            let known =
                "update filter updateMods multi upsert arrayFilters collation hint sort constants";
            Action::Change(
                filtered(known, Some(options.required("updateMods", Options::any)?))?.into(),
            )
        }
        "delete" => Action::Change(filtered("delete filter multi collation hint", None)?.into()),
        _ => bail!(
            code::UNKNOWN_FIELD,
            "an operation of bulkWrite is insert, update or delete, not '{kind}'"
        ),
    };
    let namespace = place.as_whole().and_then(|place| namespaces.get(usize::try_from(place).ok()?));
    Ok(Statement {
        namespace: namespace
            .cloned()
            .ok_or_else(|| error!(code::BAD_VALUE, "nsInfo has no entry {place}"))?,
        action,
    })
}

pub(super) fn bulk_write(call: &Call<'_>) -> Result<Reply> {
    let namespace = |info: &Doc| {
        Namespace::parse(
            &Options::new("bulkWrite.nsInfo", info).allow("ns")?.required("ns", Options::text)?,
        )
    };
    let namespaces = items(call, "nsInfo")?.iter().map(namespace).collect::<Result<Vec<_>>>()?;
    for namespace in &namespaces {
        check_right(call.request.scope.caller(), Right::Write, &namespace.database)?;
    }
    let statements = items(call, "ops")?
        .iter()
        .map(|spec| bulk_statement(spec, &namespaces))
        .collect::<Result<Vec<_>>>()?;
    let outcomes =
        write::run(call.request.scope, &statements, call.context.clone(), write_options(call)?)?;

    let errors_only = call.options().is_set("errorsOnly")?;
    let (mut inserts, mut updates, mut deletes, mut results) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (index, (statement, outcome)) in statements.iter().zip(&outcomes).enumerate() {
        let is_update =
            matches!(&statement.action, Action::Change(change) if change.update.is_some());
        match statement.action {
            Action::Insert(_) => inserts.push(outcome),
            _ if is_update => updates.push(outcome),
            _ => deletes.push(outcome),
        }
        if outcome.error.is_some() || !errors_only {
            let head = doc! {
                "ok": f64::from(outcome.error.is_none()),
                "idx": Value::count(index),
                "n": Value::count(outcome.count),
                "nModified": is_update.then(|| Value::count(outcome.modified)),
                "upserted": outcome.upserted.clone().map(|id| doc! { "_id": id }),
            };
            results.push(match &outcome.error {
                Some(error) => head.iter().chain(error.to_doc().iter()).collect(),
                None => head,
            });
        }
    }
    let summary = doc! {
        "nErrors": total(&outcomes, |outcome| outcome.error.is_some().into()),
        "nInserted": total(inserts, |outcome| outcome.count),
        "nMatched": total(updates, |outcome| if outcome.upserted.is_some() { 0 } else { outcome.count }),
        "nModified": total(&outcomes, |outcome| outcome.modified),
        "nUpserted": total(&outcomes, |outcome| outcome.upserted.is_some().into()),
        "nDeleted": total(deletes, |outcome| outcome.count),
    };
    Ok(Reply::Cursor(Cursor { summary, ..call.cursor("$cmd.bulkWrite", rows_of(results)) }))
}
