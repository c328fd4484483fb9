//! Remembers reads of the catalog, which every statement makes and few commits change.
//!
//! Nothing here is ever invalidated. A backend starts a new cache when a commit changes the catalog, so all the
//! snapshots that share one see the same catalog. A decoded definition is used only for the bytes that it came from.

use std::borrow::Borrow;
use std::collections::BTreeMap;

use parking_lot::RwLock;

use crate::Result;

/// Beyond this it starts again, so that lookups of names that do not exist cannot fill the memory.
const MOST_ENTRIES: usize = 4096;

pub(crate) struct Cache<K, V>(RwLock<BTreeMap<K, V>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Ord, V> Cache<K, V> {
    /// What `take` makes of the entry, if it is there.
    pub(crate) fn get<Q: Ord + ?Sized, T>(
        &self,
        key: &Q,
        take: impl FnOnce(&V) -> Option<T>,
    ) -> Option<T>
    where
        K: Borrow<Q>,
    {
        self.0.read().get(key).and_then(take)
    }

    pub(crate) fn insert(&self, key: K, value: V) {
        let mut entries = self.0.write();
        if entries.len() >= MOST_ENTRIES {
            entries.clear();
        }
        entries.insert(key, value);
    }

    pub(crate) fn get_or_read<'a, Q: Ord + ?Sized>(
        &self,
        key: &'a Q,
        read: impl FnOnce() -> Result<V>,
    ) -> Result<V>
    where
        K: Borrow<Q> + From<&'a Q>,
        V: Clone,
    {
        match self.get(key, |value| Some(value.clone())) {
            Some(value) => Ok(value),
            None => read().inspect(|value| self.insert(key.into(), value.clone())),
        }
    }
}
