//! A table into a file.

use std::io::Write;

use anyhow::{Result, bail};
use trefoil_session::Session;
use trefoil_session::wide::call::{Action, Call};
use trefoil_session::wide::value::{json, text};
use trefoil_session::wide::{Outcome, Request, Spec, Type, Value};

use super::csv::{Cell, CsvWriter, Style};
use super::write_json;
use crate::place::FileFormat;

pub(super) fn write(
    session: &Session,
    name: &str,
    format: FileFormat,
    style: Style,
    out: &mut impl Write,
) -> Result<u64> {
    let table = session.table(name)?;
    let read = session.plan_call(Call::new(&table, Action::Read(Vec::new())))?;
    let Outcome::Rows(rows) = session.run_cql(&read, &Request::default())? else {
        bail!("{name} has no rows to select");
    };
    let columns = rows.columns().clone();
    if format != FileFormat::Csv {
        return write_json(rows.map(|row| object(&columns, &row?)), format, out);
    }
    let (mut writer, mut count) = (CsvWriter::new(out, style), 0);
    writer.names(columns.iter().map(|column| column.name.as_str()))?;
    for row in rows {
        let cells = columns.iter().zip(row?).map(|(column, value)| cell(&column.ty, value));
        writer.row(cells.collect::<Result<Vec<_>>>()?)?;
        count += 1;
    }
    writer.finish();
    Ok(count)
}

fn cell(ty: &Type, value: Option<Value>) -> Result<Cell<'static>> {
    Ok(match value {
        None => Cell::Empty,
        Some(value) if ty.is_text() => Cell::Text(text::format(ty, &value).into()),
        Some(value) if ty.is_native() => Cell::Other(text::format(ty, &value).into()),
        Some(value) => Cell::Other(text::literal(ty, Some(&value))?.into()),
    })
}

/// As `SELECT JSON` spells a row, except that NaN and the infinities are strings and not null.
fn object(columns: &[Spec], row: &[Option<Value>]) -> Result<String> {
    let members = columns.iter().zip(row).map(|(Spec { name, ty, .. }, value)| {
        let spelt = json::format_exactly(ty, value.as_ref())?;
        Ok(format!("{}: {spelt}", serde_json::Value::from(json::member_name(name))))
    });
    Ok(format!("{{{}}}", members.collect::<Result<Vec<_>>>()?.join(", ")))
}
