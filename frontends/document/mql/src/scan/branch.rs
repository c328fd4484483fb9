//! One scan of a plan: the records that it finds, and what its keys tell about each.

use std::ops::Range;
use std::sync::Arc;

use trefoil_common::sort;
use trefoil_engine::key::Parts;

use super::entries::Entries;
use super::keys::Keys;
use super::{Source, Step};
use crate::context::without_disk;
use crate::index::type_bits;
use crate::input::{Borrowed, Input};
use crate::plan::{Candidate, Column, Repeats};
use crate::value::Rank;
use crate::{Doc, Result, SortOrder, Value, layout};

/// A larger document is copied before it is tested, so that its fields are not copied each time that they are read.
const LARGEST_BORROWED_BYTES: usize = 32 << 10;

pub(super) struct Branch {
    entries: Entries,
    /// The order in which it must give its records.
    order: Option<Arc<SortOrder>>,
    /// Long values that share a prefix lie in hash order, and are sorted before the scan goes on.
    run: Option<sort::Entries>,
    /// The current record with its sort key, if it comes from such a run.
    from_run: Option<sort::Entry>,
    /// Whether the keys show that the current record passes the filter.
    pub(super) is_match: bool,
    /// Whether it reads records, and tests each where it lies, to copy only the matches.
    tests_in_place: bool,
    /// Room for one value's key, and for a list of columns.
    scratch: (Vec<u8>, Vec<usize>),
}

impl Branch {
    /// Reads a stretch of a candidate's ranges, which must come in `order` if there is one.
    pub(super) fn new(
        source: &Arc<Source>,
        candidate: &Arc<Candidate>,
        stretch: Range<usize>,
        order: Option<&Arc<SortOrder>>,
    ) -> Self {
        // An expired document must not make the filter fail.
        let can_expire =
            || source.collection.indexes.iter().any(|it| it.definition.lifetime_seconds.is_some());
        Self {
            tests_in_place: candidate.index.is_none()
                && !candidate.is_conclusive
                && !(can_expire() && source.filter.root().can_fail()),
            entries: Entries::new(Keys::new(source, candidate, stretch, true)),
            order: order.filter(|_| candidate.ordering_columns != 0).cloned(),
            run: None,
            from_run: None,
            is_match: false,
            scratch: Default::default(),
        }
    }

    fn source(&self) -> &Source {
        self.entries.keys.source()
    }

    pub(super) fn candidate(&self) -> &Candidate {
        self.entries.keys.candidate()
    }

    /// Looks at one entry.
    #[inline]
    pub(super) fn step(&mut self) -> Result<Step> {
        if let Some(run) = &mut self.run {
            (self.from_run, self.is_match) = (run.next().transpose()?, false);
            if self.from_run.is_some() {
                return Ok(Step::Found(()));
            }
            self.run = None;
        }
        if let other @ (Step::Passed | Step::Ended) = self.entries.step()? {
            return Ok(other);
        }
        if let Some(order) = &self.order
            && let Some(prefix) = self.entries.unordered_run(self.candidate().ordering_columns)?
        {
            let (prefix, order) = (prefix.to_vec(), order.clone());
            self.sort_run(&prefix, &order)?;
            return Ok(Step::Passed);
        }
        self.is_match = self.candidate().is_conclusive;
        if self.tests_in_place {
            return self.test_in_place();
        }
        let Some((conditions, columns)) = &self.entries.keys.candidate().key_filter else {
            return Ok(Step::Found(()));
        };
        let Some(doc) = rebuild(&self.entries, columns, &mut self.scratch)? else {
            self.is_match = false;
            return Ok(Step::Found(()));
        };
        for condition in conditions {
            if !condition.holds(&doc, self.source().filter.context())? {
                return Ok(Step::Passed);
            }
        }
        Ok(Step::Found(()))
    }

    #[inline]
    fn test_in_place(&mut self) -> Result<Step> {
        let (source, stored) = (self.source(), self.entries.keys.current().1);
        if stored.len() > LARGEST_BORROWED_BYTES {
            return Ok(Step::Found(()));
        }
        let input = Borrowed::new(stored);
        if !source.filter.passes(Input::Borrowed(&input), source.filter.context())? {
            source.note(|examined| &examined.documents, (!self.candidate().natural).into());
            return Ok(Step::Passed);
        }
        self.is_match = true;
        Ok(Step::Found(()))
    }

    /// Sorts the current entry, and those after it that begin with `prefix`, by their documents.
    fn sort_run(&mut self, prefix: &[u8], order: &SortOrder) -> Result<()> {
        let context = self.source().filter.context().clone();
        let mut sorter = sort::Sorter::new(&context.request).may_spill(context.allow_disk_use);
        let mut step = Step::Found(());
        while !matches!(step, Step::Ended) {
            context.step()?;
            if let Step::Found(()) = step {
                if !self.entries.keys.current().0.starts_with(prefix) {
                    self.entries.hold();
                    break;
                }
                let key = self.sort_key_from_document(order)?;
                sorter.push(&key, self.record()?).map_err(without_disk)?;
            }
            step = self.entries.step()?;
        }
        self.run = Some(sorter.finish()?.entries()?);
        Ok(())
    }

