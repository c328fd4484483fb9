//! The arithmetic of window functions that treat rows as points.

use crate::{Result, Value, ensure, error};

/// A row as a point, with a date measured in `unit` milliseconds.
pub(super) fn point(along: &Value, value: &Value, unit: Option<i64>) -> Result<(f64, f64)> {
    let along = match (along, unit) {
        (Value::Date(millis), Some(unit)) => Some(*millis as f64 / unit as f64),
        (_, Some(_)) => None,
        (other, None) => other.as_f64(),
    };
    along.zip(value.as_f64()).ok_or_else(|| {
        error!(
            5624900,
            "the window function needs numbers, sorted by numbers or, with a unit, by dates"
        )
    })
}

pub(super) fn interpolate(axis: &[Value], inputs: Vec<Value>) -> Result<Vec<Value>> {
    let mut column: Vec<Value> = inputs.into_iter().map(Value::or_null).collect();
    let unit = matches!(axis.first(), Some(Value::Date(_))).then_some(1);
    let known: Vec<usize> =
        (0..column.len()).filter(|&place| !column[place].is_nullish()).collect();
    for pair in known.windows(2) {
        let ((from, low), (to, high)) = (
            point(&axis[pair[0]], &column[pair[0]], unit)?,
            point(&axis[pair[1]], &column[pair[1]], unit)?,
        );
        ensure!(from != to, 6050106, "the sort field of $linearFill cannot repeat a value");
        for gap in pair[0] + 1..pair[1] {
            let (at, _) = point(&axis[gap], &Value::Int(0), unit)?;
            column[gap] = ((high - low) / (to - from) * (at - from) + low).into();
        }
    }
    Ok(column)
}

pub(super) fn covariance(pairs: &[Value], sample: bool) -> Value {
    let (mut count, mut sums, mut product) = (0.0, [0.0; 2], 0.0);
    for pair in pairs {
        let Some([Some(left), Some(right)]) = pair
            .as_array()
            .and_then(<[Value]>::first_chunk)
            .map(|pair: &[Value; 2]| pair.each_ref().map(Value::as_f64))
        else {
            continue;
        };
        let distance = if count == 0.0 { 0.0 } else { left - sums[0] / count };
        count += 1.0;
        sums = [sums[0] + left, sums[1] + right];
        product += distance * (right - sums[1] / count);
    }
    let freedom = count - f64::from(sample);
    if freedom > 0.0 { (product / freedom).into() } else { Value::Null }
}
