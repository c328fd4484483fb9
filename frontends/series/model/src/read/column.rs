//! One field of one series: its chunks and pages, less staged deletes, overlaid with its staged points.

use std::sync::Arc;

use trefoil_engine::Direction;

use super::{Chunks, Selection};
use crate::chunk::Chunk;
use crate::layout::ColumnRecord;
use crate::recent::Pieces;
use crate::staged::Field;
use crate::{Block, FieldType, Result, SeriesKey, TimeRange};

/// The points of one field of one series within a scan's range. Cheap to clone.
#[derive(Clone)]
pub struct Column {
    selection: Arc<Selection>,
    field: Field,
    folded: Option<(u64, ColumnRecord)>,
    recent: Option<Arc<Pieces>>,
    /// What staged deletes take from the chunks and pages.
    deleted: Vec<TimeRange>,
    staged: Option<Arc<Block>>,
}

/// Where a column's points are. Each wins over those before it.
#[derive(Default)]
pub(super) struct Layers {
    /// The series' id, and what is in chunks.
    pub(super) folded: Option<(u64, ColumnRecord)>,
    pub(super) recent: Option<Arc<Pieces>>,
    pub(super) staged: Option<Arc<Block>>,
}

impl Column {
    /// `None` if staged deletes leave nothing, so that a field's former type is never seen.
    pub(super) fn new(
        selection: &Arc<Selection>,
        series: &SeriesKey,
        field: Field,
        Layers { folded, recent, staged }: Layers,
    ) -> Result<Option<Self>> {
        let deleted = selection.reader.staged.deleted(series, &field.0);
        let survives = |(_, column): &(u64, ColumnRecord)| {
            !deleted.iter().any(|range| range.covers(column.extent))
        };
        let folded = folded.filter(survives);
        let column = Self { selection: selection.clone(), field, folded, deleted, recent, staged };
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

    /// The memory of the recent points that it holds, encoded, for as long as it lives.
    pub fn held_bytes(&self) -> usize {
        self.recent.as_ref().map_or(0, |pieces| pieces.size_bytes())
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
        let end_is_shown = self
            .stored_extents()
            .any(|it| is_shown(it.start) || is_shown(it.stop.saturating_sub(1)));
        Ok(self.staged.is_none() && !end_is_shown && self.blocks().next_piece()?.is_none())
    }

    /// Those of its chunks and of its pages. Each begins and ends with a point.
    fn stored_extents(&self) -> impl Iterator<Item = TimeRange> {
        let folded = self.folded.iter().map(|(_, column)| column.extent);
        folded.chain(self.recent.as_ref().and_then(|pieces| pieces.extent))
    }

    /// A range that holds all the points. Finding it reads none.
    pub fn bounds(&self) -> Option<TimeRange> {
        self.stored_extents()
            .map(|extent| extent.intersect(self.selection.range))
            .chain(self.staged.as_ref().and_then(|block| block.extent()))
            .reduce(TimeRange::hull)
    }

    fn open(&self, direction: Direction) -> Blocks {
        let Selection { reader, range, partitions, walks, upcoming, .. } = &*self.selection;
        let open = |(series, column): &(u64, _)| {
            Chunks::new(&reader.tx, reader.keys, partitions, *series, column, *range, direction)
                .sharing(walks, upcoming.as_ref())
        };
        let (staged, deleted) = (self.staged.clone(), self.deleted.clone());
        Blocks {
            chunks: self.folded.as_ref().map(open),
            chunks_stop: self.folded.as_ref().map_or(i64::MAX, |(_, column)| column.extent.stop),
            recent: self.recent.clone().map(|pieces| (pieces, self.field_type())),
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
    /// No chunk has a point this late.
    chunks_stop: i64,
    /// Goes under `staged` when the first piece is asked for.
    recent: Option<(Arc<Pieces>, FieldType)>,
    staged: Option<Arc<Block>>,
    deleted: Vec<TimeRange>,
    /// The times not yet given out.
    remaining: TimeRange,
    direction: Direction,
}

pub(super) enum Piece {
    /// A chunk that counts exactly as it is stored, so its summary can stand for it. [`Blocks::whole`] lends it.
    Whole,
    Points(Block),
}

impl Blocks {
    /// The chunk that is the latest piece.
    pub(super) fn whole(&self) -> Result<Chunk<'_>> {
        Ok(Chunk::open(self.chunks.as_ref().and_then(Chunks::current).unwrap_or_default())?)
    }

    fn decode_recent(&mut self) -> Result<()> {
        let Some((pieces, field_type)) = self.recent.take() else { return Ok(()) };
        let mut block = pieces.decode(field_type)?;
        block.clip(self.remaining);
        self.deleted.iter().for_each(|range| block.remove(*range));
        self.staged.take().into_iter().for_each(|staged| block.merge(Arc::unwrap_or_clone(staged)));
        self.staged = Some(block.into());
        Ok(())
    }

    pub(super) fn next_piece(&mut self) -> Result<Option<Piece>> {
        self.decode_recent()?;
        let staged_in = |span| {
            self.staged
                .as_ref()
                .map(|block| block.slice(block.positions(span)))
                .filter(|it| !it.is_empty())
        };
        // The last value mostly needs no chunk.
        if self.direction == Direction::Descending
            && self.chunks_stop < self.remaining.stop
            && let Some(latest) =
                staged_in(self.remaining.intersect(TimeRange::new(self.chunks_stop, i64::MAX)))
        {
            self.remaining.stop = self.chunks_stop;
            return Ok(Some(Piece::Points(latest)));
        }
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
                return Ok(Some(Piece::Whole));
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
        let Some(mut rest) = self.staged.take().map(Arc::unwrap_or_clone) else { return Ok(None) };
        rest.clip(self.remaining);
        Ok((!rest.is_empty()).then_some(Piece::Points(rest)))
    }
}

impl Iterator for Blocks {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.next_piece().transpose()?.and_then(|piece| match piece {
            Piece::Whole => Ok(self.whole()?.decode()?),
            Piece::Points(block) => Ok(block),
        }))
    }
}
