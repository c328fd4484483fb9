//! The command behind each of the shell's methods.

use super::call::{Call, merged};
use super::syntax::Link;
use super::writes::{find_and_modify, write};
use super::{CURRENT_DATABASE, Statement, Wanted};
use crate::code::FAILED_TO_PARSE;
use crate::{Doc, Result, Text, Value, bail, doc, ensure};

/// The methods of a collection, with spaces between them.
pub const COLLECTION_METHODS: &str = "find findOne aggregate count countDocuments estimatedDocumentCount distinct insert insertOne \
    insertMany update updateOne updateMany replaceOne remove deleteOne deleteMany bulkWrite findAndModify findOneAndUpdate \
    findOneAndReplace findOneAndDelete createIndex ensureIndex createIndexes getIndexes dropIndex dropIndexes hideIndex \
    unhideIndex drop renameCollection stats explain";
/// The methods of `db`.
pub const DATABASE_METHODS: &str = "runCommand adminCommand getCollection getSiblingDB getCollectionNames getCollectionInfos \
    createCollection createView dropDatabase stats version aggregate";
/// The methods that may follow `find`.
pub const CURSOR_METHODS: &str = "sort limit skip projection hint collation maxTimeMS allowDiskUse batchSize comment min max count explain toArray pretty";

pub(super) fn translate(chain: &[Link]) -> Result<Statement> {
    let run = |database, (command, wanted)| Ok(Statement::Run { database, command, wanted });
    let mut links = match (&*chain[0].name, &chain[1..]) {
        ("db", links) => links,
        ("use", [name]) => return Ok(Statement::Use(name.name.clone())),
        ("show", [what]) if what.name == "dbs" || what.name == "databases" => {
            return run(
                Some("admin".into()),
                (doc! { "listDatabases": 1 }, Wanted::Field("databases")),
            );
        }
        ("show", [what]) if what.name == "collections" || what.name == "tables" => {
            return run(None, (doc! { "listCollections": 1 }, Wanted::EachField("name")));
        }
        _ => bail!(FAILED_TO_PARSE, "show takes dbs or collections"),
    };
    let mut database = None;
    let mut collection: Vec<Text> = Vec::new();
    while let [link, rest @ ..] = links {
        match (&*link.name, &link.arguments) {
            (_, None) => collection.push(link.name.clone()),
            ("getSiblingDB", _) if collection.is_empty() => {
                database = Some(Call::of(link)?.text()?)
            }
            ("getCollection", _) => collection.push(Call::of(link)?.text()?),
            _ => break,
        }
        links = rest;
    }
    let mut calls = links.iter().map(Call::of).collect::<Result<Vec<_>>>()?;
    // `explain().find()` means `find().explain()`.
    if calls.first().is_some_and(|call| call.name == "explain") {
        calls.rotate_left(1);
    }
    let [call, modifiers @ ..] = &calls[..] else {
        bail!(FAILED_TO_PARSE, "the statement calls no method, such as find()")
    };
    if matches!(call.name, "adminCommand" | "renameCollection") && collection.is_empty() {
        database = Some("admin".into());
    }
    let collection = collection.iter().map(|part| &**part).collect::<Vec<_>>().join(".");
    let start = if collection.is_empty() {
        database_method(*call)?
    } else {
        collection_method(&collection, *call)?
    };
    run(database, modifiers.iter().try_fold(start, |request, call| modify(request, *call))?)
}

fn database_method(call: Call<'_>) -> Result<(Doc, Wanted)> {
    let command = match call.name {
        "runCommand" | "adminCommand" => call
            .text()
            .map_or_else(|_| call.doc(0), |name| Ok(Doc::from_fields(vec![(name, 1.into())])))?,
        "getCollectionNames" => {
            return Ok((doc! { "listCollections": 1 }, Wanted::EachField("name")));
        }
        "version" => return Ok((doc! { "buildInfo": 1 }, Wanted::Field("version"))),
        "getCollectionInfos" => doc! { "listCollections": 1, "filter": call.doc(0)? },
        "createCollection" => merged(doc! { "create": call.text()? }, call.doc(1)?),
        "createView" => merged(
            doc! { "create": call.text()?, "viewOn": call.required(1)?, "pipeline": call.required(2)? },
            call.doc(3)?,
        ),
        "dropDatabase" => {
            ensure!(
                call.arguments.is_empty(),
                FAILED_TO_PARSE,
                "dropDatabase takes no argument; choose the database with use or getSiblingDB"
            );
            doc! { "dropDatabase": 1 }
        }
        "stats" => doc! { "dbStats": 1 },
        "aggregate" => aggregate(1.into(), call)?,
        _ => return Err(call.unknown(DATABASE_METHODS)),
    };
    Ok((command, Wanted::Everything))
}

