//! Whatever crashes, and whatever the archive does with its requests, a restore and a standby hold the exact state
//! after some commit, and a restore is never older than what the archiver had taken to be safe.
//!
//! A primary and its standby have several lives, as in the simulation of one database, beside an archive that loses
//! requests and answers, and lets requests arrive late. A crash takes both machines at once. At a crash point in the
//! primary, the archive is restored, and as a rule that restore is itself crashed and run again. At one in the standby,
//! that is recovered. In the end all three must be equal, and the standby is promoted, with crashes too.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use trefoil_archive::testing::{MemoryStore, Rig, Stepped};
use trefoil_archive::{Error, Settings};
use trefoil_engine::testing::{self, Call, Moment, SimulatedDisk, Step, on};
use trefoil_engine::{Engine, Options};

use super::work::{self, Ledger, Life, WRITERS};
use super::{Tally, audit};
use crate::statements::Result;

const LIVES: usize = 3;
const POINTS_PER_LIFE: usize = 4;

/// Both machines and the archive at one instant.
#[derive(Clone, Default)]
struct Point {
    primary: Moment,
    standby: Moment,
    archive: MemoryStore,
    spool: MemoryStore,
    ledger: Ledger,
    known: Known,
}

#[derive(Clone, Default)]
struct Known {
    /// The last commit that the archiver has taken to be restorable.
    confirmed: u64,
    /// After some of the commits, by their numbers: a hash of every entry, and each writer's last commit.
    states: Arc<BTreeMap<u64, (u64, [i64; WRITERS])>>,
}

fn hash_of(engine: &Engine) -> Result<u64> {
    let (mut view, mut hasher) = (engine.view()?, DefaultHasher::new());
    while let Some(entry) = view.next_entry()? {
        entry.hash(&mut hasher);
    }
    Ok(hasher.finish())
}

fn options(disk: &SimulatedDisk, ledger: &Ledger) -> Options {
    on(disk, work::options(ledger).0)
}

/// The archive's failures are no reason to give up, and nothing else may fail.
fn persist<T>(
    mut attempt: impl FnMut() -> trefoil_archive::Result<T>,
) -> trefoil_archive::Result<T> {
    loop {
        match attempt() {
            Err(Error::Away { .. }) => {}
            outcome => return outcome,
        }
    }
}

/// Does `work`, and returns what one of the power cuts in the middle of it would have left.
fn cut_short(
    disk: &SimulatedDisk,
    random: &mut Rng,
    work: impl FnOnce() -> Result<()>,
) -> Result<SimulatedDisk> {
    let moments = Arc::new(Mutex::new(Vec::new()));
    let watched = Arc::clone(&moments);
    disk.watch(move |_, moment| watched.lock().push(moment.clone()));
    work()?;
    let moment = random.choice(std::mem::take(&mut *moments.lock())).ok_or("it wrote nothing")?;
    Ok(moment.after_power_cut(random.u64(..)).without_threads())
}

impl Point {
    /// Fails unless `disk` has the state after some commit, no earlier than `earliest`.
    fn audit(&self, disk: &SimulatedDisk, earliest: u64) -> Result<u64> {
        let (engine, _) = work::open(&disk.moment().after_kill(0).without_threads(), &self.ledger)?;
        let (sequence, hash) =
            (engine.lineage()?.origin.unwrap_or(engine.position()?).sequence, hash_of(&engine)?);
        if sequence < earliest {
            return Err(
                format!("it ends with commit {sequence}, and {earliest} was confirmed").into()
            );
        } else if self.known.states.get(&sequence).is_some_and(|state| state.0 != hash) {
            return Err(format!("it differs from the primary after commit {sequence}").into());
        }
        let mut ledger = Ledger { is_indexed: None, ..self.ledger.clone() };
        let passed = self.known.states.range(..=sequence).next_back();
        ledger.has_schema = passed.is_some();
        for (writer, last) in
            ledger.writers.iter_mut().zip(passed.map_or([0; WRITERS], |it| it.1.1))
        {
            writer.acknowledged = last;
        }
        audit::recover(disk, &ledger, false).map(|()| sequence)
    }

    fn restore(&self, random: &mut Rng, tally: &mut Tally) -> Result<u64> {
        let archive = self.archive.fork();
        let restore = |disk: &SimulatedDisk| {
            persist(|| {
                archive.restore(Path::new("db"), None, options(disk, &self.ledger), &mut |_| ())
            })
        };
        if self.known.confirmed == 0
            && matches!(archive.archive().survey(), Err(Error::Empty { .. }))
        {
            return Ok(0);
        }
        let mut disk = SimulatedDisk::new(random.u64(..)).without_threads();
        for _ in 0..random.u8(..3) {
            disk = cut_short(&disk, random, || Ok(restore(&disk).map(drop)?))?;
            *tally.crash_points.entry("restore").or_default() += 1;
            if trefoil_engine::replica::check_vacant(Path::new("db"), &options(&disk, &self.ledger))
                .is_err()
            {
                return self.audit(&disk, self.known.confirmed);
            }
        }
        // Each try reads the whole survey again, so only a small archive gets through the faults.
        archive.set_faults((archive.tamper(|objects| objects.len()) < 30).then(|| random.u64(..)));
        restore(&disk)?;
        self.audit(
            &disk.moment().after_power_cut(random.u64(..)).without_threads(),
            self.known.confirmed,
        )
    }

