//! MongoDB's query language and commands, on the [document model](trefoil_document).
//!
//! [`CollectionRef`] has the typed calls on a collection. [`execute`] takes one of MongoDB's commands,
//! from the wire or the [`shell`], reads its options and makes those same calls.
//!
//! Each part of the language is parsed once from a [`Doc`] under a [`Context`], then applied to many
//! documents, and touches no storage. The modules from `plan` down do.
//!
//! | Module | Its job |
//! |---|---|
//! | `filter`, `search`, `update`, `projection`, `sort` | testing, changing, reshaping and ranking documents |
//! | `expr`, `accumulator`, `pipeline` | aggregation |
//! | `plan`, `scan`, `read` | choosing an index, reading it, and feeding a pipeline |
//! | `write` | changing documents, in batches and exactly once |
//! | `change_stream` | the change feed in MongoDB's form |
//! | `typed`, `command` | the calls, and MongoDB's requests and replies |

mod accumulator;
mod change_stream;
mod command;
mod context;
mod expr;
mod filter;
mod index_spec;
mod input;
mod needs;
mod number;
mod pattern;
mod pipeline;
mod plan;
mod projection;
mod read;
mod scan;
mod search;
mod seen;
pub mod shell;
mod sort;
mod spill;
mod tally;
#[cfg(test)]
mod tests;
mod time;
mod typed;
mod update;
mod write;

pub use change_stream::{ChangeStream, cluster_time};
pub use command::{
    Cursor, Reply, Request, WriteConcern, command_context, command_names, execute,
    is_generic_option,
};
pub use context::Context;
use filter::Filter;
pub use pipeline::{Row, Rows};
pub use plan::Hints;
use projection::Projection;
use sort::SortOrder;
pub use spill::Spool;
use trefoil_common as rows;
use trefoil_document::{
    Collation, Path, changes, collection, counts, index, is_operator, layout, namespace, path,
    staging, store, suggestion, tuples,
};
pub use trefoil_document::{
    Doc, Error, Options, Receipt, Result, Text, Value, bail, code, doc, ensure, error, value,
};
pub use typed::{CollectionRef, Handle, Query, collection_names};
use update::Update;
pub use write::{Action, Change, Outcome, Returning, WriteOptions};

/// The release of MongoDB whose behaviour this crate follows.
pub const MONGODB_VERSION: [i32; 3] = [8, 0, 0];
/// The most operations that one write command may hold.
pub const MAX_WRITE_BATCH: usize = 100_000;

/// The document model, to register with an engine, with this language for the filters of partial indexes.
pub fn front_end() -> trefoil_document::Documents {
    trefoil_document::Documents::new(filter::partial::compile)
}
