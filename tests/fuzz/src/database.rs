//! The databases that targets run on.

use std::sync::LazyLock;
use std::time::Duration;

use trefoil_engine::{Engine, ManualClock, Options, Timestamp, check};
use trefoil_session::Session;
use trefoil_session::series::model::{Precision, parse_lines};

/// 2024-03-10, just after the conformance cases' points.
const START: Timestamp = Timestamp::from_millis(1_710_072_000_000);
/// Queries may rightly be slow, and each slow one costs thousands of tries.
const TIME_LIMIT: Duration = Duration::from_secs(1);
const POINTS: [&str; 3] = [
    include_str!("../../conformance/series/cases/data/hosts.lp"),
    include_str!("../../conformance/series/cases/data/days.lp"),
    include_str!("../../conformance/series/cases/data/devices.lp"),
];

/// A new database in memory.
pub(crate) struct Database {
    pub(crate) session: Session,
    clock: ManualClock,
}

impl Database {
    pub(crate) fn new() -> Self {
        let clock = ManualClock::new(START);
        let options =
            Options::new().memory_budget(16 << 20).clock(clock.clone()).background_jobs(false);
        let engine = Engine::in_memory(trefoil_session::with_front_ends(options)).unwrap();
        Self { session: Session::new(&engine).with_series_timeout(TIME_LIMIT), clock }
    }

    /// With the keyspace `ks` current.
    pub(crate) fn with_keyspace() -> Self {
        let mut database = Self::new();
        let script = "CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy'}; USE ks";
        database
            .session
            .execute_cql_script::<trefoil_session::wide::Error>(script, |_| Ok(()))
            .unwrap();
        database
    }

    /// With the bucket `b` holding `lines`.
    pub(crate) fn with_points(lines: &str) -> Self {
        let database = Self::new();
        let (store, owner) = (database.session.series(), database.session.organization().unwrap());
        let batch = parse_lines(lines.as_bytes(), Precision::Nanoseconds).batch;
        store.write(&store.ensure_bucket(&owner, "b").unwrap(), &batch).unwrap();
        database
    }

    /// Whatever statements have done, `check` finds no fault, nor once all that they left has expired.
    pub(crate) fn assert_sound(&self) {
        let engine = self.session.scope().engine();
        let report = check::verify(engine).unwrap();
        assert!(report.is_sound(), "{:?}", report.findings);
        self.clock.advance(Duration::from_hours(24 * 20));
        engine.settle().unwrap();
        let report = check::verify(engine).unwrap();
        assert!(report.is_sound(), "after background work: {:?}", report.findings);
    }
}

/// A session inside a transaction on `database`, which is rolled back when it is dropped.
pub(crate) fn scratch(database: &Database) -> Session {
    database.session.within(database.session.scope().read().unwrap().scope())
}

/// A scratch session on the conformance cases' points, some folded and some staged.
pub(crate) fn scratch_with_points() -> Session {
    static LOADED: LazyLock<Database> = LazyLock::new(|| {
        let database = Database::with_points(&POINTS[..2].join("\n"));
        let (store, bucket) = (database.session.series(), database.session.bucket("b").unwrap());
        store.fold().unwrap();
        store
            .write(&bucket, &parse_lines(POINTS[2].as_bytes(), Precision::Nanoseconds).batch)
            .unwrap();
        database
    });
    scratch(&LOADED)
}
