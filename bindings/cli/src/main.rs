//! The `trefoil` command. Results go to standard output, and everything else to standard error.

#![cfg_attr(
    not(all(feature = "documents", feature = "series", feature = "wide")),
    allow(unused, reason = "a build without some model leaves shared code unused")
)]

mod check;
mod database;
#[cfg(all(feature = "documents", feature = "series", feature = "wide"))]
mod demo;
mod import;
mod inspect;
mod maintenance;
mod models;
mod output;
mod query;
mod serve;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// glibc keeps what each thread has freed for that thread, which takes a server far past its memory budget.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// One file, three data models, one transaction.
#[derive(Parser)]
#[command(name = "trefoil", version)]
enum Command {
    #[cfg(all(feature = "documents", feature = "series", feature = "wide"))]
    Demo(demo::Demo),
    Import(import::Import),
    Query(query::Query),
    Inspect(inspect::Inspect),
    Check(check::Check),
    Serve(serve::Serve),
    Backup(maintenance::Backup),
    Compact(maintenance::Compact),
}

fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).init();
    let outcome = match Command::parse() {
        #[cfg(all(feature = "documents", feature = "series", feature = "wide"))]
        Command::Demo(command) => command.run(),
        Command::Import(command) => command.run(),
        Command::Query(command) => command.run(),
        Command::Inspect(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Serve(command) => command.run(),
        Command::Backup(command) => command.run(),
        Command::Compact(command) => command.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has seen all that it wanted.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
