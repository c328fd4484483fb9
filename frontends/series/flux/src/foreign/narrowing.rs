//! Join keys as an index lookup: one side is read first, and the other reads only what can match.
//!
//! The keys travel in the [`Context`]. A stream that [`Narrows`] is a straight line from one read,
//! through functions that treat each series or row by itself, and that read takes the keys before
//! any other part of the script can run.

use std::collections::BTreeSet;

use crate::runtime::{Context, Name, Record, Stream, Value};
use crate::{Cell, Result, Table};

/// What a stream can skip. Of two sides, the later kind is the one to narrow.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Narrows {
    Nothing,
    Rows,
    Series,
}

/// What one side of a join tells the other.
pub(crate) struct Narrowing {
    /// A row can match only if it has one of these cells in each of these columns.
    pub(crate) keys: Vec<(Name, BTreeSet<Cell>)>,
    /// Columns that the join renames if any row has them, even a row that matches nothing.
    pub(crate) rivals: BTreeSet<Name>,
}

impl Narrowing {
    pub(super) fn admits(&self, record: &Record) -> bool {
        self.keys.iter().all(|(column, cells)| {
            record.get(column).and_then(Value::to_cell).is_some_and(|cell| cells.contains(&cell))
        })
    }
}

/// Visits the parts of both sides of a join on the columns `on`. A side that is `outer` keeps all its rows.
pub(crate) fn read_sides(
    context: &Context,
    sides: [&Stream; 2],
    on: [&[Name]; 2],
    outer: [bool; 2],
    renames: bool,
    visit: &mut dyn FnMut(usize, Table) -> Result<()>,
) -> Result<()> {
    let narrows = |side: usize| if outer[side] { Narrows::Nothing } else { sides[side].narrows() };
    let (first, second) = if narrows(0) > narrows(1) { (1, 0) } else { (0, 1) };
    // A script for InfluxDB is run as InfluxDB runs it, down to the errors in rows that match nothing.
    if narrows(second) == Narrows::Nothing || !context.reads_other_models.get() {
        return (0..2)
            .try_for_each(|it| sides[it].for_each_part(context, &mut |part| visit(it, part)));
    }
    let pairs = on[first].iter().zip(on[second]);
    let mut keys: Vec<_> = (pairs.filter(|(_, other)| !matches!(&***other, "_start" | "_stop")))
        .map(|(own, other)| (own, other.clone(), BTreeSet::new()))
        .collect();
    let (mut rivals, mut memory) = (BTreeSet::new(), context.reservation());
    sides[first].for_each_part(context, &mut |part| {
        let mut bytes = 0;
        for (own, _, cells) in &mut keys {
            let Some(column) = part.find(own) else { continue };
            let before = cells.len();
            cells.extend(column.cells().filter(|cell| !cell.is_null()));
            let cell_bytes = 2 * size_of::<Cell>() + column.size_bytes() / part.len().max(1);
            bytes += (cells.len() - before) * cell_bytes;
        }
        // With too many keys to hold, the other side is read whole.
        if !memory.try_grow(bytes) {
            keys.clear();
            memory.shrink(usize::MAX);
        }
        let names = part.columns.iter().map(|column| column.name.clone());
        rivals.extend(names.filter(|name| renames && !on[first].contains(name)));
        visit(first, part)
    })?;
    let keys = keys.into_iter().map(|(_, other, cells)| (other, cells)).collect();
    context.narrowing.replace(Some(Narrowing { keys, rivals }));
    let outcome = sides[second].for_each_part(context, &mut |part| visit(second, part));
    context.narrowing.take();
    outcome
}
