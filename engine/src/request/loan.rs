//! Most of the time requests leave most of the pool idle, so the cache borrows two thirds of it.
//!
//! The whole loan is called in as soon as requests need more than the rest. The cache then starts afresh, so it gets the
//! loan again only after a quiet while.

use std::sync::Weak;
use std::time::{Duration, Instant};

use super::memory::{MemoryPool, State};

const QUIET_WHILE: Duration = Duration::from_secs(60);

pub(crate) trait Borrower: Send + Sync {
    /// When it returns, the borrower holds no more than `bytes` of the pool. The pool is locked meanwhile.
    fn set_loan(&self, bytes: usize);
}

#[derive(Default)]
pub(super) struct Loan {
    borrower: Option<Weak<dyn Borrower>>,
    /// When requests last took any of what can be lent.
    last_needed: Option<Instant>,
}

impl MemoryPool {
    fn unlent_bytes(&self) -> usize {
        self.capacity_bytes / 3
    }

    pub(crate) fn lend_if_idle(&self, borrower: &Weak<dyn Borrower>) {
        // The pool stays locked while a loan is called in, and a reader must not wait for that.
        let Some(mut state) = self.state.try_lock() else { return };
        let State { loan, reserved_bytes, .. } = &mut *state;
        if loan.borrower.is_none()
            && *reserved_bytes <= self.unlent_bytes()
            && loan.last_needed.is_none_or(|time| time.elapsed() >= QUIET_WHILE)
            && let Some(taker) = borrower.upgrade()
        {
            taker.set_loan(self.capacity_bytes - self.unlent_bytes());
            loan.borrower = Some(Weak::clone(borrower));
        }
    }

    /// Counts `bytes` more as reserved, and calls in the loan if they need it.
    pub(super) fn take(&self, state: &mut State, bytes: usize) {
        state.reserved_bytes += bytes;
        if state.reserved_bytes > self.unlent_bytes() {
            state.loan.last_needed = Some(Instant::now());
            if let Some(borrower) = state.loan.borrower.take().as_ref().and_then(Weak::upgrade) {
                borrower.set_loan(0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;
    use crate::Request;

    const MIB: usize = 1 << 20;

    impl Borrower for AtomicUsize {
        fn set_loan(&self, bytes: usize) {
            self.store(bytes, Relaxed);
        }
    }

    #[test]
    fn what_is_lent_and_what_is_reserved_never_pass_the_pool_together() {
        let (request, loan) = (Request::with_own_memory(3 * MIB), Arc::new(AtomicUsize::new(0)));
        let ask = || {
            request
                .0
                .memory
                .lend_if_idle(&(Arc::<AtomicUsize>::downgrade(&loan) as Weak<dyn Borrower>));
            loan.load(Relaxed)
        };
        let mut memory = request.reservation();
        memory.grow(MIB).unwrap();
        assert_eq!(ask(), 2 * MIB);
        let admitted = request.admit(MIB).unwrap();
        assert_eq!(loan.load(Relaxed), 0);
        drop(admitted);
        assert_eq!(ask(), 0);
        request.0.memory.state.lock().loan.last_needed = None;
        assert_eq!(ask(), 2 * MIB);
        memory.grow(MIB).unwrap();
        assert_eq!(loan.load(Relaxed), 0);
    }
}
