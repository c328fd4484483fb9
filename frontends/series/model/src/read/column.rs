//! One field of one series: its chunks, less staged deletes, overlaid with its staged points.

use std::sync::Arc;

use trefoil_engine::Direction;

use super::{Chunks, Selection};
use crate::chunk::Chunk;
use crate::layout::ColumnRecord;
use crate::staged::Field;
use crate::{Block, FieldType, Result, SeriesKey, TimeRange};

/// The points of one field of one series within a scan's range. Cheap to clone.
#[derive(Clone)]
pub struct Column {
    selection: Arc<Selection>,
    field: Field,
    /// The series' id, and what has been folded.
    folded: Option<(u64, ColumnRecord)>,
    /// What staged deletes take from the folded points.
    deleted: Vec<TimeRange>,
    staged: Option<Arc<Block>>,
}

impl Column {
    /// `None` if staged deletes leave nothing, so that a field's former type is never seen.
    pub(super) fn new(
        selection: &Arc<Selection>,
        series: &SeriesKey,
        field: Field,
        folded: Option<(u64, ColumnRecord)>,
        staged: Option<Block>,
    ) -> Result<Option<Self>> {
        let deleted = selection.reader.staged.deleted(series, &field.0);
        let survives = |(_, column): &(u64, ColumnRecord)| {
            !deleted.iter().any(|range| range.covers(column.extent))
        };
        let folded = folded.filter(survives);
        let column = Self {
            selection: selection.clone(),
            field,
            folded,
            deleted,
            staged: staged.map(Arc::new),
        };
        Ok((column.deleted.is_empty() || !column.is_empty()?).then_some(column))
    }

    /// The field's name.
    pub fn field(&self) -> &str {
        &self.field.0
    }

    /// The field's type.
    pub fn field_type(&self) -> FieldType {
        self.field.1
    }

    /// The points, earliest first, a few thousand at a time. No block is empty.
    pub fn blocks(&self) -> Blocks {
        self.open(Direction::Ascending)
    }

    /// The same blocks, latest first. Within each, times still rise.
    pub fn blocks_reversed(&self) -> Blocks {
        self.open(Direction::Descending)
    }

    /// Whether there is no point. It reads a chunk only if the range lies between two points.
    pub fn is_empty(&self) -> Result<bool> {
        let is_shown = |time| {
            self.selection.range.contains(time)
                && !self.deleted.iter().any(|range| range.contains(time))
        };
        let end_is_shown = self.folded.as_ref().is_some_and(|(_, it)| {
            is_shown(it.extent.start) || is_shown(it.extent.stop.saturating_sub(1))
        });
        Ok(self.staged.is_none() && !end_is_shown && self.blocks().next_piece()?.is_none())
    }

    /// A range that holds all the points.
    pub(super) fn bounds(&self) -> Option<TimeRange> {
        let folded =
            self.folded.as_ref().map(|(_, column)| column.extent.intersect(self.selection.range));
        folded
            .into_iter()
            .chain(self.staged.as_ref().and_then(|block| block.extent()))
            .reduce(TimeRange::hull)
    }

    fn open(&self, direction: Direction) -> Blocks {
        let Selection { reader, range, partitions, .. } = &*self.selection;
        let open = |(series, column): &(u64, _)| {
            Chunks::new(&reader.tx, reader.keys, partitions, *series, column, *range, direction)
        };
        let (staged, deleted) = (self.staged.clone(), self.deleted.clone());
        Blocks {
            chunks: self.folded.as_ref().map(open),
            staged,
            deleted,
            remaining: *range,
            direction,
        }
    }
}

/// The blocks of a [`Column`].
pub struct Blocks {
    chunks: Option<Chunks>,
    staged: Option<Arc<Block>>,
    deleted: Vec<TimeRange>,
    /// The times not yet given out.
    remaining: TimeRange,
    direction: Direction,
}

pub(super) enum Piece {
    /// A chunk that counts exactly as it is stored, so its summary can stand for it.
    Whole(Vec<u8>),
    Points(Block),
}

impl Blocks {
    pub(super) fn next_piece(&mut self) -> Result<Option<Piece>> {
        let staged_in = |span| {
            self.staged
                .as_ref()
                .map(|block| block.slice(block.positions(span)))
                .filter(|it| !it.is_empty())
        };
        while let Some(bytes) = self.chunks.as_mut().map(Chunks::next).transpose()?.flatten() {
            let chunk = Chunk::open(bytes)?;
            // The span reaches back to the previous chunk, so it takes the staged points in between.
            let mut span = self.remaining;
            match self.direction {
                Direction::Ascending => {
                    (span.stop, self.remaining.start) =
                        (chunk.extent.stop.min(span.stop), chunk.extent.stop)
                }
                Direction::Descending => {
                    (span.start, self.remaining.stop) =
                        (chunk.extent.start.max(span.start), chunk.extent.start)
                }
            }
            let staged = staged_in(span);
            if staged.is_none()
                && span.covers(chunk.extent)
                && !self.deleted.iter().any(|it| it.overlaps(chunk.extent))
            {
                return Ok(Some(Piece::Whole(bytes.to_vec())));
            }
            if staged.is_none() && self.deleted.iter().any(|range| range.covers(chunk.extent)) {
                continue;
            }
            let mut block = chunk.decode()?;
            block.clip(span);
            self.deleted.iter().for_each(|range| block.remove(*range));
            staged.into_iter().for_each(|staged| block.merge(staged));
            if !block.is_empty() {
                return Ok(Some(Piece::Points(block)));
            }
        }
        Ok(staged_in(std::mem::replace(&mut self.remaining, TimeRange::new(0, 0)))
            .map(Piece::Points))
    }
}

impl Iterator for Blocks {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.next_piece().transpose()?.and_then(|piece| match piece {
            Piece::Whole(bytes) => Ok(Chunk::open(&bytes)?.decode()?),
            Piece::Points(block) => Ok(block),
        }))
    }
}
