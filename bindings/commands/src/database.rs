//! The arguments that say which database to open, and how.

use std::convert::identity;
use std::path::{Path, PathBuf};

use anyhow::Result;
use trefoil_engine::{Engine, Error, Options};
use trefoil_session::Session;

use crate::console;
use crate::local::Served;

#[derive(clap::Args)]
#[allow(missing_docs, reason = "a comment here would take the place of a command's help")]
pub struct MemoryArguments {
    /// The memory budget, in megabytes
    #[arg(long, value_name = "MB", default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..), env = "TREFOIL_MEMORY")]
    memory: u32,
}

impl MemoryArguments {
    /// The budget, in bytes.
    pub fn bytes(&self) -> usize {
        (self.memory as usize).saturating_mul(1 << 20)
    }
}

#[derive(clap::Args)]
#[allow(missing_docs, reason = "a comment here would take the place of a command's help")]
pub struct DatabaseArguments {
    /// The database file, a postgres:// URL, or :memory: for one that is thrown away
    #[arg(id = "path", value_name = "DB")]
    pub path: PathBuf,

    #[command(flatten)]
    memory: MemoryArguments,

    /// Believe the system's clock as it is, without the day's wait that follows a leap
    #[arg(long, env = "TREFOIL_TRUST_CLOCK", value_parser = clap::builder::BoolishValueParser::new())]
    trust_clock: bool,

    /// Write nothing to the file or beside it; several commands may then read it at once
    #[arg(long, env = "TREFOIL_READ_ONLY", value_parser = clap::builder::BoolishValueParser::new())]
    pub read_only: bool,
}

impl DatabaseArguments {
    /// Adds the memory budget and the trust in the clock.
    pub fn applied_to(&self, options: Options) -> Options {
        options.memory_budget(self.memory.bytes()).trust_clock(self.trust_clock)
    }

    /// Runs `work` on the database. If another process has the file, this fails with [`Served`], and the
    /// whole command is run again there.
    pub(crate) fn with_session(
        &self,
        options: Options,
        work: impl FnOnce(&mut Session) -> Result<()>,
    ) -> Result<()> {
        if let Some(engine) = console::served() {
            return work(&mut Session::new(&engine));
        }
        let mut has_begun = false;
        let outcome = self.with_own_session(options, |session| {
            has_begun = true;
            work(session)
        });
        outcome.map_err(|error| match error.downcast_ref() {
            // The other would run it with the right to write.
            Some(Error::InUse { .. }) if !has_begun && !self.read_only => {
                Served::find(&self.path).map_or_else(identity, |it| it.map_or(error, Into::into))
            }
            _ => error,
        })
    }

    /// Opens the database, runs `work`, and closes it, reporting the first failure.
    pub fn with_own_session(
        &self,
        options: Options,
        work: impl FnOnce(&mut Session) -> Result<()>,
    ) -> Result<()> {
        let open = |path: &Path, options| {
            trefoil_session::open(path, trefoil_archive::keeping_commits(path, options))
        };
        self.with_session_from(open, options, work)
    }

    /// The same, with another way to open it.
    pub fn with_session_from(
        &self,
        open: impl FnOnce(&Path, Options) -> trefoil_engine::Result<Engine>,
        options: Options,
        work: impl FnOnce(&mut Session) -> Result<()>,
    ) -> Result<()> {
        let was_there = self.path.exists();
        let options = self.applied_to(options).read_only(self.read_only);
        let engine = open(&self.path, options)?;
        // A misspelt name would otherwise look like an empty database.
        if !was_there && self.path.exists() {
            console::announce(format_args!("created {}", self.path.display()));
        }
        let outcome = work(&mut Session::new(&engine));
        let closed = engine.close();
        outcome.and(closed.map_err(Into::into))
    }
}
