//! Checking the specification of a new index, and comparing it with those that exist.

use std::collections::BTreeMap;

use trefoil_document::text::ALL_FIELDS;
use trefoil_engine::Transaction;

use crate::code::{self, CANNOT_CREATE_INDEX, INVALID_INDEX_SPECIFICATION_OPTION};
use crate::collection::Collection;
use crate::filter::partial;
use crate::index::{ID_INDEX, IndexDefinition, Kind, WILDCARD};
use crate::{
    Collation, Doc, Error, Options, Result, Text, Value, bail, doc, ensure, error, is_operator,
};

const MAX_FIELDS: usize = 32;
const MAX_INDEXES: usize = 64;
/// In the order in which `listIndexes` shows them.
const OPTIONS: &str = "v key name ns background unique hidden partialFilterExpression sparse \
    expireAfterSeconds storageEngine weights default_language language_override textIndexVersion \
    collation wildcardProjection dropDups";
/// Options that tell two indexes with one key pattern apart.
const IDENTITY: [&str; 6] =
    ["key", "collation", "partialFilterExpression", "unique", "sparse", "wildcardProjection"];
/// Options that must also agree for a request to repeat an existing index.
const SETTINGS: [&str; 5] =
    ["expireAfterSeconds", "weights", "default_language", "language_override", "hidden"];

/// The definition that a `createIndexes` request asks for, with defaults filled in.
pub(crate) fn normalize(
    tx: &Transaction,
    request: &Doc,
    default_collation: &Collation,
) -> Result<IndexDefinition> {
    let options = Options::new("index", request);
    let key = options
        .doc("key")?
        .ok_or_else(|| error!(code::FAILED_TO_PARSE, "an index needs a 'key'"))?;
    check_key(&key)?;
    let options = options
        .allow(OPTIONS)
        .map_err(|unknown| Error::new(INVALID_INDEX_SPECIFICATION_OPTION, unknown.to_string()))?;
    let is_id = key.only().is_some_and(|(name, order)| name == "_id" && order.is_number());
    let name = if is_id {
        ID_INDEX.into()
    } else {
        options.text("name")?.unwrap_or_else(|| default_name(&key))
    };
    ensure!(
        !name.is_empty() && name != "*" && !name.contains('\0'),
        CANNOT_CREATE_INDEX,
        "'{name}' cannot be the name of an index"
    );
    if let Some(option) =
        ["unique", "sparse", "partialFilterExpression", "expireAfterSeconds", "hidden"]
            .iter()
            .find(|option| is_id && request.contains(option))
    {
        bail!(
            INVALID_INDEX_SPECIFICATION_OPTION,
            "the option '{option}' is not valid for the _id index"
        );
    }

    let is_text = key.iter().any(|field| field.1.as_str() == Some("text"));
    let collation = match options.doc("collation")? {
        Some(spec) => Collation::parse(&spec)?,
        None => default_collation.clone(),
    };
    ensure!(
        !is_text || collation.is_simple(),
        CANNOT_CREATE_INDEX,
        "a text index needs the collation {{locale: 'simple'}}"
    );
    let head = doc! { "v": 2, "key": key.clone(), "name": name };
    let mut spec: Doc = head
        .iter()
        .chain(request.without(&["v", "key", "name", "ns", "dropDups"]).iter())
        .collect();
    spec.set("collation", collation.spec());
    for flag in ["unique", "sparse", "hidden"] {
        spec.set(flag, options.flag(flag)?.filter(|&set| set || flag == "sparse"));
    }
    // Taken as absent, a null would make a TTL index expire the documents that it was to spare.
    ensure!(
        options.doc("partialFilterExpression")?.is_some()
            || !request.contains("partialFilterExpression"),
        code::TYPE_MISMATCH,
        "'partialFilterExpression' must be an object, not null"
    );
    if let Some(seconds) = options.any("expireAfterSeconds")? {
        ensure!(key.len() == 1 && !is_text, CANNOT_CREATE_INDEX, "a TTL index has a single field");
        spec.set("expireAfterSeconds", lifetime(&seconds, CANNOT_CREATE_INDEX)?);
    }
    let spec = if is_text { with_text_options(spec, &key, options)? } else { spec };
    ensure!(
        is_text || !spec.contains("weights"),
        CANNOT_CREATE_INDEX,
        "only a text index has weights"
    );
    let definition = IndexDefinition::new(spec).map_err(|cause| {
        Error::new(if is_text { CANNOT_CREATE_INDEX } else { cause.code() }, cause.to_string())
    })?;
    check_combination(tx, &definition)?;
    Ok(definition)
}

