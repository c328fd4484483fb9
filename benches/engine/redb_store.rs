//! Bare redb, the default peer.

use std::path::Path;

use parking_lot::{Condvar, Mutex};
use redb::{ReadableDatabase, ReadableTable, TableDefinition};

use crate::stores::{END, Key, MEMORY_BYTES, Store, consume};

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

    fn open(path: &Path) -> Self {
        let database = redb::Database::builder().set_cache_size(MEMORY_BYTES).create(path).unwrap();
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
