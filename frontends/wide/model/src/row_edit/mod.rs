//! Changing one stored row, with its elements, index entries and deadlines.
//!
//! Every change to a row rewrites its header, so two transactions that write one row conflict, and the header can
//! count the row's elements and number its list items. Elements are read and written one at a time: the cost of
//! adding or removing one does not depend on how many there are.

mod purge;

pub(crate) use purge::Allowance;
use trefoil_engine::{Key, KeyRange, Transaction, expiry};

use crate::changes::{self, Happening};
use crate::indexing::{element_entries, header_entries};
use crate::layout::{self, Entry};
use crate::record::{Element, Group, Header, through};
use crate::schema::Column;
use crate::value::{self, as_i64};
use crate::{Cell, Change, Effect, Mutation, Result, Value, at_second, now_seconds, second_of};

/// A second that has passed whatever the clock says.
const LONG_AGO: i64 = 0;

/// One row's header, held while it and its elements are changed.
pub(crate) struct RowEdit<'a> {
    tx: &'a Transaction,
    table: &'a Entry,
    values: Vec<Value>,
    key: Key,
    pub header: Header,
    /// For each index, the header's entries as it was found.
    old_entries: Vec<Vec<Key>>,
    old_deadline: Option<i64>,
    /// The expired cells that this edit reclaims, for the change feed, each with its write time.
    expired: Vec<(Change, i64)>,
    /// The timestamp of a wider delete whose victims should be purged.
    pub shadow: Option<i64>,
    pub now: i64,
    /// The second by which cells are aged. After a leap of the clock it is before `now`.
    confirmed: i64,
}

impl<'a> RowEdit<'a> {
    pub(crate) fn open(tx: &'a Transaction, table: &'a Entry, values: Vec<Value>) -> Result<Self> {
        let key = layout::header(&table.definition, &layout::partition(table, &values), &values);
        let header = match tx.get(&key)? {
            Some(stored) => Header::decode_shared(&stored)?,
            None => Header {
                key: (!layout::gives_values(table, &values)).then(|| values.clone()),
                ..Header::default()
            },
        };
        Ok(RowEdit::of(tx, table, key, values, header))
    }

    pub(crate) fn of(
        tx: &'a Transaction,
        table: &'a Entry,
        key: Key,
        values: Vec<Value>,
        header: Header,
    ) -> Self {
        let old_entries = table
            .indexes
            .iter()
            .map(|index| header_entries(&table.definition, index, &values, &header))
            .collect();
        let old_deadline = deadline(&header, table.definition.grace_seconds.into());
        let confirmed = second_of(tx.confirmed_time());
        let expired = expired_cells(table, &header, confirmed);
        RowEdit {
            expired,
            tx,
            table,
            values,
            key,
            header,
            old_entries,
            old_deadline,
            shadow: None,
            now: now_seconds(tx),
            confirmed,
        }
    }

    fn grace(&self) -> i64 {
        self.table.definition.grace_seconds.into()
    }

    fn deleted_through(&self) -> Option<i64> {
        self.shadow.max(through(&self.header.deletion))
    }

    pub(crate) fn set(
        &mut self,
        column: &Column,
        cell: Cell,
        replaces: impl Fn(&Cell, &Cell) -> bool,
    ) {
        let cells = &mut self.header.cells;
        match cells.binary_search_by_key(&column.id, |(id, _)| *id) {
            Ok(index) if replaces(&cell, &cells[index].1) => cells[index].1 = cell,
            Ok(_) => {}
            Err(index) => cells.insert(index, (column.id, cell)),
        }
    }

