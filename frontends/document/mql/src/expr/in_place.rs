//! The commonest arithmetic on a borrowed document, without a [`Value`] for each step.
//!
//! It is a shortcut: whatever is not a plain number, or would overflow or fail, is left to the general evaluation.

use super::Expr;
use crate::Value;
use crate::input::{Input, descend};
use crate::number::{Sum, integer};
use crate::value::{RawNumber as Number, RawValue};

impl Expr {
    /// Its value, if it is made of ints, longs and doubles by `$add`, `$subtract`, `$multiply`, `$divide`, or the
    /// `$sum` or `$size` of a field.
    pub(super) fn number_in_place(&self, input: Input<'_>) -> Option<Number> {
        let (name, arguments) = match self {
            Self::Field(path) => return input.raw(path)?.as_number(),
            Self::Literal(value) => return plain(value),
            Self::Call(function, arguments) => (function.name, &arguments[..]),
            _ => return None,
        };
        let operand = |argument: &Option<Self>| argument.as_ref()?.number_in_place(input);
        match (name, arguments) {
            ("$add", _) => arguments.iter().try_fold(Number::Int(0), |total, argument| {
                combine(total, operand(argument)?, i64::checked_add, |a, b| a + b)
            }),
            ("$multiply", _) => arguments.iter().try_fold(Number::Int(1), |product, argument| {
                combine(product, operand(argument)?, i64::checked_mul, |a, b| a * b)
            }),
            ("$subtract", [left, right]) => {
                combine(operand(left)?, operand(right)?, i64::checked_sub, |a, b| a - b)
            }
            ("$divide", [left, right]) => {
                let (dividend, divisor) = (double(operand(left)?), double(operand(right)?));
                (divisor != 0.0).then(|| Number::Double(dividend / divisor))
            }
            ("$size", [Some(Self::Field(path))]) => {
                let array = input.raw(path).filter(|value| value.is_array())?;
                i32::try_from(array.items().count()).ok().map(Number::Int)
            }
            ("$sum", [Some(Self::Field(path))]) => {
                let (array, rest) = input.locate(path).filter(|found| found.0.is_array())?;
                sum(array.items().map(|item| match descend(item, rest) {
                    (value, []) => value,
                    // An array on the way makes an array within the array, which adds nothing.
                    _ => RawValue::MISSING,
                }))
            }
            _ => None,
        }
    }
}

fn sum<'a>(values: impl Iterator<Item = RawValue<'a>>) -> Option<Number> {
    let mut sum = Sum::default();
    values.for_each(|value| _ = sum.add_raw(value));
    plain(&sum.total())
}

#[inline]
fn plain(value: &Value) -> Option<Number> {
    match *value {
        Value::Int(number) => Some(Number::Int(number)),
        Value::Long(number) => Some(Number::Long(number)),
        Value::Double(number) => Some(Number::Double(number)),
        _ => None,
    }
}

#[inline]
fn double(number: Number) -> f64 {
    match number {
        Number::Int(number) => number.into(),
        Number::Long(number) => number as f64,
        Number::Double(number) => number,
    }
}

/// Widens as [`Pair`](crate::number::Pair) does.
#[inline]
fn combine(
    left: Number,
    right: Number,
    on_integers: impl Fn(i64, i64) -> Option<i64>,
    on_doubles: impl Fn(f64, f64) -> f64,
) -> Option<Number> {
    match (left, right) {
        (Number::Int(a), Number::Int(b)) => plain(&integer(on_integers(a.into(), b.into())?, true)),
        (Number::Int(a), Number::Long(b)) => on_integers(a.into(), b).map(Number::Long),
        (Number::Long(a), Number::Int(b)) => on_integers(a, b.into()).map(Number::Long),
        (Number::Long(a), Number::Long(b)) => on_integers(a, b).map(Number::Long),
        _ => Some(Number::Double(on_doubles(double(left), double(right)))),
    }
}
