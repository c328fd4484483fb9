//! Buckets, points, Flux and InfluxQL.

use std::time::Duration;

use pyo3::prelude::*;
use trefoil::series::Retention;
use trefoil_common::{Row, Value};
use trefoil_session::overwrites;
use trefoil_session::series::flux;
use trefoil_session::series::model::{
    self, Batch, FieldValue, Point, Predicate, TimeRange, parse_lines,
};

use crate::failure::{Result, invalid};
use crate::overwrites::{self as frames, Found};
use crate::rows::Rows;
use crate::scope::Scope;
use crate::spool::Spool;
use crate::values::{FrameColumn, frame_rows, from_python, record};

#[pyclass(frozen, module = "trefoildb._native")]
pub(crate) struct Series(pub(crate) Scope);

fn retention(kept: Option<Duration>) -> Retention {
    kept.map_or(Retention::Forever, Retention::For)
}

fn write(scope: &trefoil::Scope, bucket: &str, batch: &Batch) -> Result<usize> {
    let session = scope.session();
    session.series().write(&session.bucket(bucket)?, batch)?;
    Ok(batch.len())
}

#[pymethods]
impl Series {
    fn create_bucket(&self, py: Python<'_>, name: &str, kept: Option<Duration>) -> Result<()> {
        self.0.run(py, |scope| Ok(scope.create_bucket(name, retention(kept)).map(drop)?))
    }

    fn bucket_names(&self, py: Python<'_>) -> Result<Vec<String>> {
        self.0.run(py, |scope| Ok(scope.bucket_names()?))
    }

    fn retention(&self, py: Python<'_>, bucket: &str) -> Result<Option<Duration>> {
        let retention = self.0.run(py, |scope| Ok(scope.bucket(bucket).retention()?))?;
        Ok(if let Retention::For(kept) = retention { Some(kept) } else { None })
    }

    fn set_retention(&self, py: Python<'_>, bucket: &str, kept: Option<Duration>) -> Result<()> {
        self.0.run(py, |scope| Ok(scope.bucket(bucket).set_retention(retention(kept))?))
    }

    fn drop_bucket(&self, py: Python<'_>, bucket: &str) -> Result<()> {
        self.0.run(py, |scope| Ok(scope.bucket(bucket).drop()?))
    }

    fn write_lines(&self, py: Python<'_>, bucket: &str, text: &str, unit: &str) -> Result<usize> {
        self.0.run(py, |scope| {
            let parsed = parse_lines(text.as_bytes(), unit.parse()?);
            parsed.errors.into_iter().next().map_or(Ok(()), |it| Err(model::Error::from(it)))?;
            write(scope, bucket, &parsed.batch)
        })
    }

    fn write_points(&self, bucket: &str, points: &Bound<'_, PyAny>) -> Result<usize> {
        let (py, mut batch) = (points.py(), Batch::new());
        for (number, given) in points.try_iter()?.enumerate() {
            py.check_signals()?;
            let pushed = point_of(&given?).and_then(|point| Ok(batch.push(&point)?));
            pushed.map_err(|failure| failure.at(format_args!("point {number}")))?;
        }
        self.0.run(py, |scope| write(scope, bucket, &batch))
    }

    /// The columns of each of `parts` are the time, then `tags` tags, and then `fields`.
    fn first_overwrite(
        &self,
        measurement: &str,
        parts: &Bound<'_, PyAny>,
        tags: usize,
        fields: Vec<String>,
    ) -> Result<Option<Found>> {
        let mut seen = overwrites::Points::new(self.0.request()?, fields);
        let bad = frames::until_bad(
            parts,
            |row| point_of_row(measurement, &row, tags),
            |number, point| point.map_or(Ok(()), |point| seen.add(number, &point)),
        )?;
        frames::found(parts.py().detach(|| seen.first_overwrite()), bad)
    }

    /// The columns are as above. Returns how many points it stored, and how many were too old, with a reason.
    fn write_frame(
        &self,
        py: Python<'_>,
        bucket: &str,
        measurement: &str,
        columns: Vec<FrameColumn<'_>>,
        tags: usize,
        first: usize,
    ) -> Result<(usize, usize, String)> {
        let rows = frame_rows(columns, first)?;
        self.0.run(py, |scope| {
            let mut batch = Batch::new();
            for (row, number) in rows.iter().zip(first..) {
                let pushed = point_of_row(measurement, row, tags)
                    .and_then(|point| Ok(point.map_or(Ok(()), |point| batch.push(&point))?));
                pushed.map_err(|failure| failure.at(format_args!("row {number}")))?;
            }
            let session = scope.session();
            Ok(match session.series().write_retained(&session.bucket(bucket)?, &batch)? {
                Some(old) => (batch.len() - old.dropped, old.dropped, old.to_string()),
                None => (batch.len(), 0, String::new()),
            })
        })
    }

    fn delete(
        &self,
        bucket: &str,
        start: &Bound<'_, PyAny>,
        stop: &Bound<'_, PyAny>,
        measurement: Option<&str>,
        tags: &Bound<'_, PyAny>,
    ) -> Result<()> {
        let bound =
            |given, open| -> Result<i64> { Ok(nanoseconds(&from_python(given)?)?.unwrap_or(open)) };
        let range = TimeRange::new(bound(start, i64::MIN)?, bound(stop, i64::MAX)?);
        let mut predicate = measurement.map_or(Predicate::And(Vec::new()), Predicate::measurement);
        for (key, value) in record("tags", tags)? {
            let value = tag(&key, &value)?;
            // That is what a variable gives which was never set.
            if value.is_empty() {
                return Err(invalid(format!(
                    "tag {key:?} has no value; to delete the series that lack it, use InfluxQL's DELETE"
                )));
            }
            predicate = predicate.and(Predicate::tag(&*key, value));
        }
        self.0.run(tags.py(), |scope| {
            let session = scope.session();
            Ok(session.series().delete(&session.bucket(bucket)?, range, &predicate)?)
        })
    }

