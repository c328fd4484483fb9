//! Line protocol in. Clients search these messages for `partial write`, `unable to parse` and
//! `points beyond retention policy`, so the phrases are part of the protocol.

use http::StatusCode;
use trefoil_session::series::model::{Bucket, OnBadLine, Rejection, Written};

use crate::error::{ApiError, Result};
use crate::request::Request;

/// One bad line stops the whole batch.
pub(super) fn version_2(request: &Request) -> Result<()> {
    let written = write(request, &request.bucket()?, OnBadLine::StoreNothing)?;
    if written.bad_lines > 0 {
        return Err(ApiError::invalid(describe_bad_lines(&written)));
    }
    let Some(rejection) = written.rejection else { return Ok(()) };
    let message = format!("failure writing points to database: {}", describe_rejection(&rejection));
    Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, message))
}

/// The good lines are stored whatever else there is.
pub(super) fn version_1(request: &Request) -> Result<()> {
    let database =
        request.parameter("db").ok_or_else(|| ApiError::invalid("database is required"))?;
    let (store, organization) = (request.session.series(), request.session.organization()?);
    let bucket = store.snapshot()?.bucket_of(&organization, database, request.parameter("rp"))?;
    let written = write(request, &bucket, OnBadLine::StoreTheRest)?;
    Err(ApiError::invalid(match &written.rejection {
        Some(rejection) => describe_rejection(rejection),
        None if written.bad_lines == 0 => return Ok(()),
        None if written.good_lines == 0 => describe_bad_lines(&written),
        None => {
            format!("partial write: {} dropped={}", describe_bad_lines(&written), written.bad_lines)
        }
    }))
}

fn write(request: &Request, bucket: &Bucket, on_bad_line: OnBadLine) -> Result<Written> {
    let precision = request.parameter("precision").unwrap_or("ns").parse()?;
    Ok(request.session.series().write_lines(bucket, &request.body, precision, on_bad_line)?)
}

fn describe_bad_lines(written: &Written) -> String {
    let unreported = written.bad_lines - written.errors.len();
    let lines = written.errors.iter().map(ToString::to_string);
    lines
        .chain((unreported > 0).then(|| format!("and {unreported} more bad lines")))
        .collect::<Vec<_>>()
        .join("\n")
}

fn describe_rejection(rejection: &Rejection) -> String {
    format!("partial write: {rejection} dropped={}", rejection.dropped)
}
