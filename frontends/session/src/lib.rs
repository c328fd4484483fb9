//! The one place that knows every model and language.
//!
//! The Rust API, the command line and the wire protocols all open a database with [`open`] and send
//! their statements through a [`Session`], so each behaviour exists once.

pub mod access;
mod across;
pub mod answers;
pub mod browse;
pub mod changes;
#[cfg(feature = "documents")]
pub mod documents;
pub mod overwrites;
#[cfg(feature = "series")]
pub mod series;
#[cfg(feature = "wide")]
pub mod wide;

use std::path::Path;

pub use trefoil_common::parsed;
use trefoil_engine::{
    Durability, Engine, Error, Options, Request, Result, Scope, TransactionOptions,
};

/// The path that stands for a database in memory.
pub const IN_MEMORY: &str = ":memory:";

/// Opens the database at `path`, which may be a `postgres://` URL, or a new one for [`IN_MEMORY`], with every built-in front end.
pub fn open(path: &Path, options: Options) -> Result<Engine> {
    let options = with_front_ends(options);
    if path == Path::new(IN_MEMORY) {
        Engine::in_memory(options)
    } else {
        Engine::open(path, options)
    }
}

/// Registers every built-in front end.
pub fn with_front_ends(options: Options) -> Options {
    let options = options.front_end(access::Access).service(across::SOURCES);
    #[cfg(feature = "documents")]
    let options = documents::register(options);
    #[cfg(feature = "series")]
    let options = series::register(options);
    #[cfg(feature = "wide")]
    let options = wide::register(options);
    options
}

/// One caller's place in a database: who they are, their open transaction, and what each model has made current.
#[derive(Clone)]
pub struct Session {
    identity: access::Identity,
    /// It carries the caller's rights.
    scope: Scope,
    /// Where statements run again once the transaction that [`Session::begin`] opened has ended.
    outside: Option<Scope>,

    #[cfg(feature = "documents")]
    documents: documents::State,

    #[cfg(feature = "series")]
    series: series::State,

    #[cfg(feature = "wide")]
    wide: wide::State,
}

impl Session {
    /// The owner's session, in which each statement is its own transaction.
    pub fn new(engine: &Engine) -> Self {
        Self {
            identity: access::Identity::Owner,
            scope: engine.scope(),
            outside: None,
            #[cfg(feature = "documents")]
            documents: Default::default(),
            #[cfg(feature = "series")]
            series: Default::default(),
            #[cfg(feature = "wide")]
            wide: Default::default(),
        }
    }

    /// Who the session works for.
    pub fn identity(&self) -> &access::Identity {
        &self.identity
    }

    /// Where this session's statements run.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The same caller, running statements in `scope`. Whoever made a transaction there also ends it.
    #[must_use]
    pub fn within(&self, scope: Scope) -> Self {
        self.with_scopes(scope.with_request(self.scope.request().clone()), None)
    }

    /// The same session, with its open transaction, working for `request`.
    #[must_use]
    pub fn with_request(&self, request: Request) -> Self {
        let outside = self.outside.clone().map(|scope| scope.with_request(request.clone()));
        self.with_scopes(self.scope.clone().with_request(request), outside)
    }

    /// Every request comes through here, so it clones nothing that it replaces.
    fn with_scopes(&self, scope: Scope, outside: Option<Scope>) -> Self {
        Self {
            identity: self.identity.clone(),
            scope,
            outside,
            #[cfg(feature = "documents")]
            documents: self.documents.clone(),
            #[cfg(feature = "series")]
            series: self.series.clone(),
            #[cfg(feature = "wide")]
            wide: self.wide.clone(),
        }
    }

    /// Runs `work` as one transaction, with retries, or as one atomic step of the open transaction.
    pub fn atomically<T, E: From<Error>>(
        &self,
        mut work: impl FnMut(&Self) -> Result<T, E>,
    ) -> Result<T, E> {
        self.scope.write(|tx| work(&self.within(tx.scope())))
    }

    /// Opens a transaction for the statements that follow. Returns false if one is open already.
    pub fn begin(&mut self, options: TransactionOptions) -> Result<bool> {
        if self.scope.transaction().is_some() {
            return Ok(false);
        }
        let inside =
            self.scope.engine().begin(options)?.with_request(self.scope.request().clone()).scope();
        self.outside = Some(std::mem::replace(&mut self.scope, inside));
        Ok(true)
    }

    /// Commits what [`Session::begin`] opened. Returns false if it opened nothing.
    pub fn commit(&mut self, durability: Durability) -> Result<bool> {
        self.leave_transaction().map_or(Ok(false), |tx| tx.commit_with(durability).map(|()| true))
    }

    /// Rolls back what [`Session::begin`] opened. Returns false if it opened nothing.
    pub fn rollback(&mut self) -> bool {
        self.leave_transaction().inspect(|tx| tx.rollback()).is_some()
    }

    fn leave_transaction(&mut self) -> Option<trefoil_engine::Transaction> {
        std::mem::replace(&mut self.scope, self.outside.take()?).transaction().cloned()
    }
}
