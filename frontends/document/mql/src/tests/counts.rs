//! The kept counts equal what a scan finds, and cost no scan.

use std::time::Duration;

use proptest::prelude::*;
use trefoil_engine::{check, counters, trace};

use super::{Database, numbered, run_in};
use crate::namespace::Namespace;

const KEPT: &str = "db.c.aggregate([{$collStats: {storageStats: {}}}, {$replaceWith: {n: '$storageStats.count', size: '$storageStats.size'}}, {$match: {n: {$gt: 0}}}])";
const SCANNED: &str = "db.c.aggregate([{$group: {_id: 0, n: {$sum: 1}, size: {$sum: {$bsonSize: '$$ROOT'}}}}, {$unset: '_id'}])";

fn statement() -> impl Strategy<Value = String> {
    let date = || (0..40).prop_map(|seconds| format!("new Date({})", seconds * 1000));
    let value = prop_oneof![
        date(),
        (date(), date()).prop_map(|(first, second)| format!("[{first}, {second}, 7, 7.0]")),
        (0..400_usize).prop_map(|length| format!("'{}'", "x".repeat(length))),
        Just("NumberLong(7)".to_owned()),
    ];
    let index = prop::sample::select(vec![
        "{a: 1}, {expireAfterSeconds: 5}",
        "{b: -1}, {expireAfterSeconds: 0, partialFilterExpression: {_id: {$gt: 3}}}",
        "{b: 'hashed'}, {expireAfterSeconds: 9}",
        "{a: -1}, {unique: true, sparse: true}",
        "{'$**': 1}",
    ]);
    prop_oneof![
        6 => (0..9, value.clone(), date()).prop_map(|(id, a, b)| format!("db.c.insertOne({{_id: {id}, a: {a}, b: {b}}})")),
        3 => (0..9, value).prop_map(|(id, a)| format!("db.c.updateMany({{_id: {{$gte: {id}}}}}, {{$set: {{a: {a}}}}})")),
        1 => (0..9).prop_map(|id| format!("db.c.deleteOne({{_id: {id}}})")),
        3 => index.prop_map(|index| format!("db.c.createIndex({index})")),
        1 => Just("db.c.dropIndexes()".to_owned()),
        1 => Just("db.c.aggregate([{$out: 'c'}])".to_owned()),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: proptest::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn counts_follow_every_write_and_expiry_whether_or_not_it_is_reclaimed(
        is_capped: bool,
        steps in prop::collection::vec((statement(), 0..3_u64, 0..8), 1..30),
    ) {
        let db = Database::new();
        db.run(if is_capped { "db.createCollection('c', {capped: true, size: 4096, max: 4})" } else { "db.createCollection('c')" });
        for (statement, seconds, dice) in steps {
            // One that is refused, as for a duplicate, must leave the counts right too.
            let _ = db.try_run(&statement);
            db.clock.advance(Duration::from_secs(seconds));
            if dice == 0 {
                db.engine.settle().unwrap();
            }
            prop_assert_eq!(db.show(KEPT), db.show(SCANNED), "after {}", statement);
        }
        let report = check::verify(&db.engine).unwrap();
        prop_assert!(report.is_sound(), "{:?}", report.findings);
    }
}

#[test]
fn counts_and_sizes_read_the_same_few_keys_at_ten_times_the_size() {
    let commands = ["count: 'c'", "collStats: 'c'", "dbStats: 1"];
    for size in [100, 1000] {
        let db = Database::new();
        db.run(&numbered(size, "a: '$n'"));
        db.run("db.c.createIndex({a: 1})");
        for command in commands {
            let (_, trace) =
                trace::record(false, || db.run(&format!("db.runCommand({{{command}}})")));
            let lines = trace.lines(&db.engine.scope().read().unwrap()).unwrap();
            assert!(
                matches!(&lines[..], [_, only] if only.contains("counters")),
                "{command}: {lines:?}"
            );
        }
        assert_eq!(db.show("db.c.estimatedDocumentCount()"), size.to_string());
    }
}

#[test]
fn transactions_that_insert_at_once_both_commit_and_each_counts_its_own() {
    let db = Database::new();
    db.run("db.c.insertOne({_id: 0})");
    let open = [1, 2].map(|id| {
        let tx = db.engine.begin(Default::default()).unwrap();
        let script = format!("db.c.insertOne({{_id: {id}}}); db.c.estimatedDocumentCount()");
        assert_eq!(run_in(&tx.scope(), &script).unwrap()[0].to_string(), "2");
        tx
    });
    open.iter().for_each(|tx| tx.commit().unwrap());
    assert_eq!(db.show("db.c.estimatedDocumentCount()"), "3");
}

#[test]
fn check_finds_a_wrong_count_and_mends_it() {
    let db = Database::new();
    db.run(&numbered(10, "a: '$n'"));
    let tx = db.engine.begin(Default::default()).unwrap();
    let id = Namespace::parse("test.c").unwrap().require(&tx).unwrap().id;
    counters::add(&tx, id, counters::read(&tx, id).unwrap()).and(tx.commit()).unwrap();
    assert_eq!(check::verify(&db.engine).unwrap().faults, 1);
    assert!(check::mend(&db.engine).unwrap().is_sound());
    assert_eq!(db.show(KEPT), db.show(SCANNED));
}
