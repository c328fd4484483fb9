//! Random writes, deletes and folds, checked against a plain map.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::chunk::{Chunk, FOLDED_POINTS};
use crate::time::HOUR;
use crate::{Aggregate, Batch, Pattern, Point, SeriesKey, Subject};

/// Times are multiples of this, so a hundred of them fill a partition of an hour.
const TICK: i64 = HOUR / 100;

type Model = BTreeMap<(SeriesKey, String), BTreeMap<i64, i64>>;

#[derive(Debug, Clone)]
enum Step {
    /// `count` points of one column, from `start` on, `stride` ticks apart.
    Write {
        series: [&'static str; 3],
        field: &'static str,
        start: i64,
        stride: i64,
        count: i64,
        seed: i64,
    },
    Delete(TimeRange, Predicate),
    Fold,
    Pack,
    /// Leaves the queue's index in the cache.
    Read,
}

fn any_range() -> impl Strategy<Value = TimeRange> {
    let bounded = (-250..250i64, 1..300i64)
        .prop_map(|(start, length)| TimeRange::new(start * TICK, (start + length) * TICK));
    prop_oneof![1 => Just(TimeRange::ALL), 4 => bounded]
}

fn any_predicate() -> impl Strategy<Value = Predicate> {
    let subject = select(vec!["_measurement", "_field", "host", "zone"]).prop_map(Subject::named);
    let leaf = prop_oneof![
        Just(Predicate::ALL),
        (subject.clone(), select(vec!["", "a", "b"]))
            .prop_map(|(subject, text)| Predicate::Equals(subject, text.into())),
        (subject, select(vec!["a|c", ".*", "^b"]))
            .prop_map(|(subject, text)| Predicate::Matches(subject, Pattern::new(text).unwrap())),
    ];
    leaf.prop_recursive(2, 6, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 2).prop_map(Predicate::And),
            vec(inner.clone(), 2).prop_map(Predicate::Or),
            inner.prop_map(|it| !it)
        ]
    })
}

fn any_step() -> impl Strategy<Value = Step> {
    let series = [select(vec!["a", "b"]), select(vec!["", "a", "b"]), select(vec!["", "c"])];
    let write = (
        series,
        select(vec!["a", "b"]),
        -200..200i64,
        select(vec![-1, 0, 1, 1, 3]),
        prop_oneof![1..150i64, 1..8i64],
        1..50i64,
    );
    prop_oneof![
        6 => write.prop_map(|(series, field, start, stride, count, seed)| Step::Write { series, field, start, stride, count, seed }),
        1 => (any_range(), any_predicate()).prop_map(|(range, predicate)| Step::Delete(range, predicate)),
        2 => Just(Step::Fold),
        1 => Just(Step::Pack),
        3 => Just(Step::Read),
    ]
}

fn apply(fixture: &Fixture, model: &mut Model, step: Step) {
    match step {
        Step::Write { series: [measurement, host, zone], field, start, stride, count, seed } => {
            let mut batch = Batch::new();
            for number in 0..count {
                let (time, value) = ((start + number * stride) * TICK, (number + 1) * seed % 17);
                batch
                    .push(
                        &Point::new(measurement)
                            .tag("host", host)
                            .tag("zone", zone)
                            .field(field, value)
                            .time(time),
                    )
                    .unwrap();
                model
                    .entry((SeriesKey::from_stored(batch.series.name(0)), field.into()))
                    .or_default()
                    .insert(time, value);
            }
            fixture.store.write(&fixture.bucket, &batch).unwrap();
        }
        Step::Delete(range, predicate) => {
            fixture.store.delete(&fixture.bucket, range, &predicate).unwrap();
            model.retain(|(series, field), points| {
                points.retain(|time, _| !(range.contains(*time) && predicate.holds(series, field)));
                !points.is_empty()
            });
        }
        Step::Fold => fixture.store.fold().unwrap(),
        Step::Pack => fixture.store.pack().unwrap(),
        Step::Read => {
            assert_eq!(fixture.values().len(), model.values().map(BTreeMap::len).sum::<usize>())
        }
    }
}

fn expected_aggregate(aggregate: Aggregate, points: &[(i64, i64)]) -> (i64, FieldValue) {
    let (sum, first_time) = (points.iter().map(|point| point.1).sum::<i64>(), points[0].0);
    let (time, value) = match aggregate {
        Aggregate::Mean => return (first_time, (sum as f64 / points.len() as f64).into()),
        Aggregate::Count => (first_time, points.len() as i64),
        Aggregate::Sum => (first_time, sum),
        Aggregate::Min => *points.iter().min_by_key(|point| point.1).unwrap(),
        Aggregate::Max => *points.iter().min_by_key(|point| -point.1).unwrap(),
        Aggregate::First => points[0],
        Aggregate::Last => points[points.len() - 1],
    };
    (time, value.into())
}

