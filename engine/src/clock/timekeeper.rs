//! Stores the time in the database, so that a restart with a wrong clock is seen as a leap too.
//!
//! It is stored on closing, after a leap, and once a minute while transactions run. An idle database writes nothing.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Timestamp;
use super::guard::Memory;
use crate::{Durability, Engine, Error, Family, Job, Key, Next, ObjectId, Result, Transaction};

const JOB: &str = "clock";
const SAVE_EVERY: Duration = Duration::from_secs(60);
/// Closing does not wait long behind another writer for this.
const SAVE_TIME_LIMIT: Duration = Duration::from_secs(1);

fn key() -> Key {
    Key::new(ObjectId::SYSTEM, Family::STATE).with("clock")
}

/// Where the first release stored the latest time that it believed, in eight bytes.
fn first_release_key() -> Key {
    Key::new(ObjectId::SYSTEM, Family::STATE).with("time")
}

fn stored(tx: &Transaction) -> Result<Option<Memory>> {
    let damaged = || Error::damaged("the stored time");
    if let Some(stored) = tx.get(&key())? {
        return rmp_serde::from_slice(&stored).map(Some).map_err(|_| damaged());
    }
    let Some(stored) = tx.get(&first_release_key())? else { return Ok(None) };
    let believed = i64::from_le_bytes(*stored.first_chunk().ok_or_else(damaged)?);
    Ok(Some(Memory::unconfirmed(Timestamp::from_micros(believed))))
}

pub(crate) fn restore(engine: &Engine, trust_clock: bool) -> Result<()> {
    let clock = &engine.core.clock;
    if clock.memory().is_none() {
        return Ok(());
    }
    if let Some(memory) = stored(&engine.scope().read()?)? {
        clock.recall(memory, trust_clock);
    }
    // A file that cannot be written now, such as on a full disk, can still be read.
    let _ = save(engine);
    Ok(())
}

pub(crate) fn note_use(engine: &Engine, now: Timestamp) {
    let clock = &engine.core.clock;
    if clock.take_leap() {
        // Their alarms were set by another clock.
        engine.core.scheduler.wake_all();
    } else if clock.next_save.load(Ordering::Relaxed) <= now.micros() {
        clock.next_save.store(now.plus(SAVE_EVERY).micros(), Ordering::Relaxed);
        engine.wake(JOB, Timestamp::MIN);
    }
}

pub(crate) fn save(engine: &Engine) -> Result<()> {
    let clock = &engine.core.clock;
    if clock.memory().is_none() {
        return Ok(());
    }
    clock.next_save.store(engine.now().plus(SAVE_EVERY).micros(), Ordering::Relaxed);
    let scope = engine.scope().with_options(|options| {
        options.durability(Durability::Relaxed).time_limit(SAVE_TIME_LIMIT)
    });
    scope.write(|tx| {
        tx.makes_room();
        if let Some(setback) = stored(tx)?.and_then(|memory| memory.setback) {
            clock.include(setback);
        }
        tx.delete(&first_release_key())?;
        tx.put(&key(), rmp_serde::to_vec_named(&clock.memory()).map_err(Error::front_end)?)
    })
}

pub(crate) struct Timekeeper;

impl Job for Timekeeper {
    fn name(&self) -> &'static str {
        JOB
    }

    fn run(&mut self, engine: &Engine) -> Result<Next> {
        save(engine).map(|()| Next::WhenWoken)
    }
}
