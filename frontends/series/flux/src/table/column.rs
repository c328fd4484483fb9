//! A named column. While all its cells are the same it stores one, so tags cost nothing per row.

use std::sync::Arc;

use trefoil_series::Values;

use super::{Cell, Kind};
use crate::Result;
use crate::error::bail;
use crate::runtime::Name;

#[derive(Debug, Clone)]
enum Cells {
    /// One cell, so many times. A key column keeps its value even with no rows.
    Repeated(Cell, usize),
    /// The bits of each cell. `nulls` is only as long as it has to be.
    Words {
        words: Vec<u64>,
        nulls: Vec<bool>,
    },
    Strings(Vec<Option<Arc<str>>>),
}

/// A column of a [`Table`](super::Table).
#[derive(Debug, Clone)]
pub struct Column {
    pub(crate) name: Name,
    pub(crate) in_key: bool,
    kind: Kind,
    cells: Cells,
    /// The text that was copied in cell by cell, and is probably not shared.
    text_bytes: usize,
}

impl Column {
    /// The column's label.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its values.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Whether it is part of the group key.
    pub fn in_key(&self) -> bool {
        self.in_key
    }

    /// The value in `row`; null past the end.
    pub fn get(&self, row: usize) -> Cell {
        match &self.cells {
            Cells::Repeated(cell, length) if row < *length || self.in_key => cell.clone(),
            Cells::Words { words, nulls } if row < words.len() && nulls.get(row) != Some(&true) => {
                Cell::from_word(self.kind, words[row])
            }
            Cells::Strings(strings) => {
                strings.get(row).cloned().flatten().map_or(Cell::Null, Cell::String)
            }
            _ => Cell::Null,
        }
    }

    pub(crate) fn empty(name: impl Into<Name>, kind: Kind) -> Self {
        Self::nulls(name, kind, 0)
    }

    pub(crate) fn nulls(name: impl Into<Name>, kind: Kind, length: usize) -> Self {
        Self { kind, ..Self::repeated(name, Cell::Null, length) }
    }

    pub(crate) fn repeated(name: impl Into<Name>, cell: Cell, length: usize) -> Self {
        let kind = cell.kind();
        Self {
            name: name.into(),
            in_key: false,
            kind,
            cells: Cells::Repeated(cell, length),
            text_bytes: 0,
        }
    }

    pub(crate) fn key(name: impl Into<Name>, cell: Cell, length: usize) -> Self {
        Self { in_key: true, ..Self::repeated(name, cell, length) }
    }

    pub(crate) fn collect(
        name: impl Into<Name>,
        kind: Kind,
        cells: impl IntoIterator<Item = Cell>,
    ) -> Result<Self> {
        let mut column = Self::empty(name, kind);
        cells.into_iter().try_for_each(|cell| column.push(cell)).map(|()| column)
    }

    pub(crate) fn of_times(name: impl Into<Name>, times: Vec<i64>) -> Self {
        Self { kind: Kind::Time, ..Self::of_values(name, Values::Integer(times)) }
    }

    pub(crate) fn of_values(name: impl Into<Name>, values: Values) -> Self {
        let kind = values.field_type().into();
        let dense = |words| Cells::Words { words, nulls: Vec::new() };
        let mut text_bytes = 0;
        let cells = match values {
            Values::Float(numbers) => dense(numbers.into_iter().map(f64::to_bits).collect()),
            Values::Integer(numbers) => dense(numbers.into_iter().map(|it| it as u64).collect()),
            Values::Unsigned(numbers) => dense(numbers),
            Values::Boolean(flags) => dense(flags.into_iter().map(u64::from).collect()),
            Values::String(strings) => {
                text_bytes = strings.iter().map(|text| text.len()).sum();
                Cells::Strings(strings.into_iter().map(Some).collect())
            }
        };
        Self { name: name.into(), in_key: false, kind, cells, text_bytes }
    }

    pub(crate) fn len(&self) -> usize {
        match &self.cells {
            Cells::Repeated(_, length) => *length,
            Cells::Words { words, .. } => words.len(),
            Cells::Strings(strings) => strings.len(),
        }
    }

    /// The value of every row, if it is known to be the same.
    pub(crate) fn constant(&self) -> Option<&Cell> {
        if let Cells::Repeated(cell, _) = &self.cells { Some(cell) } else { None }
    }

