//! Prints results as a table, JSON lines or CSV.

use std::io::{self, BufWriter, Write};

use comfy_table::{Table, presets};
use serde_json::{Map, Value};
use trefoil_files::plain::{flattened, plain_text};
use trefoil_files::spreadsheet;
use trefoil_files::text::visible;
use trefoil_session::answers::Sink;

/// Tables and CSV need their columns before their first row, so this many rows are looked at together.
const PAGE_ROWS: usize = 1000;

/// How results are printed.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[allow(missing_docs, reason = "a comment on a variant is shown in the help")]
pub enum Format {
    Table,
    /// One object a line
    Json,
    Csv,
}

/// Results on their way to the standard output of whoever gave the command.
pub struct Output {
    format: Format,
    stdout: BufWriter<Box<dyn Write>>,
    page: Vec<Map<String, Value>>,
    /// The columns of the table being printed, in order of first appearance.
    columns: Vec<String>,
    /// How many of them the last CSV header named.
    columns_announced: usize,
    has_printed: bool,
    is_empty: bool,
    /// A table that is wider is printed a field to a line.
    width: Option<usize>,
}

impl Output {
    /// It holds rows back until their table ends.
    pub fn new(format: Format) -> Self {
        let stdout = BufWriter::new(crate::console::stdout());
        Self {
            format,
            stdout,
            page: Vec::new(),
            columns: Vec::new(),
            columns_announced: 0,
            has_printed: false,
            is_empty: true,
            width: None,
        }
    }

    pub(crate) fn within_width(self, width: Option<usize>) -> Self {
        Self { width, ..self }
    }

    /// Whether it has been given no result.
    pub(crate) fn is_empty(&self) -> bool {
        self.is_empty
    }

    pub(crate) fn format(&self) -> Format {
        self.format
    }

    /// Prints a document or a row.
    pub fn record(&mut self, record: Map<String, Value>) -> io::Result<()> {
        self.is_empty = false;
        if self.format == Format::Json {
            return writeln!(self.stdout, "{}", Value::Object(record));
        }
        // What CQL's DESCRIBE answers is meant to be read, and run, as it is laid out.
        if let (Format::Table, Some(Value::String(statement))) =
            (self.format, record.get("create_statement"))
            && record.keys().eq(["keyspace_name", "type", "name", "create_statement"])
        {
            return statement.lines().try_for_each(|line| self.line(line));
        }
        self.page.push(record);
        if self.page.len() == PAGE_ROWS { self.print_page() } else { Ok(()) }
    }

    /// Prints a result that is one value, such as a count.
    pub(crate) fn scalar(&mut self, value: &Value) -> io::Result<()> {
        self.is_empty = false;
        self.end_table()?;
        match self.format {
            Format::Json => writeln!(self.stdout, "{value}"),
            Format::Table => writeln!(self.stdout, "{}", terminal_cell(value)),
            Format::Csv => write_csv_line(&[spreadsheet_cell(value)], &mut self.stdout),
        }
    }

    /// Prints prose between tables, at once. A table that follows it needs no gap of its own.
    pub fn lines<'a>(&mut self, mut lines: impl Iterator<Item = &'a str>) -> io::Result<()> {
        self.end_table()?;
        self.has_printed = false;
        writeln!(self.stdout)?;
        lines.try_for_each(|line| self.line(line))?;
        self.stdout.flush()
    }

    /// Prints one line of prose, whatever the format.
    pub(crate) fn line(&mut self, line: &str) -> io::Result<()> {
        self.end_table()?;
        writeln!(self.stdout, "{}", visible(line))
    }

    /// Prints what is held back. Later records start a table of their own.
    pub fn end_table(&mut self) -> io::Result<()> {
        self.print_page()?;
        self.columns.clear();
        self.columns_announced = 0;
        Ok(())
    }

    /// Prints all that remains.
    pub fn finish(mut self) -> io::Result<()> {
        self.end_table()?;
        self.stdout.flush()
    }

    fn print_page(&mut self) -> io::Result<()> {
        let page = std::mem::take(&mut self.page);
        if page.is_empty() {
            return Ok(());
        }
        let mut known: std::collections::HashSet<String> = self.columns.iter().cloned().collect();
        self.columns.extend(
            page.iter().flat_map(Map::keys).filter(|&name| known.insert(name.clone())).cloned(),
        );

        let cell = if self.format == Format::Csv { spreadsheet_cell } else { terminal_cell };
        let header: Vec<_> = self.columns.iter().map(|name| cell(&name.as_str().into())).collect();
        let rows = page.iter().map(|record| {
            self.columns
                .iter()
                .map(|name| record.get(name).map_or_else(String::new, cell))
                .collect::<Vec<_>>()
        });
        let needs_header =
            self.format == Format::Table || self.columns_announced < self.columns.len();
        if needs_header && self.has_printed {
            writeln!(self.stdout)?;
        }
        if self.format == Format::Csv {
            let mut lines = needs_header.then_some(header).into_iter().chain(rows);
            lines.try_for_each(|cells| write_csv_line(&cells, &mut self.stdout))?;
        } else {
            let mut table = Table::new();
            table.load_style(presets::UTF8_FULL_CONDENSED).set_header(header).add_rows(rows);
            let is_wider =
                |width| table.lines().next().is_some_and(|top| top.chars().count() > width);
            if self.width.is_some_and(is_wider) {
                page.iter().try_for_each(|record| print_upright(record, &mut self.stdout))?;
            } else {
                writeln!(self.stdout, "{table}")?;
            }
        }
        self.columns_announced = self.columns.len();
        self.has_printed = true;
        Ok(())
    }
}

impl Sink for Output {
    fn record(&mut self, record: Map<String, Value>) -> io::Result<()> {
        self.record(record)
    }

    fn scalar(&mut self, value: &Value) -> io::Result<()> {
        self.scalar(value)
    }

    fn end_table(&mut self) -> io::Result<()> {
        self.end_table()
    }
}

fn write_csv_line(cells: &[String], out: &mut impl Write) -> io::Result<()> {
    let line = cells.join(",");
    // Readers pass over an empty line.
    writeln!(out, "{}", if line.is_empty() { "\"\"" } else { &line })
}

/// Prints a field to a line, and the fields of embedded documents under their paths.
fn print_upright(record: &Map<String, Value>, out: &mut impl Write) -> io::Result<()> {
    let fields = flattened(record);
    let width = fields.iter().map(|(path, _)| path.chars().count()).max().unwrap_or(0);
    writeln!(out, "{:─<width$}─┐", "")?;
    fields.iter().try_for_each(|(path, value)| {
        writeln!(out, "{:width$} ┆ {}", visible(path), terminal_cell(value))
    })
}

fn terminal_cell(value: &Value) -> String {
    let text = visible(&plain_text(value));
    if value["$oid"].is_string() { format!("ObjectId('{text}')") } else { text }
}

fn spreadsheet_cell(value: &Value) -> String {
    if value.is_null() { String::new() } else { spreadsheet::cell(&plain_text(value)).into_owned() }
}
