//! Runs the same work on Trefoil and on its peers, checks the answers, and reports the ratios.
//!
//! A *contest* is one way in (such as documents over the wire) at one durability. Every installed
//! *peer* that offers it is started as a *contender*, and they take turns at each *workload*.
//! `docs/performance.md` gives the method.

mod clients;
mod contest;
mod data;
mod keys;
mod load;
mod orders;
mod peers;
mod postgres;
mod process;
mod readings;
mod report;
mod settings;
mod workloads;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail};
use clap::Parser;

use crate::report::Run;
use crate::settings::Choices;

/// Compare Trefoil with the systems that it replaces, on this machine
#[derive(Parser)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Example:\n  benches/run --contest documents --workload ycsb-a --clients 16 --durability synced"
)]
struct Arguments {
    #[command(flatten)]
    choices: Choices,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show how Trefoil's figures and ratios moved between two runs
    Compare {
        /// The earlier run's results.json
        before: PathBuf,
        /// The later run's results.json
        after: PathBuf,
    },
    /// Count round trips to a PostgreSQL, and run YCSB A on it beside plain SQL
    Postgres(postgres::Postgres),
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    match arguments.command {
        Some(Command::Compare { before, after }) => {
            print!("{}", report::changes(&Run::read(&before)?, &Run::read(&after)?));
            return Ok(());
        }
        Some(Command::Postgres(benchmark)) => return benchmark.run(),
        None => {}
    }
    let settings = arguments.choices.resolve()?;
    let (mut run, start) = (Run::new(&settings), Instant::now());
    // What was measured before a failure is still written.
    let outcome = workloads::run_all(&settings, &mut run);
    run.write(&settings.output)?;
    print!("{}", report::tables(&run));
    let (seconds, output) = (start.elapsed().as_secs(), settings.output.display());
    eprintln!("That took {seconds} s. JSON, tables and plots are in {output}");
    outcome?;
    match settings.named_workloads.iter().find(|name| !run.has_workload(name)) {
        Some(name) => bail!("{name} is not part of the chosen contests at the chosen durability"),
        None => Ok(()),
    }
}
