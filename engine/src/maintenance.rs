//! Packing a database.

use crate::{Engine, Error, Result};

impl Engine {
    /// Returns unused space to the file system: reclaims what has expired or was dropped, and packs the
    /// rest, in place. It can be interrupted without loss. Other work goes on, but waits for the last step.
    pub fn compact(&self) -> Result<()> {
        if self.is_shared() {
            let detail = "compact works only on a file".to_owned();
            return Err(Error::BadLocation { location: "PostgreSQL".to_owned(), detail });
        }
        self.settle()?;
        self.core.front_ends.iter().try_for_each(|front_end| front_end.compact(self))?;
        self.settle()?;
        self.core.backend.compact()
    }
}
