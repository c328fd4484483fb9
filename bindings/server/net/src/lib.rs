//! What Trefoil's three protocols share: the poller and the pool that serve their connections, the one way to run a
//! request, who is let in, TLS, and what is counted and logged.

mod failed_logins;
mod incoming;
mod input;
mod live;
mod metrics;
mod poller;
mod pool;
mod requests;
mod rights;
mod socket;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub use incoming::Incoming;
pub use input::Input;
pub use live::is_own;
pub use poller::{Conversation, Poller, Port};
pub use requests::{Redacted, Underway, may_hold_secret};
pub use rights::Rights;
pub use socket::Socket;
pub use tls::load_tls;
use trefoil_session::Session;
use trefoil_session::access::{self, Gate, Identity, Model};

use crate::metrics::Counts;

/// How long to wait when the process has run out of descriptors or threads.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A wire protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// MongoDB's.
    Mongo,
    /// InfluxDB's.
    Influx,
    /// Cassandra's.
    Cql,
}

impl Protocol {
    const ALL: [Self; 3] = [Self::Mongo, Self::Influx, Self::Cql];

    fn name(self) -> &'static str {
        match self {
            Self::Mongo => "mongo",
            Self::Influx => "influx",
            Self::Cql => "cql",
        }
    }

    fn model(self) -> Model {
        match self {
            Self::Mongo => Model::Documents,
            Self::Influx => Model::Series,
            Self::Cql => Model::Wide,
        }
    }
}

/// How every protocol is served.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// With this, every port speaks only TLS.
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// The most connections of one protocol.
    pub max_connections: usize,
    /// How long a client may stall inside a request or a reply.
    pub client_timeout: Duration,
    /// How long a CQL query may run for one page.
    pub cql_timeout: Duration,
    /// A request that takes this long is logged.
    pub slow_request: Duration,
    /// Whether a client without a login may call the server by a name other than loopback's.
    pub any_host_name: bool,
    /// The replica set that MongoDB clients see, in place of a router.
    pub replica_set: Option<ReplicaSet>,
    /// The address that Cassandra clients are told, in place of the server's own.
    pub cql_address: Option<SocketAddr>,
}

/// A MongoDB replica set whose one member is this server.
#[derive(Clone)]
pub struct ReplicaSet {
    /// What URLs call it.
    pub name: String,
    /// The `host:port` that every client is told to dial.
    pub address: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tls: None,
            max_connections: 4096,
            client_timeout: Duration::from_secs(60),
            cql_timeout: Duration::from_secs(60),
            slow_request: Duration::from_secs(1),
            any_host_name: false,
            replica_set: None,
            cql_address: None,
        }
    }
}

/// One served database.
pub struct Host {
    /// The owner's session. A request runs only in one that [`Host::admit`] has made from it.
    pub session: Session,
    /// Checks logins.
    pub gate: Gate,
    /// How it is served.
    pub settings: Settings,
    counts: [Counts; 3],
    traffic: requests::Traffic,
    debts: failed_logins::Debts,
    pool: Arc<pool::Pool>,
}

/// One of a protocol's connections, counted until this is dropped.
struct Slot(Arc<Host>, Protocol);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.counts(self.1).connections.dec();
    }
}

impl Host {
    /// Serves the database of `session` to those whom `gate` admits.
    pub fn new(session: Session, gate: Gate, settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            session,
            gate,
            settings,
            counts: Default::default(),
            traffic: Default::default(),
            debts: Default::default(),
            pool: Arc::default(),
        })
    }

    /// `session` with the rights that `identity` has now, or `None` if it must log in.
    pub fn admit(
        &self,
        protocol: Protocol,
        session: &Session,
        identity: &Identity,
    ) -> access::Result<Option<Session>> {
        self.gate.admit(session, identity, protocol.model())
    }

    /// Runs `job` on a thread of the pool.
    pub fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        self.pool.run(Box::new(job));
    }

    /// Calls `wait`, which sleeps until there is news for a client, and lets another thread work meanwhile.
    pub fn wait<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.pool.wait(wait)
    }

    /// Counts a new connection, unless the protocol has all that it may.
    fn connect(self: &Arc<Self>, protocol: Protocol, peer: SocketAddr) -> Option<Slot> {
        let (counts, limit) = (self.counts(protocol), self.settings.max_connections);
        let (others, slot) = (counts.connections.inc(), Slot(self.clone(), protocol));
        if (others as usize) < limit {
            return Some(slot);
        }
        // A flood of connections must not become a flood of messages.
        let refused = counts.refused_connections.inc() + 1;
        if refused.is_power_of_two() {
            tracing::warn!(protocol = protocol.name(), %peer, limit, refused, "too many connections; see --max-connections");
        }
        None
    }

    /// How many connections a protocol has.
    pub fn open_connections(&self, protocol: Protocol) -> usize {
        self.counts(protocol).connections.get() as usize
    }

    fn counts(&self, protocol: Protocol) -> &Counts {
        &self.counts[protocol as usize]
    }
}
