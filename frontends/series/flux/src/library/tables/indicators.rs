//! Moving averages, the indicators of technical analysis, and forecasts.
//!
//! Each turns a list of numbers into a shorter one, which belongs to the last rows of the table.

use trefoil_common::forecast;
use trefoil_series::TimeRange;

use super::aggregates::ordered_times;
use crate::library::natives;
use crate::runtime::{Call, Native, Stream};
use crate::{Cell, Column, Kind, Result};

type Numbers = Vec<Option<f64>>;

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "movingAverage"("<-tables n") => |call| indicator(call, moving_average),
    "exponentialMovingAverage"("<-tables n") => |call| indicator(call, exponential),
    "doubleEMA"("<-tables n") => |call| indicator(call, |numbers, period| combine_smoothings(numbers, period, &[2.0, -1.0])),
    "tripleEMA"("<-tables n") => |call| indicator(call, |numbers, period| combine_smoothings(numbers, period, &[3.0, -3.0, 1.0])),
    "tripleExponentialDerivative"("<-tables n") => |call| indicator(call, |numbers, period| {
        let smooth = combine_smoothings(numbers, period, &[0.0, 0.0, 1.0]);
        smooth.windows(2).map(|pair| Some((pair[1]? / pair[0]? - 1.0) * 100.0)).collect()
    }),
    "relativeStrengthIndex"("<-tables n columns") => |call| indicator(call, relative_strength),
    "chandeMomentumOscillator"("<-tables n columns") => |call| indicator(call, |numbers, period| {
        efficiency(numbers, period).into_iter().map(|ratio| Some(ratio? * 100.0)).collect()
    }),
    "kaufmansER"("<-tables n") => |call| indicator(call, |numbers, period| {
        efficiency(numbers, period).into_iter().map(|ratio| Some(ratio?.abs())).collect()
    }),
    "kaufmansAMA"("<-tables n column") => |call| indicator(call, adaptive),
    "holtWinters"("<-tables n interval withFit column timeColumn seasonality withMinSSE") => holt_winters,
};

fn indicator(call: &Call, compute: fn(&[Option<f64>], usize) -> Numbers) -> Result<Stream> {
    let (period, function) = (call.period_count()?, call.name);
    let names = call.or("columns", vec![call.column()?])?;
    call.tables()?.map_tables(call, move |_, table| {
        let mut result = None;
        for name in &names {
            let computed =
                compute(&table.column(name)?.numbers(function)?.collect::<Numbers>(), period);
            let result =
                result.get_or_insert_with(|| table.take(table.len() - computed.len()..table.len()));
            result.set_outside_key(Column::collect(
                name.clone(),
                Kind::Float,
                computed.into_iter().map(Cell::from),
            )?)?;
        }
        Ok(result.unwrap_or(table))
    })
}

/// The sum and count of the numbers in each full window. A list too short for one is one window.
fn sliding(numbers: &[Option<f64>], period: usize) -> impl Iterator<Item = (f64, usize)> {
    let period = period.min(numbers.len());
    let (mut sum, mut count) = (0.0, 0);
    let windows = numbers.iter().enumerate().map(move |(row, entering)| {
        if let Some(leaving) = row.checked_sub(period).and_then(|row| numbers[row]) {
            (sum, count) = (sum - leaving, count - 1);
        }
        if let Some(entering) = entering {
            (sum, count) = (sum + entering, count + 1);
        }
        (sum, count)
    });
    windows.skip(period.saturating_sub(1))
}

fn moving_average(numbers: &[Option<f64>], period: usize) -> Numbers {
    sliding(numbers, period).map(|(sum, count)| (count > 0).then(|| sum / count as f64)).collect()
}

/// Starts at the mean of the first `period` numbers, then moves `weight` of the way to each next.
fn smooth(numbers: &[Option<f64>], period: usize, weight: f64) -> Numbers {
    let (first, rest) = numbers.split_at(period.min(numbers.len()));
    let mut averages = moving_average(first, period);
    for number in rest {
        let last = averages.last().copied().flatten();
        averages.push(
            last.zip(*number)
                .map(|(last, number)| number * weight + last * (1.0 - weight))
                .or(last)
                .or(*number),
        );
    }
    averages
}

fn exponential(numbers: &[Option<f64>], period: usize) -> Numbers {
    smooth(numbers, period, 2.0 / (period as f64 + 1.0))
}

/// The weighted sum of the exponential average, the average of that, and so on.
fn combine_smoothings(numbers: &[Option<f64>], period: usize, weights: &[f64]) -> Numbers {
    let (mut stage, mut total) = (numbers.to_vec(), vec![Some(0.0); numbers.len()]);
    for weight in weights {
        stage = exponential(&stage, period);
        let aligned = &total[total.len() - stage.len()..];
        total = aligned
            .iter()
            .zip(&stage)
            .map(|(sum, number)| Some((*sum)? + weight * (*number)?))
            .collect();
    }
    total
}