pub(crate) fn lifetime(seconds: &Value, code: i32) -> Result<Value> {
    let valid = seconds
        .truncated()
        .and_then(|seconds| i32::try_from(seconds).ok())
        .filter(|&seconds| seconds >= 0);
    valid.map(Value::Int).ok_or_else(|| {
        error!(code, "expireAfterSeconds must be a number from 0 to {}, not {seconds}", i32::MAX)
    })
}

fn default_name(key: &Doc) -> Text {
    let part = |(name, order): (Text, Value)| {
        format!(
            "{name}_{}",
            order.as_str().map_or_else(|| order.as_f64().unwrap_or(1.0).to_string(), str::to_owned)
        )
    };
    key.iter().map(part).collect::<Vec<_>>().join("_").into()
}

fn check_key(key: &Doc) -> Result<()> {
    ensure!(
        (1..=MAX_FIELDS).contains(&key.len()),
        CANNOT_CREATE_INDEX,
        "an index has 1 to {MAX_FIELDS} fields"
    );
    for (path, order) in key.iter() {
        let is_wildcard = path == WILDCARD || path.ends_with(".$**");
        let mut parts = path.split('.').rev().skip(usize::from(is_wildcard));
        ensure!(
            parts.all(|part| !part.is_empty() && !is_operator(part)),
            CANNOT_CREATE_INDEX,
            "'{path}' cannot be indexed"
        );
        match order.as_str() {
            Some("text") => {}
            Some("hashed") if !is_wildcard => {}
            Some(kind @ ("2d" | "2dsphere" | "geoHaystack")) => {
                bail!(
                    code::COMMAND_NOT_SUPPORTED,
                    "{kind} indexes are not supported: Trefoil has no geo queries"
                )
            }
            None if order.as_f64().is_some_and(|order| order.abs() > 0.0) => {
                ensure!(
                    !is_wildcard || key.len() == 1,
                    CANNOT_CREATE_INDEX,
                    "compound wildcard indexes are not supported"
                );
            }
            _ => bail!(
                CANNOT_CREATE_INDEX,
                "the index of '{path}' must be 1, -1, 'hashed' or 'text', not {order}"
            ),
        }
    }
    Ok(())
}

/// MongoDB shows the text fields as `_fts` and `_ftsx` in the key, and lists them as weights.
fn with_text_options(spec: Doc, key: &Doc, options: Options<'_>) -> Result<Doc> {
    let mut weights = BTreeMap::new();
    let mut shown = Vec::new();
    for (path, order) in key.iter() {
        if order.as_str() != Some("text") {
            shown.push((path, order));
            continue;
        }
        shown.extend(doc! { "_fts": "text", "_ftsx": 1 }.iter());
        weights.extend((path != "_fts").then_some((path, Value::Int(1))));
    }
    let given = match options.get("weights") {
        all if all.as_str() == Some(ALL_FIELDS) => doc! { "$**": 1 },
        _ => options.doc("weights")?.unwrap_or_default(),
    };
    for (path, weight) in given.iter() {
        let weight = weight.truncated().filter(|weight| (1..100_000).contains(weight));
        weights.insert(
            path,
            Value::count(weight.ok_or_else(|| {
                error!(CANNOT_CREATE_INDEX, "a text weight must be from 1 to 99,999")
            })?),
        );
    }
    Ok(spec
        .with("key", Doc::merging(shown))
        .with("weights", weights.into_iter().collect::<Doc>())
        .with(
            "default_language",
            options.text("default_language")?.unwrap_or_else(|| "english".into()),
        )
        .with(
            "language_override",
            options.text("language_override")?.unwrap_or_else(|| "language".into()),
        )
        .with("textIndexVersion", 3))
}

