//! Line protocol in. Clients search these messages for `partial write`, `unable to parse` and
//! `points beyond retention policy`, so the phrases are part of the protocol.

use http::StatusCode;
use trefoil_session::series::model::{self, Parsed, Rejection};

use crate::error::{ApiError, Result};
use crate::request::Request;

/// One bad line stops the whole batch.
pub(super) fn version_2(request: &Request) -> Result<()> {
    let bucket = request.bucket()?;
    let parsed = parse(request)?;
    if parsed.bad_lines > 0 {
        return Err(ApiError::invalid(describe_bad_lines(&parsed)));
    }
    let Some(rejection) = request.session.series().write_partially(&bucket, &parsed.batch)? else {
        return Ok(());
    };
    let message = format!("failure writing points to database: {}", describe_rejection(&rejection));
    Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, message))
}

/// The good lines are stored whatever else there is.
pub(super) fn version_1(request: &Request) -> Result<()> {
    let database =
        request.parameter("db").ok_or_else(|| ApiError::invalid("database is required"))?;
    let (store, organization) = (request.session.series(), request.session.organization()?);
    let bucket = store.snapshot()?.bucket_of(&organization, database, request.parameter("rp"))?;
    let parsed = parse(request)?;
    Err(ApiError::invalid(match store.write_partially(&bucket, &parsed.batch)? {
        Some(rejection) => describe_rejection(&rejection),
        None if parsed.bad_lines == 0 => return Ok(()),
        None if parsed.batch.is_empty() => describe_bad_lines(&parsed),
        None => {
            format!("partial write: {} dropped={}", describe_bad_lines(&parsed), parsed.bad_lines)
        }
    }))
}

fn parse(request: &Request) -> Result<Parsed> {
    let lines = std::mem::take(&mut *request.lines.lock());
    Ok(model::parse_lines(&lines, request.parameter("precision").unwrap_or("ns").parse()?))
}

fn describe_bad_lines(parsed: &Parsed) -> String {
    let unreported = parsed.bad_lines - parsed.errors.len();
    let lines = parsed.errors.iter().map(ToString::to_string);
    lines
        .chain((unreported > 0).then(|| format!("and {unreported} more bad lines")))
        .collect::<Vec<_>>()
        .join("\n")
}

fn describe_rejection(rejection: &Rejection) -> String {
    format!("partial write: {rejection} dropped={}", rejection.dropped)
}