    fn flux(&self, script: &str, params: &Bound<'_, PyAny>, limit: Duration) -> Result<Rows> {
        let (py, params) = (params.py(), record("params", params)?);
        self.0.run(py, |scope| {
            let options = flux::Options::default().bind(Value::Record(params));
            let session = scope.session().with_series_timeout(limit);
            let rows = Spool::fill(session.scope().request(), |spool| {
                session.flux_rows(script, &options, &mut |mut rows| {
                    rows.try_for_each(|row| spool.push(row))
                })
            })?;
            Ok(Rows::new(scope, rows, Vec::new()))
        })
    }

    fn influxql(
        &self,
        bucket: &str,
        text: &str,
        params: &Bound<'_, PyAny>,
        limit: Duration,
    ) -> Result<Rows> {
        let (py, params) = (params.py(), record("params", params)?);
        self.0.run(py, |scope| {
            let mut parts = bucket.splitn(2, '/');
            let session = scope.session().with_series_timeout(limit);
            let rows = Spool::fill(session.scope().request(), |spool| {
                let defaults = (parts.next(), parts.next());
                session.influxql_rows(text, params, defaults, &mut |row| spool.push(Ok(row)))
            })?;
            Ok(Rows::new(scope, rows, Vec::new()))
        })
    }
}

/// A mapping of `measurement`, `fields` and perhaps `tags` and `time`.
fn point_of(given: &Bound<'_, PyAny>) -> Result<Point> {
    let (mut measurement, mut tags, mut fields, mut time) = (None, Row::new(), Row::new(), None);
    for (name, value) in record("a point", given)? {
        match (&*name, value) {
            ("measurement", Value::Text(text)) => measurement = Some(text),
            ("tags", Value::Record(members)) => tags = members,
            ("tags", Value::Null) => {}
            ("fields", Value::Record(members)) => fields = members,
            ("time", value) => time = nanoseconds(&value)?,
            ("measurement" | "tags" | "fields", value) => {
                return Err(invalid(format!("{name:?} cannot be {}", value.type_name())));
            }
            _ => Err(invalid(format!("{name:?} is none of measurement, tags, fields and time")))?,
        }
    }
    let measurement = measurement.ok_or_else(|| invalid("it has no measurement"))?;
    Ok(time.into_iter().fold(point(&measurement, &tags, &fields)?, Point::time))
}

/// A row of a frame: the time, then `tags` tags, and then the fields. Nothing if it has no value.
fn point_of_row(measurement: &str, row: &Row, tags: usize) -> Result<Option<Point>> {
    let Some(((_, time), rest)) = row.split_first() else { return Ok(None) };
    let (tags, fields) = rest.split_at(tags.min(rest.len()));
    if fields.iter().all(|(_, value)| is_missing(value)) {
        return Ok(None);
    }
    let time = nanoseconds(time)?.ok_or_else(|| invalid("it has no time"))?;
    Ok(Some(point(measurement, tags, fields)?.time(time)))
}

type Cell = (trefoil_common::Name, Value);

fn point(measurement: &str, tags: &[Cell], fields: &[Cell]) -> Result<Point> {
    let mut point = Point::new(measurement);
    for (key, value) in tags {
        point = point.tag(&**key, tag(key, value)?);
    }
    for (key, value) in fields.iter().filter(|(_, value)| !is_missing(value)) {
        point = point.field(&**key, field(key, value)?);
    }
    Ok(point)
}

/// Frames mark a gap with NaN, which no field can hold.
fn is_missing(value: &Value) -> bool {
    matches!(value, Value::Null) || matches!(value, Value::Float(number) if number.is_nan())
}

/// The empty text stands for no tag. A float is refused: `1.0` and `1` would be different series.
fn tag(key: &str, value: &Value) -> Result<String> {
    match value {
        _ if is_missing(value) => Ok(String::new()),
        Value::Text(_)
        | Value::Int(_)
        | Value::UInt(_)
        | Value::Bool(_)
        | Value::Uuid(_)
        | Value::ObjectId(_) => Ok(value.to_text().to_string()),
        _ => Err(invalid(format!("tag {key:?} cannot be {}", value.type_name()))),
    }
}

fn field(key: &str, value: &Value) -> Result<FieldValue> {
    Ok(match value {
        Value::Bool(flag) => FieldValue::Boolean(*flag),
        Value::Int(number) => FieldValue::Integer(*number),
        Value::UInt(number) => FieldValue::Unsigned(*number),
        Value::Float(number) => FieldValue::Float(*number),
        Value::Text(text) => FieldValue::String(text.clone()),
        _ => Err(invalid(format!(
            "field {key:?} is {}, not a float, a 64-bit integer, a string or a bool",
            value.type_name()
        )))?,
    })
}

fn nanoseconds(time: &Value) -> Result<Option<i64>> {
    let nanoseconds = match time {
        Value::Null => return Ok(None),
        Value::Int(nanoseconds) => Some(*nanoseconds),
        Value::Time(nanoseconds) => i64::try_from(*nanoseconds).ok(),
        _ => {
            Err(invalid(format!("a time is a datetime or nanoseconds, not {}", time.type_name())))?
        }
    };
    nanoseconds.map(Some).ok_or_else(|| invalid("the time is outside the years 1677 to 2262"))
}
