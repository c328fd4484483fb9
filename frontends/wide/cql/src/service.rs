//! Running statements.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use trefoil_engine::rights::Right;
use trefoil_engine::{Engine, Scope, Transaction};
use trefoil_wide::{Error, Result, catalog, invalid, require};

use crate::call::Call;
use crate::plan::{Shape, Work, keyspace_of, stored_table};
use crate::prepared::{Registry, statement_id};
use crate::run::{Run, Stamps};
use crate::select::Cursor;
use crate::syntax::ast::Statement;
use crate::system::{Node, Roster};
use crate::write::{Member, given_timestamp, run_batch};
use crate::{BatchKind, Outcome, Prepared, Request, Rows, StatementId, define, describe, system};

/// Cassandra's default, which drivers' examples name as the local one.
const DEFAULT_DATACENTER: &str = "datacenter1";
/// Beyond this many kinds of call, their plans are made afresh.
const MOST_CALLS: usize = 1024;

/// What the CQL statements of one database share. It is a [service](trefoil_engine::Options::service).
#[derive(Default)]
pub struct Cql {
    stamps: Arc<Stamps>,
    registry: Mutex<Registry>,
    calls: Mutex<HashMap<Call, Arc<Prepared>>>,
    datacenter: Mutex<Option<String>>,
    pub(crate) roster: Roster,
}

impl Cql {
    /// That of a database.
    pub fn of(engine: &Engine) -> Result<&Self> {
        engine
            .service()
            .ok_or_else(|| invalid!("the database was opened without the wide-column model"))
    }

    /// Names the data center that clients see, until the database closes.
    pub fn set_datacenter(&self, name: &str) {
        *self.datacenter.lock() = Some(name.into());
    }

    pub(crate) fn datacenter(&self) -> String {
        self.datacenter.lock().clone().unwrap_or_else(|| DEFAULT_DATACENTER.into())
    }

    /// Has the other servers of a shared database tell their clients of this one, from its next review on.
    pub fn join(&self, engine: &Engine, addresses: Vec<SocketAddr>) {
        self.roster.join(engine, addresses, self.datacenter());
    }

    /// The other servers of a shared database. A server calls this every so often, which keeps the list current.
    pub fn review_nodes(&self, engine: &Engine) -> Result<Vec<Node>> {
        Ok(self.roster.review(engine)?)
    }

    /// A typed call, which is planned only the first time.
    pub fn planned(&self, call: Call) -> Arc<Prepared> {
        let mut calls = self.calls.lock();
        if calls.len() >= MOST_CALLS {
            calls.clear();
        }
        Arc::clone(calls.entry(call).or_insert_with_key(|call| Arc::new(Prepared::of(call))))
    }

    /// Checks a statement against the schema, and remembers it. While it is remembered and its shape stays the same,
    /// every caller gets the same `Arc`.
    pub fn prepare(
        &self,
        scope: &Scope,
        text: &str,
        keyspace: Option<&str>,
    ) -> Result<(StatementId, Arc<Shape>)> {
        let prepared = Arc::new(Prepared::parse(text, keyspace)?);
        // A driver prepares again under whatever keyspace it has by then, and fails if the id differs.
        let id = statement_id(text, keyspace.filter(|_| !prepared.statement.is_qualified()));
        let shape = prepared.shape(scope)?;
        let mut registry = self.registry.lock();
        if let Some(known) = registry.get(&id).filter(|known| known.announced == shape) {
            return Ok((id, known.announced));
        }
        registry.insert(id, text, prepared, shape.clone());
        Ok((id, shape))
    }

    /// The statement with this id, unless it has been forgotten, and the shape that it had when last prepared.
    pub fn find(&self, id: &StatementId) -> Option<(Arc<Prepared>, Arc<Shape>)> {
        self.registry.lock().get(id).map(|entry| (entry.prepared, entry.announced))
    }

    /// A statement that is likely to be run again, parsed only the first time.
    pub fn cached(
        &self,
        scope: &Scope,
        text: &str,
        keyspace: Option<&str>,
    ) -> Result<Arc<Prepared>> {
        let id = statement_id(text, keyspace);
        if let Some((prepared, _)) = self.find(&id) {
            return Ok(prepared);
        }
        let prepared = Arc::new(Prepared::parse(text, keyspace)?);
        let shape = prepared.shape(scope)?;
        self.registry.lock().insert(id, text, prepared.clone(), shape);
        Ok(prepared)
    }

