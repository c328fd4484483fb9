//! Operators. Null in, null out; arithmetic never mixes types, but numbers compare across them.

use std::cmp::Ordering;

use super::Value;
use crate::Result;
use crate::error::{bail, invalid};
use crate::syntax::{Binary, Unary};

pub(super) fn unary(operator: Unary, operand: Value) -> Result<Value> {
    Ok(match (operator, operand) {
        (Unary::Exists, value) => Value::Bool(!value.is_null()),
        (_, Value::Null) => Value::Null,
        (Unary::Not, Value::Bool(flag)) => Value::Bool(!flag),
        (Unary::Minus, Value::Int(number)) => Value::Int(number.wrapping_neg()),
        (Unary::Minus, Value::Float(number)) => Value::Float(-number),
        (Unary::Minus, Value::Duration(duration)) => duration.scaled(-1).into(),
        (Unary::Plus, value @ (Value::Int(_) | Value::Float(_) | Value::Duration(_))) => value,
        (Unary::Not, value) => bail!("`not` expects a bool, found {}", value.type_name()),
        (_, value) => bail!("a value of type {} cannot have a sign", value.type_name()),
    })
}

pub(crate) fn binary(operator: Binary, left: &Value, right: &Value) -> Result<Value> {
    if left.is_null() || right.is_null() {
        return Ok(Value::Null);
    }
    let ordered = |holds: fn(Ordering) -> bool| {
        compare(left, right).map(|order| order.is_some_and(holds).into())
    };
    let result = match operator {
        Binary::Equal => equal(left, right).map(Value::Bool),
        Binary::NotEqual => equal(left, right).map(|same| Value::Bool(!same)),
        Binary::Less => ordered(Ordering::is_lt),
        Binary::LessOrEqual => ordered(Ordering::is_le),
        Binary::Greater => ordered(Ordering::is_gt),
        Binary::GreaterOrEqual => ordered(Ordering::is_ge),
        Binary::Matches | Binary::NotMatches => match (left, right) {
            (Value::String(text), Value::Regex(pattern)) => {
                Some(Value::Bool(pattern.is_match(text) == (operator == Binary::Matches)))
            }
            _ => None,
        },
        _ => arithmetic(operator, left, right)?,
    };
    result.ok_or_else(|| {
        let (left, right) = (left.type_name(), right.type_name());
        invalid!(
            "type conflict: unsupported binary expression {left} {} {right}",
            operator.symbol()
        )
    })
}

macro_rules! whole_arithmetic {
    ($operator:expr, $left:expr, $right:expr) => {
        match $operator {
            Binary::Add => $left.wrapping_add($right).into(),
            Binary::Subtract => $left.wrapping_sub($right).into(),
            Binary::Multiply => $left.wrapping_mul($right).into(),
            Binary::Power => ($left as f64).powf($right as f64).into(),
            _ if $right == 0 => bail!("cannot divide by zero"),
            Binary::Divide => $left.wrapping_div($right).into(),
            _ => $left.wrapping_rem($right).into(),
        }
    };
}

fn arithmetic(operator: Binary, left: &Value, right: &Value) -> Result<Option<Value>> {
    Ok(Some(match (left, right) {
        (&Value::Int(left), &Value::Int(right)) => whole_arithmetic!(operator, left, right),
        (&Value::UInt(left), &Value::UInt(right)) => whole_arithmetic!(operator, left, right),
        (&Value::Float(left), &Value::Float(right)) => Value::Float(match operator {
            Binary::Add => left + right,
            Binary::Subtract => left - right,
            Binary::Multiply => left * right,
            Binary::Divide => left / right,
            Binary::Power => left.powf(right),
            _ => left % right,
        }),
        (Value::String(left), Value::String(right)) if operator == Binary::Add => {
            Value::check_size(left.len() + right.len())?;
            [&**left, right].concat().into()
        }
        _ => return Ok(None),
    }))
}

/// `None` if the types have no order; `Some(None)` if either is NaN.
fn compare(left: &Value, right: &Value) -> Option<Option<Ordering>> {
    let float = |value: &Value| value.to_cell()?.number();
    Some(Some(match (left, right) {
        (Value::Float(left), Value::Float(right)) => return Some(left.partial_cmp(right)),
        (Value::Int(left), Value::Int(right)) | (Value::Time(left), Value::Time(right)) => {
            left.cmp(right)
        }
        (Value::UInt(left), Value::UInt(right)) => left.cmp(right),
        (&Value::Int(left), &Value::UInt(right)) => i128::from(left).cmp(&right.into()),
        (&Value::UInt(left), &Value::Int(right)) => i128::from(left).cmp(&right.into()),
        (Value::String(left), Value::String(right)) => left.cmp(right),
        (Value::Duration(left), Value::Duration(right)) => {
            left.approximate().cmp(&right.approximate())
        }
        _ => return Some(float(left)?.partial_cmp(&float(right)?)),
    }))
}

/// `None` if the types cannot be compared.
pub(crate) fn equal(left: &Value, right: &Value) -> Option<bool> {
    let same = |left, right| equal(left, right) == Some(true);
    Some(match (left, right) {
        (Value::Null, other) | (other, Value::Null) => other.is_null(),
        (Value::Bool(left), Value::Bool(right)) => left == right,
        (Value::Bytes(left), Value::Bytes(right)) => left == right,
        (Value::Duration(left), Value::Duration(right)) => left == right,
        (Value::Array(left), Value::Array(right)) => {
            left.items.len() == right.items.len()
                && left.items.iter().zip(&right.items).all(|(left, right)| same(left, right))
        }
        (Value::Record(left), Value::Record(right)) => {
            left.iter().len() == right.iter().len()
                && left
                    .iter()
                    .all(|(name, left)| right.get(name).is_some_and(|right| same(left, right)))
        }
        (Value::Dictionary(left), Value::Dictionary(right)) => {
            left.items.keys().eq(right.items.keys())
                && left
                    .items
                    .values()
                    .zip(right.items.values())
                    .all(|(left, right)| same(left, right))
        }
        _ => compare(left, right)? == Some(Ordering::Equal),
    })
}
