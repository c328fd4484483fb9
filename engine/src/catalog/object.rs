//! A catalog entry, and how it is stored.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::index::Index;
use crate::rights::Right;
use crate::{Error, ObjectId, Result};

const RECORD_VERSION: u8 = 1;

/// What a front end records about one kind of object.
///
/// It is stored with field names, so a later release can add fields marked `#[serde(default)]`. A
/// decoded definition is shared until its entry changes, so a `#[serde(skip)]` `OnceLock` can keep
/// whatever is costly to derive from it.
pub trait Definition: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {
    /// The [`FrontEnd::name`](crate::FrontEnd::name) of the owner.
    const FRONT_END: &'static str;
    /// What such an object is called, such as `table`. Each kind has names of its own.
    const KIND: &'static str;
    /// What it records about each index; `()` if it has none.
    type Index: Serialize + DeserializeOwned + Clone + Send + Sync + 'static;
    /// The right on its place that making, changing or dropping it takes.
    const TO_CHANGE: Right = Right::Admin;

    /// Its [place](crate::rights), after the name of the front end. By default, its own name.
    fn place(object: &Object<Self>) -> Vec<String> {
        object.name.clone()
    }
}

/// A named thing that owns the keys beginning with its id.
#[derive(Clone)]
#[non_exhaustive]
pub struct Object<D: Definition> {
    /// The first part of each of its keys.
    pub id: ObjectId,
    /// Its name, outermost part first.
    pub name: Vec<String>,
    /// What its front end recorded.
    pub definition: D,
    /// Its indexes, oldest first. Writers keep all of them up; queries use those that are ready.
    pub indexes: Vec<Index<D::Index>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Record<D, I> {
    version: u8,
    pub(crate) front_end: String,
    pub(crate) kind: String,
    pub(crate) id: ObjectId,
    pub(crate) name: Vec<String>,
    definition: D,
    pub(crate) indexes: Vec<Index<I>>,
}

/// What can be known of an object without its front end.
pub(crate) type Outline = Record<IgnoredAny, IgnoredAny>;

impl<D: DeserializeOwned, I: DeserializeOwned> Record<D, I> {
    pub(crate) fn ids(&self) -> impl Iterator<Item = ObjectId> {
        std::iter::once(self.id).chain(self.indexes.iter().map(|index| index.id))
    }

    pub(super) fn decode(stored: &[u8]) -> Result<Self> {
        let record: Self = rmp_serde::from_slice(stored)
            .map_err(|cause| Error::damaged(format!("a catalog entry: {cause}")))?;
        if record.version != RECORD_VERSION {
            return Err(Error::damaged(format!(
                "a catalog entry has unknown version {}",
                record.version
            )));
        }
        Ok(record)
    }
}

impl<D: Definition> Object<D> {
    /// The index called `name`.
    pub fn index(&self, name: &str) -> Option<&Index<D::Index>> {
        self.indexes.iter().find(|index| index.name == name)
    }

    pub(super) fn place(&self) -> Vec<String> {
        [D::FRONT_END.to_owned()].into_iter().chain(D::place(self)).collect()
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = ObjectId> {
        std::iter::once(self.id).chain(self.indexes.iter().map(|index| index.id))
    }

    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        let record = Record {
            version: RECORD_VERSION,
            front_end: D::FRONT_END.to_owned(),
            kind: D::KIND.to_owned(),
            id: self.id,
            name: self.name.clone(),
            definition: &self.definition,
            indexes: self.indexes.clone(),
        };
        rmp_serde::to_vec_named(&record).map_err(Error::front_end)
    }

    pub(super) fn decode(stored: &[u8]) -> Result<Self> {
        let Record { id, name, definition, indexes, .. } = Record::decode(stored)?;
        Ok(Self { id, name, definition, indexes })
    }
}

impl<D: Definition> std::fmt::Debug for Object<D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} {}", D::KIND, self.name.join("."), self.id)
    }
}
