//! A document: BSON bytes until it is changed, a list of fields afterwards.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::{Text, Value, raw};
use crate::Result;

/// Named values in order. Cloning shares; changing copies one level.
#[derive(Clone)]
pub struct Doc(Form);

#[derive(Clone)]
enum Form {
    Raw(Bytes),
    Fields(Arc<Vec<(Text, Value)>>),
}

/// Builds a [`Doc`] from `"name": value` pairs, leaving out missing values and `None`s.
#[macro_export]
macro_rules! doc {
    ($($name:literal : $value:expr),* $(,)?) => {
        $crate::Doc::from_fields(vec![
            $(($crate::Text::from_static($name), $crate::Value::from($value))),*
        ])
    };
}

/// A length and the closing zero.
const EMPTY: &[u8] = &[5, 0, 0, 0, 0];

impl Doc {
    /// The empty document.
    pub const fn new() -> Self {
        Self(Form::Raw(Bytes::from_static(EMPTY)))
    }

    /// The document, unless it has no fields.
    pub fn non_empty(&self) -> Option<&Self> {
        (!self.is_empty()).then_some(self)
    }

    /// Checks bytes from outside: their structure, their text and their depth.
    pub fn from_bytes(bytes: Bytes) -> Result<Self> {
        raw::validate(&bytes)?;
        Ok(Self::from_trusted(bytes))
    }

    /// Wraps bytes that were checked before. Wrong bytes read as a shorter document.
    pub fn from_trusted(bytes: Bytes) -> Self {
        Self(Form::Raw(bytes))
    }

    /// A document of these fields, less the missing ones.
    pub fn from_fields(mut fields: Vec<(Text, Value)>) -> Self {
        fields.retain(|(_, value)| !value.is_missing());
        Self(Form::Fields(Arc::new(fields)))
    }

    /// A document in which a repeated name keeps its first place and its last value.
    pub fn merging(fields: impl IntoIterator<Item = (Text, Value)>) -> Self {
        let mut places = HashMap::new();
        let mut merged: Vec<(Text, Value)> = Vec::new();
        for (name, value) in fields {
            let place = *places.entry(name.clone()).or_insert(merged.len());
            match merged.get_mut(place) {
                Some(field) => field.1 = value,
                None => merged.push((name, value)),
            }
        }
        Self::from_fields(merged)
    }

    /// The value of a field, or [`Value::Missing`].
    pub fn get(&self, name: &str) -> Value {
        match &self.0 {
            Form::Raw(bytes) => raw::Elements::new(bytes)
                .find(|element| element.name == name.as_bytes())
                .map_or(Value::Missing, |element| element.value(bytes)),
            Form::Fields(fields) => fields
                .iter()
                .find(|field| field.0 == name)
                .map_or(Value::Missing, |field| field.1.clone()),
        }
    }

    /// Whether the field exists.
    pub fn contains(&self, name: &str) -> bool {
        match &self.0 {
            Form::Raw(bytes) => raw::Elements::new(bytes).any(|it| it.name == name.as_bytes()),
            Form::Fields(fields) => fields.iter().any(|field| field.0 == name),
        }
    }

    /// The fields in order.
    pub fn iter(&self) -> impl Iterator<Item = (Text, Value)> {
        self.select(|_| true)
    }

    /// The fields whose names pass a test. The others are never decoded.
    pub fn select(&self, wanted: impl Fn(&[u8]) -> bool) -> impl Iterator<Item = (Text, Value)> {
        let mut elements = self.as_raw().map(|bytes| (bytes, raw::Elements::new(bytes)));
        let mut fields = self.decoded().iter();
        std::iter::from_fn(move || match &mut elements {
            Some((bytes, elements)) => {
                let element = elements.find(|element| wanted(element.name))?;
                Some((raw::text(bytes, element.name)?, element.value(bytes)))
            }
            None => fields.find(|field| wanted(field.0.as_bytes())).cloned(),
        })
    }

