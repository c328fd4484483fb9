//! Lets the many small holders of one query share a reservation.
//!
//! A query may hold a block for each of a million series. With a reservation each, every block would be too small
//! to be counted, and nothing would limit their sum.

use std::sync::Arc;

use parking_lot::Mutex;
use trefoil_engine::{Request, Reservation, Result};

/// A part of a query's reservation, given back when this is dropped.
#[derive(Debug)]
pub struct Held {
    whole: Arc<Mutex<Reservation>>,
    bytes: usize,
    /// A little ahead of `bytes`, so that the threads of a query seldom meet at the lock.
    reserved_bytes: usize,
}

impl Held {
    /// The first part of a new reservation.
    pub fn new(request: &Request) -> Self {
        Self { whole: Arc::new(Mutex::new(request.reservation())), bytes: 0, reserved_bytes: 0 }
    }

    /// Another part of the same reservation, of nothing yet.
    #[must_use]
    pub fn part(&self) -> Self {
        Self { whole: Arc::clone(&self.whole), bytes: 0, reserved_bytes: 0 }
    }

    /// What this part holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How much more all parts may grow by.
    pub fn spare_bytes(&self) -> usize {
        self.whole.lock().spare_bytes()
    }

    /// Grows, or fails and stays as it is.
    #[inline]
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.cover(self.bytes.saturating_add(bytes))
    }

    /// Grows, if need be, to `bytes` in all.
    #[inline]
    pub fn cover(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.reserved_bytes {
            let wanted = bytes.saturating_add(self.bytes / 16);
            self.whole.lock().grow(wanted - self.reserved_bytes)?;
            self.reserved_bytes = wanted;
        }
        self.bytes = self.bytes.max(bytes);
        Ok(())
    }

    /// Grows, unless the pool is short or this part has half of what the others leave: then spill.
    #[must_use]
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let (total_bytes, mut whole) = (self.bytes.saturating_add(bytes), self.whole.lock());
        let more_bytes = total_bytes.saturating_sub(self.reserved_bytes);
        let has_grown = total_bytes <= whole.spare_bytes() && whole.try_grow(more_bytes);
        if has_grown {
            (self.bytes, self.reserved_bytes) = (total_bytes, self.reserved_bytes + more_bytes);
        }
        has_grown
    }

    /// Counts `bytes` until the last part is dropped.
    pub fn keep(&self, bytes: usize) -> Result<()> {
        self.whole.lock().grow(bytes)
    }

    /// Gives back `bytes`, or all that it holds if that is less.
    pub fn shrink(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_sub(bytes);
        if self.reserved_bytes > self.bytes {
            self.whole.lock().shrink(self.reserved_bytes - self.bytes);
            self.reserved_bytes = self.bytes;
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.shrink(self.bytes);
    }
}
