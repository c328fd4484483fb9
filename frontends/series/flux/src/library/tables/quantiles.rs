//! `quantile()` and `median()`, by each of their three methods.

use std::f64::consts::{FRAC_PI_2, PI};

use super::aggregates::of_numbers;
use crate::Result;
use crate::error::bail;
use crate::runtime::{Call, Stream};

const DEFAULT_COMPRESSION: f64 = 1000.0;

pub(super) fn quantile(call: &Call, share: f64) -> Result<Stream> {
    if !(0.0..=1.0).contains(&share) {
        bail!("quantile must be between 0 and 1");
    }
    let compression =
        Some(call.or("compression", 0.0)?).filter(|it| *it > 0.0).unwrap_or(DEFAULT_COMPRESSION);
    let method = call.choice("method", &["estimate_tdigest", "exact_mean", "exact_selector"])?;
    if method == "exact_selector" {
        return select(call, share);
    }
    of_numbers(call, move |numbers| {
        numbers.sort_unstable_by(f64::total_cmp);
        if method == "estimate_tdigest" {
            return estimate(&centroids(numbers, compression), share * numbers.len() as f64);
        }
        let rank = share * (numbers.len() - 1) as f64;
        let (below, above) = (numbers[rank.floor() as usize], numbers[rank.ceil() as usize]);
        below + (above - below) * rank.fract()
    })
}

fn select(call: &Call, share: f64) -> Result<Stream> {
    let name = call.column()?;
    call.tables()?.map_tables(call, move |_, table| {
        let column = table.column(&name)?;
        let mut rows: Vec<usize> =
            (0..table.len()).filter(|&row| !column.get(row).is_null()).collect();
        rows.sort_by_key(|&row| column.get(row));
        let rank = ((share * rows.len() as f64).ceil() as usize).saturating_sub(1);
        Ok(table.take(rows.get(rank).copied()))
    })
}

/// A t-digest (Dunning and Ertl) of sorted numbers: runs that are short near both ends, each given
/// as the rank of its middle and its mean. A few hundred numbers or fewer are each a run.
fn centroids(sorted: &[f64], compression: f64) -> Vec<(f64, f64)> {
    let count = sorted.len() as f64;
    let mut centroids = Vec::new();
    let mut start = 0;
    while start < sorted.len() {
        let angle = (2.0 * start as f64 / count - 1.0).asin() + PI / compression;
        let limit = count * (angle.min(FRAC_PI_2).sin() + 1.0) / 2.0;
        let end = (limit as usize).clamp(start + 1, sorted.len());
        centroids
            .push(((start + end) as f64 / 2.0, super::aggregates::average(&sorted[start..end])));
        start = end;
    }
    centroids
}

fn estimate(centroids: &[(f64, f64)], rank: f64) -> f64 {
    let next = centroids.partition_point(|(middle, _)| *middle < rank);
    let (below, above) =
        (centroids[next.saturating_sub(1)], centroids[next.min(centroids.len() - 1)]);
    match below.0 == above.0 {
        true => below.1,
        false => (below.1 * (above.0 - rank) + above.1 * (rank - below.0)) / (above.0 - below.0),
    }
}
