//! A query's time, cancellation and memory are its request's.

use std::sync::Arc;

use trefoil_engine::request::Listing;
use trefoil_engine::{ErrorKind, Options};

use super::{Database, numbered, run_in};
use crate::{Cursor, Doc, Reply, Request, Text, Value, doc, execute};

const MIB: usize = 1 << 20;

/// One request may have 2 MiB, and all of them together 3.
fn cramped() -> Database {
    Database::with(Options::new().memory_budget(8 << 20))
}

fn reserved_bytes(db: &Database) -> usize {
    db.engine.statistics().reserved_memory_bytes as usize
}

fn open(db: &Database, stage: Doc) -> Cursor {
    let command =
        doc! { "aggregate": "c", "pipeline": vec![Value::Doc(stage)], "cursor": Doc::new() };
    let (scope, database) = (&db.engine.scope(), &Text::from_static("test"));
    match execute(Request { scope, database, command: &command, receipt: None }).unwrap() {
        Reply::Cursor(cursor) => cursor,
        Reply::Doc(reply) => panic!("{reply}"),
    }
}

#[test]
fn stopping_the_request_stops_reads_writes_and_validators() {
    let db = Database::new();
    db.run(&numbered(300, "k: 1"));
    let slow = "{$map: {input: {$range: [0, '$n']}, in: {$map: {input: [], in: 1}}}}";
    db.run(&format!("db.createCollection('checked', {{validator: {{$expr: {slow}}}}})"));
    let scope = db.engine.scope();
    let request = scope.request().until(|| false);
    let _listed = db.engine.list_request(&request, Listing { origin: "test", text: Arc::new("") });
    db.engine.live_requests()[0].stop();
    let stopped = scope.with_request(request);
    for statement in [
        "db.c.find({k: 2})",
        "db.c.find({k: 2}).explain('executionStats')",
        "db.c.updateMany({}, {$inc: {k: 1}})",
        "db.checked.insertOne({n: 300})",
    ] {
        let error = run_in(&stopped, statement).unwrap_err();
        assert_eq!(error.cause().map(|it| it.kind()), Some(ErrorKind::Cancelled), "{statement}");
    }
}

#[test]
fn idle_cursors_of_sorts_and_groups_leave_the_pool_to_others() {
    let db = cramped();
    db.run(&numbered(1000, &format!("text: '{}'", "x".repeat(1000))));
    let group = doc! { "$group": doc! { "_id": "$n", "text": doc! { "$first": "$text" } } };
    let buckets = doc! { "groupBy": "$n", "buckets": 1000, "output": doc! { "text": doc! { "$first": "$text" } } };
    for stage in [doc! { "$sort": doc! { "n": -1 } }, group, doc! { "$bucketAuto": buckets }] {
        let mut cursors = [(); 4].map(|()| open(&db, stage.clone()));
        cursors.iter_mut().for_each(|cursor| drop(cursor.rows.next().unwrap().unwrap()));
        assert!(reserved_bytes(&db) < MIB / 4, "{stage}");
        assert!(cursors.into_iter().all(|it| it.rows.map(Result::unwrap).count() == 999));
    }
}

#[test]
fn what_cannot_spill_is_refused_past_its_share() {
    let db = cramped();
    db.run(&numbered(3000, &format!("k: 0, text: '{}'", "x".repeat(1000))));
    let graph = "from: 'c', startWith: 0, connectFromField: 'k', connectToField: 'k', as: 'all'";
    for stage in [
        "{$group: {_id: null, all: {$push: '$text'}}}".to_owned(),
        "{$bucketAuto: {groupBy: '$k', buckets: 1, output: {all: {$push: '$text'}}}}".to_owned(),
        "{$lookup: {from: 'c', localField: 'k', foreignField: 'k', as: 'all'}}".to_owned(),
        format!("{{$graphLookup: {{{graph}}}}}"),
        "{$setWindowFields: {output: {all: {$sum: 1}}}}".to_owned(),
        "{$facet: {a: [{$limit: 1500}], b: [{$limit: 1500}]}}".to_owned(),
    ] {
        let query = format!("db.c.aggregate([{stage}, {{$project: {{n: {{$type: '$all'}}}}}}])");
        let error = db.try_run(&query).unwrap_err();
        assert_eq!(error.code(), 146, "{stage}: {error}");
        assert_eq!(reserved_bytes(&db), 0);
    }
}

