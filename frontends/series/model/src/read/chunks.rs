//! The chunks of one column that overlap a range of time, across partitions, in either direction.

use std::sync::Arc;
use std::vec;

use trefoil_engine::{Cursor, Direction, Key, KeyRange, Transaction};

use super::upcoming::{Stage, Upcoming};
use super::walks::{Stop, Walks, Way};
use crate::chunk::Chunk;
use crate::layout::{ColumnRecord, Keys, times_before, times_from};
use crate::{FieldType, Result, TimeRange};

pub(crate) struct Chunks {
    tx: Transaction,
    keys: Keys,
    series: u64,
    column: u64,
    field_type: FieldType,
    extent: TimeRange,
    range: TimeRange,
    direction: Direction,
    partitions: vec::IntoIter<TimeRange>,
    walks: Option<Arc<Walks>>,
    /// With the stage that the next partition begins.
    upcoming: Option<(Arc<Upcoming>, Stage)>,
    visit: Option<Visit>,
}

/// The reading of one partition.
struct Visit {
    /// It is at an entry.
    cursor: Cursor,
    prefix: Key,
    /// Set if the cursor reaches beyond `prefix`, and is to be handed on.
    stop: Option<Stop>,
}

impl Chunks {
    pub(crate) fn new(
        tx: &Transaction,
        keys: Keys,
        partitions: &[TimeRange],
        series: u64,
        column: &ColumnRecord,
        range: TimeRange,
        direction: Direction,
    ) -> Self {
        let range = range.intersect(column.extent);
        let partitions: Vec<_> =
            partitions.iter().copied().filter(|partition| partition.overlaps(range)).collect();
        let field_type = column.field_type;
        let (column, extent, partitions) = (column.number, column.extent, partitions.into_iter());
        Self {
            tx: tx.clone(),
            keys,
            series,
            column,
            field_type,
            extent,
            range,
            direction,
            partitions,
            walks: None,
            upcoming: None,
            visit: None,
        }
    }

    /// The same chunks, fetched with the `upcoming` ones, or else read where it pays with a cursor that has just read
    /// their neighbours.
    pub(super) fn sharing(self, walks: &Arc<Walks>, upcoming: Option<&Arc<Upcoming>>) -> Self {
        if let Some(upcoming) = upcoming {
            return Self { upcoming: Some((upcoming.clone(), Stage::First)), ..self };
        }
        Self { walks: (self.direction == Direction::Ascending).then(|| walks.clone()), ..self }
    }

    /// Lends the next chunk, still encoded.
    pub(crate) fn next(&mut self) -> Result<Option<&[u8]>> {
        if let Some(visit) = &mut self.visit
            && visit.cursor.next()?.is_none()
        {
            self.visit = None;
        }
        while !self.is_at_a_wanted_chunk()? {
            if let Some(Visit { cursor, stop: Some(stop), .. }) = self.visit.take()
                && let Some(walks) = &self.walks
            {
                walks.park(stop, cursor);
            }
            let partition = match self.direction {
                Direction::Ascending => self.partitions.next(),
                Direction::Descending => self.partitions.next_back(),
            };
            let Some(partition) = partition else { return Ok(None) };
            if let Some((upcoming, stage)) = self.upcoming.take() {
                upcoming.announce(&self.tx, (self.series, self.column), self.direction, stage);
                self.upcoming = (stage == Stage::First).then_some((upcoming, Stage::Others));
            }
            self.visit = self.enter(partition)?;
        }
        Ok(self.current())
    }

    /// The chunk that [`Self::next`] last lent.
    pub(super) fn current(&self) -> Option<&[u8]> {
        self.visit.as_ref().map(|visit| visit.cursor.current().1)
    }

    fn is_at_a_wanted_chunk(&self) -> Result<bool> {
        let Some(Visit { cursor, prefix, .. }) = &self.visit else { return Ok(false) };
        let (key, bytes) = cursor.current();
        Ok(key.starts_with(prefix)
            && Chunk::open(bytes)?.of_type(self.field_type)?.extent.overlaps(self.range))
    }

    fn enter(&self, partition: TimeRange) -> Result<Option<Visit>> {
        let prefix = self.keys.chunks(partition, self.series, self.column);
        let start = prefix.clone().with(self.range.start);
        let stop = Stop { partition: partition.start, series: self.series, column: self.column };
        let way = self.walks.as_ref().map_or(Ok(Way::Seek), |walks| walks.way_to(stop, &start))?;
        let (keys, stop) = match way {
            Way::Arrived(cursor) => return Ok(Some(Visit { cursor, prefix, stop: Some(stop) })),
            Way::BeginWalk => {
                let whole = KeyRange::prefix(&self.keys.chunks_of(partition));
                (KeyRange::new(start.into_bytes(), whole.end()), Some(stop))
            }
            Way::Seek => (self.own_keys(partition, &prefix)?, None),
        };
        let mut cursor = self.tx.scan(&keys, self.direction)?;
        Ok(cursor.next()?.is_some().then_some(Visit { cursor, prefix, stop }))
    }

    fn own_keys(&self, partition: TimeRange, prefix: &Key) -> Result<KeyRange> {
        let keys = times_from(prefix, self.range.start);
        let ends_early = self.range.stop < partition.stop.min(self.extent.stop);
        if self.direction == Direction::Descending && ends_early {
            return Ok(keys.intersect(times_before(prefix, self.end_of_last_chunk(prefix)?)));
        }
        Ok(keys)
    }

    /// The last chunk to overlap the range may end, and so be keyed, beyond it.
    fn end_of_last_chunk(&self, prefix: &Key) -> Result<i64> {
        let mut beyond =
            self.tx.scan(&times_from(prefix, self.range.stop), Direction::Ascending)?;
        let extent = beyond
            .next()?
            .map(|(_, bytes)| Chunk::open(bytes).map(|chunk| chunk.extent))
            .transpose()?;
        Ok(extent
            .filter(|extent| extent.overlaps(self.range))
            .map_or(self.range.stop, |extent| extent.stop))
    }
}
