//! Decides what to merge. Each merge trades writing for something else:
//!
//! | When a partition has | it merges | which bounds |
//! |---|---|---|
//! | much dead data | all of its runs | the space |
//! | outgrown its share of the database | all of them, into several partitions | the time and room that a merge takes |
//! | a neighbour as small as itself | both | the number of partitions |
//! | many runs of about one size, a *tier* | those | the runs that a lookup consults |
//! | cost scans more seeks than a merge would cost | its newest runs | the runs that a scan reads |
//!
//! So data that is only written is rewritten about once for each sixfold growth, and what is scanned is kept tidier.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::partition::Partition;
use super::run::Run;
use super::splitter::Cuts;
use super::version::Version;

/// A partition is split once it holds one part in this many of the database.
const LARGEST_SHARE: u64 = 16;
const LARGEST_PARTITION_BYTES: u64 = 256 << 20;
const PARTS_OF_A_SPLIT: u64 = 4;
/// A tier is merged when it has this many runs, and the oldest is at most one part in `TIER_GROWTH` of the others.
const RUNS_IN_A_TIER: usize = 8;
const TIER_GROWTH: u64 = 6;
/// Runs of uneven sizes may form no tier, and are then merged for their number alone.
const MOST_RUNS: usize = 20;
/// From here on, flushes wait for merges.
const TOO_MANY_RUNS: usize = 32;
/// A seek takes about as long as merging this much.
pub(super) const BYTES_FOR_A_SEEK: u64 = 256;
/// For the sake of scans, a run is rewritten only to take in one part in this many of its size.
const SCANNED_GROWTH: u64 = 4;
/// Less than this is worth neither a commit nor any care.
const TRIFLING_BYTES: u64 = 32 << 10;

/// How much space matters just now.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Pressure {
    /// Writes are coming in, and what they will replace is best freed in one go.
    Busy,
    Idle,
    /// The disk is full, or the file is near its size limit.
    Short,
}

impl Pressure {
    /// Dead or free space is tolerated up to one part in this many.
    pub(crate) fn tolerance(self) -> u64 {
        match self {
            Self::Busy => 3,
            Self::Idle => 8,
            Self::Short => 16,
        }
    }
}

/// What one merge reads.
#[derive(Debug, Clone)]
pub(super) struct Merge {
    pub(super) places: Range<usize>,
    /// How many of the newest runs it takes, unless it takes all. Then tombstones have nothing left to hide.
    pub(super) newest: Option<usize>,
    pub(super) cuts: Cuts,
}

