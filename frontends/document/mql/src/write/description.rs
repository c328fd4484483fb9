//! MongoDB's `updateDescription`, from a document before and after.
//!
//! Whichever way it is made, applying it to the old document gives the new one. The ways differ in how
//! deep they look. Operators report the paths that they named, so setting a subdocument reports all of
//! it. A pipeline names none, so it reports the smallest parts that differ, where that saves space.

use std::collections::HashMap;

use crate::value::MAX_DOCUMENT_BYTES;
use crate::{Doc, Text, Value, doc, is_operator};

/// What MongoDB's encoding of a difference takes for a document, an array, a list of fields of one kind,
/// a new length, and the whole. They decide where it stops descending, and so what a client sees.
const DOCUMENT_BYTES: usize = 5;
const ARRAY_BYTES: usize = 9;
const SECTION_BYTES: usize = 8;
const RESIZE_BYTES: usize = 7;
const ENVELOPE_BYTES: usize = 15;

/// How a document was changed.
#[derive(Clone, Copy)]
pub(super) enum Method<'a> {
    Replacement,
    /// The update's own document, such as `{$set: ...}`.
    Operators(&'a Doc),
    Pipeline,
}

impl<'a> Method<'a> {
    pub(super) fn of(update: Option<&'a Value>) -> Self {
        match update {
            Some(Value::Doc(operators)) if operators.starts_with_operator() => {
                Self::Operators(operators)
            }
            Some(Value::Array(_)) => Self::Pipeline,
            _ => Self::Replacement,
        }
    }

    /// `None` if the change is to be reported as a replacement.
    pub(super) fn describe(self, old: &Doc, new: &Doc) -> Option<Doc> {
        let changes = match self {
            Self::Replacement => return None,
            Self::Operators(operators) => {
                let paths = named_paths(operators);
                let paths: Vec<Vec<&str>> =
                    paths.iter().map(|it| it.split('.').collect()).collect();
                let paths: Vec<&[&str]> = paths.iter().map(Vec::as_slice).collect();
                along(&paths, fields(old), fields(new))
            }
            Self::Pipeline => {
                let (changes, bytes) = between_documents(old, new);
                (bytes + ENVELOPE_BYTES < new.size()).then_some(changes)?
            }
        };
        let mut description = Description::default();
        description.add("", changes)?;
        Some(doc! {
            "updatedFields": Doc::from_fields(description.updated),
            "removedFields": description.removed,
            "truncatedArrays": description.truncated,
        })
    }
}

/// What became of a field or an element.
enum Outcome {
    Set(Value),
    Removed,
    /// Changes inside it, and an array's new length if it is shorter.
    Within(Changes, Option<usize>),
}

type Changes = Vec<(Text, Outcome)>;

#[derive(Default)]
struct Description {
    updated: Vec<(Text, Value)>,
    removed: Vec<Value>,
    truncated: Vec<Value>,
    path_bytes: usize,
}

impl Description {
    /// `None` if the paths, which repeat their prefixes, outgrow a document.
    fn add(&mut self, prefix: &str, changes: Changes) -> Option<()> {
        for (name, outcome) in changes {
            let path = format!("{prefix}{name}");
            self.path_bytes =
                Some(self.path_bytes + path.len()).filter(|&bytes| bytes <= MAX_DOCUMENT_BYTES)?;
            match outcome {
                Outcome::Set(value) => self.updated.push((path.into(), value)),
                Outcome::Removed => self.removed.push(path.into()),
                Outcome::Within(changes, length) => {
                    let cut = |it| doc! { "field": path.as_str(), "newSize": Value::count(it) };
                    self.truncated.extend(length.map(cut).map(Value::from));
                    self.add(&format!("{path}."), changes)?;
                }
            }
        }
        Some(())
    }
}

/// Unlike `==`, this goes by the bits of a double.
fn is_same(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Double(old), Value::Double(new)) => old.to_bits() == new.to_bits(),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new.iter()).all(|(old, new)| is_same(old, new))
        }
        _ => old == new,
    }
}

fn fields(doc: &Doc) -> Vec<(Text, Value)> {
    doc.iter().collect()
}

fn elements(items: &[Value]) -> Vec<(Text, Value)> {
    items.iter().enumerate().map(|(index, item)| (index.to_string().into(), item.clone())).collect()
}

/// Where an operator adds elements to an array, its name stands for their positions.
fn named_paths(operators: &Doc) -> Vec<String> {
    let mut paths = Vec::new();
    for (operator, arguments) in operators.iter() {
        for (path, argument) in arguments.as_doc().into_iter().flat_map(Doc::iter) {
            paths.push(match &*operator {
                "$push" | "$addToSet" if argument.get("$sort").is_missing() => {
                    format!("{path}.{operator}")
                }
                _ => path.to_string(),
            });
            paths.extend(argument.as_str().filter(|_| operator == "$rename").map(str::to_owned));
        }
    }
    paths
}

