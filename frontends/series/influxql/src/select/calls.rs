//! The functions that read many rows, and the checks on their arguments.

use trefoil_series::time::SECOND;
use trefoil_series::{Aggregate, FieldType, FieldValue};

use super::indicators::{Indicator, Warmup};
use super::schema::{Schema, Variable};
use crate::error::require;
use crate::syntax::Expression;
use crate::term::Math;
use crate::{Error, Result};

/// A stream of rows that a query asks for.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Call {
    /// The points of a field, as the input of another call.
    Points(Variable),
    /// An aggregate whose partial results combine, so the series model can compute it.
    Fold(Aggregate, Variable),
    Reduce(Reduction, Variable),
    Integral {
        unit: i64,
        field: Variable,
    },
    Transform(Transformation, Box<Call>),
    HoltWinters {
        ahead: usize,
        season: usize,
        with_fit: bool,
        input: Box<Call>,
    },
}

/// A function of all the points in a window.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Reduction {
    Median,
    Mode,
    Spread,
    Stddev,
    Distinct,
    CountDistinct,
    Percentile(f64),
    Sample(usize),
    /// `top` or `bottom`, taking at most one point for each combination of the tags in `per`.
    Extremes {
        greatest: bool,
        count: usize,
        per: Vec<Variable>,
    },
}

/// A function of each row and those before it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Transformation {
    Derivative { unit: i64, non_negative: bool },
    Difference { non_negative: bool },
    Elapsed { unit: i64 },
    CumulativeSum,
    MovingAverage(usize),
    Indicator { kind: Indicator, period: usize, hold: Option<usize>, warmup: Warmup },
}

impl Call {
    pub(super) fn field(&self) -> &Variable {
        match self {
            Self::Points(field)
            | Self::Fold(_, field)
            | Self::Reduce(_, field)
            | Self::Integral { field, .. } => field,
            Self::Transform(_, input) | Self::HoltWinters { input, .. } => input.field(),
        }
    }

    /// Whether each result is one of the points, so that it has a time and other fields.
    pub(super) fn is_selector(&self) -> bool {
        match self {
            Self::Fold(aggregate, _) => aggregate.is_selector(),
            Self::Reduce(reduction, _) => matches!(
                reduction,
                Reduction::Percentile(_) | Reduction::Sample(_) | Reduction::Extremes { .. }
            ),
            _ => false,
        }
    }

    /// The aggregate that it reads its field through, if that is a [`Call::Fold`]. It then reads the series of a group
    /// one after another, and need not hold them all.
    pub(super) fn folds_with(&self) -> Option<Aggregate> {
        match self {
            Self::Transform(_, input) | Self::HoltWinters { input, .. } => input.folds_with(),
            Self::Fold(aggregate, _) => Some(*aggregate),
            _ => None,
        }
    }

    /// `None` if the field does not exist.
    pub(super) fn result_type(&self) -> Option<FieldType> {
        let field_type = self.field().field_type?;
        match self {
            Self::Fold(Aggregate::Count, _)
            | Self::Reduce(Reduction::CountDistinct, _)
            | Self::Transform(Transformation::Elapsed { .. }, _) => Some(FieldType::Integer),
            Self::Transform(
                Transformation::Difference { .. } | Transformation::CumulativeSum,
                input,
            ) => input.result_type(),
            Self::Fold(Aggregate::Mean, _)
            | Self::Reduce(Reduction::Median | Reduction::Stddev, _)
            | Self::Integral { .. }
            | Self::Transform(..)
            | Self::HoltWinters { .. } => Some(FieldType::Float),
            Self::Points(_) | Self::Fold(..) | Self::Reduce(..) => Some(field_type),
        }
    }

    /// How many windows before the range it reads, so that the first window has a predecessor.
    pub(super) fn windows_before(&self) -> i64 {
        match self {
            Self::Transform(transformation, input) => {
                i64::from(*transformation != Transformation::CumulativeSum) + input.windows_before()
            }
            Self::HoltWinters { input, .. } => input.windows_before(),
            _ => 0,
        }
    }
}

