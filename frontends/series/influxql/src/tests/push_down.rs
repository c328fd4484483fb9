//! Whatever storage computes must be what checking and adding up each row gives, folded or not.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// Some runs are long enough for a chunk to have a summary, and the sums of its hours. Quarters add up exactly.
fn any_lines() -> impl Strategy<Value = String> {
    let tags = select(vec!["", ",host=a", ",host=b", ",host=a,zone=a", ",zone=b"]);
    let fields = select(vec!["f=F", "i=Ii", "f=F,i=Ii,s=\"I\""]);
    let length = prop_oneof![5 => (1..90i64, Just(600)), 1 => (256..270i64, Just(60))];
    let run = (select(vec!["m", "n"]), tags, fields, 0..200i64, length, 1..9i64);
    let lines = run.prop_map(|(name, tags, fields, start, (count, gap), seed)| {
        let line = |step| {
            let value: i64 =
                if count < 256 { (step + 1) * seed % 11 } else { i64::pow(step + seed, 4) % 1009 };
            let fields = fields
                .replace('F', &(value as f64 / 4.0).to_string())
                .replace('I', &value.to_string());
            format!("{name}{tags} {fields} {}\n", start * 600 + step * gap)
        };
        (0..count).map(line).collect::<String>()
    });
    vec(lines, 0..5).prop_map(|runs| runs.concat())
}

fn any_condition() -> impl Strategy<Value = String> {
    let name = select(vec!["host", "zone::tag", "absent", "_name"]);
    let test = select(vec![
        "$ = 'a'",
        "'b' != $",
        "$ = ''",
        "$ != ''",
        "$ =~ /a|m/",
        "$ =~ /.*/",
        "$ !~ /b/",
        "$ > 'a'",
        "f > 1",
        "1 < 2",
    ]);
    (name, test).prop_map(|(name, test)| test.replace('$', name)).prop_recursive(2, 4, 2, |inner| {
        (inner.clone(), select(vec!["AND", "OR"]), inner)
            .prop_map(|(left, word, right)| format!("({left} {word} {right})"))
    })
}

fn any_statement() -> impl Strategy<Value = String> {
    let function = select(vec!["count", "sum", "mean", "min", "max", "first", "last"]);
    let shape = select(vec![
        "SELECT * $ GROUP BY T",
        "SELECT * $ GROUP BY T LIMIT 1",
        "SELECT i, host $ GROUP BY T ORDER BY time DESC LIMIT 1 OFFSET 1",
        "SELECT F(*) $ GROUP BY T",
        "SELECT F(i) $ GROUP BY T",
        "SELECT F(*) $ GROUP BY time(1h), T",
        "SELECT F(*) $ GROUP BY time(2h), T",
        "SELECT F(f), count(s) $ GROUP BY time(170m, -7m), T fill(previous)",
        "SELECT F(i) $ GROUP BY time(1d), T ORDER BY time DESC tz('Asia/Kolkata')",
        "SELECT F(i), difference(F(f)) $ GROUP BY time(3h), T",
        "SELECT max(v) FROM (SELECT F(f) AS v $ GROUP BY time(2h), *) GROUP BY T",
    ]);
    let tags = select(vec!["absent", "host", "*"]);
    (shape, function, tags, -50..1500, 600..3000, any_condition()).prop_map(
        |(shape, function, tags, start, length, condition)| {
            let source = format!(
                "FROM m, n WHERE time >= {start}m AND time < {}m AND {condition}",
                start + length
            );
            shape
                .replace("F(", &format!("{function}("))
                .replace(" T", &format!(" {tags}"))
                .replace('$', &source)
        },
    )
}

/// A mean of means may differ from a mean of points in its last bits.
fn rounded(mut tables: Vec<Table>) -> Vec<Table> {
    for cell in tables.iter_mut().flat_map(|table| &mut table.rows).flatten() {
        if let Cell::Value(trefoil_series::FieldValue::Float(number)) = cell {
            *number = (*number * 1e9).round();
        }
    }
    tables
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(8086), failure_persistence: None, ..Config::default() })]

    #[test]
    fn answers_are_the_same_with_push_down_on_and_off_and_after_folding(
        (folded, staged) in (any_lines(), any_lines()),
        deleted in proptest::option::of(0..2000),
        statement in any_statement(),
    ) {
        let db = holding(&folded);
        db.store.fold().unwrap();
        if let Some(start) = deleted {
            db.show(&format!("DELETE WHERE host = 'a' AND time >= {start}m AND time < {start}m + 5h"));
        }
        db.write(&staged);
        let answer = |pushes_down| rounded(Context { pushes_down, ..db.clone() }.run(&statement, &Parameters::new()).unwrap());
        let row_by_row = answer(false);
        prop_assert_eq!(&answer(true), &row_by_row, "{}", statement);
        db.store.fold().unwrap();
        prop_assert_eq!(&answer(true), &row_by_row, "folded: {}", statement);
    }
}

/// Many short series with ties in time, and with tags whose punctuation sorts between that of a scan and of a listing.
fn any_fleet() -> impl Strategy<Value = String> {
    let value = || {
        let long = "x".repeat(230);
        let (longer, longest) = (format!("{long}a"), format!("{long}b"));
        let values = ["1", "1!", "1\\ z", "1\\,", "10", "2", "b", "é", &long, &longer, &longest];
        select(Vec::from(values.map(String::from)))
    };
    let tag = move |key: &'static str| {
        proptest::option::weighted(0.6, value())
            .prop_map(move |it| it.map_or(String::new(), |it| format!(",{key}={it}")))
    };
    let line = (
        select(vec!["m", "m", "n"]),
        tag("a"),
        tag("a0"),
        tag("b"),
        select(vec!["f", "g"]),
        0..9,
        0..40,
    );
    let line = line.prop_map(|(name, a, a0, b, field, value, time)| {
        format!("{name}{a}{a0}{b} {field}={value} {time}\n")
    });
    prop_oneof![4 => vec(line.clone(), 0..60), 1 => vec(line, 700)].prop_map(|lines| lines.concat())
}

