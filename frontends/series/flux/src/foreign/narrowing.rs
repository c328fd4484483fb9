//! Join keys as an index lookup: one side is read first, and the other reads only what can match.
//!
//! The keys travel in the [`Context`]. A stream that [`Narrows`] is a straight line from one read,
//! through functions that treat each series or row by itself, and that read takes the keys before
//! any other part of the script can run.

use std::collections::BTreeSet;

use crate::runtime::{Context, Name, Record, Stream, Value};
use crate::table::Groups;
use crate::{Cell, Result};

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

/// Reads both sides of a join on the columns `on`. A side that is `outer` keeps all its rows.
pub(crate) fn collect_sides<'a>(
    context: &'a Context,
    sides: [&Stream; 2],
    on: [&[Name]; 2],
    outer: [bool; 2],
    renames: bool,
) -> Result<[Groups<'a>; 2]> {
    let narrows = |side: usize| if outer[side] { Narrows::Nothing } else { sides[side].narrows() };
    let (first, second) = if narrows(0) > narrows(1) { (1, 0) } else { (0, 1) };
    // A script for InfluxDB is run as InfluxDB runs it, down to the errors in rows that match nothing.
    if narrows(second) == Narrows::Nothing || !context.reads_other_models.get() {
        return Ok([sides[0].collect(context)?, sides[1].collect(context)?]);
    }
    let (known, mut memory) = (sides[first].collect(context)?, context.reservation());
    let mut keys = Vec::new();
    let pairs = on[first].iter().zip(on[second]);
    for (own, other) in pairs.filter(|(_, other)| !matches!(&***other, "_start" | "_stop")) {
        let mut cells = BTreeSet::new();
        for column in known.tables().values().filter_map(|table| table.find(own)) {
            context.tick()?;
            cells.extend(column.cells().filter(|cell| !cell.is_null()));
        }
        memory.grow(2 * cells.len() * size_of::<Cell>())?;
        keys.push((other.clone(), cells));
    }
    let columns = known.tables().values().flat_map(|table| &table.columns);
    let names = columns.map(|column| column.name.clone());
    let rivals = names.filter(|name| renames && !on[first].contains(name)).collect();
    context.narrowing.replace(Some(Narrowing { keys, rivals }));
    let narrowed = sides[second].collect(context);
    context.narrowing.take();
    Ok(if first == 0 { [known, narrowed?] } else { [narrowed?, known] })
}
