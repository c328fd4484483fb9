//! Reads and inserts as typed calls, with no command to build or reply to take apart.

use std::sync::Arc;

use trefoil_engine::rights::Right;
use trefoil_engine::{Scope, Transaction};

use crate::collection::Collection;
use crate::namespace::{Namespace, check_right};
use crate::pipeline::{Pipeline, Rows, Stage};
use crate::plan::{self, Hints};
use crate::read::Reader;
use crate::write::{self, Action, Settings, Statement};
use crate::{Context, Doc, Filter, Result, Text};

/// A collection or view by its name, which need not exist.
pub struct CollectionRef<'a> {
    scope: &'a Scope,
    namespace: Namespace,
}

impl<'a> CollectionRef<'a> {
    /// Fails if no collection can have this name.
    pub fn new(scope: &'a Scope, database: &Text, collection: impl Into<Text>) -> Result<Self> {
        Ok(Self { scope, namespace: Namespace::new(database, collection)? })
    }

    /// Whether it exists.
    pub fn exists(&self) -> Result<bool> {
        Ok(self.namespace.find(&self.scope.read()?)?.is_some())
    }

    /// The documents that match, read from one snapshot as they are taken.
    pub fn find(&self, filter: &Doc) -> Result<Rows> {
        let tx = self.scope.read()?;
        let collection = self.namespace.find(&tx)?;
        self.read(tx, collection, filter, None)
    }

    /// The first document that matches.
    pub fn find_one(&self, filter: &Doc) -> Result<Option<Doc>> {
        let tx = self.scope.read()?;
        let collection = self.namespace.find(&tx)?;
        if let Some(collection) = &collection
            && let Some(key) = plan::only_key(collection, filter)
        {
            return crate::store::get(&tx, collection, &key);
        }
        let first = self.read(tx, collection, filter, Some(1))?.next().transpose()?;
        Ok(first.map(|row| row.doc))
    }

    fn read(
        &self,
        tx: Transaction,
        collection: Option<Arc<Collection>>,
        filter: &Doc,
        limit: Option<u64>,
    ) -> Result<Rows> {
        let mut context = Context::new(tx.now().millis(), tx.request().clone());
        if let Some(collection) = &collection {
            context.collation = collection.definition.collation.clone();
        }
        let mut stages = vec![Stage::Match(Filter::parse_with_search(filter, &context)?)];
        stages.extend(limit.map(Stage::Limit));
        let reader = Reader::new(tx, &self.namespace.database);
        reader.run(collection, Pipeline::of(stages, &context), &Hints::default())
    }

    /// Inserts documents in order, and fails with the first that is refused. Those before it stay.
    pub fn insert(&self, documents: impl IntoIterator<Item = Doc>) -> Result<()> {
        let Self { scope, namespace } = self;
        check_right(scope.caller(), Right::Write, &namespace.database)?;
        let insert = |doc| Statement { namespace: namespace.clone(), action: Action::Insert(doc) };
        let statements = Vec::from_iter(documents.into_iter().map(insert));
        let now = scope.transaction().map_or_else(|| scope.engine().now(), Transaction::now);
        let context = Context::new(now.millis(), scope.request().clone());
        let settings = Settings { context, ordered: true, bypass_validation: false };
        let last = write::run(scope, &statements, &settings, None)?.pop();
        last.and_then(|outcome| outcome.error).map_or(Ok(()), Err)
    }
}
