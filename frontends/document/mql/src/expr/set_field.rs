//! `$setField` and `$unsetField`.
//!
//! A field that is missing keeps its place until the document is complete, as in MongoDB. So calls that are nested
//! in one another are evaluated as one, together with the object that the innermost may take.

use super::{Expr, Scope};
use crate::{Doc, Result, Text, Value, bail, ensure};

impl Expr {
    /// The expression that sets a field in this one's value.
    pub(super) fn with_field(self, name: Self, value: Self) -> Self {
        let (input, mut changes) = match self {
            Self::SetFields(input, changes) => (input, changes),
            input => (Box::new(input), Vec::new()),
        };
        changes.push([name, value]);
        Self::SetFields(input, changes)
    }
}

pub(super) fn evaluate(input: &Expr, changes: &[[Expr; 2]], scope: &Scope<'_>) -> Result<Value> {
    let names = changes.iter().map(|[name, _]| field_name(name.value(scope)?));
    let names = names.collect::<Result<Vec<_>>>()?;
    let mut fields = match input {
        Expr::Object(fields) => scope.fields(fields).collect::<Result<Vec<_>>>()?,
        _ => match input.value(scope)? {
            Value::Doc(doc) => doc.iter().collect(),
            other if other.is_nullish() => return Ok(Value::Null),
            other => bail!(
                4161105,
                "$setField and $unsetField need an object, and found {other} of type {}",
                other.type_name()
            ),
        },
    };
    for (name, [_, value]) in names.into_iter().zip(changes) {
        let value = value.value(scope)?;
        match fields.iter_mut().find(|field| field.0 == name) {
            Some(field) => field.1 = value,
            None => fields.push((name, value)),
        }
    }
    Ok(Doc::from_fields(fields).into())
}

fn field_name(value: Value) -> Result<Text> {
    let Some(name) = value.as_str() else {
        bail!(4161107, "the field of $setField or $unsetField must be a string, not {value}")
    };
    ensure!(!name.contains('\0'), 9534700, "a field name cannot hold a zero byte");
    Ok(name.into())
}
