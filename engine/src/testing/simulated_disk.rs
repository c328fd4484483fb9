//! A disk that fails calls and loses power when told to, and then drops, reorders and tears what was
//! not synced. A seed makes every choice.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::contents::{Contents, Operation};
use crate::backend::file::disk::{Disk, DiskFile, FileId};

/// Clones are the same disk.
#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

/// The kinds of call that a disk takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Call {
    /// Also asking for a size, or opening a file.
    Read,
    /// Also resizing, creating or removing a file.
    Write,
    /// Of a file or the directory.
    Sync,
}

/// All that a disk held at one instant, synced or not.
#[derive(Clone, Default)]
pub struct Moment {
    files: Vec<Contents>,
    names: BTreeMap<PathBuf, usize>,
    synced_names: BTreeMap<PathBuf, usize>,
    /// Keeps a later process with the same seed from drawing the same ids.
    ids_drawn: u64,
}

type Watcher = Box<dyn FnMut(Call, &Moment) + Send>;

struct State {
    now: Moment,
    random: Rng,
    calls_until_power_cut: Option<usize>,
    /// The kind of call that will fail once, and how many of them succeed first.
    fault: Option<(Call, usize)>,
    is_full: bool,
    capacity_bytes: usize,
    unsynced_files: &'static [&'static str],
    watcher: Option<Watcher>,
    allows_threads: bool,
    /// Apart from `random`, so that what a failure does is the same however many ids were drawn.
    ids: Rng,
    trace: Xxh3,
}

impl Moment {
    /// The disk as the next process finds it, if this one is killed now.
    pub fn after_kill(&self, seed: u64) -> SimulatedDisk {
        SimulatedDisk(Arc::new(Mutex::new(State {
            now: self.clone(),
            random: Rng::with_seed(seed),
            calls_until_power_cut: None,
            fault: None,
            is_full: false,
            capacity_bytes: usize::MAX,
            unsynced_files: &[],
            watcher: None,
            allows_threads: true,
            ids: Rng::with_seed(seed ^ xxh3_64(&self.ids_drawn.to_le_bytes())),
            trace: Xxh3::new(),
        })))
    }

    /// One of the disks that a power cut now could leave.
    pub fn after_power_cut(&self, seed: u64) -> SimulatedDisk {
        let disk = self.after_kill(seed);
        disk.restore_power();
        disk
    }

    fn lose_power(&mut self, random: &mut Rng) {
        let paths: BTreeSet<_> = self.names.keys().chain(self.synced_names.keys()).collect();
        let mut after = Self { ids_drawn: self.ids_drawn, ..Self::default() };
        // A file is under its old name or its new one, and the file that it replaced goes with that.
        let is_moved =
            |(path, file)| self.synced_names.iter().any(|it| it.1 == file && it.0 != path);
        let keeps_rename = self.names.iter().any(is_moved).then(|| random.bool());
        for path in paths {
            let is_kept = keeps_rename.unwrap_or_else(|| random.bool());
            let names = if is_kept { &self.names } else { &self.synced_names };
            if let Some(&number) = names.get(path) {
                after.names.insert(path.clone(), after.files.len());
                after.files.push_mut(std::mem::take(&mut self.files[number])).lose_power(random);
            }
        }
        *self = Self { synced_names: after.names.clone(), ..after };
    }

    fn used_bytes(&self) -> usize {
        self.names.values().map(|&number| self.files[number].cached.size).sum()
    }

    fn create(&mut self, path: &Path) -> usize {
        *self.names.entry(path.to_owned()).or_insert_with(|| {
            self.files.push(Contents::default());
            self.files.len() - 1
        })
    }
}

impl SimulatedDisk {
    /// An empty disk.
    pub fn new(seed: u64) -> Self {
        Moment::default().after_kill(seed)
    }

    /// Databases that open on it from now on start no threads. Their background work waits to be
    /// [stepped](super::step), so the same calls lead to the same writes.
    #[must_use]
    pub fn without_threads(self) -> Self {
        self.0.lock().allows_threads = false;
        self
    }

