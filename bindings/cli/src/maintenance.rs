//! `backup` and `salvage`. They write where their caller sees, so their own process always runs them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use indicatif::HumanBytes;
use trefoil_commands::{DatabaseArguments, Served, note, say};
use trefoil_engine::{Engine, Error, Options, check, location, salvage};
use trefoil_session::with_front_ends;

/// Copy one moment of a database into a new file or PostgreSQL schema, while writes go on
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  trefoil backup data.trefoil monday.trefoil\n  trefoil backup data.trefoil postgres://app@db.example/fleet"
)]
pub(crate) struct Backup {
    #[command(flatten)]
    database: DatabaseArguments,

    /// The file or postgres:// URL to make. It must not exist, unless a backup into it was cut short
    #[arg(value_name = "DEST")]
    destination: PathBuf,
}

impl Backup {
    pub(crate) fn run(self) -> Result<()> {
        let destination = &self.destination;
        // The process that has it open comes first: if its file was deleted or replaced, only it still has the data.
        match Served::find(&self.database.path)? {
            Some(server) => server.back_up(destination)?,
            None => self.database.with_own_session(Options::new().create(false), |session| {
                Ok(session.scope().engine().backup(destination)?)
            })?,
        }
        let is_url = location::is_url(destination);
        let size = if is_url { String::new() } else { format!(" ({})", size_of(destination)?) };
        note!("wrote {}{size}", location::shown(&self.destination));
        Ok(())
    }
}

/// Copy what is readable from a damaged database into a new file, and list what is not
#[derive(clap::Args)]
#[command(after_help = "Example:\n  trefoil salvage data.trefoil rescued.trefoil")]
pub(crate) struct Salvage {
    #[command(flatten)]
    database: DatabaseArguments,

    /// The file to make. It must not exist
    #[arg(value_name = "DEST")]
    destination: PathBuf,
}

impl Salvage {
    pub(crate) fn run(self) -> Result<()> {
        let options = with_front_ends(self.database.applied_to(Options::new()));
        let (losses, check) = if let Some(server) = Served::find(&self.database.path)? {
            (Vec::new(), salvage_served(server, &self.destination, options)?)
        } else {
            let report = salvage::run(&self.database.path, &self.destination, options)?;
            (report.losses, report.check)
        };
        for loss in &losses {
            say!("lost: {loss}")?;
        }
        for finding in &check.findings {
            say!("still wrong: {finding}")?;
        }
        note!(
            "wrote {} with {} keys of {} objects; {} derived keys mended; {}",
            self.destination.display(),
            check.keys,
            check.objects,
            check.mended,
            if losses.is_empty() { "nothing was lost" } else { "data was lost" }
        );
        Ok(())
    }
}

/// A served file's bytes keep changing, so only what its server can read is copied.
fn salvage_served(server: Served, destination: &Path, options: Options) -> Result<check::Report> {
    location::require_file(destination, "salvage")?;
    server.back_up(destination).map_err(|error| match error.downcast_ref() {
        Some(Error::Damaged { .. }) => {
            anyhow!("{error}; stop the server or program that has the file, and salvage can pass over that")
        }
        _ => error,
    })?;
    let copy = Engine::open(destination, options.background_jobs(false))?;
    let report = check::mend(&copy)?;
    copy.close()?;
    Ok(report)
}

fn size_of(path: &Path) -> Result<HumanBytes> {
    Ok(HumanBytes(fs::metadata(path).with_context(|| path.display().to_string())?.len()))
}
