//! The keys that one document occupies.

use trefoil_engine::inspect::{Explained, Footprint};
use trefoil_engine::{Direction, Transaction};

use crate::namespace::Namespace;
use crate::{Result, Text, Value, layout};

/// The keys of the document with this `_id`: its own, its index entries and its deadline.
pub fn footprint(
    tx: &Transaction,
    database: &Text,
    collection: &str,
    id: &Value,
) -> Result<Vec<Explained>> {
    let collection = Namespace::new(database, collection)?.require(tx)?;
    let mut footprint = Footprint::new(tx);
    let by_id = layout::record(&collection, id);
    if collection.definition.cap.is_none() {
        footprint.record(&collection, &by_id)?;
    } else {
        // A capped collection is keyed by age.
        let mut records = tx.scan(&layout::all_records(collection.id), Direction::Ascending)?;
        while let Some((key, stored)) = records.next()? {
            if layout::record(&collection, &layout::document(stored.to_vec()).get("_id")) == by_id {
                footprint.record(&collection, key)?;
                break;
            }
        }
    }
    Ok(footprint.finish()?)
}
