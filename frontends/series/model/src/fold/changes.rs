//! Makes the changes to chunks and pages that folding has decided on, in order and in steps of bounded size.
//!
//! Points reach their chunks before the pages that held them go, and their partitions exist before they do.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use trefoil_engine::{PREFETCH_ITEMS, Transaction};

use super::groups::size_bytes;
use super::{STEP_BYTES, chunks, in_steps, is_full};
use crate::layout::{ColumnRecord, SeriesRecord, encode_number};
use crate::read::{record_by_id, records_by_ids};
use crate::recent::Columns;
use crate::staged::Field;
use crate::time::HOUR;
use crate::{Block, Bucket, Id, Result, Store, TimeRange, delete};

/// How many points of a column are stored before the transaction's size is looked at again.
const PIECE_POINTS: usize = 1 << 16;
/// What a waiting change, or a column of it, takes beside its points.
const OVERHEAD_BYTES: usize = 128;

enum Change {
    /// Makes sure that a partition holds this time.
    Partition(i64),
    Cut {
        series: u64,
        columns: Columns,
    },
    Pages {
        group: u64,
        old: Range<u64>,
        new: Option<Vec<u8>>,
    },
}

/// The first point that is still to be stored.
#[derive(Clone, Copy, Default)]
struct Progress {
    change: usize,
    column: usize,
    point: usize,
}

pub(super) struct Changes<'a> {
    store: &'a Store,
    bucket: Id,
    waiting: Vec<Change>,
    bytes: usize,
    /// The hours whose partitions have been asked for. No partition ends inside an hour.
    hours: HashSet<i64>,
}

impl<'a> Changes<'a> {
    pub(super) fn new(store: &'a Store, bucket: Id) -> Self {
        Self { store, bucket, waiting: Vec::new(), bytes: 0, hours: HashSet::default() }
    }

    /// For points that go into a page. Retention finds them through their partitions.
    pub(super) fn make_partitions(&mut self, columns: &Columns) {
        let mut previous = None;
        for &time in columns.iter().flat_map(|(_, block)| &block.times) {
            let hour = time.div_euclid(HOUR);
            if previous.replace(hour) != Some(hour) && self.hours.insert(hour) {
                self.waiting.push(Change::Partition(time));
                self.bytes += OVERHEAD_BYTES;
            }
        }
    }

    /// Puts points into the chunks of their series.
    pub(super) fn cut(&mut self, series: u64, columns: Columns) -> Result<()> {
        let bytes = 2 * size_bytes(&columns) + columns.len() * OVERHEAD_BYTES;
        self.push(Change::Cut { series, columns }, bytes)
    }

    /// Puts a page, or none, in the place of those at the positions `old`, all at once.
    pub(super) fn replace_pages(
        &mut self,
        group: u64,
        old: Range<u64>,
        new: Option<Vec<u8>>,
    ) -> Result<()> {
        let bytes = new.as_ref().map_or(0, Vec::len);
        self.push(Change::Pages { group, old, new }, bytes)
    }

    fn push(&mut self, change: Change, bytes: usize) -> Result<()> {
        self.waiting.push(change);
        self.bytes += bytes + OVERHEAD_BYTES;
        let limit_bytes = super::round_bytes(self.store.scope.engine()) / 2;
        if self.bytes >= limit_bytes { self.commit() } else { Ok(()) }
    }

    /// Makes the changes that are still waiting.
    pub(super) fn commit(&mut self) -> Result<()> {
        let changes = std::mem::take(&mut self.waiting);
        self.bytes = 0;
        if changes.is_empty() {
            return Ok(());
        }
        in_steps(self.store, self.bucket, Progress::default(), |tx, bucket, &(mut next)| {
            let mut step =
                Step { tx, bucket, partitions: BTreeMap::new(), records: HashMap::default() };
            let mut announced = if tx.engine().is_shared() { next.change } else { changes.len() };
            while let Some(change) = changes.get(next.change).filter(|_| !is_full(tx)) {
                if next.change == announced {
                    announced += step.announce(&changes[announced..])?;
                }
                next = step.make(change, next)?;
            }
            Ok((next.change < changes.len()).then_some(next))
        })
    }
}

struct Step<'a> {
    tx: &'a Transaction,
    bucket: &'a Bucket,
    /// The partitions met so far, by start.
    partitions: BTreeMap<i64, TimeRange>,
    /// Those that have been read for the cuts to come, by id.
    records: HashMap<u64, SeriesRecord>,
}

