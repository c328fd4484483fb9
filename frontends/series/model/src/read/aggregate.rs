//! Window aggregates, computed on decoded columns. A chunk that nothing staged touches is not decoded if it lies in
//! one window, which its summary answers, or if the sums of its hours are those of the windows.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::Range;

use super::column::Piece;
use super::{Blocks, Column};
use crate::chunk::{Chunk, Hour, Sum, extreme};
use crate::time::HOUR;
use crate::{Block, FieldType, FieldValue, Result, TimeRange};

/// What storage can compute for each window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aggregate {
    /// The number of points, as an integer.
    Count,
    /// The total, in the field's type. Integers wrap.
    Sum,
    /// The average, as a float.
    Mean,
    /// The earliest of the least points.
    Min,
    /// The earliest of the greatest points.
    Max,
    /// The earliest point.
    First,
    /// The latest point.
    Last,
}

impl Aggregate {
    /// All of them.
    pub const ALL: [Self; 7] =
        [Self::Count, Self::Sum, Self::Mean, Self::Min, Self::Max, Self::First, Self::Last];

    /// The function's name in both query languages.
    pub fn name(self) -> &'static str {
        ["count", "sum", "mean", "min", "max", "first", "last"][self as usize]
    }

    /// The aggregate with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|aggregate| aggregate.name() == name)
    }

    /// Whether the result is one of the points, with its own time.
    pub fn is_selector(self) -> bool {
        !matches!(self, Self::Count | Self::Sum | Self::Mean)
    }

    /// Whether it is meant for fields of this type. On others a sum or mean is 0, and a minimum or
    /// maximum follows the type's own order.
    pub fn accepts(self, field_type: FieldType) -> bool {
        field_type.is_numeric() || matches!(self, Self::Count | Self::First | Self::Last)
    }
}

/// The aggregate of one window that has points.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct WindowValue {
    /// The window, as the caller gave it.
    pub window: TimeRange,
    /// The number of its points, for weighing means. `First` and `Last` may count fewer.
    pub count: u64,
    /// The time of the selected point, or else a time in the window that no point of it precedes.
    pub time: i64,
    /// The result.
    pub value: FieldValue,
}

impl Column {
    /// Computes `aggregate` for each window with points, earliest first. `window_around` gives the
    /// window that holds a time; windows must not overlap.
    pub fn aggregate<W: Fn(i64) -> TimeRange>(
        &self,
        aggregate: Aggregate,
        window_around: W,
    ) -> impl Iterator<Item = Result<WindowValue>> + use<W> {
        let needs_one_block = matches!(aggregate, Aggregate::First | Aggregate::Last)
            && self.bounds().is_some_and(|bounds| window_around(bounds.start).covers(bounds));
        let blocks = if needs_one_block && aggregate == Aggregate::Last {
            self.blocks_reversed()
        } else {
            self.blocks()
        };
        let mut windows = Windows {
            blocks,
            pieces_left: if needs_one_block { 1 } else { usize::MAX },
            block: Block::new(self.field_type()),
            done: 0,
            length: 1,
            totals: VecDeque::new(),
            open: None,
            aggregate,
            window_around,
        };
        std::iter::from_fn(move || {
            // The windows between a chunk's first and last are complete.
            if windows.open.is_none()
                && windows.totals.len() > 1
                && let Some(total) = windows.totals.pop_front()
            {
                return Some(Ok(windows.finish(total.into())));
            }
            windows.advance().transpose()
        })
    }
}

/// The state of some consecutive points of one window.
struct Partial {
    window: TimeRange,
    count: u64,
    first_time: i64,
    sum: Option<Sum>,
    selected: Option<(i64, FieldValue)>,
}

/// A window, and what the hours of one chunk in it come to.
struct Total(TimeRange, Hour);

impl From<Total> for Partial {
    #[inline]
    fn from(Total(window, Hour { span, count, sum }): Total) -> Self {
        Self { window, count, first_time: span.start, sum: Some(sum), selected: None }
    }
}

/// Fills the empty `totals`, if the chunk's hours give exactly what its points would.
fn add_totals(
    chunk: &Chunk,
    aggregate: Aggregate,
    window_around: impl Fn(i64) -> TimeRange,
    totals: &mut VecDeque<Total>,
) -> Result<()> {
    if aggregate.is_selector() || window_around(chunk.extent.start).stop % HOUR != 0 {
        return Ok(());
    }
    // A sum of sums rounds otherwise than one of the floats themselves.
    let may_add = aggregate == Aggregate::Count || chunk.field_type != FieldType::Float;
    let mut is_exact = true;
    let listed = chunk.each_hour(|hour| {
        let window = window_around(hour.span.start);
        is_exact &= window.covers(hour.span);
        match totals.back_mut().filter(|last| last.0 == window) {
            None => totals.push_back(Total(window, hour)),
            Some(Total(_, so_far)) => {
                is_exact &= may_add;
                (so_far.count, so_far.sum) = (so_far.count + hour.count, so_far.sum.plus(hour.sum));
            }
        }
    });
    if !is_exact || listed.is_err() {
        totals.clear();
    }
    Ok(listed?)
}

struct Windows<W> {
    blocks: Blocks,
    pieces_left: usize,
    /// The block being cut into windows, and how many of its points have been used.
    block: Block,
    done: usize,
    /// How many points the last window had in it.
    length: usize,
    /// They take the place of a block.
    totals: VecDeque<Total>,
    open: Option<Partial>,
    aggregate: Aggregate,
    window_around: W,
}

