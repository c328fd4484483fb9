//! Writing line protocol.

use std::io::{self, Write};

use super::{NAME_SPECIALS, STRING_SPECIALS, escape, parse_lines};
use crate::{FieldValue, Precision, SeriesKey};

/// Writes the points of one series.
pub struct LineWriter {
    key: String,
    fields: Vec<String>,
}

fn escaped(text: &str, specials: &[u8]) -> String {
    let mut spelt = String::with_capacity(text.len());
    // Writing to a string cannot fail.
    _ = escape(&mut spelt, text, specials);
    spelt
}

impl LineWriter {
    /// `None` if some name would not be read back as it is: the protocol cannot escape a line break,
    /// or a backslash in every place.
    pub fn new<'a>(key: &SeriesKey, fields: impl Iterator<Item = &'a str>) -> Option<Self> {
        let names: Vec<&str> = fields.collect();
        let fields = names.iter().map(|name| escaped(name, NAME_SPECIALS)).collect();
        let writer = Self { key: key.to_string(), fields };
        let mut trial = Vec::new();
        writer.write(&mut trial, 0, &vec![Some(true.into()); names.len()]).ok()?;
        let batch = parse_lines(&trial, Precision::Nanoseconds).batch;
        let read = batch.shapes.iter().flat_map(|shape| &shape.fields).map(|(name, _)| name);
        (names.is_empty()
            || batch.series.len() == 1 && batch.series.name(0) == key.as_str() && read.eq(names))
        .then_some(writer)
    }

    /// Writes one point, which has a value or none for each field.
    pub fn write(
        &self,
        out: &mut impl Write,
        time: i64,
        values: &[Option<FieldValue>],
    ) -> io::Result<()> {
        out.write_all(self.key.as_bytes())?;
        let present = self
            .fields
            .iter()
            .zip(values)
            .filter_map(|(name, value)| Some((name, value.as_ref()?)));
        for (at, (name, value)) in present.enumerate() {
            write!(out, "{}{name}=", if at == 0 { ' ' } else { ',' })?;
            match value {
                FieldValue::Float(number) => write!(out, "{number:?}"),
                FieldValue::Integer(number) => write!(out, "{number}i"),
                FieldValue::Unsigned(number) => write!(out, "{number}u"),
                FieldValue::Boolean(flag) => write!(out, "{flag}"),
                FieldValue::String(text) => write!(out, "\"{}\"", escaped(text, STRING_SPECIALS)),
            }?;
        }
        writeln!(out, " {time}")
    }
}
