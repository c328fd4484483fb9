//! The chunks of one column that overlap a range of time, across partitions, in either direction.

use std::vec;

use trefoil_engine::{Cursor, Direction, Key, Transaction};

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
    cursor: Option<Cursor>,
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
            cursor: None,
        }
    }

    /// Lends the next chunk, still encoded.
    pub(crate) fn next(&mut self) -> Result<Option<&[u8]>> {
        loop {
            if let Some((_, bytes)) = self.cursor.as_mut().map(Cursor::next).transpose()?.flatten()
                && Chunk::open(bytes)?.of_type(self.field_type)?.extent.overlaps(self.range)
            {
                return Ok(self.cursor.as_ref().map(|cursor| cursor.current().1));
            }
            self.cursor = None;
            let partition = match self.direction {
                Direction::Ascending => self.partitions.next(),
                Direction::Descending => self.partitions.next_back(),
            };
            let Some(partition) = partition else { return Ok(None) };
            let prefix = self.keys.chunks(partition, self.series, self.column);
            let mut keys = times_from(&prefix, self.range.start);
            if self.direction == Direction::Descending
                && self.range.stop < partition.stop.min(self.extent.stop)
            {
                keys = keys.intersect(times_before(&prefix, self.end_of_last_chunk(&prefix)?));
            }
            self.cursor = Some(self.tx.scan(&keys, self.direction)?);
        }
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
