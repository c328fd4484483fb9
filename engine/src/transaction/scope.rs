//! Where a statement runs: on its own, or inside an open transaction.
//!
//! On its own it is retried until it commits, and each retry is better protected than the last. After
//! one conflict it queues for the keys that it wrote, and cannot lose on those again. If it keeps
//! losing (on keys that differ each time, or on what it read) it runs while others' commits to the
//! objects that it uses wait.

use std::sync::Arc;
use std::time::Instant;

use crate::backend::Turn;
use crate::rights::{Caller, Right};
use crate::{Durability, Engine, Error, Request, Result, Transaction, TransactionOptions};

const CONFLICTS_BEFORE_RUNNING_ALONE: u32 = 3;

/// The database, or one transaction in it. A front end's handles hold one, so that the same calls
/// work on both.
#[derive(Debug, Clone)]
pub struct Scope(Place);

#[derive(Debug, Clone)]
enum Place {
    Standalone(Engine, TransactionOptions, Request),
    Inside(Transaction),
}

impl Scope {
    pub(crate) fn standalone(
        engine: Engine,
        options: TransactionOptions,
        request: Request,
    ) -> Self {
        // A claim would report a conflict from inside the statement, where it cannot be retried.
        let options = TransactionOptions { claim_writes: false, is_statement: true, ..options };
        Self(Place::Standalone(engine, options, request))
    }

    pub(crate) fn inside(transaction: Transaction) -> Self {
        Self(Place::Inside(transaction))
    }

    /// The database.
    pub fn engine(&self) -> &Engine {
        match &self.0 {
            Place::Standalone(engine, ..) => engine,
            Place::Inside(transaction) => transaction.engine(),
        }
    }

    /// The open transaction, if statements run inside one.
    pub fn transaction(&self) -> Option<&Transaction> {
        match &self.0 {
            Place::Standalone(..) => None,
            Place::Inside(transaction) => Some(transaction),
        }
    }

    /// The same scope with the rights of `caller`; with `None`, the owner's.
    #[must_use]
    pub fn for_caller(self, caller: Option<Arc<Caller>>) -> Self {
        let request = self.request().clone().for_caller(caller);
        self.with_request(request)
    }

    /// The same scope, working for `request` and with its caller's rights.
    #[must_use]
    pub fn with_request(self, request: Request) -> Self {
        Self(match self.0 {
            Place::Standalone(engine, options, _) => Place::Standalone(engine, options, request),
            Place::Inside(transaction) => Place::Inside(transaction.with_request(request)),
        })
    }

    /// The request that its statements work for.
    pub fn request(&self) -> &Request {
        match &self.0 {
            Place::Standalone(.., request) => request,
            Place::Inside(transaction) => transaction.request(),
        }
    }

    /// Whose rights its statements have, unless the owner's.
    pub fn caller(&self) -> Option<&Arc<Caller>> {
        self.request().caller()
    }

    /// As [`Caller::require`]. The owner has every right.
    pub fn require(
        &self,
        right: Right,
        place: &[impl AsRef<str>],
        what: impl std::fmt::Display,
    ) -> Result<()> {
        self.caller().map_or(Ok(()), |caller| caller.require(right, place, what))
    }

    /// Changes how statements on their own run. An open transaction keeps the options it began with.
    #[must_use]
    pub fn with_options(
        &self,
        change: impl FnOnce(TransactionOptions) -> TransactionOptions,
    ) -> Self {
        match &self.0 {
            Place::Standalone(engine, options, request) => {
                Self::standalone(engine.clone(), change(*options), request.clone())
            }
            Place::Inside(_) => self.clone(),
        }
    }

    /// Whether its caller's rights are only [presumed](TransactionOptions::presuming_catalog).
    pub fn presumes_rights(&self) -> bool {
        matches!(&self.0, Place::Standalone(_, options, _) if options.presumed_catalog.is_some())
    }

    /// Changes how durably statements on their own commit.
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Self {
        self.with_options(|options| options.durability(durability))
    }

    /// A transaction to read from: a fresh snapshot, or the open one. Do not write to it or commit it.
    pub fn read(&self) -> Result<Transaction> {
        match &self.0 {
            Place::Standalone(engine, options, request) => {
                let options = TransactionOptions { only_reads: true, ..*options };
                Transaction::open(engine, options, request.clone())
            }
            Place::Inside(transaction) => Ok(transaction.clone()),
        }
    }