    /// A hash of every call so far, in order, with the place and the bytes of each write.
    pub fn trace(&self) -> u64 {
        self.0.lock().trace.digest()
    }

    /// What it holds now.
    pub fn moment(&self) -> Moment {
        self.0.lock().now.clone()
    }

    /// Calls `watcher` just before each write and sync. Other threads' calls wait meanwhile.
    pub fn watch(&self, watcher: impl FnMut(Call, &Moment) + Send + 'static) {
        self.0.lock().watcher = Some(Box::new(watcher));
    }

    /// Every call fails once this many more have been made.
    pub fn cut_power_after(&self, calls: usize) {
        self.0.lock().calls_until_power_cut = Some(calls);
    }

    /// Ends a power cut. Files that were opened before it must not be used again.
    pub fn restore_power(&self) {
        let State { now, random, calls_until_power_cut, .. } = &mut *self.0.lock();
        *calls_until_power_cut = None;
        now.lose_power(random);
    }

    /// One call of this kind fails, after `calls` more have succeeded. A write or sync does part of its work.
    pub fn fail_once(&self, call: Call, calls: usize) {
        self.0.lock().fault = Some((call, calls));
    }

    /// Whether the failure that was asked for is still to come.
    pub fn will_fail(&self) -> bool {
        self.0.lock().fault.is_some()
    }

    /// While the disk is full, no file can grow.
    pub fn set_full(&self, is_full: bool) {
        self.0.lock().is_full = is_full;
    }

    /// Lets writes add this much to the files together, and no more until one of them shrinks.
    pub fn leave_free(&self, bytes: usize) {
        let mut state = self.0.lock();
        state.capacity_bytes = state.now.used_bytes().saturating_add(bytes);
    }

    /// Makes syncs of these files do nothing, to show that the tests would notice a missing one.
    pub fn skip_syncs_of(&self, paths: &'static [&'static str]) {
        self.0.lock().unsynced_files = paths;
    }

    /// Changes a file behind the database's back.
    pub fn tamper(&self, path: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let now = &mut self.0.lock().now;
        let number = now.create(Path::new(path));
        let file = &mut now.files[number];
        let mut bytes = vec![0; file.cached.size];
        assert!(file.cached.read(0, &mut bytes).is_ok());
        change(&mut bytes);
        *file = Contents::holding(&bytes);
    }

    /// Lets a call begin, and says whether it is to fail.
    fn admit(&self, call: Call) -> io::Result<(MutexGuard<'_, State>, io::Result<()>)> {
        let mut guard = self.0.lock();
        let state = &mut *guard;
        state.trace.update(&[call as u8]);
        if let Some(calls) = &mut state.calls_until_power_cut {
            *calls = calls.checked_sub(1).ok_or_else(|| io::Error::other("the power is off"))?;
        }
        if let Some(watcher) = state.watcher.as_mut().filter(|_| call != Call::Read) {
            watcher(call, &state.now);
        }
        let fails = state.fault.take_if(|fault| *fault == (call, 0)).is_some();
        if let Some((_, calls)) = state.fault.as_mut().filter(|fault| fault.0 == call) {
            *calls -= 1;
        }
        Ok((guard, if fails { Err(io::Error::other("the disk failed")) } else { Ok(()) }))
    }

    /// For a call that does nothing if it fails.
    fn admit_whole(&self, call: Call) -> io::Result<MutexGuard<'_, State>> {
        self.admit(call).and_then(|(state, outcome)| outcome.map(|()| state))
    }
}

impl fmt::Debug for SimulatedDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimulatedDisk").finish_non_exhaustive()
    }
}

impl Disk for SimulatedDisk {
    fn open(&self, path: &Path, create: bool) -> io::Result<Arc<dyn DiskFile>> {
        let now = &mut self.admit_whole(if create { Call::Write } else { Call::Read })?.now;
        if !create && !now.names.contains_key(path) {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(Arc::new(SimulatedFile {
            disk: self.clone(),
            number: now.create(path),
            path: path.into(),
        }))
    }

    fn canonical(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.to_owned())
    }