/// Whether the function called `name` takes values of this type.
pub(super) fn accepts(name: &str, kind: FieldType) -> bool {
    match name {
        "count" | "first" | "last" | "distinct" | "elapsed" | "mode" | "sample" => true,
        "min" | "max" => kind != FieldType::String,
        _ => kind.is_numeric(),
    }
}

/// Turns a call's syntax into a [`Call`].
pub(super) struct CallReader<'a> {
    pub(super) schema: &'a Schema,
    pub(super) window_width: Option<i64>,
    /// A subquery takes its windows from the outer query, but need not use them.
    pub(super) windows_are_inherited: bool,
}

impl CallReader<'_> {
    pub(super) fn read(&self, name: &str, arguments: &[Expression]) -> Result<Call> {
        let mut arguments = Arguments { name, rest: arguments };
        let first = arguments.next("a field")?;
        let call = if let Some(transformation) = self.transformation(&mut arguments)? {
            Call::Transform(transformation, self.input(name, first)?.into())
        } else if name == "holt_winters" || name == "holt_winters_with_fit" {
            require!(
                matches!(first, Expression::Call(..)),
                "must use aggregate function with {name}"
            );
            let (ahead, season) = (arguments.count(1)?, arguments.count(0)?);
            Call::HoltWinters {
                ahead,
                season,
                with_fit: name != "holt_winters",
                input: self.input(name, first)?.into(),
            }
        } else if let ("count", Expression::Call(inner, inner_arguments)) = (name, first)
            && inner == "distinct"
        {
            Call::Reduce(
                Reduction::CountDistinct,
                self.read(inner, inner_arguments)?.field().clone(),
            )
        } else if let Some(aggregate) = Aggregate::named(name) {
            Call::Fold(aggregate, self.field(name, first)?)
        } else if name == "integral" {
            Call::Integral { unit: arguments.unit(SECOND)?, field: self.field(name, first)? }
        } else {
            Call::Reduce(self.reduction(&mut arguments)?, self.field(name, first)?)
        };
        require!(
            arguments.rest.is_empty(),
            "invalid number of arguments for {name}: {} too many",
            arguments.rest.len()
        );
        Ok(call)
    }

    fn field(&self, name: &str, argument: &Expression) -> Result<Variable> {
        let Expression::Variable(field, cast) = argument else {
            return Err(Error::invalid(format!("expected field argument in {name}()")));
        };
        let variable = self.schema.resolve(field, *cast);
        check_type(name, variable.field_type).map(|()| variable)
    }

    fn input(&self, name: &str, argument: &Expression) -> Result<Call> {
        let Expression::Call(inner, arguments) = argument else {
            require!(
                self.window_width.is_none() || self.windows_are_inherited,
                "aggregate function required inside the call to {name}"
            );
            return self.field(name, argument).map(Call::Points);
        };
        require!(self.window_width.is_some(), "{name} aggregate requires a GROUP BY interval");
        require!(
            Math::named(inner).is_none(),
            "{name}() takes an aggregate, not {inner}(); use a subquery"
        );
        let input = self.read(inner, arguments)?;
        check_type(name, input.result_type()).map(|()| input)
    }

    fn reduction(&self, arguments: &mut Arguments) -> Result<Reduction> {
        Ok(match arguments.name {
            "median" => Reduction::Median,
            "mode" => Reduction::Mode,
            "spread" => Reduction::Spread,
            "stddev" => Reduction::Stddev,
            "distinct" => Reduction::Distinct,
            "sample" => Reduction::Sample(arguments.count(1)?),
            "percentile" => match arguments.next("a percentage")? {
                Expression::Value(number) if let Some(percent) = number.as_f64() => {
                    Reduction::Percentile(percent)
                }
                _ => return Err(Error::invalid("expected float argument in percentile()")),
            },
            name @ ("top" | "bottom") => {
                let mut per = Vec::new();
                while let [Expression::Variable(tag, cast), rest @ ..] = arguments.rest {
                    per.push(self.schema.resolve(tag, *cast));
                    arguments.rest = rest;
                }
                Reduction::Extremes { greatest: name == "top", count: arguments.count(1)?, per }
            }
            name => return Err(Error::invalid(format!("undefined function {name}()"))),
        })
    }

    fn transformation(&self, arguments: &mut Arguments) -> Result<Option<Transformation>> {
        let non_negative = arguments.name.starts_with("non_negative_");
        Ok(Some(match arguments.name {
            "derivative" | "non_negative_derivative" => Transformation::Derivative {
                unit: arguments.unit(self.window_width.unwrap_or(SECOND))?,
                non_negative,
            },
            "difference" | "non_negative_difference" => Transformation::Difference { non_negative },
            "elapsed" => Transformation::Elapsed { unit: arguments.unit(1)? },
            "cumulative_sum" => Transformation::CumulativeSum,
            "moving_average" => Transformation::MovingAverage(arguments.count(2)?),
            name => {
                let Some(kind) = Indicator::named(name) else { return Ok(None) };
                Transformation::Indicator {
                    kind,
                    period: arguments.count(1)?,
                    hold: arguments.hold()?,
                    warmup: arguments.warmup(kind)?,
                }
            }
        }))
    }
}

