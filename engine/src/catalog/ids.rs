//! Gives out object ids.
//!
//! Ids are leased in blocks, in a transaction of their own. Two transactions that create different
//! objects then share no counter and do not conflict, and an id that was rolled back is not given again.

use std::ops::Range;

use parking_lot::Mutex;

use crate::{Durability, Engine, Error, Family, Key, ObjectId, Result};

/// Small, because what is left of a block is lost on closing, and small ids make short keys.
const BLOCK: u64 = 8;

#[derive(Default)]
pub(super) struct IdLease(Mutex<Range<u64>>);

impl IdLease {
    pub(super) fn next(&self, engine: &Engine) -> Result<ObjectId> {
        if let Some(id) = self.0.lock().next() {
            return Ok(ObjectId(id));
        }
        // The lock is not held here: the lease may wait for a transaction that wants an id too.
        let first = lease_block(engine)?;
        *self.0.lock() = first + 1..first + BLOCK;
        Ok(ObjectId(first))
    }
}

pub(super) fn counter() -> Key {
    Key::new(ObjectId::SYSTEM, Family::STATE).with("next id")
}

fn lease_block(engine: &Engine) -> Result<u64> {
    let counter = counter();
    // The log keeps order, so a commit that uses an id cannot survive a crash without its lease.
    engine.scope().with_durability(Durability::Relaxed).write(|tx| {
        let first = match tx.get(&counter)? {
            Some(stored) => u64::from_le_bytes(
                (*stored).try_into().map_err(|_| Error::damaged("the id counter"))?,
            ),
            None => ObjectId::SYSTEM.0 + 1,
        };
        // Emptying a table takes a new id.
        tx.makes_room();
        tx.put(&counter, (first + BLOCK).to_le_bytes().to_vec())?;
        Ok(first)
    })
}
