//! Arithmetic and comparisons on the values of one row.
//!
//! InfluxQL has no errors at run time: arithmetic on a missing or unsuitable value is null, a
//! comparison with one is false, and dividing by zero gives zero.

use std::cmp::Ordering;

use trefoil_series::{FieldType, FieldValue, Pattern};

use crate::error::require;
use crate::syntax::{Expression, Operator};
use crate::{Error, Result};

pub(crate) type Value = Option<FieldValue>;

/// An expression whose variables and aggregates have become positions in a row.
#[derive(Debug, Clone)]
pub(crate) enum Term {
    Constant(FieldValue),
    Slot(usize),
    Binary(Operator, Box<Term>, Box<Term>),
    Matches { text: Box<Term>, pattern: Pattern, negated: bool },
    Math(Math, Vec<Term>),
    All(Vec<Term>),
    Any(Vec<Term>),
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Math {
    Absolute,
    /// Leaves integers as they are.
    Rounding(fn(f64) -> f64),
    Unary(fn(f64) -> f64),
    Binary(fn(f64, f64) -> f64),
}

impl Math {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "abs" => Self::Absolute,
            "floor" => Self::Rounding(f64::floor),
            "ceil" => Self::Rounding(f64::ceil),
            "round" => Self::Rounding(f64::round),
            "sin" => Self::Unary(f64::sin),
            "cos" => Self::Unary(f64::cos),
            "tan" => Self::Unary(f64::tan),
            "asin" => Self::Unary(f64::asin),
            "acos" => Self::Unary(f64::acos),
            "atan" => Self::Unary(f64::atan),
            "exp" => Self::Unary(f64::exp),
            "ln" => Self::Unary(f64::ln),
            "log2" => Self::Unary(f64::log2),
            "log10" => Self::Unary(f64::log10),
            "sqrt" => Self::Unary(f64::sqrt),
            "atan2" => Self::Binary(f64::atan2),
            "log" => Self::Binary(f64::log),
            "pow" => Self::Binary(f64::powf),
            _ => return None,
        })
    }

    fn apply(self, first: FieldValue, second: Value) -> Value {
        Some(match (self, first) {
            (Self::Absolute, FieldValue::Integer(number)) => number.wrapping_abs().into(),
            (
                Self::Absolute | Self::Rounding(_),
                whole @ (FieldValue::Integer(_) | FieldValue::Unsigned(_)),
            ) => whole,
            (Self::Absolute, number) => number.as_f64()?.abs().into(),
            (Self::Rounding(function) | Self::Unary(function), number) => {
                function(number.as_f64()?).into()
            }
            (Self::Binary(function), number) => {
                function(number.as_f64()?, second?.as_f64()?).into()
            }
        })
    }
}

impl Term {
    /// `slot` places whatever is not arithmetic: variables, aggregates and wildcards.
    pub(crate) fn bind(
        expression: &Expression,
        slot: &mut dyn FnMut(&Expression) -> Result<usize>,
    ) -> Result<Self> {
        let mut bind_each = |parts: &[Expression]| {
            parts.iter().map(|part| Self::bind(part, slot)).collect::<Result<Vec<_>>>()
        };
        Ok(match expression {
            Expression::Value(value) => Self::Constant(value.clone()),
            Expression::Duration(duration) => Self::Constant((*duration).into()),
            Expression::All(parts) => Self::All(bind_each(parts)?),
            Expression::Any(parts) => Self::Any(bind_each(parts)?),
            Expression::Call(name, arguments) if let Some(function) = Math::named(name) => {
                let (expected, given) =
                    (if let Math::Binary(_) = function { 2 } else { 1 }, arguments.len());
                require!(
                    given == expected,
                    "invalid number of arguments for {name}, expected {expected}, got {given}"
                );
                Self::Math(function, bind_each(arguments)?)
            }
            Expression::Binary(operator, left, right) => match (operator, &**right) {
                (Operator::Matches | Operator::DoesNotMatch, Expression::Regex(pattern)) => {
                    Self::Matches {
                        text: Self::bind(left, slot)?.into(),
                        pattern: pattern.clone(),
                        negated: *operator == Operator::DoesNotMatch,
                    }
                }
                _ => Self::Binary(
                    *operator,
                    Self::bind(left, slot)?.into(),
                    Self::bind(right, slot)?.into(),
                ),
            },
            leaf => Self::Slot(slot(leaf)?),
        })
    }

    pub(crate) fn holds(&self, row: &[Value]) -> bool {
        self.evaluate(row) == Some(FieldValue::Boolean(true))
    }

    pub(crate) fn evaluate(&self, row: &[Value]) -> Value {
        match self {
            Self::Constant(value) => Some(value.clone()),
            Self::Slot(position) => row[*position].clone(),
            Self::Binary(operator, left, right) => {
                binary(*operator, &left.evaluate(row)?, &right.evaluate(row)?)
            }
            Self::Matches { text, pattern, negated } => match text.evaluate(row)? {
                FieldValue::String(text) => Some((pattern.is_match(&text) != *negated).into()),
                _ => None,
            },
            Self::Math(function, arguments) => function.apply(
                arguments[0].evaluate(row)?,
                arguments.get(1).and_then(|second| second.evaluate(row)),
            ),
            Self::All(parts) => Some(parts.iter().all(|part| part.holds(row)).into()),
            Self::Any(parts) => Some(parts.iter().any(|part| part.holds(row)).into()),
        }
    }

