//! `compact` and `promote`.

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use trefoil_engine::{Options, location};

use crate::console::{self, note};
use crate::database::DatabaseArguments;

/// Return a database's unused space to the file system
#[derive(clap::Args)]
#[command(after_help = "Example:\n  trefoil compact data.trefoil")]
pub struct Compact {
    #[command(flatten)]
    database: DatabaseArguments,
}

impl Compact {
    pub(crate) fn run(self) -> Result<()> {
        let path = &self.database.path;
        location::require_file(path, "compact")?;
        let options = Options::new().create(false).background_jobs(false);
        self.database.with_session(options, |session| {
            let engine = session.scope().engine();
            let size = || HumanBytes(engine.statistics().file_bytes);
            let before = size();
            console::interruptible(session).scope().compact()?;
            note!("{} was {before}, and is now {}", path.display(), size());
            Ok(())
        })
    }
}

/// Make a standby take writes, also while it is served
#[derive(clap::Args)]
#[command(after_help = "Example:\n  trefoil promote standby.trefoil")]
pub struct Promote {
    #[command(flatten)]
    database: DatabaseArguments,
}

impl Promote {
    pub(crate) fn run(self) -> Result<()> {
        let name = location::shown(&self.database.path);
        self.database.with_session(Options::new().create(false).background_jobs(false), |session| {
            let engine = session.scope().engine();
            ensure!(engine.is_standby(), "{name} is not a standby");
            let is_following = engine.replication().is_some();
            if let Some(obstacle) = engine.promote()? {
                note!("warning: {name} may lack commits that are in its archive: {obstacle}");
            }
            ensure!(
                !engine.statistics().is_read_only,
                "{name} is promoted, but read-only; if another database has its archive, serve it with a new one"
            );
            note!("{name} is promoted, and takes writes");
            if !is_following {
                note!("it was following no archive, so it has only what it had when it last did");
            }
            if engine.replication().is_some_and(|status| status.is_failing) {
                note!("warning: it cannot write its own archive yet; see the server's log");
            }
            Ok(())
        })
    }
}
