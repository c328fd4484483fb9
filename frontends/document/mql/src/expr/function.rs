//! Operators that are plain functions, and the arguments that they receive.

use std::ops::Index;

use super::{Expr, Meter, Scope, arithmetic, arrays, convert, date_text, dates, objects, strings};
use crate::{Collation, Context, Error, Result, Value, error};

pub(super) const MANY: usize = usize::MAX;

pub(super) type Body = fn(&Args<'_>) -> Result<Value>;

/// An operator that evaluates all of its arguments first.
pub(crate) struct Function {
    pub(super) name: &'static str,
    pub(super) shape: Shape,
    /// After a null among this many leading arguments the rest are not evaluated, and cannot fail.
    stops_at_null: usize,
    body: Body,
}

pub(super) enum Shape {
    /// An array of this many arguments, at least and at most.
    Positional(usize, usize),
    /// An object of these names, where `?` marks the optional ones.
    Named(&'static str),
    /// Like `Named`, or else the first argument alone.
    NamedOrBare(&'static str),
}

pub(super) const fn positional(
    name: &'static str,
    least: usize,
    most: usize,
    body: Body,
) -> Function {
    Function { name, shape: Shape::Positional(least, most), stops_at_null: 0, body }
}

pub(super) const fn unary(name: &'static str, body: Body) -> Function {
    positional(name, 1, 1, body)
}

pub(super) const fn binary(name: &'static str, body: Body) -> Function {
    positional(name, 2, 2, body)
}

pub(super) const fn variadic(name: &'static str, body: Body) -> Function {
    positional(name, 0, MANY, body)
}

pub(super) const fn until_null(name: &'static str, body: Body) -> Function {
    variadic(name, body).stopping_at_null(MANY)
}

pub(super) const fn named(name: &'static str, names: &'static str, body: Body) -> Function {
    Function { name, shape: Shape::Named(names), stops_at_null: 0, body }
}

pub(super) const fn named_or_bare(name: &'static str, names: &'static str, body: Body) -> Function {
    Function { name, shape: Shape::NamedOrBare(names), stops_at_null: 0, body }
}

pub(super) fn all() -> impl Iterator<Item = &'static Function> {
    let tables = [
        arithmetic::FUNCTIONS,
        arrays::FUNCTIONS,
        strings::FUNCTIONS,
        objects::FUNCTIONS,
        convert::FUNCTIONS,
        dates::FUNCTIONS,
        date_text::FUNCTIONS,
    ];
    tables.into_iter().flatten()
}

impl Function {
    pub(super) const fn stopping_at_null(self, among_first: usize) -> Self {
        Self { stops_at_null: among_first, ..self }
    }

    pub(super) fn call(&self, arguments: &[Option<Expr>], scope: &Scope<'_>) -> Result<Value> {
        let (mut stopped, mut seen) = (false, 0);
        let mut evaluate = |argument: &Option<Expr>| {
            let wanted = argument.as_ref().filter(|_| !stopped);
            let value = wanted.map_or(Ok(Value::Missing), |expr| expr.value(scope))?;
            seen += 1;
            stopped |= seen <= self.stops_at_null && wanted.is_some() && value.is_nullish();
            Ok::<_, Error>(value)
        };
        let run = |values: &[Value]| {
            (self.body)(&Args {
                name: self.name,
                values,
                arguments,
                context: scope.context,
                meter: scope.meter,
            })
        };
        match arguments {
            [only] => run(&[evaluate(only)?]),
            [left, right] => run(&[evaluate(left)?, evaluate(right)?]),
            _ => run(&arguments.iter().map(evaluate).collect::<Result<Vec<_>>>()?),
        }
    }
}

/// Evaluated arguments, in the order in which the function declares them.
pub(super) struct Args<'a> {
    pub(super) name: &'static str,
    pub(super) values: &'a [Value],
    arguments: &'a [Option<Expr>],
    pub(super) context: &'a Context,
    meter: &'a Meter<'a>,
}

impl Index<usize> for Args<'_> {
    type Output = Value;

    fn index(&self, number: usize) -> &Value {
        self.values.get(number).unwrap_or(&Value::Missing)
    }
}

impl Args<'_> {
    /// An optional argument, if it was written, whatever it evaluated to.
    pub(super) fn given(&self, number: usize) -> Option<&Value> {
        self.arguments.get(number)?.as_ref().map(|_| &self[number])
    }

    pub(super) fn is_constant(&self, number: usize) -> bool {
        matches!(self.arguments.get(number), Some(Some(Expr::Literal(_))))
    }

    /// Whether any argument that was written is null or missing.
    pub(super) fn any_null(&self) -> bool {
        (0..self.values.len()).any(|number| self.given(number).is_some_and(Value::is_nullish))
    }

    pub(super) fn collation(&self) -> &Collation {
        &self.context.collation
    }

    /// Reserves memory for `count` things that the operator is about to make, of about `bytes` each.
    pub(super) fn reserve(&self, count: usize, bytes: usize) -> Result<()> {
        self.meter.add(count.saturating_mul(bytes))
    }

    /// The error for an argument of the wrong kind.
    pub(super) fn wrong(&self, code: i32, wanted: &str, found: &Value) -> Error {
        error!(
            code,
            "{} needs {wanted}, and found {} of type {}",
            self.name,
            found,
            found.type_name()
        )
    }

    pub(super) fn text(&self, number: usize, code: i32) -> Result<&str> {
        self[number].as_str().ok_or_else(|| self.wrong(code, "a string", &self[number]))
    }

    pub(super) fn array(&self, number: usize, code: i32) -> Result<&[Value]> {
        self[number].as_array().ok_or_else(|| self.wrong(code, "an array", &self[number]))
    }

    /// A 32-bit integer. Any other number gives the code after `code`, as it does in MongoDB.
    pub(super) fn int(&self, number: usize, code: i32) -> Result<i64> {
        let value = &self[number];
        let code = code + i32::from(value.is_number());
        value.as_i32().map(i64::from).ok_or_else(|| self.wrong(code, "a 32-bit integer", value))
    }

    /// The optional start and end of a search, which are the third and fourth arguments.
    pub(super) fn search_range(&self, not_whole: i32, negative: i32) -> Result<(usize, usize)> {
        let bound = |number, default| match self.given(number).map(|value| (value, value.as_i32()))
        {
            None => Ok(default),
            Some((_, Some(bound @ 0..))) => Ok(bound as usize),
            Some((value, whole)) => {
                Err(self.wrong(whole.map_or(not_whole, |_| negative), "an index", value))
            }
        };
        Ok((bound(2, 0)?, bound(3, usize::MAX)?))
    }
}

/// Returns null from the enclosing function if any of the values is null or missing.
macro_rules! null_if {
    ($($value:expr),+) => {
        if $($value.is_nullish())||+ {
            return Ok($crate::Value::Null);
        }
    };
}
pub(super) use null_if;
