//! An accumulator over a frame that slides along a partition.
//!
//! Rows that enter the frame are added to one state. Rows cannot be taken out of a state, so for
//! the older part of a wide frame there is a stack with the state of each of its suffixes. A row
//! that leaves pops one, and the result joins the top of the stack with the newer part. When the
//! stack runs out, the whole frame becomes the older part. Each row is thus added twice at most.

use std::ops::Range;

use trefoil_engine::Reservation;

use crate::accumulator::{Accumulator, State};
use crate::pipeline::Row;
use crate::{Context, Result, Value};

/// Up to this many rows, starting afresh is as cheap as keeping the stack.
const NARROW_FRAME: usize = 8;

struct Slider<'a> {
    accumulator: &'a Accumulator,
    rows: &'a [Row],
    context: &'a Context,
    covered: Range<usize>,
    older: Vec<State>,
    newer: State,
}

/// The accumulator's result for each frame.
pub(super) fn accumulate(
    accumulator: &Accumulator,
    rows: &[Row],
    frames: impl Iterator<Item = Result<Range<usize>>>,
    memory: &mut Reservation,
    context: &Context,
) -> Result<Vec<Value>> {
    let newer = accumulator.start(&Value::Null, context)?;
    let mut slider = Slider { accumulator, rows, context, covered: 0..0, older: Vec::new(), newer };
    let mut column = Vec::<Value>::with_capacity(rows.len());
    for frame in frames {
        let frame = frame?;
        if let Some(same) = column.last().filter(|_| frame == slider.covered) {
            column.push(same.clone());
            continue;
        }
        slider.move_to(frame)?;
        let result = slider.result()?;
        memory.grow(result.memory_up_to(usize::MAX))?;
        column.push(result);
    }
    Ok(column)
}

impl Slider<'_> {
    fn move_to(&mut self, frame: Range<usize>) -> Result<()> {
        let left = frame.start.checked_sub(self.covered.start);
        let kept = left.and_then(|left| self.older.len().checked_sub(left));
        match kept.filter(|_| frame.end >= self.covered.end) {
            Some(kept) => self.older.truncate(kept),
            None => self.restart(frame.clone())?,
        }
        for row in &self.rows[self.covered.end..frame.end] {
            self.accumulator.add(&mut self.newer, row, self.context)?;
        }
        self.covered = frame;
        Ok(())
    }

    fn restart(&mut self, frame: Range<usize>) -> Result<()> {
        self.newer = self.accumulator.start(&Value::Null, self.context)?;
        self.older.clear();
        let stacked = frame.len() > NARROW_FRAME && self.newer.can_join();
        self.covered = frame.start..if stacked { frame.end } else { frame.start };
        for row in self.rows[self.covered.clone()].iter().rev() {
            let mut suffix = self.newer.clone();
            self.accumulator.add(&mut suffix, row, self.context)?;
            if let Some(rest) = self.older.last() {
                suffix.join(rest, &self.context.collation)?;
            }
            self.older.push(suffix);
        }
        Ok(())
    }

    fn result(&self) -> Result<Value> {
        let Some(mut whole) = self.older.last().cloned() else { return Ok(self.newer.result()) };
        whole.join(&self.newer, &self.context.collation)?;
        Ok(whole.result())
    }
}
