//! After a crash at any point, every acknowledged durable commit is there, none is partial, and
//! indexes match their records.
//!
//! A database has several *lives* on a simulated disk. In each it opens, does mixed `work` and closes,
//! and in half of them one read, write or sync fails. Before every write and sync, what the disk holds
//! is kept, with a ledger of what has been acknowledged. Some of those moments become *crash points*:
//! the power is cut there, the database is recovered, and the `audit` compares it with the ledger.
//! The next life begins from another of them, now and then rewritten in format 1, so that it begins with a migration.
//!
//! One thread does everything, checkpoints and merges too, so a seed replays its run. A second [`Mode`] has real
//! threads, for what only they do: commits that share a frame, or that land in the middle of a flush.

mod archived;
mod audit;
mod failed_syncs;
mod read_ahead;
mod work;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use fastrand::Rng;
use parking_lot::Mutex;
use trefoil_engine::testing::{Call, Moment, SimulatedDisk, in_format_1};

use self::work::{Ledger, Life};
use crate::statements::{Result, setting};

const LIVES: usize = 4;
const POINTS_PER_LIFE: usize = 25;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Stepped,
    /// The seed fixes the work and the disk's choices. How threads interleave is left to the system.
    Threaded,
}

/// A disk at one instant, and what had been acknowledged by then.
#[derive(Clone, Default)]
struct Point {
    moment: Moment,
    ledger: Ledger,
}

impl Point {
    fn crash(&self, is_power_cut: bool, seed: u64) -> (SimulatedDisk, Ledger) {
        match is_power_cut {
            true => (self.moment.after_power_cut(seed), self.ledger.without_relaxed_commits()),
            false => (self.moment.after_kill(seed), self.ledger.clone()),
        }
    }

    fn in_format_1(&self) -> Result<Self> {
        let (engine, _) = work::open(&self.moment.after_kill(0).without_threads(), &self.ledger)?;
        let ledger = Ledger { is_of_format_1: true, ..self.ledger.clone() };
        Ok(Self { moment: in_format_1(&engine)?.moment(), ledger })
    }
}

#[derive(Debug, Default)]
struct Tally {
    /// By what the database was doing.
    crash_points: BTreeMap<&'static str, u64>,
    failed_calls: BTreeMap<String, u64>,
}

impl Tally {
    fn add(mut self, other: Self) -> Self {
        for (activity, count) in other.crash_points {
            *self.crash_points.entry(activity).or_default() += count;
        }
        for (call, count) in other.failed_calls {
            *self.failed_calls.entry(call).or_default() += count;
        }
        self
    }

    /// Runs seeds, on every core, until they have had as many crash points as `variable` says.
    fn of_seeds(
        variable: &str,
        default: u64,
        run: impl Fn(u64, &mut Self) -> Result<()> + Sync,
    ) -> Self {
        let (wanted, done) = (setting(variable, default), AtomicU64::new(0));
        let next_seed = AtomicU64::new(setting("TREFOIL_CRASH_SEED", 0));
        let work = || {
            let mut all = Self::default();
            while done.load(Relaxed) < wanted {
                let (seed, mut tally) = (next_seed.fetch_add(1, Relaxed), Self::default());
                if let Err(failure) = run(seed, &mut tally) {
                    done.fetch_add(wanted, Relaxed);
                    panic!("seed {seed}: {failure}");
                }
                done.fetch_add(tally.crash_points.values().sum(), Relaxed);
                all = all.add(tally);
            }
            all
        };
        // A short run stays on one, so that it has the same seeds on every machine.
        let cores =
            if wanted > default { thread::available_parallelism().unwrap().get() } else { 1 };
        let tally = thread::scope(|scope| {
            let threads = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
            threads.into_iter().map(|it| it.join().unwrap()).fold(Self::default(), Self::add)
        });
        println!("{tally:#?}, up to seed {}", next_seed.into_inner());
        tally
    }

    fn assert_covers(&self, activities: &[&str]) {
        for activity in activities {
            assert!(self.crash_points.contains_key(activity), "no crash in {activity}");
        }
    }
}

/// Lives once, and returns every point on the way, with what the database was doing there.
fn live(
    disk: &SimulatedDisk,
    ledger: Ledger,
    mode: Mode,
    unsynced_files: &'static [&'static str],
    random: &mut Rng,
    tally: &mut Tally,
) -> Result<Vec<(&'static str, Point)>> {
    let (ledger, points) = (Arc::new(Mutex::new(ledger)), Arc::new(Mutex::new(Vec::new())));
    let (watched_ledger, watched_points, mut chance) =
        (ledger.clone(), points.clone(), random.fork());
    disk.watch(move |call, moment| {
        // Just before a sync the most is at stake.
        if call == Call::Sync || chance.bool() {
            let ledger = watched_ledger.lock().clone();
            let activity = match thread::current().name() {
                Some("checkpoint") => "checkpoint",
                Some("upkeep") => "merge",
                _ => ledger.activity,
            };
            watched_points.lock().push((activity, Point { moment: moment.clone(), ledger }));
        }
    });
    let fault =
        [(Call::Read, 150), (Call::Write, 400), (Call::Sync, 70)].get(random.usize(..6)).copied();
    if let Some((call, horizon)) = fault {
        disk.fail_once(call, random.usize(..horizon));
    }
    let has_failed = || fault.is_some() && !disk.will_fail();
    match Life::open(disk, &ledger).and_then(|life| life.create_schema().map(|()| life)) {
        Ok(life) => {
            disk.skip_syncs_of(unsynced_files);
            life.run(mode, random, &has_failed)?;
        }
        Err(_) if has_failed() => {}
        Err(failure) => return Err(failure),
    }
    if let Some((call, _)) = fault.filter(|_| has_failed()) {
        *tally.failed_calls.entry(format!("{call:?}")).or_default() += 1;
    }
    let mut points = std::mem::take(&mut *points.lock());
    points.push(("closing", Point { moment: disk.moment(), ledger: ledger.lock().clone() }));
    Ok(points)
}

