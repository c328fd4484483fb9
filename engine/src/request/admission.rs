//! Large work waits its turn for memory before it begins.
//!
//! The first in the queue gets in when it fits in the pool, or when no admitted work is running: what then holds the
//! pool, such as a cursor, may stay for as long as its client likes.
//!
//! Admitted work can itself wait for a transaction's claim, and that transaction's next message may be in the queue.
//! So work that has waited for a while is *stalled*, and no longer counts as running. Stalled work keeps its memory,
//! so at most a pool's worth may stall. Beyond that, a request that keeps the queue waiting is refused.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::{MemoryPool, Request, UNCOUNTED_BYTES};
use crate::{Error, Result};

/// A request in the queue looks this often whether it should stop.
const CHECK_EVERY: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A shorter wait is an ordinary retry's.
const STALLED_AFTER: Duration = Duration::from_millis(50);
const REFUSED_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Admissions {
    admitted: Vec<Admitted>,
    /// The tickets of those who wait, first come first.
    queue: VecDeque<u64>,
    last_ticket: u64,
}

struct Admitted {
    ticket: u64,
    request: Request,
    bytes: usize,
    is_stalled: bool,
}

impl Admissions {
    pub(super) fn bytes(&self) -> usize {
        self.admitted.iter().map(|it| it.bytes).sum()
    }

    pub(super) fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Whether work other than that of `request` holds memory and will end by itself.
    pub(super) fn others_are_running(&self, request: &Request) -> bool {
        self.admitted.iter().any(|it| !it.is_stalled && !it.request.is(request))
    }

    fn of(&mut self, request: &Request) -> Option<&mut Admitted> {
        self.admitted.iter_mut().find(|it| it.request.is(request))
    }
}

/// The memory of admitted work, which is counted against the pool until this is dropped.
pub struct Admission {
    request: Request,
    ticket: u64,
}

impl Request {
    /// Reserves `bytes` before work begins, waiting its turn if the pool is short. Hold no other reservation
    /// meanwhile. Work that is too small to count gets in at once, with `None`.
    pub fn admit(&self, bytes: usize) -> Result<Option<Admission>> {
        let (pool, bytes) = (&self.0.memory, bytes.saturating_sub(UNCOUNTED_BYTES));
        if bytes == 0 {
            return Ok(None);
        }
        let (mut state, began) = (pool.state.lock(), Instant::now());
        state.admissions.last_ticket += 1;
        let ticket = state.admissions.last_ticket;
        state.admissions.queue.push_back(ticket);
        let outcome = loop {
            let fits = state.reserved_bytes.saturating_add(bytes) <= pool.capacity_bytes;
            let Admissions { admitted, queue, .. } = &mut state.admissions;
            if queue.front() == Some(&ticket) && (fits || admitted.iter().all(|it| it.is_stalled)) {
                admitted.push(Admitted { ticket, request: self.clone(), bytes, is_stalled: false });
                pool.take(&mut state, bytes);
                break Ok(Some(Admission { request: self.clone(), ticket }));
            }
            if began.elapsed() > LONGEST_WAIT {
                break Err(Error::MemoryBusy);
            }
            pool.freed.wait_for(&mut state, CHECK_EVERY);
            if let Err(error) = MutexGuard::unlocked(&mut state, || self.check()) {
                break Err(error);
            }
        };
        state.admissions.queue.retain(|waiting| *waiting != ticket);
        pool.freed.notify_all();
        outcome
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        let pool = &self.request.0.memory;
        let state = &mut *pool.state.lock();
        for ended in state.admissions.admitted.extract_if(.., |it| it.ticket == self.ticket) {
            state.reserved_bytes -= ended.bytes;
        }
        pool.freed.notify_all();
    }
}

/// One wait for another transaction, or for its memory.
pub(crate) struct Wait<'a> {
    request: Option<&'a Request>,
    deadline: Option<Instant>,
    /// When it first had to pause.
    began: Option<Instant>,
}

impl<'a> Wait<'a> {
    /// `deadline` is the waiting transaction's.
    pub(crate) fn new(request: Option<&'a Request>, deadline: Option<Instant>) -> Self {
        Self { request, deadline, began: None }
    }

    /// How long to pause before looking again, at most `longest`. It fails if the wait should end. Hold no lock, since
    /// asking whether the client has left can run any code.
    pub(crate) fn next_pause(&mut self, longest: Duration) -> Result<Duration> {
        let now = Instant::now();
        let waited = now - *self.began.get_or_insert(now);
        if let Some(request) = self.request {
            request.check()?;
            if waited >= STALLED_AFTER {
                stall(request, waited)?;
            }
        }
        match self.deadline {
            Some(deadline) if deadline <= now => Err(Error::TimedOut),
            Some(deadline) => Ok(longest.min(deadline - now)),
            None => Ok(longest),
        }
    }

    /// Pauses until some memory is freed, or for a moment. Hold no lock meanwhile.
    pub(super) fn for_memory(&mut self, pool: &MemoryPool) -> Result<()> {
        if self.began.is_some_and(|began| began.elapsed() > LONGEST_WAIT) {
            return Err(Error::MemoryBusy);
        }
        let pause = self.next_pause(CHECK_EVERY)?;
        pool.freed.wait_for(&mut pool.state.lock(), pause);
        Ok(())
    }
}

fn stall(request: &Request, waited: Duration) -> Result<()> {
    let pool = &request.0.memory;
    let admissions = &mut pool.state.lock().admissions;
    let stalled = admissions.admitted.iter().filter(|it| it.is_stalled);
    let (stalled_bytes, has_queue) =
        (stalled.map(|it| it.bytes).sum::<usize>(), admissions.has_queue());
    let Some(own) = admissions.of(request).filter(|own| !own.is_stalled) else { return Ok(()) };
    if stalled_bytes == 0 || stalled_bytes + own.bytes <= pool.capacity_bytes {
        own.is_stalled = true;
        pool.freed.notify_all();
    } else if has_queue && waited >= REFUSED_AFTER {
        return Err(Error::MemoryBusy);
    }
    Ok(())
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.request.filter(|_| self.began.is_some())
            && let Some(own) = request.0.memory.state.lock().admissions.of(request)
        {
            own.is_stalled = false;
        }
    }
}
