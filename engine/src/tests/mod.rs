//! Laws that the engine keeps on every backend.

mod catalog;
mod clocks;
mod concurrency;
mod counters;
mod damage;
mod displaced;
mod expiry;
mod files;
mod full_disk;
mod indexes;
mod isolation;
mod keys;
mod maintenance;
mod model;
mod notes;
mod old_snapshots;
mod panics;
mod power_cuts;
mod requests;
#[cfg(feature = "postgres")]
mod round_trips;
#[cfg(feature = "postgres")]
mod servers;
mod space;

use std::path::Path;
use std::time::{Duration, Instant};

use proptest::test_runner::{Config, RngSeed};

use crate::testing::{SimulatedDisk, open_on};
use crate::{
    Direction, Engine, Error, Family, Key, KeyRange, ObjectId, Options, Result, Transaction,
    backend,
};

/// The smallest budget, so that a little data goes through many checkpoints.
fn small() -> Options {
    Options::new().memory_budget(0)
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn on_each_backend(options: impl Fn() -> Options, test: impl Fn(Engine)) {
    test(Engine::in_memory(options()).unwrap());
    let directory = tempfile::tempdir().unwrap();
    test(Engine::open(directory.path().join("db"), options()).unwrap());
    if let Some(url) = postgres_url() {
        test(Engine::open(url, options()).unwrap());
    }
}

/// A new schema in the PostgreSQL that `tests/postgres/cluster.py` has started, if it has.
fn postgres_url() -> Option<String> {
    let server =
        std::env::var("TREFOIL_TEST_POSTGRES").ok().filter(|_| cfg!(feature = "postgres"))?;
    Some(format!(
        "{server}?schema=test_{:x}",
        u64::from_le_bytes(backend::new_instance().unwrap()[..8].try_into().unwrap())
    ))
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it did not happen");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn key(number: i64) -> Key {
    Key::new(ObjectId(1000), Family::RECORD).with(number)
}

fn all_keys() -> KeyRange {
    KeyRange::object(ObjectId(1000))
}

fn begin(engine: &Engine) -> Transaction {
    engine.begin(Default::default()).unwrap()
}

fn write<T>(engine: &Engine, statement: impl FnMut(&Transaction) -> Result<T>) -> T {
    engine.scope().write::<T, Error>(statement).unwrap()
}

fn set(tx: &Transaction, number: i64, value: i64) -> Result<()> {
    tx.put(&key(number), value.to_le_bytes().to_vec())
}

fn read(tx: &Transaction, number: i64) -> Option<i64> {
    tx.get(&key(number)).unwrap().map(|value| i64::from_le_bytes(value[..8].try_into().unwrap()))
}

fn entries(tx: &Transaction, range: &KeyRange, direction: Direction) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut cursor = tx.scan(range, direction).unwrap();
    std::iter::from_fn(|| cursor.next().unwrap().map(|(key, value)| (key.to_vec(), value.to_vec())))
        .collect()
}

fn count(tx: &Transaction, range: &KeyRange) -> usize {
    entries(tx, range, Direction::Ascending).len()
}