/// Each number less the one before it. The first is measured from `origin`, if there is one.
fn steps(numbers: &[Option<f64>], origin: Option<f64>) -> Numbers {
    let mut previous = origin;
    let steps = numbers.iter().map(|&number| Some(number? - previous.replace(number?)?));
    steps.skip(usize::from(origin.is_none())).collect()
}

fn relative_strength(numbers: &[Option<f64>], period: usize) -> Numbers {
    let steps = steps(numbers, Some(0.0));
    let average = |sign: f64| {
        let moves: Numbers = steps.iter().map(|step| Some(((*step)? * sign).max(0.0))).collect();
        smooth(&moves, period, 1.0 / period as f64)
    };
    let indexes = average(1.0)
        .into_iter()
        .zip(average(-1.0))
        .map(|(up, down)| Some(100.0 - 100.0 / (1.0 + up? / down?)));
    indexes.skip(usize::from(numbers.len() > period)).collect()
}

/// The net change over each `period` steps, as a share of the distance travelled.
fn efficiency(numbers: &[Option<f64>], period: usize) -> Numbers {
    if numbers.len() <= period {
        return Vec::new();
    }
    let steps = steps(numbers, None);
    let distances: Numbers = steps.iter().map(|step| step.map(f64::abs)).collect();
    let windows = sliding(&steps, period).zip(sliding(&distances, period));
    windows
        .map(|((net, count), (distance, _))| {
            (count > 0).then(|| if distance == 0.0 { 0.0 } else { net / distance })
        })
        .collect()
}

/// Kaufman's average follows like a 2-period average in a steady trend and a 30-period one in noise.
fn adaptive(numbers: &[Option<f64>], period: usize) -> Numbers {
    const FAST: f64 = 2.0 / 3.0;
    const SLOW: f64 = 2.0 / 31.0;
    let mut average = numbers.get(period - 1).copied().flatten();
    let follow = |(ratio, number): (Option<f64>, &Option<f64>)| {
        let weight = (ratio?.abs() * (FAST - SLOW) + SLOW).powi(2);
        let last = average.or(*number)?;
        average = Some(last + weight * ((*number)? - last));
        average
    };
    efficiency(numbers, period).into_iter().zip(numbers.iter().skip(period)).map(follow).collect()
}

fn holt_winters(call: &Call) -> Result<Stream> {
    call.get::<crate::time::Duration>("interval")?;
    let (ahead, interval, season) =
        (call.get::<usize>("n")?, call.unit("interval")?, call.or("seasonality", 0usize)?);
    let (with_fit, with_error) = (call.or("withFit", false)?, call.or("withMinSSE", false)?);
    let (name, time_column) = (call.column()?, call.text("timeColumn", "_time")?);
    call.tables()?.map_tables(call, move |context, table| {
        let times = ordered_times(&table, &time_column)?;
        let points = times.into_iter().zip(table.column(&name)?.numbers("holtWinters")?);
        let points: Vec<(i64, f64)> =
            points.filter_map(|(time, number)| Some((time, number?))).collect();
        let Some(&(first_time, _)) = points.first() else { return Ok(None) };
        // The first point of each interval stands for it.
        let slot = |time: i64| {
            (time.abs_diff(TimeRange::window(first_time, interval, 0).start) / interval as u64)
                as usize
        };
        let (mut samples, mut last_time) = (Numbers::new(), first_time);
        for (time, number) in points {
            if slot(time) >= samples.len() {
                context.check_room(slot(time).saturating_add(ahead), 4 * size_of::<f64>())?;
                samples.resize(slot(time), None);
                samples.push(Some(number));
                last_time = time;
            }
        }
        let Some(fit) = forecast::holt_winters(&samples, season, ahead, &context.request)? else {
            return Ok(None);
        };
        let (values, origin) = match with_fit {
            true => (fit.values, first_time),
            false => (fit.values[samples.len()..].to_vec(), last_time.saturating_add(interval)),
        };
        let times = (0..values.len() as i64)
            .map(|step| origin.saturating_add(step.saturating_mul(interval)))
            .collect();
        let error = with_error
            .then(|| Column::repeated("minSSE", Cell::Float(fit.squared_error), values.len()));
        table
            .keys_with(
                [Column::of_times("_time", times), Column::of_values("_value", values.into())]
                    .into_iter()
                    .chain(error),
            )
            .map(Some)
    })
}
