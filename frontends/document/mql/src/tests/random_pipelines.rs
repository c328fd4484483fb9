//! Random pipelines give the same rows, byte for byte, however they are run.

use fastrand::Rng;

use super::Database;
use super::switches::Switches;
use crate::Value;

const AS_WRITTEN: Switches = Switches {
    as_written: true,
    plain_scans: true,
    part_size: None,
    remote: false,
    planner_without: &[],
};
const SCALARS: [&str; 16] = [
    "0",
    "1",
    "1.0",
    "NumberLong(1)",
    "2",
    "0.1",
    "1e16",
    "-1e16",
    "NumberDecimal('1.00')",
    "NaN",
    "null",
    "'a'",
    "'A'",
    "'b'",
    "true",
    "new Date(5)",
];
const FIELDS: [&str; 3] = ["a", "b", "c"];
const PATHS: [&str; 14] =
    ["a", "a", "b", "b", "c", "c", "_id", "_id.a", "a.b", "a.c", "b.a", "c.a", "a.b.c", "a.0"];

struct Generator {
    random: Rng,
    /// Whether the order of rows is certain, so that a stage may depend on it.
    is_ordered: bool,
}

impl Generator {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.usize(..choices.len())]
    }

    fn value(&mut self, depth: u8) -> String {
        match self.random.u8(..if depth == 0 { 1 } else { 5 }) {
            0..3 => self.pick(&SCALARS).into(),
            3 => format!("{{{}}}", self.fields(depth - 1)),
            _ => {
                let items: Vec<_> =
                    (0..self.random.u8(..4)).map(|_| self.value(depth - 1)).collect();
                format!("[{}]", items.join(", "))
            }
        }
    }

    fn fields(&mut self, depth: u8) -> String {
        let present: Vec<_> = FIELDS.into_iter().filter(|_| self.random.u8(..4) > 0).collect();
        present.into_iter().map(|name| format!("{name}: {}, ", self.value(depth))).collect()
    }

    fn condition(&mut self) -> String {
        let (path, value) = (self.pick(&PATHS), self.pick(&SCALARS));
        let test = match self.random.u8(..14) {
            0..3 => value.into(),
            3..6 => format!("{{{}: {value}}}", self.pick(&["$ne", "$gt", "$lte", "$gte"])),
            6 => format!("{{{}: [{value}, 1, 'a']}}", self.pick(&["$in", "$nin"])),
            7 => self.pick(&["{$exists: true}", "{$exists: false}", "{$size: 1}", "/^a/"]).into(),
            8 => format!("{{$type: '{}'}}", self.pick(&["int", "null", "array", "object"])),
            9 => self.pick(&["{$elemMatch: {a: 1}}", "{$elemMatch: {$gt: 0}}", "[]", "{}"]).into(),
            10 => return format!("{{$or: [{}, {}]}}", self.condition(), self.condition()),
            11 => return format!("{{$and: [{}, {}]}}", self.condition(), self.condition()),
            _ => {
                let comparison = self.pick(&["$eq", "$ne", "$lt"]);
                return format!("{{$expr: {{{comparison}: ['${path}', {value}]}}}}");
            }
        };
        format!("{{'{path}': {test}}}")
    }

    fn group(&mut self) -> String {
        let (key, other, input) = (self.pick(&PATHS), self.pick(&PATHS), self.pick(&PATHS));
        if !self.is_ordered {
            return format!("{{$group: {{_id: {{$type: '${key}'}}, a: {{$sum: 1}}}}}}");
        }
        let id = match self.random.u8(..4) {
            0 => format!("{{a: '${key}', b: '${other}'}}"),
            1 => self.pick(&["null", "{$type: '$a'}"]).into(),
            _ => format!("'${key}'"),
        };
        let name = self.pick(&[
            "$sum",
            "$avg",
            "$min",
            "$max",
            "$first",
            "$last",
            "$push",
            "$addToSet",
            "$stdDevPop",
        ]);
        let second = self.pick(&[
            "{$sum: 1}",
            "{$last: '$$ROOT'}",
            "{$sum: {$sum: '$a.b'}}",
            "{$top: {sortBy: {c: -1}, output: '$a'}}",
        ]);
        format!("{{$group: {{_id: {id}, a: {{{name}: '${input}'}}, b: {second}}}}}")
    }

    fn lookup(&mut self) -> String {
        let (local, foreign) = (self.pick(&PATHS), self.pick(&["_id", "_id", "a", "a.b"]));
        let (from, target) = (self.pick(&["d", "v"]), self.pick(&["a", "c", "a.b"]));
        let lookup = format!(
            "{{$lookup: {{from: '{from}', localField: '{local}', foreignField: '{foreign}', as: '{target}'}}}}"
        );
        if self.is_ordered && self.random.bool() {
            return lookup;
        }
        let options =
            self.pick(&["", "", "preserveNullAndEmptyArrays: true", "includeArrayIndex: 'b'"]);
        let options = if self.is_ordered { options } else { "" };
        format!("{lookup}, {{$unwind: {{path: '${target}', {options}}}}}")
    }

    fn stage(&mut self) -> String {
        let (field, path, other) = (self.pick(&FIELDS), self.pick(&PATHS), self.pick(&PATHS));
        match self.random.u8(..if self.is_ordered { 22 } else { 17 }) {
            0..5 => format!("{{$match: {}}}", self.condition()),
            5 => format!("{{$project: {{'{path}': 1, {field}: 1}}}}"),
            6 => format!("{{$project: {{{field}: '${path}', b: 1}}}}"),
            7 => format!("{{$set: {{'{path}': '${other}'}}}}"),
            8 => format!("{{$unset: '{path}'}}"),
            9 => self
                .pick(&[
                    "{$replaceWith: {a: '$b', b: '$a.b', _id: '$c'}}",
                    "{$match: {$expr: {$eq: [{$type: '$a'}, 'object']}}}, {$replaceWith: '$a'}",
                    "{$redact: {$cond: [{$eq: ['$b', 1]}, '$$PRUNE', '$$DESCEND']}}",
                ])
                .into(),
            10 | 11 => {
                let index =
                    self.pick(&["", "", "includeArrayIndex: 'c',", "includeArrayIndex: 'b.a',"]);
                let keeps = self.random.bool();
                format!(
                    "{{$unwind: {{path: '${path}', {index} preserveNullAndEmptyArrays: {keeps}}}}}"
                )
            }
            12 | 13 => self.group(),
            14 | 15 => self.lookup(),
            16 => format!("{{$unionWith: '{}'}}", self.pick(&["d", "v"])),
            17 => format!("{{$sort: {{'{path}': 1}}}}"),
            18 | 19 => {
                format!("{{$sort: {{'{path}': -1, _id: 1}}}}, {{$limit: {}}}", self.random.u8(1..9))
            }
            20 => self.pick(&["{$skip: 2}", "{$limit: 20}", "{$skip: 1}, {$limit: 5}"]).into(),
            _ => "{$count: 'a'}".into(),
        }
    }

    fn fill(&mut self, db: &Database, collation: &str) {
        for (name, count) in [("c", 30), ("d", 6)] {
            db.run(&format!("db.createCollection('{name}', {{collation: {collation}}})"));
            let docs = (0..count)
                .map(|id| format!("{{_id: {id}, {} at: new Date({id})}},", self.fields(3)));
            db.run(&format!("db.{name}.insertMany([{}])", docs.collect::<String>()));
        }
        let view = "[{$match: {c: {$ne: 1}}}, {$project: {a: '$b', b: '$a.b', c: 1}}]";
        db.run(&format!("db.createView('v', 'd', {view}, {{collation: {collation}}})"));
        if self.random.bool() {
            db.run("db.c.createIndex({at: 1}, {expireAfterSeconds: 0})");
            db.clock.advance(std::time::Duration::from_millis(4));
        }
        if !self.is_ordered {
            db.run(
                "db.c.createIndex({a: 1}); db.c.createIndex({'a.b': 1}); db.c.createIndex({b: -1})",
            );
            db.run("db.d.createIndex({a: 1}); db.d.createIndex({b: 1})");
        }
    }
}

