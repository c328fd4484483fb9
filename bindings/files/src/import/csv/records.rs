//! Splits CSV into records, and finds what the parser does not tell: the true line of each, which cells
//! were quoted, and the quote that would swallow the rows after it.

use std::collections::VecDeque;
use std::io::{self, Read};

use anyhow::{Result, ensure};
use csv::{ByteRecord, ReaderBuilder};

use crate::import::LONGEST_ITEM_BYTES;
use crate::import::batches::Item;
use crate::spreadsheet::needs_quotes;

#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) cells: ByteRecord,
    pub(super) is_quoted: Vec<bool>,
}

impl Record {
    pub(crate) fn is_blank(&self) -> bool {
        self.extent() == 0
    }

    /// Whether only the cells that need quotes have them.
    pub(super) fn quotes_sparingly(&self) -> bool {
        let mut quoted =
            self.cells.iter().zip(&self.is_quoted).filter(|(_, is_quoted)| **is_quoted);
        quoted.all(|(cell, _)| needs_quotes(&String::from_utf8_lossy(cell)))
    }

    /// Whether it is `header` again. An export quotes a row of data that has the same words.
    pub(super) fn repeats(&self, header: &Self) -> bool {
        self.cells == header.cells
            && (self.is_quoted == header.is_quoted || self.is_quoted.contains(&false))
    }

    /// How many cells it has, less the blank ones at its end.
    pub(super) fn extent(&self) -> usize {
        self.cells.len()
            - self.cells.iter().rev().take_while(|cell| cell.trim_ascii().is_empty()).count()
    }
}

pub(in crate::import) fn read(
    input: impl Read,
    separator: u8,
) -> impl Iterator<Item = Item<Record>> {
    let input = Watched { input: input.take(0), unclaimed: VecDeque::new() };
    let parser = ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(input);
    let mut reader = Reader { parser, lines: Lines { ended: 0, previous: 0 }, first_line: 1 };
    std::iter::from_fn(move || {
        let content = reader.next_record().transpose()?;
        let bytes = content.as_ref().map_or(0, |record| record.cells.as_slice().len());
        Some(Item { position: reader.first_line, bytes, content })
    })
}

struct Reader<R> {
    parser: csv::Reader<Watched<R>>,
    lines: Lines,
    /// Where the latest record starts.
    first_line: u64,
}

impl<R: Read> Reader<R> {
    fn next_record(&mut self) -> Result<Option<Record>> {
        self.first_line = self.lines.ended + 1;
        self.parser.get_mut().input.set_limit(LONGEST_ITEM_BYTES as u64);
        let (start, mut cells) = (self.parser.position().byte(), ByteRecord::new());
        let is_found = self.parser.read_byte_record(&mut cells)?;
        let length = (self.parser.position().byte() - start) as usize;
        let Watched { input, unclaimed } = self.parser.get_mut();
        ensure!(
            input.limit() > 0,
            "the row is longer than the limit of {LONGEST_ITEM_BYTES} bytes"
        );
        let text: Vec<u8> = unclaimed.drain(..length.min(unclaimed.len())).collect();
        let (gap, text) = text.split_at(text.iter().take_while(|byte| is_line_end(byte)).count());
        self.first_line = self.lines.pass(gap) + 1;
        self.lines.pass(text);

        // The parser takes any text, and would read on to the next quote or the end of the file.
        let is_closed = quotes(text).is_multiple_of(2) || !cells.as_slice().iter().any(is_line_end);
        ensure!(is_closed, "a quote is opened and never closed");
        let mut at = 0;
        let is_quoted = |cell: &[u8]| {
            let is_quoted = text.get(at) == Some(&b'"');
            at += cell.len() + 1 + if is_quoted { quotes(cell) + 2 } else { 0 };
            is_quoted
        };
        let is_quoted = cells.iter().map(is_quoted).collect();
        Ok(is_found.then_some(Record { cells, is_quoted }))
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

fn quotes(text: &[u8]) -> usize {
    text.iter().filter(|&&byte| byte == b'"').count()
}

/// Counts lines, whichever of the three endings they have.
struct Lines {
    ended: u64,
    previous: u8,
}

impl Lines {
    fn pass(&mut self, text: &[u8]) -> u64 {
        for &byte in text {
            self.ended += u64::from(byte == b'\r' || byte == b'\n' && self.previous != b'\r');
            self.previous = byte;
        }
        self.ended
    }
}

/// Keeps the bytes that the parser has read, until the record that they belong to has been checked.
struct Watched<R> {
    input: io::Take<R>,
    unclaimed: VecDeque<u8>,
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.unclaimed.extend(&buffer[..length]);
        Ok(length)
    }
}
