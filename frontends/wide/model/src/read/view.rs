//! From a stored header to what a reader sees of it.

use trefoil_engine::{Direction, Key, KeyRange, Transaction};

use super::Fetch;
use crate::layout::{self, Entry, Place};
use crate::record::{Element, Header, through};
use crate::schema::Column;
use crate::value::order;
use crate::{Cell, Datum, Result, Row, Table, Value, now_seconds};

/// A header as it was read.
pub(super) struct Found {
    pub values: Vec<Value>,
    pub header: Header,
    /// The stored key, where it is needed: to reach elements, or to put long keys in order.
    pub key: Vec<u8>,
}

impl Found {
    pub(super) fn decode(table: &Entry, key: &[u8], stored: &[u8]) -> Result<Found> {
        let header = Header::decode(stored)?;
        let from_key =
            if header.key.is_some() { None } else { Place::of(&table.definition, key)?.values };
        Ok(Found::new(key, header.values(from_key)?, header))
    }

    pub(super) fn get(tx: &Transaction, key: &[u8], values: Vec<Value>) -> Result<Option<Found>> {
        let Some(header) = tx.get(key)?.map(|stored| Header::decode_shared(&stored)).transpose()?
        else {
            return Ok(None);
        };
        Ok(Some(Found::new(key, header.values(Some(values))?, header)))
    }

    fn new(key: &[u8], values: Vec<Value>, header: Header) -> Found {
        let needs_key = header.key.is_some() || !header.groups.is_empty();
        Found { values, header, key: if needs_key { key.to_vec() } else { Vec::new() } }
    }
}

/// Decides what is live, and fetches the elements that were asked for.
pub(super) struct Viewer {
    pub tx: Transaction,
    pub table: Table,
    pub fetch: Vec<(usize, Fetch)>,
    now: i64,
}

impl Viewer {
    pub(super) fn new(tx: &Transaction, table: &Table, fetch: Vec<(usize, Fetch)>) -> Viewer {
        Viewer { tx: tx.clone(), table: table.clone(), fetch, now: now_seconds(tx) }
    }

    /// The row under a header, laid over `data`, unless nothing in it is live.
    pub(super) fn row(
        &self,
        found: Found,
        shadow: Option<i64>,
        mut data: Vec<Datum>,
    ) -> Result<Option<Row>> {
        let is_inserted = self.is_inserted(&found.header, shadow);
        let is_live = self.fill(found.header, &found.key, shadow, &mut data)?;
        Ok(is_live.then_some(Row { key: found.values, data, is_inserted }))
    }

    fn is_inserted(&self, header: &Header, shadow: Option<i64>) -> bool {
        header
            .liveness
            .as_ref()
            .is_some_and(|cell| cell.is_live(self.now, shadow.max(through(&header.deletion))))
    }

    pub(super) fn blank(&self) -> Vec<Datum> {
        let count = self.table.columns.len() - self.table.primary_key().len();
        std::iter::repeat_with(Datum::default).take(count).collect()
    }

    /// Fills `data` with the live cells of a header, and returns whether anything in it is live.
    pub(super) fn fill(
        &self,
        header: Header,
        key: &[u8],
        shadow: Option<i64>,
        data: &mut [Datum],
    ) -> Result<bool> {
        let (table, deleted) = (&self.table, shadow.max(through(&header.deletion)));
        let key_len = table.primary_key().len();
        let mut is_live = self.is_inserted(&header, shadow);
        for (id, cell) in header.cells {
            if let Some(position) =
                table.position_of(id).filter(|_| cell.is_live(self.now, deleted))
            {
                data[position - key_len] = Datum::Single(cell);
                is_live = true;
            }
        }
        for group in header.groups.iter().filter(|group| group.count > 0) {
            let Some(position) = table.position_of(group.column) else { continue };
            let wanted: Vec<&Fetch> = self
                .fetch
                .iter()
                .filter(|(at, _)| *at == position)
                .map(|(_, fetch)| fetch)
                .collect();
            if is_live && wanted.is_empty() {
                continue;
            }
            let (prefix, deleted) = (
                layout::elements(&table.0, group.column, key),
                deleted.max(through(&group.deletion)),
            );
            let elements = self.elements(&table.columns[position], &prefix, &wanted, deleted)?;
            is_live = is_live || !elements.is_empty() || self.has_live_element(&prefix, deleted)?;
            if !elements.is_empty() {
                data[position - key_len] = Datum::Spread(elements.into());
            }
        }
        Ok(is_live)
    }

    fn elements(
        &self,
        column: &Column,
        prefix: &Key,
        wanted: &[&Fetch],
        deleted: Option<i64>,
    ) -> Result<Vec<(Value, Cell)>> {
        let whole = wanted.iter().find(|fetch| fetch.from.is_none() && fetch.to.is_none());
        let wanted = whole.map_or(wanted, std::slice::from_ref);
        let (mut elements, mut needs_sorting) = (Vec::new(), wanted.len() > 1);
        for fetch in wanted {
            let mut entries = self
                .tx
                .scan(&layout::element_range(prefix, column, fetch), Direction::Ascending)?;
            while let Some((key, stored)) = entries.next()? {
                let Element { path, cell } = Element::decode(stored)?;
                if cell.is_live(self.now, deleted) {
                    needs_sorting |= path.is_some();
                    elements.push((layout::path(column, &key[prefix.len()..], path)?, cell));
                }
            }
        }
        if needs_sorting {
            elements
                .sort_by(|(left, _), (right, _)| order::compare(column.path_type(), left, right));
            elements.dedup_by(|(left, _), (right, _)| left == right);
        }
        Ok(elements)
    }

    fn has_live_element(&self, prefix: &Key, deleted: Option<i64>) -> Result<bool> {
        let mut entries = self.tx.scan(&KeyRange::prefix(prefix), Direction::Ascending)?;
        while let Some((_, stored)) = entries.next()? {
            if Element::decode(stored)?.cell.is_live(self.now, deleted) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
