//! Counters follow commits exactly, and adding to them never conflicts.

use super::*;
use crate::counters::{self, Counters};
use crate::{Durability, Isolation, TransactionOptions};

const OBJECT: ObjectId = ObjectId(1000);

fn add(tx: &Transaction, slot: i64, amount: i64) -> Result<()> {
    counters::add(tx, OBJECT, Counters::from_iter([(slot, amount)]))
}

fn counted(tx: &Transaction) -> Vec<(i64, i64)> {
    counters::read(tx, OBJECT).unwrap().iter().collect()
}

#[test]
fn open_transactions_all_add_and_each_snapshot_keeps_its_sum() {
    on_each_backend(small, |engine| {
        write(&engine, |tx| add(tx, -1, 10));
        let [old, first, second, undone] = [(); 4].map(|()| begin(&engine));
        add(&first, -1, 5).and(add(&first, 7, i64::MIN)).unwrap();
        add(&second, -1, -15).and(add(&undone, -1, 100)).unwrap();
        let savepoint = second.savepoint();
        add(&second, 8, 1).unwrap();
        assert_eq!(counted(&second), [(-1, -5), (8, 1)]);
        second.rollback_to(savepoint);
        first.commit().and(second.commit()).unwrap();
        undone.rollback();
        assert_eq!(counted(&begin(&engine)), [(7, i64::MIN)]);
        assert_eq!(counted(&old), [(-1, 10)]);
    });
}

#[test]
fn a_serializable_reader_of_counters_conflicts_with_an_addition() {
    on_each_backend(small, |engine| {
        for expected in [vec![], vec![(1, 1)]] {
            let options = TransactionOptions::new().isolation(Isolation::Serializable);
            let reader = engine.begin(options).unwrap();
            assert_eq!(counted(&reader), expected);
            write(&engine, |tx| add(tx, 1, 1));
            assert!(matches!(set(&reader, 1, 1).and(reader.commit()), Err(Error::Conflict)));
        }
    });
}

/// Every statement wants one key, so some lose within a group, and retries read ahead of the disk.
#[test]
fn a_counter_agrees_with_the_keys_in_every_snapshot_of_contending_writers() {
    on_each_backend(small, |engine| {
        let statement = |tx: &Transaction| {
            let before = read(tx, 0).unwrap_or(0);
            assert_eq!(counters::read(tx, OBJECT)?.get(1), before);
            set(tx, 0, before + 1).and(add(tx, 1, 1))
        };
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| (0..40).for_each(|_| write(&engine, statement)));
                threads.spawn(|| (0..40).for_each(|_| write(&engine, |tx| add(tx, 2, 3))));
            }
        });
        assert_eq!(counted(&begin(&engine)), [(1, 160), (2, 480)]);
    });
}

#[test]
fn counters_outlive_checkpoints_and_a_restart() {
    let directory = tempfile::tempdir().unwrap();
    for round in 1..=2 {
        let engine = Engine::open(directory.path().join("db"), small()).unwrap();
        let scope = engine.scope().with_durability(Durability::Relaxed);
        for number in 0..1000 {
            scope.write(|tx| tx.put(&key(number), vec![1; 4000]).and(add(tx, 1, 1))).unwrap();
        }
        assert_eq!(counted(&begin(&engine)), [(1, 1000 * round)]);
    }
}
