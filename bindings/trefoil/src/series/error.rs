//! Gives each failure of the model its kind.

use trefoil_series::Error as Series;
use trefoil_session::series::{flux, influxql};

use crate::{Error, ErrorKind};

fn kind(error: &Series) -> ErrorKind {
    match error {
        Series::NotFound { .. }
        | Series::DatabaseNotFound { .. }
        | Series::PolicyNotFound { .. } => ErrorKind::NotFound,
        Series::AlreadyExists { .. } => ErrorKind::AlreadyExists,
        Series::Engine(error) => ErrorKind::of_engine(error),
        _ => ErrorKind::Invalid,
    }
}

#[doc(hidden)]
impl From<Series> for Error {
    fn from(error: Series) -> Self {
        Self::new(kind(&error), error)
    }
}

#[doc(hidden)]
impl From<flux::Error> for Error {
    fn from(error: flux::Error) -> Self {
        let kind = match error.cause() {
            flux::Cause::Unsupported(_) => ErrorKind::Unsupported,
            flux::Cause::Limit(_) => ErrorKind::TooLarge,
            flux::Cause::Series(error) => kind(error),
            _ => ErrorKind::Invalid,
        };
        Self::new(kind, error)
    }
}

#[doc(hidden)]
impl From<influxql::Error> for Error {
    fn from(error: influxql::Error) -> Self {
        let kind = match &error {
            influxql::Error::Unsupported(_) => ErrorKind::Unsupported,
            influxql::Error::Series(error) => kind(error),
            _ => ErrorKind::Invalid,
        };
        Self::new(kind, error)
    }
}
