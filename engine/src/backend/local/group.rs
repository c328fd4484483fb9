//! Group commit: one sync serves everyone who was waiting for it.
//!
//! The first committer to arrive *leads*: it takes the whole queue and completes it. Those who arrive
//! meanwhile sleep, and the first of them leads the next group. A lone writer always leads, so it
//! never waits for another thread.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::Result;
use crate::backend::{Change, SharedKey};

/// A group that needs no sync takes less time than waking its first member to lead it, and others would
/// queue meanwhile. So the last leader stays on for a few.
const MOST_GROUPS_FOR_OTHERS: usize = 4;

/// A commit that has passed validation.
pub(crate) struct Accepted {
    pub(crate) sequence: u64,
    /// In key order.
    pub(crate) changes: Vec<(SharedKey, Change)>,
    pub(crate) synced: bool,
    /// If it read ahead, it rests on the commits after this one.
    pub(super) read_ahead_of: Option<u64>,
}

#[cfg(test)]
impl Accepted {
    pub(crate) fn for_test(sequence: u64, changes: Vec<(SharedKey, Change)>) -> Self {
        Self { sequence, changes, synced: false, read_ahead_of: None }
    }
}

#[derive(Default)]
pub(super) struct CommitQueue(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    commits: Vec<Arc<Accepted>>,
    /// The leader's group.
    under_way: Arc<[Arc<Accepted>]>,
    followers: Vec<Arc<Mailbox>>,
    has_leader: bool,
}

pub(super) enum Place {
    Leader,
    Follower(Arc<Mailbox>),
}

enum Message {
    Lead,
    Done(Result<()>),
}

#[derive(Default)]
pub(super) struct Mailbox {
    message: Mutex<Option<Message>>,
    arrived: Condvar,
}

impl Mailbox {
    fn send(&self, message: Message) {
        *self.message.lock() = Some(message);
        self.arrived.notify_one();
    }

    fn receive(&self) -> Message {
        let mut slot = self.message.lock();
        loop {
            match slot.take() {
                Some(message) => return message,
                None => self.arrived.wait(&mut slot),
            }
        }
    }
}

impl CommitQueue {
    /// Never blocks. The caller must go on to `finish`.
    pub(super) fn join(&self, commit: Accepted) -> Place {
        let mut waiting = self.0.lock();
        waiting.commits.push(Arc::new(commit));
        if !std::mem::replace(&mut waiting.has_leader, true) {
            return Place::Leader;
        }
        let mailbox = Arc::<Mailbox>::default();
        waiting.followers.push(Arc::clone(&mailbox));
        Place::Follower(mailbox)
    }

    /// Every commit that is not published, and perhaps some that just were, oldest first.
    pub(super) fn unfinished(&self) -> Vec<Arc<Accepted>> {
        let waiting = self.0.lock();
        [&waiting.under_way[..], &waiting.commits].concat()
    }

    /// Returns once the caller's group is complete, calling `complete` if the caller has to lead.
    pub(super) fn finish(
        &self,
        place: Place,
        complete: impl Fn(&[Arc<Accepted>]) -> Result<()>,
    ) -> Result<()> {
        if let Place::Follower(mailbox) = place
            && let Message::Done(outcome) = mailbox.receive()
        {
            return outcome;
        }
        let mut waiting = self.0.lock();
        let outcome = Self::lead(&mut waiting, &complete);
        for _ in 0..MOST_GROUPS_FOR_OTHERS {
            if waiting.commits.is_empty() || waiting.commits.iter().any(|commit| commit.synced) {
                break;
            }
            // Their outcome has gone to their mailboxes.
            let _ = Self::lead(&mut waiting, &complete);
        }
        waiting.has_leader = !waiting.followers.is_empty();
        if waiting.has_leader {
            waiting.followers.remove(0).send(Message::Lead);
        }
        outcome
    }

    /// Completes all that are waiting, as one group.
    fn lead(
        waiting: &mut MutexGuard<'_, Waiting>,
        complete: impl Fn(&[Arc<Accepted>]) -> Result<()>,
    ) -> Result<()> {
        waiting.under_way = waiting.commits.drain(..).collect();
        let (commits, followers) =
            (Arc::clone(&waiting.under_way), std::mem::take(&mut waiting.followers));
        let outcome = MutexGuard::unlocked(waiting, || {
            let outcome = complete(&commits);
            // Followers first: they come back with their next commits in time to fill the next group.
            followers.iter().for_each(|follower| follower.send(Message::Done(outcome.clone())));
            outcome
        });
        waiting.under_way = Arc::default();
        outcome
    }
}
