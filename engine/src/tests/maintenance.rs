//! Backups, packing, and running out of room.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::queue;

fn put_filler(tx: &Transaction, number: i64) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(number as u64);
    tx.put(&key(number), Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(900)))
}

#[test]
fn a_backup_is_one_snapshot_though_writes_go_on() {
    on_each_backend(small, |engine| {
        let directory = tempfile::tempdir().unwrap();
        let set_all =
            |round| write(&engine, |tx| (0..500).try_for_each(|number| set(tx, number, round)));
        set_all(0);
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                (1..5000).take_while(|_| !is_done.load(Ordering::Relaxed)).for_each(set_all)
            });
            let outcomes =
                (0..5).map(|copy| engine.backup(directory.path().join(copy.to_string())));
            let outcome: Result<()> = outcomes.collect();
            is_done.store(true, Ordering::Relaxed);
            outcome.unwrap();
        });
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 5);
        for copy in 0..5 {
            let tx =
                begin(&Engine::open(directory.path().join(copy.to_string()), small()).unwrap());
            assert!((0..500).all(|number| read(&tx, number).unwrap() == read(&tx, 0).unwrap()));
        }
    });
}

#[test]
fn a_backup_overwrites_nothing_and_its_queues_go_on_in_order() {
    let (engine, directory) = (Engine::in_memory(small()).unwrap(), tempfile::tempdir().unwrap());
    let append = |engine: &Engine, entry: u8| {
        write(engine, |tx| queue::append(tx, ObjectId(1000), vec![entry]))
    };
    (0..20).for_each(|entry| append(&engine, entry));
    let path = directory.path().join("copy");
    engine.backup(&path).unwrap();
    assert!(matches!(engine.backup(&path), Err(Error::Io { .. })));

    let copy = Engine::open(&path, small()).unwrap();
    append(&copy, 20);
    let queued = entries(&begin(&copy), &queue::range(ObjectId(1000)), Direction::Ascending);
    assert!(queued.into_iter().map(|(_, entry)| entry[0]).eq(0..=20));
}

#[test]
fn compacting_returns_space_and_keeps_every_entry() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("db");
    let engine = Engine::open(&path, small()).unwrap();
    write(&engine, |tx| (0..6000).try_for_each(|number| put_filler(tx, number)));
    write(&engine, |tx| {
        (0..6000).filter(|number| number % 3 > 0).try_for_each(|number| tx.delete(&key(number)))
    });
    let before = entries(&begin(&engine), &all_keys(), Direction::Ascending);
    engine.scope().compact().unwrap();
    assert!(matches!(Engine::open(&path, small()), Err(Error::InUse { .. })));
    let while_open = fs::metadata(&path).unwrap().len();
    drop(engine);
    let sizes = [while_open, fs::metadata(&path).unwrap().len()];
    assert!(sizes.iter().all(|&size| size < 2000 * 900 * 5 / 4), "{sizes:?} bytes");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    let engine = Engine::open(&path, small()).unwrap();
    assert!(entries(&begin(&engine), &all_keys(), Direction::Ascending) == before);
}

#[test]
fn compacting_beside_readers_and_writers_changes_no_answer() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Engine::open(directory.path().join("db"), small()).unwrap();
    let (engine, is_done) = (open(), AtomicBool::new(false));
    write(&engine, |tx| (0..600).try_for_each(|number| put_filler(tx, number)));
    // Each commit moves one entry from the start to the end.
    let shift = |first: &i64| {
        write(&engine, |tx| tx.delete(&key(*first)).and(put_filler(tx, first + 600)));
    };
    let until_done = || (0..100_000).take_while(|_| !is_done.load(Ordering::Relaxed));
    let shifts = std::thread::scope(|scope| {
        let writer = scope.spawn(|| until_done().inspect(shift).count() as i64);
        scope.spawn(|| {
            until_done().for_each(|_| assert_eq!(count(&begin(&engine), &all_keys()), 600))
        });
        let outcome = (0..20).try_for_each(|_| engine.scope().compact());
        is_done.store(true, Ordering::Relaxed);
        outcome.map(|()| writer.join().unwrap()).unwrap()
    });
    drop(engine);
    let keys =
        entries(&begin(&open()), &all_keys(), Direction::Ascending).into_iter().map(|it| it.0);
    assert!(keys.eq((shifts..shifts + 600).map(|number| key(number).to_vec())));
}

#[test]
fn what_a_snapshot_keeps_from_a_compaction_is_returned_when_it_ends() {
    let directory = tempfile::tempdir().unwrap();
    let engine = Engine::open(directory.path().join("db"), small()).unwrap();
    write(&engine, |tx| (0..600).try_for_each(|number| put_filler(tx, number)));
    engine.scope().compact().unwrap();
    let old = begin(&engine);
    write(&engine, |tx| (0..600).try_for_each(|number| tx.delete(&key(number))));
    engine.scope().compact().unwrap();
    assert_eq!(count(&old, &all_keys()), 600);
    drop(old);
    eventually(|| engine.statistics().file_bytes < 600 * 900 / 4);
}

