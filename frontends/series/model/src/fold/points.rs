//! Folds staged points: gives new series their ids and index entries, and new times their partitions.

use std::collections::{BTreeMap, BTreeSet};

use trefoil_engine::{Direction, Key, KeyRange, Transaction};

use super::{STEP_BYTES, chunks, in_steps, is_full};
use crate::encoding::Reader;
use crate::layout::{ColumnRecord, Keys, SeriesRecord, encode_number};
use crate::staged::{Field, Staged};
use crate::{
    Block, Bucket, Id, Predicate, Result, SeriesKey, Store, TimeRange, TimeSeries, delete,
};

/// How many points of a column are stored before the transaction's size is looked at again.
const PIECE_POINTS: usize = 1 << 16;

/// The first point that is still to be folded.
#[derive(Clone, Copy, Default)]
struct Progress {
    series: usize,
    column: usize,
    point: usize,
}

pub(super) fn apply(store: &Store, bucket: Id, staged: &Staged) -> Result<()> {
    let series: Vec<_> =
        staged.select(Keys(bucket.0), TimeRange::ALL, &Predicate::ALL).into_iter().collect();
    // Kept between steps, since one series can take many.
    let (mut decoded, mut columns) = (None, Vec::new());
    in_steps(store, bucket, Progress::default(), |tx, bucket, &(mut next)| {
        let mut step = Step::begin(tx, bucket)?;
        while let Some((key, series)) = series.get(next.series).filter(|_| !is_full(tx)) {
            if decoded != Some(next.series) {
                columns = staged.columns(series, |_| true)?.into_iter().collect();
                decoded = Some(next.series);
            }
            next = step.fold_series(key, &series.key, &columns, next)?;
        }
        step.end().map(|()| (next.series < series.len()).then_some(next))
    })
}

struct Step<'a> {
    tx: &'a Transaction,
    bucket: &'a Bucket,
    first_id: u64,
    new_series: Vec<SeriesKey>,
    /// The partitions met so far, by start.
    partitions: BTreeMap<i64, TimeRange>,
}

impl<'a> Step<'a> {
    fn begin(tx: &'a Transaction, bucket: &'a Bucket) -> Result<Self> {
        let first_id = tx
            .get(&bucket.keys().next_series())?
            .map_or(Ok(0), |stored| Reader(&stored).signed())? as u64;
        Ok(Self { tx, bucket, first_id, new_series: Vec::new(), partitions: BTreeMap::new() })
    }

    fn next_id(&self) -> u64 {
        self.first_id + self.new_series.len() as u64
    }

    /// Folds a series from `next` on, until it ends or the transaction is full, and says what is next then.
    fn fold_series(
        &mut self,
        key: &Key,
        series: &SeriesKey,
        columns: &[(Field, Block)],
        mut next: Progress,
    ) -> Result<Progress> {
        let mut record = match self.tx.get(key)? {
            Some(stored) => SeriesRecord::decode(&stored)?,
            None => self.new_record(key, series)?,
        };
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
        self.tx.put(key, record.encode())?;
        if next.column == columns.len() {
            next = Progress { series: next.series + 1, ..Progress::default() };
        }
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
        let found = record
            .columns
            .binary_search_by(|it| (&it.field, it.field_type).cmp(&(field, *field_type)));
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
        let stored = chunks::insert(self.tx, &prefix, &points, occupied)?;
        if let Some(&last) = points.times[..stored].last() {
            column.extent = column.extent.hull(TimeRange::inclusive(time, last));
        }
        Ok(stored)
    }

    fn new_record(&mut self, key: &Key, series: &SeriesKey) -> Result<SeriesRecord> {
        let (keys, id) = (self.bucket.keys(), self.next_id());
        self.new_series.push(series.clone());
        self.tx.put(&keys.series_id(id), key.to_vec())?;
        keys.tag_entries(series, id).try_for_each(|entry| self.tx.put(&entry, Vec::new()))?;
        Ok(SeriesRecord { key: series.clone(), id, columns: Vec::new() })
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

    fn end(self) -> Result<()> {
        if self.new_series.is_empty() {
            return Ok(());
        }
        self.tx.put(&self.bucket.keys().next_series(), encode_number(self.next_id() as i64))?;
        // Counting a tag's values reads its index, so it is done only each time the series double.
        let limit = TimeSeries::of(self.tx.engine()).runaway_tag_values;
        if (self.first_id / limit).checked_ilog2() != (self.next_id() / limit).checked_ilog2() {
            self.warn_of_runaway_tags(limit)?;
        }
        Ok(())
    }

    fn warn_of_runaway_tags(&self, limit: u64) -> Result<()> {
        let tags = self
            .new_series
            .iter()
            .flat_map(|series| series.tags().map(|(tag, _)| (series.measurement(), tag)));
        for (measurement, tag) in tags.collect::<BTreeSet<_>>() {
            let prefix = self.bucket.keys().tags(measurement).with(tag);
            let mut entries = self.tx.scan(&KeyRange::prefix(&prefix), Direction::Ascending)?;
            let (mut values, mut previous) = (0, Vec::new());
            while let Some((entry, _)) = entries.next()?.filter(|_| values < limit) {
                let group = crate::read::through_next_part(entry, prefix.len())?;
                if group != previous {
                    (values, previous) = (values + 1, group.to_vec());
                }
            }
            if values >= limit {
                let bucket = self.bucket.name.as_str();
                tracing::warn!(
                    bucket,
                    measurement,
                    tag,
                    "a tag has {limit} or more values, each a series of its own; it may belong in a field"
                );
            }
        }
        Ok(())
    }
}
