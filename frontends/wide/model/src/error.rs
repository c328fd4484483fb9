//! Failures, sorted into the kinds that Cassandra's clients tell apart.

/// A result whose error is this model's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement or call was refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The text is not CQL.
    #[error("{0}")]
    Syntax(String),
    /// The request is well formed, but does not fit the schema or the data.
    #[error("{0}")]
    Invalid(String),
    /// The keyspace, table, type or index is not there.
    #[error("{0} does not exist")]
    NotFound(String),
    /// Cassandra has this feature, and Trefoil does not.
    #[error("Trefoil does not support {0}")]
    Unsupported(String),
    /// The types that the caller was told for a statement have since changed. Prepare it again.
    #[error("the schema has changed since the statement was prepared")]
    Stale,
    /// A keyspace or table option is wrong.
    #[error("{0}")]
    Configuration(String),
    /// The object may not be changed.
    #[error("{0}")]
    Unauthorized(String),
    /// The name is taken.
    #[error("{keyspace}{}{table} already exists", if table.is_empty() { "" } else { "." })]
    AlreadyExists {
        /// The keyspace that exists, or that holds the table.
        keyspace: String,
        /// The table that exists; empty when the keyspace is meant.
        table: String,
    },
    /// A function was given arguments it cannot work on.
    #[error("{function} failed: {cause}")]
    Function {
        /// The function or operator.
        function: String,
        /// What went wrong.
        cause: String,
    },
    /// The engine failed.
    #[error(transparent)]
    Engine(#[from] trefoil_engine::Error),
}

impl Error {
    pub(crate) fn damaged(what: &str) -> Error {
        trefoil_engine::Error::damaged(format!("a wide-column {what} does not decode")).into()
    }

    /// This error as the engine's hooks must return it.
    pub(crate) fn into_engine(self) -> trefoil_engine::Error {
        if let Error::Engine(own) = self { own } else { trefoil_engine::Error::front_end(self) }
    }
}

/// Builds an [`Error::Invalid`] from a format string.
#[macro_export]
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::invalid!($($message)*));
        }
    };
}

/// The start of a user's text, short enough for a message.
pub fn excerpt(text: &str) -> String {
    const LONGEST: usize = 60;
    match text.char_indices().nth(LONGEST) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text.to_owned(),
    }
}
