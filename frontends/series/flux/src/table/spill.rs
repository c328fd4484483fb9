//! Rows as bytes, for the external sorter that `sort`, `pivot`, `join` and regrouping share.
//!
//! A table's *heading* (its columns and key, with no rows) stays in memory, and only grows at its end. A row
//! is the cells that differ from their column's usual one, each after the place of that column.

use foldhash::HashMap;
use trefoil_common::sort::{Cursor, Sorter};

use super::{Cell, Column, Kind, Table};
use crate::Result;
use crate::runtime::{Context, Record, Sink};

/// Rows are handed on in parts of about this size when encoded.
pub(crate) const PART_BYTES: usize = 64 << 10;
const END_OF_ROW: u32 = u32::MAX;
/// A part shares up to this many strings among its rows, if they are as short as tags are.
const SHARED_TEXTS: usize = 256;
const SHARED_TEXT_BYTES: usize = 64;

impl Context {
    /// A script may fill several sorters at once, so each takes only a part of its memory.
    pub(crate) fn sorter(&self) -> Sorter {
        Sorter::new(&self.request).run_bytes(self.request.reservation().spare_bytes() / 4)
    }
}

/// Adds a cell to a row. Of two for one place, the later counts.
pub(crate) fn put_cell(place: usize, cell: &Cell, row: &mut Vec<u8>) {
    row.extend_from_slice(&(place as u32).to_be_bytes());
    cell.encode(row);
}

pub(crate) fn end_row(row: &mut Vec<u8>) {
    row.extend_from_slice(&END_OF_ROW.to_be_bytes());
}

/// Takes a number that was written with `to_be_bytes`.
pub(crate) fn take_number(bytes: &mut &[u8]) -> Result<usize> {
    let number = bytes.split_off(..size_of::<usize>()).and_then(|it| it.try_into().ok());
    number.map(usize::from_be_bytes).ok_or_else(damaged)
}

fn damaged() -> crate::Error {
    trefoil_engine::Error::damaged("a temporary file does not hold what was written to it").into()
}

impl Table {
    pub(crate) fn heading(&self) -> Self {
        let empty = |column: &Column| match column.in_key {
            true => column.resized(0),
            false => Column::empty(column.name.clone(), column.kind()),
        };
        Self { columns: self.columns.iter().map(empty).collect(), length: 0 }
    }

    /// A heading in which a column that is constant so far has that cell as its usual one. Otherwise null is.
    pub(crate) fn heading_with_usual_cells(&self) -> Self {
        let mut heading = self.heading();
        for (empty, column) in heading.columns.iter_mut().zip(&self.columns) {
            if column.constant().is_some() {
                *empty = column.take(&[]);
            }
        }
        heading
    }

    /// Adds the columns of `part` to this heading, and prepares to encode its rows.
    pub(crate) fn encoder<'a>(&mut self, part: &'a Self) -> Result<RowEncoder<'a>> {
        let mut sources = vec![None; self.columns.len() + part.columns.len()];
        for (hint, column) in part.columns.iter().enumerate() {
            let place = self.place_for(&column.name, hint);
            self.columns[place].adopt(column.kind())?;
            sources[place] = Some(column);
        }
        let mut varying = Vec::new();
        for (place, (heading, source)) in self.columns.iter().zip(sources).enumerate() {
            let constant = source.map_or(Some(&Cell::Null), Column::constant);
            if !heading.in_key && constant != Some(heading.usual()) {
                varying.push((place, source, heading.usual().clone()));
            }
        }
        Ok(RowEncoder { varying })
    }

    /// A row that an [encoder](Table::encoder) of this heading made.
    pub(crate) fn decode_record(&self, mut row: &[u8]) -> Result<Record> {
        let mut cells = Vec::new();
        while let Some(place) = take_place(&mut row)? {
            cells.push((place, Cell::decode(&mut row).ok_or_else(damaged)?));
        }
        let mut cells = cells.into_iter().peekable();
        Ok(Record::of_cells(self.columns.iter().enumerate().map(|(place, column)| {
            let own = cells.next_if(|(at, _)| *at == place);
            (column.name.clone(), own.map_or_else(|| column.usual().clone(), |(_, cell)| cell))
        })))
    }
}

impl Column {
    fn usual(&self) -> &Cell {
        self.constant().unwrap_or(&Cell::Null)
    }
}

/// The place of a row's next cell, or `None` at its end.
fn take_place(bytes: &mut &[u8]) -> Result<Option<usize>> {
    let (place, rest) = bytes.split_first_chunk().ok_or_else(damaged)?;
    *bytes = rest;
    let place = u32::from_be_bytes(*place);
    Ok((place != END_OF_ROW).then_some(place as usize))
}

