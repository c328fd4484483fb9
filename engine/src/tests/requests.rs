//! A request's time, its cancellation and its memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::*;
use crate::request::{Listing, Request};

const MIB: usize = 1 << 20;

fn engine() -> Engine {
    Engine::in_memory(Options::new().memory_budget(64 * MIB)).unwrap()
}

fn run_until_it_fails(request: &Request) -> Error {
    (0..).find_map(|_: u64| request.step().err()).unwrap()
}

#[test]
fn the_sooner_deadline_holds_and_reaches_the_transactions_of_a_scope() {
    let scope = engine().scope();
    let hurried = scope.request().within(Duration::ZERO).within(Duration::from_secs(60));
    let tx = scope.clone().with_request(hurried).read().unwrap();
    let error = run_until_it_fails(tx.for_caller(None).scope().request());
    assert!(matches!(error, Error::TimeLimit { limit: Duration::ZERO }));
    assert!(scope.request().check().is_ok());
}

#[test]
fn a_paused_request_keeps_its_time_and_answers_to_whoever_resumes_it() {
    let (owner, has_left) = (engine().scope(), Arc::new(AtomicBool::new(false)));
    let cursor = owner.request().until(|| true).within(Duration::from_secs(60));
    cursor.pause();
    let time_left = cursor.time_left();
    thread::sleep(Duration::from_millis(60));
    assert_eq!((cursor.time_left(), cursor.check().is_ok()), (time_left, true));

    let watched = Arc::clone(&has_left);
    let _resumed = cursor.resume(&owner.request().until(move || watched.load(Ordering::Relaxed)));
    assert!(cursor.check().is_ok());
    has_left.store(true, Ordering::Relaxed);
    assert!(matches!(run_until_it_fails(&cursor), Error::Abandoned));
}

#[test]
fn a_listed_request_can_be_stopped() {
    let engine = engine();
    let request = engine.scope().request().until(|| false);
    let listed =
        engine.list_request(&request, Listing { origin: "test", text: Arc::new("a query") });
    let live = engine.live_requests();
    assert_eq!(Vec::from_iter(live.iter().map(|it| it.listing.text.to_string())), ["a query"]);
    live[0].stop();
    assert!(matches!(run_until_it_fails(&request.within(Duration::MAX)), Error::Stopped));
    drop(listed);
    assert!(engine.live_requests().is_empty());
}

#[test]
fn reservations_share_one_pool_and_free_themselves() {
    let engine = engine();
    let [mut first, mut second, mut small] =
        [(); 3].map(|()| engine.scope().request().reservation());
    assert!(matches!(first.grow(17 * MIB), Err(Error::MemoryLimit { .. })));
    first.grow(16 * MIB).unwrap();
    assert!(!second.try_grow(MIB));
    while second.grow(1000).is_ok() {}
    assert!(matches!(second.grow(MIB), Err(Error::MemoryBusy)));
    small.grow(10_000).unwrap();
    drop(first);
    second.grow(MIB).unwrap();
    drop((second, small));
    assert_eq!(engine.statistics().reserved_memory_bytes, 0);
}

#[test]
fn what_cannot_spill_waits_for_the_admitted_work_of_others_and_not_for_its_own() {
    let owner = engine().scope().request().clone();
    let [large, query] = [(); 2].map(|()| owner.until(|| false));
    let admitted = large.admit(24 * MIB).unwrap();
    large.reservation().grow(10 * MIB).unwrap();
    let hurried = query.within(Duration::from_millis(1)).reservation().grow(10 * MIB);
    assert!(matches!(hurried, Err(Error::TimeLimit { .. })));
    thread::scope(|threads| {
        let waiting = threads.spawn(|| query.reservation().grow(10 * MIB));
        drop(admitted);
        waiting.join().unwrap().unwrap();
    });
}

#[test]
fn a_request_is_told_to_retry_only_if_others_are_to_blame() {
    let owner = engine().scope().request().clone();
    let [query, other] = [(); 2].map(|()| owner.until(|| false));
    let mut first_part = query.reservation();
    first_part.grow(15 * MIB).unwrap();
    assert!(matches!(query.reservation().grow(15 * MIB), Err(Error::MemoryLimit { .. })));
    assert!(matches!(other.reservation().grow(15 * MIB), Err(Error::MemoryBusy)));
}

