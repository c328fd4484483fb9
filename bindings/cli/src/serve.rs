//! `trefoil serve`: opens the three protocols on one database.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use clap::value_parser;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use trefoil::{ServeOptions, ServePlan as Plan, ServeRefusal as Error};
use trefoil_archive::{Settings, time};
use trefoil_commands::DatabaseArguments;
use trefoil_engine::{Durability, Options, location};
use trefoil_session::Session;

use crate::logging::{Logging, announce};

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

    /// The port for InfluxDB clients, the web console and /metrics; 0 picks a free one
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
    org: Option<String>,

    /// A bucket to create, if it is not there
    #[arg(long, value_name = "NAME", env = "TREFOIL_BUCKET")]
    bucket: Option<String>,

    /// Show MongoDB clients a replica set of this name, for URLs that name one
    #[arg(long, value_name = "NAME", requires = "advertise", env = "TREFOIL_REPLICA_SET")]
    replica_set: Option<String>,

    /// The address that the replica set tells every MongoDB client to dial
    #[arg(long, value_name = "HOST:PORT", requires = "replica_set", env = "TREFOIL_ADVERTISE")]
    advertise: Option<String>,

    /// The address by which Cassandra clients reach this server, if that is not its own
    #[arg(long, value_name = "IP:PORT", env = "TREFOIL_CQL_ADVERTISE")]
    cql_advertise: Option<SocketAddr>,

    /// The data center that Cassandra clients see, in place of datacenter1
    #[arg(long, value_name = "NAME", env = "TREFOIL_DATACENTER")]
    datacenter: Option<String>,

    /// How long a Flux or InfluxQL query may run
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u64).range(1..), env = "TREFOIL_INFLUX_TIMEOUT")]
    influx_timeout: u64,

    /// How long a CQL query may run for one page
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u64).range(1..), env = "TREFOIL_CQL_TIMEOUT")]
    cql_timeout: u64,

    /// How long a client may stall inside a request or a reply
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u32).range(1..), env = "TREFOIL_CLIENT_TIMEOUT")]
    client_timeout: u32,

    /// The most connections of each protocol
    #[arg(long, value_name = "COUNT", default_value_t = 4096, value_parser = value_parser!(u32).range(1..), env = "TREFOIL_MAX_CONNECTIONS")]
    max_connections: u32,

    /// Refuse writes once the file has this size, such as 500MB or 20GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size, env = "TREFOIL_MAX_FILE_SIZE")]
    max_file_size: Option<u64>,

    /// Send every commit to this archive: a folder, or s3://bucket/prefix
    #[arg(long, value_name = "PLACE", env = "TREFOIL_ARCHIVE", hide_env_values = true)]
    archive: Option<PathBuf>,

    /// How far back the archive can restore, such as 12h; 30d by default
    #[arg(long, value_name = "PERIOD", requires = "archive", value_parser = time::parse_duration, env = "TREFOIL_ARCHIVE_KEEP")]
    archive_keep: Option<Duration>,

    /// How much may wait on this disk while the archive is away; 1GiB by default
    #[arg(long, value_name = "SIZE", requires = "archive", value_parser = parse_size, env = "TREFOIL_ARCHIVE_BACKLOG")]
    archive_backlog: Option<u64>,

    /// Serve reads as a standby that follows this archive; DB is made if it is missing
    #[arg(long, value_name = "PLACE", env = "TREFOIL_FOLLOW", hide_env_values = true)]
    follow: Option<PathBuf>,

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

/// The same refusal, with the remedy in flags.
fn in_flags(error: Error) -> anyhow::Error {
    match error {
        Error::Exposed(bind) => anyhow!(
            "anyone who can reach {bind} could read and change the database; add a login with \
             `trefoil user add`, give both --user and --token, or give --allow-anonymous"
        ),
        other => other.into(),
    }
}

