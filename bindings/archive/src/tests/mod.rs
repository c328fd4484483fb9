//! Laws of the archive, on simulated disks and a store in memory.

mod damage;
mod folders;
mod keepers;
mod restores;
mod standbys;
mod writers;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use trefoil_engine::testing::{SimulatedDisk, Step, on, step};
use trefoil_engine::{Clock, Engine, Family, Key, ManualClock, ObjectId, Options, Timestamp};

use crate::testing::{MemoryStore, Rig, Stepped};
use crate::{Error, Restored, Result};

type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

fn contents(engine: &Engine) -> Contents {
    let (mut view, mut all) = (engine.view().unwrap(), Contents::new());
    while let Some((key, value)) = view.next_entry().unwrap() {
        all.insert(key.to_vec(), value.to_vec());
    }
    all
}

/// One machine.
#[derive(Clone)]
struct Host {
    disk: SimulatedDisk,
    clock: ManualClock,
    rig: Rig,
}

impl Host {
    fn primary(seed: u64) -> Self {
        let rig = Rig { archive: Some(MemoryStore::default()), ..Rig::default() };
        let clock = ManualClock::new(Timestamp::from_millis(1_800_000_000_000));
        Self { disk: SimulatedDisk::new(seed).without_threads(), clock, rig }
    }

    fn store(&self) -> &MemoryStore {
        self.rig.archive.as_ref().unwrap()
    }

    /// An empty one, that would write to the same archive.
    fn another(&self, seed: u64) -> Self {
        let rig = Rig { spool: MemoryStore::default(), ..self.rig.clone() };
        Self { disk: SimulatedDisk::new(seed).without_threads(), clock: self.clock.clone(), rig }
    }

    /// One with the same files, as `cp` makes.
    fn copied(&self, seed: u64) -> Self {
        Self { disk: self.disk.moment().after_kill(seed).without_threads(), ..self.another(seed) }
    }

    fn standby(&self, seed: u64) -> Self {
        let mut standby = self.another(seed);
        standby.rig.follow = Some(self.store().clone());
        standby
    }

    fn options(&self) -> Options {
        let options = Options::new().memory_budget(0).background_jobs(false);
        on(&self.disk, options.clock(self.clock.clone()))
    }

    fn open(&self) -> Result<Stepped> {
        self.rig.open("db", &self.options())
    }

    fn open_plainly(&self) -> Engine {
        Engine::open("db", self.options()).unwrap()
    }

    /// Makes that many commits of about a kilobyte, a second apart. Returns the time of the last.
    fn write(&self, engine: &Engine, commits: usize) -> Timestamp {
        for _ in 0..commits {
            self.clock.advance(Duration::from_secs(1));
            self.try_to_write(engine).unwrap();
            step(engine, Step::Checkpoint);
        }
        self.clock.now()
    }

    fn try_to_write(&self, engine: &Engine) -> trefoil_engine::Result<()> {
        let mut random = fastrand::Rng::with_seed(self.clock.now().micros() as u64);
        let mut key = || Key::new(ObjectId::SYSTEM, Family::RECORD).with(random.u64(..40));
        let (stored, deleted, mut value) = (key(), key(), vec![0; 1000]);
        random.fill(&mut value);
        engine.scope().write(|tx| tx.delete(&deleted).and_then(|()| tx.put(&stored, value.clone())))
    }

    /// Writes, and has each few commits sent as they are made.
    fn write_and_send(&self, database: &Stepped, commits: usize) -> Timestamp {
        for _ in 0..commits / 5 {
            self.write(&database.engine, 5);
            database.settle().unwrap();
        }
        self.clock.now()
    }

    fn restore_here(&self, at: Option<Timestamp>) -> Result<Restored> {
        self.store().restore(Path::new("db"), at, self.options(), &mut |_| ())
    }

    fn restored(&self, at: Option<Timestamp>) -> Result<Contents> {
        let elsewhere = self.another(99);
        elsewhere.restore_here(at).map(|_| contents(&elsewhere.open_plainly()))
    }

    fn names(&self, folder: &str) -> Vec<String> {
        self.store().tamper(|all| all.keys().filter(|it| it.starts_with(folder)).cloned().collect())
    }

    fn assert_whole(&self, spans: usize) {
        let survey = self.store().archive().check(&mut |_, _| ()).unwrap();
        assert!(survey.problems.is_empty() && survey.awaiting_base.is_none(), "{survey:?}");
        assert_eq!(survey.spans.len(), spans);
    }
}

fn refusal<T>(outcome: Result<T>) -> Error {
    outcome.err().unwrap()
}