fn check_combination(tx: &Transaction, index: &IndexDefinition) -> Result<()> {
    let hashed = index.fields.iter().filter(|field| field.hashed).count();
    let unique = index.spec.contains("unique");
    ensure!(hashed <= 1, 31303, "an index may have only one hashed field");
    ensure!(hashed == 0 || !unique, 16764, "a hashed index cannot be unique");
    let plain = !unique && index.lifetime_seconds.is_none();
    ensure!(
        plain || matches!(index.kind, Kind::Ordered),
        CANNOT_CREATE_INDEX,
        "text and wildcard indexes cannot be unique or expire documents"
    );
    let projects = index.spec.contains("wildcardProjection");
    ensure!(
        !projects || !index.spec.get("key").get(WILDCARD).is_missing(),
        code::BAD_VALUE,
        "wildcardProjection needs the key '$**'"
    );
    let Some(filter) = &index.partial else { return Ok(()) };
    let filter = filter.compiled(tx)?;
    ensure!(!index.sparse, CANNOT_CREATE_INDEX, "an index cannot be both sparse and partial");
    partial::check(filter)
}

/// Every index as `listIndexes` shows it, `_id_` first.
pub(crate) fn listing(collection: &Collection, only_ready: bool) -> Vec<Doc> {
    let others = collection
        .indexes
        .iter()
        .filter(|index| index.name != ID_INDEX && (index.ready || !only_ready));
    [collection.definition.id_index()]
        .into_iter()
        .chain(others.map(|index| in_listed_order(&index.definition.spec)))
        .collect()
}

fn in_listed_order(spec: &Doc) -> Doc {
    OPTIONS.split(' ').map(|name| (Text::from_static(name), spec.get(name))).collect()
}

/// Whether the collection has this very index. One that only resembles it is an error.
pub(crate) fn exists(collection: &Collection, wanted: &IndexDefinition) -> Result<bool> {
    let existing = listing(collection, false);
    for other in &existing {
        let agree = |names: &[&str]| {
            let setting = |spec: &Doc, name| {
                Some(spec.get(name))
                    .filter(|value| *value != Value::Bool(false))
                    .unwrap_or_default()
            };
            names.iter().all(|name| {
                setting(other, name).equals(&setting(&wanted.spec, name), &Collation::SIMPLE)
            })
        };
        let both_text = other.contains("weights") && wanted.spec.contains("weights");
        match (agree(&["name"]), agree(&IDENTITY)) {
            (true, true) if agree(&SETTINGS) => return Ok(true),
            (true, false) => bail!(
                code::INDEX_KEY_SPECS_CONFLICT,
                "An existing index has the same name and other keys or options: {other}"
            ),
            (_, true) => bail!(
                code::INDEX_OPTIONS_CONFLICT,
                "An equivalent index exists with another name or other options: {other}"
            ),
            _ if both_text => bail!(
                code::INDEX_OPTIONS_CONFLICT,
                "a collection may have only one text index, and has {other}"
            ),
            _ => {}
        }
    }
    ensure!(
        existing.len() < MAX_INDEXES,
        CANNOT_CREATE_INDEX,
        "a collection may have at most {MAX_INDEXES} indexes"
    );
    Ok(false)
}

/// The names of the indexes that a name or a key pattern refers to.
pub(crate) fn select(collection: &Collection, selector: &Value) -> Vec<String> {
    let field = if selector.as_str().is_some() { "name" } else { "key" };
    let selected = listing(collection, false)
        .into_iter()
        .filter(|spec| spec.get(field).equals(selector, &Collation::SIMPLE));
    selected.filter_map(|spec| spec.get("name").as_str().map(str::to_owned)).collect()
}

/// The name of the one index that a name or key pattern refers to. `_id_` is not for changing.
pub(crate) fn select_one(collection: &Collection, selector: &Value) -> Result<String> {
    match &select(collection, selector)[..] {
        [name] if name == ID_INDEX => {
            bail!(code::INVALID_OPTIONS, "the _id index cannot be dropped or changed")
        }
        [name] => Ok(name.clone()),
        [] => bail!(code::INDEX_NOT_FOUND, "index not found: {selector}"),
        _ => bail!(181, "several indexes have the key {selector}; give a name"),
    }
}