impl Serve {
    pub(crate) fn run(self) -> Result<()> {
        let plan = Plan::new(self.options()?)?;
        let path = &self.database.path;
        if !path.exists() && !location::is_url(path) && self.follow.is_none() {
            // A new file has no login stored, and a refusal should not leave one behind.
            plan.check_exposure(false).map_err(in_flags)?;
        }
        // From here on a signal waits its turn, so it cannot cut recovery short. But a standby may take long to make,
        // and goes on where it was stopped.
        let listen = || Signals::new([SIGINT, SIGTERM]);
        let signals = self.follow.is_none().then(listen).transpose()?;
        let options = Options::new().sweep_interval(Duration::from_secs(self.sweep_interval));
        let options = self.max_file_size.into_iter().fold(options, Options::file_size_limit);
        let options = options.durability(match self.durability {
            Acknowledge::Synced => Durability::Synced,
            Acknowledge::Relaxed => Durability::Relaxed,
        });
        let open =
            |path: &Path, options| Ok(trefoil::open_engine(path, options, &self.archives())?);
        self.database.with_session_from(open, options, |session| {
            self.serve(&plan, session, signals.map_or_else(listen, Ok)?)
        })?;
        tracing::info!("closed cleanly");
        Ok(())
    }

    fn archives(&self) -> Settings {
        let usual = Settings::default();
        Settings {
            archive: self.archive.clone(),
            keep: self.archive_keep.unwrap_or(usual.keep),
            backlog_bytes: self.archive_backlog.unwrap_or(usual.backlog_bytes),
            follow: self.follow.clone(),
        }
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

    fn options(&self) -> Result<ServeOptions> {
        let mut options = ServeOptions::new()
            .bind(self.bind)
            .mongo_port(self.mongo_port)
            .influx_port(self.influx_port)
            .cql_port(self.cql_port)
            .allow_anonymous(self.allow_anonymous)
            .influx_timeout(Duration::from_secs(self.influx_timeout))
            .cql_timeout(Duration::from_secs(self.cql_timeout))
            .client_timeout(Duration::from_secs(self.client_timeout.into()))
            .max_connections(self.max_connections as usize)
            .slow_query(Duration::from_millis(self.slow_query_ms));
        if let Some((name, password)) = self.login()? {
            options = options.user(name, password);
        }
        if let Some(chain) = &self.tls_cert {
            options = options.tls(chain, self.tls_key.as_ref().unwrap_or(chain));
        }
        if let (Some(name), Some(address)) = (&self.replica_set, &self.advertise) {
            options = options.replica_set(name, address);
        }
        let options = self.cql_advertise.into_iter().fold(options, ServeOptions::cql_advertise);
        let options =
            self.datacenter.iter().fold(options, |options, name| options.datacenter(name));
        let options = self.token.iter().fold(options, |options, token| options.token(token));
        let options = self.org.iter().fold(options, |options, name| options.org(name));
        Ok(self.bucket.iter().fold(options, |options, name| options.bucket(name)))
    }

    /// Returns on a signal, once the requests under way have been answered.
    fn serve(&self, plan: &Plan, session: &Session, mut signals: Signals) -> Result<()> {
        let _trimmer = crate::Trimmer::start(session.scope().engine().memory_budget())?;
        let server = plan.start(session).map_err(in_flags)?;
        #[cfg(feature = "documents")]
        announce(format_args!("MongoDB clients: {}", server.mongo_address()));
        #[cfg(feature = "series")]
        announce(format_args!("InfluxDB clients: {}", server.influx_address()));
        #[cfg(feature = "wide")]
        announce(format_args!("Cassandra clients: {}", server.cql_address()));
        #[cfg(feature = "series")]
        announce(format_args!(
            "Web console: {}://{}",
            if self.tls_cert.is_some() { "https" } else { "http" },
            server.influx_address()
        ));
        let engine = session.scope().engine();
        if engine.is_standby() {
            let source = self.follow.as_ref().map_or("no archive".to_owned(), location::shown);
            announce(format_args!(
                "A standby that follows {source}; it takes no writes until it is promoted"
            ));
        }
        if !self.database.read_only {
            trefoil_commands::listen(&self.database.path, engine);
        }

        println!("ready");
        signals.forever().next();
        tracing::info!("stopping");
        server.stop();
        Ok(())
    }
}
