//! Exactly-once writes. A driver that loses its connection sends the same write again, with the
//! same session and number, and perhaps to a server that has restarted meanwhile. So what a write
//! answered is stored in the write's own transaction, until the session's next write replaces it
//! or it expires.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trefoil_engine::{Key, Scope, Timestamp, Transaction, catalog, expiry};

use crate::{Doc, Result, Value, code, doc, ensure, layout};

const KEPT_FOR: Duration = Duration::from_secs(30 * 60);
const LOG_NAME: [&str; 1] = ["receipts"];
/// Stands in for a statement's position in the receipt of a whole transaction.
const COMMIT: i64 = -1;

#[derive(Clone, Serialize, Deserialize)]
struct Log {}

impl catalog::Definition for Log {
    const FRONT_END: &str = crate::front_end::NAME;
    const KIND: &str = "log";
    type Index = ();
}

/// Names one retryable write or one transaction.
#[derive(Clone, Debug)]
pub struct Receipt {
    /// The session's id.
    pub session: Vec<u8>,
    /// The `txnNumber`.
    pub number: i64,
}

impl Receipt {
    /// Makes the place where receipts are kept, so that no client's transaction has to.
    pub fn prepare(tx: &Transaction) -> Result<()> {
        Self { session: Vec::new(), number: 0 }.key(tx, COMMIT).map(drop)
    }

    /// Notes in a transaction, just before its commit, that it is this one.
    pub fn record_commit(&self, tx: &Transaction) -> Result<()> {
        crate::changes::label(tx, self);
        let key = self.key(tx, COMMIT)?;
        self.store(tx, &key, tx.get(&key)?.is_none(), Value::Missing)
    }

    /// Whether this transaction has committed. If not, it never will.
    pub fn is_committed(&self, scope: &Scope) -> Result<bool> {
        scope.write(|tx| {
            let key = self.key(tx, COMMIT)?;
            let stored = tx.get(&key)?.map(layout::document);
            make_final(tx, &key)?;
            Ok(stored.is_some_and(|it| it.get("number") == self.number.into()))
        })
    }

    /// Runs the statements from position `first` on, unless they have run before. `store` and `load` turn an
    /// outcome into the value that is kept of it, and back.
    pub fn once<T>(
        &self,
        tx: &Transaction,
        first: usize,
        store: fn(&T) -> Value,
        load: fn(&Value) -> T,
        run: impl FnOnce() -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let key = self.key(tx, first as i64)?;
        let earlier = tx.get(&key)?.map(layout::document);
        let number = earlier.as_ref().and_then(|earlier| earlier.get("number").as_integer());
        ensure!(
            number <= Some(self.number),
            code::TRANSACTION_TOO_OLD,
            "the session has gone on to a later txnNumber"
        );
        if let Some(earlier) = earlier.as_ref().filter(|_| number == Some(self.number)) {
            make_final(tx, &key)?;
            return Ok(earlier.get("outcomes").as_list().iter().map(load).collect());
        }
        let outcomes = run()?;
        // What wrote nothing can safely run again, and should not pay for a commit.
        if tx.size_bytes() > 0 {
            self.store(tx, &key, earlier.is_none(), outcomes.iter().map(store).collect())?;
        }
        Ok(outcomes)
    }

    fn key(&self, tx: &Transaction, statement: i64) -> Result<Key> {
        // The log is in no database. A caller reaches only the receipts of its own sessions.
        let tx = &tx.clone().for_caller(None);
        let log = catalog::get::<Log>(tx, &LOG_NAME)?
            .map_or_else(|| catalog::create(tx, &LOG_NAME, Log {}), Ok)?;
        Ok(layout::receipt(log.id, &self.session, statement))
    }

    fn store(&self, tx: &Transaction, key: &Key, is_new: bool, outcomes: Value) -> Result<()> {
        let deadline = tx.now().plus(KEPT_FOR);
        if is_new {
            expiry::schedule(tx, deadline, key)?;
        }
        Ok(tx.put(
            key,
            doc! { "number": self.number, "until": deadline.millis(), "outcomes": outcomes }
                .to_vec(),
        )?)
    }
}

/// On a shared store, what was read of a receipt is final only once a lock on it has committed. A first
/// try that is still on its way conflicts with the lock. One that a restarted primary shows, and its
/// standby lacks, reaches the standby before the lock does.
fn make_final(tx: &Transaction, key: &Key) -> Result<()> {
    if tx.engine().is_shared() {
        tx.lock(key)?;
    }
    Ok(())
}

pub(crate) fn expire(
    tx: &Transaction,
    key: &[u8],
    receipt: &Doc,
) -> trefoil_engine::Result<Option<Timestamp>> {
    let deadline = Timestamp::from_millis(receipt.get("until").as_integer().unwrap_or(0));
    if deadline > tx.now() { Ok(Some(deadline)) } else { tx.delete(key).map(|()| None) }
}
