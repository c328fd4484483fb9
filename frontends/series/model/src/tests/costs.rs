//! What a fleet costs, in keys read and bytes stored.

use trefoil_engine::trace;

use super::*;
use crate::chunk::{Chunk, DECODED_POINTS};
use crate::staged::TESTED_SERIES;
use crate::time::HOUR;
use crate::{Aggregate, Column};

/// A reading a minute of three random walks in hundredths, from each of `devices`.
fn readings(devices: &[usize], minutes: std::ops::Range<i64>) -> String {
    let mut state = minutes.start as u64;
    let mut draw = |count: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((state >> 33) % count) as i64
    };
    let mut lines = String::new();
    for device in devices {
        let mut levels = [(); 3].map(|()| 1000 + draw(8000));
        for minute in minutes.clone() {
            levels.iter_mut().for_each(|level| *level += draw(21) - 10);
            let ([a, b, c], time) =
                (levels.map(|it| it as f64 / 100.0), seconds(START) + minute * 60);
            lines +=
                &format!("m,device=d{device:04},site=s{} a={a},b={b},c={c} {time}\n", device % 10);
        }
    }
    lines
}

fn first(count: usize) -> Vec<usize> {
    (0..count).collect()
}

impl Fixture {
    fn columns(&self, range: TimeRange, predicate: &Predicate) -> Vec<Column> {
        let reader = self.store.snapshot().unwrap().read(&self.bucket).unwrap();
        reader.scan(range, predicate).unwrap().flat_map(|it| it.unwrap().columns).collect()
    }

    /// How many cursors the reading of `columns` opens, one after another.
    fn seeks<'a>(&self, columns: impl Iterator<Item = &'a Column>) -> usize {
        let tx = self.engine.scope().read().unwrap();
        let seeks = |column: &Column| {
            let accesses = trace::record(false, || column.blocks().count()).1.lines(&tx).unwrap();
            accesses.iter().filter(|line| line.starts_with("scan")).count()
        };
        columns.map(seeks).sum()
    }

    fn chunk_lengths(&self) -> Vec<usize> {
        self.entries(Family::CHUNK).iter().map(|it| Chunk::open(it).unwrap().count).collect()
    }
}

#[test]
fn one_cursor_reads_the_short_chunks_of_neighbouring_series() {
    let fixture = Fixture::new(None);
    fixture.write(&readings(&first(100), 0..128)).unwrap();
    fixture.store.fold().unwrap();
    for predicate in [Predicate::field("b"), Predicate::ALL] {
        assert_eq!(fixture.seeks(fixture.columns(TimeRange::ALL, &predicate).iter()), 16);
    }
    let columns = fixture.columns(TimeRange::ALL, &Predicate::field("b"));
    assert_eq!(fixture.seeks(columns.iter().rev()), 100);
}

#[test]
fn a_shared_cursor_finds_every_point_in_any_order_of_reading() {
    let settings = || BucketSettings { partition_width: Some(HOUR), ..Default::default() };
    let [folded, staged] = [(); 2].map(|()| Fixture::with(TimeSeries::new(), settings()));
    // Ids are not in the order of names, and some series have nothing in a partition between two others.
    let (thirds, rest): (Vec<_>, Vec<_>) = (0..60).partition(|device| device % 3 == 0);
    for (devices, minutes) in [(&thirds, 50..60), (&rest, 55..125), (&thirds, 120..125)] {
        let lines = readings(devices, minutes);
        [&folded, &staged].iter().for_each(|fixture| fixture.write(&lines).unwrap());
        folded.store.fold().unwrap();
    }
    let minute = |minute: i64| START + minute * 60 * SECOND;
    for range in [TimeRange::ALL, TimeRange::new(minute(57), minute(122))] {
        for predicate in [Predicate::ALL, Predicate::field("a"), !Predicate::tag("site", "s3")] {
            let [found, expected] = [&folded, &staged].map(|it| it.columns(range, &predicate));
            assert_eq!(found.len(), expected.len());
            let points =
                |it: &Column| Vec::from_iter(it.blocks().flat_map(|it| it.unwrap().into_points()));
            let (count, mut place) = (found.len(), 0);
            for stride in [1, 1, 0, 1, 2, count - 1, 1, 7].into_iter().flat_map(|it| [it; 40]) {
                place = (place + stride) % count;
                assert_eq!(points(&found[place]), points(&expected[place]));
            }
        }
    }
}

#[test]
fn a_staged_line_of_a_fleet_takes_few_bytes() {
    let fixture = Fixture::new(None);
    fixture.write(&readings(&first(5000), 0..1)).unwrap();
    let bytes = fixture.entries(Family::QUEUE).concat().len();
    // The three readings alone have five bytes of entropy.
    assert!(bytes < 5000 * 15 / 2, "{bytes}");
    assert_eq!(fixture.values().len(), 15_000);
}

#[test]
fn the_quickest_compression_takes_the_headers_out_of_short_pages() {
    let fixture = Fixture::new(None);
    fixture.write(&readings(&first(640), 0..1)).unwrap();
    fixture.store.fold().unwrap();
    let pages = fixture.entries(Family::STATE).concat();
    let bytes = lz4_flex::compress(&pages).len();
    assert!(bytes < 640 * 10, "{bytes} of {}", pages.len());
}

