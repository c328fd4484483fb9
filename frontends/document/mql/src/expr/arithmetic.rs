//! Arithmetic, trigonometry and bitwise operators.

use dec::Rounding;

use super::function::{Args, Function, binary, null_if, positional, unary, until_null, variadic};
use crate::code::{BAD_VALUE, OVERFLOW, TYPE_MISMATCH};
use crate::number::{self, Pair, integer};
use crate::value::Decimal;
use crate::{Result, Value, bail, ensure, error};

const ANY: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);
const FINITE: (f64, f64) = (f64::MIN, f64::MAX);
const UNIT: (f64, f64) = (-1.0, 1.0);

pub(super) const FUNCTIONS: &[Function] = &[
    until_null("$add", add),
    binary("$subtract", subtract),
    until_null("$multiply", multiply),
    binary("$divide", divide),
    binary("$mod", modulo),
    binary("$pow", power),
    binary("$log", logarithm),
    unary("$abs", absolute),
    unary("$ceil", |args| whole(args, f64::ceil, Rounding::Ceiling)),
    unary("$floor", |args| whole(args, f64::floor, Rounding::Floor)),
    positional("$round", 1, 2, |args| round(args, Rounding::HalfEven)),
    positional("$trunc", 1, 2, |args| round(args, Rounding::Down)),
    unary("$exp", |args| real(args, f64::exp, Decimal::exp)),
    unary("$sqrt", |args| {
        refuse(args, 28714, |number| number < 0.0)
            .and_then(|()| real(args, f64::sqrt, Decimal::sqrt))
    }),
    unary("$ln", |args| {
        refuse(args, 28766, |number| number <= 0.0).and_then(|()| real(args, f64::ln, Decimal::ln))
    }),
    unary("$log10", |args| {
        refuse(args, 28761, |number| number <= 0.0)
            .and_then(|()| real(args, f64::log10, Decimal::log10))
    }),
    unary("$sin", |args| trigonometric(args, FINITE, f64::sin)),
    unary("$cos", |args| trigonometric(args, FINITE, f64::cos)),
    unary("$tan", |args| trigonometric(args, FINITE, f64::tan)),
    unary("$asin", |args| trigonometric(args, UNIT, f64::asin)),
    unary("$acos", |args| trigonometric(args, UNIT, f64::acos)),
    unary("$atan", |args| trigonometric(args, ANY, f64::atan)),
    unary("$sinh", |args| trigonometric(args, ANY, f64::sinh)),
    unary("$cosh", |args| trigonometric(args, ANY, f64::cosh)),
    unary("$tanh", |args| trigonometric(args, ANY, f64::tanh)),
    unary("$asinh", |args| trigonometric(args, ANY, f64::asinh)),
    unary("$acosh", |args| trigonometric(args, (1.0, f64::INFINITY), f64::acosh)),
    unary("$atanh", |args| trigonometric(args, UNIT, f64::atanh)),
    binary("$atan2", arctangent),
    unary("$degreesToRadians", |args| {
        real(args, f64::to_radians, |angle| angle * (Decimal::pi() / 180.into()))
    }),
    unary("$radiansToDegrees", |args| {
        real(args, f64::to_degrees, |angle| angle * (Decimal::from(180) / Decimal::pi()))
    }),
    variadic("$bitAnd", |args| bitwise(args, -1, |left, right| left & right)),
    variadic("$bitOr", |args| bitwise(args, 0, |left, right| left | right)),
    variadic("$bitXor", |args| bitwise(args, 0, |left, right| left ^ right)),
    unary("$bitNot", |args| bitwise(args, -1, |left, right| left ^ right)),
    positional("$rand", 0, 0, |_| Ok(fastrand::f64().into())),
];

fn add(args: &Args<'_>) -> Result<Value> {
    let (mut total, mut date) = (Value::Int(0), None);
    for value in args.values {
        null_if!(value);
        match (value, date) {
            (Value::Date(_), Some(_)) => bail!(16612, "only one date is allowed in an $add"),
            (Value::Date(millis), None) => date = Some(shift(*millis, &total, 1)?),
            (_, Some(millis)) if value.is_number() => date = Some(shift(millis, value, 1)?),
            _ => {
                total = number::add(&total, value)
                    .ok_or_else(|| args.wrong(TYPE_MISMATCH, "numbers or a date", value))?
            }
        }
    }
    Ok(date.map_or(total, Value::Date))
}

