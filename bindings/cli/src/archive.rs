//! `restore` and `archive`.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use trefoil::Archive;
use trefoil::archive::Progress;
use trefoil_commands::{MemoryArguments, console, note, say};

const SHOW_EVERY: Duration = Duration::from_millis(200);

fn shown(time: SystemTime) -> String {
    trefoil_archive::time::shown(time.into())
}

/// Shows on a terminal how far a command has got.
#[derive(Default)]
struct Meter(Option<Instant>);

impl Meter {
    fn show(&mut self, work: &str, done: u64, total: u64) {
        if self.0.is_none_or(|shown| shown.elapsed() >= SHOW_EVERY) {
            self.0 = Some(Instant::now());
            console::show_status(&format!("{work}: {done} of {total}"));
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        console::show_status("");
    }
}

/// Make a new database from an archive, as it was at some moment
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  trefoil restore /mnt/backup/shop before.trefoil --at '10m ago'"
)]
pub(crate) struct Restore {
    /// The archive: a folder, or s3://bucket/prefix
    #[arg(value_name = "PLACE")]
    place: PathBuf,

    /// The file to make. It must not exist; a restore that was cut short goes on
    #[arg(value_name = "DEST")]
    destination: PathBuf,

    /// A time with its zone, such as 2026-12-31T10:15:00Z, or one such as '10m ago'; by default the latest
    #[arg(long, value_name = "TIME", value_parser = Archive::parse_time)]
    at: Option<SystemTime>,

    #[command(flatten)]
    memory: MemoryArguments,
}

impl Restore {
    pub(crate) fn run(self) -> Result<()> {
        let options = trefoil::Options::new().memory_budget(self.memory.bytes());
        let mut meter = Meter::default();
        let progress = &mut |progress| match progress {
            Progress::Base(done, total) => meter.show("loading the base copy", done, total),
            Progress::Log(done, total) => meter.show("replaying the log", done, total),
        };
        let restored = Archive::at(&self.place)?.restore_with(
            &self.destination,
            self.at,
            options,
            progress,
        )?;
        restored.warnings.iter().for_each(|warning| note!("warning: {warning}"));
        let (file, time) = (self.destination.display(), shown(restored.time));
        note!("restored {file} as of {time}");
        if restored.has_expired_data {
            note!(
                "warning: some of its data has expired since then, and any other command hides that and may reclaim \
                 it; read it first with: trefoil shell {file} --clock {time}"
            );
        }
        Ok(())
    }
}

/// Show what an archive can restore
#[derive(clap::Args)]
#[command(after_help = "Example:\n  trefoil archive s3://backups/shop --check")]
pub(crate) struct Show {
    /// The archive: a folder, or s3://bucket/prefix
    #[arg(value_name = "PLACE")]
    place: PathBuf,

    /// Read and verify all of it
    #[arg(long)]
    check: bool,
}

impl Show {
    pub(crate) fn run(self) -> Result<()> {
        let (archive, mut meter) = (Archive::at(&self.place)?, Meter::default());
        let contents = match self.check {
            true => archive.check_with(&mut |done, total| meter.show("checking", done, total))?,
            false => archive.contents()?,
        };
        drop(meter);
        for (place, period) in contents.periods.iter().enumerate() {
            if place > 0 {
                say!("a gap")?;
            }
            say!("{} to {}", shown(*period.start()), shown(*period.end()))?;
        }
        if let Some(time) = contents.awaiting_base {
            say!("a gap, and then commits up to {} whose base copy has not arrived", shown(time))?;
        }
        contents.problems.iter().try_for_each(|problem| say!("{problem}"))?;
        ensure!(contents.problems.is_empty(), "the archive is not whole");
        if self.check {
            ensure!(contents.awaiting_base.is_none(), "the latest commits cannot be restored yet");
            note!("the archive is whole");
        }
        Ok(())
    }
}
