//! One pool for all the memory that grows with what clients ask.
//!
//! Under pressure, work that can spill does so ([`Reservation::try_grow`]), new work waits its turn
//! ([`Request::admit`](super::Request::admit)), and only what can do neither is refused ([`Reservation::grow`]).
//! The first bytes of each reservation are not counted, so a small request neither waits nor touches the pool.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::{Error, Result};

pub(crate) const UNCOUNTED_BYTES: usize = 64 << 10;
/// Reservations grow by this much at least, so that the pool is seldom locked.
const STEP_BYTES: usize = 64 << 10;
/// A waiting request looks this often whether it should stop.
const CHECK_EVERY: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(crate) struct MemoryPool {
    capacity_bytes: usize,
    /// The most that one reservation may grow to.
    share_bytes: usize,
    state: Mutex<State>,
    freed: Condvar,
}

#[derive(Default)]
struct State {
    reserved_bytes: usize,
    /// The part of that which came by admission, and so ends without any client's help.
    admitted_bytes: usize,
    /// The tickets of those who wait, first come first.
    queue: VecDeque<u64>,
    last_ticket: u64,
}

impl MemoryPool {
    pub(crate) fn new(capacity_bytes: usize, share_bytes: usize) -> Self {
        Self { capacity_bytes, share_bytes, state: Mutex::default(), freed: Condvar::new() }
    }

    pub(crate) fn reserved_bytes(&self) -> usize {
        self.state.lock().reserved_bytes
    }

    pub(super) fn admit(
        self: &Arc<Self>,
        bytes: usize,
        check: impl Fn() -> Result<()>,
    ) -> Result<Reservation> {
        let mut reservation = Reservation::new(self);
        (reservation.used_bytes, reservation.is_admitted) = (bytes, true);
        let counted_bytes = bytes.saturating_sub(UNCOUNTED_BYTES);
        if counted_bytes == 0 {
            return Ok(reservation);
        }
        let (mut state, began) = (self.state.lock(), Instant::now());
        state.last_ticket += 1;
        let ticket = state.last_ticket;
        state.queue.push_back(ticket);
        let outcome = loop {
            let fits = state.reserved_bytes.saturating_add(counted_bytes) <= self.capacity_bytes;
            if state.queue.front() == Some(&ticket) && (fits || state.admitted_bytes == 0) {
                state.reserved_bytes += counted_bytes;
                state.admitted_bytes += counted_bytes;
                reservation.counted_bytes = counted_bytes;
                break Ok(reservation);
            }
            if began.elapsed() > LONGEST_WAIT {
                break Err(Error::MemoryBusy);
            }
            self.freed.wait_for(&mut state, CHECK_EVERY);
            if let Err(error) = parking_lot::MutexGuard::unlocked(&mut state, &check) {
                break Err(error);
            }
        };
        state.queue.retain(|waiting| *waiting != ticket);
        self.freed.notify_all();
        outcome
    }
}

/// Memory that is counted against the pool until this is dropped.
pub struct Reservation {
    pool: Arc<MemoryPool>,
    used_bytes: usize,
    counted_bytes: usize,
    is_admitted: bool,
}

impl Reservation {
    pub(super) fn new(pool: &Arc<MemoryPool>) -> Self {
        Self { pool: Arc::clone(pool), used_bytes: 0, counted_bytes: 0, is_admitted: false }
    }

    /// What it holds.
    pub fn bytes(&self) -> usize {
        self.used_bytes
    }

    /// How much more it may grow by, if others leave that much.
    pub fn spare_bytes(&self) -> usize {
        self.pool.share_bytes.saturating_sub(self.used_bytes)
    }

    /// Grows, or returns false and stays as it is: then spill. It gives way to work that waits for admission,
    /// and leaves a third of the pool to work that cannot spill.
    #[must_use]
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let most_bytes = self.pool.share_bytes.max(self.pool.capacity_bytes / 3 * 2);
        let gives_way =
            |state: &State| !state.queue.is_empty() || state.reserved_bytes + bytes > most_bytes;
        self.grow_unless(bytes, gives_way).is_ok()
    }

    /// Grows, or fails and stays as it is. It is for what cannot spill.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.grow_unless(bytes, |_| false)
    }

    #[inline]
    fn grow_unless(&mut self, bytes: usize, gives_way: impl Fn(&State) -> bool) -> Result<()> {
        if bytes > self.spare_bytes() {
            return Err(Error::MemoryLimit { limit_bytes: self.pool.share_bytes });
        }
        let lacking =
            (self.used_bytes + bytes).saturating_sub(UNCOUNTED_BYTES + self.counted_bytes);
        if lacking > 0 {
            let (mut state, more) = (self.pool.state.lock(), lacking.max(STEP_BYTES));
            if state.reserved_bytes + more > self.pool.capacity_bytes || gives_way(&state) {
                return Err(Error::MemoryBusy);
            }
            state.reserved_bytes += more;
            state.admitted_bytes += if self.is_admitted { more } else { 0 };
            self.counted_bytes += more;
        }
        self.used_bytes += bytes;
        Ok(())
    }

    /// Grows while the pool has room, or while only admitted work holds the rest. So one transaction of the
    /// largest size gets through whatever the budget.
    pub(crate) fn grow_past_share(&mut self, bytes: usize) -> Result<()> {
        if self.used_bytes + bytes > UNCOUNTED_BYTES + self.counted_bytes {
            let state = self.pool.state.lock();
            let lasting_bytes = state.reserved_bytes - state.admitted_bytes;
            if lasting_bytes + bytes > self.pool.capacity_bytes
                && lasting_bytes > self.counted_bytes
            {
                return Err(Error::MemoryBusy);
            }
        }
        self.record(bytes);
        Ok(())
    }

    /// Counts memory that is already taken and cannot be refused, even beyond the pool. Others then wait or spill.
    pub fn record(&mut self, bytes: usize) {
        self.used_bytes = self.used_bytes.saturating_add(bytes);
        let lacking = self.used_bytes.saturating_sub(UNCOUNTED_BYTES + self.counted_bytes);
        if lacking > 0 {
            let (mut state, more) = (self.pool.state.lock(), lacking.max(STEP_BYTES));
            state.reserved_bytes += more;
            state.admitted_bytes += if self.is_admitted { more } else { 0 };
            self.counted_bytes += more;
        }
    }

    /// Gives back `bytes`, or all that it holds if that is less.
    pub fn shrink(&mut self, bytes: usize) {
        self.used_bytes = self.used_bytes.saturating_sub(bytes);
        let needed = self.used_bytes.saturating_sub(UNCOUNTED_BYTES);
        let surplus = self.counted_bytes - needed;
        if surplus > STEP_BYTES || self.used_bytes == 0 && surplus > 0 {
            let mut state = self.pool.state.lock();
            state.reserved_bytes -= surplus;
            state.admitted_bytes -= if self.is_admitted { surplus } else { 0 };
            self.counted_bytes = needed;
            self.pool.freed.notify_all();
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink(usize::MAX);
    }
}

impl std::fmt::Debug for Reservation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reservation").field("bytes", &self.used_bytes).finish_non_exhaustive()
    }
}
