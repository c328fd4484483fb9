//! Stores the time in the database, so that a restart with a wrong clock is seen as a jump too.
//!
//! It is stored on closing, and once a minute while transactions run. An idle database writes nothing.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Timestamp;
use super::forward::Memory;
use crate::{Durability, Engine, Error, Family, Job, Key, Next, ObjectId, Result};

const JOB: &str = "clock";
const SAVE_EVERY: Duration = Duration::from_secs(60);
/// Closing does not wait long behind another writer for this.
const SAVE_TIME_LIMIT: Duration = Duration::from_secs(1);

fn key() -> Key {
    Key::new(ObjectId::SYSTEM, Family::STATE).with("time")
}

pub(crate) fn restore(engine: &Engine, trust_clock: bool) -> Result<()> {
    let clock = &engine.core.clock;
    if !clock.is_fallible() {
        return Ok(());
    }
    let stored = engine.scope().read()?.get(&key())?;
    if let Some(stored) = stored.as_ref().filter(|_| !trust_clock) {
        let time = |bytes: &[u8; 8]| Timestamp::from_micros(i64::from_le_bytes(*bytes));
        let (times, _) = stored.as_chunks();
        let believed = times.first().map(time).ok_or_else(|| Error::damaged("the stored time"))?;
        clock.recall(Memory { believed, leap: times.get(1).map(time) });
    }
    // A file that cannot be written now, such as on a full disk, can still be read.
    let _ = save(engine);
    Ok(())
}

pub(crate) fn note_use(engine: &Engine, now: Timestamp) {
    let next_save = &engine.core.clock.next_save;
    let due = next_save.load(Ordering::Relaxed);
    // The second test is for time that has come back from a leap.
    if due != i64::MAX && (due <= now.micros() || due > now.plus(2 * SAVE_EVERY).micros()) {
        next_save.store(now.plus(SAVE_EVERY).micros(), Ordering::Relaxed);
        engine.wake(JOB, Timestamp::MIN);
    }
}

pub(crate) fn save(engine: &Engine) -> Result<()> {
    let clock = &engine.core.clock;
    if !clock.is_fallible() {
        return Ok(());
    }
    clock.next_save.store(engine.now().plus(SAVE_EVERY).micros(), Ordering::Relaxed);
    let Memory { believed, leap } = clock.memory();
    let stored: Vec<u8> = std::iter::once(believed)
        .chain(leap)
        .flat_map(|time| time.micros().to_le_bytes())
        .collect();
    let scope = engine.scope().with_options(|options| {
        options.durability(Durability::Relaxed).time_limit(SAVE_TIME_LIMIT)
    });
    scope.write(|tx| {
        tx.makes_room();
        tx.put(&key(), stored.clone())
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
