//! Keys that one transaction has set aside, and the line of those waiting for them.
//!
//! Validation alone keeps data right; claims only decide who wins. They give retries their progress
//! (a loser queues for its keys, and then cannot lose on them again) and let an open transaction
//! fail a second writer early. So a claim can safely lapse, and nobody waits for ever.
//!
//! Waiters take all their keys at once and hold none meanwhile, so they cannot deadlock.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, MutexGuard};

use super::{Commit, SharedKey, Turn};
use crate::request::Wait;
use crate::{KeyRange, ObjectId, Result};

/// How long claims last when their transaction has no time limit.
const CLAIM_LIFETIME: Duration = Duration::from_secs(60);
/// How often a waiter looks for claims that have lapsed, and whether its request has ended.
const LAPSE_CHECK: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Owner(pub(super) u64);

struct Holding {
    keys: Vec<SharedKey>,
    lapses_at: Instant,
}

struct Waiter {
    owner: Owner,
    thread: ThreadId,
    turn: Turn,
    deadline: Option<Instant>,
    granted: Arc<Condvar>,
}

/// A statement that runs while others' commits to its territory wait.
struct Alone {
    owner: Owner,
    /// It may commit other transactions too, or leasing an object id would wait on itself.
    thread: ThreadId,
    territory: BTreeSet<KeyRange>,
}

impl Alone {
    /// The engine's own keys do not count, since every writer guards some of the same.
    fn shares_an_object_with(&self, territory: &BTreeSet<KeyRange>) -> bool {
        let system = KeyRange::object(ObjectId::SYSTEM);
        let mut objects = self.territory.iter().filter(|range| range.end() > system.end());
        objects
            .any(|own| territory.iter().any(|it| it.start() < own.end() && own.start() < it.end()))
    }
}

#[derive(Default)]
pub(super) struct Claims {
    owner_of: HashMap<SharedKey, Owner>,
    holdings: HashMap<Owner, Holding>,
    alone: Vec<Alone>,
    no_longer_alone: Arc<Condvar>,
    line: VecDeque<Waiter>,
}

impl Claims {
    /// Whether `owner` may write `key`.
    pub(super) fn allows(&mut self, owner: Owner, key: &[u8]) -> bool {
        let is_free =
            |claims: &Self| claims.owner_of.get(key).is_none_or(|&holder| holder == owner);
        is_free(self) || {
            self.release_lapsed();
            is_free(self)
        }
    }

    pub(super) fn take(&mut self, owner: Owner, key: &SharedKey, deadline: Option<Instant>) {
        if self.owner_of.insert(key.clone(), owner).is_none() {
            self.holding(owner, deadline).keys.push(key.clone());
        }
    }

    /// Hands the keys straight to the next in line, so that no newcomer slips in between.
    pub(super) fn release(&mut self, owner: Owner) {
        for key in self.holdings.remove(&owner).into_iter().flat_map(|holding| holding.keys) {
            self.owner_of.remove(&key);
        }
        if self.alone.extract_if(.., |alone| alone.owner == owner).count() > 0 {
            self.no_longer_alone.notify_all();
        }
        self.serve_line();
    }

    fn holding(&mut self, owner: Owner, deadline: Option<Instant>) -> &mut Holding {
        self.holdings.entry(owner).or_insert_with(|| Holding {
            keys: Vec::new(),
            lapses_at: deadline.unwrap_or_else(|| Instant::now() + CLAIM_LIFETIME),
        })
    }

    fn release_lapsed(&mut self) {
        let now = Instant::now();
        while let Some((&owner, _)) =
            self.holdings.iter().find(|(_, holding)| holding.lapses_at <= now)
        {
            self.release(owner);
        }
    }

    fn serve_line(&mut self) {
        for waiter in std::mem::take(&mut self.line) {
            let Turn { keys, alone, territory, .. } = &waiter.turn;
            let must_wait = (*alone
                && self.alone.iter().any(|it| it.shares_an_object_with(territory)))
                || keys.iter().any(|key| self.owner_of.contains_key(key))
                || self.line.iter().any(|earlier| {
                    keys.iter().any(|key| earlier.turn.keys.binary_search(key).is_ok())
                });
            if must_wait {
                self.line.push_back(waiter);
                continue;
            }
            self.holding(waiter.owner, waiter.deadline);
            keys.iter().for_each(|key| self.take(waiter.owner, key, waiter.deadline));
            if *alone {
                let Waiter { owner, thread, .. } = waiter;
                self.alone.push(Alone { owner, thread, territory: waiter.turn.territory });
            }
            waiter.granted.notify_one();
        }
    }
}

pub(super) fn wait_for_turn(
    referee: &mut MutexGuard<'_, impl AsMut<Claims>>,
    owner: Owner,
    turn: &Turn,
    deadline: Option<Instant>,
) -> Result<()> {
    let granted = Arc::new(Condvar::new());
    let thread = thread::current().id();
    referee.as_mut().line.push_back(Waiter {
        owner,
        thread,
        turn: turn.clone(),
        deadline,
        granted: granted.clone(),
    });
    referee.as_mut().serve_line();
    let is_in_line = |claims: &Claims| claims.line.iter().any(|waiter| waiter.owner == owner);
    let wait = Wait::new(turn.request.as_ref(), deadline);
    wait_while(referee, &granted, wait, is_in_line).inspect_err(|_| {
        referee.as_mut().line.retain(|waiter| waiter.owner != owner);
        // Its turn may have come at the last moment.
        referee.as_mut().release(owner);
    })
}

pub(super) fn wait_while_another_is_alone(
    referee: &mut MutexGuard<'_, impl AsMut<Claims>>,
    owner: Owner,
    commit: &Commit,
    deadline: Option<Instant>,
) -> Result<()> {
    if referee.as_mut().alone.is_empty() {
        return Ok(());
    }
    let signal = Arc::clone(&referee.as_mut().no_longer_alone);
    let this_thread = thread::current().id();
    wait_while(referee, &signal, Wait::new(commit.request.as_ref(), deadline), |claims| {
        // Two that run alone never wait for each other, so they cannot deadlock.
        claims.alone.iter().all(|it| it.owner != owner && it.thread != this_thread)
            && claims.alone.iter().any(|it| commit.enters(&it.territory))
    })
}

fn wait_while(
    referee: &mut MutexGuard<'_, impl AsMut<Claims>>,
    signal: &Condvar,
    mut wait: Wait<'_>,
    is_blocked: impl Fn(&Claims) -> bool,
) -> Result<()> {
    while is_blocked(referee.as_mut()) {
        let pause = MutexGuard::unlocked(referee, || wait.next_pause(LAPSE_CHECK))?;
        if is_blocked(referee.as_mut()) && signal.wait_for(referee, pause).timed_out() {
            referee.as_mut().release_lapsed();
        }
    }
    Ok(())
}
