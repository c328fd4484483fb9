//! Decides, for one group of series, which points go into a page and which into chunks.
//!
//! A round adds one page to the group's stack. Every eighth takes in the seven before it, and so on up, like the
//! carries of a counter in base eight:
//!
//! ```text
//! [64][8][8][1][1][1][1][1][1][1] + [1]   ->   [64][8][8][8]
//! ```
//!
//! Once a series may be heavy enough for a chunk, the stack is merged whole. The heavier series are cut into chunks,
//! and the others stay, in one page. A series that is heavy within one round goes straight into chunks.

use trefoil_engine::Transaction;

use super::changes::Changes;
use crate::layout::Keys;
use crate::recent::{self, Columns, Stack, Tally};
use crate::{Block, Result, TimeRange};

const PAGES_IN_A_TIER: u64 = 8;
/// A series of this [`weight`] is worth chunks of its own.
const HEAVY: usize = 16 << 10;
/// So is one with this many points in a field.
const HEAVY_POINTS: usize = 128;

/// About the bytes that a series takes unencoded, or more if a field is long.
fn weight(columns: &Columns) -> usize {
    let longest = columns.iter().map(|(_, block)| block.len()).max().unwrap_or(0);
    size_bytes(columns).max(longest * (HEAVY / HEAVY_POINTS))
}

pub(super) fn size_bytes(columns: &Columns) -> usize {
    let of_points = |block: &Block| block.len() * size_of::<f64>() + block.text_bytes();
    columns.iter().map(|((name, _), block)| name.len() + of_points(block)).sum()
}

fn extent(columns: &Columns) -> Option<TimeRange> {
    columns.iter().filter_map(|(_, block)| block.extent()).reduce(TimeRange::hull)
}

/// The tally of a stack that is only `series`, if there are any.
fn tally_of(series: &[(u64, Columns)]) -> Option<Tally> {
    let extent = series.iter().filter_map(|(_, it)| extent(it)).reduce(TimeRange::hull)?;
    Some(Tally { rounds: 0, weight: series.iter().map(|(_, it)| weight(it)).max()?, extent })
}

/// One group, as it is in `tx`. Nothing else may change it until the changes that it asks for are made.
pub(super) struct Group<'a> {
    tx: &'a Transaction,
    keys: Keys,
    number: u64,
    /// How many pages it has.
    height: u64,
    tally: Option<Tally>,
}

impl<'a> Group<'a> {
    pub(super) fn open(tx: &'a Transaction, keys: Keys, number: u64) -> Result<Self> {
        Self::open_near(tx, keys, number, 0)
    }

    /// Groups mostly grow in step, so the top of a stack is found in a lookup or two from that of another. That costs
    /// the store less than a scan.
    pub(super) fn neighbour(&self, number: u64) -> Result<Self> {
        Self::open_near(self.tx, self.keys, number, self.height)
    }

    fn open_near(tx: &'a Transaction, keys: Keys, number: u64, guess: u64) -> Result<Self> {
        let tally_at = |position| -> Result<_> {
            Ok(tx.get(&keys.page(number, position))?.map(|page| Tally::peek(&page)).transpose()?)
        };
        let (mut height, mut tally) = (guess, None);
        while let Some(higher) = tally_at(height)? {
            (height, tally) = (height + 1, Some(higher));
        }
        while tally.is_none() && height > 0 {
            tally = tally_at(height - 1)?;
            height -= u64::from(tally.is_none());
        }
        Ok(Self { tx, keys, number, height, tally })
    }

    fn stack(&self, first: u64) -> Result<Stack> {
        match first < self.height {
            true => Stack::read(self.tx, self.keys, self.number, first),
            false => Ok(Stack::default()),
        }
    }

    fn overlaps(&self, range: TimeRange) -> bool {
        self.tally.is_some_and(|tally| tally.extent.overlaps(range))
    }

