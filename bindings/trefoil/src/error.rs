//! One error type for every model.

use std::{fmt, io};

/// The result of a call on a database.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A failure. Its [`kind`](Error::kind) says what to do about it, and its message names the cause.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    cause: Cause,
}

/// The kinds of failure, each with its own remedy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The statement or its data is wrong. Correct it.
    Invalid,
    /// It asks for something that Trefoil does not do.
    Unsupported,
    /// The file, collection, bucket, table or index is not there.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// A unique key or index already holds the value.
    Duplicate,
    /// Another transaction changed the same data, and nothing was written. Run the transaction again.
    Conflict,
    /// A stated limit of size or memory was passed. Split the work.
    TooLarge,
    /// A time limit was passed.
    TimedOut,
    /// Another process or handle has the file open, the port is taken, or a snapshot is in the way of `compact`.
    InUse,
    /// The file is not a Trefoil database, or is from a later release. It was left untouched.
    Incompatible,
    /// Stored data is damaged, or a log and its file have been parted. Restore a backup.
    Damaged,
    /// The disk or the PostgreSQL server failed or is full, and nothing was committed.
    Io,
    /// The file has reached its size limit, and nothing was committed. Delete data, or raise the limit.
    Full,
    /// The disk or the connection failed during the commit, which may or may not survive. Look, after reopening a file.
    CommitUnknown,
    /// The change feed no longer holds what follows that position. Read the current data, and follow it anew.
    HistoryLost,
    /// The database or the transaction has ended.
    Closed,
    /// Other calls hold the memory that this one needs, and nothing was written. Try again.
    Busy,
    /// The database is a standby, and nothing was written. Write to its primary, or promote it.
    Standby,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, cause: impl Into<Cause>) -> Self {
        Self { kind, cause: cause.into() }
    }

    /// For a call that was given a path, where a file that is missing or in the way is no failure of the disk.
    pub(crate) fn of_path(error: trefoil_engine::Error) -> Self {
        let kind = match &error {
            trefoil_engine::Error::Io { cause, .. } => match cause.kind() {
                io::ErrorKind::NotFound => ErrorKind::NotFound,
                io::ErrorKind::AlreadyExists => ErrorKind::AlreadyExists,
                _ => ErrorKind::Io,
            },
            other => ErrorKind::of_engine(other),
        };
        Self::new(kind, error)
    }

    pub(crate) fn of_archive(error: trefoil_archive::Error) -> Self {
        use trefoil_archive::Error as Archive;
        let kind = match error {
            Archive::Engine(cause) => return Self::of_path(cause),
            Archive::Away { .. } | Archive::Unsent { .. } => ErrorKind::Io,
            Archive::Empty { .. } | Archive::Outside { .. } => ErrorKind::NotFound,
            Archive::Taken { .. } => ErrorKind::InUse,
            Archive::Newer { .. } => ErrorKind::Incompatible,
            _ if error.is_damage() => ErrorKind::Damaged,
            _ => ErrorKind::Invalid,
        };
        Self::new(kind, error)
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl ErrorKind {
    pub(crate) fn of_engine(error: &trefoil_engine::Error) -> Self {
        use trefoil_engine::ErrorKind as Engine;
        match error.kind() {
            Engine::Conflict | Engine::SnapshotTooOld => Self::Conflict,
            Engine::Busy => Self::Busy,
            Engine::TimedOut | Engine::TimeLimit | Engine::Cancelled => Self::TimedOut,
            Engine::Closed | Engine::Finished => Self::Closed,
            Engine::CommitUnknown => Self::CommitUnknown,
            Engine::Invalid | Engine::Denied => Self::Invalid,
            Engine::NotFound => Self::NotFound,
            Engine::AlreadyExists => Self::AlreadyExists,
            Engine::Duplicate => Self::Duplicate,
            Engine::TooLarge | Engine::MemoryLimit => Self::TooLarge,
            Engine::HistoryLost => Self::HistoryLost,
            Engine::SizeLimit => Self::Full,
            Engine::Standby => Self::Standby,
            Engine::InUse => Self::InUse,
            Engine::Incompatible => Self::Incompatible,
            Engine::Damaged => Self::Damaged,
            Engine::Unreachable | Engine::DiskFull | Engine::Failed => Self::Io,
        }
    }
}

#[doc(hidden)]
impl From<trefoil_engine::Error> for Error {
    fn from(error: trefoil_engine::Error) -> Self {
        Self::new(ErrorKind::of_engine(&error), error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl std::error::Error for Error {}
