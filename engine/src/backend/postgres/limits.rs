//! What ends a wait for the store: the time limits of a request and of its transaction, and cancellation.

use std::time::{Duration, Instant};

use crate::{Error, Request, Result};

const CHECK_EVERY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Default)]
pub(super) struct Limits<'a> {
    pub(super) request: Option<&'a Request>,
    pub(super) deadline: Option<Instant>,
    /// Whether this thread only helps the request's own, and so must not ask whether the client has left.
    pub(super) is_helper: bool,
}

impl<'a> Limits<'a> {
    pub(super) fn new(request: Option<&'a Request>, deadline: Option<Instant>) -> Self {
        Self { request, deadline, is_helper: false }
    }

    /// Calls `attempt`, with the time that it may take, until it gives something or a limit is reached.
    pub(super) fn wait<T>(self, mut attempt: impl FnMut(Duration) -> Option<T>) -> Result<T> {
        loop {
            let until_deadline =
                self.deadline.map(|it| it.saturating_duration_since(Instant::now()));
            let times_left =
                self.request.and_then(Request::time_left).into_iter().chain(until_deadline);
            if let Some(outcome) = attempt(times_left.fold(CHECK_EVERY, Duration::min)) {
                return Ok(outcome);
            }
            if let Some(request) = self.request {
                request.check_asking(!self.is_helper)?;
            }
            if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Err(Error::TimedOut);
            }
        }
    }
}