/// Encodes the rows of one part.
pub(crate) struct RowEncoder<'a> {
    /// The place, the part's column and the usual cell, wherever those two may differ.
    varying: Vec<(usize, Option<&'a Column>, Cell)>,
}

impl RowEncoder<'_> {
    pub(crate) fn encode(&self, row: usize, out: &mut Vec<u8>) {
        for (place, column, usual) in &self.varying {
            let cell = column.map_or(Cell::Null, |column| column.get(row));
            if cell != *usual {
                put_cell(*place, &cell, out);
            }
        }
        end_row(out);
    }
}

/// Makes a part of rows that were encoded under one heading, or an earlier state of it.
/// A column gets its usual cells only when another cell follows, so one that never varies costs nothing per row.
pub(crate) struct RowDecoder<'a> {
    heading: &'a Table,
    part: Table,
    /// The cells of the current row.
    cells: Vec<(usize, Cell)>,
    /// Strings by their encoding.
    texts: HashMap<Vec<u8>, Cell>,
    encoded_bytes: usize,
}

impl<'a> RowDecoder<'a> {
    pub(crate) fn new(heading: &'a Table) -> Self {
        let part = heading.clone();
        Self { heading, part, cells: Vec::new(), texts: HashMap::default(), encoded_bytes: 0 }
    }

    /// Whether the part is large enough to hand on. A sparse row is short when encoded, but has a cell in every column.
    pub(crate) fn is_full(&self) -> bool {
        self.encoded_bytes + self.part.length * self.part.columns.len() * size_of::<u64>()
            >= PART_BYTES
    }

    /// Adds the row at the start of `bytes`.
    pub(crate) fn take_row(&mut self, bytes: &mut &[u8]) -> Result<()> {
        let before = bytes.len();
        while let Some(place) = take_place(bytes)? {
            let cell = self.take_cell(bytes).ok_or_else(damaged)?;
            self.cells.push((place, cell));
        }
        let row = self.part.length;
        while let Some((place, cell)) = self.cells.pop() {
            let column = self.part.columns.get_mut(place).ok_or_else(damaged)?;
            if column.len() <= row {
                column.pad_with(self.heading.columns[place].usual(), row);
                column.push(cell)?;
            }
        }
        self.part.length += 1;
        self.encoded_bytes += before - bytes.len();
        Ok(())
    }

    fn take_cell(&mut self, bytes: &mut &[u8]) -> Option<Cell> {
        if bytes.first() != Some(&(Kind::String as u8)) {
            return Cell::decode(bytes);
        }
        let Some(end) = bytes.iter().take(SHARED_TEXT_BYTES).position(|&byte| byte == 0) else {
            return Cell::decode(bytes);
        };
        let encoded = bytes.split_off(..=end)?;
        if let Some(known) = self.texts.get(encoded) {
            return Some(known.clone());
        }
        let cell = Cell::decode(&mut { encoded })?;
        if self.texts.len() < SHARED_TEXTS {
            self.texts.insert(encoded.to_vec(), cell.clone());
        }
        Some(cell)
    }

    /// The rows so far. It starts again with none.
    pub(crate) fn take_part(&mut self) -> Table {
        let mut part = std::mem::replace(&mut self.part, self.heading.clone());
        for (column, heading) in part.columns.iter_mut().zip(&self.heading.columns) {
            column.pad_with(heading.usual(), part.length);
        }
        self.encoded_bytes = 0;
        part
    }
}

/// A finished sort whose values are rows.
pub(crate) struct SortedRows<'a> {
    context: &'a Context,
    cursor: Cursor,
}

impl<'a> SortedRows<'a> {
    pub(crate) fn new(context: &'a Context, sorter: Sorter) -> Result<Self> {
        Ok(Self { context, cursor: sorter.drain()? })
    }

    /// The key of the next entry.
    pub(crate) fn key(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.cursor.key()?)
    }

    /// The next value, if its key begins with `prefix`.
    pub(crate) fn next_under(&mut self, prefix: &[u8]) -> Result<Option<&[u8]>> {
        self.context.tick()?;
        Ok(self.cursor.next_under(prefix)?)
    }

    /// Hands over the rows under `prefix` as the parts of one table, or else its bare heading.
    pub(crate) fn drain(&mut self, prefix: &[u8], heading: &Table, sink: &mut Sink) -> Result<()> {
        let mut decoder = RowDecoder::new(heading);
        while let Some(mut rows) = self.next_under(prefix)? {
            while !rows.is_empty() {
                if decoder.is_full() {
                    sink(decoder.take_part())?;
                }
                decoder.take_row(&mut rows)?;
            }
        }
        sink(decoder.take_part())
    }
}
