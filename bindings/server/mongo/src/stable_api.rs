//! The Stable API: a client that declares version 1 strictly may use only the commands in it.

use trefoil_mql::{Result, bail, code, ensure};

use crate::connection::Command;

const VERSION_1: &str = "abortTransaction aggregate authenticate bulkWrite collMod commitTransaction count create \
    createIndexes delete drop dropDatabase dropIndexes endSessions explain find findAndModify findandmodify \
    getMore hello insert killCursors listCollections listDatabases listIndexes ping refreshSessions \
    saslContinue saslStart update";

const STAGES_LEFT_OUT: [&str; 2] = ["$indexStats", "$listLocalSessions"];

pub(crate) fn check(command: Command<'_>) -> Result<()> {
    let (options, name) = (command.options(), command.name);
    let (version, strict) = (options.text("apiVersion")?, options.flag("apiStrict")?);
    ensure!(version.is_some() || strict.is_none(), 4886600, "apiStrict needs an apiVersion");
    ensure!(
        version.is_none_or(|version| version == "1"),
        code::API_VERSION_ERROR,
        "the API version must be \"1\""
    );
    if strict != Some(true) {
        return Ok(());
    }
    let first_stage = command.body.get("pipeline").as_list().first().cloned().unwrap_or_default();
    let stage = STAGES_LEFT_OUT.into_iter().find(|stage| !first_stage.get(stage).is_missing());
    let refusal = match stage {
        Some(stage) => format!("the stage {stage}"),
        None if VERSION_1.split(' ').any(|listed| listed == name) => return Ok(()),
        None => format!("the command {name}"),
    };
    bail!(code::API_STRICT_ERROR, "Provided apiStrict:true, but {refusal} is not in API Version 1")
}
