//! The tables that `pivot()` is making.
//!
//! When they outgrow the query's memory, their lines go to a sorter and they start again empty. One sort then brings
//! the pieces of each line together, and a second puts the lines back in the order in which they first appeared.

use std::collections::BTreeMap;

use foldhash::HashMap;
use trefoil_common::sort::Sorter;
use trefoil_series::Held;

use crate::error::bail;
use crate::runtime::{Context, Name, Sink};
use crate::table::{GroupKey, SortedRows, encode_key, end_row, put_cell, take_number};
use crate::{Cell, Column, Kind, Result, Table};

pub(super) struct Sheets<'a> {
    context: &'a Context,
    by_key: BTreeMap<GroupKey, Sheet>,
    /// Under the keys of their sheet and their line: the line's number, and its cells so far.
    spilled: Option<Sorter>,
    lines: Held,
    headings: Held,
}

/// One output table.
pub(super) struct Sheet {
    /// The columns of the group key and the row key.
    margin: Table,
    lines: HashMap<Vec<Cell>, usize>,
    spilled_lines: usize,
    /// Each new column, empty but for its name and type, and the cells that were set.
    columns: Vec<(Column, Vec<Option<Cell>>)>,
    places: HashMap<String, usize>,
    heading: Held,
}

impl<'a> Sheets<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        let (lines, headings) = (context.reservation(), context.reservation());
        Self { context, by_key: BTreeMap::new(), spilled: None, lines, headings }
    }

    pub(super) fn has(&self, key: &GroupKey) -> bool {
        self.by_key.contains_key(key)
    }

    pub(super) fn get(&mut self, key: &GroupKey, margin: impl Fn() -> Table) -> Result<&mut Sheet> {
        let mut new_bytes = 0;
        let sheet = self.by_key.entry(key.clone()).or_insert_with(|| {
            let margin = margin();
            new_bytes = size_of::<Sheet>() + size_of_val(key.as_slice()) + margin.size_bytes();
            Sheet {
                margin,
                lines: HashMap::default(),
                spilled_lines: 0,
                columns: Vec::new(),
                places: HashMap::default(),
                heading: self.context.reservation(),
            }
        });
        self.headings.grow(new_bytes)?;
        Ok(sheet)
    }

    /// Counts what [`Sheet::set`] has taken, or else spills.
    pub(super) fn count(&mut self, bytes: usize) -> Result<()> {
        // Spilling visits every sheet, so it is not done for a few lines.
        if self.lines.bytes() + bytes < self.headings.bytes() / 8 {
            return Ok(self.lines.grow(bytes)?);
        }
        if self.lines.try_grow(bytes) { Ok(()) } else { self.spill() }
    }

    fn spill(&mut self) -> Result<()> {
        let sorter = self.spilled.get_or_insert_with(|| self.context.sorter());
        for (key, sheet) in self.by_key.iter_mut().filter(|(_, sheet)| !sheet.lines.is_empty()) {
            let prefix = encode_key(key);
            for (cells, line) in std::mem::take(&mut sheet.lines) {
                self.context.tick()?;
                let mut key = prefix.clone();
                cells.iter().for_each(|cell| cell.encode(&mut key));
                let mut value = (sheet.spilled_lines + line).to_be_bytes().to_vec();
                let margin =
                    sheet.margin.columns.iter().map(|it| (!it.in_key).then(|| it.get(line)));
                let set = sheet.columns.iter().map(|(_, cells)| cells.get(line)?.clone());
                for (place, cell) in margin.chain(set).enumerate() {
                    cell.iter().for_each(|cell| put_cell(place, cell, &mut value));
                }
                sorter.push(&key, &value)?;
            }
            sheet.spilled_lines += sheet.margin.len();
            sheet.margin = sheet.margin.heading();
            sheet.columns.iter_mut().for_each(|(_, cells)| *cells = Vec::new());
        }
        self.lines.shrink(usize::MAX);
        Ok(())
    }

    /// Hands over the tables in order of key.
    pub(super) fn finish(mut self, sink: &mut Sink) -> Result<()> {
        // A table has a cell for each line and column, even where none was set.
        let cells = |it: &Sheet| it.margin.len().saturating_mul(it.columns.len());
        let largest = self.by_key.values().map(cells).max().unwrap_or(0);
        if self.spilled.is_some() || !self.lines.try_grow(largest.saturating_mul(size_of::<u64>()))
        {
            self.spill()?;
        }
        let Some(pieces) = self.spilled else {
            return self.by_key.into_values().try_for_each(|sheet| sink(sheet.into_table()?));
        };
        let (mut pieces, mut lines) =
            (SortedRows::new(self.context, pieces)?, self.context.sorter());
        for prefix in self.by_key.keys().map(encode_key) {
            while let Some(key) = pieces.key()?.filter(|it| it.starts_with(&prefix)) {
                let (key, mut first, mut line) = (key.to_vec(), usize::MAX, Vec::new());
                while let Some(mut cells) = pieces.next_under(&key)? {
                    first = first.min(take_number(&mut cells)?);
                    line.extend_from_slice(cells);
                }
                end_row(&mut line);
                lines.push(&[&prefix[..], &first.to_be_bytes()].concat(), &line)?;
            }
        }
        let mut lines = SortedRows::new(self.context, lines)?;
        (self.by_key.into_iter())
            .try_for_each(|(key, sheet)| lines.drain(&encode_key(&key), &sheet.into_table()?, sink))
    }
}

