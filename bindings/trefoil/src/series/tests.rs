use std::time::{Duration, SystemTime};

use serde_json::{Value as Json, json};

use super::*;
use crate::{Database, Options, TestClock};

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

fn values(bucket: &Bucket, selection: &Selection) -> Vec<Json> {
    bucket.samples(selection).unwrap().map(|sample| sample.unwrap().value).collect()
}

fn kind<T>(outcome: Result<T>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind())
}

#[test]
fn typed_calls_flux_and_influxql_see_the_same_points() {
    let db = Database::in_memory().unwrap();
    let home = db.create_bucket("home", Retention::Forever).unwrap();
    let reading =
        |second, temp| Point::new("air").tag("room", "den").field("temp", temp).at(at(second));
    home.write([reading(70, 9.0), reading(0, 20.0), reading(30, 22.0), reading(70, 25.0)]).unwrap();

    let windows =
        home.aggregate::<f64>(&Selection::all(), Aggregate::Mean, Duration::from_secs(60)).unwrap();
    let windows: Vec<_> =
        windows.map(Result::unwrap).map(|window| (window.time, window.value)).collect();
    assert_eq!(windows, [(at(0), 21.0), (at(60), 25.0)]);
    let flux: Vec<Json> = db.flux(r#"from(bucket: "home") |> range(start: 0) |> sum()"#).unwrap();
    let influxql: Vec<Json> = home.influxql("SELECT sum(temp) FROM air").unwrap();
    assert_eq!([&flux[0]["_value"], &influxql[0]["sum"]], [67.0, 67.0]);

    home.delete(&Selection::measurement("air").during(at(30)..at(70))).unwrap();
    assert_eq!(values(&home, &Selection::all()), [20.0, 25.0]);
}

#[test]
fn only_an_explicit_choice_deletes_the_series_that_lack_a_tag() {
    let db = Database::in_memory().unwrap();
    let home = db.create_bucket("home", Retention::Forever).unwrap();
    let point = |temp| Point::new("air").field("temp", temp).at(at(0));
    home.write([point(1.0), point(2.0).tag("room", "den")]).unwrap();
    assert_eq!(kind(home.delete(&Selection::all().tag("room", ""))), Some(ErrorKind::Invalid));
    assert_eq!(values(&home, &Selection::all().tag("room", "")), [1.0]);
    home.delete(&Selection::all().without_tag("room")).unwrap();
    assert_eq!(values(&home, &Selection::all()), [2.0]);
}

#[test]
fn a_write_with_one_bad_point_stores_none() {
    let home = Database::in_memory().unwrap();
    let home = home.create_bucket("home", Retention::hours(1)).unwrap();
    let good = Point::new("m").field("v", 1);
    for bad in [
        Point::new("m").field("v", "text"),
        Point::new("m").field("w", [1, 2]),
        Point::new("m"),
        good.clone().at(at(0)),
    ] {
        assert_eq!(kind(home.write([&good, &bad])), Some(ErrorKind::Invalid), "{bad:?}");
    }
    assert_eq!(
        kind(home.write_lines("m v=1i\nm v=", Precision::Seconds)),
        Some(ErrorKind::Invalid)
    );
    assert!(values(&home, &Selection::all()).is_empty());
}

#[test]
fn points_outlive_the_process_but_not_their_retention() {
    let (folder, clock) = (tempfile::tempdir().unwrap(), TestClock::new(at(1_000_000)));
    let open = || {
        Database::open_with(folder.path().join("db"), Options::new().test_clock(&clock)).unwrap()
    };
    let db = open();
    let point = Point::new("m")
        .fields(&json!({"a": -1, "b": "text", "c": true}))
        .unsigned_field("d", u64::MAX);
    db.create_bucket("home", Retention::hours(2)).unwrap().write([point]).unwrap();
    db.close().unwrap();

    clock.advance(Duration::from_secs(5000));
    let db = open();
    let home = db.bucket("home");
    assert_eq!(
        values(&home, &Selection::all()),
        [json!(-1), json!("text"), json!(true), json!(u64::MAX)]
    );
    home.set_retention(Retention::hours(1)).unwrap();
    assert!(values(&home, &Selection::all()).is_empty());
}

#[test]
fn the_space_of_expired_points_is_used_again() {
    const DAYS: u64 = 12;
    let (folder, clock) = (tempfile::tempdir().unwrap(), TestClock::new(at(1_000_000)));
    let path = folder.path().join("db");
    let open = || Database::open_with(&path, Options::new().test_clock(&clock)).unwrap();
    open().create_bucket("home", Retention::hours(1)).unwrap();
    // Text that does not compress, a megabyte a day.
    let noise = |seed: u64| -> String {
        (0..64)
            .map(|word| format!("{:016x}", (seed * 64 + word).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
            .collect()
    };
    let sizes: Vec<_> = (0..DAYS)
        .map(|_| {
            clock.advance(Duration::from_secs(24 * 3600));
            let db = open();
            db.bucket("home")
                .write(
                    (0..1000).map(|seed| Point::new("m").field(&format!("f{seed}"), noise(seed))),
                )
                .unwrap();
            clock.advance(Duration::from_secs(60));
            db.settle().unwrap();
            db.close().unwrap();
            // The length goes in doublings, and takes in the holes.
            std::os::unix::fs::MetadataExt::blocks(&path.metadata().unwrap())
        })
        .collect();
    assert!(sizes[sizes.len() - 1] <= 2 * sizes[2], "{sizes:?}");
}

#[test]
fn failures_have_their_kinds() {
    let db = Database::in_memory().unwrap();
    let home = db.create_bucket("home", Retention::Forever).unwrap();
    home.write((0..500).map(|second| Point::new("m").field("v", 1).at(at(second)))).unwrap();
    assert_eq!(kind(db.create_bucket("home", Retention::Forever)), Some(ErrorKind::AlreadyExists));
    assert_eq!(
        kind(db.organization("other").unwrap().bucket("home").retention()),
        Some(ErrorKind::NotFound)
    );
    assert_eq!(kind(home.influxql::<Json>("SHOW USERS")), Some(ErrorKind::Unsupported));
    let hurried = db.with_series_timeout(Duration::ZERO).bucket("home");
    assert_eq!(
        kind(hurried.influxql::<Json>("SELECT v INTO copy FROM m")),
        Some(ErrorKind::TimedOut)
    );
}
