//! Expiry, on a clock that the test moves.

use std::time::Duration;

use super::notes::{self, Notes};
use super::*;
use crate::{ManualClock, Timestamp};

const HOUR: Duration = Duration::from_secs(3600);

fn clock() -> ManualClock {
    ManualClock::new(Timestamp::from_micros(0))
}

fn options(clock: &ManualClock) -> Options {
    small().front_end(Notes).clock(clock.clone()).background_jobs(false)
}

fn stored(engine: &Engine) -> usize {
    let tx = begin(engine);
    count(&tx, &notes::records(&notes::book(&tx).unwrap()))
}

fn put_for(engine: &Engine, number: i64, lifetime: Duration) {
    write(engine, |tx| notes::put(tx, number, &[number], Some(tx.now().plus(lifetime))));
}

#[test]
fn records_are_reclaimed_at_their_deadline_with_their_entries() {
    let clock = clock();
    on_each_backend(
        || options(&clock),
        |engine| {
            notes::add_index(&engine, false).unwrap();
            write(&engine, |tx| {
                (0..1200).try_for_each(|number| {
                    notes::put(tx, number, &[number], Some(tx.now().plus(HOUR)))
                })
            });
            put_for(&engine, 7, 2 * HOUR);
            for (wait, remaining) in
                [(HOUR - Duration::from_micros(1), 1200), (Duration::from_micros(1), 1), (HOUR, 0)]
            {
                clock.advance(wait);
                engine.settle().unwrap();
                assert_eq!(stored(&engine), remaining);
                notes::assert_index_matches_records(&begin(&engine));
            }
            assert_eq!(
                count(
                    &begin(&engine),
                    &KeyRange::prefix(&Key::new(ObjectId::SYSTEM, Family::EXPIRY))
                ),
                0
            );
        },
    );
}

#[test]
fn an_expired_record_does_not_block_a_unique_entry() {
    let clock = clock();
    on_each_backend(
        || options(&clock),
        |engine| {
            notes::add_index(&engine, true).unwrap();
            put_for(&engine, 1, HOUR);
            let take_entry = || engine.scope().write(|tx| notes::put(tx, 2, &[1], None));
            assert!(matches!(take_entry(), Err(Error::Duplicate { .. })));
            clock.advance(HOUR);
            take_entry().unwrap();
            notes::assert_index_matches_records(&begin(&engine));
        },
    );
}

#[test]
fn what_expired_while_closed_waits_for_its_front_end_and_is_then_reclaimed() {
    let (disk, clock) = (SimulatedDisk::new(0), clock());
    put_for(&open_on(&disk, options(&clock)).unwrap(), 1, HOUR);
    clock.advance(HOUR);
    for (options, remaining) in [(small().clock(clock.clone()), 1), (options(&clock), 0)] {
        let engine = open_on(&disk, options).unwrap();
        engine.settle().unwrap();
        assert_eq!(stored(&engine), remaining);
    }
}

#[test]
fn the_scheduler_reclaims_without_being_asked() {
    let clock = clock();
    let engine =
        Engine::in_memory(options(&clock).background_jobs(true).sweep_interval(Duration::ZERO))
            .unwrap();
    engine.settle().unwrap();
    put_for(&engine, 1, HOUR);
    clock.advance(HOUR);
    let mut polls = (0..6000).inspect(|_| std::thread::sleep(Duration::from_millis(10)));
    assert!(polls.any(|_| stored(&engine) == 0));
}

#[test]
fn a_record_that_cannot_be_reclaimed_is_reported_and_holds_up_no_other() {
    let clock = clock();
    let engine = Engine::in_memory(options(&clock)).unwrap();
    (1..=3).for_each(|number| put_for(&engine, number, HOUR));
    let tx = begin(&engine);
    let records = entries(&tx, &notes::records(&notes::book(&tx).unwrap()), Direction::Ascending);
    let (key, value) = &records[1];
    write(&engine, |tx| tx.put(key, &b"no note"[..]));
    clock.advance(HOUR);
    engine.settle().unwrap();
    assert_eq!((stored(&engine), engine.job_failures()["expiry"]), (1, 1));

    write(&engine, |tx| tx.put(key, value.clone()));
    clock.advance(HOUR);
    engine.settle().unwrap();
    assert_eq!((stored(&engine), engine.job_failures()["expiry"]), (0, 0));
}
