//! A lookup that is made again and again, as by a prepared statement or a typed handle.

use std::sync::Arc;

use parking_lot::RwLock;

use super::{Definition, Object};
use crate::{Result, Transaction};

/// Remembers the object of one name with the version of the catalog, so that a reader need not look it up again.
pub struct Handle<D: Definition>(RwLock<Option<(u64, Arc<Object<D>>)>>);

impl<D: Definition> Default for Handle<D> {
    fn default() -> Self {
        Self(RwLock::new(None))
    }
}

impl<D: Definition> Handle<D> {
    /// As [`get`](super::get). Every call must give the same name, in the same database.
    pub fn get(
        &self,
        tx: &Transaction,
        name: &[impl AsRef<str>],
    ) -> Result<Option<Arc<Object<D>>>> {
        // A writer has to guard the entry.
        let Some(version) = tx.catalog_version()?.filter(|_| !tx.may_write()) else {
            return super::get(tx, name);
        };
        if let Some((_, object)) = self.0.read().as_ref().filter(|(known, _)| *known == version) {
            return Ok(super::is_visible(tx, object).then(|| Arc::clone(object)));
        }
        let found = super::get(tx, name)?;
        *self.0.write() = found.clone().map(|object| (version, object));
        Ok(found)
    }
}
