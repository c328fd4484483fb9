//! Tables: what flows through a pipeline.

mod cell;
mod column;
mod encoding;
mod groups;
mod leading;
mod spill;

pub use cell::{Cell, Kind};
pub use column::Column;
pub(crate) use encoding::encode_key;
pub(crate) use groups::Groups;
#[cfg(test)]
pub(crate) use groups::SPILLS;
pub(crate) use leading::Leading;
pub(crate) use spill::{PART_BYTES, RowDecoder, SortedRows, end_row, put_cell, take_number};

use crate::Result;
use crate::error::{bail, invalid};
use crate::runtime::{Name, Record};

/// The names and values of a table's key columns, sorted by name.
pub(crate) type GroupKey = Vec<(Name, Cell)>;

/// Rows that share a group key, stored by column.
#[derive(Debug, Clone, Default)]
pub struct Table {
    pub(crate) columns: Vec<Column>,
    pub(crate) length: usize,
}

impl Table {
    /// The columns, in order.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The column called `name`.
    pub fn find(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| *column.name == *name)
    }

    /// A table of `columns`, which must be equally long.
    pub(crate) fn new(columns: Vec<Column>) -> Self {
        Self { length: columns.first().map_or(0, Column::len), columns }
    }

    pub(crate) fn column(&self, name: &str) -> Result<&Column> {
        self.find(name).ok_or_else(|| invalid!("column {name:?} does not exist"))
    }

    /// The times in the column `name`, none of which may be null.
    pub(crate) fn times(&self, name: &str) -> Result<Vec<i64>> {
        let times: Option<_> = self.column(name)?.cells().map(|cell| cell.time()).collect();
        times.ok_or_else(|| invalid!("column {name:?} must hold a time in every row"))
    }

    pub(crate) fn key_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.in_key)
    }

    pub(crate) fn key(&self) -> GroupKey {
        let mut key: GroupKey = self.key_columns().map(|it| (it.name.clone(), it.get(0))).collect();
        key.sort_unstable();
        key
    }

    /// The value of `name` in the group key.
    pub(crate) fn key_cell(&self, name: &str) -> Option<Cell> {
        self.find(name).filter(|column| column.in_key).map(|column| column.get(0))
    }

    /// Just the key columns, with `length` rows.
    pub(crate) fn keys_only(&self, length: usize) -> Self {
        Self { columns: self.key_columns().map(|column| column.resized(length)).collect(), length }
    }

    /// The key columns, and `columns` beside them.
    pub(crate) fn keys_with(&self, columns: impl IntoIterator<Item = Column>) -> Result<Self> {
        let mut columns = columns.into_iter().peekable();
        let mut table = self.keys_only(columns.peek().map_or(1, Column::len));
        for column in columns {
            if self.key_cell(&column.name).is_some() {
                bail!("cannot aggregate column {:?}: it is part of the group key", column.name);
            }
            table.set(column);
        }
        Ok(table)
    }

    /// Adds `column`, or puts it in the place of the one with its name.
    pub(crate) fn set(&mut self, column: Column) {
        match self.columns.iter_mut().find(|old| old.name == column.name) {
            Some(old) => *old = column,
            None => self.columns.push(column),
        }
    }

    /// The same, where the group key must stay as it is.
    pub(crate) fn set_outside_key(&mut self, column: Column) -> Result<()> {
        if self.key_cell(&column.name).is_some() {
            bail!("cannot change column {:?}: it is part of the group key", column.name);
        }
        self.set(column);
        Ok(())
    }

    /// The same, keeping the old column's place in the group key.
    pub(crate) fn replace(&mut self, mut column: Column) {
        column.in_key = self.find(&column.name).is_some_and(Column::in_key);
        self.set(column);
    }

    pub(crate) fn take(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let rows: Vec<usize> = rows.into_iter().collect();
        Self { columns: self.columns.iter().map(|it| it.take(&rows)).collect(), length: rows.len() }
    }

    /// Adds the rows of `other`. A column that either lacks is null in its rows.
    pub(crate) fn append(&mut self, other: &Self) -> Result<()> {
        for (hint, column) in other.columns.iter().enumerate() {
            self.column_for(&column.name, hint).append(column)?;
        }
        self.grow(other.length);
        Ok(())
    }

    /// Adds a row. A column that it lacks is null in it.
    pub(crate) fn push(&mut self, record: &Record) -> Result<()> {
        for (hint, (name, value)) in record.iter().enumerate() {
            let cell = value.to_cell().ok_or_else(|| {
                invalid!("column {name:?} cannot hold a value of type {}", value.type_name())
            })?;
            self.column_for(name, hint).push(cell)?;
        }
        self.grow(1);
        Ok(())
    }

    /// The column `name`, which is probably at `hint`, and is added if it is new.
    fn column_for(&mut self, name: &Name, hint: usize) -> &mut Column {
        let place = self.place_for(name, hint);
        &mut self.columns[place]
    }

    fn place_for(&mut self, name: &Name, hint: usize) -> usize {
        let is_wanted = |column: &Column| column.name == *name;
        let place = match self.columns.get(hint).is_some_and(is_wanted) {
            true => hint,
            false => self.columns.iter().position(is_wanted).unwrap_or(self.columns.len()),
        };
        if place == self.columns.len() {
            self.columns.push(Column::nulls(name.clone(), Kind::Null, self.length));
        }
        place
    }

    fn grow(&mut self, rows: usize) {
        self.length += rows;
        self.columns.iter_mut().for_each(|column| column.pad(self.length));
    }

    pub(crate) fn record(&self, row: usize) -> Record {
        Record::of_cells(self.columns.iter().map(|column| (column.name.clone(), column.get(row))))
    }

    /// The part of its size that does not depend on its rows.
    pub(crate) fn heading_bytes(&self) -> usize {
        let bytes = |it: &Column| if it.in_key { it.size_bytes() } else { size_of::<Column>() };
        size_of::<Self>() + self.columns.iter().map(bytes).sum::<usize>()
    }

    pub(crate) fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.columns.iter().map(Column::size_bytes).sum::<usize>()
    }
}
