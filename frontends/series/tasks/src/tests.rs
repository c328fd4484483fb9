//! The scheduler of recurring queries.

use std::time::Duration;

use trefoil_engine::{Engine, ManualClock, Options, Timestamp};
use trefoil_series::time::{DAY, HOUR, SECOND, format_time, parse_time};
use trefoil_series::{
    Error, FieldValue, Precision, Predicate, Result, Store, TimeRange, TimeSeries, parse_lines,
};

use crate::{Author, Schedule, Task, TaskRun, TaskRunner, Tasks, register};

/// Where the test clock starts: midnight, in 2024.
const START: i64 = 19_800 * DAY;

fn new_clock() -> ManualClock {
    ManualClock::new(Timestamp::from_micros(START / 1000))
}

fn options(clock: &ManualClock, runner: TaskRunner) -> Options {
    let options = Options::new().clock(clock.clone()).background_jobs(false);
    register(options, TimeSeries::new(), &[("test", runner)])
}

/// What [`note_the_hour`] has written.
fn hours(store: &Store) -> Vec<FieldValue> {
    let bucket = store.ensure_bucket(&store.default_organization().unwrap(), "b").unwrap();
    let reader = store.snapshot().unwrap().read(&bucket).unwrap();
    let scan = reader.scan(TimeRange::ALL, &Predicate::ALL).unwrap();
    let blocks = scan.flat_map(|series| series.unwrap().columns).flat_map(|column| column.blocks());
    blocks.flat_map(|block| block.unwrap().into_points()).map(|(_, value)| value).collect()
}

/// Writes the scheduled hour, and then fails if that is the task's text.
fn note_the_hour(run: &TaskRun) -> Result<()> {
    let bucket = run.store.ensure_bucket(&run.organization, "b").unwrap();
    let hour = (run.scheduled_for - START) / HOUR;
    let line = format!("runs hour={hour}i {}", run.scheduled_for);
    run.store.write(&bucket, &parse_lines(line.as_bytes(), Precision::Nanoseconds).batch).unwrap();
    if run.task.text == hour.to_string() {
        Err(Error::Invalid("failed as asked".into()))
    } else {
        Ok(())
    }
}

#[test]
fn missed_runs_are_made_up_after_a_restart_and_a_failed_one_leaves_nothing() {
    let (folder, clock) = (tempfile::tempdir().unwrap(), new_clock());
    let open = || Engine::open(folder.path().join("db"), options(&clock, note_the_hour)).unwrap();
    let engine = open();
    let store = Store::new(engine.scope());
    let owner = store.default_organization().unwrap();
    let schedule = Schedule::every(HOUR, 0).unwrap().delayed(60 * SECOND);
    let id = Tasks::of(&store).create(&Task::new(&owner, "test", "hourly", "2", schedule)).unwrap();
    clock.advance(Duration::from_secs(3660));
    engine.settle().unwrap();
    engine.close().unwrap();
    drop((store, engine));

    // The run for hour 4 waits for its delay.
    clock.advance(Duration::from_secs(3 * 3600 - 1));
    let engine = open();
    engine.settle().unwrap();
    let store = Store::new(engine.scope());
    assert_eq!(hours(&store), [1.into(), 3.into()]);
    let task = Tasks::of(&store).get(id).unwrap();
    assert_eq!(
        task.runs.iter().map(|run| run.error.is_some()).collect::<Vec<_>>(),
        [false, true, false]
    );
    assert_eq!(task.last_success, Some(START + 3 * HOUR));
}

#[test]
fn a_run_that_fails_before_its_author_is_recorded_is_made_up_then() {
    let needs_an_author = |run: &TaskRun| match run.task.author() {
        Author::Unrecorded => Err(Error::Invalid("denied".into())),
        _ => note_the_hour(run),
    };
    let clock = new_clock();
    let engine = Engine::in_memory(options(&clock, needs_an_author)).unwrap();
    let store = Store::new(engine.scope());
    let owner = store.default_organization().unwrap();
    let mut task = Task::new(&owner, "test", "old", "", Schedule::every(HOUR, 0).unwrap());
    task.set_author(Author::Unrecorded);
    Tasks::of(&store).create(&task).unwrap();
    clock.advance(Duration::from_secs(2 * 3600));
    engine.settle().unwrap();
    assert_eq!(hours(&store), []);

    Tasks::of(&store).record_authors(Author::Owner).unwrap();
    engine.settle().unwrap();
    assert_eq!(hours(&store), [1.into(), 2.into()]);
}

#[test]
fn tasks_go_with_their_database_or_organization() {
    let engine = Engine::in_memory(options(&new_clock(), note_the_hour)).unwrap();
    let store = Store::new(engine.scope());
    let (tasks, owner) = (Tasks::of(&store), store.default_organization().unwrap());
    let ids = ["", "a", "b"].map(|database| {
        let task = Task::new(&owner, "test", "t", "", Schedule::every(HOUR, 0).unwrap());
        tasks.create(&Task { database: database.into(), ..task }).unwrap()
    });
    let left = || ids.map(|id| tasks.get(id).is_ok());
    store.drop_database(&owner, "").unwrap();
    store.drop_database(&owner, "a").unwrap();
    assert_eq!(left(), [true, false, true]);
    store.drop_organization(owner.id).unwrap();
    assert_eq!(left(), [false; 3]);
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
