use trefoil_engine::Options;

use super::{Database, numbered};

#[test]
fn a_sort_or_group_past_its_memory_spills_and_gives_the_same_rows() {
    let (roomy, cramped) = (Database::new(), Database::with(Options::new().memory_budget(1 << 20)));
    let fill = numbered(6000, "k: {$mod: [{$multiply: ['$n', 7919]}, 2500]}");
    for db in [&roomy, &cramped] {
        db.run(&fill);
    }
    let facet = "{$facet: {a: [{$count: 'n'}], b: [{$skip: 5999}]}}";
    for stages in
        ["{$sort: {k: -1}}", "{$group: {_id: '$k', all: {$push: '$n'}}}, {$sort: {_id: 1}}", facet]
    {
        let query = format!("db.c.aggregate([{stages}])");
        assert_eq!(cramped.run(&query), roomy.run(&query));
        let without_disk = format!("db.c.aggregate([{stages}], {{allowDiskUse: false}})");
        assert_eq!(cramped.try_run(&without_disk).unwrap_err().code(), 292);
    }
}

#[test]
fn a_value_that_explodes_is_refused() {
    let db = Database::new();
    for (steps, body, code) in [
        (1000, "['$$value']", 15),
        (1000, "['$$value', '$$value']", 10334),
        (40, "{$concat: ['$$value', '$$value']}", 146),
    ] {
        let reduce = format!(
            "{{$reduce: {{input: {{$range: [0, {steps}]}}, initialValue: 'sixteen letters.', in: {body}}}}}"
        );
        assert_eq!(
            db.try_run(&format!("db.aggregate([{{$documents: [{{n: {reduce}}}]}}])"))
                .unwrap_err()
                .code(),
            code
        );
    }
}

#[test]
fn views_that_read_each_other_are_refused() {
    let db = Database::new();
    db.run("db.c.insertOne({}); db.createView('a', 'b', [])");
    assert_eq!(db.try_run("db.createView('b', 'a', [])").unwrap_err().code(), 93);
    db.run("db.createView('b', 'c', [{$unionWith: 'a'}])");
    assert_eq!(db.try_run("db.a.find()").unwrap_err().code(), 165);
}

#[test]
fn a_sliding_window_gives_what_its_rows_give_afresh() {
    let db = Database::new();
    db.run(&numbered(60, "k: {$mod: [{$multiply: ['$n', 7.25]}, 11]}"));
    for name in ["$sum", "$avg", "$min", "$max", "$first", "$last", "$stdDevPop"] {
        for bounds in ["[-12, 3]", "[0, 'unbounded']", "[-2, 0]"] {
            let window = format!("window: {{documents: {bounds}}}");
            let rounded = |value: &str| format!("{{$round: [{value}, 6]}}");
            let (slid, afresh) = (rounded("'$slid'"), rounded(&format!("{{{name}: '$all'}}")));
            let query = format!(
                "db.c.aggregate([{{$setWindowFields: {{sortBy: {{n: 1}}, output: {{
                    slid: {{{name}: '$k', {window}}}, all: {{$push: '$k', {window}}}}}}}}},
                {{$match: {{$expr: {{$eq: [{slid}, {afresh}]}}}}}}]).itcount()"
            );
            assert_eq!(db.show(&query), "60", "{name} {bounds}");
        }
    }
}
