//! Every command by name: the right that it needs, its options and its code, or why it is refused.

use trefoil_engine::rights::Right;

use super::{Call, Reply, collections, explain, feed, indexes, query, statistics, writes};
use crate::{Doc, MONGODB_VERSION, Result, Value, bail, code, doc, ensure, suggestion};

pub(super) struct Command {
    pub(super) name: &'static str,
    /// The right on the database that it is sent to. Any other database is checked where it is named.
    pub(super) needs: Option<Right>,
    /// Its own options, separated by spaces.
    pub(super) options: &'static str,
    pub(super) run: fn(&Call<'_>) -> Result<Reply>,
}

const fn command(
    name: &'static str,
    needs: Option<Right>,
    options: &'static str,
    run: fn(&Call<'_>) -> Result<Reply>,
) -> Command {
    Command { name, needs, options, run }
}

const READ: Option<Right> = Some(Right::Read);
const WRITE: Option<Right> = Some(Right::Write);
const ADMIN: Option<Right> = Some(Right::Admin);

const FIND_AND_MODIFY_OPTIONS: &str = "query sort remove update new fields upsert bypassDocumentValidation collation arrayFilters hint let";
const COMMANDS: &[Command] = &[
    command(
        "find",
        READ,
        "filter sort projection hint skip limit batchSize singleBatch min max returnKey showRecordId tailable awaitData \
         oplogReplay noCursorTimeout allowPartialResults collation allowDiskUse let",
        query::find,
    ),
    command(
        "insert",
        WRITE,
        "documents ordered bypassDocumentValidation bypassEmptyTsReplacement",
        writes::insert,
    ),
    command(
        "update",
        WRITE,
        "updates ordered bypassDocumentValidation bypassEmptyTsReplacement let",
        writes::update,
    ),
    command("delete", WRITE, "deletes ordered bypassDocumentValidation let", writes::delete),
    command(
        "aggregate",
        READ,
        "pipeline cursor explain allowDiskUse bypassDocumentValidation collation hint let",
        query::aggregate,
    ),
    command("count", READ, "query skip limit hint collation fields", query::count),
    command("distinct", READ, "key query hint collation", query::distinct),
    command("findAndModify", WRITE, FIND_AND_MODIFY_OPTIONS, writes::find_and_modify),
    command("findandmodify", WRITE, FIND_AND_MODIFY_OPTIONS, writes::find_and_modify),
    command(
        "bulkWrite",
        None,
        "ops nsInfo ordered bypassDocumentValidation let errorsOnly cursor",
        writes::bulk_write,
    ),
    command("explain", READ, "verbosity", explain::explain),
    command("create", WRITE, collections::CREATE_OPTIONS, collections::create),
    command("drop", WRITE, "", collections::drop),
    command("dropDatabase", ADMIN, "", collections::drop_database),
    command("renameCollection", None, "to dropTarget stayTemp", collections::rename),
    command(
        "collMod",
        ADMIN,
        "validator validationLevel validationAction viewOn pipeline index cappedSize cappedMax",
        collections::modify,
    ),
    command(
        "listCollections",
        READ,
        "filter nameOnly authorizedCollections cursor",
        collections::list,
    ),
    command(
        "listDatabases",
        None,
        "filter nameOnly authorizedDatabases",
        statistics::list_databases,
    ),
    command(
        "createIndexes",
        WRITE,
        "indexes commitQuorum ignoreUnknownIndexOptions",
        indexes::create,
    ),
    command("dropIndexes", WRITE, "index", indexes::drop),
    command("listIndexes", READ, "cursor includeBuildUUIDs", indexes::list),
    command("collStats", READ, "scale", statistics::collection),
    command("collstats", READ, "scale", statistics::collection),
    command("dbStats", READ, "scale freeStorage", statistics::database),
    command("dbstats", READ, "scale freeStorage", statistics::database),
    command("validate", ADMIN, "full background scandata", statistics::validate),
    command("changeFeed", None, "maxSeconds maxBytes", feed::configure),
    command("ping", None, "", |_| Ok(Doc::new().into())),
    command("buildInfo", None, "", build_info),
    command("buildinfo", None, "", build_info),
];

const JAVASCRIPT: &str = "mapReduce mapreduce eval $eval group";
const GEO: &str = "geoNear geoSearch";
const SHARDING: &str = "enableSharding shardCollection reshardCollection unshardCollection addShard removeShard listShards \
    moveChunk moveRange moveCollection movePrimary split mergeChunks balancerStart balancerStop balancerStatus getShardMap \
    getShardVersion shardingState flushRouterConfig addShardToZone updateZoneKeyRange refineCollectionShardKey";

/// The names of the commands that [`execute`](super::execute) knows.
pub fn command_names() -> impl Iterator<Item = &'static str> {
    COMMANDS.iter().map(|command| command.name)
}

pub(super) fn find(name: &str) -> Result<&'static Command> {
    let Some(command) = COMMANDS.iter().find(|command| command.name == name) else {
        for (names, lack) in [
            (JAVASCRIPT, "runs no JavaScript"),
            (GEO, "has no geo queries"),
            (SHARDING, "is not sharded"),
        ] {
            ensure!(
                !names.split(' ').any(|known| known == name),
                code::COMMAND_NOT_SUPPORTED,
                "{name} is not supported: Trefoil {lack}"
            );
        }
        bail!(
            code::COMMAND_NOT_FOUND,
            "no such command: '{name}'{}",
            suggestion(name, command_names())
        );
    };
    Ok(command)
}

fn build_info(_: &Call<'_>) -> Result<Reply> {
    let [major, minor, patch] = MONGODB_VERSION;
    Ok(Reply::Doc(doc! {
        "version": format!("{major}.{minor}.{patch}"),
        "versionArray": [major, minor, patch, 0].into_iter().collect::<Value>(),
        "trefoilVersion": env!("CARGO_PKG_VERSION"),
        "gitVersion": "trefoil",
        "modules": Vec::new(),
        "bits": Value::count(usize::BITS),
        "debug": cfg!(debug_assertions),
        "maxBsonObjectSize": Value::count(crate::value::MAX_DOCUMENT_BYTES),
    }))
}
