//! Annotated CSV, the format of InfluxDB 2's query results.
//!
//! ```text
//! #datatype,string,long,dateTime:RFC3339,double,string
//! #group,false,false,false,false,true
//! #default,_result,,,,
//! ,result,table,_time,_value,host
//! ,,0,2024-03-04T00:00:00Z,1.5,web1
//! ```

use std::fmt::Write as _;
use std::io::{self, Write};

use crate::error::{bail, invalid};
use crate::runtime::Name;
use crate::{Cell, Column, Kind, Output, Result, Table};

/// Which rows come before the data, and what separates cells.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Dialect {
    /// Whether to name the columns.
    pub header: bool,
    /// The separator.
    pub delimiter: char,
    /// Any of `datatype`, `group` and `default`, in the order to print them.
    pub annotations: Vec<String>,
}

impl Default for Dialect {
    fn default() -> Self {
        Self { header: true, delimiter: ',', annotations: Vec::new() }
    }
}

/// A column's name and type, and whether it is in the group key.
type ColumnHeading = (Name, Kind, bool);

/// Writes a script's [`Output`]s as annotated CSV.
pub struct CsvWriter<W> {
    out: W,
    dialect: Dialect,
    /// The result and columns that the last header was for.
    heading: Option<(String, Vec<ColumnHeading>)>,
    text: String,
}

impl<W: Write> CsvWriter<W> {
    /// A writer that has written nothing yet.
    pub fn new(out: W, dialect: Dialect) -> Self {
        Self { out, dialect, heading: None, text: String::new() }
    }

    /// Writes some rows, under a new header if their columns differ from those before.
    pub fn write(&mut self, output: &Output) -> io::Result<()> {
        const FLUSH_BYTES: usize = 32 << 10;
        let Output { result, number, table } = output;
        let schema = table.columns.iter().map(|it| (it.name.clone(), it.kind(), it.in_key));
        let heading = Some(((*result).to_owned(), schema.collect()));
        if heading != self.heading {
            self.header(result, table);
            self.heading = heading;
        }
        let delimiter = self.dialect.delimiter;
        let has_default = self.dialect.annotations.iter().any(|name| name == "default");
        // Runs of constant cells are printed once, and copied into each row.
        let mut pieces = vec![(String::new(), None)];
        let mut fixed =
            vec![Cell::from(if has_default { "" } else { result }), Cell::UInt(*number as u64)];
        for column in table.columns.iter().map(Some).chain([None]) {
            match column.and_then(Column::constant) {
                Some(cell) => fixed.push(cell.clone()),
                None => {
                    let mut text = String::new();
                    fixed.drain(..).for_each(|cell| push_cell(&mut text, delimiter, &cell));
                    pieces.push((text, column));
                }
            }
        }
        for row in 0..table.len() {
            for (fixed, column) in &pieces {
                self.text.push_str(fixed);
                if let Some(column) = column {
                    push_cell(&mut self.text, delimiter, &column.get(row));
                }
            }
            self.text.push_str("\r\n");
            if self.text.len() >= FLUSH_BYTES {
                self.flush_text()?;
            }
        }
        self.flush_text()
    }

    /// Reports a failure that came after some rows.
    pub fn write_error(&mut self, message: &str) -> io::Result<()> {
        self.text.push_str("\r\n");
        for annotation in self.dialect.annotations.clone() {
            let cells = match annotation.as_str() {
                "datatype" => ["string"; 2],
                "group" => ["true"; 2],
                _ => [""; 2],
            };
            self.row(&format!("#{annotation}"), cells);
        }
        self.row("", ["error", "reference"]);
        self.row("", [message, ""]);
        self.flush_text()
    }

    /// Where the text goes.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.out
    }

    /// Writes the closing blank line.
    pub fn finish(mut self) -> io::Result<W> {
        self.out.write_all(b"\r\n").map(|()| self.out)
    }

    fn header(&mut self, result: &str, table: &Table) {
        if self.heading.is_some() {
            self.text.push_str("\r\n");
        }
        for annotation in self.dialect.annotations.clone() {
            let (first, describe): (_, fn(&Column) -> &str) = match annotation.as_str() {
                "datatype" => (["string", "long"], |column| type_name(column.kind())),
                "group" => (["false"; 2], |column| if column.in_key { "true" } else { "false" }),
                _ => ([result, ""], |_| ""),
            };
            self.row(
                &format!("#{annotation}"),
                first.into_iter().chain(table.columns.iter().map(describe)),
            );
        }
        if self.dialect.header {
            self.row(
                "",
                ["result", "table"].into_iter().chain(table.columns.iter().map(Column::name)),
            );
        }
    }

    fn row<'a>(&mut self, first: &str, cells: impl IntoIterator<Item = &'a str>) {
        self.text.push_str(first);
        cells
            .into_iter()
            .for_each(|cell| push_cell(&mut self.text, self.dialect.delimiter, &cell.into()));
        self.text.push_str("\r\n");
    }

    fn flush_text(&mut self) -> io::Result<()> {
        self.out.write_all(self.text.as_bytes()).map(|()| self.text.clear())
    }
}

