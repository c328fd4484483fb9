//! Typed calls on one table. Each is planned as its CQL statement would be, so both ways in behave alike.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use trefoil_session::Session;
use trefoil_session::wide::call::{Action, Call, Operator};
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
    name: String,
    ttl: Option<Duration>,
    timestamp: Option<i64>,
    /// The plan of [`Table::get`], which is always the same.
    by_key: OnceLock<Arc<Prepared>>,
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
        self.insert_with(row, Action::Insert).map(drop)
    }

    /// Writes a row unless one has its key, and returns whether it did.
    pub fn insert_new(&self, row: &impl Serialize) -> Result<bool> {
        self.insert_with(row, Action::InsertNew)?.applied()
    }

    fn insert_with(&self, row: &impl Serialize, insert: fn(Vec<String>) -> Action) -> Result<Rows> {
        let (names, values) = Input::new(row)?.into_fields()?.into_iter().unzip();
        self.write(insert(names), values, Vec::new())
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
                let prepared =
                    self.session.plan_call(self.call(Action::Read(Vec::new()), needed)?)?;
                self.by_key.get_or_init(|| prepared)
            }
        };
        self.run(prepared, key)?.first()
    }

    /// Reads, in order, the rows whose key begins with `prefix`: a partition key and any leading clustering values.
    /// With `()` it reads the whole table.
    pub fn rows(&self, prefix: impl Serialize) -> Result<Rows> {
        let key = Input::new(&prefix)?.into_items();
        self.run(&*self.session.plan_call(self.call(Action::Read(Vec::new()), key.len())?)?, key)
    }

    /// Begins a change to the row with this key. As in CQL, the row need not exist.
    pub fn update(&self, key: impl Serialize) -> Update<'_> {
        Update::new(self, &key)
    }

    /// Deletes the rows whose key begins with `prefix`: one row, a range or a partition.
    pub fn delete(&self, prefix: impl Serialize) -> Result<()> {
        self.write(Action::Delete, Vec::new(), Input::new(&prefix)?.into_items()).map(drop)
    }

    pub(super) fn write(
        &self,
        action: Action,
        mut values: Vec<Input>,
        key: Vec<Input>,
    ) -> Result<Rows> {
        let seconds = self
            .ttl
            .filter(|_| action != Action::Delete)
            .map(|ttl| i64::try_from(ttl.as_nanos().div_ceil(1_000_000_000)).unwrap_or(i64::MAX));
        let call = self.call(action, key.len())?.using(seconds.is_some(), self.timestamp.is_some());
        values.extend(key);
        for number in seconds.iter().chain(&self.timestamp) {
            values.push(Input::new(number)?);
        }
        self.run(&*self.session.plan_call(call)?, values)
    }

    /// A call on the rows that the first `given` columns of the key name.
    fn call(&self, action: Action, given: usize) -> Result<Call> {
        let key =
            self.definition.primary_key().get(..given).ok_or_else(|| self.wrong_key(given))?;
        let call = Call::new(&self.definition, action);
        Ok(key.iter().fold(call, |call, column| call.test(&column.name, Operator::Equal)))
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

    fn run(&self, prepared: &Prepared, values: Vec<Input>) -> Result<Rows> {
        let params = values.into_iter().map(Param::Input).collect();
        Ok(Rows::new(self.session.run_cql(prepared, &Request { params, ..Request::default() })?))
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(&self.name).finish()
    }
}