#[test]
fn an_expression_is_limited_by_what_it_holds_at_once() {
    let db = cramped();
    db.run(&format!("db.c.insertOne({{n: 30000, text: '{}'}})", "a,".repeat(50_000)));
    let project =
        |fields: &str| db.try_run(&format!("db.c.aggregate([{{$project: {{{fields}}}}}])"));
    let half = "{$range: [0, '$n']}";
    for fields in [
        "a: {$size: {$range: [0, 60000]}}".to_owned(),
        "a: {$size: {$split: ['$text', ',']}}".to_owned(),
        "a: {$size: {$regexFindAll: {input: '$text', regex: 'a'}}}".to_owned(),
        format!("a: {{$size: {{$setUnion: [{half}]}}}}"),
        format!("a: {{$size: [[{half}, {half}]]}}"),
        format!("a: {{$size: {{$map: {{input: [1, 2], in: {half}}}}}}}"),
        format!("a: {half}, b: {half}"),
    ] {
        assert_eq!(project(&fields).unwrap_err().code(), 146, "{fields}");
    }
    let grow = "{$concatArrays: ['$$value', ['$$this']]}";
    for fields in [
        format!("a: {{$size: {half}}}, b: {{$size: {half}}}"),
        format!("a: {{$map: {{input: [1, 2, 3], in: {{$size: {half}}}}}}}"),
        format!("a: {{$filter: {{input: [1, 2, 3], cond: {half}}}}}"),
        format!("a: {{$reduce: {{input: {{$range: [0, 1000]}}, initialValue: [], in: {grow}}}}}"),
    ] {
        project(&fields).unwrap_or_else(|error| panic!("{fields}: {error}"));
    }
}

#[test]
fn distinct_is_refused_past_its_share_and_counts_each_value_once() {
    let db = cramped();
    db.run(&numbered(
        3000,
        &format!("same: '{0}', own: {{n: '$n', text: '{0}'}}", "x".repeat(1000)),
    ));
    assert_eq!(db.run("db.c.distinct('same')").len(), 1);
    assert_eq!(db.try_run("db.c.distinct('own')").unwrap_err().code(), 146);
    assert_eq!(reserved_bytes(&db), 0);
}

#[test]
fn a_scan_that_meets_documents_twice_gives_each_once_within_its_share() {
    const COUNT: usize = 9000;
    let db = cramped();
    let long_id = format!("{{$concat: ['{}', {{$toString: '$n'}}]}}", "x".repeat(400));
    db.run(&format!(
        "db.c.createIndex({{tags: 1}}); db.c.createIndex({{n: 1}})
         db.aggregate([{{$documents: [{{n: {{$range: [0, {COUNT}]}}}}]}}, {{$unwind: '$n'}},
                       {{$set: {{_id: {long_id}, tags: [1, 2]}}}}, {{$merge: 'c'}}])"
    ));
    let in_two_indexes: Value =
        [doc! { "tags": 2 }, doc! { "n": doc! { "$gte": 0 } }].into_iter().collect();
    for filter in [doc! { "tags": doc! { "$gte": 1 } }, doc! { "$or": in_two_indexes }] {
        let (mut found, mut peak_bytes) = (Vec::new(), 0);
        for row in open(&db, doc! { "$match": filter.clone() }).rows {
            found.push(row.unwrap().doc.get("n").as_whole().unwrap());
            peak_bytes = peak_bytes.max(reserved_bytes(&db));
        }
        found.sort_unstable();
        assert!(found.into_iter().eq(0..COUNT as i64), "{filter}");
        // The keys alone are 3.5 MiB.
        assert!((MIB / 2..2 * MIB).contains(&peak_bytes), "{filter}: {peak_bytes}");
    }
}
