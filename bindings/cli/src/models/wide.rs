//! The command line's calls on the wide-column model.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Map, Value as Json};
use trefoil_server::Host;
use trefoil_session::Session;
use trefoil_session::wide::value::json;
use trefoil_session::wide::{Importer, Outcome, Rows, Type, Value};

use crate::import::spelling::Kind;
use crate::output::Output;
use crate::serve::Server;

pub(crate) fn query(session: &mut Session, text: &str, output: &mut Output) -> Result<()> {
    session.run_cql_script(text, |outcome| {
        if let Outcome::Rows(rows) = outcome { print(rows, output) } else { Ok(()) }
    })
}

fn print(rows: Rows, output: &mut Output) -> Result<()> {
    let columns = rows.columns().clone();
    let mut may_be_count =
        matches!(&columns[..], [only] if only.name == "count" && only.ty == Type::BigInt);
    let mut rows = rows.peekable();
    while let Some(row) = rows.next().transpose()? {
        let mut record = Map::new();
        for (position, (column, value)) in columns.iter().zip(&row).enumerate() {
            // A column selected twice must not hide its twin.
            let name = if record.contains_key(&column.name) {
                format!("{}#{}", column.name, position + 1)
            } else {
                column.name.clone()
            };
            record.insert(name, to_json(&column.ty, value.as_ref())?);
        }
        if std::mem::take(&mut may_be_count) && rows.peek().is_none() {
            return Ok(output.scalar(&record["count"])?);
        }
        output.record(record)?;
    }
    Ok(output.end_table()?)
}

/// A number that a JSON number would round or lose is printed as text.
fn to_json(ty: &Type, value: Option<&Value>) -> Result<Json> {
    let text = json::format(ty, value)?;
    if let (Type::Float | Type::Double, Some(number), "null") = (ty, value, text.as_str()) {
        return Ok(trefoil_session::wide::value::text::format(ty, number).into());
    }
    let is_exact = |parsed: &Json| {
        !ty.mentions(&|ty| matches!(ty, Type::VarInt | Type::Decimal))
            || parsed.to_string().replace(' ', "") == text.replace(' ', "")
    };
    Ok(serde_json::from_str(&text).ok().filter(is_exact).unwrap_or_else(|| text.as_str().into()))
}

/// Gives what stores a batch. It runs inside a transaction, and fails if any item is bad.
pub(crate) fn importer(
    session: &Session,
    table: &str,
    columns: &[String],
) -> Result<impl Fn(&Session, &[Vec<String>]) -> Result<()> + use<>> {
    let importer = Importer::new(session.scope(), session.table(table)?, columns)?;
    Ok(move |session: &Session, rows: &[Vec<String>]| Ok(session.import_rows(&importer, rows)?))
}

pub(crate) fn server(host: &Arc<Host>) -> Server {
    let server = trefoil_cassandra::Server::new(host.clone());
    Box::new(|listener| Ok(server.serve(listener)?))
}

/// The names of a table's columns, and what each holds.
pub(crate) fn columns(session: &Session, table: &str) -> Result<Vec<(String, Kind)>> {
    let kind = |ty: &Type| match ty {
        Type::Date => Kind::Date,
        Type::Timestamp => Kind::Timestamp,
        Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt | Type::VarInt => Kind::Integer,
        Type::Float | Type::Double | Type::Decimal => Kind::Fraction,
        _ => Kind::Other,
    };
    Ok(session.table(table)?.columns.iter().map(|it| (it.name.clone(), kind(&it.ty))).collect())
}