    /// The archive must hold no commit that a power cut could still take from the primary.
    fn restore_and_recover(&self, random: &mut Rng, tally: &mut Tally) -> Result<()> {
        let disk = self.primary.after_power_cut(random.u64(..)).without_threads();
        let survived = work::open(&disk, &self.ledger)?.0.position()?.sequence;
        match self.restore(random, tally)? {
            restored if restored <= survived => Ok(()),
            restored => {
                Err(format!("commit {restored} is restored, and the primary ends with {survived}")
                    .into())
            }
        }
    }

    fn recover_standby(&self, random: &mut Rng) -> Result<()> {
        let disk = self.standby.after_power_cut(random.u64(..)).without_threads();
        if trefoil_engine::replica::check_vacant(Path::new("db"), &options(&disk, &self.ledger))
            .is_ok()
        {
            return Ok(());
        }
        self.audit(&disk, 0).map(drop)
    }
}

/// Both machines in one life.
#[derive(Clone)]
struct World {
    disks: [SimulatedDisk; 2],
    rig: Rig,
    ledger: Arc<Mutex<Ledger>>,
    known: Arc<Mutex<Known>>,
    points: Arc<Mutex<Vec<(&'static str, Point)>>>,
}

impl World {
    fn after_crash(at: &Point, settings: &Settings, random: &mut Rng) -> Self {
        let is_power_cut = random.bool();
        let disks = [&at.primary, &at.standby].map(|moment| match is_power_cut {
            true => moment.after_power_cut(random.u64(..)).without_threads(),
            false => moment.after_kill(random.u64(..)).without_threads(),
        });
        let ledger =
            if is_power_cut { at.ledger.without_relaxed_commits() } else { at.ledger.clone() };
        let (archive, spool) = (Some(at.archive.fork()), at.spool.fork());
        let rig = Rig { archive, follow: None, spool, settings: settings.clone() };
        let (ledger, known) =
            (Arc::new(Mutex::new(ledger)), Arc::new(Mutex::new(at.known.clone())));
        Self { disks, rig, ledger, known, points: Arc::default() }
    }

    fn archive(&self) -> &MemoryStore {
        self.rig.archive.as_ref().unwrap()
    }

    fn point(&self, [primary, standby]: [Moment; 2]) -> Point {
        let (ledger, known) = (self.ledger.lock().clone(), self.known.lock().clone());
        Point {
            primary,
            standby,
            archive: self.archive().fork(),
            spool: self.rig.spool.fork(),
            ledger,
            known,
        }
    }

    fn now(&self) -> Point {
        self.point(self.disks.each_ref().map(SimulatedDisk::moment))
    }

    fn watch(&self, random: &mut Rng) {
        for (machine, name) in ["primary", "standby"].into_iter().enumerate() {
            let (world, mut chance) = (self.clone(), random.fork());
            self.disks[machine].watch(move |_, moment| {
                if chance.u8(..8) == 0 {
                    let mut moments = [moment.clone(), world.disks[1 - machine].moment()];
                    moments.rotate_left(machine);
                    let point = world.point(moments);
                    world.points.lock().push((name, point));
                }
            });
        }
    }

    fn open_primary(&self) -> Result<(Life<'_>, Stepped)> {
        let mut primary = None;
        let life = Life::open_with(&self.ledger, |ledger| {
            let (options, clock) = work::options(ledger);
            // Between the tries nothing is committed.
            let opened = persist(|| self.rig.open("db", &on(&self.disks[0], options.clone())))?;
            Ok((primary.insert(opened).engine.clone(), clock))
        })?;
        // The numbers of what the crash took are given again.
        let survived = life.engine().position()?.sequence - 1;
        Arc::make_mut(&mut self.known.lock().states).retain(|&sequence, _| sequence <= survived);
        Ok((life, primary.unwrap()))
    }

    fn open_standby(&self) -> trefoil_archive::Result<Stepped> {
        let rig = Rig {
            follow: self.rig.archive.clone(),
            spool: MemoryStore::default(),
            ..self.rig.clone()
        };
        let options = options(&self.disks[1], &self.ledger.lock());
        rig.open("db", &options)
    }

    fn note(&self, primary: &Stepped) -> Result<()> {
        let lasts = self.ledger.lock().writers.clone().map(|writer| writer.acknowledged);
        let (sequence, hash) = (primary.engine.position()?.sequence, hash_of(&primary.engine)?);
        let mut known = self.known.lock();
        Arc::make_mut(&mut known.states).insert(sequence, (hash, lasts));
        known.confirmed = known.confirmed.max(primary.confirmed().unwrap_or(0));
        Ok(())
    }

