//! How many keys a query reads, at one size and at ten times it, and that reading few changes no answer.

use std::collections::BTreeMap;

use trefoil_engine::trace;

use super::*;

impl Db {
    /// The answer, and how often a key or a range was read for it.
    fn examine(&self, query: &str) -> (String, usize) {
        let (answer, trace) = trace::record(false, || self.run(query));
        let lines = trace.lines(&self.engine.scope().read().unwrap()).unwrap();
        let more = lines.last().and_then(|last| last.strip_prefix("and ")?.strip_suffix(" more"));
        (answer, more.map_or(lines.len(), |more| lines.len() - 1 + more.parse::<usize>().unwrap()))
    }
}

#[test]
fn a_row_reads_few_of_the_range_deletes_elsewhere_in_its_partition() {
    for count in [100, 1000] {
        for delete in ["a = $0", "a >= $0 AND a < $7", "a = $0 AND b > 5"] {
            let db = Db::new("CREATE TABLE t (k int, a int, b int, PRIMARY KEY (k, a, b))");
            db.insert_rows(count, |it| {
                format!(
                    "DELETE FROM t USING TIMESTAMP 5 WHERE k = 1 AND {}",
                    delete.replace('$', &it.to_string())
                )
            });
            for (a, answer) in [(-1, "-1"), (770, ""), (778, "778"), (99_999, "99999")] {
                db.run(&format!("INSERT INTO t (k, a, b) VALUES (1, {a}, 9) USING TIMESTAMP 4"));
                let found =
                    db.examine(&format!("SELECT a FROM t WHERE k = 1 AND a = {a} AND b = 9"));
                assert!(found.0 == answer && found.1 <= 40, "{delete}, {count}: {found:?}");
            }
            let first = db.examine("SELECT a FROM t WHERE k = 1 LIMIT 1");
            assert!(first.0 == "-1" && first.1 <= 20, "{delete}, {count}: {first:?}");
            // A long read takes the list once, and then searches no more.
            db.insert_rows(count, |b| format!("INSERT INTO t (k, a, b) VALUES (1, 778, -{b})"));
            let all = db.examine("SELECT count(*) FROM t WHERE k = 1");
            assert!(
                all.0 == (count + 3).to_string() && all.1 < 5 * count,
                "{delete}, {count}: {all:?}"
            );
        }
    }
}

#[test]
fn many_range_deletes_hide_what_a_plain_map_says() {
    let long = "x".repeat(230);
    let texts = |make: &dyn Fn(usize) -> String| Vec::from_iter((0..40).map(make));
    for (ty, order, values) in [
        ("int", "ASC", texts(&|it| ((it as i64 - 20).pow(3) * 9).to_string())),
        ("text", "DESC", texts(&|it| format!("'{}{it:02}'", if it < 20 { "" } else { &long }))),
        ("decimal", "ASC", texts(&|it| format!("{}.5", it * it))),
        ("blob", "DESC", texts(&|it| format!("0x{}", "00".repeat(4 * it)))),
    ] {
        let db = Db::new(&format!(
            "CREATE TABLE t (k int, a {ty}, b int, v int, PRIMARY KEY (k, a, b)) WITH CLUSTERING ORDER BY (a {order}, b DESC)"
        ));
        let mut state = 7_u64;
        let mut random = |below: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            ((state >> 33) % below) as usize
        };
        // The latest write and the latest delete of each row.
        let mut rows = BTreeMap::<(usize, usize), (usize, usize)>::new();
        for round in 0..300 {
            let [a, span, b, time, kind] = [40, 6, 3, 1000, 8].map(&mut random);
            let (last, time) = ((a + span).min(39), time + 1);
            let (low, high) = (&values[a], &values[last]);
            let (test, of_a, of_b) = match kind {
                0 => (format!("a = {low}"), a..=a, 0..=2),
                1 => (format!("a = {low} AND b >= {b}"), a..=a, b..=2),
                2 | 3 => (format!("a >= {low} AND a <= {high}"), a..=last, 0..=2),
                4 if a < 5 => (format!("a <= {low}"), 0..=a, 0..=2),
                _ => {
                    db.run(&format!("INSERT INTO t (k, a, b, v) VALUES (1, {low}, {b}, {a}) USING TIMESTAMP {time}"));
                    let written = &mut rows.entry((a, b)).or_default().0;
                    *written = time.max(*written);
                    continue;
                }
            };
            db.run(&format!("DELETE FROM t USING TIMESTAMP {time} WHERE k = 1 AND {test}"));
            for key in of_a.flat_map(|a| of_b.clone().map(move |b| (a, b))) {
                let deleted = &mut rows.entry(key).or_default().1;
                *deleted = time.max(*deleted);
            }
            if round == 150 {
                db.pass(Duration::from_secs(2));
            }
        }
        let show = |(&(a, b), &(written, deleted)): (&(usize, usize), &(usize, usize))| {
            (written > deleted).then(|| format!("{a} {b}"))
        };
        for row @ (&(a, b), _) in &rows {
            let found = db
                .run(&format!("SELECT v, b FROM t WHERE k = 1 AND a = {} AND b = {b}", values[a]));
            assert_eq!(found, show(row).unwrap_or_default(), "{ty}: {row:?}");
        }
        let mut live = Vec::from_iter(rows.iter().filter_map(show));
        let mut found = Vec::from_iter(db.run("SELECT v, b FROM t").split("; ").map(String::from));
        live.sort();
        found.sort();
        assert!(live.len() > 10 && live == found, "{ty}: {live:?} {found:?}");
        assert!(trefoil_engine::check::verify(&db.engine).unwrap().is_sound());
    }
}

