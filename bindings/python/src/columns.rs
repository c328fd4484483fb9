//! Rows turned into columns in Arrow's memory layout, which pyarrow adopts without reading a cell.
//!
//! A column of one scalar type is a validity bitmap and its data. Any other becomes a list of Python
//! values, whose type pyarrow infers.

use std::collections::HashMap;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use trefoil_common::{Name, Row, Value};
use trefoil_session::wide::Type;

use crate::failure::{Result, invalid};
use crate::values::to_python;

/// Documents whose fields are all different would make a frame that grows with the square of their number.
const MOST_COLUMNS: usize = 10_000;
/// Up to here every integer is a float too.
const EXACT_FLOATS: u64 = 1 << f64::MANTISSA_DIGITS;

#[derive(Clone, Copy, PartialEq)]
enum Scalar {
    Bool,
    Int,
    UInt,
    Float,
    Time,
}

impl Scalar {
    /// The type of `value` and its bits, if it fits a word.
    fn of(value: &Value) -> Option<(Self, u64)> {
        Some(match *value {
            Value::Bool(flag) => (Self::Bool, flag.into()),
            Value::Int(number) => (Self::Int, number.cast_unsigned()),
            Value::UInt(number) => (Self::UInt, number),
            Value::Float(number) => (Self::Float, number.to_bits()),
            Value::Time(time) => (Self::Time, i64::try_from(time).ok()?.cast_unsigned()),
            _ => return None,
        })
    }

    fn value(self, word: u64) -> Value {
        match self {
            Self::Bool => Value::Bool(word != 0),
            Self::Int => Value::Int(word.cast_signed()),
            Self::UInt => Value::UInt(word),
            Self::Float => Value::Float(f64::from_bits(word)),
            Self::Time => Value::Time(word.cast_signed().into()),
        }
    }
}

#[derive(Default)]
enum Cells {
    #[default]
    Nulls,
    Words(Scalar, Vec<u64>),
    /// All the texts, and where each ends.
    Texts(String, Vec<u64>),
    Others(Vec<Value>),
}

/// Its cells may end early, and the rest are then null.
#[derive(Default)]
struct Column {
    is_valid: Vec<bool>,
    cells: Cells,
}

impl Column {
    /// It shortens too, so that of two cells with one name in a row the later stays.
    fn resize(&mut self, length: usize) {
        self.is_valid.resize(length, false);
        match &mut self.cells {
            Cells::Nulls => {}
            Cells::Words(_, words) => words.resize(length, 0),
            Cells::Texts(all, ends) => {
                ends.resize(length, all.len() as u64);
                all.truncate(ends.last().map_or(0, |&end| end as usize));
            }
            Cells::Others(values) => values.resize(length, Value::Null),
        }
    }

    fn set(&mut self, row: usize, value: Value) {
        let scalar = Scalar::of(&value);
        if let Cells::Nulls = self.cells {
            self.cells = match (scalar, &value) {
                (Some((kind, _)), _) => Cells::Words(kind, Vec::new()),
                (None, Value::Text(_)) => Cells::Texts(String::new(), Vec::new()),
                (None, _) => Cells::Others(Vec::new()),
            };
        }
        self.resize(row);
        match (&mut self.cells, scalar, value) {
            (Cells::Words(own, words), Some((kind, word)), _) if *own == kind => words.push(word),
            (Cells::Words(Scalar::Float, words), _, Value::Int(number))
                if number.unsigned_abs() <= EXACT_FLOATS =>
            {
                words.push((number as f64).to_bits());
            }
            (Cells::Texts(all, ends), _, Value::Text(text)) => {
                all.push_str(&text);
                ends.push(all.len() as u64);
            }
            (Cells::Others(values), _, value) => values.push(plain(value)),
            (_, _, value) => {
                let before = (0..row).map(|at| self.get(at));
                self.cells = Cells::Others(before.chain([plain(value)]).collect());
            }
        }
        self.is_valid.push(true);
    }

    /// A cell of a column that is in Arrow's layout.
    fn get(&self, row: usize) -> Value {
        match &self.cells {
            Cells::Words(kind, words) if self.is_valid[row] => kind.value(words[row]),
            Cells::Texts(all, ends) if self.is_valid[row] => {
                let start = row.checked_sub(1).map_or(0, |before| ends[before]);
                Value::Text(all[start as usize..ends[row] as usize].into())
            }
            _ => Value::Null,
        }
    }

