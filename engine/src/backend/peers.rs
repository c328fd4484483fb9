//! What a backend adds when several servers have one database open at once.

use std::sync::Arc;

use crate::{Clock, Error, Result, Timestamp};

/// Names one opening of a database.
pub type Instance = [u8; 12];

pub(crate) fn new_instance() -> Result<Instance> {
    let mut instance = Instance::default();
    getrandom::fill(&mut instance)
        .map_err(|cause| Error::front_end(std::io::Error::other(cause.to_string())))?;
    Ok(instance)
}

/// One term of the right to run background jobs. A commit that names it fails once the term is over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub(crate) struct Lease(pub(super) i64);

/// Has the named job, or every job, run at a time.
pub(crate) type Waker = Box<dyn Fn(Option<&str>, Timestamp) + Send + Sync>;

pub(crate) trait Peers {
    /// What the others know this server by.
    fn instance(&self) -> Instance;

    /// False once that server has closed, or has been silent for long.
    fn is_running(&self, instance: Instance) -> Result<bool>;

    /// The clock that they all go by.
    fn clock(&self) -> Arc<dyn Clock>;

    /// The lease, if this server held it when it last heard. From now on it takes it whenever it is free.
    fn lease(&self) -> Result<Option<Lease>>;

    /// Tells whoever holds the lease when to run a job.
    fn wake(&self, job: &str, time: Timestamp);

    /// `waker` hears what the others ask for, and wakes every job when a term begins. A server without
    /// one runs no jobs by itself, and loses the lease to any that does.
    fn set_waker(&self, waker: Waker);

    /// Makes later positions in queues come after those of the commit with this number.
    fn skip_positions_through(&self, commit: u64) -> Result<()>;
}
