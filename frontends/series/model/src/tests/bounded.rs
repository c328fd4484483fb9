//! Whatever a bucket has taken can be folded and deleted in small steps, and a bucket that fails
//! harms no other.

use std::sync::Arc;

use trefoil_engine::{TransactionOptions, check, queue};

use super::*;
use crate::chunk::{self, Chunk};
use crate::time::HOUR;
use crate::{Batch, Block, Error, Point, RejectionCause};

const MIB: usize = 1 << 20;

/// Its partitions are an hour wide, and a statement does a mebibyte of upkeep.
fn hourly() -> Fixture {
    let clock = new_clock();
    let options = options(&clock, TimeSeries::new()).memory_budget(16 * MIB);
    let engine = Engine::in_memory(options).unwrap();
    let store = Store::new(engine.scope());
    let settings = BucketSettings { partition_width: Some(HOUR), ..Default::default() };
    let bucket =
        store.create_bucket(&store.default_organization().unwrap(), "b", settings).unwrap();
    Fixture { engine, clock, store, bucket }
}

/// Text that does not compress much.
fn noise(seed: u64, length: usize) -> Arc<str> {
    let mut state = seed.wrapping_add(1);
    let block: String = std::iter::repeat_with(|| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        char::from(b'0' + (state >> 58) as u8)
    })
    .take(length)
    .collect();
    block.into()
}

impl Fixture {
    fn write_points(&self, points: impl IntoIterator<Item = Point>) -> Result<()> {
        let mut batch = Batch::new();
        points.into_iter().try_for_each(|point| batch.push(&point))?;
        self.store.write(&self.bucket, &batch)
    }

    /// Folds, checks the bucket, and returns the most that one step wrote.
    fn fold_in_steps(&self) -> usize {
        crate::fold::LARGEST_STEP_BYTES.set(0);
        let before = self.values();
        self.store.fold().unwrap();
        assert!(self.entries(Family::QUEUE).is_empty() && self.values() == before);
        let report = check::verify(&self.engine).unwrap();
        assert!(report.is_sound(), "{report:?}");
        crate::fold::LARGEST_STEP_BYTES.get()
    }
}

fn text(time: i64, text: Arc<str>) -> Point {
    Point::new("log").field("line", FieldValue::String(text)).time(time)
}

#[test]
fn a_series_with_many_fields_and_partitions_is_folded_and_deleted_in_steps() {
    let fixture = hourly();
    let point = |hour: i64| {
        (0..60).fold(Point::new("m").time(hour * HOUR), |it, n| it.field(format!("f{n}"), hour))
    };
    fixture.write_points((0..400).map(point)).unwrap();
    assert!((MIB..MIB + MIB / 8).contains(&fixture.fold_in_steps()));
    let middle = TimeRange::new(10 * HOUR, 390 * HOUR);
    fixture.store.delete(&fixture.bucket, middle, &Predicate::ALL).unwrap();
    assert!((MIB..MIB + MIB / 8).contains(&fixture.fold_in_steps()));
    assert_eq!(fixture.entries(Family::CHUNK).len(), 60 * 20);
}

#[test]
fn late_points_among_large_chunks_are_folded_in_steps() {
    let fixture = hourly();
    let line = |time: i64| text(time, noise(time as u64, 1000));
    fixture.write_points((0..5000).map(|number| line(2 * number))).unwrap();
    assert!(fixture.fold_in_steps() < 5 * MIB / 2);
    fixture.write_points((0..5000).step_by(20).map(|number| line(2 * number + 1))).unwrap();
    assert!((MIB..MIB + MIB / 8).contains(&fixture.fold_in_steps()));
    assert_eq!(fixture.values().len(), 5250);
}

#[test]
fn new_points_leave_most_chunks_before_them_alone() {
    let repetitive = |time: i64| text(time, format!("{time:01000}").into());
    let number = |time: i64| {
        Point::new("m")
            .field("v", time.wrapping_mul(0x1e37_79b9_7f4a_7c15) ^ time.pow(3))
            .time(time)
    };
    for (point, count) in [(&repetitive as &dyn Fn(i64) -> Point, 2000), (&number, 30_000)] {
        let fixture = hourly();
        fixture.write_points((0..count).map(point)).unwrap();
        fixture.store.pack().unwrap();
        let before = fixture.entries(Family::CHUNK);
        fixture.write_points((count..count + 500).map(point)).unwrap();
        fixture.fold_in_steps();
        assert!(fixture.entries(Family::CHUNK).starts_with(&before[..before.len() / 2]));
    }
}

