//! What each plan reads, at one size of the collection and at ten times that.

use std::sync::LazyLock;
use std::time::Duration;

use super::{Database, numbered};
use crate::Value;

const SIZES: [u64; 2] = [400, 4000];

/// Orders of 10 shops. All are ready, and only the newest three are urgent.
fn orders(size: u64) -> Database {
    let db = Database::new();
    let fields = format!(
        "day: {{$toDate: {{$toLong: '$n'}}}}, shop: {{$toLong: {{$mod: ['$n', 10]}}}}, status: 'ready',
         urgent: {{$gte: ['$n', {}]}}, name: {{$concat: ['a.', {{$toString: '$n'}}]}},
         tags: [{{$mod: ['$n', 4]}}, 'all'], items: [{{sku: 1, count: '$n'}}, {{sku: 2, count: 0}}], unindexed: '$n'",
        size - 3
    );
    db.run(&numbered(size as usize, &fields));
    db.run(
        "db.c.createIndexes([{n: 1}, {status: 1}, {urgent: 1}, {shop: 1, day: 1}, {tags: 1, day: 1},
                             {'items.sku': 1, 'items.count': 1}])
         db.c.createIndex({name: 1}, {unique: true})",
    );
    db
}

/// The stages of a plan from the last to the first, or to a union.
pub(super) fn stages(report: &Value) -> String {
    let first = report.get("queryPlanner").get("winningPlan");
    let all = std::iter::successors(Some(first), |stage| stage.get("inputStage").present());
    all.map(|stage| stage.get("stage").as_str().unwrap().to_owned()).collect::<Vec<_>>().join(" ")
}

/// The stages, the keys examined and the documents examined.
fn work(db: &Database, query: &str) -> (String, u64, u64) {
    let report = &db.run(&format!("db.{query}.explain('executionStats')"))[0];
    let count = |name| report.get("executionStats").get(name).as_integer().unwrap() as u64;
    (stages(report), count("totalKeysExamined"), count("totalDocsExamined"))
}

