//! Write and read concerns, for a database that has one copy of its data.

use trefoil_engine::Durability;

use crate::{Doc, Error, Options, Result, Value, bail, code, ensure, error};

/// What a command's `writeConcern` asks for.
///
/// A write is synced before it is acknowledged, unless it says `j: false` or `w: 0`. Asking for
/// more copies than one does not stop the write, and is reported as a concern that was not met.
#[derive(Default)]
pub struct WriteConcern {
    durability: Option<Durability>,
    unmet: Option<Error>,
}

impl WriteConcern {
    /// Reads the concern of a command.
    pub fn of(command: &Doc) -> Result<Self> {
        let Some(spec) = Options::new("command", command).doc("writeConcern")? else {
            return Ok(Self::default());
        };
        let options = Options::new("writeConcern", &spec).allow("w j fsync wtimeout provenance")?;
        let copies = options.get("w");
        let unmet = match (&copies, copies.truncated()) {
            (Value::Missing, _) | (_, Some(0 | 1)) => None,
            (Value::String(mode), _) if mode == "majority" => None,
            (Value::String(mode), _) => Some(error!(
                code::UNKNOWN_REPL_WRITE_CONCERN,
                "No write concern mode named '{mode}' exists"
            )),
            (_, Some(2..=50)) => Some(error!(
                code::UNSATISFIABLE_WRITE_CONCERN,
                "Not enough data-bearing nodes: Trefoil keeps one copy"
            )),
            _ => bail!(
                code::FAILED_TO_PARSE,
                "w must be a number from 0 to 50 or a string, not {copies}"
            ),
        };
        let synced = match options.flag("j")? {
            _ if options.is_set("fsync")? => Some(true),
            None if copies.truncated() == Some(0) => Some(false),
            None if copies.as_str() == Some("majority") => Some(true),
            journaled => journaled,
        };
        Ok(Self {
            durability: synced
                .map(|synced| if synced { Durability::Synced } else { Durability::Relaxed }),
            unmet,
        })
    }

    /// The durability that was asked for, if any.
    pub fn durability(&self) -> Option<Durability> {
        self.durability
    }

    /// The reply's `writeConcernError`, if it needs one.
    pub fn unmet(&self) -> Option<Doc> {
        self.unmet.as_ref().map(Error::to_doc)
    }
}

/// Every read sees one snapshot with all acknowledged writes, which satisfies each level.
pub(super) fn check_read_concern(command: &Doc) -> Result<()> {
    let Some(spec) = Options::new("command", command).doc("readConcern")? else { return Ok(()) };
    let options = Options::new("readConcern", &spec)
        .allow("level afterClusterTime atClusterTime provenance")?;
    options.choice(
        "level",
        &["local", "available", "majority", "linearizable", "snapshot"].map(|level| (level, ())),
    )?;
    let past = spec.contains("atClusterTime")
        || spec.get("level").as_str() == Some("snapshot") && !command.contains("txnNumber");
    ensure!(
        !past,
        code::COMMAND_NOT_SUPPORTED,
        "a snapshot read needs a session of a server; use a transaction"
    );
    Ok(())
}
