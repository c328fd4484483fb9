//! Applying a sorted list of edits in one walk of a document.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use super::operator::Operator;
use super::resolve::filter_name;
use crate::path::{is_operator, position};
use crate::{Context, Doc, Result, Text, Value, bail, code, ensure};

/// The most nulls that setting a position past the end of an array may add.
const MAX_PADDING: usize = 1_500_000;
/// With more edits than this at one level, fields are found by hashing.
const FEW_EDITS: usize = 16;

/// One update on its way through one document.
pub(super) struct Pass<'a> {
    pub(super) context: &'a Context,
    /// Set by an operator that counts as a modification even if it changes no byte.
    pub(super) touched: Cell<bool>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        Self { context, touched: Cell::new(false) }
    }
}

pub(super) struct Edit<'a> {
    parts: Cow<'a, [Text]>,
    operator: &'a Operator,
}

impl<'a> Edit<'a> {
    pub(super) fn new(parts: impl Into<Cow<'a, [Text]>>, operator: &'a Operator) -> Self {
        Self { parts: parts.into(), operator }
    }
}

pub(super) fn dotted(parts: &[Text]) -> String {
    parts.iter().map(|part| &**part).collect::<Vec<_>>().join(".")
}

/// Sorts names as text and positions as numbers. Returns a path at which two edits collide.
pub(super) fn sort_and_find_conflict(edits: &mut [Edit<'_>]) -> Option<String> {
    fn rank(part: &Text) -> (bool, &str, Option<usize>) {
        let is_name = filter_name(part).is_none();
        position(part).map_or((is_name, part, None), |index| (is_name, "0", Some(index)))
    }
    edits.sort_by(|left, right| left.parts.iter().map(rank).cmp(right.parts.iter().map(rank)));
    edits.windows(2).find_map(|pair| {
        let (left, right) = (&pair[0].parts, &pair[1].parts);
        let shared =
            left.iter().zip(right.iter()).take_while(|(left, right)| left == right).count();
        // One value cannot be updated both as an array and as an object.
        let collides = match (left.get(shared), right.get(shared)) {
            (Some(left), Some(right)) => {
                filter_name(left).is_some() != filter_name(right).is_some()
            }
            _ => true,
        };
        collides.then(|| dotted(&left[..shared]))
    })
}

/// Refuses to look for `part` in a value that can have no such child.
pub(super) fn check_viable(value: &Value, part: &str) -> Result<()> {
    match value {
        Value::Missing | Value::Doc(_) => Ok(()),
        Value::Array(_) if array_index(part).is_some() => Ok(()),
        _ => {
            bail!(code::PATH_NOT_VIABLE, "Cannot create or reach field '{part}' in element {value}")
        }
    }
}

fn array_index(part: &str) -> Option<usize> {
    part.parse().ok().filter(|_| !part.starts_with('+'))
}

pub(super) fn apply(doc: Doc, edits: &[Edit<'_>], pass: &Pass<'_>) -> Result<Doc> {
    if let [only] = edits
        && let Some(name) = only.parts.first().filter(|name| !is_operator(name))
    {
        let new = in_value(doc.get(name), edits, 1, pass)?;
        return Ok(doc.spliced(name, new));
    }
    in_document(doc, edits, 0, pass)
}

/// Runs of edits that continue with the same name.
fn branches<'a>(
    edits: &'a [Edit<'a>],
    depth: usize,
) -> impl Iterator<Item = (&'a Text, &'a [Edit<'a>])> {
    edits
        .chunk_by(move |left, right| left.parts[depth] == right.parts[depth])
        .map(move |run| (&run[0].parts[depth], run))
}

/// The new form of a value, given the edits whose first `depth` parts lead to it.
fn in_value(value: Value, edits: &[Edit<'_>], depth: usize, pass: &Pass<'_>) -> Result<Value> {
    if let [edit] = edits
        && edit.parts.len() == depth
    {
        if edit.operator.always_modifies(&value) {
            pass.touched.set(true);
        }
        return edit.operator.apply(value, &edit.parts[depth - 1], pass.context);
    }
    for edit in edits.iter().filter(|edit| !matches!(edit.operator, Operator::Unset)) {
        check_viable(&value, &edit.parts[depth])?;
    }
    Ok(match value {
        Value::Doc(doc) => in_document(doc, edits, depth, pass)?.into(),
        Value::Array(items) => in_array(Arc::unwrap_or_clone(items), edits, depth, pass)?.into(),
        Value::Missing => Some(in_document(Doc::new(), edits, depth, pass)?)
            .filter(|made| !made.is_empty())
            .into(),
        scalar => scalar,
    })
}

fn in_document(doc: Doc, edits: &[Edit<'_>], depth: usize, pass: &Pass<'_>) -> Result<Doc> {
    let mut fields = doc.into_fields();
    let places: Option<HashMap<Text, usize>> = (edits.len() > FEW_EDITS).then(|| {
        fields.iter().enumerate().rev().map(|(place, field)| (field.0.clone(), place)).collect()
    });
    for (name, edits) in branches(edits, depth) {
        let place = match &places {
            Some(places) => places.get(name).copied(),
            None => fields.iter().position(|field| field.0 == *name),
        };
        let old = place.map(|place| std::mem::take(&mut fields[place].1)).unwrap_or_default();
        let new = in_value(old, edits, depth + 1, pass)?;
        let storable = depth > 0 || new.is_missing() || !is_operator(name);
        ensure!(
            storable,
            code::DOLLAR_PREFIXED_FIELD_NAME,
            "an update cannot set the top-level field '{name}'"
        );
        match place {
            Some(place) => fields[place].1 = new,
            None => fields.push((name.clone(), new)),
        }
    }
    Ok(Doc::from_fields(fields))
}

fn in_array(
    mut items: Vec<Value>,
    edits: &[Edit<'_>],
    depth: usize,
    pass: &Pass<'_>,
) -> Result<Vec<Value>> {
    for (name, edits) in branches(edits, depth) {
        let Some(index) = array_index(name) else { continue };
        let old = items.get_mut(index).map(std::mem::take).unwrap_or_default();
        let new = in_value(old, edits, depth + 1, pass)?;
        if let Some(item) = items.get_mut(index) {
            *item = new.or_null();
        } else if !new.is_missing() {
            let near = index - items.len() <= MAX_PADDING;
            ensure!(
                near,
                code::CANNOT_BACKFILL_ARRAY,
                "cannot pad an array with more than {MAX_PADDING} nulls"
            );
            items.resize(index, Value::Null);
            items.push(new);
        }
    }
    Ok(items)
}
