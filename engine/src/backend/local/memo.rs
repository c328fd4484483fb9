//! Remembers reads of the catalog, which every statement makes and few commits change.
//!
//! A commit that changes the catalog starts a new memo. So all the snapshots that share one see the
//! same catalog, and nothing in it is ever stale.

use std::collections::BTreeMap;

use bytes::Bytes;
use parking_lot::RwLock;

use crate::Result;
use crate::backend::SharedKey;

/// Lookups of names that do not exist must not fill the memory.
const MOST_ENTRIES: usize = 4096;

#[derive(Default)]
pub(super) struct Memo(RwLock<BTreeMap<SharedKey, Option<Bytes>>>);

impl Memo {
    pub(super) fn get_or_read(
        &self,
        key: &[u8],
        read: impl FnOnce() -> Result<Option<Bytes>>,
    ) -> Result<Option<Bytes>> {
        if let Some(value) = self.0.read().get(key) {
            return Ok(value.clone());
        }
        let value = read()?;
        let mut entries = self.0.write();
        if entries.len() >= MOST_ENTRIES {
            entries.clear();
        }
        entries.insert(key.into(), value.clone());
        Ok(value)
    }
}
