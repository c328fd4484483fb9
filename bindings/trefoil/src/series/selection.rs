//! Which points to read or delete, and what a read gives.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::time::SystemTime;

use serde::de::value::Error as SerdeError;
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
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
        let value = T::deserialize(Stored(value)).map_err(|error| {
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

/// Offers a field's value to serde. It may be read as an option or a newtype, and a string as an enum's variant.
struct Stored(FieldValue);

impl<'de> Deserializer<'de> for Stored {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        match self.0 {
            FieldValue::Float(number) => visitor.visit_f64(number),
            // A visitor may know only the unsigned kind, which is how most formats offer these.
            FieldValue::Integer(number @ 0..) => visitor.visit_u64(number.unsigned_abs()),
            FieldValue::Integer(number) => visitor.visit_i64(number),
            FieldValue::Unsigned(number) => visitor.visit_u64(number),
            FieldValue::String(text) => visitor.visit_str(&text),
            FieldValue::Boolean(flag) => visitor.visit_bool(flag),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        match &self.0 {
            FieldValue::String(text) => visitor.visit_enum((**text).into_deserializer()),
            _ => self.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read<T: DeserializeOwned>(value: impl Into<FieldValue>) -> Option<T> {
        T::deserialize(Stored(value.into())).ok()
    }

    #[test]
    fn a_value_reads_as_an_option_a_newtype_or_an_enum() {
        #[derive(Debug, PartialEq, serde::Deserialize)]
        struct Celsius(f32);
        #[derive(Debug, PartialEq, serde::Deserialize)]
        enum Door {
            Open,
        }
        assert_eq!(read(21_i64), Some(Some(Celsius(21.0))));
        assert_eq!(read("Open"), Some(Door::Open));
        assert_eq!(read(f64::INFINITY), Some(f64::INFINITY));
        assert_eq!((read::<u8>(256_i64), read::<i64>(0.5), read::<Door>(true)), (None, None, None));
    }
}
