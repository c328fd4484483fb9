//! Testing documents against a tree of conditions.

use super::{Comparison, Node, Test};
use crate::input::{Input, descend};
use crate::path::position;
use crate::value::{RawValue, key};
use crate::{Context, Doc, Result, Text, Value};

/// Receives the position, in the first array on a path, of the element that passed.
type Matched = Option<usize>;

impl Node {
    /// Whether the document passes.
    pub(crate) fn holds(&self, doc: &Doc, context: &Context) -> Result<bool> {
        self.matches(Input::Doc(doc), context, &mut None)
    }

    pub(super) fn matches(
        &self,
        input: Input<'_>,
        context: &Context,
        matched: &mut Matched,
    ) -> Result<bool> {
        match self {
            Self::And(children) => all(children, |child| child.matches(input, context, matched)),
            Self::Or(children) => any(children, |child| child.matches(input, context, matched)),
            Self::Not(child) => Ok(!child.matches(input, context, &mut None)?),
            Self::Field(path, test) => match input.locate(path) {
                Some(found) => Walk { test, context }.raw(found),
                None => Walk { test, context }.document(input.doc(), path.parts(), matched),
            },
            Self::Expr(expr) => Ok(expr.evaluate_input(input, context)?.is_truthy()),
            Self::Schema(schema) => schema.accepts(&Value::Doc(input.doc().clone())),
            Self::Sample(rate) => Ok(fastrand::f64() < *rate),
        }
    }

    /// Applies the tests to one value, without following paths or entering arrays.
    fn accepts(&self, value: &Value, context: &Context) -> Result<bool> {
        match self {
            Self::And(children) => all(children, |child| child.accepts(value, context)),
            Self::Or(children) => any(children, |child| child.accepts(value, context)),
            Self::Not(child) => Ok(!child.accepts(value, context)?),
            Self::Field(_, test) => test.accepts(value, context, &mut None),
            _ => Ok(false),
        }
    }
}