#[test]
fn two_long_strings_are_never_rewritten_in_one_step() {
    let (fixture, long) = (hourly(), noise(1, 3 * MIB));
    fixture.write_points([text(1, "a".into()), text(9, "b".into())]).unwrap();
    fixture.store.fold().unwrap();
    // As older releases cut it, with a long string at its end.
    let old = Block { times: vec![1, 9], values: vec![Arc::from("a"), long.clone()].into() };
    let key = fixture.bucket.keys().chunks(TimeRange::new(0, HOUR), 0, 0).with(9_i64);
    fixture.engine.scope().write(|tx| tx.put(&key, chunk::encode_one(&old, 0..2))).unwrap();
    fixture.write_points([text(5, long)]).unwrap();
    assert!(fixture.fold_in_steps() < 3 * MIB + MIB / 8);
    let chunks = fixture.entries(Family::CHUNK);
    assert!(chunks.iter().map(|bytes| Chunk::open(bytes).unwrap().count).eq([1, 1, 1]));
}

#[test]
fn what_could_not_be_folded_is_refused() {
    let fixture = hourly();
    let refused = fixture.write_points([text(1, "x".repeat(32 * MIB + 1).into())]);
    assert!(refused.unwrap_err().to_string().contains("the limit is 33554432"));
    let named = |number: usize| Point::new("m").field(format!("{number:065000}"), 1.0).time(1);
    fixture.write_points((0..380).map(named)).unwrap();
    let Err(Error::Rejected(rejection)) = fixture.write_points((380..400).map(named)) else {
        panic!("the fields were taken");
    };
    assert!(matches!(rejection.cause, RejectionCause::TooManyFields { .. }));
    fixture.write_points([named(0), Point::new("other").field("v", 1.0)]).unwrap();
}

#[test]
fn a_delete_leaves_many_empty_fields_to_folding() {
    let fixture = hourly();
    let point = (0..20_000).fold(Point::new("m").time(1), |it, n| it.field(format!("f{n}"), 1.0));
    fixture.write_points([point]).unwrap();
    let tx = fixture.engine.begin(TransactionOptions::new()).unwrap();
    Store::new(tx.scope()).delete(&fixture.bucket, TimeRange::ALL, &Predicate::ALL).unwrap();
    assert!(tx.size_bytes() < MIB + MIB / 8);
    tx.commit().unwrap();
    fixture.write("m f9999=2 2").unwrap();
    assert!(fixture.fold_in_steps() < 3 * MIB / 2);
    assert_eq!((fixture.values(), fixture.entries(Family::CATALOG).len()), (vec![2.0.into()], 1));
}

#[test]
fn a_new_retention_leaves_many_deadlines_to_folding() {
    let fixture = hourly();
    let point = |hour: i64| Point::new("m").field("v", 1.0).time(START - hour * HOUR);
    fixture.write_points((0..16_000).map(point)).unwrap();
    fixture.store.fold().unwrap();
    let tx = fixture.engine.begin(TransactionOptions::new()).unwrap();
    let keep = |_: &mut _, settings: &mut BucketSettings| settings.retention = Some(999 * DAY);
    Store::new(tx.scope()).update_bucket(fixture.bucket.id, keep).unwrap();
    assert!(tx.size_bytes() < MIB + MIB / 8);
    tx.commit().unwrap();
    assert!(check::verify(&fixture.engine).unwrap().is_sound());
    // The check after folding wants a deadline for every partition.
    assert!(fixture.fold_in_steps() < MIB + MIB / 8);
    fixture.store.delete(&fixture.bucket, TimeRange::ALL, &Predicate::ALL).unwrap();
    assert!(fixture.fold_in_steps() < MIB + MIB / 8);
}

