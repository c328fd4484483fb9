//! After a power cut at any point, every acknowledged durable commit is there, and none is partial.

use super::*;
use crate::Durability;

const SLOTS: i64 = 40;

/// Commit `number` sets a counter, fills one slot, and empties another.
fn commit(engine: &Engine, number: i64, durability: Durability) -> Result<()> {
    engine.scope().with_durability(durability).write(|tx| {
        set(tx, -1, number)?;
        tx.put(&key(number % SLOTS), number.to_le_bytes().repeat(200))?;
        tx.delete(&key((number + SLOTS / 2) % SLOTS))
    })
}

/// The last commit that survived. It is damage if the database is not exactly as that commit left it.
fn last_whole_commit(engine: &Engine) -> Result<i64> {
    let tx = begin(engine);
    let number_at = |slot| {
        Ok(tx.get(&key(slot))?.map(|value| i64::from_le_bytes(value[..8].try_into().unwrap())))
    };
    let last = number_at(-1)?.unwrap_or(0);
    let mut found =
        (0..SLOTS).filter_map(|slot| number_at(slot).transpose()).collect::<Result<Vec<_>>>()?;
    found.sort_unstable();
    let is_whole = found.iter().copied().eq((last - SLOTS / 2 + 1).max(1)..=last);
    is_whole
        .then_some(last)
        .ok_or_else(|| Error::damaged(format!("after commit {last} the slots hold {found:?}")))
}

fn run_until_power_cut(disk: &SimulatedDisk, commits: i64, acknowledged: &mut i64) -> Result<()> {
    let engine = open_on(disk, small().background_jobs(false))?;
    let last = last_whole_commit(&engine)?;
    if last < *acknowledged {
        return Err(Error::damaged(format!(
            "commit {acknowledged} was acknowledged, but {last} is the last"
        )));
    }
    for number in last + 1..=last + commits {
        let durability = if number % 5 < 2 { Durability::Relaxed } else { Durability::Synced };
        commit(&engine, number, durability)?;
        if durability == Durability::Synced {
            *acknowledged = number;
        }
    }
    engine.close()
}

/// Cuts the power again and again: while creating, committing, checkpointing, closing and recovering.
fn survive_power_cuts(disk: &SimulatedDisk, seed: u64) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut acknowledged = 0;
    for _ in 0..10 {
        let horizon = if random.bool() { 120 } else { 700 };
        disk.cut_power_after(random.usize(..horizon));
        match run_until_power_cut(disk, random.i64(0..300), &mut acknowledged) {
            Ok(())
            | Err(Error::Io { .. } | Error::CommitUnknown { .. } | Error::ReadOnly { .. }) => {}
            Err(error) => return Err(error),
        }
        disk.restore_power();
    }
    run_until_power_cut(disk, 1, &mut acknowledged)
}

#[test]
fn acknowledged_commits_survive_power_cuts_whole() {
    let seeds = std::env::var("TREFOIL_POWER_CUT_SEEDS").map_or(60, |count| count.parse().unwrap());
    for seed in 0..seeds {
        survive_power_cuts(&SimulatedDisk::new(seed), seed)
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
}

#[test]
fn the_same_test_fails_on_a_disk_that_skips_syncs() {
    let fails = |seed| {
        let disk = SimulatedDisk::new(seed);
        disk.skip_syncs_of(&["db-log0", "db-log1"]);
        survive_power_cuts(&disk, seed).is_err()
    };
    assert!((0..10).any(fails));
}

/// A disk as a crash leaves it, with commits 1 to 10 in the log and none in the tree.
fn crashed(seed: u64) -> SimulatedDisk {
    let disk = SimulatedDisk::new(seed);
    let engine = open_on(&disk, small()).unwrap();
    (1..=10).for_each(|number| commit(&engine, number, Durability::Synced).unwrap());
    disk.cut_power_after(0);
    drop(engine);
    disk.restore_power();
    disk
}

#[test]
fn damage_in_the_middle_of_the_log_is_not_taken_for_its_end() {
    assert_eq!(last_whole_commit(&open_on(&crashed(0), small()).unwrap()).unwrap(), 10);
    let disk = crashed(0);
    disk.tamper("db-log0", |log| log[5000] ^= 1);
    assert!(matches!(open_on(&disk, small()), Err(Error::Damaged { .. })));
}

#[test]
fn a_file_that_was_not_closed_refuses_to_open_without_its_own_log() {
    let (disk, other) = (crashed(0), crashed(1));
    other.tamper("db-log0", |foreign| disk.tamper("db-log0", |log| log.clone_from(foreign)));
    assert!(matches!(open_on(&disk, small()), Err(Error::MissingLog { .. })));
    backend::file::disk::Disk::remove(&other, Path::new("db-log0")).unwrap();
    assert!(matches!(open_on(&other, small()), Err(Error::MissingLog { .. })));
}

#[test]
fn a_full_disk_fails_commits_but_not_reads_until_space_returns() {
    let disk = SimulatedDisk::new(0);
    let engine = open_on(&disk, Options::new()).unwrap();
    disk.set_full(true);
    let refused =
        (1..1000).find(|&number| commit(&engine, number, Durability::Synced).is_err()).unwrap();
    assert_eq!(last_whole_commit(&engine).unwrap(), refused - 1);
    disk.set_full(false);
    commit(&engine, refused, Durability::Synced).and(engine.close()).unwrap();
    assert_eq!(last_whole_commit(&open_on(&disk, small()).unwrap()).unwrap(), refused);
}
