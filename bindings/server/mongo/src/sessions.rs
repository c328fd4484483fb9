//! Logical sessions: their transactions and their retryable writes.
//!
//! A driver numbers each transaction and each retryable write of a session, and a higher number
//! ends whatever went before. Memory holds only the transaction that is open. Whether a write or a
//! commit has happened is stored with the data, as a [`Receipt`], so the answer survives a restart.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trefoil_engine::{Error as EngineError, Transaction, TransactionOptions};
use trefoil_mql::{
    Doc, Error, Options, Receipt, Result, Value, WriteConcern, bail, code, doc, ensure, error,
};
use trefoil_session::Session;
use trefoil_session::access::has_lost_rights;
use trefoil_session::documents::ACROSS_COMMANDS;

use crate::connection::{Command, time_limit};

pub(crate) const SESSION_MINUTES: u64 = 30;
const MAX_SESSIONS: usize = 100_000;
const WRITES: [&str; 6] =
    ["insert", "update", "delete", "findAndModify", "findandmodify", "bulkWrite"];
const ALSO_IN_TRANSACTIONS: [&str; 7] =
    ["find", "aggregate", "distinct", "getMore", "killCursors", "create", "createIndexes"];

pub(crate) struct Sessions {
    slots: Mutex<HashMap<Vec<u8>, Arc<Mutex<Slot>>>>,
    pub(crate) lifetime_seconds: AtomicU64,
}

struct Slot {
    number: i64,
    phase: Phase,
    last_used: Instant,
}

enum Phase {
    /// The number belongs to a retryable write, or to a transaction that was aborted.
    Idle,
    /// The transaction, with the rights that it began with, and when it times out.
    Open(Transaction, Instant),
    Committed,
}

impl Default for Sessions {
    fn default() -> Self {
        Self { slots: Mutex::default(), lifetime_seconds: AtomicU64::new(60) }
    }
}

impl Slot {
    /// Cursors may still hold the transaction, so it is rolled back and not merely dropped.
    fn abort(&mut self) {
        if let Phase::Open(tx, _) = &self.phase {
            tx.rollback();
            self.phase = Phase::Idle;
        }
    }

    fn abort_if_late(&mut self) {
        if matches!(self.phase, Phase::Open(_, deadline) if deadline <= Instant::now()) {
            self.abort();
        }
    }
}

