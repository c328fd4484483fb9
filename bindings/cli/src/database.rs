//! The arguments that say which database to open, and how.

use std::path::PathBuf;

use anyhow::Result;
use trefoil_engine::Options;
use trefoil_session::Session;

#[derive(clap::Args)]
pub(crate) struct DatabaseArguments {
    /// The database file, or :memory: for one that is thrown away
    #[arg(id = "path", value_name = "DB")]
    pub(crate) path: PathBuf,

    /// The memory budget, in megabytes
    #[arg(long, value_name = "MB", default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..))]
    memory: u32,

    /// Take the system's time as it is, after the database has seen a clock that was far ahead
    #[arg(long)]
    trust_clock: bool,
}

impl DatabaseArguments {
    pub(crate) fn applied_to(&self, options: Options) -> Options {
        let budget = (self.memory as usize).saturating_mul(1 << 20);
        options.memory_budget(budget).trust_clock(self.trust_clock)
    }

    /// Opens the database, runs `work`, and closes it, reporting the first failure.
    pub(crate) fn with_session(
        &self,
        options: Options,
        work: impl FnOnce(&mut Session) -> Result<()>,
    ) -> Result<()> {
        let was_there = self.path.exists();
        let engine = trefoil_session::open(&self.path, self.applied_to(options))?;
        // A misspelt name would otherwise look like an empty database.
        if !was_there && self.path.exists() {
            eprintln!("created {}", self.path.display());
        }
        let outcome = work(&mut Session::new(&engine));
        let closed = engine.close();
        outcome.and(closed.map_err(Into::into))
    }
}
