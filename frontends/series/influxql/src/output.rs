//! What a statement gives back: series of rows.

use std::io;

use jiff::tz::Offset;
use trefoil_series::time::{format_time, instant};
use trefoil_series::{FieldValue, Precision};

/// Takes results as they are computed.
pub trait Sink {
    /// Begins a series. The rows that follow belong to it.
    fn series(&mut self, header: Header) -> io::Result<()>;

    /// Takes one row, with a cell for each column.
    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()>;
}

/// What the rows of one series have in common.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Header {
    /// Usually the measurement. It is empty for some listings.
    pub name: String,
    /// The `GROUP BY` tags, sorted by key.
    pub tags: Vec<(String, String)>,
    /// The names of the cells in each row.
    pub columns: Vec<String>,
}

/// One value of a row.
#[derive(Debug, Clone, PartialEq)]
pub enum Cell {
    /// No value.
    Null,
    /// Nanoseconds since 1970, and the offset from UTC that `tz()` asks to see it in.
    Time(i64, Offset),
    /// A field, a tag or something computed. Floats are finite.
    Value(FieldValue),
}

impl Cell {
    /// The cell as InfluxDB's JSON has it. A time is text, unless `epoch` asks for a count of that unit.
    pub fn to_json(&self, epoch: Option<Precision>) -> serde_json::Value {
        match (self, epoch) {
            (Self::Null, _) => serde_json::Value::Null,
            (Self::Time(time, _), Some(unit)) => (time / unit.nanoseconds()).into(),
            (Self::Time(time, Offset::UTC), None) => format_time(*time).to_string().into(),
            (Self::Time(time, offset), None) => {
                instant(*time).display_with_offset(*offset).to_string().into()
            }
            (Self::Value(FieldValue::Float(value)), _) => (*value).into(),
            (Self::Value(FieldValue::Integer(value)), _) => (*value).into(),
            (Self::Value(FieldValue::Unsigned(value)), _) => (*value).into(),
            (Self::Value(FieldValue::String(value)), _) => (**value).into(),
            (Self::Value(FieldValue::Boolean(value)), _) => (*value).into(),
        }
    }

    pub(crate) fn of(value: impl Into<FieldValue>) -> Self {
        Self::Value(value.into())
    }

    pub(crate) fn count(count: usize) -> Self {
        Self::of(i64::try_from(count).unwrap_or(i64::MAX))
    }
}

/// A whole series in memory. A `Vec` of them is a [`Sink`].
#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    /// Its name, tags and columns.
    pub header: Header,
    /// Its rows.
    pub rows: Vec<Vec<Cell>>,
}

impl Sink for Vec<Table> {
    fn series(&mut self, header: Header) -> io::Result<()> {
        self.push(Table { header, rows: Vec::new() });
        Ok(())
    }

    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        self.last_mut().ok_or(io::ErrorKind::InvalidInput)?.rows.push(cells);
        Ok(())
    }
}

/// Takes a row as an object, and whether its members differ from those of the row before.
pub type VisitRecord<'a> =
    dyn FnMut(serde_json::Map<String, serde_json::Value>, bool) -> io::Result<()> + 'a;

/// A [`Sink`] that turns each row into an object, with `_measurement` and the tags before the columns.
pub struct Records<'a, 'v> {
    visit: &'a mut VisitRecord<'v>,
    header: Header,
    has_new_members: bool,
}

impl<'a, 'v> Records<'a, 'v> {
    /// Hands each row to `visit`.
    pub fn new(visit: &'a mut VisitRecord<'v>) -> Self {
        Self { visit, header: Header::default(), has_new_members: false }
    }
}

impl Sink for Records<'_, '_> {
    fn series(&mut self, header: Header) -> io::Result<()> {
        self.has_new_members |=
            header.columns != self.header.columns || header.tags.len() != self.header.tags.len();
        self.header = header;
        Ok(())
    }

    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        let Header { tags, columns, .. } = &self.header;
        let measurement =
            self.header.measurement().map(|name| ("_measurement".to_owned(), name.into()));
        let tags = tags.iter().map(|(key, value)| (key.clone(), value.as_str().into()));
        let cells = columns.iter().cloned().zip(cells.iter().map(|cell| cell.to_json(None)));
        (self.visit)(
            measurement.into_iter().chain(tags).chain(cells).collect(),
            std::mem::take(&mut self.has_new_members),
        )
    }
}

impl Header {
    /// The measurement. The listings of databases and of measurements are named after themselves, and have none.
    pub fn measurement(&self) -> Option<&str> {
        (!self.name.is_empty() && self.columns[..] != ["name"]).then_some(&self.name)
    }

    pub(crate) fn new(name: &str, columns: &[&str]) -> Self {
        Self {
            name: name.to_owned(),
            tags: Vec::new(),
            columns: columns.iter().map(|&name| name.to_owned()).collect(),
        }
    }
}

/// Sends a series, unless it has no rows.
pub(crate) fn send(
    sink: &mut dyn Sink,
    header: Header,
    rows: impl IntoIterator<Item = crate::Result<Vec<Cell>>>,
) -> crate::Result<()> {
    let mut header = Some(header);
    for row in rows {
        let row = row?;
        header.take().map_or(Ok(()), |header| sink.series(header))?;
        sink.row(row)?;
    }
    Ok(())
}
