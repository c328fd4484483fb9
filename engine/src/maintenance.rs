//! Packing a database.

use crate::{Error, Result, Scope};

impl Scope {
    /// Returns unused space to the file system: reclaims what has expired or was dropped, and packs the
    /// rest, in place. Its request can be stopped without loss. Other work goes on, but waits for the last step.
    pub fn compact(&self) -> Result<()> {
        let engine = self.engine();
        if engine.is_shared() {
            let detail = "compact works only on a file".to_owned();
            return Err(Error::BadLocation { location: "PostgreSQL".to_owned(), detail });
        }
        // Rewriting what a model stores takes commits.
        if engine.is_for_reading() {
            return engine.core.backend.compact(self.request());
        }
        engine.settle()?;
        engine.core.front_ends.iter().try_for_each(|front_end| front_end.compact(engine))?;
        engine.settle()?;
        engine.core.backend.compact(self.request())
    }
}
