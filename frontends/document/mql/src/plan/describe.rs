//! A plan in the words of MongoDB's `explain`.

use trefoil_engine::Direction;

use super::{Candidate, Plan};
use crate::collection::Collection;
use crate::index::ID_INDEX;
use crate::{Doc, Value, doc};

impl Plan {
    /// The stage that reads one document by its `_id`.
    pub(crate) fn describe_by_id() -> Doc {
        doc! { "stage": "IDHACK", "keyPattern": doc! { "_id": 1 }, "indexName": ID_INDEX }
    }

    /// The stages that read keys. With `is_counted`, those do nothing else.
    pub(crate) fn describe_keys(&self, collection: &Collection, is_counted: bool) -> Doc {
        let name = match self.repeats {
            Some(_) => "DISTINCT_SCAN",
            None if is_counted => "COUNT_SCAN",
            None => "IXSCAN",
        };
        let mut inputs = Vec::new();
        for scan in &self.scans {
            let stretches = scan.sorted.as_ref().filter(|_| self.order.is_some());
            let stage = scan.describe(collection, name);
            inputs.extend(std::iter::repeat_n(stage, stretches.map_or(1, Vec::len)));
        }
        match <[Doc; 1]>::try_from(inputs) {
            Ok([only]) => only,
            Err(none) if none.is_empty() => doc! { "stage": "EOF" },
            Err(several) => doc! {
                "stage": if self.order.is_some() { "SORT_MERGE" } else { "OR" },
                "inputStages": several.into_iter().collect::<Value>(),
            },
        }
    }

    /// Adds the stages that make rows of `keys`.
    pub(crate) fn describe_rows(&self, keys: Doc) -> Doc {
        let on = |name: &'static str, input: Doc| doc! { "stage": name, "inputStage": input };
        let has_fields = |scan: &Candidate| scan.cover.as_ref().is_some_and(|it| !it.is_empty());
        match &self.scans[..] {
            _ if self.matcher.is_some() => on("TEXT_MATCH", on("FETCH", keys)),
            [only] if only.natural => keys,
            _ if !self.is_index_only() => on("FETCH", keys),
            scans if scans.iter().any(|scan| has_fields(scan)) => on("PROJECTION_COVERED", keys),
            _ => keys,
        }
    }
}

impl Candidate {
    fn describe(&self, collection: &Collection, name: &'static str) -> Doc {
        let direction = if self.direction == Direction::Ascending { "forward" } else { "backward" };
        if self.natural {
            return doc! { "stage": "COLLSCAN", "direction": direction };
        }
        let index = self.index.map(|place| &collection.indexes[place]);
        let spec = index.map_or_else(
            || collection.definition.id_index(),
            |index| index.definition.spec.clone(),
        );
        doc! {
            "stage": name,
            "keyPattern": spec.get("key"),
            "indexName": spec.get("name"),
            "isMultiKey": index.is_some_and(|index| index.definition.multikey != 0),
            "isUnique": index.is_none_or(|index| index.unique),
            "isSparse": spec.get("sparse").is_truthy(),
            "isPartial": spec.contains("partialFilterExpression"),
            "direction": direction,
        }
    }
}