    /// Runs one statement, atomically.
    pub fn execute(
        &self,
        scope: &Scope,
        prepared: &Prepared,
        request: &Request,
    ) -> Result<Outcome> {
        let current = prepared.keyspace.as_deref();
        let takes_values = prepared.is_query() || prepared.is_write();
        require!(
            takes_values || request.params.is_empty(),
            "the statement has no bind markers, but got values"
        );
        match &prepared.statement {
            Statement::Select(_) => match self.read_point(scope, prepared, request)? {
                Some(outcome) => Ok(outcome),
                None => self.run_plan(&scope.read()?, prepared, request),
            },
            Statement::Modify(_) | Statement::Batch(_) => scope.write_briefly(|tx| {
                if scope.transaction().is_none() && prepared.only_deletes() {
                    tx.makes_room();
                }
                self.run_plan(tx, prepared, request)
            }),
            Statement::Define(definition) => define::run(scope, definition, current),
            Statement::Truncate(name) => {
                scope.write(|tx| {
                    let keyspace = keyspace_of(name, current)?;
                    catalog::check_right(tx, Right::Write, keyspace, Some(&name.name))?;
                    stored_table(tx, keyspace, &name.name)?.truncate(tx)
                })?;
                Ok(Outcome::Done)
            }
            Statement::Describe(what) => Ok(Outcome::Rows(
                describe::run(&scope.read()?, what, current)?
                    .resumed(request.paging_state.as_ref()),
            )),
            Statement::Use(name) => {
                let exists = system::has_keyspace(name)
                    || catalog::keyspace(&scope.read()?, name)?.is_some();
                if !exists {
                    return Err(Error::NotFound(format!("keyspace {name}")));
                }
                Ok(Outcome::Keyspace(name.clone()))
            }
            Statement::Roles(_) => Err(invalid!("roles and permissions need a session")),
            Statement::Control(_) => Err(invalid!(
                "BEGIN, COMMIT and ROLLBACK need an embedded session. Drivers share connections among callers, \
                 so over the network use a BATCH, which is atomic and isolated"
            )),
        }
    }

    /// Saves a shared store a round trip, unless the query turns out to need a cursor.
    fn read_point(
        &self,
        scope: &Scope,
        prepared: &Prepared,
        request: &Request,
    ) -> Result<Option<Outcome>> {
        if !scope.engine().is_shared()
            || request.paging_state.is_some()
            || !prepared.was_point_read()
        {
            return Ok(None);
        }
        scope.read_briefly(|tx| {
            let is_point_read = prepared.plan(&tx)?.is_point_read();
            is_point_read.then(|| self.run_plan(&tx, prepared, request)).transpose()
        })
    }

    fn run_plan(
        &self,
        tx: &Transaction,
        prepared: &Prepared,
        request: &Request,
    ) -> Result<Outcome> {
        let plan = prepared.plan(tx)?;
        plan.shape.check_against(request.shape.as_ref())?;
        let mut memory = tx.request().reservation();
        let run = Run::new(tx, &self.stamps, &plan.shape.markers, &request.params, &mut memory)?;
        match &plan.work {
            Work::Query(query)
                if let (Some(table), None) = (&query.point, &request.paging_state) =>
            {
                let row = query.read_point(table, &run)?;
                Ok(Outcome::Rows(Rows::at_most_one(query.columns.clone(), row)))
            }
            Work::Query(query) => Ok(Outcome::Rows(Rows::query(
                query.columns.clone(),
                Cursor::open(query, run, request)?,
            ))),
            Work::Writes { writes, kind, timestamp } => {
                let members: Vec<Member> =
                    writes.iter().map(|write| Member { write, run: &run }).collect();
                run_batch(
                    &members,
                    *kind,
                    given_timestamp(timestamp.as_ref(), &run)?,
                    request.timestamp,
                )
            }
            Work::Unplanned => Ok(Outcome::Done),
        }
    }

    /// Runs separate writes as one batch.
    pub fn batch(
        &self,
        scope: &Scope,
        kind: BatchKind,
        statements: &[(&Prepared, &Request)],
        timestamp: Option<i64>,
    ) -> Result<Outcome> {
        scope.write(|tx| {
            if scope.transaction().is_none() && statements.iter().all(|it| it.0.only_deletes()) {
                tx.makes_room();
            }
            let (mut bound, mut memory) = (Vec::new(), tx.request().reservation());
            for (prepared, Request { params, shape, .. }) in statements {
                let plan = prepared.plan(tx)?;
                plan.shape.check_against(shape.as_ref())?;
                bound.push((
                    Run::new(tx, &self.stamps, &plan.shape.markers, params, &mut memory)?,
                    plan,
                ));
            }
            let members = bound.iter().map(|(run, plan)| match &plan.work {
                Work::Writes { writes, kind: None, .. } => Ok(Member { write: &writes[0], run }),
                _ => Err(invalid!("a batch holds only INSERT, UPDATE and DELETE")),
            });
            run_batch(&members.collect::<Result<Vec<_>>>()?, Some(kind), None, timestamp)
        })
    }
}
