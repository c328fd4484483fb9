//! Folds a delete. Chunks wholly inside its range go without being decoded, and a series with
//! nothing left loses its record and its index entries.

use trefoil_engine::{Direction, Key, Transaction};

use super::{chunks, in_steps, is_full};
use crate::chunk::Chunk;
use crate::layout::{ColumnRecord, Keys, SeriesRecord, times_from};
use crate::read::{Chunks, Records};
use crate::staged::Deletion;
use crate::{Id, Result, Store, TimeRange};

pub(super) fn apply(store: &Store, bucket: Id, deletion: &Deletion) -> Result<()> {
    let keys = Keys(bucket.0);
    // One snapshot lists the series; nothing else changes their records meanwhile.
    let listing = store.scope.read()?;
    let partitions = keys.read_partitions(&listing, TimeRange::ALL)?;
    let mut records = Records::select(&listing, keys, &deletion.predicate)?;
    loop {
        const SERIES_AT_ONCE: usize = 4096;
        let batch = records.by_ref().take(SERIES_AT_ONCE).map(|found| Ok(found?.0));
        let batch: Vec<Key> = batch.collect::<Result<_>>()?;
        if batch.is_empty() {
            break;
        }
        in_steps(store, bucket, (0, 0), |tx, _, &(done, mut first_column)| {
            let removal = Removal { tx, keys, deletion, partitions: &partitions };
            for (place, key) in batch.iter().enumerate().skip(done) {
                if let Some(column) = removal.of_series(key, std::mem::take(&mut first_column))? {
                    return Ok(Some((place, column)));
                }
            }
            Ok(None)
        })?;
    }
    if !deletion.is_of_every_series() {
        return Ok(());
    }
    in_steps(store, bucket, 0, |tx, _, &done| {
        for (place, partition) in partitions.iter().enumerate().skip(done) {
            if is_full(tx) {
                return Ok(Some(place));
            }
            if deletion.range.covers(*partition) {
                tx.delete(&keys.partitions().with(partition.start))?;
            }
        }
        Ok(None)
    })
}

struct Removal<'a> {
    tx: &'a Transaction,
    keys: Keys,
    deletion: &'a Deletion,
    partitions: &'a [TimeRange],
}

impl Removal<'_> {
    /// Passes over the columns before `first_column`. If the transaction fills up, it returns the
    /// column to go on from.
    fn of_series(&self, key: &Key, first_column: usize) -> Result<Option<usize>> {
        let Some(stored) = self.tx.get(key)? else { return Ok(None) };
        let mut record = SeriesRecord::decode(&stored)?;
        let (mut changed, mut unfinished) = (false, None);
        let columns = record.columns.split_off(first_column.min(record.columns.len()));
        for mut column in columns {
            let is_hit = column.extent.overlaps(self.deletion.range)
                && self.deletion.predicate.holds(&record.key, &column.field);
            if is_hit && !is_full(self.tx) {
                changed = true;
                self.of_column(record.id, &column)?;
                let Some(extent) = self.extent(record.id, &column)? else { continue };
                column.extent = extent;
            }
            if is_hit && is_full(self.tx) {
                unfinished.get_or_insert(record.columns.len());
            }
            record.columns.push(column);
        }
        if record.columns.is_empty() {
            let entries = self.keys.tag_entries(&record.key, record.id);
            entries
                .chain([self.keys.series_id(record.id), key.clone()])
                .try_for_each(|key| self.tx.delete(&key))?;
        } else if changed {
            self.tx.put(key, record.encode())?;
        }
        Ok(unfinished)
    }

    fn of_column(&self, series: u64, column: &ColumnRecord) -> Result<()> {
        let range = self.deletion.range.intersect(column.extent);
        for partition in self.partitions.iter().filter(|partition| partition.overlaps(range)) {
            let prefix = self.keys.chunks(*partition, series, column.number);
            let mut entries =
                self.tx.scan(&times_from(&prefix, range.start), Direction::Ascending)?;
            while let Some((key, bytes)) = entries.next()? {
                if is_full(self.tx) {
                    return Ok(());
                }
                let chunk = Chunk::open(bytes)?;
                if !chunk.extent.overlaps(range) {
                    break;
                }
                if range.covers(chunk.extent) {
                    self.tx.delete(key)?;
                    continue;
                }
                let mut rest = chunk.decode()?;
                rest.remove(range);
                if rest.len() < chunk.count {
                    self.tx.delete(key)?;
                    chunks::write(self.tx, &prefix, &rest)?;
                }
            }
        }
        Ok(())
    }

    /// From the first point that is left to the last.
    fn extent(&self, series: u64, column: &ColumnRecord) -> Result<Option<TimeRange>> {
        let end = |direction| -> Result<_> {
            let mut chunks = Chunks::new(
                self.tx,
                self.keys,
                self.partitions,
                series,
                column,
                column.extent,
                direction,
            );
            Ok(chunks
                .next()?
                .map(|bytes| Chunk::open(bytes).map(|chunk| chunk.extent))
                .transpose()?)
        };
        let Some(first) = end(Direction::Ascending)? else { return Ok(None) };
        Ok(end(Direction::Descending)?.map(|last| first.hull(last)))
    }
}
