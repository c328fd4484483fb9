//! Recent points of series that get too few in a round to be worth a chunk.
//!
//! Series with neighbouring ids form a *group*. A round writes one [page](page) for the whole group, on top of the
//! group's *stack*. [Folding](crate::fold) merges those pages, and at last cuts each series' points into chunks.
//!
//! Of two points with one time, the one in the later page wins. Pages win over chunks, and the queue over both.

mod page;
mod pieces;

use std::sync::Arc;

use foldhash::HashMap;
pub(crate) use page::{Page, Tally, encode};
use parking_lot::Mutex;
pub(crate) use pieces::Pieces;
use trefoil_engine::{Direction, KeyRange, Reads, Transaction};

use crate::encoding::Damaged;
use crate::layout::Keys;
use crate::staged::Field;
use crate::{Block, Result, TimeRange};

pub(crate) const GROUP_SERIES: u64 = 64;

/// Points of one series, sorted by field. No block is empty.
pub(crate) type Columns = Vec<(Field, Block)>;

pub(crate) fn group_of(series: u64) -> u64 {
    series / GROUP_SERIES
}

/// A series' place in its group.
fn slot_of(series: u64) -> usize {
    (series % GROUP_SERIES) as usize
}

/// The pages of one group, or its newest ones, oldest first.
#[derive(Default)]
pub(crate) struct Stack {
    pub(crate) group: u64,
    pub(crate) pages: Vec<Page>,
}

impl Stack {
    /// Its pages from the position `first` on.
    pub(crate) fn read(tx: &Transaction, keys: Keys, group: u64, first: u64) -> Result<Self> {
        let whole = KeyRange::prefix(&keys.pages().with(group));
        let range = KeyRange::new(keys.page(group, first).to_vec(), whole.end());
        let (mut entries, mut pages) = (tx.scan(&range, Direction::Ascending)?, Vec::new());
        while let Some((_, bytes)) = entries.next()? {
            pages.push(Page::open(bytes, pages.last())?);
        }
        Ok(Self { group, pages })
    }

    /// Announces the reading of any of a group's pages.
    pub(crate) fn announce(keys: Keys, group: u64, reads: &mut Reads) {
        /// Seven for each of three tiers, and room to spare.
        const MOST_PAGES: usize = 32;
        reads.range(KeyRange::prefix(&keys.pages().with(group)), Direction::Ascending, MOST_PAGES);
    }

    /// The ids of the series that have points here, in order.
    pub(crate) fn series(&self) -> impl Iterator<Item = u64> {
        let ids = (0..GROUP_SERIES).map(|slot| self.group.wrapping_mul(GROUP_SERIES) + slot);
        ids.filter(|&series| self.holds(series))
    }

    pub(crate) fn holds(&self, series: u64) -> bool {
        self.pages.iter().any(|page| page.holds(slot_of(series)))
    }

    /// The wanted fields of `series` that may have points in `range`, still encoded.
    pub(crate) fn pieces(
        &self,
        series: u64,
        range: TimeRange,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<impl Iterator<Item = (&Field, Pieces)>, Damaged> {
        let mut columns: Vec<(&Field, Option<Pieces>)> = Vec::new();
        for page in &self.pages {
            // Pages mostly share their shapes, so the field after the last one is tried before a search.
            let mut place = 0;
            page.each_piece(slot_of(series), range, |field, times, values| {
                if columns.get(place).is_none_or(|(guess, _)| !std::ptr::eq(*guess, field)) {
                    place = columns.binary_search_by_key(&field, |it| it.0).unwrap_or_else(|new| {
                        columns.insert(new, (field, is_wanted(&field.0).then(Pieces::default)));
                        new
                    });
                }
                columns[place].1.iter_mut().for_each(|pieces| pieces.push(times, values));
                place += 1;
            })?;
        }
        Ok(columns.into_iter().filter_map(|(field, pieces)| Some((field, pieces?))))
    }

    /// All the points of `series`, with those of `newer` over them.
    pub(crate) fn columns(&self, series: u64, newer: Columns) -> Result<Columns, Damaged> {
        let decode =
            |(field, pieces): (&Field, Pieces)| Ok((field.clone(), pieces.decode(field.1)?));
        let mut columns: Columns =
            self.pieces(series, TimeRange::ALL, |_| true)?.map(decode).collect::<Result<_, _>>()?;
        for (field, block) in newer {
            match columns.binary_search_by(|column| column.0.cmp(&field)) {
                Ok(place) => columns[place].1.merge(block),
                Err(place) => columns.insert(place, (field, block)),
            }
        }
        Ok(columns)
    }
}

/// The stacks that one reader has lately used, and their size. A scan meets the series of a group close together.
#[derive(Default)]
pub(crate) struct Stacks(Mutex<(HashMap<u64, Arc<Stack>>, usize)>);

impl Stacks {
    pub(crate) fn of(&self, tx: &Transaction, keys: Keys, series: u64) -> Result<Arc<Stack>> {
        const EMPTY_STACK_BYTES: usize = 128;
        let (stacks, bytes) = &mut *self.0.lock();
        if let Some(known) = stacks.get(&group_of(series)) {
            return Ok(known.clone());
        }
        if *bytes > tx.engine().working_memory() / 32 {
            (*stacks, *bytes) = Default::default();
        }
        let stack = Arc::new(Stack::read(tx, keys, group_of(series), 0)?);
        *bytes += EMPTY_STACK_BYTES + stack.pages.iter().map(Page::size_bytes).sum::<usize>();
        stacks.insert(stack.group, stack.clone());
        Ok(stack)
    }
}
