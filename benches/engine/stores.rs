//! The two stores under test, behind one interface. Both commit durably.

use std::hint::black_box;
use std::path::Path;

use parking_lot::{Condvar, Mutex};
use redb::{ReadableDatabase, ReadableTable, TableDefinition};
use trefoil_engine::{Direction, Engine, KeyRange, Options};

pub type Key = [u8; 24];

/// redb's default.
const CACHE_BYTES: usize = 1 << 30;
/// The budget that gives Trefoil's tree the same cache.
const BUDGET_BYTES: usize = 2208 << 20;

/// Above every key. Both stores scan the same range.
const END: &[u8] = &[0xff];

/// What Trefoil gets. redb always has its own default.
#[derive(Clone, Copy)]
pub enum Memory {
    /// Its default budget, whose overlays are small enough for checkpoints to run in every turn.
    Default,
    /// The same page cache as redb.
    SameCache,
}

pub trait Store: Sync {
    const NAME: &str;
    fn open(path: &Path, memory: Memory) -> Self;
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
fn consume(value: &[u8]) {
    black_box(value.iter().step_by(64).fold(0, |sum: u8, byte| sum.wrapping_add(*byte)));
}

pub struct Trefoil(Engine);

impl Store for Trefoil {
    const NAME: &str = "trefoil";

    fn open(path: &Path, memory: Memory) -> Self {
        let options = match memory {
            Memory::Default => Options::new(),
            Memory::SameCache => Options::new().memory_budget(BUDGET_BYTES),
        };
        Self(Engine::open(path, options).unwrap())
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

const TABLE: TableDefinition<&[u8], &[u8]> = TableDefinition::new("entries");

/// Bare redb behind group commit: the first waiter commits for everyone who is waiting.
pub struct Redb {
    database: redb::Database,
    groups: Mutex<Groups>,
    group_done: Condvar,
}

#[derive(Default)]
struct Groups {
    waiting: Vec<(Key, Vec<u8>)>,
    started: u64,
    done: u64,
}

impl Store for Redb {
    const NAME: &str = "redb";

    fn open(path: &Path, _: Memory) -> Self {
        let database = redb::Database::builder().set_cache_size(CACHE_BYTES).create(path).unwrap();
        Self { database, groups: Mutex::default(), group_done: Condvar::new() }
    }

    fn load(&self, entries: Vec<(Key, Vec<u8>)>) {
        let transaction = self.database.begin_write().unwrap();
        let mut table = transaction.open_table(TABLE).unwrap();
        for (key, value) in entries {
            table.insert(&key[..], &value[..]).unwrap();
        }
        drop(table);
        transaction.commit().unwrap();
    }

    fn commit(&self, key: Key, value: Vec<u8>) {
        let mut groups = self.groups.lock();
        groups.waiting.push((key, value));
        let own_group = groups.started + 1;
        while groups.done < own_group {
            if groups.started > groups.done {
                self.group_done.wait(&mut groups);
                continue;
            }
            groups.started += 1;
            let entries = std::mem::take(&mut groups.waiting);
            parking_lot::MutexGuard::unlocked(&mut groups, || self.load(entries));
            groups.done += 1;
            self.group_done.notify_all();
        }
    }

    fn get(&self, key: &Key) {
        let table = self.database.begin_read().unwrap().open_table(TABLE).unwrap();
        consume(table.get(&key[..]).unwrap().unwrap().value());
    }

    fn scan(&self, from: &Key, limit: usize) -> usize {
        let table = self.database.begin_read().unwrap().open_table(TABLE).unwrap();
        table
            .range(&from[..]..END)
            .unwrap()
            .take(limit)
            .map(|entry| consume(entry.unwrap().1.value()))
            .count()
    }

    fn close(self) {
        self.database.close().unwrap();
    }
}
