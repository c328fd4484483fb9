//! Open cursors, and the batches in which their rows travel.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trefoil_engine::Reservation;
use trefoil_mql::value::MAX_DOCUMENT_BYTES;
use trefoil_mql::{
    ChangeStream, Cursor, Doc, Error, Options, Result, Row, Value, code, doc, ensure, error,
};
use trefoil_session::Session;
use trefoil_session::access::{Caller, Identity, has_lost_rights};

use crate::connection::{Command, Connection};
use crate::random_bytes;
use crate::sessions::{SESSION_MINUTES, labelled};

const MAX_CURSORS: usize = 10_000;
const FIRST_BATCH: u64 = 101;
/// What an element of a batch takes beside its document.
const ELEMENT_BYTES: usize = 9;
/// A batch of this size ends early if memory is short.
const ENOUGH_BYTES: usize = 1 << 20;
const AWAIT_MILLIS: u64 = 1000;
/// How often a change stream that waits asks whether its client is still there.
const PRESENCE_STEP: Duration = Duration::from_secs(1);
const AWAIT_STEP: Duration = Duration::from_millis(10);

pub(crate) struct Cursors {
    /// A cursor is out of the table while a batch is being made from it.
    idle: Mutex<HashMap<i64, Open>>,
    /// When each session that has a cursor was last used. Lock it after `idle`.
    sessions: Mutex<HashMap<Vec<u8>, Instant>>,
    pub(crate) timeout_millis: AtomicU64,
}

struct Open {
    cursor: Cursor,
    /// Whether the client takes only the first batch.
    is_single_batch: bool,
    /// The row after the last batch, read to learn whether that batch was the last.
    ahead: Option<Result<Row>>,
    session: Option<Vec<u8>>,
    owner: Identity,
    /// The rights that its rows are read with.
    rights: Option<Arc<Caller>>,
    last_used: Instant,
    /// When the database was last read for it.
    last_read: Instant,
    /// `noCursorTimeout`: it lasts as long as an idle session does.
    patient: bool,
    awaits_data: bool,
    /// Its filter and stages point into the message that opened it.
    message: Option<Reservation>,
}

impl Default for Cursors {
    fn default() -> Self {
        Self {
            idle: Mutex::default(),
            sessions: Mutex::default(),
            timeout_millis: AtomicU64::new(600_000),
        }
    }
}

impl Open {
    fn batch(&mut self, most: u64) -> Result<Vec<Value>> {
        if let Some(stream) = &self.cursor.stream {
            return Ok(stream.batch(most)?.into_iter().map(Value::from).collect());
        }
        let (mut batch, mut bytes, mut memory) = (Vec::new(), 0, self.cursor.request.reservation());
        while let Some(row) = self.ahead.take().or_else(|| self.cursor.rows.next()) {
            let size = row.as_ref().map_or(0, |row| row.doc.size());
            // The reply is a second copy.
            let is_short =
                !memory.try_grow(2 * size) && bytes >= ENOUGH_BYTES && !self.is_single_batch;
            let is_full = !batch.is_empty() && bytes + size > MAX_DOCUMENT_BYTES;
            if batch.len() as u64 == most || is_full || is_short {
                self.ahead = Some(row);
                break;
            }
            ensure!(
                size <= MAX_DOCUMENT_BYTES,
                code::BSON_OBJECT_TOO_LARGE,
                "a result of {size} bytes is larger than a document may be"
            );
            bytes += size + ELEMENT_BYTES;
            batch.push(row?.doc.into());
        }
        Ok(batch)
    }

    fn has_more(&self) -> bool {
        let is_streaming = self.cursor.stream.as_ref().is_some_and(ChangeStream::is_open);
        self.ahead.is_some() || self.cursor.tailable || is_streaming
    }

