//! Choosing among plans by trying them side by side.
//!
//! For `find({status: "ready"}).sort({at: 1}).limit(1)` the index on `at` reads one document if the oldest is
//! ready, and all of them if none is. The index on `status` reads those that are ready, however many. Only the data
//! can tell which is better.
//!
//! A plan that can stop at the limit runs for real, and wins when it has found enough. A plan that must read all of
//! its keys before it gives a row only counts them, each at the cost that it would have, and wins when they end. The
//! next step always goes to the plan that has cost least, so the whole costs a small multiple of the best plan.

use std::sync::Arc;

use trefoil_common::sort::SMALL_BYTES;

use super::keys::Keys;
use super::{Page, Scan, Source, Step};
use crate::Result;
use crate::pipeline::Row;
use crate::plan::{FETCH_COST, Plan};

/// If no plan can stop early, the race ends after this many keys for each, and the most promising wins.
const MOST_KEYS: u64 = 20_000;
/// Work that is done for real is lost with the race, so it counts more than that of a plan that only counts keys.
const TRIAL_WEIGHT: u64 = 2;
/// A scan of the collection joins this late, so that an index which serves well enough is kept.
const NATURAL_HANDICAP: u64 = 1000 * FETCH_COST * TRIAL_WEIGHT;

/// Counts the keys of a plan, each at the cost that it would have.
struct Estimate {
    /// The last is being read.
    scans: Vec<Keys>,
    cost: u64,
}

impl Estimate {
    fn new(source: &Arc<Source>, plan: &Plan) -> Self {
        let scans = plan.scans.iter().rev().map(|scan| Keys::to_count(source, scan)).collect();
        Self { scans, cost: if plan.is_whole_collection() { NATURAL_HANDICAP } else { 0 } }
    }

    /// Returns whether the keys have ended.
    fn step(&mut self) -> Result<bool> {
        while let Some(keys) = self.scans.last_mut() {
            if keys.advance()? {
                self.cost += keys.candidate().key_cost();
                return Ok(false);
            }
            self.scans.pop();
        }
        Ok(true)
    }
}

/// Runs a plan for real.
struct Trial {
    scan: Scan,
    rows_left: u64,
    /// The rows so far, unless they took too much memory.
    rows: Option<Vec<Row>>,
    bytes: usize,
}

impl Trial {
    /// Returns whether it has found all that is wanted.
    fn step(&mut self) -> Result<bool> {
        let row = match self.scan.step()? {
            Step::Found(row) => row,
            Step::Passed => return Ok(false),
            Step::Ended => return Ok(true),
        };
        self.bytes += row.doc.memory();
        match &mut self.rows {
            Some(rows) if rows.is_empty() || self.bytes <= SMALL_BYTES => rows.push(row),
            _ => self.rows = None,
        }
        self.rows_left = self.rows_left.saturating_sub(1);
        Ok(self.rows_left == 0)
    }
}

enum Runner {
    Counting(Plan, Estimate),
    Trying(Box<Trial>),
}

impl Runner {
    fn cost(&self) -> u64 {
        match self {
            Self::Counting(_, estimate) => estimate.cost,
            Self::Trying(trial) => trial.scan.cost * TRIAL_WEIGHT,
        }
    }
}

/// The place of the best of at least one plan, and its scan.
pub(crate) fn race(
    source: &Arc<Source>,
    mut plans: Vec<Plan>,
    page: Page,
) -> Result<(usize, Scan)> {
    let can_stop = |plan: &Plan| page.limit != u64::MAX && page.is_served_by(plan);
    if plans.len() == 1 || !plans.iter().any(can_stop) {
        let place = cheapest(source, &plans)?;
        return Ok((place, Scan::new(source, plans.swap_remove(place), page)));
    }
    let runner = |plan: Plan| {
        if !can_stop(&plan) {
            let estimate = Estimate::new(source, &plan);
            return Runner::Counting(plan, estimate);
        }
        let (scan, rows) = (Scan::new(source, plan, page), Some(Vec::new()));
        Runner::Trying(Box::new(Trial { scan, rows_left: page.limit, rows, bytes: 0 }))
    };
    let mut runners: Vec<_> = plans.into_iter().map(runner).collect();
    let place = loop {
        source.filter.context().step()?;
        let place = least(runners.iter().map(Runner::cost));
        let has_won = match &mut runners[place] {
            Runner::Counting(_, estimate) => estimate.step()?,
            Runner::Trying(trial) => trial.step()?,
        };
        if has_won {
            break place;
        }
    };
    let scan = match runners.swap_remove(place) {
        Runner::Counting(plan, _) => Scan::new(source, plan, page),
        Runner::Trying(trial) => match trial.rows {
            Some(rows) => Scan { found: rows.into_iter(), ..trial.scan },
            None => Scan::new(source, trial.scan.plan, page),
        },
    };
    Ok((place, scan))
}

/// The place of the plan that costs least to read to its end.
pub(crate) fn cheapest(source: &Arc<Source>, plans: &[Plan]) -> Result<usize> {
    if plans.len() < 2 {
        return Ok(0);
    }
    let mut estimates: Vec<_> = plans.iter().map(|plan| Estimate::new(source, plan)).collect();
    for _ in 0..MOST_KEYS * plans.len() as u64 {
        source.filter.context().step()?;
        let place = least(estimates.iter().map(|estimate| estimate.cost));
        if estimates[place].step()? {
            return Ok(place);
        }
    }
    Ok(0)
}

/// The place of the first of the least.
fn least(costs: impl Iterator<Item = u64>) -> usize {
    costs.enumerate().min_by_key(|&(_, cost)| cost).map_or(0, |(place, _)| place)
}
