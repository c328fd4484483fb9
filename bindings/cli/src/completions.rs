//! `trefoil completions`: prints the script with which a Unix shell completes this command.

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use trefoil_commands::console;

use crate::Command;

/// Print a script that completes trefoil's commands and flags
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(trefoil completions bash)")]
pub(crate) struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub(crate) fn run(self) -> Result<()> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Command::command(), "trefoil", &mut script);
        Ok(console::stdout().write_all(&script)?)
    }
}
