//! Types, transactions, retention and names.

use std::sync::Arc;

use parking_lot::Mutex;
use trefoil_engine::TransactionOptions;

use super::*;
use crate::time::HOUR;
use crate::{Error, RejectionCause};

fn begin(fixture: &Fixture) -> (trefoil_engine::Transaction, Store) {
    let tx = fixture.engine.begin(TransactionOptions::new()).unwrap();
    (tx.clone(), Store::new(tx.scope()))
}

#[test]
fn all_five_types_survive_folding() {
    let fixture = Fixture::new(None);
    fixture.write(r#"m a=1.5,b=-2i,c=18446744073709551615u,d="é",e=true 1"#).unwrap();
    let expected = [1.5.into(), (-2).into(), u64::MAX.into(), "é".into(), true.into()];
    assert_eq!(fixture.values(), expected);
    fixture.store.fold().unwrap();
    assert_eq!(fixture.values(), expected);
}

#[test]
fn a_transaction_reads_its_points_and_others_do_not() {
    let fixture = Fixture::new(None);
    let (tx, inside) = begin(&fixture);
    write(&inside, &fixture.bucket, "m v=1 1").unwrap();
    assert_eq!((values(&inside, &fixture.bucket).len(), fixture.values().len()), (1, 0));
    tx.rollback();
    fixture.write("m v=\"the type was rolled back too\" 1").unwrap();
}

#[test]
fn writers_of_one_point_do_not_conflict_and_the_later_commit_wins() {
    let fixture = Fixture::new(None);
    fixture.write("m v=0 1").unwrap();
    let ((first, in_first), (second, in_second)) = (begin(&fixture), begin(&fixture));
    write(&in_first, &fixture.bucket, "m v=1 1").unwrap();
    write(&in_second, &fixture.bucket, "m v=2 1").unwrap();
    second.commit().unwrap();
    fixture.store.fold().unwrap();
    first.commit().unwrap();
    assert_eq!(fixture.values(), [1.0.into()]);
}

#[test]
fn two_types_for_a_new_field_cannot_both_commit() {
    let fixture = Fixture::new(None);
    let (tx, inside) = begin(&fixture);
    write(&inside, &fixture.bucket, "m v=1i 1").unwrap();
    fixture.write("m v=1.5 2").unwrap();
    assert!(matches!(tx.commit(), Err(trefoil_engine::Error::Conflict)));
}

#[test]
fn a_conflict_drops_its_points_and_records_none_of_their_fields() {
    let fixture = Fixture::new(None);
    fixture.write("m v=1 1").unwrap();
    let batch = parse_lines(b"m v=2 2\nm new=1i,v=3i 3\nm new=4.5 4", Precision::Seconds).batch;
    assert!(matches!(fixture.store.write(&fixture.bucket, &batch), Err(Error::Rejected(_))));
    assert_eq!(fixture.values().len(), 1);
    let rejection = fixture.store.write_partially(&fixture.bucket, &batch).unwrap().unwrap();
    assert_eq!((rejection.line, rejection.dropped), (2, 1));
    assert_eq!(
        rejection.to_string(),
        r#"field type conflict: input field "v" on measurement "m" is type integer, already exists as type float"#
    );
    assert_eq!(fixture.values(), [4.5.into(), 1.0.into(), 2.0.into()]);
}

#[test]
fn a_field_whose_points_are_all_deleted_can_change_type() {
    let fixture = Fixture::new(None);
    fixture.write("m v=1,kept=1 1\nm v=2 2").unwrap();
    fixture.store.fold().unwrap();
    let delete = |start, stop| {
        fixture
            .store
            .delete(&fixture.bucket, TimeRange::new(start, stop), &Predicate::field("v"))
            .unwrap()
    };
    delete(0, 2 * SECOND);
    assert!(fixture.write("m v=true 1").is_err());
    delete(2 * SECOND, 3 * SECOND);
    fixture.write("m v=true 1").unwrap();
    assert_eq!(fixture.values(), [1.0.into(), true.into()]);
    fixture.store.fold().unwrap();
    assert_eq!(fixture.values(), [1.0.into(), true.into()]);
}

#[test]
fn a_delete_does_not_forget_a_type_that_a_concurrent_write_uses() {
    let fixture = Fixture::new(None);
    fixture.write("m v=1 1").unwrap();
    let (tx, inside) = begin(&fixture);
    inside.delete(&fixture.bucket, TimeRange::new(0, 2 * SECOND), &Predicate::ALL).unwrap();
    fixture.write("m v=2 50").unwrap();
    assert!(matches!(tx.commit(), Err(trefoil_engine::Error::Conflict)));
}

#[test]
fn retention_hides_points_at_once_and_then_frees_everything() {
    let fixture = Fixture::new(Some(2 * HOUR));
    fixture
        .write(&format!("m,k=old v=1 {}\nm,k=new v=2 {}", seconds(START - HOUR), seconds(START)))
        .unwrap();
    fixture.engine.settle().unwrap();
    fixture.advance(HOUR + SECOND);
    assert_eq!((fixture.values(), fixture.entries(Family::CHUNK).len()), (vec![2.0.into()], 2));
    fixture.advance(HOUR);
    fixture.engine.settle().unwrap();
    assert_eq!(fixture.entries(Family::CHUNK).len(), 1);
    fixture.advance(HOUR);
    fixture.engine.settle().unwrap();
    for family in [Family::CHUNK, Family::RECORD, Family::INDEX, Family::CATALOG, Family::QUEUE] {
        assert!(fixture.entries(family).is_empty(), "{family}");
    }
}

#[test]
fn a_changed_retention_applies_to_old_partitions() {
    let fixture = Fixture::new(None);
    fixture
        .write(&format!("m v=1 {}\nm v=2 {}", seconds(START - 30 * DAY), seconds(START)))
        .unwrap();
    fixture.engine.settle().unwrap();
    let keep = |retention| {
        fixture.store.update_bucket(fixture.bucket.id, |_, settings| settings.retention = retention)
    };
    assert!(matches!(keep(Some(HOUR - 1)), Err(Error::Invalid(_))));
    keep(Some(DAY)).unwrap();
    assert_eq!(fixture.values(), [2.0.into()]);
    fixture.engine.settle().unwrap();
    keep(None).unwrap();
    fixture.advance(100 * DAY);
    fixture.engine.settle().unwrap();
    assert_eq!((fixture.values(), fixture.entries(Family::CHUNK).len()), (vec![2.0.into()], 1));
}

#[test]
fn seconds_sent_as_nanoseconds_get_a_hint() {
    let fixture = Fixture::new(Some(DAY));
    let batch =
        parse_lines(format!("m v=1 {}", seconds(START)).as_bytes(), Precision::Nanoseconds).batch;
    let rejection = fixture.store.write_partially(&fixture.bucket, &batch).unwrap().unwrap();
    assert!(matches!(rejection.cause, RejectionCause::Expired { .. }));
    assert!(
        rejection.to_string().ends_with("is in seconds, write with precision s"),
        "{rejection}"
    );
}

#[test]
fn organizations_have_their_own_buckets_and_mappings_override_names() {
    let Fixture { store, bucket, .. } = Fixture::new(None);
    let (first, second) =
        (store.default_organization().unwrap(), store.create_organization("second", "").unwrap());
    let namesake = store.ensure_bucket(&second, "b").unwrap();
    write(&store, &bucket, "m v=1 1").unwrap();
    assert!(values(&store, &namesake).is_empty());
    assert!(store.snapshot().unwrap().bucket(&second, &bucket.id.to_string()).is_err());

    let resolve =
        |policy| store.snapshot().unwrap().bucket_of(&first, "b", policy).map(|bucket| bucket.name);
    let week = store.create_policy(&first, "b", "week", BucketSettings::default(), true).unwrap();
    assert_eq!([resolve(None).unwrap(), resolve(Some("autogen")).unwrap()], ["b/week", "b"]);
    store.drop_bucket(week.id).unwrap();
    assert!(matches!(resolve(Some("week")), Err(Error::PolicyNotFound { .. })));
}

/// Collects the fields of each log event as text.
struct Log(Arc<Mutex<String>>);

impl tracing::Subscriber for Log {
    fn event(&self, event: &tracing::Event) {
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            self.0.lock().push_str(&format!("{field}={value:?} "));
        });
    }

    fn enabled(&self, _: &tracing::Metadata) -> bool {
        true
    }

    fn new_span(&self, _: &tracing::span::Attributes) -> tracing::span::Id {
        tracing::span::Id::from_u64(1)
    }

    fn record(&self, _: &tracing::span::Id, _: &tracing::span::Record) {}
    fn record_follows_from(&self, _: &tracing::span::Id, _: &tracing::span::Id) {}
    fn enter(&self, _: &tracing::span::Id) {}
    fn exit(&self, _: &tracing::span::Id) {}
}

