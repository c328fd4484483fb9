//! Remembers what was read of the catalog, which every statement reads and few commits change.
//!
//! Nothing here is ever invalidated. Each snapshot reports the version of the catalog that it sees, and an entry
//! answers only for the version that it was read at.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::backend::SharedKey;
use crate::{Result, Transaction};

/// Beyond this it starts again, so that lookups of names that do not exist cannot fill the memory.
const MOST_ENTRIES: usize = 4096;

#[derive(Default)]
pub(super) struct Cache(RwLock<HashMap<SharedKey, Entry, foldhash::fast::RandomState>>);

struct Entry {
    /// `None` if the transaction that read it had changed the catalog.
    version: Option<u64>,
    value: Arc<dyn Any + Send + Sync>,
}

/// Gives what `take` makes of the value under `key`. If none is known for the catalog that `tx` sees, `read` makes
/// it, with the help of any that was read at another version.
pub(super) fn remembered<V: Any + Send + Sync, T>(
    tx: &Transaction,
    key: &[u8],
    read: impl FnOnce(Option<&V>) -> Result<V>,
    take: impl Fn(&V) -> T,
) -> Result<T> {
    let (cache, version) = (&tx.engine().core.catalog.cache.0, tx.catalog_version()?);
    let mut other = None;
    if let Some(entry) = cache.read().get(key) {
        match entry.value.downcast_ref() {
            Some(value) if version.is_some() && entry.version == version => return Ok(take(value)),
            _ => other = Some(Arc::clone(&entry.value)),
        }
    }
    let value = Arc::new(read(other.as_ref().and_then(|other| other.downcast_ref()))?);
    let taken = take(&value);
    let mut entries = cache.write();
    if entries.len() >= MOST_ENTRIES {
        entries.clear();
    }
    entries.insert(key.into(), Entry { version, value });
    Ok(taken)
}