fn assert_work(cases: impl Fn(u64) -> Vec<(&'static str, &'static str, u64, u64)>) {
    static SHARED: LazyLock<[Database; 2]> = LazyLock::new(|| SIZES.map(orders));
    let mut wrong = Vec::new();
    for (size, db) in SIZES.into_iter().zip(&*SHARED) {
        for (query, stages, keys, documents) in cases(size) {
            let found = work(db, query);
            if found != (stages.to_owned(), keys, documents) {
                wrong.push(format!(
                    "{size}: {query}: {found:?}, not {:?}",
                    (stages, keys, documents)
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_count_or_a_covered_query_reads_no_document() {
    assert_work(|size| {
        let shop = size / 10;
        vec![
            ("c.count({shop: 3})", "COUNT COUNT_SCAN", shop, 0),
            (
                "c.count({shop: {$in: [3, 4]}, day: {$lt: new Date(100)}})",
                "COUNT COUNT_SCAN",
                20,
                0,
            ),
            ("c.count({shop: {$ne: 3}})", "COUNT COUNT_SCAN", 9 * shop, 0),
            ("c.count({_id: {$gte: 10, $lt: 60}})", "COUNT COUNT_SCAN", 50, 0),
            (
                "c.count({status: 'ready'}, {skip: 5, limit: 10})",
                "COUNT LIMIT SKIP COUNT_SCAN",
                15,
                0,
            ),
            (r"c.count({name: /^a\.39$/})", "COUNT IXSCAN", if size > 400 { 111 } else { 11 }, 0),
            (r"c.count({name: /^a\./})", "COUNT COUNT_SCAN", size, 0),
            ("c.count({tags: 1})", "COUNT COUNT_SCAN", size / 4, 0),
            ("c.count({tags: {$in: [1, 'all']}})", "COUNT IXSCAN", size + size / 4, 0),
            ("c.count({n: {$exists: false}})", "COUNT IXSCAN", 0, 0),
            ("c.count({n: {$type: 'string'}})", "COUNT IXSCAN", 0, 0),
            (
                "c.aggregate([{$match: {}}, {$group: {_id: 1, n: {$sum: 1}}}])",
                "RECORD_STORE_FAST_COUNT",
                0,
                0,
            ),
            ("c.find({shop: 3}, {_id: 0, shop: 1, day: 1})", "PROJECTION_COVERED IXSCAN", shop, 0),
            ("c.find({name: 'a.7'}, {name: 1})", "PROJECTION_COVERED IXSCAN", 1, 0),
            (
                "c.aggregate([{$match: {shop: {$lt: 2}}}, {$group: {_id: '$shop', last: {$max: '$day'}}}])",
                "GROUP PROJECTION_COVERED IXSCAN",
                2 * shop,
                0,
            ),
        ]
    });
}

#[test]
fn distinct_values_cost_the_same_at_any_size() {
    // The 16 entries after a value's first are looked at before a seek.
    assert_work(|_| {
        vec![
            ("c.distinct('shop')", "PROJECTION_COVERED DISTINCT_SCAN", 170, 0),
            ("c.distinct('shop', {shop: {$gt: 6}})", "PROJECTION_COVERED DISTINCT_SCAN", 51, 0),
            ("c.distinct('tags')", "FETCH DISTINCT_SCAN", 89, 5),
            (
                "c.aggregate([{$group: {_id: '$status'}}])",
                "GROUP PROJECTION_COVERED DISTINCT_SCAN",
                17,
                0,
            ),
            (
                "c.aggregate([{$sort: {shop: 1, day: 1}}, {$group: {_id: '$shop', day: {$last: '$day'}}}])",
                "GROUP PROJECTION_COVERED DISTINCT_SCAN",
                170,
                0,
            ),
            (
                "c.aggregate([{$sort: {day: -1}}, {$group: {_id: '$shop', newest: {$first: '$$ROOT'}}}])",
                "GROUP FETCH DISTINCT_SCAN",
                170,
                10,
            ),
        ]
    });
}

#[test]
fn a_page_in_order_reads_little_more_than_its_rows() {
    assert_work(|size| {
        vec![
            ("c.find({status: 'ready'}).sort({_id: -1}).limit(1)", "LIMIT FETCH IXSCAN", 1, 1),
            (
                "c.find({status: 'ready', _id: {$gt: 99}}).sort({_id: 1}).limit(3)",
                "LIMIT FETCH IXSCAN",
                3,
                3,
            ),
            ("c.find({status: 'ready'}).sort({n: 1}).limit(1)", "LIMIT FETCH IXSCAN", 2, 1),
            (
                "c.find({shop: {$in: [1, 2, 3]}}).sort({day: -1}).limit(2)",
                "LIMIT FETCH SORT_MERGE",
                4,
                2,
            ),
            (
                "c.find({$or: [{shop: 1}, {shop: 2}]}).sort({day: 1}).limit(1)",
                "LIMIT FETCH SORT_MERGE",
                2,
                1,
            ),
            (
                "c.find({$or: [{shop: 1}, {tags: 1}]}).sort({day: 1}).limit(2)",
                "LIMIT FETCH SORT_MERGE",
                4,
                2,
            ),
            (
                "c.find({$or: [{n: {$gt: 50}}, {n: 50, _id: {$gt: 50}}]}).sort({n: 1, _id: 1}).limit(2)",
                "LIMIT FETCH SORT_MERGE",
                2,
                2,
            ),
            ("c.find().sort({n: 1}).skip(300).limit(2)", "LIMIT FETCH SKIP IXSCAN", 302, 2),
            (
                "c.find({shop: {$gte: 8}}).sort({day: -1}).skip(5).limit(2)",
                "LIMIT FETCH SKIP SORT IXSCAN",
                size / 5,
                2,
            ),
            (
                "runCommand({findAndModify: 'c', query: {status: 'ready'}, sort: {n: 1}, remove: true})",
                "LIMIT FETCH IXSCAN",
                2,
                1,
            ),
            // The sorted index has the matches at its far end, and loses the race.
            ("c.find({urgent: true}).sort({n: 1}).limit(1)", "LIMIT SORT FETCH IXSCAN", 8, 5),
            ("c.find({urgent: true, status: 'ready'}).limit(1)", "LIMIT FETCH IXSCAN", 2, 2),
        ]
    });
}

#[test]
fn keys_are_tested_before_their_documents_are_read() {
    assert_work(|size| {
        vec![
            ("c.find({n: {$lt: 100, $mod: [50, 0]}})", "FETCH IXSCAN", 100, 2),
            ("c.find({name: /399$/})", "FETCH IXSCAN", size, size / 1000 + u64::from(size < 1000)),
            ("c.find({shop: {$gte: 0}, day: new Date(5)})", "FETCH IXSCAN", 176, 1),
            ("c.find({items: {$elemMatch: {sku: 1, count: {$lt: 3}}}})", "FETCH IXSCAN", 3, 3),
            ("c.find({status: 'ready', $or: [{n: 1}, {name: 'a.2'}]})", "FETCH OR", 7, 2),
        ]
    });
}

#[test]
fn an_index_that_only_gives_the_order_loses_to_a_scan_if_it_finds_nothing() {
    let db = Database::new();
    db.run(&numbered(4000, "unindexed: '$n'"));
    db.run("db.c.createIndex({n: 1})");
    let (stages, keys, documents) = work(&db, "c.find({unindexed: -1}).sort({n: 1}).limit(1)");
    assert_eq!(stages, "LIMIT SORT COLLSCAN");
    assert!(keys < 1500 && documents < 2 * 4000 + 1500, "{keys} {documents}");
    let early = work(&db, "c.find({unindexed: 9}).sort({n: 1}).limit(1)");
    assert_eq!(early, ("LIMIT FETCH IXSCAN".to_owned(), 10, 10));
}

#[test]
fn a_few_expired_documents_are_all_that_an_index_only_plan_reads() {
    for size in SIZES {
        let db = Database::new();
        db.run(&numbered(size as usize, "day: {$toDate: {$toLong: '$n'}}, status: 'ready'"));
        db.run(
            "db.c.createIndex({status: 1}); db.c.createIndex({day: -1}, {expireAfterSeconds: 1})",
        );
        assert_eq!(
            work(&db, "c.count({status: 'ready'})"),
            ("COUNT COUNT_SCAN".to_owned(), size, 0)
        );
        db.clock.advance(Duration::from_millis(1002));
        assert_eq!(db.show("db.c.count({status: 'ready'})"), (size - 3).to_string());
        assert_eq!(work(&db, "c.count({status: 'ready'})").2, 3);
    }
}