    /// The name of its Arrow type and its buffers, or no name and its values.
    fn export<'py>(self, py: Python<'py>) -> PyResult<(&'static str, Bound<'py, PyAny>)> {
        let valid = bitmap(py, self.is_valid.iter().copied());
        let (name, buffers) = match self.cells {
            Cells::Nulls => ("null", Vec::new()),
            Cells::Words(Scalar::Bool, flags) => {
                ("bool", vec![valid, bitmap(py, flags.iter().map(|&word| word != 0))])
            }
            Cells::Words(kind, cells) => {
                let name = match kind {
                    Scalar::UInt => "uint64",
                    Scalar::Float => "double",
                    Scalar::Time => "time",
                    _ => "int64",
                };
                (name, vec![valid, words(py, &cells)?])
            }
            Cells::Texts(all, mut offsets) => {
                offsets.insert(0, 0);
                ("large_string", vec![valid, words(py, &offsets)?, PyBytes::new(py, all.as_ref())])
            }
            Cells::Others(values) => return Ok(("", to_python(py, &Value::List(values))?)),
        };
        Ok((name, buffers.into_bound_py_any(py)?))
    }
}

/// Ids become their usual text, since pandas and Polars have no type for them.
fn plain(value: Value) -> Value {
    match value {
        Value::Uuid(_) | Value::ObjectId(_) => Value::Text(value.to_text()),
        Value::List(items) => Value::List(items.into_iter().map(plain).collect()),
        Value::Record(members) => {
            Value::Record(members.into_iter().map(|(name, it)| (name, plain(it))).collect())
        }
        other => other,
    }
}

fn bitmap(py: Python<'_>, flags: impl ExactSizeIterator<Item = bool>) -> Bound<'_, PyBytes> {
    let mut bytes = vec![0; flags.len().div_ceil(8)];
    flags.enumerate().for_each(|(at, flag)| bytes[at / 8] |= u8::from(flag) << (at % 8));
    PyBytes::new(py, &bytes)
}

fn words<'py>(py: Python<'py>, words: &[u64]) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, size_of_val(words), |bytes| {
        let places = bytes.as_chunks_mut().0.iter_mut();
        places.zip(words).for_each(|(place, word)| *place = word.to_ne_bytes());
        Ok(())
    })
}

/// A column for each name that any row has, in order of appearance.
#[derive(Default)]
pub(crate) struct Columns {
    length: usize,
    columns: Vec<(Name, Column)>,
    places: HashMap<Name, usize>,
}

impl Columns {
    /// Adds a column of CQL. One of a scalar type keeps it even if no row has a value.
    pub(crate) fn declare(&mut self, name: Name, ty: &Type) -> Result<()> {
        use Type::*;
        let words = |kind| Cells::Words(kind, Vec::new());
        let place = self.place(name)?;
        self.columns[place].1.cells = match ty {
            Boolean => words(Scalar::Bool),
            TinyInt | SmallInt | Int | BigInt | Counter | Time => words(Scalar::Int),
            Float | Double => words(Scalar::Float),
            Timestamp | Date => words(Scalar::Time),
            Ascii | Text | Inet | Duration | Uuid | TimeUuid => {
                Cells::Texts(String::new(), Vec::new())
            }
            _ => Cells::Nulls,
        };
        Ok(())
    }

    /// The place of the column called `name`, which is added if it is new.
    fn place(&mut self, name: Name) -> Result<usize> {
        let place = *self.places.entry(name).or_insert_with_key(|name| {
            self.columns.push((name.clone(), Column::default()));
            self.columns.len() - 1
        });
        (place < MOST_COLUMNS).then_some(place).ok_or_else(|| {
            invalid(format!("the rows have over {MOST_COLUMNS} different columns; select some"))
        })
    }

    pub(crate) fn push(&mut self, row: Row) -> Result<()> {
        for (position, (name, value)) in row.into_iter().enumerate() {
            let is_in_place = self.columns.get(position).is_some_and(|column| column.0 == name);
            let place = if is_in_place { position } else { self.place(name)? };
            match value {
                Value::Null => {}
                Value::Uuid(_) | Value::ObjectId(_) => {
                    self.columns[place].1.set(self.length, plain(value));
                }
                _ => self.columns[place].1.set(self.length, value),
            }
        }
        self.length += 1;
        Ok(())
    }
}

impl<'py> IntoPyObject<'py> for Columns {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let export = |(name, mut column): (Name, Column)| {
            column.resize(self.length);
            column.export(py).map(|(kind, data)| (name.to_string(), kind, data))
        };
        let columns = self.columns.into_iter().map(export).collect::<PyResult<Vec<_>>>()?;
        (self.length, columns).into_bound_py_any(py)
    }
}
