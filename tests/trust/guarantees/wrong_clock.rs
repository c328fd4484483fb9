//! Once the clock is right again, nothing that it showed meanwhile hides, misdates, refuses or overrules data.

use std::time::Duration;

use trefoil_engine::testing::{SimulatedDisk, WallClock, open_on};
use trefoil_engine::{Clock, Engine, Options, Timestamp};
use trefoil_mql::Value;
use trefoil_session::Session;
use trefoil_session::series::model::{BucketSettings, Id};
use trefoil_session::series::tasks::{Schedule, Task};

use crate::statements::{KEYSPACE, Result, count_points, cql, mongo, write_points};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const START: i64 = 22_000 * DAY;
const NANOS: i64 = 1_000_000_000;

struct Server {
    clock: WallClock,
    disk: SimulatedDisk,
    engine: Engine,
    session: Session,
}

impl Server {
    fn new() -> Result<Self> {
        Self::open(WallClock::new(Timestamp::from_millis(START * 1000)), SimulatedDisk::new(0))
    }

    fn open(clock: WallClock, disk: SimulatedDisk) -> Result<Self> {
        let options = Options::new().clock(clock.clone()).background_jobs(false);
        let engine = open_on(&disk, trefoil_session::with_front_ends(options))?;
        Ok(Self { session: Session::new(&engine), engine, clock, disk })
    }

    fn restart(self) -> Result<Self> {
        self.engine.close()?;
        Self::open(self.clock, self.disk)
    }

    fn pass(&self, seconds: i64) -> Result<()> {
        self.engine.now();
        self.clock.pass(Duration::from_secs(seconds as u64));
        Ok(self.engine.settle()?)
    }

    fn leap(&self, seconds: i64) -> Result<()> {
        self.clock.leap(seconds);
        self.pass(1)
    }

    fn hourly_task(&self, offset: i64) -> Result<Id> {
        let (tasks, owner) = (self.session.tasks(), self.session.organization()?);
        let script = r#"import "array" array.from(rows: [{v: 1}])"#;
        Ok(tasks.create(&Task::new(
            &owner,
            "flux",
            "t",
            script,
            Schedule::every(HOUR * NANOS, 0)?.delayed(offset * NANOS),
        ))?)
    }

    /// The hours that the task's latest runs were for.
    fn runs(&self, id: Id) -> Result<Vec<i64>> {
        let runs = self.session.tasks().get(id)?.runs;
        Ok(runs.iter().map(|run| (run.scheduled_for / NANOS - START) / HOUR).collect())
    }
}

#[test]
fn data_from_before_and_after_a_leap_lives_its_full_time_in_every_model() -> Result<()> {
    for (leap, restarts) in [(2 * DAY, false), (2 * DAY, true), (400 * DAY, true), (-DAY, false)] {
        let mut server = Server::new()?;
        let session = &server.session;
        mongo(session, "db.c.createIndex({at: 1}, {expireAfterSeconds: 3600})")?;
        cql(session, &format!("{KEYSPACE}; CREATE TABLE ks.t (k int PRIMARY KEY, v int, w int)"))?;
        let settings = BucketSettings { retention: Some(DAY * NANOS), ..Default::default() };
        session.series().create_bucket(&session.organization()?, "b", settings)?;
        let write = |server: &Server, key: i64| {
            mongo(&server.session, "db.c.insertOne({at: new Date()})")?;
            cql(&server.session, &format!("UPDATE ks.t USING TTL 3600 SET v = 1 WHERE k = {key}"))?;
            write_points(&server.session, "b", &format!("m v=1 {}", server.clock.now().nanos()))
        };
        write(&server, 1)?;
        server.leap(leap)?;
        // A write to a row must not reclaim its other cells by the wrong clock.
        cql(&server.session, "UPDATE ks.t SET w = 1 WHERE k = 1")?;
        server.clock.leap(-leap);
        if restarts {
            server = server.restart()?;
        }
        write(&server, 2)?;
        server.pass(HOUR - 10)?;

        let session = &server.session;
        assert_eq!(mongo(session, "db.c.countDocuments({})")?, [Value::Int(2)], "{leap}");
        assert_eq!(cql(session, "SELECT k FROM ks.t WHERE v = 1 ALLOW FILTERING")?.len(), 2);
        assert_eq!(count_points(session)?, 2);
        server.pass(20)?;
        assert_eq!(mongo(&server.session, "db.c.countDocuments({})")?, [Value::Int(0)]);
    }
    Ok(())
}

