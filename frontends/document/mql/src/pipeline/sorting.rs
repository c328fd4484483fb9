//! `$sort`. A row that falls beyond a later `$limit` costs only its key.

use super::records::Sink;
use super::{Rows, deferred};
use crate::input::Input;
use crate::spill::{Sorted, Sorter};
use crate::value::key;
use crate::{Collation, Context, Path, Result, SortOrder, Value};

/// Sorts rows of which only the first `needed` will be read, spilling to disk if need be.
pub(super) fn run(input: Rows, order: SortOrder, needed: u64, context: Context) -> Rows {
    deferred(move || {
        let mut sorting = Sorting::new(&order, needed, &context);
        for row in input {
            sorting.add(Input::Row(&row?))?;
        }
        sorting.finish()?.rows()
    })
}

/// A sort that is taking its rows.
pub(super) struct Sorting<'a> {
    order: &'a SortOrder,
    paths: Option<Vec<(&'a Path, bool)>>,
    collation: &'a Collation,
    sorter: Sorter,
    key: Vec<u8>,
}

impl<'a> Sorting<'a> {
    pub(super) fn new(order: &'a SortOrder, needed: u64, context: &'a Context) -> Self {
        let sorter = Sorter::new(usize::try_from(needed).unwrap_or(usize::MAX), context);
        Self { order, paths: order.paths(), collation: &context.collation, sorter, key: Vec::new() }
    }

    pub(super) fn finish(self) -> Result<Sorted> {
        self.sorter.finish()
    }

    /// Makes the key of a row that has no array on any path, and so only one candidate. The last term is left out
    /// if the others put the row beyond the limit: one array alone cannot make a sort fail.
    fn make_plain_key(&mut self, input: Input<'_>) -> Option<()> {
        self.key.clear();
        let paths = self.paths.as_ref()?;
        for (place, &(path, descending)) in paths.iter().enumerate() {
            if place > 0 && place + 1 == paths.len() && !self.sorter.wants(&self.key) {
                break;
            }
            let start = self.key.len();
            match input.locate(path) {
                Some((value, _)) if value.is_array() => return None,
                Some((value, _)) => value.or_null().append_key(self.collation, &mut self.key),
                None => match path.evaluate(input.doc()) {
                    Value::Array(_) => return None,
                    value => key::append(&value.or_null(), self.collation, &mut self.key),
                },
            }
            if descending {
                self.key[start..].iter_mut().for_each(|byte| *byte = !*byte);
            }
        }
        Some(())
    }
}

impl Sink for Sorting<'_> {
    fn add(&mut self, input: Input<'_>) -> Result<()> {
        if self.make_plain_key(input).is_none() {
            self.key = self.order.key(&input.to_row())?;
        }
        if self.sorter.wants(&self.key) {
            self.sorter.push(&self.key, &input.to_row())?;
        }
        Ok(())
    }

    fn add_record(&mut self, key: &[u8], payload: &[u8]) -> Result<()> {
        self.sorter.push_encoded(key, payload)
    }
}
