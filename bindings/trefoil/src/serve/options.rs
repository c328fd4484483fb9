//! What a caller can choose about a server.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use trefoil_net::{ReplicaSet, Settings};

/// How to serve a database. The names and defaults are those of `trefoil serve`.
#[derive(Clone)]
#[must_use]
pub struct ServeOptions {
    pub(crate) bind: IpAddr,
    pub(crate) mongo_port: u16,
    pub(crate) influx_port: u16,
    pub(crate) cql_port: u16,
    pub(crate) user: Option<(String, String)>,
    pub(crate) token: Option<String>,
    pub(crate) allow_anonymous: bool,
    pub(crate) tls: Option<(PathBuf, PathBuf)>,
    pub(crate) org: Option<String>,
    pub(crate) bucket: Option<String>,
    pub(crate) datacenter: Option<String>,
    pub(crate) influx_timeout: Duration,
    pub(crate) settings: Settings,
}

impl Default for ServeOptions {
    fn default() -> Self {
        Self {
            bind: Ipv4Addr::LOCALHOST.into(),
            mongo_port: 27017,
            influx_port: 8086,
            cql_port: 9042,
            user: None,
            token: None,
            allow_anonymous: false,
            tls: None,
            org: None,
            bucket: None,
            datacenter: None,
            influx_timeout: Duration::from_secs(60),
            settings: Settings::default(),
        }
    }
}

impl ServeOptions {
    /// The defaults: 127.0.0.1, the ports 27017, 8086 and 9042, and no login but those that are stored.
    pub fn new() -> Self {
        Self::default()
    }

    /// The address to listen on. Beyond loopback it needs logins, or [`Self::allow_anonymous`].
    pub fn bind(self, address: impl Into<IpAddr>) -> Self {
        Self { bind: address.into(), ..self }
    }

    /// The port for MongoDB clients; 0 picks a free one.
    pub fn mongo_port(self, port: u16) -> Self {
        Self { mongo_port: port, ..self }
    }

    /// The port for InfluxDB clients and `/metrics`; 0 picks a free one.
    pub fn influx_port(self, port: u16) -> Self {
        Self { influx_port: port, ..self }
    }

    /// The port for Cassandra clients; 0 picks a free one.
    pub fn cql_port(self, port: u16) -> Self {
        Self { cql_port: port, ..self }
    }

    /// Picks a free port for every protocol.
    pub fn free_ports(self) -> Self {
        self.mongo_port(0).influx_port(0).cql_port(0)
    }

    /// A user with every right, who is not stored. MongoDB and Cassandra clients must then log in.
    pub fn user(self, name: &str, password: &str) -> Self {
        Self { user: Some((name.into(), password.into())), ..self }
    }

    /// A token with every right, which is not stored. InfluxDB clients must then log in.
    pub fn token(self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// While no login is stored, admits clients without one from any address and by any host name.
    pub fn allow_anonymous(self, allow: bool) -> Self {
        Self { allow_anonymous: allow, ..self }
    }

    /// A chain of certificates and its private key, in PEM files that may be one. Every port then speaks only TLS.
    pub fn tls(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { tls: Some((certificate.into(), key.into())), ..self }
    }

    /// The organization of requests that name none. It is made if it is not there.
    pub fn org(self, name: &str) -> Self {
        Self { org: Some(name.into()), ..self }
    }

    /// A bucket to make, if it is not there.
    pub fn bucket(self, name: &str) -> Self {
        Self { bucket: Some(name.into()), ..self }
    }

    /// Shows MongoDB clients a replica set of this name, and no router. They then leave the address that they
    /// were given for `advertise`, a `host:port` by which each of them must reach this server.
    pub fn replica_set(mut self, name: &str, advertise: &str) -> Self {
        // Drivers compare addresses in lower case.
        let address = advertise.to_ascii_lowercase();
        self.settings.replica_set = Some(ReplicaSet { name: name.into(), address });
        self
    }

    /// The address by which Cassandra clients reach this server, if that is not its own, as behind a mapped port. Other
    /// servers on the same PostgreSQL tell it to their clients.
    pub fn cql_advertise(mut self, address: SocketAddr) -> Self {
        self.settings.cql_address = Some(address);
        self
    }

    /// The data center that Cassandra clients see; `datacenter1` by default.
    pub fn datacenter(self, name: &str) -> Self {
        Self { datacenter: Some(name.into()), ..self }
    }

    /// How long a Flux or InfluxQL query may run; a minute by default.
    pub fn influx_timeout(self, limit: Duration) -> Self {
        Self { influx_timeout: limit, ..self }
    }

    /// How long a CQL query may run for one page; a minute by default.
    pub fn cql_timeout(mut self, limit: Duration) -> Self {
        self.settings.cql_timeout = limit;
        self
    }

    /// How long a client may stall inside a request or a reply; a minute by default.
    pub fn client_timeout(mut self, limit: Duration) -> Self {
        // Far longer than this, a deadline cannot be computed.
        self.settings.client_timeout = limit.min(Duration::from_secs(u32::MAX.into()));
        self
    }

    /// The most connections of each protocol; 4,096 by default.
    pub fn max_connections(mut self, count: usize) -> Self {
        self.settings.max_connections = count;
        self
    }

    /// Logs, through `tracing`, each request that takes this long; a second by default.
    pub fn slow_query(mut self, limit: Duration) -> Self {
        self.settings.slow_request = limit;
        self
    }
}

/// The password and the token are left out.
impl fmt::Debug for ServeOptions {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("ServeOptions").field("bind", &self.bind).finish_non_exhaustive()
    }
}
