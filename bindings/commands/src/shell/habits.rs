//! What to write here for the commands of cqlsh, influx and SQL shells.
//!
//! They belong to none of the four languages, so a parser's own message would only mislead.

use super::language::{assigned, first_words};

/// Advice for a statement that has failed, if it is such a command.
pub(super) fn advice(body: &str) -> Option<&'static str> {
    let [verb, noun] = first_words(body);
    Some(match (verb.as_str(), noun.as_str()) {
        _ if assigned(body).is_some() => return None,
        ("show", "tables" | "keyspaces" | "dbs" | "collections")
            if !body.starts_with("show") || noun == "keyspaces" =>
        {
            "write DESCRIBE KEYSPACES or DESCRIBE TABLES for CQL, and show dbs or show collections, in lower case, for documents"
        }
        ("start", "transaction") => "write begin",
        ("copy", name) if !name.is_empty() => {
            "COPY belongs to cqlsh; use trefoil import and trefoil export"
        }
        ("source", name) if name.starts_with('\'') => {
            "SOURCE belongs to cqlsh; use trefoil shell --file"
        }
        ("consistency" | "paging" | "tracing" | "expand" | "precision", _) => {
            "that is a setting of another shell; .help lists this one's"
        }
        _ => return None,
    })
}
