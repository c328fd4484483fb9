//! A `$group` at work: hash aggregation, which goes on by sorting when memory runs out.
//!
//! Groups live in a hash table until the memory pool lets it grow no more. From then on records go to an external sort
//! by group key, except those of known groups that cannot grow. Afterwards each run of equal keys continues the group
//! that the table holds for it, or starts one. So accumulators never need to be merged or written out, and still see
//! their rows in order.

use std::iter::Peekable;

use trefoil_common::sort::Entries;
use trefoil_engine::Reservation;

use super::table::Table;
use super::{Demand, Encoder, Group, Totals};
use crate::context::without_disk;
use crate::input::Input;
use crate::pipeline::Rows;
use crate::pipeline::records::{Records, Sink};
use crate::spill::{Sorter, holding, set_aside};
use crate::{Context, Result};

/// Records are added in batches: first all their groups are found, then all are updated. In a large table each of those
/// steps misses the processor's cache, and in a tight loop the misses overlap.
const BATCH_RECORDS: usize = 128;
const BATCH_BYTES: usize = 16 << 10;

/// A `$group` that is taking its rows.
pub(in crate::pipeline) struct Grouping {
    encoder: Encoder,
    groups: Groups,
}

struct Groups {
    group: Group,
    context: Context,
    table: Table,
    memory: Reservation,
    is_full: bool,
    overflow: Sorter,
    batch: Records,
    /// The group of each record of the batch, unless the record has overflowed.
    numbers: Vec<Option<usize>>,
}

impl Grouping {
    pub(super) fn new(group: Group, context: &Context) -> Self {
        let encoder = Encoder::new(context);
        let groups = Groups {
            table: Table::new(group.outputs.0.len()),
            group,
            context: context.clone(),
            memory: context.request.reservation(),
            is_full: false,
            overflow: Sorter::new(usize::MAX, context),
            batch: Records::default(),
            numbers: Vec::new(),
        };
        Self { encoder, groups }
    }

    /// The groups. `input` is how the rows ended: a failure of an earlier row, still in the batch, comes first.
    pub(in crate::pipeline) fn finish(mut self, input: Result<()>, demand: Demand) -> Result<Rows> {
        self.groups.add_batch()?;
        input?;
        let Groups { group, context, mut table, memory, overflow, .. } = self.groups;
        let (mut spilled, mut unread) = (overflow.finish()?.encoded()?.peekable(), 0..table.len());
        let outer = context.clone();
        let rows = Box::new(std::iter::from_fn(move || {
            let totals = match next_spilled(&group, &mut spilled, &mut table, &context) {
                Ok(None) => Ok(unread.find_map(|number| table.take(number))?),
                other => other.transpose()?,
            };
            Some(totals.and_then(|totals| group.outputs.finish(totals)))
        }));
        match demand {
            Demand::Discarding => Ok(holding(rows, memory)),
            // The later stage needs memory too.
            Demand::AtOnce if memory.bytes() < memory.spare_bytes() => Ok(holding(rows, memory)),
            _ => set_aside(rows, memory, &outer),
        }
    }
}

impl Sink for Grouping {
    #[inline]
    fn add(&mut self, input: Input<'_>) -> Result<()> {
        let (key, payload) =
            self.encoder.encode(&self.groups.group, input, &self.groups.context)?;
        self.groups.push(key, payload)
    }

    #[inline]
    fn add_record(&mut self, key: &[u8], payload: &[u8]) -> Result<()> {
        self.groups.push(key, payload)
    }
}

impl Groups {
    #[inline]
    fn push(&mut self, key: &[u8], payload: &[u8]) -> Result<()> {
        self.batch.push(key, payload);
        if self.batch.count() < BATCH_RECORDS && self.batch.size_bytes() < BATCH_BYTES {
            return Ok(());
        }
        self.add_batch()
    }

    fn add_batch(&mut self) -> Result<()> {
        let mut batch = std::mem::take(&mut self.batch);
        let bytes = self.add_records(&batch)?;
        batch.clear();
        self.batch = batch;
        if !self.context.allow_disk_use {
            self.memory.grow(bytes).map_err(without_disk)?;
        } else if !self.memory.try_grow(bytes) {
            self.memory.record(bytes);
            self.is_full |= bytes > 0;
        }
        self.context.step()
    }

    /// Returns about how many bytes the table grew by.
    fn add_records(&mut self, records: &Records) -> Result<usize> {
        let Self { group, context, table, numbers, .. } = self;
        numbers.clear();
        if self.is_full && !group.outputs.have_fixed_size() {
            numbers.resize(records.count(), None);
        } else {
            numbers.extend(records.iter().map(|(key, _)| table.find(key)));
        }
        for &number in numbers.iter().flatten() {
            table.group(number).0.iter().for_each(|state| state.touch());
        }
        let mut grown = 0;
        for ((key, payload), &number) in records.iter().zip(&*numbers) {
            if number.is_none() && self.is_full {
                self.overflow.push_encoded(key, payload)?;
                continue;
            }
            // An earlier record of this batch may have begun the group.
            let number = match number.or_else(|| table.find(key)) {
                Some(number) => number,
                None => {
                    let (number, bytes) = table.insert(key, group.begin(payload, context)?);
                    grown += bytes;
                    number
                }
            };
            let (states, held) = table.group(number);
            let bytes = group.add(states, payload, context)?;
            if bytes > 0 {
                *held += bytes;
                grown += bytes;
            }
        }
        Ok(grown)
    }
}

fn next_spilled(
    group: &Group,
    spilled: &mut Peekable<Entries>,
    table: &mut Table,
    context: &Context,
) -> Result<Option<Totals>> {
    let Some((key, first)) = spilled.next().transpose()? else { return Ok(None) };
    let mut totals = match table.find(&key).and_then(|number| table.take(number)) {
        Some(begun) => begun,
        None => group.begin(&first, context)?,
    };
    // What the table held of the group is reserved already. It still counts towards one group's limit.
    let mut memory = context.request.reservation();
    let limit_bytes = memory.spare_bytes();
    let has_key = |entry: &trefoil_engine::Result<(Vec<u8>, _)>| match entry {
        Ok(entry) => entry.0 == key,
        Err(_) => true,
    };
    let mut payload = Some(first);
    while let Some(record) = payload {
        context.step()?;
        let bytes = group.add(&mut totals.states, &record, context)?;
        totals.bytes += bytes;
        if totals.bytes > limit_bytes {
            return Err(trefoil_engine::Error::MemoryLimit { limit_bytes }.into());
        }
        memory.grow(bytes)?;
        payload = spilled.next_if(has_key).transpose()?.map(|entry| entry.1);
    }
    Ok(Some(totals))
}