    /// A counter is settled by the order of commits, not by timestamp. One that was deleted starts again from zero.
    pub(crate) fn increment(&mut self, column: &Column, step: i64, timestamp: i64) -> Result<()> {
        let schema = &self.table.definition;
        let partition = layout::partition(self.table, &self.values);
        let row = &self.values[schema.partition_key().len()..];
        let shadow = crate::read::deleted_through(self.tx, self.table, &partition, row)?;
        self.tx.guard_range(&KeyRange::prefix(&layout::tombstones(&partition)));
        let deleted = self.deleted_through().max(shadow);
        let current = self.header.cell(column.id).filter(|cell| cell.is_live(self.now, deleted));
        let total =
            current.and_then(|cell| cell.value.as_deref()).map_or(0, as_i64).wrapping_add(step);
        let timestamp =
            timestamp.max(deleted.map_or(i64::MIN, |deleted| deleted.saturating_add(1)));
        self.set(column, Cell::lasting(value::bigint(total), timestamp), |_, _| true);
        Ok(())
    }

    pub(crate) fn group(&mut self, column: &Column) -> &mut Group {
        let groups = &mut self.header.groups;
        let index =
            groups.iter().position(|group| group.column == column.id).unwrap_or(groups.len());
        if index == groups.len() {
            groups.push(Group { column: column.id, ..Group::default() });
        }
        &mut groups[index]
    }

    /// The timestamp through which the elements of `column` are deleted.
    fn elements_deleted_through(&mut self, column: &Column) -> Option<i64> {
        self.deleted_through().max(through(&self.group(column).deletion))
    }

    fn aged(&mut self, column: &Column, mut element: Element) -> Option<Element> {
        let deleted = self.elements_deleted_through(column);
        element.cell.age(self.confirmed, self.grace(), deleted).then_some(element)
    }

    /// Ages a stored element, and returns the second when it should be looked at again.
    pub(crate) fn age_element(
        &mut self,
        column: &Column,
        key: &[u8],
        tail: &[u8],
        old: Element,
    ) -> Result<Option<i64>> {
        let (path, new) =
            (layout::path(column, tail, old.path.clone())?, self.aged(column, old.clone()));
        self.replace_element(column, key, &path, Some(&old), new.as_ref())?;
        Ok(new.and_then(|new| new.cell.deadline(self.grace())))
    }

    pub(crate) fn merge_element(&mut self, column: &Column, path: Value, cell: Cell) -> Result<()> {
        let (key, gives_path) =
            layout::element(&layout::elements(self.table, column.id, &self.key), column, &path);
        let stored = if self.group(column).count == 0 { None } else { self.tx.get(&key)? };
        let old = stored.map(|stored| Element::decode(&stored)).transpose()?;
        if old.as_ref().is_some_and(|old| !cell.beats(&old.cell)) {
            return Ok(());
        }
        let new = self.aged(column, Element { path: (!gives_path).then(|| path.clone()), cell });
        self.replace_element(column, &key, &path, old.as_ref(), new.as_ref())
    }

    fn replace_element(
        &mut self,
        column: &Column,
        key: &[u8],
        path: &Value,
        old: Option<&Element>,
        new: Option<&Element>,
    ) -> Result<()> {
        if old == new {
            return Ok(());
        }
        let deleted = self.elements_deleted_through(column);
        if let Some(old) = old.filter(|old| old.cell.has_just_expired(self.confirmed, deleted)) {
            let position = self.table.definition.position_of(column.id);
            let removal = position.map(|position| Change::Element(position, path.clone(), None));
            self.expired.extend(removal.map(|removal| (removal, old.cell.timestamp)));
        }
        let group = self.group(column);
        group.count = (group.count + u64::from(new.is_some())).saturating_sub(old.is_some().into());
        for index in &self.table.indexes {
            let entries = |element: Option<&Element>| {
                element_entries(index, column, path, element.and_then(|it| it.cell.value.as_ref()))
            };
            index.update(self.tx, key, entries(old), entries(new))?;
        }
        let deadline = |element: Option<&Element>| element?.cell.deadline(self.grace());
        self.store(key, new.map(Element::encode), deadline(old), deadline(new))
    }

