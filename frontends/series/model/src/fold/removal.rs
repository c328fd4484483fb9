//! Folds a delete. Chunks wholly inside its range go without being decoded, and a series with
//! nothing left loses its record and its index entries.

use foldhash::HashSet;
use trefoil_engine::{Direction, Key, KeyRange, Reads, Transaction};

use super::changes::Changes;
use super::groups::Group;
use super::{chunks, in_steps, is_full};
use crate::chunk::Chunk;
use crate::layout::{ColumnRecord, Keys, SeriesRecord, times_from};
use crate::read::{Chunks, Records};
use crate::recent::{Stack, group_of};
use crate::staged::Deletion;
use crate::{Id, Result, SeriesKey, Store, TimeRange};

pub(super) fn apply(store: &Store, bucket: Id, deletion: &Deletion) -> Result<()> {
    let keys = Keys(bucket.0);
    // One snapshot lists the series; nothing else changes their records meanwhile.
    let listing = store.scope.read()?;
    let partitions = keys.read_partitions(&listing, TimeRange::ALL)?;
    let mut records = Records::select(&listing, keys, &deletion.predicate)?;
    loop {
        const SERIES_AT_ONCE: usize = 4096;
        let batch = records.by_ref().take(SERIES_AT_ONCE);
        let batch = batch.map(|found| found.map(|(key, record)| (record.id, record.key, key)));
        let mut batch: Vec<_> = batch.collect::<Result<_>>()?;
        if batch.is_empty() {
            break;
        }
        batch.sort_unstable_by_key(|(id, ..)| *id);
        let in_pages = from_pages(store, bucket, deletion, &batch)?;
        in_steps(store, bucket, (0, 0), |tx, _, &(done, mut first_column)| {
            let removal =
                Removal { tx, keys, deletion, partitions: &partitions, in_pages: &in_pages };
            for (place, (.., key)) in batch.iter().enumerate().skip(done) {
                const ANNOUNCED_SERIES: usize = 256;
                if (place - done).is_multiple_of(ANNOUNCED_SERIES) && tx.engine().is_shared() {
                    removal.announce(
                        batch[place..].iter().take(ANNOUNCED_SERIES).map(|(.., key)| key),
                    )?;
                }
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

/// Applies a delete to the pages of `series`, sorted by id. It returns at least those of them that pages still hold.
fn from_pages(
    store: &Store,
    bucket: Id,
    deletion: &Deletion,
    series: &[(u64, SeriesKey, Key)],
) -> Result<HashSet<u64>> {
    let (tx, mut changes) = (store.scope.read()?, Changes::new(store, bucket));
    let mut left = HashSet::default();
    let groups = series.chunk_by(|left, right| group_of(left.0) == group_of(right.0));
    tx.prefetch(|reads| {
        groups.clone().for_each(|it| Stack::announce(Keys(bucket.0), group_of(it[0].0), reads))
    });
    for members in groups {
        let is_hit = |series, field: &str| {
            let place = members.binary_search_by_key(&series, |(id, ..)| *id);
            place.is_ok_and(|place| deletion.predicate.holds(&members[place].1, field))
        };
        let group = Group::open(&tx, Keys(bucket.0), group_of(members[0].0))?;
        left.extend(group.remove(deletion.range, is_hit, &mut changes)?);
    }
    drop(tx);
    changes.commit().map(|()| left)
}

struct Removal<'a> {
    tx: &'a Transaction,
    keys: Keys,
    deletion: &'a Deletion,
    partitions: &'a [TimeRange],
    in_pages: &'a HashSet<u64>,
}

impl Removal<'_> {
    /// Announces what [`Self::of_series`] will read for the records under `keys`.
    fn announce<'k>(&self, keys: impl Iterator<Item = &'k Key> + Clone) -> Result<()> {
        self.tx.prefetch(|reads| keys.clone().for_each(|key| reads.key(key)));
        let mut records = Vec::new();
        for key in keys {
            records
                .extend(self.tx.get(key)?.map(|stored| SeriesRecord::decode(&stored)).transpose()?);
        }
        self.tx.prefetch(|reads| {
            for record in &records {
                let hit = record.columns.iter().filter(|column| self.is_hit(&record.key, column));
                hit.for_each(|column| self.announce_column(record.id, column, reads));
            }
        });
        Ok(())
    }

    /// The partitions that lose points, and those where the column may then begin and end.
    fn announce_column(&self, series: u64, column: &ColumnRecord, reads: &mut Reads) {
        const CHUNKS: usize = 8;
        let mut partitions =
            self.partitions.iter().filter(|it| it.overlaps(column.extent)).peekable();
        let mut may_begin_here = true;
        while let Some(&partition) = partitions.next() {
            let chunks = KeyRange::prefix(&self.keys.chunks(partition, series, column.number));
            let loses_points = partition.overlaps(self.deletion.range);
            if loses_points || may_begin_here {
                reads.range(chunks, Direction::Ascending, CHUNKS);
            } else if partitions.peek().is_none() {
                reads.range(chunks, Direction::Descending, 2);
            }
            may_begin_here &= loses_points;
        }
    }

    fn is_hit(&self, series: &SeriesKey, column: &ColumnRecord) -> bool {
        column.extent.overlaps(self.deletion.range)
            && self.deletion.predicate.holds(series, &column.field)
    }

    /// Passes over the columns before `first_column`. If the transaction fills up, it returns the
    /// column to go on from.
    fn of_series(&self, key: &Key, first_column: usize) -> Result<Option<usize>> {
        let Some(stored) = self.tx.get(key)? else { return Ok(None) };
        let mut record = SeriesRecord::decode(&stored)?;
        let (mut changed, mut unfinished) = (false, None);
        let columns = record.columns.split_off(first_column.min(record.columns.len()));
        for mut column in columns {
            let is_hit = self.is_hit(&record.key, &column);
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
        if record.columns.is_empty() && !self.in_pages.contains(&record.id) {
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