    /// The names of the fields.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let elements = self.as_raw().into_iter().flat_map(|bytes| raw::Elements::new(bytes));
        let encoded = elements.filter_map(|element| str::from_utf8(element.name).ok());
        encoded.chain(self.decoded().iter().map(|field| &*field.0))
    }

    /// Whether any field is a timestamp. It decodes nothing.
    pub fn has_timestamp(&self) -> bool {
        let kind = Value::Timestamp(0).type_code();
        self.as_raw()
            .is_some_and(|bytes| raw::Elements::new(bytes).any(|element| element.kind == kind))
            || self.decoded().iter().any(|field| field.1.type_code() == kind)
    }

    /// The first field.
    pub fn first(&self) -> Option<(Text, Value)> {
        self.iter().next()
    }

    /// The first field, if there is no other.
    pub fn only(&self) -> Option<(Text, Value)> {
        let Some(bytes) = self.as_raw() else {
            return if let [only] = self.decoded() { Some(only.clone()) } else { None };
        };
        let mut elements = raw::Elements::new(bytes);
        match (elements.next(), elements.next()) {
            (Some(only), None) => Some((raw::text(bytes, only.name)?, only.value(bytes))),
            _ => None,
        }
    }

    /// Whether the first name begins with `$`, as in `{$gt: 1}`.
    pub fn starts_with_operator(&self) -> bool {
        self.names().next().is_some_and(|name| name.starts_with('$'))
    }

    /// The number of fields.
    pub fn len(&self) -> usize {
        self.names().count()
    }

    /// Whether there are no fields.
    pub fn is_empty(&self) -> bool {
        match &self.0 {
            Form::Raw(bytes) => bytes.len() <= EMPTY.len(),
            Form::Fields(fields) => fields.is_empty(),
        }
    }

    /// Replaces a field in place or adds it at the end. A missing value removes it.
    pub fn set(&mut self, name: impl Into<Text>, value: impl Into<Value>) {
        let (name, value) = (name.into(), value.into());
        if let Form::Fields(shared) = &mut self.0
            && !value.is_missing()
            && shared.iter().all(|field| field.0 != name)
        {
            return Arc::make_mut(shared).push((name, value));
        }
        let mut fields = std::mem::take(self).into_fields();
        match fields.iter_mut().find(|field| field.0 == name) {
            Some(field) => field.1 = value,
            None => fields.push((name, value)),
        }
        *self = Self::from_fields(fields);
    }

    /// This document with one field [set](Self::set).
    pub fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.set(Text::from_static(name), value);
        self
    }

    /// Like [`with`](Self::with), for a document that is about to be stored: it stays encoded if it can.
    pub fn spliced(mut self, name: &Text, value: Value) -> Self {
        let encoded = self.as_raw().filter(|_| !value.is_missing());
        if let Some(bytes) = encoded.and_then(|bytes| raw::splice(bytes, name, &value)) {
            return Self::from_trusted(bytes.into());
        }
        self.set(name.clone(), value);
        self
    }

    /// This document without the named fields.
    pub fn without(&self, names: &[&str]) -> Self {
        self.select(|name| !names.iter().any(|unwanted| unwanted.as_bytes() == name)).collect()
    }

    /// The fields, copied only if they are shared or still encoded.
    pub fn into_fields(self) -> Vec<(Text, Value)> {
        match self.0 {
            Form::Fields(fields) => Arc::unwrap_or_clone(fields),
            Form::Raw(_) => self.iter().collect(),
        }
    }

    pub(super) fn as_raw(&self) -> Option<&Bytes> {
        if let Form::Raw(bytes) = &self.0 { Some(bytes) } else { None }
    }

    /// The fields of a changed document; none for one that is still encoded.
    pub(super) fn decoded(&self) -> &[(Text, Value)] {
        if let Form::Fields(fields) = &self.0 { fields } else { &[] }
    }
}

impl Default for Doc {
    fn default() -> Self {
        Self::new()
    }
}

impl PartialEq for Doc {
    fn eq(&self, other: &Self) -> bool {
        match (self.as_raw(), other.as_raw()) {
            (Some(left), Some(right)) => left == right,
            _ => self.to_bytes() == other.to_bytes(),
        }
    }
}

impl FromIterator<(Text, Value)> for Doc {
    fn from_iter<I: IntoIterator<Item = (Text, Value)>>(fields: I) -> Self {
        Self::from_fields(fields.into_iter().collect())
    }
}