    /// Sleeps, for at most `limit`, until there may be more. False for a cursor that does not wait.
    fn wait(&self, limit: Duration) -> Result<bool> {
        match &self.cursor.stream {
            Some(stream) if stream.is_open() => stream.wait(limit.min(PRESENCE_STEP))?,
            None if self.awaits_data && self.cursor.tailable => std::thread::sleep(AWAIT_STEP),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn resume_token(&self) -> Option<Doc> {
        self.cursor.stream.as_ref().map(ChangeStream::resume_token)
    }

    fn check_rights(&self, id: i64, session: Option<&Session>) -> Result<()> {
        ensure!(
            session.is_some_and(|now| !has_lost_rights(self.rights.as_ref(), now.scope().caller())),
            code::UNAUTHORIZED,
            "cursor {id} was closed, because its user has lost a right"
        );
        Ok(())
    }
}

/// The id and the namespace of the cursor that a `getMore` asks for.
fn named_by(command: Command<'_>) -> Result<(i64, String)> {
    let options = command.options();
    let id = options.required("getMore", Options::integer)?;
    Ok((id, format!("{}.{}", command.database, options.required("collection", Options::text)?)))
}

/// Tells the driver to open a change stream again, unless it would only meet the same error.
fn resumable_if_passing(error: Error) -> Error {
    let is_passing = error.cause().is_some_and(|cause| {
        use trefoil_engine::ErrorKind::{Busy, Closed, SnapshotTooOld};
        cause.is_outage() || matches!(cause.kind(), Busy | Closed | SnapshotTooOld)
    });
    if is_passing || error.code() == code::HOST_UNREACHABLE {
        return labelled(error, "ResumableChangeStreamError");
    }
    error
}

impl Cursors {
    /// The first batch of a new cursor.
    pub(crate) fn open(
        &self,
        mut cursor: Cursor,
        session: &Session,
        command: Command<'_>,
    ) -> Result<Doc> {
        let (options, summary) = (command.options(), std::mem::take(&mut cursor.summary));
        let nested = options.doc("cursor")?.unwrap_or_default();
        let size =
            options.count("batchSize")?.or(Options::new("cursor", &nested).count("batchSize")?);
        let size = size.unwrap_or(if matches!(command.name, "find" | "aggregate") {
            FIRST_BATCH
        } else {
            u64::MAX
        });
        let mut open = Open {
            cursor,
            is_single_batch: options.is_set("singleBatch")?,
            ahead: None,
            session: command.session(),
            owner: command.sender.clone(),
            rights: session.scope().caller().cloned(),
            last_used: Instant::now(),
            last_read: Instant::now(),
            patient: options.is_set("noCursorTimeout")?,
            awaits_data: options.is_set("awaitData")?,
            message: None,
        };
        let batch = if size == 0 { Vec::new() } else { open.batch(size)? };
        let namespace = Value::from(open.cursor.namespace.as_str());
        let (mut id, token) = (0, open.resume_token());
        if (size == 0 || open.has_more()) && !open.is_single_batch {
            ensure!(
                self.count() < MAX_CURSORS,
                code::EXCEEDED_MEMORY_LIMIT,
                "{MAX_CURSORS} cursors are open; close some"
            );
            open.message = Some(open.cursor.request.reserve_parsed(command.body.size())?);
            id = (u64::from_le_bytes(random_bytes()?) >> 1 | 1 << 62) as i64;
            self.park(id, open);
        }
        Ok(summary.with(
            "cursor",
            doc! { "firstBatch": batch, "postBatchResumeToken": token, "id": id, "ns": namespace },
        ))
    }

    pub(crate) fn get_more(
        &self,
        connection: &Connection,
        session: &Session,
        command: Command<'_>,
    ) -> Result<Doc> {
        let options = command.options();
        let (id, namespace) = named_by(command)?;
        let size = options.count("batchSize")?.filter(|&size| size > 0).unwrap_or(u64::MAX);
        let patience = Duration::from_millis(options.count("maxTimeMS")?.unwrap_or(AWAIT_MILLIS))
            .min(self.timeout());
        let mut open = self.take(id, &namespace, command)?;
        open.check_rights(id, Some(session))?;
        let running = open.cursor.request.resume(session.scope().request());
        let (started, mut batch) = (Instant::now(), Vec::new());
        let mut fill = || -> Result<()> {
            batch = open.batch(size)?;
            while batch.is_empty()
                && let Some(left) = patience.checked_sub(started.elapsed())
                && connection.server.host.wait(|| open.wait(left))?
            {
                batch = open.batch(size)?;
                if batch.is_empty() {
                    session.scope().request().check()?;
                } else {
                    // What was written during the wait may have followed a revocation.
                    open.check_rights(id, connection.current_session()?.as_ref())?;
                }
            }
            Ok(())
        };
        let outcome = fill();
        drop(running);
        match outcome {
            Ok(()) => open.last_read = Instant::now(),
            Err(error) if open.cursor.stream.is_none() => return Err(error),
            // The stream has gone past these events, so only a new one can give them.
            Err(error) if !batch.is_empty() => return Err(resumable_if_passing(error)),
            Err(error) => self.check_can_wait(&open, error)?,
        }
        Ok(self.next_batch(id, open, batch))
    }

    /// Answers a `getMore` whose sender's rights could not even be read. It gives away no data.
    pub(crate) fn get_nothing_more(&self, command: Command<'_>, cause: Error) -> Result<Doc> {
        let taken = named_by(command)
            .and_then(|(id, namespace)| Ok((id, self.take(id, &namespace, command)?)));
        match taken {
            Ok((id, open)) if open.cursor.stream.is_some() => {
                self.check_can_wait(&open, cause)?;
                Ok(self.next_batch(id, open, Vec::new()))
            }
            Ok((id, open)) => {
                self.park(id, open);
                Err(cause)
            }
            Err(_) => Err(cause),
        }
    }

    /// A driver resumes a change stream only once, which an outage of the store would outlast. So the stream has no
    /// news meanwhile. In the end it does fail, since another server may have better luck.
    fn check_can_wait(&self, stream: &Open, cause: Error) -> Result<()> {
        if cause.code() == code::HOST_UNREACHABLE && stream.last_read.elapsed() < self.timeout() {
            return Ok(());
        }
        Err(resumable_if_passing(cause))
    }

    fn next_batch(&self, id: i64, open: Open, batch: Vec<Value>) -> Doc {
        let (token, namespace) = (open.resume_token(), Value::from(open.cursor.namespace.as_str()));
        let id = if open.has_more() { id } else { 0 };
        if id != 0 {
            self.park(id, open);
        }
        doc! { "cursor": doc! { "nextBatch": batch, "postBatchResumeToken": token, "id": id, "ns": namespace } }
    }

    pub(crate) fn kill(&self, command: Command<'_>) -> Result<Doc> {
        let ids = command.options().required("cursors", Options::array)?;
        let (killed, unknown): (Vec<Value>, Vec<Value>) = ids.into_iter().partition(|id| {
            let mut idle = self.idle.lock();
            let own = id
                .as_integer()
                .filter(|id| idle.get(id).is_some_and(|open| open.owner == *command.sender));
            own.is_some_and(|id| idle.remove(&id).is_some())
        });
        Ok(
            doc! { "cursorsKilled": killed, "cursorsNotFound": unknown, "cursorsAlive": Vec::new(), "cursorsUnknown": Vec::new() },
        )
    }

    pub(crate) fn end_sessions(&self, ends: &dyn Fn(&[u8]) -> bool) {
        self.idle.lock().retain(|_, open| !open.session.as_deref().is_some_and(ends));
    }

    pub(crate) fn reap(&self) {
        let mut idle = self.idle.lock();
        idle.retain(|_, open| self.is_fresh(open));
        let in_use: HashSet<_> = idle.values().filter_map(|open| open.session.as_ref()).collect();
        self.sessions.lock().retain(|session, _| in_use.contains(session));
    }

    /// Any command keeps the cursors of its session alive.
    pub(crate) fn note_use(&self, command: Command<'_>) {
        if !self.sessions.lock().is_empty() {
            self.refresh_sessions(command.session().as_slice());
        }
    }

    pub(crate) fn refresh_sessions(&self, keys: &[Vec<u8>]) {
        let mut sessions = self.sessions.lock();
        for key in keys {
            if let Some(last_used) = sessions.get_mut(key) {
                *last_used = Instant::now();
            }
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.idle.lock().len()
    }

    fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_millis.load(Relaxed))
    }

    fn is_fresh(&self, open: &Open) -> bool {
        let session = open.session.as_ref().and_then(|key| self.sessions.lock().get(key).copied());
        let lasts_as_a_session = open.patient || open.session.is_some();
        session.unwrap_or(open.last_used).elapsed()
            < if lasts_as_a_session {
                Duration::from_secs(SESSION_MINUTES * 60)
            } else {
                self.timeout()
            }
    }

    fn park(&self, id: i64, mut open: Open) {
        open.cursor.request.pause();
        open.last_used = Instant::now();
        let mut idle = self.idle.lock();
        self.sessions.lock().extend(open.session.clone().map(|key| (key, open.last_used)));
        idle.insert(id, open);
    }

    fn take(&self, id: i64, namespace: &str, command: Command<'_>) -> Result<Open> {
        let mut idle = self.idle.lock();
        if let Some(open) = idle.get(&id) {
            ensure!(
                open.owner == *command.sender,
                code::UNAUTHORIZED,
                "cursor {id} belongs to another user"
            );
            ensure!(
                open.cursor.namespace == namespace,
                code::UNAUTHORIZED,
                "cursor {id} does not belong to {namespace}"
            );
            ensure!(
                open.session.is_none() || open.session == command.session(),
                code::UNAUTHORIZED,
                "cursor {id} belongs to another session"
            );
        }
        idle.remove(&id)
            .filter(|open| self.is_fresh(open))
            .ok_or_else(|| error!(code::CURSOR_NOT_FOUND, "cursor id {id} not found"))
    }
}
