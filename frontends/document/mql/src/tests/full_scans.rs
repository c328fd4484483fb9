//! Scans of a file that several threads share.

use trefoil_engine::{Engine, Options, Request};

use super::switches::Switches;
use super::{Database, numbered, run_in};
use crate::{Value, front_end, layout, namespace::Namespace};

const SIZE: usize = 20_000;
const PLAIN: Switches = Switches {
    as_written: true,
    plain_scans: true,
    part_size: None,
    remote: false,
    planner_without: &[],
};

fn parts(engine: &Engine) -> usize {
    let tx = engine.scope().read().unwrap();
    let collection = Namespace::new(&"test".into(), "c").unwrap().find(&tx).unwrap().unwrap();
    tx.split_points(&layout::all_records(collection.id)).unwrap().len() + 1
}

#[test]
fn a_file_is_scanned_in_parts_with_the_same_answers() {
    let folder = tempfile::tempdir().unwrap();
    let options = || Options::new().background_jobs(false).front_end(front_end());
    let open = || Engine::open(folder.path().join("db"), options()).unwrap();
    let engine = open();
    run_in(
        &engine.scope(),
        &numbered(SIZE, "k: {$mod: ['$n', 7]}, xs: [{$divide: [1, {$add: ['$n', 1]}]}, 1e9]"),
    )
    .unwrap();
    engine.close().unwrap();
    drop(engine);
    let engine = open();
    assert!(parts(&engine) > 3, "{}", parts(&engine));

    // The transaction's own writes lie over every part.
    let tx = engine.begin(Default::default()).unwrap();
    let scope = tx.scope();
    run_in(&scope, "db.c.deleteMany({_id: {$in: [0, 9000, 19999]}}); db.c.insertOne({_id: 15000.5, k: 9, xs: [1]})").unwrap();
    for stages in [
        "{$unwind: '$xs'}, {$group: {_id: '$k', sum: {$sum: '$xs'}, first: {$first: '$n'}, last: {$last: '$n'}}}",
        "{$sort: {k: -1}}, {$limit: 5}",
    ] {
        let query = format!("db.c.aggregate([{stages}])");
        assert_eq!(
            run_in(&scope, &query).unwrap(),
            PLAIN.during(|| run_in(&scope, &query)).unwrap()
        );
    }
    let command = "{aggregate: 'c', pipeline: [{$match: {k: 3}}, {$count: 'n'}], cursor: {}}";
    let explained = run_in(&scope, &format!("db.runCommand({{explain: {command}}})")).unwrap();
    assert_eq!(explained[0].get("executionStats").get("totalDocsExamined"), Value::count(SIZE - 2));

    let stopped: Request = scope.request().within(std::time::Duration::ZERO);
    let failure = run_in(&scope.with_request(stopped), "db.c.aggregate([{$group: {_id: '$k'}}])")
        .unwrap_err();
    assert_eq!(failure.code(), 50);
}

#[test]
fn the_first_row_to_fail_gives_the_error_wherever_the_parts_are_cut() {
    let db = Database::new();
    db.run(&numbered(300, "x: {$cond: [{$lt: ['$n', 200]}, {}, '$n']}"));
    let late = "{$divide: [1, {$subtract: ['$n', 201]}]}";
    let query = format!(
        "db.c.aggregate([{{$group: {{_id: 0, a: {{$mergeObjects: '$x'}}, b: {{$sum: {late}}}}}}}])"
    );
    for part_size in [None, Some(1), Some(7), Some(150)] {
        let failure = Switches { part_size, ..Switches::default() }
            .during(|| db.try_run(&query))
            .unwrap_err();
        assert!(failure.to_string().ends_with("found 200"), "{failure}");
    }
}

#[test]
fn groups_that_spill_meet_their_rows_in_order() {
    let (roomy, cramped) = (Database::new(), Database::with(Options::new().memory_budget(1 << 20)));
    for db in [&roomy, &cramped] {
        db.run(&numbered(
            6000,
            "k: {$mod: [{$multiply: ['$n', 7919]}, 3000]}, x: {$divide: [1, {$add: ['$n', 1]}]}",
        ));
    }
    for outputs in
        ["sum: {$sum: '$x'}, mean: {$avg: '$x'}", "first: {$first: '$n'}, all: {$push: '$x'}"]
    {
        let query = format!(
            "db.c.aggregate([{{$group: {{_id: {{k: '$k'}}, {outputs}}}}}, {{$sort: {{_id: 1}}}}])"
        );
        let in_parts = Switches { part_size: Some(500), ..Switches::default() };
        assert_eq!(in_parts.during(|| cramped.run(&query)), PLAIN.during(|| roomy.run(&query)));
    }
}

#[test]
fn a_large_document_is_grouped_like_a_small_one() {
    let db = Database::new();
    db.run(&numbered(2, "xs: {$range: [0, {$add: [3, {$multiply: ['$n', 20000]}]}]}"));
    let query = "db.c.aggregate([{$unwind: '$xs'}, {$group: {_id: '$n', sum: {$sum: '$xs'}}}])";
    let sums: Vec<_> = db.run(query).iter().map(|row| row.get("sum")).collect();
    assert_eq!(sums, [Value::Int(3), Value::Int(20_002 * 20_003 / 2)]);
}
