//! The fuzzer's way to the routes, past the HTTP library.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use trefoil_session::Session;

use crate::reply::Reply;
use crate::request::Request;
use crate::{login, routes};

/// The status of the answer to a request. `None` if it is not HTTP.
pub fn status(
    session: &Session,
    (method, target): (&str, &str),
    headers: &[(&str, &str)],
    body: &[u8],
) -> Option<u16> {
    static RUNTIME: LazyLock<Option<Runtime>> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build().ok());
    let head = hyper::Request::builder().method(method).uri(target);
    let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
    let mut request = Request::new(head.body(()).ok()?.into_parts().0, session);
    if let Some(response) = routes::without_login(&request) {
        return Some(response.status().as_u16());
    }
    // Credentials are decoded, and the request goes on whatever they are.
    _ = login::check(&request, Some("token"));
    request.body = body.to_vec();
    // Nobody takes the answer, so one that is long enough to be streamed ends as if its client had left.
    let mut reply = Reply::new(oneshot::channel().0, RUNTIME.as_ref()?.handle().clone());
    Some(match request.decompress().and_then(|()| routes::dispatch(&request, &mut reply)) {
        Err(error) if !reply.is_streaming() => {
            error.into_response(request.is_v1()).status().as_u16()
        }
        _ => 200,
    })
}
