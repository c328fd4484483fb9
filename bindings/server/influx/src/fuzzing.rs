//! The fuzzer's way to the routes, past the HTTP library.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use trefoil_net::{Host, Settings};
use trefoil_session::Session;
use trefoil_session::access::Gate;

use crate::login::Offer;
use crate::reply::Reply;
use crate::request::Request;
use crate::routes;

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
    let gate = Gate::new(session.scope().engine(), true).ok()?;
    let (host, peer) =
        (Host::new(session.clone(), gate, Settings::default()), ([127, 0, 0, 1], 0).into());
    let mut request = Request::new(head.body(()).ok()?.into_parts().0, &host, session, peer);
    if let Some(response) = routes::without_login(&request) {
        return Some(response.status().as_u16());
    }
    // Credentials are decoded, and the request goes on whatever they are.
    _ = Offer::of(&request);
    request.body = body.to_vec();
    // Nobody takes the answer, so one that is long enough to be streamed ends as if its client had left.
    let mut reply =
        Reply::new(oneshot::channel().0, RUNTIME.as_ref()?.handle().clone(), Duration::MAX);
    Some(match request.decompress().and_then(|()| routes::dispatch(&request, &mut reply)) {
        Err(error) if !reply.is_streaming() => {
            error.into_response(request.is_v1()).status().as_u16()
        }
        _ => 200,
    })
}