impl Step<'_> {
    /// Reads the records of the first cuts together, and announces their chunks. Returns how many changes that covers.
    fn announce(&mut self, changes: &[Change]) -> Result<usize> {
        /// Points that take this much unencoded mostly fill a step.
        const MOST_BYTES: usize = 8 * STEP_BYTES;
        let (mut cuts, mut covered, mut column_count, mut bytes) = (Vec::new(), 0, 0, 0);
        while let Some(change) = changes.get(covered)
            && column_count < PREFETCH_ITEMS
            && bytes < MOST_BYTES
        {
            if let Change::Cut { series, columns } = change {
                cuts.push((*series, columns));
                (column_count, bytes) = (column_count + columns.len(), bytes + size_bytes(columns));
            }
            covered += 1;
        }
        let blocks = cuts.iter().flat_map(|(_, columns)| columns.iter());
        let Some(extent) = blocks.filter_map(|(_, block)| block.extent()).reduce(TimeRange::hull)
        else {
            return Ok(covered);
        };
        let keys = self.bucket.keys();
        let partitions = keys.read_partitions(self.tx, extent)?;
        let records = records_by_ids(self.tx, keys, &Vec::from_iter(cuts.iter().map(|cut| cut.0)))?;
        self.tx.prefetch(|reads| {
            for (record, (_, columns)) in records.iter().zip(&cuts) {
                for ((field, field_type), block) in columns.iter() {
                    let Ok(place) = record.position_of(field, *field_type) else { continue };
                    let column = &record.columns[place];
                    for &partition in partitions.iter().filter(|it| it.overlaps(column.extent)) {
                        if let Some(&time) = block.times[block.positions(partition)].first() {
                            let prefix = keys.chunks(partition, record.id, column.number);
                            chunks::announce(
                                &prefix,
                                time,
                                column.extent.intersect(partition),
                                reads,
                            );
                        }
                    }
                }
            }
        });
        self.records = records.into_iter().map(|record| (record.id, record)).collect();
        Ok(covered)
    }

    /// Makes a change from `next` on, until it ends or the transaction is full, and says what is next then.
    fn make(&mut self, change: &Change, mut next: Progress) -> Result<Progress> {
        let keys = self.bucket.keys();
        match change {
            Change::Partition(time) => _ = self.partition(*time)?,
            Change::Pages { group, old, new } => {
                let mut gone = old.start + u64::from(new.is_some())..old.end;
                gone.try_for_each(|position| self.tx.delete(&keys.page(*group, position)))?;
                if let Some(page) = new {
                    self.tx.put(&keys.page(*group, old.start), page.clone())?;
                }
            }
            Change::Cut { series, columns } => {
                next = self.cut(*series, columns, next)?;
                if next.column < columns.len() {
                    return Ok(next);
                }
            }
        }
        Ok(Progress { change: next.change + 1, ..Progress::default() })
    }

    fn cut(&mut self, series: u64, columns: &Columns, mut next: Progress) -> Result<Progress> {
        let keys = self.bucket.keys();
        let mut record =
            self.records.remove(&series).map_or_else(|| record_by_id(self.tx, keys, series), Ok)?;
        let mut next_number =
            record.columns.iter().map(|column| column.number + 1).max().unwrap_or(0);
        while let Some((field, block)) = columns.get(next.column) {
            next.point +=
                self.fold_piece(&mut record, &mut next_number, field, block, next.point)?;
            if next.point == block.len() {
                next = Progress { column: next.column + 1, point: 0, ..next };
            }
            if is_full(self.tx) {
                break;
            }
        }
        self.tx.put(&keys.record(record.key.as_str()), record.encode())?;
        Ok(next)
    }

    /// Stores some points of `block` from `first` on, all in one partition, and returns how many.
    fn fold_piece(
        &mut self,
        record: &mut SeriesRecord,
        next_number: &mut u64,
        (field, field_type): &Field,
        block: &Block,
        first: usize,
    ) -> Result<usize> {
        let time = block.times[first];
        let partition = self.partition(time)?;
        let end = block.positions(partition).end.min(first + PIECE_POINTS);
        let points = block.slice(block.up_to_text(first..end, STEP_BYTES));
        let found = record.position_of(field, *field_type);
        let place = found.unwrap_or_else(|place| {
            let (field, extent) = (field.clone(), TimeRange::inclusive(time, time));
            let column =
                ColumnRecord { field, field_type: *field_type, number: *next_number, extent };
            record.columns.insert(place, column);
            *next_number += 1;
            place
        });
        let column = &mut record.columns[place];
        let occupied =
            found.is_ok().then(|| column.extent.intersect(partition)).filter(|it| !it.is_empty());
        let prefix = self.bucket.keys().chunks(partition, record.id, column.number);
        let are_last =
            block.times.get(first + points.len()).is_some_and(|&it| it >= partition.stop);
        let stored = chunks::insert(self.tx, &prefix, &points, occupied, are_last)?;
        if let Some(&last) = points.times[..stored].last() {
            column.extent = column.extent.hull(TimeRange::inclusive(time, last));
        }
        Ok(stored)
    }

    /// The partition that holds `time`. A new one is clipped to its neighbours, which may have been
    /// made when the bucket's width was another.
    fn partition(&mut self, time: i64) -> Result<TimeRange> {
        if let Some((_, known)) =
            self.partitions.range(..=time).next_back().filter(|(_, it)| it.contains(time))
        {
            return Ok(*known);
        }
        let keys = self.bucket.keys();
        let mut partition = TimeRange::window(time, self.bucket.partition_width(), 0);
        let neighbours = keys.read_partitions(self.tx, partition)?;
        if let Some(existing) = neighbours.iter().find(|neighbour| neighbour.contains(time)) {
            partition = *existing;
        } else {
            for neighbour in neighbours {
                let free = match neighbour.stop <= time {
                    true => TimeRange::new(neighbour.stop, i64::MAX),
                    false => TimeRange::new(i64::MIN, neighbour.start),
                };
                partition = partition.intersect(free);
            }
            self.tx.put(&keys.partitions().with(partition.start), encode_number(partition.stop))?;
            delete::schedule_expiry(self.tx, self.bucket, partition)?;
        }
        self.partitions.insert(partition.start, partition);
        Ok(partition)
    }
}
