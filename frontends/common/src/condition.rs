//! What a reader can say in advance about the rows that it wants.
//!
//! The languages disagree on the finer points of comparing, so a condition is loose enough for all:
//! bounds include their ends, times count to the millisecond, numbers compare by value, and a text
//! also stands for any other value that [prints](Value::to_text) as that text.

use crate::{Name, Value};

/// Below this, integers and floats compare alike whether or not the integer is converted first.
const EXACT_FLOATS: f64 = (1_u64 << 53) as f64;

/// A test of one column.
#[derive(Debug, Clone)]
pub struct Condition {
    /// The column.
    pub column: Name,
    /// What its value must pass.
    pub test: Test,
    /// Whether a row with no value there is wanted too.
    pub or_null: bool,
}

/// A test of one value. Its operands are booleans, numbers, texts, times and ids; a whole number is an `Int`.
#[derive(Debug, Clone)]
pub enum Test {
    /// It equals one of these.
    Among(Vec<Value>),
    /// It is not below this. A source may rely on it only for values of the same type.
    AtLeast(Value),
    /// It is not above this, with the same proviso.
    AtMost(Value),
}

impl Condition {
    /// The column has one of `values`. `None` if one of them cannot be looked for.
    pub fn among(column: Name, values: impl IntoIterator<Item = Value>) -> Option<Self> {
        let (nulls, values): (Vec<_>, Vec<_>) =
            values.into_iter().partition(|it| *it == Value::Null);
        let values = values.into_iter().map(operand).collect::<Option<_>>()?;
        Some(Self { column, test: Test::Among(values), or_null: !nulls.is_empty() })
    }

    /// The column is at least or at most `limit`, as `side` says. `None` if that cannot be looked for.
    pub fn bound(column: Name, side: fn(Value) -> Test, limit: Value) -> Option<Self> {
        let is_exact = !matches!(limit, Value::Int(it) if (it as f64).abs() >= EXACT_FLOATS);
        let limit = operand(limit).filter(|_| is_exact)?;
        Some(Self { column, test: side(limit), or_null: false })
    }
}

fn operand(value: Value) -> Option<Value> {
    match value {
        Value::Float(number) if number.is_nan() || number.abs() >= EXACT_FLOATS => None,
        Value::Float(number) if number.fract() == 0.0 => Some(Value::Int(number as i64)),
        Value::UInt(number) => operand(Value::Float(number as f64)),
        Value::Null | Value::Decimal(_) | Value::Bytes(_) | Value::List(_) | Value::Record(_) => {
            None
        }
        other => Some(other),
    }
}
