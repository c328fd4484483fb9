//! A column's points as a stable sort by falling millisecond leaves them: those of one millisecond still rise.

use trefoil_common::Result;
use trefoil_series::time::MILLISECOND;
use trefoil_series::{Blocks, Column, FieldValue};

use super::bucket::failure;

pub(super) struct NewestFirst {
    blocks: Blocks,
    /// The points of the current block that have not been taken, from the latest.
    earlier: Box<dyn Iterator<Item = (i64, FieldValue)> + Send>,
    /// The latest of them, if it has been looked at.
    waiting: Option<(i64, FieldValue)>,
    /// The rest of the current millisecond, latest first.
    tied: Vec<(i64, FieldValue)>,
}

impl NewestFirst {
    pub(super) fn new(column: &Column) -> Self {
        let earlier = Box::new(std::iter::empty());
        Self { blocks: column.blocks_reversed(), earlier, waiting: None, tied: Vec::new() }
    }

    fn next_earlier(&mut self) -> Result<Option<(i64, FieldValue)>> {
        loop {
            if let Some(point) = self.waiting.take().or_else(|| self.earlier.next()) {
                return Ok(Some(point));
            }
            let Some(block) = self.blocks.next() else { return Ok(None) };
            self.earlier = Box::new(block.map_err(failure)?.into_points().rev());
        }
    }

    fn take_millisecond(&mut self) -> Result<()> {
        let millisecond = |point: &(i64, FieldValue)| point.0.div_euclid(MILLISECOND);
        // A point at the very start of its millisecond spares reading the one before, which may be in another chunk.
        while self.tied.last().is_none_or(|earliest| earliest.0 % MILLISECOND != 0)
            && let Some(point) = self.next_earlier()?
        {
            if self.tied.last().is_some_and(|tied| millisecond(tied) != millisecond(&point)) {
                self.waiting = Some(point);
                break;
            }
            self.tied.push(point);
        }
        Ok(())
    }
}

impl Iterator for NewestFirst {
    type Item = Result<(i64, FieldValue)>;

    fn next(&mut self) -> Option<Self::Item> {
        let taken = if self.tied.is_empty() { self.take_millisecond() } else { Ok(()) };
        taken.map(|()| self.tied.pop()).transpose()
    }
}
