//! A connection's rights, which are worked out again only when the catalog has changed.

use std::sync::Arc;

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
    /// As [`Host::admit`]. For another `session`, start with a new value.
    pub fn now(
        &mut self,
        host: &Host,
        protocol: Protocol,
        session: &Session,
        identity: &Identity,
    ) -> Result<Option<Arc<Session>>> {
        // Read first, so that a change made meanwhile is noticed next time.
        let version = session.scope().engine().catalog_version();
        if let Some(known) = &self.0
            && Some(known.catalog_version) == version
            && known.session.identity() == identity
        {
            return Ok(Some(known.session.clone()));
        }
        let admitted = host.admit(protocol, session, identity)?.map(Arc::new);
        self.0 = (version.zip(admitted.clone()))
            .map(|(catalog_version, session)| Known { catalog_version, session });
        Ok(admitted)
    }
}
