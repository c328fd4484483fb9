//! A bucket into a file.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use trefoil_session::Session;
use trefoil_session::series::model::time::format_time;
use trefoil_session::series::model::{
    self, Block, Column, FieldType, FieldValue, LineWriter, Predicate, Reader, Scan, Series,
    TimeRange,
};

use super::csv::{Cell, CsvWriter, Style};
use crate::place::{FileFormat, annotated_type};

pub(super) fn write(
    session: &Session,
    name: &str,
    format: FileFormat,
    style: Style,
    out: &mut impl Write,
) -> Result<u64> {
    let session = session.with_series_timeout(Duration::MAX);
    let snapshot = session.series().snapshot()?;
    ensure!(!snapshot.organizations()?.is_empty(), "there is no bucket {name}");
    let reader = snapshot.read(&session.bucket(name)?)?;
    match format {
        FileFormat::Csv => write_csv(&reader, CsvWriter::new(out, style)),
        FileFormat::AnnotatedCsv => write_annotated(&reader, CsvWriter::new(out, style)),
        _ => write_lines(&reader, out),
    }
}

fn scan(reader: &Reader) -> model::Result<Scan> {
    reader.scan(TimeRange::ALL, &Predicate::And(Vec::new()))
}

fn values(column: &Column) -> impl Iterator<Item = model::Result<(i64, FieldValue)>> + use<> {
    column.blocks().flat_map(|block| {
        let (points, error) =
            block.map_or_else(|error| (None, Some(Err(error))), |block| (Some(block), None));
        points.into_iter().flat_map(Block::into_points).map(Ok).chain(error)
    })
}

/// Visits each time of a series in order, with what each of its columns holds then, and counts them.
fn each_point(
    series: &Series,
    mut visit: impl FnMut(i64, &[Option<FieldValue>]) -> Result<()>,
) -> Result<u64> {
    let mut columns: Vec<_> =
        series.columns.iter().map(|column| values(column).peekable()).collect();
    let mut count = 0;
    // An error counts as earliest, so that it is taken next.
    let time_of =
        |next: &model::Result<(i64, FieldValue)>| next.as_ref().map_or(i64::MIN, |it| it.0);
    while let Some(time) = columns.iter_mut().filter_map(|column| column.peek().map(time_of)).min()
    {
        let taken = columns
            .iter_mut()
            .map(|column| column.next_if(|next| time_of(next) == time).transpose());
        let fields: Vec<_> = taken.map(|it| Ok(it?.map(|it| it.1))).collect::<Result<_>>()?;
        visit(time, &fields)?;
        count += 1;
    }
    Ok(count)
}

fn write_lines(reader: &Reader, out: &mut impl Write) -> Result<u64> {
    scan(reader)?.try_fold(0, |count, series| {
        let series = series?;
        let writer = LineWriter::new(&series.key, series.columns.iter().map(Column::field));
        let writer = writer.with_context(|| {
            format!(
                "line protocol cannot spell a name in {:?}; give --format annotated-csv",
                series.key.to_string()
            )
        })?;
        Ok(count + each_point(&series, |time, fields| Ok(writer.write(out, time, fields)?))?)
    })
}

fn cell(value: &FieldValue) -> Cell<'_> {
    match value {
        FieldValue::String(text) => Cell::Text((**text).into()),
        FieldValue::Float(number) => {
            Cell::Other(serde_json::Value::from(*number).to_string().into())
        }
        FieldValue::Integer(number) => Cell::Other(number.to_string().into()),
        FieldValue::Unsigned(number) => Cell::Other(number.to_string().into()),
        FieldValue::Boolean(flag) => Cell::Other(flag.to_string().into()),
    }
}

fn time_cell(time: i64) -> Cell<'static> {
    Cell::Other(format_time(time).to_string().into())
}

/// A row for each point, under every tag and field of the bucket.
fn write_csv(reader: &Reader, mut writer: CsvWriter<impl Write>) -> Result<u64> {
    let (mut tags, mut fields) = (BTreeSet::new(), BTreeSet::new());
    for series in scan(reader)? {
        let Series { key, columns, .. } = series?;
        tags.extend(key.tags().map(|(name, _)| name.to_owned()));
        fields.extend(columns.iter().map(|column| column.field().to_owned()));
    }
    if let Some(name) = fields.iter().find(|name| tags.contains(*name) || *name == "_measurement") {
        bail!("two columns would be called {name}; give --format annotated-csv");
    }
    writer.names(
        ["_measurement", "time"].into_iter().chain(tags.iter().chain(&fields).map(String::as_str)),
    )?;
    let mut count = 0;
    for series in scan(reader)? {
        let series = series?;
        let place = |name: &String| series.columns.iter().position(|column| column.field() == name);
        let places: Vec<_> = fields.iter().map(place).collect();
        count += each_point(&series, |time, values| {
            let tags = tags
                .iter()
                .map(|name| series.key.tag(name).map_or(Cell::Empty, |it| Cell::Text(it.into())));
            let fields = places
                .iter()
                .map(|at| at.and_then(|at| values[at].as_ref()).map_or(Cell::Empty, cell));
            Ok(writer.row(
                [Cell::Text(series.key.measurement().into()), time_cell(time)]
                    .into_iter()
                    .chain(tags)
                    .chain(fields),
            )?)
        })?;
    }
    writer.finish();
    Ok(count)
}

/// A row for each value, and a table for each field of each series, as a Flux query answers.
fn write_annotated(reader: &Reader, mut writer: CsvWriter<impl Write>) -> Result<u64> {
    let (mut heading, mut table, mut count) = (None, 0, 0);
    for series in scan(reader)? {
        let Series { key, columns, .. } = series?;
        for column in &columns {
            let own = (
                column.field_type(),
                key.tags().map(|(name, _)| name.to_owned()).collect::<Vec<_>>(),
            );
            if heading.as_ref() != Some(&own) {
                heading.iter().try_for_each(|_| writer.row([]))?;
                write_heading(&mut writer, own.0, &own.1)?;
                heading = Some(own);
            }
            for point in values(column) {
                let (time, value) = point?;
                let start = [
                    Cell::Empty,
                    Cell::Empty,
                    Cell::Other(table.to_string().into()),
                    time_cell(time),
                    cell(&value),
                ];
                let names = [column.field(), key.measurement()]
                    .into_iter()
                    .chain(key.tags().map(|it| it.1));
                writer.row(start.into_iter().chain(names.map(|name| Cell::Other(name.into()))))?;
                count += 1;
            }
            table += 1;
        }
    }
    writer.finish();
    Ok(count)
}

fn write_heading(writer: &mut CsvWriter<impl Write>, ty: FieldType, tags: &[String]) -> Result<()> {
    let of_key = |text| std::iter::repeat_n(text, tags.len() + 2);
    writer
        .names(["#group", "false", "false", "false", "false"].into_iter().chain(of_key("true")))?;
    writer.names(
        ["#datatype", "string", "long", "dateTime:RFC3339", annotated_type(ty)]
            .into_iter()
            .chain(of_key("string")),
    )?;
    writer.names(["#default", "_result", "", "", ""].into_iter().chain(of_key("")))?;
    let names = ["", "result", "table", "_time", "_value", "_field", "_measurement"];
    Ok(writer.names(names.into_iter().chain(tags.iter().map(String::as_str)))?)
}
