//! The two handles: one that changes things, and one that sees them as of a moment.

use std::time::Duration;

use trefoil_engine::{Request, Scope, Transaction};

use crate::{Error, Result, fold};

/// How long a task may run, and by default a query.
pub const QUERY_TIME_LIMIT: Duration = Duration::from_secs(60);

/// The time series of a database, or of one transaction in it. Each call is atomic.
#[derive(Debug, Clone)]
pub struct Store {
    pub(crate) scope: Scope,
}

/// Everything as it was at one moment, with the writes of the open transaction if there is one.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub(crate) tx: Transaction,
}

impl Store {
    /// A store in `scope`, whose engine must have [`TimeSeries`](crate::TimeSeries) registered.
    pub fn new(scope: Scope) -> Self {
        Self { scope }
    }

    /// Where its calls run.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The request that it works for.
    pub fn request(&self) -> &Request {
        self.scope.request()
    }

    /// The same store for a request that ends `limit` from now, or sooner.
    #[must_use]
    pub fn within(&self, limit: Duration) -> Self {
        Self::new(self.scope.clone().with_request(self.request().within(limit)))
    }

    /// A consistent view to read from.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot { tx: self.scope.read()? })
    }

    /// Makes several calls one atomic statement. `work` may run more than once.
    pub fn atomically<T, E: From<trefoil_engine::Error>>(
        &self,
        mut work: impl FnMut(&Self) -> Result<T, E>,
    ) -> Result<T, E> {
        self.scope.write(|tx| work(&Self::new(tx.scope())))
    }

    /// Folds all that is staged now, instead of leaving it to the background job. Answers are the
    /// same either way. It does nothing inside a transaction, and leaves a bucket that another server is folding.
    /// If a bucket fails, the others are folded first.
    pub fn fold(&self) -> Result<()> {
        self.drain()?.map_or(Ok(()), Err)
    }

    fn drain(&self) -> Result<Option<Error>> {
        match self.scope.transaction() {
            Some(_) => Ok(None),
            None => fold::drain(self.scope.engine()),
        }
    }

    /// Folds, and then joins small pages and chunks. A bucket that fails is
    /// logged, and does not keep the file from being compacted.
    pub(crate) fn pack(&self) -> Result<()> {
        self.drain()?;
        fold::pack(self.scope.engine())
    }

    /// Helps with folding for as long as it lags. A write on its own does this first. One inside a
    /// transaction cannot, so a bulk loader calls this, on the database, between its batches.
    pub fn keep_up(&self) -> Result<()> {
        fold::keep_up(&self.scope)
    }

    /// Runs one statement, which reads and writes through the snapshot's transaction.
    pub fn statement<T>(&self, mut work: impl FnMut(&Snapshot) -> Result<T>) -> Result<T> {
        self.scope.write(|tx| work(&Snapshot { tx: tx.clone() }))
    }
}

impl Snapshot {
    /// The time of the snapshot, in nanoseconds. Retention is measured from it.
    pub fn now(&self) -> i64 {
        self.tx.now().nanos()
    }

    /// The transaction behind it, for reading another model as of the same moment.
    pub fn transaction(&self) -> &Transaction {
        &self.tx
    }

    /// The store that works in its transaction.
    pub fn store(&self) -> Store {
        Store::new(self.tx.scope())
    }
}
