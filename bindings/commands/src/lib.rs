//! The commands that work on an open database.
//!
//! A file has one process. So each of these runs either in the `trefoil` program, which opens the file for it, or
//! through a [local socket](listen) in whichever server or other program has the file open.

#![cfg_attr(
    not(all(feature = "documents", feature = "series", feature = "wide")),
    allow(unused, reason = "a build without some model leaves shared code unused")
)]

mod accounts;
mod check;
pub mod console;
mod database;
mod files;
mod inspect;
mod local;
mod maintenance;
mod output;
mod query;
#[cfg(all(feature = "documents", feature = "series", feature = "wide"))]
mod shell;

use std::ffi::OsString;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser};

pub use self::database::{DatabaseArguments, MemoryArguments};
pub use self::inspect::print_keys;
pub use self::local::{Served, listen};
pub use self::output::{Format, Output};
#[cfg(all(feature = "documents", feature = "series", feature = "wide"))]
pub use self::shell::is_complete;

#[derive(Parser)]
#[allow(missing_docs, reason = "comments here would take the place of the commands' help")]
pub enum Command {
    #[cfg(all(feature = "documents", feature = "series", feature = "wide"))]
    Shell(shell::Shell),
    Import(Box<files::Import>),
    Export(files::Export),
    Query(query::Query),
    Inspect(inspect::Inspect),
    Check(check::Check),
    #[command(subcommand)]
    User(accounts::User),
    #[command(subcommand)]
    Token(accounts::Token),
    Compact(maintenance::Compact),
    Promote(maintenance::Promote),
}

impl Command {
    /// Fails with [`Served`] if another process has the file, and can run it.
    pub fn run(self) -> Result<()> {
        match self {
            #[cfg(all(feature = "documents", feature = "series", feature = "wide"))]
            Self::Shell(command) => command.run(),
            Self::Import(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Query(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::Check(command) => command.run(),
            Self::User(command) => command.run(),
            Self::Token(command) => command.run(),
            Self::Compact(command) => command.run(),
            Self::Promote(command) => command.run(),
        }
    }
}

/// Runs the command of a process that found the file in use.
fn run_for_client(arguments: Vec<OsString>) -> Result<()> {
    // The client has parsed them already.
    let matches = without_variables(Command::command()).try_get_matches_from(arguments);
    let command = matches.and_then(|matches| Command::from_arg_matches(&matches)).context(
        "the process that has the file runs another version of Trefoil, or one without some model",
    )?;
    command.run()
}

/// This process's environment is not the client's.
fn without_variables(command: clap::Command) -> clap::Command {
    command.mut_args(|argument| argument.env(None)).mut_subcommands(without_variables)
}
