//! The description of an index.

use std::time::Duration;

use serde::Serialize;
use trefoil_mql::Doc;

use super::{Built, value};

/// An index to [create](super::Collection::create_index).
#[derive(Debug, Clone)]
#[must_use]
pub struct Index(pub(super) Built<Doc>);

impl Index {
    /// An index on these keys, as in `doc! { "owner": 1, "seen": -1 }`. In place of a direction a
    /// key may be `"hashed"` or `"text"`, and the path `$**` stands for every field.
    pub fn on(keys: impl Serialize) -> Self {
        Self(Ok(Doc::new())).with("key", keys)
    }

    fn with(self, name: &'static str, setting: impl Serialize) -> Self {
        Self(self.0.and_then(|spec| Ok(spec.with(name, value(name, setting)?))))
    }

    /// Names it. The default is made from its keys, such as `owner_1_seen_-1`.
    pub fn name(self, name: &str) -> Self {
        self.with("name", name)
    }

    /// Refuses a second document with the same values.
    pub fn unique(self) -> Self {
        self.with("unique", true)
    }

    /// Leaves out documents that lack the fields.
    pub fn sparse(self) -> Self {
        self.with("sparse", true)
    }

    /// Holds only the documents that match a filter.
    pub fn partial(self, filter: impl Serialize) -> Self {
        self.with("partialFilterExpression", filter)
    }

    /// Compares strings by a language's rules.
    pub fn collation(self, collation: impl Serialize) -> Self {
        self.with("collation", collation)
    }

    /// Makes each document vanish this long, in whole seconds, after the date in the indexed field.
    pub fn expire_after(self, lifetime: Duration) -> Self {
        self.with("expireAfterSeconds", i64::try_from(lifetime.as_secs()).unwrap_or(i64::MAX))
    }
}
