//! An archive in memory that fails when told to, and databases whose archiving a test does step by step.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use parking_lot::Mutex;
use trefoil_engine::{Engine, Options, Timestamp};

use crate::keeper::Keeper;
use crate::replicator::{Parts, Work};
use crate::restore::{Goal, Restore};
use crate::settings::Sizes;
use crate::store::Store;
use crate::{Archive, Progress, Restored, Result, Settings, object};

/// So small that a few commits make several segments, parts and bases.
const SIZES: Sizes = Sizes {
    object_bytes: 8 << 10,
    least_log_bytes: 48 << 10,
    batch_bytes: 4 << 10,
    leap_bytes: 96 << 10,
};

/// Clones are the same store.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<State>>);

#[derive(Clone, Default)]
struct State {
    objects: BTreeMap<String, Bytes>,
    /// Requests that were given up on, and are still on their way. No contents stand for a delete.
    stalled: Vec<(String, Option<Bytes>)>,
    is_away: bool,
    faults: Option<Rng>,
    requests: u64,
    failures: u64,
}

enum Fate {
    Answered,
    LostRequest,
    LostAnswer,
    Stalled,
}

impl State {
    fn perform(&mut self, name: String, contents: Option<Bytes>) -> bool {
        let is_free = !self.objects.contains_key(&name);
        match contents {
            Some(contents) => _ = self.objects.entry(name).or_insert(contents),
            None => _ = self.objects.remove(&name),
        }
        is_free
    }

    fn admit(&mut self) -> Fate {
        self.requests += 1;
        let (arrives, fate) =
            self.faults.as_mut().map_or((1, u8::MAX), |it| (it.u8(..4), it.u8(..24)));
        if let Some((name, contents)) = self.stalled.pop_if(|_| arrives == 0) {
            self.perform(name, contents);
        }
        let fate = match fate {
            _ if self.is_away => Fate::LostRequest,
            0 => Fate::LostRequest,
            1 => Fate::LostAnswer,
            2 => Fate::Stalled,
            _ => return Fate::Answered,
        };
        self.failures += 1;
        fate
    }

