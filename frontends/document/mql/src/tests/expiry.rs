use std::time::Duration;

use trefoil_engine::inspect;

use super::Database;

fn with_sessions() -> Database {
    let db = Database::new();
    db.run(
        "db.c.insertMany([{_id: 1, user: 'a', at: new Date()}, {_id: 2, user: 'b', at: 'never'}])
         db.c.createIndex({at: 1}, {expireAfterSeconds: 60})
         db.c.createIndex({user: 1}, {unique: true})",
    );
    db
}

fn stored_documents(db: &Database) -> usize {
    let tx = db.engine.scope().read().unwrap();
    let collection = crate::namespace::Namespace::parse("test.c").unwrap().require(&tx).unwrap();
    let keys = inspect::keys(&tx, collection.id, 100).unwrap();
    keys.iter().filter(|key| key.meaning.starts_with("document {")).count()
}

#[test]
fn an_expired_document_is_invisible_at_once_and_reclaimed_later() {
    let db = with_sessions();
    db.clock.advance(Duration::from_secs(59));
    assert_eq!(db.show("db.c.distinct('_id')"), "1 2");
    db.clock.advance(Duration::from_secs(1));
    assert_eq!(db.show("db.c.distinct('_id')"), "2");
    assert_eq!(db.show("db.c.count({_id: 1})") + &db.show("db.c.count({user: 'a'})"), "00");
    assert_eq!(stored_documents(&db), 2);
    db.engine.settle().unwrap();
    assert_eq!(stored_documents(&db), 1);
    db.assert_valid();
}

#[test]
fn an_expired_document_blocks_neither_its_id_nor_a_unique_value() {
    for newcomer in ["{_id: 1, user: 'c'}", "{_id: 3, user: 'a'}"] {
        let db = with_sessions();
        let insert = format!("db.c.insertOne({newcomer})");
        assert_eq!(db.try_run(&insert).unwrap_err().code(), 11000);
        db.clock.advance(Duration::from_secs(60));
        db.run(&insert);
        db.engine.settle().unwrap();
        assert_eq!(db.show("db.c.count()"), "2");
        db.assert_valid();
    }
}

#[test]
fn a_later_date_or_a_shorter_lifetime_moves_the_deadline() {
    let db = with_sessions();
    db.clock.advance(Duration::from_secs(50));
    db.run("db.c.updateOne({_id: 1}, {$currentDate: {at: true}})");
    db.clock.advance(Duration::from_secs(20));
    db.engine.settle().unwrap();
    assert_eq!(stored_documents(&db), 2);
    db.run("db.runCommand({collMod: 'c', index: {name: 'at_1', expireAfterSeconds: 10}})");
    db.clock.advance(Duration::from_secs(2));
    db.engine.settle().unwrap();
    assert_eq!(stored_documents(&db), 1);
}

/// The catalog holds the filter unread, so the sweeper is the first to need the language.
#[test]
fn a_partial_ttl_index_spares_other_documents_after_its_definition_is_read_anew() {
    let db = Database::new();
    db.run(
        "db.c.createIndex({at: 1}, {expireAfterSeconds: 60, partialFilterExpression: {kind: 'GUEST'},
                                    collation: {locale: 'en', strength: 2}})
         db.c.insertMany([{_id: 1, kind: 'guest', at: new Date()}, {_id: 2, kind: 'staff', at: new Date()}])
         db.runCommand({collMod: 'c', index: {name: 'at_1', hidden: true}})",
    );
    db.clock.advance(Duration::from_secs(60));
    db.engine.settle().unwrap();
    assert_eq!(stored_documents(&db), 1);
    assert_eq!(db.show("db.c.distinct('_id')"), "2");
    db.assert_valid();
}