impl<W: Fn(i64) -> TimeRange> Windows<W> {
    fn is_inside_a_piece(&self) -> bool {
        self.done < self.block.len() || !self.totals.is_empty()
    }

    fn advance(&mut self) -> Result<Option<WindowValue>> {
        // A window that ends inside a block is complete.
        while (self.open.is_none() || !self.is_inside_a_piece())
            && let Some(next) = self.next_partial()?
        {
            match self.open.take() {
                None if self.is_inside_a_piece() => return Ok(Some(self.finish(next))),
                Some(open) if open.window == next.window => {
                    self.open = Some(self.combine(open, next))
                }
                finished => {
                    self.open = Some(next);
                    if let Some(finished) = finished {
                        return Ok(Some(self.finish(finished)));
                    }
                }
            }
        }
        Ok(self.open.take().map(|last| self.finish(last)))
    }

    fn next_partial(&mut self) -> Result<Option<Partial>> {
        if let Some(total) = self.totals.pop_front() {
            return Ok(Some(total.into()));
        }
        if self.done == self.block.len() {
            let Some(pieces_left) = self.pieces_left.checked_sub(1) else { return Ok(None) };
            self.pieces_left = pieces_left;
            self.block = match self.blocks.next_piece()? {
                None => return Ok(None),
                Some(Piece::Points(block)) => block,
                Some(Piece::Whole) => {
                    let chunk = self.blocks.whole()?;
                    if let Some(partial) = self.of_summary(&chunk)? {
                        return Ok(Some(partial));
                    }
                    add_totals(&chunk, self.aggregate, &self.window_around, &mut self.totals)?;
                    if let Some(total) = self.totals.pop_front() {
                        return Ok(Some(total.into()));
                    }
                    chunk.decode()?
                }
            };
            self.done = 0;
        }
        let (first, times) = (self.done, &self.block.times[self.done..]);
        let window = (self.window_around)(times[0]);
        // Points at a fixed interval fill each window alike.
        let is_as_before = matches!(
            times.get(self.length - 1..=self.length),
            Some(&[last, next]) if last < window.stop && window.stop <= next
        );
        if !is_as_before {
            self.length = times.partition_point(|&time| time < window.stop).max(1);
        }
        self.done += self.length;
        Ok(Some(self.of_points(window, first..self.done)))
    }

    fn of_summary(&self, chunk: &Chunk) -> Result<Option<Partial>> {
        let window = (self.window_around)(chunk.extent.start);
        let counted = Partial {
            window,
            count: chunk.count as u64,
            first_time: chunk.extent.start,
            sum: None,
            selected: None,
        };
        Ok(match self.aggregate {
            _ if !window.covers(chunk.extent) => None,
            Aggregate::Count => Some(counted),
            Aggregate::Sum | Aggregate::Mean => {
                chunk.summary()?.map(|it| Partial { sum: Some(it.sum), ..counted })
            }
            Aggregate::Min => {
                chunk.summary()?.map(|it| Partial { selected: Some(it.min), ..counted })
            }
            Aggregate::Max => {
                chunk.summary()?.map(|it| Partial { selected: Some(it.max), ..counted })
            }
            Aggregate::Last => chunk.summary()?.and_then(|it| it.last).map(|value| Partial {
                selected: Some((chunk.extent.stop.saturating_sub(1), value)),
                ..counted
            }),
            Aggregate::First => None,
        })
    }

    fn of_points(&self, window: TimeRange, positions: Range<usize>) -> Partial {
        let block = &self.block;
        let point = |index: usize| Some((block.times[index], block.values.value(index)));
        let (count, first_time) = (positions.len() as u64, block.times[positions.start]);
        let (sum, selected) = match self.aggregate {
            Aggregate::Count => (None, None),
            Aggregate::Sum | Aggregate::Mean => (Sum::of(&block.values, positions), None),
            Aggregate::Min => (None, Some(extreme(block, positions, Ordering::Less))),
            Aggregate::Max => (None, Some(extreme(block, positions, Ordering::Greater))),
            Aggregate::First => (None, point(positions.start)),
            Aggregate::Last => (None, point(positions.end - 1)),
        };
        Partial { window, count, first_time, sum, selected }
    }

    fn combine(&self, earlier: Partial, later: Partial) -> Partial {
        let later_wins =
            earlier.selected.as_ref().zip(later.selected.as_ref()).is_some_and(|(old, new)| {
                match self.aggregate {
                    Aggregate::Min => new.1 < old.1,
                    Aggregate::Max => new.1 > old.1,
                    other => other == Aggregate::Last,
                }
            });
        Partial {
            count: earlier.count + later.count,
            sum: earlier.sum.zip(later.sum).map(|(earlier, later)| earlier.plus(later)),
            selected: if later_wins { later.selected } else { earlier.selected },
            ..earlier
        }
    }

    #[inline]
    fn finish(&self, Partial { window, count, first_time, sum, selected }: Partial) -> WindowValue {
        let sum = sum.unwrap_or(Sum::Whole(0));
        let (time, value) = selected.unwrap_or_else(|| match self.aggregate {
            Aggregate::Sum => (first_time, sum.value(self.block.values.field_type())),
            Aggregate::Mean => (first_time, (sum.as_f64() / count as f64).into()),
            _ => (first_time, (count as i64).into()),
        });
        WindowValue { window, count, time, value }
    }
}
