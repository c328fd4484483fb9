//! Writes changes, in key order, into the tree's rows.
//!
//! It works in slices, each one commit, so the pages that one slice frees serve the next.

use std::iter::Peekable;
use std::ops::{Bound, RangeInclusive};

use redb::ReadableTable;

use super::packed::{self, Entry, Row};
use super::pages::layout::PAGE_BYTES;
use super::tree::{EntryTable, Progress, Tree};
use crate::Result;
use crate::backend::layered::Shadow;

/// A slice should fit in the half of the cache that redb keeps for dirty pages, or they are written
/// and then read back for its checksums. Splits and branches come on top of what is counted.
const SLICES_IN_THE_CACHE: usize = 5;
const SLICE_BYTES: RangeInclusive<usize> = 1 << 20..=8 << 20;
/// Each slice also saves redb's map of free pages, which grows with the file.
const SLICES_IN_A_LARGE_FILE: u64 = 1024;
const LONGEST_RUN_BYTES: usize = 256 << 10;
/// From this many new rows in one place, a cursor adds them: it does not seek, and packs pages full.
const FEWEST_ROWS_FOR_A_CURSOR: usize = 8;

/// Only the last slice records `progress`. The others end by calling `between_slices` with the number
/// of changes done.
pub(super) fn merge(
    tree: &Tree,
    changes: impl Iterator<Item = Shadow>,
    progress: Progress,
    mut between_slices: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    let fitting =
        (tree.cache_bytes / SLICES_IN_THE_CACHE).clamp(*SLICE_BYTES.start(), *SLICE_BYTES.end());
    let slice_bytes = (tree.file_bytes()? / SLICES_IN_A_LARGE_FILE).max(fitting as u64);
    let mut merger = Merger { remaining: changes.peekable(), done: 0, run: Vec::new() };
    loop {
        tree.commit(|table| {
            let mut dirtied = 0;
            while dirtied < slice_bytes && merger.remaining.peek().is_some() {
                dirtied += merger.merge_run(table)? as u64;
            }
            Ok(merger.remaining.peek().is_none().then_some(progress))
        })?;
        if merger.remaining.peek().is_none() {
            return Ok(());
        }
        between_slices(merger.done)?;
    }
}

struct Merger<I: Iterator> {
    remaining: Peekable<I>,
    done: usize,
    run: Vec<Shadow>,
}

impl<I: Iterator<Item = Shadow>> Merger<I> {
    /// Merges the changes that fall in or just before one row, and returns about how much it dirtied.
    fn merge_run(&mut self, table: &mut EntryTable<'_>) -> Result<usize, redb::Error> {
        let Some((first, _)) = self.remaining.peek() else { return Ok(0) };
        let (mut row_key, mut shared) = (None, Row::default());
        if let Some((key, stored)) = table.lower_bound(Bound::Included(&**first))?.next()? {
            row_key = Some(key.value().to_vec());
            if packed::can_share(key.value(), stored.value()) {
                shared = Row::shared(key.value(), stored.value());
            }
        }
        let run_bytes = self.take_run(row_key.as_deref());
        let reaches_row = self.run.last().map(|(key, _)| &**key) == row_key.as_deref();
        let replaced = row_key.filter(|_| shared.len() > 0 || reaches_row);

        let entries = overlay(&self.run, shared.entries());
        let rows = packed::pack(&entries);
        let use_cursor = rows.len() >= FEWEST_ROWS_FOR_A_CURSOR;
        // redb joins pages that have emptied only when a row is removed, not when it shrinks.
        let has_shrunk = entries.len() < shared.len();
        let is_overwritten = |key: &[u8]| {
            !use_cursor && !has_shrunk && rows.last().is_some_and(|(last, _)| *last == key)
        };
        if let Some(key) = replaced.filter(|key| !is_overwritten(key)) {
            table.remove(&*key)?;
        }
        if use_cursor {
            let mut cursor = table.lower_bound_mut(Bound::Included(rows[0].0))?;
            rows.iter().try_for_each(|(key, stored)| cursor.insert_before(*key, &**stored))?;
            cursor.close()?;
        } else {
            rows.iter().try_for_each(|(key, stored)| table.insert(*key, &**stored).map(drop))?;
        }
        // Writing a row amid others copies its whole page.
        Ok(run_bytes.max(PAGE_BYTES))
    }

    fn take_run(&mut self, last_key: Option<&[u8]>) -> usize {
        self.run.clear();
        let mut bytes = 0;
        while let Some((key, value)) = self.remaining.next_if(|(key, _)| {
            bytes < LONGEST_RUN_BYTES && last_key.is_none_or(|last| **key <= *last)
        }) {
            bytes += key.len() + value.as_ref().map_or(0, |value| value.len());
            self.run.push((key, value));
        }
        self.done += self.run.len();
        bytes
    }
}

/// The entries that are left when `changes` are laid over `old` ones.
fn overlay<'a>(changes: &'a [Shadow], old: impl Iterator<Item = Entry<'a>>) -> Vec<Entry<'a>> {
    let mut old = old.peekable();
    let mut entries = Vec::with_capacity(changes.len() + old.size_hint().0);
    for (key, value) in changes {
        entries.extend(std::iter::from_fn(|| old.next_if(|(old_key, _)| *old_key < &**key)));
        old.next_if(|(old_key, _)| *old_key == &**key);
        entries.extend(value.as_deref().map(|value| (&**key, value)));
    }
    entries.extend(old);
    entries
}
