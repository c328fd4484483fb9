//! The functions of `$setWindowFields`. Each turns a sorted partition into one column.

use super::frame::Frame;
use super::numeric::{covariance, interpolate, point};
use super::sliding::accumulate;
use crate::accumulator::Accumulator;
use crate::code::FAILED_TO_PARSE;
use crate::expr::Expr;
use crate::pipeline::Row;
use crate::time::Unit;
use crate::{Context, Doc, Options, Path, Result, SortOrder, Value, bail, ensure, error};

#[derive(Clone)]
pub(super) struct WindowFunction {
    kind: Kind,
    input: Expr,
    frame: Frame,
    order: Option<SortOrder>,
}

#[derive(Clone)]
enum Kind {
    Accumulate(Box<Accumulator>),
    DocumentNumber,
    Rank {
        dense: bool,
    },
    Shift(i64, Value),
    CarryForward,
    LinearFill,
    /// The weight of the newest value.
    MovingAverage(f64),
    /// The milliseconds in one unit of a date axis.
    Derivative(Option<i64>),
    Integral(Option<i64>),
    Covariance {
        sample: bool,
    },
}

impl WindowFunction {
    pub(super) fn parse(
        spec: &Value,
        order: Option<&SortOrder>,
        context: &Context,
    ) -> Result<Self> {
        let function = spec.as_doc().and_then(|spec| spec.without(&["window"]).only());
        let (name, operand) = function.ok_or_else(|| {
            error!(FAILED_TO_PARSE, "an output needs exactly one window function")
        })?;
        let (kind, input) = Kind::parse(&name, &operand, context)?;
        let frame = Frame::parse(&spec.get("window"))?;
        let framed = matches!(
            kind,
            Kind::Accumulate(_) | Kind::Derivative(_) | Kind::Integral(_) | Kind::Covariance { .. }
        );
        ensure!(
            framed || spec.get("window").is_missing(),
            FAILED_TO_PARSE,
            "{name} takes no window"
        );
        let function =
            Self { kind, input: Expr::parse(&input, context)?, frame, order: order.cloned() };
        let unordered = matches!(
            function.kind,
            Kind::Accumulate(_) | Kind::CarryForward | Kind::Covariance { .. }
        );
        ensure!(order.is_some() || unordered, FAILED_TO_PARSE, "{name} needs a sortBy");
        ensure!(
            order.is_some() || matches!(function.frame, Frame::Documents([None, None])),
            5339901,
            "a bounded window needs a sortBy"
        );
        function.axis_path()?;
        Ok(function)
    }

    /// The sort field, for the functions and frames that measure along it.
    fn axis_path(&self) -> Result<Option<&Path>> {
        let is_range = matches!(self.frame, Frame::Range(..));
        if !is_range
            && !matches!(self.kind, Kind::LinearFill | Kind::Derivative(_) | Kind::Integral(_))
        {
            return Ok(None);
        }
        match self.order.as_ref().and_then(SortOrder::paths).as_deref() {
            Some(&[(path, descending)]) if !(descending && is_range) => Ok(Some(path)),
            _ => bail!(
                5339902,
                "this window needs a sortBy of exactly one field, ascending for a range"
            ),
        }
    }

