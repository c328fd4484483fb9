//! The limits on one query, in either language.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::{Error, Result};

const TICKS_BETWEEN_CLOCK_READS: u32 = 64;

/// The time and memory that a query has left.
#[derive(Debug)]
pub struct Budget {
    started: Instant,
    time_limit: Duration,
    ticks: Cell<u32>,
    limit_bytes: usize,
    used_bytes: Cell<usize>,
}

impl Budget {
    /// A budget whose time starts now.
    pub fn new(limit_bytes: usize, time_limit: Duration) -> Self {
        Self {
            started: Instant::now(),
            time_limit,
            ticks: Cell::new(0),
            limit_bytes,
            used_bytes: Cell::new(0),
        }
    }

    /// For another thread of the same query: it has the same deadline, and a little memory of its own.
    #[must_use]
    pub fn for_a_helper(&self) -> Self {
        Self { started: self.started, ..Self::new(self.spare_bytes() / 16, self.time_limit) }
    }

    /// Counts a small piece of work, and fails once the time is up or the client has left.
    #[inline]
    pub fn tick(&self) -> Result<()> {
        self.ticks.set(self.ticks.get().wrapping_add(1));
        if self.ticks.get().is_multiple_of(TICKS_BETWEEN_CLOCK_READS) {
            let now = Instant::now();
            if now - self.started > self.time_limit {
                return Err(Error::TimeLimit { limit: self.time_limit });
            }
            trefoil_engine::abandon::check(now)?;
        }
        Ok(())
    }

    /// Counts memory that the query holds, or fails without counting it.
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        let used = self.used_bytes.get().saturating_add(bytes);
        if used > self.limit_bytes {
            return Err(Error::MemoryLimit { limit_bytes: self.limit_bytes });
        }
        self.used_bytes.set(used);
        Ok(())
    }

    /// How much more may be reserved.
    pub fn spare_bytes(&self) -> usize {
        self.limit_bytes - self.used_bytes.get()
    }

    /// Gives back reserved memory.
    pub fn release(&self, bytes: usize) {
        self.used_bytes.set(self.used_bytes.get().saturating_sub(bytes));
    }
}