#[test]
fn partitions_that_are_due_together_expire_in_one_round() {
    let fixture = hourly();
    let point = |hour: i64| Point::new("m").field("v", hour).time(START - hour * HOUR);
    fixture.write_points((0..500).map(point)).unwrap();
    fixture.store.fold().unwrap();
    let rounds = || fixture.bucket.keys().read_rounds(&fixture.engine.scope().read().unwrap());
    let before = rounds().unwrap();
    let keep = |_: &mut _, settings: &mut BucketSettings| settings.retention = Some(5 * HOUR / 2);
    fixture.store.update_bucket(fixture.bucket.id, keep).unwrap();
    fixture.engine.settle().unwrap();
    // The partition that is only partly past retention stays.
    assert_eq!((rounds().unwrap() - before, fixture.entries(Family::CHUNK).len()), (1, 4));
}

#[test]
fn a_bucket_that_cannot_be_folded_harms_no_other() {
    let clock = new_clock();
    let engine = Engine::in_memory(options(&clock, TimeSeries::new()).memory_budget(MIB)).unwrap();
    let store = Store::new(engine.scope());
    let owner = store.default_organization().unwrap();
    let [broken, healthy] = ["a", "b"].map(|name| store.ensure_bucket(&owner, name).unwrap());
    engine.scope().write(|tx| queue::append(tx, broken.id.0, vec![0xff])).unwrap();
    let first_entry = |bucket: &Bucket| {
        let range = queue::range(bucket.id.0);
        let mut entries =
            engine.scope().read().unwrap().scan(&range, Direction::Ascending).unwrap();
        entries.next().unwrap().map(|(key, _)| key.to_vec())
    };
    let line = |time| format!("m v=\"{}\" {time}", "x".repeat(50_000));

    let refused = (0..10).filter(|time| write(&store, &broken, &line(*time)).is_err()).count();
    assert_eq!(refused, 7, "it takes two rounds' worth");
    (0..10).for_each(|time| write(&store, &healthy, &line(time)).unwrap());
    store.keep_up().unwrap();
    engine.settle().unwrap();
    assert_eq!((first_entry(&healthy), engine.job_failures()["series folding"]), (None, 1));
    store.pack().unwrap();
    assert!(store.fold().is_err());

    engine.scope().write(|tx| tx.delete(&first_entry(&broken).unwrap())).unwrap();
    clock.advance(std::time::Duration::from_secs(5));
    engine.settle().unwrap();
    assert_eq!((first_entry(&broken), engine.job_failures()["series folding"]), (None, 0));
    assert_eq!(values(&store, &broken).len(), 3);
}

#[test]
fn lines_written_in_pieces_fare_as_they_do_whole() {
    use crate::OnBadLine::{StoreNothing, StoreTheRest};
    let line = |number: i64| match number {
        _ if number % 1500 == 1499 => "m v=".to_owned(),
        _ if number % 1700 == 1699 => format!("m v=\"two\nlines\" {number}"),
        // A later piece overwrites an earlier one.
        _ => format!("m,s={} v={number} {}", number % 7, number % 9000),
    };
    let text = Vec::from_iter((0..20_000).map(line)).join("\n");
    let whole = Fixture::new(None);
    let engine = Engine::in_memory(options(&whole.clock, TimeSeries::new()).memory_budget(MIB));
    let store = Store::new(engine.unwrap().scope());
    let owner = store.default_organization().unwrap();
    let bucket = store.create_bucket(&owner, "b", BucketSettings::default()).unwrap();
    let write =
        |on_bad_line| store.write_lines(&bucket, text.as_bytes(), Precision::Seconds, on_bad_line);

    let parsed = parse_lines(text.as_bytes(), Precision::Seconds);
    let rejection = whole.store.write_partially(&whole.bucket, &parsed.batch).unwrap();
    assert_eq!((parsed.bad_lines, rejection.as_ref().unwrap().dropped), (13, 11));
    assert_eq!((write(StoreNothing).unwrap().bad_lines, values(&store, &bucket)), (13, vec![]));
    let written = write(StoreTheRest).unwrap();
    assert_eq!((written.errors, written.rejection), (parsed.errors, rejection));
    assert!(values(&store, &bucket) == whole.values());
}
