//! Who goes first, among the transactions of this server and then among servers.
//!
//! Within a server, claims and turns work as they do on a file, and cost no round trip. A statement
//! that loses again although it had its turn has lost to another server, so its next turn is stored
//! where every commit sees it. A stored turn lapses, so a server that stops with one delays the others
//! only briefly; and it lasts twice as long after each loss, so a slow statement finishes too.
//!
//! A statement that runs alone also stores its territory, as prefixes of keys, and other servers' commits wait if they
//! change a key that has one. Such a row of `turns` has a key that no data can have:
//!
//! ```text
//!  ff | holder (20 bytes) | prefix
//! ```
//!
//! For an object the holder is zeros, so two servers cannot both have it. The engine's own keys, some of which every
//! writer guards, have a row for each holder.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Store;
use super::limits::Limits;
use super::locks::{Locks, Mode};
use super::pool::column;
use crate::backend::claims::{self, Owner};
use crate::backend::{SharedKey, Turn};
use crate::request::Wait;
use crate::{Error, KeyRange, ObjectId, Result};

const LOSSES_BEFORE_STORING: u32 = 2;
const SHORTEST_TURN: Duration = Duration::from_millis(500);
const LONGEST_TURN: Duration = Duration::from_secs(60);
const MOST_STORED_KEYS: usize = 64;
const TERRITORY_MARK: u8 = 0xff;
const HOLDER_BYTES: usize = 20;
const FIRST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

pub(super) fn is_stored(turn: &Turn) -> bool {
    turn.losses >= LOSSES_BEFORE_STORING
}

/// A transaction's claims and turns. Dropping it gives them up.
pub(super) struct Place {
    pub(super) store: Arc<Store>,
    pub(super) owner: Owner,
    pub(super) deadline: Option<Instant>,
    pub(super) holds_claims: AtomicBool,
    pub(super) runs_alone: bool,
    has_stored_turn: AtomicBool,
}

impl Place {
    pub(super) fn take(
        store: &Arc<Store>,
        turn: Option<&Turn>,
        deadline: Option<Instant>,
    ) -> Result<Self> {
        let place = Self {
            store: Arc::clone(store),
            owner: Owner(store.next_owner.fetch_add(1, Relaxed)),
            deadline,
            holds_claims: AtomicBool::new(turn.is_some()),
            runs_alone: turn.is_some_and(|turn| turn.alone),
            has_stored_turn: AtomicBool::new(false),
        };
        let Some(turn) = turn else { return Ok(place) };
        let mut referee = store.referee.lock();
        claims::wait_for_turn(&mut referee, place.owner, turn, deadline)?;
        if turn.alone {
            let wait = Wait::new(turn.request.as_ref(), deadline);
            super::commits::wait_for_those_under_way(&mut referee, wait, |commit| {
                commit.enters(&turn.territory)
            })?;
        }
        drop(referee);
        if is_stored(turn) {
            place.has_stored_turn.store(true, Relaxed);
            let wait = Wait::new(turn.request.as_ref(), deadline);
            poll(wait, || Ok(place.store_turn(turn)?.then_some(())))?;
        }
        Ok(place)
    }

    fn store_turn(&self, turn: &Turn) -> Result<bool> {
        const TAKE: &str = "SELECT take_turn($1, $2, $3, $4, $5, $6)";
        let mut keys: Vec<_> =
            turn.keys.iter().take(MOST_STORED_KEYS).map(|key| key.to_vec()).collect();
        if turn.alone {
            keys.extend(self.territory_rows(&turn.territory));
        }
        let mut locks = Locks::default();
        keys.iter().for_each(|key| locks.key(key, Mode::Exclusive));
        if turn.alone {
            locks.everything();
        }
        let (numbers, are_shared) = locks.numbers(self.store.locks);
        let doubling = 2_u32.saturating_pow(turn.losses - LOSSES_BEFORE_STORING);
        let lasts = SHORTEST_TURN.saturating_mul(doubling).min(LONGEST_TURN).as_micros() as i64;
        let ticket = self.owner.0.cast_signed();
        self.store.call_within(
            Limits::new(turn.request.as_ref(), self.deadline),
            |store| async move {
                let me = &store.instance[..];
                let rows = store
                    .pool
                    .query(TAKE, &[&me, &ticket, &keys, &lasts, &numbers, &are_shared])
                    .await?;
                column(rows.first(), 0)
            },
        )
    }

    fn territory_rows(&self, territory: &BTreeSet<KeyRange>) -> BTreeSet<Vec<u8>> {
        let system = KeyRange::object(ObjectId::SYSTEM);
        let (own_keys, objects): (Vec<_>, Vec<_>) =
            territory.iter().partition(|range| range.end() <= system.end());
        let holder = [&self.store.instance[..], &self.owner.0.to_be_bytes()].concat();
        let row =
            |holder: &[u8], range| [&[TERRITORY_MARK], holder, covering_prefix(range)].concat();
        let own_keys = own_keys.into_iter().take(MOST_STORED_KEYS).map(|range| row(&holder, range));
        own_keys.chain(objects.into_iter().map(|range| row(&[0; HOLDER_BYTES], range))).collect()
    }

    pub(super) fn claim(&self, key: &SharedKey, is_outdated: bool) -> Result<()> {
        let mut referee = self.store.referee.lock();
        if is_outdated || !referee.claims.allows(self.owner, key) {
            referee.conflicts += 1;
            return Err(Error::Conflict);
        }
        self.holds_claims.store(true, Relaxed);
        referee.claims.take(self.owner, key, self.deadline);
        Ok(())
    }

    pub(super) fn release(&self) {
        if self.holds_claims.swap(false, Relaxed) {
            self.store.referee.lock().claims.release(self.owner);
        }
        if self.has_stored_turn.swap(false, Relaxed) {
            let (store, ticket) = (Arc::clone(&self.store), self.owner.0.cast_signed());
            self.store.runtime.spawn(async move {
                // If this fails, the turn lapses.
                let _ = store
                    .pool
                    .query_once("SELECT end_turn($1, $2)", &[&&store.instance[..], &ticket])
                    .await;
            });
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.release();
    }
}

/// A prefix that every key in `range` has.
fn covering_prefix(range: &KeyRange) -> &[u8] {
    let start = range.start();
    let mut longest_first = (0..=start.len()).rev().map(|length| &start[..length]);
    longest_first.find(|prefix| range.end() <= KeyRange::prefix(prefix).end()).unwrap_or_default()
}

/// Waits for another server, which has no way to call this one.
pub(super) fn poll<T>(
    mut wait: Wait<'_>,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let mut pause = FIRST_PAUSE;
    loop {
        if let Some(outcome) = attempt()? {
            return Ok(outcome);
        }
        std::thread::sleep(wait.next_pause(pause)?);
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
