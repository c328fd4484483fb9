//! One file, three data models, one transaction.
//!
//! Open a [`Database`], and reach documents, time series and wide-column rows through the calls of
//! [`Scope`]. The same calls work inside [`Database::transaction`], where they commit or roll back together.

pub mod archive;
pub mod changes;
mod database;
#[cfg(feature = "documents")]
pub mod documents;
mod error;
#[cfg(feature = "files")]
mod files;
mod options;
#[cfg(feature = "series")]
pub mod series;
#[cfg(feature = "serve")]
mod serve;
#[cfg(feature = "wide")]
pub mod wide;

pub use archive::Archive;
#[doc(hidden)]
pub use archive::open_engine;
pub use database::{Database, Scope, Transaction};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "files")]
pub use files::FileReport;
pub use options::{Durability, Isolation, Options, TestClock, TransactionOptions};
#[cfg(feature = "serve")]
pub use serve::{ServeOptions, Server};
pub use trefoil_engine::check::{Finding, Report as CheckReport};
pub use trefoil_engine::salvage::{Loss, Report as SalvageReport};
// For the command line, which checks its options before it opens the database.
#[cfg(feature = "serve")]
#[doc(hidden)]
pub use serve::{Plan as ServePlan, Refusal as ServeRefusal};

/// The manual's Rust examples run as tests.
#[cfg(all(doctest, feature = "documents", feature = "series", feature = "wide"))]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;

    #[doc = include_str!("../../../docs/documents.md")]
    struct Documents;

    #[doc = include_str!("../../../docs/series.md")]
    struct Series;

    #[doc = include_str!("../../../docs/wide-columns.md")]
    struct WideColumns;

    #[doc = include_str!("../../../docs/changes.md")]
    struct Changes;

    #[doc = include_str!("../../../docs/archive.md")]
    struct Archive;
}
