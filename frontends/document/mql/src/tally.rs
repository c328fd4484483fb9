//! The memory of a parsed statement, which can be a hundred times that of its BSON.
//!
//! Parsers count each node as they make it. All parts of one statement share one reservation, and so one limit. Each
//! gives its own bytes back when it is dropped, since some are parsed again for each row.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use trefoil_engine::{Request, Reservation};

use crate::Result;

/// A condition, a rule or a stage, with the copy that running it may make.
pub(crate) const NODE_BYTES: usize = 256;

/// What one part of a statement holds.
pub(crate) struct Tally {
    statement: Arc<Mutex<Reservation>>,
    own_bytes: AtomicUsize,
}

impl Tally {
    /// A part of the statement that `outer` is in, or else of a new one.
    pub(crate) fn within(outer: Option<&Self>, request: &Request) -> Self {
        let statement = outer.map_or_else(
            || Arc::new(Mutex::new(request.reservation())),
            |outer| outer.statement.clone(),
        );
        Self { statement, own_bytes: AtomicUsize::new(0) }
    }

    pub(crate) fn add(&self, bytes: usize) -> Result<()> {
        self.statement.lock().grow_parsed(bytes)?;
        self.own_bytes.fetch_add(bytes, Relaxed);
        Ok(())
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.statement.lock().shrink(*self.own_bytes.get_mut());
    }
}