fn check(fixture: &Fixture, model: &Model, range: TimeRange, predicate: &Predicate, width: i64) {
    let in_range = |points: &BTreeMap<i64, i64>| {
        points.range(range.start..range.stop).map(|(time, value)| (*time, *value)).collect()
    };
    let wanted = model.iter().filter(|((series, field), _)| predicate.holds(series, field));
    let wanted: Vec<(_, Vec<_>)> = wanted
        .map(|(key, points)| (key.clone(), in_range(points)))
        .filter(|it: &(_, Vec<_>)| !it.1.is_empty())
        .collect();

    let reader = fixture.store.snapshot().unwrap().read(&fixture.bucket).unwrap();
    let series = reader.scan(range, predicate).unwrap().map(Result::unwrap);
    let columns = series.flat_map(|series| {
        series.columns.into_iter().map(move |column| (series.key.clone(), column))
    });
    let columns: Vec<_> = columns.filter(|(_, column)| !column.is_empty().unwrap()).collect();
    let keys: Vec<_> = columns
        .iter()
        .map(|(series, column)| (series.clone(), column.field().to_owned()))
        .collect();
    assert_eq!(keys, wanted.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>());

    for ((_, column), (_, points)) in columns.iter().zip(&wanted) {
        let typed: Vec<_> =
            points.iter().map(|&(time, value)| (time, FieldValue::Integer(value))).collect();
        assert_eq!(
            column.blocks().flat_map(|block| block.unwrap().into_points()).collect::<Vec<_>>(),
            typed
        );
        assert!(
            column
                .blocks_reversed()
                .flat_map(|block| block.unwrap().into_points().rev())
                .eq(typed.into_iter().rev())
        );
        let window = |time| TimeRange::window(time, width * TICK, -1000 * TICK);
        for aggregate in Aggregate::ALL {
            let found: Vec<_> = column
                .aggregate(aggregate, window)
                .map(Result::unwrap)
                .map(|it| (it.time, it.value))
                .collect();
            let windows = points.chunk_by(|left, right| window(left.0) == window(right.0));
            assert_eq!(
                found,
                windows.map(|points| expected_aggregate(aggregate, points)).collect::<Vec<_>>(),
                "{aggregate:?}"
            );
        }
    }

    let names = |of: for<'a> fn(&'a SeriesKey, &'a str) -> Vec<&'a str>| -> Vec<&str> {
        keys.iter()
            .flat_map(|(series, field)| of(series, field))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    };
    assert_eq!(
        reader.measurements(range, predicate).unwrap(),
        names(|series, _| vec![series.measurement()])
    );
    assert_eq!(reader.field_keys(range, predicate).unwrap(), names(|_, field| vec![field]));
    assert_eq!(
        reader.tag_keys(range, predicate).unwrap(),
        names(|series, _| series.tags().map(|tag| tag.0).collect())
    );
    assert_eq!(
        reader.tag_values(range, predicate, "host").unwrap(),
        names(|series, _| series.tag("host").into_iter().collect())
    );
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn answers_match_a_plain_map_before_and_after_folding(
        steps in vec(any_step(), 1..30),
        // From the second on, there are pages: in one group, or in two.
        first_id in select(vec![0, 61, 64, 126]),
        queries in vec((any_range(), any_predicate(), select(vec![7, 100, 5000])), 3),
    ) {
        let fixture = Fixture::with(TimeSeries::new(), BucketSettings { partition_width: Some(HOUR), ..Default::default() });
        let next_series = fixture.bucket.keys().next_series();
        fixture.engine.scope().write(|tx| tx.put(&next_series, crate::layout::encode_number(first_id))).unwrap();
        let mut model = Model::new();
        steps.into_iter().for_each(|step| apply(&fixture, &mut model, step));
        for _ in ["as it is", "all folded"] {
            check(&fixture, &model, TimeRange::ALL, &Predicate::ALL, 100);
            queries.iter().for_each(|(range, predicate, width)| check(&fixture, &model, *range, predicate, *width));
            fixture.store.fold().unwrap();
        }
        let report = trefoil_engine::check::verify(&fixture.engine).unwrap();
        prop_assert!(report.is_sound(), "{report:?}");
        prop_assert!(fixture.entries(Family::QUEUE).is_empty());
        let series: BTreeSet<_> = model.keys().map(|(series, _)| series).collect();
        prop_assert_eq!(fixture.entries(Family::RECORD).len(), series.len());
        prop_assert_eq!(fixture.entries(Family::INDEX).len(), series.iter().map(|it| 1 + it.tags().count()).sum::<usize>());
    }
}

fn chunk_lengths(fixture: &Fixture) -> Vec<usize> {
    fixture.entries(Family::CHUNK).iter().map(|bytes| Chunk::open(bytes).unwrap().count).collect()
}

