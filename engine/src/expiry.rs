//! One schedule of deadlines for every model.
//!
//! Readers hide expired data themselves, by [`Transaction::now`], so no answer depends on how far the
//! sweeper has got. It only reclaims space, by the [confirmed time](Transaction::confirmed_time).
//!
//! The schedule is a range of keys, `deadline -> record key`, so it commits with the records and
//! outlives a restart. An entry is a hint: when it is due, the record's
//! [`FrontEnd::expire`](crate::FrontEnd::expire) looks at the record and decides.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::courtesy::Courtesy;
use crate::{
    Direction, Durability, Engine, Error, Family, Job, Key, KeyRange, Next, ObjectId, Result,
    Timestamp, Transaction, TransactionOptions, catalog, key,
};

const JOB: &str = "expiry";
/// Other commits wait while a batch is applied, so batches are small.
const BATCH_ENTRIES: usize = 128;
const BATCH_BYTES: usize = 2 << 20;
/// Deadlines that follow closely on each other are swept together.
const SHORTEST_REST: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(60);

pub(crate) fn schedule_prefix() -> Key {
    Key::new(ObjectId::SYSTEM, Family::EXPIRY)
}

pub(crate) fn entry_key(deadline: Timestamp, key: &[u8]) -> Key {
    schedule_prefix().with(deadline.micros()).pointing_to(key)
}

/// Has the front end that owns `key` asked to expire it at `deadline`.
pub fn schedule(tx: &Transaction, deadline: Timestamp, key: &[u8]) -> Result<()> {
    tx.wake_on_commit(JOB, deadline.max(tx.now().plus(SHORTEST_REST)));
    tx.put(&entry_key(deadline, key), Vec::new())
}

/// Has it asked as soon as may be, for work that waits on no deadline.
pub fn schedule_now(tx: &Transaction, key: &[u8]) -> Result<()> {
    schedule(tx, tx.confirmed_time(), key)
}

/// Withdraws what [`schedule`] asked for. Leaving a stale entry is safe, and only costs its space.
pub fn cancel(tx: &Transaction, deadline: Timestamp, key: &[u8]) -> Result<()> {
    tx.delete(&entry_key(deadline, key))
}

pub(crate) enum Outcome {
    /// When to ask again, if ever.
    Asked(Option<Timestamp>),
    FrontEndAbsent,
}

/// Asks the owner of `key` to reclaim what has expired there.
pub(crate) fn expire(tx: &Transaction, key: &[u8]) -> Result<Outcome> {
    let Some(owner) = catalog::front_end_of(tx, key::decode(key)?.object)? else {
        // The object was dropped, and its keys go with it.
        return Ok(Outcome::Asked(None));
    };
    match tx.engine().front_end_named(&owner) {
        Some(front_end) => front_end.expire(tx, key).map(Outcome::Asked),
        None => Ok(Outcome::FrontEndAbsent),
    }
}

/// Passes over the due entries in batches.
#[derive(Default, Clone)]
pub(crate) struct Sweeper {
    /// The last entry of the pass so far. Entries that must stay are behind it, and hold up nothing.
    resume_after: Option<Vec<u8>>,
    /// Whether a front end has asked in this pass to be called again at once.
    pass_again: bool,
    /// The record of each object that last failed, until that record is reclaimed.
    failing: BTreeMap<ObjectId, Vec<u8>>,
    courtesy: Courtesy,
}

impl Job for Sweeper {
    fn name(&self) -> &'static str {
        JOB
    }

    fn run(&mut self, engine: &Engine) -> Result<Next> {
        // Losing a sweep in a crash loses nothing: it is done again.
        let scope = engine.scope().with_options(|options| TransactionOptions {
            at_confirmed_time: true,
            ..options.durability(Durability::Relaxed)
        });
        let next;
        (*self, next) = scope.write(|tx| {
            tx.makes_room();
            let mut attempt = self.clone();
            attempt.sweep_batch(tx).map(|next| (attempt, next))
        })?;
        self.courtesy.give_way();
        Ok(next.by_the_clock(engine))
    }
}

impl Sweeper {
    fn sweep_batch(&mut self, tx: &Transaction) -> Result<Next> {
        let mut range = KeyRange::prefix(&schedule_prefix());
        if let Some(key) = &self.resume_after {
            range = range.after(key, Direction::Ascending);
        }
        let mut entries = tx.scan(&range, Direction::Ascending)?;
        for _ in 0..BATCH_ENTRIES {
            let Some((entry, _)) = entries.next()? else {
                return Ok(self.end_pass(Next::WhenWoken));
            };
            let mut parts = key::decode(entry)?.parts;
            let deadline = Timestamp::from_micros(parts.int()?);
            if deadline > tx.now() {
                return Ok(self.end_pass(Next::At(deadline.max(tx.now().plus(SHORTEST_REST)))));
            }
            if !self.sweep_entry(tx, entry, parts.target()?)? {
                break;
            }
            self.resume_after = Some(entry.to_vec());
            if tx.size_bytes() >= BATCH_BYTES {
                break;
            }
        }
        Ok(Next::Now)
    }

    /// Returns false if the entry must wait for the next batch.
    fn sweep_entry(&mut self, tx: &Transaction, entry: &[u8], key: &[u8]) -> Result<bool> {
        let (savepoint, is_first) = (tx.savepoint(), tx.size_bytes() == 0);
        // Deleted first, since the front end may schedule the same entry again.
        tx.delete(entry)?;
        let object = key::decode(key).map_or(ObjectId::SYSTEM, |key| key.object);
        let ask_again = match Error::catch_panic(JOB, || expire(tx, key)) {
            Ok(Outcome::Asked(ask_again)) => {
                if self.failing.get(&object).is_some_and(|failed| failed == key) {
                    self.failing.remove(&object);
                    tx.engine().report_job(JOB, object, None);
                }
                ask_again
            }
            Ok(Outcome::FrontEndAbsent) => {
                tx.rollback_to(savepoint);
                None
            }
            Err(error @ (Error::Closed | Error::Io { .. })) => return Err(error),
            // A large record may need a transaction to itself.
            Err(_) if !is_first => {
                tx.rollback_to(savepoint);
                return Ok(false);
            }
            // One bad record must not stop the others from being reclaimed.
            Err(error) => {
                let failure = format!("cannot reclaim {}: {error}", key::describe(key));
                tx.engine().report_job(JOB, object, Some(failure));
                self.failing.insert(object, key.to_vec());
                tx.rollback_to(savepoint);
                tx.delete(entry)?;
                Some(tx.now().plus(RETRY_AFTER))
            }
        };
        let Some(deadline) = ask_again else { return Ok(true) };
        self.pass_again |= deadline <= tx.now();
        schedule(tx, deadline, key).map(|()| true)
    }

    fn end_pass(&mut self, next: Next) -> Next {
        self.resume_after = None;
        if std::mem::take(&mut self.pass_again) { Next::Now } else { next }
    }
}
