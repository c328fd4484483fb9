//! Commands that a shared store can answer without first being asked whether the sender's rights have changed.

use trefoil_mql::{Doc, Value};

/// Whether it is a single transaction that keeps nothing and, if it is refused, has done nothing. Then it can run with
/// [presumed](trefoil_net::Rights::presumed) rights, and again if those were wrong.
pub(crate) fn is_brief(name: &str, body: &Doc) -> bool {
    let only = |list: &str| match body.get(list).as_list() {
        [Value::Doc(statement)] => Some(statement.clone()),
        _ => None,
    };
    let is_single = match name {
        "find" => !body.contains("tailable") && !body.get("filter").get("_id").is_missing(),
        "insert" => only("documents").is_some(),
        "update" => only("updates").is_some_and(|it| !it.get("multi").is_truthy()),
        "delete" => only("deletes").is_some_and(|it| it.get("limit").as_whole() == Some(1)),
        _ => false,
    };
    let shares_a_snapshot = body.contains("autocommit")
        || body.contains("startTransaction")
        || body.get("readConcern").get("level").as_str() == Some("snapshot");
    is_single && !shares_a_snapshot
}