fn check_type(name: &str, kind: Option<FieldType>) -> Result<()> {
    let unsuitable = kind.filter(|&kind| !accepts(name, kind));
    unsuitable.map_or(Ok(()), |kind| {
        Err(Error::invalid(format!("unsupported {name} argument type: {kind}")))
    })
}

struct Arguments<'a> {
    name: &'a str,
    rest: &'a [Expression],
}

impl<'a> Arguments<'a> {
    fn next(&mut self, what: &str) -> Result<&'a Expression> {
        self.rest.split_off_first().ok_or_else(|| {
            Error::invalid(format!(
                "invalid number of arguments for {}: {what} is missing",
                self.name
            ))
        })
    }

    fn count(&mut self, least: usize) -> Result<usize> {
        match self.next("a count")? {
            Expression::Value(FieldValue::Integer(count))
                if let Ok(count) = usize::try_from(*count)
                    && count >= least =>
            {
                Ok(count)
            }
            _ => {
                Err(Error::invalid(format!("{}() takes an integer of at least {least}", self.name)))
            }
        }
    }

    fn unit(&mut self, default: i64) -> Result<i64> {
        match self.rest.split_off_first() {
            None => Ok(default),
            Some(Expression::Duration(unit @ 1..)) => Ok(*unit),
            Some(_) => Err(Error::invalid(format!(
                "second argument to {} must be a positive duration",
                self.name
            ))),
        }
    }

    /// `-1` asks for the default.
    fn hold(&mut self) -> Result<Option<usize>> {
        if let [] | [Expression::Value(FieldValue::Integer(-1)), ..] = self.rest {
            self.rest.split_off_first();
            return Ok(None);
        }
        self.count(0).map(Some)
    }

    fn warmup(&mut self, kind: Indicator) -> Result<Warmup> {
        let choices = kind.warmups();
        let Some(argument) = self.rest.split_off_first() else {
            return Ok(choices.first().map_or(Warmup::None, |choice| choice.1));
        };
        let chosen = choices.iter().find(|(name, _)| matches!(argument, Expression::Value(FieldValue::String(text)) if **text == **name));
        let names = || choices.iter().map(|choice| choice.0).collect::<Vec<_>>();
        chosen.map(|choice| choice.1).ok_or_else(|| {
            Error::invalid(format!("{} warmup type must be one of: {:?}", self.name, names()))
        })
    }
}
