//! No optimization of the planner changes an answer: each query runs with all on, with some off, and as a plain scan.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use trefoil_engine::catalog;

use super::Database;
use super::examined::stages;
use super::switches::Switches;
use crate::namespace::Namespace;
use crate::plan::Optimization;
use crate::value::key;
use crate::{Collation, Path, Value, doc};

static ALL: [Optimization; 8] = [
    Optimization::ExactBounds,
    Optimization::KeyFilter,
    Optimization::Covering,
    Optimization::DistinctScan,
    Optimization::SortMerge,
    Optimization::SortOnKeys,
    Optimization::Race,
    Optimization::KeptCount,
];

const CASELESS: &str = "{locale: 'en', strength: 2}";

/// The options of the collection, and its indexes.
const SCHEMAS: [(&str, &[&str]); 9] = [
    ("{}", &["{a: 1}", "{b: -1}"]),
    ("{}", &["{a: 1, b: 1}", "{c: 1, b: 1}"]),
    ("{}", &["{a: -1, b: 1, c: -1}", "{b: 1, _id: -1}"]),
    ("{}", &["{a: 1, 'd.x': 1, 'd.y': -1}", "{'d.y': 1, 'd.x': 1}"]),
    ("{}", &["{a: 1, b: 1}, {sparse: true}", "{b: 1}, {partialFilterExpression: {c: 1}}"]),
    ("{}", &["{a: 1, b: -1}, {collation: CASELESS}", "{b: 'hashed', a: 1}", "{'$**': 1}"]),
    ("{collation: CASELESS}", &["{a: 1, b: 1}", "{b: 1}, {collation: {locale: 'simple'}}"]),
    ("{}", &["{a: 1, b: 1, c: 1}, {unique: true}"]),
    ("{capped: true, size: 1000000}", &["{a: 1, b: 1}"]),
];

/// Many are equal as keys, and differ as values.
const SCALARS: [&str; 27] = [
    "1",
    "1",
    "1",
    "2",
    "2",
    "2",
    "0",
    "Long(1)",
    "Long(2)",
    "Double(1)",
    "-0.0",
    "NumberDecimal('2.0')",
    "Long('9007199254740993')",
    "1.5",
    "1e300",
    "NaN",
    "null",
    "null",
    "true",
    "'a'",
    "'A'",
    "'a\\u0001\\u0000'",
    "new Date(5)",
    "BinData(0, 'AAE=')",
    "long",
    "long",
    "long",
];

struct Generator {
    random: Rng,
    /// The fields that may hold arrays.
    arrays: &'static str,
}

