//! What only the three models together can show: they commit, roll back, expire and recover as one.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod changes;
mod crashes;
mod documents;
mod expiry;
#[cfg(feature = "serve")]
mod serving;
mod transactions;

use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

use trefoil::documents::{Index, doc};
use trefoil::series::{Point, Retention, Selection};
use trefoil::{Database, Result, Scope};

fn with_schema(db: Database) -> Database {
    db.transaction(|tx| {
        tx.collection("iot.events").create_index(Index::on(doc! { "number": 1 }).unique())?;
        tx.create_bucket("events", Retention::Forever)?;
        tx.cql(
            "CREATE KEYSPACE iot WITH replication = {'class': 'SimpleStrategy'};
             CREATE TABLE iot.events (number bigint PRIMARY KEY, tags set<text>)",
        )
    })
    .unwrap();
    db
}

/// Stores `number` in each model. The document comes last, and fails if the number is taken.
fn record_event(db: &Scope, number: i64) -> Result<()> {
    let time = UNIX_EPOCH + Duration::from_secs(number.unsigned_abs());
    db.bucket("events").write([Point::new("event").field("number", number).at(time)])?;
    db.table("iot.events")?.update(number).add("tags", ["seen"]).apply()?;
    db.collection("iot.events")
        .insert_one(doc! { "number": number, "padding": "x".repeat(500) })?;
    Ok(())
}

/// The numbers stored, once every model, and the index, has given the same ones.
fn events(db: &Scope) -> BTreeSet<i64> {
    let documents = |hint| {
        let found = db.collection("iot.events").find(doc! {}).hint(hint);
        let found: Vec<trefoil::documents::Document> = found.to_vec().unwrap();
        found.iter().map(|event| event.get_i64("number").unwrap()).collect::<BTreeSet<_>>()
    };
    let points = db.bucket("events").samples::<i64>(&Selection::all()).unwrap();
    let points: BTreeSet<_> = points.map(|sample| sample.unwrap().value).collect();
    let rows: Vec<i64> = db.cql("SELECT number FROM iot.events").unwrap().to_vec().unwrap();

    assert_eq!(documents(doc! { "$natural": 1 }), points);
    assert_eq!(documents(doc! { "number": 1 }), points);
    assert_eq!(BTreeSet::from_iter(rows), points);
    points
}
