//! Tailable cursors: reading a capped collection as it grows.

use std::sync::Arc;

use trefoil_engine::Scope;

use super::{Call, Cursor};
use crate::collection::Collection;
use crate::pipeline::{Pipeline, Row, rows_of};
use crate::store::{self, Records};
use crate::{CollectionRef, Filter, Projection, Query, Result, Value, code, ensure, index};

/// Gives `None` at the end of a snapshot, and takes a new one when it is asked again.
struct Tail {
    scope: Scope,
    collection: Arc<Collection>,
    filter: Filter,
    projection: Option<Projection>,
    open: Option<Records>,
    last_key: Option<Vec<u8>>,
}

pub(super) fn follow(call: &Call<'_>, source: &CollectionRef<'_>, query: &Query) -> Result<Cursor> {
    let opened = source.open()?;
    let mut context = source.context_in(&opened, &query.collation)?;
    context.request = call.endless_request();
    let filter = Filter::parse_with_search(&query.filter, &context)?;
    let projection = query.projection(&filter)?;
    let order = query.sort.non_empty().cloned().map(Value::Doc).or(query.hints.index.clone());
    let forwards = order.is_none_or(|order| order.get("$natural").as_whole() == Some(1));
    ensure!(forwards, code::BAD_VALUE, "a tailable cursor takes no sort or hint");
    let tailable = opened.collection.is_some() && query.limit == 0;
    let mut rows = rows_of(Vec::new());
    if let Some(collection) = opened.collection {
        ensure!(
            collection.definition.cap.is_some() && filter.search().is_none(),
            code::BAD_VALUE,
            "a tailable cursor needs a capped collection, and cannot use $text"
        );
        let scope = source.scope.clone();
        let mut tail = Tail { scope, collection, filter, projection, open: None, last_key: None };
        rows = Box::new(std::iter::from_fn(move || tail.advance().transpose()));
    }
    let rows = opened.reader.chain(rows, Pipeline::of(query.page().collect(), &context))?;
    let cursor = call.cursor(&source.namespace.collection, rows);
    Ok(Cursor { tailable, request: context.request, ..cursor })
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
