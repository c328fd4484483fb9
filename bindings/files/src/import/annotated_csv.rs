//! Reads InfluxDB's annotated CSV as points: both what a query answers and what `influx write` takes.
//!
//! ```text
//! #datatype,string,long,dateTime:RFC3339,double,string,string,string     #datatype measurement,tag,double,dateTime
//! ,result,table,_time,_value,_field,_measurement,room                    m,room,temp,time
//! ,,0,2024-03-04T00:00:00Z,20.5,temp,air,den                             air,den,20.5,1709510400000000000
//! ```

use std::collections::HashMap;
use std::io::Read;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use trefoil_session::series::model::{self, FieldType, Point, Precision};

use super::batches::Item;
use super::csv::guards::Guards;
use super::csv::records::{self, Record};
use super::input::utf8;
use super::series::{field_value, nanoseconds};
use crate::place::annotated_type;
use crate::text::pattern;

const ANNOTATIONS: [&str; 3] = ["#datatype", "#group", "#default"];
/// `influx write` has these too.
const UNSUPPORTED: [&str; 3] = ["#constant", "#concat", "#timezone"];

/// How much of a file [`recognize`] needs, with room for a title.
pub(super) const START_BYTES: usize = 16 << 10;

/// The separator, if `start` is the start of annotated CSV.
pub(super) fn recognize(start: &[u8]) -> Option<u8> {
    static DATATYPES: LazyLock<Regex> =
        LazyLock::new(|| pattern(r##"(?mR)^"?#datatype(?: [A-Za-z0-9:]+)?"?([,;\t|])"##));
    DATATYPES.captures(&String::from_utf8_lossy(start))?[1].bytes().next()
}

pub(super) fn read(
    input: impl Read,
    separator: u8,
    precision: Precision,
    guards: Guards,
) -> impl Iterator<Item = Item<Point>> {
    let mut reader = Reader {
        annotations: HashMap::new(),
        columns: None,
        has_begun: false,
        is_padded: false,
        precision,
        guards,
    };
    records::read(input, separator)
        .filter_map(move |item| item.and_then(|record| reader.take(&record)).found())
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Ignored,
    Measurement,
    Time,
    Tag,
    /// With no type, its values are spelt as in line protocol.
    Field(Option<FieldType>),
    /// `_field`, which names what `_value` holds.
    FieldName,
    FieldValue(FieldType),
}

struct Column {
    name: String,
    role: Role,
    default: String,
}

struct Reader {
    /// Those above the next header.
    annotations: HashMap<&'static str, Vec<String>>,
    columns: Option<Vec<Column>>,
    /// What comes before the first annotation is a title.
    has_begun: bool,
    /// Whether a space follows each separator.
    is_padded: bool,
    precision: Precision,
    guards: Guards,
}

impl Reader {
    fn take(&mut self, record: &Record) -> Result<Option<Point>> {
        let mut cells: Vec<&str> = record.cells.iter().map(utf8).collect::<Result<_>>()?;
        let first = cells.first().copied().unwrap_or_default();
        if first.starts_with('#') {
            let (name, own_value) = first.split_once(' ').unwrap_or((first, ""));
            ensure!(!UNSUPPORTED.contains(&name), "the annotation {name} is not supported");
            // Anything else is a comment.
            if let Some(name) = ANNOTATIONS.into_iter().find(|known| *known == name) {
                let values = [own_value].into_iter().chain(cells[1..].iter().copied());
                self.annotations.insert(name, values.map(|it| it.trim().to_owned()).collect());
                self.is_padded = cells.get(1).is_some_and(|it| it.starts_with(' '));
                (self.columns, self.has_begun) = (None, true);
            }
        } else if self.has_begun && !record.is_blank() {
            if self.is_padded {
                cells.iter_mut().for_each(|cell| *cell = cell.trim_start());
            }
            cells.iter_mut().for_each(|cell| *cell = self.guards.remove(cell).unwrap_or(cell));
            match &self.columns {
                Some(columns) => return point(columns, &cells, self.precision),
                None => self.columns = Some(self.header(&cells)?),
            }
        }
        Ok(None)
    }

    fn header(&mut self, names: &[&str]) -> Result<Vec<Column>> {
        let annotations = std::mem::take(&mut self.annotations);
        ensure!(annotations.contains_key("#datatype"), "the header has no #datatype row above it");
        let noted = |name, at: usize| {
            annotations.get(name).and_then(|row| row.get(at)).map_or("", String::as_str)
        };
        let is_pivoted = !names.contains(&"_field");
        let mut columns: Vec<Column> = Vec::new();
        for (at, &name) in names.iter().enumerate() {
            let datatype = noted("#datatype", at);
            let is_time = matches!(
                datatype,
                "dateTime"
                    | "dateTime:RFC3339"
                    | "dateTime:RFC3339Nano"
                    | "dateTime:number"
                    | "time"
            );
            // A tag may have the name of one of Flux's own columns, and then comes after it.
            let is_new = || !names[..at].contains(&name);
            let role = match (name, datatype) {
                ("", _) | (_, "ignore" | "ignored") => Role::Ignored,
                ("result" | "table", _) if names[0].is_empty() && at < 3 => Role::Ignored,
                ("_start" | "_stop", _) if is_time => Role::Ignored,
                _ if is_time => Role::Time,
                ("_measurement", _) | (_, "measurement") => Role::Measurement,
                ("_field", _) => Role::FieldName,
                ("_value", _) if !is_pivoted && is_new() => Role::FieldValue(field_type(datatype)?),
                (_, "tag") => Role::Tag,
                (_, "field") => Role::Field(None),
                (_, "string") if !is_pivoted || noted("#group", at) == "true" => Role::Tag,
                _ => Role::Field(Some(field_type(datatype)?)),
            };
            let is_repeat = role == Role::Time && columns.iter().any(|it| it.role == role);
            ensure!(
                !is_repeat,
                "{name} is a second column of times; make the #datatype of one \"ignored\""
            );
            columns.push(Column {
                name: name.to_owned(),
                role,
                default: noted("#default", at).to_owned(),
            });
        }
        let has = |role| columns.iter().any(|it| it.role == role);
        ensure!(has(Role::Measurement), "the header has no column _measurement");
        ensure!(has(Role::Time), "the header has no column _time");
        ensure!(
            is_pivoted || names.contains(&"_value"),
            "the header has _field but no column _value"
        );
        Ok(columns)
    }
}

fn field_type(datatype: &str) -> Result<FieldType> {
    use FieldType::*;
    let named = [Float, Integer, Unsigned, Boolean, String]
        .into_iter()
        .find(|&ty| annotated_type(ty) == datatype);
    named.with_context(|| format!("the data type {datatype:?} is not supported"))
}

/// Nothing for a row with no value, as an empty window gives.
fn point(columns: &[Column], cells: &[&str], precision: Precision) -> Result<Option<Point>> {
    let is_whole =
        cells.get(columns.len()..).is_some_and(|rest| rest.iter().all(|it| it.is_empty()));
    ensure!(is_whole, "the row has {} fields, and its header {}", cells.len(), columns.len());
    let texts = || {
        columns
            .iter()
            .zip(cells)
            .map(|(it, &text)| (it, if text.is_empty() { &it.default } else { text }))
    };
    let text_of = |role| texts().find(|(it, _)| it.role == role).map_or("", |(_, text)| text);
    let mut point = Point::new(text_of(Role::Measurement));
    let mut has_field = false;
    for (column, text) in texts() {
        let (name, value) = match column.role {
            Role::Tag => {
                point = point.tag(&column.name, text);
                continue;
            }
            Role::FieldValue(ty) if ty == FieldType::String || !text.is_empty() => {
                (text_of(Role::FieldName), field_value(ty, text))
            }
            Role::Field(Some(ty)) if !text.is_empty() => (&*column.name, field_value(ty, text)),
            Role::Field(None) if !text.is_empty() => (
                &*column.name,
                model::parse_field_value(text).context("not a value as line protocol spells it"),
            ),
            _ => continue,
        };
        point = point.field(name, value.with_context(|| column.name.clone())?);
        has_field = true;
    }
    Ok(has_field.then_some(point.time(nanoseconds(text_of(Role::Time), Some(precision))?)))
}
