//! Trefoil's document model: collections of BSON documents on the engine's keys. It holds no query
//! language and no commands; `trefoil_mql` adds those above it.
//!
//! | Module | Its job |
//! |---|---|
//! | [`value`], [`path`], [`Collation`] | BSON values, the way to one inside a document, and their order as keys |
//! | [`layout`] | what the keys and values mean |
//! | [`namespace`], [`collection`] | names, and the catalog's record of a collection |
//! | [`store`] | getting, scanning, putting and removing documents, in capped collections too |
//! | [`index`], [`text`] | the catalog's record of an index, and the entries of a document |
//! | [`changes`] | events for the change feed |
//! | [`Receipt`], [`staging`] | what is kept of a write that may be sent again, or be cut short |

mod capped;
pub mod changes;
pub mod code;
mod collation;
pub mod collection;
pub mod counts;
mod error;
mod footprint;
mod front_end;
pub mod index;
pub mod layout;
pub mod namespace;
mod options;
pub mod path;
mod receipt;
pub mod staging;
pub mod store;
pub mod text;
pub mod tuples;
pub mod value;
mod verify;

pub use collation::Collation;
pub use error::{Error, Result, suggestion};
pub use footprint::footprint;
pub use front_end::{Documents, NAME as FRONT_END};
pub use options::Options;
pub use path::{Path, is_operator};
pub use receipt::Receipt;
pub use value::{Doc, Text, Value};
