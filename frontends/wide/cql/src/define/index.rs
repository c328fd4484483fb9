//! Creating and dropping indexes.

use trefoil_engine::Transaction;
use trefoil_wide::schema::{Column, IndexSpec, IndexTarget, Keyspace, Role};
use trefoil_wide::{Error, Result, Table, Type, catalog, invalid, require};

use super::{Effect, LONGEST_TABLE_NAME, check_name};
use crate::plan::stored_table;
use crate::syntax::ast::{Definition, NewIndex};

const ATTACHED_CLASSES: [&str; 3] =
    ["sai", "storageattachedindex", "org.apache.cassandra.index.sai.storageattachedindex"];
const CLASSIC_CLASS: &str = "legacy_local_table";

fn owner<'a>(tables: &'a [Table], index: &str) -> Option<&'a Table> {
    tables.iter().find(|table| table.indexes().any(|own| own.name == index))
}

pub(super) fn create(
    tx: &Transaction,
    definition: &Definition,
    keyspace: &Keyspace,
    new: &NewIndex,
) -> Result<Effect> {
    let (table, tables) = (
        stored_table(tx, &keyspace.name, &definition.name.name)?,
        catalog::tables(tx, &keyspace.name)?,
    );
    if let Some(name) = &new.name {
        check_name(name, LONGEST_TABLE_NAME).map_err(Error::Configuration)?;
        if owner(&tables, name).is_some() {
            return definition.unless_lenient(invalid!("index {name} already exists"));
        }
    }
    let column = &table.columns[table.position(&new.column)?];
    let class = new.class.clone().filter(|class| !class.eq_ignore_ascii_case(CLASSIC_CLASS));
    if let Some(class) = &class {
        let is_attached = ATTACHED_CLASSES.contains(&class.to_lowercase().as_str());
        if !is_attached {
            return Err(Error::Unsupported(format!(
                "the index class {class}; it has 'sai' and the classic kind"
            )));
        }
    }
    if class.is_some() && matches!(column.ty, Type::Vector(..)) {
        return Err(Error::Unsupported("vector search".into()));
    }
    require!(!table.has_counters(), "a table of counters cannot be indexed");
    require!(
        !column.ty.mentions_duration(),
        "{} holds durations, which cannot be indexed",
        column.name
    );
    require!(
        column.role != Role::Partition || table.partition_key().len() > 1,
        "{} is the whole partition key",
        column.name
    );
    for (option, setting) in &new.options {
        let is_known = matches!(option.as_str(), "case_sensitive" | "normalize")
            || (option == "ascii" && setting == "false");
        if !(class.is_some() && is_known) {
            return Err(Error::Unsupported(format!("the index option {option} here")));
        }
        require!(
            setting.to_lowercase().parse::<bool>().is_ok(),
            "the index option {option} is true or false"
        );
        require!(column.ty.mentions(&Type::is_text), "the index option {option} applies to text");
    }
    let target = target(column, new.target)?;
    let is_same = |index: &&IndexSpec| {
        (index.column, index.target, index.class.is_some()) == (column.id, target, class.is_some())
    };
    if let Some(same) = table.indexes().find(is_same) {
        return definition.unless_lenient(invalid!("index {} already covers this", same.name));
    }
    let stem = format!("{}_{}_idx", table.name, column.name)
        .replace(|symbol: char| !symbol.is_ascii_alphanumeric() && symbol != '_', "");
    let mut generated =
        (0..).map(|count| if count == 0 { stem.clone() } else { format!("{stem}_{count}") });
    let name = new
        .name
        .clone()
        .or_else(|| generated.find(|name| owner(&tables, name).is_none()))
        .unwrap_or_default();
    table
        .declare_index(
            tx,
            IndexSpec { name, column: column.id, target, class, options: new.options.clone() },
        )
        .map(Effect::IndexDeclared)
}

fn target(
    Column { name, ty, spread, .. }: &Column,
    asked: Option<IndexTarget>,
) -> Result<IndexTarget> {
    match (ty, spread, asked) {
        (Type::User(_), true, _) => Err(invalid!("{name} must be frozen to be indexed")),
        (_, true, None | Some(IndexTarget::Values)) => Ok(IndexTarget::Values),
        (Type::Map(..), true, Some(target @ (IndexTarget::Keys | IndexTarget::Entries))) => {
            Ok(target)
        }
        (_, false, _) if asked == ty.is_collection().then_some(IndexTarget::Full) => {
            Ok(IndexTarget::Full)
        }
        _ => Err(invalid!(
            "{name} is a {}: FULL() is for frozen collections, VALUES() for others, and KEYS() and ENTRIES() for their maps",
            ty.declaration(*spread)
        )),
    }
}

pub(super) fn remove(
    tx: &Transaction,
    definition: &Definition,
    keyspace: &Keyspace,
) -> Result<Effect> {
    let name = &definition.name.name;
    match owner(&catalog::tables(tx, &keyspace.name)?, name) {
        Some(table) => {
            table.remove_index(tx, name).map(|()| Effect::IndexDropped(table.name.clone()))
        }
        None => {
            definition.unless_lenient(Error::NotFound(format!("index {}.{name}", keyspace.name)))
        }
    }
}