/// Moves a date by a number of milliseconds, rounded to the nearest.
fn shift(date: i64, millis: &Value, sign: i64) -> Result<i64> {
    let whole = match millis {
        Value::Double(number) => Value::Double(number.round()).truncated(),
        Value::Decimal(number) => Decimal::from(*number).round(0, Rounding::HalfEven).to_i64(),
        other => other.as_integer(),
    };
    whole
        .and_then(|millis| date.checked_add(millis.checked_mul(sign)?))
        .ok_or_else(|| error!(OVERFLOW, "date overflow"))
}

fn subtract(args: &Args<'_>) -> Result<Value> {
    null_if!(args[0], args[1]);
    match (&args[0], &args[1]) {
        (Value::Date(later), Value::Date(earlier)) => {
            Ok(Value::Long(shift(*later, &Value::Long(*earlier), -1)?))
        }
        (Value::Date(date), millis) if millis.is_number() => {
            Ok(Value::Date(shift(*date, millis, -1)?))
        }
        (left, right) => number::subtract(left, right).ok_or_else(|| {
            error!(TYPE_MISMATCH, "can't $subtract {} from {}", right.type_name(), left.type_name())
        }),
    }
}

fn multiply(args: &Args<'_>) -> Result<Value> {
    let mut product = Value::Int(1);
    for value in args.values {
        null_if!(value);
        product = number::multiply(&product, value)
            .ok_or_else(|| args.wrong(TYPE_MISMATCH, "numbers", value))?;
    }
    Ok(product)
}

/// Both arguments as numbers, or the error for the first that is none.
fn pair(args: &Args<'_>, codes: [i32; 2]) -> Result<Pair> {
    let culprit = usize::from(args[0].is_number());
    Pair::of(&args[0], &args[1])
        .ok_or_else(|| args.wrong(codes[culprit], "numbers", &args[culprit]))
}

fn divide(args: &Args<'_>) -> Result<Value> {
    null_if!(args[0], args[1]);
    let pair = pair(args, [TYPE_MISMATCH; 2])?;
    ensure!(!args[1].is_zero(), BAD_VALUE, "can't $divide by zero");
    Ok(pair.real(|left, right| left / right, |left, right| left / right))
}

fn modulo(args: &Args<'_>) -> Result<Value> {
    null_if!(args[0], args[1]);
    let pair = pair(args, [16611; 2])?;
    ensure!(
        !args[1].is_zero(),
        if matches!(pair, Pair::Decimals(..)) { 5733415 } else { 16610 },
        "can't $mod by zero"
    );
    Ok(match pair {
        Pair::Integers { left, right, narrow } => integer(left.wrapping_rem(right), narrow),
        other => other.real(|left, right| left % right, |left, right| left % right),
    })
}

fn power(args: &Args<'_>) -> Result<Value> {
    null_if!(args[0], args[1]);
    let pair = pair(args, [28762, 28763])?;
    let negative = args[1].as_f64().is_some_and(|exponent| exponent < 0.0);
    ensure!(
        !(args[0].is_zero() && negative),
        28764,
        "$pow cannot take a base of 0 and a negative exponent"
    );
    if let Pair::Integers { left: base, right: exponent, narrow } = pair {
        // Powers of 0, 1 and -1 repeat, so any exponent will do for them.
        let exponent =
            if (-1..=1).contains(&base) && exponent != 0 { 2 + (exponent & 1) } else { exponent };
        if let Some(exact) =
            u32::try_from(exponent).ok().and_then(|exponent| base.checked_pow(exponent))
        {
            return Ok(integer(exact, narrow));
        }
    }
    Ok(pair.real(f64::powf, Decimal::pow))
}

fn logarithm(args: &Args<'_>) -> Result<Value> {
    null_if!(args[0], args[1]);
    let pair = pair(args, [28756, 28757])?;
    refuse(args, 28758, |number| number <= 0.0)?;
    ensure!(
        !args[1].as_f64().is_some_and(|base| base <= 0.0 || base == 1.0),
        28759,
        "the base of $log must be positive and not 1"
    );
    Ok(pair.real(|number, base| number.ln() / base.ln(), |number, base| number.ln() / base.ln()))
}

