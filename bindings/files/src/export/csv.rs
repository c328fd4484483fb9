//! Writes CSV, either safe to open in a spreadsheet or raw. Raw CSV quotes all text, which tells it from
//! numbers. Both quote an empty string, which tells it from no value.

use std::borrow::Cow;
use std::io::{self, Write};

use crate::console::{Console, note};
use crate::spreadsheet::{guarded, needs_quotes, quoted};
use crate::text::counted;

#[derive(Clone)]
pub(super) enum Cell<'a> {
    Empty,
    Text(Cow<'a, str>),
    /// A number, a date or any other value, spelt out.
    Other(Cow<'a, str>),
}

#[derive(Clone, Copy)]
pub(super) struct Style<'a> {
    pub(super) is_raw: bool,
    /// Who is told of the apostrophes that are added otherwise.
    pub(super) console: &'a dyn Console,
}

pub(super) struct CsvWriter<'c, W> {
    out: W,
    style: Style<'c>,
    formulas: u64,
    /// The latest row of names.
    header: Vec<String>,
}

impl<'c, W: Write> CsvWriter<'c, W> {
    pub(super) fn new(out: W, style: Style<'c>) -> Self {
        Self { out, style, formulas: 0, header: Vec::new() }
    }

    pub(super) fn names<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) -> io::Result<()> {
        let names: Vec<_> = names.into_iter().collect();
        self.header = names.iter().map(|&name| name.to_owned()).collect();
        let cell =
            |name: &'a str| if name.is_empty() { Cell::Empty } else { Cell::Other(name.into()) };
        self.line(names.into_iter().map(cell), false)
    }

    pub(super) fn row<'a>(&mut self, cells: impl IntoIterator<Item = Cell<'a>>) -> io::Result<()> {
        let cells: Vec<_> = cells.into_iter().collect();
        // Without quotes, an import would take it for the header of a second file.
        let repeats_header = cells.len() == self.header.len()
            && cells.iter().zip(&self.header).all(|it| matches!(it, (Cell::Text(a), b) if a == b));
        self.line(cells.into_iter(), self.style.is_raw || repeats_header)
    }

    fn line<'a>(
        &mut self,
        cells: impl Iterator<Item = Cell<'a>>,
        quotes_text: bool,
    ) -> io::Result<()> {
        for (at, cell) in cells.enumerate() {
            self.out.write_all(if at > 0 { b"," } else { b"" })?;
            match cell {
                Cell::Empty => {}
                Cell::Text(text) => self.cell(&text, quotes_text)?,
                Cell::Other(text) => self.cell(&text, false)?,
            }
        }
        self.out.write_all(b"\n")
    }

    fn cell(&mut self, text: &str, wants_quotes: bool) -> io::Result<()> {
        let spelt = if self.style.is_raw { text.into() } else { guarded(text) };
        self.formulas += u64::from(spelt.len() > text.len());
        let spelt =
            if wants_quotes || needs_quotes(&spelt) { quoted(&spelt).into() } else { spelt };
        self.out.write_all(spelt.as_bytes())
    }

    pub(super) fn finish(self) {
        if self.formulas > 0 {
            note!(
                self.style.console,
                "put an apostrophe before {} that a spreadsheet would run; --raw does not",
                counted(self.formulas, "cell")
            );
        }
    }
}
