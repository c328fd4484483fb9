//! The file of a standby, which can be closed and opened again while the database stays open.
//!
//! That is how it recovers from a failed write: its archive still has whatever is lost. It is also how it gets far ahead.
//! That takes more than one commit, and after any smaller one it would show a state that never was. So the later state is
//! built in a second file, which then takes the name of the first.
//!
//! The history stays the same, so whatever was cached by a commit's number stays right.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use super::{Lineage, Role, rename};
use crate::backend::{Backend, CommitLog, Snapshot, Step, Terms, file};
use crate::request::MemoryPool;
use crate::{Error, Options, Request, Result, Statistics};

const MOST_PROBED_BYTES: usize = 4 << 20;

pub(crate) struct StandbyFile {
    current: RwLock<Arc<dyn Backend>>,
    /// Keeps a replacement from waiting for a log whose holder waits for `current`. Lock it first.
    replacing: Mutex<()>,
    pub(super) path: PathBuf,
    options: Options,
    pool: OnceLock<Arc<MemoryPool>>,
}

impl StandbyFile {
    /// Gives any other file back as it is.
    pub(crate) fn around(
        file: Box<dyn Backend>,
        path: &Path,
        options: &Options,
    ) -> Box<dyn Backend> {
        let is_standby = || {
            let lineage =
                file.begin(Terms::default()).and_then(|snapshot| Lineage::read(&*snapshot));
            lineage.is_ok_and(|it| it.is_some_and(|it| it.role == Role::Standby))
        };
        if options.replicator.is_none() || file.log().is_none() || !is_standby() {
            return file;
        }
        Box::new(Self {
            current: RwLock::new(file.into()),
            replacing: Mutex::default(),
            path: options.disk.canonical(path).unwrap_or_else(|_| path.to_owned()),
            options: options.clone().create(false),
            pool: OnceLock::new(),
        })
    }

    pub(super) fn replace_with(&self, other: &Path) -> Result<()> {
        self.close_and_open(|closed| {
            closed.and_then(|()| rename(other, &self.path, true, &self.options))
        })
    }

    pub(super) fn reopen(&self) -> Result<()> {
        // An attempt that fails would only end the readers' snapshots.
        let (disk, probe) = (&self.options.disk, self.path.with_added_extension("write-probe"));
        let written = disk.open(&probe, true).and_then(|file| {
            let room = vec![0; self.options.overlay_bytes().min(MOST_PROBED_BYTES)];
            file.write(0, &room).and_then(|()| file.sync())
        });
        written.and(disk.remove(&probe)).map_err(|cause| Error::io(&self.path, cause))?;
        // A file that has failed does not close cleanly, and recovery takes up what is left.
        self.close_and_open(|_| Ok(()))
    }

    /// `between` gets the outcome of closing. New snapshots wait meanwhile. After a failure the file may stay closed,
    /// until this is called again.
    fn close_and_open(&self, between: impl FnOnce(Result<()>) -> Result<()>) -> Result<()> {
        let _replacing = self.replacing.lock();
        let mut current = self.current.write();
        let outcome = between(current.close());
        *current = file::open(Arc::clone(&self.options.disk), &self.path, &self.options)?.into();
        self.pool.get().inspect(|pool| current.borrow_from(pool));
        let no_room = || Error::io(&self.path, io::ErrorKind::StorageFull.into());
        outcome.and(current.log().map(drop).ok_or_else(no_room))
    }

    fn current(&self) -> Arc<dyn Backend> {
        Arc::clone(&self.current.read())
    }

    /// A file that has opened without room to write has no log.
    fn with_log<T>(&self, call: impl FnOnce(&dyn CommitLog) -> Result<T>) -> Result<T> {
        self.current().log().map_or(Err(Error::Standby), call)
    }
}

impl Backend for StandbyFile {
    fn begin(&self, terms: Terms<'_>) -> Result<Box<dyn Snapshot>> {
        self.current().begin(terms)
    }

    fn catalog_version(&self) -> Option<u64> {
        self.current().catalog_version()
    }

    fn log(&self) -> Option<&dyn CommitLog> {
        Some(self)
    }

    fn standby_file(&self) -> Option<&StandbyFile> {
        Some(self)
    }

    fn borrow_from(&self, pool: &Arc<MemoryPool>) {
        self.current().borrow_from(self.pool.get_or_init(|| Arc::clone(pool)));
    }

    fn statistics(&self) -> Statistics {
        self.current().statistics()
    }

    fn compact(&self, request: &Request) -> Result<()> {
        self.current().compact(request)
    }

    fn close(&self) -> Result<()> {
        self.current().close()
    }
}

impl CommitLog for StandbyFile {
    /// A standby has a history of its own on record, so nothing goes by this.
    fn file_id(&self) -> u64 {
        self.with_log(|log| Ok(log.file_id())).unwrap_or(0)
    }

    fn between_commits(&self, work: &mut dyn FnMut(u64)) {
        let _replacing = self.replacing.lock();
        self.current().log().inspect(|log| log.between_commits(work));
    }

    fn random_number(&self) -> Result<u64> {
        self.with_log(|log| log.random_number())
    }

    fn sync(&self) -> Result<()> {
        self.with_log(|log| log.sync())
    }

    fn step(&self, step: Step) {
        self.current().log().inspect(|log| log.step(step));
    }
}