    pub(super) fn column(
        &self,
        rows: &[Row],
        memory: &mut trefoil_engine::Reservation,
        context: &Context,
    ) -> Result<Vec<Value>> {
        // Most functions give one of their inputs, or a number, for each row.
        let inputs = rows.iter().map(|row| {
            let input = self.input.evaluate_row(row, context)?;
            memory.grow(input.memory())?;
            Ok(input)
        });
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let axis: Vec<Value> = self
            .axis_path()?
            .map(|path| rows.iter().map(|row| path.evaluate(&row.doc)).collect())
            .unwrap_or_default();
        let frames = (0..rows.len()).map(|current| {
            context.step().and_then(|()| self.frame.rows(current, rows.len(), &axis, context))
        });

        match &self.kind {
            Kind::Accumulate(accumulator) => accumulate(accumulator, rows, frames, memory, context),
            Kind::DocumentNumber => Ok((1..=rows.len()).map(Value::count).collect()),
            Kind::Rank { dense } => {
                let (mut rank, mut previous) = (0, None);
                let ranks = rows.iter().enumerate().map(|(place, row)| {
                    let key = self.order.as_ref().map(|order| order.key(row)).transpose()?;
                    if key != previous {
                        (rank, previous) = (if *dense { rank } else { place } + 1, key);
                    }
                    Ok(Value::count(rank))
                });
                ranks.collect()
            }
            Kind::Shift(by, default) => {
                let shifted = |place: usize| inputs.get(place.checked_add_signed(*by as isize)?);
                Ok((0..rows.len())
                    .map(|place| shifted(place).unwrap_or(default).clone().or_null())
                    .collect())
            }
            Kind::CarryForward => {
                let carried = inputs.iter().scan(&Value::Null, |last, value| {
                    *last = if value.is_nullish() { *last } else { value };
                    Some((*last).clone())
                });
                Ok(carried.collect())
            }
            Kind::MovingAverage(weight) => {
                let mut average: Option<f64> = None;
                let step = |value: &Value| {
                    let Some(number) = value.as_f64() else {
                        return Value::from(average).or_null();
                    };
                    average = Some(
                        average
                            .map_or(number, |earlier| number * weight + earlier * (1.0 - weight)),
                    );
                    average.into()
                };
                Ok(inputs.iter().map(step).collect())
            }
            Kind::LinearFill => interpolate(&axis, inputs),
            Kind::Derivative(unit) => frames
                .map(|frame| {
                    let mut frame = frame?;
                    let ends = [frame.next(), frame.next_back()].into_iter().flatten();
                    let ends = ends.map(|row| point(&axis[row], &inputs[row], *unit));
                    Ok(match ends.collect::<Result<Vec<_>>>()?[..] {
                        [(from, low), (to, high)] if from != to => {
                            ((high - low) / (to - from)).into()
                        }
                        _ => Value::Null,
                    })
                })
                .collect(),
            Kind::Integral(unit) => frames
                .map(|frame| {
                    let points = frame?.map(|row| point(&axis[row], &inputs[row], *unit));
                    let points = points.collect::<Result<Vec<_>>>()?;
                    let area = points.windows(2).fold(0.0, |area, pair| {
                        area + (pair[1].0 - pair[0].0) * (pair[0].1 + pair[1].1) / 2.0
                    });
                    Ok(match points.len() {
                        0 => Value::Null,
                        1 => Value::Int(0),
                        _ => area.into(),
                    })
                })
                .collect(),
            Kind::Covariance { sample } => {
                frames.map(|frame| Ok(covariance(&inputs[frame?], *sample))).collect()
            }
        }
    }
}

impl Kind {
    /// The function and the specification of its input.
    fn parse(name: &str, operand: &Value, context: &Context) -> Result<(Self, Value)> {
        let options = |known| Options::of(name, operand, known);
        Ok(match name {
            "$documentNumber" => (options("").map(|_| Self::DocumentNumber)?, Value::Null),
            "$rank" | "$denseRank" => {
                (options("").map(|_| Self::Rank { dense: name != "$rank" })?, Value::Null)
            }
            "$locf" => (Self::CarryForward, operand.clone()),
            "$linearFill" => (Self::LinearFill, operand.clone()),
            "$covariancePop" | "$covarianceSamp" => {
                (Self::Covariance { sample: name != "$covariancePop" }, operand.clone())
            }
            "$shift" => {
                let options = options("output by default")?;
                let default = Expr::parse(&options.get("default"), context)?
                    .evaluate(&Doc::new(), context)?;
                (
                    Self::Shift(options.required("by", Options::integer)?, default),
                    options.required("output", Options::any)?,
                )
            }
            "$expMovingAvg" => {
                let options = options("input N alpha")?;
                let weight = match (options.count("N")?, options.get("alpha").as_f64()) {
                    (Some(span @ 1..), None) => 2.0 / (span as f64 + 1.0),
                    (None, Some(alpha)) if alpha > 0.0 && alpha < 1.0 => alpha,
                    _ => bail!(
                        FAILED_TO_PARSE,
                        "$expMovingAvg needs either a positive N or an alpha between 0 and 1"
                    ),
                };
                (Self::MovingAverage(weight), options.required("input", Options::any)?)
            }
            "$derivative" | "$integral" => {
                let options = options("input unit")?;
                let millis = |unit: crate::Text| {
                    Unit::parse(&unit)?
                        .millis()
                        .ok_or_else(|| error!(5490710, "the unit of {name} is at most a week"))
                };
                let unit = options.text("unit")?.map(millis).transpose()?;
                (
                    if name == "$integral" { Self::Integral(unit) } else { Self::Derivative(unit) },
                    options.required("input", Options::any)?,
                )
            }
            _ => (
                Self::Accumulate(Box::new(Accumulator::parse(name, operand, context)?)),
                Value::Null,
            ),
        })
    }
}
