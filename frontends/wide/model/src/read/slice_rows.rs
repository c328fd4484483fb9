//! The headers of one slice, in true order.
//!
//! Keys give that order, except among long clustering values that the engine shortened to the same prefix. Such a run
//! is read whole and sorted, and its rows are tested against the slice, whose bounds may have been widened.

use trefoil_engine::{Cursor, Direction, Key, KeyRange};

use super::seeker::Seeker;
use super::view::{Found, Viewer};
use crate::{Result, Slice, Value, compare_keys, layout};

pub(super) struct SliceRows {
    slice: Slice,
    range: KeyRange,
    /// How many bytes of each key are the same throughout the slice.
    exact_len: usize,
    /// Forward reads share the reader's [`Seeker`] instead.
    backwards: Option<Cursor>,
    /// Sorted rows still to give, last first.
    ready: Vec<Found>,
    /// The row that ended the last run.
    waiting: Option<Found>,
    is_exhausted: bool,
}

impl SliceRows {
    pub(super) fn open(
        viewer: &Viewer,
        seeker: &mut Seeker,
        partition: (&Key, &[Value]),
        slice: Slice,
        reversed: bool,
    ) -> Result<SliceRows> {
        let (tx, table) = (&viewer.tx, &viewer.table);
        let (mut ready, mut backwards, mut range, mut exact_len) =
            (Vec::new(), None, KeyRange::new([], []), 0);
        if let Some(row) = slice.single_row(table.clustering()) {
            let values = [partition.1, row].concat();
            ready.extend(Found::get(tx, &layout::header(table, partition.0, &values), values)?);
        } else {
            (range, exact_len) = layout::rows(table, partition.0, &slice);
            if reversed {
                backwards = Some(tx.scan(&range, Direction::Descending)?);
            } else {
                seeker.seek(range.start())?;
            }
        }
        Ok(SliceRows {
            slice,
            is_exhausted: range.is_empty(),
            range,
            exact_len,
            backwards,
            ready,
            waiting: None,
        })
    }

    fn read(&mut self, viewer: &Viewer, seeker: &mut Seeker) -> Result<Option<Found>> {
        if self.waiting.is_some() || self.is_exhausted {
            return Ok(self.waiting.take());
        }
        let entry = match &mut self.backwards {
            Some(cursor) => cursor.next()?,
            None => seeker.take_if(|key| key < self.range.end())?,
        };
        self.is_exhausted = entry.is_none();
        entry.map(|(key, stored)| Found::decode(&viewer.table.0, key, stored)).transpose()
    }

    /// The next header. `met_long_keys` is set once the seeker may have gone past rows of a later slice.
    pub(super) fn next(
        &mut self,
        viewer: &Viewer,
        seeker: &mut Seeker,
        met_long_keys: &mut bool,
    ) -> Result<Option<Found>> {
        let table = &viewer.table;
        while self.ready.is_empty() {
            let Some(first) = self.read(viewer, seeker)? else { return Ok(None) };
            let shared = if first.header.key.is_some() {
                layout::unordered_len(&table.0, &first.key, self.exact_len)?
            } else {
                None
            };
            let Some(shared) = shared.map(|length| first.key[..length].to_vec()) else {
                return Ok(Some(first));
            };
            *met_long_keys = true;
            let mut run = vec![first];
            while let Some(found) = self.read(viewer, seeker)? {
                if !found.key.starts_with(&shared) {
                    self.waiting = Some(found);
                    break;
                }
                run.push(found);
            }
            run.retain(|found| {
                self.slice
                    .contains(table.clustering(), &found.values[table.partition_key().len()..])
            });
            run.sort_by(|left, right| {
                compare_keys(table.primary_key(), &left.values, &right.values)
            });
            if self.backwards.is_none() {
                run.reverse();
            }
            self.ready = run;
        }
        Ok(self.ready.pop())
    }
}