    fn id_of(&self, path: &Path) -> io::Result<FileId> {
        let number = self.0.lock().now.names.get(path).copied();
        number.map(|number| (0, number as u64)).ok_or(io::ErrorKind::NotFound.into())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let removed = self.admit_whole(Call::Write)?.now.names.remove(path);
        removed.map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        let names = &mut self.admit_whole(Call::Write)?.now.names;
        if !replace && names.contains_key(to) {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let number = names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        names.insert(to.to_owned(), number);
        Ok(())
    }

    fn sync_directory_of(&self, _: &Path) -> io::Result<()> {
        let now = &mut self.admit_whole(Call::Sync)?.now;
        now.synced_names.clone_from(&now.names);
        Ok(())
    }
}

#[derive(Debug)]
struct SimulatedFile {
    disk: SimulatedDisk,
    number: usize,
    path: PathBuf,
}

impl SimulatedFile {
    fn check_capacity(&self, state: &State, end: usize) -> io::Result<()> {
        let free_bytes = state.capacity_bytes.saturating_sub(state.now.used_bytes());
        if end.saturating_sub(state.now.files[self.number].cached.size) > free_bytes {
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(())
    }

    fn perform(&self, state: &mut State, operation: Operation, end: usize) -> io::Result<()> {
        state.trace.update([self.number, end].map(usize::to_le_bytes).as_flattened());
        if let Operation::Write(_, data) = &operation {
            state.trace.update(data);
        }
        let file = &mut state.now.files[self.number];
        if state.is_full && end > file.cached.size {
            return Err(io::ErrorKind::StorageFull.into());
        }
        file.perform(operation);
        Ok(())
    }
}

impl DiskFile for SimulatedFile {
    fn id(&self) -> io::Result<FileId> {
        Ok((0, self.number as u64))
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.admit_whole(Call::Read)?.now.files[self.number].cached.size as u64)
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        let size = size as usize;
        self.perform(&mut *self.disk.admit_whole(Call::Write)?, Operation::Resize(size), size)
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<()> {
        self.check_capacity(&self.disk.0.lock(), range.end as usize)?;
        self.resize(range.end)
    }

    /// It zeroes the range, but frees no capacity.
    fn punch_hole(&self, range: Range<u64>) -> io::Result<()> {
        self.write(range.start, &vec![0; (range.end - range.start) as usize])
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.disk.admit_whole(Call::Read)?.now.files[self.number].cached.read(offset as usize, out)
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let (offset, (mut state, outcome)) = (offset as usize, self.disk.admit(Call::Write)?);
        let length = if outcome.is_ok() { data.len() } else { state.random.usize(..=data.len()) };
        self.check_capacity(&state, offset + length)?;
        self.perform(&mut state, Operation::Write(offset, data[..length].into()), offset + length)?;
        outcome
    }

    fn sync(&self) -> io::Result<()> {
        let (mut state, outcome) = self.disk.admit(Call::Sync)?;
        let State { now, random, unsynced_files, .. } = &mut *state;
        match outcome {
            Ok(()) if unsynced_files.iter().any(|path| self.path == Path::new(path)) => {}
            Ok(()) => now.files[self.number].sync(),
            Err(_) => now.files[self.number].sync_partly(random),
        }
        outcome
    }

    fn try_lock(&self) -> io::Result<bool> {
        Ok(true)
    }

    fn unlock(&self) -> io::Result<()> {
        Ok(())
    }

    fn random_number(&self) -> io::Result<u64> {
        let state = &mut *self.disk.0.lock();
        state.now.ids_drawn += 1;
        Ok(state.ids.u64(..))
    }

    fn allows_threads(&self) -> bool {
        self.disk.0.lock().allows_threads
    }
}
