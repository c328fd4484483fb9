//! `trefoil import` and `trefoil export`.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use trefoil_engine::{Durability, Options};
use trefoil_files::Console;

use crate::console::{self, note};
use crate::database::DatabaseArguments;

/// Load a file into a collection, bucket or table, which is made if need be
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trefoil import data.trefoil quakes.jsonl.gz --collection test.quakes
  trefoil import data.trefoil weather.csv --bucket weather --time-column date --tag-columns city
  trefoil import data.trefoil airports.csv --table geo.airports --key state,iata")]
#[group(skip)]
pub struct Import {
    #[command(flatten)]
    database: DatabaseArguments,

    #[command(flatten)]
    options: trefoil_files::Import,
}

impl Import {
    pub(crate) fn run(self) -> Result<()> {
        let job = self.options.prepare(Rc::new(Terminal { progress: Some("read") }))?;
        let (is_served, mut stored) = (console::served().is_some(), None);
        // Closing syncs every batch, and success is reported only then. A served file stays open.
        let durability = if is_served { Durability::Synced } else { Durability::Relaxed };
        self.database.with_session(Options::new(), |session| {
            let outcome = job.run(&session.within(session.scope().with_durability(durability)));
            // The next process may be too short-lived to fold what this one staged.
            // A bucket that fails to fold is logged, and its points are stored all the same.
            #[cfg(feature = "series")]
            if !is_served {
                let _ = session.series().fold();
            }
            stored = Some(outcome?);
            Ok(())
        })?;
        stored.iter().for_each(|count| note!("stored {count}"));
        Ok(())
    }
}

/// Write a collection, bucket or table to standard output
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trefoil export data.trefoil --collection test.quakes --gzip > quakes.jsonl.gz
  trefoil export data.trefoil --table geo.airports > airports.csv")]
#[group(skip)]
pub struct Export {
    #[command(flatten)]
    database: DatabaseArguments,

    #[command(flatten)]
    options: trefoil_files::Export,
}

impl Export {
    pub(crate) fn run(self) -> Result<()> {
        let is_binary = self.options.is_binary()?;
        self.database.with_session(Options::new().create(false).background_jobs(false), |session| {
            let is_watched = console::prints_to_terminal();
            ensure!(!is_watched || !is_binary, "the output is binary; send it to a file with >");
            let terminal = Terminal { progress: (!is_watched).then_some("wrote") };
            let count = self.options.run(session, console::stdout(), &(Rc::new(terminal) as _))?;
            note!("exported {count}");
            Ok(())
        })
    }
}

struct Terminal {
    /// The verb of its progress reports, if it shows any.
    progress: Option<&'static str>,
}

impl Console for Terminal {
    fn note(&self, text: &str) {
        note!("{text}");
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        console::open(path)
    }

    /// A server may have other mounts and rights than its client.
    fn locate(&self, path: &Path) -> Option<PathBuf> {
        console::served().is_none().then(|| path.to_owned())
    }

    fn show_progress(&self, done: u64, total: Option<u64>) {
        let Some(verb) = self.progress else { return };
        let of_total = total.map(|total| format!(" of {}", HumanBytes(total))).unwrap_or_default();
        console::show_status(&format!("{verb} {}{of_total}", HumanBytes(done)));
    }

    fn end_progress(&self) {
        console::show_status("");
    }
}
