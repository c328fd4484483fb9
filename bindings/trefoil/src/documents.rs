//! Documents, with the behaviour of MongoDB.
//!
//! Documents, filters and updates are any serde values that serialize as maps: your own structs,
//! or [`doc!`]. Databases and collections are made on first use.
//!
//! ```
//! use trefoil::documents::{Document, doc};
//!
//! let db = trefoil::Database::in_memory()?;
//! let devices = db.collection("iot.devices");
//! devices.insert_one(doc! { "_id": "porch", "battery": 80 })?;
//! devices.update_one(doc! { "_id": "porch" }, doc! { "$inc": { "battery": -5 } })?;
//!
//! let low: Vec<Document> = devices.find(doc! { "battery": { "$lt": 80 } }).limit(10).to_vec()?;
//! assert_eq!(low, [doc! { "_id": "porch", "battery": 75 }]);
//! assert_eq!(db.collection_names("iot")?, ["devices"]);
//! # Ok::<_, trefoil::Error>(())
//! ```

mod collection;
mod find;
mod index;
mod write;

pub use bson::oid::ObjectId;
pub use bson::{self, Bson, DateTime, Document, doc};
use serde::Serialize;
use trefoil_mql::{self as mql, Doc, Value, code};

pub use self::collection::Collection;
pub use self::find::{Cursor, Find};
pub use self::index::Index;
pub use self::write::{BulkResult, Order, Write, WriteFailure, WriteSummary};
use crate::{Error, ErrorKind, Result, Scope};

impl Scope {
    /// The collection or view called `database.name`, such as `shop.orders`.
    pub fn collection(&self, name: &str) -> Collection {
        Collection::new(self.session.clone(), name)
    }

    /// The names of the collections and views in `database`.
    pub fn collection_names(&self, database: &str) -> Result<Vec<String>> {
        Ok(mql::collection_names(self.session.scope(), database)?)
    }

    /// Runs statements in the syntax of the MongoDB shell, where `db` is `database`, and returns
    /// what the last one shows.
    pub fn mongo(&self, database: &str, text: &str) -> Result<Vec<Bson>> {
        let mut session = self.session.clone();
        session.use_database(database);
        let mut shown = Vec::new();
        for values in session.mongo(text)? {
            shown = values?.map(|value| value?.to_bson()).collect::<mql::Result<_>>()?;
        }
        Ok(shown)
    }

    /// Runs one of MongoDB's commands, such as `create` or `collMod`. The cursor gives the
    /// command's results or, if it has none, its one reply.
    pub fn mongo_command(
        &self,
        database: &str,
        command: impl Serialize,
    ) -> Result<Cursor<Document>> {
        let reply = self.session.command(&database.into(), &Doc::encode(&command)?, None)?;
        Ok(Cursor::new(reply.into_rows()))
    }
}

/// What a builder has so far, or what was wrong with one of its arguments. That is reported when it runs.
type Built<T> = Result<T, String>;

fn finish<T>(built: Built<T>) -> Result<T> {
    built.map_err(|message| Error::new(ErrorKind::Invalid, message))
}

/// The argument that is called `name`.
fn value(name: &str, argument: impl Serialize) -> Built<Value> {
    Value::encode(&argument).map_err(|cause| format!("{name}: {cause}"))
}

fn document(name: &str, argument: impl Serialize) -> Built<Doc> {
    as_document(name, value(name, argument)?)
}

/// An argument that `None` or `()` leaves empty.
fn optional_document(name: &str, argument: impl Serialize) -> Built<Doc> {
    let value = value(name, argument)?;
    if value.is_nullish() { Ok(Doc::new()) } else { as_document(name, value) }
}

fn as_document(name: &str, value: Value) -> Built<Doc> {
    match value {
        Value::Doc(doc) => Ok(doc),
        other => Err(format!("{name}: expected a document, not {}", other.type_name())),
    }
}

#[doc(hidden)]
impl From<mql::Error> for Error {
    fn from(error: mql::Error) -> Self {
        let by_code = match error.code() {
            code::DUPLICATE_KEY => ErrorKind::Duplicate,
            code::NAMESPACE_NOT_FOUND | code::INDEX_NOT_FOUND | code::QUERY_PLAN_KILLED => {
                ErrorKind::NotFound
            }
            code::NAMESPACE_EXISTS
            | code::INDEX_OPTIONS_CONFLICT
            | code::INDEX_KEY_SPECS_CONFLICT => ErrorKind::AlreadyExists,
            code::COMMAND_NOT_SUPPORTED | code::COMMAND_NOT_FOUND => ErrorKind::Unsupported,
            code::BSON_OBJECT_TOO_LARGE
            | code::EXCEEDED_MEMORY_LIMIT
            | code::NO_DISK_USE_ALLOWED
            | code::OVERFLOW => ErrorKind::TooLarge,
            code::MAX_TIME_MS_EXPIRED => ErrorKind::TimedOut,
            code::CHANGE_STREAM_HISTORY_LOST => ErrorKind::HistoryLost,
            code::INTERNAL_ERROR => ErrorKind::Io,
            _ => ErrorKind::Invalid,
        };
        Self::new(error.cause().map_or(by_code, ErrorKind::of_engine), error)
    }
}
