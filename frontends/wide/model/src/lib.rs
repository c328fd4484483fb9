//! Trefoil's wide-column model: Cassandra's tables, cells and rules, on the engine's ordered keys.
//!
//! This crate knows no query language. It takes [`Mutation`]s through [`apply`], and gives [`Row`]s through a
//! [`Reader`]. `layout.rs` shows how both map onto keys, and `cell.rs` how two writes of one cell are settled.

pub mod catalog;
mod cell;
pub mod changes;
mod error;
mod footprint;
mod fork;
mod front_end;
mod indexing;
mod layout;
mod misdated;
mod mutation;
pub mod names;
mod prefetch;
mod read;
mod reclaim;
mod record;
mod reshaped;
mod row;
mod row_edit;
pub mod schema;
mod slice;
mod token;
mod tombstones;
mod types;
pub mod value;
mod verify;
mod write;

pub use catalog::Table;
pub use cell::Cell;
pub use error::{Error, Result, excerpt};
pub use footprint::footprint;
pub use front_end::Wide;
pub use misdated::latest_misdated;
pub use mutation::{Change, Effect, Mutation};
pub use prefetch::prefetch;
pub use read::{Fetch, Partitions, Probe, Reader, Scan, Wanted, read_row};
pub use row::{Datum, Row};
pub use slice::{Bound, Slice, compare_keys};
pub use token::token;
pub use types::{Field, Type, UserType};
pub use value::Value;
pub use write::{apply, claim};

/// The transaction's clock in seconds, which is how finely cells expire.
fn now_seconds(tx: &trefoil_engine::Transaction) -> i64 {
    second_of(tx.now())
}

fn second_of(time: trefoil_engine::Timestamp) -> i64 {
    time.micros().div_euclid(1_000_000)
}

fn at_second(second: i64) -> trefoil_engine::Timestamp {
    trefoil_engine::Timestamp::from_micros(second.saturating_mul(1_000_000))
}
