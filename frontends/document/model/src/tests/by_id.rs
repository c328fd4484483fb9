use std::time::Duration;

use trefoil_engine::Scope;
use trefoil_mql::{Text, Value};

use super::{Database, run_in};
use crate::find_by_id;

fn with_documents() -> Database {
    let db = Database::new();
    db.run(
        "db.createCollection('c', {collation: {locale: 'en', strength: 2}})
         db.c.insertMany([{_id: 1}, {_id: 2.5}, {_id: NumberDecimal('3.00')}, {_id: 'Ab'}])
         db.c.insertMany([{_id: new Date(5)}, {_id: 4, at: new Date()}])
         db.c.createIndex({at: 1}, {expireAfterSeconds: 60})",
    );
    db
}

fn short_cut(scope: &Scope, collection: &'static str, filter: &str) -> Option<Vec<Value>> {
    let parse = format!("db.aggregate([{{$documents: [{{$literal: {filter}}}]}}])");
    let parsed = run_in(scope, &parse).unwrap();
    let (database, filter) = (Text::from_static("test"), parsed[0].as_doc().unwrap());
    let found = find_by_id(scope, &database, Text::from_static(collection), filter).unwrap();
    found.map(|found| found.into_iter().map(Value::Doc).collect())
}

/// Whether there is a document with this `_id`, once the short cut has agreed with `find`.
#[track_caller]
fn has(scope: &Scope, id: &str) -> bool {
    let expected = run_in(scope, &format!("db.c.find({{_id: {id}}})")).unwrap();
    let is_there = !expected.is_empty();
    assert_eq!(short_cut(scope, "c", &format!("{{_id: {id}}}")), Some(expected), "{id}");
    is_there
}

#[test]
fn the_short_cut_compares_ids_by_value_and_collation() {
    let db = with_documents();
    for id in ["NumberInt(1)", "NumberLong(1)", "NumberLong(3)", "'aB'", "new Date(5)"] {
        assert!(has(&db.engine.scope(), id), "{id}");
    }
    for id in ["NumberInt(2)", "NumberLong(5)", "'1'", "''", "new Date(1)"] {
        assert!(!has(&db.engine.scope(), id), "{id}");
    }
    assert_eq!(short_cut(&db.engine.scope(), "absent", "{_id: 'a'}"), Some(Vec::new()));
}

#[test]
fn the_short_cut_hides_an_expired_document_at_once() {
    let db = with_documents();
    db.clock.advance(Duration::from_secs(59));
    assert!(has(&db.engine.scope(), "NumberInt(4)"));
    db.clock.advance(Duration::from_secs(1));
    assert!(!has(&db.engine.scope(), "NumberInt(4)"));
}

#[test]
fn the_short_cut_sees_its_snapshot_and_its_own_writes() {
    let db = with_documents();
    let tx = db.engine.begin(trefoil_engine::TransactionOptions::new()).unwrap();
    let (inside, outside) = (tx.scope(), db.engine.scope());
    run_in(&inside, "db.c.insertOne({_id: 'own'})").unwrap();
    db.run("db.c.deleteOne({_id: 'Ab'})");
    assert!(has(&inside, "'own'") && has(&inside, "'Ab'"));
    assert!(!has(&outside, "'own'") && !has(&outside, "'Ab'"));
}

#[test]
fn the_short_cut_leaves_all_else_to_the_command() {
    let db = with_documents();
    db.run(
        "db.createCollection('capped', {capped: true, size: 4096})
         db.createView('view', 'c', [])",
    );
    let scope = db.engine.scope();
    for collection in ["capped", "view"] {
        assert_eq!(short_cut(&scope, collection, "{_id: 'Ab'}"), None, "{collection}");
    }
    for filter in ["{}", "{n: 'Ab'}", "{_id: 'Ab', n: 1}", "{_id: /A/}", "{_id: {$gt: 1}}"] {
        assert_eq!(short_cut(&scope, "c", filter), None, "{filter}");
    }
}
