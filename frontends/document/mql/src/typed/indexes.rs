//! The calls that make, list and drop indexes.

use trefoil_engine::{Error as EngineError, ObjectId, catalog, index as engine_index};

use super::CollectionRef;
use crate::collection::{self, Definition};
use crate::index::{self, ID_INDEX};
use crate::{Doc, Error, Result, Value, code, ensure, index_spec, layout};

/// What [`CollectionRef::create_indexes`] did.
pub struct CreatedIndexes {
    pub(crate) before: usize,
    pub(crate) after: usize,
    /// Whether the collection was there already.
    pub(crate) existed: bool,
}

impl CollectionRef<'_> {
    /// Builds those of the indexes that do not exist, all or none, while other writes go on. Each is
    /// specified as [`indexes`](Self::indexes) describes it.
    pub fn create_indexes(&self, requests: &[Doc]) -> Result<CreatedIndexes> {
        self.check_may_write()?;
        let Self { scope, namespace, .. } = self;
        ensure!(!requests.is_empty(), code::BAD_VALUE, "createIndexes needs at least one index");
        let (collection, before, wanted, existed) = scope.write(|tx| {
            let existed = namespace.find(tx)?.is_some();
            let before = collection::find_or_create(tx, namespace)?;
            let (mut collection, mut wanted) = (before.clone(), Vec::new());
            for request in requests {
                let definition =
                    index_spec::normalize(tx, request, &collection.definition.collation)?;
                let name = definition.name();
                if !index_spec::exists(&collection, &definition)? {
                    engine_index::create(
                        tx,
                        &collection,
                        &name,
                        definition.is_unique(),
                        definition,
                    )?;
                    collection = index::current(tx, &collection)?;
                }
                wanted.push(name);
            }
            Ok::<_, Error>((collection, before, wanted, existed))
        })?;

        // One that another client is still building is waited for, by helping.
        let unfinished =
            collection.indexes.iter().filter(|index| !index.ready && wanted.contains(&index.name));
        let mut unfinished = Vec::from_iter(unfinished);
        // A TTL index removes documents as soon as it is ready, so whatever may fail goes first.
        unfinished
            .sort_by_key(|index| (index.definition.lifetime_seconds.is_some(), !index.unique));
        for index in unfinished {
            if let Err(failure) = engine_index::finish::<Definition>(scope, index.id) {
                let is_new = |id: ObjectId| {
                    collection.indexes.iter().any(|index| index.id == id)
                        && before.indexes.iter().all(|index| index.id != id)
                };
                return scope
                    .write(|tx| {
                        // The indexes of one command are made together or not at all.
                        catalog::alter(tx, &*index::current(tx, &collection)?, |collection| {
                            collection.indexes.retain(|index| !is_new(index.id))
                        })?;
                        let Some(EngineError::Duplicate { record, .. }) = failure.cause() else {
                            return Ok::<_, Error>(None);
                        };
                        Ok(tx.get(record)?.map(layout::document))
                    })
                    .and_then(|doc| {
                        Err(index::explain_duplicate(
                            failure,
                            &collection,
                            index,
                            &doc.unwrap_or_default(),
                        ))
                    });
            }
        }
        let [before, after] =
            [&before, &collection].map(|collection| index_spec::listing(collection, false).len());
        Ok(CreatedIndexes { before, after, existed })
    }

    /// The specification of each index that is ready, `_id_` first.
    pub fn indexes(&self) -> Result<Vec<Doc>> {
        Ok(index_spec::listing(&*self.namespace.require(&self.scope.read()?)?, true))
    }

    /// Drops the indexes of a name, a key pattern or an array of those; with `"*"`, all but `_id_`.
    /// Returns how many there were before.
    pub fn drop_indexes(&self, selector: &Value) -> Result<usize> {
        self.check_may_write()?;
        let is_selector = |it: &Value| matches!(it, Value::String(_) | Value::Doc(_));
        ensure!(
            selector.as_list().iter().all(is_selector),
            code::TYPE_MISMATCH,
            "an index is given by its name or its key, not by {selector}"
        );
        self.scope.write(|tx| {
            let collection = self.namespace.require(tx)?;
            let all = selector.as_str() == Some("*");
            let names = selector
                .as_list()
                .iter()
                .filter(|selector| !all && !index_spec::select(&collection, selector).is_empty())
                .map(|selector| index_spec::select_one(&collection, selector))
                .collect::<Result<Vec<_>>>()?;
            catalog::alter(tx, &collection, |collection| {
                collection
                    .indexes
                    .retain(|index| index.name == ID_INDEX || !all && !names.contains(&index.name))
            })?;
            Ok(index_spec::listing(&collection, false).len())
        })
    }
}