    pub(crate) fn cells(&self) -> impl DoubleEndedIterator<Item = Cell> + ExactSizeIterator + '_ {
        (0..self.len()).map(|row| self.get(row))
    }

    /// Each cell as a float. `function` is named in the error if the column holds no numbers.
    pub(crate) fn numbers(&self, function: &str) -> Result<impl Iterator<Item = Option<f64>> + '_> {
        self.require_numeric(function)?;
        Ok(self.cells().map(|cell| cell.number()))
    }

    pub(crate) fn require_numeric(&self, function: &str) -> Result<()> {
        if !self.kind.is_numeric() && self.kind != Kind::Null {
            bail!("unsupported input type for {function}: column {:?} is {}", self.name, self.kind);
        }
        Ok(())
    }

    /// Takes on `kind` if the column has no type yet; otherwise they must agree.
    pub(crate) fn adopt(&mut self, kind: Kind) -> Result<()> {
        if self.kind == Kind::Null {
            self.kind = kind;
        } else if kind != self.kind && kind != Kind::Null {
            bail!(
                "schema collision: column {:?} is both of type {} and {kind}",
                self.name,
                self.kind
            );
        }
        Ok(())
    }

    pub(crate) fn push(&mut self, cell: Cell) -> Result<()> {
        self.adopt(cell.kind())?;
        self.push_repeated(cell, 1);
        Ok(())
    }

    /// Adds nulls up to `length`.
    pub(crate) fn pad(&mut self, length: usize) {
        self.pad_with(&Cell::Null, length);
    }

    /// `cell` must be null or of the column's type.
    pub(super) fn pad_with(&mut self, cell: &Cell, length: usize) {
        if self.len() < length {
            self.push_repeated(cell.clone(), length - self.len());
        }
    }

    /// `cell` must be null or of the column's type.
    fn push_repeated(&mut self, cell: Cell, count: usize) {
        match &mut self.cells {
            _ if count == 0 => {}
            Cells::Repeated(held, length) if *length == 0 || *held == cell => {
                (*held, *length) = (cell, *length + count);
            }
            Cells::Repeated(..) => {
                let spread = match self.kind {
                    Kind::String => Cells::Strings(Vec::new()),
                    _ => Cells::Words { words: Vec::new(), nulls: Vec::new() },
                };
                if let Cells::Repeated(held, length) = std::mem::replace(&mut self.cells, spread) {
                    self.push_repeated(held, length);
                }
                self.push_repeated(cell, count);
            }
            Cells::Words { words, nulls } => {
                if cell.is_null() {
                    nulls.resize(words.len(), false);
                    nulls.resize(words.len() + count, true);
                }
                words.resize(words.len() + count, cell.word());
            }
            Cells::Strings(strings) => {
                let text = if let Cell::String(text) = cell { Some(text) } else { None };
                self.text_bytes += text.as_ref().map_or(0, |text| text.len());
                strings.resize(strings.len() + count, text);
            }
        }
    }

    pub(crate) fn append(&mut self, other: &Self) -> Result<()> {
        self.adopt(other.kind)?;
        match (&mut self.cells, &other.cells) {
            (_, Cells::Repeated(cell, count)) => self.push_repeated(cell.clone(), *count),
            (Cells::Words { words, .. }, Cells::Words { words: more, nulls })
                if nulls.is_empty() =>
            {
                words.extend_from_slice(more);
            }
            _ => other.cells().for_each(|cell| self.push_repeated(cell, 1)),
        }
        Ok(())
    }

    /// Replaces each cell by one of `kind`.
    pub(crate) fn change(
        &mut self,
        kind: Kind,
        change: impl Fn(Cell) -> Result<Cell>,
    ) -> Result<()> {
        let mut changed = Self { in_key: self.in_key, ..Self::empty(self.name.clone(), kind) };
        match &self.cells {
            Cells::Repeated(cell, length) => {
                changed.cells = Cells::Repeated(change(cell.clone())?, *length)
            }
            _ => self.cells().try_for_each(|cell| changed.push(change(cell)?))?,
        }
        *self = changed;
        Ok(())
    }

    /// The cells at `rows`, in that order.
    pub(crate) fn take(&self, rows: &[usize]) -> Self {
        let mut taken = Self { in_key: self.in_key, ..Self::empty(self.name.clone(), self.kind) };
        match self.constant() {
            Some(cell) => taken.cells = Cells::Repeated(cell.clone(), rows.len()),
            None => rows.iter().for_each(|&row| taken.push_repeated(self.get(row), 1)),
        }
        taken
    }

    /// A key column with another number of rows.
    pub(crate) fn resized(&self, length: usize) -> Self {
        Self { kind: self.kind, ..Self::key(self.name.clone(), self.get(0), length) }
    }

    pub(crate) fn size_bytes(&self) -> usize {
        let cells = match &self.cells {
            Cells::Repeated(Cell::String(text), _) => text.len(),
            Cells::Repeated(..) => 0,
            Cells::Words { words, nulls } => size_of_val(words.as_slice()) + nulls.len(),
            Cells::Strings(strings) => size_of_val(strings.as_slice()),
        };
        size_of::<Self>() + cells + self.text_bytes
    }
}
