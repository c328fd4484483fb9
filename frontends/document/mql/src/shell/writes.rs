//! The commands behind the shell's methods that write.

use bson::oid::ObjectId;

use super::CURRENT_DATABASE;
use super::call::{Call, merged};
use super::methods::COLLECTION_METHODS;
use crate::code::FAILED_TO_PARSE;
use crate::{Doc, Options, Result, Text, Value, bail, doc, ensure};

/// Options of a write that belong to the command, and not to its one statement.
const COMMAND_OPTIONS: [&str; 6] =
    ["writeConcern", "ordered", "let", "comment", "bypassDocumentValidation", "maxTimeMS"];

pub(super) fn find_and_modify(name: &str, call: Call<'_>) -> Result<Doc> {
    let (change, options) = match call.name {
        "findOneAndDelete" => (doc! { "remove": true }, call.at_most(2)?.doc(1)?),
        _ => (
            doc! { "update": checked_update(call.name, call.required(1)?)? },
            call.at_most(3)?.doc(2)?,
        ),
    };
    let versions = [("before", false), ("after", true)];
    let new = Options::new(call.name, &options).choice("returnDocument", &versions)? == Some(true)
        || options.get("returnNewDocument").is_truthy();
    let command = doc! { "findAndModify": name, "query": call.filter()? };
    let returned = doc! { "fields": options.get("projection"), "new": new };
    let options = options.without(&["projection", "returnDocument", "returnNewDocument"]);
    call.with_options(merged(command, change), merged(returned, options))
}

/// Keeps `updateOne` from replacing a document by mistake, and `replaceOne` from updating one.
fn checked_update(method: &str, update: Value) -> Result<Value> {
    let has_operators = update.as_doc().is_none_or(Doc::starts_with_operator);
    let replaces = method.to_lowercase().contains("replace");
    let wanted =
        if replaces { "a document without operators" } else { "update operators, such as $set" };
    ensure!(
        method == "update" || has_operators != replaces,
        FAILED_TO_PARSE,
        "{method} needs {wanted}"
    );
    Ok(update)
}

fn with_id(doc: &Value) -> Value {
    match doc {
        Value::Doc(doc) if !doc.contains("_id") => {
            merged(doc! { "_id": Value::ObjectId(ObjectId::new()) }, doc.clone()).into()
        }
        other => other.clone(),
    }
}

pub(super) fn write(name: &str, call: Call<'_>) -> Result<Doc> {
    let one = |statement: Doc, options: &Doc| {
        let options = options.without(&COMMAND_OPTIONS).without(&["justOne"]);
        call.with_options(statement, options).map(|statement| vec![Value::from(statement)])
    };
    // The old methods also take their options as bare flags, in a fixed order.
    let options_from = |number: usize, flags: &[&'static str]| -> Result<Doc> {
        if call.get(number).as_doc().is_some() || !matches!(call.name, "update" | "remove") {
            return call.at_most(number + 1)?.doc(number);
        }
        let values = call.at_most(number + flags.len())?.arguments.iter().skip(number).cloned();
        Ok(flags.iter().copied().map(Text::from_static).zip(values).collect())
    };
    let (command, options) = match call.name {
        "insert" | "insertOne" | "insertMany" => (
            doc! { "insert": name, "documents": call.required(0)?.as_list().iter().map(with_id).collect::<Value>() },
            options_from(1, &[])?,
        ),
        "update" | "updateOne" | "updateMany" | "replaceOne" => {
            let options = options_from(2, &["upsert", "multi"])?;
            let (multi, options) = match call.name {
                "update" => (options.get("multi"), options.without(&["multi"])),
                _ => ((call.name == "updateMany").into(), options),
            };
            let statement = doc! { "q": call.filter()?, "u": checked_update(call.name, call.required(1)?)?, "multi": multi };
            (doc! { "update": name, "updates": one(statement, &options)? }, of_command(&options))
        }
        "remove" | "deleteOne" | "deleteMany" => {
            let options = options_from(1, &["justOne"])?;
            let just_one = call.name == "deleteOne" || options.get("justOne").is_truthy();
            (
                doc! { "delete": name, "deletes": one(doc! { "q": call.required(0)?, "limit": i32::from(just_one) }, &options)? },
                of_command(&options),
            )
        }
        "bulkWrite" => {
            let operations = call
                .required(0)?
                .as_list()
                .iter()
                .map(bulk_operation)
                .collect::<Result<Value>>()?;
            let namespaces = vec![doc! { "ns": format!("{CURRENT_DATABASE}{name}") }.into()];
            (
                doc! { "bulkWrite": 1, "ops": operations, "nsInfo": namespaces, "errorsOnly": true },
                options_from(1, &[])?,
            )
        }
        _ => return Err(call.unknown(COLLECTION_METHODS)),
    };
    Ok(merged(command, options))
}

fn of_command(options: &Doc) -> Doc {
    options.iter().filter(|option| COMMAND_OPTIONS.contains(&&*option.0)).collect()
}

fn bulk_operation(operation: &Value) -> Result<Doc> {
    let Some((method, Value::Doc(spec))) = operation.as_doc().and_then(Doc::only) else {
        bail!(FAILED_TO_PARSE, "each item of bulkWrite looks like {{insertOne: {{document: …}}}}");
    };
    let multi = method.ends_with("Many");
    let head = match &*method {
        "insertOne" => doc! { "insert": 0 },
        "updateOne" | "updateMany" | "replaceOne" => {
            let update = spec.get("update").present().unwrap_or_else(|| spec.get("replacement"));
            doc! { "update": 0, "updateMods": checked_update(&method, update)?, "multi": multi }
        }
        "deleteOne" | "deleteMany" => doc! { "delete": 0, "multi": multi },
        _ => bail!(FAILED_TO_PARSE, "bulkWrite has no operation {method}"),
    };
    let call = Call { name: &method, arguments: &[] };
    call.with_options(head, spec.without(&["update", "replacement"]))
}
