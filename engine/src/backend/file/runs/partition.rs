//! A partition: a range of keys, and the stack of runs that hold them.
//!
//! A run counts only within the range of a partition that lists it. One that was flushed while its partition was being
//! split is listed by several, and stays until the last of them has merged it.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::block::compare;
use super::filter::{PASSES_NONE, Probe};
use super::run::Run;
use crate::backend::file::piece::StreamId;

const FILTERS_AT_ONCE: usize = 16;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Partition {
    /// It ends where the next one starts. The first starts at the empty key.
    pub(crate) start: Bytes,
    /// Newest first.
    pub(crate) runs: Vec<Arc<Run>>,
    /// How many seeks of scans one run would have spared, less those that merges have made up for.
    #[serde(skip)]
    pub(super) spare_seeks: Arc<AtomicU64>,
}

impl Partition {
    /// The runs that pinned filters do not rule out for `key`, newest first.
    ///
    /// Each filter's line is a miss of the processor's cache. Found first and then read together, they all arrive at once.
    #[inline]
    pub(super) fn candidates(&self, key: &[u8], probe: &Probe) -> impl Iterator<Item = &Arc<Run>> {
        self.runs.chunks(FILTERS_AT_ONCE).flat_map(|runs| {
            let mut lines = [PASSES_NONE; FILTERS_AT_ONCE];
            lines.iter_mut().zip(runs).for_each(|(line, run)| *line = run.line_for(key, probe));
            let mut passes = [false; FILTERS_AT_ONCE];
            let filled = passes.iter_mut().zip(&lines[..runs.len()]);
            filled.for_each(|(passes, line)| *passes = probe.passes_line(line));
            runs.iter().zip(passes).filter_map(|(run, passes)| passes.then_some(run))
        })
    }

    pub(super) fn bytes(&self) -> u64 {
        self.runs.iter().map(|run| run.bytes()).sum()
    }

    pub(super) fn live_bytes(&self) -> u64 {
        self.bytes() - self.dead_bytes()
    }

    pub(super) fn dead_bytes(&self) -> u64 {
        self.runs.iter().map(|run| run.dead_bytes).sum::<u64>().min(self.bytes())
    }
}

/// The place of the partition that `key` belongs to.
#[inline]
pub(super) fn place_of(partitions: &[Partition], key: &[u8]) -> usize {
    partitions.partition_point(|partition| compare(&partition.start, key).is_le()).saturating_sub(1)
}

/// Puts `run` on the stack of each of `partitions` that it has keys of.
pub(super) fn stack(partitions: &mut [Partition], run: &Arc<Run>) {
    if partitions.first().is_none_or(|first| run.last_key < first.start) {
        return;
    }
    let places = place_of(partitions, &run.first_key)..=place_of(partitions, &run.last_key);
    for partition in &mut partitions[places] {
        partition.runs.push(Arc::clone(run));
        partition.runs.sort_by_key(|run| Reverse(run.age));
    }
}

/// What a merge has done.
pub(super) struct Replacement {
    /// The start of the first of the partitions that it read, and how many neighbours those were.
    pub(super) start: Bytes,
    pub(super) partition_count: usize,
    pub(super) inputs: HashSet<StreamId>,
    /// In key order. Each begins a partition, so there are several only if the merge has taken every older run.
    pub(super) outputs: Vec<Run>,
}

impl Replacement {
    /// Runs that were flushed during the merge are kept.
    pub(super) fn apply(self, partitions: &mut Vec<Partition>) {
        let first = place_of(partitions, &self.start);
        let places = first..first + self.partition_count;
        let mut seen = self.inputs;
        let listed = partitions[places.clone()].iter().flat_map(|partition| &partition.runs);
        let kept: Vec<Arc<Run>> = listed.filter(|run| seen.insert(run.id)).cloned().collect();

        let mut fresh = vec![Partition { runs: Vec::new(), ..partitions[first].clone() }];
        let later_starts = self.outputs.iter().skip(1).map(|run| run.first_key.clone());
        fresh.extend(later_starts.map(|start| Partition { start, ..Partition::default() }));
        for run in kept.into_iter().chain(self.outputs.into_iter().map(Arc::new)) {
            stack(&mut fresh, &run);
        }
        partitions.splice(places, fresh);
    }
}