#[test]
fn a_slow_sensor_ends_up_in_full_chunks_that_are_left_alone() {
    let fixture = Fixture::new(None);
    let mut first_full = None;
    for round in 0..600 {
        let lines: String =
            (0..10).map(|step| format!("m v={}i {}\n", step, (round * 10 + step) * 60)).collect();
        fixture.write(&lines).unwrap();
        fixture.store.fold().unwrap();
        let oldest = fixture.entries(Family::CHUNK).swap_remove(0);
        if Chunk::open(&oldest).unwrap().is_full() {
            assert_eq!(first_full.get_or_insert_with(|| oldest.clone()), &oldest);
        }
    }
    let lengths = chunk_lengths(&fixture);
    assert_eq!(lengths.iter().sum::<usize>(), 6000);
    assert!(
        lengths.len() <= 8 && lengths[..2].iter().all(|&length| length >= FOLDED_POINTS / 2),
        "{lengths:?}"
    );
}

#[test]
fn packing_joins_small_chunks_and_keeps_every_point() {
    let fixture = Fixture::new(None);
    let mut times = 0..;
    for count in [3000, 1000, 300, 100, 40] {
        let lines = times.by_ref().take(count).map(|time| format!("m v={}i {time}\n", time % 7));
        fixture.write(&lines.collect::<String>()).unwrap();
        fixture.store.fold().unwrap();
    }
    let before = (fixture.values(), chunk_lengths(&fixture).len());
    fixture.store.pack().unwrap();
    assert!((fixture.values(), 5) == before);
    assert_eq!(chunk_lengths(&fixture), [2220, 2220]);
}

#[test]
fn the_last_points_of_long_chunks_are_found() {
    let (fixture, mut model) = (Fixture::new(None), Model::new());
    let series = ["a", "", ""];
    apply(
        &fixture,
        &mut model,
        Step::Write { series, field: "a", start: 0, stride: 1, count: 9000, seed: 5 },
    );
    fixture.store.fold().unwrap();
    for (ticks, width) in [(9000, 100_000), (9000, 4000), (6000, 100_000), (5999, 100_000)] {
        check(&fixture, &model, TimeRange::new(0, ticks * TICK), &Predicate::ALL, width);
    }
    assert!(trefoil_engine::check::verify(&fixture.engine).unwrap().is_sound());
}

#[test]
fn snapshots_of_every_age_see_their_own_queue() {
    let fixture = Fixture::new(None);
    let mut snapshots = Vec::new();
    for count in 1..=6 {
        fixture.write(&format!("m v=1 {count}")).unwrap();
        let tx = fixture.engine.begin(Default::default()).unwrap();
        snapshots.push((Store::new(tx.scope()), count));
        if count == 3 {
            fixture.store.fold().unwrap();
        }
        for (store, count) in snapshots.iter().rev().chain(&snapshots) {
            assert_eq!(values(store, &fixture.bucket).len(), *count);
        }
    }
    let (newest, _) = &snapshots[5];
    write(newest, &fixture.bucket, "m v=1 7").unwrap();
    assert_eq!((values(newest, &fixture.bucket).len(), fixture.values().len()), (7, 6));
}

#[test]
fn points_written_backwards_do_not_leave_small_chunks() {
    let fixture = Fixture::new(None);
    for time in (0..300).rev() {
        fixture.write(&format!("m v=1 {time}")).unwrap();
        fixture.store.fold().unwrap();
    }
    assert!(chunk_lengths(&fixture).len() <= 4, "{:?}", chunk_lengths(&fixture));
}

#[test]
fn rounds_and_deletes_too_large_for_one_transaction_finish() {
    let fixture = Fixture::new(None);
    let lines: String =
        (0..9000).map(|host| format!("m,host=h{host},rack=r{} v=1i 1\n", host % 3)).collect();
    fixture.write(&lines).unwrap();
    fixture.store.fold().unwrap();
    fixture.store.delete(&fixture.bucket, TimeRange::ALL, &!Predicate::tag("rack", "r1")).unwrap();
    fixture.store.fold().unwrap();
    assert_eq!((fixture.values().len(), fixture.entries(Family::RECORD).len()), (3000, 3000));
}

#[test]
fn names_too_long_for_a_key_stay_distinct() {
    let (fixture, long) = (Fixture::new(None), "x".repeat(3000));
    fixture
        .write(&format!("{long},{long}={long}a {long}=1i 1\n{long},{long}={long}b {long}=2i 1"))
        .unwrap();
    fixture.store.fold().unwrap();
    let reader = fixture.store.snapshot().unwrap().read(&fixture.bucket).unwrap();
    let ends_in_b = Predicate::Matches(Subject::Tag(long.clone()), Pattern::new("b$").unwrap());
    assert_eq!(reader.tag_values(TimeRange::ALL, &ends_in_b, &long).unwrap(), [format!("{long}b")]);
    assert_eq!(reader.tag_values(TimeRange::ALL, &Predicate::ALL, &long).unwrap().len(), 2);
    assert_eq!(reader.measurements(TimeRange::ALL, &Predicate::ALL).unwrap(), [long]);
}
