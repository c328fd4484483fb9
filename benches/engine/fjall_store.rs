//! fjall, a log-structured merge tree, as a yardstick for Trefoil's sorted runs.

use std::path::Path;

use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode};

use crate::stores::{END, Key, MEMORY_BYTES, Store, consume};

/// Each commit syncs for itself, with no group commit in front.
pub struct Fjall {
    database: Database,
    entries: Keyspace,
}

impl Store for Fjall {
    const NAME: &str = "fjall";

    fn open(path: &Path) -> Self {
        // The other half is for two memtables of its default 64 MiB, one filling and one being flushed.
        let database = Database::builder(path).cache_size(MEMORY_BYTES as u64 / 2).open().unwrap();
        let entries = database.keyspace("entries", KeyspaceCreateOptions::default).unwrap();
        Self { database, entries }
    }

    fn load(&self, entries: Vec<(Key, Vec<u8>)>) {
        let mut batch = self.database.batch().durability(Some(PersistMode::SyncData));
        for (key, value) in entries {
            batch.insert(&self.entries, &key[..], value);
        }
        batch.commit().unwrap();
    }

    fn commit(&self, key: Key, value: Vec<u8>) {
        self.load(vec![(key, value)]);
    }

    fn get(&self, key: &Key) {
        consume(&self.entries.get(key).unwrap().unwrap());
    }

    fn scan(&self, from: &Key, limit: usize) -> usize {
        let entries = self.entries.range(&from[..]..END).take(limit);
        entries.map(|entry| consume(&entry.value().unwrap())).count()
    }

    fn close(self) {
        // Closing alone would leave the memtable in the journal, unpaid for.
        self.entries.rotate_memtable_and_wait().unwrap();
    }
}
