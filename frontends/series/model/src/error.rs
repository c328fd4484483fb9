//! What can go wrong with time series.

use crate::encoding::Damaged;
use crate::{LineError, Rejection};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. The call that returns one has changed nothing.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// A name, point, pattern or setting is not acceptable.
    #[error("{0}")]
    Invalid(String),
    /// A line of line protocol does not parse.
    #[error(transparent)]
    Line(#[from] LineError),
    /// A point has a field of the wrong type, or is too old.
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// `kind` is `organization`, `bucket`, `mapping` or `task`.
    #[error("{kind} {name:?} not found")]
    NotFound { kind: &'static str, name: String },
    #[error("database not found: {name}")]
    DatabaseNotFound { name: String },
    #[error("retention policy not found: {name}")]
    PolicyNotFound { name: String },
    #[error("{kind} with name {name} already exists")]
    AlreadyExists { kind: &'static str, name: String },
    #[error(transparent)]
    Engine(#[from] trefoil_engine::Error),
}

impl Error {
    pub(crate) fn not_found(kind: &'static str, name: impl ToString) -> Self {
        Self::NotFound { kind, name: name.to_string() }
    }

    /// Whether it lacked only the memory that other requests hold.
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Engine(trefoil_engine::Error::MemoryBusy))
    }

    /// For the engine's hooks and jobs.
    pub fn into_engine(self) -> trefoil_engine::Error {
        match self {
            Self::Engine(error) => error,
            other => trefoil_engine::Error::front_end(other),
        }
    }
}

impl From<Damaged> for Error {
    fn from(Damaged(detail): Damaged) -> Self {
        trefoil_engine::Error::damaged(format!("in a bucket, {detail}")).into()
    }
}
