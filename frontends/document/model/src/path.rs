//! Dotted paths, and the different ways in which MongoDB follows them through arrays.

use std::fmt::{self, Display, Formatter};

use crate::value::MAX_DEPTH;
use crate::{Doc, Result, Text, Value, code, ensure};

/// A field path such as `address.lines.0`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    text: Text,
    parts: Vec<Text>,
}

impl Path {
    /// A path as filters take it: any text will do.
    pub fn new(text: impl Into<Text>) -> Result<Self> {
        let text = text.into();
        let parts: Vec<Text> =
            text.split('.').take(MAX_DEPTH + 1).map(|part| text.slice_ref(part)).collect();
        ensure!(parts.len() <= MAX_DEPTH, code::OVERFLOW, "a path has more than {MAX_DEPTH} parts");
        Ok(Self { text, parts })
    }

    /// The path that has these parts, of which there must be one at least.
    pub fn from_parts<'a>(parts: impl IntoIterator<Item = &'a Text>) -> Result<Self> {
        let names: Vec<&str> = parts.into_iter().map(|part| &**part).collect();
        Self::new(names.join("."))
    }

    /// The path `_id`.
    pub fn id() -> Self {
        let text = Text::from_static("_id");
        Self { parts: vec![text.clone()], text }
    }

    /// A path as aggregation takes it: no part is empty or looks like an operator.
    pub fn strict(text: impl Into<Text>) -> Result<Self> {
        let path = Self::new(text)?;
        ensure!(!path.text.is_empty(), 40352, "a field path cannot be empty");
        ensure!(!path.text.ends_with('.'), 40353, "field path '{path}' must not end with '.'");
        for part in &path.parts {
            ensure!(!part.is_empty(), 15998, "field path '{path}' has an empty part");
            ensure!(
                !is_operator(part),
                16410,
                "in field path '{path}', names may not start with '$'"
            );
            ensure!(!part.contains('\0'), 16411, "field names may not contain a zero byte");
        }
        Ok(path)
    }

    /// The path as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The names between the dots.
    #[inline]
    pub fn parts(&self) -> &[Text] {
        &self.parts
    }

    /// Whether `other` is this path or lies below it.
    pub fn covers(&self, other: &Path) -> bool {
        other.parts.starts_with(&self.parts)
    }

    /// Whether a part after the first could be an array position.
    pub fn has_position(&self) -> bool {
        self.parts[1..].iter().any(|part| position(part).is_some())
    }

    /// The value reached through documents alone; an array on the way gives nothing.
    pub fn get(&self, doc: &Doc) -> Value {
        self.parts[1..].iter().fold(doc.get(&self.parts[0]), |value, part| value.get(part))
    }

    /// Sets the value, replacing whatever on the way is not a document. Missing removes it.
    pub fn set(&self, doc: &mut Doc, value: Value) {
        set_in(doc, &self.parts, value);
    }

    /// The value as an expression sees it: an array on the way maps the rest over its documents.
    pub fn evaluate(&self, doc: &Doc) -> Value {
        follow(doc.get(&self.parts[0]), &self.parts[1..])
    }

    /// Every value at this path, with a final array unpacked: what `distinct` and joins see.
    pub fn leaves(&self, doc: &Doc) -> Vec<Value> {
        let mut found = Vec::new();
        collect_leaves(&doc.get(&self.parts[0]), &self.parts[1..], &mut found);
        found
    }
}

impl Display for Path {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

/// Whether a name starts with `$` and is not one of a DBRef's fields.
pub fn is_operator(name: &str) -> bool {
    name.starts_with('$') && !matches!(name, "$ref" | "$id" | "$db")
}

/// The array position that a path part names: digits without a leading zero.
pub fn position(part: &str) -> Option<usize> {
    let plain = part == "0" || part.starts_with(|first| matches!(first, '1'..='9'));
    plain.then(|| part.parse().ok()).flatten()
}

/// The value at `parts` below `value`, as [`Path::evaluate`] finds it.
pub fn follow(value: Value, parts: &[Text]) -> Value {
    let Some((name, rest)) = parts.split_first() else { return value };
    match value {
        Value::Doc(doc) => follow(doc.get(name), rest),
        Value::Array(items) => {
            let docs = items.iter().filter_map(Value::as_doc);
            docs.filter_map(|doc| follow(doc.get(name), rest).present()).collect()
        }
        _ => Value::Missing,
    }
}

/// Sets the value at `parts`, as [`Path::set`] does.
pub fn set_in(doc: &mut Doc, parts: &[Text], mut value: Value) {
    let [name, rest @ ..] = parts else { return };
    if !rest.is_empty() {
        let mut inner = match doc.get(name) {
            Value::Doc(inner) => inner,
            _ if value.is_missing() => return,
            _ => Doc::new(),
        };
        set_in(&mut inner, rest, value);
        value = inner.into();
    }
    doc.set(name.clone(), value);
}

fn collect_leaves(value: &Value, parts: &[Text], found: &mut Vec<Value>) {
    match (value, parts) {
        (Value::Missing, _) => {}
        (_, []) => found.extend_from_slice(value.as_list()),
        (Value::Doc(doc), [name, rest @ ..]) => collect_leaves(&doc.get(name), rest, found),
        (Value::Array(items), [name, rest @ ..]) => match position(name) {
            Some(index) => {
                items.get(index).into_iter().for_each(|item| collect_leaves(item, rest, found))
            }
            None => items.iter().for_each(|item| collect_leaves(&item.get(name), rest, found)),
        },
        _ => {}
    }
}
