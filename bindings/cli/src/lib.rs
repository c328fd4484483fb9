//! The `trefoil` command. Results go to standard output, and everything else to standard error.

#![cfg_attr(
    not(all(feature = "documents", feature = "series", feature = "wide")),
    allow(unused, reason = "a build without some model leaves shared code unused")
)]

mod allocator;
mod archive;
mod completions;
#[cfg(all(feature = "documents", feature = "series", feature = "wide"))]
mod demo;
mod editor;
mod logging;
mod maintenance;
mod serve;

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use clap::Parser;
use signal_hook::consts::SIGXFSZ;
use trefoil_commands::Served;
use trefoil_commands::console::OwnTerminal;
use trefoil_engine::location;

pub use crate::allocator::Trimmer;
use crate::logging::Logging;

/// One file, three data models, one transaction.
#[derive(Parser)]
#[command(name = "trefoil", version, after_help = "Example:\n  trefoil demo")]
enum Command {
    #[cfg(all(feature = "documents", feature = "series", feature = "wide"))]
    Demo(demo::Demo),
    Serve(Box<serve::Serve>),
    #[command(flatten)]
    OnDatabase(Box<trefoil_commands::Command>),
    Backup(maintenance::Backup),
    Salvage(maintenance::Salvage),
    Restore(archive::Restore),
    Archive(archive::Show),
    Completions(completions::Completions),
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            #[cfg(all(feature = "documents", feature = "series", feature = "wide"))]
            Command::Demo(command) => command.run(),
            Command::Serve(command) => command.run(),
            Command::OnDatabase(command) => command.run(),
            Command::Backup(command) => command.run(),
            Command::Salvage(command) => command.run(),
            Command::Restore(command) => command.run(),
            Command::Archive(command) => command.run(),
            Command::Completions(command) => command.run(),
        }
    }
}

fn run_here(command: Command, arguments: &[OsString]) -> Result<()> {
    // Passing `ulimit -f` would kill the process. With the signal caught, it is like a full disk.
    signal_hook::flag::register(SIGXFSZ, Default::default())?;
    command.run().or_else(|error| error.downcast::<Served>()?.forward(arguments))
}

/// A URL in the wrong place is taken for something else, whose error would repeat it.
fn without_passwords(message: String, arguments: &[OsString]) -> String {
    arguments.iter().fold(message, |message, argument| {
        let argument = argument.to_string_lossy();
        let flag = argument.split_once('=').filter(|_| argument.starts_with('-'));
        let value = flag.map_or(&*argument, |(_, value)| value);
        message.replace(value, &location::shown(value))
    })
}

/// Runs the command that `arguments` spell, the program's name first, and gives its exit status.
/// It takes over the process's signals and logging, so call it once.
pub fn main(arguments: &[OsString]) -> u8 {
    let command = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        Err(error) if error.use_stderr() && arguments.iter().any(location::is_url) => {
            eprint!("{}", without_passwords(error.to_string(), arguments));
            return error.exit_code() as u8;
        }
        Err(error) => error.exit(),
    };
    let logging =
        if let Command::Serve(serve) = &command { &serve.logging } else { &Logging::PLAIN };
    logging.start();
    let terminal = OwnTerminal {
        prompt: editor::prompt,
        password: editor::password,
        is_interrupted: editor::is_interrupted,
        announce: logging::announce,
    };
    terminal.install();
    // Rust flushes the output at the end of its own programs only.
    match run_here(command, arguments).and(io::stdout().flush().map_err(Into::into)) {
        Ok(()) => 0,
        // The reader, such as `head`, has seen all that it wanted.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) =>
        {
            0
        }
        Err(error) => {
            eprintln!("error: {}", without_passwords(format!("{error:#}"), arguments));
            1
        }
    }
}
