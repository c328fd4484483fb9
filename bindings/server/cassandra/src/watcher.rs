//! Looks for what clients must be told of: changes to the schema, and other servers that come and go.
//!
//! The schema can also be changed by another server, a standby's primary, a command or the embedding program. So events
//! come from comparing it with what it was, twice a second and at once after a client's own change.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;
use trefoil_session::wide::{Node, Result, SchemaDigest};

use crate::Server;

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// The schema as listeners know it, and the version of the catalog then. There is none while nobody listens.
#[derive(Default)]
pub(crate) struct Watcher(Mutex<Option<(SchemaDigest, Option<u64>)>>);

pub(crate) fn start(server: &Arc<Server>, bound: SocketAddr) -> io::Result<()> {
    let (session, mut nodes) = (&server.host.session, None);
    if session.scope().engine().is_shared() {
        session.join_nodes(match server.host.settings.cql_address {
            Some(address) => vec![address],
            None => addresses_of(bound)?,
        });
        // Before any client can be given this server's address. The thread tries again.
        nodes = Some(session.review_nodes().unwrap_or_else(|error| {
            tracing::warn!(%error, "the other servers do not list this one yet");
            Vec::new()
        }));
    }
    let server = Arc::downgrade(server);
    thread::Builder::new().name("cql events".into()).spawn(move || watch(&server, nodes)).map(drop)
}

fn addresses_of(bound: SocketAddr) -> io::Result<Vec<SocketAddr>> {
    let at = |ip| SocketAddr::new(ip, bound.port());
    if !bound.ip().is_unspecified() {
        return Ok(vec![at(bound.ip().to_canonical())]);
    }
    let own = if_addrs::get_if_addrs()?.into_iter().filter(|it| !it.is_link_local());
    // A socket of IPv6 takes both kinds.
    Ok(own.map(|it| it.ip()).filter(|ip| bound.is_ipv6() || ip.is_ipv4()).map(at).collect())
}

/// What fails is tried again, and whoever uses the database is told the cause.
fn watch(server: &Weak<Server>, mut nodes: Option<Vec<Node>>) {
    loop {
        thread::sleep(LOOK_EVERY);
        let Some(server) = server.upgrade() else { return };
        let _ = server.announce_schema_changes();
        if let Some(before) = &mut nodes
            && let Ok(now) = server.host.session.review_nodes()
        {
            server.listeners.announce_nodes(&server.host, before, &now);
            *before = now;
        }
    }
}

impl Server {
    /// Tells of what has changed since the last call. A new listener hears of all that changes after its first.
    pub(crate) fn announce_schema_changes(&self) -> Result<()> {
        let (mut known, scope) = (self.watcher.0.lock(), self.host.session.scope());
        // Read before the schema, so that no change falls between the two.
        let version = scope.engine().catalog_version();
        if !self.listeners.any_wants_schema() {
            *known = None;
        } else if version.is_none() || known.as_ref().is_none_or(|(_, then)| *then != version) {
            let schema = SchemaDigest::of(&scope.read()?)?;
            if let Some((before, _)) = &*known {
                self.listeners.announce_schema(&self.host, schema.changes_since(before));
            }
            *known = Some((schema, version));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_on_every_interface_has_the_address_of_each() {
        let of = |bound: &str| addresses_of(bound.parse().unwrap()).unwrap();
        let all = of("0.0.0.0:9042");
        assert!(all.contains(&"127.0.0.1:9042".parse().unwrap()), "{all:?}");
        assert!(all.iter().all(|it| it.is_ipv4() && !it.ip().is_unspecified()));
        assert_eq!(of("192.0.2.7:1"), ["192.0.2.7:1".parse().unwrap()]);
    }
}
