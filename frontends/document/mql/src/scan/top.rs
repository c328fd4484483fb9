//! A sort with a limit on fields that an index holds, but in another order: its keys are sorted, and only the
//! first rows are fetched.

use std::sync::Arc;

use trefoil_common::sort::{Entries, Sorter};
use trefoil_engine::Lookahead;

use super::branch::Branch;
use super::expired::Expired;
use super::{Page, Scan, Source, Step};
use crate::context::without_disk;
use crate::pipeline::{Row, Rows};
use crate::plan::{Candidate, Optimization};
use crate::{Result, SortOrder};

/// If the filter needs the documents too, the first are read twice, which is worth it only for a few.
const MOST_READ_TWICE: u64 = 1000;

impl Scan {
    /// The scan whose keys can be sorted for `page`, if that saves reading documents.
    pub(crate) fn keys_to_sort(&self, page: Page) -> Option<&Arc<Candidate>> {
        self.plan.only_scan().filter(|scan| {
            let most = if scan.is_conclusive { u64::MAX - 1 } else { MOST_READ_TWICE };
            !page.is_served_by(&self.plan)
                && scan.sort_terms.is_some()
                && scan.index.is_some()
                && !scan.repeats
                && !scan.is_index_only()
                && page.skip.saturating_add(page.limit) <= most
                && Optimization::SortOnKeys.is_on()
        })
    }
}

/// The rows of `page` under `order`. Nothing is read before the first is asked for.
pub(crate) fn top(
    source: Arc<Source>,
    candidate: Arc<Candidate>,
    order: Arc<SortOrder>,
    page: Page,
) -> Rows {
    let (mut sorted, mut ahead) = (None, Lookahead::new(&source.tx));
    let mut next = move || -> Result<Option<Row>> {
        let sorted = match &mut sorted {
            Some(sorted) => sorted,
            None => sorted.insert(first_records(&source, &candidate, &order, page)?),
        };
        let mut next = || sorted.next().transpose();
        while let Some((_, record)) =
            ahead.next(&source.tx, &mut next, |it, reads| reads.key(&it.1))?
        {
            if let Some(doc) = source.indexed_match(&record, true)? {
                return Ok(Some(doc.into()));
            }
        }
        Ok(None)
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}

fn first_records(
    source: &Arc<Source>,
    candidate: &Arc<Candidate>,
    order: &SortOrder,
    page: Page,
) -> Result<Entries> {
    let context = source.filter.context();
    let sorter = Sorter::new(&context.request).limit((page.skip + page.limit) as usize);
    let mut sorter = sorter.may_spill(context.allow_disk_use);
    let mut branch = Branch::new(source, candidate, 0..candidate.ranges.len(), None);
    let (mut key, mut expired) = (Vec::new(), Expired::default());
    loop {
        context.step()?;
        match branch.step()? {
            Step::Found(()) => branch.sort_key(order, &mut key)?,
            Step::Passed => continue,
            Step::Ended => break,
        }
        if !sorter.wants(&key) {
            continue;
        }
        let record = branch.record()?;
        if branch.is_match && expired.spares(source, record)? || branch.matching()?.is_some() {
            sorter.push(&key, record).map_err(without_disk)?;
        }
    }
    let mut entries = sorter.finish()?.entries()?;
    entries.by_ref().take(page.skip as usize).try_for_each(|entry| entry.map(drop))?;
    Ok(entries)
}
