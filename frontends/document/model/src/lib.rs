//! Trefoil's document model: MongoDB's collections on the engine's keys.
//!
//! [`execute`] takes one of MongoDB's commands, however it came: by the wire protocol, the shell or the
//! Rust API. A [`CollectionRef`] reads and inserts through the same code without one. The language
//! inside a command lives in [`trefoil_mql`]; this crate adds what needs storage:
//!
//! | Module | Its job |
//! |---|---|
//! | `layout` | what the keys and values mean |
//! | `collection`, `index` | the catalog's records, and the entries of a document |
//! | `plan`, `scan`, `read` | choosing an index, reading it, and feeding a pipeline |
//! | `write` | changing documents, in batches and exactly once |
//! | `changes` | events for the change feed, and change streams |
//! | `command` | MongoDB's requests and replies |
//! | `typed` | reads and inserts without a command |

pub mod changes;
mod collection;
mod command;
mod footprint;
mod front_end;
mod index;
mod layout;
mod namespace;
mod plan;
mod read;
mod scan;
pub mod shell;
#[cfg(test)]
mod tests;
mod typed;
mod verify;
mod write;

pub use command::{
    Cursor, Reply, Request, WriteConcern, command_context, command_names, execute,
    is_generic_option,
};
pub use footprint::footprint;
pub use front_end::{Documents, NAME as FRONT_END};
pub use trefoil_mql as mql;
pub use typed::CollectionRef;
pub use write::receipt::Receipt;

/// The release of MongoDB whose behaviour this crate follows.
pub const MONGODB_VERSION: [i32; 3] = [8, 0, 0];
/// The most operations that one write command may hold.
pub const MAX_WRITE_BATCH: usize = 100_000;
