//! Opening, transactions and serving.

use std::fs::File;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::prelude::*;
use trefoil::changes::History;
use trefoil::{Durability, Isolation, Options, ServeOptions, TestClock, TransactionOptions};
use trefoil_cli::Trimmer;
use trefoil_engine::Timestamp;
use trefoil_engine::feed::Start;

use crate::changes::Changes;
use crate::failure::{Failure, Result, invalid};
use crate::process::Owned;
use crate::scope::Scope;
use crate::work;

#[pyclass(frozen, module = "trefoildb._native")]
pub(crate) struct Clock(TestClock);

#[pymethods]
impl Clock {
    #[new]
    fn new(micros: i64) -> Self {
        Self(TestClock::new(Timestamp::from_micros(micros).into()))
    }

    fn advance(&self, duration: Duration) {
        self.0.advance(duration);
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Opening {
    create: bool,
    read_only: bool,
    commands: bool,
    durability: String,
    memory_budget: Option<usize>,
    file_size_limit: Option<u64>,
    trust_clock: bool,
    clock: Option<Py<Clock>>,
    archive: Option<PathBuf>,
    archive_keep: Option<Duration>,
    archive_backlog: Option<u64>,
    follow: Option<PathBuf>,
}

/// Isolation, durability and timeout.
#[derive(FromPyObject)]
struct Manner(String, String, Option<Duration>);

impl Manner {
    fn options(self) -> Result<TransactionOptions> {
        let isolation = match &*self.0 {
            "snapshot" => Isolation::Snapshot,
            "serializable" => Isolation::Serializable,
            other => Err(invalid(format!("isolation is snapshot or serializable, not {other:?}")))?,
        };
        let options = TransactionOptions::new().isolation(isolation);
        let options = options.durability(durability(&self.1)?);
        Ok(self.2.into_iter().fold(options, TransactionOptions::timeout))
    }
}

fn durability(name: &str) -> Result<Durability> {
    match name {
        "synced" => Ok(Durability::Synced),
        "relaxed" => Ok(Durability::Relaxed),
        other => Err(invalid(format!("durability is synced or relaxed, not {other:?}"))),
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Serving {
    bind: String,
    ports: (u16, u16, u16),
    user: Option<(String, String)>,
    token: Option<String>,
    allow_anonymous: bool,
    tls: Option<(PathBuf, PathBuf)>,
    org: Option<String>,
    bucket: Option<String>,
    replica_set: Option<String>,
    advertise: Option<String>,
    cql_advertise: Option<String>,
    datacenter: Option<String>,
}

impl Serving {
    fn options(self) -> Result<ServeOptions> {
        let bind = self.bind.parse::<IpAddr>();
        let bind = bind.map_err(|_| invalid(format!("{:?} is not an IP address", self.bind)))?;
        let (mongo, influx, cql) = self.ports;
        let options = ServeOptions::new().bind(bind).allow_anonymous(self.allow_anonymous);
        let options = options.mongo_port(mongo).influx_port(influx).cql_port(cql);
        let options = self.user.iter().fold(options, |it, (name, word)| it.user(name, word));
        let options = self.token.iter().fold(options, |it, token| it.token(token));
        let options = self.tls.iter().fold(options, |it, (chain, key)| it.tls(chain, key));
        let options = match (&self.replica_set, &self.advertise) {
            (Some(name), Some(address)) => options.replica_set(name, address),
            (None, None) => options,
            _ => return Err(invalid("give both replica_set and advertise, or neither")),
        };
        let options = match self.cql_advertise.as_deref().map(|text| (text, text.parse())) {
            None => options,
            Some((_, Ok(address))) => options.cql_advertise(address),
            Some((text, Err(_))) => return Err(invalid(format!("{text:?} is not IP:PORT"))),
        };
        let options = self.datacenter.iter().fold(options, |it, name| it.datacenter(name));
        let options = self.org.iter().fold(options, |it, name| it.org(name));
        Ok(self.bucket.iter().fold(options, |it, name| it.bucket(name)))
    }
}

#[pyclass(frozen, module = "trefoildb._native")]
pub(crate) struct Database(Owned<trefoil::Database>);

impl Database {
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&trefoil::Database) -> trefoil::Result<T> + Send,
    ) -> Result<T> {
        let database = self.0.get()?;
        work::run(py, database.session().scope().request(), |request| {
            Ok(work(&database.with_request(request))?)
        })
    }
}

#[pymethods]
impl Database {
    #[new]
    fn new(py: Python<'_>, place: PathBuf, opening: Opening) -> Result<Self> {
        let options = Options::new().create(opening.create).trust_clock(opening.trust_clock);
        let options = options.read_only(opening.read_only).commands(opening.commands);
        let options = opening.memory_budget.into_iter().fold(options, Options::memory_budget);
        let options = opening.file_size_limit.into_iter().fold(options, Options::file_size_limit);
        let options = opening.clock.iter().fold(options, |it, clock| it.test_clock(&clock.get().0));
        if opening.archive.is_none()
            && (opening.archive_keep.is_some() || opening.archive_backlog.is_some())
        {
            return Err(invalid("archive_keep and archive_backlog need archive"));
        }
        let options = opening.archive.into_iter().fold(options, Options::archive);
        let options = opening.archive_keep.into_iter().fold(options, Options::archive_keep);
        let options = opening.archive_backlog.into_iter().fold(options, Options::archive_backlog);
        let options = opening.follow.into_iter().fold(options, Options::follow);
        let durability = durability(&opening.durability)?;
        // A migration can take minutes, and tells of its progress in warnings.
        let warnings = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false);
        let warnings = warnings.with_max_level(tracing::Level::WARN).finish();
        let open = || trefoil::Database::open_with(place, options);
        let database = py.detach(|| tracing::subscriber::with_default(warnings, open))?;
        Ok(Self(Owned::new(database.with_durability(durability))))
    }

    fn scope(&self) -> Result<Scope> {
        Ok(Scope::new(trefoil::Scope::clone(self.0.get()?), None))
    }

    fn begin(&self, py: Python<'_>, manner: Manner) -> Result<Scope> {
        let options = manner.options()?;
        let transaction = self.run(py, |database| database.begin(options))?;
        Ok(Scope::new(transaction.clone(), Some(transaction)))
    }

    /// Calls `body` with the scope of a transaction, again after each conflict.
    fn retry(&self, py: Python<'_>, manner: Manner, body: Py<PyAny>) -> Result<Py<PyAny>> {
        let (database, options) = (self.0.get()?, manner.options()?);
        let attempt = |scope: &trefoil::Scope| {
            let scope = Scope::new(scope.clone(), None);
            Python::attach(|py| body.call1(py, (scope,))).map_err(Failure::from)
        };
        py.detach(|| database.transaction_with(options, attempt))
    }

    fn serve(&self, py: Python<'_>, serving: Serving) -> Result<Server> {
        let options = serving.options()?;
        let server = self.run(py, |database| database.serve(options))?;
        let budget = self.0.get()?.session().scope().engine().memory_budget();
        let trimmer = Trimmer::start(budget).map_err(PyErr::from)?;
        let [mongo, influx, cql] =
            [server.mongo_address(), server.influx_address(), server.cql_address()];
        let ports = (mongo.port(), influx.port(), cql.port());
        Ok(Server { ports, running: Owned::new(Mutex::new(Some((server, trimmer)))) })
    }

    fn changes(
        &self,
        py: Python<'_>,
        after: Option<&str>,
        since_micros: Option<i64>,
        oldest: bool,
    ) -> Result<Changes> {
        let start = match (after, since_micros, oldest) {
            (None, None, false) => Start::default(),
            (Some(position), None, false) => Start::After(position.parse().map_err(invalid)?),
            (None, Some(micros), false) => Start::At(Timestamp::from_micros(micros)),
            (None, None, true) => Start::Oldest,
            _ => return Err(invalid("give only one of after, since and oldest")),
        };
        self.run(py, |database| Ok(Changes::new(database.session().changes(start)?)))
    }

    fn keep_changes(&self, py: Python<'_>, age: Option<Duration>, size: Option<u64>) -> Result<()> {
        let history = age.into_iter().fold(History::new(), History::max_age);
        let history = size.into_iter().fold(history, History::max_bytes);
        self.run(py, |database| database.keep_changes(history))
    }

    fn stop_changes(&self, py: Python<'_>) -> Result<()> {
        self.run(py, trefoil::Database::stop_changes)
    }

    fn settle(&self, py: Python<'_>) -> Result<()> {
        self.run(py, trefoil::Database::settle)
    }

    fn backup(&self, py: Python<'_>, destination: PathBuf) -> Result<()> {
        self.run(py, |database| database.backup(destination))
    }

    fn is_standby(&self) -> Result<bool> {
        Ok(self.0.get()?.is_standby())
    }

    fn promote(&self, py: Python<'_>) -> Result<Option<String>> {
        Ok(self.run(py, trefoil::Database::promote)?.map(|obstacle| obstacle.to_string()))
    }

    fn archive_lag(&self) -> Result<Option<(Duration, u64, bool, u64)>> {
        Ok(self.0.get()?.archive_lag().map(|it| (it.time, it.unsent_bytes, it.is_failing, it.gaps)))
    }

    fn import_file(
        &self,
        py: Python<'_>,
        file: PathBuf,
        flags: Vec<String>,
    ) -> Result<(u64, Vec<String>)> {
        let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        self.run(py, |database| database.import(file, &flags).map(|it| (it.count, it.notes)))
    }

    fn export_file(
        &self,
        py: Python<'_>,
        file: PathBuf,
        flags: Vec<String>,
    ) -> Result<(u64, Vec<String>)> {
        let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        let out = File::create(file).map_err(PyErr::from)?;
        self.run(py, |database| database.export(out, &flags).map(|it| (it.count, it.notes)))
    }

    fn compact(&self, py: Python<'_>) -> Result<()> {
        self.run(py, trefoil::Database::compact)
    }

    /// In the child of a fork, this leaves the database to the parent.
    fn close(&self, py: Python<'_>) -> Result<()> {
        self.0.get().map_or(Ok(()), |database| Ok(py.detach(|| database.clone().close())?))
    }
}

#[pyclass(frozen, module = "trefoildb._native")]
pub(crate) struct Server {
    /// MongoDB's, InfluxDB's and Cassandra's.
    #[pyo3(get)]
    ports: (u16, u16, u16),
    running: Owned<Mutex<Option<(trefoil::Server, Trimmer)>>>,
}

#[pymethods]
impl Server {
    fn stop(&self, py: Python<'_>) {
        if let Ok(running) = self.running.get() {
            py.detach(|| *running.lock() = None);
        }
    }
}