impl Sheet {
    pub(super) fn margin_names(&self) -> Vec<Name> {
        self.margin.columns.iter().map(|column| column.name.clone()).collect()
    }

    /// The place of the column `name`, which is added if it is new.
    pub(super) fn place(&mut self, name: String, kind: Kind) -> Result<usize> {
        if self.margin.find(&name).is_some() {
            bail!(
                "value {name:?} appears in a column key column, but a column named {name:?} already exists"
            );
        }
        let mut new_bytes = 0;
        let place = *self.places.entry(name).or_insert_with_key(|name| {
            new_bytes = 2 * (size_of::<Column>() + name.len());
            self.columns.push((Column::empty(name.as_str(), kind), Vec::new()));
            self.columns.len() - 1
        });
        self.heading.grow(new_bytes)?;
        self.columns[place].0.adopt(kind).map(|()| place)
    }

    /// Sets a cell of the line with the key `line`, and returns the bytes that it took.
    pub(super) fn set(
        &mut self,
        line: Vec<Cell>,
        margin: impl Iterator<Item = Cell>,
        place: usize,
        cell: Cell,
    ) -> Result<usize> {
        let text_bytes = |cell: &Cell| if let Cell::String(text) = cell { text.len() } else { 0 };
        let line_bytes =
            2 * (line.len() + 1) * size_of::<Cell>() + line.iter().map(text_bytes).sum::<usize>();
        let line = *self.lines.entry(line).or_insert(self.margin.length);
        let mut bytes = text_bytes(&cell);
        if line == self.margin.length {
            self.margin.length += 1;
            bytes += line_bytes;
            self.margin.columns.iter_mut().zip(margin).try_for_each(|(to, cell)| to.push(cell))?;
        }
        let cells = &mut self.columns[place].1;
        bytes += (line + 1).saturating_sub(cells.len()) * size_of::<Cell>();
        cells.resize(cells.len().max(line + 1), None);
        cells[line] = Some(cell);
        Ok(bytes)
    }

    fn into_table(self) -> Result<Table> {
        let mut table = self.margin;
        for (mut column, cells) in self.columns {
            cells.into_iter().try_for_each(|cell| column.push(cell.unwrap_or(Cell::Null)))?;
            column.pad(table.length);
            table.columns.push(column);
        }
        Ok(table)
    }
}
