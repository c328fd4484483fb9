//! Rows as bytes, for the external sorter that `sort`, `pivot`, `join` and regrouping share.
//!
//! A table's *heading* (its columns and key, with no rows) stays in memory, and only grows at its end. A row on disk
//! is the cells that differ from their column's usual one, each after the place of that column. A cell's bytes sort as
//! the cell does and begin no other's, so cells in a row make a sort key.

use trefoil_common::sort::{Entries, Sorter};

use super::{Cell, Column, GroupKey, Kind, Table};
use crate::Result;
use crate::runtime::{Context, Record, Sink};

/// Rows are handed on in parts of about this size when encoded.
pub(crate) const PART_BYTES: usize = 64 << 10;
const END_OF_ROW: u32 = u32::MAX;
const SIGN: u64 = 1 << 63;
const KINDS: [Kind; 7] =
    [Kind::Null, Kind::Bool, Kind::Int, Kind::UInt, Kind::Float, Kind::String, Kind::Time];

impl Context {
    /// A script may fill several sorters at once, so each takes only a part of its memory.
    pub(crate) fn sorter(&self) -> Sorter {
        Sorter::new(&self.request).run_bytes(self.request.reservation().spare_bytes() / 8)
    }
}

impl Cell {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.kind() as u8);
        let word = self.word();
        let ordered = match self {
            Self::Null => return,
            Self::String(text) => {
                // UTF-8 never has the byte 255, so each byte can be raised above the 0 that ends the string.
                return out.extend(text.bytes().map(|byte| byte + 1).chain([0]));
            }
            Self::Bool(_) | Self::UInt(_) => word,
            Self::Float(_) if word & SIGN != 0 => !word,
            Self::Float(_) | Self::Int(_) | Self::Time(_) => word ^ SIGN,
        };
        out.extend_from_slice(&ordered.to_be_bytes());
    }

    /// Greater cells come first, but after null.
    pub(crate) fn encode_descending(&self, out: &mut Vec<u8>) {
        let start = out.len();
        self.encode(out);
        if !self.is_null() {
            out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let kind = *KINDS.get(usize::from(*bytes.split_off_first()?))?;
        if kind == Kind::Null {
            return Some(Self::Null);
        }
        if kind == Kind::String {
            let text = bytes.split_off(..=bytes.iter().position(|&byte| byte == 0)?)?;
            let text = text.split_last()?.1.iter().map(|byte| byte - 1).collect();
            return Some(Self::String(String::from_utf8(text).ok()?.into()));
        }
        let ordered = u64::from_be_bytes(bytes.split_off(..8)?.try_into().ok()?);
        let word = match kind {
            Kind::Bool | Kind::UInt => ordered,
            Kind::Float if ordered & SIGN == 0 => !ordered,
            _ => ordered ^ SIGN,
        };
        Some(Self::from_word(kind, word))
    }
}

/// Bytes that sort as the key does, and begin no other key's.
pub(crate) fn encode_key(key: &GroupKey) -> Vec<u8> {
    let mut out = Vec::new();
    for (name, cell) in key {
        Cell::String(name.clone()).encode(&mut out);
        cell.encode(&mut out);
    }
    Cell::Null.encode(&mut out);
    out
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

    /// Adds the columns of `part` to this heading, and returns its rows with the heading's columns.
    pub(crate) fn conform(&mut self, part: &Self) -> Result<Self> {
        let mut rows = self.clone();
        rows.append(part)?;
        for (place, column) in rows.columns.iter().enumerate() {
            self.column_for(&column.name, place).adopt(column.kind())?;
        }
        Ok(rows)
    }

    /// Encodes a row of `part`, which has the columns of this heading.
    pub(crate) fn encode_row(&self, part: &Self, row: usize, out: &mut Vec<u8>) {
        for (place, (heading, column)) in self.columns.iter().zip(&part.columns).enumerate() {
            if heading.in_key {
                continue;
            }
            let cell = column.get(row);
            if heading.constant() != Some(&cell) {
                put_cell(place, &cell, out);
            }
        }
        end_row(out);
    }

    /// Adds to `part` the rows in `bytes`, which were encoded under this heading or an earlier state of it.
    pub(crate) fn decode_rows(&self, mut bytes: &[u8], part: &mut Self) -> Result<()> {
        while !bytes.is_empty() {
            let cells = self.decode_cells(&mut bytes).ok_or_else(damaged)?;
            part.columns.iter_mut().zip(cells).try_for_each(|(column, cell)| column.push(cell))?;
            part.length += 1;
        }
        Ok(())
    }

    pub(crate) fn decode_record(&self, mut row: &[u8]) -> Result<Record> {
        let cells = self.decode_cells(&mut row).ok_or_else(damaged)?;
        Ok(Record::of_cells(self.columns.iter().map(|column| column.name.clone()).zip(cells)))
    }

    fn decode_cells(&self, bytes: &mut &[u8]) -> Option<Vec<Cell>> {
        let usual = |column: &Column| column.constant().cloned().unwrap_or(Cell::Null);
        let mut cells: Vec<Cell> = self.columns.iter().map(usual).collect();
        loop {
            match u32::from_be_bytes(bytes.split_off(..size_of::<u32>())?.try_into().ok()?) {
                END_OF_ROW => return Some(cells),
                place => *cells.get_mut(place as usize)? = Cell::decode(bytes)?,
            }
        }
    }
}