#[test]
fn a_runaway_tag_is_named_in_the_log() {
    let fixture =
        Fixture::with(TimeSeries::new().runaway_tag_values(50), BucketSettings::default());
    let lines: String =
        (0..60).map(|number| format!("m,request=r{number},host=h{} v=1 1\n", number % 2)).collect();
    fixture.write(&lines).unwrap();
    let log = Arc::new(Mutex::new(String::new()));
    tracing::subscriber::with_default(Log(log.clone()), || fixture.store.fold().unwrap());
    let log = log.lock();
    assert!(log.contains(r#"tag="request""#) && !log.contains("host"), "{log}");
}

#[test]
fn a_round_that_removed_nothing_hides_no_staged_points() {
    let fixture = Fixture::new(None);
    fixture.write("m v=1 1").unwrap();
    fixture.write("m v=2 2").unwrap();
    let (bucket, tx) = (fixture.bucket.id.0, fixture.engine.scope().read().unwrap());
    let queue = trefoil_engine::queue::range(bucket);
    let mut entries = tx.scan(&queue, trefoil_engine::Direction::Descending).unwrap();
    let last = entries.next().unwrap().map(|(key, _)| key.to_vec());
    // What a round reports when its bucket was dropped under it.
    TimeSeries::of(&fixture.engine).staged.folded(bucket, 0, last);
    assert_eq!(fixture.values().len(), 2);
}

#[test]
fn a_write_of_long_strings_is_staged_in_small_entries() {
    let fixture = Fixture::new(None);
    let text = |time: usize| format!("{time}{}", "x".repeat(50_000));
    let line = |time| format!("m n=1,text=\"{}\" {time}\n", text(time));
    fixture.write(&(0..50).map(line).collect::<String>()).unwrap();
    let range = trefoil_engine::queue::range(fixture.bucket.id.0);
    let tx = fixture.engine.scope().read().unwrap();
    let mut entries = tx.scan(&range, Direction::Ascending).unwrap();
    let rows = |(_, entry): (&[u8], &[u8])| crate::staged::decode_points(entry).unwrap().len();
    let counts: Vec<_> = std::iter::from_fn(|| entries.next().unwrap().map(rows)).collect();
    assert_eq!(counts, [21, 21, 8]);
    assert_eq!(fixture.values()[50..], (0..50).map(|time| text(time).into()).collect::<Vec<_>>());
}
