//! Continuous queries. The windows that each run covers are those of the manual's examples.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use trefoil_engine::Key;
use trefoil_tasks::TaskRun;

use super::*;

fn pass(engine: &Engine, clock: &ManualClock, seconds: u64) {
    clock.advance(Duration::from_secs(seconds));
    engine.settle().unwrap();
}

fn summing(resample: &str) -> String {
    format!(
        "CREATE CONTINUOUS QUERY sums ON db {resample} BEGIN SELECT sum(v) INTO sums FROM m GROUP BY time(1m), * END"
    )
}

fn running(resample: &str) -> (Engine, ManualClock, Context) {
    let clock = new_clock();
    let engine = Engine::in_memory(options(&clock, TimeSeries::new())).unwrap();
    let db = database(&engine);
    db.show(&summing(resample));
    (engine, clock, db)
}

#[test]
fn a_restart_makes_up_missed_windows_and_repeats_none() {
    let (folder, clock) = (tempfile::tempdir().unwrap(), new_clock());
    let open =
        || Engine::open(folder.path().join("db"), options(&clock, TimeSeries::new())).unwrap();
    let engine = open();
    let db = database(&engine);
    db.show(&summing(""));
    db.write(
        "m,k=a v=1i 3600\nm,k=a v=2i 3659\nm,k=a v=4i 3660\nm,k=b v=8i 3720\nm,k=b v=16i 3780",
    );
    pass(&engine, &clock, 60);
    assert_eq!(db.show("SELECT * FROM sums"), "3600 a 3");
    // Running the first window again would count this.
    db.write("m,k=a v=32i 3601");
    engine.close().unwrap();
    drop((db, engine));

    clock.advance(Duration::from_secs(179));
    let engine = open();
    engine.settle().unwrap();
    let db = database(&engine);
    assert_eq!(db.show("SELECT * FROM sums"), "3600 a 3, 3660 a 4, 3720 b 8");
    assert_eq!(db.show("SHOW CONTINUOUS QUERIES"), format!("sums {}", summing("")));
}

#[test]
fn resample_for_takes_in_late_points() {
    let (engine, clock, db) = running("RESAMPLE FOR 2m");
    for (late, sum) in [("m v=1i 3600", 1), ("m v=2i 3601", 3), ("m v=4i 3602", 3)] {
        db.write(late);
        pass(&engine, &clock, 60);
        assert_eq!(db.show("SELECT sum FROM sums"), format!("3600 {sum}"));
    }
}

#[test]
fn resample_every_shows_the_open_window() {
    let (engine, clock, db) = running("RESAMPLE EVERY 30s");
    for (line, sums) in
        [("m v=1i 3610", "3600 1"), ("m v=2i 3640", "3600 3"), ("m v=4i 3670", "3600 3, 3660 4")]
    {
        db.write(line);
        pass(&engine, &clock, 30);
        assert_eq!(db.show("SELECT sum FROM sums"), sums);
    }
}

#[test]
fn a_daily_query_in_a_zone_runs_when_the_local_day_ends() {
    let (engine, clock, db) = running("");
    db.show("DROP CONTINUOUS QUERY sums ON db");
    db.show("CREATE CONTINUOUS QUERY days ON db BEGIN SELECT sum(v) INTO days FROM m GROUP BY time(1d) tz('Asia/Tokyo') END");
    db.write("m v=1i 3600\nm v=2i 53999\nm v=4i 54000");
    pass(&engine, &clock, 53999 - START as u64);
    assert_eq!(db.show("SELECT sum FROM days"), "");
    pass(&engine, &clock, 1);
    assert_eq!(db.show("SELECT sum FROM days"), "-32400 3");
}

#[test]
fn a_query_stops_when_it_or_its_database_is_dropped() {
    for statement in ["DROP CONTINUOUS QUERY sums ON db", "DROP DATABASE db; CREATE DATABASE db"] {
        let (engine, clock, db) = running("");
        db.show(statement);
        db.write("m v=1i 3600");
        pass(&engine, &clock, 60);
        assert_eq!(db.show("SHOW MEASUREMENTS"), "m", "{statement}");
    }
}

#[test]
fn a_query_that_could_never_run_is_refused() {
    let (_engine, _clock, db) = running("");
    db.show(&summing(""));
    for (statement, cause) in [
        (summing("RESAMPLE FOR 5m"), "already exists"),
        (summing("RESAMPLE FOR 30s"), "FOR duration must be >="),
        (summing("").replace("INTO sums", ""), "needs INTO"),
        (summing("").replace("time(1m), ", ""), "needs GROUP BY time"),
        (summing("").replace("ON db", "ON absent"), "database not found"),
    ] {
        let message = db.error(&statement);
        assert!(message.contains(cause), "{statement}: {message}");
    }
}

#[test]
fn a_run_waits_for_memory_that_others_hold() {
    let clock = new_clock();
    let engine = Engine::in_memory(options(&clock, TimeSeries::new())).unwrap();
    let db = database(&engine);
    db.show(&summing("").replace("sum(v)", "median(v)"));
    db.write(
        &(0..6000)
            .map(|host| format!("m,k={} v=1i {}\n", host / 60, 3600 + host % 60))
            .collect::<String>(),
    );
    let mut others = engine.scope().request().reservation();
    others.record(1 << 30);
    pass(&engine, &clock, 60);
    drop(others);
    assert_eq!(db.show("SELECT count(median) FROM sums"), "");
    pass(&engine, &clock, 5);
    assert_eq!(db.show("SELECT count(median) FROM sums"), "0 100");
}

#[test]
fn a_run_beside_heavy_unrelated_writes_is_not_repeated() {
    const RECORDS_OF_ANOTHER_OBJECT: [u8; 2] = [0xe0, 0x10];
    static RUNS: AtomicU32 = AtomicU32::new(0);
    let beside_writes = |run: &TaskRun| {
        RUNS.fetch_add(1, Relaxed);
        crate::run_continuous_query(run)?;
        let others = run.store.snapshot()?.transaction().engine().scope();
        let key =
            |number: u64| Key::from_bytes(RECORDS_OF_ANOTHER_OBJECT).with(number).into_bytes();
        // More keys than the history of conflicts can name.
        Ok((0..60).try_for_each(|batch| {
            others.write(|tx| (0..1000).try_for_each(|it| tx.lock(&key(batch * 1000 + it))))
        })?)
    };
    let clock = new_clock();
    let options = options_with(&clock, TimeSeries::new(), beside_writes);
    let engine = Engine::in_memory(options.memory_budget(8 << 20)).unwrap();
    let db = database(&engine);
    db.show(&summing(""));
    db.write("m v=2i 3600");
    pass(&engine, &clock, 60);
    assert_eq!((db.show("SELECT * FROM sums"), RUNS.load(Relaxed)), ("3600 2".into(), 1));
}