#[test]
fn large_work_waits_its_turn_and_small_work_does_not() {
    let request = engine().scope().request().clone();
    let oversized = request.admit(100 * MIB).unwrap();
    assert!(request.admit(1000).unwrap().is_none());
    let hurried = request.within(Duration::from_millis(1)).admit(MIB);
    assert!(matches!(hurried, Err(Error::TimeLimit { .. })));
    thread::scope(|threads| {
        let waiting = threads.spawn(|| request.admit(MIB).map(|admitted| admitted.is_some()));
        drop(oversized);
        assert!(waiting.join().unwrap().unwrap());
    });
}

#[test]
fn open_transactions_share_the_pool_and_a_stored_slice_lets_go_of_its_message() {
    let (engine, message) = (engine(), crate::Bytes::from(vec![0; 30 * MIB]));
    let [first, second] = [(); 2].map(|()| engine.begin(Default::default()).unwrap());
    first.put(&key(1), message.clone()).unwrap();
    assert!(matches!(second.put(&key(2), message.slice(..MIB)), Err(Error::MemoryBusy)));
    first.rollback();
    second.put(&key(2), message.slice(..MIB)).and(second.commit()).unwrap();
    assert!(message.is_unique() && engine.statistics().reserved_memory_bytes == 0);
}

fn claim(engine: &Engine, number: i64) -> Transaction {
    let holder = engine.begin(crate::TransactionOptions::new().claim_writes(true)).unwrap();
    set(&holder, number, 1).unwrap();
    holder
}

#[test]
fn a_wait_for_a_claim_ends_with_its_request() {
    on_each_backend(small, |engine| {
        let (_holder, owner) = (claim(&engine, 1), engine.scope().request().clone());
        let wait = |request| engine.scope().with_request(request).write(|tx| set(tx, 1, 2));
        let hurried = owner.within(Duration::from_millis(30));
        assert!(matches!(wait(hurried), Err(Error::TimeLimit { .. })));
        assert!(matches!(wait(owner.until(|| true)), Err(Error::Abandoned)));
    });
}

#[test]
fn work_that_waits_for_a_claim_keeps_nobody_out_and_only_a_pools_worth_of_it_is_kept() {
    let engine = engine();
    let (holder, owner) = (claim(&engine, 1), engine.scope().request().clone());
    let large_write = || {
        let request = owner.until(|| false);
        let _admitted = request.admit(20 * MIB)?;
        engine.scope().with_request(request).write(|tx| set(tx, 1, 2))
    };
    let reserved_mib = || engine.statistics().reserved_memory_bytes.div_ceil(MIB as u64);
    thread::scope(|threads| {
        let first = threads.spawn(large_write);
        eventually(|| reserved_mib() == 20);
        let second = threads.spawn(large_write);
        eventually(|| reserved_mib() == 40);
        let holders_next_message = owner.admit(20 * MIB).unwrap();
        assert!(matches!(second.join().unwrap(), Err(Error::MemoryBusy)));
        holder.commit().unwrap();
        drop(holders_next_message);
        first.join().unwrap().unwrap();
    });
    assert_eq!((read(&begin(&engine), 1), reserved_mib()), (Some(2), 0));
}

#[test]
fn of_the_statements_that_outgrow_the_pool_one_goes_on_at_a_time_and_small_ones_do_not_wait() {
    let engine = engine();
    let fill = |tx: &Transaction, first: i64| {
        (first..first + 30).try_for_each(|number| tx.put(&key(number), vec![0; MIB]))
    };
    write(&engine, |tx| {
        fill(tx, 0)?;
        let hurried = engine
            .scope()
            .with_request(engine.scope().request().within(Duration::from_millis(200)));
        assert!(matches!(hurried.write(|tx| fill(tx, 100)), Err(Error::TimeLimit { .. })));
        engine.scope().write(|tx| tx.put(&key(200), vec![0; 100_000]))
    });
    write(&engine, |tx| fill(tx, 100));
    assert_eq!(count(&begin(&engine), &all_keys()), 61);
}
