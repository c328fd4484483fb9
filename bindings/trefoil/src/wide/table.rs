//! Typed calls on one table. Each is a CQL statement with bound values, so both ways in behave alike.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use trefoil_session::Session;
use trefoil_session::wide::names::quote_name;
use trefoil_session::wide::value::Input;
use trefoil_session::wide::{self, Param, Prepared, Request};

use super::{Rows, Update};
use crate::{Error, ErrorKind, Result};

/// A table, from [`Scope::table`](crate::Scope::table).
///
/// A *key* is a tuple of the primary key's values in order, or one value by itself. A single value that is itself a
/// sequence, tuple or blob goes in a tuple of one: `(bytes,)`.
#[derive(Clone)]
pub struct Table {
    session: Session,
    definition: wide::Table,
    /// As CQL spells it.
    pub(super) name: String,
    ttl: Option<Duration>,
    timestamp: Option<i64>,
    /// The statement of [`Table::get`], which is always the same.
    by_key: OnceLock<Arc<Prepared>>,
}

/// A statement being put together.
#[derive(Clone, Debug, Default)]
pub(super) struct Statement {
    pub text: String,
    pub params: Vec<Param>,
}

impl Table {
    pub(super) fn open(session: &Session, name: &str) -> Result<Self> {
        let definition = session.table(name)?;
        let name = format!("{}.{}", quote_name(&definition.keyspace), quote_name(&definition.name));
        Ok(Self {
            session: session.clone(),
            definition,
            name,
            ttl: None,
            timestamp: None,
            by_key: OnceLock::new(),
        })
    }

    /// The same table, where what is written expires after `ttl`, rounded up to seconds. Zero means never.
    #[must_use]
    pub fn with_ttl(&self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self.clone() }
    }

    /// The same table, where writes and deletes carry this write time, in microseconds since 1970.
    #[must_use]
    pub fn with_timestamp(&self, micros: i64) -> Self {
        Self { timestamp: Some(micros), ..self.clone() }
    }

    /// Writes the fields of a struct or map as a row. Columns that it does not name keep their values.
    pub fn insert(&self, row: &impl Serialize) -> Result<()> {
        self.insert_with(row, "").map(drop)
    }

    /// Writes a row unless one has its key, and returns whether it did.
    pub fn insert_new(&self, row: &impl Serialize) -> Result<bool> {
        self.insert_with(row, " IF NOT EXISTS")?.applied()
    }

    fn insert_with(&self, row: &impl Serialize, condition: &str) -> Result<Rows> {
        let (names, values): (Vec<_>, Vec<_>) = Input::new(row)?.into_fields()?.into_iter().unzip();
        let (columns, markers) =
            (names.iter().map(|name| quote_name(name)).collect::<Vec<_>>(), vec!["?"; names.len()]);
        let text = format!(
            "INSERT INTO {} ({}) VALUES ({}){condition}",
            self.name,
            columns.join(", "),
            markers.join(", ")
        );
        let mut statement =
            Statement { text, params: values.into_iter().map(Param::Input).collect() };
        self.add_using(&mut statement, true)?;
        self.run(statement)
    }

    /// Reads the row with this whole key.
    pub fn get<T: DeserializeOwned>(&self, key: impl Serialize) -> Result<Option<T>> {
        let (key, needed) = (Input::new(&key)?.into_items(), self.definition.primary_key().len());
        if key.len() != needed {
            return Err(self.wrong_key(key.len()));
        }
        let prepared = match self.by_key.get() {
            Some(prepared) => prepared,
            None => {
                let prepared = self.session.cql_statement(&self.select(key.clone())?.text, true)?;
                self.by_key.get_or_init(|| prepared)
            }
        };
        self.run_prepared(prepared, key.into_iter().map(Param::Input).collect())?.first()
    }

    /// Reads, in order, the rows whose key begins with `prefix`: a partition key and any leading clustering values.
    /// With `()` it reads the whole table.
    pub fn rows(&self, prefix: impl Serialize) -> Result<Rows> {
        self.run(self.select(Input::new(&prefix)?.into_items())?)
    }

    fn select(&self, key: Vec<Input>) -> Result<Statement> {
        let mut statement =
            Statement { text: format!("SELECT * FROM {}", self.name), params: Vec::new() };
        self.add_where(&mut statement, key)?;
        Ok(statement)
    }

    /// Begins a change to the row with this key. As in CQL, the row need not exist.
    pub fn update(&self, key: impl Serialize) -> Update<'_> {
        Update::new(self, &key)
    }

    /// Deletes the rows whose key begins with `prefix`: one row, a range or a partition.
    pub fn delete(&self, prefix: impl Serialize) -> Result<()> {
        let mut statement =
            Statement { text: format!("DELETE FROM {}", self.name), params: Vec::new() };
        self.add_using(&mut statement, false)?;
        self.add_where(&mut statement, Input::new(&prefix)?.into_items())?;
        self.run(statement).map(drop)
    }

    pub(super) fn add_using(&self, statement: &mut Statement, takes_ttl: bool) -> Result<()> {
        let seconds = self
            .ttl
            .filter(|_| takes_ttl)
            .map(|ttl| i64::try_from(ttl.as_nanos().div_ceil(1_000_000_000)).unwrap_or(i64::MAX));
        let given = [
            seconds.map(|seconds| ("TTL", seconds)),
            self.timestamp.map(|micros| ("TIMESTAMP", micros)),
        ];
        for (keyword, (name, number)) in
            ["USING", "AND"].into_iter().zip(given.into_iter().flatten())
        {
            statement.text += &format!(" {keyword} {name} ?");
            statement.params.push(Param::Input(Input::new(&number)?));
        }
        Ok(())
    }

    pub(super) fn add_where(&self, statement: &mut Statement, key: Vec<Input>) -> Result<()> {
        let columns = self
            .definition
            .primary_key()
            .get(..key.len())
            .ok_or_else(|| self.wrong_key(key.len()))?;
        for (position, column) in columns.iter().enumerate() {
            statement.text += &format!(
                " {} {} = ?",
                if position == 0 { "WHERE" } else { "AND" },
                quote_name(&column.name)
            );
        }
        statement.params.extend(key.into_iter().map(Param::Input));
        Ok(())
    }

    fn wrong_key(&self, given: usize) -> Error {
        let columns: Vec<&str> =
            self.definition.primary_key().iter().map(|column| column.name.as_str()).collect();
        Error::new(
            ErrorKind::Invalid,
            format!(
                "the key of {} is ({}), but {given} values were given",
                self.name,
                columns.join(", ")
            ),
        )
    }

    pub(super) fn run(&self, Statement { text, params }: Statement) -> Result<Rows> {
        self.run_prepared(&*self.session.cql_statement(&text, true)?, params)
    }

    fn run_prepared(&self, prepared: &Prepared, params: Vec<Param>) -> Result<Rows> {
        Ok(Rows::new(self.session.run_cql(prepared, &Request { params, ..Request::default() })?))
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(&self.name).finish()
    }
}
