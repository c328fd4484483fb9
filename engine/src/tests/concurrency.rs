//! Many writers make progress, and lose nothing.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread;

use super::*;
use crate::{Isolation, queue};

fn in_threads(count: i64, work: impl Fn(i64) + Sync) {
    let work = &work;
    thread::scope(|threads| (0..count).for_each(|number| _ = threads.spawn(move || work(number))));
}

#[test]
fn sixty_four_threads_on_one_counter_see_no_error_and_run_at_most_twice() {
    on_each_backend(small, |engine| {
        in_threads(64, |_| {
            for _ in 0..25 {
                let mut attempts = 0;
                write(&engine, |tx| {
                    attempts += 1;
                    set(tx, 0, read(tx, 0).unwrap_or(0) + 1)
                });
                assert!(attempts <= 2, "took {attempts} attempts");
            }
        });
        assert_eq!(read(&begin(&engine), 0), Some(64 * 25));
    });
}

/// Each writer adds one to a counter and files the new total, or finds the counter odd and only says so.
#[test]
fn no_retry_tells_of_or_builds_on_a_commit_that_the_disk_then_refuses() {
    let disk = SimulatedDisk::new(0);
    let engine = open_on(&disk, Options::new()).unwrap();
    // Slow writes keep commits unfinished, and large ones need new room in the log.
    disk.watch(|_, _| thread::sleep(std::time::Duration::from_micros(200)));
    let stored = AtomicI64::new(0);
    let add_one = |may_only_look: bool| {
        let mut attempts = 0;
        let outcome = engine.scope().write::<_, Error>(|tx| {
            attempts += 1;
            let total = read(tx, 0).unwrap_or(0);
            assert_eq!(count(tx, &all_keys()) as i64, total + total.min(1));
            if attempts > 1 && may_only_look {
                return Ok((total, 0));
            }
            let mut noise = vec![0; 70 << 10];
            fastrand::Rng::with_seed(total as u64).fill(&mut noise);
            tx.put(&key(total + 1), noise)?;
            set(tx, 0, total + 1).map(|()| (total + 1, 1))
        });
        outcome.map(|(total, added)| {
            assert!(read(&begin(&engine), 0).unwrap_or(0) >= total);
            stored.fetch_add(added, Ordering::Relaxed);
        })
    };
    in_threads(12, |thread| {
        for round in 0..20 {
            if thread == 0 && round % 4 == 1 {
                // It stays full until the room that was set aside is used up, however the threads are scheduled.
                disk.set_full(true);
                let is_refused = (0..1000).any(|_| add_one(false).is_err());
                disk.set_full(false);
                assert!(is_refused);
            } else {
                let _ = add_one(thread % 2 == 1);
            }
        }
    });
    assert_eq!(read(&begin(&engine), 0), Some(stored.into_inner()));
}

/// redb offers a reader the writer's dirty pages to write back, when its cache is full.
#[test]
fn readers_beside_checkpoints_in_a_small_cache_meet_no_false_damage() {
    const KEYS: i64 = 4000;
    let directory = tempfile::tempdir().unwrap();
    let engine = Engine::open(directory.path().join("db"), Options::new().memory_budget(4 << 20));
    let (engine, is_done) = (engine.unwrap(), AtomicBool::new(false));
    let put =
        |tx: &Transaction, number: i64| tx.put(&key(number), number.to_le_bytes().repeat(120));
    write(&engine, |tx| (0..KEYS).try_for_each(|number| put(tx, number)));
    in_threads(4, |thread| {
        let mut random = fastrand::Rng::with_seed(thread as u64);
        if thread == 0 {
            let mut batch =
                |tx: &Transaction| (0..100).try_for_each(|_| put(tx, random.i64(0..KEYS)));
            let outcome = (0..120).try_for_each(|_| engine.scope().write(&mut batch));
            is_done.store(true, Ordering::Relaxed);
            outcome.unwrap();
        }
        while !is_done.load(Ordering::Relaxed) {
            let number = random.i64(0..KEYS);
            assert_eq!(read(&begin(&engine), number), Some(number));
        }
    });
    assert!(engine.statistics().checkpoints > 10);
    engine.close().unwrap();
}

#[test]
fn every_snapshot_sees_transfers_whole() {
    on_each_backend(small, |engine| {
        in_threads(8, |thread| {
            for round in 0..200 {
                let (from, to) = ((thread + round) % 10, (thread * 3 + round * 7) % 10);
                write(&engine, |tx| {
                    set(tx, from, read(tx, from).unwrap_or(0) - round)?;
                    set(tx, to, read(tx, to).unwrap_or(0) + round)
                });
                let snapshot = begin(&engine);
                assert_eq!((0..10).filter_map(|account| read(&snapshot, account)).sum::<i64>(), 0);
            }
        });
    });
}

