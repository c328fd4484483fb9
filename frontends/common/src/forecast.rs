//! Holt-Winters forecasts, for Flux and InfluxQL.
//!
//! The model is InfluxDB's: a level, a damped trend and multiplicative seasons, run forward from
//! the first sample on its own predictions. A Nelder-Mead search picks the parameters that bring
//! that curve nearest to the samples. Searches stop at slightly different places, so results agree
//! with InfluxDB's in shape, not digit for digit.

use trefoil_engine::{Request, Result};

/// The smoothing factors for level, trend and season, and the damping; then the first level and trend.
const FIXED_PARAMETERS: usize = 6;
const FIRST_GUESSES: [f64; 2] = [0.3, 0.7];
const TOLERANCE: f64 = 1e-4;
const MAX_STEPS: usize = 1000;

/// A fitted curve.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Fit {
    /// A value for each sample, followed by the forecast.
    pub values: Vec<f64>,
    /// The sum of the squared distances from the samples.
    pub squared_error: f64,
}

/// Fits evenly spaced `samples` and forecasts `ahead` more. A `season` below 2 means none. The
/// result is `None` if there are too few samples, or the first is missing.
pub fn holt_winters(
    samples: &[Option<f64>],
    season: usize,
    ahead: usize,
    request: &Request,
) -> Result<Option<Fit>> {
    let season = if season < 2 { 0 } else { season };
    let Some(&Some(first)) =
        samples.first().filter(|_| samples.len() >= season.max(2) && ahead > 0)
    else {
        return Ok(None);
    };
    let simplex_bytes =
        (FIXED_PARAMETERS + season + 1).saturating_pow(2).saturating_mul(size_of::<f64>());
    let mut simplex = request.reservation();
    simplex.grow(simplex_bytes)?;
    let error = |parameters: &[f64]| {
        request.step()?;
        let distances = curve(parameters, first)
            .zip(samples)
            .filter_map(|(fitted, sample)| Some(fitted - (*sample)?));
        let sum: f64 = distances.map(|distance| distance * distance).sum();
        Ok(if sum.is_nan() { f64::INFINITY } else { sum })
    };
    let mut parameters = initial_parameters(samples, first, season);
    let mut best = (f64::INFINITY, parameters.clone());
    for corner in 0..16 {
        (0..4).for_each(|axis| parameters[axis] = FIRST_GUESSES[corner >> (3 - axis) & 1]);
        let found = minimize(&error, &parameters)?;
        if found.0 < best.0 {
            best = found;
        }
    }
    Ok(Some(Fit {
        values: curve(&best.1, first).take(samples.len() + ahead).collect(),
        squared_error: best.0,
    }))
}

fn initial_parameters(samples: &[Option<f64>], first: f64, season: usize) -> Vec<f64> {
    let length = season as f64;
    let (level, trend) = if season == 0 {
        (first / 2.0, samples[1].map_or(0.0, |second| (second - first) / 2.0))
    } else {
        let growth = samples[..season]
            .iter()
            .zip(&samples[season..])
            .filter_map(|(this, next)| Some((*next)? - (*this)?));
        (
            samples[..season].iter().flatten().sum::<f64>() / length,
            growth.sum::<f64>() / (length * length),
        )
    };
    let factors =
        samples[..season].iter().map(|sample| sample.map_or(1.0, |sample| sample / level));
    [0.0, 0.0, 0.0, 0.0, level, trend].into_iter().chain(factors).collect()
}

fn curve(parameters: &[f64], first: f64) -> impl Iterator<Item = f64> + use<> {
    let [alpha, beta, gamma, damping] = [0, 1, 2, 3].map(|at| parameters[at].clamp(0.0, 1.0));
    let (mut level, mut trend, mut seasons) =
        (parameters[4], parameters[5], parameters[FIXED_PARAMETERS..].to_vec());
    let (mut value, mut reach, mut power) = (first, damping, 1.0);
    let predictions = (1usize..).map(move |step| {
        // InfluxDB moves through the seasons at these strides.
        let place =
            |stride: usize| (stride * step + 2 * seasons.len() - 2).checked_rem(seasons.len());
        let (now, then) = (place(2), place(3));
        let [current, coming] = [now, then].map(|place| place.map_or(1.0, |place| seasons[place]));
        let expected = level + damping * trend;
        let new_level = alpha * value / current + (1.0 - alpha) * expected;
        trend = beta * (new_level - level) + (1.0 - beta) * damping * trend;
        if let Some(place) = now {
            seasons[place] = gamma * value / expected + (1.0 - gamma) * current;
        }
        level = new_level;
        value = (level + reach * trend) * coming;
        power *= damping;
        reach += power;
        value
    });
    std::iter::once(first).chain(predictions)
}

type Vertex = (f64, Vec<f64>);

/// The Nelder-Mead method: a simplex tumbles downhill, moving its worst vertex through the rest.
fn minimize(cost: &impl Fn(&[f64]) -> Result<f64>, start: &[f64]) -> Result<Vertex> {
    let vertex = |point: Vec<f64>| cost(&point).map(|cost| (cost, point));
    let between = |from: &[f64], to: &[f64], share: f64| {
        vertex(from.iter().zip(to).map(|(from, to)| from + share * (to - from)).collect())
    };
    let size = start.len();
    let nudged = |axis| {
        vertex(
            start
                .iter()
                .enumerate()
                .map(|(at, value)| if at == axis { value + 0.25 } else { *value })
                .collect(),
        )
    };
    let mut simplex = (0..=size).map(nudged).collect::<Result<Vec<_>>>()?;
    for _ in 0..MAX_STEPS {
        simplex.sort_by(|left, right| left.0.total_cmp(&right.0));
        let (best, worst) = (simplex[0].0, &simplex[size]);
        if worst.0 - best < TOLERANCE {
            break;
        }
        let centre: Vec<f64> = (0..size)
            .map(|axis| simplex[..size].iter().map(|it| it.1[axis]).sum::<f64>() / size as f64)
            .collect();
        let reflected = between(&centre, &worst.1, -1.0)?;
        if reflected.0 < best {
            let expanded = between(&centre, &worst.1, -2.0)?;
            simplex[size] = if expanded.0 < reflected.0 { expanded } else { reflected };
        } else if reflected.0 < simplex[size - 1].0 {
            simplex[size] = reflected;
        } else {
            let contracted =
                between(&centre, &worst.1, if reflected.0 < worst.0 { -0.5 } else { 0.5 })?;
            if contracted.0 < worst.0.min(reflected.0) {
                simplex[size] = contracted;
            } else {
                simplex = simplex
                    .iter()
                    .map(|it| between(&simplex[0].1, &it.1, 0.5))
                    .collect::<Result<_>>()?;
            }
        }
    }
    Ok(simplex.into_iter().min_by(|left, right| left.0.total_cmp(&right.0)).unwrap_or_default())
}
