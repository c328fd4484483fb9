//! The rows of both sides of a join, sorted so that partners meet.

use std::collections::BTreeMap;

use trefoil_series::Held;

use crate::Result;
use crate::foreign::read_sides;
use crate::runtime::{Context, Name, Stream};
use crate::table::{Cell, GroupKey, SortedRows, Table, encode_key, take_number};

pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;

/// What follows the key of its table in a row's key.
const HAS_NULL: u8 = 0;
const CAN_MATCH: u8 = 1;

/// Which rows can be partners.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// Those of any two tables, whose clashing columns are then renamed.
    AllTables,
    SameGroupKey,
}

/// An encoded row, and the number of its table.
pub(super) type Row<'a> = (usize, &'a [u8]);

pub(super) struct Sides<'a> {
    /// The number of each table of each side.
    pub(super) numbers: [BTreeMap<GroupKey, usize>; 2],
    pub(super) headings: Vec<Table>,
    /// Under the key of their table if that counts, their cells to join on, and their side.
    rows: SortedRows<'a>,
    memory: Held,
}

impl<'a> Sides<'a> {
    /// A side that is `outer` keeps the rows that match nothing.
    pub(super) fn read(
        context: &'a Context,
        streams: [&Stream; 2],
        on: [&[Name]; 2],
        outer: [bool; 2],
        reach: Reach,
    ) -> Result<Self> {
        let (mut numbers, mut headings) = ([BTreeMap::new(), BTreeMap::new()], Vec::new());
        let (mut sorter, mut memory) = (context.sorter(), context.reservation());
        let (mut key, mut value) = (Vec::new(), Vec::new());
        read_sides(context, streams, on, outer, reach == Reach::AllTables, &mut |side, part| {
            let group = part.key();
            let prefix = if reach == Reach::AllTables { Vec::new() } else { encode_key(&group) };
            let key_bytes = size_of_val(group.as_slice());
            let number = *numbers[side].entry(group).or_insert(headings.len());
            if number == headings.len() {
                headings.push(part.heading_with_usual_cells());
                memory.grow(headings[number].size_bytes() + key_bytes)?;
            }
            let encoder = headings[number].encoder(&part)?;
            let columns: Vec<_> = on[side].iter().map(|name| part.find(name)).collect();
            for row in 0..part.len() {
                context.tick()?;
                key.clone_from(&prefix);
                key.push(CAN_MATCH);
                let cells = columns.iter().map(|it| it.map_or(Cell::Null, |it| it.get(row)));
                if cells.inspect(|cell| cell.encode(&mut key)).all(|cell| !cell.is_null()) {
                    // The right rows come first, so that each left row finds all its partners.
                    key.push((side == LEFT).into());
                } else if outer[side] {
                    key.truncate(prefix.len());
                    key.extend([HAS_NULL, side as u8, (side == LEFT).into()]);
                } else {
                    continue;
                }
                value.clear();
                value.extend(number.to_be_bytes());
                encoder.encode(row, &mut value);
                sorter.push(&key, &value)?;
            }
            Ok(())
        })?;
        Ok(Self { numbers, headings, rows: SortedRows::new(context, sorter)?, memory })
    }

    /// Visits each pair under `prefix`, and each row without a partner, in the order of the cells joined on.
    pub(super) fn for_each_pair(
        &mut self,
        prefix: &[u8],
        mut visit: impl FnMut(&[Table], [Option<Row>; 2]) -> Result<()>,
    ) -> Result<()> {
        let (headings, rows, mut memory) = (&self.headings, &mut self.rows, self.memory.part());
        // The right rows of one key, end to end, and where each is.
        let (mut key, mut held, mut rights) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(next) = rows.key()?.filter(|key| key.starts_with(prefix)) {
            let can_match = next.get(prefix.len()) == Some(&CAN_MATCH);
            next.clone_into(&mut key);
            let is_left = key.len() - 1;
            held.clear();
            rights.clear();
            key[is_left] = false.into();
            while let Some(right) = next_row(rows, &key)? {
                if can_match {
                    rights.push((right.0, held.len()..held.len() + right.1.len()));
                    held.extend_from_slice(right.1);
                    memory.cover(held.capacity() + 2 * size_of_val(rights.as_slice()))?;
                } else {
                    visit(headings, [None, Some(right)])?;
                }
            }
            let partners = || rights.iter().map(|(number, at)| (*number, &held[at.clone()]));
            let mut has_left = false;
            key[is_left] = true.into();
            while let Some(left) = next_row(rows, &key)? {
                has_left = true;
                if rights.is_empty() {
                    visit(headings, [Some(left), None])?;
                }
                partners().try_for_each(|right| visit(headings, [Some(left), Some(right)]))?;
            }
            if !has_left {
                partners().try_for_each(|right| visit(headings, [None, Some(right)]))?;
            }
        }
        Ok(())
    }
}

fn next_row<'a>(rows: &'a mut SortedRows, key: &[u8]) -> Result<Option<Row<'a>>> {
    let Some(mut row) = rows.next_under(key)? else { return Ok(None) };
    Ok(Some((take_number(&mut row)?, row)))
}
