//! What a failure means to whoever asked. Every way in maps these kinds, and none looks at single errors to
//! decide whether a client should try again.

use super::Error;
use crate::backend::file::space;

/// PostgreSQL's SQLSTATE for it.
const DISK_FULL: &str = "53100";

/// The kinds of [`Error`]. The list is exhaustive, so that a new kind cannot be left out of a protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    // Nothing was written, and the same request may succeed if it is sent again.
    /// Another transaction changed the same data.
    Conflict,
    /// Its snapshot is no longer kept.
    SnapshotTooOld,
    /// The transaction's time ran out, as a rule while it waited for others.
    TimedOut,
    /// Others hold the memory that it needs.
    Busy,
    /// A shared store cannot be reached.
    Unreachable,
    /// The database is closing.
    Closed,

    /// The commit may or may not survive.
    CommitUnknown,

    // Nothing was written, and the same request would fail again.
    /// It is wrong in itself.
    Invalid,
    /// Its caller lacks a right.
    Denied,
    /// What it names is not there.
    NotFound,
    /// What it makes is there already.
    AlreadyExists,
    /// A unique index holds the value already.
    Duplicate,
    /// What it writes is too large.
    TooLarge,
    /// It needs more memory than one request may have.
    MemoryLimit,
    /// It needs more time than it was given.
    TimeLimit,
    /// Its client has left, or an operator has stopped it.
    Cancelled,
    /// Its transaction has ended.
    Finished,
    /// The change feed does not reach back that far.
    HistoryLost,

    // Nothing was written, and an operator has to act.
    /// The file has reached its size limit.
    SizeLimit,
    /// The disk is full.
    DiskFull,
    /// Another process has the file, or a snapshot is in the way.
    InUse,
    /// The database is a standby.
    Standby,
    /// The file is not one that this release reads.
    Incompatible,
    /// Stored data is damaged, or a log and its file have been parted.
    Damaged,
    /// The disk, the store or Trefoil itself has failed.
    Failed,
}

impl Error {
    /// What it means to whoever asked.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Conflict | Self::LeaseLost => ErrorKind::Conflict,
            Self::SnapshotExpired => ErrorKind::SnapshotTooOld,
            Self::TimedOut => ErrorKind::TimedOut,
            Self::MemoryBusy => ErrorKind::Busy,
            Self::Unreachable { .. } => ErrorKind::Unreachable,
            Self::Closed => ErrorKind::Closed,
            Self::CommitUnknown { .. } => ErrorKind::CommitUnknown,
            Self::BadLocation { .. } | Self::FrontEnd(_) => ErrorKind::Invalid,
            Self::Denied { .. } | Self::RightsOutdated | Self::OpenedReadOnly => ErrorKind::Denied,
            Self::NotFound { .. } => ErrorKind::NotFound,
            Self::AlreadyExists { .. } => ErrorKind::AlreadyExists,
            Self::Duplicate { .. } => ErrorKind::Duplicate,
            Self::TooLarge { .. } => ErrorKind::TooLarge,
            Self::MemoryLimit { .. } => ErrorKind::MemoryLimit,
            Self::TimeLimit { .. } => ErrorKind::TimeLimit,
            Self::Abandoned | Self::Stopped => ErrorKind::Cancelled,
            Self::Finished => ErrorKind::Finished,
            Self::HistoryLost => ErrorKind::HistoryLost,
            Self::Full { .. } => ErrorKind::SizeLimit,
            Self::DiskFull { .. } | Self::NoRoomToCompact { .. } => ErrorKind::DiskFull,
            Self::Io { cause, .. } if space::is_lacking(cause) => ErrorKind::DiskFull,
            Self::Refused { code, .. } if code == DISK_FULL => ErrorKind::DiskFull,
            Self::ReadOnly { cause } if cause.is_out_of_space() => ErrorKind::DiskFull,
            Self::Standby => ErrorKind::Standby,
            Self::InUse { .. } => ErrorKind::InUse,
            Self::ForeignFile { .. } | Self::NewerFormat { .. } => ErrorKind::Incompatible,
            Self::MissingLog { .. } | Self::ForeignLog { .. } | Self::Damaged { .. } => {
                ErrorKind::Damaged
            }
            Self::Io { .. }
            | Self::Refused { .. }
            | Self::ReadOnly { .. }
            | Self::Displaced { .. }
            | Self::Panicked { .. } => ErrorKind::Failed,
        }
    }

    /// Whether nothing was written because the disk is full or the file has reached its size limit.
    pub fn is_out_of_space(&self) -> bool {
        matches!(self.kind(), ErrorKind::DiskFull | ErrorKind::SizeLimit)
    }

    /// Whether a shared store was lost, before a commit or during one. It may be back for the next try.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::CommitUnknown { cause } => cause.is_outage(),
            other => other.kind() == ErrorKind::Unreachable,
        }
    }
}