impl Generator {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.usize(..choices.len())]
    }

    fn list(&mut self, most: usize, make: impl Fn(&mut Self) -> String) -> String {
        (0..self.random.usize(1..=most)).map(|_| make(self)).collect::<Vec<_>>().join(", ")
    }

    fn scalar(&mut self) -> String {
        match self.pick(&SCALARS) {
            "long" => format!("'{}{}'", "z".repeat(300), self.random.u8(..4)),
            other => other.to_owned(),
        }
    }

    fn value(&mut self, field: &str) -> String {
        let one = |this: &mut Self| match (field, this.random.u8(..12)) {
            ("d", 0..=4) => format!("{{x: {}, y: {}}}", this.scalar(), this.scalar()),
            ("d", 5..=8) => format!("{{y: {}, x: {}}}", this.scalar(), this.scalar()),
            (_, 9) => format!("{{x: {}}}", this.scalar()),
            _ => this.scalar(),
        };
        match self.random.u8(..8) {
            0 if self.arrays.contains(field) => "[]".to_owned(),
            1..=3 if self.arrays.contains(field) => format!("[{}]", self.list(3, one)),
            _ => one(self),
        }
    }

    /// Its fields come in any order, and some are missing.
    fn fields(&mut self) -> String {
        let mut names = ["a", "b", "c", "d"];
        self.random.shuffle(&mut names);
        let kept = &names[..if self.random.u8(..4) == 0 { 2 } else { 4 }];
        let fields: String =
            kept.iter().map(|name| format!("{name}: {}, ", self.value(name))).collect();
        format!("{fields}at: new Date({})", self.random.u16(..100))
    }

    fn id(number: usize) -> String {
        match number % 6 {
            0 => format!("Long({number})"),
            1 => format!("Double({number})"),
            2 => format!("'{}{number}'", "y".repeat(250)),
            3 => format!("'{}{number}'", ["k", "K"][number / 6 % 2]),
            _ => number.to_string(),
        }
    }

    fn path(&mut self) -> &'static str {
        self.pick(&["a", "a", "a", "a", "b", "b", "b", "c", "d.x", "d.y"])
    }

    fn test(&mut self) -> String {
        let tests = [
            "$eq", "$eq", "$eq", "$in", "$in", "$gt", "$gte", "$lt", "$lte", "$ne", "$nin", "other",
        ];
        let others = [
            "$exists: true",
            "$exists: false",
            "$type: 'long'",
            "$type: ['string', 'null']",
            "$regex: '^a'",
            "$regex: '^zz.*'",
            "$regex: '1$'",
            "$mod: [2, 0]",
        ];
        match self.pick(&tests) {
            list @ ("$in" | "$nin") => format!("{list}: [{}]", self.list(4, Self::scalar)),
            "other" => self.pick(&others).to_owned(),
            comparison => format!("{comparison}: {}", self.scalar()),
        }
    }

    fn condition(&mut self, depth: u8) -> String {
        match self.random.u8(..16) {
            0..=2 if depth > 0 => {
                format!("{{$or: [{}, {}]}}", self.filter(depth - 1), self.filter(depth - 1))
            }
            3 => {
                let comparison = self.pick(&["$gt", "$lte"]);
                format!("{{_id: {{{comparison}: {}}}}}", Self::id(self.random.usize(..60)))
            }
            4 => {
                format!("{{d: {{$elemMatch: {{y: {{{}}}, x: {{{}}}}}}}}}", self.test(), self.test())
            }
            _ => format!("{{'{}': {{{}}}}}", self.path(), self.test()),
        }
    }

    fn filter(&mut self, depth: u8) -> String {
        let most = self.random.usize(1..=2);
        format!("{{$and: [{}]}}", self.list(most, |this| this.condition(depth)))
    }

    /// An order without ties.
    fn sort(&mut self) -> String {
        let paths = self.pick(&["", "a", "b", "b", "b", "a b", "b c", "d.x"]).split_whitespace();
        let (usual, other) = if self.random.bool() { (1, -1) } else { (-1, 1) };
        let terms = paths.chain(["_id"]).map(|path| {
            format!("'{path}': {}", if self.random.u8(..5) == 0 { other } else { usual })
        });
        format!("{{{}}}", terms.collect::<Vec<_>>().join(", "))
    }

    fn projection(&mut self) -> &'static str {
        self.pick(&[
            "{}",
            "{}",
            "{a: 1}",
            "{_id: 1}",
            "{b: 1, a: 1}",
            "{_id: 0, a: 1, b: 1}",
            "{_id: 0, a: 1, b: 1, c: 1}",
            "{_id: 0, 'd.x': 1, 'd.y': 1}",
            "{_id: 0, type: {$type: '$a'}}",
        ])
    }

    /// A command without its braces, and whether its answer has an order.
    fn command(&mut self) -> (String, bool) {
        let filter = match self.random.u8(..12) {
            0 | 1 => "{}".to_owned(),
            2 | 3 => format!("{{a: {{$in: [{}]}}}}", self.list(5, Self::scalar)),
            4 => format!("{{$or: [{{a: {}}}, {{c: {}}}]}}", self.scalar(), self.scalar()),
            _ => self.filter(1),
        };
        let page = self.pick(&["", ", limit: 1", ", limit: 4", ", skip: 2, limit: 3", ", skip: 3"]);
        let pipeline = |stages: String| {
            format!("aggregate: 'c', cursor: {{}}, pipeline: [{{$match: {filter}}}, {stages}]")
        };
        match self.random.u8(..10) {
            0 => (format!("count: 'c', query: {filter}{page}"), true),
            1 | 2 => (format!("distinct: 'c', key: '{}', query: {filter}", self.path()), true),
            3 => {
                let (end, path) = (self.pick(&["$first", "$last"]), self.pick(&["a", "b", "c"]));
                let group =
                    format!("{{_id: '${path}', id: {{{end}: '$_id'}}, b: {{{end}: '$b'}}}}");
                (
                    pipeline(format!(
                        "{{$sort: {}}}, {{$group: {group}}}, {{$unset: '_id'}}",
                        self.sort()
                    )),
                    false,
                )
            }
            4 => (
                pipeline(format!("{{$group: {{_id: '${}'}}}}, {{$count: 'n'}}", self.path())),
                true,
            ),
            5 => (format!("find: 'c', filter: {filter}, projection: {}", self.projection()), false),
            _ => {
                let (sort, projection) = (self.sort(), self.projection());
                (
                    format!(
                        "find: 'c', filter: {filter}, sort: {sort}, projection: {projection}{page}"
                    ),
                    true,
                )
            }
        }
    }

    /// With `has_type_bits` false, its indexes are like those of format 1.
    fn database(&mut self, (options, indexes): (&str, &[&str]), has_type_bits: bool) -> Database {
        let db = Database::new();
        let run = |script: String| db.try_run(&script.replace("CASELESS", CASELESS));
        run(format!("db.createCollection('c', {options})")).unwrap();
        for index in indexes {
            run(format!("db.c.createIndex({index})")).unwrap();
        }
        let made = db.engine.scope().write(|tx| {
            let collection = Namespace::parse("test.c")?.require(tx)?;
            let altered = catalog::alter(tx, &collection, |collection| {
                collection
                    .indexes
                    .iter_mut()
                    .for_each(|it| it.definition.has_type_bits &= has_type_bits)
            });
            Ok::<_, crate::Error>(altered?)
        });
        made.unwrap();
        // The unique index refuses some of these writes.
        for number in 0..70 {
            _ = run(format!("db.c.insertOne({{_id: {}, {}}})", Self::id(number), self.fields()));
        }
        for number in 0..10 {
            _ = run(format!(
                "db.c.replaceOne({{_id: {}}}, {{{}}})",
                Self::id(number),
                self.fields()
            ));
        }
        // These change types and the order of fields, but no key.
        run("db.c.updateMany({a: 2, b: {$gte: 2}}, {$mul: {a: Long(1)}})".into()).ok();
        run("db.c.updateMany({c: 2}, [{$replaceWith: {$mergeObjects: [{_id: '$_id', b: '$b'}, '$$ROOT']}}])".into()).ok();
        run("db.c.updateMany({b: {$exists: false}, c: 1}, {$set: {b: null}})".into()).ok();
        db.assert_valid();
        db
    }
}

