//! A connection's rights, which are worked out again only when the catalog has changed.

use std::sync::Arc;
use std::time::Duration;

use trefoil_session::Session;
use trefoil_session::access::{Identity, Result};

use crate::{Host, Protocol};

/// What [`Host::admit`] last gave one connection.
#[derive(Default)]
pub struct Rights(Option<Known>);

struct Known {
    catalog_version: u64,
    session: Arc<Session>,
}

impl Rights {
    /// As [`Host::admit`]. It waits no longer than `limit` for a shared store. For another `session`, start with a new
    /// value.
    pub fn now(
        &mut self,
        host: &Host,
        protocol: Protocol,
        session: &Session,
        identity: &Identity,
        limit: Option<Duration>,
    ) -> Result<Option<Arc<Session>>> {
        // Read first, so that a change made meanwhile is noticed next time.
        let engine = session.scope().engine();
        let version = engine.catalog_version();
        if let Some(known) = &self.0
            && Some(known.catalog_version) == version
            && known.session.identity() == identity
        {
            return Ok(Some(known.session.clone()));
        }
        let version = version.or_else(|| engine.last_seen_catalog_version());
        let admitted =
            host.gate.admit_within(session, identity, protocol.model(), limit)?.map(Arc::new);
        self.0 = (version.zip(admitted.clone()))
            .map(|(catalog_version, session)| Known { catalog_version, session });
        Ok(admitted)
    }

    /// On a shared store, the rights that the connection last had, which saves the round trip of [`Self::now`]. They are
    /// for a request that is one transaction. That is refused if they may have changed, and must then run again.
    pub fn presumed(&self, identity: &Identity) -> Option<Session> {
        let Known { catalog_version, session } = self.0.as_ref()?;
        let scope = session.scope();
        let is_likely = scope.engine().last_seen_catalog_version() == Some(*catalog_version)
            && session.identity() == identity;
        is_likely.then(|| {
            session.within(scope.with_options(|it| it.presuming_catalog(*catalog_version)))
        })
    }
}
