//! After a crash at any point, every acknowledged durable commit is there, none is partial, and
//! indexes match their records.
//!
//! A database has several *lives* on a simulated disk. In each it opens, does mixed `work` and closes,
//! and in half of them one read, write or sync fails. Before every write and sync, what the disk holds
//! is kept, with a ledger of what has been acknowledged. Some of those moments become *crash points*:
//! the power is cut there, the database is recovered, and the `audit` compares it with the ledger.
//! The next life begins from another of them.
//!
//! The seed fixes the work and the disk's choices. How threads interleave is left to the system.

mod audit;
mod failed_syncs;
mod read_ahead;
mod work;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

use fastrand::Rng;
use parking_lot::Mutex;
use trefoil_engine::testing::{Call, Moment, SimulatedDisk};

use self::work::{Ledger, Life};
use crate::statements::{Result, setting};

const LIVES: usize = 4;
const POINTS_PER_LIFE: usize = 25;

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
}

#[derive(Debug, Default)]
struct Tally {
    /// By what the database was doing.
    crash_points: BTreeMap<&'static str, u64>,
    failed_calls: BTreeMap<String, u64>,
}

/// Lives once, and returns every point on the way, with what the database was doing there.
fn live(
    disk: &SimulatedDisk,
    ledger: Ledger,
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
            life.run(random, &has_failed)?;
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

fn survive(seed: u64, unsynced_files: &'static [&'static str], tally: &mut Tally) -> Result<()> {
    let (mut random, mut start) = (Rng::with_seed(seed), Point::default());
    for life in 0..LIVES {
        let (disk, ledger) = start.crash(random.bool(), random.u64(..));
        let points = live(&disk, ledger, unsynced_files, &mut random, tally)
            .map_err(|failure| format!("in life {life}: {failure}"))?;
        for (activity, point) in sample(&points, &mut random) {
            let (disk, ledger) = point.crash(random.u8(..8) > 0, random.u64(..));
            audit::recover(&disk, &ledger, random.u8(..8) == 0).map_err(|failure| {
                format!("in life {life}, after a crash in {activity}: {failure}")
            })?;
            *tally.crash_points.entry(activity).or_default() += 1;
        }
        let last = points.len() - 1;
        start = points[if random.u8(..3) == 0 { last } else { random.usize(..=last) }].1.clone();
    }
    Ok(())
}

#[test]
fn acknowledged_commits_survive_every_crash_whole() {
    let (wanted, mut tally) = (setting("TREFOIL_CRASH_POINTS", 300), Tally::default());
    let mut seeds = setting("TREFOIL_CRASH_SEED", 0)..;
    while tally.crash_points.values().sum::<u64>() < wanted {
        let seed = seeds.next().unwrap();
        survive(seed, &[], &mut tally).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    }
    println!("{tally:#?}, up to seed {}", seeds.start);
    let activities = [
        "checkpoint",
        "closing",
        "commit",
        "compaction",
        "expiry",
        "folding",
        "index build",
        "recovery",
    ];
    assert!(activities.iter().all(|activity| tally.crash_points.contains_key(activity)));
}

fn fails_with(unsynced_files: &'static [&'static str], words: &str) -> bool {
    // Most often recovery itself sees what is missing, and refuses the file before the simulation can look.
    let mut failures =
        (0..500).filter_map(|seed| survive(seed, unsynced_files, &mut Tally::default()).err());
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
