//! The options that any command may carry.

use std::time::Duration;

use trefoil_engine::Scope;

use super::concern::check_read_concern;
use crate::{Context, Doc, Options, Result};

/// Whether any command may carry this field.
pub fn is_generic_option(name: &str) -> bool {
    matches!(
        name,
        "$db"
            | "lsid"
            | "$clusterTime"
            | "$readPreference"
            | "txnNumber"
            | "autocommit"
            | "startTransaction"
            | "readConcern"
            | "writeConcern"
            | "maxTimeMS"
            | "comment"
            | "apiVersion"
            | "apiStrict"
            | "apiDeprecationErrors"
            | "stmtId"
            | "stmtIds"
    )
}

/// Checks the options that commands share, and gives the setting that they ask for.
pub fn command_context(scope: &Scope, name: &str, command: &Doc) -> Result<Context> {
    let options = Options::new(name, command);
    check_read_concern(command)?;
    // The server reads it only after the command has run, which may have written.
    if let Some(cursor) = options.doc("cursor")? {
        Options::new("cursor", &cursor).allow("batchSize")?.count("batchSize")?;
    }
    let mut context = Context::of(scope);
    if let Some(millis @ 1..) = options.count("maxTimeMS")? {
        context.request = context.request.within(Duration::from_millis(millis));
    }
    context.allow_disk_use = options.flag("allowDiskUse")?.unwrap_or(true);
    options.doc("let")?.iter().try_for_each(|variables| context.bind(variables))?;
    Ok(context)
}
