//! Opens a database for reading alone: on request, or when the disk has no room to replay or begin its log.

use std::path::Path;
use std::sync::Arc;

use super::disk::Disk;
use super::recovery::Recovery;
use super::runs::Runs;
use super::untouched::UntouchedDisk;
use crate::backend::Backend;
use crate::backend::local::{Accepted, Journal, Layers, Local};
use crate::{Error, Options, Request, Result, Statistics};

pub(super) fn open(
    disk: &Arc<dyn Disk>,
    path: &Path,
    options: &Options,
    cause: Error,
) -> Result<Box<dyn Backend>> {
    let refusal = Error::ReadOnly { cause: Arc::new(cause.clone()) };
    let backend = open_refusing(disk, path, options, refusal)?.ok_or_else(|| cause.clone())?;
    tracing::error!(%cause, "there is no room to open the database for writing, so it is read-only");
    Ok(backend)
}

/// Opens it without a write to any of its files.
pub(super) fn open_untouched(path: &Path, options: &Options) -> Result<Box<dyn Backend>> {
    let (disk, options): (Arc<dyn Disk>, _) =
        (Arc::new(UntouchedDisk), options.clone().create(false));
    open_refusing(&disk, path, &options, Error::OpenedReadOnly)?.ok_or_else(|| Error::BadLocation {
        location: path.display().to_string(),
        detail: "it is of format 1; open it or a copy of it for writing once, which migrates it"
            .to_owned(),
    })
}

/// `None` if the file must first be migrated.
fn open_refusing(
    disk: &Arc<dyn Disk>,
    path: &Path,
    options: &Options,
    refusal: Error,
) -> Result<Option<Box<dyn Backend>>> {
    let recovered =
        Recovery::begin(disk, path, options)?.finish_in_memory(options.overlay_bytes())?;
    let Some((runs, overlay, sequence)) = recovered else { return Ok(None) };
    let layers = Arc::new(Layers::new(sequence, overlay, Some(runs.version())));
    let journal = ReadOnlyJournal { runs, refusal };
    Ok(Some(Box::new(Local::new(layers, Box::new(journal), options.memory))))
}

struct ReadOnlyJournal {
    runs: Runs,
    refusal: Error,
}

impl ReadOnlyJournal {
    fn refuse(&self) -> Result<()> {
        Err(self.refusal.clone())
    }
}

impl Journal for ReadOnlyJournal {
    fn admit(&self, _: usize) -> Result<()> {
        self.refuse()
    }

    fn describe(&self, statistics: &mut Statistics) {
        statistics.file_bytes = self.runs.tree.file_bytes().unwrap_or(0);
        let lacks_room = self.refusal.is_out_of_space();
        (statistics.is_full, statistics.is_read_only) = (lacks_room, lacks_room);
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
