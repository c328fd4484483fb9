//! The commonest read, without a command to build, parse and plan.

use trefoil_engine::Scope;
use trefoil_mql::{Doc, Result, Text, Value};

use crate::namespace::Namespace;
use crate::{collection, layout};

/// What `find` would answer for `filter`, if that is just a plain `_id` and names a record's key.
/// Otherwise `None`, and the caller must run the command.
pub fn find_by_id(
    scope: &Scope,
    database: &Text,
    collection: Text,
    filter: &Doc,
) -> Result<Option<Option<Doc>>> {
    use Value::{Binary, Date, Int, Long, ObjectId, String};
    let Some((_, id @ (Int(_) | Long(_) | String(_) | ObjectId(_) | Binary(..) | Date(_)))) =
        filter.only().filter(|(name, _)| name == "_id")
    else {
        return Ok(None);
    };
    let tx = scope.read()?;
    let Some(collection) = Namespace::new(database, collection)?.find(&tx)? else {
        return Ok(Some(None));
    };
    if collection.definition.cap.is_some() || collection.definition.view().is_some() {
        return Ok(None);
    }
    Ok(Some(match tx.get(&layout::record(&collection, &id))?.map(layout::document) {
        Some(doc) if collection::is_live(&collection, &doc, tx.now())? => Some(doc),
        _ => None,
    }))
}
