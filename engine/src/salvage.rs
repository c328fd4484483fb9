//! Rescues what is readable from a damaged database.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::backend::file;

/// Something that could not be read.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// Whatever the file held between two keys, which are given decoded.
    Keys {
        /// The last key that was read before the damage, unless it is at the start.
        after: Option<String>,
        /// The first key that was read after the damage, unless it is at the end.
        before: Option<String>,
    },
    /// One or more recent commits.
    Commits {
        /// The log file that held them.
        log: PathBuf,
        /// Where the damage begins.
        offset: u64,
    },
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keys { after, before } => write!(
                f,
                "the keys between {} and {}",
                after.as_deref().unwrap_or("the start"),
                before.as_deref().unwrap_or("the end")
            ),
            Self::Commits { log, offset } => {
                write!(f, "the commits at byte {offset} of {}", log.display())
            }
        }
    }
}

/// Copies every entry and logged commit that passes its checksum into a new file, and says what did not.
/// `source` is only read, and nobody may have it open.
pub fn copy_readable(source: &Path, destination: &Path) -> Result<Vec<Loss>> {
    file::salvage::copy_readable(source, destination)
}
