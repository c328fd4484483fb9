//! One pool for all the memory that grows with what clients ask.
//!
//! Under pressure, work that can spill does so ([`Reservation::try_grow`]), new work waits for
//! [admission](super::admission), and only what can do neither is refused ([`Reservation::grow`]).
//! The first bytes of each reservation are not counted, so a small request neither waits nor touches the pool.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::admission::Admissions;
use crate::{Error, Result};

/// So much of each reservation is not counted against the pool.
pub const UNCOUNTED_BYTES: usize = 64 << 10;
/// Reservations grow by this much at least, so that the pool is seldom locked.
const STEP_BYTES: usize = 64 << 10;
/// A statement is modest if it parses into at most this part of a share.
const MODEST_DIVISOR: usize = 16;
/// Together, modest statements may pass a full pool by this part of a share.
const OVERDRAFT_DIVISOR: usize = 4;

pub(crate) struct MemoryPool {
    pub(super) capacity_bytes: usize,
    /// The most that one reservation may grow to.
    share_bytes: usize,
    pub(super) state: Mutex<State>,
    pub(super) freed: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    /// Admitted work included.
    pub(super) reserved_bytes: usize,
    pub(super) admissions: Admissions,
    /// The part that modest statements took while the pool was full.
    overdraft_bytes: usize,
    /// Whether a statement has the [`Overrun`](super::Overrun).
    pub(super) is_overrun: bool,
}

impl MemoryPool {
    pub(crate) fn new(capacity_bytes: usize, share_bytes: usize) -> Self {
        Self { capacity_bytes, share_bytes, state: Mutex::default(), freed: Condvar::new() }
    }

    pub(crate) fn reserved_bytes(&self) -> usize {
        self.state.lock().reserved_bytes
    }
}

/// Memory that is counted against the pool until this is dropped.
pub struct Reservation {
    pool: Arc<MemoryPool>,
    used_bytes: usize,
    counted_bytes: usize,
    /// Its part of [`State::overdraft_bytes`].
    overdraft_bytes: usize,
}

impl Reservation {
    pub(super) fn new(pool: &Arc<MemoryPool>) -> Self {
        Self { pool: Arc::clone(pool), used_bytes: 0, counted_bytes: 0, overdraft_bytes: 0 }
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
        self.grow_within(bytes, |state| if state.admissions.has_queue() { 0 } else { most_bytes })
            .is_ok()
    }

    /// Grows, or fails and stays as it is. It is for what cannot spill.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.grow_within(bytes, |_| usize::MAX)
    }

    /// As [`Self::grow`], for what a message is parsed into. Admitted work does not count against it, since that
    /// may hold the whole pool, and may be this very message. A modest statement may overdraw a full pool, so that
    /// greedy clients do not fail the ordinary requests of others.
    pub fn grow_parsed(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.spare_bytes() {
            return Err(Error::MemoryLimit { limit_bytes: self.pool.share_bytes });
        }
        let MemoryPool { capacity_bytes, share_bytes, .. } = *self.pool;
        let is_modest = self.used_bytes + bytes <= share_bytes / MODEST_DIVISOR;
        let mut overdrawn = 0;
        self.count(bytes, |state, more| {
            if state.reserved_bytes - state.admissions.bytes() + more <= capacity_bytes {
                return true;
            }
            if is_modest && state.overdraft_bytes + more <= share_bytes / OVERDRAFT_DIVISOR {
                state.overdraft_bytes += more;
                overdrawn = more;
            }
            overdrawn > 0
        })?;
        self.overdraft_bytes += overdrawn;
        Ok(())
    }

    /// Grows up to its share, while the pool stays within its capacity and `most_bytes`.
    #[inline]
    fn grow_within(&mut self, bytes: usize, most_bytes: impl Fn(&State) -> usize) -> Result<()> {
        if bytes > self.spare_bytes() {
            return Err(Error::MemoryLimit { limit_bytes: self.pool.share_bytes });
        }
        let capacity_bytes = self.pool.capacity_bytes;
        self.count(bytes, |state, more| {
            state.reserved_bytes + more <= capacity_bytes.min(most_bytes(state))
        })
    }

    /// Grows while the pool has room, or while little but admitted work holds the rest. So one transaction of the
    /// largest size gets through whatever the budget.
    pub(crate) fn grow_past_share(&mut self, bytes: usize) -> Result<()> {
        let (capacity_bytes, own_bytes) = (self.pool.capacity_bytes, self.counted_bytes);
        self.count(bytes, |state, more| {
            let lasting_bytes = state.reserved_bytes - state.admissions.bytes();
            lasting_bytes + more <= capacity_bytes
                || lasting_bytes - own_bytes <= capacity_bytes / 4
        })
    }

    /// Counts memory that is already taken and cannot be refused, even beyond the pool. Others then wait or spill.
    pub fn record(&mut self, bytes: usize) {
        // Only its condition could make this fail.
        let _ = self.count(bytes, |_, _| true);
    }

    /// Grows by `bytes`. If that takes more from the pool, `may_take` is asked about the amount.
    #[inline]
    fn count(
        &mut self,
        bytes: usize,
        may_take: impl FnOnce(&mut State, usize) -> bool,
    ) -> Result<()> {
        let used_bytes = self.used_bytes.saturating_add(bytes);
        let lacking = used_bytes.saturating_sub(UNCOUNTED_BYTES + self.counted_bytes);
        if lacking > 0 {
            let (mut state, more) = (self.pool.state.lock(), lacking.max(STEP_BYTES));
            if !may_take(&mut state, more) {
                return Err(Error::MemoryBusy);
            }
            state.reserved_bytes += more;
            self.counted_bytes += more;
        }
        self.used_bytes = used_bytes;
        Ok(())
    }

    /// Gives back `bytes`, or all that it holds if that is less.
    pub fn shrink(&mut self, bytes: usize) {
        self.used_bytes = self.used_bytes.saturating_sub(bytes);
        let needed = self.used_bytes.saturating_sub(UNCOUNTED_BYTES);
        let surplus = self.counted_bytes - needed;
        if surplus > STEP_BYTES || self.used_bytes == 0 && surplus > 0 {
            let (mut state, repaid) = (self.pool.state.lock(), surplus.min(self.overdraft_bytes));
            state.reserved_bytes -= surplus;
            state.overdraft_bytes -= repaid;
            drop(state);
            self.overdraft_bytes -= repaid;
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
