//! What rewritten pipelines examine, which must not grow with the collection.

use super::switches::Switches;
use super::{Database, numbered};
use crate::Value;

/// `size` documents in `c`, four for each `k`, and as many in `d`.
fn shop(size: usize) -> Database {
    let db = Database::new();
    let fields = "k: {$toInt: {$divide: ['$n', 4]}}, at: {city: '$n'}, tags: ['x', 'y']";
    db.run(&numbered(size, fields));
    db.run("db.c.aggregate([{$out: 'd'}]); db.d.createIndex({k: 1})");
    db.run("db.c.createIndex({k: 1}); db.c.createIndex({'at.city': 1})");
    db.run(&format!("db.createView('v', 'c', [{{$project: {{key: '$k', n: 1}}}}, {LOOKUP}])"));
    db.run("db.createView('renamed', 'd', [{$project: {key: '$k'}}])");
    db
}

const LOOKUP: &str = "{$lookup: {from: 'd', localField: 'n', foreignField: '_id', as: 'j'}}";

/// The rows, the keys and the documents examined, and the stages from first to last.
fn explained(db: &Database, source: &str, stages: &str) -> ([i64; 3], String) {
    let command = format!("{{aggregate: '{source}', pipeline: [{stages}], cursor: {{}}}}");
    let stats = db.run(&format!("db.runCommand({{explain: {command}}})"))[0].get("executionStats");
    let counts = ["nReturned", "totalKeysExamined", "totalDocsExamined"];
    let plan = std::iter::successors(Some(stats.get("executionStages")), |it| {
        it.get("inputStage").present()
    });
    let mut names: Vec<_> = plan.map(|it| it.get("stage").as_str().unwrap().to_owned()).collect();
    names.reverse();
    (counts.map(|name| stats.get(name).as_whole().unwrap()), names.join(" "))
}

#[test]
fn a_pipeline_examines_only_what_its_filter_or_limit_selects() {
    let cases = [
        ("c", "{$project: {key: '$k', n: 1}}, {$match: {key: 3, n: {$ne: 13}}}", [3, 4, 4]),
        ("c", "{$set: {x: {$add: ['$n', 1]}}}, {$match: {x: 14, k: 3}}", [1, 4, 4]),
        ("c", "{$unset: 'n'}, {$sort: {tags: 1}}, {$match: {$expr: {$eq: ['$k', 3]}}}", [4, 4, 4]),
        ("c", "{$project: {city: '$at.city'}}, {$match: {city: {$in: [3, 5]}}}", [2, 2, 0]),
        ("c", "{$replaceRoot: {newRoot: '$at'}}, {$match: {city: 3}}", [1, 1, 1]),
        ("c", "{$unwind: '$tags'}, {$match: {k: 3, tags: 'x'}}", [4, 4, 4]),
        ("c", "{$redact: '$$DESCEND'}, {$match: {k: 3}}", [4, 4, 4]),
        ("c", "{$group: {_id: '$k', n: {$sum: '$n'}}}, {$match: {_id: 3, n: 54}}", [1, 4, 4]),
        ("c", "{$group: {_id: {key: '$k', n: '$n'}}}, {$match: {'_id.key': 3}}", [4, 4, 4]),
        ("c", "{$unionWith: 'd'}, {$match: {k: 3}}", [8, 8, 8]),
        ("v", "{$match: {key: 3}}", [4, 8, 8]),
        ("v", "{$match: {key: 3}}, {$group: {_id: null, n: {$sum: '$n'}}}", [1, 4, 4]),
        ("v", "{$sort: {key: -1}}, {$skip: 5}, {$limit: 2}", [2, 9, 4]),
        ("v", "{$unwind: '$j'}, {$match: {key: 3, 'j.tags': 'z'}}", [0, 8, 8]),
        (
            "c",
            &format!("{LOOKUP}, {{$unwind: '$j'}}, {{$sort: {{k: 1}}}}, {{$limit: 2}}"),
            [2, 4, 4],
        ),
        (
            "c",
            "{$match: {k: 3}}, {$lookup: {from: 'd', let: {n: '$n'}, as: 'j',
                pipeline: [{$project: {key: '$k'}}, {$match: {$expr: {$eq: ['$key', '$$n']}}}]}}",
            [4, 20, 20],
        ),
        (
            "c",
            "{$match: {k: 3}}, {$lookup: {from: 'renamed', localField: 'n', foreignField: 'key', as: 'j'}}",
            [4, 20, 4],
        ),
    ];
    for db in [shop(100), shop(1000)] {
        for (source, stages, counts) in &cases {
            assert_eq!(explained(&db, source, stages).0, *counts, "{stages}");
        }
    }
}

#[test]
fn explain_shows_the_stages_in_the_order_in_which_they_run() {
    let db = shop(20);
    for (stages, shown) in [
        ("{$match: {key: 3, 'j.n': 13}}", "IXSCAN FETCH PROJECTION_DEFAULT LOOKUP MATCH"),
        ("{$unwind: '$j'}, {$match: {'j.n': 13}}", "COLLSCAN PROJECTION_DEFAULT LOOKUP UNWIND"),
        (
            "{$sort: {n: 1}}, {$limit: 9}, {$limit: 3}",
            "COLLSCAN SORT LIMIT PROJECTION_DEFAULT LOOKUP",
        ),
        (
            "{$skip: 1}, {$project: {n: 1}}, {$skip: 2}",
            "COLLSCAN SKIP PROJECTION_DEFAULT PROJECTION_DEFAULT",
        ),
    ] {
        assert_eq!(explained(&db, "v", stages).1, shown, "{stages}");
    }
}

