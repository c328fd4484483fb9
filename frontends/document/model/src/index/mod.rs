//! The catalog's record of an index.

mod entries;
mod partial;
pub mod type_bits;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trefoil_engine::{Direction, Timestamp, Transaction, catalog};

pub(crate) use self::entries::{duplicate_key, likely_entries};
pub use self::entries::{entries, explain_duplicate, hashed};
pub use self::partial::{Compile, PartialFilter, Predicate};
use crate::collection::{Collection, stored_collation};
use crate::text::{Language, TextFields};
use crate::{Collation, Doc, Error, Path, Result, Value};

/// The name of the index on `_id`.
pub const ID_INDEX: &str = "_id_";
/// The last part of the path in the key of a wildcard index.
pub const WILDCARD: &str = "$**";

/// An index of a collection.
pub type Index = trefoil_engine::index::Index<IndexDefinition>;

/// What the catalog records of an index.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct IndexDefinition {
    /// The index as `listIndexes` shows it. All else but `multikey` and `has_type_bits` is derived from it.
    pub spec: Doc,
    /// Bit `n` is set once field `n` has held an array. The planner must then assume less.
    pub multikey: u32,
    /// Whether its entries have [`type_bits`]. Those of an index that format 1 made have none.
    pub has_type_bits: bool,
    /// What its entries hold.
    pub kind: Kind,
    /// The indexed fields of an ordered index; none for the other kinds.
    pub fields: Vec<Field>,
    /// How its strings compare.
    pub collation: Collation,
    /// Whether it leaves out documents that lack all of its fields.
    pub sparse: bool,
    /// Whether queries must not use it.
    pub hidden: bool,
    /// Which documents it holds, if not all.
    pub partial: Option<PartialFilter>,
    /// How long after the date in its field a document expires.
    pub lifetime_seconds: Option<i64>,
}

/// What the entries of an index hold.
#[derive(Clone)]
pub enum Kind {
    /// The values of its fields.
    Ordered,
    /// One term.
    Text(TextFields),
    /// A path and its value.
    Wildcard(Wildcard),
}

/// One field of an ordered index.
#[derive(Clone)]
pub struct Field {
    /// Where its values are.
    pub path: Path,
    /// The order of its values.
    pub direction: Direction,
    /// Whether entries hold [`hashed`] values.
    pub hashed: bool,
}

/// The paths that a wildcard index holds. With none to include, it holds all that are not excluded.
#[derive(Clone, Default)]
pub struct Wildcard {
    included: Vec<String>,
    excluded: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    spec: Doc,
    multikey: u32,
    #[serde(default)]
    has_type_bits: bool,
}

impl From<IndexDefinition> for Stored {
    fn from(definition: IndexDefinition) -> Self {
        let IndexDefinition { spec, multikey, has_type_bits, .. } = definition;
        Self { spec, multikey, has_type_bits }
    }
}

impl TryFrom<Stored> for IndexDefinition {
    type Error = Error;

    fn try_from(Stored { spec, multikey, has_type_bits }: Stored) -> Result<Self> {
        Ok(Self { multikey, has_type_bits, ..Self::new(spec)? })
    }
}

impl IndexDefinition {
    /// Reads a specification that has been checked.
    pub fn new(spec: Doc) -> Result<Self> {
        let key = spec.get("key").as_doc().cloned().unwrap_or_default();
        let collation = stored_collation(&spec)?;
        let kind = Kind::of(&key, &spec)?;
        let fields = key.iter().filter(|_| matches!(kind, Kind::Ordered)).map(|(path, order)| {
            let direction = if order.as_f64().is_some_and(|order| order < 0.0) {
                Direction::Descending
            } else {
                Direction::Ascending
            };
            Ok(Field {
                path: Path::new(path)?,
                direction,
                hashed: order.as_str() == Some("hashed"),
            })
        });
        Ok(Self {
            multikey: 0,
            // The entry for an `_id` in a capped collection is read as a plain pointer to its record.
            has_type_bits: matches!(kind, Kind::Ordered)
                && spec.get("name").as_str() != Some(ID_INDEX),
            fields: fields.collect::<Result<_>>()?,
            kind,
            sparse: spec.get("sparse").is_truthy(),
            hidden: spec.get("hidden").is_truthy(),
            partial: spec
                .get("partialFilterExpression")
                .as_doc()
                .map(|spec| PartialFilter::new(spec, &collation)),
            collation,
            lifetime_seconds: spec.get("expireAfterSeconds").truncated(),
            spec,
        })
    }

