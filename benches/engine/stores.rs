//! The stores under test, behind one interface. All commit durably.

use std::hint::black_box;
use std::path::Path;

use trefoil_engine::{Direction, Engine, KeyRange, Options};

pub type Key = [u8; 24];

/// What each store gets: Trefoil's default budget.
pub const MEMORY_BYTES: usize = 256 << 20;

/// Above every key. Both stores scan the same range.
pub const END: &[u8] = &[0xff];

pub trait Store: Sync {
    const NAME: &str;
    fn open(path: &Path) -> Self;
    fn load(&self, entries: Vec<(Key, Vec<u8>)>);
    fn commit(&self, key: Key, value: Vec<u8>);
    /// In a transaction of its own, like `scan`.
    fn get(&self, key: &Key);
    /// Returns how many entries it read.
    fn scan(&self, from: &Key, limit: usize) -> usize;
    /// Returns once everything is in the tree.
    fn close(self);
}

/// Touches each cache line, as any real reader of a value would.
pub fn consume(value: &[u8]) {
    black_box(value.iter().step_by(64).fold(0, |sum: u8, byte| sum.wrapping_add(*byte)));
}

pub struct Trefoil(Engine);

impl Store for Trefoil {
    const NAME: &str = "trefoil";

    fn open(path: &Path) -> Self {
        Self(Engine::open(path, Options::new().memory_budget(MEMORY_BYTES)).unwrap())
    }

    fn load(&self, entries: Vec<(Key, Vec<u8>)>) {
        self.0
            .scope()
            .write(|tx| entries.iter().try_for_each(|(key, value)| tx.put(key, value.clone())))
            .unwrap();
    }

    fn commit(&self, key: Key, value: Vec<u8>) {
        self.0.scope().write(|tx| tx.put(&key, value.clone())).unwrap();
    }

    fn get(&self, key: &Key) {
        consume(&self.0.scope().read().unwrap().get(key).unwrap().unwrap());
    }

    fn scan(&self, from: &Key, limit: usize) -> usize {
        let range = KeyRange::new(from, END);
        let mut cursor = self.0.scope().read().unwrap().scan(&range, Direction::Ascending).unwrap();
        (0..limit).map_while(|_| cursor.next().unwrap().map(|(_, value)| consume(value))).count()
    }

    fn close(self) {
        eprintln!("{} checkpoints ended before closing", self.0.statistics().checkpoints);
        self.0.close().unwrap();
    }
}
