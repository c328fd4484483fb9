//! The file backend: a log and an overlay in front of sorted runs.
//!
//! A commit only appends to the `log` and enters the overlay, which is the memtable. When the overlay is full it is
//! frozen, the log moves to its next *generation*, and a `checkpoint` flushes the frozen entries as new `runs`, while
//! the `throttle` keeps writers from outrunning it. The runs lie in redb's `tree`, on checked `pages`. In the
//! background, `upkeep` merges them and returns the space that this frees.
//!
//! The runs' manifest records the first generation that they do not hold, and `recovery` replays from there.

mod checkpoint;
mod compaction;
pub(crate) mod copy;
mod custody;
pub(crate) mod disk;
pub(crate) mod frame;
mod generation;
mod header;
mod holes;
mod journal;
mod log;
pub(crate) mod migration;
mod pages;
pub(crate) mod partial;
mod piece;
mod read_only;
mod receipt;
mod recovery;
mod reserve;
pub(crate) mod runs;
pub(crate) mod salvage;
pub(crate) mod seed;
mod size_limit;
pub(crate) mod space;
mod stepping;
mod store;
#[cfg(test)]
mod tests;
mod throttle;
mod tree;
mod unreadable;
mod untouched;
mod upkeep;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::disk::Disk;
use self::journal::FileJournal;
use self::recovery::Recovery;
use self::store::Store;
use super::Backend;
use super::local::{Layers, Local, Overlay};
use crate::clock::SystemClock;
use crate::{Error, Options, Result};

fn path_beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

pub(crate) fn open(
    disk: Arc<dyn Disk>,
    path: &Path,
    options: &Options,
) -> Result<Box<dyn Backend>> {
    if options.read_only {
        return read_only::open_untouched(path, options);
    }
    let overlay_bytes = options.overlay_bytes();
    let recovery = Recovery::begin(&disk, path, options)?;
    let reserve = Arc::clone(&recovery.reserve);
    let (runs, log, sequence) = match recovery.finish(overlay_bytes) {
        Err(cause) if cause.is_out_of_space() => {
            return read_only::open(&disk, path, options, cause);
        }
        outcome => outcome?,
    };
    let overlay = Overlay::in_front(overlay_bytes);
    let layers = Arc::new(Layers::new(sequence, overlay, Some(runs.version())));
    let store = Store::new(runs, log, Arc::clone(&layers), reserve, options)?;
    let clock = options.clock.clone().unwrap_or_else(|| Arc::new(SystemClock));
    let journal = FileJournal::start(store, clock).map_err(|cause| Error::io(path, cause))?;
    Ok(Box::new(Local::new(layers, Box::new(journal), options.memory)))
}
