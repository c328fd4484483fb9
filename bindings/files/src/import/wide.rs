//! Files into a table.

use anyhow::{Context, Result, bail, ensure};
use serde_json::value::RawValue;
use trefoil_engine::Options;
use trefoil_session::wide::call::{Action, Call, create_table};
use trefoil_session::wide::names::{quote_name, unquote_name};
use trefoil_session::wide::{Importer, Param, Request, Table, Type, Value, parse_name, value};
use trefoil_session::{Session, overwrites};

use super::batches::{Item, store_all};
use super::csv::{Kind, Known, Row, Sheet, plain_name};
use super::overwrites::{longer_flag, refuse, until_bad};
use super::{Job, json};
use crate::console::note;
use crate::place::FileFormat;
use crate::text::visible;

pub(super) fn load(job: &Job, session: &Session, name: &str, format: FileFormat) -> Result<u64> {
    let (keyspace, table) = parse_name(name)?;
    let keyspace = keyspace.context("--table takes KEYSPACE.NAME, such as geo.airports")?;
    let name = format!("{}.{}", quote_name(&keyspace), quote_name(&table));
    match (session.table(&name), format) {
        (Ok(table), _) if !has_key(&table, &job.options.key) => {
            bail!("{name} exists, and has another key than --key gives")
        }
        (Ok(table), FileFormat::Csv) => {
            let columns = table.columns.iter().map(|it| (it.name.clone(), Some(kind_of(&it.ty))));
            let mut sheet = Sheet::open(job, job.input.text()?, &Known::All(columns.collect()))?;
            sheet.survey()?;
            check_rows(job, session, &table, &sheet, false)?;
            store_rows(job, session, table, &sheet)
        }
        (Err(_), FileFormat::Csv) => into_new_table(job, session, [&keyspace, &table], &name),
        (table, _) => {
            store_objects(job, session, &table.context("JSON needs a table that exists")?)
        }
    }
}

fn store_objects(job: &Job, session: &Session, table: &Table) -> Result<u64> {
    let source = job.input.repeatable(job.input.text()?)?;
    let objects = || anyhow::Ok(json::read::<Box<RawValue>>(source.text()?));
    let cells = |object: Box<RawValue>| {
        let mut cells = vec![None; table.columns.len()];
        for (name, text) in value::json::members(object.get())? {
            let at = table.position(&unquote_name(&name))?;
            cells[at] = value::json::parse(&table.columns[at].ty, text)?;
        }
        Ok(cells)
    };
    let seen =
        overwrites::Rows::new(session.scope().request(), &table.columns.iter().collect::<Vec<_>>());
    check(job, seen, objects()?.map(|item| item.and_then(cells)), false)?;

    let insert = session.plan_call(Call::new(table, Action::InsertJson))?;
    Ok(store_all(session, objects()?, |session, rows| {
        rows.iter().try_for_each(|row| {
            let params = vec![Param::Value(value::text(row.get()))];
            Ok(session.run_cql(&insert, &Request { params, ..Request::default() }).map(drop)?)
        })
    })?)
}

fn has_key(table: &Table, wanted: &[String]) -> bool {
    let own = table.primary_key().iter().map(|column| plain_name(&column.name));
    wanted.is_empty() || own.eq(wanted.iter().map(|name| plain_name(name)))
}

/// The rows of `sheet`, where an empty string is no value unless its column holds text.
fn rows(job: &Job, table: &Table, sheet: &Sheet) -> Result<impl Iterator<Item = Item<Row>>> {
    let takes_blank = |name: &str| anyhow::Ok(table.columns[table.position(name)?].ty.is_text());
    let takes_blank: Vec<_> =
        sheet.columns.iter().map(|column| takes_blank(&column.name)).collect::<Result<_>>()?;
    let is_raw = job.options.raw;
    Ok(sheet.rows()?.map(move |item| {
        item.and_then(|row| {
            let cell = |(cell, takes_blank): (Option<String>, &bool)| {
                cell.filter(|text| is_raw || *takes_blank || !text.trim().is_empty())
            };
            Ok(row.into_iter().zip(&takes_blank).map(cell).collect())
        })
    }))
}

fn store_rows(job: &Job, session: &Session, table: Table, sheet: &Sheet) -> Result<u64> {
    let header: Vec<_> = sheet.columns.iter().map(|column| column.name.clone()).collect();
    let importer = Importer::new(session.scope(), table.clone(), &header)?;
    let rows = rows(job, &table, sheet)?;
    Ok(store_all(session, rows, |session, rows| Ok(session.import_rows(&importer, rows)?))?)
}