/// What a command answers, in bytes, so that types count. The values of a `distinct` are their keys.
fn answer(db: &Database, command: &str, is_ordered: bool, collation: &Collation) -> Vec<Vec<u8>> {
    let command = command.replace("CASELESS", CASELESS);
    let mut reply = db.run(&format!("db.runCommand({{{command}}})"));
    if let [only] = &reply[..]
        && let Some(values) = only.get("values").as_array()
    {
        let path = Path::new(command.split('\'').nth(3).unwrap()).unwrap();
        let exact = |value: &Value| doc! { "value": value.clone() };
        let stored = db.run("db.c.find()");
        let stored: Vec<_> =
            stored.iter().flat_map(|doc| path.leaves(doc.as_doc().unwrap())).collect();
        assert!(
            values.iter().all(|value| stored.iter().any(|it| exact(it) == exact(value))),
            "{command}"
        );
        return values.iter().map(|value| key::encode(value, collation)).collect();
    }
    if let [only] = &reply[..]
        && let Some(batch) = only.get("cursor").get("firstBatch").as_array()
    {
        reply = batch.to_vec();
    }
    let mut rows: Vec<_> = reply.iter().map(|row| row.as_doc().unwrap().to_vec()).collect();
    if !is_ordered {
        rows.sort();
    }
    rows
}

#[test]
fn every_optimization_keeps_the_answer() {
    let seed = std::env::var("TREFOIL_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut generator = Generator { random: Rng::with_seed(seed), arrays: "" };
    let mut reached = BTreeMap::<String, usize>::new();
    let caseless = Collation::parse(&doc! { "locale": "en", "strength": 2 }).unwrap();
    let variants = [("", true), ("", true), ("a", true), ("d", true), ("c", false)];
    for (schema, (arrays, has_type_bits)) in
        SCHEMAS.into_iter().flat_map(|schema| variants.map(|variant| (schema, variant)))
    {
        generator.arrays = arrays;
        let db = generator.database(schema, has_type_bits);
        // None, a few or many have expired, and none is swept. A capped collection may refuse the index.
        if db.try_run("db.c.createIndex({at: 1}, {expireAfterSeconds: 1})").is_ok() {
            db.clock.advance(Duration::from_millis([0, 1005, 1050][generator.random.usize(..3)]));
        }
        for _ in 0..30 {
            let (mut command, is_ordered) = generator.command();
            let mut collation =
                if schema.0.contains("CASELESS") { &caseless } else { &Collation::SIMPLE };
            if generator.random.u8(..6) == 0 {
                (command, collation) = (command + ", collation: CASELESS", &caseless);
            }
            let ask = |planner_without: &'static [Optimization], hint: &str| {
                let command = format!("{command}{hint}");
                Switches { planner_without, ..Switches::default() }
                    .during(|| answer(&db, &command, is_ordered, collation))
            };
            let plain = ask(&ALL, ", hint: {$natural: 1}");
            let one = std::slice::from_ref(&ALL[generator.random.usize(..ALL.len())]);
            for off in [&[][..], one, &ALL] {
                assert!(
                    ask(off, "") == plain,
                    "{schema:?}, arrays in '{arrays}', without {off:?}: {command}"
                );
            }
            let explain =
                format!("db.runCommand({{explain: {{{command}}}, verbosity: 'queryPlanner'}})");
            let plan = stages(&db.run(&explain.replace("CASELESS", CASELESS))[0]);
            for name in [
                "COUNT_SCAN",
                "DISTINCT_SCAN",
                "COVERED",
                "SORT_MERGE",
                "SORT IXSCAN",
                "SKIP IXSCAN",
                " OR",
            ] {
                *reached.entry(name.to_owned()).or_default() += usize::from(plan.contains(name));
            }
        }
    }
    assert!(reached.values().all(|&count| count >= 5), "a plan is hardly tested: {reached:?}");
}
