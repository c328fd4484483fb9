//! The document model's registration with the engine.

use trefoil_engine::check::Checker;
use trefoil_engine::index::Entry;
use trefoil_engine::{
    Error, Family, FrontEnd, Job, ObjectId, Part, Result, Timestamp, Transaction, catalog, index,
    key,
};

use crate::collection::{self, Definition};
use crate::index::{Compile, Kind};
use crate::value::key::decode_scalar;
use crate::{counts, layout, receipt, staging, store};

/// What the engine calls this model.
pub const NAME: &str = "documents";
/// How long an expired document waits for a TTL index that is still being built.
const BUILD_WAIT: std::time::Duration = std::time::Duration::from_secs(1);

/// The document model. Register it with [`Options::front_end`](trefoil_engine::Options::front_end).
#[derive(Debug)]
pub struct Documents {
    pub(crate) compile: Compile,
}

impl Documents {
    /// The model, with the language that the filters of its partial indexes are written in.
    pub fn new(compile: Compile) -> Self {
        Self { compile }
    }
}

impl FrontEnd for Documents {
    fn name(&self) -> &'static str {
        NAME
    }

    fn explain(&self, tx: &Transaction, key: &[u8], value: &[u8]) -> Result<String> {
        let decoded = key::decode(key)?;
        if decoded.family == Family::COUNTERS {
            return Ok(counts::describe(value));
        }
        let collection = catalog::get_by_id::<Definition>(tx, decoded.object)?;
        let index = collection
            .iter()
            .flat_map(|collection| &collection.indexes)
            .find(|index| index.id == decoded.object);
        let Some(index) = index else {
            let what = if decoded.family == Family::STATE {
                "capped collection's totals"
            } else if collection.is_some() {
                "document"
            } else {
                "receipt"
            };
            return Ok(format!("{what} {}", layout::document(value.to_vec())));
        };
        let entry = Entry::decode(key, value)?;
        let names: Vec<&str> = match &index.definition.kind {
            Kind::Ordered => {
                index.definition.fields.iter().map(|field| field.path.as_str()).collect()
            }
            Kind::Text(_) => vec!["term"],
            Kind::Wildcard(_) => vec!["path", "value"],
        };
        let mut parts = key::decode(entry.values)?.parts;
        let mut shown = Vec::new();
        for name in names {
            let is_plain_text = index.definition.fields.is_empty() && name != "value";
            let text = match parts.bytes()? {
                None => "(shortened)".to_owned(),
                Some(bytes) if is_plain_text => format!("{:?}", String::from_utf8_lossy(&bytes)),
                Some(bytes) => decode_scalar(&bytes)
                    .map_or_else(|| Part::Bytes(bytes).to_string(), |value| value.to_string()),
            };
            shown.push(format!("{name} {text}"));
        }
        let id = tx
            .get(entry.record)?
            .map(|stored| layout::document(stored).get("_id"))
            .unwrap_or_default();
        Ok(format!("{} -> _id {id}", shown.join(", ")))
    }

    fn verify(&self, checker: &mut Checker, object: ObjectId) -> Result<()> {
        crate::verify::verify(checker, object)
    }

    fn expire(&self, tx: &Transaction, key: &[u8]) -> Result<Option<Timestamp>> {
        let Some(doc) = tx.get(key)?.map(layout::document) else { return Ok(None) };
        let Some(collection) = catalog::get_by_id::<Definition>(tx, key::decode(key)?.object)?
        else {
            return receipt::expire(tx, key, &doc);
        };
        let reclaim = || {
            if collection::is_live(tx, &collection, &doc)? {
                let deadline = collection::deadline(tx, &collection, &doc, false)?;
                return Ok(deadline.map(|deadline| {
                    if deadline > tx.now() { deadline } else { tx.now().plus(BUILD_WAIT) }
                }));
            }
            store::expire(tx, &collection, key, &doc).map(|()| None)
        };
        reclaim().map_err(|error: crate::Error| {
            error.cause().cloned().unwrap_or_else(|| Error::front_end(error))
        })
    }

    fn jobs(&self) -> Vec<Box<dyn Job>> {
        vec![
            index::resume_builds::<Definition>(),
            Box::new(staging::DropAbandoned),
            Box::<counts::CountOld>::default(),
        ]
    }
}
