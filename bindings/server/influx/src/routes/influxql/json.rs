//! InfluxQL results as JSON, written as the rows come.
//!
//! ```text
//! {"results":[{"statement_id":0,"series":[{"name":"cpu","columns":[...],"values":[[...],...]}]}]}
//! ```
//!
//! A chunked answer is one such document a line, each with part of one series.

use std::io::{self, Write};

use serde::Serializer;
use serde_json::{Map, Value};
use trefoil_session::series::influxql::{Cell, Header, Sink};
use trefoil_session::series::model::Precision;

use super::Encoder;

pub(super) struct Json<W> {
    out: W,
    epoch: Option<Precision>,
    chunk_rows: Option<usize>,
    statement: usize,
    has_open_document: bool,
    /// The series whose object is open, and how many rows that object has.
    open_series: Option<(Header, usize)>,
}

impl<W: Write> Json<W> {
    pub(super) fn new(out: W, epoch: Option<Precision>, chunk_rows: Option<usize>) -> Self {
        Self { out, epoch, chunk_rows, statement: 0, has_open_document: false, open_series: None }
    }

    fn open_result(&mut self) -> io::Result<()> {
        let opening = if std::mem::replace(&mut self.has_open_document, true) {
            ","
        } else {
            r#"{"results":["#
        };
        write!(self.out, r#"{opening}{{"statement_id":{}"#, self.statement)
    }

    fn close_result(&mut self, last_member: &str) -> io::Result<()> {
        write!(self.out, "{last_member}}}")?;
        if self.chunk_rows.is_some() {
            self.has_open_document = false;
            self.out.write_all(b"]}\n")?;
        }
        Ok(())
    }

    fn close_series(&mut self, last_member: &str) -> io::Result<Option<Header>> {
        let Some((header, rows)) = self.open_series.take() else { return Ok(None) };
        write!(self.out, "{}{last_member}}}", if rows > 0 { "]" } else { "" })?;
        Ok(Some(header))
    }

    fn close_chunk(&mut self) -> io::Result<()> {
        self.close_result(r#"],"partial":true"#)
    }

    fn open_series(&mut self, header: Header, is_first: bool) -> io::Result<()> {
        if is_first {
            self.open_result()?;
        }
        self.out.write_all(if is_first { br#","series":[{"# } else { b",{" })?;
        if !header.name.is_empty() {
            write!(self.out, r#""name":{},"#, Value::from(&*header.name))?;
        }
        if !header.tags.is_empty() {
            let tags: Map<_, _> = header
                .tags
                .iter()
                .map(|(key, value)| (key.clone(), value.as_str().into()))
                .collect();
            write!(self.out, r#""tags":{},"#, Value::from(tags))?;
        }
        write!(self.out, r#""columns":{}"#, Value::from(&header.columns[..]))?;
        self.open_series = Some((header, 0));
        Ok(())
    }
}

impl<W: Write> Sink for Json<W> {
    fn series(&mut self, header: Header) -> io::Result<()> {
        let follows_another = self.close_series("")?.is_some();
        if follows_another && self.chunk_rows.is_some() {
            self.close_chunk()?;
        }
        self.open_series(header, !follows_another || self.chunk_rows.is_some())
    }

    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        let is_chunk_full =
            self.open_series.as_ref().is_some_and(|(_, rows)| Some(*rows) == self.chunk_rows);
        if is_chunk_full && let Some(header) = self.close_series(r#","partial":true"#)? {
            self.close_chunk()?;
            self.open_series(header, true)?;
        }
        let (_, rows) = self.open_series.as_mut().ok_or(io::ErrorKind::InvalidInput)?;
        self.out.write_all(if *rows == 0 { br#","values":["# } else { b"," })?;
        *rows += 1;
        let values = cells.iter().map(|cell| whole_if_possible(cell.to_json(self.epoch)));
        Ok(serde_json::Serializer::new(&mut self.out).collect_seq(values)?)
    }
}

impl<W: Write> Encoder for Json<W> {
    fn end_statement(&mut self, error: Option<String>) -> io::Result<()> {
        match self.close_series("")? {
            Some(_) => self.out.write_all(b"]")?,
            None => self.open_result()?,
        }
        self.statement += 1;
        self.close_result(
            &error.map_or_else(String::new, |error| format!(r#","error":{}"#, Value::from(error))),
        )
    }

    fn finish(&mut self) -> io::Result<()> {
        match (self.has_open_document, self.statement) {
            (true, _) => self.out.write_all(b"]}\n"),
            (false, 0) => self.out.write_all(b"{}\n"),
            (false, _) => Ok(()),
        }
    }
}

/// InfluxDB writes the float 2.0 as `2`, and clients that infer types see the difference.
pub(super) fn whole_if_possible(value: Value) -> Value {
    const EXACT_BELOW: f64 = (1_u64 << 53) as f64;
    match value.as_f64() {
        Some(number) if value.is_f64() && number.fract() == 0.0 && number.abs() < EXACT_BELOW => {
            (number as i64).into()
        }
        _ => value,
    }
}
