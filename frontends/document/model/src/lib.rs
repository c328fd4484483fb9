//! Trefoil's document model: MongoDB's collections on the engine's keys.
//!
//! Everything is reached through [`execute`], which takes one of MongoDB's commands. The wire
//! protocol, the shell and the Rust API differ only in how they come by that command. The language
//! inside a command lives in [`trefoil_mql`]; this crate adds what needs storage:
//!
//! | Module | Its job |
//! |---|---|
//! | `layout` | what the keys and values mean |
//! | `collection`, `index` | the catalog's records, and the entries of a document |
//! | `plan`, `scan`, `read` | choosing an index, reading it, and feeding a pipeline |
//! | `by_id` | a short cut past those, for the Rust API's reads of one `_id` |
//! | `write` | changing documents, in batches and exactly once |
//! | `changes` | events for the change feed, and change streams |
//! | `command` | MongoDB's requests and replies |

mod by_id;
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
mod verify;
mod write;

pub use by_id::find_by_id;
pub use command::{
    Cursor, Reply, Request, WriteConcern, command_context, command_names, execute,
    is_generic_option,
};
pub use footprint::footprint;
pub use front_end::{Documents, NAME as FRONT_END};
pub use trefoil_mql as mql;
pub use write::receipt::Receipt;

/// The release of MongoDB whose behaviour this crate follows.
pub const MONGODB_VERSION: [i32; 3] = [8, 0, 0];
/// The most operations that one write command may hold.
pub const MAX_WRITE_BATCH: usize = 100_000;
