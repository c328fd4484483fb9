//! Connections, made when needed and made again when lost.

use std::collections::HashMap;
use std::error::Error as _;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_postgres::error::{DbError, Severity, SqlState};
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Config, Row, Statement};

use super::address::Address;
use super::pooler;
use crate::{Error, Result};

/// How long a call waits for the store to come back, as from a restart or a failover.
const PATIENCE: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_millis(100);
/// A store that takes longer than this over one statement, or over a login, is taken for lost.
const LONGEST_STATEMENT: Duration = Duration::from_secs(120);
const LONGEST_LOGIN: Duration = Duration::from_secs(15);
/// The hosts share that time, but each gets at least this much.
const SHORTEST_LOGIN: Duration = Duration::from_secs(3);
const WARN_AFTER: Duration = Duration::from_secs(5);

/// Every statement goes by an index whatever the statistics say, so one plan serves each for good.
/// The keepalives free the sessions of a machine that is lost, which would otherwise stay for hours.
/// Only a warning tells that a commit has not reached the standby, so none may be held back.
const SETTINGS: &str = "
    SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
    SET client_min_messages = warning;
    SET tcp_keepalives_idle = 10;
    SET tcp_keepalives_interval = 2;
    SET tcp_keepalives_count = 5;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Why a statement has no answer.
pub(super) enum Failure {
    /// The store said no, and the statement had no effect.
    Refused(Box<DbError>),
    /// The connection has no session of its own, and the statement had no effect.
    SharedSession,
    /// The statement may have run.
    Lost(String),
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            Some(refusal) if pooler::is_sign(refusal.code()) => Self::SharedSession,
            Some(refusal) if refusal.parsed_severity() == Some(Severity::Error) => {
                Self::Refused(refusal.clone().into())
            }
            _ => Self::Lost(describe(&error)),
        }
    }
}

impl Failure {
    /// Whether the same statement may work on a new connection.
    pub(super) fn may_pass(&self) -> bool {
        const PASSING: [SqlState; 3] = [
            SqlState::READ_ONLY_SQL_TRANSACTION,
            SqlState::T_R_SERIALIZATION_FAILURE,
            SqlState::T_R_DEADLOCK_DETECTED,
        ];
        match self {
            Self::Refused(refusal) => PASSING.contains(refusal.code()),
            Self::SharedSession => false,
            Self::Lost(_) => true,
        }
    }

    pub(super) fn into_error(self, address: &Address) -> Error {
        let location = address.shown.clone();
        match self {
            Self::Lost(detail) => Error::Unreachable { location, detail },
            Self::SharedSession => Error::BadLocation { location, detail: pooler::REFUSAL.into() },
            Self::Refused(refusal) => Error::Refused {
                location,
                code: refusal.code().code().to_owned(),
                detail: refusal.message().to_owned(),
            },
        }
    }
}

/// The driver's errors say little until their causes are added.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (_, Some(cause)) => format!("{error}: {cause}"),
        _ => error.to_string(),
    }
}

pub(super) struct Connection {
    pub(super) client: Client,
    prepared: HashMap<&'static str, Statement>,
    driver: JoinHandle<()>,
    /// What its session is [marked](pooler) with.
    mark: String,
    /// Whether a commit has stopped waiting for the synchronous standby.
    has_unreplicated_commit: Arc<AtomicBool>,
}

impl Connection {
    pub(super) async fn open(address: &Address) -> Result<Self, Failure> {
        let hosts = address.hosts.in_turn();
        let limit = (LONGEST_LOGIN / hosts.len() as u32).max(SHORTEST_LOGIN);
        let mut failure = Failure::Lost(String::new());
        for (place, host) in hosts {
            match within(limit, Self::log_in(address, place, host)).await {
                Ok(connection) => {
                    address.hosts.note_answer(place);
                    return Ok(connection);
                }
                Err(Failure::SharedSession) => return Err(Failure::SharedSession),
                Err(latest) => failure = latest,
            }
        }
        Err(failure)
    }

    async fn log_in(address: &Address, place: usize, host: &Config) -> Result<Self, Failure> {
        let connection = Self::connect(address, host).await?;
        if !address.hosts.has_answered(place) {
            let second = Self::connect(address, host).await?;
            if !pooler::probe([&connection.client, &second.client]).await? {
                return Err(Failure::SharedSession);
            }
        }
        let marking = pooler::marking(&connection.mark);
        let settings = format!("SET search_path = \"{}\"; {marking}; {SETTINGS}", address.schema);
        connection.client.batch_execute(&settings).await?;
        Ok(connection)
    }

