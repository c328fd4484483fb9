//! The call that shows the keys of one record.

use serde::Deserialize;
use serde_json::{Map, Value as Json, json};
use trefoil_session::Session;
use trefoil_session::access::Model;

use crate::Failure;

#[derive(Deserialize)]
pub(crate) struct Wanted {
    model: Model,
    name: [String; 2],
    record: Map<String, Json>,
}

pub(crate) fn explain(session: &Session, wanted: &Wanted) -> Result<Json, Failure> {
    let name = wanted.name.each_ref().map(String::as_str);
    let keys = session.footprint(wanted.model, name, &wanted.record)?.into_iter().map(|key| {
        json!({
            "decoded": key.decoded, "bytes": key.key, "meaning": key.meaning, "valueBytes": key.value_bytes,
        })
    });
    Ok(keys.collect())
}
