//! A second copy of a database: a continuous archive, restores to any moment in it, and standbys that follow it.
//!
//! An archive is the database's log, cut into numbered [segments](segment), and now and then a [base copy](base) of
//! all its entries. A base and the segments after it give every later state:
//!
//! ```text
//!  log/     1 - 2 - 3 - 4 - 5       6 - 7 - 8       each segment names the checksum of the one before
//!  bases/   A           B           C
//!           \___ a stretch ___/ gap \_ another _/   a gap: commits that were never sent
//! ```
//!
//! No object ever changes, and each is made only if its name is free. So of two databases that write to one archive,
//! only one gets the next segment, and the other finds out.
//!
//! | To | see |
//! |---|---|
//! | write | the [`outbox`] of synced commits, the [`sender`] and its [`terms`], the [`copier`] of bases, [`trim`], and the [`keeper`] of openings without the archive |
//! | read | a [`survey`] of what is there, the [`replay`] of segments, and a [`restore`](mod@restore) |
//! | run | the [`replicator`], which has the threads and is all that the engine sees |
//! | store | an [`archive`] of [`object`]s in a [`store`] |

#![allow(rustdoc::private_intra_doc_links)]

mod archive;
mod archiver;
mod base;
mod copier;
mod error;
mod follower;
mod keeper;
mod object;
mod outbox;
mod replay;
mod replicator;
mod restore;
mod segment;
mod sender;
mod settings;
mod signal;
mod store;
mod survey;
mod terms;
#[cfg(any(test, feature = "testing"))]
#[doc(hidden)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod time;
mod trim;

pub use self::archive::Archive;
pub use self::error::{Error, Result};
pub use self::keeper::keeping_commits;
pub use self::replicator::open;
pub use self::restore::{Progress, Restored};
pub use self::settings::Settings;
pub use self::survey::{Span, Survey};
