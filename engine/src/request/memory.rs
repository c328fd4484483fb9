//! One pool for all the memory that grows with what clients ask.
//!
//! Under pressure, work that can spill does so ([`Reservation::try_grow`]), new work waits for
//! [admission](super::admission), and only what can do neither is refused ([`Reservation::grow`]).
//! The first bytes of each reservation are not counted, so a small request neither waits nor touches the pool.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Condvar, Mutex};

use super::admission::Admissions;
use super::loan::Loan;
use super::{Request, Terms, Wait};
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
    pub(super) loan: Loan,
}

impl State {
    /// What is reserved beside admitted work, which ends by itself.
    pub(super) fn lasting_bytes(&self) -> usize {
        self.reserved_bytes - self.admissions.bytes()
    }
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
    request: Request,
    used_bytes: usize,
    counted_bytes: usize,
    /// Its part of [`State::overdraft_bytes`].
    overdraft_bytes: usize,
}

impl Reservation {
    pub(super) fn new(request: Request) -> Self {
        Self { request, used_bytes: 0, counted_bytes: 0, overdraft_bytes: 0 }
    }

    fn pool(&self) -> &MemoryPool {
        &self.request.0.memory
    }

    /// What it holds.
    pub fn bytes(&self) -> usize {
        self.used_bytes
    }

    /// How much more it may grow by, if others leave that much.
    pub fn spare_bytes(&self) -> usize {
        self.pool().share_bytes.saturating_sub(self.used_bytes)
    }

    /// Grows, or returns false and stays as it is: then spill. It gives way to work that waits for admission,
    /// and leaves a third of the pool to work that cannot spill.
    #[must_use]
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let MemoryPool { capacity_bytes, share_bytes, .. } = *self.pool();
        let most_bytes = share_bytes.max(capacity_bytes / 3 * 2).min(capacity_bytes);
        bytes <= self.spare_bytes()
            && self.count(bytes, |state, more| {
                !state.admissions.has_queue() && state.reserved_bytes + more <= most_bytes
            })
    }

    /// Grows, or fails and stays as it is. It is for what cannot spill. If only admitted work is in the way, it waits
    /// for that to end.
    #[inline]
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.check_share(bytes)?;
        let capacity_bytes = self.pool().capacity_bytes;
        if self.count(bytes, |state, more| state.reserved_bytes + more <= capacity_bytes) {
            return Ok(());
        }
        self.grow_after_admitted_work(bytes)
    }

    fn grow_after_admitted_work(&mut self, bytes: usize) -> Result<()> {
        let request = self.request.clone();
        let (pool, mut wait) = (&request.0.memory, Wait::new(Some(&request), None));
        loop {
            let mut would_fit = false;
            let has_grown = self.count(bytes, |state, more| {
                would_fit = state.lasting_bytes() + more <= pool.capacity_bytes;
                state.reserved_bytes + more <= pool.capacity_bytes
                    || would_fit && !state.admissions.others_are_running(&request)
            });
            if has_grown || !would_fit {
                return self.outcome(has_grown, bytes);
            }
            wait.for_memory(pool)?;
        }
    }

    /// As [`Self::grow`], for what a message is parsed into. Admitted work does not count against it, since that
    /// may hold the whole pool, and may be this very message. A modest statement may overdraw a full pool, so that
    /// greedy clients do not fail the ordinary requests of others.
    pub fn grow_parsed(&mut self, bytes: usize) -> Result<()> {
        self.check_share(bytes)?;
        let MemoryPool { capacity_bytes, share_bytes, .. } = *self.pool();
        let is_modest = self.used_bytes + bytes <= share_bytes / MODEST_DIVISOR;
        let mut overdrawn = 0;
        let has_grown = self.count(bytes, |state, more| {
            if state.lasting_bytes() + more <= capacity_bytes {
                return true;
            }
            if is_modest && state.overdraft_bytes + more <= share_bytes / OVERDRAFT_DIVISOR {
                state.overdraft_bytes += more;
                overdrawn = more;
            }
            overdrawn > 0
        });
        self.overdraft_bytes += overdrawn;
        self.outcome(has_grown, bytes)
    }

    #[inline]
    fn check_share(&self, bytes: usize) -> Result<()> {
        if bytes > self.spare_bytes() {
            return Err(Error::MemoryLimit { limit_bytes: self.pool().share_bytes });
        }
        Ok(())
    }

    /// A request whose own parts together pass the pool would fail again, and so is not told to retry.
    fn outcome(&self, has_grown: bool, bytes: usize) -> Result<()> {
        if has_grown {
            return Ok(());
        }
        let activity = self.request.0.activity.as_ref();
        let own_bytes = activity.map_or(0, |activity| activity.reserved_bytes.load(Relaxed));
        let limit_bytes = self.pool().capacity_bytes;
        if own_bytes + bytes.max(STEP_BYTES) > limit_bytes {
            return Err(Error::MemoryLimit { limit_bytes });
        }
        Err(Error::MemoryBusy)
    }

    /// Grows while the pool has room, or while little but admitted work holds the rest. So one transaction of the
    /// largest size gets through whatever the budget.
    pub(crate) fn grow_past_share(&mut self, bytes: usize) -> Result<()> {
        let (capacity_bytes, own_bytes) = (self.pool().capacity_bytes, self.counted_bytes);
        let has_grown = self.count(bytes, |state, more| {
            state.lasting_bytes() + more <= capacity_bytes
                || state.lasting_bytes() - own_bytes <= capacity_bytes / 4
        });
        if has_grown { Ok(()) } else { Err(Error::MemoryBusy) }
    }

    /// Counts memory that is already taken and cannot be refused, even beyond the pool. Others then wait or spill.
    pub fn record(&mut self, bytes: usize) {
        self.count(bytes, |_, _| true);
    }

    /// Returns whether it has grown by `bytes`. If that takes more from the pool, `may_take` is asked about the amount.
    #[inline]
    fn count(&mut self, bytes: usize, may_take: impl FnOnce(&mut State, usize) -> bool) -> bool {
        let used_bytes = self.used_bytes.saturating_add(bytes);
        let lacking = used_bytes.saturating_sub(UNCOUNTED_BYTES + self.counted_bytes);
        if lacking > 0 {
            let Terms { memory: pool, activity, .. } = &*self.request.0;
            let (mut state, more) = (pool.state.lock(), lacking.max(STEP_BYTES));
            if !may_take(&mut state, more) {
                return false;
            }
            pool.take(&mut state, more);
            activity.iter().for_each(|it| _ = it.reserved_bytes.fetch_add(more, Relaxed));
            self.counted_bytes += more;
        }
        self.used_bytes = used_bytes;
        true
    }

    /// Gives back `bytes`, or all that it holds if that is less.
    pub fn shrink(&mut self, bytes: usize) {
        self.used_bytes = self.used_bytes.saturating_sub(bytes);
        let needed = self.used_bytes.saturating_sub(UNCOUNTED_BYTES);
        let surplus = self.counted_bytes - needed;
        if surplus > STEP_BYTES || self.used_bytes == 0 && surplus > 0 {
            let Terms { memory: pool, activity, .. } = &*self.request.0;
            activity.iter().for_each(|it| _ = it.reserved_bytes.fetch_sub(surplus, Relaxed));
            let (mut state, repaid) = (pool.state.lock(), surplus.min(self.overdraft_bytes));
            state.reserved_bytes -= surplus;
            state.overdraft_bytes -= repaid;
            drop(state);
            self.overdraft_bytes -= repaid;
            self.counted_bytes = needed;
            pool.freed.notify_all();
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
