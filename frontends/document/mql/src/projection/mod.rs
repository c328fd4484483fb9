//! Projections: `find`'s second argument, and the `$project`, `$addFields` and `$unset` stages.
//!
//! A specification becomes a tree of field names, applied in two passes. The first keeps or drops
//! the document's own fields, in the document's order. The second sets computed fields, in the
//! specification's order.

mod analysis;
mod in_place;
mod parse;

use std::collections::BTreeMap;

use crate::expr::{Expr, Meter, slice};
use crate::input::Input;
use crate::pipeline::Row;
use crate::{Context, Doc, Filter, Path, Result, Text, Value, error};

/// A parsed projection.
#[derive(Clone)]
pub(crate) struct Projection {
    root: Level,
    /// Whether fields that the specification does not name are dropped.
    inclusive: bool,
    /// The path before `.$`, and the query whose match picks the element.
    positional: Option<(Path, Filter)>,
    context: Context,
}

#[derive(Clone, Default)]
struct Level {
    rules: Vec<(Text, Rule)>,
    places: BTreeMap<Vec<u8>, usize>,
    /// Whether anything at or below this level is computed.
    computes: bool,
}

#[derive(Clone)]
enum Rule {
    Keep,
    Drop,
    Nested(Level),
    Compute(Expr),
    /// `find`'s `$slice`: an optional start, and a count.
    Slice(Option<i64>, i64),
    /// `find`'s `$elemMatch`.
    FirstMatch(Box<Filter>),
}

/// The fields of one output level. A missing value holds a place for a computed field.
type Fields = Vec<(Text, Value)>;

impl Projection {
    /// Reshapes one document.
    pub(crate) fn apply(&self, row: &Row) -> Result<Doc> {
        self.apply_in(Input::Row(row), &self.context)
    }

    /// As [`Self::apply`], for the request of `context`.
    pub(crate) fn apply_in(&self, input: Input<'_>, context: &Context) -> Result<Doc> {
        let mut doc = self.document(&self.root, input.doc(), input, &Meter::new(context))?;
        if let Some((path, query)) = &self.positional {
            let position = query.matched_position(input.doc())?;
            doc = narrow(doc, path.parts(), position)?;
        }
        if self.root.computes {
            Value::Doc(doc.clone()).check_limits()?;
        }
        Ok(doc)
    }

    fn document(
        &self,
        level: &Level,
        doc: &Doc,
        input: Input<'_>,
        meter: &Meter<'_>,
    ) -> Result<Doc> {
        let mut fields = Fields::new();
        // Where each rule's field stands in the output.
        let mut places = vec![None; if level.computes { level.rules.len() } else { 0 }];
        for (name, value) in doc.select(|name| !self.inclusive || level.places.contains_key(name)) {
            let Some(&number) = level.places.get(name.as_bytes() as &[u8]) else {
                fields.push((name, value));
                continue;
            };
            let value = match &level.rules[number].1 {
                Rule::Keep => value,
                Rule::Nested(inner) => self.nested(inner, &value, input, meter)?,
                Rule::Slice(start, count) => {
                    value.as_array().map_or(value.clone(), |items| slice(items, *start, *count))
                }
                Rule::Compute(_) | Rule::FirstMatch(_) if !self.inclusive => Value::Missing,
                Rule::Drop | Rule::Compute(_) | Rule::FirstMatch(_) => continue,
            };
            if let Some(place) = places.get_mut(number) {
                *place = Some(fields.len());
            }
            fields.push((name, value));
        }
        for ((name, rule), place) in level.rules.iter().zip(places) {
            let value = match rule {
                Rule::Compute(expr) => expr.evaluate_with(input, meter)?,
                Rule::Nested(inner) if place.is_none() => {
                    self.nested(inner, &Value::Missing, input, meter)?
                }
                Rule::FirstMatch(filter) => {
                    let position = filter.matched_position(doc)?;
                    position
                        .and_then(|index| Some(vec![doc.get(name).as_array()?.get(index)?.clone()]))
                        .into()
                }
                _ => continue,
            };
            match place {
                Some(place) => fields[place].1 = value,
                None => fields.push((name.clone(), value)),
            }
        }
        Ok(Doc::from_fields(fields))
    }

    fn nested(
        &self,
        level: &Level,
        value: &Value,
        input: Input<'_>,
        meter: &Meter<'_>,
    ) -> Result<Value> {
        Ok(match value {
            Value::Doc(doc) => self.document(level, doc, input, meter)?.into(),
            Value::Array(items) => {
                let projected = items.iter().map(|item| self.nested(level, item, input, meter));
                projected
                    .filter(|item| !matches!(item, Ok(Value::Missing)))
                    .collect::<Result<_>>()?
            }
            _ if level.computes => self.document(level, &Doc::new(), input, meter)?.into(),
            _ if self.inclusive => Value::Missing,
            scalar => scalar.clone(),
        })
    }
}

/// Cuts the first array on a path down to the element that the query matched.
fn narrow(mut doc: Doc, parts: &[Text], position: Option<usize>) -> Result<Doc> {
    let [name, rest @ ..] = parts else { return Ok(doc) };
    match doc.get(name) {
        Value::Doc(inner) => doc.set(name.clone(), narrow(inner, rest, position)?),
        Value::Array(items) => {
            let position = position.ok_or_else(|| {
                error!(51246, "positional operator '.$' found no matching element")
            })?;
            let item = items
                .get(position)
                .ok_or_else(|| error!(51247, "positional operator '.$' element mismatch"))?;
            doc.set(name.clone(), vec![item.clone()]);
        }
        _ => {}
    }
    Ok(doc)
}
