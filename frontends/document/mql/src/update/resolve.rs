//! Turning an update's paths into the concrete places of one document.

use super::Operators;
use super::edit::{self, Edit, Pass};
use super::operator::Operator;
use crate::code::{self, BAD_VALUE};
use crate::path::position;
use crate::{Doc, Filter, Path, Result, Text, Value, bail, ensure, error};

/// The `name` of a `$[name]` part; empty for `$[]`.
pub(super) fn filter_name(part: &str) -> Option<&str> {
    part.strip_prefix("$[")?.strip_suffix(']')
}

fn child(value: &Value, part: &str) -> Value {
    match value {
        Value::Array(items) => {
            position(part).and_then(|index| items.get(index)).cloned().unwrap_or_default()
        }
        other => other.get(part),
    }
}

impl Operators {
    /// `query` is absent when the document is being inserted.
    pub(super) fn apply(&self, doc: &Doc, query: Option<&Filter>, pass: &Pass<'_>) -> Result<Doc> {
        let root = Value::Doc(doc.clone());
        let mut moves = Vec::new();
        let mut edits = Vec::with_capacity(self.changes.len());
        for (path, operator) in &self.changes {
            match operator {
                Operator::SetOnInsert(_) if query.is_some() => {}
                Operator::RenameFrom(source) => {
                    moves.extend(
                        moved_value(&root, source, path)?.map(|value| (path, Operator::Set(value))),
                    );
                }
                _ if !path.as_str().contains('$') => edits.push(Edit::new(path.parts(), operator)),
                _ => {
                    let matched = match query {
                        Some(query) if path.parts().iter().any(|part| part == "$") => {
                            query.matched_position(doc)?
                        }
                        _ => None,
                    };
                    let mut found =
                        |parts: &[Text]| edits.push(Edit::new(parts.to_vec(), operator));
                    self.expand(&root, &mut path.parts().to_vec(), 0, matched, &mut found)?;
                }
            }
        }
        edits.extend(moves.iter().map(|(path, operator)| Edit::new(path.parts(), operator)));
        if let Some(path) = edit::sort_and_find_conflict(&mut edits) {
            bail!(code::CONFLICTING_UPDATE_OPERATORS, "Update created a conflict at '{path}'");
        }
        edit::apply(doc.clone(), &edits, pass)
    }

    /// Reports each concrete path that `parts` stands for. `value` lies at `parts[..depth]`.
    fn expand(
        &self,
        value: &Value,
        parts: &mut [Text],
        depth: usize,
        matched: Option<usize>,
        found: &mut impl FnMut(&[Text]),
    ) -> Result<()> {
        let Some(part) = parts.get(depth).cloned() else {
            found(parts);
            return Ok(());
        };
        let mut steps = Vec::new();
        if let Some(name) = filter_name(&part) {
            let Value::Array(items) = value else {
                bail!(
                    BAD_VALUE,
                    "'{}' must be an array in order to apply array updates",
                    edit::dotted(&parts[..depth])
                );
            };
            for (index, item) in items.iter().enumerate() {
                let named = || Doc::from_fields(vec![(part.slice_ref(name), item.clone())]);
                if self
                    .array_filters
                    .get(name)
                    .map_or(Ok(true), |filter| filter.matches(&named()))?
                {
                    steps.push(index.to_string().into());
                }
            }
        } else if part == "$" {
            let unmatched = || {
                error!(
                    BAD_VALUE,
                    "The positional operator did not find the match needed from the query"
                )
            };
            steps.push(matched.ok_or_else(unmatched)?.to_string().into());
        } else {
            steps.push(part.clone());
        }
        for step in steps {
            parts[depth] = step;
            self.expand(&child(value, &parts[depth]), parts, depth + 1, matched, found)?;
        }
        parts[depth] = part;
        Ok(())
    }
}

/// The value that `$rename` moves, if the source exists. Neither end may lie inside an array.
fn moved_value(root: &Value, source: &Path, target: &Path) -> Result<Option<Value>> {
    let mut value = root.clone();
    let mut in_array = false;
    for part in source.parts() {
        edit::check_viable(&value, part)?;
        in_array |= value.as_array().is_some();
        value = child(&value, part);
    }
    if value.is_missing() {
        return Ok(None);
    }
    ensure!(
        !in_array,
        BAD_VALUE,
        "The source field of $rename cannot be an array element: '{source}'"
    );
    let overwrites_id = target.parts()[0] == "_id" && !root.get("_id").is_missing();
    ensure!(
        !overwrites_id,
        code::IMMUTABLE_FIELD,
        "$rename would modify the immutable field '_id'"
    );
    target.parts().iter().try_fold(root.clone(), |parent, part| {
        ensure!(
            parent.as_array().is_none(),
            BAD_VALUE,
            "The destination of $rename cannot be an array element: '{target}'"
        );
        Ok::<_, crate::Error>(parent.get(part))
    })?;
    Ok(Some(value))
}
