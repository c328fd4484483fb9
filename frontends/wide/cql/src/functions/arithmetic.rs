//! The operators `+ - * / %` and the mathematical functions.

use num_bigint::Sign;
use trefoil_wide::value::{self, Decimal, Rounding, as_i64};
use trefoil_wide::{Result, Type, Value, invalid, require};

use super::number::{from_decimal, from_f64, is_floating, to_decimal, to_f64};
use super::{Function, failure, time};

/// A quotient of decimals keeps at least this many digits, and at most [`MAX_QUOTIENT_SCALE`] after the point.
const QUOTIENT_DIGITS: i64 = 32;
const MAX_QUOTIENT_SCALE: i64 = 1000;

pub(crate) fn operator(symbol: char, left: &Type, right: &Type) -> Result<Function> {
    let types = [left.clone(), right.clone()];
    match (symbol, left, right) {
        _ if left.is_number() && right.is_number() => {
            let result = common_type(left, right);
            Ok(Function::strict(types.to_vec(), result.clone(), move |sides, _| {
                calculate(symbol, &types, sides, &result)
                    .map_err(|cause| failure(&format!("operator {symbol}"))(cause))
            }))
        }
        ('+' | '-', Type::Timestamp | Type::Date, Type::Duration) => {
            Ok(time::shift(left, symbol == '-'))
        }
        ('+', _, _) if left.is_text() && right.is_text() => {
            let result = if left == right { left.clone() } else { Type::Text };
            Ok(Function::strict(types.to_vec(), result, |sides, _| Ok(sides.concat().into())))
        }
        _ => Err(invalid!("there is no operator {left} {symbol} {right}")),
    }
}

/// As wide as the wider side, and fractional if either is.
fn common_type(left: &Type, right: &Type) -> Type {
    let width = left.width().zip(right.width()).map(|(left, right)| left.max(right));
    match (left.is_integer() && right.is_integer(), width) {
        (true, Some(1)) => Type::TinyInt,
        (true, Some(2)) => Type::SmallInt,
        (true, Some(4)) => Type::Int,
        (true, Some(_)) => Type::BigInt,
        (true, None) => Type::VarInt,
        (false, Some(4)) => Type::Float,
        (false, Some(_)) => Type::Double,
        (false, None) => Type::Decimal,
    }
}

fn calculate(symbol: char, types: &[Type; 2], sides: &[Value], result: &Type) -> Result<Value> {
    if is_floating(result) {
        let narrowed =
            |number: f64| if *result == Type::Float { f64::from(number as f32) } else { number };
        let (left, right) =
            (narrowed(to_f64(&types[0], &sides[0])), narrowed(to_f64(&types[1], &sides[1])));
        let outcome = match symbol {
            '+' => left + right,
            '-' => left - right,
            '*' => left * right,
            '/' => left / right,
            _ => left % right,
        };
        return from_f64(result, outcome);
    }
    if result.width().is_some() {
        let (left, right) = (as_i64(&sides[0]), as_i64(&sides[1]));
        require!(right != 0 || !matches!(symbol, '/' | '%'), "division by zero");
        let outcome = match symbol {
            '+' => left.wrapping_add(right),
            '-' => left.wrapping_sub(right),
            '*' => left.wrapping_mul(right),
            '/' => left.wrapping_div(right),
            _ => left.wrapping_rem(right),
        };
        return Ok(value::wrapped(result, outcome));
    }
    let (left, right) = (to_decimal(&types[0], &sides[0])?, to_decimal(&types[1], &sides[1])?);
    let outcome = match symbol {
        '+' => left.plus(&right)?,
        '-' => left.plus(&right.negated())?,
        '*' => left.times(&right)?,
        '/' if *result == Type::VarInt => left.divided(&right, 0, Rounding::Down)?,
        '/' => {
            let scale = QUOTIENT_DIGITS - (left.whole_digits() - right.whole_digits());
            let scale = scale
                .max(left.scale.max(right.scale).into())
                .clamp(QUOTIENT_DIGITS, MAX_QUOTIENT_SCALE);
            left.divided(&right, scale as i32, Rounding::HalfUp)?.trimmed()
        }
        _ => left.plus(&left.divided(&right, 0, Rounding::Down)?.times(&right)?.negated())?,
    };
    from_decimal(result, &outcome)
}

pub(crate) fn negation(ty: &Type) -> Result<Function> {
    math("-", ty).ok_or_else(|| invalid!("a {ty} cannot be negated"))
}

/// A function from a numeric type to itself.
pub(super) fn math(name: &str, ty: &Type) -> Option<Function> {
    type Exact = fn(Decimal) -> Result<Decimal>;
    let (inexact, exact): (fn(f64) -> f64, Option<Exact>) = match name {
        "-" => (|number| -number, Some(|number| Ok(number.negated()))),
        "abs" => (
            f64::abs,
            Some(|number| {
                Ok(if number.unscaled.sign() == Sign::Minus { number.negated() } else { number })
            }),
        ),
        "round" => (
            |number| (number + 0.5).floor() as i64 as f64,
            Some(|number| Ok(number.whole(Rounding::HalfUp)?.into())),
        ),
        "exp" => (f64::exp, None),
        "log" => (f64::ln, None),
        _ => (f64::log10, None),
    };
    let own = if *ty == Type::Counter { Type::BigInt } else { ty.clone() };
    ty.is_number().then(|| {
        Function::unary(ty, own.clone(), move |value| match exact {
            Some(exact) if !is_floating(&own) => {
                from_decimal(&own, &exact(to_decimal(&own, value)?)?)
            }
            _ => from_f64(&own, inexact(to_f64(&own, value))),
        })
    })
}
