//! Every model's errors as the exceptions of `trefoildb.errors`.

use pyo3::prelude::*;
use trefoil::ErrorKind;
use trefoil_common::Kind;
use trefoil_mql as mql;
use trefoil_session::{series, wide};

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// It can be made without the interpreter's lock.
pub(crate) enum Failure {
    Python(PyErr),
    /// Its kind, its message and, about documents, MongoDB's report of it.
    Database(ErrorKind, String, Option<mql::Doc>),
}

pub(crate) fn invalid(message: impl ToString) -> Failure {
    Failure::Database(ErrorKind::Invalid, message.to_string(), None)
}

impl Failure {
    /// Says which part of the input is at fault.
    pub(crate) fn at(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Database(kind @ ErrorKind::Invalid, message, report) => {
                Self::Database(kind, format!("{place}: {message}"), report)
            }
            other => other,
        }
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        let (kind, message, report) = match failure {
            Failure::Python(error) => return error,
            Failure::Database(kind, message, report) => (kind, message, report),
        };
        Python::attach(|py| {
            let arguments = (format!("{kind:?}"), message, report.map(|it| it.to_vec()));
            let made =
                py.import("trefoildb.errors").and_then(|it| it.call_method1("_make", arguments));
            made.map_or_else(|error| error, PyErr::from_value)
        })
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<trefoil::Error> for Failure {
    fn from(error: trefoil::Error) -> Self {
        Self::Database(error.kind(), error.to_string(), None)
    }
}

impl From<mql::Error> for Failure {
    fn from(error: mql::Error) -> Self {
        let (report, error) = (error.to_doc(), trefoil::Error::from(error));
        Self::Database(error.kind(), error.to_string(), Some(report))
    }
}

impl From<trefoil_common::Error> for Failure {
    fn from(error: trefoil_common::Error) -> Self {
        let (kind, message) = match error {
            trefoil_common::Error::Engine(cause) => return cause.into(),
            trefoil_common::Error::Refused(kind, message) => (kind, message),
        };
        let kind = match kind {
            Kind::Syntax | Kind::Invalid | Kind::Forbidden => ErrorKind::Invalid,
            Kind::NotFound => ErrorKind::NotFound,
            Kind::AlreadyExists => ErrorKind::AlreadyExists,
            Kind::Unsupported => ErrorKind::Unsupported,
            Kind::TooLarge => ErrorKind::TooLarge,
        };
        Self::Database(kind, message, None)
    }
}

macro_rules! as_in_rust {
    ($($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                trefoil::Error::from(error).into()
            }
        }
    )*};
}

as_in_rust!(trefoil_engine::Error, series::model::Error, wide::Error);
