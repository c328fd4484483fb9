//! What the models and languages share: the [`calendar`], the external [`sort`], [`forecast`]s, and the way that a
//! query in one model reads another without either knowing the other.
//!
//! ```text
//! Flux, a pipeline --conditions, order--> RowSource --> a collection, a table or a bucket
//!                  <--------rows---------
//! ```
//!
//! The session registers [`Sources`] with the engine, and a language calls [`open`] with its own
//! transaction, which carries the snapshot and the caller's rights. A [`Condition`] only lets a source
//! skip rows: the reader tests each row again by its own language's rules.

pub mod calendar;
mod condition;
mod error;
pub mod forecast;
pub mod parallel;
pub mod parsed;
pub mod sort;
mod value;

use std::sync::Arc;

pub use condition::{Condition, Test};
pub use error::{Error, Kind, Result};
use trefoil_engine::Transaction;
pub use value::{MILLISECOND, Name, Row, Type, Value};

/// Rows, computed as they are read.
pub type Rows = Box<dyn Iterator<Item = Result<Row>> + Send>;

/// Rows cut into consecutive runs, each of which is read only as far as its reader goes.
pub type Runs = Box<dyn Iterator<Item = Result<Rows>> + Send>;

/// One term of an order. Null is least, texts compare by their bytes, and times count to the millisecond.
#[derive(Debug, Clone)]
pub struct Order {
    /// The column.
    pub column: Name,
    /// Whether the greatest value comes first.
    pub descending: bool,
}

/// Something to read, by name.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub enum Source {
    /// A collection or a view. A nested field is a column with a dotted name.
    Collection { database: String, name: String },
    /// A table, named as in CQL: `keyspace.table`.
    Table { name: String },
    /// A bucket. Each value of each field is a row, or else each window is.
    Bucket { organization: Option<String>, name: String, windows: Option<Windows> },
}

/// Asks a bucket for one aggregate for each field, series and window.
#[derive(Debug, Clone)]
pub struct Windows {
    /// Their width. One of them starts with 1970. With none, a selector takes one point of all time, which keeps its own.
    pub nanoseconds: Option<i64>,
    /// The aggregate's name, such as `mean`.
    pub aggregate: String,
}

/// An open [`Source`], under one snapshot.
pub trait RowSource: Send + Sync {
    /// At least the rows that meet all of `conditions`, in the order that they have among all rows.
    /// They have at least `columns`, if those are given. A reader that needs only the first rows stops early.
    fn read(&self, conditions: &[Condition], columns: Option<&[Name]>) -> Result<Rows>;

    /// The same rows, cut into runs such as series or partitions, each of which is in `order` as a stable sort would
    /// leave it. So a reader that wants the first `n` in that order needs only the first `n` of each run that pass its
    /// tests. `None` if the source would have to sort.
    fn read_sorted(
        &self,
        _conditions: &[Condition],
        _columns: Option<&[Name]>,
        _order: &[Order],
    ) -> Result<Option<Runs>> {
        Ok(None)
    }

    /// The columns that every row has, if they are fixed.
    fn schema(&self) -> Option<Vec<(Name, Type)>> {
        None
    }

    /// Whether asking for one value of `column` is known to spare reading everything.
    fn has_index(&self, column: &str) -> bool;
}

/// Opens a source, if the transaction's caller may read it.
pub type Open = fn(&Transaction, &Source) -> Result<Arc<dyn RowSource>>;

/// The service through which any language finds the session's sources.
pub struct Sources(pub Open);

/// Opens `source` under the snapshot and the rights of `tx`.
pub fn open(tx: &Transaction, source: &Source) -> Result<Arc<dyn RowSource>> {
    match tx.engine().service::<Sources>() {
        Some(Sources(open)) => open(tx, source),
        None => Err(Kind::Unsupported.because("reading another model needs a session")),
    }
}
