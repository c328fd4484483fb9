//! The time-series model: InfluxDB's organizations, buckets, measurements, tags and typed fields.
//!
//! ```text
//!  write, delete --> the bucket's queue --fold--> pages, chunks, series records, tag index
//!                           \                      /
//!                            `--- a read merges --'
//! ```
//!
//! A write stages its whole batch in the caller's transaction, so points commit and roll back with
//! everything else and writers do not conflict. A background job folds the queue into compressed
//! columns. `layout.rs` shows every key.
//!
//! [`Store`] changes things. [`Snapshot`] looks them up and opens a [`Reader`], which scans,
//! aggregates and lists for both query languages.
//!
//! ```
//! use trefoil_engine::{Engine, Options};
//! use trefoil_series::{Aggregate, BucketSettings, Precision, Predicate, Store, TimeRange, TimeSeries};
//!
//! let engine = Engine::in_memory(Options::new().front_end(TimeSeries::new()))?;
//! let store = Store::new(engine.scope());
//! let bucket = store.create_bucket(&store.default_organization()?, "home", BucketSettings::default())?;
//! let lines = b"air,room=den temp=20 10\nair,room=den temp=22 20";
//! store.write(&bucket, &trefoil_series::parse_lines(lines, Precision::Seconds).batch)?;
//!
//! let reader = store.snapshot()?.read(&bucket)?;
//! for series in reader.scan(TimeRange::ALL, &Predicate::tag("room", "den"))? {
//!     let mean = series?.columns[0].aggregate(Aggregate::Mean, |_| TimeRange::ALL).next();
//!     assert_eq!(mean.transpose()?.map(|window| window.value), Some(21.0.into()));
//! }
//! # Ok::<_, trefoil_series::Error>(())
//! ```

mod backfill;
mod batch;
mod block;
mod buckets;
pub mod changes;
mod chunk;
mod databases;
mod delete;
mod encoding;
mod error;
mod fold;
mod footprint;
mod front_end;
mod held;
mod layout;
mod line_protocol;
mod names;
mod pattern;
mod point;
mod predicate;
mod read;
mod recent;
mod series_key;
mod shuffle;
mod staged;
mod store;
#[cfg(test)]
mod tests;
pub mod time;
mod upkeep;
mod value;
mod verify;
mod write;
mod write_lines;

pub use batch::Batch;
pub use block::{Block, Values};
pub use buckets::{Bucket, BucketSettings, Id, Organization};
pub use databases::{DEFAULT_POLICY, Mapping};
pub use error::{Error, Result};
pub use front_end::{Dependents, NAME as FRONT_END, TimeSeries};
pub use held::Held;
pub use line_protocol::{
    LineError, LineWriter, Parsed, ends_inside_string, parse_field_value, parse_lines,
};
pub use pattern::Pattern;
pub use point::Point;
pub use predicate::{Predicate, Subject};
pub use read::{Aggregate, Blocks, Column, Reader, Scan, Series, WindowValue};
pub use series_key::SeriesKey;
pub use store::{QUERY_TIME_LIMIT, Snapshot, Store};
pub use time::{Precision, TimeRange};
pub use value::{FieldType, FieldValue};
pub use write::{Rejection, RejectionCause};
pub use write_lines::{OnBadLine, Written};