    /// Its name, which is unique in its collection.
    pub fn name(&self) -> String {
        self.spec.get("name").as_str().unwrap_or_default().to_owned()
    }

    /// Whether it refuses a second document with the same values.
    pub fn is_unique(&self) -> bool {
        self.spec.get("unique").is_truthy() || self.name() == ID_INDEX
    }

    fn covers(&self, tx: &Transaction, doc: &Doc) -> Result<bool> {
        self.partial
            .as_ref()
            .map_or(Ok(true), |filter| filter.compiled(tx)?.matches(doc, tx.request()))
    }

    /// When this index makes a document expire.
    pub(crate) fn deadline(&self, tx: &Transaction, doc: &Doc) -> Result<Option<Timestamp>> {
        let Some(seconds) = self.lifetime_seconds else { return Ok(None) };
        let deadline = |date: i64| Timestamp::from_millis(date.saturating_add(seconds * 1000));
        let deadline = self.earliest_date(doc).map(deadline);
        Ok(if deadline.is_some() && self.covers(tx, doc)? { deadline } else { None })
    }

    /// Of several dates in the field of a TTL index, the earliest counts.
    fn earliest_date(&self, doc: &Doc) -> Option<i64> {
        let [field] = &self.fields[..] else { return None };
        let date = |value| if let Value::Date(millis) = value { Some(millis) } else { None };
        field.path.leaves(doc).into_iter().filter_map(date).min()
    }
}

impl Kind {
    fn of(key: &Doc, spec: &Doc) -> Result<Self> {
        if let Value::Doc(weights) = spec.get("weights") {
            let language =
                Language::parse(spec.get("default_language").as_str().unwrap_or_default())?;
            let language_field = spec.get("language_override").as_str().unwrap_or_default().into();
            return Ok(Self::Text(TextFields { weights, language, language_field }));
        }
        let Some(root) = key.names().find_map(|name| name.strip_suffix(WILDCARD)) else {
            return Ok(Self::Ordered);
        };
        let mut wildcard = Wildcard::default();
        wildcard.included.extend(root.strip_suffix('.').map(str::to_owned));
        let projection = spec.get("wildcardProjection").as_doc().cloned().unwrap_or_default();
        for (path, wanted) in projection.iter().filter(|field| field.0 != "_id") {
            if wanted.is_truthy() { &mut wildcard.included } else { &mut wildcard.excluded }
                .push(path.to_string());
        }
        wildcard.excluded.extend(root.is_empty().then(|| "_id".to_owned()));
        Ok(Self::Wildcard(wildcard))
    }
}

impl Wildcard {
    /// Whether the index has entries for this path.
    pub fn holds(&self, path: &str) -> bool {
        let below = |root: &String| {
            path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        (self.included.is_empty() || self.included.iter().any(below))
            && !self.excluded.iter().any(below)
    }
}

/// Adds an index, ready at once, to a collection that this transaction has made.
pub fn add_to_empty(
    tx: &Transaction,
    collection: &Collection,
    index: IndexDefinition,
) -> Result<Arc<Collection>> {
    let id =
        trefoil_engine::index::create(tx, collection, &index.name(), index.is_unique(), index)?;
    trefoil_engine::index::finish::<crate::collection::Definition>(&tx.scope(), id)?;
    current(tx, collection)
}

/// The collection as this transaction sees it now.
pub fn current(tx: &Transaction, collection: &Collection) -> Result<Arc<Collection>> {
    let gone = || {
        crate::error!(
            crate::code::QUERY_PLAN_KILLED,
            "collection {} was dropped",
            collection.name.join(".")
        )
    };
    catalog::get_by_id(tx, collection.id)?.ok_or_else(gone)
}