fn aggregate(target: Value, call: Call<'_>) -> Result<Doc> {
    let (stages, options) = match call.get(0) {
        stages @ Value::Array(_) => (stages, call.doc(1)?),
        _ => (call.arguments.to_vec().into(), Doc::new()),
    };
    Ok(merged(doc! { "aggregate": target, "pipeline": stages, "cursor": Doc::new() }, options))
}

fn collection_method(name: &str, call: Call<'_>) -> Result<(Doc, Wanted)> {
    let find = || {
        Ok::<_, crate::Error>(merged(
            doc! { "find": name, "filter": call.doc(0)?, "projection": call.get(1) },
            call.doc(2)?,
        ))
    };
    let command = match call.name {
        "find" => find()?,
        "findOne" => find()?.with("limit", 1),
        "aggregate" => aggregate(name.into(), call)?,
        "count" | "countDocuments" => {
            return Ok((
                merged(doc! { "count": name, "query": call.doc(0)? }, call.doc(1)?),
                Wanted::Field("n"),
            ));
        }
        "estimatedDocumentCount" => return Ok((doc! { "count": name }, Wanted::Field("n"))),
        "distinct" => {
            let command = doc! { "distinct": name, "key": call.text()?, "query": call.doc(1)? };
            return Ok((merged(command, call.doc(2)?), Wanted::Field("values")));
        }
        "findAndModify" => {
            return Ok((
                merged(doc! { "findAndModify": name }, call.doc(0)?),
                Wanted::Field("value"),
            ));
        }
        "findOneAndUpdate" | "findOneAndReplace" | "findOneAndDelete" => {
            return Ok((find_and_modify(name, call)?, Wanted::Field("value")));
        }
        "createIndex" | "ensureIndex" | "createIndexes" => {
            let options = call.doc(1)?;
            let indexes: Value = call
                .required(0)?
                .as_list()
                .iter()
                .map(|key| merged(doc! { "key": key.clone() }, options.clone()))
                .collect();
            doc! { "createIndexes": name, "indexes": indexes }
        }
        "getIndexes" => doc! { "listIndexes": name },
        "dropIndex" => {
            let index = call.required(0)?;
            ensure!(
                index.as_str() != Some("*"),
                FAILED_TO_PARSE,
                "to drop every index, call dropIndexes()"
            );
            doc! { "dropIndexes": name, "index": index }
        }
        "dropIndexes" => {
            doc! { "dropIndexes": name, "index": call.get(0).present().unwrap_or_else(|| "*".into()) }
        }
        "hideIndex" | "unhideIndex" => {
            let index = call
                .text()
                .map_or_else(|_| doc! { "keyPattern": call.get(0) }, |name| doc! { "name": name });
            doc! { "collMod": name, "index": index.with("hidden", call.name == "hideIndex") }
        }
        "drop" => call.with_options(doc! { "drop": name }, call.at_most(1)?.doc(0)?)?,
        "renameCollection" => doc! {
            "renameCollection": format!("{CURRENT_DATABASE}{name}"),
            "to": format!("{CURRENT_DATABASE}{}", call.text()?),
            "dropTarget": call.at_most(2)?.get(1),
        },
        "stats" => doc! { "collStats": name },
        _ => return Ok((write(name, call)?, Wanted::WriteSummary)),
    };
    Ok((command, Wanted::Everything))
}

fn modify((mut command, wanted): (Doc, Wanted), call: Call<'_>) -> Result<(Doc, Wanted)> {
    match call.name {
        "toArray" | "pretty" => {}
        "explain" => {
            let verbosity = call.text().unwrap_or_else(|_| {
                if call.get(0).is_truthy() { "executionStats" } else { "queryPlanner" }.into()
            });
            return Ok((doc! { "explain": command, "verbosity": verbosity }, Wanted::Everything));
        }
        "count" | "size" | "itcount" if command.contains("find") => {
            let mut count = doc! { "count": command.get("find"), "query": command.get("filter"), "collation": command.get("collation") };
            count =
                count.with("hint", command.get("hint")).with("maxTimeMS", command.get("maxTimeMS"));
            if call.name != "count" || call.get(0).is_truthy() {
                count = count.with("skip", command.get("skip")).with("limit", command.get("limit"));
            }
            return Ok((count, Wanted::Field("n")));
        }
        "itcount" if command.contains("pipeline") => {
            let stages = command
                .get("pipeline")
                .as_list()
                .iter()
                .cloned()
                .chain([doc! { "$count": "n" }.into()])
                .collect::<Value>();
            return Ok((command.with("pipeline", stages), Wanted::Count));
        }
        "allowDiskUse" => command.set(call.name, call.get(0).present().unwrap_or(true.into())),
        name if name != "count" && CURSOR_METHODS.split(' ').any(|known| known == name) => {
            command.set(name, call.required(0)?)
        }
        _ => return Err(call.unknown(CURSOR_METHODS)),
    }
    Ok((command, wanted))
}
