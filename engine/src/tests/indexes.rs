//! Indexes hold what their records call for, whenever they were built.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::notes::{self, Book, Notes};
use super::*;
use crate::{catalog, index};

fn options() -> Options {
    small().front_end(Notes)
}

#[test]
fn records_that_an_index_scan_fetches_early_are_those_of_its_snapshot_and_its_own_writes() {
    on_each_backend(options, |engine| {
        let (index, value) = (Key::new(ObjectId(1001), Family::INDEX), |number: i64| {
            vec![number as u8; if number % 50 == 7 { 20_000 } else { 8 }]
        });
        write(&engine, |tx| {
            (0..300).try_for_each(|number| {
                tx.put(&key(number), value(number))?;
                tx.put(&index.clone().with(-number).pointing_to(&key(number)), Vec::new())
            })
        });
        let tx = engine.begin(Default::default()).unwrap();
        write(&engine, |tx| (0..100).try_for_each(|number| set(tx, 3 * number, -1)));
        let mut entries = tx.scan(&KeyRange::prefix(&index), Direction::Descending).unwrap();
        let mut ahead = crate::Lookahead::new(&tx);
        let mut next_record = || {
            let next = || -> crate::Result<_> {
                let Some((entry, stored)) = entries.next()? else { return Ok(None) };
                Ok(Some(index::Entry::decode(entry, stored)?.record.to_vec()))
            };
            ahead.next(&tx, next, |record, reads| reads.key(record)).unwrap()
        };
        for number in 0..300 {
            let found = tx.get(&next_record().unwrap()).unwrap();
            assert_eq!(found, (number % 10 != 1).then(|| value(number).into()), "{number}");
            if number % 10 == 0 {
                tx.delete(&key(number + 1)).unwrap();
            }
        }
        assert!(next_record().is_none());
    });
}

#[test]
fn an_index_built_while_writes_go_on_matches_its_records() {
    on_each_backend(options, |engine| {
        write(&engine, |tx| {
            (0..3000).try_for_each(|number| notes::put(tx, number, &[number % 7, number % 5], None))
        });
        let built = AtomicBool::new(false);
        thread::scope(|threads| {
            for thread in 0..3 {
                let (engine, built) = (&engine, &built);
                threads.spawn(move || {
                    for round in (0..100_000).take_while(|_| !built.load(Ordering::Relaxed)) {
                        let number = (round * 613 + thread) % 3500;
                        write(engine, |tx| {
                            if round % 4 == 0 {
                                notes::remove(tx, number)
                            } else {
                                notes::put(tx, number, &[round], None)
                            }
                        });
                    }
                });
            }
            let outcome = notes::add_index(&engine, false);
            built.store(true, Ordering::Relaxed);
            outcome.unwrap();
        });
        notes::assert_index_matches_records(&begin(&engine));
    });
}

#[test]
fn a_batch_of_a_build_conflicts_only_with_a_writer_of_the_values_that_it_indexed() {
    for unique in [false, true] {
        on_each_backend(
            || options().background_jobs(false),
            |engine| {
                write(&engine, |tx| (0..1100).try_for_each(|it| notes::put(tx, it, &[it], None)));
                let id =
                    write(&engine, |tx| index::create(tx, &*notes::book(tx)?, "tags", unique, ()));
                let [changes, removes, keeps] = [(); 3].map(|()| begin(&engine));
                notes::put(&changes, 1, &[-1], None).and(notes::remove(&removes, 2)).unwrap();
                notes::put(&keeps, 3, &[3], None).unwrap();
                index::resume_builds::<Book>().run(&engine).unwrap();
                assert!(
                    [changes, removes].iter().all(|tx| matches!(tx.commit(), Err(Error::Conflict)))
                );
                keeps.commit().unwrap();
                index::finish::<Book>(&engine.scope(), id).unwrap();
                notes::assert_index_matches_records(&begin(&engine));
            },
        );
    }
}

#[test]
fn a_writer_that_began_before_an_index_cannot_miss_it() {
    on_each_backend(options, |engine| {
        write(&engine, notes::book);
        let early = begin(&engine);
        notes::put(&early, 1, &[1], None).and(notes::add_index(&engine, false)).unwrap();
        assert!(matches!(early.commit(), Err(Error::Conflict)));
    });
}

#[test]
fn an_index_built_inside_a_transaction_cannot_miss_a_writer() {
    on_each_backend(options, |engine| {
        write(&engine, notes::book);
        let builder = begin(&engine);
        let id =
            index::create(&builder, &notes::book(&builder).unwrap(), "tags", false, ()).unwrap();
        index::finish::<Book>(&builder.scope(), id).unwrap();
        write(&engine, |tx| notes::put(tx, 1, &[1], None));
        assert!(matches!(builder.commit(), Err(Error::Conflict)));
    });
}

