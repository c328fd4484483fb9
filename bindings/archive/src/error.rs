//! What can go wrong with an archive.

use trefoil_engine::Timestamp;

use crate::time::shown;

/// The result of a call on an archive.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. `place` is the archive as its user named it, and `name` one of its objects.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// Correct the settings.
    #[error("{0}")]
    Invalid(String),
    /// Try again when it is back.
    #[error("cannot reach the archive {place}: {detail}")]
    Away { place: String, detail: String },
    #[error("{place} holds no archive that can be restored yet")]
    Empty { place: String },
    #[error("{name} is missing from the archive {place}")]
    Missing { place: String, name: String },
    #[error("{name} in the archive {place} is damaged: {detail}")]
    Damaged { place: String, name: String, detail: String },
    #[error("{name} does not belong in the archive {place}: {detail}")]
    Foreign { place: String, name: String, detail: &'static str },
    /// Upgrade Trefoil.
    #[error("{name} in the archive {place} was written by a later Trefoil")]
    Newer { place: String, name: String },
    /// A restore could not get past `cause`.
    #[error("{cause}; what comes before it can be restored, up to {}", shown(*reached))]
    Interrupted { cause: Box<Error>, reached: Timestamp },
    #[error("the archive {place} does not hold {}; it holds {held}", shown(*at))]
    Outside { place: String, at: Timestamp, held: String },
    /// Nothing was written to it.
    #[error("the archive {place} is not this database's to write: {reason}")]
    Taken { place: String, reason: &'static str },
    #[error(
        "this standby was made from another archive than {place}; to follow that one, delete it"
    )]
    NotFollowed { place: String },
    #[error(
        "the archive {place} no longer goes on from what this standby holds; restart it, and it is made anew"
    )]
    LeftBehind { place: String },
    #[error("the archive {place} has a gap, and its next base copy has not arrived")]
    AwaitingBase { place: String },
    /// The database has closed, and has lost nothing.
    #[error(
        "the archive lacks the latest commits, which are sent when the database next opens with it: {cause}"
    )]
    Unsent { cause: Box<Error> },
    /// The database's own failure.
    #[error(transparent)]
    Engine(trefoil_engine::Error),
}

impl Error {
    /// Whether an object is not as it was written, so that trying again would not help.
    pub fn is_damage(&self) -> bool {
        matches!(
            self,
            Self::Missing { .. }
                | Self::Damaged { .. }
                | Self::Foreign { .. }
                | Self::Interrupted { .. }
        )
    }
}

/// Unwraps what has passed through the engine.
impl From<trefoil_engine::Error> for Error {
    fn from(error: trefoil_engine::Error) -> Self {
        match &error {
            trefoil_engine::Error::FrontEnd(inner) => inner.downcast_ref().cloned(),
            _ => None,
        }
        .unwrap_or(Self::Engine(error))
    }
}

impl From<Error> for trefoil_engine::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Engine(error) => error,
            own => Self::front_end(own),
        }
    }
}
