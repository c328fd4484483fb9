//! What a database does with archives.

use std::path::PathBuf;
use std::time::Duration;

/// Where a database sends its commits, and where a standby gets them. A place is a folder or an `s3://` URL.
#[derive(Debug, Clone)]
pub struct Settings {
    /// Where to send. A standby begins to once it is promoted.
    pub archive: Option<PathBuf>,
    /// How far back a restore can go.
    pub keep: Duration,
    /// How much may wait on the local disk while the archive is away.
    pub backlog_bytes: u64,
    /// The archive that it follows as a standby.
    pub follow: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            archive: None,
            keep: Duration::from_hours(30 * 24),
            backlog_bytes: 1 << 30,
            follow: None,
        }
    }
}

/// Tests make these small.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sizes {
    /// A segment ends with the group that takes it past this, and so does a part of a base with its entry.
    pub(crate) object_bytes: usize,
    /// No new base is made for less log than this.
    pub(crate) least_log_bytes: u64,
    /// What a standby applies in one commit.
    pub(crate) batch_bytes: usize,
    /// The most that a standby changes in one commit to cross a gap.
    pub(crate) leap_bytes: usize,
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            object_bytes: 4 << 20,
            least_log_bytes: 64 << 20,
            batch_bytes: 2 << 20,
            leap_bytes: 64 << 20,
        }
    }
}
