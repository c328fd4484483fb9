//! Counts and sizes, which writers [keep up](crate::counts), and `validate`.

use std::collections::BTreeMap;
use std::sync::Arc;

use trefoil_engine::{Direction, KeyRange, Transaction, catalog};

use super::collections::filtered;
use super::{Call, Reply};
use crate::collection::{Collection, Definition};
use crate::counts::Counts;
use crate::index::{self, ID_INDEX};
use crate::typed::all_in;
use crate::{Doc, Options, Result, Value, doc, index_spec, layout};

struct Sizes {
    documents: u64,
    data_bytes: u64,
    /// The size of each index. That of `_id_` is the size of the records' keys.
    indexes: BTreeMap<String, u64>,
}

impl Sizes {
    fn of(tx: &Transaction, collection: &Arc<Collection>) -> Result<Self> {
        let counts = Counts::of(tx, collection)?;
        let indexes = collection.indexes.iter().map(|it| (it.name.clone(), counts.index_bytes(it)));
        Ok(Self {
            documents: counts.documents(),
            data_bytes: counts.data_bytes(),
            indexes: [(ID_INDEX.to_owned(), counts.key_bytes())]
                .into_iter()
                .chain(indexes)
                .collect(),
        })
    }

    fn index_bytes(&self) -> u64 {
        self.indexes.values().sum()
    }
}

fn count_entries(tx: &Transaction, range: &KeyRange) -> Result<u64> {
    let (mut entries, mut count) = (tx.scan(range, Direction::Ascending)?, 0);
    while entries.next()?.is_some() {
        count += 1;
    }
    Ok(count)
}

fn scale(options: Options<'_>) -> Result<u64> {
    Ok(options.count("scale")?.unwrap_or(1).max(1))
}

fn storage_stats(tx: &Transaction, collection: &Arc<Collection>, scale: u64) -> Result<Doc> {
    let sizes = Sizes::of(tx, collection)?;
    let scaled = |bytes: u64| Value::count(bytes / scale);
    let options = &collection.definition.options;
    Ok(doc! {
        "size": scaled(sizes.data_bytes),
        "count": Value::count(sizes.documents),
        "avgObjSize": sizes.data_bytes.checked_div(sizes.documents).map(Value::count),
        "storageSize": scaled(sizes.data_bytes),
        "nindexes": Value::count(sizes.indexes.len()),
        "totalIndexSize": scaled(sizes.index_bytes()),
        "totalSize": scaled(sizes.data_bytes + sizes.index_bytes()),
        "indexSizes": sizes.indexes.iter().map(|(name, &bytes)| (name.as_str().into(), scaled(bytes))).collect::<Doc>(),
        "scaleFactor": Value::count(scale),
        "capped": collection.definition.cap.is_some(),
        "max": options.get("max"),
        "maxSize": options.get("size"),
    })
}

pub(super) fn collection(call: &Call<'_>) -> Result<Reply> {
    let (namespace, tx) = (call.namespace()?, call.request.scope.read()?);
    let stats = match namespace.find_stored(&tx)? {
        Some(collection) => storage_stats(&tx, &collection, scale(call.options())?)?,
        None => {
            doc! { "size": 0, "count": 0, "storageSize": 0, "nindexes": 0, "totalIndexSize": 0, "totalSize": 0, "indexSizes": Doc::new() }
        }
    };
    Ok(Reply::Doc(doc! { "ns": namespace.to_string() }.iter().chain(stats.iter()).collect()))
}

/// The rows of `$collStats` or `$indexStats`.
pub(crate) fn stage(
    tx: &Transaction,
    collection: &Arc<Collection>,
    name: &str,
    spec: &Doc,
) -> Result<Vec<Doc>> {
    if name == "$indexStats" {
        let row =
            |index: Doc| doc! { "name": index.get("name"), "key": index.get("key"), "spec": index };
        return Ok(index_spec::listing(collection, true).into_iter().map(row).collect());
    }
    let options = Options::new(name, spec).allow("storageStats count")?;
    let storage = options
        .doc("storageStats")?
        .map(|storage| storage_stats(tx, collection, scale(Options::new(name, &storage))?))
        .transpose()?;
    let count = options
        .doc("count")?
        .map(|_| Sizes::of(tx, collection).map(|sizes| Value::count(sizes.documents)))
        .transpose()?;
    Ok(vec![
        doc! { "ns": collection.name.join("."), "localTime": Value::Date(tx.now().millis()), "storageStats": storage, "count": count },
    ])
}

