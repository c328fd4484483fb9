//! The rows of a result.

use std::sync::Arc;

use trefoil_wide::schema::Schema;
use trefoil_wide::value::{self, as_i64};
use trefoil_wide::{Result, Type, Value, require};

use crate::select::Cursor;

/// A page ends early once it holds this many bytes, so that large rows cannot make it exhaust memory.
const PAGE_BYTES: usize = 16 << 20;

/// The most that one reply may hold. Only a huge row takes a page this far.
const REPLY_BYTES: usize = 256 << 20;

/// The values of one row of a result.
pub type Values = Vec<Option<Value>>;

/// Describes a column of a result, or a bind marker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    /// The keyspace of the statement's table.
    pub keyspace: String,
    /// The statement's table.
    pub table: String,
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: Type,
}

impl Spec {
    pub(crate) fn new(schema: &Schema, name: &str, ty: Type) -> Spec {
        Spec {
            keyspace: schema.keyspace.clone(),
            table: schema.name.clone(),
            name: name.to_owned(),
            ty,
        }
    }
}

/// A result, computed as it is read, from one snapshot.
pub struct Rows {
    columns: Arc<[Spec]>,
    feed: Feed,
}

enum Feed {
    Query(Box<Cursor>),
    /// The rows left, and how many came before them.
    Listed(std::vec::IntoIter<Values>, usize),
}

/// Some rows of a result.
pub struct Page {
    /// The rows.
    pub rows: Vec<Values>,
    /// What to send for the next page, if there is one.
    pub paging_state: Option<Value>,
}

impl Rows {
    pub(crate) fn query(columns: Arc<[Spec]>, cursor: Cursor) -> Rows {
        Rows { columns, feed: Feed::Query(Box::new(cursor)) }
    }

    pub(crate) fn at_most_one(columns: Arc<[Spec]>, row: Option<Values>) -> Rows {
        Rows { columns, feed: Feed::Listed(Vec::from_iter(row).into_iter(), 0) }
    }

    /// A result that is known in full.
    pub fn listed(columns: Vec<Spec>, rows: Vec<Values>) -> Rows {
        Rows { columns: columns.into(), feed: Feed::Listed(rows.into_iter(), 0) }
    }

    /// Continues a listed result from a paging state.
    #[must_use]
    pub fn resumed(mut self, paging_state: Option<&Value>) -> Rows {
        self.by_ref().take(paging_state.map_or(0, |state| as_i64(state) as usize)).for_each(drop);
        self
    }

    /// The columns of each row.
    pub fn columns(&self) -> &Arc<[Spec]> {
        &self.columns
    }

    /// Takes up to `size` rows, or all if there is no size.
    pub fn page(mut self, size: Option<usize>) -> Result<Page> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while size.is_none_or(|size| rows.len() < size && bytes < PAGE_BYTES) {
            let Some(row) = self.next().transpose()? else {
                return Ok(Page { rows, paging_state: None });
            };
            bytes += row
                .iter()
                .map(|value| size_of::<Value>() + value.as_ref().map_or(0, Value::len))
                .sum::<usize>();
            require!(
                bytes <= REPLY_BYTES,
                "the reply would be larger than {REPLY_BYTES} bytes; {}",
                if size.is_some() { "select less of each row" } else { "read it in pages" }
            );
            rows.push(row);
        }
        let paging_state = match &self.feed {
            Feed::Query(cursor) => cursor.paging_state(),
            Feed::Listed(_, given) => Some(value::bigint(*given as i64)),
        };
        // Looking one row ahead spares the client a request for an empty page.
        Ok(Page { rows, paging_state: self.next().transpose()?.and(paging_state) })
    }
}

impl Iterator for Rows {
    type Item = Result<Values>;

    fn next(&mut self) -> Option<Result<Values>> {
        let next = match &mut self.feed {
            Feed::Query(cursor) => cursor.next().transpose(),
            Feed::Listed(rows, given) => {
                *given += 1;
                rows.next().map(Ok)
            }
        };
        if !matches!(next, Some(Ok(_))) {
            // Lets go of the snapshot, and makes an error the last item.
            self.feed = Feed::Listed(Vec::new().into_iter(), 0);
        }
        next
    }
}
