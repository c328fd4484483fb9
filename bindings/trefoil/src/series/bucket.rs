//! The calls on one bucket.

use std::borrow::Borrow;
use std::fmt;
use std::time::Duration;

use serde::de::DeserializeOwned;
use trefoil_series::{self as model, Batch, Column, FieldValue, Reader, TimeRange};
use trefoil_session::Session;

use super::point::length;
use super::{Aggregate, Point, Precision, Sample, Selection};
use crate::Result;

/// How long a bucket keeps its points, counted from each point's own time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retention {
    /// Until they are deleted.
    Forever,
    /// This long, which must be at least an hour.
    For(Duration),
}

impl Retention {
    /// So many hours.
    pub fn hours(count: u32) -> Self {
        Self::For(Duration::from_secs(3600) * count)
    }

    /// So many days of 24 hours.
    pub fn days(count: u32) -> Self {
        Self::For(Duration::from_secs(24 * 3600) * count)
    }

    pub(super) fn nanoseconds(self) -> Option<i64> {
        if let Self::For(duration) = self { Some(length(duration)) } else { None }
    }
}

/// A named set of series, from [`Scope::bucket`](crate::Scope::bucket). Each call is atomic.
#[derive(Clone)]
pub struct Bucket {
    pub(super) session: Session,
    pub(super) name: String,
}

type Values = Box<dyn Iterator<Item = model::Result<(i64, FieldValue)>> + Send>;

impl Bucket {
    /// Writes every point, or none. A point is refused if it is already past retention, or if one
    /// of its fields has another type elsewhere in the measurement.
    pub fn write<P: Borrow<Point>>(&self, points: impl IntoIterator<Item = P>) -> Result<()> {
        let mut batch = Batch::new();
        for point in points {
            batch.push(point.borrow().checked()?)?;
        }
        Ok(self.session.series().write(&self.find()?, &batch)?)
    }

    /// Like [`Bucket::write`], for text in InfluxDB's line protocol.
    pub fn write_lines(&self, text: &str, precision: Precision) -> Result<()> {
        let parsed = model::parse_lines(text.as_bytes(), precision.in_model());
        parsed.errors.into_iter().next().map_or(Ok(()), |error| Err(model::Error::from(error)))?;
        Ok(self.session.series().write(&self.find()?, &parsed.batch)?)
    }

    /// Streams the selected values: series by series, field by field, earliest first.
    pub fn samples<T: DeserializeOwned>(
        &self,
        selection: &Selection,
    ) -> Result<impl Iterator<Item = Result<Sample<T>>> + use<T>> {
        self.read(selection, |column| {
            Box::new(
                column
                    .blocks()
                    .flat_map(|block| flatten(block.map(|block| block.into_points().map(Ok)))),
            )
        })
    }

    /// Streams `aggregate` of each window that has points, in the order of [`Bucket::samples`].
    /// Windows are `every` long, and one begins at the start of 1970.
    pub fn aggregate<T: DeserializeOwned>(
        &self,
        selection: &Selection,
        aggregate: Aggregate,
        every: Duration,
    ) -> Result<impl Iterator<Item = Result<Sample<T>>> + use<T>> {
        let (aggregate, width) = (aggregate.in_model(), length(every));
        self.read(selection, move |column| {
            if !aggregate.accepts(column.field_type()) {
                let message = format!(
                    "cannot take the {} of the {} field {:?}",
                    aggregate.name(),
                    column.field_type(),
                    column.field()
                );
                return Box::new(std::iter::once(Err(model::Error::Invalid(message))));
            }
            let windows =
                column.aggregate(aggregate, move |time| TimeRange::window(time, width, 0));
            Box::new(windows.map(|window| window.map(|window| (window.window.start, window.value))))
        })
    }

    /// Runs InfluxQL with this bucket as its database, and gives every row of every statement.
    ///
    /// A row has `_measurement`, the `GROUP BY` tags and its columns. Times are RFC 3339 text.
    pub fn influxql<T: DeserializeOwned>(&self, text: &str) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.session.influxql_records(Some(&self.name), text, &mut |record, _| {
            Ok(serde_json::from_value(record.into()).map(|row| rows.push(row))?)
        })?;
        Ok(rows)
    }

    /// The measurements with selected points, sorted.
    pub fn measurements(&self, selection: &Selection) -> Result<Vec<String>> {
        Ok(self.reader()?.measurements(selection.range, &selection.predicate)?)
    }

    /// The values that the tag `key` has among the selected points, sorted.
    pub fn tag_values(&self, selection: &Selection, key: &str) -> Result<Vec<String>> {
        Ok(self.reader()?.tag_values(selection.range, &selection.predicate, key)?)
    }

    /// Deletes the selected points.
    pub fn delete(&self, selection: &Selection) -> Result<()> {
        if let Some(key) = &selection.empty_tag {
            let message =
                format!("tag {key:?} is empty; to delete the series that lack it, use without_tag");
            return Err(crate::Error::new(crate::ErrorKind::Invalid, message));
        }
        Ok(self.session.series().delete(&self.find()?, selection.range, &selection.predicate)?)
    }

    /// How long points are kept.
    pub fn retention(&self) -> Result<Retention> {
        let kept = self.find()?.settings.retention;
        Ok(kept.map_or(Retention::Forever, |kept| {
            Retention::For(Duration::from_nanos(kept.unsigned_abs()))
        }))
    }

    /// Changes how long points are kept. Older ones are hidden at once.
    pub fn set_retention(&self, retention: Retention) -> Result<()> {
        self.session.series().update_bucket(self.find()?.id, |_, settings| {
            settings.retention = retention.nanoseconds()
        })?;
        Ok(())
    }

    /// Drops the bucket and its points.
    pub fn drop(&self) -> Result<()> {
        Ok(self.session.series().drop_bucket(self.find()?.id)?)
    }

    fn find(&self) -> Result<model::Bucket> {
        Ok(self.session.bucket(&self.name)?)
    }

    fn reader(&self) -> Result<Reader> {
        let bucket = self.find()?;
        Ok(self.session.series().snapshot()?.read(&bucket)?)
    }

    fn read<T: DeserializeOwned, F: Fn(&Column) -> Values>(
        &self,
        selection: &Selection,
        values: F,
    ) -> Result<impl Iterator<Item = Result<Sample<T>>> + use<T, F>> {
        let scan = self.reader()?.scan(selection.range, &selection.predicate)?;
        let columns = scan.flat_map(|series| {
            flatten(series.map(|series| {
                series.columns.into_iter().map(move |column| Ok((series.key.clone(), column)))
            }))
        });
        Ok(columns.flat_map(move |column| {
            flatten(column.map_err(Into::into).map(|(key, column)| {
                let field = column.field().into();
                values(&column).map(move |point| {
                    point
                        .map_err(Into::into)
                        .and_then(|(time, value)| Sample::new(&key, &field, time, value))
                })
            }))
        }))
    }
}

/// The items of `outcome`, or its error as the only item.
fn flatten<T, E>(
    outcome: Result<impl Iterator<Item = Result<T, E>>, E>,
) -> impl Iterator<Item = Result<T, E>> {
    let (items, error) =
        outcome.map_or_else(|error| (None, Some(Err(error))), |items| (Some(items), None));
    items.into_iter().flatten().chain(error)
}

impl fmt::Debug for Bucket {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Bucket").field("name", &self.name).finish_non_exhaustive()
    }
}
