//! Several engines on one PostgreSQL. `tests/postgres/cluster.py` starts one for these tests.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::notes::{self, Notes};
use super::*;
use crate::backend::postgres::Postgres;
use crate::{Assignment, Isolation, TransactionOptions, catalog, check, queue};

pub(super) struct Store(String);

impl Store {
    pub(super) fn new() -> Self {
        Self(postgres_url().expect("run these tests under tests/postgres/cluster.py"))
    }

    pub(super) fn servers<const N: usize>(&self) -> [Engine; N] {
        [(); N].map(|()| self.open(small().background_jobs(false)))
    }

    fn open(&self, options: Options) -> Engine {
        Engine::open(&self.0, options.front_end(Notes)).unwrap()
    }

    /// How many rows `sql` gives.
    fn execute(&self, sql: &'static str) -> usize {
        Postgres::open(&self.0, false).unwrap().execute(sql).unwrap()
    }
}

fn everything(engine: &Engine) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut all = entries(&begin(engine), &KeyRange::all(), Direction::Ascending);
    all.retain(|(key, _)| !crate::key::describe(key).contains("\"clock\""));
    all
}

#[test]
#[ignore = "needs PostgreSQL"]
fn writes_locks_and_guards_conflict_across_servers() {
    type Step = fn(&Transaction) -> Result<()>;
    let [a, b] = Store::new().servers();
    let writers: [Step; 3] = [|tx| set(tx, 1, 1), |tx| tx.delete(&key(1)), |tx| tx.lock(&key(1))];
    let guards: [Step; 2] = [
        |tx| {
            tx.guard(&key(1));
            Ok(())
        },
        |tx| {
            tx.guard_range(&all_keys());
            Ok(())
        },
    ];
    let outside = |number| Key::new(ObjectId(2000), Family::RECORD).with(number);
    let steps = || writers.iter().map(|it| (it, true)).chain(guards.iter().map(|it| (it, false)));
    for ((first, first_writes), (second, _)) in steps().flat_map(|x| steps().map(move |y| (x, y))) {
        let (winner, other) = (begin(&a), begin(&b));
        first(&winner).and(winner.put(&outside(1_i64), Vec::new())).and(winner.commit()).unwrap();
        second(&other).and(other.put(&outside(2), Vec::new())).unwrap();
        assert_eq!(matches!(other.commit(), Err(Error::Conflict)), first_writes);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn racing_servers_lose_no_increment_and_allow_no_write_skew() {
    let servers: [Engine; 3] = Store::new().servers();
    thread::scope(|threads| {
        for (number, engine) in (0..9).zip(servers.iter().cycle()) {
            threads.spawn(move || {
                let serializable =
                    engine.scope().with_options(|it| it.isolation(Isolation::Serializable));
                let filed = KeyRange::new(key(100).into_bytes(), all_keys().end());
                for round in 0..15 {
                    write(engine, |tx| set(tx, 0, read(tx, 0).unwrap_or(0) + 1));
                    // Each writes a key of its own, so only the guard of the range orders them.
                    let file = |tx: &Transaction| {
                        set(tx, 100 + number * 15 + round, count(tx, &filed) as i64)
                    };
                    serializable.write(file).unwrap();
                }
            });
        }
    });
    let tx = begin(&servers[0]);
    let mut counts: Vec<_> = (100..235).filter_map(|number| read(&tx, number)).collect();
    counts.sort_unstable();
    assert_eq!((read(&tx, 0), counts), (Some(135), (0..135).collect()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_retry_sees_the_commit_that_it_lost_to_with_or_without_company() {
    let [a, b] = Store::new().servers();
    for (number, has_company) in [(1, false), (2, true)] {
        let (_company, mut seen) = (has_company.then(|| begin(&a)), Vec::new());
        write(&a, |tx| {
            seen.push(read(tx, number));
            if seen.len() == 1 {
                write(&b, |tx| set(tx, number, 1));
            }
            set(tx, number, 2)
        });
        assert_eq!(seen, [None, Some(1)]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_slow_statement_finishes_against_another_servers_stream_of_writes() {
    let ([slow, quick], done) = (Store::new().servers(), AtomicBool::new(false));
    let mut attempts = 0;
    thread::scope(|threads| {
        threads.spawn(|| {
            let rounds = (0..100_000).take_while(|_| !done.load(Ordering::Relaxed));
            rounds.for_each(|round| write(&quick, |tx| set(tx, 0, round)));
        });
        write(&slow, |tx| {
            attempts += 1;
            thread::sleep(Duration::from_millis(100));
            set(tx, 0, -1)
        });
        done.store(true, Ordering::Relaxed);
    });
    assert!(attempts <= 5, "took {attempts} attempts");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_that_runs_alone_holds_up_only_its_own_objects_on_another_server() {
    let [a, b] = Store::new().servers();
    super::concurrency::check_what_running_alone_holds_up(&a, &b);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_reader_misses_nothing_of_a_queue_that_three_servers_append_to() {
    const QUEUE: ObjectId = ObjectId(1000);
    let servers: [Engine; 3] = Store::new().servers();
    let (mut unread, mut seen) = (queue::range(QUEUE), 0);
    thread::scope(|threads| {
        let append =
            |engine| (0..60).for_each(|_| write(engine, |tx| queue::append(tx, QUEUE, Vec::new())));
        let writers = [0, 1, 2].map(|number| (&servers[number], append));
        let writers = writers.map(|(engine, append)| threads.spawn(move || append(engine)));
        let mut is_last_pass = false;
        while !is_last_pass {
            is_last_pass = writers.iter().all(|writer| writer.is_finished());
            for (key, _) in entries(&begin(&servers[0]), &unread, Direction::Ascending) {
                (unread, seen) = (unread.clone().after(&key, Direction::Ascending), seen + 1);
            }
        }
    });
    assert_eq!(seen, 180);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_change_of_the_catalog_binds_a_server_that_has_it_cached() {
    let [a, b] = Store::new().servers();
    write(&a, |tx| notes::put(tx, 1, &[1], None));
    let books = |engine| catalog::list::<notes::Book>(&begin(engine), &[]).unwrap();
    let late = begin(&b);
    notes::put(&late, 2, &[2], None).unwrap();
    assert!(books(&b)[0].indexes.is_empty());
    notes::add_index(&a, true).unwrap();
    assert!(matches!(late.commit(), Err(Error::Conflict)));
    assert_eq!(books(&b)[0].indexes.len(), 1);
    assert!(matches!(
        b.scope().write(|tx| notes::put(tx, 2, &[1], None)),
        Err(Error::Duplicate { .. })
    ));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_old_snapshot_scans_both_ways_and_reads_through_many_pages_of_changes() {
    let [a, b] = Store::new().servers();
    let value = |number: i64| vec![number as u8; if number % 500 == 0 { 20_000 } else { 8 }];
    write(&a, |tx| (0..3000).step_by(2).try_for_each(|number| tx.put(&key(number), value(number))));
    let old = begin(&a);
    write(&b, |tx| {
        (0..3000).try_for_each(|number| match number {
            ..700 => tx.delete(&key(number)),
            1000..2000 => set(tx, number, -1),
            2500.. => tx.lock(&key(number)),
            _ => Ok(()),
        })
    });
    write(&b, |tx| (600..1100).try_for_each(|number| set(tx, number, -2)));
    let mut expected: Vec<_> =
        (0..3000).step_by(2).map(|it| (key(it).into_bytes(), value(it))).collect();
    assert!(entries(&old, &all_keys(), Direction::Ascending) == expected);
    for numbers in [Vec::from_iter(0..3100), (0..3100).step_by(97).chain(5..40).collect()] {
        let is_as_it_was = |number: i64| {
            let was = (number % 2 == 0 && number < 3000).then(|| value(number).into());
            old.get(&key(number)).unwrap() == was
        };
        assert!(numbers.into_iter().all(is_as_it_was));
    }
    expected.reverse();
    assert!(entries(&old, &all_keys(), Direction::Descending) == expected);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn history_is_kept_for_open_snapshots_and_a_snapshot_without_it_says_so() {
    let store = Store::new();
    let [a, b] = store.servers();
    write(&a, |tx| set(tx, 1, 1));
    let (old, claiming) =
        (begin(&a), a.begin(TransactionOptions::new().claim_writes(true)).unwrap());
    write(&b, |tx| set(tx, 1, 2));
    eventually(|| store.execute("SELECT FROM history") == 1);
    assert_eq!((read(&old, 1), read(&claiming, 1)), (Some(1), Some(1)));
    assert!(matches!(set(&claiming, 1, 3), Err(Error::Conflict)));

    // As the others do once they have not heard from `a` for a minute.
    store.execute("UPDATE trimmed SET rank = (SELECT sum(stamp) FROM lanes)");
    assert!(matches!(set(&claiming, 2, 0).and(claiming.commit()), Err(Error::Conflict)));
    assert!(matches!(old.get(&key(1)), Err(Error::SnapshotExpired)));
    assert!(matches!(
        old.scan(&all_keys(), Direction::Ascending).unwrap().next(),
        Err(Error::SnapshotExpired)
    ));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_server_runs_the_jobs_of_all_and_its_work_is_fenced_when_the_lease_passes_on() {
    let store = Store::new();
    let holder = store.open(small());
    let for_jobs = holder.for_jobs().unwrap().unwrap();
    let other = store.open(small());
    assert!(other.for_jobs().unwrap().is_none());
    let fill_and_drop = || {
        let book = write(&other, |tx| notes::put(tx, 1, &[], None).and(notes::book(tx)));
        write(&other, |tx| catalog::remove(tx, &book));
        eventually(|| count(&begin(&other), &notes::records(&book)) == 0);
    };
    fill_and_drop();

    write(&for_jobs, |tx| set(tx, 1, 1));
    store.execute("UPDATE lease SET number = number + 1");
    assert!(matches!(for_jobs.scope().write(|tx| set(tx, 1, 2)), Err(Error::LeaseLost)));
    assert!(other.is_running(holder.instance()).unwrap());
    holder.close().unwrap();
    assert!(!other.is_running(holder.instance()).unwrap());
    fill_and_drop();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_process_without_background_jobs_does_not_keep_them_from_the_others() {
    let store = Store::new();
    let [by_hand] = store.servers();
    let stand_in = by_hand.for_jobs().unwrap().unwrap();
    let server = store.open(small());
    eventually(|| server.for_jobs().unwrap().is_some());
    assert!(matches!(stand_in.scope().write(|tx| set(tx, 1, 1)), Err(Error::LeaseLost)));
    eventually(|| by_hand.for_jobs().unwrap().is_none());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_assignment_is_one_servers_until_it_is_given_up_or_taken_over() {
    let [a, b, c] = Store::new().servers();
    let [one, other] = [1, 2].map(|id| Assignment::new("job", ObjectId(id)));
    let work = |engine: &Engine, assignment: Assignment| {
        let step = |tx: &Transaction| assignment.check(tx).and_then(|()| set(tx, 1, 1));
        assignment.run(engine, || engine.scope().write(step))
    };
    // On a machine so slow that `a` misses its heartbeats, `b` may rightly take over.
    eventually(|| {
        let is_kept_out = one
            .run(&a, || work(&b, other).map(|()| matches!(work(&b, one), Err(Error::LeaseLost))));
        is_kept_out.unwrap()
    });
    assert!(matches!(a.scope().write(|tx| one.check(tx)), Err(Error::LeaseLost)));
    work(&b, one).unwrap();

    // A server that has left cannot give its assignment up, and a step that is under way loses to the next holder.
    let _ = one.run(&c, || c.close());
    let late = one.run(&a, || {
        let late = begin(&a);
        one.check(&late).and_then(|()| set(&late, 1, 2)).map(|()| late)
    });
    work(&b, one).unwrap();
    assert!(matches!(late.unwrap().commit(), Err(Error::Conflict)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_store_is_asked_to_notice_a_lost_machine_within_a_minute() {
    let store = Store::new();
    let _made = store.servers::<1>();
    let notices_soon = "SELECT WHERE current_setting('tcp_keepalives_idle')::int
        + current_setting('tcp_keepalives_interval')::int * current_setting('tcp_keepalives_count')::int
        BETWEEN 1 AND 60";
    assert_eq!(store.execute(notices_soon), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_backup_goes_up_and_down_and_a_second_run_sends_only_what_differs() {
    let (store, directory) = (Store::new(), tempfile::tempdir().unwrap());
    let options = || small().front_end(Notes).background_jobs(false);
    let source = Engine::open(directory.path().join("source"), options()).unwrap();
    notes::add_index(&source, true).unwrap();
    write(&source, |tx| (0..3000).try_for_each(|number| notes::put(tx, number, &[number], None)));
    source.backup(&store.0).unwrap();
    assert!(matches!(source.backup(&store.0), Err(Error::AlreadyExists { .. })));

    // What a run leaves that is cut short, of a source that has changed since.
    store.execute(
        "DELETE FROM keys WHERE key IN (SELECT key FROM keys ORDER BY key DESC LIMIT 500)",
    );
    store.execute(r"INSERT INTO keys VALUES ('\xff', ''), ('\x0110ff', 'deleted since')");
    assert!(
        Engine::open(&store.0, options()).unwrap_err().to_string().contains("has not finished")
    );
    write(&source, |tx| notes::put(tx, 7, &[-7], None));
    let pin = Postgres::open(&store.0, false).unwrap();
    let _keeps_history = backend::Backend::begin(&pin, Default::default()).unwrap();
    store.execute("DELETE FROM history");
    store.execute("UPDATE keys SET stamp = 0");
    source.backup(&store.0).unwrap();
    let written =
        r"SELECT key FROM history WHERE key <> '\xff' UNION SELECT key FROM keys WHERE stamp > 0";
    assert_eq!(store.execute(written), 500 + 1 + 3);

    let [shared] = store.servers();
    assert!(everything(&shared) == everything(&source));
    let digest = |engine: &Engine| {
        engine
            .core
            .backend
            .begin(Default::default())
            .unwrap()
            .digest(&KeyRange::object(ObjectId(1)), 99)
    };
    assert!(digest(&shared).unwrap().unwrap() == digest(&source).unwrap().unwrap());
    let back = directory.path().join("back");
    shared.backup(&back).unwrap();
    let back = Engine::open(back, options()).unwrap();
    assert!(everything(&back) == everything(&source) && check::verify(&back).unwrap().is_sound());
    assert!(!directory.path().join("back.partial").exists());
}