#[test]
fn a_long_chunk_takes_little_more_than_its_steps_do() {
    let fixture = Fixture::new(None);
    fixture.write(&readings(&first(2), 0..2000)).unwrap();
    fixture.store.fold().unwrap();
    let entropy_bytes = (6.0 * 2000.0 * 21_f64.log2() / 8.0) as usize;
    let hours_bytes = 6 * 34 * 5 / 2;
    let bytes = fixture.entries(Family::CHUNK).concat().len();
    assert!(bytes < entropy_bytes + hours_bytes + 6 * 80, "{bytes} for {entropy_bytes}");
}

#[test]
fn a_partition_that_has_ended_keeps_no_short_chunks() {
    let settings = BucketSettings { partition_width: Some(DAY), ..Default::default() };
    let fixture = Fixture::with(TimeSeries::new(), settings);
    for (minutes, lengths) in
        [(0..1000, &[1000][..]), (1000..1400, &[1000, 400]), (1400..1450, &[1440])]
    {
        fixture.write(&readings(&[0], minutes)).unwrap();
        fixture.store.fold().unwrap();
        assert!(fixture.chunk_lengths().starts_with(&lengths.repeat(3)));
    }
}

#[test]
fn a_series_that_gets_chunks_leaves_no_points_in_pages() {
    let fixture = Fixture::new(None);
    for (devices, minutes) in [(first(65), 0..5), (vec![64], 5..200)] {
        fixture.write(&readings(&devices, minutes)).unwrap();
        fixture.store.fold().unwrap();
    }
    assert_eq!(fixture.chunk_lengths(), [200; 3]);
}

#[test]
fn summaries_give_what_the_points_do() {
    let [folded, staged] = [(); 2].map(|()| Fixture::new(None));
    let line = |step: i64| {
        let number = (step + 5) * 7919 % 1009 - 500;
        let (root, unsigned) = ((number.abs() as f64).sqrt(), u64::MAX - number.unsigned_abs());
        format!("m d={number}.25,f={root},i={}i,u={unsigned}u {step}\n", number << 40)
    };
    let lines: String = (0..300).map(line).collect();
    [&folded, &staged].iter().for_each(|fixture| fixture.write(&lines).unwrap());
    folded.store.fold().unwrap();
    let has_summary = |bytes: &Vec<u8>| Chunk::open(bytes).unwrap().summary().unwrap().is_some();
    assert_eq!(folded.entries(Family::CHUNK).iter().filter(|it| has_summary(it)).count(), 4);
    let results = |fixture: &Fixture| {
        let columns = fixture.columns(TimeRange::ALL, &Predicate::ALL);
        let of =
            |column: &Column| Aggregate::ALL.map(|it| column.aggregate(it, |_| TimeRange::ALL));
        Vec::from_iter(columns.iter().flat_map(of).flatten().map(Result::unwrap))
    };
    assert_eq!(results(&folded), results(&staged));
}

#[test]
fn hourly_windows_decode_nothing_and_have_the_bits_that_the_points_give() {
    for minutes in [400, 4000] {
        let [folded, staged] = [(); 2].map(|()| Fixture::new(None));
        let whole = |minute: i64| {
            format!("n i={}i {}\n", minute.pow(4) % 1009, seconds(START) + minute * 60 + minute % 7)
        };
        let lines = readings(&[0], 7..minutes) + &String::from_iter((7..minutes).map(whole));
        [&folded, &staged].iter().for_each(|fixture| fixture.write(&lines).unwrap());
        folded.store.fold().unwrap();
        let points = minutes as usize - 7;
        for (aggregate, width, offset, decoded) in [
            (Aggregate::Mean, HOUR, 0, 0),
            (Aggregate::Sum, HOUR, 0, 0),
            (Aggregate::Count, 2 * HOUR, HOUR, 0),
            (Aggregate::Sum, 2 * HOUR, 0, 3 * points),
            (Aggregate::Mean, HOUR, SECOND, 4 * points),
            (Aggregate::Mean, HOUR / 2, 0, 4 * points),
            (Aggregate::Max, HOUR, 0, 4 * points),
        ] {
            let results = |fixture: &Fixture| {
                let columns = fixture.columns(TimeRange::ALL, &Predicate::ALL);
                let around = |time| TimeRange::window(time, width, offset);
                let found = columns.iter().flat_map(|it| it.aggregate(aggregate, around));
                Vec::from_iter(found.map(Result::unwrap).map(|it| (it.window, it.count, it.value)))
            };
            DECODED_POINTS.set(0);
            assert_eq!(results(&folded), results(&staged));
            assert_eq!(DECODED_POINTS.get(), decoded, "{aggregate:?} of {width}, {minutes}");
        }
    }
}

#[test]
fn a_delete_tests_each_staged_series_once_however_many_measurements_there_are() {
    for count in [30, 300] {
        let fixture = Fixture::new(None);
        fixture
            .write(&String::from_iter(
                (0..2 * count).map(|it| format!("m{},h={it} v=1 9\n", it % count)),
            ))
            .unwrap();
        TESTED_SERIES.set(0);
        fixture.store.delete(&fixture.bucket, TimeRange::new(0, 5), &Predicate::ALL).unwrap();
        assert_eq!((TESTED_SERIES.get(), fixture.values().len()), (2 * count, 2 * count));
    }
}
