//! The rows that come first in some order, which is all that `top`, `bottom` and a `sort` before a `limit` need.

use std::collections::BinaryHeap;

use super::{Cell, Column, Table};
use crate::Result;
use crate::runtime::{Context, Name};

/// The first `count` rows in order of `columns`. Nulls come first either way, and of equal rows the earlier.
#[derive(Clone)]
pub(crate) struct Leading {
    pub(crate) columns: Vec<Name>,
    pub(crate) descending: bool,
    pub(crate) count: usize,
}

impl Leading {
    /// Gives a function that overwrites its argument with the bytes that a row of `table` sorts by.
    pub(crate) fn keys<'a>(&self, table: &'a Table) -> impl Fn(usize, &mut Vec<u8>) + use<'a> {
        let columns: Vec<Option<&Column>> =
            self.columns.iter().map(|name| table.find(name)).collect();
        let encode = if self.descending { Cell::encode_descending } else { Cell::encode };
        move |row, key| {
            key.clear();
            columns
                .iter()
                .for_each(|column| encode(&column.map_or(Cell::Null, |it| it.get(row)), key));
        }
    }

    /// Drops the other rows of `table`, once they are at least half of it. Those that stay keep their order.
    pub(crate) fn trim(&self, context: &Context, table: &mut Table) -> Result<()> {
        if table.len() / 2 < self.count {
            return Ok(());
        }
        let (write_key, mut key) = (self.keys(table), Vec::new());
        let mut kept: BinaryHeap<(Vec<u8>, usize)> = BinaryHeap::new();
        for row in 0..table.len() {
            context.tick()?;
            write_key(row, &mut key);
            if kept.len() < self.count {
                kept.push((key.clone(), row));
            } else if let Some(mut last) = kept.peek_mut().filter(|last| key < last.0) {
                std::mem::swap(&mut last.0, &mut key);
                last.1 = row;
            }
        }
        drop(write_key);
        let mut rows = Vec::from_iter(kept.into_iter().map(|(_, row)| row));
        rows.sort_unstable();
        *table = table.take(rows);
        Ok(())
    }
}
