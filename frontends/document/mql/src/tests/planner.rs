use fastrand::Rng;

use super::{Database, numbered, run_in};
use crate::{CollectionRef, Doc, Query, doc};

const INDEXES: [&str; 10] = [
    "{a: 1}",
    "{a: -1, b: 1}",
    "{b: 1, 'a.x': -1}",
    "{'a.x': 1, 'a.y': 1}",
    "{a: 1}, {sparse: true}",
    "{a: 1}, {partialFilterExpression: {b: {$gte: 1}}}",
    "{a: 1}, {collation: {locale: 'en', strength: 2}}",
    "{b: 'hashed'}",
    "{'$**': 1}",
    "{'a.0': 1}",
];

struct Generator(Rng);

impl Generator {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.0.usize(..choices.len())]
    }

    /// Some strings are too long for a key, and differ only at the end.
    fn scalar(&mut self) -> String {
        match self.pick(&[
            "0",
            "1",
            "2",
            "1.5",
            "NumberDecimal('1.0')",
            "NaN",
            "null",
            "true",
            "'a'",
            "'A'",
            "long",
            "long",
        ]) {
            "long" => format!("'{}{}'", "z".repeat(300), self.0.u8(..4)),
            other => other.to_owned(),
        }
    }

    fn value(&mut self, arrays: bool, depth: u8) -> String {
        match self.0.u8(..6) {
            0 if depth > 0 => {
                format!("{{x: {}, y: {}}}", self.value(arrays, depth - 1), self.scalar())
            }
            1 | 2 if depth > 0 && arrays => format!(
                "[{}]",
                (0..self.0.u8(..3))
                    .map(|_| self.value(true, depth - 1))
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
            _ => self.scalar(),
        }
    }

    fn test(&mut self) -> String {
        match self.pick(&[
            "$eq",
            "$eq",
            "$ne",
            "$gt",
            "$gte",
            "$lt",
            "$lte",
            "$in",
            "$nin",
            "$exists",
            "$regex",
            "$elemMatch",
        ]) {
            list @ ("$in" | "$nin") => {
                format!("{list}: [{}, {}]", self.value(true, 1), self.scalar())
            }
            "$regex" => format!("$regex: '{}'", self.pick(&["^a", "^zz", "1$"])),
            "$elemMatch" => format!(
                "$elemMatch: {}",
                self.pick(&["{$gt: 0, $lt: 2}", "{x: 1}", "{x: {$gte: 0}, y: null}"])
            ),
            other => format!("{other}: {}", self.value(true, 1)),
        }
    }

    fn condition(&mut self) -> String {
        let path = self.pick(&["a", "a", "a", "b", "b", "a.x", "a.y", "a.0", "_id"]);
        match self.0.u8(..10) {
            0 => format!("{{$or: [{}, {}]}}", self.condition(), self.condition()),
            1 => format!(
                "{{$expr: {{{}: ['${path}', {}]}}}}",
                self.pick(&["$eq", "$lt", "$gte"]),
                self.scalar()
            ),
            _ => format!("{{'{path}': {{{}}}}}", self.test()),
        }
    }
}

#[test]
fn indexed_and_unindexed_queries_agree() {
    let mut random = Generator(Rng::with_seed(1));
    for (index, arrays) in INDEXES.iter().flat_map(|index| [(index, false), (index, true)]) {
        let db = Database::new();
        db.run(&format!("db.c.createIndex({index})"));
        for id in 0..40 {
            let first = if id % 8 == 0 { "other" } else { "a" };
            db.run(&format!(
                "db.c.insertOne({{_id: {id}, {first}: {}, b: {}}})",
                random.value(arrays, 2),
                random.scalar()
            ));
        }
        db.run("db.c.updateMany({b: 2}, {$unset: {b: 1}}); db.c.deleteMany({b: true})");
        db.assert_valid();
        for _ in 0..250 {
            let conditions: Vec<_> = (0..random.0.u8(1..3)).map(|_| random.condition()).collect();
            let collation = random.pick(&["", "", ".collation({locale: 'en', strength: 2})"]);
            let find = format!("db.c.find({{$and: [{}]}}){collation}", conditions.join(", "));
            let by_id = format!("{find}.sort({{_id: 1}})");
            assert_eq!(
                db.run(&by_id),
                db.run(&format!("{by_id}.hint({{$natural: 1}})")),
                "{index} {find}"
            );

            // Ties may come in any order, so only the sorted values are compared.
            let (path, direction) = (random.pick(&["a", "b"]), random.pick(&["1", "-1"]));
            let sorted = format!("{find}.sort({{{path}: {direction}}})");
            let keys = |query: &str| -> Vec<_> {
                let key = |doc: &crate::Value| {
                    crate::value::key::encode(&doc.get(path).or_null(), &Default::default())
                };
                db.run(query).iter().map(key).collect()
            };
            if collation.is_empty() && (!arrays || path == "b") {
                assert_eq!(
                    keys(&sorted),
                    keys(&format!("{sorted}.hint({{$natural: 1}})")),
                    "{index} {sorted}"
                );
            }
        }
    }
}

