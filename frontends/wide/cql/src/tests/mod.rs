//! What recorded cases cannot show: the clock, reclaiming, concurrency and transactions.

mod examined;
mod large_rows;

use std::time::Duration;

use trefoil_engine::{
    Direction, Engine, KeyRange, ManualClock, Options, Scope, Timestamp, TransactionOptions, key,
};
use trefoil_wide::Wide;
use trefoil_wide::value::json;

use crate::syntax::{MAX_DEPTH, MAX_HEIGHT};
use crate::{Cql, Outcome, Prepared, Request, Result, split_script};

const DAY: Duration = Duration::from_secs(86_400);

struct Db {
    engine: Engine,
    clock: ManualClock,
}

impl Db {
    fn new(schema: &str) -> Db {
        let clock = ManualClock::new(Timestamp::from_millis(1_700_000_000_000));
        let options = Options::new().clock(clock.clone()).background_jobs(false);
        let db = Db {
            engine: Engine::in_memory(options.front_end(Wide).service(Cql::default())).unwrap(),
            clock,
        };
        db.run(&format!(
            "CREATE KEYSPACE k WITH replication = {{'class': 'SimpleStrategy'}}; {schema}"
        ));
        db
    }

    /// Runs a script, and gives the last result with rows parted by `;` and values by a space.
    fn run_in(&self, scope: &Scope, script: &str) -> Result<String> {
        let mut shown = Vec::new();
        for text in split_script(script)? {
            let statement = Prepared::parse(text, Some("k"))?;
            if let Outcome::Rows(rows) =
                Cql::of(&self.engine).unwrap().execute(scope, &statement, &Request::default())?
            {
                let columns = rows.columns().clone();
                let show = |(column, value): (&crate::Spec, Option<_>)| {
                    json::format(&column.ty, value.as_ref()).unwrap()
                };
                shown = rows
                    .map(|row| {
                        columns.iter().zip(row.unwrap()).map(show).collect::<Vec<_>>().join(" ")
                    })
                    .collect();
            }
        }
        Ok(shown.join("; "))
    }

    fn run(&self, script: &str) -> String {
        self.run_in(&self.engine.scope(), script).unwrap()
    }

    fn pass(&self, time: Duration) {
        self.clock.advance(time);
        self.engine.settle().unwrap();
    }

    /// The keys of rows, elements, tombstones and index entries.
    fn data_keys(&self) -> Vec<String> {
        let mut entries = self
            .engine
            .scope()
            .read()
            .unwrap()
            .scan(&KeyRange::new([1], [0xff]), Direction::Ascending)
            .unwrap();
        std::iter::from_fn(|| entries.next().unwrap().map(|(stored, _)| key::describe(stored)))
            .collect()
    }

    fn insert_rows(&self, count: usize, statement: impl Fn(usize) -> String) {
        self.run(&format!(
            "BEGIN BATCH {} APPLY BATCH",
            (0..count).map(statement).collect::<Vec<_>>().join(";")
        ));
    }
}

#[test]
fn expired_cells_vanish_at_once_and_are_reclaimed_in_the_end() {
    let db = Db::new(
        "CREATE TABLE t (k int PRIMARY KEY, v int, s set<int>); CREATE INDEX ON t (v); CREATE INDEX ON t (s);
         INSERT INTO t (k, v, s) VALUES (1, 5, {1, 2}) USING TTL 10; UPDATE t USING TTL 20 SET s += {3} WHERE k = 1",
    );
    db.clock.advance(Duration::from_secs(9));
    assert_eq!(db.run("SELECT ttl(v), s FROM t WHERE v = 5"), "1 [1, 2, 3]");
    db.clock.advance(Duration::from_secs(1));
    assert_eq!(db.run("SELECT * FROM t WHERE v = 5"), "");
    assert_eq!(db.run("SELECT * FROM t WHERE s CONTAINS 1"), "");
    assert_eq!(db.run("SELECT * FROM t WHERE s CONTAINS 3"), "1 [3] null");

    db.pass(Duration::from_secs(10));
    assert!(db.data_keys().iter().all(|key| key.contains("record")), "{:?}", db.data_keys());
    // Within the grace period an expired cell still beats an older write.
    assert_eq!(
        db.run("UPDATE t USING TIMESTAMP 1 SET v = 6, s += {3} WHERE k = 1; SELECT * FROM t"),
        ""
    );
    db.pass(10 * DAY);
    assert_eq!(db.data_keys(), [""; 0]);
}

