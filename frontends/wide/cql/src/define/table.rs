//! Creating, altering and dropping tables.

use std::collections::HashSet;

use trefoil_engine::Transaction;
use trefoil_wide::schema::{Column, Keyspace, Role, Schema};
use trefoil_wide::{Error, Result, Table, Type, catalog, invalid, require};

use super::{Effect, LONGEST_TABLE_NAME, check_name, options, resolve_type};
use crate::syntax::ast::{Alteration, Definition, NewColumn, NewTable};

/// Each column of the primary key takes a share of the engine's key.
const MAX_KEY_COLUMNS: usize = 40;
const MAX_COLUMNS: usize = 4096;

pub(super) fn create(
    tx: &Transaction,
    definition: &Definition,
    keyspace: &Keyspace,
    new: &NewTable,
) -> Result<Effect> {
    let name = &definition.name.name;
    if catalog::table(tx, &keyspace.name, name)?.is_some() {
        return definition.unless_lenient(Error::AlreadyExists {
            keyspace: keyspace.name.clone(),
            table: name.clone(),
        });
    }
    check_name(name, LONGEST_TABLE_NAME).map_err(Error::Configuration)?;
    catalog::create_table(tx, new_schema(keyspace, name, new)?).map(|()| Effect::Created)
}

pub(crate) fn new_schema(keyspace: &Keyspace, name: &str, new: &NewTable) -> Result<Schema> {
    let [(partition, clustering)] = &new.keys[..] else {
        return Err(invalid!("table {name} needs exactly one PRIMARY KEY"));
    };
    require!(
        partition.len() + clustering.len() <= MAX_KEY_COLUMNS,
        "a primary key may have at most {MAX_KEY_COLUMNS} columns"
    );
    require!(new.columns.len() <= MAX_COLUMNS, "a table may have at most {MAX_COLUMNS} columns");
    let mut names = HashSet::new();
    let mut rest = Vec::new();
    for column in &new.columns {
        require!(names.insert(&column.name), "column {} is defined twice", column.name);
        rest.push(new_column(keyspace, column, !clustering.is_empty())?);
    }
    let mut columns = Vec::new();
    for (name, role) in partition
        .iter()
        .map(|name| (name, Role::Partition))
        .chain(clustering.iter().map(|name| (name, Role::Clustering)))
    {
        let found = rest.iter().position(|column| column.name == *name);
        let column = rest.remove(found.ok_or_else(|| {
            invalid!("the PRIMARY KEY names {name}, which is undefined or named twice")
        })?);
        require!(
            column.role != Role::Static,
            "static column {name} cannot be part of the primary key"
        );
        require!(!column.spread, "{name} must be frozen to be part of the primary key");
        require!(
            column.ty != Type::Counter && !column.ty.mentions_duration(),
            "a {} cannot be part of the primary key",
            column.ty
        );
        columns.push(Column { role, ..column });
    }
    for (position, (name, descending)) in new.order.iter().enumerate() {
        require!(
            clustering.get(position) == Some(name),
            "CLUSTERING ORDER must list the clustering columns in order; {name} does not fit"
        );
        columns[partition.len() + position].descending = *descending;
    }
    let counters = rest.iter().filter(|column| column.ty == Type::Counter).count();
    require!(
        counters == 0 || counters == rest.len(),
        "a table cannot mix counters with other columns"
    );
    columns.extend(rest);
    let mut schema = Schema::new(&keyspace.name, name, columns);
    options::apply(&mut schema, &new.options)?;
    Ok(schema)
}

fn new_column(
    keyspace: &Keyspace,
    NewColumn { name, ty, is_static }: &NewColumn,
    has_clustering: bool,
) -> Result<Column> {
    let (ty, spread) = resolve_type(Some(keyspace), ty, false)?;
    require!(
        has_clustering || !is_static,
        "static column {name} needs a table with clustering columns"
    );
    if let Type::User(user) = &ty {
        require!(
            !spread || user.fields.iter().all(|field| !field.unfrozen),
            "{ty} holds a collection that is not frozen, so {name} must be frozen"
        );
    }
    Ok(Column::new(name, ty, if *is_static { Role::Static } else { Role::Regular }, spread))
}

/// Alters a table or, given no alteration, drops it.
pub(super) fn alter(
    tx: &Transaction,
    definition: &Definition,
    keyspace: &Keyspace,
    alteration: Option<&Alteration>,
) -> Result<Effect> {
    let name = &definition.name.name;
    let Some(table) = catalog::table(tx, &keyspace.name, name)? else {
        return definition
            .unless_lenient(Error::NotFound(format!("table {}.{name}", keyspace.name)));
    };
    let mut schema = Schema::clone(&table);
    match alteration {
        None => return table.remove(tx).map(|()| Effect::Dropped),
        Some(Alteration::Options(given)) => options::apply(&mut schema, given)?,
        Some(Alteration::Add { columns, lenient }) => {
            for column in columns {
                if schema.position(&column.name).is_ok() {
                    require!(*lenient, "column {} already exists", column.name);
                } else {
                    add(
                        &mut schema,
                        new_column(keyspace, column, !table.clustering().is_empty())?,
                    )?;
                }
            }
        }
        Some(Alteration::Drop { columns, lenient }) => {
            for name in columns.iter().filter(|name| !lenient || table.position(name).is_ok()) {
                let position = unindexed(&table, &schema, name)?;
                require!(
                    !schema.columns[position].is_key(),
                    "{name} is part of the primary key, and cannot be dropped"
                );
                schema.drop_column(position, tx.now().millis());
                tx.makes_room();
            }
        }
        Some(Alteration::Rename { pairs, lenient }) => {
            for (from, to) in
                pairs.iter().filter(|(from, _)| !lenient || table.position(from).is_ok())
            {
                let position = unindexed(&table, &schema, from)?;
                require!(
                    schema.columns[position].is_key(),
                    "only primary key columns can be renamed, and {from} is not one"
                );
                require!(schema.position(to).is_err(), "column {to} already exists");
                schema.columns[position].name.clone_from(to);
            }
        }
    }
    let names = |schema: &Schema| {
        schema.columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>()
    };
    if !matches!(alteration, Some(Alteration::Options(_))) && names(&schema) == names(&table) {
        return Ok(Effect::Nothing);
    }
    table.alter(tx, schema).map(|()| Effect::Updated)
}

fn add(schema: &mut Schema, column: Column) -> Result<()> {
    require!(schema.columns.len() < MAX_COLUMNS, "a table may have at most {MAX_COLUMNS} columns");
    if let Some((old, _)) = schema.dropped.iter().find(|(old, _)| old.name == column.name) {
        let is_alike = (&old.ty, old.role, old.spread) == (&column.ty, column.role, column.spread)
            && old.ty != Type::Counter;
        require!(
            is_alike,
            "{} was dropped as a {}, and can only come back as it was; a counter cannot come back",
            old.name,
            old.ty
        );
    }
    let held_counters =
        schema.has_counters() || schema.dropped.iter().any(|(old, _)| old.ty == Type::Counter);
    if held_counters != (column.ty == Type::Counter) {
        return Err(Error::Configuration("a table cannot mix counters with other columns".into()));
    }
    schema.add_columns(vec![column]);
    Ok(())
}

/// The position of a column that no index depends on.
fn unindexed(table: &Table, schema: &Schema, name: &str) -> Result<usize> {
    let position = schema.position(name)?;
    match table.indexes().find(|index| index.column == schema.columns[position].id) {
        Some(index) => {
            Err(invalid!("drop index {} first, which depends on column {name}", index.name))
        }
        None => Ok(position),
    }
}
