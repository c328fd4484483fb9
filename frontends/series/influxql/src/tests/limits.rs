//! Statements that would take too much stop with a clear error, on a thread's ordinary stack.

use std::time::Duration;

use trefoil_engine::Request;

use super::*;

const YEAR: &str = "FROM m WHERE time >= 0 AND time < '1971-01-01'";

fn many_points() -> String {
    (0..40_000).map(|time| format!("m v={time}i {time}\n")).collect()
}

fn with_memory(bytes: usize, lines: &str) -> Context {
    let db = holding(lines);
    db.store.fold().unwrap();
    let scope = db.store.snapshot().unwrap().transaction().engine().scope();
    Context { store: Store::new(scope.with_request(Request::with_own_memory(bytes))), ..db }
}

#[test]
fn a_query_gets_only_the_memory_that_others_leave() {
    let db = with_memory(2 << 20, &many_points());
    let mut others = db.store.request().reservation();
    others.grow(2 << 20).unwrap();
    assert!(db.error("SELECT median(v) FROM m").contains("try again"));
    drop(others);
    assert_eq!(db.show("SELECT median(v) FROM m"), "0 19999.5");
}

#[test]
fn a_client_that_leaves_stops_its_query() {
    let mut db = holding(&many_points());
    let scope = db.store.snapshot().unwrap().transaction().engine().scope();
    let request = scope.request().until(|| true);
    db.store = Store::new(scope.with_request(request));
    let endless = "SELECT holt_winters(sum(v), 1, 300) FROM m WHERE time >= 0 AND time < 40000s GROUP BY time(1s)";
    assert!(db.error(endless).contains("the client has left"));
}

#[test]
fn a_window_of_a_nanosecond_over_a_year_is_refused() {
    let db = holding("m v=1 1\nm v=2 31000000");
    for (fields, fill, limit) in [
        ("mean(v)", "null", "the limit is 10000000"),
        ("median(v)", "previous", "the limit is 10000000"),
        ("derivative(sum(v))", "0", "the limit is 10000000"),
        ("holt_winters(sum(v), 1, 0)", "none", "memory limit of 67108864 bytes"),
    ] {
        let message = db.error(&format!("SELECT {fields} {YEAR} GROUP BY time(1ns) fill({fill})"));
        assert!(message.contains(limit), "{fields}: {message}");
    }
    assert_eq!(
        db.show(&format!("SELECT sum(v) {YEAR} GROUP BY time(1ns) fill(none)")),
        "1 1.0, 31000000 2.0"
    );
}

#[test]
fn rows_stream_within_a_limit_that_a_median_exceeds() {
    let db = with_memory(256 << 10, &many_points());
    assert_eq!(db.show("SELECT v * 2 FROM m WHERE v % 2 = 1 LIMIT 1 OFFSET 19999"), "39999 79998");
    assert_eq!(db.show("SELECT sum(difference) FROM (SELECT difference(v) FROM m)"), "0 39999");
    assert_eq!(db.show("SELECT top(v, 1) FROM m"), "39999 39999");
    assert!(db.error("SELECT median(v) FROM m").contains("memory limit"));
}

#[test]
fn aggregates_and_counts_of_many_series_hold_one_at_a_time() {
    let lines: String =
        (0..5000).map(|host| format!("m,host=h{host},rack=r{} v=1i 1\n", host % 2)).collect();
    let db = with_memory(256 << 10, &lines);
    for page in ["", "SLIMIT 2"] {
        let statement = format!("SELECT count(v), max(v) FROM m GROUP BY rack {page}");
        assert_eq!(db.show(&statement), "0 2500 1 | 0 2500 1");
    }
    assert_eq!(
        db.show("SHOW SERIES CARDINALITY; SHOW SERIES LIMIT 1 OFFSET 1"),
        "5000 | m,host=h1,rack=r1"
    );
    assert!(db.error("SELECT v FROM m").contains("memory limit"));
}

#[test]
fn aggregates_by_more_groups_than_memory_holds_give_the_same_answers() {
    let line = |number: usize| {
        let (measurement, device, port) = (["a", "ab"][number % 2], number % 1499, number / 3000);
        format!(
            "{measurement},port={port},unit=é{device} v={number}i,f={device}.5,s=\"{port}\" {}\n",
            number % 7
        )
    };
    let lines = (0..6000).map(line).collect::<String>() + "a,port=0 v=-1i 2";
    let (roomy, tight) = (with_memory(64 << 20, &lines), with_memory(256 << 10, &lines));
    let both = "FROM a, ab WHERE time >= 1s AND time < 8s";
    for statement in [
        format!("SELECT last(v), mean(f), count(s) {both} GROUP BY unit"),
        format!("SELECT max(v), s, port {both} AND v % 3 = 1 GROUP BY unit ORDER BY time DESC"),
        format!("SELECT difference(sum(v)) {both} GROUP BY time(2s), unit SLIMIT 9 SOFFSET 700"),
        format!("SELECT first(s) {both} GROUP BY * ORDER BY time DESC SLIMIT 3 SOFFSET 1"),
    ] {
        let [expected, found] = [&roomy, &tight].map(|db| db.run(&statement, &Parameters::new()));
        let expected = expected.unwrap();
        assert!(expected.len() > 2 && found.unwrap() == expected, "{statement}");
    }
    assert!(tight.error("SELECT median(v) FROM a, ab GROUP BY unit").contains("memory limit"));
}

#[test]
fn long_work_meets_the_time_limit() {
    let mut db = holding(&many_points());
    db.store = db.store.within(Duration::ZERO);
    for statement in [
        "SELECT v FROM m WHERE v < 0",
        "SELECT count(v) FROM m WHERE time > -1000d GROUP BY time(1m)",
    ] {
        assert!(db.error(statement).contains("time limit"), "{statement}");
    }
}

#[test]
fn nesting_and_size_are_bounded() {
    let db = holding("m,host=h7 v=1 1");
    for (statement, limit) in [
        (format!("SELECT {}v", "(".repeat(100_000)), "limit of 100"),
        (format!("SELECT {}v", "abs(".repeat(100_000)), "limit of 100"),
        (format!("SELECT {}v", "- ".repeat(100_000)), "limit of 100"),
        (format!("SELECT v{} FROM m", " + 1".repeat(100_000)), "limit of 100"),
        ("SELECT v FROM (".repeat(100_000), "limit of 100"),
        (format!("SELECT v{} FROM m", ", v".repeat(10_000)), "limit of 10000 columns"),
        (" ".repeat(5 << 20), "limit of 4194304 bytes"),
    ] {
        let message = db.error(&statement);
        assert!(message.contains(limit), "{}: {message}", &statement[..25]);
    }
    let hosts: String = (0..2000).map(|host| format!("host = 'h{host}' OR ")).collect();
    assert_eq!(db.show(&format!("SELECT v FROM m WHERE {hosts} v > 5")), "1 1.0");
    assert_eq!(
        db.show(&format!("SELECT v FROM {}m{}", "(SELECT v FROM ".repeat(19), ")".repeat(19))),
        "1 1.0"
    );
}

#[test]
fn windows_that_take_most_of_the_memory_are_not_held_twice() {
    let line =
        |step: usize| format!("m,host=h{} v=\"{}\" {}\n", step % 50, "x".repeat(45_000), step * 60);
    let db = with_memory(8 << 20, &(0..100).map(line).collect::<String>());
    let statement = "SELECT last(v) FROM m WHERE time >= 0 AND time < 6000s GROUP BY time(1m)";
    assert!(db.show(statement).len() > 100 * 45_000);
}
