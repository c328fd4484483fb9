//! The document that a filter or an expression reads: one that is owned, or one that a scan has only borrowed.
//!
//! A borrowed document is read where it lies in its block. `$unwind` does not copy it for each element, but lays the
//! element over the array:
//!
//! ```text
//! items = {sku: 7}   over   {_id: 1, items: [{sku: 7}, {sku: 9}]}
//! ```
//!
//! A path is looked up in the newest layer that covers it. Only what needs a layer together with its surroundings,
//! such as `$$ROOT`, has a real document made.

use std::cell::OnceCell;

use crate::path::set_in;
use crate::pipeline::Row;
use crate::value::RawValue;
use crate::{Doc, Path, Text, Value};

/// A document to read.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    Doc(&'a Doc),
    /// With its text score.
    Row(&'a Row),
    Borrowed(&'a Borrowed<'a>),
}

/// A document in bytes that somebody else owns.
pub(crate) struct Borrowed<'a> {
    /// The stored document, or else the value that `layer` sets.
    value: RawValue<'a>,
    /// The path that is set, and the document that it is set in.
    layer: Option<(&'a [Text], &'a Borrowed<'a>)>,
    owned: OnceCell<Doc>,
}

impl<'a> Borrowed<'a> {
    pub(crate) fn new(stored: &'a [u8]) -> Self {
        Self { value: RawValue::document(stored), layer: None, owned: OnceCell::new() }
    }

    /// The document that has no fields.
    pub(crate) fn empty() -> Self {
        Self { value: RawValue::MISSING, layer: None, owned: OnceCell::new() }
    }

    /// This document with `value` at `path`. Only documents may lie on the way there.
    pub(crate) fn with(&'a self, path: &'a [Text], value: RawValue<'a>) -> Self {
        Self { value, layer: Some((path, self)), owned: OnceCell::new() }
    }

    /// A copy, which is made once.
    fn doc(&self) -> &Doc {
        self.owned.get_or_init(|| match (self.layer, self.value.to_value()) {
            (Some((path, below)), value) => {
                let mut doc = below.doc().clone();
                set_in(&mut doc, path, value);
                doc
            }
            (None, Value::Doc(doc)) => doc,
            (None, _) => Doc::new(),
        })
    }

    /// As [`descend`]. `None` if a layer lies inside the value at `parts`.
    #[inline]
    pub(crate) fn locate<'p>(&self, parts: &'p [Text]) -> Option<(RawValue<'a>, &'p [Text])> {
        let mut current = self;
        while let Some((own, below)) = current.layer {
            if own.iter().zip(parts).all(|(own, part)| str::bytes(own).eq(str::bytes(part))) {
                return Some(descend(current.value, parts.get(own.len()..)?));
            }
            current = below;
        }
        Some(descend(current.value, parts))
    }
}

/// Follows `parts` through documents. It gives the value at their end, or an array on the way and the parts that remain.
#[inline]
pub(crate) fn descend<'a, 'p>(
    mut value: RawValue<'a>,
    mut parts: &'p [Text],
) -> (RawValue<'a>, &'p [Text]) {
    while let [name, rest @ ..] = parts
        && !value.is_array()
    {
        (value, parts) = (value.get(name), rest);
    }
    (value, parts)
}

/// As [`crate::path::follow`], from where [`descend`] has stopped.
fn follow((value, parts): (RawValue<'_>, &[Text])) -> Value {
    if parts.is_empty() {
        return value.to_value();
    }
    let docs = value.items().filter(|item| item.is_doc());
    docs.filter_map(|doc| follow(descend(doc, parts)).present()).collect()
}

impl<'a> Input<'a> {
    /// The whole document. A borrowed one is copied.
    pub(crate) fn doc(self) -> &'a Doc {
        match self {
            Self::Doc(doc) | Self::Row(Row { doc, .. }) => doc,
            Self::Borrowed(borrowed) => borrowed.doc(),
        }
    }

    pub(crate) fn score(self) -> Option<f64> {
        if let Self::Row(row) = self { row.score } else { None }
    }

    pub(crate) fn to_row(self) -> Row {
        Row { doc: self.doc().clone(), score: self.score() }
    }

    /// As [`Borrowed::locate`], and `None` for a document that is owned.
    #[inline]
    pub(crate) fn locate(self, path: &Path) -> Option<(RawValue<'a>, &[Text])> {
        if let Self::Borrowed(borrowed) = self { borrowed.locate(path.parts()) } else { None }
    }

    /// The value at `path`, if it can be read in place and no array is on the way.
    #[inline]
    pub(crate) fn raw(self, path: &Path) -> Option<RawValue<'a>> {
        self.locate(path).filter(|(_, rest)| rest.is_empty()).map(|(value, _)| value)
    }

    /// As [`Path::evaluate`].
    #[inline]
    pub(crate) fn evaluate(self, path: &Path) -> Value {
        match self.locate(path) {
            Some((value, [])) => value.to_value(),
            Some(found) => follow(found),
            None => path.evaluate(self.doc()),
        }
    }
}
