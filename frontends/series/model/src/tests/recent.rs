//! Fleets of slow series, whose points wait in pages.

use trefoil_engine::{check, queue};

use super::*;
use crate::chunk::Chunk;
use crate::time::HOUR;

const DEVICES: i64 = 130;

impl Fixture {
    fn pages(&self) -> Vec<Vec<u8>> {
        let range = KeyRange::prefix(&self.bucket.keys().pages());
        let mut cursor =
            self.engine.scope().read().unwrap().scan(&range, Direction::Ascending).unwrap();
        std::iter::from_fn(|| cursor.next().unwrap().map(|(_, value)| value.to_vec())).collect()
    }

    fn fold_lines(&self, lines: impl IntoIterator<Item = String>) {
        self.write(&Vec::from_iter(lines).join("\n")).unwrap();
        self.store.fold().unwrap();
    }

    fn report(&self, minute: i64) {
        let time = seconds(START) + minute * 60;
        self.fold_lines((0..DEVICES).map(|it| format!("m,d={it:03} v={}i {time}", it + minute)));
    }

    fn findings(&self) -> String {
        check::verify(&self.engine).unwrap().findings.iter().map(ToString::to_string).collect()
    }
}

fn reports(minutes: std::ops::Range<i64>) -> Vec<FieldValue> {
    (0..DEVICES).flat_map(|it| minutes.clone().map(move |minute| (it + minute).into())).collect()
}

#[test]
fn a_fleet_gets_chunks_only_once_they_are_worth_having() {
    let fixture = Fixture::new(None);
    let mut records = None;
    for minute in 0..140 {
        fixture.report(minute);
        assert!(fixture.pages().len() <= 3 * 15);
        if minute < 120 {
            let now = fixture.entries(Family::RECORD);
            assert!(*records.get_or_insert_with(|| now.clone()) == now);
        }
        if minute % 23 == 0 {
            assert!(fixture.values() == reports(0..minute + 1));
        }
    }
    let chunks = fixture.entries(Family::CHUNK);
    assert_eq!(chunks.len(), DEVICES as usize);
    assert!(chunks.iter().all(|bytes| Chunk::open(bytes).unwrap().count > 120));
    fixture.store.pack().unwrap();
    assert_eq!((fixture.pages().len(), fixture.findings()), (3, String::new()));
    assert!(fixture.values() == reports(0..140));
}

#[test]
fn a_backfill_wins_over_the_points_in_pages() {
    let fixture = Fixture::new(None);
    (0..3).for_each(|minute| fixture.report(minute));
    let time = |step: i64| seconds(START) + step * 60;
    fixture.fold_lines((1..200).map(|step| format!("m,d=000 v=-1i {}", time(step))));
    let expected = [vec![0.into()], vec![(-1).into(); 199], reports(0..3)[3..].to_vec()].concat();
    assert!(fixture.values() == expected);
    assert_eq!((fixture.entries(Family::CHUNK).len(), fixture.findings()), (1, String::new()));
}

#[test]
fn every_type_and_uneven_times_survive_pages() {
    let [paged, staged] = [(); 2].map(|()| Fixture::new(None));
    for round in 0..20_i64 {
        let line = |it: i64| {
            let (n, time) =
                (it * round, (round * round + it % 3) * (1 - round % 2 * 2) * 20_000_000);
            let rare = if n % 5 == 1 { format!(",g={}", (n as f64).sqrt()) } else { String::new() };
            let (flag, unsigned) = (n % 2 == 0, u64::MAX - n as u64);
            format!("m,d={it} a={n}.25,b=-{n}i,c={unsigned}u,d=\"é{n}\",e={flag},z=-0{rare} {time}")
        };
        paged.fold_lines((0..70).map(line));
        staged.write(&Vec::from_iter((0..70).map(line)).join("\n")).unwrap();
    }
    // Debug output tells -0.0 from 0.0.
    assert!(format!("{:?}", paged.values()) == format!("{:?}", staged.values()));
    assert_eq!((paged.entries(Family::CHUNK).len(), paged.findings()), (0, String::new()));
}

