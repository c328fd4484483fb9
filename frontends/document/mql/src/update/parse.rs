//! From an update document to operators on paths.

use std::collections::BTreeMap;

use super::edit::{Edit, sort_and_find_conflict};
use super::operator::{NAMES, Operator};
use super::resolve::filter_name;
use super::{Kind, Operators, Update};
use crate::code::{self, BAD_VALUE, FAILED_TO_PARSE};
use crate::filter::Node;
use crate::pipeline::Pipeline;
use crate::{Context, Doc, Filter, Path, Result, Text, Value, bail, ensure, suggestion};

impl Update {
    /// Parses an update document, a replacement or a pipeline.
    pub(crate) fn parse(spec: &Value, array_filters: &[Doc], context: &Context) -> Result<Self> {
        let part = context.for_part();
        let context = &part;
        let kind = match spec {
            Value::Doc(spec) if spec.names().next().is_some_and(crate::path::is_operator) => {
                Kind::Operators(Operators::parse(spec, array_filters, context)?)
            }
            Value::Doc(replacement) => Kind::Replacement(replacement.clone()),
            Value::Array(stages) => {
                ensure!(
                    array_filters.is_empty(),
                    FAILED_TO_PARSE,
                    "a pipeline update takes no arrayFilters"
                );
                Kind::Pipeline(Box::new(Pipeline::for_update(stages, context)?))
            }
            _ => bail!(FAILED_TO_PARSE, "an update must be an object or a pipeline, not {spec}"),
        };
        Ok(Self { kind, context: part })
    }
}

impl Operators {
    fn parse(spec: &Doc, array_filters: &[Doc], context: &Context) -> Result<Self> {
        let array_filters = parse_array_filters(array_filters, context)?;
        let mut changes = Vec::new();
        for (name, fields) in spec.iter() {
            if !NAMES.contains(&&*name) {
                bail!(FAILED_TO_PARSE, "Unknown modifier: {name}{}", suggestion(&name, NAMES));
            }
            let Value::Doc(fields) = fields else {
                bail!(FAILED_TO_PARSE, "{name} takes an object of fields, not {fields}");
            };
            for (path, operand) in fields.iter() {
                context.count_field(&path, &operand)?;
                let path = parse_path(path)?;
                if name == "$rename" {
                    context.count_field(operand.as_str().unwrap_or_default(), &operand)?;
                    changes.push((
                        rename_target(&path, &operand)?,
                        Operator::RenameFrom(path.clone()),
                    ));
                    changes.push((path, Operator::Unset));
                } else {
                    let operator = Operator::parse(&name, &path, operand, context)?;
                    changes.push((path, operator));
                }
            }
        }

        let used = || {
            changes.iter().flat_map(|change| change.0.parts()).filter_map(|part| filter_name(part))
        };
        if let Some(name) =
            used().find(|name| !name.is_empty() && !array_filters.contains_key(*name))
        {
            bail!(BAD_VALUE, "No array filter found for identifier '{name}'");
        }
        let mut edits: Vec<_> =
            changes.iter().map(|(path, operator)| Edit::new(path.parts(), operator)).collect();
        if let Some(path) = sort_and_find_conflict(&mut edits) {
            bail!(
                code::CONFLICTING_UPDATE_OPERATORS,
                "the update would create a conflict at '{path}'"
            );
        }
        if let Some(name) = array_filters.keys().find(|name| !used().any(|used| *name == used)) {
            bail!(
                FAILED_TO_PARSE,
                "The array filter for identifier '{name}' was not used in the update"
            );
        }
        Ok(Self { changes, array_filters })
    }
}

fn parse_path(text: Text) -> Result<Path> {
    let path = Path::new(text)?;
    let parts = path.parts();
    ensure!(
        parts.iter().all(|part| !part.is_empty()),
        code::EMPTY_FIELD_NAME,
        "the update path '{path}' has an empty field name"
    );
    ensure!(
        parts.iter().filter(|part| *part == "$").count() <= 1,
        BAD_VALUE,
        "Too many positional ('$') elements in path '{path}'"
    );
    ensure!(
        !is_dynamic(&parts[0]),
        BAD_VALUE,
        "the update path '{path}' cannot start with a position"
    );
    Ok(path)
}

fn is_dynamic(part: &Text) -> bool {
    part == "$" || filter_name(part).is_some()
}

fn rename_target(source: &Path, operand: &Value) -> Result<Path> {
    let Some(target) = operand.as_str().filter(|target| !target.contains('\0')) else {
        bail!(BAD_VALUE, "the new name for $rename of '{source}' must be a string");
    };
    let target = parse_path(target.into())?;
    let apart = !source.covers(&target) && !target.covers(source);
    ensure!(
        apart,
        BAD_VALUE,
        "the source and target of $rename must not be on the same path: '{source}'"
    );
    let fixed = !source.parts().iter().chain(target.parts()).any(is_dynamic);
    ensure!(fixed, BAD_VALUE, "the paths of $rename cannot hold positional operators");
    Ok(target)
}

fn parse_array_filters(specs: &[Doc], context: &Context) -> Result<BTreeMap<Text, Filter>> {
    let mut filters = BTreeMap::new();
    for spec in specs {
        let filter = Filter::parse(spec, context)?;
        let mut names = Vec::new();
        let whole_document = filter.root().any(&mut |node| {
            if let Node::Field(path, _) = node {
                names.push(path.parts()[0].clone());
            }
            matches!(node, Node::Expr(_) | Node::Schema(_))
        });
        ensure!(
            !whole_document,
            code::QUERY_FEATURE_NOT_ALLOWED,
            "an array filter cannot use $expr or $jsonSchema"
        );
        names.dedup();
        let [name] = &names[..] else {
            bail!(FAILED_TO_PARSE, "an array filter must use exactly one identifier: {spec}");
        };
        let valid = name.starts_with(|first: char| first.is_ascii_lowercase())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric());
        ensure!(
            valid,
            BAD_VALUE,
            "array filter identifier '{name}' must be alphanumeric and start in lower case"
        );
        let fresh = filters.insert(name.clone(), filter).is_none();
        ensure!(
            fresh,
            FAILED_TO_PARSE,
            "Found multiple array filters with the identifier '{name}'"
        );
    }
    Ok(filters)
}