#[test]
fn a_condition_that_can_fail_never_meets_a_row_that_a_view_hides() {
    let db = Database::new();
    db.run(
        "db.c.insertMany([{x: 'secret', tags: [], open: false}, {x: '7', tags: [1], open: true}])",
    );
    db.run("db.c.createIndex({x: 1})");
    for (number, stages) in [
        "{$match: {open: true}}, {$project: {x: 1}}",
        "{$set: {shown: {$and: ['$open']}}}, {$match: {shown: true}}, {$sort: {x: 1}}",
        "{$unwind: '$tags'}",
        "{$redact: {$cond: ['$open', '$$KEEP', '$$PRUNE']}}",
        "{$group: {_id: '$x', open: {$max: '$open'}}}, {$match: {open: true}}, {$set: {x: '$_id'}}",
        "{$match: {open: true}}, {$unionWith: {coll: 'c', pipeline: [{$match: {x: '8'}}]}}",
    ]
    .into_iter()
    .enumerate()
    {
        db.run(&format!("db.createView('v{number}', 'c', [{stages}])"));
        let filter = "{x: {$gte: ''}, $expr: {$eq: [{$toInt: '$x'}, 7]}}";
        assert_eq!(db.show(&format!("db.v{number}.countDocuments({filter})")), "1", "{stages}");
    }
    db.run("db.createView('masked', 'c', [{$set: {x: 'hidden'}}, {$unset: 'open'}])");
    for filter in ["{x: 'secret'}", "{open: false}", "{$expr: {$eq: ['$$ROOT.x', 'secret']}}"] {
        assert_eq!(db.show(&format!("db.masked.countDocuments({filter})")), "0", "{filter}");
    }
}

#[test]
fn a_condition_that_can_fail_stays_behind_the_one_that_guards_it() {
    let db = Database::new();
    db.run("db.c.insertMany([{n: 0}, {n: 2}])");
    let stages =
        "{$set: {ok: {$ne: ['$n', 0]}}}, {$match: {ok: true, $expr: {$divide: [1, '$n']}}}";
    assert_eq!(db.run(&format!("db.c.aggregate([{stages}])")).len(), 1);
}

#[test]
fn no_rewrite_brings_a_text_search_to_the_head() {
    let db = shop(4);
    db.run("db.c.createIndex({tags: 'text'})");
    for first in ["{$set: {x: 1}}", "{$sort: {n: 1}}", LOOKUP] {
        let query = format!(
            "db.c.aggregate([{first}, {{$match: {{$text: {{$search: 'x'}}}}}}, {{$count: 'n'}}])"
        );
        assert_eq!(db.try_run(&query).unwrap_err().code(), 17313, "{first}");
    }
}

#[test]
fn a_random_condition_is_drawn_for_each_row_that_it_was_written_for() {
    let db = Database::new();
    db.run("db.c.insertOne({})");
    for condition in ["{$sampleRate: 0.5}", "{$expr: {$lt: [{$rand: {}}, 0.5]}}"] {
        let stages = format!(
            "{{$set: {{n: {{$range: [0, 200]}}}}}}, {{$unwind: '$n'}}, {{$match: {condition}}}"
        );
        assert!((1..200).contains(&db.run(&format!("db.c.aggregate([{stages}])")).len()));
    }
}

#[test]
fn a_random_subquery_is_run_for_each_row() {
    let db = shop(40);
    for stage in
        ["{$sample: {size: 1}}", "{$match: {$sampleRate: 0.5}}", "{$project: {x: {$rand: {}}}}"]
    {
        let stages = format!(
            "{{$lookup: {{from: 'd', pipeline: [{stage}], as: 'j'}}}}, {{$group: {{_id: '$j'}}}}"
        );
        assert!(db.run(&format!("db.c.aggregate([{stages}])")).len() > 1, "{stage}");
    }
}

#[test]
fn a_lookup_that_is_unwound_may_find_more_than_memory_holds() {
    let db = Database::with(trefoil_engine::Options::new().memory_budget(1 << 20));
    db.run(&numbered(3000, &format!("k: 1, text: '{}'", "x".repeat(500))));
    let lookup = "{$limit: 1}, {$lookup: {from: 'c', localField: 'k', foreignField: 'k', as: 'j'}}";
    assert!(db.try_run(&format!("db.c.aggregate([{lookup}])")).is_err());
    let count = db.run(&format!("db.c.aggregate([{lookup}, {{$unwind: '$j'}}, {{$count: 'n'}}])"));
    assert_eq!(count[0].get("n"), Value::Int(3000));
}

#[test]
fn on_a_shared_store_a_batch_of_rows_is_joined_by_one_query() {
    let db = shop(400);
    let stages =
        "{$set: {one: 7}}, {$lookup: {from: 'd', localField: 'one', foreignField: '_id', as: 'j'}}";
    assert_eq!(explained(&db, "c", stages).0, [400, 400, 800]);
    // The first row alone, and then batches of 16 and 256 rows, and the rest.
    let remote = Switches { remote: true, ..Switches::default() };
    assert_eq!(remote.during(|| explained(&db, "c", stages)).0, [400, 4, 404]);
}