    /// The type of a selected column, given those of the slots. `None` if it reads nothing that exists.
    pub(crate) fn result_type(&self, slots: &[Option<FieldType>]) -> Result<Option<FieldType>> {
        match self {
            Self::Constant(value) => Ok(Some(value.field_type())),
            Self::Slot(position) => Ok(slots[*position]),
            Self::Math(function, arguments) => {
                let types = arguments
                    .iter()
                    .map(|argument| argument.result_type(slots))
                    .collect::<Result<Vec<_>>>()?;
                if let Some(unsuitable) = types.iter().flatten().find(|kind| !kind.is_numeric()) {
                    return Err(Error::invalid(format!(
                        "invalid argument type for a math function: {unsuitable}"
                    )));
                }
                Ok(if matches!(function, Math::Absolute | Math::Rounding(_)) {
                    types[0]
                } else {
                    Some(FieldType::Float)
                })
            }
            Self::Binary(operator, left, right) if is_arithmetic(*operator) => {
                match (left.result_type(slots)?, right.result_type(slots)?) {
                    (Some(left), Some(right)) => arithmetic_type(*operator, left, right).map(Some),
                    (left, right) => Ok(left.or(right)),
                }
            }
            _ => Err(Error::invalid("comparisons belong in WHERE, not in SELECT")),
        }
    }
}

fn is_arithmetic(operator: Operator) -> bool {
    use Operator::*;
    matches!(operator, Add | Subtract | Multiply | Divide | Remainder | BitAnd | BitOr | BitXor)
}

fn arithmetic_type(operator: Operator, left: FieldType, right: FieldType) -> Result<FieldType> {
    require!(
        left == right || (left.is_numeric() && right.is_numeric()),
        "type error: incompatible types: {left} and {right}"
    );
    let either = |kind| left == kind || right == kind;
    Ok(match left {
        _ if either(FieldType::Float) => FieldType::Float,
        _ if either(FieldType::Unsigned) => FieldType::Unsigned,
        FieldType::Integer if operator == Operator::Divide => FieldType::Float,
        other => other,
    })
}

/// Numbers compare across their types; other values only within theirs.
pub(crate) fn compare(left: &FieldValue, right: &FieldValue) -> Option<Ordering> {
    match (left, right) {
        (FieldValue::String(left), FieldValue::String(right)) => Some(left.cmp(right)),
        (FieldValue::Boolean(left), FieldValue::Boolean(right)) => Some(left.cmp(right)),
        _ => match (whole(left), whole(right)) {
            (Some(left), Some(right)) => Some(left.cmp(&right)),
            _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
        },
    }
}

fn whole(value: &FieldValue) -> Option<i128> {
    match value {
        FieldValue::Integer(number) => Some((*number).into()),
        FieldValue::Unsigned(number) => Some((*number).into()),
        _ => None,
    }
}

pub(crate) fn binary(operator: Operator, left: &FieldValue, right: &FieldValue) -> Value {
    // Only numbers have an order that `<` can see.
    let order = || compare(left, right).filter(|_| left.field_type().is_numeric());
    Some(match operator {
        Operator::Equal => compare(left, right)?.is_eq().into(),
        Operator::NotEqual => compare(left, right)?.is_ne().into(),
        Operator::Less => order()?.is_lt().into(),
        Operator::LessOrEqual => order()?.is_le().into(),
        Operator::Greater => order()?.is_gt().into(),
        Operator::GreaterOrEqual => order()?.is_ge().into(),
        // Whole numbers are computed wide and cut back, which wraps as 64-bit arithmetic does.
        _ => match (
            arithmetic_type(operator, left.field_type(), right.field_type()).ok()?,
            left,
            right,
        ) {
            (FieldType::Float, ..) => {
                float_arithmetic(operator, left.as_f64()?, right.as_f64()?)?.into()
            }
            (FieldType::Integer, ..) => {
                (whole_arithmetic(operator, whole(left)?, whole(right)?)? as i64).into()
            }
            (FieldType::Unsigned, ..) => {
                (whole_arithmetic(operator, whole(left)?, whole(right)?)? as u64).into()
            }
            (_, FieldValue::Boolean(left), FieldValue::Boolean(right)) => match operator {
                Operator::BitAnd => (left & right).into(),
                Operator::BitOr => (left | right).into(),
                Operator::BitXor => (left ^ right).into(),
                _ => return None,
            },
            _ => return None,
        },
    })
}

fn float_arithmetic(operator: Operator, left: f64, right: f64) -> Option<f64> {
    Some(match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide if right == 0.0 => 0.0,
        Operator::Divide => left / right,
        Operator::Remainder => left % right,
        _ => return None,
    })
}

fn whole_arithmetic(operator: Operator, left: i128, right: i128) -> Option<i128> {
    Some(match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left.wrapping_mul(right),
        Operator::Divide => left.checked_div(right).unwrap_or(0),
        Operator::Remainder => left.checked_rem(right).unwrap_or(0),
        Operator::BitAnd => left & right,
        Operator::BitOr => left | right,
        Operator::BitXor => left ^ right,
        _ => return None,
    })
}

/// Converts between the numeric types. Any other change of type loses the value.
pub(crate) fn cast(value: FieldValue, to: FieldType) -> Value {
    Some(match (value, to) {
        (value, _) if value.field_type() == to => value,
        (number, FieldType::Float) => number.as_f64()?.into(),
        (FieldValue::Float(number), FieldType::Integer) => (number as i64).into(),
        (FieldValue::Float(number), FieldType::Unsigned) => (number as u64).into(),
        (number, FieldType::Integer) => (whole(&number)? as i64).into(),
        (number, FieldType::Unsigned) => (whole(&number)? as u64).into(),
        _ => return None,
    })
}
