//! Has the chunks of a scan's columns fetched together, where each read is a round trip.
//!
//! Which chunks are wanted is known only when a column is read: none if pages hold the answer, the last for `last()`, or
//! all. So a scan lists its columns here, and the first to enter a partition announces the same for those after it.

use std::collections::VecDeque;

use foldhash::HashMap;
use parking_lot::Mutex;
use trefoil_engine::{Direction, PREFETCH_ITEMS, Reads, Transaction};

use crate::TimeRange;
use crate::layout::{ColumnRecord, Keys, times_before, times_from};

/// Beyond these the earliest are forgotten.
const MOST_COLUMNS: usize = 1 << 17;
/// How many chunks are asked for where a query may want only the first, and where it wants all.
const FEW_CHUNKS: usize = 2;
const MANY_CHUNKS: usize = 8;

/// The partitions of a column, in the order in which it is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    First,
    Others,
}

pub(super) struct Upcoming {
    keys: Keys,
    range: TimeRange,
    partitions: Vec<TimeRange>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    columns: VecDeque<Listed>,
    forgotten: usize,
    /// By series and column number, counting those forgotten.
    positions: HashMap<(u64, u64), usize>,
}

struct Listed {
    series: u64,
    number: u64,
    extent: TimeRange,
    /// For each direction and stage.
    is_announced: [[bool; 2]; 2],
}

impl Upcoming {
    pub(super) fn new(keys: Keys, range: TimeRange, partitions: &[TimeRange]) -> Self {
        Self { keys, range, partitions: partitions.to_vec(), state: Mutex::default() }
    }

    pub(super) fn add(&self, series: u64, column: &ColumnRecord) {
        let State { columns, forgotten, positions } = &mut *self.state.lock();
        if columns.len() == MOST_COLUMNS
            && let Some(earliest) = columns.pop_front()
        {
            positions.remove(&(earliest.series, earliest.number));
            *forgotten += 1;
        }
        let (number, extent) = (column.number, column.extent);
        positions.insert((series, number), *forgotten + columns.len());
        columns.push_back(Listed { series, number, extent, is_announced: Default::default() });
    }

    /// Called as a column begins a stage.
    pub(super) fn announce(
        &self,
        tx: &Transaction,
        column: (u64, u64),
        direction: Direction,
        stage: Stage,
    ) {
        // Held until the announcement is made, so that no other thread of the query reads before that.
        let State { columns, forgotten, positions } = &mut *self.state.lock();
        let Some(position) = positions.get(&column) else { return };
        tx.prefetch(|reads| {
            let mut count = 0;
            for listed in columns.range_mut(position - *forgotten..) {
                let by_stage =
                    &mut listed.is_announced[usize::from(direction == Direction::Descending)];
                if count >= PREFETCH_ITEMS || std::mem::replace(&mut by_stage[stage as usize], true)
                {
                    break;
                }
                count += self.announce_one(listed, direction, stage, reads).max(1);
            }
        });
    }

    /// The ranges that [`Chunks`](super::Chunks) will scan. Returns in how many partitions.
    fn announce_one(
        &self,
        column: &Listed,
        direction: Direction,
        stage: Stage,
        reads: &mut Reads,
    ) -> usize {
        let range = self.range.intersect(column.extent);
        let mut partitions = Vec::from_iter(self.partitions.iter().filter(|it| it.overlaps(range)));
        if direction == Direction::Descending {
            partitions.reverse();
        }
        let (first, others) = partitions.split_at(partitions.len().min(1));
        let wanted = if stage == Stage::First { first } else { others };
        for &&partition in wanted {
            let prefix = self.keys.chunks(partition, column.series, column.number);
            let keys = times_from(&prefix, range.start);
            let ends_early = range.stop < partition.stop.min(column.extent.stop);
            match direction {
                Direction::Descending if ends_early => {
                    reads.range(times_from(&prefix, range.stop), Direction::Ascending, FEW_CHUNKS);
                    reads.range(
                        keys.intersect(times_before(&prefix, range.stop)),
                        direction,
                        FEW_CHUNKS,
                    );
                }
                Direction::Descending if stage == Stage::First => {
                    reads.range(keys, direction, FEW_CHUNKS)
                }
                Direction::Ascending if ends_early => reads.range(keys, direction, MANY_CHUNKS / 2),
                _ => reads.range(keys, direction, MANY_CHUNKS),
            }
        }
        wanted.len()
    }
}