#[test]
fn an_expired_row_never_blocks_if_not_exists() {
    let db = Db::new(
        "CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t (k, v) VALUES (1, 1) USING TTL 5",
    );
    assert_eq!(db.run("INSERT INTO t (k, v) VALUES (1, 2) IF NOT EXISTS"), "false 1 1");
    db.clock.advance(Duration::from_secs(5));
    assert_eq!(db.run("INSERT INTO t (k, v) VALUES (1, 2) IF NOT EXISTS"), "true");
    db.pass(20 * DAY);
    assert_eq!(db.run("SELECT * FROM t"), "1 2");
}

#[test]
fn a_wide_delete_writes_one_key_and_is_purged_in_the_background() {
    let db = Db::new(
        "CREATE TABLE t (k int, c int, s int STATIC, l list<int>, PRIMARY KEY (k, c)); CREATE INDEX ON t (l)",
    );
    db.insert_rows(1200, |c| format!("INSERT INTO t (k, c, s, l) VALUES (1, {c}, 1, [1])"));
    let before = db.data_keys().len();
    for limit in [100, 600, 1199] {
        db.run(&format!("DELETE FROM t WHERE k = 1 AND c < {limit}"));
    }
    assert_eq!(db.data_keys().len(), before + 1);
    db.pass(Duration::from_secs(2));
    assert_eq!(
        db.data_keys().len(),
        5,
        "the tombstone, the statics, and a row with its element and index entry"
    );

    db.run("INSERT INTO t (k, c) VALUES (1, 0) USING TIMESTAMP 1");
    db.pass(11 * DAY);
    assert_eq!(
        db.run("SELECT c FROM t"),
        "1199",
        "a late write does not come to life when its tombstone goes"
    );
    db.run("DELETE FROM t WHERE k = 1");
    db.pass(11 * DAY);
    assert_eq!(db.data_keys(), [""; 0]);
}

#[test]
fn a_dropped_collection_gives_back_its_space() {
    let db = Db::new("CREATE TABLE t (k int PRIMARY KEY, s set<int>)");
    db.insert_rows(700, |member| format!("UPDATE t SET s += {{{member}}} WHERE k = 1"));
    db.run("INSERT INTO t (k) VALUES (1); ALTER TABLE t DROP s; ALTER TABLE t ADD s set<int>");
    db.pass(Duration::from_secs(2));
    assert_eq!((db.run("SELECT * FROM t").as_str(), db.data_keys().len()), ("1 null", 1));
}

#[test]
fn changing_one_element_writes_the_same_whatever_the_size() {
    let written = |size: usize| {
        let db = Db::new(
            "CREATE TABLE t (k int PRIMARY KEY, s set<int>, l list<int>, m map<int, int>); CREATE INDEX ON t (s)",
        );
        let change = |item: usize| {
            format!("UPDATE t SET s += {{{item}}}, l += [{item}], m[{item}] = 1 WHERE k = 1")
        };
        db.insert_rows(size, change);
        let tx = db.engine.begin(TransactionOptions::new()).unwrap();
        db.run_in(&tx.scope(), &change(9999)).unwrap();
        tx.size_bytes()
    };
    assert_eq!(written(300), written(3000));
}

