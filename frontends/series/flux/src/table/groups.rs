//! Sorts rows into tables by group key. Every function that can change a key ends here.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use foldhash::HashMap;
use trefoil_series::Held;

use super::{Cell, Column, GroupKey, Table};
use crate::Result;
use crate::runtime::{Context, Sink};

/// Tables with distinct keys, held against the query's memory limit.
pub(crate) struct Groups<'a> {
    context: &'a Context,
    tables: BTreeMap<GroupKey, Table>,
    memory: Held,
}

impl<'a> Groups<'a> {
    pub(crate) fn new(context: &'a Context) -> Self {
        Self { context, tables: BTreeMap::new(), memory: context.reservation() }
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

    fn add_uniform(&mut self, table: Table) -> Result<()> {
        self.context.tick()?;
        match self.tables.entry(table.key()) {
            Entry::Vacant(entry) => {
                let bytes = table.size_bytes() + size_of_val(entry.key().as_slice());
                entry.insert(table);
                Ok(self.memory.grow(bytes)?)
            }
            Entry::Occupied(entry) => {
                let group = entry.into_mut();
                let before = group.size_bytes();
                group.append(&table)?;
                Ok(self.memory.grow(group.size_bytes().saturating_sub(before))?)
            }
        }
    }

    pub(crate) fn tables(&self) -> &BTreeMap<GroupKey, Table> {
        &self.tables
    }

    /// Hands over the tables in order of key.
    pub(crate) fn drain(mut self, sink: &mut Sink) -> Result<()> {
        self.tables.into_values().try_for_each(|table| {
            self.memory.shrink(table.size_bytes());
            sink(table)
        })
    }
}
