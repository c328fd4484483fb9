//! What a snapshot that stays open may keep, of the memory and of the file.

use std::sync::Arc;

use super::*;
use crate::Bytes;

/// Gives 100 keys from `first` on a new value of `round`, or deletes them.
fn rewrite(engine: &Engine, first: i64, round: i64) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(round as u64);
    engine.scope().write(|tx| {
        (first..first + 100).try_for_each(|number| {
            let mut value = vec![0; random.usize(8..4000)];
            random.fill(&mut value);
            value[..8].copy_from_slice(&round.to_le_bytes());
            if (number + round) % 7 == 0 {
                tx.delete(&key(number))
            } else {
                tx.put(&key(number), value)
            }
        })
    })
}

/// Shows by its count whether the engine still holds a value.
struct Tracked(Arc<[u8; 8]>);

impl AsRef<[u8]> for Tracked {
    fn as_ref(&self) -> &[u8] {
        &*self.0
    }
}

#[test]
fn old_snapshots_read_what_they_saw_once_their_overlays_have_left_the_memory() {
    let directory = tempfile::tempdir().unwrap();
    let engine = Engine::open(directory.path().join("db"), small().background_jobs(false)).unwrap();
    let tracked = Arc::new([0; 8]);
    let value = Bytes::from_owner(Tracked(Arc::clone(&tracked)));
    // `put` would copy it.
    write(&engine, |tx| {
        tx.change(&Key::new(ObjectId(1), Family::RECORD), backend::Change::Put(value.clone()))
    });
    drop(value);
    let mut kept = Vec::new();
    for round in 0..8 {
        let tx = begin(&engine);
        let mut half_read = tx.scan(&all_keys(), Direction::Descending).unwrap();
        half_read.next().unwrap();
        kept.push((entries(&tx, &all_keys(), Direction::Ascending), half_read, tx));
        rewrite(&engine, 0, round).unwrap();
    }
    eventually(|| Arc::strong_count(&tracked) == 1);
    for (seen, mut half_read, tx) in kept {
        assert!(entries(&tx, &all_keys(), Direction::Ascending) == seen);
        for (key, value) in seen.iter().rev().skip(1) {
            assert!(half_read.next().unwrap() == Some((key, value)));
            assert!(tx.get(key).unwrap().unwrap() == value);
        }
        assert!(half_read.next().unwrap().is_none());
    }
}

#[test]
fn past_the_size_limit_an_idle_snapshot_expires_and_one_that_is_read_holds_up_new_data() {
    const LIMIT: u64 = 4 << 20;
    for is_read in [false, true] {
        let directory = tempfile::tempdir().unwrap();
        let options = Options::new().file_size_limit(LIMIT).background_jobs(false);
        let engine = Engine::open(directory.path().join("db"), options).unwrap();
        // The data takes over half of the limit, so two versions of it do not fit.
        let rewrite = |engine, round| rewrite(engine, round % 15 * 100, round);
        (0..15).for_each(|round| rewrite(&engine, round).unwrap());
        let old = begin(&engine);
        let mut cursor = old.scan(&all_keys(), Direction::Ascending).unwrap();
        let outcome = std::thread::scope(|threads| {
            let writer = threads.spawn(|| (15..80).try_for_each(|round| rewrite(&engine, round)));
            while is_read && !writer.is_finished() {
                assert_eq!(read(&old, 5000), None);
                old.scan(&all_keys(), Direction::Ascending).unwrap().next().unwrap();
                std::thread::sleep(Duration::from_millis(5));
            }
            writer.join().unwrap()
        });
        assert!(engine.statistics().file_bytes < LIMIT * 3 / 2);
        if is_read {
            assert!(matches!(outcome, Err(Error::Full { .. })));
        } else {
            outcome.unwrap();
            let failure = (0..1500).find_map(|_| cursor.next().err());
            assert!(matches!(failure, Some(Error::SnapshotExpired)));
        }
        drop((cursor, old));
        rewrite(&engine, 0).unwrap();
    }
}
