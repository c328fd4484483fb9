//! `trefoil serve`: opens the three protocols on one database.

use std::net::{IpAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use clap::value_parser;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use trefoil_engine::{Durability, Options};
use trefoil_server::{Host, Settings, load_tls};
use trefoil_session::access::Gate;
use trefoil_session::{IN_MEMORY, Session};

use crate::database::DatabaseArguments;
use crate::logging::{Logging, announce};
use crate::{local, models};

/// How long a shutdown waits for requests. Docker kills a process ten seconds after asking it to stop.
const DRAIN_TIME: Duration = Duration::from_secs(5);

/// Serves one protocol on a listener, until it fails.
pub(crate) type Server = Box<dyn FnOnce(TcpListener) -> Result<()> + Send>;

/// Serve MongoDB, InfluxDB and Cassandra clients
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  trefoil serve data.trefoil --user app:secret --token secret --org home --bucket sensors"
)]
pub(crate) struct Serve {
    #[command(flatten)]
    database: DatabaseArguments,

    /// The address to listen on; beyond loopback it needs logins or --allow-anonymous
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", env = "TREFOIL_BIND")]
    bind: IpAddr,

    /// The port for MongoDB clients; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 27017, env = "TREFOIL_MONGO_PORT")]
    mongo_port: u16,

    /// The port for InfluxDB clients and /metrics; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 8086, env = "TREFOIL_INFLUX_PORT")]
    influx_port: u16,

    /// The port for Cassandra clients; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 9042, env = "TREFOIL_CQL_PORT")]
    cql_port: u16,

    /// A user with every right, who is not stored; MongoDB and Cassandra clients must then log in
    #[arg(long, value_name = "NAME:PASSWORD", env = "TREFOIL_USER", hide_env_values = true)]
    user: Option<String>,

    /// A token with every right, which is not stored; InfluxDB clients must then log in
    #[arg(long, env = "TREFOIL_TOKEN", hide_env_values = true, allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
    token: Option<String>,

    /// While no login is stored, admit clients without one from any address and by any host name
    #[arg(long, env = "TREFOIL_ALLOW_ANONYMOUS", value_parser = BoolishValueParser::new())]
    allow_anonymous: bool,

    /// A chain of certificates in PEM; every port then speaks only TLS
    #[arg(long, value_name = "FILE", env = "TREFOIL_TLS_CERT")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key in PEM, unless it is in the same file
    #[arg(long, value_name = "FILE", requires = "tls_cert", env = "TREFOIL_TLS_KEY")]
    tls_key: Option<PathBuf>,

    /// An organization to create, if it is not there
    #[arg(long, value_name = "NAME", env = "TREFOIL_ORG")]
    pub(crate) org: Option<String>,

    /// A bucket to create, if it is not there
    #[arg(long, value_name = "NAME", env = "TREFOIL_BUCKET")]
    pub(crate) bucket: Option<String>,

    /// How long a Flux or InfluxQL query may run
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u64).range(1..), env = "TREFOIL_INFLUX_TIMEOUT")]
    pub(crate) influx_timeout: u64,

    /// How long a client may stall inside a request or a reply
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u32).range(1..), env = "TREFOIL_CLIENT_TIMEOUT")]
    client_timeout: u32,

    /// The most connections of each protocol
    #[arg(long, value_name = "COUNT", default_value_t = 4096, value_parser = value_parser!(u32).range(1..), env = "TREFOIL_MAX_CONNECTIONS")]
    max_connections: u32,

    /// Refuse writes once the file has this size, such as 500MB or 20GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size, env = "TREFOIL_MAX_FILE_SIZE")]
    max_file_size: Option<u64>,

    /// The longest wait between sweeps of expired data
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u64).range(1..), env = "TREFOIL_SWEEP_INTERVAL")]
    sweep_interval: u64,

    /// How safe a write is when acknowledged, unless its write concern says otherwise
    #[arg(long, value_enum, default_value = "synced", env = "TREFOIL_DURABILITY")]
    durability: Acknowledge,

    /// Log each request that takes this long
    #[arg(
        long,
        value_name = "MILLISECONDS",
        default_value_t = 1000,
        env = "TREFOIL_SLOW_QUERY_MS"
    )]
    slow_query_ms: u64,

    #[command(flatten)]
    pub(crate) logging: Logging,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Acknowledge {
    /// On the disk: it survives a power cut
    Synced,
    /// With the operating system, and synced within 100 ms: it survives a crash of the process
    Relaxed,
}

/// A bare number could mean bytes or, as for `--memory`, megabytes.
fn parse_size(text: &str) -> Result<u64, String> {
    let size =
        text.parse::<bytesize::ByteSize>().ok().filter(|_| text.ends_with(char::is_alphabetic));
    size.map(|size| size.as_u64())
        .ok_or_else(|| "give a number with a unit, such as 500MB or 20GiB".into())
}

/// Whether clients without a login may be let in at this address.
fn is_open(bind: IpAddr, allow_anonymous: bool) -> bool {
    bind.to_canonical().is_loopback() || allow_anonymous
}

fn check_exposure(bind: IpAddr, allow_anonymous: bool, has_logins: bool) -> Result<()> {
    ensure!(
        is_open(bind, allow_anonymous) || has_logins,
        "anyone who can reach {bind} could read and change the database; add a login with \
         `trefoil user add`, give both --user and --token, or give --allow-anonymous"
    );
    Ok(())
}

