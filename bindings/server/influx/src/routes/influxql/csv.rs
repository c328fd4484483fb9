//! InfluxQL results as CSV, for a client that sends `Accept: application/csv`.

use std::io::{self, Write};

use serde_json::Value;
use trefoil_session::series::influxql::{Cell, Header, Sink};
use trefoil_session::series::model::Precision;

use super::Encoder;
use super::json::whole_if_possible;

pub(super) struct Csv<W> {
    out: W,
    epoch: Precision,
    /// The first two fields of the current series' rows.
    name_and_tags: [String; 2],
    /// Those of the last header in this statement.
    columns: Vec<String>,
    has_written: bool,
}

impl<W: Write> Csv<W> {
    pub(super) fn new(out: W, epoch: Option<Precision>) -> Self {
        Self {
            out,
            epoch: epoch.unwrap_or_default(),
            name_and_tags: Default::default(),
            columns: Vec::new(),
            has_written: false,
        }
    }

    fn line(&mut self, fields: impl IntoIterator<Item = String>) -> io::Result<()> {
        let quoted = |field: String| {
            if field.contains([',', '"', '\n', '\r']) {
                format!("\"{}\"", field.replace('"', "\"\""))
            } else {
                field
            }
        };
        writeln!(self.out, "{}", fields.into_iter().map(quoted).collect::<Vec<_>>().join(","))
    }

    fn heading(&mut self, names: impl IntoIterator<Item = String>) -> io::Result<()> {
        if std::mem::replace(&mut self.has_written, true) {
            writeln!(self.out)?;
        }
        self.line(names)
    }
}

impl<W: Write> Sink for Csv<W> {
    fn series(&mut self, Header { name, tags, columns }: Header) -> io::Result<()> {
        let escaped = |text: &str| text.replace(',', "\\,").replace('=', "\\=").replace(' ', "\\ ");
        let present = tags.iter().filter(|(_, value)| !value.is_empty());
        let tags: Vec<_> =
            present.map(|(key, value)| format!("{}={}", escaped(key), escaped(value))).collect();
        self.name_and_tags = [name, tags.join(",")];
        if columns != self.columns {
            self.heading(["name", "tags"].map(String::from).into_iter().chain(columns.clone()))?;
            self.columns = columns;
        }
        Ok(())
    }

    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        let epoch = Some(self.epoch);
        let fields = cells.iter().map(|cell| match whole_if_possible(cell.to_json(epoch)) {
            Value::Null => String::new(),
            Value::String(text) => text,
            other => other.to_string(),
        });
        self.line(self.name_and_tags.clone().into_iter().chain(fields))
    }
}

impl<W: Write> Encoder for Csv<W> {
    fn end_statement(&mut self, error: Option<String>) -> io::Result<()> {
        self.columns.clear();
        error.map_or(Ok(()), |error| {
            self.heading(["error".to_owned()]).and_then(|()| self.line([error]))
        })
    }

    fn finish(&mut self) -> io::Result<()> {
        Ok(())
    }
}
