//! Table options. `default_time_to_live` and `gc_grace_seconds` act; the rest tune parts of Cassandra that Trefoil
//! does not have and change no result, so they are kept for clients to read back.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use trefoil_wide::schema::Schema;
use trefoil_wide::value::{self, as_i64, composite, json, text};
use trefoil_wide::{Error, Result, Type, Value, require};

use crate::syntax::ast::{OptionValue, Options};
use crate::write::MAX_TTL;

/// The options that name a Java class, and where Cassandra looks for one that is not named in full.
const PACKAGES: [(&str, &str); 2] = [
    ("compaction", "org.apache.cassandra.db.compaction"),
    ("compression", "org.apache.cassandra.io.compress"),
];

/// Each option with its type and its default as JSON, in the order that `DESCRIBE` lists them.
static OPTIONS: LazyLock<[(&str, Type, &str); 19]> = LazyLock::new(|| {
    let map = || Type::map(Type::Text, Type::Text);
    [
        ("additional_write_policy", Type::Text, r#""99p""#),
        ("allow_auto_snapshot", Type::Boolean, "true"),
        ("bloom_filter_fp_chance", Type::Double, "0.01"),
        ("caching", map(), r#"{"keys": "ALL", "rows_per_partition": "NONE"}"#),
        ("cdc", Type::Boolean, "false"),
        ("comment", Type::Text, r#""""#),
        (
            "compaction",
            map(),
            r#"{"class": "org.apache.cassandra.db.compaction.SizeTieredCompactionStrategy", "max_threshold": "32", "min_threshold": "4"}"#,
        ),
        (
            "compression",
            map(),
            r#"{"chunk_length_in_kb": "16", "class": "org.apache.cassandra.io.compress.LZ4Compressor"}"#,
        ),
        ("memtable", Type::Text, r#""default""#),
        ("crc_check_chance", Type::Double, "1.0"),
        ("default_time_to_live", Type::Int, "0"),
        ("extensions", Type::map(Type::Text, Type::Blob), "{}"),
        ("gc_grace_seconds", Type::Int, "0"),
        ("incremental_backups", Type::Boolean, "true"),
        ("max_index_interval", Type::Int, "2048"),
        ("memtable_flush_period_in_ms", Type::Int, "0"),
        ("min_index_interval", Type::Int, "128"),
        ("read_repair", Type::Text, r#""BLOCKING""#),
        ("speculative_retry", Type::Text, r#""99p""#),
    ]
});

/// Every option of a table, with its type and value.
pub(crate) fn all(schema: &Schema) -> Result<Vec<(&'static str, &'static Type, Value)>> {
    let option = |(name, ty, default): &'static (&str, Type, &str)| {
        let value = match *name {
            "default_time_to_live" => Some(value::int(schema.default_ttl as i32)),
            "gc_grace_seconds" => Some(value::int(schema.grace_seconds as i32)),
            _ => schema.options.get(*name).cloned().or(json::parse(ty, default)?),
        };
        Ok((*name, ty, value.unwrap_or_default()))
    };
    OPTIONS.iter().map(option).collect()
}

/// A `map<text, text>`.
pub(crate) fn text_map(entries: &BTreeMap<String, String>) -> Value {
    let items: Vec<Value> =
        entries.iter().flat_map(|(key, entry)| [value::text(key), value::text(entry)]).collect();
    composite::collection(&Type::map(Type::Text, Type::Text), &items)
}

pub(super) fn apply(schema: &mut Schema, options: &Options) -> Result<()> {
    for (name, given) in options {
        let wrong = |cause: &str| Error::Configuration(format!("option {name}: {cause}"));
        if let ("id", OptionValue::Text(id)) = (name.as_str(), given) {
            return Err(wrong(&format!("Trefoil does not support choosing a table's id ({id})")));
        }
        let known = OPTIONS.iter().find(|(known, ..)| known == name);
        let (_, ty, default) =
            known.ok_or_else(|| Error::Syntax(format!("a table has no option {name}")))?;
        let value = match given {
            OptionValue::Text(given) if ty.is_native() && (ty.is_text() || !given.is_empty()) => {
                text::parse(ty, given)
                    .map_err(|cause| Error::Syntax(format!("option {name}: {cause}")))?
            }
            OptionValue::Map(given) if !ty.is_native() => {
                text_map(&completed(name, given.clone(), default)?)
            }
            _ => return Err(Error::Syntax(format!("option {name} takes a {ty}"))),
        };
        let number = as_i64(&value);
        match name.as_str() {
            _ if *ty == Type::Int && number < 0 => return Err(wrong("it cannot be negative")),
            "default_time_to_live" if number > MAX_TTL => {
                return Err(wrong("it cannot be more than 20 years"));
            }
            "default_time_to_live" => schema.default_ttl = number as u32,
            "gc_grace_seconds" => schema.grace_seconds = number as u32,
            "cdc" if number != 0 => return Err(Error::Unsupported("cdc".into())),
            _ => drop(schema.options.insert(name.clone(), value)),
        }
    }
    require!(
        schema.default_ttl == 0 || !schema.has_counters(),
        "a table of counters cannot have a default_time_to_live"
    );
    Ok(())
}

/// A map option as Cassandra reports it: with its class in full, and its missing entries at their defaults.
fn completed(
    name: &str,
    mut given: BTreeMap<String, String>,
    default: &str,
) -> Result<BTreeMap<String, String>> {
    let wrong = |cause: &str| Err(Error::Configuration(format!("option {name}: {cause}")));
    if name == "compression" {
        if given.is_empty() {
            given.insert("enabled".into(), "false".into());
        }
        if given.get("enabled").is_some_and(|enabled| enabled.eq_ignore_ascii_case("false")) {
            return if given.len() == 1 {
                Ok(given)
            } else {
                wrong("when disabled it takes nothing else")
            };
        }
        given.remove("enabled");
    }
    if let Some((_, package)) = PACKAGES.iter().find(|(option, _)| *option == name) {
        match given.get_mut("class").filter(|class| !class.is_empty()) {
            Some(class) if class.contains('.') => {}
            Some(class) => *class = format!("{package}.{class}"),
            None => return wrong("it needs a class"),
        }
    }
    for (key, entry) in json::members(default)? {
        given.entry(key).or_insert_with(|| entry.trim_matches('"').to_owned());
    }
    Ok(given)
}
