//! The calls on one collection. Rust, Python and import make them directly; a command reads its options,
//! makes the same call, and words the outcome as a reply.

pub(crate) mod indexes;
mod query;

use std::sync::Arc;
use std::time::Duration;

use trefoil_engine::rights::Right;
use trefoil_engine::{Scope, Transaction, catalog};

pub use self::query::Query;
use crate::collection::{self, Collection};
use crate::namespace::{Namespace, check_database_name, check_right};
use crate::read::Trace;
use crate::write::{self, Action, Outcome, Statement, WriteOptions};
use crate::{Context, Doc, Result, Text, index_spec};

/// MongoDB's name for the source of a pipeline that names no collection. None can be made with it.
pub(crate) const NO_COLLECTION: &str = "$cmd.aggregate";

/// Spares a program that reads one collection again and again the lookups of its name.
pub type Handle = catalog::Handle<collection::Definition>;

/// A collection or view by its name, which need not exist.
pub struct CollectionRef<'a> {
    pub(crate) scope: &'a Scope,
    pub(crate) namespace: Namespace,
    /// Absent until there is more to it than the scope gives, so that a point read makes none.
    pub(crate) context: Option<Context>,
    pub(crate) handle: Option<&'a Handle>,
    /// Present under `explain`.
    pub(crate) trace: Option<Arc<Trace>>,
}

impl<'a> CollectionRef<'a> {
    /// Fails if no collection can have this name.
    pub fn new(scope: &'a Scope, database: &Text, collection: impl Into<Text>) -> Result<Self> {
        let namespace = Namespace::new(database, collection)?;
        Ok(Self { scope, namespace, context: None, handle: None, trace: None })
    }

    /// Lets its reads find the collection through `handle`, which must be used for no other.
    #[must_use]
    pub fn with_handle(self, handle: &'a Handle) -> Self {
        Self { handle: Some(handle), ..self }
    }

    /// Limits the time of its calls, that of reading their results included.
    #[must_use]
    pub fn within(self, limit: Duration) -> Self {
        let mut context = self.context();
        context.request = context.request.within(limit);
        Self { context: Some(context), ..self }
    }

    /// Evaluates the expressions of a `let` option, for its calls to use as variables.
    pub fn with_variables(self, definitions: &Doc) -> Result<Self> {
        let mut context = self.context();
        context.bind(definitions)?;
        Ok(Self { context: Some(context), ..self })
    }

    fn context(&self) -> Context {
        self.context.clone().unwrap_or_else(|| Context::of(self.scope))
    }

    fn check_may_write(&self) -> Result<()> {
        check_right(self.scope.caller(), Right::Write, &self.namespace.database)
    }

    /// The options that it was made with, if it exists.
    pub fn options(&self) -> Result<Option<Doc>> {
        let found = self.namespace.find(&self.scope.read()?)?;
        Ok(found.map(|collection| collection.definition.options.clone()))
    }

    /// Makes it as a first write would, unless it exists.
    pub fn create(&self) -> Result<()> {
        self.check_may_write()?;
        self.scope.write(|tx| collection::find_or_create(tx, &self.namespace).map(drop))
    }

    /// Drops it, and returns how many indexes it had if it existed.
    pub fn drop(&self) -> Result<Option<usize>> {
        self.check_may_write()?;
        self.scope.write(|tx| {
            let Some(collection) = self.namespace.find(tx)? else { return Ok(None) };
            collection::remove(tx, &collection)?;
            Ok(Some(index_spec::listing(&collection, false).len()))
        })
    }

    /// Runs writes, and gives the outcome of each that ran. It is itself an error only if a write is
    /// malformed, and then none runs, or if the engine fails.
    pub fn write(
        &self,
        actions: impl IntoIterator<Item = Action>,
        options: WriteOptions<'_>,
    ) -> Result<Vec<Outcome>> {
        self.check_may_write()?;
        let statement = |action| Statement { namespace: self.namespace.clone(), action };
        let statements = Vec::from_iter(actions.into_iter().map(statement));
        write::run(self.scope, &statements, self.context(), options)
    }

    /// Inserts documents in order, and fails with the first that is refused. Those before it stay.
    pub fn insert(&self, documents: impl IntoIterator<Item = Doc>) -> Result<()> {
        let outcomes =
            self.write(documents.into_iter().map(Action::Insert), WriteOptions::default())?;
        outcomes.into_iter().try_for_each(|outcome| outcome.into_result().map(drop))
    }
}

/// The names of the collections and views in a database.
pub fn collection_names(scope: &Scope, database: &str) -> Result<Vec<String>> {
    check_right(scope.caller(), Right::Read, database)?;
    let all = all_in(&scope.read()?, database)?;
    Ok(all.iter().filter_map(|collection| collection.name.last().cloned()).collect())
}

pub(crate) fn all_in(tx: &Transaction, database: &str) -> Result<Vec<Arc<Collection>>> {
    check_database_name(database)?;
    Ok(catalog::list(tx, &[database])?)
}