#[test]
fn indexed_and_filtered_queries_agree() {
    let columns =
        "(k int, j int, c int, s int STATIC, v int, m map<int, int>, PRIMARY KEY ((k, j), c))";
    let db = Db::new(&format!("CREATE TABLE plain {columns}; CREATE TABLE indexed {columns}"));
    let mut state = 5_u64;
    let mut random = |below: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % below
    };
    for round in 0..400 {
        if round == 100 {
            for target in ["j", "c", "s", "v", "KEYS(m)", "VALUES(m)", "ENTRIES(m)"] {
                db.run(&format!("CREATE INDEX ON indexed ({target}) USING 'sai'"));
            }
        }
        let [k, j, c, first, second] = [3, 2, 4, 4, 4].map(&mut random);
        let (partition, time) = (
            format!("WHERE k = {k} AND j = {j}"),
            format!("USING TIMESTAMP {}", round + random(20)),
        );
        let write = match random(8) {
            0 => format!("DELETE FROM t {time} {partition} AND c >= {c}"),
            1 => format!("DELETE v, m[{first}] FROM t {time} {partition} AND c = {c}"),
            2 => format!("UPDATE t {time} AND TTL 30 SET s = {first} {partition}"),
            _ => format!(
                "UPDATE t {time} AND TTL {} SET v = {first}, m[{second}] = {c} {partition} AND c = {c}",
                random(3) * 20
            ),
        };
        let tests = [
            "j = 1",
            "c > 1",
            "s = 2",
            "v = 1",
            "v <= 2 AND v > 0",
            "m CONTAINS KEY 1",
            "m CONTAINS 2",
            "m[3] = 3",
            "v = 1 AND m CONTAINS 2",
            "s = 2 AND v > 0 AND j = 1",
            "c > 0 AND v < 3 AND m CONTAINS KEY 1",
        ];
        let query = format!("SELECT * FROM t WHERE {} ALLOW FILTERING", tests[random(11) as usize]);
        let answer = |table: &str| {
            db.run(&format!("{write}; {query}").replace(" t ", &format!(" {table} ")))
        };
        assert_eq!(answer("indexed"), answer("plain"), "round {round}: {query}");
        db.clock.advance(Duration::from_secs(1));
        if round % 25 == 0 {
            db.engine.settle().unwrap();
        }
    }
}

#[test]
fn concurrent_appends_and_increments_all_count() {
    let db = Db::new(
        "CREATE TABLE t (k int PRIMARY KEY, l list<int>); CREATE TABLE n (k int PRIMARY KEY, n counter)",
    );
    std::thread::scope(|threads| {
        for _ in 0..16 {
            threads.spawn(|| {
                (0..20).for_each(|_| {
                    drop(
                        db.run(
                            "UPDATE t SET l += [1] WHERE k = 1; UPDATE n SET n += 1 WHERE k = 1",
                        ),
                    )
                })
            });
        }
    });
    assert_eq!(
        [db.run("SELECT collection_count(l) FROM t"), db.run("SELECT n FROM n")],
        ["320", "320"]
    );
}

#[test]
fn a_condition_conflicts_with_a_delete_of_its_partition() {
    let db = Db::new(
        "CREATE TABLE t (k int, c int, v int, PRIMARY KEY (k, c)); INSERT INTO t (k, c) VALUES (1, 1)",
    );
    let tx = db.engine.begin(TransactionOptions::new()).unwrap();
    db.run("DELETE FROM t WHERE k = 1");
    assert_eq!(
        db.run_in(&tx.scope(), "UPDATE t SET v = 1 WHERE k = 1 AND c = 1 IF EXISTS").unwrap(),
        "true"
    );
    assert!(matches!(tx.commit(), Err(trefoil_engine::Error::Conflict)));
}

#[test]
fn costly_input_is_refused() {
    let db = Db::new(
        "CREATE TABLE t (k int, a int, b int, x decimal, PRIMARY KEY (k, a, b)); CREATE TYPE u0 (a int)",
    );
    let refusal = |script: &str| db.run_in(&db.engine.scope(), script).unwrap_err().to_string();
    let list =
        format!("({})", (0..100).map(|item| item.to_string()).collect::<Vec<_>>().join(", "));
    assert!(
        refusal(&format!("SELECT * FROM t WHERE k IN {list} AND a IN {list} AND b IN {list}"))
            .contains("more than 100000 keys")
    );
    assert!(
        refusal("INSERT INTO t (k, a, b, x) VALUES (1, 1, 1, 1e2000000000 + 1)")
            .contains("10000 digits")
    );
    let doubling: String = (0..20)
        .map(|n| format!("CREATE TYPE u{} (a frozen<u{n}>, b frozen<u{n}>);", n + 1))
        .collect();
    assert!(refusal(&doubling).contains("10000 parts"));
}

#[test]
fn the_deepest_statement_fits_a_thread_s_stack() {
    let db = Db::new("CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t (k) VALUES (1)");
    let select = |operators_a_level: usize| {
        let level = |inner, _| format!("abs({inner}){}", " * 1".repeat(operators_a_level));
        let term = (0..MAX_DEPTH - 1).fold("k".to_owned(), level);
        db.run_in(&db.engine.scope(), &format!("SELECT {term} FROM t"))
    };
    let most = (MAX_HEIGHT - MAX_DEPTH) / (MAX_DEPTH - 1);
    assert_eq!(select(most).unwrap(), "1");
    assert!(select(most + 1).unwrap_err().to_string().contains("nests deeper"));
}
