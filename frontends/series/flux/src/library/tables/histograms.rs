//! Cumulative histograms, as Prometheus has them.

use crate::error::{bail, invalid};
use crate::library::natives;
use crate::runtime::{Call, Native, Stream, Value};
use crate::{Cell, Column, Kind, Result};

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "histogram"("<-tables column upperBoundColumn countColumn bins normalize") => histogram,
    "histogramQuantile"("<-tables quantile countColumn upperBoundColumn valueColumn minValue onNonmonotonic") => quantile,
    "linearBins"("start width count infinity") => |call| {
        let width: f64 = call.get("width")?;
        bins(call, |bound| bound + width)
    },
    "logarithmicBins"("start factor count infinity") => |call| {
        let factor: f64 = call.get("factor")?;
        bins(call, |bound| bound * factor)
    },
};

fn bins(call: &Call, next: impl Fn(f64) -> f64) -> Result<Value> {
    let count: usize = call.get("count")?;
    Value::check_size(count.saturating_mul(size_of::<Value>()))?;
    let bounds =
        std::iter::successors(Some(call.get("start")?), |bound| Some(next(*bound))).take(count);
    Value::array(
        bounds
            .chain(call.or("infinity", true)?.then_some(f64::INFINITY))
            .map(Value::Float)
            .collect(),
    )
}

fn histogram(call: &Call) -> Result<Stream> {
    let (name, normalize) = (call.column()?, call.or("normalize", false)?);
    let (bound_column, count_column) =
        (call.text("upperBoundColumn", "le")?, call.text("countColumn", "_value")?);
    let mut bounds: Vec<f64> = call.get("bins")?;
    bounds.sort_by(f64::total_cmp);
    call.tables()?.map_tables(call, move |_, table| {
        let mut numbers: Vec<f64> = table.column(&name)?.numbers("histogram")?.flatten().collect();
        numbers.sort_unstable_by(f64::total_cmp);
        let total = if normalize { numbers.len() as f64 } else { 1.0 };
        let counts: Vec<f64> = bounds
            .iter()
            .map(|bound| numbers.partition_point(|it| it <= bound) as f64 / total)
            .collect();
        let bounds = Column::of_values(bound_column.clone(), bounds.clone().into());
        table.keys_with([bounds, Column::of_values(count_column.clone(), counts.into())])
    })
}

fn quantile(call: &Call) -> Result<Stream> {
    let (share, floor): (f64, f64) = (call.or("quantile", 0.0)?, call.or("minValue", 0.0)?);
    let (bound_column, count_column) =
        (call.text("upperBoundColumn", "le")?, call.text("countColumn", "_value")?);
    let (target, on_falling) = (
        call.text("valueColumn", "_value")?,
        call.choice("onNonmonotonic", &["error", "force", "drop"])?,
    );
    call.tables()?.map_tables(call, move |_, table| {
        let bounds = table.column(&bound_column)?.numbers("histogramQuantile")?;
        let bins = bounds
            .zip(table.column(&count_column)?.numbers("histogramQuantile")?)
            .map(|(bound, count)| bound.zip(count));
        let mut bins: Vec<(f64, f64)> = bins
            .collect::<Option<_>>()
            .ok_or_else(|| invalid!("unexpected null in a histogram"))?;
        bins.sort_by(|left, right| left.0.total_cmp(&right.0));
        let mut total = 0.0;
        for (_, count) in &mut bins {
            match on_falling {
                "error" if *count < total => bail!("histogram records counts are not monotonic"),
                "drop" if *count < total => return Ok(None),
                _ => total = count.max(total),
            }
            *count = total;
        }
        let rank = share * total;
        let next = bins.partition_point(|(_, count)| *count <= rank);
        let (low, low_count) = next.checked_sub(1).map_or((floor, 0.0), |at| bins[at]);
        let value = (total > 0.0).then(|| match bins.get(next) {
            Some(&(high, _)) if low == f64::NEG_INFINITY && rank > low_count => high,
            Some(&(high, count)) if high.is_finite() && rank > low_count => {
                low + (high - low) * (rank - low_count) / (count - low_count)
            }
            _ => low,
        });
        table
            .keys_with([Column::collect(target.clone(), Kind::Float, [Cell::from(value)])?])
            .map(Some)
    })
}
