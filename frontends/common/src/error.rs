//! One model's failure, in terms that every other can report.

/// The result of reaching into another model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why another model refused or failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The fault lies in the request.
    #[error("{1}")]
    Refused(Kind, String),
    /// The engine refused or failed. A lack of rights and a conflict are among these.
    #[error(transparent)]
    Engine(#[from] trefoil_engine::Error),
}

/// What is wrong with a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Its text does not parse.
    Syntax,
    /// It does not suit the schema or the data.
    Invalid,
    /// What it names is not there.
    NotFound,
    /// What it makes is there already.
    AlreadyExists,
    /// It changes what nobody may change.
    Forbidden,
    /// Trefoil, or this build of it, does not do that.
    Unsupported,
    /// It needs more memory than a query may have.
    TooLarge,
}

impl Kind {
    /// An error of this kind.
    pub fn because(self, message: impl ToString) -> Error {
        Error::Refused(self, message.to_string())
    }
}