#[test]
fn the_most_selective_index_is_used_in_either_order() {
    let [small, large] = [300, 3000].map(|count| {
        let db = Db::new(
            "CREATE TABLE t (k int PRIMARY KEY, g int, h int, r int, q int);
             CREATE INDEX ON t (g); CREATE INDEX ON t (h); CREATE INDEX ON t (q); CREATE INDEX ON t (r) USING 'sai'",
        );
        db.insert_rows(count, |k| format!("INSERT INTO t (k, g, h, r, q) VALUES ({k}, 1, {k}, {k}, {})", k % 4));
        db
    });
    let query = |tests| format!("SELECT count(*) FROM t WHERE {tests} ALLOW FILTERING");
    for tests in
        ["g = 1 AND h = 7", "h = 7 AND g = 1", "g = 1 AND r > 6 AND r < 8", "r >= 0 AND h = 7"]
    {
        let found = small.examine(&query(tests));
        assert!(
            found.0 == "1" && found.1 < 12 && found == large.examine(&query(tests)),
            "{tests}: {found:?}"
        );
    }
    // Neither runs out in the race.
    let (answer, read) = large.examine(&query("g = 1 AND q = 2"));
    assert!(answer == "750" && read < large.examine(&query("q = 2")).1 + 600, "{read}");
}

#[test]
fn limits_and_distinct_pass_over_the_rest_of_a_partition() {
    let [small, large] = [30, 300].map(|count| {
        let db = Db::new(
            "CREATE TABLE t (k int, c int, s int STATIC, v int, m set<int>, PRIMARY KEY (k, c))",
        );
        db.insert_rows(3 * count, |it| {
            format!(
                "INSERT INTO t (k, c, s, v, m) VALUES ({0}, {1}, {0}, {1}, {{1, 2}})",
                it % 3,
                it / 3
            )
        });
        db
    });
    for query in [
        "SELECT c FROM t LIMIT 2",
        "SELECT c FROM t PER PARTITION LIMIT 2",
        "SELECT c FROM t WHERE v = 1 PER PARTITION LIMIT 1 ALLOW FILTERING",
        "SELECT DISTINCT k, s FROM t",
        "SELECT DISTINCT k FROM t WHERE s = 2 ALLOW FILTERING",
        "SELECT count(*) FROM t WHERE k = 1 AND c < 9",
        "SELECT k FROM t WHERE k = 1 ORDER BY c DESC LIMIT 3",
        "SELECT c FROM t WHERE k IN (0, 1) AND c < 20 ORDER BY c DESC LIMIT 3",
    ] {
        let found = small.examine(query);
        assert!(!found.0.is_empty() && found == large.examine(query), "{query}: {found:?}");
    }
    // A count reads each row's header, and none of its elements.
    let count = "SELECT count(*) FROM t";
    assert_eq!(large.examine(count).1 - small.examine(count).1, 3 * 270);
}

#[test]
fn range_deletes_under_the_keys_of_format_1_still_hide_their_rows() {
    let db = Db::new("CREATE TABLE t (k int, c int, PRIMARY KEY (k, c))");
    let delete = |it: usize| {
        format!("DELETE FROM t USING TIMESTAMP 5 WHERE k = 1 AND c >= {it}0 AND c < {it}5")
    };
    db.insert_rows(20, delete);
    // Those keys have no fork: `true`, its bytes and its length.
    let tx = db.engine.begin(TransactionOptions::new()).unwrap();
    let mut entries = db
        .engine
        .scope()
        .read()
        .unwrap()
        .scan(&KeyRange::new([1], [0xff]), Direction::Ascending)
        .unwrap();
    while let Some((stored, value)) = entries.next().unwrap() {
        let mut parts = key::decode(stored).unwrap().parts;
        let mut after_three = || parts.nth(2).map(|_| stored.len() - parts.rest().len()).unwrap();
        let (start, end) = (after_three(), after_three());
        tx.delete(stored).unwrap();
        tx.put(&[&stored[..start], &stored[end..]].concat(), value.to_vec()).unwrap();
    }
    tx.commit().unwrap();
    assert!(db.data_keys().len() == 20 && db.data_keys().iter().all(|key| !key.contains("true")));
    db.insert_rows(20, |it| delete(it + 20));
    db.insert_rows(400, |c| format!("INSERT INTO t (k, c) VALUES (1, {c}) USING TIMESTAMP 4"));
    assert_eq!(db.run("SELECT count(*) FROM t"), "200");
    assert_eq!(
        db.run("SELECT c FROM t WHERE k = 1 AND c IN (4, 5, 194, 195, 394, 395)"),
        "5; 195; 395"
    );
}