#[test]
fn an_indexed_query_examines_only_its_matches() {
    let db = Database::new();
    db.run(&numbered(1000, "group: {$mod: ['$n', 10]}, name: {$toString: '$n'}, tags: ['$n', -1]"));
    db.run("db.c.createIndexes([{n: 1}, {group: 1, n: -1}, {name: 1}, {tags: 1}])");
    for (query, documents) in [
        ("find({n: {$gte: 10, $lt: 20}})", 10),
        ("find({group: 3, n: {$gt: 900}})", 10),
        ("find({group: 3, name: '13'})", 1),
        ("find({name: /^99/})", 11),
        ("find({$expr: {$lt: ['$n', {$add: [2, 3]}]}})", 5),
        ("find({tags: {$in: [5, 6]}})", 2),
        ("find({$or: [{n: 1}, {name: '2'}, {_id: 3}]})", 3),
        ("find({group: 3}).sort({n: 1}).limit(5)", 5),
        ("find().sort({_id: -1}).limit(2)", 2),
        (
            "aggregate([{$match: {_id: 7}}, {$lookup: {from: 'c', localField: 'n', foreignField: 'tags', as: 'j'}}])",
            2,
        ),
        (
            "aggregate([{$limit: 1}, {$lookup: {from: 'c', let: {n: '$n'}, pipeline: [{$match: {$expr: {$eq: ['$n', '$$n']}}}], as: 'j'}}])",
            2,
        ),
        ("find({unindexed: 1})", 1000),
    ] {
        let stats =
            db.run(&format!("db.c.{query}.explain('executionStats')"))[0].get("executionStats");
        assert_eq!(stats.get("totalDocsExamined"), documents.into(), "{query}");
    }
}

#[test]
fn an_open_cursor_gives_no_document_that_its_transaction_has_since_deleted_or_moved_out_of_the_filter()
 {
    let db = Database::new();
    db.run(&numbered(8, "shop: {$mod: ['$n', 2]}"));
    db.run("db.c.createIndex({shop: 1, n: 1})");
    let by_n = doc! { "n": 1 };
    for (shop, sort) in [
        (doc! { "$eq": 0 }, Doc::new()),
        (doc! { "$in": vec![0.into(), 1.into()] }, by_n.clone()),
        (doc! { "$gte": 0 }, by_n),
    ] {
        let scope = db.engine.begin(Default::default()).unwrap().scope();
        let collection = CollectionRef::new(&scope, &"test".into(), "c").unwrap();
        let query = Query { sort, limit: 8, ..Query::matching(doc! { "shop": shop }) };
        let mut ids = collection.find(&query).unwrap().map(|row| row.unwrap().doc.get("_id"));
        assert_eq!(ids.next(), Some(0.into()));
        let changes = "db.c.deleteMany({n: {$in: [1, 2, 3]}}); db.c.updateMany({n: {$in: [4, 5, 7]}}, {$set: {shop: -1}})";
        run_in(&scope, changes).unwrap();
        assert_eq!(ids.collect::<Vec<_>>(), [6.into()], "{query:?}");
    }
}

#[test]
fn the_ends_of_a_capped_collections_groups_follow_its_own_order() {
    let db = Database::new();
    db.run("db.createCollection('c', {capped: true, size: 100000})");
    db.run("db.c.insertMany([{_id: 3, a: 1}, {_id: 1, a: 1}, {_id: 4, a: 1}, {_id: 2, a: 1}])");
    db.run("db.c.createIndex({a: 1, _id: 1})");
    for (end, id) in [("$first", 3), ("$last", 2)] {
        let query = format!("db.c.aggregate([{{$group: {{_id: '$a', id: {{{end}: '$_id'}}}}}}])");
        assert_eq!(db.run(&query)[0].get("id"), id.into());
    }
}