    async fn connect(address: &Address, host: &Config) -> Result<Self, Failure> {
        let mark = getrandom::u64().map_err(|cause| Failure::Lost(cause.to_string()))?;
        let (client, mut socket) = host.connect(address.tls.clone()).await?;
        let has_unreplicated_commit = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&has_unreplicated_commit);
        // The client is told of the socket's failure too, and gets no answer before the notices ahead of it.
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if matches!(message, AsyncMessage::Notice(it) if is_cancelled_wait(&it)) {
                    flag.store(true, Relaxed);
                }
            }
        });
        let (prepared, mark) = (HashMap::new(), format!("{mark:x}"));
        Ok(Self { client, prepared, driver, mark, has_unreplicated_commit })
    }

    /// `sql` is a `SELECT` with so many parameters and no `OFFSET` at its end.
    pub(super) async fn prepare(
        &mut self,
        sql: &'static str,
        parameters: usize,
    ) -> Result<Statement, Failure> {
        if let Some(statement) = self.prepared.get(sql) {
            return Ok(statement.clone());
        }
        let guarded = pooler::guarded(sql, parameters);
        let statement = within(LONGEST_LOGIN, self.client.prepare(&guarded)).await?;
        Ok(self.prepared.entry(sql).or_insert(statement).clone())
    }

    /// Calls that are polled together are pipelined, in the order of their first polls.
    pub(super) async fn run(
        &self,
        statement: &Statement,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, Failure> {
        let parameters = [parameters, &[&self.mark]].concat();
        let mut answer = pin!(self.client.query(statement, &parameters));
        let rows = match timeout(WARN_AFTER, &mut answer).await {
            Ok(rows) => rows?,
            Err(_) => {
                tracing::warn!(
                    "PostgreSQL is slow to answer; a commit waits for as long as a synchronous standby is away"
                );
                within(LONGEST_STATEMENT, answer).await?
            }
        };
        if self.has_unreplicated_commit.load(Relaxed) {
            let detail = "the wait for the synchronous standby was cancelled, so a failover may undo the commit";
            return Err(Failure::Lost(detail.to_owned()));
        }
        Ok(rows)
    }
}

/// After a cancelled wait PostgreSQL reports success, with this warning. It has no code of its own, and
/// its text is translated.
fn is_cancelled_wait(notice: &DbError) -> bool {
    notice.parsed_severity() == Some(Severity::Warning)
        && notice.routine() == Some("SyncRepWaitForLSN")
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, impl Into<Failure>>>,
) -> Result<T, Failure> {
    let late = |_| Failure::Lost(format!("no answer in {} seconds", limit.as_secs()));
    timeout(limit, work).await.map_err(late)?.map_err(Into::into)
}

pub(super) struct Pool {
    pub(super) address: Arc<Address>,
    idle: Mutex<Vec<Connection>>,
    places: Semaphore,
}

impl Pool {
    pub(super) fn new(address: &Arc<Address>, size: usize) -> Self {
        Self { address: Arc::clone(address), idle: Mutex::default(), places: Semaphore::new(size) }
    }

    /// Runs a statement that is safe to repeat, through a restart of the store if need be.
    pub(super) async fn query(
        &self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>> {
        let mut patience = self.patience();
        loop {
            match self.query_once(sql, parameters).await {
                Ok(rows) => return Ok(rows),
                Err(failure) => patience.wait_after(failure).await?,
            }
        }
    }

    pub(super) async fn query_once(
        &self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, Failure> {
        let _place = self.places.acquire().await;
        let mut connection = self.take().await?;
        let statement = connection.prepare(sql, parameters.len()).await?;
        let rows = connection.run(&statement, parameters).await?;
        self.put_back(connection);
        Ok(rows)
    }

    pub(super) async fn take(&self) -> Result<Connection, Failure> {
        let is_open = |connection: &Connection| !connection.client.is_closed();
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(is_open);
        match idle {
            Some(connection) => Ok(connection),
            None => Connection::open(&self.address).await,
        }
    }

    pub(super) fn put_back(&self, connection: Connection) {
        self.idle.lock().push(connection);
    }

    pub(super) fn patience(&self) -> Patience<'_> {
        Patience { address: &self.address, first_failure: None }
    }
}

/// Paces the tries at one statement.
pub(super) struct Patience<'a> {
    address: &'a Address,
    first_failure: Option<Instant>,
}

impl Patience<'_> {
    /// Fails if there should be no further try.
    pub(super) async fn wait_after(&mut self, failure: Failure) -> Result<()> {
        if !failure.may_pass()
            || self.first_failure.get_or_insert_with(Instant::now).elapsed() > PATIENCE
        {
            return Err(failure.into_error(self.address));
        }
        sleep(RETRY_AFTER).await;
        Ok(())
    }
}

/// One column of a row. Only a schema that someone has altered gives another shape.
pub(super) fn column<'a, T: tokio_postgres::types::FromSql<'a>>(
    row: impl Into<Option<&'a Row>>,
    index: usize,
) -> Result<T> {
    let row =
        row.into().ok_or_else(|| Error::damaged("one of the store's tables lacks its row"))?;
    row.try_get(index).map_err(|cause| Error::damaged(describe(&cause)))
}

/// A column that holds a stored value, or null.
pub(super) fn value(row: Option<&Row>, index: usize) -> Result<Option<Bytes>> {
    Ok(column::<Option<Vec<u8>>>(row, index)?.map(Bytes::from))
}
