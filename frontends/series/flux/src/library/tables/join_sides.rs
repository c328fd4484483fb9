//! The rows of both sides of a join, sorted so that partners meet.

use std::collections::BTreeMap;

use trefoil_series::Held;

use crate::Result;
use crate::foreign::read_sides;
use crate::runtime::{Context, Name, Stream};
use crate::table::{Cell, GroupKey, SortedRows, Table, encode_key, take_number};

pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;

/// Which rows can be partners.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// Those of any two tables, whose clashing columns are then renamed.
    AllTables,
    SameGroupKey,
}

/// An encoded row, and the number of its table.
pub(super) type Row = (usize, Vec<u8>);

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
            let part = headings[number].conform(&part)?;
            let columns: Vec<_> = on[side].iter().map(|name| part.find(name)).collect();
            for row in 0..part.len() {
                context.tick()?;
                let cells = columns.iter().map(|it| it.map_or(Cell::Null, |it| it.get(row)));
                let can_match = !cells.clone().any(|cell| cell.is_null());
                key.clone_from(&prefix);
                key.push(can_match.into());
                if can_match {
                    cells.for_each(|cell| cell.encode(&mut key));
                    // The right rows come first, so that each left row finds all its partners.
                    key.push((side == LEFT).into());
                } else if outer[side] {
                    key.extend([side as u8, (side == LEFT).into()]);
                } else {
                    continue;
                }
                value.clear();
                value.extend(number.to_be_bytes());
                headings[number].encode_row(&part, row, &mut value);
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
        mut visit: impl FnMut(&[Table], [Option<&Row>; 2]) -> Result<()>,
    ) -> Result<()> {
        while let Some(key) = self.rows.key()?.filter(|key| key.starts_with(prefix)) {
            let cells = key.split_last().map_or(key, |(_, cells)| cells);
            let [right_key, left_key] = [0, 1].map(|is_left| [cells, &[is_left]].concat());
            let (mut rights, mut memory) = (Vec::new(), self.memory.part());
            let can_match = cells.get(prefix.len()) == Some(&1);
            while let Some(right) = self.next_under(&right_key)? {
                if can_match {
                    memory.grow(2 * size_of::<Row>() + right.1.len())?;
                    rights.push(right);
                } else {
                    visit(&self.headings, [None, Some(&right)])?;
                }
            }
            let mut has_left = false;
            while let Some(left) = self.next_under(&left_key)? {
                has_left = true;
                if rights.is_empty() {
                    visit(&self.headings, [Some(&left), None])?;
                }
                rights.iter().try_for_each(|it| visit(&self.headings, [Some(&left), Some(it)]))?;
            }
            if !has_left {
                rights.iter().try_for_each(|right| visit(&self.headings, [None, Some(right)]))?;
            }
        }
        Ok(())
    }

    fn next_under(&mut self, key: &[u8]) -> Result<Option<Row>> {
        let Some(value) = self.rows.next_under(key)? else { return Ok(None) };
        let mut row = value.as_slice();
        Ok(Some((take_number(&mut row)?, row.to_vec())))
    }
}
