//! The web console's files and calls, which share this port and its logins.

use http::StatusCode;
use http::header::{self, HeaderValue};
use serde_json::Value as Json;
use trefoil_console::Failure;

use crate::error::{ApiError, Result};
use crate::reply::{Response, whole};
use crate::request::Request;

pub(super) fn file(path: &str) -> Option<Response> {
    let (content_type, text) = trefoil_console::file(path)?;
    let mut response = whole(StatusCode::OK, Some(content_type), text.into());
    let headers = [
        (header::CONTENT_SECURITY_POLICY, trefoil_console::CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    response.headers_mut().extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
    Some(response)
}

pub(super) fn call(request: &Request, name: &str) -> Result<Json> {
    trefoil_console::call(&request.host, &request.session, name, request.json()?).map_err(
        |failure| {
            let status = match failure {
                Failure::NoSuchCall(_) => StatusCode::NOT_FOUND,
                Failure::Engine(trefoil_engine::Error::Denied { .. }) => StatusCode::FORBIDDEN,
                _ => StatusCode::BAD_REQUEST,
            };
            ApiError::new(status, failure.to_string())
        },
    )
}