impl Merge {
    pub(super) fn inputs<'a>(&self, partition: &'a Partition) -> &'a [Arc<Run>] {
        &partition.runs[..self.newest.unwrap_or(partition.runs.len())]
    }

    /// Whether its partition has stacked up more runs than merges that kept pace would have left it.
    pub(super) fn is_late(&self, partition: &Partition) -> bool {
        self.inputs(partition).len() > RUNS_IN_A_TIER
    }

    /// About how much it will write.
    pub(super) fn output_bytes(&self, version: &Version) -> u64 {
        let of = |partition: &Partition| match self.newest {
            Some(_) => self.inputs(partition).iter().map(|run| run.bytes()).sum(),
            None => partition.live_bytes(),
        };
        version.partitions[self.places.clone()].iter().map(of).sum()
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Policy {
    /// No smaller partition is split, since each flush writes a run for each.
    pub(super) least_limit_bytes: u64,
}

impl Policy {
    fn limit_bytes(self, database_bytes: u64) -> u64 {
        (database_bytes / LARGEST_SHARE).min(LARGEST_PARTITION_BYTES).max(self.least_limit_bytes)
    }

    pub(super) fn cuts_to_split(self, database_bytes: u64) -> Cuts {
        cuts(self.limit_bytes(database_bytes), true)
    }

    /// The merges that are due, no two of one partition, with the deepest stacks first.
    pub(super) fn due(self, version: &Version, pressure: Pressure) -> Vec<Merge> {
        let (partitions, limit_bytes) =
            (&version.partitions, self.limit_bytes(version.live_bytes()));
        let (mut due, mut place) = (Vec::new(), 0);
        while let Some(partition) = partitions.get(place) {
            let joined = small_neighbours(&partitions[place..], limit_bytes);
            let newest = runs_to_merge(partition, limit_bytes, pressure);
            if joined > 1 || newest == Some(partition.runs.len()) {
                due.push(whole(partitions, place..place + joined.max(1), limit_bytes));
            } else if newest.is_some() {
                due.push(Merge { places: place..place + 1, newest, cuts: Cuts::NONE });
            }
            place += joined.max(1);
        }
        due.sort_by_key(|merge| Reverse(partitions[merge.places.start].runs.len()));
        due
    }

    /// The merge that leaves nothing dead in the partition at `place`, unless there is nothing.
    pub(super) fn tidying(self, version: &Version, place: usize) -> Option<Merge> {
        let partition = &version.partitions[place];
        let is_tidy = partition.runs.len() <= 1 && partition.dead_bytes() == 0;
        (!is_tidy).then(|| {
            whole(&version.partitions, place..place + 1, self.limit_bytes(version.live_bytes()))
        })
    }

    pub(super) fn is_behind(version: &Version) -> bool {
        version.partitions.iter().any(|partition| readable(partition).len() >= TOO_MANY_RUNS)
    }
}

fn cuts(limit_bytes: u64, is_split: bool) -> Cuts {
    let part_bytes = limit_bytes / PARTS_OF_A_SPLIT;
    let anywhere_from_bytes = if is_split { part_bytes } else { limit_bytes };
    Cuts { anywhere_from_bytes, between_zones_from_bytes: part_bytes / 4 }
}

fn whole(partitions: &[Partition], places: Range<usize>, limit_bytes: u64) -> Merge {
    // One that is near its limit would soon be rewritten only to be split.
    let is_split = partitions[places.start].live_bytes() >= limit_bytes / 2;
    Merge { places, newest: None, cuts: cuts(limit_bytes, is_split) }
}

/// How many of the first partitions are so small together that no merge would cut them apart again.
fn small_neighbours(partitions: &[Partition], limit_bytes: u64) -> usize {
    let mut room = cuts(limit_bytes, false).between_zones_from_bytes / 2;
    let fits = |partition: &&Partition| {
        let left = room.checked_sub(partition.bytes());
        room = left.unwrap_or(0);
        left.is_some() && readable(partition).len() == partition.runs.len()
    };
    partitions.iter().take_while(fits).count()
}

/// The runs above the newest that could not be read.
fn readable(partition: &Partition) -> &[Arc<Run>] {
    let unreadable = partition.runs.iter().position(|run| run.is_unreadable.load(Relaxed));
    &partition.runs[..unreadable.unwrap_or(partition.runs.len())]
}

/// How many of a partition's newest runs to merge, if any.
fn runs_to_merge(partition: &Partition, limit_bytes: u64, pressure: Pressure) -> Option<usize> {
    let (runs, bytes, dead_bytes) =
        (readable(partition), partition.bytes(), partition.dead_bytes());
    if runs.len() == partition.runs.len() {
        let is_much_dead = dead_bytes * pressure.tolerance() >= bytes.max(1)
            && (dead_bytes >= TRIFLING_BYTES || pressure == Pressure::Short);
        // One huge value cannot be split, and must not be rewritten for each small one that comes near it.
        let has_outgrown = bytes >= limit_bytes && runs.last()?.bytes() <= bytes / 4 * 3;
        if is_much_dead || has_outgrown {
            return Some(runs.len());
        }
    }
    let seek_bytes = partition.spare_seeks.load(Relaxed).saturating_mul(BYTES_FOR_A_SEEK);
    let (mut newer_bytes, mut count) = (0, None);
    for (newer, oldest) in runs.iter().enumerate() {
        let (oldest_bytes, all_bytes) = (oldest.bytes(), newer_bytes + oldest.bytes());
        let is_tier = newer + 1 >= RUNS_IN_A_TIER
            && (oldest_bytes * TIER_GROWTH <= newer_bytes || oldest_bytes <= TRIFLING_BYTES);
        let spares_seeks = newer > 0
            && seek_bytes / (partition.runs.len() - 1) as u64 * newer as u64 >= all_bytes
            && oldest_bytes <= (newer_bytes * SCANNED_GROWTH).max(TRIFLING_BYTES);
        if is_tier || spares_seeks {
            count = Some(newer + 1);
        }
        newer_bytes = all_bytes;
    }
    count.or((runs.len() > MOST_RUNS).then_some(MOST_RUNS / 2))
}
