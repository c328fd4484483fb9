//! Scripts that would take too much stop with a clear error, on a thread's ordinary stack.

use std::time::Duration;

use super::*;

const YEAR: &str = r#"from(bucket: "b") |> range(start: 0, stop: 1971-01-01)"#;

#[test]
fn a_window_of_a_nanosecond_over_a_year_is_refused() {
    let fixture = Fixture::new("m v=1 1\nm v=2 31000000");
    for stage in [
        "aggregateWindow(every: 1ns, fn: mean)",
        "aggregateWindow(every: 1ns, fn: median)",
        "window(every: 1ns, createEmpty: true)",
        "window(every: 1ns, period: 1d)",
        "interpolate.linear(every: 1ns)",
        "holtWinters(n: 1, interval: 1ns)",
    ] {
        let message = fixture.error(&format!("import \"interpolate\" {YEAR} |> {stage}"));
        assert!(message.contains("memory limit of 67108864 bytes"), "{stage}: {message}");
    }
    assert_eq!(
        fixture.show(
            &format!("{YEAR} |> aggregateWindow(every: 1ns, fn: sum, createEmpty: false)"),
            "_value"
        ),
        "1, 2"
    );
}

#[test]
fn row_by_row_pipelines_stream_within_a_limit_that_a_median_exceeds() {
    let lines: String = (0..40_000).map(|time| format!("m v={time}i {time}\n")).collect();
    let fixture = Fixture::new(&lines).with_memory(256 << 10);
    let streamed = "filter(fn: (r) => r._value % 2 == 1) |> map(fn: (r) => ({r with w: r._value * 2})) |> limit(n: 1, offset: 19999)";
    assert_eq!(fixture.show(&format!("{YEAR} |> {streamed}"), "w"), "79998");
    assert_eq!(fixture.show(&format!("{YEAR} |> group() |> count()"), "_value"), "40000");
    assert!(fixture.error(&format!("{YEAR} |> median()")).contains("memory limit"));
}

#[test]
fn sorts_pivots_joins_and_groups_spill_and_give_the_same_tables() {
    let line = |time: u64| {
        let (host, shuffled) = (time % 3, time * 7919 % 5000);
        let sparse = if time.is_multiple_of(7) { ",w=0.5" } else { "" };
        format!("m,host=h{host} v={shuffled}i,text=\"{shuffled:090}\"{sparse} {time}\n")
    };
    let roomy = Fixture::new(&(0..9000).map(line).collect::<String>());
    let cramped = roomy.with_memory(768 << 10);
    let field = |name| format!("{YEAR} |> filter(fn: (r) => r._field == \"{name}\")");
    let (text, v, w) = (field("text"), field("v"), field("w"));
    let all = |stream: &str| format!("({stream} |> group())");
    let by_time = r#"pivot(rowKey: ["_time"], columnKey: ["_field"], valueColumn: "_value")"#;
    for (script, columns, rows) in [
        (format!("{} |> sort(desc: true)", all(&text)), "_time host _value", 9000),
        (format!("{} |> top(n: 5)", all(&text)), "_time _value", 5),
        (format!("{text} |> group(columns: [\"_field\"])"), "_time host _value", 9000),
        (format!("{YEAR} |> drop(columns: [\"host\"]) |> {by_time}"), "_time text v w", 9000),
        (
            format!(
                r#"{} |> pivot(rowKey: ["_value"], columnKey: ["host"], valueColumn: "_time")"#,
                all(&text)
            ),
            "_value h0 h1 h2",
            5000,
        ),
        (
            format!(r#"join(tables: {{a: {text}, b: {v}}}, on: ["_time"])"#),
            "_time host_a _value_a _value_b",
            9000,
        ),
        (
            format!(
                r#"import "join" join.full(left: {}, right: {}, on: (l, r) => l._time == r._time,
                as: (l, r) => ({{w: l._value, text: r._value}}))"#,
                all(&w),
                all(&text)
            ),
            "w text",
            9000,
        ),
    ] {
        let expected = roomy.show(&script, columns).replace(" |", ",");
        assert_eq!(expected.split(',').count(), rows, "{script}");
        assert!(cramped.show(&script, columns).replace(" |", ",") == expected, "{script}");
    }
    let sorted = cramped.show(&format!("{} |> sort()", all(&v)), "_value").replace(" |", ",");
    assert!(sorted.split(", ").map(|it| it.parse::<u64>().unwrap()).is_sorted());
}

/// `first`, then `count` statements in which `$` is the previous variable, then `last`.
fn chain(first: &str, next: &str, count: usize, last: &str) -> String {
    let middle: String = (0..count)
        .map(|number| format!("v{} = {}\n", number + 1, next.replace('$', &format!("v{number}"))))
        .collect();
    format!("v0 = {first}\n{middle}{}", last.replace('$', &format!("v{count}")))
}

#[test]
fn exponential_work_meets_the_time_limit() {
    let mut fixture = Fixture::new("");
    fixture.store = fixture.store.within(Duration::from_millis(50));
    let message =
        fixture.error(&chain("() => 1", "() => { f = $ return f() + f() }", 60, "x = $()"));
    assert!(message.contains("time limit of 50ms"), "{message}");
}

#[test]
fn nesting_and_size_are_bounded() {
    let fixture = Fixture::new("m v=1 1");
    for (script, limit) in [
        (format!("x = {}1", "(".repeat(100_000)), "nested at most 64"),
        (format!("x = {}1", "(r) => ".repeat(10_000)), "nested at most 64"),
        (format!("x = {}1", "\"${".repeat(10_000)), "nested at most 64"),
        (format!("x = {}1", "- ".repeat(100_000)), "at most 200 operations"),
        (format!("x = 1{}", " + 1".repeat(100_000)), "at most 200 operations"),
        ("f = (g) => g(g) x = f(g: f)".into(), "nested at most 400"),
        (
            format!(
                "f = (g) => {YEAR} |> map(fn: (r) => ({{v: g(g) |> findRecord(fn: (key) => true, idx: 0)}})) f(g: f)"
            ),
            "nested at most 400",
        ),
        (chain("1", "[$]", 5000, ""), "nested at most 200"),
        (chain(YEAR, "$ |> fill(value: 0.0)", 5000, "$"), "nested at most 200"),
        (chain("\"ab\"", "$ + $", 60, ""), "memory limit of 67108864 bytes"),
        (chain("[1]", "[$, $]", 60, ""), "memory limit of 67108864 bytes"),
    ] {
        let message = fixture.error(&script);
        assert!(message.contains(limit), "{}: {message}", &script[..25]);
    }
    let many_hosts = (0..2000).map(|host| format!("r.host == \"h{host}\" or ")).collect::<String>();
    assert_eq!(
        fixture.show(
            &format!("{YEAR} |> filter(fn: (r) => {many_hosts} r._field == \"v\")"),
            "_value"
        ),
        "1"
    );
    assert_eq!(fixture.show(&chain(YEAR, "$ |> sort()", 190, "$"), "_value"), "1");
}
