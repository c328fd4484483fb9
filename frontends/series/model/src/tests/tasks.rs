//! The scheduler of recurring queries.

use std::time::Duration;

use super::*;
use crate::time::{HOUR, format_time, parse_time};
use crate::{Author, Schedule, Task, TaskRun};

/// Writes the scheduled hour, and then fails if that is the task's text.
fn note_the_hour(run: &TaskRun) -> crate::Result<()> {
    let bucket = run.store.ensure_bucket(&run.organization, "b").unwrap();
    let hour = (run.scheduled_for - START) / HOUR;
    write(&run.store, &bucket, &format!("runs hour={hour}i {}", seconds(run.scheduled_for)))
        .unwrap();
    if run.task.text == hour.to_string() {
        Err(crate::Error::Invalid("failed as asked".into()))
    } else {
        Ok(())
    }
}

#[test]
fn missed_runs_are_made_up_after_a_restart_and_a_failed_one_leaves_nothing() {
    let (folder, clock) = (tempfile::tempdir().unwrap(), new_clock());
    let open = || {
        Engine::open(
            folder.path().join("db"),
            options(&clock, TimeSeries::new().task_language("test", note_the_hour)),
        )
        .unwrap()
    };
    let engine = open();
    let store = Store::new(engine.scope());
    let owner = store.default_organization().unwrap();
    let schedule = Schedule::every(HOUR, 0).unwrap().delayed(60 * SECOND);
    let id = store.create_task(&Task::new(&owner, "test", "hourly", "2", schedule)).unwrap();
    clock.advance(Duration::from_secs(3660));
    engine.settle().unwrap();
    engine.close().unwrap();
    drop((store, engine));

    // The run for hour 4 waits for its delay.
    clock.advance(Duration::from_secs(3 * 3600 - 1));
    let engine = open();
    engine.settle().unwrap();
    let store = Store::new(engine.scope());
    assert_eq!(values(&store, &store.ensure_bucket(&owner, "b").unwrap()), [1.into(), 3.into()]);
    let task = store.snapshot().unwrap().task(id).unwrap();
    assert_eq!(
        task.runs.iter().map(|run| run.error.is_some()).collect::<Vec<_>>(),
        [false, true, false]
    );
    assert_eq!(task.last_success, Some(START + 3 * HOUR));
}

#[test]
fn a_run_that_fails_before_its_author_is_recorded_is_made_up_then() {
    let needs_an_author = |run: &TaskRun| match run.task.author() {
        Author::Unrecorded => Err(crate::Error::Invalid("denied".into())),
        _ => note_the_hour(run),
    };
    let model = TimeSeries::new().task_language("test", needs_an_author);
    let db = Fixture::with(model, BucketSettings::default());
    let owner = db.store.default_organization().unwrap();
    let mut task = Task::new(&owner, "test", "old", "", Schedule::every(HOUR, 0).unwrap());
    task.set_author(Author::Unrecorded);
    db.store.create_task(&task).unwrap();
    db.advance(2 * HOUR);
    db.engine.settle().unwrap();
    assert_eq!(db.values(), []);

    db.store.record_authors(Author::Owner).unwrap();
    db.engine.settle().unwrap();
    assert_eq!(db.values(), [1.into(), 2.into()]);
}

#[test]
fn cron_finds_the_next_time() {
    let next = |expression| {
        let monday_noon = parse_time("2024-03-04T12:00:00Z").unwrap();
        format_time(Schedule::cron(expression).unwrap().next_after(monday_noon).unwrap())
            .to_string()
    };
    assert_eq!(next("*/15 * * * *"), "2024-03-04T12:15:00Z");
    assert_eq!(next("30 0 12 * * *"), "2024-03-04T12:00:30Z");
    assert_eq!(next("0 2 * * 7"), "2024-03-10T02:00:00Z");
    assert_eq!(next("0 0 20 * FRI"), "2024-03-08T00:00:00Z");
    assert_eq!(next("0 0 29 feb *"), "2028-02-29T00:00:00Z");
    assert_eq!(next("@monthly"), "2024-04-01T00:00:00Z");
    for bad in ["", "* * * *", "60 * * * *", "*/0 * * * *", "0 0 31 2 *"] {
        assert!(Schedule::cron(bad).is_err(), "{bad}");
    }
}
