//! The database, its transactions, and the calls that they share.

use std::fmt;
use std::ops::Deref;
use std::path::Path;

use trefoil_session::{IN_MEMORY, Session};

use crate::{Durability, Error, Options, Result, TransactionOptions};

/// Where calls run: on a [`Database`], each as its own transaction, or inside a [`Transaction`].
///
/// Both dereference to a `Scope`, so a function that takes `&Scope` works with either.
#[derive(Clone)]
pub struct Scope {
    pub(crate) session: Session,
}

impl Scope {
    /// Runs `work` so that all of its writes stay or none do.
    ///
    /// Inside a transaction this is a savepoint: a failure undoes only `work`, and the transaction goes
    /// on. On the database it is [`Database::transaction`].
    pub fn atomically<T, E: From<Error>>(
        &self,
        mut work: impl FnMut(&Scope) -> Result<T, E>,
    ) -> Result<T, E> {
        // The caller's error type need not know the engine's.
        struct Caller<E>(E);
        impl<E: From<Error>> From<trefoil_engine::Error> for Caller<E> {
            fn from(error: trefoil_engine::Error) -> Self {
                Self(Error::from(error).into())
            }
        }
        let outcome = self
            .session
            .atomically(|session| work(&Scope { session: session.clone() }).map_err(Caller));
        outcome.map_err(|Caller(error)| error)
    }

    /// For the Python package, whose values do not pass through serde. Not covered by any promise.
    #[doc(hidden)]
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// As [`Self::session`]: the same scope, working for `request`.
    #[doc(hidden)]
    #[must_use]
    pub fn with_request(&self, request: trefoil_engine::Request) -> Self {
        Self { session: self.session.with_request(request) }
    }

    fn with_options(&self, change: impl FnOnce(TransactionOptions) -> TransactionOptions) -> Self {
        let scope = self.session.scope().with_options(|it| change(TransactionOptions(it)).0);
        Self { session: self.session.within(scope) }
    }
}

/// An open database. Clones share it, across threads too, and it closes when the last is dropped.
#[derive(Debug, Clone)]
pub struct Database(Scope);

impl Database {
    /// As [`Scope::with_request`].
    #[doc(hidden)]
    #[must_use]
    pub fn with_request(&self, request: trefoil_engine::Request) -> Self {
        Self(self.0.with_request(request))
    }

    /// Opens the file at `path`, creating it if need be, and recovering from a crash if there was one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, Options::new())
    }

    /// Opens the file at `path` with `options`. The path `:memory:` gives a new database in memory.
    pub fn open_with(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        let engine = crate::open_engine(path.as_ref(), options.engine.clone(), &options.archives)
            .map_err(Error::of_archive)?;
        #[cfg(feature = "commands")]
        if !options.refuses_commands && !options.engine.is_read_only() {
            trefoil_commands::listen(path.as_ref(), &engine);
        }
        Ok(Self(Scope { session: Session::new(&engine) }))
    }

    /// Opens a new database in memory, which is gone when it closes.
    pub fn in_memory() -> Result<Self> {
        Self::open(IN_MEMORY)
    }

    /// Runs `work` as one transaction: it commits if `work` returns `Ok`, and rolls back otherwise.
    ///
    /// After a conflict `work` runs again, until it commits, so it should change nothing outside the database.
    /// Only the result of its last run counts: an earlier one may have seen a commit that then failed.
    pub fn transaction<T, E: From<Error>>(
        &self,
        work: impl FnMut(&Scope) -> Result<T, E>,
    ) -> Result<T, E> {
        self.0.atomically(work)
    }

    /// Like [`Database::transaction`], with a chosen isolation, durability or timeout.
    pub fn transaction_with<T, E: From<Error>>(
        &self,
        options: TransactionOptions,
        work: impl FnMut(&Scope) -> Result<T, E>,
    ) -> Result<T, E> {
        self.0.with_options(|_| options).atomically(work)
    }

    /// Begins a transaction that the caller commits, and runs again after a conflict.
    pub fn begin(&self, options: TransactionOptions) -> Result<Transaction> {
        let transaction = self.engine().begin(options.0)?;
        Ok(Transaction {
            scope: Scope { session: self.0.session.within(transaction.scope()) },
            transaction,
        })
    }

    /// A handle to the same database whose calls, and [`Database::transaction`], commit with `durability`.
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self(self.0.with_options(|options| options.durability(durability)))
    }

    /// Does the background work that is due, such as reclaiming expired data, and waits for it.
    /// No answer depends on this; tests and measurements of size use it.
    pub fn settle(&self) -> Result<()> {
        Ok(self.engine().settle()?)
    }

    /// Copies one moment of the database into a new file, while reads and writes go on. The copy is
    /// a closed database. An existing file is never overwritten.
    pub fn backup(&self, destination: impl AsRef<Path>) -> Result<()> {
        self.engine().backup(destination).map_err(Error::of_path)
    }

    /// Returns the file's unused space to the file system. It works in place, and can be interrupted
    /// without loss. Other threads go on, but wait for its last step, which moves pages. It fails with
    /// [`InUse`](crate::ErrorKind::InUse) if a transaction or cursor stays open for seconds.
    pub fn compact(&self) -> Result<()> {
        Ok(self.0.session.scope().compact()?)
    }

    /// Copies what is readable from the damaged file at `source`, which it does not change, into a new
    /// file, and mends that file's indexes.
    pub fn salvage(
        source: impl AsRef<Path>,
        destination: impl AsRef<Path>,
        options: Options,
    ) -> Result<crate::SalvageReport> {
        let options = trefoil_session::with_front_ends(options.engine);
        trefoil_engine::salvage::run(source.as_ref(), destination.as_ref(), options)
            .map_err(Error::of_path)
    }

    /// Verifies every checksum, index and catalog entry, on one snapshot, while writes go on.
    /// What is wrong is in the report: an error means that the check could not be made.
    pub fn check(&self) -> Result<crate::CheckReport> {
        Ok(trefoil_engine::check::verify(self.engine())?)
    }

    /// Closes the database for every clone, leaving one file, and reports what dropping could not. It first
    /// brings its archive up to date, and fails if it cannot, though the database has then closed whole.
    pub fn close(self) -> Result<()> {
        self.engine().close().map_err(|error| Error::of_archive(error.into()))
    }

    /// For the command line, which shows the keys beneath this API. Not covered by any promise.
    #[doc(hidden)]
    pub fn engine(&self) -> &trefoil_engine::Engine {
        self.0.session.scope().engine()
    }
}

/// A transaction from [`Database::begin`]. Dropping it rolls it back.
#[derive(Debug)]
pub struct Transaction {
    scope: Scope,
    transaction: trefoil_engine::Transaction,
}

impl Transaction {
    /// Commits every write, or none. After [`ErrorKind::Conflict`](crate::ErrorKind::Conflict), begin again.
    pub fn commit(self) -> Result<()> {
        Ok(self.transaction.commit()?)
    }

    /// Discards every write.
    pub fn rollback(self) {}
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.transaction.rollback();
    }
}

impl Deref for Database {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.0
    }
}

impl Deref for Transaction {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope")
            .field("in_transaction", &self.session.scope().transaction().is_some())
            .finish()
    }
}
