//! Results.

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use trefoil_session::wide::value::{self, json};
use trefoil_session::wide::{self, Outcome, Spec, Values};

use crate::{Error, ErrorKind, Result};

/// The rows of a result, read one at a time from one snapshot. Most writes give none.
pub struct Rows(Option<wide::Rows>);

impl Rows {
    pub(super) fn new(outcome: Outcome) -> Self {
        Self(if let Outcome::Rows(rows) = outcome { Some(rows) } else { None })
    }

    /// The names of the columns.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|rows| rows.columns().iter()).map(|column| column.name.as_str())
    }

    /// Reads every row as a `T`; see [`Row::to`].
    pub fn to_vec<T: DeserializeOwned>(mut self) -> Result<Vec<T>> {
        std::iter::from_fn(|| self.next_as()).collect()
    }

    /// Reads the first row, if there is one, as a `T`; see [`Row::to`].
    pub fn first<T: DeserializeOwned>(mut self) -> Result<Option<T>> {
        self.next_as().transpose()
    }

    fn next_as<T: DeserializeOwned>(&mut self) -> Option<Result<T>> {
        let rows = self.0.as_mut()?;
        Some(rows.next()?.and_then(|values| read(rows.columns(), values)).map_err(Error::from))
    }

    /// Whether a write took place. Only one with an `IF` can say no.
    pub fn applied(mut self) -> Result<bool> {
        self.next().map_or(Ok(true), |row| row?.get("[applied]"))
    }
}

impl Iterator for Rows {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        let rows = self.0.as_mut()?;
        Some(
            rows.next()?
                .map(|values| Row { columns: rows.columns().clone(), values })
                .map_err(Error::from),
        )
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows")
            .field("columns", &self.columns().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}

/// One row of a result. It displays as a JSON object.
#[derive(Clone)]
pub struct Row {
    columns: Arc<[Spec]>,
    values: Values,
}

impl Row {
    /// Reads the row as a struct or map (by column name), as a tuple (by position) or, if it has one column, as that
    /// column's value.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(read(&self.columns, self.values.iter().cloned())?)
    }

    /// Reads one column. Ask for an `Option` where it may be null.
    pub fn get<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        let position = self.columns.iter().position(|own| own.name == column);
        let position = position.ok_or_else(|| {
            Error::new(ErrorKind::Invalid, format!("the result has no column {column}"))
        })?;
        Ok(value::from_value(column, &self.columns[position].ty, self.values[position].clone())?)
    }
}

fn read<T: DeserializeOwned>(
    columns: &[Spec],
    values: impl IntoIterator<Item = Option<wide::Value>>,
) -> wide::Result<T> {
    let cells = columns.iter().zip(values);
    value::from_row(cells.map(|(column, value)| (column.name.as_str(), &column.ty, value)))
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members = self
            .columns
            .iter()
            .zip(&self.values)
            .map(|(column, value)| (&column.name, &column.ty, value.as_ref()));
        f.write_str(&json::object(members).unwrap_or_else(|cause| cause.to_string()))
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
