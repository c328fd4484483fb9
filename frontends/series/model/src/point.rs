//! A point, built one call at a time.

use crate::FieldValue;

/// The values of some fields of one series at one time.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Point {
    pub(crate) measurement: String,
    pub(crate) tags: Vec<(String, String)>,
    pub(crate) fields: Vec<(String, FieldValue)>,
    pub(crate) time: Option<i64>,
}

impl Point {
    /// A point with no tags and no fields yet. Unless given a time, it gets the time of the write.
    pub fn new(measurement: impl Into<String>) -> Self {
        Self { measurement: measurement.into(), tags: Vec::new(), fields: Vec::new(), time: None }
    }

    /// Adds a tag. A tag with an empty value is the same as no tag.
    pub fn tag(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let value = value.into();
        if !value.is_empty() {
            self.tags.push((key.into(), value));
        }
        self
    }

    /// Adds a field.
    pub fn field(mut self, key: impl Into<String>, value: impl Into<FieldValue>) -> Self {
        self.fields.push((key.into(), value.into()));
        self
    }

    /// Sets the time, in nanoseconds since 1970-01-01 UTC.
    pub fn time(mut self, nanoseconds: i64) -> Self {
        self.time = Some(nanoseconds);
        self
    }
}
