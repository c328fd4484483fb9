//! What can go wrong in a script, and where.

use std::fmt;

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A place in a script.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// The line, from 1.
    pub line: u32,
    /// The character within the line, from 1.
    pub column: u32,
}

/// Why a script failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The script is wrong, or does not suit the data.
    #[error("{0}")]
    Invalid(String),
    /// The script asks for something that Trefoil does not do.
    #[error("{0}")]
    Unsupported(String),
    /// The script ran into a limit on size or nesting.
    #[error("{0}")]
    Limit(String),
    /// Reading or writing series failed.
    #[error(transparent)]
    Series(#[from] trefoil_series::Error),
    /// The results could not be delivered.
    #[error("cannot write the results: {0}")]
    Output(#[from] std::io::Error),
}

/// A [`Cause`] and its place in the script.
#[derive(Debug)]
pub struct Error(Box<(Cause, Option<Position>)>);

impl Error {
    /// Why the script failed.
    pub fn cause(&self) -> &Cause {
        &self.0.0
    }

    /// Why the script failed, by value.
    pub fn into_cause(self) -> Cause {
        self.0.0
    }

    /// The innermost expression to blame, if there is one.
    pub fn position(&self) -> Option<Position> {
        self.0.1
    }

    pub(crate) fn at(mut self, position: Position) -> Self {
        self.0.1.get_or_insert(position);
        self
    }
}

impl From<trefoil_engine::Error> for Cause {
    fn from(error: trefoil_engine::Error) -> Self {
        Self::Series(error.into())
    }
}

impl<T: Into<Cause>> From<T> for Error {
    fn from(cause: T) -> Self {
        Self(Box::new((cause.into(), None)))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Position { line, column }) = self.position() {
            write!(out, "error @{line}:{column}: ")?;
        }
        self.cause().fmt(out)
    }
}

impl std::error::Error for Error {}

/// An [`Error`] of the kind [`Cause::Invalid`], with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => {
        $crate::Error::from($crate::Cause::Invalid(format!($($message)*)))
    };
}

/// Returns such an error.
macro_rules! bail {
    ($($message:tt)*) => {
        return Err($crate::error::invalid!($($message)*))
    };
}
pub(crate) use {bail, invalid};

pub(crate) fn unsupported(what: impl fmt::Display) -> Error {
    Cause::Unsupported(format!("{what} is not supported")).into()
}

pub(crate) fn limit(message: String) -> Error {
    Cause::Limit(message).into()
}
