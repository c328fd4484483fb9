//! Reads plain CSV as people and spreadsheets save it, for any model.
//!
//! ```text
//! records --header--> named columns --survey, a first reading--> types and spellings --> rows of plain text
//! ```
//!
//! Only the whole of a column shows whether `12` is a number or a code, and whether `03/04/2024` is in
//! March. So the file is read twice, and what the first reading finds wrong is refused with nothing stored.

mod edges;
pub(super) mod guards;
mod header;
pub(super) mod records;
pub(super) mod spelling;
mod survey;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use self::edges::Edges;
use self::guards::Guards;
use self::header::Header;
pub(super) use self::header::{Known, plain_name};
use self::records::Record;
use self::spelling::{DateOrder, DecimalMark, Spelling};
use self::survey::Evidence;
use super::Job;
use super::batches::{Item, Stop};
use super::input::{Repeatable, Stream, utf8};
use crate::Console;
use crate::place::{flag_value, is_json_in_quotes};
use crate::text::excerpt;

#[derive(Default, PartialEq, clap::Args)]
pub(super) struct CsvOptions {
    /// What lies between cells, such as ';' or tab, if the file does not show it
    #[arg(long, value_name = "CHAR", value_parser = separator_named)]
    separator: Option<u8>,

    /// The line that names the columns, if the file does not show it
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    header_line: Option<u64>,

    /// A line that is no data, such as units, a total or a footnote. May be repeated
    #[arg(long = "skip-line", value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    skipped_lines: Vec<u64>,

    /// A line that is data, though it looks like units or a total. May be repeated
    #[arg(long = "keep-line", value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    kept_lines: Vec<u64>,

    /// A column's type: text, boolean, integer, float, date or timestamp. May be repeated
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = typed_column)]
    types: Vec<(String, Kind)>,

    /// What stands for no value, such as NA. May be repeated
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,

    /// How dates such as 03/04/2024 are read, if their column does not show it
    #[arg(long, value_enum, value_name = "ORDER")]
    date_order: Option<DateOrder>,

    /// What is added to a year of two digits, such as 2000
    #[arg(long, value_name = "YEAR", value_parser = clap::value_parser!(i16).range(0..=9900))]
    century: Option<i16>,

    /// How numbers such as 1,234 are read, if their column does not show it
    #[arg(long, value_enum, value_name = "MARK")]
    decimal_mark: Option<DecimalMark>,

    /// Leave out the columns that have no name, or that the table lacks
    #[arg(long)]
    skip_unknown_columns: bool,
}

fn separator_named(name: &str) -> Result<u8> {
    match name.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => bail!("give one ASCII character, or tab"),
    }
}

fn typed_column(text: &str) -> Result<(String, Kind)> {
    let (name, kind) = text.rsplit_once('=').context("write it like zip=text")?;
    let kind = Kind::from_str(kind, true).ok();
    Ok((
        name.to_owned(),
        kind.context("the types are text, boolean, integer, float, date and timestamp")?,
    ))
}

/// What a column holds.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Kind {
    Text,
    Boolean,
    Integer,
    Float,
    Date,
    Timestamp,
    /// Any value of a document, as a raw export spells it.
    #[value(skip)]
    Json,
}

impl Kind {
    /// Says that `text` is not of this kind.
    pub(super) fn refusal(self, text: &str) -> String {
        match self {
            Self::Json => format!(
                "'{}' is neither quoted nor JSON; was the file exported with --raw?",
                excerpt(text)
            ),
            _ => format!("'{}' is not a valid {}", excerpt(text), flag_value(&self)),
        }
    }
}

pub(super) struct Column {
    pub(super) name: String,
    /// The survey fills it in, unless the target or a flag has.
    pub(super) kind: Option<Kind>,
    spelling: Spelling,
}

impl Column {
    pub(super) fn kind(&self) -> Kind {
        self.kind.unwrap_or(Kind::Text)
    }
}

/// A value for each column, spelt plainly, or `None` for none. A blank in quotes is kept in a column of any kind.
pub(super) type Row = Vec<Option<String>>;

struct Cell {
    text: String,
    /// It had an apostrophe before it, or is in quotes in a file where that makes it text.
    is_marked_text: bool,
}

pub(super) struct Sheet<'a> {
    options: &'a CsvOptions,
    console: &'a dyn Console,
    is_raw: bool,
    source: Repeatable<'a>,
    guards: Guards,
    header: Header,
    pub(super) columns: Vec<Column>,
}

