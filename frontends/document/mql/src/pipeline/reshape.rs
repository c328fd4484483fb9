//! Stages that turn one document into others: `$unwind`, `$replaceRoot` and `$redact`.

use super::{Row, Rows};
use crate::expr::Expr;
use crate::input::Input;
use crate::value::RawValue;
use crate::{Context, Doc, Options, Path, Result, Value, bail, doc, error};

/// A parsed `$unwind`.
#[derive(Clone)]
pub(crate) struct Unwind {
    pub(super) path: Path,
    pub(super) index: Option<Path>,
    pub(super) keep_empty: bool,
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

    pub(super) fn run(self, input: Rows, context: Context) -> Rows {
        let (mut input, mut current) = (input.fuse(), Unwinding::default());
        Box::new(std::iter::from_fn(move || {
            loop {
                if let Some(row) = current.next(&self) {
                    return Some(context.step().map(|()| row));
                }
                match input.next()? {
                    Ok(row) => current = Unwinding::new(&self, row),
                    failure => return Some(failure),
                }
            }
        }))
    }

    /// Visits the rows that it makes of one. The elements of a borrowed document stay where they are.
    pub(super) fn visit(
        &self,
        input: Input<'_>,
        context: &Context,
        visit: &mut impl FnMut(Input<'_>) -> Result<()>,
    ) -> Result<()> {
        if let Input::Borrowed(doc) = input
            && self.index.as_ref().is_none_or(|index| index.parts().len() == 1)
            && let Some(array) = input.raw(&self.path).filter(|it| it.items().next().is_some())
        {
            // Should a real document be needed for each element, the array is left out of it only once.
            let without_array = doc.with(self.path.parts(), RawValue::NULL);
            return array.items().zip(0_i64..).try_for_each(|(item, position)| {
                context.step()?;
                let (row, position) =
                    (without_array.with(self.path.parts(), item), position.to_le_bytes());
                match &self.index {
                    Some(index) => {
                        visit(Input::Borrowed(&row.with(index.parts(), RawValue::long(&position))))
                    }
                    None => visit(Input::Borrowed(&row)),
                }
            });
        }
        let mut unwinding = Unwinding::new(self, input.to_row());
        while let Some(row) = unwinding.next(self) {
            context.step()?;
            visit(Input::Row(&row))?;
        }
        Ok(())
    }

    /// `row` with `item` in place of the array.
    pub(super) fn output(&self, row: &Row, item: Value, position: Value) -> Row {
        let mut row = row.clone();
        self.path.set(&mut row.doc, item);
        if let Some(index) = &self.index {
            index.set(&mut row.doc, position);
        }
        row
    }
}

/// One row that is being unwound.
#[derive(Default)]
struct Unwinding {
    row: Row,
    array: Value,
    next: usize,
    /// The one item of a row that has no elements, and is kept.
    whole: Option<Value>,
}

impl Unwinding {
    fn new(unwind: &Unwind, mut row: Row) -> Self {
        row.doc = Doc::from_fields(row.doc.into_fields());
        let array = unwind.path.get(&row.doc);
        let whole = match array.as_array() {
            Some([]) => unwind.keep_empty.then_some(Value::Missing),
            Some(_) => {
                // A nested array would otherwise be decoded again for each of its elements.
                unwind.path.set(&mut row.doc, Value::Null);
                None
            }
            None => (unwind.keep_empty || !array.is_nullish()).then(|| array.clone()),
        };
        Self { row, array, next: 0, whole }
    }

    fn next(&mut self, unwind: &Unwind) -> Option<Row> {
        if let Some(whole) = self.whole.take() {
            return Some(unwind.output(&self.row, whole, Value::Null));
        }
        let item = self.array.as_array()?.get(self.next)?.clone();
        self.next += 1;
        Some(unwind.output(&self.row, item, Value::Long(self.next as i64 - 1)))
    }
}

pub(super) fn replace_root(root: &Expr, input: Input<'_>, context: &Context) -> Result<Doc> {
    let root = root.evaluate_input(input, context)?;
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