/// The rows as BSON, which tells every type and the order of fields.
fn answer(db: &Database, query: &str, is_ordered: bool) -> Result<Vec<(Vec<u8>, String)>, String> {
    let rows = db.try_run(query).map_err(|error| error.to_string())?;
    let encoded = |row: &Value| (row.as_doc().unwrap().to_vec(), row.to_string());
    let mut rows: Vec<_> = rows.iter().map(encoded).collect();
    if !is_ordered {
        rows.sort();
    }
    Ok(rows)
}

#[test]
fn arithmetic_in_place_gives_the_same_types_and_errors() {
    let numbers = [
        "0",
        "-0.0",
        "3",
        "2147483647",
        "NumberLong(2)",
        "NumberLong('9223372036854775807')",
        "0.1",
        "Infinity",
        "NumberDecimal('2.5')",
        "null",
        "new Date(5)",
        "[1, 0.5, [2], {b: 2}, {b: [4]}, [{b: 8}], {b: 'x'}]",
        "[{b: NumberDecimal('1')}, 2147483647, 1]",
    ];
    let db = Database::new();
    let pairs = numbers.iter().flat_map(|a| numbers.map(|b| format!("{{a: {a}, b: {b}}},")));
    db.run(&format!("db.d.insertMany([{}])", pairs.collect::<String>()));
    let binary = ["$add", "$subtract", "$multiply", "$divide"]
        .map(|name| format!("{{{name}: ['$a', '$b']}}"));
    let others = [
        "{$sum: '$a'}",
        "{$sum: '$a.b'}",
        "{$size: '$a'}",
        "{$add: [1, {$multiply: ['$a', '$b', 2]}]}",
    ];
    for skipped in 0..numbers.len().pow(2) {
        db.run(&format!("db.d.aggregate([{{$skip: {skipped}}}, {{$limit: 1}}, {{$out: 'c'}}])"));
        for expression in binary.iter().map(String::as_str).chain(others) {
            let query = format!("db.c.aggregate([{{$group: {{_id: {expression}}}}}])");
            let expected = AS_WRITTEN.during(|| answer(&db, &query, true));
            assert_eq!(
                answer(&db, &query, true),
                expected,
                "{expression} of {}",
                db.show("db.c.find()")
            );
        }
    }
}