/// A finished sort whose values are rows.
pub(crate) struct SortedRows<'a> {
    context: &'a Context,
    entries: std::iter::Peekable<Entries>,
}

impl<'a> SortedRows<'a> {
    pub(crate) fn new(context: &'a Context, sorter: Sorter) -> Result<Self> {
        Ok(Self { context, entries: sorter.finish()?.entries()?.peekable() })
    }

    /// The key of the next entry.
    pub(crate) fn key(&mut self) -> Result<Option<&[u8]>> {
        match self.entries.peek() {
            Some(Ok((key, _))) => Ok(Some(key)),
            Some(Err(error)) => Err(error.clone().into()),
            None => Ok(None),
        }
    }

    /// The next value, if its key begins with `prefix`.
    pub(crate) fn next_under(&mut self, prefix: &[u8]) -> Result<Option<Vec<u8>>> {
        self.context.tick()?;
        let is_wanted = |entry: &Result<(Vec<u8>, _), _>| {
            entry.as_ref().map_or(true, |(key, _)| key.starts_with(prefix))
        };
        Ok(self.entries.next_if(is_wanted).transpose()?.map(|(_, value)| value))
    }

    /// Hands over the rows under `prefix` as the parts of one table, or else its bare heading.
    pub(crate) fn drain(&mut self, prefix: &[u8], heading: &Table, sink: &mut Sink) -> Result<()> {
        let (mut part, mut bytes) = (heading.clone(), 0);
        while let Some(rows) = self.next_under(prefix)? {
            if bytes >= PART_BYTES {
                sink(std::mem::replace(&mut part, heading.clone()))?;
                bytes = 0;
            }
            let before = part.length;
            heading.decode_rows(&rows, &mut part)?;
            // A sparse row is short here, but has a cell in every column.
            bytes += rows.len() + (part.length - before) * heading.columns.len() * size_of::<u64>();
        }
        sink(part)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_cell() -> impl Strategy<Value = Cell> {
        prop_oneof![
            Just(Cell::Null),
            any::<bool>().prop_map(Cell::Bool),
            any::<i64>().prop_map(Cell::Int),
            any::<i64>().prop_map(Cell::Time),
            any::<u64>().prop_map(Cell::UInt),
            any::<u64>().prop_map(|bits| Cell::Float(f64::from_bits(bits))),
            "[\\x00a\u{10ffff}]{0,3}".prop_map(|text| Cell::from(&*text)),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn cells_come_back_and_their_bytes_sort_as_they_do(
            left in [any_cell(), any_cell()],
            right in [any_cell(), any_cell()],
        ) {
            let bytes = |cells: &[Cell; 2]| {
                let mut out = Vec::new();
                cells.iter().for_each(|cell| cell.encode(&mut out));
                out
            };
            prop_assert_eq!(bytes(&left).cmp(&bytes(&right)), left.cmp(&right));
            let mut rest = &bytes(&left)[..];
            prop_assert_eq!([(); 2].map(|()| Cell::decode(&mut rest).unwrap()), left.clone());
        }
    }
}
