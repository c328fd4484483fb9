//! What tests in other crates put under an engine. It is behind a feature that no release has.

mod contents;
mod simulated_disk;
mod unvalidated;
mod wall_clock;

use std::sync::Arc;

pub use self::simulated_disk::{Call, Moment, SimulatedDisk};
pub use self::unvalidated::{Unvalidated, open_unvalidated};
pub use self::wall_clock::WallClock;
pub use crate::backend::Step;
pub use crate::backend::file::migration::sample::in_format_1;
pub use crate::backend::file::runs::fuzzing::{read_run, sample_run};
use crate::{Engine, Options, Result};

/// Opens the database `db` on a simulated disk.
pub fn open_on(disk: &SimulatedDisk, options: Options) -> Result<Engine> {
    Engine::open("db", on(disk, options))
}

/// Has whatever takes these options use a simulated disk.
pub fn on(disk: &SimulatedDisk, options: Options) -> Options {
    Options { disk: Arc::new(disk.clone()), ..options }
}

/// Does some of the background work of a database on a disk [without threads](SimulatedDisk::without_threads).
/// A failure makes the database read-only, as it would on a thread.
pub fn step(engine: &Engine, step: Step) {
    engine.core.backend.log().inspect(|log| log.step(step));
}
