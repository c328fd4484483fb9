//! BSON's four kinds of number: how they widen, compare and add up.

use std::cmp::Ordering;

use super::{Decimal, Value};

/// 2^63, the first double past the 64-bit integers.
pub(crate) const LONG_LIMIT: f64 = 9_223_372_036_854_775_808.0;

impl Value {
    /// Whether this is an int, long, double or decimal.
    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Long(_) | Self::Double(_) | Self::Decimal(_))
    }

    /// Whether this is a double or decimal NaN.
    pub fn is_nan(&self) -> bool {
        match self {
            Self::Double(number) => number.is_nan(),
            Self::Decimal(number) => Decimal::from(*number).is_nan(),
            _ => false,
        }
    }

    pub(crate) fn is_zero(&self) -> bool {
        match self {
            Self::Decimal(number) => Decimal::from(*number).is_zero(),
            other => other.as_f64() == Some(0.0),
        }
    }

    /// An int or a long.
    pub fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::Int(number) => Some(number.into()),
            Self::Long(number) => Some(number),
            _ => None,
        }
    }

    /// Any number, as the nearest double.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Double(number) => Some(number),
            Self::Decimal(number) => Some(Decimal::from(number).to_f64()),
            _ => self.as_integer().map(|number| number as f64),
        }
    }

    /// The whole part of any number, if it fits 64 bits.
    pub fn truncated(&self) -> Option<i64> {
        match *self {
            Self::Double(number) => {
                (-LONG_LIMIT..LONG_LIMIT).contains(&number).then_some(number as i64)
            }
            Self::Decimal(number) => Decimal::from(number).to_i64(),
            _ => self.as_integer(),
        }
    }

    /// Any number that is exactly a 64-bit integer.
    pub fn as_whole(&self) -> Option<i64> {
        self.truncated().filter(|&whole| compare(self, &Self::Long(whole)).is_eq())
    }

    /// Any number that is exactly a 32-bit integer.
    pub(crate) fn as_i32(&self) -> Option<i32> {
        self.as_whole()?.try_into().ok()
    }

    pub(crate) fn as_decimal(&self) -> Option<Decimal> {
        match *self {
            Self::Decimal(number) => Some(number.into()),
            Self::Double(number) => Some(Decimal::from_f64(number)),
            _ => self.as_integer().map(|number| i128::from(number).into()),
        }
    }
}

/// Two numbers widened to the same kind.
pub(crate) enum Pair {
    /// `narrow` says that both were ints, so the result is an int if it fits.
    Integers {
        left: i64,
        right: i64,
        narrow: bool,
    },
    Doubles(f64, f64),
    Decimals(Decimal, Decimal),
}

impl Pair {
    pub(crate) fn of(left: &Value, right: &Value) -> Option<Self> {
        Some(match (left, right) {
            (Value::Decimal(_), _) | (_, Value::Decimal(_)) => {
                Self::Decimals(left.as_decimal()?, right.as_decimal()?)
            }
            (Value::Double(_), _) | (_, Value::Double(_)) => {
                Self::Doubles(left.as_f64()?, right.as_f64()?)
            }
            _ => Self::Integers {
                left: left.as_integer()?,
                right: right.as_integer()?,
                narrow: matches!((left, right), (Value::Int(_), Value::Int(_))),
            },
        })
    }
}

pub(crate) fn integer(number: i64, narrow: bool) -> Value {
    if narrow { Value::count(number) } else { Value::Long(number) }
}

macro_rules! arithmetic {
    ($($name:ident $checked:ident $operator:tt),*) => {$(
        /// `None` unless both are numbers. Integers that overflow 64 bits give a double.
        pub(crate) fn $name(left: &Value, right: &Value) -> Option<Value> {
            Some(match Pair::of(left, right)? {
                Pair::Integers { left, right, narrow } => match left.$checked(right) {
                    Some(exact) => integer(exact, narrow),
                    None => Value::Double(left as f64 $operator right as f64),
                },
                Pair::Doubles(left, right) => Value::Double(left $operator right),
                Pair::Decimals(left, right) => (left $operator right).into(),
            })
        }
    )*};
}

arithmetic!(add checked_add +, subtract checked_sub -, multiply checked_mul *);