fn arctangent(args: &Args<'_>) -> Result<Value> {
    null_if!(args[0], args[1]);
    Ok(pair(args, [51044, 51045])?
        .real(f64::atan2, |rise, run| Decimal::from_f64(rise.to_f64().atan2(run.to_f64()))))
}

impl Pair {
    /// An operation whose result is never an integer.
    fn real(self, binary: fn(f64, f64) -> f64, decimal: fn(Decimal, Decimal) -> Decimal) -> Value {
        match self {
            Self::Integers { left, right, .. } => binary(left as f64, right as f64).into(),
            Self::Doubles(left, right) => binary(left, right).into(),
            Self::Decimals(left, right) => decimal(left, right).into(),
        }
    }
}

fn refuse(args: &Args<'_>, code: i32, outside: impl Fn(f64) -> bool) -> Result<()> {
    ensure!(
        !args[0].as_f64().is_some_and(outside),
        code,
        "{} is not defined for {}",
        args.name,
        args[0]
    );
    Ok(())
}

fn real(
    args: &Args<'_>,
    binary: fn(f64) -> f64,
    decimal: impl Fn(Decimal) -> Decimal,
) -> Result<Value> {
    null_if!(args[0]);
    match &args[0] {
        Value::Decimal(number) => Ok(decimal((*number).into()).into()),
        other => {
            Ok(binary(other.as_f64().ok_or_else(|| args.wrong(28765, "a number", other))?).into())
        }
    }
}

/// A decimal goes through a double, and so keeps 15 digits.
fn trigonometric(
    args: &Args<'_>,
    (least, most): (f64, f64),
    function: fn(f64) -> f64,
) -> Result<Value> {
    refuse(args, 50989, |number| number < least || number > most)?;
    real(args, function, |number| Decimal::from_f64(function(number.to_f64())))
}

fn absolute(args: &Args<'_>) -> Result<Value> {
    match args[0].as_integer().map(i64::checked_abs) {
        Some(Some(size)) => Ok(integer(size, matches!(args[0], Value::Int(_)))),
        Some(None) => bail!(28680, "can't take $abs of the smallest long"),
        None => real(args, f64::abs, Decimal::abs),
    }
}

fn whole(args: &Args<'_>, binary: fn(f64) -> f64, rounding: Rounding) -> Result<Value> {
    match args[0] {
        Value::Int(_) | Value::Long(_) => Ok(args[0].clone()),
        _ => real(args, binary, |number| number.round(0, rounding)),
    }
}

fn round(args: &Args<'_>, rounding: Rounding) -> Result<Value> {
    null_if!(args[0]);
    let number = match &args[0] {
        Value::Double(number) => Decimal::from_f64_precise(*number),
        other => other.as_decimal().ok_or_else(|| args.wrong(51081, "a number", other))?,
    };
    let places = args.given(1).unwrap_or(&Value::Int(0));
    null_if!(places);
    let places = places.as_whole().ok_or_else(|| {
        args.wrong(if places.is_number() { 51082 } else { 16004 }, "whole places", places)
    })?;
    ensure!(
        (-20..=100).contains(&places),
        51083,
        "the places of {} must be from -20 to 100",
        args.name
    );
    let rounded = number.round(places as i32, rounding);
    Ok(match args[0] {
        Value::Decimal(_) => rounded.into(),
        Value::Double(_) => rounded.to_f64().into(),
        _ => integer(
            rounded.to_i64().ok_or_else(|| error!(51080, "{} overflows a long", args.name))?,
            matches!(args[0], Value::Int(_)),
        ),
    })
}

fn bitwise(args: &Args<'_>, identity: i32, operation: fn(i64, i64) -> i64) -> Result<Value> {
    let mut result = Value::Int(identity);
    for value in args.values {
        null_if!(value);
        let Some(Pair::Integers { left, right, narrow }) = Pair::of(&result, value) else {
            let code =
                if args.name == "$bitNot" && !value.is_number() { 28765 } else { TYPE_MISMATCH };
            return Err(args.wrong(code, "ints or longs", value));
        };
        result = integer(operation(left, right), narrow);
    }
    Ok(result)
}
