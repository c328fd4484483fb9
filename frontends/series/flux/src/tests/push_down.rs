//! Whatever storage computes must be what the functions on rows compute, folded or not.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use trefoil_series::time::SECOND;
use trefoil_series::{Predicate, TimeRange};

use super::*;
use crate::table::SPILLS;

/// Points around the clock change that is a few hours before `now()`. Quarters add up exactly.
fn any_lines() -> impl Strategy<Value = String> {
    let tags = select(vec!["", ",host=a", ",host=b", ",host=a,zone=a", ",zone=b"]);
    let run = (select(vec!["a", "b"]), tags, 0..200i64, 1..90i64, 1..9i64).prop_map(
        |(name, tags, start, count, seed)| {
            let line = |step| {
                let value = (step + 1) * seed % 11;
                format!(
                    "{name}{tags} a={},b={value}i {}\n",
                    value as f64 / 4.0,
                    NOW_SECONDS - (start + step) * 600
                )
            };
            (0..count).map(line).collect::<String>()
        },
    );
    vec(run, 0..4).prop_map(|runs| runs.concat())
}

fn any_condition() -> impl Strategy<Value = String> {
    let column = select(vec!["r._measurement", "r._field", "r.host", "r[\"zone\"]"]);
    let test = select(vec![
        "$ == \"a\"",
        "\"b\" != $",
        "$ == \"\"",
        "$ != \"\"",
        "$ =~ /a|c/",
        "$ =~ /.*/",
        "$ !~ /b/",
        "exists $",
        "contains(value: $, set: [\"a\", \"\"])",
        "$ > \"a\"",
        "r._value > 1",
        "1 < 2",
        "(if false then true else $ == \"b\")",
    ]);
    (column, test).prop_map(|(column, test)| test.replace('$', column)).prop_recursive(
        2,
        4,
        2,
        |inner| {
            prop_oneof![
                (inner.clone(), select(vec!["and", "or"]), inner.clone())
                    .prop_map(|(left, word, right)| format!("({left} {word} {right})")),
                inner.prop_map(|inner| format!("(not {inner})")),
            ]
        },
    )
}

fn any_stage() -> impl Strategy<Value = String> {
    let function = select(vec!["count", "sum", "mean", "min", "max", "first", "last"]);
    let window = select(vec![
        "every: 1h",
        "every: 170m, offset: -7m",
        "every: 1d",
        "every: 1mo",
        "every: 2h, period: 3h",
    ]);
    let shape = select(vec![
        "limit(n: 1000)",
        "limit(n: 2, offset: 1)",
        "tail(n: 2, offset: 1)",
        "top(n: 3)",
        "top(n: 1)",
        "sort() |> limit(n: 1)",
        "bottom(n: 0)",
        "top(n: 2, columns: [\"zone\", \"_value\"])",
        "sort(columns: [\"_time\"], desc: true) |> limit(n: 2, offset: 1)",
        "bottom(n: 4, columns: [\"_time\"])",
        "distinct(column: \"host\")",
        "keys()",
        "F()",
        "window(W) |> F()",
        "group(columns: [\"host\", \"_field\"]) |> F()",
        "aggregateWindow(W, fn: F)",
        "aggregateWindow(W, fn: F, createEmpty: false)",
        "aggregateWindow(W, fn: F, timeSrc: \"_start\")",
    ]);
    let reshaping = select(vec![
        "",
        "",
        "",
        "group(columns: [\"_field\"]) |> ",
        "group(columns: [\"_field\", \"zone\"]) |> ",
        "group(mode: \"except\", columns: [\"_time\", \"_value\", \"host\"]) |> ",
        "keep(columns: [\"_time\", \"_value\", \"_field\", \"host\"]) |> ",
        "drop(columns: [\"_start\", \"_stop\"]) |> ",
        "drop(columns: [\"host\"]) |> rename(columns: {_measurement: \"m\"}) |> group(columns: [\"_field\", \"m\"]) |> ",
        "group(columns: [\"_field\", \"_value\"]) |> ",
        "group() |> ",
    ]);
    (function, window, shape, reshaping).prop_map(|(function, window, shape, reshaping)| {
        reshaping.to_owned() + &shape.replace("(W", &format!("({window}")).replace('F', function)
    })
}

