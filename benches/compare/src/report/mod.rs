//! Keeps every round's figures, and writes them as JSON, tables and plots.

mod plot;
mod table;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub(crate) use self::table::{changes, tables};
use crate::contest::Figures;
use crate::peers::TREFOIL;
use crate::settings::{Contest, Durability, Settings, name};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Metric {
    Rate,
    Cpu,
    Median,
    Tail,
    Longest,
    Time,
    StartTime,
    IdleCpu,
    IdleMemory,
    PeakMemory,
    StoredBytes,
    DataBytes,
    CompactedBytes,
    WrittenBytes,
    Keys,
}

impl Metric {
    fn label(self) -> &'static str {
        match self {
            Self::Rate => "a second",
            Self::Cpu => "CPU each, µs",
            Self::Median => "p50, µs",
            Self::Tail => "p99, µs",
            Self::Longest => "longest, µs",
            Self::Time => "time, ms",
            Self::StartTime => "start, ms",
            Self::IdleCpu => "CPU, %",
            Self::IdleMemory => "memory, MB",
            Self::PeakMemory => "peak, MB",
            Self::StoredBytes => "bytes stored for each",
            Self::DataBytes => "bytes for each, without logs",
            Self::CompactedBytes => "bytes for each, compacted",
            Self::WrittenBytes => "bytes written for each",
            Self::Keys => "keys",
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Run {
    settings: serde_json::Value,
    /// Each peer that is not installed, and how to get it.
    skipped: BTreeMap<String, String>,
    rows: Vec<Row>,
}

/// One metric of one workload.
#[derive(Serialize, Deserialize)]
struct Row {
    contest: String,
    workload: String,
    metric: Metric,
    results: Vec<Rounds>,
}

#[derive(Serialize, Deserialize)]
struct Rounds {
    contender: String,
    values: Vec<f64>,
}

impl Rounds {
    /// The lowest, the median and the highest.
    fn spread(&self) -> [f64; 3] {
        let mut values = self.values.clone();
        values.sort_by(f64::total_cmp);
        let at = |position| values.get(position).copied().unwrap_or(f64::NAN);
        let last = values.len().saturating_sub(1);
        [at(0), f64::midpoint(at(last / 2), at(last.div_ceil(2))), at(last)]
    }
}

impl Row {
    fn is(&self, contest: &str, workload: &str, metric: Metric) -> bool {
        (self.contest.as_str(), self.workload.as_str(), self.metric) == (contest, workload, metric)
    }

    fn of(&self, contender: &str) -> Option<&Rounds> {
        self.results.iter().find(|rounds| rounds.contender == contender)
    }

    /// How many times better `ours` is than `theirs`; below 1 is a loss.
    fn gain(&self, ours: &Rounds, theirs: &Rounds) -> Option<f64> {
        let ratio = ours.spread()[1] / theirs.spread()[1];
        Some(if self.metric == Metric::Rate { ratio } else { ratio.recip() })
            .filter(|ratio| ratio.is_normal())
    }

    fn lead_over(&self, peer: &str) -> Option<f64> {
        self.gain(self.of(TREFOIL)?, self.of(peer).filter(|_| peer != TREFOIL)?)
    }
}

impl Run {
    pub(crate) fn has_workload(&self, name: &str) -> bool {
        self.rows.iter().any(|row| row.workload.split(':').next() == Some(name))
    }

    pub(crate) fn new(settings: &Settings) -> Self {
        Self { settings: serde_json::json!(settings), skipped: BTreeMap::new(), rows: Vec::new() }
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
        read().with_context(|| format!("{} is not the results of a run", path.display()))
    }

    pub(crate) fn skip(&mut self, peer: &str, remedy: String) {
        self.skipped.insert(peer.to_owned(), remedy);
    }

    pub(crate) fn record(
        &mut self,
        contest: Contest,
        durability: Durability,
        workload: &str,
        contender: &str,
        figures: Figures,
    ) {
        let contest = format!("{}, {}", name(&contest), name(&durability));
        for (metric, value) in figures {
            let new_row = || Row {
                contest: contest.clone(),
                workload: workload.into(),
                metric,
                results: Vec::new(),
            };
            let row =
                find_or_add(&mut self.rows, |row| row.is(&contest, workload, metric), new_row);
            let new_rounds = || Rounds { contender: contender.into(), values: Vec::new() };
            find_or_add(&mut row.results, |rounds| rounds.contender == contender, new_rounds)
                .values
                .push(value);
        }
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        fs::write(folder.join("results.json"), serde_json::to_vec_pretty(self)?)?;
        fs::write(folder.join("results.md"), tables(self))?;
        self.contests().try_for_each(|rows| plot::draw(rows, folder))
    }

    fn contests(&self) -> impl Iterator<Item = &[Row]> {
        self.rows.chunk_by(|a, b| a.contest == b.contest)
    }
}

fn find_or_add<T>(
    items: &mut Vec<T>,
    is_wanted: impl Fn(&T) -> bool,
    new: impl FnOnce() -> T,
) -> &mut T {
    match items.iter().position(is_wanted) {
        Some(position) => &mut items[position],
        None => items.push_mut(new()),
    }
}

/// Everyone who has a figure in `rows`, in order of appearance.
fn contenders(rows: &[Row]) -> Vec<&str> {
    let mut names = Vec::new();
    for rounds in rows.iter().flat_map(|row| &row.results) {
        find_or_add(&mut names, |name| *name == rounds.contender, || rounds.contender.as_str());
    }
    names
}