#[test]
fn retention_empties_pages_and_then_forgets_their_series() {
    let fixture = Fixture::new(Some(HOUR));
    (55..65).for_each(|minute| fixture.report(minute));
    fixture.advance(2 * HOUR + SECOND);
    fixture.engine.settle().unwrap();
    fixture.store.update_bucket(fixture.bucket.id, |_, it| it.retention = Some(2 * HOUR)).unwrap();
    assert!(fixture.values() == reports(60..65));
    assert_eq!(fixture.findings(), "");
    fixture.advance(2 * HOUR);
    fixture.engine.settle().unwrap();
    assert!(fixture.pages().is_empty());
    for family in [Family::RECORD, Family::INDEX, Family::CATALOG, Family::QUEUE] {
        assert!(fixture.entries(family).is_empty(), "{family}");
    }
}

#[test]
fn a_footprint_names_the_page_of_a_point() {
    let fixture = Fixture::new(None);
    (0..3).for_each(|minute| fixture.report(minute));
    let (snapshot, time) = (fixture.store.snapshot().unwrap(), START + 60 * SECOND);
    let keys = snapshot.footprint(&fixture.bucket, "m", &mut [("d", "129")], "v", time).unwrap();
    let text = format!("{keys:?}");
    assert_eq!(text.matches("recent points of").count(), 1, "{text}");
    assert!(text.contains("recent points of 2 series"), "{text}");
}

#[test]
fn faults_in_pages_are_named() {
    let keys = Fixture::new(None).bucket.keys();
    let faults = [
        (vec![keys.page(0, 0)], "does not follow"),
        (vec![keys.page(1, 0), keys.page(1, 1)], "a series has no points"),
        (vec![keys.series_id(5)], "points of no series"),
        (vec![keys.partitions().with(TimeRange::window(START, 7 * DAY, 0).start)], "any partition"),
    ];
    for (lost, fault) in faults {
        let fixture = Fixture::new(None);
        (0..2).for_each(|minute| fixture.report(minute));
        fixture.engine.scope().write(|tx| lost.iter().try_for_each(|key| tx.delete(key))).unwrap();
        assert!(fixture.findings().contains(fault), "{fault}: {}", fixture.findings());
    }
}

#[test]
fn a_round_that_is_folded_twice_changes_nothing() {
    let fixture = Fixture::new(None);
    for minute in 0..70 {
        let time = seconds(START) + minute * 60;
        let lines = (0..DEVICES).map(|it| format!("m,d={it:03} v={}i {time}\n", it + minute));
        fixture.write(&lines.collect::<String>()).unwrap();
        let entry = fixture.entries(Family::QUEUE).remove(0);
        fixture.store.fold().unwrap();
        let append = |tx: &_| queue::append(tx, fixture.bucket.id.0, entry.clone());
        fixture.engine.scope().write(append).unwrap();
        fixture.store.fold().unwrap();
    }
    assert!(fixture.values() == reports(0..70));
    assert_eq!(fixture.findings(), "");
}

#[test]
fn an_entry_staged_in_format_1_is_read_and_folded() {
    let fixture = Fixture::new(None);
    fixture.write("m v=0 0").unwrap();
    // Its weight and times; a directory of the shape `v`, a float, and the series `m`; a run of 2.5 at time 1.
    let entry =
        b"\x01\x09\x00\x02\x00\x00\x00\x08\x01\x01\x01v?\x01m\x08\x00\x01\x00\x00\x03\x01\x00\x32";
    let entry = entry.map(|byte| if byte == b'?' { crate::FieldType::Float as u8 } else { byte });
    let append = |tx: &_| queue::append(tx, fixture.bucket.id.0, entry.to_vec());
    fixture.engine.scope().write(append).unwrap();
    assert_eq!(fixture.values(), [0.0.into(), 2.5.into()]);
    fixture.store.fold().unwrap();
    assert_eq!(fixture.values(), [0.0.into(), 2.5.into()]);
}
