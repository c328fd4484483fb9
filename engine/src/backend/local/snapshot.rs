//! One transaction's view of the layers, and the validation of its commit.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;

use super::ahead::Ahead;
use super::gaps::{self, Begun, Gap};
use super::layers::View;
use super::{Accepted, Referee, Shared};
use crate::backend::claims::{self, Owner};
use crate::backend::{Change, Commit, Entries, SharedKey, Snapshot};
use crate::{Direction, Durability, Error, KeyRange, Request, Result, queue};

pub(super) struct LocalSnapshot {
    pub(super) view: Arc<View>,
    pub(super) ahead: Ahead,
    pub(super) shared: Arc<Shared>,
    /// Drawn when it first writes, so that readers share no counter.
    pub(super) owner: OnceLock<Owner>,
    pub(super) deadline: Option<Instant>,
    pub(super) holds_claims: AtomicBool,
}

impl LocalSnapshot {
    fn owner(&self) -> Owner {
        *self.owner.get_or_init(|| self.shared.new_owner())
    }

    fn sequence(&self) -> u64 {
        self.ahead.last_sequence().unwrap_or(self.view.sequence())
    }

    fn scan_published(&self, range: &KeyRange, direction: Direction) -> Result<Box<dyn Entries>> {
        let (shared, snapshot) = (&self.shared, self.view.sequence());
        let beyond_gap = shared.gaps.skip(range, direction, snapshot);
        let range = beyond_gap.as_ref().unwrap_or(range);
        let mut entries = self.view.scan(range, direction)?;
        let first_step = entries.advance();
        if let Ok(has_entry) = first_step
            && entries.deletions_passed() >= gaps::FEWEST_DELETIONS
        {
            let gap = Gap::before(has_entry.then(|| entries.entry().0), range, direction, snapshot);
            let referee = shared.referee.lock();
            if !referee.history.range_changed_since(&gap.range, snapshot) {
                shared.gaps.add(gap);
            }
        }
        Ok(Box::new(Begun { entries, first_step: Some(first_step) }))
    }

    fn is_free_to_write(&self, referee: &mut Referee, key: &SharedKey) -> bool {
        !referee.history.changed_since(key, self.sequence())
            && referee.claims.allows(self.owner(), key)
    }

    fn is_valid(&self, referee: &mut Referee, commit: &Commit) -> bool {
        let since = self.sequence();
        commit.contested_keys().all(|key| self.is_free_to_write(referee, key))
            && !commit.guarded_keys.iter().any(|key| referee.history.changed_since(key, since))
            && !commit
                .guarded_ranges
                .iter()
                .any(|range| referee.history.range_changed_since(range, since))
    }
}

impl Snapshot for LocalSnapshot {
    fn get(&self, key: &[u8], _: Option<&Request>) -> Result<Option<Bytes>> {
        self.ahead.get(key).map_or_else(|| self.view.get(key), Ok)
    }

    fn scan(
        &self,
        range: &KeyRange,
        direction: Direction,
        _: Option<&Request>,
    ) -> Result<Box<dyn Entries>> {
        if let Some(sequence) = self.ahead.last_addition_in(range) {
            self.shared.layers.wait_until_published(sequence);
        }
        self.ahead.over(self.scan_published(range, direction)?, range, direction)
    }

    fn split_points(&self, range: &KeyRange) -> Result<Vec<Vec<u8>>> {
        self.view.split_points(range)
    }

    fn catalog_version(&self) -> Option<u64> {
        (!self.ahead.changes_catalog()).then(|| self.view.catalog_version())
    }

    fn claim(&self, key: &SharedKey) -> Result<()> {
        self.shared.check_not_poisoned()?;
        let mut referee = self.shared.referee.lock();
        if !self.is_free_to_write(&mut referee, key) {
            referee.conflicts += 1;
            return Err(Error::Conflict);
        }
        self.holds_claims.store(true, Ordering::Relaxed);
        referee.claims.take(self.owner(), key, self.deadline);
        Ok(())
    }

    fn commit(&self, commit: Commit) -> Result<()> {
        let shared = &self.shared;
        shared.check_not_poisoned()?;
        let bytes =
            commit.changes.iter().map(|(key, change)| key.len() + change.value_bytes()).sum();
        if commit.adds_data {
            shared.journal.check_room(bytes)?;
        }
        shared.journal.admit(bytes)?;
        let oldest_snapshot = shared.layers.oldest_snapshot();

        let mut referee = shared.referee.lock();
        claims::wait_while_another_is_alone(&mut referee, self.owner(), &commit, self.deadline)?;
        if referee.closed {
            return Err(Error::Closed);
        }
        referee.history.forget_through(oldest_snapshot);
        if !self.is_valid(&mut referee, &commit) {
            referee.conflicts += 1;
            return Err(Error::Conflict);
        }
        let sequence = commit.sequence.unwrap_or(referee.last_sequence + 1);
        // A commit that failed has used up its number, and under another a standby would lose its place.
        if sequence <= referee.last_sequence {
            let cause = std::io::Error::other("a commit of this standby has failed");
            return Err(Error::ReadOnly { cause: Arc::new(Error::front_end(cause)) });
        }
        let changes = give_positions(commit.changes, sequence)?;
        referee.last_sequence = sequence;
        referee.commits += 1;
        referee.history.record(sequence, changes.iter().map(|(key, _)| key));
        shared.gaps.cut_short(&changes);
        // Joining under the referee's lock keeps the queue in sequence order.
        let synced = commit.durability == Durability::Synced;
        let read_ahead_of = self.ahead.last_sequence().map(|_| self.view.sequence());
        let place = shared.queue.join(Accepted { sequence, changes, synced, read_ahead_of });
        // The history now protects the keys, so the next in line can wake while this commit is synced.
        if self.holds_claims.swap(false, Ordering::Relaxed) {
            referee.claims.release(self.owner());
        }
        drop(referee);

        shared.queue.finish(place, |group| shared.complete(group))
    }

    fn reads_ahead(&self) -> bool {
        self.ahead.last_sequence().is_some()
    }

    fn confirm(&self) -> Result<()> {
        let Some(last_read) = self.ahead.last_sequence() else { return Ok(()) };
        self.release();
        self.shared.layers.wait_until_published(last_read);
        self.shared.check_none_failed_after(self.view.sequence())
    }

    fn release(&self) {
        if self.holds_claims.swap(false, Ordering::Relaxed) {
            self.shared.referee.lock().claims.release(self.owner());
        }
    }
}

impl Drop for LocalSnapshot {
    fn drop(&mut self) {
        self.release();
    }
}

fn give_positions(
    mut changes: Vec<(SharedKey, Change)>,
    sequence: u64,
) -> Result<Vec<(SharedKey, Change)>> {
    for (key, change) in &mut changes {
        if let Change::Append(_) = change {
            *key = SharedKey::from(&*queue::committed_key(key, sequence)?);
        }
    }
    Ok(changes)
}