impl Serve {
    pub(crate) fn run(self) -> Result<()> {
        let (login, settings) = (self.login()?, self.settings()?);
        if !self.database.path.exists() {
            // A new file has no login stored, and a refusal should not leave one behind.
            check_exposure(
                self.bind,
                self.allow_anonymous,
                self.user.is_some() && self.token.is_some(),
            )?;
        }
        // From here on a signal waits its turn, so it cannot cut recovery short.
        let signals = Signals::new([SIGINT, SIGTERM])?;
        let options = Options::new().sweep_interval(Duration::from_secs(self.sweep_interval));
        let options = self.max_file_size.into_iter().fold(options, Options::file_size_limit);
        let options = options.durability(match self.durability {
            Acknowledge::Synced => Durability::Synced,
            Acknowledge::Relaxed => Durability::Relaxed,
        });
        self.database.with_own_session(options, |session| {
            let gate = self.gate(session, login)?;
            self.serve(&Host::new(session.clone(), gate, settings), signals)
        })?;
        tracing::info!("closed cleanly");
        Ok(())
    }

    /// The name and password from `--user`.
    fn login(&self) -> Result<Option<(&str, &str)>> {
        // Not left to clap, whose message would repeat the password.
        let parts = |user| {
            str::split_once(user, ':')
                .filter(|(name, password)| !name.is_empty() && !password.is_empty())
        };
        self.user
            .as_deref()
            .map(|user| parts(user).context("--user takes NAME:PASSWORD"))
            .transpose()
    }

    fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        let load = |chain: &PathBuf| load_tls(chain, self.tls_key.as_ref().unwrap_or(chain));
        settings.tls = self.tls_cert.as_ref().map(load).transpose()?;
        settings.max_connections = self.max_connections as usize;
        settings.client_timeout = Duration::from_secs(self.client_timeout.into());
        settings.slow_request = Duration::from_millis(self.slow_query_ms);
        settings.any_host_name = self.allow_anonymous;
        Ok(settings)
    }

    fn gate(&self, session: &Session, login: Option<(&str, &str)>) -> Result<Gate> {
        let gate = Gate::new(session.scope().engine(), is_open(self.bind, self.allow_anonymous))?;
        let has_logins = login.is_some() && self.token.is_some() || gate.has_stored_logins()?;
        check_exposure(self.bind, self.allow_anonymous, has_logins)?;
        if !self.bind.is_loopback() && self.tls_cert.is_none() {
            tracing::warn!("passwords and data cross the network unencrypted; see --tls-cert");
        }
        let gate = self.token.iter().fold(gate, |gate, token| gate.with_token(token));
        Ok(login
            .into_iter()
            .try_fold(gate, |gate, (name, password)| gate.with_user(name, password))?)
    }

    /// Returns on a signal, or when a server fails, once the requests under way have been answered.
    fn serve(&self, host: &std::sync::Arc<Host>, mut signals: Signals) -> Result<()> {
        let (stop, stopped) = mpsc::channel();
        #[cfg(feature = "documents")]
        self.start("MongoDB", self.mongo_port, models::documents::server(host)?, &stop)?;
        #[cfg(feature = "series")]
        self.start("InfluxDB", self.influx_port, models::series::server(host, self)?, &stop)?;
        #[cfg(feature = "wide")]
        self.start("Cassandra", self.cql_port, models::wide::server(host), &stop)?;
        let file = Some(&*self.database.path).filter(|&path| path != Path::new(IN_MEMORY));
        let engine = host.session.scope().engine();
        let socket = file.map(|file| local::listen(file, engine, crate::run_for_client));
        if let Some(Err(error)) = &socket {
            tracing::warn!("other commands cannot reach the file while it is served: {error:#}");
        }

        thread::spawn(move || signals.forever().next().map(|_| stop.send(Ok(()))));
        println!("ready");
        let outcome = stopped.recv()?;
        tracing::info!("stopping");
        if let unanswered @ 1.. = host.drain(DRAIN_TIME) {
            tracing::warn!(
                unanswered,
                "gave up waiting for requests; each commit is whole or absent"
            );
        }
        outcome
    }

    fn start(
        &self,
        protocol: &'static str,
        port: u16,
        server: Server,
        stop: &Sender<Result<()>>,
    ) -> Result<()> {
        let listener = TcpListener::bind((self.bind, port)).with_context(|| {
            format!("cannot listen for {protocol} clients on {} port {port}", self.bind)
        })?;
        announce(format_args!("{protocol} clients: {}", listener.local_addr()?));
        let stop = stop.clone();
        thread::Builder::new().name(protocol.to_owned()).spawn(move || {
            let cause = server(listener).err().unwrap_or_else(|| anyhow!("it gave no reason"));
            stop.send(Err(cause.context(format!("the {protocol} server stopped"))))
        })?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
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
            let bind = address.parse().unwrap();
            assert_eq!(check_exposure(bind, false, false).is_ok(), is_local);
            assert!(
                check_exposure(bind, true, false).is_ok()
                    && check_exposure(bind, false, true).is_ok()
            );
            assert_eq!([is_open(bind, false), is_open(bind, true)], [is_local, true]);
        }
    }
}
