//! `count`, `min`, `max`, `sum` and `avg`. Sums and averages have the type of their input.

use num_bigint::BigInt;
use trefoil_wide::value::{self, Decimal, Rounding, as_f64, as_i64, order};
use trefoil_wide::{Result, Type, Value, invalid};

use super::number::{from_decimal, from_f64, is_floating, to_decimal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Count,
    Min,
    Max,
    Sum,
    Average,
}

#[derive(Clone, Debug)]
pub(crate) struct Aggregate {
    kind: Kind,
    input: Type,
}

/// An aggregate part of the way through its input.
pub(crate) struct Accumulator {
    aggregate: Aggregate,
    count: i64,
    best: Option<Value>,
    whole: i128,
    exact: Decimal,
    /// A floating-point sum, with the rounding error that it has lost so far (Kahan).
    rounded: (f64, f64),
}

impl Aggregate {
    pub(crate) fn is_named(name: &str) -> bool {
        Aggregate::resolve(name, &Type::Int).is_some()
    }

    /// Nothing if there is no such aggregate, and an error if it does not apply to `input`.
    pub(crate) fn resolve(name: &str, input: &Type) -> Option<Result<Aggregate>> {
        let (kind, applies) = match name {
            "count" => (Kind::Count, true),
            "min" => (Kind::Min, true),
            "max" => (Kind::Max, true),
            "sum" => (Kind::Sum, input.is_number()),
            "avg" => (Kind::Average, input.is_number()),
            _ => return None,
        };
        Some(if applies {
            Ok(Aggregate { kind, input: input.clone() })
        } else {
            Err(invalid!("there is no function {name}({input})"))
        })
    }

    pub(crate) fn count() -> Aggregate {
        Aggregate { kind: Kind::Count, input: Type::Blob }
    }

    pub(crate) fn returns(&self) -> Type {
        if self.kind == Kind::Count { Type::BigInt } else { self.input.clone() }
    }

    pub(crate) fn start(&self) -> Accumulator {
        Accumulator {
            aggregate: self.clone(),
            count: 0,
            best: None,
            whole: 0,
            exact: Decimal::default(),
            rounded: (0.0, 0.0),
        }
    }
}

impl Accumulator {
    pub(crate) fn add(&mut self, value: Option<Value>) -> Result<()> {
        let Aggregate { kind, input } = &self.aggregate;
        let Some(value) =
            value.filter(|value| !value.is_empty() || !matches!(kind, Kind::Sum | Kind::Average))
        else {
            return Ok(());
        };
        self.count += 1;
        match kind {
            Kind::Count => {}
            Kind::Min | Kind::Max => {
                let against = self.best.as_ref().map(|best| order::compare(input, &value, best));
                if against.is_none_or(|against| {
                    if *kind == Kind::Min { against.is_lt() } else { against.is_gt() }
                }) {
                    self.best = Some(value);
                }
            }
            _ if is_floating(input) => {
                let (sum, lost) = self.rounded;
                let term = as_f64(&value) - lost;
                let total = sum + term;
                self.rounded = (total, if total.is_finite() { (total - sum) - term } else { 0.0 });
            }
            _ if input.width().is_some() => self.whole += i128::from(as_i64(&value)),
            // Cassandra keeps a running mean of decimals, rounded at each step to the scale of its inputs.
            Kind::Average if *input == Type::Decimal => {
                let gap = Decimal::decode(&value).plus(&self.exact.negated())?;
                self.exact = self.exact.plus(&gap.divided(
                    &BigInt::from(self.count).into(),
                    gap.scale,
                    Rounding::HalfEven,
                )?)?;
            }
            _ => self.exact = self.exact.plus(&to_decimal(input, &value)?)?,
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Option<Value>> {
        let Aggregate { kind, input } = &self.aggregate;
        let divisor = if *kind == Kind::Average { self.count.max(1) } else { 1 };
        Ok(Some(match kind {
            Kind::Count => value::bigint(self.count),
            Kind::Min | Kind::Max => return Ok(self.best),
            _ if is_floating(input) => from_f64(input, self.rounded.0 / divisor as f64)?,
            _ if input.width().is_some() => {
                value::wrapped(input, (self.whole / i128::from(divisor)) as i64)
            }
            _ if *input == Type::Decimal => self.exact.encode(),
            _ => from_decimal(input, &(self.exact.unscaled / divisor).into())?,
        }))
    }
}
