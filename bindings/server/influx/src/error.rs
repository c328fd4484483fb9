//! Failures, as InfluxDB reports them.
//!
//! The status decides what a client does next. Telegraf drops a batch on most 4xx, splits it on 413
//! and resends it for ever on a 5xx, so only a fault of the server may give one of those.

use http::StatusCode;
use http::header::{HeaderValue, RETRY_AFTER};
use serde_json::json;
use trefoil_session::access;
use trefoil_session::series::{flux, model};

use crate::reply::{JSON, Response, whole};

pub(crate) type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) struct ApiError {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
    code: &'static str,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let code = match status.as_u16() {
            401 => "unauthorized",
            403 => "forbidden",
            404 => "not found",
            405 => "method not allowed",
            413 => "request too large",
            415 => "unsupported media type",
            422 => "unprocessable entity",
            500 => "internal error",
            503 | 507 => "unavailable",
            _ => "invalid",
        };
        Self { status, message: message.into(), code }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// Version 2's routes call a well-formed request that breaks a rule unprocessable.
    pub(crate) fn unprocessable(error: model::Error) -> Self {
        match error {
            model::Error::Invalid(message) => Self::new(StatusCode::UNPROCESSABLE_ENTITY, message),
            other => other.into(),
        }
    }

    pub(crate) fn into_response(self, is_v1: bool) -> Response {
        if self.status.is_server_error() {
            tracing::error!(error = self.message, "an InfluxDB request failed");
        }
        let mut body = json!({"code": self.code, "message": self.message});
        if is_v1 {
            body["error"] = self.message.into();
        }
        let mut response = whole(self.status, Some(JSON), body.to_string().into());
        response.headers_mut().insert("x-platform-error-code", HeaderValue::from_static(self.code));
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("5"));
        }
        response
    }

    fn of_model(error: &model::Error, message: String) -> Self {
        use model::Error::{
            AlreadyExists, DatabaseNotFound, Engine, NotFound, PolicyNotFound, Rejected,
        };
        let status = match error {
            NotFound { .. } | DatabaseNotFound { .. } | PolicyNotFound { .. } => {
                StatusCode::NOT_FOUND
            }
            AlreadyExists { .. } => {
                return Self {
                    code: "conflict",
                    ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
                };
            }
            Rejected(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Engine(cause) => status_of(cause),
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, message)
    }
}

/// Clients send a request again after 503.
fn status_of(error: &trefoil_engine::Error) -> StatusCode {
    use trefoil_engine::ErrorKind as Kind;
    match error.kind() {
        Kind::Conflict
        | Kind::SnapshotTooOld
        | Kind::TimedOut
        | Kind::Busy
        | Kind::Unreachable
        | Kind::Standby
        | Kind::Closed => StatusCode::SERVICE_UNAVAILABLE,
        // Writing the same points twice changes nothing.
        Kind::CommitUnknown if error.is_outage() => StatusCode::SERVICE_UNAVAILABLE,
        Kind::Denied => StatusCode::FORBIDDEN,
        Kind::NotFound => StatusCode::NOT_FOUND,
        Kind::AlreadyExists | Kind::Duplicate => StatusCode::UNPROCESSABLE_ENTITY,
        Kind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Kind::MemoryLimit
        | Kind::TimeLimit
        | Kind::Cancelled
        | Kind::Finished
        | Kind::HistoryLost => StatusCode::BAD_REQUEST,
        Kind::SizeLimit | Kind::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
        Kind::CommitUnknown
        | Kind::Invalid
        | Kind::InUse
        | Kind::Incompatible
        | Kind::Damaged
        | Kind::Failed => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl From<model::Error> for ApiError {
    fn from(error: model::Error) -> Self {
        Self::of_model(&error, error.to_string())
    }
}

impl From<trefoil_engine::Error> for ApiError {
    fn from(error: trefoil_engine::Error) -> Self {
        model::Error::from(error).into()
    }
}

impl From<access::Error> for ApiError {
    fn from(error: access::Error) -> Self {
        match error {
            access::Error::Engine(trefoil_engine::Error::NotFound { .. }) => {
                Self::new(StatusCode::NOT_FOUND, "authorization not found")
            }
            access::Error::Engine(error) => error.into(),
            access::Error::Invalid(message) => Self::invalid(message),
        }
    }
}

impl From<flux::Error> for ApiError {
    fn from(error: flux::Error) -> Self {
        match error.cause() {
            flux::Cause::Series(cause) => Self::of_model(cause, error.to_string()),
            _ => Self::invalid(error.to_string()),
        }
    }
}

/// The client has stopped reading, so nobody will see this one.
impl From<std::io::Error> for ApiError {
    fn from(error: std::io::Error) -> Self {
        Self::invalid(error.to_string())
    }
}
