//! Who may see and stop which of the requests that are being answered.

use std::collections::BTreeSet;
use std::sync::Arc;

use trefoil_engine::request::LiveRequest;
use trefoil_session::Session;
use trefoil_session::access::{Caller, Identity, Right};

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
    sender(session.identity()).as_ref() == live.request.caller()
}

/// The caller that a request is listed under, which only names its login. One with every right runs with no caller.
pub(crate) fn sender(identity: &Identity) -> Option<Arc<Caller>> {
    let account = match identity {
        Identity::Owner | Identity::Anonymous => return None,
        Identity::Configured(_) => None,
        Identity::Stored(id, _) => Some(*id),
    };
    Some(Arc::new(Caller { account, name: identity.name().into(), grants: BTreeSet::new() }))
}

fn require(session: &Session, right: Right, live: &LiveRequest) -> trefoil_engine::Result<()> {
    let protocol = Protocol::ALL.into_iter().find(|it| it.name() == live.listing.origin);
    let place = protocol.map(|protocol| protocol.model().place());
    session.scope().require(right, place.as_slice(), "the requests of others")
}
