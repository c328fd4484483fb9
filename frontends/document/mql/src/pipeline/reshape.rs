//! Stages that turn one document into others: `$unwind`, `$replaceRoot` and `$redact`.

use super::{Row, Rows};
use crate::expr::Expr;
use crate::{Context, Doc, Options, Path, Result, Value, bail, doc, error};

/// A parsed `$unwind`.
#[derive(Clone)]
pub(crate) struct Unwind {
    pub(super) path: Path,
    index: Option<Path>,
    keep_empty: bool,
}

impl Unwind {
    pub(super) fn parse(operand: &Value) -> Result<Self> {
        let spec = match operand {
            Value::String(_) => doc! { "path": operand.clone() }.into(),
            Value::Doc(_) => operand.clone(),
            _ => bail!(15981, "$unwind takes a path or an object, not {operand}"),
        };
        let options =
            Options::of("$unwind", &spec, "path includeArrayIndex preserveNullAndEmptyArrays")?;
        let path = options.text("path")?.ok_or_else(|| error!(28812, "$unwind needs a path"))?;
        let path = path
            .strip_prefix('$')
            .ok_or_else(|| error!(28818, "the path of $unwind must start with '$': {path}"))?;
        Ok(Self {
            path: Path::strict(path)?,
            index: options.text("includeArrayIndex")?.map(Path::strict).transpose()?,
            keep_empty: options.is_set("preserveNullAndEmptyArrays")?,
        })
    }

    pub(super) fn run(self, mut input: Rows, context: Context) -> Rows {
        // The row being unwound, its array and the next position in it.
        let (mut current, mut array, mut next) = (Row::default(), Value::from(Vec::new()), 0);
        Box::new(std::iter::from_fn(move || {
            loop {
                if let Some(item) = array.as_array().and_then(|items| items.get(next)) {
                    next += 1;
                    return Some(context.step().map(|()| {
                        self.output(&current, item.clone(), Value::Long(next as i64 - 1))
                    }));
                }
                current = match input.next()? {
                    Ok(row) => Row { doc: Doc::from_fields(row.doc.into_fields()), ..row },
                    failure => return Some(failure),
                };
                (array, next) = (self.path.get(&current.doc), 0);
                let whole = match array.as_array() {
                    Some([]) if self.keep_empty => Value::Missing,
                    None if self.keep_empty || !array.is_nullish() => array.clone(),
                    _ => continue,
                };
                return Some(Ok(self.output(&current, whole, Value::Null)));
            }
        }))
    }

    fn output(&self, row: &Row, item: Value, position: Value) -> Row {
        let mut row = row.clone();
        self.path.set(&mut row.doc, item);
        if let Some(index) = &self.index {
            index.set(&mut row.doc, position);
        }
        row
    }
}

pub(super) fn replace_root(root: &Expr, row: &Row, context: &Context) -> Result<Doc> {
    let root = root.evaluate_row(row, context)?;
    root.check_limits()?;
    let Value::Doc(doc) = root else {
        bail!(40228, "the new root must be an object, and is {root}")
    };
    Ok(doc)
}

pub(super) fn parse_redact(operand: &Value, context: &Context) -> Result<Expr> {
    let mut context = context.clone();
    for verdict in ["KEEP", "PRUNE", "DESCEND"] {
        context.define(verdict, verdict.to_lowercase().into());
    }
    Expr::parse_rebased(operand, &context)
}

pub(super) fn redact(
    verdict: &Expr,
    root: &Doc,
    level: &Doc,
    context: &Context,
) -> Result<Option<Doc>> {
    fn descend(value: Value, visit: &dyn Fn(&Doc) -> Result<Option<Doc>>) -> Result<Value> {
        match value {
            Value::Doc(doc) => Ok(visit(&doc)?.into()),
            Value::Array(items) => items
                .iter()
                .map(|item| descend(item.clone(), visit))
                .filter(|item| !matches!(item, Ok(Value::Missing)))
                .collect(),
            scalar => Ok(scalar),
        }
    }
    let visit = |inner: &Doc| redact(verdict, root, inner, context);
    match verdict.evaluate_rebased(root, &level.clone().into(), context)?.as_str() {
        Some("keep") => Ok(Some(level.clone())),
        Some("prune") => Ok(None),
        Some("descend") => level
            .iter()
            .map(|(name, value)| Ok((name, descend(value, &visit)?)))
            .collect::<Result<_>>()
            .map(Some),
        _ => bail!(17053, "$redact must give $$KEEP, $$PRUNE or $$DESCEND"),
    }
}
