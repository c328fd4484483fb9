//! The filter of a partial index.
//!
//! Every write must know which documents the index holds, and so must an index build or an expiry that runs
//! with no statement behind it. But the filter is written in a query language. So the model stores it unread,
//! and the language hands in a [`Compile`] function when the model is [registered](crate::Documents::new).

use std::any::Any;
use std::sync::{Arc, OnceLock};

use trefoil_engine::{Request, Transaction};

use crate::{Collation, Doc, Documents, Result, code, error};

/// A compiled filter. The catalog's cache keeps it, so it must not keep the request that compiled it.
pub trait Predicate: Any + Send + Sync {
    /// Whether the index holds this document.
    fn matches(&self, doc: &Doc, request: &Request) -> Result<bool>;
}

/// Compiles a filter under the collation of its index.
pub type Compile = fn(&Doc, &Collation, &Request) -> Result<Arc<dyn Predicate>>;

/// A stored filter, which is compiled when it is first needed.
#[derive(Clone)]
pub struct PartialFilter {
    spec: Doc,
    collation: Collation,
    compiled: OnceLock<Arc<dyn Predicate>>,
}

impl PartialFilter {
    pub(super) fn new(spec: &Doc, collation: &Collation) -> Self {
        Self { spec: spec.clone(), collation: collation.clone(), compiled: OnceLock::new() }
    }

    /// The filter as the registered language has compiled it.
    pub fn compiled(&self, tx: &Transaction) -> Result<&dyn Predicate> {
        if let Some(predicate) = self.compiled.get() {
            return Ok(&**predicate);
        }
        let Some(model) = tx.engine().front_end::<Documents>() else {
            return Err(error!(code::INTERNAL_ERROR, "the document model is not registered"));
        };
        let predicate = (model.compile)(&self.spec, &self.collation, tx.request())?;
        Ok(&**self.compiled.get_or_init(|| predicate))
    }
}
