//! Trefoil's transactional core: ordered keys, snapshots, one catalog, shared indexes, expiry and a queue.
//!
//! The engine knows no data model. A [`FrontEnd`] decides what its keys and values mean, and builds on:
//!
//! | Part | What it gives |
//! |---|---|
//! | [`Key`] | `object id \| family \| tuple`, sorting as its parts do |
//! | [`Transaction`] | a snapshot plus a private write buffer, validated at commit |
//! | [`Scope`] | runs a statement on its own, with retries, or inside an open transaction |
//! | [`Request`] | the caller, time limit, cancellation and memory that a scope carries |
//! | [`catalog`] | named objects with typed definitions; rename and drop are one write |
//! | [`index`] | entry upkeep, uniqueness and builds that let writes go on |
//! | [`expiry`] | one scheduler that reclaims what readers already hide |
//! | [`queue`] | entries numbered in commit order |
//! | [`counters`] | sums that writers add to without conflicts |
//! | [`feed`] | every model's changes, in commit order |
//! | [`replica`] | hands out the log, and applies another database's |
//! | [`check`] | verifies all of the above against the records |
//! | [`rights`] | what a caller other than the owner may reach |
//! | [`Job`] | background work |
//!
//! ```
//! use trefoil_engine::{Engine, Error, Family, Key, Options, catalog};
//!
//! #[derive(Clone, serde::Serialize, serde::Deserialize)]
//! struct Shelf {}
//!
//! impl catalog::Definition for Shelf {
//!     const FRONT_END: &str = "library";
//!     const KIND: &str = "shelf";
//!     type Index = ();
//! }
//!
//! let scope = Engine::in_memory(Options::new())?.scope();
//! let key = scope.write(|tx| {
//!     let shelf = catalog::create(tx, &["poetry"], Shelf {})?;
//!     let key = Key::new(shelf.id, Family::RECORD).with("Dickinson").with(1890_i64);
//!     tx.put(&key, b"Poems".to_vec())?;
//!     Ok::<_, Error>(key)
//! })?;
//! assert_eq!(scope.read()?.get(&key)?.as_deref(), Some(&b"Poems"[..]));
//! # Ok::<_, Error>(())
//! ```

mod backend;
pub mod backup;
pub mod catalog;
pub mod check;
mod clock;
pub mod counters;
mod courtesy;
mod engine;
mod error;
pub mod expiry;
pub mod feed;
mod front_end;
pub mod index;
pub mod inspect;
mod jobs;
pub mod key;
pub mod location;
mod maintenance;
mod options;
pub mod queue;
pub mod replica;
pub mod request;
pub mod rights;
pub mod salvage;
mod statistics;
#[cfg(any(test, feature = "testing"))]
#[doc(hidden)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod trace;
mod transaction;
mod transfer;

pub use backend::{Instance, MAX_VALUE_BYTES};
pub use bytes::Bytes;
pub use clock::{Clock, ManualClock, Setback, Timestamp, Uptime};
pub use engine::Engine;
pub use error::{Error, ErrorKind, Result};
pub use front_end::FrontEnd;
pub use jobs::{Assignment, Job, Next};
pub use key::{Direction, Family, Key, KeyRange, ObjectId, Part};
pub use options::{Durability, Isolation, Options, TransactionOptions};
pub use request::{Request, Reservation};
pub use statistics::Statistics;
pub use transaction::{Cursor, Lookahead, PREFETCH_ITEMS, Reads, Savepoint, Scope, Transaction};
