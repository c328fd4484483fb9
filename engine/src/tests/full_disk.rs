//! However the disk came to be full, the owner can read, delete and go on.

use super::*;
use crate::backend::file::disk::Disk;

fn options() -> Options {
    Options::new().memory_budget(8 << 20).background_jobs(false)
}

fn add(engine: &Engine, number: i64, value_bytes: usize) -> Result<()> {
    let mut value = vec![0; value_bytes];
    fastrand::Rng::with_seed(number as u64).fill(&mut value);
    engine.scope().write(|tx| tx.put(&key(number), value.clone()))
}

/// Returns how many were stored.
fn fill(engine: &Engine, value_bytes: usize) -> i64 {
    let refused = (0..).find_map(|at| add(engine, at, value_bytes).err().map(|error| (at, error)));
    let (stored, error) = refused.unwrap();
    assert!(error.is_out_of_space(), "{error}");
    stored
}

fn delete_all(engine: &Engine, stored: i64) {
    for batch in Vec::from_iter(0..stored).chunks(100) {
        write(engine, |tx| batch.iter().try_for_each(|&number| tx.delete(&key(number))));
    }
}

#[test]
fn a_database_that_filled_its_disk_deletes_and_takes_data_again() {
    const DISK_BYTES: usize = 12 << 20;
    for (value_bytes, restarts) in [(2100, false), (9000, true), (300_000, false)] {
        let disk = SimulatedDisk::new(0);
        disk.leave_free(DISK_BYTES);
        let mut engine = open_on(&disk, options()).unwrap();
        let stored = fill(&engine, value_bytes);
        assert!(stored as usize * value_bytes > DISK_BYTES / 8, "{stored} of {value_bytes}");
        if restarts {
            engine.close().unwrap();
            engine = open_on(&disk, options()).unwrap();
        }
        assert_eq!(count(&begin(&engine), &all_keys()) as i64, stored);
        delete_all(&engine, stored);
        (0..stored / 2).for_each(|number| eventually(|| add(&engine, number, value_bytes).is_ok()));
        engine.close().unwrap();
    }
}

#[test]
fn when_another_program_takes_the_last_byte_the_reserve_pays_for_recovery_deletes_and_compaction() {
    for is_killed in [false, true] {
        let mut disk = SimulatedDisk::new(0);
        let engine = open_on(&disk, options()).unwrap();
        (0..300).for_each(|number| add(&engine, number, 9000).unwrap());
        disk.leave_free(0);
        if is_killed {
            disk = disk.moment().after_kill(0);
        } else {
            engine.close().unwrap();
        }
        disk.leave_free(0);
        let engine = open_on(&disk, options()).unwrap();
        assert!(!engine.statistics().is_read_only);
        assert_eq!(count(&begin(&engine), &all_keys()), 300);
        delete_all(&engine, 300);
        engine.scope().compact().unwrap();
        assert!(!engine.statistics().is_full);
        add(&engine, 0, 9000).unwrap();
    }
}

#[test]
fn with_no_reserve_and_no_room_every_commit_can_still_be_read() {
    let first = SimulatedDisk::new(0);
    let engine = open_on(&first, options()).unwrap();
    (0..40).for_each(|number| add(&engine, number, 9000).unwrap());
    let killed = first.moment().after_kill(0);
    killed.remove(Path::new("db-reserved-space")).unwrap();
    engine.close().unwrap();
    for disk in [first, killed] {
        disk.set_full(true);
        let engine = open_on(&disk, options()).unwrap();
        assert_eq!(count(&begin(&engine), &all_keys()), 40);
        assert!(add(&engine, 40, 1).unwrap_err().is_out_of_space());
        assert!(engine.statistics().is_read_only);
        engine.close().unwrap();

        disk.set_full(false);
        let engine = open_on(&disk, options()).unwrap();
        add(&engine, 40, 1).unwrap();
        assert_eq!(count(&begin(&engine), &all_keys()), 41);
    }
}

#[test]
fn pages_that_were_freed_while_the_disk_had_room_count_once_it_has_none() {
    // This clock is not stored, so no commit is waiting for a checkpoint that would count them.
    let options = || options().clock(crate::ManualClock::new(crate::Timestamp::from_millis(0)));
    let disk = SimulatedDisk::new(0);
    let engine = open_on(&disk, options()).unwrap();
    (0..600).for_each(|number| add(&engine, number, 9000).unwrap());
    // It keeps closing from returning the space.
    let snapshot = begin(&engine);
    delete_all(&engine, 599);
    engine.close().unwrap();
    drop(snapshot);
    let engine = open_on(&disk, options()).unwrap();
    disk.leave_free(0);
    add(&engine, 0, 700_000).unwrap();
}
