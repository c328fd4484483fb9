//! Tailable cursors: reading a capped collection as it grows.

use std::sync::Arc;

use trefoil_engine::{Cursor, Direction, Scope};
use trefoil_mql::pipeline::{Row, Rows, rows_of};
use trefoil_mql::{Filter, Projection, Result, code, ensure};

use crate::collection::{self, Collection};
use crate::{index, layout};

/// Gives `None` at the end of a snapshot, and takes a new one when it is asked again.
struct Tail {
    scope: Scope,
    collection: Arc<Collection>,
    filter: Filter,
    projection: Option<Projection>,
    open: Option<Cursor>,
    last_key: Option<Vec<u8>>,
}

pub(super) fn follow(
    scope: &Scope,
    collection: Option<&Arc<Collection>>,
    filter: Filter,
    projection: Option<Projection>,
) -> Result<Rows> {
    let Some(collection) = collection.cloned() else { return Ok(rows_of(Vec::new())) };
    let fits = collection.definition.cap.is_some() && filter.search().is_none();
    ensure!(
        fits,
        code::BAD_VALUE,
        "a tailable cursor needs a capped collection, and cannot use $text"
    );
    let mut tail =
        Tail { scope: scope.clone(), collection, filter, projection, open: None, last_key: None };
    Ok(Box::new(std::iter::from_fn(move || tail.advance().transpose())))
}

impl Tail {
    fn advance(&mut self) -> Result<Option<Row>> {
        let mut cursor = self.open.take().map_or_else(|| self.resume(), Ok)?;
        let now = cursor.transaction().now();
        while let Some((key, stored)) = cursor.next()? {
            self.last_key = Some(key.to_vec());
            let row = Row::from(layout::document(stored.to_vec()));
            if collection::is_live(&self.collection, &row.doc, now)?
                && self.filter.matches(&row.doc)?
            {
                self.open = Some(cursor);
                return self
                    .projection
                    .as_ref()
                    .map_or(Ok(row.clone()), |projection| projection.apply(&row).map(Row::from))
                    .map(Some);
            }
        }
        Ok(None)
    }

    fn resume(&mut self) -> Result<Cursor> {
        let tx = self.scope.read()?;
        self.collection = index::current(&tx, &self.collection)?;
        let mut range = layout::all_records(self.collection.id);
        if let Some(key) = &self.last_key {
            ensure!(
                tx.get(key)?.is_some(),
                code::CAPPED_POSITION_LOST,
                "the capped collection has overwritten the cursor's position"
            );
            range = range.after(key, Direction::Ascending);
        }
        Ok(tx.scan(&range, Direction::Ascending)?)
    }
}