    /// Gives what `query` makes of a transaction to read from. It is for a query of a few keys, and on a shared store it
    /// saves the snapshot's round trip. `query` may run twice, and must finish its reading before it returns.
    pub fn read_briefly<T, E: From<Error>>(
        &self,
        query: impl Fn(Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let Some((engine, options, request)) = self.optimistic() else {
            return query(self.read()?);
        };
        let options = TransactionOptions { only_reads: true, ..options };
        let first = Transaction::open(engine, options, request.clone())?;
        let answer = query(first.clone());
        match first.0.snapshot.confirm() {
            Err(Error::Conflict) => {
                let options = TransactionOptions { is_optimistic: false, ..options };
                query(Transaction::open(engine, options, request.clone())?)
            }
            confirmed => confirmed.map_err(E::from).and(answer),
        }
    }

    /// As [`Self::write`], for a statement on a few keys. On a shared store it saves the snapshot's round trip, and a run
    /// that is then repeated may have missed another server's latest commits.
    pub fn write_briefly<T, E: From<Error>>(
        &self,
        statement: impl FnMut(&Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        match self.optimistic() {
            Some((engine, options, request)) => retry(engine, options, request, statement),
            None => self.write(statement),
        }
    }

    /// How a statement that comes now would begin optimistically, if that saves anything.
    fn optimistic(&self) -> Option<(&Engine, TransactionOptions, &Request)> {
        match &self.0 {
            Place::Standalone(engine, options, request) if engine.is_shared() => {
                let asked_at = Some(options.asked_at.unwrap_or_else(Instant::now));
                Some((
                    engine,
                    TransactionOptions { is_optimistic: true, asked_at, ..*options },
                    request,
                ))
            }
            _ => None,
        }
    }

    /// Runs `statement` atomically: if it fails, none of its writes remain.
    ///
    /// On its own it may run more than once, so it must change nothing outside the transaction.
    pub fn write<T, E: From<Error>>(
        &self,
        mut statement: impl FnMut(&Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        match &self.0 {
            Place::Standalone(engine, options, request) => {
                retry(engine, *options, request, statement)
            }
            Place::Inside(transaction) => {
                let savepoint = transaction.savepoint();
                statement(transaction).inspect_err(|_| transaction.rollback_to(savepoint))
            }
        }
    }
}

fn retry<T, E: From<Error>>(
    engine: &Engine,
    options: TransactionOptions,
    request: &Request,
    mut statement: impl FnMut(&Transaction) -> Result<T, E>,
) -> Result<T, E> {
    let deadline = options.deadline();
    // No wait outlasts the request, which then gives the reason.
    let due = request.time_left().and_then(|left| Instant::now().checked_add(left));
    let waits_until = deadline.into_iter().chain(due).min();
    let explained = |error| match error {
        Error::TimedOut => request.check().err().unwrap_or(error),
        other => other,
    };
    let mut turn: Option<Turn> = None;
    loop {
        let snapshot =
            engine.snapshot(options, turn.as_ref(), waits_until, request).map_err(explained)?;
        let attempt =
            Attempt(Transaction::new(engine, snapshot, options, request.clone(), deadline));
        if turn.is_some() {
            attempt.0.0.state.lock().has_turn = true;
        }
        let answer = statement(&attempt.0);
        // A refusal, such as of a duplicate key, rests on what was read as much as a write does.
        let settled = match answer {
            Ok(_) => attempt.0.try_commit(options.durability),
            Err(_) => attempt.0.0.snapshot.confirm(),
        };
        match settled {
            Err(Error::Conflict) => {}
            outcome => return outcome.map_err(|error| explained(error).into()).and(answer),
        }
        let turn =
            turn.get_or_insert_with(|| Turn { request: Some(request.clone()), ..Turn::default() });
        turn.keys.extend(attempt.0.0.state.lock().buffer.contested_keys());
        turn.keys.sort();
        turn.keys.dedup();
        turn.losses += 1;
        turn.alone = turn.losses >= CONFLICTS_BEFORE_RUNNING_ALONE;
        if turn.alone {
            turn.territory.extend(attempt.0.0.state.lock().territory());
        }
        request.check()?;
    }
}

/// Ends the transaction however the attempt ends, even if the statement kept a handle to it.
struct Attempt(Transaction);

impl Drop for Attempt {
    fn drop(&mut self) {
        self.0.rollback();
    }
}