/// Takes points from each activity in turn, so that the brief ones get their share.
fn sample<'a>(
    points: &'a [(&'static str, Point)],
    random: &mut Rng,
) -> Vec<&'a (&'static str, Point)> {
    let mut shuffled: Vec<_> = points.iter().collect();
    random.shuffle(&mut shuffled);
    let mut seen: BTreeMap<&str, usize> = BTreeMap::new();
    shuffled.sort_by_cached_key(|(activity, _)| {
        *seen.entry(activity).and_modify(|it| *it += 1).or_default()
    });
    shuffled.truncate(POINTS_PER_LIFE.min(points.len().div_ceil(4)));
    shuffled
}

/// Returns the [trace](SimulatedDisk::trace) of each life's disk.
fn survive(
    seed: u64,
    mode: Mode,
    unsynced_files: &'static [&'static str],
    tally: &mut Tally,
) -> Result<Vec<u64>> {
    let (mut random, mut start, mut traces) = (Rng::with_seed(seed), Point::default(), Vec::new());
    for life in 0..LIVES {
        let (disk, ledger) = start.crash(random.bool(), random.u64(..));
        let disk = if mode == Mode::Stepped { disk.without_threads() } else { disk };
        let points = live(&disk, ledger, mode, unsynced_files, &mut random, tally)
            .map_err(|failure| format!("in life {life}: {failure}"))?;
        traces.push(disk.trace());
        for (activity, point) in sample(&points, &mut random) {
            let (disk, ledger) = point.crash(random.u8(..8) > 0, random.u64(..));
            audit::recover(&disk.without_threads(), &ledger, random.u8(..8) == 0).map_err(
                |failure| format!("in life {life}, after a crash in {activity}: {failure}"),
            )?;
            *tally.crash_points.entry(activity).or_default() += 1;
        }
        let last = points.len() - 1;
        start = points[if random.u8(..3) == 0 { last } else { random.usize(..=last) }].1.clone();
        if start.ledger.has_schema && random.u8(..4) == 0 {
            start = start.in_format_1()?;
        }
    }
    Ok(traces)
}

#[test]
fn acknowledged_commits_survive_every_crash_whole() {
    let run = |seed, tally: &mut _| survive(seed, Mode::Stepped, &[], tally).map(drop);
    Tally::of_seeds("TREFOIL_CRASH_POINTS", 300, run).assert_covers(&[
        "checkpoint",
        "closing",
        "commit",
        "compaction",
        "expiry",
        "folding",
        "index build",
        "merge",
        "migration",
        "recovery",
    ]);
}

#[test]
fn so_they_do_amid_real_threads() {
    let run = |seed, tally: &mut _| survive(seed, Mode::Threaded, &[], tally).map(drop);
    Tally::of_seeds("TREFOIL_CRASH_POINTS", 100, run).assert_covers(&["commit", "recovery"]);
}

#[test]
fn a_seed_replays_every_call_to_the_disk() {
    let traces = |seed| survive(seed, Mode::Stepped, &[], &mut Tally::default()).unwrap();
    let first = setting("TREFOIL_CRASH_SEED", 0);
    let mut previous = Vec::new();
    for seed in first..first + setting("TREFOIL_REPLAYED_SEEDS", 2) {
        let once = traces(seed);
        assert_eq!(once, traces(seed), "seed {seed}");
        assert_ne!(once, std::mem::replace(&mut previous, once.clone()));
    }
}

fn fails_with(unsynced_files: &'static [&'static str], words: &str) -> bool {
    // Most often recovery itself sees what is missing, and refuses the file before the simulation can look.
    let mut failures = (0..500).filter_map(|seed| {
        survive(seed, Mode::Stepped, unsynced_files, &mut Tally::default()).err()
    });
    failures.any(|failure| failure.to_string().contains(words))
}

#[test]
fn the_same_test_fails_without_the_logs_syncs() {
    assert!(fails_with(&["db-log0", "db-log1"], "was acknowledged"));
}

#[test]
fn the_same_test_fails_without_the_trees_syncs() {
    assert!(fails_with(&["db"], "after a crash"));
}
