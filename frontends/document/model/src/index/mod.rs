//! The catalog's record of an index.

mod entries;
pub(crate) mod spec;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trefoil_engine::{Direction, Timestamp, Transaction, catalog};
use trefoil_mql::text::{Language, TextFields};
use trefoil_mql::{Collation, Context, Doc, Error, Filter, Path, Result, Value};

pub(crate) use self::entries::{duplicate_key, entries, explain_duplicate, hashed};
use crate::collection::{Collection, stored_collation};

pub(crate) const ID_INDEX: &str = "_id_";
const WILDCARD: &str = "$**";

pub(crate) type Index = trefoil_engine::index::Index<IndexDefinition>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub(crate) struct IndexDefinition {
    /// The index as `listIndexes` shows it. All else but `multikey` is derived from it.
    pub(crate) spec: Doc,
    /// Bit `n` is set once field `n` has held an array. The planner must then assume less.
    pub(crate) multikey: u32,
    pub(crate) kind: Kind,
    /// The indexed fields of an ordered index; none for the other kinds.
    pub(crate) fields: Vec<Field>,
    pub(crate) collation: Collation,
    pub(crate) sparse: bool,
    pub(crate) hidden: bool,
    pub(crate) partial: Option<Filter>,
    pub(crate) lifetime_seconds: Option<i64>,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Ordered,
    Text(TextFields),
    Wildcard(Wildcard),
}

#[derive(Clone)]
pub(crate) struct Field {
    pub(crate) path: Path,
    pub(crate) direction: Direction,
    pub(crate) hashed: bool,
}

/// The paths that a wildcard index holds. With none to include, it holds all that are not excluded.
#[derive(Clone, Default)]
pub(crate) struct Wildcard {
    included: Vec<String>,
    excluded: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    spec: Doc,
    multikey: u32,
}

impl From<IndexDefinition> for Stored {
    fn from(definition: IndexDefinition) -> Self {
        Self { spec: definition.spec, multikey: definition.multikey }
    }
}

impl TryFrom<Stored> for IndexDefinition {
    type Error = Error;

    fn try_from(stored: Stored) -> Result<Self> {
        Ok(Self { multikey: stored.multikey, ..Self::new(stored.spec)? })
    }
}

impl IndexDefinition {
    /// Reads a specification that [`spec::normalize`] has checked.
    pub(crate) fn new(spec: Doc) -> Result<Self> {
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
        // A partial filter outlives every request, and can hold nothing that takes time or memory.
        let context = Context::new(0, trefoil_engine::Request::with_own_memory(0));
        let context = Context { collation: collation.clone(), ..context };
        Ok(Self {
            multikey: 0,
            fields: fields.collect::<Result<_>>()?,
            kind,
            collation,
            sparse: spec.get("sparse").is_truthy(),
            hidden: spec.get("hidden").is_truthy(),
            partial: spec
                .get("partialFilterExpression")
                .as_doc()
                .map(|filter| Filter::parse(filter, &context))
                .transpose()?,
            lifetime_seconds: spec.get("expireAfterSeconds").truncated(),
            spec,
        })
    }

    pub(crate) fn name(&self) -> String {
        self.spec.get("name").as_str().unwrap_or_default().to_owned()
    }

    pub(crate) fn is_unique(&self) -> bool {
        self.spec.get("unique").is_truthy() || self.name() == ID_INDEX
    }

    fn covers(&self, doc: &Doc) -> Result<bool> {
        self.partial.as_ref().map_or(Ok(true), |filter| filter.matches(doc))
    }

    /// When this index makes a document expire. Of several dates the earliest counts.
    pub(crate) fn deadline(&self, doc: &Doc) -> Result<Option<Timestamp>> {
        let (Some(seconds), [field]) = (self.lifetime_seconds, &self.fields[..]) else {
            return Ok(None);
        };
        let dates =
            field.path.leaves(doc).into_iter().filter_map(|value| {
                if let Value::Date(millis) = value { Some(millis) } else { None }
            });
        let deadline =
            dates.min().map(|date| Timestamp::from_millis(date.saturating_add(seconds * 1000)));
        Ok(if deadline.is_some() && self.covers(doc)? { deadline } else { None })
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
    pub(crate) fn holds(&self, path: &str) -> bool {
        let below = |root: &String| {
            path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        (self.included.is_empty() || self.included.iter().any(below))
            && !self.excluded.iter().any(below)
    }
}

/// Adds an index, ready at once, to a collection that this transaction has made.
pub(crate) fn add_to_empty(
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
pub(crate) fn current(tx: &Transaction, collection: &Collection) -> Result<Arc<Collection>> {
    let gone = || {
        trefoil_mql::error!(
            trefoil_mql::code::QUERY_PLAN_KILLED,
            "collection {} was dropped",
            collection.name.join(".")
        )
    };
    catalog::get_by_id(tx, collection.id)?.ok_or_else(gone)
}
