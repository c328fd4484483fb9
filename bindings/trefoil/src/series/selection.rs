//! Which points to read or delete, and what a read gives.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use trefoil_series::{FieldValue, Predicate, SeriesKey, TimeRange};

use super::point::{nanoseconds, system_time};
use crate::{Error, ErrorKind, Result};

/// Points chosen by measurement, tags, field and time. Each call narrows the choice.
#[derive(Debug, Clone)]
#[must_use]
pub struct Selection {
    pub(super) predicate: Predicate,
    pub(super) range: TimeRange,
    /// A tag that was given the empty value.
    pub(super) empty_tag: Option<String>,
}

impl Selection {
    /// Every point of the bucket.
    pub fn all() -> Self {
        Self { predicate: Predicate::ALL, range: TimeRange::ALL, empty_tag: None }
    }

    /// Every point of one measurement.
    pub fn measurement(name: &str) -> Self {
        Self::all().and(Predicate::measurement(name))
    }

    /// Only series with this tag. To a read the value `""` stands for not having it. A delete refuses
    /// that value, since it is what a variable that was never set gives.
    pub fn tag(mut self, key: &str, value: &str) -> Self {
        if value.is_empty() {
            self.empty_tag = Some(key.to_owned());
        }
        self.and(Predicate::tag(key, value))
    }

    /// Only series that do not have this tag.
    pub fn without_tag(self, key: &str) -> Self {
        self.and(Predicate::tag(key, ""))
    }

    /// Only this field.
    pub fn field(self, name: &str) -> Self {
        self.and(Predicate::field(name))
    }

    /// Only these times, such as `start..stop` or `start..`.
    pub fn during(self, times: impl RangeBounds<SystemTime>) -> Self {
        let start = match times.start_bound() {
            Bound::Included(&time) => nanoseconds(time),
            Bound::Excluded(&time) => nanoseconds(time).saturating_add(1),
            Bound::Unbounded => i64::MIN,
        };
        let stop = match times.end_bound() {
            Bound::Included(&time) => nanoseconds(time).saturating_add(1),
            Bound::Excluded(&time) => nanoseconds(time),
            Bound::Unbounded => i64::MAX,
        };
        Self { range: self.range.intersect(TimeRange::new(start, stop)), ..self }
    }

    fn and(self, condition: Predicate) -> Self {
        Self { predicate: self.predicate.and(condition), ..self }
    }
}

/// What to compute for each window of time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregate {
    /// The number of points.
    Count,
    /// The total of a numeric field.
    Sum,
    /// The average of a numeric field, as a float.
    Mean,
    /// The least value of a numeric field.
    Min,
    /// The greatest value of a numeric field.
    Max,
    /// The earliest value.
    First,
    /// The latest value.
    Last,
}

impl Aggregate {
    pub(super) fn in_model(self) -> trefoil_series::Aggregate {
        trefoil_series::Aggregate::ALL[self as usize]
    }
}

/// One value of one field of one series.
#[derive(Debug, Clone, PartialEq)]
pub struct Sample<T> {
    /// The time of the point, or the start of the window.
    pub time: SystemTime,
    /// The value.
    pub value: T,
    series: SeriesKey,
    field: Arc<str>,
}

impl<T> Sample<T> {
    pub(super) fn new(
        series: &SeriesKey,
        field: &Arc<str>,
        time: i64,
        value: FieldValue,
    ) -> Result<Self>
    where
        T: DeserializeOwned,
    {
        let value = serde_json::to_value(value).and_then(serde_json::from_value);
        let value = value.map_err(|error| {
            Error::new(ErrorKind::Invalid, format!("field {field:?} of {series}: {error}"))
        })?;
        Ok(Self { time: system_time(time), value, series: series.clone(), field: field.clone() })
    }

    /// The measurement.
    pub fn measurement(&self) -> &str {
        self.series.measurement()
    }

    /// The value of one tag.
    pub fn tag(&self, key: &str) -> Option<&str> {
        self.series.tag(key)
    }

    /// The tags, sorted by key.
    pub fn tags(&self) -> impl Iterator<Item = (&str, &str)> {
        self.series.tags()
    }

    /// The field's name.
    pub fn field(&self) -> &str {
        &self.field
    }
}
