//! Each classic anomaly, shown as prevented or allowed at each level.

use std::time::Duration;

use super::*;
use crate::Isolation::{self, Serializable, Snapshot};
use crate::TransactionOptions;

/// Starts two transactions on a database in which keys 1 and 2 hold 10 and 20.
fn at(levels: &[Isolation], test: impl Fn(&Engine, Transaction, Transaction)) {
    for &level in levels {
        on_each_backend(small, |engine| {
            write(&engine, |tx| set(tx, 1, 10).and(set(tx, 2, 20)));
            let start = || engine.begin(TransactionOptions::new().isolation(level)).unwrap();
            test(&engine, start(), start());
        });
    }
}

const BOTH: &[Isolation] = &[Snapshot, Serializable];

fn conflicts(outcome: Result<()>) -> bool {
    matches!(outcome, Err(Error::Conflict))
}

#[test]
fn dirty_writes_are_prevented() {
    at(BOTH, |engine, a, b| {
        set(&a, 1, 11)
            .and(set(&b, 1, 12))
            .and(set(&b, 2, 22))
            .and(set(&a, 2, 21))
            .and(a.commit())
            .unwrap();
        assert!(conflicts(b.commit()));
        assert_eq!((read(&begin(engine), 1), read(&begin(engine), 2)), (Some(11), Some(21)));
    });
}

#[test]
fn dirty_reads_are_prevented() {
    at(BOTH, |engine, a, b| {
        set(&a, 1, 11).unwrap();
        assert_eq!(read(&b, 1), Some(10));
        a.rollback();
        assert_eq!(read(&begin(engine), 1), Some(10));
    });
}

#[test]
fn fuzzy_reads_and_read_skew_are_prevented() {
    at(BOTH, |_, a, b| {
        assert_eq!(read(&a, 1), Some(10));
        set(&b, 1, 15).and(set(&b, 2, 15)).and(b.commit()).unwrap();
        assert_eq!((read(&a, 1), read(&a, 2)), (Some(10), Some(20)));
        a.commit().unwrap();
    });
}

#[test]
fn phantom_reads_are_prevented() {
    at(BOTH, |_, a, b| {
        set(&b, 3, 30).and(b.commit()).unwrap();
        assert_eq!(count(&a, &all_keys()), 2);
    });
}

#[test]
fn lost_updates_are_prevented() {
    at(BOTH, |_, a, b| {
        set(&a, 1, read(&a, 1).unwrap() + 1)
            .and(set(&b, 1, read(&b, 1).unwrap() + 1))
            .and(a.commit())
            .unwrap();
        assert!(conflicts(b.commit()));
    });
}

fn write_skew(a: &Transaction, b: &Transaction) -> Result<()> {
    set(a, 1, read(a, 2).unwrap()).and(set(b, 2, read(b, 1).unwrap())).and(a.commit()).unwrap();
    b.commit()
}

#[test]
fn write_skew_is_allowed_by_snapshot_isolation_and_prevented_by_serializable() {
    at(&[Snapshot], |_, a, b| write_skew(&a, &b).unwrap());
    at(&[Serializable], |_, a, b| assert!(conflicts(write_skew(&a, &b))));
}

fn skew_on_a_range(a: &Transaction, b: &Transaction) -> Result<()> {
    set(a, 3, count(a, &all_keys()) as i64)
        .and(set(b, 4, count(b, &all_keys()) as i64))
        .and(a.commit())
        .unwrap();
    b.commit()
}

#[test]
fn skew_on_a_range_is_allowed_by_snapshot_isolation_and_prevented_by_serializable() {
    at(&[Snapshot], |_, a, b| skew_on_a_range(&a, &b).unwrap());
    at(&[Serializable], |_, a, b| assert!(conflicts(skew_on_a_range(&a, &b))));
}