    fn store(
        &self,
        key: &[u8],
        record: Option<Vec<u8>>,
        old_deadline: Option<i64>,
        deadline: Option<i64>,
    ) -> Result<()> {
        if old_deadline != deadline {
            old_deadline
                .map_or(Ok(()), |second| expiry::cancel(self.tx, at_second(second), key))?;
            deadline.map_or(Ok(()), |second| expiry::schedule(self.tx, at_second(second), key))?;
        }
        Ok(record.map_or_else(|| self.tx.delete(key), |record| self.tx.put(key, record))?)
    }

    fn report_expired(&mut self) -> Result<()> {
        let unshadowed = self.expired.drain(..).filter(|(_, written)| Some(*written) > self.shadow);
        let removals: Vec<Change> = unshadowed.map(|(removal, _)| removal).collect();
        if removals.is_empty() {
            return Ok(());
        }
        changes::record(self.tx, &self.table.definition, || {
            let (key, effect) = (self.values.clone(), Effect::Change(removals));
            Happening::Expired(Mutation { key, timestamp: 0, ttl: 0, effect })
        })
    }

    /// Drops what is dead, stores the header, and returns the second when it should be looked at again.
    pub(crate) fn finish(mut self) -> Result<Option<i64>> {
        self.report_expired()?;
        let (now, grace, deleted, schema) =
            (self.confirmed, self.grace(), self.deleted_through(), &self.table.definition);
        let header = &mut self.header;
        header.liveness.take_if(|cell| !cell.age(now, grace, deleted));
        header.deletion.take_if(|cell| !cell.age(now, grace, self.shadow));
        header.cells.retain_mut(|(id, cell)| {
            schema.position_of(*id).is_some() && cell.age(now, grace, deleted)
        });
        header.groups.retain_mut(|group| {
            group.purged_to.take_if(|_| group.count == 0);
            if group.purged_to.is_none() {
                group.deletion.take_if(|cell| !cell.age(now, grace, deleted));
            }
            schema.position_of(group.column).is_some()
                && (group.count > 0 || group.deletion.is_some())
        });
        for (index, old) in self.table.indexes.iter().zip(std::mem::take(&mut self.old_entries)) {
            index.update(
                self.tx,
                &self.key,
                old,
                header_entries(schema, index, &self.values, &self.header),
            )?;
        }
        let deadline = deadline(&self.header, grace);
        self.store(
            &self.key,
            (!self.header.is_empty()).then(|| self.header.encode()),
            self.old_deadline,
            deadline,
        )?;
        Ok(deadline)
    }
}

fn expired_cells(table: &Entry, header: &Header, now: i64) -> Vec<(Change, i64)> {
    let has_expired = |cell: &Cell| cell.has_just_expired(now, through(&header.deletion));
    let marker = header.liveness.iter().filter(|cell| has_expired(cell));
    let cells =
        header.cells.iter().filter(|(_, cell)| has_expired(cell)).filter_map(|(id, cell)| {
            Some((Change::Set(table.definition.position_of(*id)?, None), cell.timestamp))
        });
    marker.map(|cell| (Change::MarkLive, cell.timestamp)).chain(cells).collect()
}

/// When a header next has something to reclaim. In a row that lives on, tombstones are not worth a visit of their
/// own: the next write drops them.
pub(crate) fn deadline(header: &Header, grace: i64) -> Option<i64> {
    if header.groups.iter().any(|group| group.purged_to.is_some()) {
        return Some(LONG_AGO);
    }
    let cells =
        header.cells.iter().map(|(_, cell)| cell).chain(&header.liveness).chain(&header.deletion);
    let cells = cells.chain(header.groups.iter().flat_map(|group| &group.deletion));
    let lives_on = header.groups.iter().any(|group| group.count > 0)
        || cells.clone().any(|cell| cell.ends_at.is_none());
    cells
        .filter(|cell| !lives_on || cell.value.is_some())
        .filter_map(|cell| cell.deadline(grace))
        .min()
}
