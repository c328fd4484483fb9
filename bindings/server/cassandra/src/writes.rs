//! Commits together the writes that wait on one connection.
//!
//! Drivers send many at once on one socket. One thread takes all that are waiting into one
//! transaction, so they share its commit and its sync, and need no thread each. Each is still atomic,
//! and fails alone.
//!
//! Waking that thread costs about as much as a small write. A client that sends one request at a time gains nothing
//! by it, so its connection writes [in place](Writes::may_run_in_place).

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use trefoil_engine::Error as EngineError;
use trefoil_net::{Host, Protocol, Underway};
use trefoil_session::Session;
use trefoil_session::wide::{Error as CqlError, Outcome};

use crate::error::{Error, Result};
use crate::outbox::Outbox;
use crate::response;
use crate::statements::Bound;

/// With this many waiting, the connection reads no more until they are taken.
const MAX_WAITING: usize = 32;
const QUEUED_AFTER_OVERLAP: usize = 1000;

pub(crate) struct Write {
    pub stream: i16,
    pub bound: Bound,
    /// With the rights of the moment when the write came. Those of one that found the queue idle may be presumed.
    pub session: Session,
    pub underway: Underway,
}

#[derive(Default)]
pub(crate) struct Writes {
    state: Mutex<State>,
    has_room: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Vec<Write>,
    has_worker: bool,
    /// So many more are queued before one is tried in place.
    to_queue: usize,
}

impl Writes {
    /// Whether the connection's own thread may run the next write.
    pub(crate) fn may_run_in_place(&self) -> bool {
        let state = self.state.lock();
        state.to_queue == 0 && !state.has_worker
    }

    /// Whether a write that is added now will be the first of its group.
    pub(crate) fn is_idle(&self) -> bool {
        self.state.lock().waiting.is_empty()
    }

    /// Notes that the client has sent a request without waiting for the answer to a write.
    pub(crate) fn note_overlap(&self) {
        self.state.lock().to_queue = QUEUED_AFTER_OVERLAP;
    }

    /// The queue stands still while its client reads no replies, so nothing that keeps other clients waiting may join its end.
    pub(crate) fn wait_until_idle(&self) {
        self.has_room.wait_while(&mut self.state.lock(), |state| state.has_worker);
    }

    pub(crate) fn add(self: &Arc<Self>, write: Write, host: &Arc<Host>, outbox: &Arc<Outbox>) {
        let mut state = self.state.lock();
        self.has_room.wait_while(&mut state, |state| state.waiting.len() >= MAX_WAITING);
        state.waiting.push(write);
        state.to_queue = state.to_queue.saturating_sub(1);
        if std::mem::replace(&mut state.has_worker, true) {
            return;
        }
        drop(state);
        let (writes, outbox, own_host) = (self.clone(), outbox.clone(), host.clone());
        host.spawn(move || {
            while let Some(mut group) = writes.take() {
                outbox.close_on_panic(|| answer(&mut group, &own_host, &outbox));
            }
        });
    }

    fn take(&self) -> Option<Vec<Write>> {
        let mut state = self.state.lock();
        state.has_worker = !state.waiting.is_empty();
        self.has_room.notify_one();
        // A large write runs as its own request, so that the memory pool learns if it waits.
        let count = if state.waiting.first()?.underway.holds_others_out() {
            1
        } else {
            state.waiting.len()
        };
        Some(state.waiting.drain(..count).collect())
    }
}

impl Write {
    /// Replaces presumed rights with the present ones.
    fn admit_again(&mut self, host: &Host) -> Result<()> {
        let admitted = host.admit(Protocol::Cql, &self.session, self.session.identity())?;
        self.session = admitted.ok_or(Error::LoggedOut)?;
        Ok(())
    }

    fn run_alone(&mut self, host: &Host) -> Result<Outcome> {
        match self.bound.run(&self.session) {
            Err(Error::Statement(CqlError::Engine(EngineError::RightsOutdated))) => {
                self.admit_again(host).and_then(|()| self.bound.run(&self.session))
            }
            outcome => outcome,
        }
    }
}

fn answer(group: &mut [Write], host: &Host, outbox: &Outbox) {
    let hold = |write: &mut Write, outcome: Result<Outcome>| {
        let Write { stream, bound, session, underway } = write;
        let response = outcome.and_then(|outcome| bound.respond(outcome));
        underway.finish(session.identity(), response.is_ok(), bound.prepared.opening());
        outbox.hold(*stream, &response.unwrap_or_else(|error| response::error(&error)));
    };
    // Only a transaction of its own can confirm presumed rights.
    let may_share = group.len() > 1
        && (!group[0].session.scope().presumes_rights() || group[0].admit_again(host).is_ok());
    match may_share.then(|| run_together(group)) {
        Some(Ok(outcomes)) => {
            group.iter_mut().zip(outcomes).for_each(|(write, it)| hold(write, it))
        }
        Some(Err(error @ EngineError::CommitUnknown { .. })) => {
            let failure = || Err(CqlError::Engine(error.clone()).into());
            group.iter_mut().for_each(|write| hold(write, failure()));
        }
        // Nothing was committed, and the cause, such as a limit on size, may not apply to each alone.
        _ => {
            for write in group {
                let outcome = write.run_alone(host);
                hold(write, outcome);
            }
        }
    }
    outbox.flush();
}

fn run_together(group: &[Write]) -> trefoil_engine::Result<Vec<Result<Outcome>>> {
    // The last to come, since the snapshot must be no older than any of them.
    group[group.len() - 1].session.scope().write(|tx| {
        let run = |write: &Write| match write.bound.run(&write.session.within(tx.scope())) {
            Err(Error::Statement(CqlError::Engine(error))) => Err(error),
            outcome => Ok(outcome),
        };
        group.iter().map(run).collect()
    })
}