impl<'a> Sheet<'a> {
    /// Reads as far as the header.
    pub(super) fn open(job: &'a Job, text: Stream, known: &Known) -> Result<Self> {
        let (options, is_raw) = (&job.options.csv, job.options.raw);
        let console = &*job.input.console;
        let source = job.input.repeatable(text)?;
        let guards = Guards::new(&job.input.console, is_raw);
        let (header, columns) =
            Header::find(source.text()?, known, options, is_raw, &guards, console)?;
        let mut sheet = Self { options, console, is_raw, source, guards, header, columns };
        for (name, kind) in &options.types {
            let at = sheet.position(name)?;
            ensure!(
                sheet.columns[at].kind.is_none(),
                "{name} has a type already, which --type cannot change"
            );
            sheet.columns[at].kind = Some(*kind);
        }
        Ok(sheet)
    }

    pub(super) fn names(&self) -> String {
        self.columns.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Finds the column that a flag names.
    pub(super) fn position(&self, name: &str) -> Result<usize> {
        let exact = self.columns.iter().position(|it| it.name == name);
        let loose = || self.columns.iter().position(|it| plain_name(&it.name) == plain_name(name));
        exact
            .or_else(loose)
            .with_context(|| format!("no column is called {name}; there are: {}", self.names()))
    }

    /// Reads every row, to settle each column's kind and spelling.
    pub(super) fn survey(&mut self) -> Result<()> {
        let mut evidence: Vec<_> = self.columns.iter().map(|it| Evidence::new(it.kind)).collect();
        let mut edges = Edges::default();
        for Item { position, content, .. } in self.cells()? {
            let cells = content.map_err(|cause| Stop { position, cause, stored: 0 })?;
            for (evidence, cell) in evidence.iter_mut().zip(&cells) {
                cell.iter().for_each(|cell| evidence.add(cell, position));
            }
            edges.add(position, cells);
        }
        if !self.is_raw {
            edges.check(&evidence, self.options)?;
        }
        survey::conclude(
            &evidence,
            &mut self.columns,
            self.options,
            self.header.separator,
            self.console,
        )
    }

    pub(super) fn rows(&self) -> Result<impl Iterator<Item = Item<Row>>> {
        let plain = |(cell, column): (Option<Cell>, &Column)| {
            cell.map(|cell| self.plain(cell, column).with_context(|| column.name.clone()))
                .transpose()
        };
        let row = move |cells: Vec<_>| cells.into_iter().zip(&self.columns).map(plain).collect();
        Ok(self.cells()?.map(move |item| item.and_then(row)))
    }

    fn plain(&self, Cell { text, is_marked_text }: Cell, column: &Column) -> Result<String> {
        Ok(match column.kind() {
            Kind::Json if is_marked_text && !is_json_in_quotes(&text) => {
                serde_json::Value::from(text).to_string()
            }
            _ if self.is_raw || text.trim().is_empty() => text,
            kind => column.spelling.plain(kind, text.trim())?.unwrap_or(text),
        })
    }

    fn cells(&self) -> Result<impl Iterator<Item = Item<Vec<Option<Cell>>>>> {
        let records = records::read(self.source.text()?, self.header.separator);
        let is_wanted =
            |line: u64| line > self.header.line && !self.options.skipped_lines.contains(&line);
        let below = records.filter(move |item| is_wanted(item.position) || item.content.is_err());
        Ok(below.filter_map(|item| item.and_then(|record| self.cells_of(&record)).found()))
    }

    /// Nothing for an empty row, or for the header again, as joined files have it.
    fn cells_of(&self, record: &Record) -> Result<Option<Vec<Option<Cell>>>> {
        // Where cells are quoted only when they need it, `""` is an empty string. Other writers mean no value.
        let quotes_matter = record.cells.len() > 1
            && record.is_quoted.contains(&true)
            && self.header.record.quotes_sparingly()
            && record.quotes_sparingly();
        let is_empty_row = record.is_blank() && !quotes_matter;
        if !self.is_raw && (is_empty_row || record.repeats(&self.header.record)) {
            return Ok(None);
        }
        let mut cells = Vec::with_capacity(self.columns.len());
        for (at, column) in self.header.places_in(record)?.zip(&self.columns) {
            let text = utf8(&record.cells[at]).with_context(|| column.name.clone())?;
            let text = if self.header.is_padded { text.trim_start() } else { text };
            let unguarded = self.guards.remove(text);
            let is_marked_text = unguarded.is_some() || self.is_raw && record.is_quoted[at];
            let content = if column.kind == Some(Kind::Text) { text } else { text.trim() };
            let is_null = content.is_empty() && !(record.is_quoted[at] && quotes_matter)
                || self.options.nulls.iter().any(|null| null == text.trim());
            let text = unguarded.unwrap_or(text);
            cells.push(
                (is_marked_text || !is_null)
                    .then(|| Cell { text: text.to_owned(), is_marked_text }),
            );
        }
        Ok(Some(cells))
    }
}
