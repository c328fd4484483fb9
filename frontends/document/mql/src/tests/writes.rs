use super::{Database, numbered, run_in};

const SPOILED: &str = "db.c.updateOne({_id: 1500}, {$set: {n: 'text'}})";
const INCREMENT_ALL: &str = "db.c.updateMany({}, {$inc: {n: 10000}})";

#[test]
fn an_update_of_many_keeps_what_it_did_before_an_error() {
    let db = Database::new();
    db.run(&format!("{}; {SPOILED}", numbered(2000, "")));
    assert_eq!(db.try_run(INCREMENT_ALL).unwrap_err().code(), 14);
    assert_eq!(db.show("db.c.count({n: {$gte: 10000}})"), "1500");
}

#[test]
fn inside_a_transaction_an_update_of_many_is_all_or_nothing() {
    let db = Database::new();
    db.run(&format!("{}; {SPOILED}", numbered(2000, "")));
    let tx = db.engine.begin(Default::default()).unwrap();
    assert_eq!(run_in(&tx.scope(), INCREMENT_ALL).unwrap_err().code(), 14);
    tx.commit().unwrap();
    assert_eq!(db.show("db.c.count({n: {$gte: 10000}})"), "0");
}

#[test]
fn an_update_visits_each_document_once_though_it_moves_along_the_index() {
    let db = Database::new();
    db.run(&format!("{}; db.c.createIndex({{n: 1}})", numbered(2500, "")));
    db.run("db.c.updateMany({n: {$gte: 0}}, {$inc: {n: 10000}})");
    assert_eq!(db.show("db.c.count({n: {$gte: 10000, $lt: 12500}})"), "2500");
    db.assert_valid();
}

#[test]
fn an_index_built_during_writes_has_every_entry() {
    let db = Database::new();
    db.run(&numbered(3000, ""));
    std::thread::scope(|threads| {
        threads.spawn(|| db.run("db.c.createIndex({n: 1})"));
        for id in (0..3000).step_by(15) {
            db.run(&format!("db.c.updateOne({{_id: {id}}}, {{$set: {{n: [-1, -2]}}}})"));
        }
    });
    db.assert_valid();
    assert_eq!(db.show("db.c.count({n: {$lt: 0}})"), "200");
}

#[test]
fn a_capped_collection_keeps_the_newest_in_order_of_arrival() {
    let db = Database::new();
    db.run("db.createCollection('c', {capped: true, size: 4096, max: 3}); db.c.insertMany([{_id: 5}, {_id: 9}, {_id: 1}, {_id: 7}])");
    assert_eq!(db.show("db.c.find()"), "{ _id: 9 } { _id: 1 } { _id: 7 }");
    assert_eq!(db.try_run("db.c.insertOne({_id: 1})").unwrap_err().code(), 11000);
    db.run("db.c.deleteOne({_id: 1}); db.c.insertOne({_id: 5})");
    assert_eq!(db.show("db.c.find().sort({$natural: -1})"), "{ _id: 5 } { _id: 7 } { _id: 9 }");
    db.assert_valid();
}

#[test]
fn one_insert_evicts_only_a_bounded_share_of_large_index_entries() {
    let db = Database::new();
    db.run("db.createCollection('c', {capped: true, size: 1e9}); db.c.createIndex({words: 1})");
    // Each document's index entries take about half a megabyte.
    let words: Vec<_> = (0..1000).map(|number| format!("'{number:0500}'")).collect();
    for _ in 0..12 {
        db.run(&format!("db.c.insertOne({{words: [{}]}})", words.join(",")));
    }
    db.run("db.runCommand({collMod: 'c', cappedMax: 1}); db.c.insertOne({})");
    let left: usize = db.show("db.c.countDocuments()").parse().unwrap();
    assert!((2..12).contains(&left), "{left} documents are left");
    (0..12).for_each(|_| drop(db.run("db.c.insertOne({})")));
    assert_eq!(db.show("db.c.countDocuments()"), "1");
    db.assert_valid();
}

#[test]
fn a_failed_out_leaves_its_target_as_it_was() {
    let db = Database::new();
    db.run("db.c.insertOne({_id: 0, n: 0}); db.c.createIndex({n: 1}, {unique: true}); db.d.insertMany([{n: 1}, {n: 1}])");
    assert_eq!(db.try_run("db.d.aggregate([{$out: 'c'}])").unwrap_err().code(), 11000);
    assert_eq!(db.show("db.c.find()") + &db.show("show collections"), r#"{ _id: 0, n: 0 }"c" "d""#);
}