    fn write(&mut self, name: &str, contents: Option<Bytes>) -> io::Result<bool> {
        match self.admit() {
            Fate::Answered => return Ok(self.perform(name.to_owned(), contents)),
            Fate::LostRequest => {}
            Fate::LostAnswer => _ = self.perform(name.to_owned(), contents),
            Fate::Stalled => self.stalled.push((name.to_owned(), contents)),
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    fn read(&mut self) -> io::Result<&BTreeMap<String, Bytes>> {
        match self.admit() {
            Fate::Answered => Ok(&self.objects),
            _ => Err(io::ErrorKind::TimedOut.into()),
        }
    }
}

impl MemoryStore {
    /// Another store that holds what this one does now, with its stalled requests, and does not fail.
    #[must_use]
    pub fn fork(&self) -> Self {
        let State { objects, stalled, .. } = self.0.lock().clone();
        Self(Arc::new(Mutex::new(State { objects, stalled, ..State::default() })))
    }

    /// With a seed, one request in eight fails: it is lost, or its answer is, or it stalls and arrives later.
    pub fn set_faults(&self, seed: Option<u64>) {
        self.0.lock().faults = seed.map(Rng::with_seed);
    }

    /// While it is away, every request fails.
    pub fn set_away(&self, is_away: bool) {
        self.0.lock().is_away = is_away;
    }

    /// How many requests it has had, and how many of them have failed.
    pub fn requests(&self) -> (u64, u64) {
        let state = self.0.lock();
        (state.requests, state.failures)
    }

    /// Reads or changes the objects behind the archive's back.
    pub fn tamper<T>(&self, change: impl FnOnce(&mut BTreeMap<String, Bytes>) -> T) -> T {
        change(&mut self.0.lock().objects)
    }

    /// Replaces what follows the checksum of an object, and makes the checksum fit.
    pub fn forge(&self, name: &str, checked: &[u8]) {
        self.tamper(|objects| objects.insert(name.to_owned(), object::enclose(&[checked]).0));
    }

    /// The archive in it.
    pub fn archive(&self) -> Archive {
        Archive { store: Arc::new(self.clone()), place: "memory".to_owned() }
    }

    /// As [`Archive::restore`], in small batches.
    pub fn restore(
        &self,
        destination: &Path,
        at: Option<Timestamp>,
        options: Options,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Restored> {
        Restore {
            archive: &self.archive(),
            sizes: SIZES,
            options,
            at,
            progress,
            is_stopped: &|| false,
        }
        .run(destination, Goal::Primary)
    }
}

impl Store for MemoryStore {
    fn get(&self, name: &str) -> io::Result<Option<Bytes>> {
        Ok(self.0.lock().read()?.get(name).cloned())
    }

    fn create(&self, name: &str, contents: Bytes) -> io::Result<bool> {
        self.0.lock().write(name, Some(contents))
    }

    fn list(&self, folder: &str, after: &str, most: usize) -> io::Result<Vec<(String, u64)>> {
        let (mut state, folder) = (self.0.lock(), format!("{folder}/"));
        let listed =
            state.read()?.iter().filter(|(name, _)| name.starts_with(&folder) && ***name > *after);
        Ok(listed
            .take(most)
            .map(|(name, contents)| (name.clone(), contents.len() as u64))
            .collect())
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.0.lock().write(name, None).map(drop)
    }
}

/// The stores of one database. The places in `settings` are not used.
#[derive(Clone, Default)]
#[allow(missing_docs, reason = "they are named as in `Settings`")]
pub struct Rig {
    pub archive: Option<MemoryStore>,
    pub follow: Option<MemoryStore>,
    pub spool: MemoryStore,
    pub settings: Settings,
}

impl Rig {
    /// As [`open`](crate::open), with no threads.
    pub fn open(&self, path: impl AsRef<Path>, options: &Options) -> Result<Stepped> {
        let parts = Parts {
            archive: self.archive.as_ref().map(MemoryStore::archive),
            follow: self.follow.as_ref().map(MemoryStore::archive),
            spool: Arc::new(self.spool.clone()),
            sizes: SIZES,
            has_threads: false,
        };
        let (engine, work) = parts.open(path.as_ref(), options, &self.settings)?;
        Ok(Stepped { engine, work })
    }

    /// Opens it without its archive, as [`keeping_commits`](crate::keeping_commits) has it.
    pub fn open_alone(&self, path: impl AsRef<Path>, options: &Options) -> Result<Engine> {
        let keeper = Keeper::new(Arc::new(self.spool.clone()), SIZES);
        Ok(Engine::open(path, options.clone().replicator(Arc::new(keeper)))?)
    }
}

/// A database, and the work that its threads would do. Each step returns whether it did any.
pub struct Stepped {
    /// The database.
    pub engine: Engine,
    work: Arc<Work>,
}

impl Stepped {
    /// Sends a segment.
    pub fn send(&self) -> Result<bool> {
        self.work.archiver.as_ref().map_or(Ok(false), |it| it.send(Some(&self.engine)))
    }

    /// Works on a base copy, or trims.
    pub fn copy(&self) -> Result<bool> {
        self.work.archiver.as_ref().map_or(Ok(false), |it| it.copy(&self.engine))
    }

    /// Applies a segment.
    pub fn follow(&self) -> Result<bool> {
        self.work.follower.as_ref().map_or(Ok(false), |it| it.step(&self.engine))
    }

    /// Does all three until there is nothing left.
    pub fn settle(&self) -> Result<()> {
        while self.send()? || self.copy()? || self.follow()? {}
        Ok(())
    }

    /// The last commit that the archiver takes to be restorable.
    pub fn confirmed(&self) -> Option<u64> {
        self.work.archiver.as_ref()?.confirmed()
    }
}
