//! What saves round trips to PostgreSQL changes no answer. `tests/postgres/test_round_trips.py` counts them.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use super::notes;
use super::servers::Store;
use super::*;
use crate::catalog;

fn range((low, length): (i64, i64)) -> KeyRange {
    KeyRange::new(key(low).into_bytes(), key(low + length).into_bytes())
}

fn direction(is_descending: bool) -> Direction {
    if is_descending { Direction::Descending } else { Direction::Ascending }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn whatever_is_announced_an_old_snapshot_reads_what_it_held() {
    let [a, b] = Store::new().servers();
    // Together the large values overflow an answer.
    let value = |number: i64| vec![number as u8; if number % 50 == 0 { 800_000 } else { 8 }];
    let held: BTreeMap<_, _> = (0..300).step_by(2).map(|it| (it, value(it))).collect();
    held.iter().for_each(|(number, value)| write(&a, |tx| tx.put(&key(*number), value.clone())));
    let snapshots = std::cell::RefCell::new(Vec::from_iter((0..40).map(|_| begin(&a))));
    write(&b, |tx| {
        (0..300).try_for_each(|number| match number {
            20..40 => tx.delete(&key(number)),
            100..200 => set(tx, number, -1),
            250.. => tx.lock(&key(number)),
            _ => Ok(()),
        })
    });
    write(&b, |tx| (30..60).try_for_each(|number| set(tx, number, -2)));

    let span = || (0..300_i64, prop_oneof![1..4_i64, 1..100_i64]);
    let announcements = prop::collection::vec((span(), any::<bool>(), 1..12_usize), 2..40);
    let outcome = TestRunner::new(seeded(40)).run(&announcements, |announced| {
        let tx = snapshots.borrow_mut().pop().expect("a failure is not shrunk");
        tx.prefetch(|reads| {
            for &(span, is_descending, limit) in &announced {
                reads.range(range(span), direction(is_descending), limit);
                reads.key(&key(span.0 + span.1));
            }
        });
        for (place, &((low, length), is_descending, _)) in announced.iter().enumerate() {
            // As announced, or shifted, or the other way.
            let (low, is_descending) =
                (low + place as i64 % 3 - 1, is_descending ^ (place % 4 == 3));
            let inside = held.range(low..low + length);
            let mut expected =
                Vec::from_iter(inside.map(|(it, value)| (key(*it).into_bytes(), value.clone())));
            if is_descending {
                expected.reverse();
            }
            prop_assert!(entries(&tx, &range((low, length)), direction(is_descending)) == expected);
            for number in [low, low + 1, low + length] {
                prop_assert!(
                    tx.get(&key(number)).unwrap().as_deref()
                        == held.get(&number).map(Vec::as_slice)
                );
            }
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn new_keys_conflict_and_stay_hidden_though_a_bulk_commit_gives_them_no_history() {
    let [a, b] = Store::new().servers();
    for (first, count) in [(0, 1), (1000, 500)] {
        let [inside, beside, writer] = [(); 3].map(|()| begin(&a));
        write(&b, |tx| (first..first + count).try_for_each(|number| set(tx, number, 1)));
        inside.guard_range(&range((first, 1)));
        beside.guard_range(&range((first + count, 1)));
        assert_eq!(entries(&inside, &range((first, count)), Direction::Ascending), []);
        assert!(matches!(set(&inside, -1, 0).and(inside.commit()), Err(Error::Conflict)));
        assert!(matches!(set(&writer, first, 0).and(writer.commit()), Err(Error::Conflict)));
        set(&beside, -1, 0).and(beside.commit()).unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_brief_statement_misses_nothing_that_another_server_has_acknowledged() {
    type Read = fn(&Transaction) -> Option<i64>;
    let [a, b] = Store::new().servers();
    let ways: [Read; 3] = [
        |tx| read(tx, 1),
        |tx| {
            let first = entries(tx, &range((1, 1)), Direction::Ascending).pop()?;
            Some(i64::from_le_bytes(first.1.try_into().unwrap()))
        },
        |tx| {
            tx.prefetch(|reads| [0, 1].into_iter().for_each(|number| reads.key(&key(number))));
            read(tx, 1)
        },
    ];
    for (round, way) in (0..30).zip(ways.iter().cycle()) {
        write(&b, |tx| set(tx, 1, round));
        assert_eq!(a.scope().read_briefly(|tx| Ok::<_, Error>(way(&tx))).unwrap(), Some(round));
        write(&b, |tx| set(tx, 1, -round));
        // It writes another key, so no check of its writes would notice.
        a.scope().write_briefly(|tx| set(tx, 2, way(tx).unwrap())).unwrap();
        assert_eq!(read(&begin(&b), 2), Some(-round));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_change_of_the_catalog_binds_a_brief_statement_and_refuses_presumed_rights() {
    let [a, b] = Store::new().servers();
    let books = |scope: &crate::Scope| {
        scope.read_briefly(|tx| catalog::list::<notes::Book>(&tx, &[]).map(|books| books.len()))
    };
    for _ in 0..10 {
        assert_eq!(books(&a.scope()).unwrap(), 0);
        let version = a.last_seen_catalog_version().unwrap();
        let presuming = a.scope().with_options(|it| it.presuming_catalog(version));
        assert_eq!(books(&presuming).unwrap(), 0);

        let book = write(&b, |tx| notes::put(tx, 1, &[], None).and(notes::book(tx)));
        let refused = presuming.write_briefly(|tx| set(tx, 1, 1));
        assert!(matches!(refused, Err(Error::RightsOutdated)));
        assert!(matches!(books(&presuming), Err(Error::RightsOutdated)));
        assert_eq!((books(&a.scope()).unwrap(), read(&begin(&b), 1)), (1, None));
        write(&b, |tx| catalog::remove(tx, &book));
    }
}