#[test]
fn no_cql_write_is_overruled_by_one_made_while_the_clock_was_ahead() -> Result<()> {
    const WRITES: [&str; 11] = [
        "INSERT INTO ks.t (k, c, v, s) VALUES (1, 1, N, {N})",
        "UPDATE ks.t SET v = N WHERE k = 1 AND c = 1",
        "UPDATE ks.t SET v = N WHERE k = 1 AND c = 2 IF EXISTS",
        "UPDATE ks.t SET s = s + {0}, shared = N WHERE k = 1 AND c = 1",
        "UPDATE ks.t SET s = s - {0} WHERE k = 1 AND c = 1",
        "UPDATE ks.t SET s = {N} WHERE k = 1 AND c = 2",
        "DELETE v, s FROM ks.t WHERE k = 1 AND c = 1",
        "DELETE FROM ks.t WHERE k = 1 AND c = 2",
        "DELETE FROM ks.t WHERE k = 1 AND c >= 1",
        "DELETE FROM ks.t WHERE k = 1",
        "BEGIN BATCH UPDATE ks.t SET v = N WHERE k = 1 AND c = 2; UPDATE ks.t SET v = N WHERE k = 1 AND c = 1; APPLY BATCH",
    ];
    let table = "CREATE TABLE ks.t (k int, c int, v int, s set<int>, shared int static, PRIMARY KEY (k, c))";
    for seed in 0..20 {
        let (mut random, mut servers) =
            (fastrand::Rng::with_seed(seed), [Server::new()?, Server::new()?]);
        for server in &servers {
            cql(&server.session, &format!("{KEYSPACE}; {table}"))?;
        }
        for step in 1..30 {
            let [right, wrong] = servers;
            match step {
                5 => wrong.clock.leap(2 * DAY),
                12 => wrong.clock.leap(-2 * DAY),
                _ => {}
            }
            servers = [right, if step == 12 + seed % 4 { wrong.restart()? } else { wrong }];
            let write = WRITES[random.usize(..WRITES.len())];
            let write =
                write.replace(" N", &format!(" {step}")).replace("{N}", &format!("{{{step}}}"));
            let [right, wrong] = servers.each_ref().map(|server| {
                server.pass(1)?;
                cql(&server.session, &format!("{write}; SELECT * FROM ks.t"))
            });
            assert_eq!(wrong?, right?, "seed {seed}, step {step}: {write}");
        }
    }
    Ok(())
}

#[test]
fn after_a_leap_a_new_row_has_the_right_write_time_and_a_chosen_one_still_wins() -> Result<()> {
    let server = Server::new()?;
    let run = |script: &str| cql(&server.session, script);
    run(&format!("{KEYSPACE}; CREATE TABLE ks.t (k int PRIMARY KEY, v int)"))?;
    let tomorrow = (START + DAY) * 1_000_000;
    run(&format!("UPDATE ks.t USING TIMESTAMP {tomorrow} SET v = 1 WHERE k = 1"))?;
    server.leap(2 * DAY)?;
    run("UPDATE ks.t SET v = 1 WHERE k = 2")?;
    server.leap(-2 * DAY)?;
    run("UPDATE ks.t SET v = 2 WHERE k = 3; UPDATE ks.t SET v = 2 WHERE k = 1")?;
    assert_eq!(run("SELECT v FROM ks.t WHERE k = 1")?, run("SELECT v FROM ks.t WHERE k = 2")?);
    let written = server.clock.now().micros().to_be_bytes().to_vec();
    assert_eq!(run("SELECT writetime(v) FROM ks.t WHERE k = 3")?[0][0].as_deref(), Some(&*written));
    Ok(())
}

#[test]
fn tasks_wait_out_a_leap_and_skip_no_run() -> Result<()> {
    for leap in [400 * DAY, 3 * HOUR, -DAY] {
        let server = Server::new()?;
        let id = server.hourly_task(0)?;
        server.pass(2 * HOUR - 30)?;
        server.leap(leap)?;
        server.pass(60)?;
        assert_eq!(server.runs(id)?, [1]);
        server.clock.leap(-leap);
        let server = server.restart()?;
        server.pass(HOUR)?;
        assert_eq!(server.runs(id)?, [1, 2, 3]);
    }
    Ok(())
}

#[test]
fn a_task_that_has_run_by_a_wrong_clock_runs_again_for_the_true_times() -> Result<()> {
    let server = Server::new()?;
    let id = server.hourly_task(0)?;
    server.leap(3 * HOUR)?;
    server.pass(HOUR)?;
    assert_eq!(server.runs(id)?, [1, 2, 3, 4]);
    server.leap(-3 * HOUR)?;
    server.pass(HOUR)?;
    assert_eq!(server.runs(id)?, [1, 2, 3, 4, 1, 2]);
    Ok(())
}

#[test]
fn a_task_with_a_negative_offset_is_not_taken_for_one_that_ran_ahead() -> Result<()> {
    let server = Server::new()?;
    let id = server.hourly_task(-HOUR / 2)?;
    server.pass(HOUR / 2)?;
    assert_eq!(server.runs(id)?, [1]);
    server.pass(HOUR)?;
    assert_eq!(server.runs(id)?, [1, 2]);
    Ok(())
}
