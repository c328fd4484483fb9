//! A statement's writes cannot spill, and the largest allowed do not fit in the pool. So one statement at a time may
//! *overrun* it. The others that have grown large wait meanwhile, and small ones go on.

use super::{Request, Reservation, Wait};
use crate::Result;

/// A statement is large from this part of the pool on.
const LARGE_DIVISOR: usize = 32;

/// The right to overrun the pool, until this is dropped.
pub(crate) struct Overrun(Request);

impl Request {
    /// Whether the statement whose writes take `own` has to be the one that overruns the pool.
    pub(crate) fn must_overrun(&self, own: &Reservation) -> bool {
        own.bytes() >= self.0.memory.capacity_bytes / LARGE_DIVISOR && self.is_pool_overrun()
    }

    /// Admitted work does not count, since what it has reserved is for these same writes.
    fn is_pool_overrun(&self) -> bool {
        self.0.memory.state.lock().lasting_bytes() > self.0.memory.capacity_bytes
    }

    /// Waits until no other statement overruns the pool, or there is no more need to. Hold no lock meanwhile.
    pub(crate) fn overrun(&self) -> Result<Option<Overrun>> {
        let (pool, mut wait) = (&self.0.memory, Wait::new(Some(self), None));
        while self.is_pool_overrun() {
            if !std::mem::replace(&mut pool.state.lock().is_overrun, true) {
                return Ok(Some(Overrun(self.clone())));
            }
            wait.for_memory(pool)?;
        }
        Ok(None)
    }
}

impl Drop for Overrun {
    fn drop(&mut self) {
        let pool = &self.0.0.memory;
        pool.state.lock().is_overrun = false;
        pool.freed.notify_all();
    }
}
