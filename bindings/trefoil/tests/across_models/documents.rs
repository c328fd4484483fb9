//! The typed calls on a collection.

use trefoil::documents::{Bson, Collection, Document, Index, Order, Write, doc};
use trefoil::{Database, ErrorKind};

fn lamps(db: &Database) -> Collection {
    let lamps = db.collection("shop.lamps");
    let lamp = |(id, name)| doc! { "_id": id, "name": name, "watts": [10, id] };
    lamps.insert_many([(1, "arc"), (2, "Bulb"), (3, "cone")].map(lamp)).unwrap();
    lamps
}

fn ids(found: trefoil::Result<Vec<Document>>) -> Vec<i32> {
    found.unwrap().iter().map(|it| it.get_i32("_id").unwrap()).collect()
}

#[test]
fn a_bulk_write_counts_each_kind_and_places_each_failure() {
    for (order, deleted, failed) in [(Order::Ordered, 0, &[3][..]), (Order::Unordered, 2, &[3, 5])]
    {
        let db = Database::in_memory().unwrap();
        let writes = [
            Write::insert(doc! { "_id": 4 }),
            Write::update_many(doc! { "_id": { "$lte": 2 } }, doc! { "$set": { "name": "arc" } }),
            Write::replace_one(doc! { "_id": 5 }, doc! { "name": "new" }).upsert(),
            Write::insert(doc! { "_id": 1 }),
            Write::delete_many(doc! { "name": "ARC" })
                .collation(doc! { "locale": "en", "strength": 2 }),
            Write::update_one(doc! { "_id": 3 }, doc! { "$inc": { "name": 1 } }),
        ];
        let result = lamps(&db).bulk_write(writes, order).unwrap();
        let summary = &result.summary;
        assert_eq!(
            [summary.inserted, summary.matched, summary.modified, summary.deleted],
            [1, 2, 1, deleted]
        );
        assert_eq!(summary.upserted_ids, [Bson::Int32(5)]);
        assert_eq!(Vec::from_iter(result.failures.iter().map(|it| it.index)), failed);
        assert_eq!(result.failures[0].error.kind(), ErrorKind::Duplicate);
    }
}

#[test]
fn a_malformed_write_stops_its_list_before_anything_is_written() {
    let db = Database::in_memory().unwrap();
    let lamps = lamps(&db);
    for malformed in [
        Write::insert(7),
        Write::insert(doc! {}).upsert(),
        Write::delete_many(()),
        Write::delete_one(doc! {}).upsert(),
        Write::update_one(doc! {}, doc! { "name": "no $set" }),
        Write::update_one(doc! {}, 7),
        Write::replace_one(doc! {}, doc! { "$set": { "a": 1 } }),
    ] {
        let writes = [Write::delete_many(doc! {}), malformed.clone()];
        let error = lamps.bulk_write(writes, Order::Unordered).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{malformed:?}");
        assert_eq!(lamps.count(doc! {}).unwrap(), 3, "{malformed:?}");
    }
}

#[test]
fn a_query_takes_each_of_its_options() {
    let db = Database::in_memory().unwrap();
    let lamps = lamps(&db);
    let by_name = || lamps.find(doc! {}).sort(doc! { "name": 1 });
    assert_eq!(ids(by_name().to_vec()), [2, 1, 3]);
    assert_eq!(ids(by_name().collation(doc! { "locale": "en" }).skip(1).limit(1).to_vec()), [2]);
    assert!(ids(by_name().skip(u64::MAX).limit(u64::MAX).to_vec()).is_empty());
    assert_eq!(ids(by_name().limit(u64::MAX).to_vec()), [2, 1, 3]);
    assert_eq!(lamps.distinct::<i32>("watts", doc! { "_id": { "$gt": 1 } }).unwrap(), [2, 3, 10]);

    let names = by_name().projection(doc! { "_id": 0, "name": 1 });
    let renamed = names.clone().update_first(doc! { "$set": { "name": "zed" } });
    assert_eq!(renamed.unwrap(), Some(doc! { "name": "zed" }));
    assert_eq!(names.clone().delete_first().unwrap(), Some(doc! { "name": "arc" }));
    assert_eq!(names.skip(1).delete_first::<Document>().unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(lamps.count(doc! {}).unwrap(), 2);
}

#[test]
fn an_index_is_made_listed_hinted_and_dropped() {
    let db = Database::in_memory().unwrap();
    let lamps = lamps(&db);
    let index = Index::on(doc! { "name": 1 }).name("late").partial(doc! { "_id": { "$gt": 1 } });
    lamps.create_index(index.unique()).unwrap();
    assert_eq!(lamps.indexes().unwrap()[1].get_str("name").unwrap(), "late");
    lamps.insert_one(doc! { "_id": 0, "name": "cone" }).unwrap();
    let twin = lamps.insert_one(doc! { "_id": 4, "name": "cone" });
    assert_eq!(twin.unwrap_err().kind(), ErrorKind::Duplicate);

    let report = lamps.find(doc! {}).hint("late").explain().unwrap();
    let stats = report.get_document("executionStats").unwrap();
    assert_eq!(stats.get_i32("totalKeysExamined").unwrap(), 2);

    lamps.drop_index("late").unwrap();
    assert_eq!(lamps.indexes().unwrap().len(), 1);
    lamps.drop().unwrap();
    assert!(db.collection_names("shop").unwrap().is_empty());
}
