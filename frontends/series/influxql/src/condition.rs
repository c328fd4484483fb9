//! Takes a `WHERE` clause apart: a time range, what the tag index can answer, and the rest.

use trefoil_common::calendar::Zone;
use trefoil_series::{FieldValue, Predicate, Subject, TimeRange};

use crate::syntax::{Cast, Expression, Operator};
use crate::term::Term;
use crate::{Error, Result, time};

/// Stands for the measurement in a condition.
pub(crate) const MEASUREMENT: &str = "_name";

/// What `now()` and times without an offset mean.
pub(crate) struct Calendar {
    pub(crate) now: i64,
    pub(crate) zone: Zone,
}

impl Calendar {
    /// Splits off the conditions on time. As in InfluxDB they all apply, even under `OR`.
    pub(crate) fn split(
        &self,
        condition: Option<&Expression>,
    ) -> Result<(TimeRange, Option<Expression>)> {
        let mut range = TimeRange::ALL;
        let rest =
            condition.map(|condition| self.without_time(condition, &mut range)).transpose()?;
        Ok((range, rest.flatten()))
    }

    fn without_time(
        &self,
        condition: &Expression,
        range: &mut TimeRange,
    ) -> Result<Option<Expression>> {
        let mut remaining = |parts: &[Expression]| -> Result<Option<Vec<_>>> {
            let kept = parts.iter().filter_map(|part| self.without_time(part, range).transpose());
            Ok(Some(kept.collect::<Result<Vec<_>>>()?).filter(|kept| !kept.is_empty()))
        };
        let bound = match condition {
            Expression::All(parts) => return Ok(remaining(parts)?.map(Expression::All)),
            Expression::Any(parts) => return Ok(remaining(parts)?.map(Expression::Any)),
            Expression::Binary(operator, left, right) if left.is_time() => {
                times_that(*operator, self.instant(right)?)?
            }
            Expression::Binary(operator, left, right) if right.is_time() => {
                times_that(mirrored(*operator), self.instant(left)?)?
            }
            Expression::Binary(..) | Expression::Value(FieldValue::Boolean(_)) => {
                return Ok(Some(condition.clone()));
            }
            _ => {
                return Err(Error::invalid(
                    "invalid condition expression: WHERE takes comparisons",
                ));
            }
        };
        *range = range.intersect(bound);
        Ok(None)
    }

    /// The value of a time or a duration, in nanoseconds.
    pub(crate) fn instant(&self, expression: &Expression) -> Result<i64> {
        let computed = match expression {
            Expression::Value(FieldValue::String(text)) => {
                Some(time::parse_literal(text, &self.zone)?)
            }
            Expression::Value(FieldValue::Integer(nanoseconds))
            | Expression::Duration(nanoseconds) => Some(*nanoseconds),
            Expression::Value(FieldValue::Float(nanoseconds)) => Some(*nanoseconds as i64),
            Expression::Call(name, arguments) if name == "now" && arguments.is_empty() => {
                Some(self.now)
            }
            Expression::Binary(operator, left, right) => {
                match (operator, self.instant(left)?, self.instant(right)?) {
                    (Operator::Add, left, right) => left.checked_add(right),
                    (Operator::Subtract, left, right) => left.checked_sub(right),
                    (Operator::Multiply, left, right) => left.checked_mul(right),
                    (Operator::Divide, left, right) => left.checked_div(right),
                    _ => None,
                }
            }
            _ => None,
        };
        computed.ok_or_else(|| Error::invalid("invalid time: use a time in single quotes, nanoseconds or now(), plus or minus durations, from 1678 to 2261"))
    }
}

fn mirrored(operator: Operator) -> Operator {
    match operator {
        Operator::Less => Operator::Greater,
        Operator::LessOrEqual => Operator::GreaterOrEqual,
        Operator::Greater => Operator::Less,
        Operator::GreaterOrEqual => Operator::LessOrEqual,
        other => other,
    }
}

fn times_that(operator: Operator, time: i64) -> Result<TimeRange> {
    let (TimeRange { start, stop }, next) = (TimeRange::ALL, time.saturating_add(1));
    Ok(match operator {
        Operator::Equal => TimeRange::new(time, next),
        Operator::Less => TimeRange::new(start, time),
        Operator::LessOrEqual => TimeRange::new(start, next),
        Operator::Greater => TimeRange::new(next, stop),
        Operator::GreaterOrEqual => TimeRange::new(time, stop),
        _ => return Err(Error::invalid("invalid time comparison operator: use =, <, <=, > or >=")),
    })
}

/// The series that a condition may hold for.
pub(crate) struct Narrowed {
    pub(crate) predicate: Predicate,
    /// Whether it holds for every point of those series, so that rows need no check.
    pub(crate) is_exact: bool,
}

/// A name that is not a field is a tag, which a series without it has as `""`.
pub(crate) fn narrow(condition: &Expression, is_field: &dyn Fn(&str) -> bool) -> Narrowed {
    let joined = |parts: &[Expression], join: fn(Vec<Predicate>) -> Predicate| {
        let parts: Vec<_> = parts.iter().map(|part| narrow(part, is_field)).collect();
        let is_exact = parts.iter().all(|part| part.is_exact);
        Narrowed {
            predicate: join(parts.into_iter().map(|part| part.predicate).collect()),
            is_exact,
        }
    };
    match condition {
        Expression::All(parts) => joined(parts, Predicate::And),
        Expression::Any(parts) => joined(parts, Predicate::Or),
        _ => match on_tag(condition, is_field).or_else(|| constant(condition)) {
            Some(predicate) => Narrowed { predicate, is_exact: true },
            None => Narrowed { predicate: Predicate::And(Vec::new()), is_exact: false },
        },
    }
}

fn constant(condition: &Expression) -> Option<Predicate> {
    let term = Term::bind(condition, &mut |_| Err(Error::invalid("not a constant"))).ok()?;
    Some(if term.holds(&[]) { Predicate::And(Vec::new()) } else { Predicate::Or(Vec::new()) })
}

fn on_tag(condition: &Expression, is_field: &dyn Fn(&str) -> bool) -> Option<Predicate> {
    let Expression::Binary(operator, left, right) = condition else { return None };
    let ((Expression::Variable(name, cast), other) | (other, Expression::Variable(name, cast))) =
        (&**left, &**right)
    else {
        return None;
    };
    let subject = match cast {
        None if name == MEASUREMENT => Subject::Measurement,
        None if !is_field(name) => Subject::Tag(name.clone()),
        Some(Cast::Tag) => Subject::Tag(name.clone()),
        _ => return None,
    };
    match (operator, other) {
        (Operator::Equal, Expression::Value(FieldValue::String(text))) => {
            Some(Predicate::Equals(subject, text.to_string()))
        }
        (Operator::NotEqual, Expression::Value(FieldValue::String(text))) => {
            Some(!Predicate::Equals(subject, text.to_string()))
        }
        (Operator::Matches, Expression::Regex(pattern)) => {
            Some(Predicate::Matches(subject, pattern.clone()))
        }
        (Operator::DoesNotMatch, Expression::Regex(pattern)) => {
            Some(!Predicate::Matches(subject, pattern.clone()))
        }
        _ => None,
    }
}