impl Sessions {
    /// Runs a command that has a `txnNumber`. One session's commands run one at a time.
    pub(crate) fn run(
        &self,
        session: &Session,
        command: Command<'_>,
        run: impl FnOnce(&Session, Option<&Receipt>) -> Result<Doc>,
    ) -> Result<Doc> {
        let options = command.options();
        let (Some(id), Some(number @ 0..)) = (command.session(), options.integer("txnNumber")?)
        else {
            bail!(
                code::INVALID_OPTIONS,
                "a transaction or a retryable write needs an lsid and a txnNumber"
            );
        };
        let receipt = Receipt { session: id, number };
        let slot = self.slot(&receipt.session)?;
        let mut slot = slot.lock();
        ensure!(
            number >= slot.number,
            code::TRANSACTION_TOO_OLD,
            "txnNumber {number} is older than the session's {}",
            slot.number
        );
        let is_new = number > slot.number;
        slot.abort_if_late();
        if is_new {
            slot.abort();
            (slot.number, slot.phase) = (number, Phase::Idle);
        }
        slot.last_used = Instant::now();

        let Some(autocommit) = options.flag("autocommit")? else {
            ensure!(
                !options.is_set("startTransaction")?,
                code::INVALID_OPTIONS,
                "startTransaction needs autocommit: false"
            );
            ensure!(
                WRITES.contains(&command.name),
                50768,
                "txnNumber needs a transaction or a retryable write, and {} is neither",
                command.name
            );
            ensure!(
                matches!(slot.phase, Phase::Idle),
                code::INVALID_OPTIONS,
                "txnNumber {number} belongs to a transaction"
            );
            return run(session, Some(&receipt)).map_err(|error| {
                let retryable =
                    matches!(error.code(), code::SHUTDOWN_IN_PROGRESS | code::HOST_UNREACHABLE);
                if retryable { labelled(error, "RetryableWriteError") } else { error }
            });
        };
        ensure!(!autocommit, code::INVALID_OPTIONS, "autocommit can only be false");
        if options.is_set("startTransaction")? {
            ensure!(
                is_new,
                code::CONFLICTING_OPERATION_IN_PROGRESS,
                "txnNumber {number} has been used already"
            );
            let lifetime = Duration::from_secs(self.lifetime_seconds.load(Relaxed));
            let terms = TransactionOptions::new().claim_writes(true).time_limit(lifetime);
            let tx = session
                .scope()
                .engine()
                .begin_within(
                    terms,
                    time_limit(command.name, command.body).unwrap_or(Duration::MAX),
                )?
                .for_caller(session.scope().caller().cloned());
            slot.phase = Phase::Open(tx, Instant::now() + lifetime);
        }
        if matches!(&slot.phase, Phase::Open(tx, _) if has_lost_rights(tx.caller(), session.scope().caller()))
        {
            slot.abort();
            bail!(
                code::UNAUTHORIZED,
                "transaction {number} was aborted, because its user has lost a right"
            );
        }
        // A command that is turned away has not run, and leaves the transaction open.
        if !matches!(command.name, "commitTransaction" | "abortTransaction") {
            check_allowed(command)?;
        }
        let is_retried_commit =
            command.name == "commitTransaction" && matches!(slot.phase, Phase::Idle);
        let outcome = step(&mut slot, session, command, &receipt, run);
        let succeeded = outcome
            .as_ref()
            .is_ok_and(|reply| !reply.contains("writeErrors") && !reply.get("nErrors").is_truthy());
        if !succeeded {
            slot.abort();
        }
        outcome.map_err(|error| label_in_transaction(error, command.name, is_retried_commit))
    }

    fn slot(&self, id: &[u8]) -> Result<Arc<Mutex<Slot>>> {
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.get(id) {
            return Ok(slot.clone());
        }
        ensure!(
            slots.len() < MAX_SESSIONS,
            code::TOO_MANY_LOGICAL_SESSIONS,
            "{MAX_SESSIONS} sessions are open"
        );
        let slot = Slot { number: -1, phase: Phase::Idle, last_used: Instant::now() };
        Ok(slots.entry(id.to_vec()).or_insert(Arc::new(Mutex::new(slot))).clone())
    }

    /// The sessions that have had a transaction or a retryable write.
    pub(crate) fn ids(&self) -> BTreeSet<Vec<u8>> {
        self.slots.lock().keys().cloned().collect()
    }

    pub(crate) fn refresh(&self, ids: &[Vec<u8>]) {
        let slots = self.slots.lock();
        ids.iter()
            .filter_map(|id| slots.get(id)?.try_lock())
            .for_each(|mut slot| slot.last_used = Instant::now());
    }

    pub(crate) fn end(&self, ends: &dyn Fn(&[u8]) -> bool) {
        let ended: Vec<_> = self.slots.lock().extract_if(|id, _| ends(id)).collect();
        // A session that is running a command is dropped, and so rolled back, when that ends.
        ended.iter().filter_map(|(_, slot)| slot.try_lock()).for_each(|mut slot| slot.abort());
    }

    pub(crate) fn reap(&self) {
        self.slots.lock().retain(|_, slot| {
            slot.try_lock().is_none_or(|mut slot| {
                slot.abort_if_late();
                slot.last_used.elapsed() < Duration::from_secs(SESSION_MINUTES * 60)
            })
        });
    }
}

