//! Saves decoding a definition for every statement.
//!
//! The stored bytes are still read through the transaction, and a cached object is used only if it
//! came from those same bytes. So the cache can be neither stale nor ahead of a snapshot.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::{Definition, Object};
use crate::Result;

/// Beyond this the cache starts again, which also clears out what was dropped.
const MOST_ENTRIES: usize = 4096;

struct Decoded {
    stored: Box<[u8]>,
    object: Arc<dyn Any + Send + Sync>,
}

#[derive(Default)]
pub(super) struct DecodedCache(RwLock<BTreeMap<Box<[u8]>, Decoded>>);

impl DecodedCache {
    pub(super) fn decode<D: Definition>(
        &self,
        key: &[u8],
        stored: &[u8],
    ) -> Result<Arc<Object<D>>> {
        if let Some(cached) = self.0.read().get(key)
            && *cached.stored == *stored
            && let Ok(object) = Arc::clone(&cached.object).downcast()
        {
            return Ok(object);
        }
        let object = Arc::new(Object::decode(stored)?);
        let mut cache = self.0.write();
        if cache.len() >= MOST_ENTRIES {
            cache.clear();
        }
        cache.insert(key.into(), Decoded { stored: stored.into(), object: object.clone() });
        Ok(object)
    }
}
