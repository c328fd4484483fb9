//! Why a request was not carried out.

use bytes::Bytes;
use trefoil_session::wide::Error as CqlError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The client broke the protocol. It is told, and its connection ends.
    #[error("{0}")]
    Protocol(String),
    #[error("the name or the password is wrong")]
    BadLogin,
    /// Its login was removed, or the database has come to need one. Ending the connection makes the driver log in anew.
    #[error("You have not logged in, or your role may no longer log in")]
    LoggedOut,
    #[error("the server is stopping")]
    Stopping,
    /// The client should prepare the statement with this id again.
    #[error("the prepared statement is unknown, or its table has changed")]
    Unprepared(Bytes),
    #[error(transparent)]
    Statement(#[from] CqlError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<trefoil_session::access::Error> for Error {
    fn from(error: trefoil_session::access::Error) -> Self {
        Self::Statement(error.into())
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(crate) fn violation<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Protocol(message.into()))
}