/// One command of a transaction.
fn step(
    slot: &mut Slot,
    session: &Session,
    command: Command<'_>,
    receipt: &Receipt,
    run: impl FnOnce(&Session, Option<&Receipt>) -> Result<Doc>,
) -> Result<Doc> {
    let number = receipt.number;
    match (command.name, &slot.phase) {
        ("commitTransaction", phase) => {
            let concern = WriteConcern::of(command.body)?;
            match phase {
                Phase::Open(tx, _) => {
                    let limit = time_limit(command.name, command.body).unwrap_or(Duration::MAX);
                    let tx = &tx.clone().with_request(tx.request().within(limit));
                    if tx.size_bytes() > 0 {
                        receipt.record_commit(tx)?;
                    }
                    tx.commit_with(concern.durability().unwrap_or_default())?;
                }
                Phase::Idle if !receipt.is_committed(session.scope())? => {
                    return Err(no_such_transaction(number));
                }
                _ => {}
            }
            slot.phase = Phase::Committed;
            Ok(doc! { "writeConcernError": concern.unmet() })
        }
        (_, Phase::Committed) => {
            bail!(code::TRANSACTION_COMMITTED, "Transaction {number} has been committed")
        }
        (_, Phase::Idle) => Err(no_such_transaction(number)),
        ("abortTransaction", _) => {
            slot.abort();
            Ok(Doc::new())
        }
        (_, Phase::Open(tx, _)) => run(&session.within(tx.scope()), None),
    }
}

fn check_allowed(command: Command<'_>) -> Result<()> {
    let (name, body) = (command.name, command.body);
    let allowed = ACROSS_COMMANDS.iter().any(|it| it.0 == name)
        || WRITES.contains(&name)
        || ALSO_IN_TRANSACTIONS.contains(&name) && !command.writes_out();
    ensure!(
        allowed,
        code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION,
        "Cannot run this '{name}' in a multi-document transaction"
    );
    ensure!(
        !body.contains("writeConcern"),
        code::INVALID_OPTIONS,
        "writeConcern is not allowed within a multi-statement transaction"
    );
    let Some(concern) = command.options().doc("readConcern")? else { return Ok(()) };
    ensure!(
        body.contains("startTransaction"),
        code::INVALID_OPTIONS,
        "Only the first command in a transaction may specify a readConcern"
    );
    let level = Options::new("readConcern", &concern).text("level")?;
    let supported = level.is_none_or(|level| matches!(&*level, "local" | "majority" | "snapshot"));
    ensure!(
        supported,
        code::INVALID_OPTIONS,
        "a transaction's readConcern level is local, majority or snapshot"
    );
    Ok(())
}

fn no_such_transaction(number: i64) -> Error {
    error!(
        code::NO_SUCH_TRANSACTION,
        "Transaction {number} has been aborted, has timed out or was never started"
    )
}

pub(crate) fn labelled(error: Error, label: &str) -> Error {
    let details = error.details().clone().with("errorLabels", vec![Value::from(label)]);
    error.with_details(details)
}

/// Tells the driver whether to run the transaction again, or only its commit.
fn label_in_transaction(error: Error, command: &str, is_retried_commit: bool) -> Error {
    match (error.cause(), error.code()) {
        // The receipt could not be read, so the first try may have gone through.
        (Some(_), _) if is_retried_commit => labelled(error, "UnknownTransactionCommitResult"),
        (Some(EngineError::TimedOut), _) => labelled(
            Error::new(code::NO_SUCH_TRANSACTION, error.to_string()),
            "TransientTransactionError",
        ),
        (Some(EngineError::CommitUnknown { .. }), _) if command == "commitTransaction" => {
            labelled(error, "UnknownTransactionCommitResult")
        }
        // An earlier try at this commit may have gone through.
        (_, code::HOST_UNREACHABLE) if command == "commitTransaction" => {
            labelled(error, "UnknownTransactionCommitResult")
        }
        (Some(EngineError::SnapshotExpired), _)
        | (
            _,
            code::WRITE_CONFLICT
            | code::NO_SUCH_TRANSACTION
            | code::TEMPORARILY_UNAVAILABLE
            | code::SHUTDOWN_IN_PROGRESS
            | code::HOST_UNREACHABLE,
        ) => labelled(error, "TransientTransactionError"),
        _ => error,
    }
}
