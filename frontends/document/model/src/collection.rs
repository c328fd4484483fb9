//! The catalog's record of a collection or a view.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trefoil_engine::rights::{Grant, Right};
use trefoil_engine::{Timestamp, Transaction, catalog};

use crate::index::{ID_INDEX, IndexDefinition};
use crate::namespace::Namespace;
use crate::{Collation, Doc, Error, Result, Text, Value, doc};

/// A collection or a view, with its indexes.
pub type Collection = catalog::Object<Definition>;

/// What the catalog records of a collection.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Definition {
    /// The options as `listCollections` shows them.
    pub options: Doc,
    /// The id that `listCollections` shows.
    pub uuid: [u8; 16],
    /// How its `_id`s compare, and the default for its queries and indexes.
    pub collation: Collation,
    /// Its limits, if it is capped.
    pub cap: Option<Cap>,
    /// All that a view may read, if whoever stored it had limited rights.
    pub author_rights: Option<BTreeSet<Grant>>,
    /// Whether its [counts](crate::counts) take in every document. One of format 1 must be counted first.
    pub(crate) is_counted: bool,
}

/// The limits of a capped collection.
#[derive(Clone, Copy)]
pub struct Cap {
    pub(crate) bytes: u64,
    pub(crate) documents: u64,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    options: Doc,
    uuid: [u8; 16],
    #[serde(default, skip_serializing_if = "Option::is_none")]
    author_rights: Option<BTreeSet<Grant>>,
    #[serde(default)]
    is_counted: bool,
}

impl From<Definition> for Stored {
    fn from(definition: Definition) -> Self {
        let Definition { options, uuid, author_rights, is_counted, .. } = definition;
        Self { options, uuid, author_rights, is_counted }
    }
}

impl TryFrom<Stored> for Definition {
    type Error = Error;

    fn try_from(Stored { options, uuid, author_rights, is_counted }: Stored) -> Result<Self> {
        let limit = |name| {
            options
                .get(name)
                .truncated()
                .filter(|&limit| limit > 0)
                .map_or(u64::MAX, i64::unsigned_abs)
        };
        let cap = options
            .get("capped")
            .is_truthy()
            .then(|| Cap { bytes: limit("size"), documents: limit("max") });
        let collation = stored_collation(&options)?;
        Ok(Self { collation, options, uuid, cap, author_rights, is_counted })
    }
}

/// The collation in the options of a collection or an index.
pub(crate) fn stored_collation(options: &Doc) -> Result<Collation> {
    options.get("collation").as_doc().map_or(Ok(Collation::SIMPLE), Collation::parse)
}

impl catalog::Definition for Definition {
    const FRONT_END: &str = crate::front_end::NAME;
    const KIND: &str = "collection";
    /// As in MongoDB, a writer may make and drop collections and indexes.
    const TO_CHANGE: Right = Right::Write;
    type Index = IndexDefinition;
}

impl Definition {
    /// A capped collection is keyed by order of insertion, and a view has no records.
    pub fn is_keyed_by_id(&self) -> bool {
        self.cap.is_none() && self.view().is_none()
    }

    /// The source and the stages, if this is a view.
    pub fn view(&self) -> Option<(Text, Value)> {
        let Value::String(source) = self.options.get("viewOn") else { return None };
        Some((source, self.options.get("pipeline")))
    }

    /// The `_id` index as `listIndexes` shows it.
    pub fn id_index(&self) -> Doc {
        doc! { "v": 2, "key": doc! { "_id": 1 }, "name": ID_INDEX, "collation": self.collation.spec() }
    }
}

/// What the caller may read, to be kept with a view that they store.
pub fn rights_to_read(tx: &Transaction) -> Option<BTreeSet<Grant>> {
    Some(tx.caller()?.grants.iter().filter(|grant| grant.right == Right::Read).cloned().collect())
}

/// Makes a collection or a view from options that have been checked.
pub fn create(tx: &Transaction, name: &Namespace, options: Doc) -> Result<Arc<Collection>> {
    name.check_creatable()?;
    let author_rights = if options.contains("viewOn") { rights_to_read(tx) } else { None };
    let uuid = tx.engine().random_uuid()?;
    let definition =
        Definition::try_from(Stored { options, uuid, author_rights, is_counted: true })?;
    let collection = catalog::create(tx, &name.parts(), definition)?;
    if collection.definition.cap.is_none() {
        return Ok(collection);
    }
    // Its records are keyed by age, so `_id` needs an index like any other field.
    let index = IndexDefinition::new(collection.definition.id_index())?;
    crate::index::add_to_empty(tx, &collection, index)
}

/// Drops a collection or a view.
pub fn remove(tx: &Transaction, collection: &Collection) -> Result<()> {
    catalog::remove(tx, collection)?;
    crate::changes::dropped(tx, collection)
}

/// Collections are made on first use.
pub fn find_or_create(tx: &Transaction, name: &Namespace) -> Result<Arc<Collection>> {
    name.find_stored(tx)?.map_or_else(|| create(tx, name, Doc::new()), Ok)
}

/// When a document expires, by the earliest of the TTL indexes.
pub(crate) fn deadline(
    tx: &Transaction,
    collection: &Collection,
    doc: &Doc,
    only_ready: bool,
) -> Result<Option<Timestamp>> {
    let mut earliest = None;
    for index in collection.indexes.iter().filter(|index| index.ready || !only_ready) {
        earliest = earliest.into_iter().chain(index.definition.deadline(tx, doc)?).min();
    }
    Ok(earliest)
}

/// Readers decide expiry, so results never depend on how far the sweeper has got.
pub fn is_live(tx: &Transaction, collection: &Collection, doc: &Doc) -> Result<bool> {
    Ok(deadline(tx, collection, doc, true)?.is_none_or(|deadline| tx.now() < deadline))
}
