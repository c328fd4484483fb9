//! `backup`, `compact` and `salvage`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use trefoil_engine::Options;

use crate::console::{self, note};
use crate::database::DatabaseArguments;

/// Copy one moment of a database into a new file, while writes go on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  trefoil backup fleet.db fleet-monday.db")]
pub(crate) struct Backup {
    #[command(flatten)]
    database: DatabaseArguments,

    /// The file to make. It must not exist
    #[arg(value_name = "DEST")]
    destination: PathBuf,
}

impl Backup {
    pub(crate) fn run(self) -> Result<()> {
        let destination = console::resolve(&self.destination);
        self.database.with_session(Options::new().create(false), |session| {
            Ok(session.scope().engine().backup(&destination)?)
        })?;
        note!("wrote {} ({})", self.destination.display(), size_of(&destination)?);
        Ok(())
    }
}

/// Return a database's unused space to the file system. It must not be open or served
#[derive(clap::Args)]
#[command(after_help = "Example:\n  trefoil compact fleet.db")]
pub(crate) struct Compact {
    #[command(flatten)]
    database: DatabaseArguments,
}

impl Compact {
    pub(crate) fn run(self) -> Result<()> {
        let path = &self.database.path;
        let before = size_of(path)?;
        trefoil_session::compact(path, self.database.applied_to(Options::new()))?;
        eprintln!("{} was {before}, and is now {}", path.display(), size_of(path)?);
        Ok(())
    }
}

fn size_of(path: &Path) -> Result<HumanBytes> {
    Ok(HumanBytes(fs::metadata(path).with_context(|| path.display().to_string())?.len()))
}