#[test]
fn compacting_is_refused_at_once_on_a_full_disk_and_stops_when_its_caller_leaves() {
    let disk = SimulatedDisk::new(0);
    let engine = open_on(&disk, small()).unwrap();
    write(&engine, |tx| (0..2000).try_for_each(|number| put_filler(tx, number)));
    engine.scope().compact().unwrap();
    disk.set_full(true);
    let refusal = engine.scope().compact().unwrap_err();
    assert!(refusal.is_out_of_space(), "{refusal}");
    assert_eq!(count(&begin(&engine), &all_keys()), 2000);
    disk.set_full(false);
    eventually(|| !engine.statistics().is_full);
    let scope = engine.scope().with_request(engine.scope().request().until(|| true));
    eventually(|| scope.request().check().is_err());
    let left = scope.compact();
    assert!(matches!(left, Err(Error::Abandoned)));
    write(&engine, |tx| put_filler(tx, 2000));
    engine.scope().compact().unwrap();
    assert_eq!(count(&begin(&engine), &all_keys()), 2001);
}

#[test]
fn a_compacted_file_is_as_small_as_a_fresh_copy_whatever_the_values_sizes() {
    for sizes in [10..400, 1400..4000, 0..20_000] {
        let directory = tempfile::tempdir().unwrap();
        let (path, copy) = (directory.path().join("db"), directory.path().join("copy"));
        let engine = Engine::open(&path, Options::new().memory_budget(8 << 20)).unwrap();
        let (mut random, keys) = (fastrand::Rng::with_seed(3), 3_000_000 / sizes.end as i64);
        for _ in 0..10 {
            write(&engine, |tx| {
                (0..keys / 3).try_for_each(|_| {
                    let mut value = vec![0; random.usize(sizes.clone())];
                    random.fill(&mut value);
                    tx.put(&key(random.i64(0..keys)), value)?;
                    tx.delete(&key(random.i64(0..keys)))
                })
            });
        }
        let before = entries(&begin(&engine), &all_keys(), Direction::Ascending);
        engine.backup(&copy).unwrap();
        engine.scope().compact().unwrap();
        drop(engine);

        let [compacted, fresh] = [&path, &copy].map(|path| fs::metadata(path).unwrap().len());
        assert!(compacted < fresh * 11 / 10, "{sizes:?}: {compacted} against {fresh}");
        let engine = Engine::open(&path, small()).unwrap();
        assert!(entries(&begin(&engine), &all_keys(), Direction::Ascending) == before);
    }
}

#[test]
fn the_size_limit_refuses_new_data_until_deletes_make_room() {
    const LIMIT: u64 = 2 << 20;
    let directory = tempfile::tempdir().unwrap();
    let open = || {
        Engine::open(directory.path().join("db"), Options::new().file_size_limit(LIMIT)).unwrap()
    };
    let add = |engine: &Engine, batch: i64| {
        engine
            .scope()
            .write(|tx| (0..20).try_for_each(|number| put_filler(tx, batch * 20 + number)))
    };
    let engine = open();
    let refused = (0..1000).find(|&batch| add(&engine, batch).is_err()).unwrap();
    assert!(matches!(add(&engine, refused), Err(Error::Full { limit_bytes: LIMIT })));
    assert!(engine.statistics().is_full);
    // A merge may be under way.
    eventually(|| (LIMIT..LIMIT * 5 / 4).contains(&engine.statistics().file_bytes));
    assert_eq!(count(&begin(&engine), &all_keys()) as i64, refused * 20);
    write(&engine, |tx| tx.delete(&key(-1)));
    engine.close().unwrap();
    assert!(matches!(add(&engine, refused), Err(Error::Closed)));

    let engine = open();
    assert!(matches!(add(&engine, refused), Err(Error::Full { .. })));
    write(&engine, |tx| (0..refused * 10).try_for_each(|number| tx.delete(&key(number))));
    (0..refused / 4).for_each(|batch| add(&engine, batch).unwrap());
    eventually(|| engine.statistics().file_bytes < LIMIT * 5 / 4);
}

#[test]
fn a_checkpoint_waits_out_a_full_disk_while_reads_go_on() {
    let disk = SimulatedDisk::new(0);
    let engine = open_on(&disk, small()).unwrap();
    // New data would be refused before a checkpoint had to wait, for lack of a reserve.
    let add = |number| engine.scope().write(|tx| put_filler(tx, number).map(|()| tx.makes_room()));
    // By now the logs are as long as they get, so it is the tree that meets the full disk.
    (0..600).for_each(|number| add(number).unwrap());
    disk.set_full(true);
    let mut next = 600;
    for _ in 0..100_000 {
        match add(next) {
            Ok(()) => next += 1,
            Err(Error::Io { .. }) if engine.statistics().is_full => break,
            Err(Error::Io { .. }) => std::thread::sleep(std::time::Duration::from_millis(1)),
            Err(error) => panic!("{error}"),
        }
    }
    assert!(engine.statistics().is_full);
    assert_eq!(count(&begin(&engine), &all_keys()) as i64, next);

    disk.set_full(false);
    eventually(|| !engine.statistics().is_full);
    (next..next + 300).for_each(|number| add(number).unwrap());
    engine.close().unwrap();
    assert_eq!(count(&begin(&open_on(&disk, small()).unwrap()), &all_keys()) as i64, next + 300);
}
