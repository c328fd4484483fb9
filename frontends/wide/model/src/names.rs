//! How names and text are spelled in CQL.

use std::borrow::Cow;

/// Words that name nothing unless quoted, sorted.
const RESERVED: [&str; 56] = [
    "add",
    "allow",
    "alter",
    "and",
    "apply",
    "asc",
    "authorize",
    "batch",
    "begin",
    "by",
    "columnfamily",
    "create",
    "delete",
    "desc",
    "describe",
    "drop",
    "entries",
    "execute",
    "from",
    "full",
    "grant",
    "if",
    "in",
    "index",
    "infinity",
    "insert",
    "into",
    "is",
    "keyspace",
    "limit",
    "materialized",
    "modify",
    "nan",
    "norecursive",
    "not",
    "null",
    "of",
    "on",
    "or",
    "order",
    "primary",
    "rename",
    "revoke",
    "schema",
    "select",
    "set",
    "table",
    "to",
    "token",
    "truncate",
    "unlogged",
    "update",
    "use",
    "using",
    "view",
    "where",
];

/// Whether a lower-case word needs quotes to be a name.
pub fn is_reserved(word: &str) -> bool {
    RESERVED.binary_search(&word).is_ok() || matches!(word, "with" | "true" | "false")
}

/// A name as CQL must spell it: bare where possible, otherwise in double quotes.
pub fn quote_name(name: &str) -> Cow<'_, str> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if is_plain && !is_reserved(name) {
        name.into()
    } else {
        format!("\"{}\"", name.replace('"', "\"\"")).into()
    }
}

/// The name that a spelling stands for: quoted names keep their case, bare ones are lowered.
pub fn unquote_name(spelling: &str) -> String {
    match spelling.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) => inner.replace("\"\"", "\""),
        None => spelling.to_lowercase(),
    }
}

/// Text as a CQL string literal.
pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_round_trips() {
        assert!(RESERVED.is_sorted());
        for name in ["plain", "Mixed", "select", "a\"b", "with space", "1st"] {
            assert_eq!(unquote_name(&quote_name(name)), name);
        }
        assert_eq!(quote_name("order"), "\"order\"");
    }
}
