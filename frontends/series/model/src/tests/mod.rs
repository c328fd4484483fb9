//! Tests of the model as a whole, on an engine whose clock and jobs move only when told to.

mod bounded;
mod costs;
mod folding;
mod lifecycle;
mod recent;

use proptest::test_runner::{Config, RngSeed};
use trefoil_engine::{Direction, Engine, Family, Key, KeyRange, ManualClock, Options, Timestamp};

use crate::time::{DAY, SECOND};
use crate::{
    Bucket, BucketSettings, FieldValue, Precision, Predicate, Result, Store, TimeRange, TimeSeries,
    parse_lines,
};

/// Where the test clock starts: midnight, in 2024.
const START: i64 = 19_800 * DAY;

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(8086), failure_persistence: None, ..Config::default() }
}

fn options(clock: &ManualClock, model: TimeSeries) -> Options {
    Options::new().clock(clock.clone()).background_jobs(false).front_end(model)
}

fn new_clock() -> ManualClock {
    ManualClock::new(Timestamp::from_micros(START / 1000))
}

impl Store {
    /// Writes the points of one batch that the bucket takes.
    fn write_partially(
        &self,
        bucket: &Bucket,
        batch: &crate::Batch,
    ) -> Result<Option<crate::Rejection>> {
        self.statement(|snapshot| crate::write::stage(snapshot, bucket, batch))
    }
}

struct Fixture {
    engine: Engine,
    clock: ManualClock,
    store: Store,
    bucket: Bucket,
}

impl Fixture {
    fn new(retention: Option<i64>) -> Self {
        Self::with(TimeSeries::new(), BucketSettings { retention, ..Default::default() })
    }

    fn with(model: TimeSeries, settings: BucketSettings) -> Self {
        let clock = new_clock();
        let engine = Engine::in_memory(options(&clock, model)).unwrap();
        let store = Store::new(engine.scope());
        let bucket =
            store.create_bucket(&store.default_organization().unwrap(), "b", settings).unwrap();
        Self { engine, clock, store, bucket }
    }

    /// Writes line protocol whose times are in seconds.
    fn write(&self, lines: &str) -> Result<()> {
        write(&self.store, &self.bucket, lines)
    }

    fn values(&self) -> Vec<FieldValue> {
        values(&self.store, &self.bucket)
    }

    fn advance(&self, nanoseconds: i64) {
        self.clock.advance(std::time::Duration::from_nanos(nanoseconds as u64));
    }

    /// The stored values of one family of the bucket's keys.
    fn entries(&self, family: Family) -> Vec<Vec<u8>> {
        let range = KeyRange::prefix(&Key::new(self.bucket.id.0, family));
        let mut cursor =
            self.engine.scope().read().unwrap().scan(&range, Direction::Ascending).unwrap();
        std::iter::from_fn(|| cursor.next().unwrap().map(|(_, value)| value.to_vec())).collect()
    }
}

fn write(store: &Store, bucket: &Bucket, lines: &str) -> Result<()> {
    let parsed = parse_lines(lines.as_bytes(), Precision::Seconds);
    assert_eq!(parsed.errors, []);
    store.write(bucket, &parsed.batch)
}

fn values(store: &Store, bucket: &Bucket) -> Vec<FieldValue> {
    let scan = store
        .snapshot()
        .unwrap()
        .read(bucket)
        .unwrap()
        .scan(TimeRange::ALL, &Predicate::ALL)
        .unwrap();
    let blocks = scan.flat_map(|series| series.unwrap().columns).flat_map(|column| column.blocks());
    blocks.flat_map(|block| block.unwrap().into_points()).map(|(_, value)| value).collect()
}

fn seconds(time: i64) -> i64 {
    time / SECOND
}
