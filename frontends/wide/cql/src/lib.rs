//! CQL, the Cassandra Query Language: text becomes a plan, and the plan calls on the wide-column model.
//!
//! ```text
//! text --syntax--> tree --plan--> typed expressions and restrictions --run--> mutations, or a cursor of rows
//! ```
//!
//! A [`Prepared`] statement keeps its tree and its plan, and plans again whenever its table has changed.

pub mod call;
mod define;
mod describe;
mod expr;
mod functions;
mod import;
mod plan;
mod prepared;
mod relation;
mod restrictions;
mod rows;
mod run;
mod select;
mod service;
mod syntax;
mod system;
#[cfg(test)]
mod tests;
mod write;

use std::net::SocketAddr;

pub use import::Importer;
pub use plan::{Shape, stored_table};
pub use prepared::{Prepared, StatementId};
pub use rows::{Page, Rows, Spec, Values};
pub use run::Param;
pub use service::Cql;
pub use syntax::roles::{PERMISSIONS, Resource, RoleOptions, RoleStatement};
pub use syntax::{parse_name, parsed_bytes, split_script};
pub use system::{CQL_VERSION, Node, SchemaDigest};
use trefoil_wide::Value;
pub use trefoil_wide::{Error, Result};

/// What a client sends along with a statement.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// A value for each bind marker, in order.
    pub params: Vec<Param>,
    /// The write time, in microseconds, unless the statement has its own. The default is the database's clock.
    pub timestamp: Option<i64>,
    /// The most rows that the client will take at once, if it pages.
    pub page_size: Option<usize>,
    /// Where the page before this one ended.
    pub paging_state: Option<Value>,
    /// The shape that the client believes the statement to have. If that is out of date, it gets [`Error::Stale`].
    pub shape: Option<std::sync::Arc<Shape>>,
    /// The address that the client reached, which `system.local` reports.
    pub address: Option<SocketAddr>,
}

/// What a statement gave.
pub enum Outcome {
    /// Nothing to report.
    Done,
    /// The result of a query or of a conditional write.
    Rows(Rows),
    /// `USE`: the caller should make this its current keyspace.
    Keyspace(String),
    /// The schema was changed.
    SchemaChange(SchemaChange),
}

/// A statement that begins or ends a transaction. Only a session can run one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// `BEGIN`
    Begin,
    /// `COMMIT`
    Commit,
    /// `ROLLBACK`
    Rollback,
}

/// What a batch says of itself. All kinds are atomic and isolated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchKind {
    /// Holds no writes to counters.
    Logged,
    /// Holds either kind of write.
    Unlogged,
    /// Holds only writes to counters.
    Counter,
}

/// A change to the schema, in the native protocol's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaChange {
    /// `CREATED`, `UPDATED` or `DROPPED`.
    pub change: &'static str,
    /// `KEYSPACE`, `TABLE` or `TYPE`.
    pub target: &'static str,
    /// The keyspace that changed, or that holds what did.
    pub keyspace: String,
    /// The table or type.
    pub name: Option<String>,
}
