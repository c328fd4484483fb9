//! Points on their way in.
//!
//! Real batches repeat a few series and a few lists of fields thousands of times. A batch stores
//! each of those once, so a point costs one small row and a word for each field, and the type
//! check before a write looks at each *shape*, not at each point.

use std::sync::Arc;

use foldhash::HashMap;

use crate::names::Names;
use crate::time::{MAX_TIME, MIN_TIME};
use crate::{Error, FieldType, FieldValue, Point, Precision, Result, SeriesKey};

/// Stands for "the time of the write". No real point can have it.
pub(crate) const NOW: i64 = i64::MIN;
const MAX_FIELD_NAME_BYTES: usize = 65_535;

/// A measurement with a list of typed fields.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub(crate) measurement: String,
    pub(crate) fields: Vec<(String, FieldType)>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Row {
    pub(crate) series: usize,
    pub(crate) shape: usize,
    pub(crate) time: i64,
    pub(crate) first_cell: usize,
    /// The line it was parsed from, or its position among the points pushed; from 1.
    pub(crate) line: usize,
}

/// Points to be written together, in order: of two values for one field and time, the later wins.
#[derive(Debug, Clone, Default)]
pub struct Batch {
    pub(crate) series: Names,
    pub(crate) shapes: Vec<Shape>,
    pub(crate) rows: Vec<Row>,
    /// The bits of each number or boolean; for a string, its place in `strings`.
    pub(crate) cells: Vec<u64>,
    pub(crate) strings: Vec<Arc<str>>,
    /// What the time of the write is rounded down to.
    pub(crate) precision: Precision,
    shape_numbers: HashMap<Shape, usize>,
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there is no point.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The time of the first point that has one.
    pub fn first_time(&self) -> Option<i64> {
        self.rows.iter().map(|row| row.time).find(|&time| time != NOW)
    }

    /// Adds a point, or says why no bucket could store it.
    pub fn push(&mut self, point: &Point) -> Result<()> {
        let invalid = |cause: &str| {
            Error::Invalid(format!("invalid point of measurement {:?}: {cause}", point.measurement))
        };
        if point.fields.is_empty() {
            return Err(invalid("missing fields"));
        }
        if point.time.is_some_and(|time| !(MIN_TIME..=MAX_TIME).contains(&time)) {
            return Err(invalid("time outside range"));
        }
        for (name, value) in &point.fields {
            check_field_name(name).map_err(invalid)?;
            if value.as_f64().is_some_and(|number| !number.is_finite()) {
                return Err(invalid(&format!("field {name:?} is not a finite number")));
            }
        }
        let mut tags: Vec<_> = point.tags.iter().map(|(key, value)| (key, value)).collect();
        let key = SeriesKey::new(&point.measurement, &mut tags).map_err(|cause| invalid(&cause))?;
        let fields = point.fields.iter().map(|(name, value)| (name.clone(), value.field_type()));
        let shape = Shape { measurement: point.measurement.clone(), fields: fields.collect() };
        let row = Row {
            series: self.series.number(key.as_str()),
            shape: self.number_shape(shape),
            time: point.time.unwrap_or(NOW),
            first_cell: self.cells.len(),
            line: self.rows.len() + 1,
        };
        self.rows.push(row);
        for (_, value) in &point.fields {
            let cell = match value {
                FieldValue::Float(number) => number.to_bits(),
                FieldValue::Integer(number) => *number as u64,
                FieldValue::Unsigned(number) => *number,
                FieldValue::Boolean(flag) => u64::from(*flag),
                FieldValue::String(text) => self.string_cell(text.clone()),
            };
            self.cells.push(cell);
        }
        Ok(())
    }

    /// Roughly the memory held.
    pub fn size_bytes(&self) -> usize {
        const PER_NAME: usize = 128;
        let names = self.series.len() + self.shapes.len() + self.strings.len();
        size_of_val(self.rows.as_slice()) + size_of_val(self.cells.as_slice()) + names * PER_NAME
    }

    pub(crate) fn string_cell(&mut self, text: Arc<str>) -> u64 {
        self.strings.push(text);
        self.strings.len() as u64 - 1
    }

    pub(crate) fn number_shape(&mut self, shape: Shape) -> usize {
        *self.shape_numbers.entry(shape).or_insert_with_key(|shape| {
            self.shapes.push(shape.clone());
            self.shapes.len() - 1
        })
    }
}

pub(crate) fn check_field_name(name: &str) -> Result<(), &'static str> {
    match name {
        "" => Err("missing field key"),
        "time" => Err("invalid field name: \"time\" is reserved"),
        _ if name.len() > MAX_FIELD_NAME_BYTES => Err("max key length exceeded"),
        _ => Ok(()),
    }
}