fn push_cell(text: &mut String, delimiter: char, cell: &Cell) {
    text.push(delimiter);
    let start = text.len();
    // Writing to a string cannot fail.
    _ = write!(text, "{cell}");
    let may_need_quotes = matches!(cell, Cell::String(_)) || delimiter != ',';
    if may_need_quotes
        && (text[start..].contains([delimiter, '"', '\r', '\n']) || text[start..].starts_with(' '))
    {
        let plain = text.split_off(start);
        text.extend(["\"", &plain.replace('"', "\"\""), "\""]);
    }
}

fn type_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Null | Kind::String => "string",
        Kind::Bool => "boolean",
        Kind::Int => "long",
        Kind::UInt => "unsignedLong",
        Kind::Float => "double",
        Kind::Time => "dateTime:RFC3339",
    }
}

/// Reads annotated CSV or, if `raw`, a header and rows of strings.
pub(crate) fn read(text: &str, raw: bool) -> Result<Vec<Table>> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(text.trim().as_bytes());
    let mut tables: Vec<Table> = Vec::new();
    let mut annotations: Vec<csv::StringRecord> = Vec::new();
    let mut header: Option<csv::StringRecord> = None;
    let mut current = None;
    for record in reader.records() {
        let record = record.map_err(|error| invalid!("invalid CSV: {error}"))?;
        if !raw && record[0].starts_with('#') {
            if header.take().is_some() {
                (annotations, current) = (Vec::new(), None);
            }
            annotations.push(record);
            continue;
        }
        let Some(header) = &header else {
            header = Some(record);
            continue;
        };
        let line = record.position().map_or(0, csv::Position::line);
        if record.len() != header.len() {
            bail!(
                "line {line} of the CSV has {} cells, but its header has {}",
                record.len(),
                header.len()
            );
        }
        let note = |name: &str, at: usize| annotations.iter().find(|row| row[0] == *name)?.get(at);
        let text = |at: usize| {
            Some(&record[at]).filter(|it| !it.is_empty()).or(note("#default", at)).unwrap_or("")
        };
        let is_data = |at: &usize| raw || *at > 0 && !matches!(&header[*at], "result" | "table");
        let places = || (0..header.len()).filter(is_data);
        let number =
            header.iter().position(|name| !raw && name == "table").map(|at| text(at).to_owned());
        if current.replace(number.clone()) != Some(number) {
            let mut table = Table::default();
            for at in places() {
                let kind = if raw { Kind::String } else { kind_named(note("#datatype", at))? };
                let mut column = Column::empty(&header[at], kind);
                column.in_key = note("#group", at) == Some("true");
                table.columns.push(column);
            }
            tables.push(table);
        }
        let Some(table) = tables.last_mut() else { continue };
        table.length += 1;
        for (column, at) in table.columns.iter_mut().zip(places()) {
            let cell = parse_cell(text(at), column.kind());
            column.push(cell.ok_or_else(|| {
                invalid!("line {line} of the CSV: {:?} is no {}", text(at), column.kind())
            })?)?;
        }
    }
    Ok(tables)
}

fn kind_named(name: Option<&str>) -> Result<Kind> {
    let Some(name) = name else {
        bail!("missing expected annotation datatype; for plain CSV use mode: \"raw\"")
    };
    if name.starts_with("dateTime") {
        return Ok(Kind::Time);
    }
    let kinds = [Kind::String, Kind::Bool, Kind::Int, Kind::UInt, Kind::Float];
    kinds
        .into_iter()
        .find(|kind| type_name(*kind) == name)
        .ok_or_else(|| invalid!("unsupported data type {name:?}"))
}

fn parse_cell(text: &str, kind: Kind) -> Option<Cell> {
    Some(match kind {
        _ if text.is_empty() => Cell::Null,
        Kind::Null | Kind::String => text.into(),
        Kind::Bool => Cell::Bool(text.to_ascii_lowercase().parse().ok()?),
        Kind::Int => Cell::Int(text.parse().ok()?),
        Kind::UInt => Cell::UInt(text.parse().ok()?),
        Kind::Float => Cell::Float(text.parse().ok()?),
        Kind::Time => Cell::Time(crate::syntax::parse_time(text)?),
    })
}
