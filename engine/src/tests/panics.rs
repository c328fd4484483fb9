//! A panic where other threads wait stops the writing, with an error, and hangs nobody.

use std::thread;

use super::*;
use crate::TransactionOptions;
use crate::testing::Call;

#[test]
fn a_panic_in_the_commit_leader_fails_every_writer_and_loses_nothing() {
    for fatal_call in [Call::Write, Call::Sync] {
        let disk = SimulatedDisk::new(0);
        let engine = open_on(&disk, Options::new().background_jobs(false)).unwrap();
        write(&engine, |tx| set(tx, 0, 0));
        let mut calls_left = 20;
        disk.watch(move |call, _| {
            calls_left -= i32::from(call == fatal_call);
            assert!(calls_left != 0 || call != fatal_call, "the planted panic");
        });
        let count_up = || {
            let add = |tx: &Transaction| set(tx, 0, read(tx, 0).unwrap() + 1);
            (0..).find_map(|added| engine.scope().write(add).err().map(|error| (added, error)))
        };
        let outcomes = thread::scope(|threads| {
            [(); 8].map(|()| threads.spawn(count_up)).map(|thread| thread.join().unwrap().unwrap())
        });
        for (_, error) in &outcomes {
            assert!(error.to_string().contains("panicked: the planted panic"), "{error}");
        }
        let acknowledged: i64 = outcomes.iter().map(|(added, _)| added).sum();
        assert_eq!(read(&begin(&engine), 0), Some(acknowledged));
        let claiming = engine.begin(TransactionOptions::new().claim_writes(true)).unwrap();
        assert!(matches!(set(&claiming, 0, 0), Err(Error::ReadOnly { .. })));
        assert!(engine.statistics().is_read_only && engine.close().is_err());
        assert!(read(&begin(&open_on(&disk, small()).unwrap()), 0) >= Some(acknowledged));
    }
}
