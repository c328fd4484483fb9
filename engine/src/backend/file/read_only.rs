//! Opens a database for reading alone, when the disk has no room to replay or begin its log.

use std::path::Path;
use std::sync::Arc;

use super::disk::Disk;
use super::recovery::Recovery;
use super::runs::Runs;
use crate::backend::Backend;
use crate::backend::local::{Accepted, Journal, Layers, Local};
use crate::{Error, Options, Request, Result, Statistics};

pub(super) fn open(
    disk: &Arc<dyn Disk>,
    path: &Path,
    options: &Options,
    cause: Error,
) -> Result<Box<dyn Backend>> {
    let recovery = Recovery::begin(disk, path, options)?;
    let Some((runs, overlay, sequence)) = recovery.finish_in_memory(options.overlay_bytes())?
    else {
        return Err(cause);
    };
    tracing::error!(%cause, "there is no room to open the database for writing, so it is read-only");
    let layers = Arc::new(Layers::new(sequence, overlay, Some(runs.version())));
    let journal = ReadOnlyJournal { runs, cause: Arc::new(cause) };
    Ok(Box::new(Local::new(layers, Box::new(journal), options.memory)))
}

struct ReadOnlyJournal {
    runs: Runs,
    cause: Arc<Error>,
}

impl ReadOnlyJournal {
    fn refuse(&self) -> Result<()> {
        Err(Error::ReadOnly { cause: Arc::clone(&self.cause) })
    }
}

impl Journal for ReadOnlyJournal {
    fn admit(&self, _: usize) -> Result<()> {
        self.refuse()
    }

    fn describe(&self, statistics: &mut Statistics) {
        statistics.file_bytes = self.runs.tree.file_bytes().unwrap_or(0);
        (statistics.is_full, statistics.is_read_only) = (true, true);
    }

    fn append(&self, _: &[Arc<Accepted>]) -> Result<()> {
        self.refuse()
    }

    fn compact(&self, _: &Request) -> Result<()> {
        self.refuse()
    }

    fn close(&self) -> Result<()> {
        // redb may lack the room to note that it was closed, and nothing is lost by that.
        let _ = self.runs.tree.close();
        Ok(())
    }
}
