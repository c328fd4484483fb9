//! Sort specifications, and the byte key that places a document under one.

use std::cmp::Ordering;

use crate::pipeline::Row;
use crate::value::key;
use crate::{Collation, Doc, Path, Result, Value, bail, code, ensure, error, tuples};

/// A parsed `{field: 1, other: -1}`.
#[derive(Clone)]
pub(crate) struct SortOrder {
    /// Each term's path, or none for the text score, and whether it descends.
    terms: Vec<(Option<Path>, bool)>,
    collation: Collation,
}

impl SortOrder {
    /// Parses a sort specification with at least one term.
    pub(crate) fn parse(spec: &Doc, collation: &Collation) -> Result<Self> {
        ensure!(!spec.is_empty(), 15976, "a sort must have at least one key");
        ensure!(spec.len() <= 32, 13103, "a sort may have at most 32 keys");
        let terms =
            spec.iter().map(|(name, direction)| match (&direction, direction.truncated()) {
                (Value::Doc(meta), _) if meta.get("$meta").as_str() == Some("textScore") => {
                    Ok((None, true))
                }
                (Value::Doc(_), _) => {
                    bail!(17312, "only {{$meta: \"textScore\"}} can be sorted by")
                }
                (_, Some(sign @ (1 | -1))) => Ok((Some(Path::strict(name)?), sign < 0)),
                _ if direction.is_number() => {
                    bail!(15975, "sort order must be 1 (ascending) or -1 (descending)")
                }
                _ => bail!(15974, "the sort order of '{name}' must be 1 or -1, not {direction}"),
            });
        Ok(Self { terms: terms.collect::<Result<_>>()?, collation: collation.clone() })
    }

    /// Each path and whether it descends, unless the order involves the text score.
    pub(crate) fn paths(&self) -> Option<Vec<(&Path, bool)>> {
        self.terms.iter().map(|(path, descending)| Some((path.as_ref()?, *descending))).collect()
    }

    pub(crate) fn has(&self, path: &Path) -> bool {
        self.terms.iter().any(|term| term.0.as_ref() == Some(path))
    }

    /// The order by these paths, each with whether it descends.
    pub(crate) fn by<'a>(
        terms: impl Iterator<Item = (&'a Path, bool)>,
        collation: &Collation,
    ) -> Self {
        let terms = terms.map(|(path, descending)| (Some(path.clone()), descending)).collect();
        Self { terms, collation: collation.clone() }
    }

    /// Bytes that sort as the row does. Of a row's several tuples, the one that sorts first counts.
    pub(crate) fn key(&self, row: &Row) -> Result<Vec<u8>> {
        let paths = self.terms.iter().filter_map(|term| term.0.as_ref());
        let tuples = tuples::extract(&row.doc, paths).map_err(|_| {
            error!(code::BAD_VALUE, "cannot sort with keys that are parallel arrays")
        })?;
        let mut least: Option<Vec<u8>> = None;
        for tuple in tuples.rows {
            let mut values = tuple.into_iter();
            let mut bytes = Vec::with_capacity(24);
            for (path, descending) in &self.terms {
                let value = if path.is_some() {
                    values.next().unwrap_or_default()
                } else {
                    row.text_score()?
                };
                let start = bytes.len();
                key::append(&value.or_null(), &self.collation, &mut bytes);
                if *descending {
                    bytes[start..].iter_mut().for_each(|byte| *byte = !*byte);
                }
            }
            least = least.into_iter().chain([bytes]).min();
        }
        Ok(least.unwrap_or_default())
    }
}

/// The order of `$sortArray` and of `$push`'s `$sort`: by whole elements or by their fields,
/// with no unpacking of arrays.
#[derive(Clone)]
pub(crate) struct ElementOrder(Vec<(Option<Path>, bool)>);

impl ElementOrder {
    pub(crate) fn parse(spec: &Value) -> Option<Self> {
        let descending = |direction: &Value| {
            direction.as_whole().filter(|sign| matches!(sign, 1 | -1)).map(|sign| sign < 0)
        };
        let Value::Doc(fields) = spec else { return Some(Self(vec![(None, descending(spec)?)])) };
        let terms = fields.iter().map(|(name, direction)| {
            let path = Path::new(name)
                .ok()
                .filter(|path| path.parts().iter().all(|part| !part.is_empty()))?;
            Some((Some(path), descending(&direction)?))
        });
        terms.collect::<Option<Vec<_>>>().filter(|terms| !terms.is_empty()).map(Self)
    }

    pub(crate) fn sort(&self, items: &mut [Value], collation: &Collation) {
        let part = |item: &Value, path: &Option<Path>| {
            let Some(path) = path else { return item.clone() };
            let start = if item.as_doc().is_some() { item.clone() } else { Value::Missing };
            let step = |value: Value, part: &crate::Text| match (
                value.as_array(),
                crate::path::position(part),
            ) {
                (Some(items), Some(index)) => items.get(index).cloned().unwrap_or_default(),
                _ => value.get(part),
            };
            path.parts().iter().fold(start, step).or_null()
        };
        items.sort_by(|left, right| {
            let mut orders = self.0.iter().map(|(path, descending)| {
                let order = part(left, path).compare(&part(right, path), collation);
                if *descending { order.reverse() } else { order }
            });
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        });
    }
}
