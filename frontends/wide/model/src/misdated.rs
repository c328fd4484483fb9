//! Write times from a clock that has since been set back.
//!
//! The later write time wins, so a cell written while the clock was ahead would overrule every write until that
//! time really came. A write that leaves its time to the clock is therefore dated just after such a cell. Times that
//! a writer chose are left alone, unless they are among the very ones that the clock has taken back.

use std::ops::RangeInclusive;

use trefoil_engine::{Direction, KeyRange, Transaction};

use crate::record::{Element, Header};
use crate::schema::ColumnId;
use crate::tombstones::Tombstone;
use crate::{Change, Effect, Mutation, Result, Table, layout};

/// The latest misdated write time among what `mutation` would replace, or be hidden by.
pub fn latest_misdated(
    tx: &Transaction,
    table: &Table,
    mutation: &Mutation,
) -> Result<Option<i64>> {
    let Some(times) = tx.setback().map(|setback| setback.times()) else { return Ok(None) };
    let times = times.start().micros().max(tx.now().micros())..=times.end().micros();
    let mut search = Search { tx, table, times, latest: None };
    let partition = layout::partition(&table.0, &mutation.key);
    let header = || layout::header(table, &partition, &mutation.key);
    match &mutation.effect {
        Effect::Change(changes) => search.changed_parts(&header(), changes)?,
        Effect::Delete(_) if table.clustering().is_empty() => {
            search.whole_rows(&KeyRange::prefix(&header()))?;
        }
        Effect::Delete(slice) => {
            search.whole_rows(&layout::rows(table, &partition, slice).0)?;
            if slice.is_whole() {
                search.whole_rows(&KeyRange::prefix(&layout::statics(&partition)))?;
            }
        }
    }
    if !table.clustering().is_empty() {
        let range = KeyRange::prefix(&layout::tombstones(&partition));
        let mut tombstones = tx.scan(&range, Direction::Ascending)?;
        while let Some((_, stored)) = tombstones.next()? {
            search.note(Tombstone::decode(stored)?.timestamp);
        }
    }
    Ok(search.latest)
}

struct Search<'a> {
    tx: &'a Transaction,
    table: &'a Table,
    times: RangeInclusive<i64>,
    latest: Option<i64>,
}

impl Search<'_> {
    fn note(&mut self, timestamp: i64) {
        if self.times.contains(&timestamp) {
            self.latest = self.latest.max(Some(timestamp));
        }
    }

    fn header(&mut self, header: &Header) {
        let cells = header.cells.iter().map(|(_, cell)| cell);
        let cleared = header.groups.iter().flat_map(|group| &group.deletion);
        for cell in cells.chain(cleared).chain(&header.liveness).chain(&header.deletion) {
            self.note(cell.timestamp);
        }
    }

    fn elements(&mut self, header_key: &[u8], column: ColumnId) -> Result<()> {
        let range = KeyRange::prefix(&layout::elements(&self.table.0, column, header_key));
        let mut elements = self.tx.scan(&range, Direction::Ascending)?;
        while let Some((_, stored)) = elements.next()? {
            self.note(Element::decode(stored)?.cell.timestamp);
        }
        Ok(())
    }

    fn whole_rows(&mut self, range: &KeyRange) -> Result<()> {
        let mut rows = self.tx.scan(range, Direction::Ascending)?;
        while let Some((key, stored)) = rows.next()? {
            let header = Header::decode(stored)?;
            self.header(&header);
            header.groups.iter().try_for_each(|group| self.elements(key, group.column))?;
        }
        Ok(())
    }

    fn changed_parts(&mut self, header_key: &[u8], changes: &[Change]) -> Result<()> {
        let Some(stored) = self.tx.get(header_key)? else { return Ok(()) };
        self.header(&Header::decode(&stored)?);
        for change in changes {
            match change {
                Change::Clear(position) | Change::Replace(position) => {
                    self.elements(header_key, self.table.columns[*position].id)?;
                }
                Change::Element(position, path, _) => {
                    let column = &self.table.columns[*position];
                    let elements = layout::elements(&self.table.0, column.id, header_key);
                    if let Some(stored) =
                        self.tx.get(&layout::element(&elements, column, path).0)?
                    {
                        self.note(Element::decode(&stored)?.cell.timestamp);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
