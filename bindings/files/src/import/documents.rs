//! Files into a collection.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail};
use trefoil_session::Session;
use trefoil_session::documents::{Doc, Text, Value};

use super::batches::{Item, store_all};
use super::csv::{Column, Kind, Known, Row, Sheet, spelling};
use super::{Job, bson, json};
use crate::place::FileFormat;
use crate::plain::flattened;

/// As deep as MongoDB lets a stored document be.
const MOST_PATH_PARTS: usize = 100;
/// So many of the collection's documents show how it spells its names.
const DOCUMENTS_SAMPLED: usize = 100;

pub(super) fn load(
    job: &Job,
    session: &Session,
    database: &str,
    name: &str,
    format: FileFormat,
) -> Result<u64> {
    let (input, database) = (&job.input, Text::from(database));
    let store = |documents: &mut dyn Iterator<Item = Item<Value>>| {
        let insert = |session: &Session, batch: &[Value]| {
            Ok(session.insert_documents(&database, name, batch)?)
        };
        let stored = store_all(session, documents, insert)?;
        let collection = session.collection(&database, name)?;
        // An empty collection's export must import as one too.
        if stored == 0 && collection.options()?.is_none() {
            collection.create()?;
        }
        Ok(stored)
    };
    match format {
        FileFormat::Bson => {
            store(&mut bson::read(input.bytes()?).map(|it| it.and_then(|doc| Ok(doc.into()))))
        }
        FileFormat::Csv => {
            let known = Known::Some(
                paths_in_use(session, &database, name)?
                    .into_iter()
                    .map(|path| (path, None))
                    .collect(),
            );
            let mut sheet = Sheet::open(job, input.text()?, &known)?;
            if job.options.raw {
                sheet
                    .columns
                    .iter_mut()
                    .for_each(|column| column.kind = column.kind.or(Some(Kind::Json)));
            }
            sheet.survey()?;
            let paths = paths_of(&sheet.columns, job.options.raw);
            store(
                &mut sheet
                    .rows()?
                    .map(|it| it.and_then(|row| document(&sheet.columns, &paths, row))),
            )
        }
        _ => store(&mut json::read(input.text()?).map(|it| it.and_then(from_json))),
    }
}

fn paths_in_use(session: &Session, database: &Text, name: &str) -> Result<BTreeSet<String>> {
    let mut paths = BTreeSet::from(["_id".to_owned()]);
    for document in session.all_documents(database, name)?.take(DOCUMENTS_SAMPLED) {
        let json = Value::from(document?).to_json()?;
        paths.extend(json.as_object().map(flattened).into_iter().flatten().map(|(path, _)| path));
    }
    Ok(paths)
}

fn from_json(json: serde_json::Value) -> Result<Value> {
    match Value::from_json(json)? {
        document @ Value::Doc(_) => Ok(document),
        other => {
            bail!("each item must be one JSON object, and this has type {}", other.type_name())
        }
    }
}

/// `address.city` is a field of an embedded document, but `No. of rooms` is one name.
fn paths_of(columns: &[Column], is_raw: bool) -> Vec<Vec<Text>> {
    let is_name = |part: &str| !part.is_empty() && part.trim() == part;
    let is_path =
        |name: &str| name.split('.').all(is_name) && name.split('.').count() <= MOST_PATH_PARTS;
    let path = |Column { name, .. }: &Column| match !is_raw && is_path(name) {
        true => name.split('.').map(Text::from).collect(),
        false => vec![name.as_str().into()],
    };
    columns.iter().map(path).collect()
}

fn document(columns: &[Column], paths: &[Vec<Text>], row: Row) -> Result<Value> {
    let mut fields = Vec::with_capacity(row.len());
    for ((column, path), text) in columns.iter().zip(paths).zip(row) {
        if let Some(text) = text {
            fields.push((
                &path[..],
                value(column.kind(), &text).with_context(|| column.name.clone())?,
            ));
        }
    }
    nest(fields)
}

/// Each embedded document takes the place of its first field.
fn nest(fields: Vec<(&[Text], Value)>) -> Result<Value> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for (path, value) in fields {
        let Some((name, rest)) = path.split_first() else { continue };
        let at = *places.entry(name).or_insert_with(|| {
            groups.push((name, Vec::new()));
            groups.len() - 1
        });
        groups[at].1.push((rest, value));
    }
    let field = |(name, mut inner): (&Text, Vec<(&[Text], Value)>)| match &mut inner[..] {
        [([], value)] => Ok((name.clone(), std::mem::take(value))),
        all if all.iter().any(|(rest, _)| rest.is_empty()) => {
            bail!("{name} has both a value and fields of its own")
        }
        _ => Ok((name.clone(), nest(inner)?)),
    };
    Ok(Doc::from_fields(groups.into_iter().map(field).collect::<Result<_>>()?).into())
}

fn value(kind: Kind, text: &str) -> Result<Value> {
    let integer = |number: i64| i32::try_from(number).map_or(Value::Long(number), Value::Int);
    let value = match kind {
        Kind::Text => Some(text.into()),
        // A field may be a string in one document and a number in the next.
        _ if text.trim().is_empty() => Some(text.into()),
        Kind::Boolean => text.parse().ok().map(Value::Bool),
        Kind::Integer => text.parse().ok().map(integer),
        Kind::Float => text.parse().ok().map(Value::Double),
        Kind::Date | Kind::Timestamp => spelling::instant(text)
            .map(|at| Value::Date(at.as_nanosecond().div_euclid(1_000_000) as i64)),
        Kind::Json => serde_json::from_str(text).ok().map(Value::from_json).transpose()?,
    };
    value.with_context(|| kind.refusal(text))
}
