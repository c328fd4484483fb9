//! Answers in CQL, with values as `SELECT JSON` spells them.

use serde_json::{Map, Value as Json};

use super::{Error, Sink};
use crate::Session;
use crate::wide::value::json;
use crate::wide::{Outcome, Rows, Type, Value};

pub(super) fn answer(session: &mut Session, text: &str, sink: &mut dyn Sink) -> Result<(), Error> {
    session.execute_cql_script(text, |outcome| {
        if let Outcome::Rows(rows) = outcome { pour(rows, sink) } else { Ok(()) }
    })
}

fn pour(rows: Rows, sink: &mut dyn Sink) -> Result<(), Error> {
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
            return Ok(sink.scalar(&record["count"])?);
        }
        sink.record(record)?;
    }
    Ok(sink.end_table()?)
}

/// A number that a JSON number would round or lose is given as text.
fn to_json(ty: &Type, value: Option<&Value>) -> Result<Json, Error> {
    let exact = json::format_exactly(ty, value)?;
    let is_exact = |parsed: &Json| {
        !ty.mentions(&|ty| matches!(ty, Type::VarInt | Type::Decimal))
            || parsed.to_string().replace(' ', "") == exact.replace(' ', "")
    };
    Ok(serde_json::from_str(&exact).ok().filter(is_exact).unwrap_or_else(|| exact.as_str().into()))
}
