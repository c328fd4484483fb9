//! Gives a job's work on one object to one server at a time, so that several can share the job.
//!
//! ```text
//! #0 state ("assignment", job, object id)  ->  the server's instance, and when it last said so
//! ```
//!
//! Each commit of the work guards that key. So once another server has taken over from one that fell silent, whatever
//! the first still sends is refused. A database that is not shared stores no such key.

use std::time::Duration;

use crate::{Engine, Error, Family, Instance, Key, ObjectId, Result, Timestamp, Transaction};

/// A server that is alive may have failed to give an assignment up.
const LAPSES_AFTER: Duration = Duration::from_secs(90);
const RENEW_AFTER: Duration = Duration::from_secs(10);

/// One job's work on one object. The threads of one server must take turns at it by other means.
#[derive(Debug, Clone, Copy)]
pub struct Assignment {
    job: &'static str,
    object: ObjectId,
}

impl Assignment {
    /// Names the work.
    pub fn new(job: &'static str, object: ObjectId) -> Self {
        Self { job, object }
    }

    /// Runs `work`, or fails with [`Error::LeaseLost`] if another server is at it. Every transaction of `work` that
    /// writes must call [`Self::check`].
    pub fn run<T, E: From<Error>>(
        self,
        engine: &Engine,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        if !engine.is_shared() {
            return work();
        }
        engine.scope().write(|tx| self.take(tx))?;
        let outcome = work();
        let released = engine.scope().write(|tx| match self.holder(tx)? {
            Some((holder, _)) if holder == engine.instance() => tx.delete(&self.key()),
            _ => Ok(()),
        });
        outcome.and_then(|done| Ok(released.map(|()| done)?))
    }

    /// Fails with [`Error::LeaseLost`] if the work has passed to another server. If it does so later, `tx` conflicts.
    pub fn check(self, tx: &Transaction) -> Result<()> {
        if !tx.engine().is_shared() {
            return Ok(());
        }
        tx.guard(&self.key());
        match self.holder(tx)?.filter(|(holder, _)| *holder == tx.engine().instance()) {
            Some((_, since)) if tx.now().since(since) > RENEW_AFTER => self.store(tx),
            Some(_) => Ok(()),
            None => Err(Error::LeaseLost),
        }
    }

    fn take(self, tx: &Transaction) -> Result<()> {
        if let Some((holder, since)) = self.holder(tx)?
            && holder != tx.engine().instance()
            && tx.now().since(since) < LAPSES_AFTER
            && tx.engine().core.backend.has_heard_from(holder)?
        {
            return Err(Error::LeaseLost);
        }
        self.store(tx)
    }

    fn key(self) -> Key {
        Key::new(ObjectId::SYSTEM, Family::STATE)
            .with("assignment")
            .with(self.job)
            .with(self.object.0)
    }

    fn store(self, tx: &Transaction) -> Result<()> {
        tx.put(
            &self.key(),
            [&tx.engine().instance()[..], &tx.now().micros().to_le_bytes()].concat(),
        )
    }

    fn holder(self, tx: &Transaction) -> Result<Option<(Instance, Timestamp)>> {
        let decode = |stored: &[u8]| {
            let (holder, since) = stored.split_first_chunk()?;
            Some((*holder, Timestamp::from_micros(i64::from_le_bytes(since.try_into().ok()?))))
        };
        let Some(stored) = tx.get(&self.key())? else { return Ok(None) };
        decode(&stored).map(Some).ok_or_else(|| Error::damaged("the assignment of a job"))
    }
}
