//! A scan of a whole collection that ends in `$group` or `$sort`, on stored bytes and on every idle core.
//!
//! ```text
//!  part 1 --filter, unwind, reshape--> records --+
//!  part 2 --filter, unwind, reshape--> records --+--> one hash table or sorter, in the order of the parts
//!  part 3 --filter, unwind, reshape--> records --+
//!  \_____________ on any thread ______________/       \____________ on the query's thread ____________/
//! ```
//!
//! Decompressing, finding fields and evaluating expressions is most of the work, and is what threads share. They build
//! no tables of their own: with many groups, merging those would cost as much again. And since every accumulator meets
//! its values in the order of the collection, no answer depends on where the parts were cut or on who read them, down
//! to the rounding of a sum. A part that fails ahead of its turn is read again in turn, and so are those after it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use trefoil_common::parallel;
use trefoil_engine::{Direction, KeyRange, Request, Reservation, Transaction};

use super::group::{Demand, Encoder, Group};
use super::records::{Records, Sink};
use super::sorting::Sorting;
use super::{Pipeline, Rows, Stage, deferred, fields_needed, reshape, rows_needed};
use crate::collection::{self, Collection};
use crate::input::{Borrowed, Input};
use crate::scan::Examined;
use crate::{Context, Filter, Result, SortOrder, layout};

/// A larger document is copied once, so that its fields are shared and not copied each time that they are read.
const LARGEST_BORROWED_BYTES: usize = 32 << 10;
/// Records that wait for their turn may take this much for each part.
const MOST_WAITING_BYTES: usize = 4 << 20;
/// A sort that keeps more rows than this would hand on most of each part.
const MOST_ROWS_SORTED_AHEAD: u64 = 2000;
/// Each stage that runs inside the scan takes some frames of the stack.
const MOST_STAGES: usize = 12;

/// The records of a collection in one range of keys, and the filter that they must pass.
pub(crate) struct FullScan {
    pub(crate) tx: Transaction,
    pub(crate) collection: Arc<Collection>,
    pub(crate) range: KeyRange,
    pub(crate) filter: Filter,
    pub(crate) examined: Option<Arc<Examined>>,
    /// Whether the range stands for one of the index on `_id`, whose keys `explain` counts.
    pub(crate) counts_keys: bool,
}

/// A scan with the stages that take one row at a time.
struct Reader {
    scan: FullScan,
    stages: Vec<Stage>,
    has_expiry: bool,
    /// Whether no stage after a projection sees the order of its fields.
    reads_named_fields: bool,
}

/// What a thread has made of one part ahead of its turn.
struct Prepared {
    records: Records,
    documents: u64,
    _memory: Reservation,
}

type Visit<'a> = dyn FnMut(Input<'_>) -> Result<()> + 'a;

impl FullScan {
    /// Whether the stages lead one row at a time to a `$group` or a `$sort`.
    pub(crate) fn can_run(stages: &[Stage]) -> bool {
        #[cfg(test)]
        if crate::tests::switches::current().plain_scans {
            return false;
        }
        let last = stages.get(row_by_row(stages));
        matches!(last, Some(Stage::Group(_) | Stage::Sort(_)))
    }

    /// Takes over the stages up to that `$group` or `$sort`, and gives its rows.
    pub(crate) fn run(self, pipeline: &mut Pipeline) -> Rows {
        let last = row_by_row(&pipeline.stages);
        let reads_named_fields = matches!(pipeline.stages[last], Stage::Group(_))
            && (1..=last)
                .all(|first| fields_needed(&pipeline.stages[first..=last]).paths().is_some());
        let stages = pipeline.stages.drain(..last).collect();
        let (last, context) = (pipeline.stages.remove(0), pipeline.context.clone());
        let mut indexes = self.collection.indexes.iter();
        let has_expiry = indexes.any(|index| index.definition.lifetime_seconds.is_some());
        let reader = Reader { scan: self, stages, has_expiry, reads_named_fields };
        let needed = rows_needed(&pipeline.stages);
        let demand = Demand::of(&pipeline.stages);
        deferred(move || match last {
            Stage::Sort(order) => reader.sort(&order, needed, &context),
            Stage::Group(group) => reader.group(group, demand, &context),
            _ => crate::bail!(
                crate::code::INTERNAL_ERROR,
                "a full scan must end in a group or a sort"
            ),
        })
    }
}

/// How many of the leading stages need nothing but one row.
fn row_by_row(stages: &[Stage]) -> usize {
    let is_row_by_row = |stage: &&Stage| match stage {
        Stage::Match(filter) => filter.search().is_none(),
        Stage::Project(_) | Stage::ReplaceRoot(_) | Stage::Unwind(_) => true,
        _ => false,
    };
    stages.iter().take(MOST_STAGES).take_while(is_row_by_row).count()
}

impl Reader {
    fn group(&self, group: Group, demand: Demand, context: &Context) -> Result<Rows> {
        let mut grouping = group.start(context);
        let prepare = |part: &KeyRange, context: &Context| {
            let (mut records, mut memory) = (Records::default(), context.request.reservation());
            let mut encoder = Encoder::new(context);
            let documents = self.read(part, context, &mut |input| {
                let (key, payload) = encoder.encode(&group, input, context)?;
                records.push(key, payload);
                hold(&records, &mut memory)
            })?;
            Ok(Prepared { records, documents, _memory: memory })
        };
        let outcome = self.feed(&mut grouping, prepare, context);
        grouping.finish(outcome, demand)
    }

