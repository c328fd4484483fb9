//! A snapshot that costs no round trip: the server's latest reading, which may lack another server's last commits.
//!
//! It is as good as a fresh one if nothing that a statement reads has changed since. The store says with each answer
//! whether its keys have, and with most of them whether the catalog has, which is read from a cache. The statement runs to
//! its end either way, on a state that did exist. If that turns out stale it conflicts, and runs again on a fresh reading.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::readings::Reading;
use crate::{Error, Request, Result};

pub(super) struct Provisional {
    /// The one statement that uses it works for this.
    request: Request,
    catalog_version: i64,
    has_seen_catalog: AtomicBool,
    is_stale: AtomicBool,
}

impl Provisional {
    pub(super) fn new(reading: &Reading, request: &Request) -> Self {
        Self {
            request: request.clone(),
            catalog_version: reading.catalog_version,
            has_seen_catalog: false.into(),
            is_stale: false.into(),
        }
    }

    pub(super) fn note_outdated_key(&self) {
        self.is_stale.store(true, SeqCst);
    }

    /// Takes in the version that the store has given since the statement began.
    pub(super) fn note_catalog(&self, version: i64) {
        self.is_stale.fetch_or(version != self.catalog_version, SeqCst);
        self.has_seen_catalog.store(true, SeqCst);
    }

    /// Conflicts if it is stale. `ask` is for a statement that has had no answer with the version of the catalog.
    pub(super) fn confirm(&self, ask: impl FnOnce(&Request) -> Result<i64>) -> Result<()> {
        if !self.has_seen_catalog.load(SeqCst) && !self.is_stale.load(SeqCst) {
            self.note_catalog(ask(&self.request)?);
        }
        if self.is_stale.load(SeqCst) { Err(Error::Conflict) } else { Ok(()) }
    }
}
