//! What an operator watches.

/// Counts since the database was opened, and its state now.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// Transactions that wrote something and passed validation.
    pub commits: u64,
    /// Attempts that lost to another writer, whether or not they were retried.
    pub conflicts: u64,
    /// Times that recent commits were moved from the log into the file.
    pub checkpoints: u64,
    /// Transactions and cursors that are open. Each keeps old data from being freed.
    pub open_snapshots: u64,
    /// What requests hold of the memory pool.
    pub reserved_memory_bytes: u64,
    /// The space that the main file takes on the disk.
    pub file_bytes: u64,
    /// The size of the two log files.
    pub log_bytes: u64,
    /// Whether new data is refused, because the size limit is reached or the disk is full.
    pub is_full: bool,
    /// Whether a failure has stopped all writing until the database is reopened.
    pub is_read_only: bool,
}
