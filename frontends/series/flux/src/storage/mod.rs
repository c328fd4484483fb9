//! Where Flux meets the series model: reading, pushing work down, listing and writing.
//!
//! | After `from()`                                   | Becomes                                      |
//! |--------------------------------------------------|----------------------------------------------|
//! | `range`                                          | the scan's time range                        |
//! | `filter` on tags, `_measurement` and `_field`    | the scan's predicate                         |
//! | `count sum mean min max first last`              | one aggregate for each column                |
//! | `window` and one of those, or `aggregateWindow`  | window aggregates                            |
//! | the same after `group`, `keep`, `drop`, `rename` | a row for each column and window, combined   |
//! | `limit`, `tail`, a `sort` by time with a limit   | the first or last points of each column      |
//! | `keys`, `columns`, `distinct` of a tag           | the first point of each column               |

mod aggregate;
mod filter;
mod push_down;
mod query;
mod read;
mod schema;
mod write;

pub(crate) use aggregate::{PARTIAL_COUNT, PARTIAL_MEAN, WindowRows};
pub(crate) use filter::terms;
pub(crate) use query::QUERY;
pub(crate) use read::Read;
pub(crate) use schema::SCHEMA;
use trefoil_series::Bucket;
pub(crate) use write::Writes;

use crate::Result;
use crate::error::{bail, unsupported};
use crate::library::natives;
use crate::runtime::{Call, Name, Native};

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "from"("bucket bucketID org orgID host token") => |call| Read::of(call)?.stream(call),
    "buckets"("org orgID host token") => schema::buckets,
    "to"("<-tables bucket bucketID org orgID host token timeColumn measurementColumn tagColumns fieldFn") => write::to,
};

pub(crate) static WIDE_TO: &[Native] = natives! {
    "wideTo"("<-tables bucket bucketID org orgID host token") => write::wide_to,
};

pub(crate) static EXPERIMENTAL: &[Native] = natives! {
    "to"("<-tables bucket bucketID org orgID host token") => write::wide_to,
};

pub(crate) static CARDINALITY: &[Native] = natives! {
    "cardinality"("bucket bucketID org orgID host token start stop predicate") => schema::cardinality,
};

pub(crate) static DATABASES: &[Native] = natives! {
    "databases"("org orgID host token") => schema::databases,
};

/// The organization that a call names, or the script's own.
fn organization(call: &Call) -> Result<trefoil_series::Organization> {
    if call.optional::<Name>("host")?.is_some_and(|host| !host.is_empty()) {
        return Err(unsupported(format!("{}(host:), which reaches the network,", call.name)));
    }
    Ok(
        match call
            .optional::<Name>("org")?
            .or(call.optional("orgID")?)
            .filter(|name| !name.is_empty())
        {
            Some(name_or_id) => call.context.snapshot.organization(&name_or_id)?,
            None => call.context.organization.clone(),
        },
    )
}

fn bucket(call: &Call) -> Result<Bucket> {
    let Some(name_or_id) = call.optional::<Name>("bucket")?.or(call.optional("bucketID")?) else {
        bail!("{}() needs bucket or bucketID", call.name);
    };
    Ok(call.context.snapshot.bucket(&organization(call)?, &name_or_id)?)
}
