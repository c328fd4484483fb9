//! Snapshot reads outside a transaction. The first read takes a snapshot and is told its time, and
//! later reads ask for that time again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trefoil_engine::{Engine, Transaction};
use trefoil_mql::{Doc, Result, Value, bail, code, ensure, error};
use trefoil_session::Session;

use crate::connection::Command;

/// MongoDB keeps its history as long.
const KEPT_FOR: Duration = Duration::from_secs(300);
/// Beyond this many, the oldest is let go early.
const MAX_SNAPSHOTS: usize = 1000;

#[derive(Default)]
pub(crate) struct Snapshots(Mutex<BTreeMap<u64, (Transaction, Instant)>>);

pub(crate) fn is_wanted(command: Command<'_>) -> bool {
    // A cursor and a transaction have their snapshots already.
    let has_one =
        matches!(command.name, "getMore" | "killCursors") || command.body.contains("autocommit");
    !has_one && command.body.get("readConcern").get("level").as_str() == Some("snapshot")
}

/// A time is a second and a count. A driver may take it to any server, which must not have a snapshot of its own by
/// that name, so each counts from somewhere else.
fn first_count(engine: &Engine) -> u64 {
    let [a, b, c, d, ..] = engine.instance();
    if engine.is_shared() { u64::from(u32::from_le_bytes([a, b, c, d]) >> 1) } else { 0 }
}

impl Snapshots {
    pub(crate) fn run(
        &self,
        session: &Session,
        command: Command<'_>,
        run: impl FnOnce(&Session, Command<'_>) -> Result<Doc>,
    ) -> Result<Doc> {
        ensure!(
            matches!(command.name, "find" | "aggregate" | "distinct") && !command.writes_out(),
            code::INVALID_OPTIONS,
            "this {} does not support the read concern 'snapshot'",
            command.name
        );
        let (time, tx) = match command.body.get("readConcern").get("atClusterTime") {
            Value::Missing => self.take(session)?,
            Value::Timestamp(time) => (time, self.find(time)?),
            other => bail!(code::TYPE_MISMATCH, "atClusterTime must be a timestamp, not {other}"),
        };
        let body = &command.body.without(&["readConcern"]);
        let reply = run(&session.within(tx.scope()), Command { body, ..command })?;
        let stamped = |doc: Doc| doc.with("atClusterTime", Value::Timestamp(time));
        Ok(match reply.get("cursor") {
            Value::Doc(cursor) => reply.with("cursor", stamped(cursor)),
            _ => stamped(reply),
        })
    }

    pub(crate) fn reap(&self) {
        self.0.lock().retain(|_, (_, taken)| taken.elapsed() < KEPT_FOR);
    }

    fn take(&self, session: &Session) -> Result<(u64, Transaction)> {
        let tx = session.scope().read()?;
        let time = trefoil_mql::value::next_timestamp(tx.now().millis()) + first_count(tx.engine());
        let mut snapshots = self.0.lock();
        if snapshots.len() == MAX_SNAPSHOTS {
            snapshots.pop_first();
        }
        snapshots.insert(time, (tx.clone(), Instant::now()));
        Ok((time, tx))
    }

    fn find(&self, time: u64) -> Result<Transaction> {
        let found = self.0.lock().get(&time).map(|snapshot| snapshot.0.clone());
        found.ok_or_else(|| {
            error!(code::SNAPSHOT_TOO_OLD, "no snapshot is kept for {}", Value::Timestamp(time))
        })
    }
}
