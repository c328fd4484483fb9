use std::time::Duration;

use trefoil_engine::Scope;

use super::{Database, run_in};
use crate::{CollectionRef, Query, Text, Value, code, doc};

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

fn collection<'a>(scope: &'a Scope, name: &str) -> CollectionRef<'a> {
    CollectionRef::new(scope, &Text::from_static("test"), name).unwrap()
}

/// Whether anything matches, once the typed calls have agreed with a scan of the whole collection.
#[track_caller]
fn finds(scope: &Scope, name: &str, filter: &str) -> bool {
    let expected =
        run_in(scope, &format!("db.{name}.find({filter}).hint({{$natural: 1}})")).unwrap();
    let parsed =
        run_in(scope, &format!("db.aggregate([{{$documents: [{{$literal: {filter}}}]}}])"));
    let (collection, spec) =
        (collection(scope, name), parsed.unwrap()[0].as_doc().unwrap().clone());
    let all = collection
        .find(&Query::matching(spec.clone()))
        .unwrap()
        .map(|row| Value::Doc(row.unwrap().doc));
    assert_eq!(all.collect::<Vec<_>>(), expected, "{filter}");
    assert_eq!(
        collection.find_one(spec).unwrap().map(Value::Doc).as_ref(),
        expected.first(),
        "{filter}"
    );
    !expected.is_empty()
}

#[track_caller]
fn has(scope: &Scope, id: &str) -> bool {
    finds(scope, "c", &format!("{{_id: {id}}}"))
}

#[test]
fn a_typed_read_compares_ids_by_value_and_collation() {
    let db = with_documents();
    for id in ["NumberInt(1)", "NumberLong(1)", "NumberLong(3)", "'aB'", "new Date(5)", "2.5"] {
        assert!(has(&db.engine.scope(), id), "{id}");
    }
    for id in ["NumberInt(2)", "NumberLong(5)", "'1'", "''", "new Date(1)", "null", "[1]"] {
        assert!(!has(&db.engine.scope(), id), "{id}");
    }
    assert!(!finds(&db.engine.scope(), "absent", "{_id: 'a'}"));
}

#[test]
fn a_typed_read_hides_an_expired_document_at_once() {
    let db = with_documents();
    db.clock.advance(Duration::from_secs(59));
    assert!(has(&db.engine.scope(), "NumberInt(4)"));
    db.clock.advance(Duration::from_secs(1));
    assert!(!has(&db.engine.scope(), "NumberInt(4)"));
}

#[test]
fn a_typed_read_sees_its_snapshot_and_its_own_writes() {
    let db = with_documents();
    let tx = db.engine.begin(trefoil_engine::TransactionOptions::new()).unwrap();
    let (inside, outside) = (tx.scope(), db.engine.scope());
    run_in(&inside, "db.c.insertOne({_id: 'own'})").unwrap();
    db.run("db.c.deleteOne({_id: 'Ab'})");
    assert!(has(&inside, "'own'") && has(&inside, "'Ab'"));
    assert!(!has(&outside, "'own'") && !has(&outside, "'Ab'"));
}

#[test]
fn a_typed_read_takes_any_filter_and_any_kind_of_collection() {
    let db = with_documents();
    db.run(
        "db.createCollection('capped', {capped: true, size: 4096})
         db.capped.insertOne({_id: 'Ab'})
         db.createView('view', 'c', [])",
    );
    let scope = db.engine.scope();
    for collection in ["capped", "view"] {
        assert!(finds(&scope, collection, "{_id: 'Ab'}"), "{collection}");
    }
    for filter in ["{}", "{_id: 'ab', n: null}", "{_id: /A/}", "{_id: {$gt: 1}}"] {
        assert!(finds(&scope, "c", filter), "{filter}");
    }
    for filter in ["{n: 'Ab'}", "{_id: 'Ab', n: 1}"] {
        assert!(!finds(&scope, "c", filter), "{filter}");
    }
}

#[test]
fn a_typed_insert_stops_at_the_first_refusal_and_gives_it_whole() {
    let db = Database::new();
    let scope = db.engine.scope();
    let collection = collection(&scope, "c");
    assert!(collection.options().unwrap().is_none());
    let error = collection.insert([1, 2, 1, 3].map(|id| doc! { "_id": id })).unwrap_err();
    assert_eq!(error.code(), code::DUPLICATE_KEY);
    assert_eq!(error.details().get("keyValue"), doc! { "_id": 1 }.into());
    assert_eq!(db.show("db.c.distinct('_id')"), "1 2");
    assert!(collection.options().unwrap().is_some());
}

#[test]
fn a_bare_id_is_one_lookup_for_every_command_unless_an_option_says_otherwise() {
    let db = with_documents();
    let plan = |command: &str| {
        let report = &db.run(&format!("db.runCommand({{explain: {{{command}}}}})"))[0];
        let stats = report.get("executionStats");
        let stage = stats.get("executionStages").get("stage");
        format!("{stage} {} {}", stats.get("totalDocsExamined"), stats.get("nReturned"))
    };
    for command in [
        "find: 'c', filter: {_id: 'aB'}, limit: 1",
        "update: 'c', updates: [{q: {_id: 'aB'}, u: {$set: {n: 1}}}]",
        "delete: 'c', deletes: [{q: {_id: 'aB'}, limit: 1}]",
    ] {
        assert_eq!(plan(command), r#""IDHACK" 1 1"#, "{command}");
    }
    assert_eq!(plan("count: 'c', query: {_id: 'aB'}"), r#""COUNT" 1 0"#);
    assert_eq!(plan("find: 'c', filter: {_id: 'aB'}, hint: {$natural: 1}"), r#""COLLSCAN" 6 1"#);
    let simple = "collation: {locale: 'simple'}";
    assert_eq!(
        db.show(&format!("db.runCommand({{find: 'c', filter: {{_id: 'aB'}}, {simple}}})")),
        ""
    );
    let delete = format!(
        "db.runCommand({{delete: 'c', deletes: [{{q: {{_id: 'aB'}}, limit: 1, {simple}}}]}})"
    );
    assert_eq!(db.run(&delete)[0].get("n"), 0.into());
    assert_eq!(db.show("db.c.find({_id: 'aB'}).skip(1)"), "");
    assert_eq!(db.show("db.c.find({_id: 'aB'}, {_id: 0, k: 'v'})"), r#"{ k: "v" }"#);
}