    fn sort(&self, order: &SortOrder, needed: u64, context: &Context) -> Result<Rows> {
        let mut sorting = Sorting::new(order, needed, context);
        let prepare = |part: &KeyRange, context: &Context| {
            let context = &Context { allow_disk_use: false, ..context.clone() };
            let mut sorting = Sorting::new(order, needed, context);
            let documents = self.read(part, context, &mut |input| sorting.add(input))?;
            let (mut records, mut memory) = (Records::default(), context.request.reservation());
            for entry in sorting.finish()?.encoded()? {
                let (key, payload) = entry?;
                records.push(&key, &payload);
                hold(&records, &mut memory)?;
            }
            Ok(Prepared { records, documents, _memory: memory })
        };
        if needed <= MOST_ROWS_SORTED_AHEAD {
            self.feed(&mut sorting, prepare, context)?;
        } else {
            self.read_into(&mut sorting, &self.scan.range, context)?;
        }
        sorting.finish()?.rows()
    }

    /// Gives `sink` every row in order, or the records that `prepare` has made of them on another thread.
    fn feed(
        &self,
        sink: &mut impl Sink,
        prepare: impl Fn(&KeyRange, &Context) -> Result<Prepared> + Sync,
        context: &Context,
    ) -> Result<()> {
        let prepare = |part: &KeyRange, request: &Request| {
            prepare(part, &Context { request: request.clone(), ..context.clone() }).ok()
        };
        let mut consume = |part: &KeyRange, prepared: Option<Prepared>| {
            let Some(prepared) = prepared else { return self.read_into(sink, part, context) };
            self.count(prepared.documents);
            prepared.records.iter().try_for_each(|(key, payload)| sink.add_record(key, payload))
        };
        let FullScan { tx, range, .. } = &self.scan;
        #[cfg(test)]
        if let Some(points) = crate::tests::switches::split_points(tx, range) {
            return parts(range, points)
                .try_for_each(|it| consume(&it, prepare(&it, &context.request)));
        }
        parallel::in_order(
            &context.request,
            parts(range, tx.split_points(range)?).map(Ok),
            |part, ahead| prepare(part, ahead.request),
            &mut consume,
        )
    }

    fn read_into(&self, sink: &mut impl Sink, part: &KeyRange, context: &Context) -> Result<()> {
        self.count(self.read(part, context, &mut |input| sink.add(input))?);
        Ok(())
    }

    fn count(&self, documents: u64) {
        if let Some(examined) = &self.scan.examined {
            examined.documents.fetch_add(documents, Relaxed);
            examined.keys.fetch_add(if self.scan.counts_keys { documents } else { 0 }, Relaxed);
        }
    }

    /// Visits the rows that the stages make of one part, and returns how many documents it has.
    fn read(&self, part: &KeyRange, context: &Context, visit: &mut Visit<'_>) -> Result<u64> {
        let FullScan { tx, collection, filter, .. } = &self.scan;
        let tx = tx.clone().with_request(context.request.clone());
        let mut take = |input: Input<'_>| {
            if self.has_expiry && !collection::is_live(&tx, collection, input.doc())?
                || !filter.passes(input, context)?
            {
                return Ok(());
            }
            self.pass_through(&self.stages, input, context, visit)
        };
        let (mut cursor, mut documents) = (tx.scan(part, Direction::Ascending)?, 0);
        while let Some((_, stored)) = cursor.next()? {
            context.step()?;
            documents += 1;
            if stored.len() <= LARGEST_BORROWED_BYTES {
                take(Input::Borrowed(&Borrowed::new(stored)))?;
            } else {
                take(Input::Doc(&layout::document(stored.to_vec())))?;
            }
        }
        Ok(documents)
    }

    /// Visits the rows that `stages` make of one.
    fn pass_through(
        &self,
        stages: &[Stage],
        input: Input<'_>,
        context: &Context,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let [stage, later @ ..] = stages else { return visit(input) };
        let mut next = |input: Input<'_>| match later {
            [] => visit(input),
            _ => self.pass_through(later, input, context, visit),
        };
        match stage {
            Stage::Match(filter) if !filter.passes(input, context)? => Ok(()),
            Stage::Project(projection) if self.reads_named_fields => {
                projection.visit_fields(input, context, &mut next)
            }
            Stage::Project(projection) => next(Input::Doc(&projection.apply_in(input, context)?)),
            Stage::ReplaceRoot(root) => {
                next(Input::Doc(&reshape::replace_root(root, input, context)?))
            }
            Stage::Unwind(unwind) => unwind.visit(input, context, &mut next),
            _ => next(input),
        }
    }
}

/// Reserves what `records` have grown to, or fails so that their part is read in its turn.
#[inline]
fn hold(records: &Records, memory: &mut Reservation) -> Result<()> {
    let more = records.memory().saturating_sub(memory.bytes());
    if more > 0 && (records.memory() > MOST_WAITING_BYTES || !memory.try_grow(more)) {
        return Err(trefoil_engine::Error::MemoryBusy.into());
    }
    Ok(())
}

/// `range`, cut at each of `points`.
fn parts(range: &KeyRange, points: Vec<Vec<u8>>) -> impl Iterator<Item = KeyRange> {
    let mut start = range.start().to_vec();
    let ends = points.into_iter().chain([range.end().to_vec()]);
    ends.map(move |end| KeyRange::new(std::mem::replace(&mut start, end.clone()), end))
}
