//! Moves a frozen overlay into the tree.
//!
//! It works in key order, so neighbours share page copies, and in slices, so the pages that one slice
//! frees serve the next. Only the last slice moves the log position. A crash before it replays the
//! same writes again, which changes nothing.

use std::iter::Peekable;
use std::ops::Bound;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::pages::layout::PAGE_BYTES;
use super::tree::{EntryTable, Progress, Tree};
use super::value;
use crate::Result;
use crate::backend::layered::Shadow;
use crate::backend::local::Overlay;

/// A slice ends when it has dirtied about this much. Each also saves redb's map of free pages, which
/// grows with the file, so a large file has larger slices.
const SHORTEST_SLICE_BYTES: u64 = 8 << 20;
const SLICES_IN_A_LARGE_FILE: u64 = 256;
/// After this many new keys in a row, the next ones probably fall into one gap of the tree.
const RUN_HINT: usize = 8;

pub(super) struct Checkpoint {
    pub(super) overlay: Arc<Overlay>,
    pub(super) progress: Progress,
}

impl Checkpoint {
    /// Calls `between_slices` with the share of keys done so far.
    pub(super) fn run(
        &self,
        tree: &Tree,
        mut between_slices: impl FnMut(f64) -> Result<()>,
    ) -> Result<()> {
        let mut mover = Mover {
            remaining: self.overlay.latest().peekable(),
            moved: 0,
            dirtied: 0,
            slice_bytes: (tree.file_bytes()? / SLICES_IN_A_LARGE_FILE).max(SHORTEST_SLICE_BYTES)
                as usize,
            stored: Vec::new(),
        };
        loop {
            tree.commit(|table| {
                mover.move_slice(table)?;
                Ok(mover.remaining.peek().is_none().then_some(self.progress))
            })?;
            if mover.remaining.peek().is_none() {
                return Ok(());
            }
            between_slices(mover.moved as f64 / self.overlay.key_count() as f64)?;
        }
    }

    /// Whoever holds the overlay last frees it, which takes as long as a thousand commits. So this
    /// waits a little for the short transactions that still read it.
    pub(super) fn free(self) {
        for _ in 0..50 {
            if Arc::strong_count(&self.overlay) == 1 {
                break;
            }
            thread::sleep(Duration::from_millis(5));
        }
    }
}

struct Mover<I: Iterator> {
    remaining: Peekable<I>,
    moved: usize,
    dirtied: usize,
    slice_bytes: usize,
    stored: Vec<u8>,
}

impl<I: Iterator<Item = Shadow>> Mover<I> {
    fn move_slice(&mut self, table: &mut EntryTable<'_>) -> Result<(), redb::Error> {
        let mut new_in_a_row = 0;
        self.dirtied = 0;
        while let Some((key, value)) = self.remaining.next_if(|_| self.dirtied < self.slice_bytes) {
            self.moved += 1;
            let Some(value) = value else {
                self.dirtied += table.remove(&*key)?.map_or(0, |_| PAGE_BYTES);
                continue;
            };
            value::encode(&value, &mut self.stored);
            // Writing a key amid others copies its whole page.
            self.dirtied += self.stored.len().max(PAGE_BYTES);
            let is_new = table.insert(&*key, &*self.stored)?.is_none();
            new_in_a_row = if is_new { new_in_a_row + 1 } else { 0 };
            if new_in_a_row == RUN_HINT {
                self.fill_gap_after(&key, table)?;
                new_in_a_row = 0;
            }
        }
        Ok(())
    }

    /// A cursor adds consecutive keys without seeking, and packs their pages full.
    fn fill_gap_after(
        &mut self,
        key: &[u8],
        table: &mut EntryTable<'_>,
    ) -> Result<(), redb::Error> {
        let mut cursor = table.lower_bound_mut(Bound::Excluded(key))?;
        let gap_end = cursor.peek_next()?.map(|(next, _)| next.value().to_vec());
        let in_gap = |key: &[u8]| gap_end.as_deref().is_none_or(|end| key < end);
        while let Some((key, value)) =
            self.remaining.next_if(|(key, _)| self.dirtied < self.slice_bytes && in_gap(key))
        {
            self.moved += 1;
            if let Some(value) = value {
                value::encode(&value, &mut self.stored);
                self.dirtied += key.len() + self.stored.len();
                cursor.insert_before(&*key, &*self.stored)?;
            }
        }
        Ok(cursor.close()?)
    }
}
