//! What can go wrong in the engine, and what the caller should do about it.

mod kind;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::kind::ErrorKind;

/// The result of an engine call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An engine failure. It is `Clone` because one failed sync fails every commit that shared it.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// Nothing was written. Run the transaction again.
    #[error("another transaction changed the same data; run the transaction again")]
    Conflict,
    /// Nothing was written. Split the work.
    #[error("the {what} holds {size_bytes} bytes; the limit is {limit_bytes}")]
    TooLarge { what: &'static str, size_bytes: usize, limit_bytes: usize },
    /// Nothing was written.
    #[error("the transaction passed its time limit")]
    TimedOut,
    /// The query was stopped, because nobody waits for it any more.
    #[error("the client has left")]
    Abandoned,
    /// Nothing was written. Ask for less, or allow more time.
    #[error("the request exceeded its time limit of {limit:?}")]
    TimeLimit { limit: std::time::Duration },
    /// Nothing was written.
    #[error("the request was stopped by an operator")]
    Stopped,
    /// Nothing was written. Ask for less, or raise the memory budget.
    #[error("the request needs more than its memory limit of {limit_bytes} bytes")]
    MemoryLimit { limit_bytes: usize },
    /// Nothing was written. Try again later.
    #[error("other requests hold the memory that this one needs; try again")]
    MemoryBusy,
    /// Begin a new transaction.
    #[error("the transaction has already been committed or rolled back")]
    Finished,
    /// `record` asked for the unique `entry` that `owner` holds. All three are keys.
    #[error("duplicate value in unique index {index}")]
    Duplicate { index: String, entry: Vec<u8>, owner: Vec<u8>, record: Vec<u8> },
    /// Nothing was done. Ask an administrator for the right.
    #[error("not authorized: {caller} lacks the {right} right on {what}")]
    Denied { caller: String, right: crate::rights::Right, what: String },
    /// Nothing was done. Work out the caller's rights afresh, and run the request again.
    #[error("the caller's rights may have changed")]
    RightsOutdated,
    /// Choose another name.
    #[error("{kind} {name} already exists")]
    AlreadyExists { kind: &'static str, name: String },
    /// It was never made, or has been dropped.
    #[error("{kind} {name} does not exist")]
    NotFound { kind: &'static str, name: String },
    /// Close the other handle, or reach the database through its server.
    #[error("{} is in use: another process or handle has it open", path.display())]
    InUse { path: PathBuf },
    /// Nothing was lost. Free that much space, or take a backup on another disk, which is packed too.
    #[error(
        "to be compacted, the file must be free to take {more_bytes} bytes more and to be {length_bytes} long: {cause}"
    )]
    NoRoomToCompact { more_bytes: u64, length_bytes: u64, cause: Arc<Error> },
    /// The file was left untouched.
    #[error("{} is not a Trefoil database", path.display())]
    ForeignFile { path: PathBuf },
    /// The file was left untouched. Upgrade Trefoil.
    #[error("{} has format version {found}; this Trefoil reads up to {supported}", path.display())]
    NewerFormat { path: PathBuf, found: u32, supported: u32 },
    /// Put the log back beside the file: it holds the latest commits.
    #[error("the database was not closed, and its log {} is missing or not its own", path.display())]
    MissingLog { path: PathBuf },
    /// Nothing was changed. The log holds the latest commits of the file that it was written for.
    #[error(
        "{} is the log of a database that was not closed, and has been moved or replaced; put that database back, or move its two logs along with it, or delete them if it is no longer wanted",
        path.display()
    )]
    ForeignLog { path: PathBuf },
    /// Nothing more is written. Put the file back if it was moved; if not, take a backup before closing.
    #[error("{} was deleted, moved or replaced while the database was open", path.display())]
    Displaced { path: PathBuf },
    /// It is a fault in Trefoil. Please report it.
    #[error("{work} panicked: {message}")]
    Panicked { work: &'static str, message: String },
    /// Stored bytes are not what was written. Restore a backup, or salvage what is readable.
    #[error("the database is damaged: {detail}")]
    Damaged { detail: String },
    /// The operating system refused a call. Nothing was committed.
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: Arc<io::Error> },
    /// Nothing was written. Delete data, or raise the limit.
    #[error(
        "the database has reached its size limit of {limit_bytes} bytes; delete data or raise the limit"
    )]
    Full { limit_bytes: u64 },
    /// Nothing was written. Deleting, dropping and compacting still work.
    #[error("no space is left on the disk of {}; delete data, or free some", path.display())]
    DiskFull { path: PathBuf },
    /// The commit may or may not survive. Look, after reopening the database if it is a file.
    #[error("the commit's outcome is unknown: {cause}")]
    CommitUnknown { cause: Arc<Error> },
    /// Reads still work. Mend the cause and reopen the database.
    #[error("the database is read-only until it is reopened, after this failure: {cause}")]
    ReadOnly { cause: Arc<Error> },
    /// Nothing was written. Open it for writing.
    #[error("the database was opened read-only")]
    OpenedReadOnly,
    /// Nothing was written. Write to the primary, or promote this one.
    #[error("this database is a standby, and takes no writes until it is promoted")]
    Standby,
    /// Correct the URL, or do what the detail says.
    #[error("{location}: {detail}")]
    BadLocation { location: String, detail: String },
    /// Nothing was written. Try again when the store is back.
    #[error("cannot reach {location}: {detail}")]
    Unreachable { location: String, detail: String },
    /// Nothing was written. The code is the store's SQLSTATE.
    #[error("{location} refused a statement: {detail} (SQLSTATE {code})")]
    Refused { location: String, code: String, detail: String },
    /// Begin a new transaction.
    #[error(
        "the snapshot is too old: it lay idle while space ran out, or this server lost touch with the store"
    )]
    SnapshotExpired,
    /// Nothing was written, and the work is now another server's.
    #[error("another server has taken over the background jobs")]
    LeaseLost,
    /// Read the current data, and follow the feed from now.
    #[error(
        "the change feed does not reach back to that position: it is older than what is kept, the feed was off since, or it is from another database"
    )]
    HistoryLost,
    /// Open the database again.
    #[error("the database is closed")]
    Closed,
    /// A front end's own error, raised in a hook or a job.
    #[error(transparent)]
    FrontEnd(Arc<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Reports stored bytes that cannot be decoded.
    pub fn damaged(detail: impl ToString) -> Self {
        Self::Damaged { detail: detail.to_string() }
    }

    /// Carries a front end's error through the engine.
    pub fn front_end(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::FrontEnd(Arc::new(error))
    }

    pub(crate) fn io(path: &Path, cause: io::Error) -> Self {
        Self::Io { path: path.to_owned(), cause: Arc::new(cause) }
    }

    /// For work that other threads wait on, and that would leave them waiting if it unwound.
    pub(crate) fn catch_panic<T>(work: &'static str, run: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<&str>().copied();
            let message = text.or(panic.downcast_ref::<String>().map(String::as_str));
            Err(Self::Panicked { work, message: message.unwrap_or_default().to_owned() })
        })
    }

    pub(crate) fn cut_short(path: &Path) -> Self {
        Self::damaged(format!("{} is cut short", path.display()))
    }

    pub(crate) fn check_size(
        what: &'static str,
        size_bytes: usize,
        limit_bytes: usize,
    ) -> Result<()> {
        if size_bytes > limit_bytes {
            return Err(Self::TooLarge { what, size_bytes, limit_bytes });
        }
        Ok(())
    }
}