    /// The key of the current record.
    #[inline]
    pub(super) fn record(&self) -> Result<&[u8]> {
        match &self.from_run {
            Some((_, record)) => Ok(record),
            None => Ok(self.entries.entry()?.record),
        }
    }

    /// The current document, if it is a match.
    #[inline]
    pub(super) fn matching(&self) -> Result<Option<Doc>> {
        if self.candidate().index.is_some() || self.from_run.is_some() {
            return self.source().indexed_match(self.record()?, self.is_match);
        }
        self.source().accepted(self.own_record(), self.is_match)
    }

    /// The current document of a scan of the records.
    #[inline]
    fn own_record(&self) -> Doc {
        // A scan of the collection has counted it already.
        self.source().note(|examined| &examined.documents, (!self.candidate().natural).into());
        layout::document(self.entries.keys.current().1.to_vec())
    }

    /// The sort key of the current entry's document. One that is gone may have any.
    fn sort_key_from_document(&self, order: &SortOrder) -> Result<Vec<u8>> {
        let doc = match self.candidate().index {
            Some(_) => self.source().indexed(self.record()?)?.unwrap_or_default(),
            None => self.own_record(),
        };
        order.key(&doc.into())
    }

    /// All that is needed of the current document, if its entry tells that.
    #[inline]
    pub(super) fn covered(&mut self) -> Result<Option<Doc>> {
        match &self.entries.keys.candidate().cover {
            Some(columns) => rebuild(&self.entries, columns, &mut self.scratch),
            None => Ok(None),
        }
    }

    /// Writes the current document's key under `order`, for which the candidate was planned.
    pub(super) fn sort_key(&self, order: &SortOrder, key: &mut Vec<u8>) -> Result<()> {
        key.clear();
        match &self.from_run {
            Some((known, _)) => key.extend_from_slice(known),
            None if self.sort_key_from_columns(key)? => {}
            None => *key = self.sort_key_from_document(order)?,
        }
        Ok(())
    }

    fn sort_key_from_columns(&self, key: &mut Vec<u8>) -> Result<bool> {
        let Some(terms) = &self.candidate().sort_terms else { return Ok(false) };
        for &(number, descending) in terms {
            let start = key.len();
            if !Parts::new(self.entries.column(number)?).append_bytes(key)? {
                return Ok(false);
            }
            if descending {
                key[start..].iter_mut().for_each(|byte| *byte = !*byte);
            }
        }
        Ok(true)
    }

    /// Leaves out the entries that would add nothing to `given`, the row of the current one.
    pub(super) fn skip_repeats(&mut self, repeats: Repeats, given: &Doc) -> Result<()> {
        if self.from_run.is_some() {
            return Ok(());
        }
        if repeats.wants_values {
            let key = &mut self.scratch.0;
            key.clear();
            Parts::new(self.entries.column(repeats.column)?).append_bytes(key)?;
            // These keys also stand for a missing field and an empty array, which have no value.
            let rank = [Rank::Null, Rank::Undefined].into_iter().find(|rank| *key == [*rank as u8]);
            let path =
                Column::of(&self.source().collection, self.candidate().index, repeats.column).path;
            if rank.is_some_and(|rank| path.leaves(given).iter().all(|value| value.rank() != rank))
            {
                return Ok(());
            }
        }
        self.entries.skip_repeats(repeats.column);
        Ok(())
    }
}

/// The document that has just these columns of the current entry, unless the entry does not tell one exactly.
fn rebuild(
    entries: &Entries,
    columns: &[usize],
    (key, ranked): &mut (Vec<u8>, Vec<usize>),
) -> Result<Option<Doc>> {
    if columns.is_empty() {
        return Ok(Some(Doc::new()));
    }
    let (collection, index) = (&entries.keys.source().collection, entries.keys.candidate().index);
    let (note, column) = (entries.entry()?.note, |number| Column::of(collection, index, number));
    ranked.clear();
    ranked.extend_from_slice(columns);
    ranked
        .sort_unstable_by_key(|&at| (column(at).path.as_str() != "_id", type_bits::rank(note, at)));

    let (mut fields, mut nested) = (Vec::with_capacity(columns.len()), None::<Doc>);
    for &number in ranked.iter() {
        let Column { path, collation, .. } = column(number);
        key.clear();
        let is_whole = Parts::new(entries.column(number)?).append_bytes(key)?;
        match (type_bits::value(key, collation, note, number).filter(|_| is_whole), path.parts()) {
            (None, _) => return Ok(None),
            (Some(Value::Missing), _) => {}
            (Some(value), [name]) if nested.is_none() => fields.push((name.clone(), value)),
            (Some(value), _) => {
                let so_far = || Doc::from_fields(std::mem::take(&mut fields));
                path.set(nested.get_or_insert_with(so_far), value);
            }
        }
    }
    Ok(Some(nested.unwrap_or_else(|| Doc::from_fields(fields))))
}
