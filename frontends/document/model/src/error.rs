//! Errors, each with the code that MongoDB gives for the same fault.

use trefoil_engine::Error as EngineError;

use crate::{Doc, code};

/// The result of anything in the document model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal or failure. Boxed, so that results stay small on hot paths.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Inner>);

#[derive(Debug)]
struct Inner {
    code: i32,
    message: String,
    details: Doc,
    cause: Option<EngineError>,
}

impl Error {
    /// An error with one of MongoDB's [codes](crate::code).
    #[cold]
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self(Box::new(Inner { code, message: message.into(), details: Doc::new(), cause: None }))
    }

    /// Adds the fields that travel beside the code, such as `keyValue` or `errInfo`.
    pub fn with_details(mut self, details: Doc) -> Self {
        self.0.details = details;
        self
    }

    /// MongoDB's code for this fault.
    pub fn code(&self) -> i32 {
        self.0.code
    }

    /// The fields that travel beside the code.
    pub fn details(&self) -> &Doc {
        &self.0.details
    }

    /// The fields that report this error in a reply.
    pub fn to_doc(&self) -> Doc {
        let head = crate::doc! { "code": self.code(), "codeName": code::name(self.code()), "errmsg": self.to_string() };
        head.iter().chain(self.details().iter()).collect()
    }

    /// Reads back what [`to_doc`](Self::to_doc) wrote.
    pub fn from_doc(report: &Doc) -> Self {
        let code = report.get("code").as_i32().unwrap_or(code::INTERNAL_ERROR);
        let details = report.without(&["code", "codeName", "errmsg", "index", "idx", "ok"]);
        Self::new(code, report.get("errmsg").as_str().unwrap_or_default()).with_details(details)
    }

    /// The engine's failure, if the fault lies there and not in the request.
    pub fn cause(&self) -> Option<&EngineError> {
        self.0.cause.as_ref()
    }
}

/// The code for a commit that its request stopped waiting for.
fn interruption(error: &EngineError) -> Option<i32> {
    use trefoil_engine::ErrorKind as Kind;
    let EngineError::CommitUnknown { cause } = error else { return None };
    match cause.kind() {
        Kind::TimedOut | Kind::TimeLimit => Some(code::MAX_TIME_MS_EXPIRED),
        Kind::Cancelled => Some(code::INTERRUPTED),
        _ => None,
    }
}

/// One error type serves the whole document model.
impl From<EngineError> for Error {
    fn from(cause: EngineError) -> Self {
        use trefoil_engine::ErrorKind as Kind;
        let code = match cause.kind() {
            Kind::Conflict => code::WRITE_CONFLICT,
            Kind::SnapshotTooOld => code::SNAPSHOT_TOO_OLD,
            Kind::TimedOut | Kind::TimeLimit => code::MAX_TIME_MS_EXPIRED,
            Kind::Busy => code::TEMPORARILY_UNAVAILABLE,
            // As in MongoDB, a write that is interrupted may have been applied.
            Kind::CommitUnknown if let Some(code) = interruption(&cause) => code,
            // Drivers send a write again for this, and its receipt tells whether it had committed.
            Kind::CommitUnknown if cause.is_outage() => code::HOST_UNREACHABLE,
            Kind::Unreachable => code::HOST_UNREACHABLE,
            Kind::Closed => code::SHUTDOWN_IN_PROGRESS,
            Kind::Denied => code::UNAUTHORIZED,
            Kind::NotFound => code::NAMESPACE_NOT_FOUND,
            Kind::AlreadyExists => code::NAMESPACE_EXISTS,
            Kind::Duplicate => code::DUPLICATE_KEY,
            Kind::TooLarge => code::TRANSACTION_TOO_LARGE,
            Kind::MemoryLimit => code::EXCEEDED_MEMORY_LIMIT,
            Kind::Cancelled => code::INTERRUPTED,
            Kind::Finished => code::NO_SUCH_TRANSACTION,
            Kind::HistoryLost => code::CHANGE_STREAM_HISTORY_LOST,
            Kind::Standby => code::NOT_WRITABLE_PRIMARY,
            Kind::SizeLimit | Kind::DiskFull => code::OUT_OF_DISK_SPACE,
            Kind::CommitUnknown
            | Kind::Invalid
            | Kind::InUse
            | Kind::Incompatible
            | Kind::Damaged
            | Kind::Failed => code::INTERNAL_ERROR,
        };
        let mut error = Self::new(code, cause.to_string());
        error.0.cause = Some(cause);
        error
    }
}

impl From<trefoil_common::Error> for Error {
    fn from(error: trefoil_common::Error) -> Self {
        use trefoil_common::Kind;
        let (kind, message) = match error {
            trefoil_common::Error::Engine(cause) => return cause.into(),
            trefoil_common::Error::Refused(kind, message) => (kind, message),
        };
        let code = match kind {
            Kind::Syntax => code::FAILED_TO_PARSE,
            Kind::Invalid => code::BAD_VALUE,
            Kind::NotFound => code::NAMESPACE_NOT_FOUND,
            Kind::AlreadyExists => code::NAMESPACE_EXISTS,
            Kind::Forbidden => code::UNAUTHORIZED,
            Kind::Unsupported => code::COMMAND_NOT_SUPPORTED,
            Kind::TooLarge => code::EXCEEDED_MEMORY_LIMIT,
        };
        Self::new(code, message)
    }
}

/// Builds an [`Error`] from a code and a format string.
#[macro_export]
macro_rules! error {
    ($code:expr, $($message:tt)+) => { $crate::Error::new($code, format!($($message)+)) };
}

/// Returns an [`Error`] from the enclosing function.
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+)) };
}

/// Returns an [`Error`] from the enclosing function unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if $condition {} else { $crate::bail!($($error)+) }
    };
}

/// A sentence that names the known word nearest to a misspelt one, or nothing if none is near.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    if word == "$isolated" || word == "$atomic" {
        return ". To change many documents all or nothing, use a transaction".to_owned();
    }
    let word = word.to_lowercase();
    known
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= 2)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= (word.len() / 4).clamp(1, 2))
        .min()
        .map_or_else(String::new, |(_, nearest)| format!(". Did you mean {nearest}?"))
}
