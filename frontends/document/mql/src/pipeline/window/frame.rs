//! The `window` of a function: which rows it sees from each row.

use std::ops::Range;

use trefoil_common::calendar::Zone;

use crate::code::FAILED_TO_PARSE;
use crate::time::Unit;
use crate::{Context, Options, Result, Value, bail, ensure, error, number};

/// The rows that a function sees, relative to the current one. An absent bound is unbounded.
#[derive(Clone)]
pub(super) enum Frame {
    Documents([Option<i64>; 2]),
    Range([Option<Value>; 2], Option<Unit>),
}

impl Frame {
    pub(super) fn parse(spec: &Value) -> Result<Self> {
        if spec.is_missing() {
            return Ok(Self::Documents([None, None]));
        }
        let options = Options::of("window", spec, "documents range unit")?;
        let (documents, range) = (options.array("documents")?, options.array("range")?);
        let bound = |bound: &Value| match bound.as_str() {
            Some("unbounded") => Ok(None),
            Some("current") => Ok(Some(Value::Int(0))),
            _ if bound.as_whole().is_some() || bound.is_number() && range.is_some() => {
                Ok(Some(bound.clone()))
            }
            _ => Err(error!(
                FAILED_TO_PARSE,
                "a window bound is 'unbounded', 'current' or a number, not {bound}"
            )),
        };
        let bounds: [Option<Value>; 2] = match (documents.as_deref(), range.as_deref()) {
            (Some([lower, upper]), None) | (None, Some([lower, upper])) => {
                [bound(lower)?, bound(upper)?]
            }
            (None, None) => return Ok(Self::Documents([None, None])),
            _ => bail!(
                FAILED_TO_PARSE,
                "a window has either 'documents' or 'range', with two bounds"
            ),
        };
        if let [Some(lower), Some(upper)] = &bounds {
            ensure!(
                number::compare(lower, upper).is_le(),
                5339900,
                "a window's lower bound must not exceed its upper bound"
            );
        }
        Ok(match range {
            Some(_) => Self::Range(
                bounds,
                options.text("unit")?.map(|unit| Unit::parse(&unit)).transpose()?,
            ),
            None => Self::Documents(bounds.map(|bound| bound?.as_whole())),
        })
    }

    /// `axis` holds the sort field of each row, and is needed only by a range.
    pub(super) fn rows(
        &self,
        current: usize,
        count: usize,
        axis: &[Value],
        context: &Context,
    ) -> Result<Range<usize>> {
        let edge = |upper: bool| -> Result<Option<usize>> {
            Ok(match self {
                Self::Documents(bounds) => bounds[usize::from(upper)].map(|offset| {
                    (current as i64 + i64::from(upper))
                        .saturating_add(offset)
                        .clamp(0, count as i64) as usize
                }),
                Self::Range(bounds, unit) => {
                    let Some(offset) = &bounds[usize::from(upper)] else { return Ok(None) };
                    let limit = match (unit, &axis[current]) {
                        (Some(unit), Value::Date(date)) => Value::Date(unit.add(
                            *date,
                            offset.truncated().unwrap_or(0),
                            &Zone::UTC,
                        )?),
                        (Some(_), other) => {
                            bail!(5429513, "a range with a unit needs dates, and found {other}")
                        }
                        (None, other) => number::add(other, offset).ok_or_else(|| {
                            error!(5429414, "a range needs numbers, and found {other}")
                        })?,
                    };
                    let before = |value: &Value| value.compare(&limit, &context.collation);
                    Some(axis.partition_point(|value| {
                        if upper { before(value).is_le() } else { before(value).is_lt() }
                    }))
                }
            })
        };
        let start = edge(false)?.unwrap_or(0);
        Ok(start..edge(true)?.unwrap_or(count).max(start))
    }
}
