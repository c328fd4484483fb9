//! The build side of a hash join: documents in memory, listed under each value of one path.

use std::collections::{BTreeSet, HashMap};

use super::Rows;
use crate::value::key;
use crate::{Collation, Context, Doc, Path, Result, Value};

pub(super) struct HashTable {
    docs: Vec<Doc>,
    places: HashMap<Vec<u8>, Vec<usize>>,
    memory: trefoil_engine::Reservation,
}

impl HashTable {
    /// `None` if the rows do not fit in memory.
    pub(super) fn load(rows: Rows, path: &Path, context: &Context) -> Result<Option<Self>> {
        let memory = context.request.reservation();
        let mut table = Self { docs: Vec::new(), places: HashMap::new(), memory };
        for row in rows {
            let doc = row?.doc;
            let values = path.leaves(&doc);
            let listed =
                values.iter().map(|value| value.memory() + size_of::<(Vec<u8>, Vec<usize>)>());
            if !table.memory.try_grow(2 * doc.memory() + listed.sum::<usize>()) {
                return Ok(None);
            }
            for value in values {
                let key = key::encode(&value, &context.collation);
                table.places.entry(key).or_default().push(table.docs.len());
            }
            table.docs.push(doc);
        }
        Ok(Some(table))
    }

    /// Documents that may match. Null and arrays match in more ways than the table lists.
    pub(super) fn candidates(&self, values: &[Value], collation: &Collation) -> Vec<Doc> {
        if values.iter().any(|value| value.is_nullish() || value.as_array().is_some()) {
            return self.docs.clone();
        }
        let places: BTreeSet<&usize> = values
            .iter()
            .filter_map(|value| self.places.get(&key::encode(value, collation)))
            .flatten()
            .collect();
        places.into_iter().map(|&place| self.docs[place].clone()).collect()
    }
}
