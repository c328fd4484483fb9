//! Running statements in the syntax of the MongoDB shell.

use super::{CURRENT_DATABASE, Statement, Variables, Wanted};
use crate::{Doc, Error, Reply, Result, Text, Value, doc};

/// What a statement shows: documents, or a bare value such as a count.
pub type Values = Box<dyn Iterator<Item = Result<Value>> + Send>;

/// What statements leave for those after them.
#[derive(Clone)]
pub struct State {
    /// What `db` stands for.
    pub database: Text,
    /// What has been assigned.
    pub variables: Variables,
}

impl Default for State {
    fn default() -> Self {
        Self { database: Text::from_static("test"), variables: Variables::default() }
    }
}

/// Runs one statement, with `execute` to answer a command that is sent to a database.
pub fn run(
    execute: impl FnOnce(&Text, &Doc) -> Result<Reply>,
    state: &mut State,
    statement: Statement,
) -> Result<Values> {
    let (database, command, wanted) = match statement {
        Statement::Use(name) => {
            crate::namespace::check_database_name(&name)?;
            state.database = name;
            return Ok(Box::new(std::iter::empty()));
        }
        Statement::Show(value) => return Ok(show(value)),
        Statement::Extract { source, extraction, target } => {
            let value = extraction.apply(run(execute, state, *source)?)?;
            let Some(name) = target else { return Ok(show(value)) };
            state.variables.set(name, value)?;
            return Ok(Box::new(std::iter::empty()));
        }
        Statement::Run { database, command, wanted } => {
            (database.unwrap_or_else(|| state.database.clone()), command, wanted)
        }
    };
    let command = qualify(command, &database);
    let reply = execute(&database, &command)?;
    let values = match (wanted, reply) {
        (Wanted::Everything, Reply::Doc(reply)) => vec![reply.with("ok", 1).into()],
        (Wanted::Everything, cursor) => {
            return Ok(Box::new(cursor.into_rows().map(|row| Ok(row?.doc.into()))));
        }
        (Wanted::EachField(name), reply) => {
            return Ok(Box::new(reply.into_rows().map(move |row| Ok(row?.doc.get(name)))));
        }
        (Wanted::Field(name), reply) => reply.into_doc().get(name).as_list().to_vec(),
        (Wanted::Count, reply) => vec![
            reply.into_rows().next().transpose()?.map_or(Value::Int(0), |row| row.doc.get("n")),
        ],
        (Wanted::WriteSummary, reply) => vec![summarize(&command, reply)?.into()],
    };
    Ok(Box::new(values.into_iter().map(Ok)))
}

fn show(value: Value) -> Values {
    Box::new(std::iter::once(Ok(value.or_null())))
}

/// Fills in the database where a command names whole namespaces.
fn qualify(mut command: Doc, database: &str) -> Doc {
    let full = |name: Value| {
        name.as_str()
            .and_then(|name| name.strip_prefix(CURRENT_DATABASE))
            .map_or(name.clone(), |name| format!("{database}.{name}").into())
    };
    for field in ["renameCollection", "to"] {
        command.set(field, full(command.get(field)));
    }
    let namespaces = command.get("nsInfo").as_array().map(|entries| {
        entries.iter().map(|entry| doc! { "ns": full(entry.get("ns")) }).collect::<Value>()
    });
    command.with("nsInfo", namespaces)
}

/// The shell's account of a write. A failed item is an error that says how much was done.
fn summarize(command: &Doc, reply: Reply) -> Result<Doc> {
    let (reply, failures) = match reply {
        Reply::Cursor(cursor) => (
            cursor.summary,
            cursor.rows.map(|row| Ok(row?.doc.into())).collect::<Result<Vec<Value>>>()?,
        ),
        Reply::Doc(reply) => {
            (reply.clone(), reply.get("writeErrors").as_array().unwrap_or_default().to_vec())
        }
    };
    let (count, upserted) = (reply.get("n"), reply.get("upserted").as_list()[0].get("_id"));
    let summary = match command.names().next() {
        Some("insert") if failures.is_empty() => match command.get("documents").as_list() {
            [only] => doc! { "insertedId": only.get("_id") },
            all => doc! { "insertedIds": all.iter().map(|doc| doc.get("_id")).collect::<Value>() },
        },
        Some("insert") => doc! { "insertedCount": count },
        Some("delete") => doc! { "deletedCount": count },
        Some("update") if upserted.is_missing() => {
            doc! { "matchedCount": count, "modifiedCount": reply.get("nModified"), "upsertedCount": 0 }
        }
        Some("update") => {
            doc! { "matchedCount": 0, "modifiedCount": 0, "upsertedCount": 1, "upsertedId": upserted }
        }
        _ => doc! {
            "insertedCount": reply.get("nInserted"),
            "matchedCount": reply.get("nMatched"),
            "modifiedCount": reply.get("nModified"),
            "deletedCount": reply.get("nDeleted"),
            "upsertedCount": reply.get("nUpserted"),
        },
    };
    let concern = reply.get("writeConcernError").present();
    let Some(first) =
        failures.first().or(concern.as_ref()).and_then(Value::as_doc).map(Error::from_doc)
    else {
        return Ok(doc! { "acknowledged": true }.iter().chain(summary.iter()).collect());
    };
    let wrote = summary.iter().any(|field| field.1.is_truthy());
    let others = if failures.len() > 1 {
        format!(" ({} more failed)", failures.len() - 1)
    } else {
        String::new()
    };
    let done = if wrote { format!("; written: {summary}") } else { String::new() };
    Err(Error::new(first.code(), format!("{first}{others}{done}"))
        .with_details(first.details().clone()))
}