fn any_limited_statement() -> impl Strategy<Value = String> {
    let shape = select(vec![
        "SELECT * FROM m $ #",
        "SELECT f FROM m, n $ AND g > 2 GROUP BY b #",
        "SELECT * FROM m, (SELECT g FROM m) $ ORDER BY time DESC #",
        "SELECT * FROM m $ GROUP BY a # S#",
        "SELECT count(f) FROM /./ $ GROUP BY * S#",
        "SELECT last(g) FROM m $ GROUP BY a0, b ORDER BY time DESC S#",
        "SHOW SERIES $ #",
        "SHOW SERIES FROM n, m $ #",
        "SHOW MEASUREMENTS #",
        "SHOW TAG VALUES WITH KEY = a $ #",
        "SHOW TAG VALUES WITH KEY =~ /./ $ #",
    ]);
    let condition =
        select(vec!["time >= 0s", "time > 20s", "time < 9s", "b != '2'", "a = '1'", "a =~ /1|x/"]);
    (shape, condition, 1..12, 0..3).prop_map(|(shape, condition, limit, offset)| {
        // With push-down off, `SLIMIT` counts the groups that a condition on tags empties.
        let condition = if shape.contains("S#") && !condition.starts_with("time") {
            "1 < 2"
        } else {
            condition
        };
        shape
            .replace("S#", &format!("SLIMIT {limit} SOFFSET {offset}"))
            .replace('#', &format!("LIMIT {limit} OFFSET {offset}"))
            .replace('$', &format!("WHERE {condition}"))
    })
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(8086), failure_persistence: None, ..Config::default() })]

    #[test]
    fn limits_give_the_start_of_what_reading_everything_gives(
        (folded, staged) in (any_fleet(), any_fleet()),
        (deleted, expired) in (0..40, 0..12_u64),
        statements in vec(any_limited_statement(), 8),
    ) {
        let clock = new_clock();
        let db = database(&Engine::in_memory(options(&clock, TimeSeries::new())).unwrap());
        db.show("ALTER RETENTION POLICY autogen ON db DURATION 1h");
        db.write(&folded);
        db.store.fold().unwrap();
        db.show(&format!("DELETE WHERE b != '1' AND time >= {deleted}s AND time < {deleted}s + 8s"));
        db.write(&staged);
        clock.advance(std::time::Duration::from_secs(expired));
        for statement in statements {
            let answer = |pushes_down| Context { pushes_down, ..db.clone() }.run(&statement, &Parameters::new()).unwrap();
            prop_assert_eq!(answer(true), answer(false), "{}", statement);
        }
    }
}

#[test]
fn short_series_are_read_in_the_order_of_their_keys_whatever_their_groups() {
    let line = |host: usize| format!("m,host=h{host:02},rack=r{} v={host}i {host}\n", host % 3);
    let db = holding(&(0..30).map(line).collect::<String>());
    db.store.fold().unwrap();
    let (answer, trace) =
        trefoil_engine::trace::record(false, || db.show("SELECT sum(v) FROM m GROUP BY rack"));
    assert_eq!(answer, "0 135 | 0 145 | 0 155");
    let accesses = trace.lines(db.store.snapshot().unwrap().transaction()).unwrap();
    let count =
        |verb| accesses.iter().filter(|it| it.starts_with(verb) && it.contains(" chunk ")).count();
    assert_eq!((count("scan"), count("next")), (16, 30), "{accesses:#?}");
}

#[test]
fn groups_that_begin_to_aggregate_midway_give_the_same_answers() {
    // Later hosts bring earlier windows, and after a long one the others are listed.
    let lines = (0..40_i64).flat_map(|host| {
        let count = if host == 12 { 30_000 } else { 3 };
        let line = move |step| {
            format!(
                "m,host=h{host:02},rack=r{} v={}i {}\n",
                host % 2,
                host * step % 7,
                200 - 5 * host + step
            )
        };
        (0..count).map(line)
    });
    let db = holding(&lines.collect::<String>());
    db.store.fold().unwrap();
    for fields in ["sum(v), difference(max(v))", "last(v)"] {
        let statement = format!(
            "SELECT {fields} FROM m WHERE time >= 20s AND time < 40000s GROUP BY time(5000s, 90s), rack"
        );
        let listed = db.show(&format!("{statement} SLIMIT 9"));
        assert_eq!((listed.matches('|').count(), db.show(&statement)), (1, listed));
    }
}

#[test]
fn windows_that_overlap_at_a_change_of_the_clock_share_no_point() {
    // From midnight of the day when New York's clocks go back in 2026.
    let start = 1_793_491_200;
    let db =
        holding(&String::from_iter((0..120).map(|it| format!("m v={it}i {}\n", start + it * 300))));
    for minutes in [7, 25, 40, 45, 50, 90, 120] {
        let statement = format!(
            "SELECT count(v), last(v) FROM m WHERE time >= {start}s AND time < {start}s + 10h \
             GROUP BY time({minutes}m) tz('America/New_York')"
        );
        let answer = |pushes_down| Context { pushes_down, ..db.clone() }.show(&statement);
        assert_eq!(answer(true), answer(false), "{minutes}");
    }
}
