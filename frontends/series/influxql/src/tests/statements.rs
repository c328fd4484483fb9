//! What InfluxDB 1.6 cannot confirm, because it lacks it or gets it wrong. Answers are from the manual.

use super::*;

#[test]
fn many_groups_come_in_order_whichever_thread_computes_them() {
    let line = |number: i64| format!("m,host=h{:03} v={number}i {}\n", number % 301, number / 301);
    let context = holding(&(0..3010).map(line).collect::<String>());
    let sums = Vec::from_iter((0..301).map(|host| format!("0 {}", 10 * host + 301 * 45)));
    assert_eq!(context.show("SELECT sum(v) FROM m GROUP BY host"), sums.join(" | "));

    // Too many rows for the second thread to hold.
    let text = "SELECT count(v) FROM m WHERE host =~ /h00[0-3]/ AND time >= 0 AND time < 50s GROUP BY time(10ms), host";
    let tables = context.run(text, &Parameters::new()).unwrap();
    assert_eq!(Vec::from_iter(tables.iter().map(|table| table.rows.len())), [5000; 4]);
}

#[test]
fn what_influxdb_1_6_gets_wrong() {
    let db = holding("m,k=a v=-2i 0\nm,k=a v=4i 10\nm,k=b v=1i 10\nm,k=b v=3i 20");
    assert_eq!(db.show("SELECT abs(v) FROM m WHERE k = 'a'"), "0 2, 10 4");
    assert_eq!(db.show("SELECT integral(v) FROM m GROUP BY k"), "0 10.0 | 0 20.0");
    assert_eq!(
        db.show("SELECT sum(v) FROM m WHERE time >= 0 AND time < 30s GROUP BY time(10s), k fill(previous)"),
        "0 -2, 10 4, 20 4 | 0 null, 10 1, 20 3"
    );
    assert_eq!(db.show("SELECT top(v, 2) FROM m ORDER BY time DESC LIMIT 2"), "20 3, 10 4");
    assert_eq!(
        db.show(
            "SELECT percentile(v, 30) FROM m WHERE time >= 0 AND time < 20s GROUP BY time(10s)"
        ),
        "0 null, 10 1"
    );
    assert_eq!(
        db.show("SELECT integral(v) FROM m WHERE k = 'b' GROUP BY time(15s)"),
        "0 7.5, 15 12.5"
    );
    assert_eq!(
        db.show("SELECT sum(sum) FROM (SELECT sum(v) FROM m GROUP BY time(15s)) WHERE time >= 5s"),
        "5 8"
    );
    db.write("m,k=a v=1i 5000000");
    assert_eq!(db.show("SHOW SERIES EXACT CARDINALITY"), "2");
}

#[test]
fn unsigned_fields_keep_their_range() {
    let db = holding("m v=18446744073709551615u 1\nm v=5u 2\nm v=1u 3");
    assert_eq!(
        db.show("SELECT v - 1 FROM m WHERE v > 9223372036854775807"),
        "1 18446744073709551614"
    );
    assert_eq!(db.show("SELECT derivative(v) FROM m WHERE time > 1s"), "3 -4.0");
}

#[test]
fn syntax_errors_say_what_and_where() {
    let db = holding("");
    assert_eq!(
        db.error("SELECT v\nFORM m"),
        "error parsing query: found FORM, expected FROM at line 2, char 1"
    );
    assert!(db.error("SELECT v FROM m WHERE k =~ /(/").ends_with("at line 1, char 28"));
}

#[test]
fn what_is_missing_is_refused_by_name() {
    let db = holding("");
    for name in
        ["EXPLAIN", "SHOW STATS", "SHOW SHARDS", "CREATE USER", "CREATE SUBSCRIPTION", "GRANT"]
    {
        assert_eq!(db.error(&format!("{name} x")), format!("{name} is not supported"));
    }
}

#[test]
fn text_in_parameters_stays_text() {
    let db = holding("m,k=a v=1 1\nm,k=a'\\ OR\\ k\\ !\\=\\ ' v=2 2");
    let parameters = Parameters::from_iter([("k".into(), "a' OR k != '".into())]);
    let tables = db.run("SELECT v FROM m WHERE k = $k", &parameters).unwrap();
    assert_eq!(tables[0].rows.iter().map(|row| &row[1]).collect::<Vec<_>>(), [&Cell::of(2.0)]);
}

#[test]
fn an_into_that_fails_part_way_writes_nothing() {
    let lines: String = (0..12_000).map(|time| format!("a v=1 {time}\n")).collect();
    let db = holding(&format!("{lines}b w=1 1\ncopy w=\"text\" 1"));
    assert!(db.error("SELECT * INTO copy FROM a, b").contains("field type conflict"));
    assert_eq!(db.show("SELECT * FROM copy"), "1 text");
}

#[test]
fn statements_in_a_transaction_see_each_other_and_roll_back_together() {
    let db = holding("m v=1i 1\nm v=2i 2");
    let outcome = db.atomically(|inside| {
        inside.show("SELECT sum(v) INTO total FROM m; DELETE FROM m");
        assert_eq!(inside.show("SELECT * FROM /./"), "0 3");
        inside.run("SELECT nonsense(v) FROM total", &Parameters::new())
    });
    assert!(outcome.is_err());
    assert_eq!(db.show("SELECT * FROM /./"), "1 1, 2 2");
}
