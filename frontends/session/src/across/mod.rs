//! Where the models meet: each as a source of rows for the others' queries, and MongoDB commands
//! that speak the other languages.

#[cfg(feature = "series")]
mod bucket;
#[cfg(feature = "documents")]
mod collection;
#[cfg(feature = "documents")]
pub(crate) mod commands;
#[cfg(feature = "wide")]
pub(crate) mod cql_values;
#[cfg(feature = "series")]
mod newest_first;
#[cfg(feature = "series")]
mod series_rows;
#[cfg(feature = "wide")]
mod table;

use std::sync::Arc;

use trefoil_common::{Error, Kind, Result, RowSource, Source, Sources};
use trefoil_engine::Transaction;

pub(crate) const SOURCES: Sources = Sources(open);

#[allow(unused_variables, unreachable_patterns, reason = "it depends on which models are built")]
fn open(tx: &Transaction, source: &Source) -> Result<Arc<dyn RowSource>> {
    match source {
        #[cfg(feature = "documents")]
        Source::Collection { database, name } => collection::open(tx, database, name),
        #[cfg(feature = "series")]
        Source::Bucket { organization, name, windows } => {
            bucket::open(tx, organization.as_deref(), name, windows.as_ref())
        }
        #[cfg(feature = "wide")]
        Source::Table { name } => table::open(tx, name),
        Source::Collection { .. } => Err(not_built("a collection", "documents")),
        Source::Bucket { .. } => Err(not_built("a bucket", "series")),
        Source::Table { .. } => Err(not_built("a table", "wide")),
    }
}

fn not_built(what: &str, feature: &str) -> Error {
    Kind::Unsupported
        .because(format!("{what} needs the `{feature}` feature, which this build lacks"))
}

/// The items of what may have failed to open, or else the failure alone.
#[cfg(any(feature = "series", feature = "wide"))]
fn flattened<T>(
    opened: Result<impl Iterator<Item = Result<T>>>,
) -> impl Iterator<Item = Result<T>> {
    let (items, failure) = match opened {
        Ok(items) => (Some(items), None),
        Err(failure) => (None, Some(Err(failure))),
    };
    items.into_iter().flatten().chain(failure)
}