#[test]
fn finishing_an_index_again_disturbs_no_writer() {
    on_each_backend(options, |engine| {
        notes::add_index(&engine, false).unwrap();
        let writer = begin(&engine);
        notes::put(&writer, 1, &[1], None).unwrap();
        index::finish::<Book>(&engine.scope(), notes::book(&writer).unwrap().indexes[0].id)
            .unwrap();
        writer.commit().unwrap();
    });
}

#[test]
fn a_unique_entry_has_one_owner_even_between_concurrent_writers() {
    on_each_backend(options, |engine| {
        notes::add_index(&engine, true).unwrap();
        let (a, b) = (begin(&engine), begin(&engine));
        notes::put(&a, 1, &[7, 7, 8], None)
            .and(notes::put(&b, 2, &[7], None))
            .and(a.commit())
            .unwrap();
        assert!(matches!(b.commit(), Err(Error::Conflict)));
        assert!(matches!(
            engine.scope().write(|tx| notes::put(tx, 2, &[8], None)),
            Err(Error::Duplicate { .. })
        ));
        write(&engine, |tx| notes::put(tx, 1, &[7], None).and(notes::put(tx, 2, &[8], None)));
        notes::assert_index_matches_records(&begin(&engine));
    });
}

#[test]
fn a_unique_index_over_duplicates_is_refused_and_leaves_nothing() {
    on_each_backend(options, |engine| {
        write(&engine, |tx| {
            (0..1500).try_for_each(|number| notes::put(tx, number, &[number % 1400], None))
        });
        assert!(matches!(notes::add_index(&engine, true), Err(Error::Duplicate { .. })));
        engine.settle().unwrap();
        let tx = begin(&engine);
        assert!(notes::book(&tx).unwrap().indexes.is_empty());
        assert_eq!(count(&tx, &KeyRange::new([1], [0xff])), 1500);
    });
}

#[test]
fn a_build_that_was_cut_short_is_finished_after_reopening() {
    let disk = SimulatedDisk::new(0);
    let engine = open_on(&disk, options().background_jobs(false)).unwrap();
    write(&engine, |tx| notes::put(tx, 1, &[1, 2], None));
    write(&engine, |tx| index::create(tx, &*notes::book(tx)?, "tags", false, ()));
    drop(engine);
    let engine = open_on(&disk, options()).unwrap();
    engine.settle().unwrap();
    notes::assert_index_matches_records(&begin(&engine));
}

/// Each byte of a record has an entry, and a long record key makes those large.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Scroll {}

impl catalog::Definition for Scroll {
    const FRONT_END: &str = "notes";
    const KIND: &str = "scroll";
    type Index = ();
}

impl index::Indexed for Scroll {
    type Error = Error;

    fn entries(
        _: &Transaction,
        _: &catalog::Object<Self>,
        index: &index::Index<()>,
        _: &[u8],
        value: &[u8],
    ) -> Result<Vec<Key>> {
        let padding = "x".repeat(200);
        let start = (0..8).fold(index.key(), |key, _| key.with(padding.as_str()));
        Ok((0..value.len() as u64).map(|place| start.clone().with(place)).collect())
    }
}

#[test]
fn a_record_with_more_entries_than_a_transaction_holds_can_be_indexed_and_deleted() {
    let (engine, value) = (Engine::in_memory(options()).unwrap(), vec![0; 45_000]);
    let scroll = engine.scope().write(|tx| catalog::create(tx, &["scroll"], Scroll {})).unwrap();
    let record = Key::new(scroll.id, Family::RECORD).with(1_u64);
    write(&engine, |tx| tx.put(&record, value.clone()));
    let id = engine.scope().write(|tx| index::create(tx, &scroll, "all", false, ())).unwrap();
    index::finish::<Scroll>(&engine.scope(), id).unwrap();
    let count = || entries(&begin(&engine), &KeyRange::object(id), Direction::Ascending).len();
    assert_eq!(count(), value.len());

    let tx = begin(&engine);
    let scroll = catalog::get_by_id::<Scroll>(&tx, id).unwrap().unwrap();
    let index = &scroll.indexes[0];
    let all = <Scroll as index::Indexed>::entries(&tx, &scroll, index, &record, &value).unwrap();
    index.update(&tx, &record, all.clone(), Vec::new()).unwrap();
    assert!(tx.size_bytes() > engine.core.memory.transaction());
    let savepoint = tx.savepoint();
    let second = index.update(&tx, &record.clone().with(2_u64), all, Vec::new());
    assert!(matches!(second, Err(Error::TooLarge { .. })), "only one record is exempt");
    tx.rollback_to(savepoint);
    tx.delete(&record).and_then(|()| tx.commit()).unwrap();
    assert_eq!(count(), 0);
}