pub(super) fn any<T>(
    items: impl IntoIterator<Item = T>,
    mut test: impl FnMut(T) -> Result<bool>,
) -> Result<bool> {
    for item in items {
        if test(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn all<T>(
    items: impl IntoIterator<Item = T>,
    mut test: impl FnMut(T) -> Result<bool>,
) -> Result<bool> {
    Ok(!any(items, |item| Ok(!test(item)?))?)
}

/// Like [`any`], and records which element passed.
fn any_element(
    items: &[Value],
    matched: &mut Matched,
    mut test: impl FnMut(usize, &Value) -> Result<bool>,
) -> Result<bool> {
    any(items.iter().enumerate(), |(index, item)| {
        let passed = test(index, item)?;
        if passed {
            *matched = Some(index);
        }
        Ok(passed)
    })
}

/// One test on its way down a path.
struct Walk<'a> {
    test: &'a Test,
    context: &'a Context,
}

impl Walk<'_> {
    fn document(&self, doc: &Doc, parts: &[Text], matched: &mut Matched) -> Result<bool> {
        let [name, rest @ ..] = parts else { return Ok(false) };
        match doc.get(name) {
            Value::Array(items) if !rest.is_empty() => self.array(&items, rest, matched),
            Value::Doc(inner) if !rest.is_empty() => self.document(&inner, rest, matched),
            _ if !rest.is_empty() => self.value(&Value::Missing, matched),
            leaf => self.leaf(&leaf, matched),
        }
    }

    /// The value at the end of the path, or any of its elements.
    fn leaf(&self, leaf: &Value, matched: &mut Matched) -> Result<bool> {
        let elements = leaf.as_array().filter(|_| !self.test.is_about_arrays()).unwrap_or_default();
        Ok(any_element(elements, matched, |_, item| self.value(item, &mut None))?
            || self.value(leaf, matched)?)
    }

    /// Goes on in a borrowed document from where [`descend`] has stopped. It tells no position.
    fn raw(&self, (value, parts): (RawValue<'_>, &[Text])) -> Result<bool> {
        match parts.first() {
            None => match (self.test, value.as_text()) {
                (Test::Compare(comparison, Value::String(operand)), Some(text))
                    if self.context.collation.is_simple() =>
                {
                    Ok(comparison.accepts(text.cmp(str::as_bytes(operand))))
                }
                _ => self.leaf(&value.to_value(), &mut None),
            },
            Some(part) if position(part).is_some() => {
                self.array(value.to_value().as_list(), parts, &mut None)
            }
            Some(_) => {
                any(value.items().filter(|item| item.is_doc()), |doc| self.raw(descend(doc, parts)))
            }
        }
    }

    /// The next part may name a field of each element, or the position of one.
    fn array(&self, items: &[Value], parts: &[Text], matched: &mut Matched) -> Result<bool> {
        let (named, rest) = (position(&parts[0]), &parts[1..]);
        any_element(items, matched, |index, item| {
            if let Value::Doc(doc) = item
                && self.document(doc, parts, &mut None)?
            {
                return Ok(true);
            }
            match item {
                _ if named != Some(index) => Ok(false),
                _ if rest.is_empty() => self.value(item, &mut None),
                Value::Doc(doc) => self.document(doc, rest, &mut None),
                Value::Array(inner) => self.array(inner, rest, &mut None),
                _ => Ok(false),
            }
        })
    }

    fn value(&self, value: &Value, matched: &mut Matched) -> Result<bool> {
        self.test.accepts(value, self.context, matched)
    }
}

impl Test {
    fn is_about_arrays(&self) -> bool {
        matches!(self, Self::Size(_) | Self::ElementFields(_) | Self::ElementValue(_))
    }

    fn accepts(&self, value: &Value, context: &Context, matched: &mut Matched) -> Result<bool> {
        let elements = value.as_array().unwrap_or_default();
        Ok(match self {
            Self::Compare(comparison, operand) => compares(value, *comparison, operand, context),
            Self::In(values, patterns) => {
                let value = if value.is_missing() { &Value::Null } else { value };
                values.contains(&key::encode(value, &context.collation))
                    || any(patterns, |pattern| pattern.accepts(value))?
            }
            Self::Regex(pattern) => pattern.accepts(value)?,
            Self::Exists => !value.is_missing(),
            Self::Type(codes) => codes.contains(&value.type_code()),
            Self::Mod(divisor, remainder) => {
                value.truncated().is_some_and(|number| number.wrapping_rem(*divisor) == *remainder)
            }
            Self::Bits { all, set, positions } => has_bits(value, *all, *set, positions),
            Self::Size(size) => value.as_array().is_some_and(|items| items.len() == *size),
            Self::ElementValue(node) => {
                any_element(elements, matched, |_, item| node.accepts(item, context))?
            }
            Self::ElementFields(node) => any_element(elements, matched, |_, item| match item {
                Value::Doc(doc) => node.matches(Input::Doc(doc), context, &mut None),
                Value::Array(inner) => {
                    let by_position = inner
                        .iter()
                        .enumerate()
                        .map(|(index, item)| (index.to_string().into(), item.clone()));
                    node.matches(Input::Doc(&by_position.collect()), context, &mut None)
                }
                _ => Ok(false),
            })?,
        })
    }
}

/// Values compare only within their rank, and NaN only equals itself.
fn compares(value: &Value, comparison: Comparison, operand: &Value, context: &Context) -> bool {
    let value = if value.is_missing() { &Value::Null } else { value };
    let comparable = matches!(operand, Value::MinKey | Value::MaxKey)
        || value.rank() == operand.rank() && value.is_nan() == operand.is_nan();
    comparable && comparison.accepts(value.compare(operand, &context.collation))
}

fn has_bits(value: &Value, all: bool, set: bool, positions: &[u32]) -> bool {
    let check = |bit: &dyn Fn(u32) -> bool| {
        let wanted = |&position: &u32| bit(position) == set;
        if all { positions.iter().all(wanted) } else { positions.iter().any(wanted) }
    };
    match (value, value.as_whole()) {
        (Value::Binary(_, bytes), _) => check(&|position| {
            bytes.get(position as usize / 8).is_some_and(|byte| byte >> (position % 8) & 1 == 1)
        }),
        // Numbers are sign-extended.
        (_, Some(number)) => check(&|position| number >> position.min(63) & 1 == 1),
        _ => false,
    }
}
