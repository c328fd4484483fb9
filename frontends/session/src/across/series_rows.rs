//! Flux and InfluxQL with parameters and results in the values that pass between the models.

use std::io;

use trefoil_common::{Error, Kind, Name, Result, Row, Rows, Value};
use trefoil_flux::{self as flux, Cause};
use trefoil_influxql as influxql;

use super::bucket::{failure, value};
use crate::Session;

impl Session {
    /// Runs a Flux script, and hands over each table's rows, which begin with `result` and `table`.
    pub fn flux_rows(
        &self,
        script: &str,
        options: &flux::Options,
        visit: &mut dyn FnMut(Rows) -> io::Result<()>,
    ) -> Result<()> {
        self.flux(script, options, &mut |output| visit(rows_of(output))).map_err(flux_failure)
    }

    /// Runs one InfluxQL statement, and hands over its rows, which begin with `_measurement` and the tags.
    pub fn influxql_rows(
        &self,
        text: &str,
        params: Row,
        (database, policy): (Option<&str>, Option<&str>),
        visit: &mut dyn FnMut(Row) -> io::Result<()>,
    ) -> Result<()> {
        let params = params.into_iter().map(|(name, given)| {
            let value = match given {
                Value::Time(time) => Value::Int(time.try_into().map_err(|_| {
                    Kind::Invalid
                        .because(format!("parameter {name} is outside the years 1677 to 2262"))
                })?),
                other => other,
            };
            Ok((name.to_string(), value.to_json()))
        });
        let mut memory = self.scope.request().reservation();
        let statements = influxql::parse_within(text, &params.collect::<Result<_>>()?, &mut memory)
            .map_err(influxql_failure)?;
        let [statement] = &statements[..] else {
            let fault = format!("influxql takes one statement, not {}", statements.len());
            return Err(Kind::Invalid.because(fault));
        };
        let mut sink = Flattener { head: Row::new(), columns: Vec::new(), visit };
        let context = self.influxql(database, policy).map_err(failure)?;
        context.execute(statement, &mut sink).map_err(influxql_failure)
    }
}

fn rows_of(flux::Output { result, number, table, .. }: flux::Output<'_>) -> Rows {
    let names: Vec<Name> = table.columns().iter().map(|column| column.name().into()).collect();
    let head = [
        (Name::from("result"), Value::Text(result.into())),
        (Name::from("table"), Value::Int(number as i64)),
    ];
    // A column of the script's own takes the place of either.
    let head: Row = head.into_iter().filter(|(name, _)| !names.contains(name)).collect();
    Box::new((0..table.len()).map(move |row| {
        let cells = table.columns().iter().map(|column| column.get(row).into());
        Ok(head.iter().cloned().chain(names.iter().cloned().zip(cells)).collect())
    }))
}

fn flux_failure(error: flux::Error) -> Error {
    let message = error.to_string();
    match error.into_cause() {
        Cause::Series(cause) => match failure(cause) {
            Error::Refused(kind, _) => kind.because(message),
            engine => engine,
        },
        Cause::Unsupported(_) => Kind::Unsupported.because(message),
        Cause::Limit(_) => Kind::TooLarge.because(message),
        _ => Kind::Invalid.because(message),
    }
}

fn influxql_failure(error: influxql::Error) -> Error {
    match error {
        influxql::Error::Series(cause) => failure(cause),
        influxql::Error::Syntax { .. } => Kind::Syntax.because(error),
        influxql::Error::Unsupported(_) => Kind::Unsupported.because(error),
        _ => Kind::Invalid.because(error),
    }
}

/// Turns InfluxQL's series into rows that stand alone.
struct Flattener<'a> {
    /// What the rows of the current series begin with, and the names of their cells.
    head: Row,
    columns: Vec<Name>,
    visit: &'a mut dyn FnMut(Row) -> io::Result<()>,
}

impl influxql::Sink for Flattener<'_> {
    fn series(&mut self, header: influxql::Header) -> io::Result<()> {
        let measurement = header.measurement().map(|name| ("_measurement", name));
        let tags = header.tags.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let named = measurement.into_iter().chain(tags);
        let named = named.filter(|(name, _)| !header.columns.iter().any(|column| column == name));
        self.head = named.map(|(name, text)| (name.into(), Value::Text(text.into()))).collect();
        self.columns = header.columns.iter().map(|name| name.as_str().into()).collect();
        Ok(())
    }

    fn row(&mut self, cells: Vec<influxql::Cell>) -> io::Result<()> {
        let values = cells.into_iter().map(|cell| match cell {
            influxql::Cell::Null => Value::Null,
            influxql::Cell::Time(time, _) => Value::Time(time.into()),
            influxql::Cell::Value(field) => value(field),
        });
        let cells = self.columns.iter().cloned().zip(values);
        (self.visit)(self.head.iter().cloned().chain(cells).collect())
    }
}