fn database_stats(tx: &Transaction, collections: &[Arc<Collection>], scale: u64) -> Result<Doc> {
    let stored = collections.iter().filter(|collection| collection.definition.view().is_none());
    let sizes = stored.map(|collection| Sizes::of(tx, collection)).collect::<Result<Vec<_>>>()?;
    let total = |part: fn(&Sizes) -> u64| sizes.iter().map(part).sum::<u64>();
    let (documents, data, indexes) = (
        total(|sizes| sizes.documents),
        total(|sizes| sizes.data_bytes),
        total(Sizes::index_bytes),
    );
    Ok(doc! {
        "collections": Value::count(sizes.len()),
        "views": Value::count(collections.len() - sizes.len()),
        "objects": Value::count(documents),
        "avgObjSize": data as f64 / documents.max(1) as f64,
        "dataSize": Value::count(data / scale),
        "storageSize": Value::count(data / scale),
        "indexes": Value::count(total(|sizes| sizes.indexes.len() as u64)),
        "indexSize": Value::count(indexes / scale),
        "totalSize": Value::count((data + indexes) / scale),
        "scaleFactor": Value::count(scale),
    })
}

pub(super) fn database(call: &Call<'_>) -> Result<Reply> {
    let tx = call.request.scope.read()?;
    let stats = database_stats(&tx, &all_in(&tx, call.request.database)?, scale(call.options())?)?;
    Ok(Reply::Doc(
        doc! { "db": call.request.database.clone() }.iter().chain(stats.iter()).collect(),
    ))
}

pub(super) fn list_databases(call: &Call<'_>) -> Result<Reply> {
    let (tx, name_only) = (call.request.scope.read()?, call.options().is_set("nameOnly")?);
    let mut listed = Vec::new();
    for collections in
        catalog::list::<Definition>(&tx, &[])?.chunk_by(|left, right| left.name[0] == right.name[0])
    {
        let bytes = if name_only {
            None
        } else {
            database_stats(&tx, collections, 1)?.get("totalSize").as_integer()
        };
        listed.push(doc! { "name": collections[0].name[0].as_str(), "sizeOnDisk": bytes, "empty": bytes.map(|bytes| bytes == 0) });
    }
    let listed = filtered(call, listed.into_iter())?;
    let total = (!name_only).then(|| {
        listed.iter().filter_map(|entry| entry.get("sizeOnDisk").as_integer()).sum::<i64>()
    });
    Ok(doc! { "databases": listed.into_iter().collect::<Value>(), "totalSize": total, "totalSizeMb": total.map(|bytes| bytes >> 20) }.into())
}

/// Checks that each document is valid BSON, and that each index has exactly its documents' entries.
pub(super) fn validate(call: &Call<'_>) -> Result<Reply> {
    let (namespace, tx) = (call.namespace()?, call.request.scope.read()?);
    let collection = namespace.require(&tx)?;
    let indexes: Vec<_> = collection.indexes.iter().filter(|index| index.ready).collect();
    let (mut documents, mut invalid) = (0_u64, 0_u64);
    // For each index, the entries that it should have, and how many of those it has.
    let mut tallies = vec![(0, 0); indexes.len()];
    let mut records = tx.scan(&layout::all_records(collection.id), Direction::Ascending)?;
    while let Some((key, stored)) = records.next()? {
        documents += 1;
        let Ok(doc) = Doc::from_bytes(stored.to_vec().into()) else {
            invalid += 1;
            continue;
        };
        for (index, (wanted, found)) in indexes.iter().zip(&mut tallies) {
            for entry in index::entries(&tx, &collection, index, &doc)?
                .into_iter()
                .collect::<std::collections::BTreeSet<_>>()
            {
                let (entry, value) = index.stored(entry, key)?;
                *wanted += 1;
                *found += u64::from(tx.get(&entry)?.is_some_and(|stored| stored == value));
            }
        }
    }
    let (mut errors, mut keys) = (Vec::new(), Doc::new());
    for (index, (wanted, found)) in indexes.iter().zip(tallies) {
        let stored = count_entries(&tx, &KeyRange::object(index.id))?;
        keys.set(index.name.as_str(), Value::count(stored));
        if found != wanted || stored != wanted {
            errors.push(
                format!(
                    "index {} lacks {} entries and has {} too many",
                    index.name,
                    wanted - found,
                    stored - found
                )
                .into(),
            );
        }
    }
    Ok(Reply::Doc(doc! {
        "ns": namespace.to_string(),
        "nrecords": Value::count(documents),
        "nInvalidDocuments": Value::count(invalid),
        "nIndexes": Value::count(index_spec::listing(&collection, true).len()),
        "keysPerIndex": keys,
        "valid": invalid == 0 && errors.is_empty(),
        "warnings": Vec::new(),
        "errors": errors,
    }))
}
