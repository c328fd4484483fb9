//! What was deleted or replaced costs neither space nor time for long, and nobody has to ask for that.

use super::*;

fn options() -> Options {
    Options::new()
        .memory_budget(8 << 20)
        .background_jobs(false)
        .durability(crate::Durability::Relaxed)
}

fn put_noise(engine: &Engine, numbers: impl Iterator<Item = i64>, value_bytes: usize) {
    for batch in Vec::from_iter(numbers).chunks(10) {
        write(engine, |tx| {
            batch.iter().try_for_each(|&number| {
                let mut value = vec![0; value_bytes];
                fastrand::Rng::with_seed(number as u64).fill(&mut value);
                tx.put(&key(number), value)
            })
        });
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_few_deletes_of_large_values_shrink_the_open_file() {
    let directory = tempfile::tempdir().unwrap();
    let engine = Engine::open(directory.path().join("db"), options()).unwrap();
    put_noise(&engine, 0..150, 100_000);
    eventually(|| engine.statistics().file_bytes > 14_000_000);
    write(&engine, |tx| {
        (0..150).filter(|number| number % 10 > 0).try_for_each(|number| tx.delete(&key(number)))
    });
    eventually(|| engine.statistics().file_bytes < 2_500_000);
    assert_eq!(count(&begin(&engine), &all_keys()), 15);
    assert!(crate::check::verify(&engine).unwrap().keys >= 15);
}

#[test]
#[cfg(target_os = "linux")]
fn large_values_that_shrink_give_their_space_back_alone_or_amid_new_keys() {
    for (value_bytes, step) in [(1_000_000, 1), (1_000_000, 1000), (6000, 10)] {
        let directory = tempfile::tempdir().unwrap();
        let (path, end) = (directory.path().join("db"), 6_000_000 / value_bytes as i64 * step);
        let engine = Engine::open(&path, options().memory_budget(256 << 20)).unwrap();
        put_noise(&engine, (0..end).step_by(step as usize), value_bytes);
        engine.scope().compact().unwrap();
        assert!(engine.statistics().file_bytes > 6_000_000);
        write(&engine, |tx| (0..end).try_for_each(|number| set(tx, number, 0)));
        eventually(|| engine.statistics().file_bytes < 900_000);
        assert_eq!(count(&begin(&engine), &all_keys()) as i64, end);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_open_cursor_keeps_only_what_it_can_read() {
    let directory = tempfile::tempdir().unwrap();
    let engine = Engine::open(directory.path().join("db"), options()).unwrap();
    put_noise(&engine, 0..100, 3000);
    engine.scope().compact().unwrap();
    let mut cursor = begin(&engine).scan(&all_keys(), Direction::Ascending).unwrap();
    put_noise(&engine, 0..4000, 3001);
    write(&engine, |tx| (0..4000).try_for_each(|number| tx.delete(&key(number))));
    eventually(|| engine.statistics().file_bytes < 1_500_000);
    let lengths = std::iter::from_fn(|| cursor.next().unwrap().map(|(_, value)| value.len()));
    assert!(lengths.eq([3000; 100]));
}

#[test]
fn overwriting_leaves_the_file_under_twice_its_data() {
    let directory = tempfile::tempdir().unwrap();
    let engine = Engine::open(directory.path().join("db"), options()).unwrap();
    let mut random = fastrand::Rng::with_seed(0);
    put_noise(&engine, 0..2000, 2000);
    put_noise(&engine, (0..10_000).map(|_| random.i64(0..2000)), 2000);
    eventually(|| engine.statistics().file_bytes < 2 * 2000 * 2000);
    assert_eq!(count(&begin(&engine), &all_keys()), 2000);
}

#[test]
fn an_idle_database_empties_its_logs_and_goes_on_logging() {
    let disk = SimulatedDisk::new(0);
    let engine = open_on(&disk, options().memory_budget(64 << 20)).unwrap();
    put_noise(&engine, 0..700, 10_000);
    assert!(engine.statistics().log_bytes > 6_000_000);
    eventually(|| engine.statistics().log_bytes < 100_000);
    put_noise(&engine, 700..720, 10_000);
    let recovered = open_on(&disk.moment().after_kill(0), options()).unwrap();
    assert_eq!(count(&begin(&recovered), &all_keys()), 720);
}

/// The first key of a scan, and how many tombstones it stepped over to find that.
fn head(snapshot: &dyn backend::Snapshot, direction: Direction) -> (Option<Vec<u8>>, u64) {
    let mut entries = snapshot.scan(&all_keys(), direction, None).unwrap();
    (entries.advance().unwrap().then(|| entries.entry().0.to_vec()), entries.deletions_passed())
}

#[test]
fn taking_from_either_end_of_a_queue_steps_over_few_tombstones() {
    for direction in [Direction::Ascending, Direction::Descending] {
        let directory = tempfile::tempdir().unwrap();
        let engine = Engine::open(directory.path().join("db"), options()).unwrap();
        let place = |number: i64| if direction == Direction::Ascending { number } else { -number };
        let snapshot = || engine.core.backend.begin(Default::default()).unwrap();
        write(&engine, |tx| (0..3000).try_for_each(|number| set(tx, place(number), 0)));
        let before_all = snapshot();
        for number in 0..3000 {
            let (first, tombstones) = head(&*snapshot(), direction);
            assert!(
                first == Some(key(place(number)).to_vec()) && tombstones <= 32,
                "at {number}: {tombstones}"
            );
            write(&engine, |tx| tx.delete(&key(place(number))));
        }
        assert_eq!(head(&*snapshot(), direction).0, None);
        assert_eq!(head(&*before_all, direction).0, Some(key(0).to_vec()));
        for number in [2000, 5] {
            write(&engine, |tx| set(tx, place(number), 1));
            assert_eq!(head(&*snapshot(), direction).0, Some(key(place(number)).to_vec()));
        }
    }
}

#[test]
fn an_old_snapshot_does_not_hide_what_was_stored_where_it_sees_only_tombstones() {
    let directory = tempfile::tempdir().unwrap();
    let engine = Engine::open(directory.path().join("db"), options()).unwrap();
    write(&engine, |tx| (0..100).try_for_each(|number| set(tx, number, 0)));
    write(&engine, |tx| (0..99).try_for_each(|number| tx.delete(&key(number))));
    let old = begin(&engine);
    write(&engine, |tx| set(tx, 50, 1));
    assert_eq!(count(&old, &all_keys()), 1);
    assert_eq!(count(&begin(&engine), &all_keys()), 2);
}
