//! Arithmetic on BSON's four kinds of number: how they widen and add up.

use crate::Value;
pub(crate) use crate::value::number::compare;
use crate::value::{Decimal, RawNumber, RawValue};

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
    #[inline]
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

/// A running total that is exact for integers and compensates the rounding of doubles.
#[derive(Clone, Default)]
pub(crate) struct Sum {
    integers: i128,
    any_long: bool,
    any_double: bool,
    /// From the first double on: the total but for decimals, and what rounding has dropped from it.
    doubles: (f64, f64),
    /// Boxed, since a group may hold millions of sums and few have decimals.
    decimals: Option<Box<Decimal>>,
}

impl Sum {
    /// Adds a number, and says whether it was one.
    #[inline]
    pub(crate) fn add(&mut self, value: &Value) -> bool {
        match *value {
            Value::Int(number) => self.add_number(RawNumber::Int(number)),
            Value::Long(number) => self.add_number(RawNumber::Long(number)),
            Value::Double(number) => self.add_number(RawNumber::Double(number)),
            Value::Decimal(number) => {
                let total = self.decimals.get_or_insert_with(|| Box::new(0.into()));
                **total = **total + number.into();
            }
            _ => return false,
        }
        true
    }

    /// As [`Self::add`].
    #[inline]
    pub(crate) fn add_raw(&mut self, value: RawValue<'_>) -> bool {
        match value.as_number() {
            Some(number) => self.add_number(number),
            None => return !value.is_array() && !value.is_doc() && self.add(&value.to_value()),
        }
        true
    }

    #[inline]
    fn add_number(&mut self, number: RawNumber) {
        match number {
            RawNumber::Int(number) => self.add_integer(number.into()),
            RawNumber::Long(number) => {
                self.add_integer(number);
                self.any_long = true;
            }
            RawNumber::Double(number) => {
                self.doubles = compensated(self.as_doubles(), number);
                self.any_double = true;
            }
        }
    }

    pub(crate) fn join(&mut self, other: &Self) {
        if self.any_double || other.any_double {
            let (sum, dropped) = other.as_doubles();
            self.doubles = compensated(compensated(self.as_doubles(), sum), dropped);
            self.any_double = true;
        }
        self.integers += other.integers;
        self.any_long |= other.any_long;
        match (&mut self.decimals, &other.decimals) {
            (Some(own), Some(more)) => **own = **own + **more,
            (None, more) => self.decimals = more.clone(),
            (Some(_), None) => {}
        }
    }

    #[inline]
    fn as_doubles(&self) -> (f64, f64) {
        if self.any_double { self.doubles } else { with_integer((0.0, 0.0), self.integers) }
    }

    #[inline]
    fn add_integer(&mut self, number: i64) {
        self.integers += i128::from(number);
        if self.any_double {
            self.doubles = with_integer(self.doubles, number.into());
        }
    }

    pub(crate) fn total(&self) -> Value {
        match (self.decimals.as_deref().copied(), self.any_double.then_some(self.doubles)) {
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
