//! From options to open ports, and the guard against exposing a database that has no logins.

use std::net::{SocketAddr, TcpListener};

use trefoil_net::{Host, Poller, load_tls};
use trefoil_session::Session;
use trefoil_session::access::Gate;

use super::{Refusal, ServeOptions, Server};

/// Options that have passed every check that needs no database.
pub struct Plan(ServeOptions);

impl Plan {
    /// Checks the options, and reads the certificate.
    pub fn new(mut options: ServeOptions) -> Result<Self, Refusal> {
        let ServeOptions { user, token, settings, .. } = &options;
        let lacks_part =
            |(name, password): &(String, String)| name.is_empty() || password.is_empty();
        let set = settings.replica_set.as_ref();
        for (is_wrong, fault) in [
            (set.is_some_and(|set| set.name.is_empty()), "the replica set needs a name"),
            (
                set.is_some_and(|set| !is_host_and_port(&set.address)),
                "the advertised address must be HOST:PORT, such as db.example.org:27017",
            ),
            (
                settings.cql_address.is_some_and(|it| !is_host_and_port(&it.to_string())),
                "the address that is advertised to Cassandra clients must be one that they can dial",
            ),
            (options.datacenter.as_deref() == Some(""), "the data center needs a name"),
            (user.as_ref().is_some_and(lacks_part), "the user needs a name and a password"),
            (token.as_deref() == Some(""), "the token is empty"),
            (settings.max_connections == 0, "max_connections must be above 0"),
            (settings.client_timeout.is_zero(), "client_timeout must be above 0"),
            (settings.cql_timeout.is_zero(), "cql_timeout must be above 0"),
            (options.influx_timeout.is_zero(), "influx_timeout must be above 0"),
        ] {
            if is_wrong {
                return Err(Refusal::Invalid(fault));
            }
        }
        options.settings.any_host_name = options.allow_anonymous;
        options.settings.tls =
            options.tls.as_ref().map(|(chain, key)| load_tls(chain, key)).transpose()?;
        Ok(Self(options))
    }

    /// Whether clients without a login may be let in.
    fn is_open(&self) -> bool {
        self.0.bind.to_canonical().is_loopback() || self.0.allow_anonymous
    }

    /// Refuses to let strangers in unasked. [`Plan::start`] does this too.
    pub fn check_exposure(&self, has_stored_logins: bool) -> Result<(), Refusal> {
        let has_logins = has_stored_logins || self.0.user.is_some() && self.0.token.is_some();
        if self.is_open() || has_logins { Ok(()) } else { Err(Refusal::Exposed(self.0.bind)) }
    }

    /// Serves the database of `session`, the owner's. Every port accepts connections when this returns.
    pub fn start(&self, session: &Session) -> Result<Server, Refusal> {
        let host = Host::new(session.clone(), self.gate(session)?, self.0.settings.clone());
        let mut ports = Vec::new();
        Ok(Server {
            #[cfg(feature = "documents")]
            mongo: {
                let (address, listener) = self.listen("MongoDB", self.0.mongo_port)?;
                ports.push(trefoil_mongo::Server::new(host.clone())?.port(listener)?);
                address
            },
            #[cfg(feature = "series")]
            influx: {
                let (address, listener) = self.listen("InfluxDB", self.0.influx_port)?;
                ports.push(trefoil_influx::port(&host, listener, self.series_session(session)?));
                address
            },
            #[cfg(feature = "wide")]
            cql: {
                self.0.datacenter.iter().for_each(|name| session.set_datacenter(name));
                let (address, listener) = self.listen("Cassandra", self.0.cql_port)?;
                ports.push(trefoil_cassandra::Server::new(host.clone()).port(listener)?);
                address
            },
            poller: Some(Poller::start(&host, ports)?),
            host,
        })
    }