/// Orders two numbers exactly, with NaN below all others.
pub(crate) fn compare(left: &Value, right: &Value) -> Ordering {
    let precise = |value: &Value| match value {
        Value::Double(number) => Some(Decimal::from_f64_precise(*number)),
        other => other.as_decimal(),
    };
    let order = match (left, right) {
        (Value::Double(left), Value::Double(right)) => left.partial_cmp(right),
        (Value::Decimal(_), _) | (_, Value::Decimal(_)) => {
            precise(left).partial_cmp(&precise(right))
        }
        (Value::Double(double), _) => compare_mixed(*double, right),
        (_, Value::Double(double)) => compare_mixed(*double, left).map(Ordering::reverse),
        _ => Some(left.as_integer().cmp(&right.as_integer())),
    };
    order.unwrap_or_else(|| right.is_nan().cmp(&left.is_nan()))
}

fn compare_mixed(double: f64, integer: &Value) -> Option<Ordering> {
    let integer = integer.as_integer()?;
    // Rounding the integer may make a tie that its low bits then settle.
    Some(double.partial_cmp(&(integer as f64))?.then((double as i128).cmp(&integer.into())))
}

/// A running total that is exact for integers and compensates the rounding of doubles.
#[derive(Clone, Default)]
pub(crate) struct Sum {
    integers: i128,
    any_long: bool,
    /// From the first double on: the total but for decimals, and what rounding has dropped from it.
    doubles: Option<(f64, f64)>,
    decimals: Option<Decimal>,
}

impl Sum {
    /// Adds a number, and says whether it was one.
    pub(crate) fn add(&mut self, value: &Value) -> bool {
        match *value {
            Value::Int(number) => self.add_integer(number.into()),
            Value::Long(number) => {
                self.add_integer(number);
                self.any_long = true;
            }
            Value::Double(number) => {
                self.doubles = Some(compensated(self.as_doubles(), number));
            }
            Value::Decimal(number) => {
                self.decimals = Some(self.decimals.unwrap_or(0.into()) + number.into());
            }
            _ => return false,
        }
        true
    }

    pub(crate) fn join(&mut self, other: &Self) {
        if self.doubles.or(other.doubles).is_some() {
            let (sum, dropped) = other.as_doubles();
            self.doubles = Some(compensated(compensated(self.as_doubles(), sum), dropped));
        }
        self.integers += other.integers;
        self.any_long |= other.any_long;
        self.decimals =
            self.decimals.into_iter().chain(other.decimals).reduce(|left, right| left + right);
    }

    fn as_doubles(&self) -> (f64, f64) {
        self.doubles.unwrap_or_else(|| with_integer((0.0, 0.0), self.integers))
    }

    fn add_integer(&mut self, number: i64) {
        self.integers += i128::from(number);
        self.doubles = self.doubles.map(|so_far| with_integer(so_far, number.into()));
    }

    pub(crate) fn total(&self) -> Value {
        match (self.decimals, self.doubles) {
            (Some(decimals), None) => (decimals + self.integers.into()).into(),
            (Some(decimals), Some((sum, dropped))) => (decimals
                + (Decimal::from_f64_precise(sum) + Decimal::from_f64_precise(dropped)))
            .into(),
            (None, Some((sum, _))) => Value::Double(sum),
            (None, None) => i64::try_from(self.integers)
                .map_or(Value::Double(self.integers as f64), |exact| {
                    integer(exact, !self.any_long)
                }),
        }
    }
}

/// Adds an integer in two halves, each of which a double holds exactly.
fn with_integer(so_far: (f64, f64), number: i128) -> (f64, f64) {
    let low = number % (1 << 32);
    compensated(compensated(so_far, low as f64), (number - low) as f64)
}

/// Folds what was dropped earlier into the addend, then adds that by Knuth's two-sum.
fn compensated((sum, dropped): (f64, f64), addend: f64) -> (f64, f64) {
    let corrected = addend + dropped;
    let total = sum + corrected;
    if !total.is_finite() {
        return (total, 0.0);
    }
    let added = total - sum;
    (total, (dropped - (corrected - addend)) + ((sum - (total - added)) + (corrected - added)))
}
