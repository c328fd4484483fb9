//! A collection into a file.

use std::collections::HashMap;
use std::io::Write;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value as Json;
use trefoil_session::Session;
use trefoil_session::documents::{Doc, Text, Value};

use super::csv::{Cell, CsvWriter, Style};
use super::write_json;
use crate::place::{FileFormat, is_json_in_quotes};
use crate::plain::flattened;

pub(super) fn write(
    session: &Session,
    database: &str,
    name: &str,
    format: FileFormat,
    style: Style,
    out: &mut impl Write,
) -> Result<u64> {
    let database = Text::from(database);
    ensure!(
        session.collection(&database, name)?.options()?.is_some(),
        "there is no collection {database}.{name}"
    );
    let documents = || session.all_documents(&database, name);
    match format {
        FileFormat::Bson => documents()?.try_fold(0, |count, document| {
            Ok(out.write_all(&document?.to_bytes()).map(|()| count + 1)?)
        }),
        FileFormat::Csv => {
            let fields =
                |document| if style.is_raw { raw_cells(&document?) } else { cells(document?) };
            // Any document may bring a new column, so the header takes a reading of its own.
            let mut places = HashMap::new();
            for document in documents()? {
                for (path, _) in fields(document)? {
                    let next = places.len();
                    places.entry(path).or_insert(next);
                }
            }
            write_csv(&places, documents()?.map(fields), CsvWriter::new(out, style))
        }
        _ => write_json(documents()?.map(|document| exact_json(&document?.into())), format, out),
    }
}

fn exact_json(value: &Value) -> Result<Json> {
    value.to_exact_json().map_err(|cause| anyhow!("{cause}; give --format bson"))
}

type Fields = Vec<(String, Cell<'static>)>;

fn write_csv(
    places: &HashMap<String, usize>,
    rows: impl Iterator<Item = Result<Fields>>,
    mut writer: CsvWriter<impl Write>,
) -> Result<u64> {
    let mut header = vec!["_id"; places.len().max(1)];
    places.iter().for_each(|(path, &at)| header[at] = path);
    writer.names(header)?;
    let mut count = 0;
    for fields in rows {
        let mut row = vec![Cell::Empty; places.len()];
        for (path, cell) in fields? {
            let earlier = std::mem::replace(&mut row[places[&path]], cell);
            ensure!(
                matches!(earlier, Cell::Empty),
                "a document has two fields with the path {path}; give --raw"
            );
        }
        writer.row(row)?;
        count += 1;
    }
    writer.finish();
    Ok(count)
}

/// For people: a column for each path, and dates and ids without their wrappers.
fn cells(document: Doc) -> Result<Fields> {
    let cell = |value: &Json| match value {
        Json::Null => Cell::Empty,
        _ => Cell::Text(crate::plain::plain_text(value).into()),
    };
    let json = Value::from(document).to_json()?;
    Ok(json
        .as_object()
        .map(flattened)
        .into_iter()
        .flatten()
        .map(|(path, value)| (path, cell(value)))
        .collect())
}

/// For an import: a column for each field, holding quoted text or else Extended JSON.
fn raw_cells(document: &Doc) -> Result<Fields> {
    let cell = |value: Value| match value {
        Value::String(text) if !is_json_in_quotes(&text) => {
            anyhow::Ok(Cell::Text(text.to_string().into()))
        }
        other => Ok(Cell::Other(exact_json(&other)?.to_string().into())),
    };
    document.iter().map(|(name, value)| Ok((name.to_string(), cell(value)?))).collect()
}