/// A reader sees a deposit but not a withdrawal that was decided without it.
fn read_only_anomaly(
    engine: &Engine,
    withdrawal: &Transaction,
    deposit: &Transaction,
) -> Result<()> {
    let total = read(withdrawal, 1).unwrap() + read(withdrawal, 2).unwrap();
    set(deposit, 2, 25).and(deposit.commit()).unwrap();
    assert_eq!((read(&begin(engine), 1), read(&begin(engine), 2)), (Some(10), Some(25)));
    set(withdrawal, 1, -total).and(withdrawal.commit())
}

#[test]
fn the_read_only_anomaly_is_allowed_by_snapshot_isolation_and_prevented_by_serializable() {
    at(&[Snapshot], |engine, a, b| read_only_anomaly(engine, &a, &b).unwrap());
    at(&[Serializable], |engine, a, b| assert!(conflicts(read_only_anomaly(engine, &a, &b))));
}

#[test]
fn a_lock_conflicts_like_a_write_and_changes_nothing() {
    at(&[Snapshot], |engine, a, b| {
        a.lock(&key(1)).and(a.commit()).unwrap();
        assert!(conflicts(set(&b, 1, 11).and(b.commit())));
        assert_eq!(read(&begin(engine), 1), Some(10));
    });
}

#[test]
fn guards_conflict_with_writes_but_not_with_each_other() {
    at(&[Snapshot], |engine, a, b| {
        let late = begin(engine);
        [&a, &b, &late].iter().for_each(|tx| tx.guard(&key(1)));
        set(&a, 3, 0).and(a.commit()).and(set(&b, 4, 0)).and(b.commit()).unwrap();
        write(engine, |tx| set(tx, 1, 11));
        assert!(conflicts(set(&late, 5, 0).and(late.commit())));
    });
}

#[test]
fn a_claim_fails_the_second_writer_at_its_write() {
    on_each_backend(small, |engine| {
        let start = || engine.begin(TransactionOptions::new().claim_writes(true)).unwrap();
        let (a, b) = (start(), start());
        set(&a, 1, 1).unwrap();
        assert!(conflicts(set(&b, 1, 2)));
        a.rollback();
        set(&b, 1, 2).and(b.commit()).unwrap();
    });
}

#[test]
fn a_statement_waits_for_a_claim_until_either_runs_out_of_time() {
    on_each_backend(small, |engine| {
        let claiming = |limit| {
            engine.begin(TransactionOptions::new().claim_writes(true).time_limit(limit)).unwrap()
        };
        let patient = claiming(Duration::from_secs(600));
        set(&patient, 1, 1).unwrap();
        let hasty =
            engine.scope().with_options(|options| options.time_limit(Duration::from_millis(20)));
        assert!(matches!(hasty.write(|tx| set(tx, 1, 2)), Err(Error::TimedOut)));

        let abandoned = claiming(Duration::from_secs(2));
        set(&abandoned, 2, 1).unwrap();
        write(&engine, |tx| set(tx, 2, 2));
        assert!(matches!(abandoned.commit(), Err(Error::TimedOut)));
    });
}

#[test]
fn a_transaction_conflicts_only_over_what_it_touched_however_much_others_write() {
    let engine = Engine::in_memory(small()).unwrap();
    let [bystander, guard, rival] = [(); 3].map(|()| begin(&engine));
    for batch in 0..60 {
        write(&engine, |tx| (0..1000).try_for_each(|n| set(tx, 2 * (batch * 1000 + n), 0)));
    }
    set(&bystander, 5001, 1).and(bystander.commit()).unwrap();
    guard.guard_range(&KeyRange::object(ObjectId(1001)));
    set(&guard, 5003, 1).and(guard.commit()).unwrap();
    assert!(conflicts(set(&rival, 5002, 1).and(rival.commit())));
}

#[test]
fn a_snapshot_older_than_the_conflict_history_cannot_overwrite_unseen() {
    at(&[Snapshot], |engine, old, _| {
        write(engine, |tx| set(tx, 1, 11));
        for batch in 1..6 {
            write(engine, |tx| {
                (0..1000)
                    .try_for_each(|n| tx.lock(&[&key(batch * 1000 + n)[..], &[0; 1500]].concat()))
            });
        }
        assert!(conflicts(set(&old, 1, 12).and(old.commit())));
    });
}
