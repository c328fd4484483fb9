//! Loads a base copy into the file that becomes a standby. Unlike a [copy](super::copy), it has its name from the
//! start, so a load that was cut short can go on.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::disk::{Disk, DiskFile};
use super::header::Header;
use super::log;
use super::runs::{Load, Runs};
use super::space::Space;
use crate::replica::{Lineage, Position, Role, lineage};
use crate::{Error, KeyRange, MAX_VALUE_BYTES, Options, Result, key};

/// Takes a key and its value.
pub type Add<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

/// A file that is being loaded. It cannot be opened until that has finished.
pub struct Seed(Runs);

impl Seed {
    /// Goes on loading the base copy `id` into `path`. Whatever else that file holds is thrown away.
    pub fn begin(path: &Path, id: u64, options: &Options) -> Result<Self> {
        let (disk, io_error) = (&options.disk, |cause| Error::io(path, cause));
        let lock = || match disk.open(path, true).map_err(io_error)? {
            file if file.try_lock().map_err(io_error)? => Ok(file),
            _ => Err(Error::InUse { path: path.to_owned() }),
        };
        if let Some(runs) = Self::unfinished(lock()?, path, id, options) {
            return Ok(Self(runs));
        }
        let (file, name) = (lock()?, disk.canonical(path).map_err(io_error)?);
        // Emptied first, it is never seen without the logs that it needs.
        file.resize(0).and_then(|()| file.sync()).map_err(io_error)?;
        for log in [0, 1].map(|parity| log::path_of(&name, parity)) {
            match disk.remove(&log) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                outcome => outcome.map_err(|cause| Error::io(&log, cause))?,
            }
        }
        disk.sync_directory_of(&name).map_err(io_error)?;
        let runs = Runs::create(file, path, Space::default(), options)?;
        runs.change_manifest(|manifest| manifest.seed = Some(id))?;
        Ok(Self(runs))
    }

    fn unfinished(
        file: Arc<dyn DiskFile>,
        path: &Path,
        id: u64,
        options: &Options,
    ) -> Option<Runs> {
        let header = Header::read(&*file, path).ok()?.filter(|header| header.complete)?;
        // If its sync failed, the disk still says incomplete.
        header.write(&*file).ok()?;
        let runs = Runs::open(file, path, Space::default(), options).ok()?;
        (runs.manifest().seed == Some(id)).then_some(runs)
    }

    /// The last key that has arrived.
    pub fn last_key(&self) -> Option<Vec<u8>> {
        self.0.version().last_key().map(|key| key.to_vec())
    }

    /// Loads the entries that `produce` gives in key order, passing over those that have arrived. The file is then a
    /// closed standby at `position`, which keeps `note`.
    pub fn finish<E: From<Error>>(
        self,
        position: Position,
        note: Vec<u8>,
        produce: impl FnOnce(Add<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (arrived, mut load) = (self.last_key(), Load::begin(&self.0)?);
        let mut add_new = |key: &[u8], value: &[u8]| match &arrived {
            Some(arrived) if *key <= **arrived => Ok(()),
            _ => load.add(key, value).map(drop),
        };
        let (everything, mut last) = (KeyRange::all(), Vec::new());
        produce(&mut |key, value| {
            let fits = key.len() <= key::MAX_KEY_BYTES && value.len() <= MAX_VALUE_BYTES;
            if !fits || *key <= *last || !everything.contains(key) {
                return Err(Error::damaged("a base copy has an entry that is out of place"));
            }
            key.clone_into(&mut last);
            add_new(key, value)
        })?;
        let standby = Lineage { role: Role::Standby, note, ..Lineage::new(position.history) };
        add_new(lineage::KEY, &standby.encode()?)?;
        load.finish()?;
        self.0.change_manifest(|manifest| {
            (manifest.progress.sequence, manifest.seed) = (position.sequence, None);
        })?;
        Ok(self.0.tree.close()?)
    }
}

/// Fails if a database could not be given the name `path`: a file is there, or the logs of one.
pub fn check_vacant(path: &Path, options: &Options) -> Result<()> {
    if options.disk.id_of(path).is_ok() {
        return Err(Error::io(path, io::ErrorKind::AlreadyExists.into()));
    }
    log::check_disposable(&*options.disk, path, None)
}

/// Gives a closed database another name. If it may `replace` the one that is there, that must be closed too.
pub fn rename(from: &Path, to: &Path, replace: bool, options: &Options) -> Result<()> {
    let (disk, io_error): (&dyn Disk, _) = (&*options.disk, |cause| Error::io(to, cause));
    let replaced = disk.open(to, false).ok().filter(|_| replace);
    if replaced.as_ref().is_some_and(|file| !file.try_lock().unwrap_or(false)) {
        return Err(Error::InUse { path: to.to_owned() });
    }
    log::check_disposable(disk, to, None)?;
    // Logs that came back after a power cut would lie beside the wrong file.
    let name = disk.canonical(from).map_err(io_error)?;
    disk.sync_directory_of(&name).map_err(io_error)?;
    disk.rename(from, to, replace).and_then(|()| disk.sync_directory_of(&name)).map_err(io_error)
}
