//! Why a statement failed.

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// The text is not InfluxQL. Lines and characters count from 1.
    #[error("error parsing query: {message} at line {line}, char {character}")]
    Syntax { message: String, line: usize, character: usize },
    /// It parses, but makes no sense.
    #[error("{0}")]
    Invalid(String),
    #[error("{0} is not supported")]
    Unsupported(String),
    #[error(transparent)]
    Series(#[from] trefoil_series::Error),
    /// The [`Sink`](crate::Sink) could not take a row.
    #[error(transparent)]
    Output(#[from] std::io::Error),
}

impl Error {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }
}

impl From<trefoil_engine::Error> for Error {
    fn from(error: trefoil_engine::Error) -> Self {
        Self::Series(error.into())
    }
}

/// Returns [`Error::Invalid`] with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}

pub(crate) use require;