    fn gate(&self, session: &Session) -> Result<Gate, Refusal> {
        let ServeOptions { bind, tls, token, user, .. } = &self.0;
        let gate = Gate::new(session.scope().engine(), self.is_open())?;
        self.check_exposure(gate.has_stored_logins()?)?;
        if !bind.is_loopback() && tls.is_none() {
            tracing::warn!("passwords and data cross the network unencrypted; see --tls-cert");
        }
        let gate = token.iter().fold(gate, |gate, token| gate.with_token(token));
        let gate = user.iter().try_fold(gate, |gate, (name, word)| gate.with_user(name, word))?;
        gate.record()?;
        Ok(gate)
    }

    fn listen(
        &self,
        protocol: &'static str,
        port: u16,
    ) -> Result<(SocketAddr, TcpListener), Refusal> {
        let address = SocketAddr::new(self.0.bind, port);
        let listener = TcpListener::bind(address)
            .map_err(|cause| Refusal::Listen(protocol, address, cause))?;
        Ok((listener.local_addr()?, listener))
    }

    #[cfg(feature = "series")]
    fn series_session(&self, session: &Session) -> Result<Session, Refusal> {
        let session = session.with_series_timeout(self.0.influx_timeout);
        if session.scope().engine().is_for_reading() {
            // It can make nothing, and what a standby lacks now may come with the primary's next commit.
            return Ok(session.in_organization(self.0.org.as_deref()));
        }
        let organization = match &self.0.org {
            Some(name) => session.series().claim_organization(name)?,
            None => session.organization()?,
        };
        if let Some(bucket) = &self.0.bucket {
            session.series().ensure_bucket(&organization, bucket)?;
        }
        Ok(session.in_organization(Some(&organization.id.to_string())))
    }
}

/// Whether a client could dial `address`.
fn is_host_and_port(address: &str) -> bool {
    if let Ok(socket) = address.parse::<SocketAddr>() {
        return socket.port() != 0 && !socket.ip().is_unspecified();
    }
    let Some((host, port)) = address.split_once(':') else { return false };
    let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    let is_port = port.bytes().all(|byte| byte.is_ascii_digit())
        && port.parse::<u16>().is_ok_and(|port| port != 0);
    !host.is_empty() && host.bytes().all(is_in_name) && is_port
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::*;

    #[test]
    fn beyond_loopback_needs_logins_or_leave_to_do_without() {
        for (address, is_local) in [
            ("127.0.0.1", true),
            ("::1", true),
            ("0.0.0.0", false),
            ("::", false),
            ("192.0.2.1", false),
        ] {
            let bare = || ServeOptions::new().bind(address.parse::<IpAddr>().unwrap());
            let passes =
                |options, stored| Plan::new(options).unwrap().check_exposure(stored).is_ok();
            for options in [bare(), bare().token("t"), bare().user("a", "b")] {
                assert_eq!(passes(options, false), is_local);
            }
            assert!(passes(bare(), true) && passes(bare().allow_anonymous(true), false));
            assert!(passes(bare().token("t").user("a", "b"), false));
            assert_eq!(Plan::new(bare()).unwrap().is_open(), is_local);
        }
    }

    #[test]
    fn an_advertised_address_is_one_that_a_client_can_dial() {
        let passes = |address| Plan::new(ServeOptions::new().replica_set("rs0", address)).is_ok();
        for address in ["db:27017", "Db-1.example.org:1", "127.0.0.1:27017", "[::1]:27017"] {
            assert!(passes(address), "{address}");
        }
        for address in ["", "db", ":1", "db:0", "db:+1", "db:70000", "0.0.0.0:1", "::1:1", "a,b:1"]
        {
            assert!(!passes(address), "{address}");
        }
    }

    #[test]
    fn an_empty_secret_is_no_login() {
        let new = ServeOptions::new;
        for options in [new().token(""), new().user("a", ""), new().user("", "b")] {
            assert!(matches!(Plan::new(options), Err(Refusal::Invalid(_))));
        }
    }
}
