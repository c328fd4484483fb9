//! One request: who asks, how long it may run, whether anybody still waits for it, and its memory.
//!
//! Every way in makes a [`Request`], and a [`Scope`](crate::Scope) carries it down to each transaction. Long loops
//! call [`Request::step`], and whatever grows with the data holds a [`Reservation`]. Nothing else knows of time
//! limits, cancellation or memory.
//!
//! A cursor is a request that outlives its answer. It is [paused](Request::pause) while its client reads, and
//! [resumed](Request::resume) by each request for more.

mod activity;
mod admission;
mod live;
mod loan;
mod memory;
mod overrun;

use std::sync::Arc;
use std::time::Duration;

use self::activity::Activity;
pub use self::admission::Admission;
pub(crate) use self::admission::Wait;
pub(crate) use self::live::LiveRequests;
pub use self::live::{Listed, Listing, LiveRequest, Text};
pub(crate) use self::loan::Borrower;
pub(crate) use self::memory::MemoryPool;
pub use self::memory::{Reservation, UNCOUNTED_BYTES};
pub(crate) use self::overrun::Overrun;
use crate::rights::Caller;
use crate::{Error, Result};

/// A handle to a request. Clones share it.
#[derive(Clone)]
pub struct Request(Arc<Terms>);

#[derive(Clone)]
struct Terms {
    /// Nothing for the owner.
    caller: Option<Arc<Caller>>,
    deadline: Option<Deadline>,
    /// Nothing for a request that can neither run out of time nor be stopped, which threads share freely.
    activity: Option<Arc<Activity>>,
    memory: Arc<MemoryPool>,
}

#[derive(Clone, Copy)]
struct Deadline {
    limit: Duration,
    /// In the activity's running time.
    due: Duration,
}

impl Request {
    pub(crate) fn new(memory: Arc<MemoryPool>) -> Self {
        Self(Arc::new(Terms { caller: None, deadline: None, activity: None, memory }))
    }

    /// The owner's request, with a memory pool of its own, for work that has no database.
    pub fn with_own_memory(bytes: usize) -> Self {
        Self::new(Arc::new(MemoryPool::new(bytes, bytes)))
    }

    fn changed(&self, change: impl FnOnce(&mut Terms)) -> Self {
        let mut terms = Terms::clone(&self.0);
        change(&mut terms);
        Self(Arc::new(terms))
    }

    /// Whether both handles are to one request that [`Self::until`] made, whatever their rights and deadlines.
    pub fn is(&self, other: &Self) -> bool {
        self.0
            .activity
            .as_ref()
            .zip(other.0.activity.as_ref())
            .is_some_and(|(a, b)| Arc::ptr_eq(a, b))
    }

    /// Whose rights it has, unless the owner's.
    pub fn caller(&self) -> Option<&Arc<Caller>> {
        self.0.caller.as_ref()
    }

    /// The same request with the rights of `caller`; with `None`, the owner's.
    #[must_use]
    pub fn for_caller(self, caller: Option<Arc<Caller>>) -> Self {
        if caller.as_ref().map(Arc::as_ptr) == self.caller().map(Arc::as_ptr) {
            return self;
        }
        self.changed(|terms| terms.caller = caller)
    }

    /// A new request of the same caller, which stops soon after `has_left` becomes true. That is asked at most
    /// twenty times a second, on a thread that works for the request.
    #[must_use]
    pub fn until(&self, has_left: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        let activity = Activity::new(Some(Arc::new(has_left)));
        self.changed(|terms| (terms.deadline, terms.activity) = (None, Some(activity)))
    }

    /// The same request, which may run for `limit` from now, or to its deadline if that comes sooner.
    #[must_use]
    pub fn within(&self, limit: Duration) -> Self {
        self.changed(|terms| {
            let activity = terms.activity.get_or_insert_with(|| Activity::new(None));
            let due = activity.running_time().saturating_add(limit);
            let sooner = terms.deadline.filter(|earlier| earlier.due <= due);
            terms.deadline = sooner.or(Some(Deadline { limit, due }));
        })
    }

    /// What remains of its running time, if that is limited.
    pub fn time_left(&self) -> Option<Duration> {
        Some(self.0.deadline?.due.saturating_sub(self.0.activity.as_ref()?.running_time()))
    }

    /// Counts a small piece of work, and now and then does [`Self::check`].
    #[inline]
    pub fn step(&self) -> Result<()> {
        match &self.0.activity {
            Some(activity) if activity.count_step() => self.check(),
            _ => Ok(()),
        }
    }

    /// Fails if its time is up, its client has left, or it has been stopped.
    pub fn check(&self) -> Result<()> {
        self.check_asking(true)
    }

    /// A thread that must not ask whether the client has left goes by what was last heard.
    pub(crate) fn check_asking(&self, may_ask: bool) -> Result<()> {
        let Some(activity) = &self.0.activity else { return Ok(()) };
        let running_time = activity.running_time();
        match self.0.deadline {
            Some(Deadline { limit, due }) if running_time >= due => Err(Error::TimeLimit { limit }),
            _ => activity.check(running_time, may_ask),
        }
    }

    /// Stops its clock, and forgets its client, until it is resumed.
    pub fn pause(&self) {
        self.0.activity.iter().for_each(|activity| activity.pause());
    }

    /// Lets a paused request run on behalf of `driver`, and stop when that does. Dropping the answer pauses it again.
    pub fn resume(&self, driver: &Self) -> Resumed {
        self.0.activity.iter().for_each(|activity| activity.resume(driver));
        Resumed(self.clone())
    }

    /// A reservation of nothing yet, for one sort, group, buffer or result.
    pub fn reservation(&self) -> Reservation {
        Reservation::new(self.clone())
    }

    /// Reserves what a statement or a value is about to be [parsed](Reservation::grow_parsed) into.
    pub fn reserve_parsed(&self, bytes: usize) -> Result<Reservation> {
        let mut memory = self.reservation();
        memory.grow_parsed(bytes).map(|()| memory)
    }
}

/// Keeps a paused request running.
#[must_use]
pub struct Resumed(Request);

impl Drop for Resumed {
    fn drop(&mut self) {
        self.0.pause();
    }
}

impl std::fmt::Debug for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Request").field("caller", &self.0.caller).finish_non_exhaustive()
    }
}
