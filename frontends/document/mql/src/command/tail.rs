//! Tailable cursors: reading a capped collection as it grows.

use std::sync::Arc;

use trefoil_engine::Scope;

use crate::collection::Collection;
use crate::pipeline::{Row, Rows, rows_of};
use crate::store::{self, Records};
use crate::{Filter, Projection, Result, code, ensure, index};

/// Gives `None` at the end of a snapshot, and takes a new one when it is asked again.
struct Tail {
    scope: Scope,
    collection: Arc<Collection>,
    filter: Filter,
    projection: Option<Projection>,
    open: Option<Records>,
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
        let mut records = self.open.take().map_or_else(|| self.resume(), Ok)?;
        while let Some((key, doc)) = records.next().transpose()? {
            self.last_key = Some(key);
            let row = Row::from(doc);
            if self.filter.matches(&row.doc)? {
                self.open = Some(records);
                return self
                    .projection
                    .as_ref()
                    .map_or(Ok(row.clone()), |projection| projection.apply(&row).map(Row::from))
                    .map(Some);
            }
        }
        Ok(None)
    }

    fn resume(&mut self) -> Result<Records> {
        let tx = self.scope.read()?;
        self.collection = index::current(&tx, &self.collection)?;
        if let Some(key) = &self.last_key {
            ensure!(
                tx.get(key)?.is_some(),
                code::CAPPED_POSITION_LOST,
                "the capped collection has overwritten the cursor's position"
            );
        }
        store::scan(&tx, &self.collection, self.last_key.as_deref())
    }
}
