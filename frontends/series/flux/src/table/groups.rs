//! Sorts rows into tables by group key. Every function that can change a key ends here.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use foldhash::HashMap;
use trefoil_common::sort::Sorter;
use trefoil_series::Held;

use super::{Cell, Column, GroupKey, Leading, PART_BYTES, SortedRows, Table, encode_key};
use crate::Result;
use crate::runtime::{Context, Sink};

#[cfg(test)]
thread_local! {
    pub(crate) static SPILLS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// Tables with distinct keys. When they outgrow the query's memory, only their headings stay in it.
pub(crate) struct Groups<'a> {
    context: &'a Context,
    tables: BTreeMap<GroupKey, Table>,
    /// The earlier rows of each table, under its key.
    spilled: Option<Sorter>,
    /// Set if the reader needs only these rows of each table.
    leading: Option<&'a Leading>,
    headings: Held,
    rows: Held,
}

impl<'a> Groups<'a> {
    pub(crate) fn new(context: &'a Context) -> Self {
        let (headings, rows) = (context.reservation(), context.reservation());
        Self { context, tables: BTreeMap::new(), spilled: None, leading: None, headings, rows }
    }

    /// The same, free to forget all but the `leading` rows of each table.
    pub(crate) fn keeping(self, leading: Option<&'a Leading>) -> Self {
        Self { leading, ..self }
    }

    /// Adds rows. Their key columns need not be constant.
    pub(crate) fn add(&mut self, table: Table) -> Result<()> {
        let varying: Vec<&Column> =
            table.key_columns().filter(|it| it.constant().is_none()).collect();
        if varying.is_empty() {
            return self.add_uniform(table);
        }
        let mut rows_by_key: HashMap<Vec<Cell>, Vec<usize>> = HashMap::default();
        for row in 0..table.len() {
            self.context.tick()?;
            rows_by_key
                .entry(varying.iter().map(|it| it.get(row)).collect())
                .or_default()
                .push(row);
        }
        rows_by_key.into_values().try_for_each(|rows| self.add_uniform(table.take(rows)))
    }

    fn add_uniform(&mut self, mut table: Table) -> Result<()> {
        self.context.tick()?;
        let trim =
            |table: &mut Table| self.leading.map_or(Ok(()), |it| it.trim(self.context, table));
        trim(&mut table)?;
        let bytes = match self.tables.entry(table.key()) {
            Entry::Vacant(entry) => {
                let heading_bytes = table.heading_bytes();
                self.headings.grow(heading_bytes + size_of_val(entry.key().as_slice()))?;
                entry.insert(table).size_bytes() - heading_bytes
            }
            Entry::Occupied(entry) => {
                let group = entry.into_mut();
                let (before, heading_before) = (group.size_bytes(), group.heading_bytes());
                group.append(&table)?;
                trim(group)?;
                let new_columns = group.heading_bytes().saturating_sub(heading_before);
                self.headings.grow(new_columns)?;
                if self.leading.is_some() {
                    self.rows.shrink((before + new_columns).saturating_sub(group.size_bytes()));
                }
                group.size_bytes().saturating_sub(before + new_columns)
            }
        };
        // Spilling visits every table, so it is not done for a few rows.
        if self.rows.bytes() + bytes < self.headings.bytes() / 8 {
            return Ok(self.rows.grow(bytes)?);
        }
        if self.rows.try_grow(bytes) { Ok(()) } else { self.spill() }
    }

    fn spill(&mut self) -> Result<()> {
        #[cfg(test)]
        SPILLS.set(SPILLS.get() + 1);
        let sorter = self.spilled.get_or_insert_with(|| self.context.sorter());
        let mut rows = Vec::new();
        for (key, table) in self.tables.iter_mut().filter(|(_, table)| !table.is_empty()) {
            let (key, mut heading) = (encode_key(key), table.heading());
            let encoder = heading.encoder(table)?;
            for row in 0..table.len() {
                self.context.tick()?;
                encoder.encode(row, &mut rows);
                if rows.len() >= PART_BYTES / 4 || row + 1 == table.len() {
                    sorter.push(&key, &rows)?;
                    rows.clear();
                }
            }
            *table = heading;
        }
        self.rows.shrink(usize::MAX);
        Ok(())
    }

    /// Hands over the tables in order of key.
    pub(crate) fn drain(mut self, sink: &mut Sink) -> Result<()> {
        if self.spilled.is_some() {
            self.spill()?;
        }
        let mut spilled = self.spilled.map(|it| SortedRows::new(self.context, it)).transpose()?;
        self.tables.into_iter().try_for_each(|(key, table)| {
            self.headings.shrink(table.heading_bytes());
            self.rows.shrink(table.size_bytes() - table.heading_bytes());
            match &mut spilled {
                Some(rows) => rows.drain(&encode_key(&key), &table, sink),
                None => sink(table),
            }
        })
    }
}