    /// Adds a round's points, which come in order of id.
    pub(super) fn add(
        &self,
        series: impl Iterator<Item = Result<(u64, Columns)>>,
        uses_pages: bool,
        changes: &mut Changes,
    ) -> Result<()> {
        let (mut light, mut whole, mut cut) = (Vec::new(), None, Vec::new());
        for series in series {
            let (id, mut columns) = series?;
            if uses_pages && weight(&columns) < HEAVY {
                changes.make_partitions(&columns);
                light.push((id, columns));
                continue;
            }
            // Its older points in the stack could hide these, and every read would have to merge them in.
            if self.height > 0 {
                let stack = whole.take().map_or_else(|| self.stack(0), Ok)?;
                if stack.holds(id) {
                    columns = stack.columns(id, columns)?;
                    cut.push(id);
                }
                whole = Some(stack);
            }
            changes.cut(id, columns)?;
        }
        if !cut.is_empty() {
            return self.merge_whole(light, &cut, changes);
        }
        let Some(added) = tally_of(&light) else { return Ok(()) };
        let tally = self.tally.map_or(Tally { rounds: 1, ..added }, |below| Tally {
            rounds: below.rounds.saturating_add(1),
            weight: below.weight.saturating_add(added.weight),
            extent: below.extent.hull(added.extent),
        });
        // The limit differs among groups, or one round would cut every series of a fleet.
        if tally.weight >= HEAVY - (self.number % 32) as usize * (HEAVY / 64) && self.height > 0 {
            return self.merge_whole(light, &[], changes);
        }
        let carries = tally.rounds.trailing_zeros() / PAGES_IN_A_TIER.ilog2();
        let first = self.height.saturating_sub(u64::from(carries) * (PAGES_IN_A_TIER - 1));
        let series = merge(&self.stack(first)?, light)?;
        self.replace(first, Some(recent::encode(&series, tally)), changes)
    }

    /// Leaves at most one page.
    pub(super) fn tidy(&self, changes: &mut Changes) -> Result<()> {
        self.merge_whole(Vec::new(), &[], changes)
    }

    /// Drops the series that have been `cut` already.
    fn merge_whole(
        &self,
        newer: Vec<(u64, Columns)>,
        cut: &[u64],
        changes: &mut Changes,
    ) -> Result<()> {
        let mut kept = Vec::new();
        for (id, columns) in merge(&self.stack(0)?, newer)? {
            match weight(&columns) < HEAVY / 4 {
                _ if cut.contains(&id) => {}
                true => kept.push((id, columns)),
                false => changes.cut(id, columns)?,
            }
        }
        self.replace_all(&kept, changes)
    }

    /// Removes the points in `range` of the fields that `is_hit`, and returns the series that still have some.
    pub(super) fn remove(
        &self,
        range: TimeRange,
        is_hit: impl Fn(u64, &str) -> bool,
        changes: &mut Changes,
    ) -> Result<Vec<u64>> {
        let stack = self.stack(0)?;
        if !self.overlaps(range) {
            return Ok(stack.series().collect());
        }
        let (mut series, mut changed) = (merge(&stack, Vec::new())?, false);
        series.retain_mut(|(id, columns)| {
            columns.retain_mut(|((field, _), block)| {
                if !block.positions(range).is_empty() && is_hit(*id, field) {
                    block.remove(range);
                    changed = true;
                }
                !block.is_empty()
            });
            !columns.is_empty()
        });
        if changed {
            self.replace_all(&series, changes)?;
        }
        Ok(series.iter().map(|(id, _)| *id).collect())
    }

    fn replace_all(&self, series: &[(u64, Columns)], changes: &mut Changes) -> Result<()> {
        self.replace(0, tally_of(series).map(|tally| recent::encode(series, tally)), changes)
    }

    /// Puts `page` in the place of those from `first` on.
    fn replace(&self, first: u64, page: Option<Vec<u8>>, changes: &mut Changes) -> Result<()> {
        changes.replace_pages(self.number, first..self.height, page)
    }
}

/// Every series of `stack` and of `newer`, in order of id.
fn merge(stack: &Stack, mut newer: Vec<(u64, Columns)>) -> Result<Vec<(u64, Columns)>> {
    if stack.pages.is_empty() {
        return Ok(newer);
    }
    for id in stack.series() {
        match newer.binary_search_by_key(&id, |(id, _)| *id) {
            Ok(place) => newer[place].1 = stack.columns(id, std::mem::take(&mut newer[place].1))?,
            Err(place) => newer.insert(place, (id, stack.columns(id, Vec::new())?)),
        }
    }
    Ok(newer)
}
