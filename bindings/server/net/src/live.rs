//! Who may see and stop which of the requests that are being answered.

use trefoil_engine::request::LiveRequest;
use trefoil_session::Session;
use trefoil_session::access::Right;

use crate::{Host, Protocol};

impl Host {
    /// The requests of the session's own account, and those of each model that it may monitor.
    pub fn live_requests(&self, session: &Session) -> Vec<LiveRequest> {
        let mut all = session.scope().engine().live_requests();
        all.retain(|live| is_own(session, live) || require(session, Right::Monitor, live).is_ok());
        all
    }

    /// Stops a request of the session's own account, or of a model that it may operate. False if it has ended.
    pub fn stop_request(&self, session: &Session, number: u64) -> trefoil_engine::Result<bool> {
        let all = session.scope().engine().live_requests();
        let Some(live) = all.iter().find(|live| live.number == number) else { return Ok(false) };
        if !is_own(session, live) {
            require(session, Right::Operate, live)?;
        }
        live.stop();
        Ok(true)
    }
}

/// Whether one account sent both. Clients without a login share one.
pub fn is_own(session: &Session, live: &LiveRequest) -> bool {
    session.scope().caller().map(|it| it.account) == live.request.caller().map(|it| it.account)
}

fn require(session: &Session, right: Right, live: &LiveRequest) -> trefoil_engine::Result<()> {
    let protocol = Protocol::ALL.into_iter().find(|it| it.name() == live.listing.origin);
    let place = protocol.map(|protocol| protocol.model().place());
    session.scope().require(right, place.as_slice(), "the requests of others")
}
