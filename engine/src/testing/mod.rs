//! What tests in other crates put under an engine. It is behind a feature that no release has.

mod contents;
mod simulated_disk;
mod unvalidated;
mod wall_clock;

use std::path::Path;
use std::sync::Arc;

pub use self::simulated_disk::{Call, Moment, SimulatedDisk};
pub use self::unvalidated::{Unvalidated, open_unvalidated};
pub use self::wall_clock::WallClock;
pub use crate::backend::file::runs::fuzzing::{read_run, sample_run};
use crate::{Engine, Options, Result, backend};

/// Opens the database `db` on a simulated disk.
pub fn open_on(disk: &SimulatedDisk, options: Options) -> Result<Engine> {
    Engine::start(backend::file::open(Arc::new(disk.clone()), Path::new("db"), &options)?, options)
}
