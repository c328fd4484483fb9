//! The tuples of values that a document has at a list of paths: its entries in an index, and
//! its candidates for a sort key.
//!
//! An array gives one tuple for each element. Paths through the *same* array advance together,
//! so `a.x, a.y` on `{a: [{x: 1, y: 2}, {x: 3, y: 4}]}` gives (1, 2) and (3, 4). Paths through
//! different arrays would need their product, and are refused.

use crate::path::position;
use crate::{Doc, Path, Result, Text, Value, code, ensure};

/// The result of [`extract`].
#[derive(Default)]
pub struct Tuples {
    /// At least one tuple. An absent value is missing, and an empty array is undefined.
    pub rows: Vec<Vec<Value>>,
    /// Bit `n` is set if path `n` met an array.
    pub through_arrays: u32,
}

/// How far one path has been followed.
#[derive(Clone)]
struct Progress<'a> {
    value: Value,
    parts: &'a [Text],
    depth: usize,
    /// Whether `value` is final. An array that is an element of an array is not unpacked.
    settled: bool,
    /// Whether `value` is an array that the path's last part, a position, has picked.
    picked: bool,
}

/// The tuples of a document at up to 32 paths.
pub fn extract<'a>(doc: &Doc, paths: impl Iterator<Item = &'a Path>) -> Result<Tuples> {
    let start = |path: &'a Path| {
        let parts = path.parts();
        Progress { value: doc.get(&parts[0]), parts, depth: 1, settled: false, picked: false }
    };
    let mut tuples = Tuples::default();
    tuples.expand(paths.map(start).collect())?;
    Ok(tuples)
}

impl Tuples {
    fn expand(&mut self, mut fields: Vec<Progress<'_>>) -> Result<()> {
        let mut array: Option<(&[Text], Value)> = None;
        for (number, field) in fields.iter_mut().enumerate() {
            field.advance();
            if !field.settled {
                self.through_arrays |= 1 << number;
                let place = &field.parts[..field.depth];
                let first = array.get_or_insert_with(|| (place, field.value.clone())).0;
                ensure!(
                    first == place,
                    code::CANNOT_INDEX_PARALLEL_ARRAYS,
                    "cannot index parallel arrays [{}] [{}]",
                    place[place.len() - 1],
                    first[first.len() - 1]
                );
            }
        }
        let Some((_, array)) = array else {
            self.rows.push(fields.into_iter().map(|field| field.value).collect());
            return Ok(());
        };
        let items = array.as_list();
        // Paths that name a position give the same tuple for every element.
        let varies = fields
            .iter()
            .any(|field| !field.settled && !field.picked && field.named(items).is_none());
        let elements = if items.is_empty() {
            &[Value::Undefined]
        } else if varies {
            items
        } else {
            &items[..1]
        };
        for element in elements {
            self.expand(fields.iter().map(|field| field.enter(items, element)).collect())?;
        }
        Ok(())
    }
}

impl Progress<'_> {
    /// Follows the path to its end or to an array.
    fn advance(&mut self) {
        while !self.settled && self.value.as_array().is_none() {
            match self.parts.get(self.depth) {
                Some(part) => (self.value, self.depth) = (self.value.get(part), self.depth + 1),
                None => self.settled = true,
            }
        }
    }

    /// The element whose position is the next part of the path.
    fn named<'v>(&self, items: &'v [Value]) -> Option<&'v Value> {
        items.get(position(self.parts.get(self.depth)?)?)
    }

    fn enter(&self, items: &[Value], element: &Value) -> Self {
        let depth = self.depth + 1;
        match (self.parts.get(self.depth), self.named(items)) {
            _ if self.settled => self.clone(),
            _ if self.picked && !items.is_empty() => Self { settled: true, ..self.clone() },
            (None, _) => Self { value: element.clone(), settled: true, ..*self },
            (_, Some(item)) => {
                Self { value: item.clone(), depth, picked: depth == self.parts.len(), ..*self }
            }
            (Some(part), None) => Self { value: element.get(part), depth, ..*self },
        }
    }
}