    fn live(&self, random: &mut Rng, tally: &mut Tally) -> Result<()> {
        self.archive().set_faults(Some(random.u64(..)));
        let (life, primary) = self.open_primary()?;
        life.create_schema()?;
        let (mut standby, fails) = (None, random.u8(..4) == 0);
        if fails {
            self.disks[0].fail_once(Call::Sync, random.usize(..40));
        }
        let has_failed = || fails && !self.disks[0].will_fail();
        let tolerate = |outcome: trefoil_archive::Result<bool>| match outcome {
            Ok(_) | Err(Error::Away { .. } | Error::Empty { .. } | Error::AwaitingBase { .. }) => {
                Ok(())
            }
            // It is made anew in its next life.
            Err(Error::LeftBehind { .. }) => Ok(()),
            Err(error) => Err(error),
        };
        for _ in 0..random.usize(10..40) {
            let worked = life
                .step(random.usize(..WRITERS), random)
                .and_then(|()| life.step_in_background(random));
            if has_failed() {
                // What the archiver sends now must still be only what was synced.
                _ = (primary.send(), primary.copy(), primary.send());
                *tally.failed_calls.entry("Sync".to_owned()).or_default() += 1;
                return Ok(());
            }
            worked?;
            if random.u8(..10) == 0 {
                self.archive().set_away(random.u8(..3) == 0);
            }
            for _ in 0..random.u8(..8) {
                match (random.u8(..8), &standby) {
                    (0..2, _) => tolerate(primary.send())?,
                    (2..6, _) => tolerate(primary.copy())?,
                    (_, None) => {
                        tolerate(self.open_standby().map(|it| standby.replace(it).is_none()))?
                    }
                    (_, Some(standby)) => {
                        tolerate(standby.follow())?;
                        testing::step(
                            &standby.engine,
                            [Step::Checkpoint, Step::SyncLog, Step::Merge][random.usize(..3)],
                        );
                    }
                }
            }
            self.note(&primary)?;
            let point = self.now();
            self.points.lock().push(("archiver", point));
        }
        Ok(())
    }

    /// With no more faults, the archive and the standby catch up. The primary is then lost.
    fn end(&self, may_have_gaps: bool, random: &mut Rng, tally: &mut Tally) -> Result<()> {
        let (life, primary) = self.open_primary()?;
        life.create_schema()?;
        testing::step(&primary.engine, Step::SyncLog);
        primary.settle()?;
        self.note(&primary)?;
        let last = primary.engine.position()?.sequence;
        let survey = self.archive().archive().check(&mut |_, _| ())?;
        if !survey.problems.is_empty() || survey.spans.len() > 1 && !may_have_gaps {
            return Err(format!("the archive is not whole: {survey:?}").into());
        }
        let (standby, end) = (self.open_standby()?, self.now());
        if end.restore(random, tally)? != last || standby.engine.position()?.sequence != last {
            return Err(format!("not every copy has come to commit {last}").into());
        }
        testing::step(&standby.engine, Step::SyncLog);
        let disk = cut_short(&self.disks[1], random, || Ok(standby.engine.promote().map(drop)?))?;
        *tally.crash_points.entry("promotion").or_default() += 1;
        end.audit(&disk, last).map(drop)
    }
}

fn survive(seed: u64, tally: &mut Tally) -> Result<()> {
    let (mut random, mut start) = (Rng::with_seed(seed), Point::default());
    // The clock moves 13 minutes with each commit.
    let mut settings = Settings {
        keep: std::time::Duration::from_hours(random.u64(4..30)),
        ..Settings::default()
    };
    let may_have_gaps = random.u8(..3) == 0;
    if may_have_gaps {
        settings.backlog_bytes = 20_000;
    }
    for life in 0..LIVES {
        let world = World::after_crash(&start, &settings, &mut random);
        world.watch(&mut random);
        let lived = world.live(&mut random, tally);
        // The watchers hold the disks.
        world.disks.iter().for_each(|disk| disk.watch(|_, _| ()));
        lived.map_err(|failure| format!("in life {life}: {failure}"))?;
        *tally.failed_calls.entry("Request".to_owned()).or_default() +=
            world.archive().requests().1;
        let mut points = std::mem::take(&mut *world.points.lock());
        points.push(("archiver", world.now()));
        for name in ["primary", "archiver", "standby"] {
            let own = points.iter().filter(|point| point.0 == name);
            for (_, point) in random.choose_multiple(own, POINTS_PER_LIFE) {
                match name {
                    "standby" => point.recover_standby(&mut random),
                    _ => point.restore_and_recover(&mut random, tally),
                }
                .map_err(|failure| {
                    format!("in life {life}, after a crash in the {name}: {failure}")
                })?;
                *tally.crash_points.entry(name).or_default() += 1;
            }
        }
        start = random.choice(points).unwrap().1;
    }
    let world = World::after_crash(&start, &settings, &mut random);
    world
        .end(may_have_gaps, &mut random, tally)
        .map_err(|failure| format!("in the end: {failure}").into())
}

#[test]
fn what_is_restored_or_followed_is_always_some_commits_exact_state() {
    Tally::of_seeds("TREFOIL_CRASH_POINTS", 150, survive).assert_covers(&[
        "archiver",
        "primary",
        "promotion",
        "restore",
        "standby",
    ]);
}