/// What differs, looking no deeper than `paths` go.
fn along(paths: &[&[&str]], old: Vec<(Text, Value)>, new: Vec<(Text, Value)>) -> Changes {
    let mut by_head: HashMap<&str, Vec<&[&str]>> = HashMap::new();
    for (&head, rest) in paths.iter().filter_map(|path| path.split_first()) {
        let is_positional = head == "$" || head.starts_with("$[");
        by_head.entry(if is_positional { "$" } else { head }).or_default().push(rest);
    }
    let mut before: HashMap<&str, &Value> = old.iter().map(|(name, it)| (&**name, it)).collect();
    let mut changes = Vec::new();
    for (name, value) in new {
        let within = match before.remove(&*name) {
            Some(earlier) if is_same(earlier, &value) => continue,
            Some(earlier) => {
                let deeper = [&*name, "$"].into_iter().filter_map(|head| by_head.get(head));
                inside(&deeper.flatten().copied().collect::<Vec<_>>(), earlier, &value)
            }
            // The nulls that fill an array up to a new element go without saying.
            None if ![&*name, "$push", "$addToSet"].iter().any(|it| by_head.contains_key(it)) => {
                continue;
            }
            None => None,
        };
        changes.push((name, within.map_or(Outcome::Set(value), |it| Outcome::Within(it, None))));
    }
    let removed = old.iter().filter(|(name, _)| before.contains_key(&**name));
    changes.extend(removed.map(|(name, _)| (name.clone(), Outcome::Removed)));
    changes
}

/// `None` if the value is to be reported whole.
fn inside(paths: &[&[&str]], old: &Value, new: &Value) -> Option<Changes> {
    if paths.is_empty() || paths.iter().any(|path| path.is_empty()) {
        return None;
    }
    let (old, new) = match (old, new) {
        (Value::Doc(old), Value::Doc(new)) => return Some(along(paths, fields(old), fields(new))),
        (Value::Array(old), Value::Array(new)) if old.len() <= new.len() => (old, new),
        _ => return None,
    };
    let changed = old.iter().zip(new.iter()).filter(|(old, new)| !is_same(old, new)).count();
    let fits = |path: &&[&str]| match path.first() {
        Some(&"$push") => changed == 0 && !old.is_empty(),
        Some(&"$addToSet") => changed == 0,
        Some(head) if is_operator(head) && *head != "$" => changed <= 1,
        _ => true,
    };
    paths.iter().all(fits).then(|| along(paths, elements(old), elements(new)))
}

/// What became of a value that differs, and the size of saying so.
fn between(old: &Value, new: Value) -> (Outcome, usize) {
    let within = match (old, &new) {
        (Value::Doc(old), Value::Doc(new)) => {
            let (changes, bytes) = between_documents(old, new);
            Some((Outcome::Within(changes, None), bytes))
        }
        (Value::Array(old), Value::Array(new)) => Some(between_arrays(old, new)),
        _ => None,
    };
    let whole_bytes = new.size();
    within.filter(|(_, bytes)| *bytes < whole_bytes).unwrap_or((Outcome::Set(new), whole_bytes))
}

/// Fields are paired in order. One that has moved back counts as new.
fn between_documents(old: &Doc, new: &Doc) -> (Changes, usize) {
    let (mut changes, mut unpaired) = (Vec::new(), Vec::new());
    let (mut updated, mut nested, mut inserted, mut removed) = (0, 0, 0, 0);
    let mut after = new.iter().peekable();
    for (name, earlier) in old.iter() {
        match after.next_if(|(next, _)| *next == name) {
            None => unpaired.push(name),
            Some((_, value)) if is_same(&earlier, &value) => {}
            Some((_, value)) => {
                let (outcome, bytes) = between(&earlier, value);
                match outcome {
                    Outcome::Set(_) => updated += name.len() + 2 + bytes,
                    _ => nested += name.len() + 3 + bytes,
                }
                changes.push((name, outcome));
            }
        }
    }
    let added: Vec<_> = after.collect();
    let names: std::collections::HashSet<&str> = added.iter().map(|(name, _)| &**name).collect();
    for name in unpaired.into_iter().filter(|name| !names.contains(&**name)) {
        removed += name.len() + 3;
        changes.push((name, Outcome::Removed));
    }
    for (name, value) in added {
        inserted += name.len() + 2 + value.size();
        changes.push((name, Outcome::Set(value)));
    }
    let sections = [updated, inserted, removed].into_iter().filter(|&bytes| bytes > 0);
    (changes, DOCUMENT_BYTES + nested + sections.map(|it| SECTION_BYTES + it).sum::<usize>())
}

fn between_arrays(old: &[Value], new: &[Value]) -> (Outcome, usize) {
    let length = (new.len() < old.len()).then_some(new.len());
    let (mut changes, mut total) = (Vec::new(), ARRAY_BYTES + length.map_or(0, |_| RESIZE_BYTES));
    for (index, (name, value)) in elements(new).into_iter().enumerate() {
        let earlier = old.get(index).unwrap_or(&Value::Missing);
        if !is_same(earlier, &value) {
            let (outcome, bytes) = between(earlier, value);
            total += name.len() + 3 + bytes;
            changes.push((name, outcome));
        }
    }
    (Outcome::Within(changes, length), total)
}