#[test]
fn rewrites_and_parallel_scans_change_no_answer() {
    let rounds = std::env::var("TREFOIL_PIPELINE_ROUNDS").map_or(12, |it| it.parse().unwrap());
    let mut with_rows = 0;
    for seed in 0..rounds {
        // Indexes leave the order of rows open.
        let is_ordered = seed % 3 > 0;
        let (db, mut generator) =
            (Database::new(), Generator { random: Rng::with_seed(seed), is_ordered });
        generator
            .fill(&db, ["{locale: 'simple'}", "{locale: 'en', strength: 2}"][seed as usize % 2]);
        for _ in 0..100 {
            let stages: Vec<_> =
                (0..generator.random.u8(2..5)).map(|_| generator.stage()).collect();
            let ending =
                if generator.random.u8(..4) == 0 { generator.group() } else { String::new() };
            let source = generator.pick(&["c", "c", "c", "v"]);
            let query = format!("db.{source}.aggregate([{}, {ending}])", stages.join(", "));
            // A rewrite may spare a row the stage that fails on it, but must add no failure.
            let Ok(expected) = AS_WRITTEN.during(|| answer(&db, &query, is_ordered)) else {
                continue;
            };
            with_rows += u64::from(!expected.is_empty());
            let part_size = Some(generator.random.usize(1..9));
            for switches in
                [Switches::default(), Switches { part_size, remote: true, ..Switches::default() }]
            {
                let rows = switches.during(|| answer(&db, &query, is_ordered));
                let shown =
                    |rows: &[(_, String)]| rows.iter().map(|it| it.1.clone()).collect::<Vec<_>>();
                assert!(
                    rows.as_ref() == Ok(&expected),
                    "seed {seed}, {switches:?}: {query}\n{:#?}\ninstead of {:#?}",
                    rows.as_deref().map(shown),
                    shown(&expected)
                );
            }
        }
    }
    assert!(with_rows > rounds * 50, "only {with_rows} pipelines gave rows");
}
