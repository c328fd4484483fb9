//! What `check` requires of a collection.

use trefoil_engine::check::Checker;
use trefoil_engine::{Error, ObjectId, Result, catalog};

use crate::collection::{self, Collection, Definition};
use crate::{Doc, counts, doc, layout};

pub(crate) fn verify(checker: &mut Checker, id: ObjectId) -> Result<()> {
    let Some(collection) = catalog::get_by_id::<Definition>(checker.transaction(), id)? else {
        return checker.each(&layout::all_records(id), |_, _, receipt| decode(receipt).map(drop));
    };
    let (mut documents, mut bytes, mut last_key) = (0, 0, Vec::new());
    checker.records(&collection, |checker, key, stored| {
        (documents, bytes) = (documents + 1, bytes + stored.len() as i64);
        key.clone_into(&mut last_key);
        let doc = decode(stored)?;
        if collection.definition.cap.is_none()
            && *layout::record(&collection, &doc.get("_id")) != *key
        {
            checker.fault(key, "the document's _id is not the one in its key");
        }
        let deadline = collection::deadline(checker.transaction(), &collection, &doc, true)
            .map_err(Error::front_end)?;
        deadline.map_or(Ok(()), |deadline| checker.expect_deadline(key, deadline))
    })?;
    checker.expect_counters(id, &counts::errors(checker.transaction(), &collection)?)?;
    match collection.definition.cap {
        Some(_) => verify_totals(checker, &collection, documents, bytes, &last_key),
        None => Ok(()),
    }
}

fn decode(stored: &[u8]) -> Result<Doc> {
    Doc::from_bytes(stored.to_vec().into()).map_err(Error::front_end)
}

fn verify_totals(
    checker: &mut Checker,
    collection: &Collection,
    documents: i64,
    bytes: i64,
    last_key: &[u8],
) -> Result<()> {
    let key = layout::capped_state(collection.id);
    let stored = checker.transaction().get(&key)?;
    if stored.is_none() && documents == 0 {
        return Ok(());
    }
    let mut next = stored.and_then(|it| layout::document(it).get("next").as_integer()).unwrap_or(0);
    if documents > 0 {
        next = next.max(
            trefoil_engine::key::decode(last_key)?.parts.uint()?.saturating_add(1).cast_signed(),
        );
    }
    let totals = doc! { "next": next, "documents": documents, "bytes": bytes };
    checker.expect(&key, &totals.to_vec(), "the record of a capped collection's totals")
}