fn check_rows(
    job: &Job,
    session: &Session,
    table: &Table,
    sheet: &Sheet,
    is_new: bool,
) -> Result<()> {
    let columns = sheet.columns.iter().map(|it| Ok(&table.columns[table.position(&it.name)?]));
    let columns: Vec<_> = columns.collect::<Result<_>>()?;
    // Then no row can be stored, and the table says which column is missing.
    if columns.iter().filter(|column| column.is_key()).count() < table.primary_key().len() {
        return Ok(());
    }
    // Parsing makes `01` and `1` one key. A collection is compared as it is spelt.
    let encode = |ty: &Type, text: String| match ty.is_native() && !ty.is_text() {
        true => value::text::parse(ty, text.trim()),
        false => Ok(text.into()),
    };
    let cells = |row: Row| {
        let cells = row.into_iter().zip(&columns);
        cells.map(|(text, it)| Ok(text.map(|text| encode(&it.ty, text)).transpose()?)).collect()
    };
    let rows = rows(job, table, sheet)?.map(|item| item.and_then(cells));
    check(job, overwrites::Rows::new(session.scope().request(), &columns), rows, is_new)
}

fn check(
    job: &Job,
    mut seen: overwrites::Rows,
    rows: impl Iterator<Item = Item<Vec<Option<Value>>>>,
    is_new: bool,
) -> Result<()> {
    if job.options.keep_last {
        return Ok(());
    }
    until_bad(rows).try_for_each(|(line, cells)| seen.add(line, &cells))?;
    let Some(found) = seen.first_overwrite()? else { return Ok(()) };
    let remedy = is_new.then(|| longer_flag("--key", &job.options.key, &found));
    refuse(&found, if found.is_static { "partition" } else { "key" }, remedy)
}

fn into_new_table(job: &Job, session: &Session, parts: [&str; 2], name: &str) -> Result<u64> {
    let mut sheet = Sheet::open(job, job.input.text()?, &Known::Some(Vec::new()))?;
    ensure!(
        !job.options.key.is_empty(),
        "there is no table {name}; to make it, give --key with the columns that identify a row, from: {}",
        sheet.names()
    );
    let key: Vec<_> =
        job.options.key.iter().map(|name| sheet.position(name)).collect::<Result<_>>()?;
    if !job.options.raw {
        // Such names need no quotes in CQL.
        sheet.columns.iter_mut().for_each(|column| column.name = plain_name(&column.name));
    }
    sheet.survey()?;
    let columns: Vec<_> =
        sheet.columns.iter().map(|it| (it.name.clone(), type_for(it.kind()))).collect();
    let key: Vec<_> = key.into_iter().map(|at| sheet.columns[at].name.clone()).collect();
    // If the key is too short, no table may stay behind to stand in the way of a longer one.
    let draft = Session::new(&trefoil_session::open(
        trefoil_session::IN_MEMORY.as_ref(),
        Options::new().background_jobs(false),
    )?);
    create_table(draft.scope(), parts, &columns, &key)?;
    check_rows(job, session, &draft.table(name)?, &sheet, true)?;

    create_table(session.scope(), parts, &columns, &key)?;
    let columns: Vec<_> =
        columns.iter().map(|(name, ty)| format!("{} {ty}", quote_name(name))).collect();
    let key: Vec<_> = key.iter().map(|name| quote_name(name)).collect();
    let table = format!("{name} ({}, PRIMARY KEY ({}))", columns.join(", "), key.join(", "));
    note!(job.input.console, "created table {}", visible(&table));
    store_rows(job, session, session.table(name)?, &sheet)
}

fn kind_of(ty: &Type) -> Kind {
    match ty {
        Type::Date => Kind::Date,
        Type::Timestamp => Kind::Timestamp,
        Type::Float | Type::Double | Type::Decimal => Kind::Float,
        _ if ty.is_integer() => Kind::Integer,
        // The table reads these itself.
        _ => Kind::Text,
    }
}

fn type_for(kind: Kind) -> Type {
    match kind {
        Kind::Text | Kind::Json => Type::Text,
        Kind::Boolean => Type::Boolean,
        Kind::Integer => Type::BigInt,
        Kind::Float => Type::Double,
        Kind::Date => Type::Date,
        Kind::Timestamp => Type::Timestamp,
    }
}
