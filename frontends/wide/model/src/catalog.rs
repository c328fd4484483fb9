//! Keyspaces and tables in the engine's catalog.

use std::ops::Deref;
use std::sync::Arc;

use trefoil_engine::catalog::{self, Definition, Handle, Object};
use trefoil_engine::rights::Right;
use trefoil_engine::{ObjectId, Scope, Transaction, expiry, index};

use crate::changes::{self, Happening};
pub use crate::reshaped::may_have_been_reshaped;
use crate::schema::{Column, IndexSpec, Keyspace, Schema};
use crate::{Result, front_end, layout, reshaped};

impl Definition for Keyspace {
    const FRONT_END: &str = front_end::NAME;
    const KIND: &str = "keyspace";
    type Index = ();
}

impl Definition for Schema {
    const FRONT_END: &str = front_end::NAME;
    const KIND: &str = "table";
    type Index = IndexSpec;
}

/// One version of a table's definition.
#[derive(Clone, Debug)]
pub struct Table(pub(crate) Arc<Object<Schema>>);

impl Deref for Table {
    type Target = Schema;

    fn deref(&self) -> &Schema {
        &self.0.definition
    }
}

impl Table {
    /// Its indexes, oldest first, including any still being built.
    pub fn indexes(&self) -> impl Iterator<Item = &IndexSpec> {
        self.0.indexes.iter().map(|index| &index.definition)
    }

    /// The indexes that queries may use.
    pub fn ready_indexes(&self) -> impl Iterator<Item = &IndexSpec> {
        self.0.indexes.iter().filter(|index| index.ready).map(|index| &index.definition)
    }

    /// Whether this is still the definition that `tx` sees. A writer that asks conflicts with any change to it.
    pub fn is_current(&self, tx: &Transaction, handle: &Handle<Schema>) -> Result<bool> {
        let current = handle.get(tx, &[&self.keyspace, &self.name])?;
        Ok(current.is_some_and(|current| Arc::ptr_eq(&current, &self.0)))
    }

    /// Replaces the definition. The elements of dropped columns are reclaimed in the background.
    pub fn alter(&self, tx: &Transaction, schema: Schema) -> Result<()> {
        for dropped in self
            .columns
            .iter()
            .filter(|column| column.spread && schema.position_of(column.id).is_none())
        {
            expiry::schedule_now(tx, &layout::column(&self.0, dropped.id))?;
        }
        let typed = |column: &Column| (column.name.clone(), column.ty.clone());
        if self.columns.iter().map(typed).ne(schema.columns.iter().map(typed)) {
            reshaped::record(tx, &self.keyspace, &self.name)?;
        }
        Ok(catalog::alter(tx, &self.0, |object| object.definition = schema).map(drop)?)
    }

    /// Removes every row.
    pub fn truncate(&self, tx: &Transaction) -> Result<()> {
        // It is a change to the catalog, but to the user a write.
        check_right(tx, Right::Write, &self.keyspace, Some(&self.name))?;
        changes::record(tx, self, || Happening::Truncated)?;
        Ok(catalog::truncate(&tx.clone().for_caller(None), &self.0).map(drop)?)
    }

    /// Drops the table.
    pub fn remove(&self, tx: &Transaction) -> Result<()> {
        catalog::remove(tx, &self.0)?;
        reshaped::record(tx, &self.keyspace, &self.name)?;
        changes::record(tx, self, || Happening::Dropped)
    }

    /// Declares an index. Once that has committed, pass the result to [`build_index`].
    pub fn declare_index(&self, tx: &Transaction, spec: IndexSpec) -> Result<ObjectId> {
        Ok(index::create(tx, &self.0, &spec.name.clone(), false, spec)?)
    }

    /// Drops an index.
    pub fn remove_index(&self, tx: &Transaction, name: &str) -> Result<()> {
        Ok(index::remove(tx, &self.0, name).map(drop)?)
    }
}

/// What the engine calls this model.
pub const FRONT_END: &str = front_end::NAME;

/// Fails unless the caller has `right` on a keyspace, or on the table in it that is named.
pub fn check_right(
    tx: &Transaction,
    right: Right,
    keyspace: &str,
    table: Option<&str>,
) -> Result<()> {
    Ok(match table {
        Some(table) => tx.require(
            right,
            &[FRONT_END, keyspace, table],
            format_args!("table {keyspace}.{table}"),
        ),
        None => tx.require(right, &[FRONT_END, keyspace], format_args!("keyspace {keyspace}")),
    }?)
}

/// Indexes the existing rows, while writes go on.
pub fn build_index(scope: &Scope, index: ObjectId) -> Result<()> {
    index::finish::<Schema>(scope, index)
}

/// Finds a keyspace.
pub fn keyspace(tx: &Transaction, name: &str) -> Result<Option<Keyspace>> {
    Ok(catalog::get::<Keyspace>(tx, &[name])?.map(|object| object.definition.clone()))
}

/// All keyspaces, by name.
pub fn keyspaces(tx: &Transaction) -> Result<Vec<Keyspace>> {
    Ok(catalog::list::<Keyspace>(tx, &[])?.iter().map(|object| object.definition.clone()).collect())
}

/// Creates a keyspace, or replaces its definition.
pub fn save_keyspace(tx: &Transaction, keyspace: Keyspace) -> Result<()> {
    let name = [keyspace.name.clone()];
    match catalog::get::<Keyspace>(tx, &name)? {
        Some(object) => catalog::alter(tx, &object, |object| object.definition = keyspace)?,
        None => catalog::create(tx, &name, keyspace)?,
    };
    Ok(())
}

/// Drops a keyspace with its tables.
pub fn remove_keyspace(tx: &Transaction, name: &str) -> Result<()> {
    tables(tx, name)?.iter().try_for_each(|table| table.remove(tx))?;
    Ok(catalog::get::<Keyspace>(tx, &[name])?
        .map_or(Ok(()), |object| catalog::remove(tx, &object))?)
}

/// Finds a table.
pub fn table(tx: &Transaction, keyspace: &str, name: &str) -> Result<Option<Table>> {
    Ok(catalog::get(tx, &[keyspace, name])?.map(Table))
}

/// The tables of a keyspace, by name.
pub fn tables(tx: &Transaction, keyspace: &str) -> Result<Vec<Table>> {
    Ok(catalog::list(tx, &[keyspace])?.into_iter().map(Table).collect())
}

/// Creates a table whose name is free.
pub fn create_table(tx: &Transaction, mut schema: Schema) -> Result<()> {
    schema.uuid = uuid::Uuid::from_bytes(tx.engine().random_uuid()?);
    Ok(catalog::create(tx, &[schema.keyspace.clone(), schema.name.clone()], schema).map(drop)?)
}