/// A mean of means may differ from a mean of points in its last bits.
fn rounded(cell: crate::Cell) -> crate::Cell {
    if let crate::Cell::Float(number) = cell {
        crate::Cell::Float((number * 1e9).round())
    } else {
        cell
    }
}

/// Each table as its sorted columns, with the parts of a table joined and the tables sorted by key.
fn canonical(parts: Vec<crate::Table>) -> Vec<String> {
    let mut tables = std::collections::BTreeMap::<_, crate::Table>::new();
    parts.iter().for_each(|part| tables.entry(part.key()).or_default().append(part).unwrap());
    let describe = |(key, mut table): (_, crate::Table)| {
        table.columns.sort_by(|left, right| left.name.cmp(&right.name));
        let columns: Vec<_> = table
            .columns
            .iter()
            .map(|it| (it.name(), it.kind(), it.cells().map(rounded).collect::<Vec<_>>()))
            .collect();
        format!("{key:?} {columns:?}")
    };
    tables.into_iter().map(describe).collect()
}

proptest! {
    #![proptest_config(Config { cases: 700, rng_seed: RngSeed::Fixed(8086), failure_persistence: None, ..Config::default() })]

    #[test]
    fn answers_are_the_same_with_push_down_on_and_off_and_after_folding(
        (folded, staged) in (any_lines(), any_lines()),
        zone in select(vec!["UTC", "America/New_York"]),
        (start, stop) in (900..3000, 0..600),
        condition in any_condition(),
        stage in any_stage(),
        (deleted, retained) in (0..3000_i64, 900..4000_i64),
    ) {
        let fixture = Fixture::new(&folded);
        fixture.store.fold().unwrap();
        fixture.write(&staged);
        let minutes = |count: i64| count * 60 * SECOND;
        let (store, now) = (&fixture.store, NOW_SECONDS * SECOND);
        let bucket = store.ensure_bucket(&fixture.organization, "b").unwrap();
        let range = TimeRange::new(now - minutes(deleted + 200), now - minutes(deleted));
        store.delete(&bucket, range, &Predicate::tag("host", "a")).unwrap();
        store.update_bucket(bucket.id, |_, settings| settings.retention = Some(minutes(retained))).unwrap();
        let script = format!(
            r#"import "timezone" option location = timezone.location(name: "{zone}")
            from(bucket: "b") |> range(start: -{start}m, stop: -{stop}m) |> filter(fn: (r) => {condition}) |> {stage}"#
        );
        let answer = |push_down| fixture.run(&script, &Options::default().push_down(push_down)).map(canonical).ok();
        let row_by_row = answer(false);
        // The two types of field clash in one table, and no result can replace a `_value` that is in the key.
        let may_fail = stage.starts_with("group()") || stage.starts_with(r#"group(columns: ["_field", "_value"])"#);
        prop_assert!(row_by_row.is_some() || may_fail, "{}", script);
        prop_assert_eq!(&answer(true), &row_by_row, "{}", script);
        fixture.store.fold().unwrap();
        prop_assert_eq!(&answer(true), &row_by_row, "folded: {}", script);
    }
}

#[test]
fn the_points_read_do_not_grow_with_the_length_of_the_series() {
    let [short, long] = [4096, 40_960].map(|count| {
        let line =
            |number: i64| format!("m,host=h{} v={}i {}\n", number % 2, number / 2 % 50, number / 2);
        Fixture::new(&String::from_iter((0..2 * count).map(line))).with_memory(1 << 20)
    });
    for (stage, points) in [
        ("limit(n: 3)", 8192),
        ("tail(n: 3)", 8192),
        (r#"group() |> sort(columns: ["_time"], desc: true) |> limit(n: 3)"#, 8192),
        (r#"keep(columns: ["host"]) |> group() |> distinct(column: "host")"#, 8192),
        ("keys()", 8192),
        ("group() |> mean()", 0),
        ("group() |> top(n: 1)", 0),
        ("group() |> aggregateWindow(every: 1h, fn: mean, createEmpty: false)", 0),
        ("group() |> window(every: 1h) |> max()", 0),
        (r#"keep(columns: ["_time", "_value"]) |> aggregateWindow(every: 1h, fn: count)"#, 0),
        (r#"rename(columns: {host: "h"}) |> last()"#, 0),
    ] {
        for fixture in [&short, &long] {
            let options = Options::default();
            let script = format!(r#"from(bucket: "b") |> range(start: 0, stop: 50000) |> {stage}"#);
            assert!(!fixture.run(&script, &options).unwrap().is_empty());
            assert_eq!(options.examined.points(), points, "{stage}");
        }
    }
}

#[test]
fn the_top_of_a_group_holds_only_its_rows() {
    for count in [3000, 30_000] {
        let line = |number: i64| {
            format!("m,host=h{} v={}i {number}\n", number % 100, number * 7919 % count)
        };
        let fixture = Fixture::new(&String::from_iter((0..count).map(line))).with_memory(32 << 10);
        let read = r#"from(bucket: "b") |> range(start: 0, stop: 50000)"#;
        for (stage, answer) in [
            ("group() |> top(n: 2)", format!("{}, {}", count - 1, count - 2)),
            ("map(fn: (r) => ({r with w: 1})) |> group() |> bottom(n: 1)", "0".into()),
            ("group() |> sort() |> limit(n: 1, offset: 4)", "4".into()),
        ] {
            let script = format!("{read} |> {stage}");
            SPILLS.set(0);
            assert_eq!((fixture.show(&script, "_value"), SPILLS.get()), (answer, 0));
            fixture.run(&script, &Options::default().push_down(false)).unwrap();
            assert!(SPILLS.get() > 0, "the whole group does not fit: {stage}");
        }
    }
}

#[test]
fn a_tag_of_fields_of_several_types_has_its_distinct_values() {
    let fixture = Fixture::new("m,host=a f=1,i=1i 1\nm,host=b s=\"x\" 2");
    let script = r#"from(bucket: "b") |> range(start: 0) |> group() |> distinct(column: "host")"#;
    assert_eq!(fixture.show(script, "_value"), "a, b");
}

#[test]
fn the_top_row_of_strings_booleans_and_zeros_is_that_of_a_sort() {
    let fixture =
        Fixture::new("m b=f,s=\"b\",z=-0.0 1\nm b=t,s=\"é\",z=0.0 2\nm b=t,s=\"a\",z=-0.0 3");
    for stage in ["top(n: 1)", "bottom(n: 1)"] {
        let script = format!(r#"from(bucket: "b") |> range(start: 0) |> {stage}"#);
        let answer = |push_down| {
            canonical(fixture.run(&script, &Options::default().push_down(push_down)).unwrap())
        };
        assert_eq!(answer(true), answer(false), "{stage}");
    }
}

#[test]
fn grouped_windows_have_their_columns_in_the_order_of_the_functions_on_rows() {
    let fixture = Fixture::new("m,host=a,zone=z v=1 1\nm,host=b,zone=z v=2 2");
    let read = r#"from(bucket: "b") |> range(start: 0, stop: 60)"#;
    for group in [r#"["zone"]"#, r#"["_field", "_stop"]"#] {
        for function in ["count", "sum", "mean", "max"] {
            for stage in [
                format!("window(every: 1m) |> {function}()"),
                format!("aggregateWindow(every: 1m, fn: {function})"),
            ] {
                let script = format!("{read} |> group(columns: {group}) |> {stage}");
                let names = |push_down| {
                    let tables = fixture.run(&script, &Options::default().push_down(push_down));
                    Vec::from_iter(tables.unwrap()[0].columns.iter().map(|it| it.name.clone()))
                };
                assert_eq!(names(true), names(false), "{script}");
            }
        }
    }
}

#[test]
fn a_selector_takes_the_earlier_of_two_zeros_whatever_their_signs() {
    let fixture =
        Fixture::new("m,host=a v=0.0 1\nm,host=a v=-0.0 2\nm,host=b v=-0.0 3\nm,host=b v=0.0 4");
    for stage in ["min()", "max()", r#"rename(columns: {host: "h"}) |> max()"#] {
        let script = format!(
            r#"from(bucket: "b") |> range(start: 0) |> {stage} |> map(fn: (r) => ({{r with at: int(v: r._time) / 1000000000}}))"#
        );
        for push_down in [true, false] {
            let tables = fixture.run(&script, &Options::default().push_down(push_down)).unwrap();
            let seconds = tables.iter().map(|table| table.column("at").unwrap().get(0));
            assert!(seconds.eq([1, 3].map(crate::Cell::Int)), "{stage}, {push_down}");
        }
    }
}
