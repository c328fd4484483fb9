//! Whatever storage computes must be what the functions on rows compute, folded or not.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;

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
        "F()",
        "window(W) |> F()",
        "group(columns: [\"host\", \"_field\"]) |> F()",
        "aggregateWindow(W, fn: F)",
        "aggregateWindow(W, fn: F, createEmpty: false)",
        "aggregateWindow(W, fn: F, timeSrc: \"_start\")",
    ]);
    (function, window, shape).prop_map(|(function, window, shape)| {
        shape.replace("(W", &format!("({window}")).replace('F', function)
    })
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
            .map(|it| (it.name(), it.kind(), it.cells().collect::<Vec<_>>()))
            .collect();
        format!("{key:?} {columns:?}")
    };
    tables.into_iter().map(describe).collect()
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(8086), failure_persistence: None, ..Config::default() })]

    #[test]
    fn answers_are_the_same_with_push_down_on_and_off_and_after_folding(
        (folded, staged) in (any_lines(), any_lines()),
        zone in select(vec!["UTC", "America/New_York"]),
        (start, stop) in (900..3000, 0..600),
        condition in any_condition(),
        stage in any_stage(),
    ) {
        let fixture = Fixture::new(&folded);
        fixture.store.fold().unwrap();
        fixture.write(&staged);
        let script = format!(
            r#"import "timezone" option location = timezone.location(name: "{zone}")
            from(bucket: "b") |> range(start: -{start}m, stop: -{stop}m) |> filter(fn: (r) => {condition}) |> {stage}"#
        );
        let answer = |push_down| canonical(fixture.run(&script, &Options::default().push_down(push_down)).unwrap());
        let row_by_row = answer(false);
        prop_assert_eq!(&answer(true), &row_by_row, "{}", script);
        fixture.store.fold().unwrap();
        prop_assert_eq!(&answer(true), &row_by_row, "folded: {}", script);
    }
}
