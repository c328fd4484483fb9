//! The session's calls on the wide-column model.

use std::net::SocketAddr;
use std::sync::Arc;

pub use trefoil_cql::{
    BatchKind, CQL_VERSION, Error, Importer, Node, Outcome, Page, Param, Prepared, Request, Result,
    Rows, SchemaChange, SchemaDigest, Shape, Spec, StatementId, Values, call, parse_name,
    parsed_bytes,
};
use trefoil_cql::{Control, Cql};
use trefoil_engine::{Durability, Options, TransactionOptions};
pub use trefoil_wide::{Table, Type, Value, names, value};
use trefoil_wide::{Wide, invalid, require};

use crate::Session;
pub use crate::across::cql_values::{
    decode as to_neutral, encode as from_neutral, rows as neutral_rows,
};

/// What a session remembers between statements of this model.
#[derive(Clone, Default)]
pub(crate) struct State {
    keyspace: Option<Arc<str>>,
}

pub(crate) fn register(options: Options) -> Options {
    options.front_end(Wide).service(Cql::default())
}

impl Session {
    fn cql(&self) -> Result<&Cql> {
        Cql::of(self.scope.engine())
    }

    fn keyspace(&self) -> Option<&str> {
        self.wide.keyspace.as_deref()
    }

    /// Names the data center that every client of this database sees, until it closes.
    pub fn set_datacenter(&self, name: &str) {
        if let Ok(cql) = self.cql() {
            cql.set_datacenter(name);
        }
    }

    /// Has the other servers of a shared database tell their clients of this one, from its next review on.
    pub fn join_nodes(&self, addresses: Vec<SocketAddr>) {
        if let Ok(cql) = self.cql() {
            cql.join(self.scope.engine(), addresses);
        }
    }

    /// The other servers of a shared database. A server calls this every so often, which keeps the list current.
    pub fn review_nodes(&self) -> Result<Vec<Node>> {
        self.cql()?.review_nodes(self.scope.engine())
    }

    /// Makes a keyspace the one for names that give none.
    pub fn use_keyspace(&mut self, name: &str) {
        self.wide.keyspace = Some(name.into());
    }

    /// Parses a statement. One that `recurs`, as one with bind markers does, is parsed and planned only once.
    pub fn cql_statement(&self, text: &str, recurs: bool) -> Result<Arc<Prepared>> {
        if recurs {
            self.cql()?.cached(&self.scope, text, self.keyspace())
        } else {
            Prepared::parse(text, self.keyspace()).map(Arc::new)
        }
    }

    /// Plans a typed call, the first time that one like it is made.
    pub fn plan_call(&self, call: call::Call) -> Result<Arc<Prepared>> {
        Ok(self.cql()?.planned(call))
    }

    /// Prepares a statement, which any session can then find by its id.
    pub fn prepare_cql(&self, text: &str) -> Result<(StatementId, Arc<Shape>)> {
        self.cql()?.prepare(&self.scope, text, self.keyspace())
    }

    /// A prepared statement and the shape that it was prepared with, unless it has been forgotten.
    pub fn find_cql(&self, id: &StatementId) -> Result<Option<(Arc<Prepared>, Arc<Shape>)>> {
        Ok(self.cql()?.find(id))
    }

    /// Runs a statement and leaves the session as it is, so that many callers can share it: `BEGIN` is refused.
    pub fn run_cql(&self, statement: &Prepared, request: &Request) -> Result<Outcome> {
        match statement.roles() {
            Some((roles, keyspace)) => self.run_role_statement(roles, keyspace),
            None => self.cql()?.execute(&self.scope, statement, request),
        }
    }

    /// Runs writes as one batch.
    pub fn run_cql_batch(
        &self,
        kind: BatchKind,
        statements: &[(&Prepared, &Request)],
        timestamp: Option<i64>,
    ) -> Result<Outcome> {
        self.cql()?.batch(&self.scope, kind, statements, timestamp)
    }

    /// Runs a statement for the session's one owner: `USE`, `BEGIN`, `COMMIT` and `ROLLBACK` take effect.
    pub fn execute_cql(&mut self, statement: &Prepared, request: &Request) -> Result<Outcome> {
        match statement.control() {
            Some(Control::Begin) => {
                require!(self.begin(TransactionOptions::new())?, "a transaction is already open")
            }
            Some(Control::Commit) => {
                require!(self.commit(Durability::default())?, "COMMIT has no BEGIN")
            }
            Some(Control::Rollback) => require!(self.rollback(), "ROLLBACK has no BEGIN"),
            None => {
                let outcome = self.run_cql(statement, request)?;
                if let Outcome::Keyspace(name) = &outcome {
                    self.use_keyspace(name);
                }
                return Ok(outcome);
            }
        }
        Ok(Outcome::Done)
    }

    /// Runs statements that semicolons separate, up to the first that fails, and gives `each` their outcomes.
    pub fn execute_cql_script<E: From<Error>>(
        &mut self,
        script: &str,
        mut each: impl FnMut(Outcome) -> Result<(), E>,
    ) -> Result<(), E> {
        trefoil_cql::split_script(script)?.into_iter().try_for_each(|text| {
            let statement = self.cql_statement(text, false)?;
            each(self.execute_cql(&statement, &Request::default())?)
        })
    }

    /// Like [`Session::execute_cql_script`], for a script that stands alone and so must end any transaction it begins.
    pub fn run_cql_script<E: From<Error>>(
        &self,
        script: &str,
        each: impl FnMut(Outcome) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut own = self.within(self.scope.clone());
        let outcome = own.execute_cql_script(script, each);
        if own.rollback() && outcome.is_ok() {
            return Err(invalid!("BEGIN has no COMMIT, so the transaction was rolled back").into());
        }
        outcome
    }

    /// Finds a table by its name in CQL, such as `geo.airports`.
    pub fn table(&self, name: &str) -> Result<Table> {
        let (keyspace, table) = parse_name(name)?;
        let keyspace = keyspace
            .as_deref()
            .or(self.keyspace())
            .ok_or_else(|| invalid!("name the table with its keyspace: keyspace.{name}"))?;
        trefoil_cql::stored_table(&self.scope.read()?, keyspace, &table)
    }

    /// Inserts rows of text fields, all or none.
    pub fn import_rows(&self, importer: &Importer, rows: &[Vec<Option<String>>]) -> Result<()> {
        let cql = self.cql()?;
        self.scope.write(|tx| rows.iter().try_for_each(|fields| importer.insert(cql, tx, fields)))
    }
}