#[test]
fn a_transaction_whose_reads_always_conflict_still_finishes() {
    on_each_backend(small, |engine| {
        let done = AtomicBool::new(false);
        let mut attempts = 0;
        thread::scope(|threads| {
            threads.spawn(|| {
                (0..1_000_000)
                    .take_while(|_| !done.load(Ordering::Relaxed))
                    .for_each(|n| write(&engine, |tx| set(tx, 0, n)))
            });
            let serializable =
                engine.scope().with_options(|options| options.isolation(Isolation::Serializable));
            let outcome = serializable.write(|tx| {
                attempts += 1;
                let seen = read(tx, 0);
                thread::sleep(std::time::Duration::from_millis(30));
                set(tx, 1, seen.unwrap_or(0))
            });
            done.store(true, Ordering::Relaxed);
            outcome.unwrap();
        });
        assert!(attempts <= 4, "took {attempts} attempts");
    });
}

#[test]
fn a_statement_that_runs_alone_holds_up_only_the_objects_that_it_uses() {
    on_each_backend(small, |engine| check_what_running_alone_holds_up(&engine, &engine));
}

/// A statement of `engine` loses until it runs alone, while `other` writes in its object and beside it.
pub(super) fn check_what_running_alone_holds_up(engine: &Engine, other: &Engine) {
    let aside = |scope: &crate::Scope, statement: &(dyn Fn(&Transaction) -> Result<()> + Sync)| {
        thread::scope(|threads| threads.spawn(|| scope.write(statement)).join().unwrap())
    };
    let hasty = other.scope().with_options(|it| it.time_limit(Duration::from_millis(20)));
    let elsewhere = Key::new(ObjectId(1001), Family::RECORD);
    let mut outcomes = Vec::new();
    write(engine, |tx| {
        tx.guard_range(&all_keys());
        // This one too loses until it runs alone.
        let losses = std::sync::atomic::AtomicU32::new(0);
        let unrelated = |tx: &Transaction| {
            tx.guard(&elsewhere);
            if losses.fetch_add(1, Ordering::Relaxed) < 3 {
                other.scope().write(|tx| tx.put(&elsewhere, vec![0]))?;
            }
            tx.put(&elsewhere.clone().with(1_u64), vec![0])
        };
        let rival = if outcomes.len() < 3 { &other.scope() } else { &hasty };
        outcomes.push(aside(rival, &|tx| set(tx, 1, 1)).is_ok());
        aside(&other.scope(), &unrelated).unwrap();
        set(tx, 0, 0)
    });
    assert_eq!(outcomes, [true, true, true, false]);
}

#[test]
fn a_reader_of_the_queue_misses_and_repeats_nothing() {
    const QUEUE: ObjectId = ObjectId(1000);
    on_each_backend(small, |engine| {
        let mut seen = Vec::new();
        thread::scope(|threads| {
            let writers = threads.spawn(|| {
                in_threads(8, |thread| {
                    (0..100).for_each(|n| {
                        write(&engine, |tx| queue::append(tx, QUEUE, vec![thread as u8, n]))
                    })
                });
            });
            let mut unread = queue::range(QUEUE);
            let mut is_last_pass = false;
            while !is_last_pass {
                is_last_pass = writers.is_finished();
                for (key, entry) in entries(&begin(&engine), &unread, Direction::Ascending) {
                    unread = unread.after(&key, Direction::Ascending);
                    seen.push(entry);
                }
            }
        });
        for thread in 0..8 {
            let own: Vec<_> =
                seen.iter().filter(|entry| entry[0] == thread).map(|entry| entry[1]).collect();
            assert_eq!(own, (0..100).collect::<Vec<_>>());
        }
    });
}

#[test]
fn queue_positions_follow_commit_order_across_a_restart() {
    const QUEUE: ObjectId = ObjectId(1000);
    let disk = SimulatedDisk::new(0);
    let payloads = |tx: &Transaction| -> Vec<u8> {
        entries(tx, &queue::range(QUEUE), Direction::Ascending)
            .into_iter()
            .flat_map(|(_, entry)| entry)
            .collect()
    };
    let engine = open_on(&disk, small()).unwrap();
    let (early, late) = (begin(&engine), begin(&engine));
    queue::append(&early, QUEUE, &b"b"[..]).and(queue::append(&late, QUEUE, &b"a"[..])).unwrap();
    late.commit().and(early.commit()).and(engine.close()).unwrap();

    let engine = open_on(&disk, small()).unwrap();
    let tx = begin(&engine);
    queue::append(&tx, QUEUE, &b"c"[..]).and(queue::append(&tx, QUEUE, &b"d"[..])).unwrap();
    assert_eq!(payloads(&tx), b"abcd");
    tx.commit().unwrap();
    assert_eq!(payloads(&begin(&engine)), b"abcd");
}
