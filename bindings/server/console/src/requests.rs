//! The calls that list the live requests of every port, and stop one.

use serde::Deserialize;
use serde_json::{Value as Json, json};
use trefoil_net::Host;
use trefoil_session::Session;

use crate::Failure;

#[derive(Deserialize)]
pub(crate) struct Chosen {
    number: u64,
}

pub(crate) fn list(host: &Host, session: &Session) -> Json {
    let mut live = host.live_requests(session);
    live.retain(|live| !live.request.is(session.scope().request()));
    let described = live.iter().map(|live| {
        json!({
            "number": live.number, "protocol": live.listing.origin,
            "user": live.request.caller().map(|caller| &caller.name),
            "milliseconds": live.running_time().as_millis() as u64,
            "text": live.listing.text.to_string(),
        })
    });
    described.collect()
}

/// False if it had ended.
pub(crate) fn stop(host: &Host, session: &Session, chosen: &Chosen) -> Result<Json, Failure> {
    Ok(host.stop_request(session, chosen.number)?.into())
}
