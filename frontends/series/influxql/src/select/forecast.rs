//! `holt_winters`: spaces an aggregate's rows evenly, and gives the fitted values their times.

use super::reading::Reading;
use super::rows::{self, Row, Rows};

pub(super) fn holt_winters<'a>(
    reading: Reading<'a>,
    input: Rows<'a>,
    ahead: usize,
    season: usize,
    with_fit: bool,
) -> Rows<'a> {
    rows::deferred(move || {
        let mut held = reading.plan.memory.part();
        let mut points = input
            .map(|row| {
                held.grow(size_of::<Row>())?;
                row.map(|row| (row.time, row.number()))
            })
            .collect::<crate::Result<Vec<_>>>()?;
        points.sort_by_key(|point| point.0);
        let (Some(windows), Some(&(first, _)), Some(&(last, _))) =
            (&reading.plan.windows, points.first(), points.last())
        else {
            return Ok(Vec::new());
        };
        let nearest_step = |time: i64| (time as f64 / windows.width as f64).round() as i64;
        let position = |time: i64| {
            usize::try_from(nearest_step(time).abs_diff(nearest_step(first))).unwrap_or(usize::MAX)
        };

        let length = position(last).saturating_add(1);
        held.grow(length.saturating_add(ahead).saturating_mul(4 * size_of::<Row>()))?;
        let mut samples = vec![None; length];
        for (time, value) in points {
            samples[position(time)].get_or_insert(value);
        }
        let Some(fit) =
            trefoil_common::forecast::holt_winters(&samples, season, ahead, reading.request)?
        else {
            return Ok(Vec::new());
        };
        let (origin, skipped) =
            if with_fit { (first, 0) } else { (last.saturating_add(windows.width), length) };
        let times =
            (0..).map(|steps: i64| origin.saturating_add(steps.saturating_mul(windows.width)));
        let fitted =
            times.zip(fit.values.into_iter().skip(skipped)).filter(|(_, value)| !value.is_nan());
        let mut rows: Vec<_> = fitted.map(|(time, value)| Row::single(time, value)).collect();
        rows.sort_by_key(|row| rows::rank(row.time, reading.plan.descending));
        Ok(rows)
    })
}
