//! The full name of a collection, and MongoDB's rules for it.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use trefoil_engine::rights::{Caller, Right};
use trefoil_engine::{Transaction, catalog};

use crate::code::{self, INVALID_NAMESPACE};
use crate::collection::Collection;
use crate::{Result, Text, ensure, error};

const MAX_DATABASE_BYTES: usize = 63;
const MAX_NAMESPACE_BYTES: usize = 255;

/// A database and a collection in it, with valid names.
#[derive(Clone, PartialEq)]
pub struct Namespace {
    /// The database's name.
    pub database: Text,
    /// The collection's name.
    pub collection: Text,
}

/// Refuses a name that no database can have.
pub fn check_database_name(name: &str) -> Result<()> {
    let valid = (1..=MAX_DATABASE_BYTES).contains(&name.len())
        && !name.bytes().any(|byte| matches!(byte, b'/' | b'\\' | b'.' | b' ' | b'"' | b'$' | 0));
    ensure!(valid, INVALID_NAMESPACE, "Invalid database name: '{name}'");
    Ok(())
}

/// Documents take their rights from their database.
pub fn check_right(caller: Option<&Arc<Caller>>, right: Right, database: &str) -> Result<()> {
    let Some(caller) = caller else { return Ok(()) };
    Ok(caller.require(right, &[crate::FRONT_END, database], format_args!("database {database}"))?)
}

impl Namespace {
    /// Fails if no collection can have this name.
    pub fn new(database: &Text, collection: impl Into<Text>) -> Result<Self> {
        let collection = collection.into();
        check_database_name(database)?;
        let valid =
            !collection.is_empty() && !collection.starts_with('.') && !collection.contains('\0');
        ensure!(valid, INVALID_NAMESPACE, "Invalid collection name: '{collection}'");
        Ok(Self { database: database.clone(), collection })
    }

    /// Reads `database.collection`.
    pub fn parse(name: &str) -> Result<Self> {
        let (database, collection) = name
            .split_once('.')
            .ok_or_else(|| error!(INVALID_NAMESPACE, "'{name}' is not database.collection"))?;
        Self::new(&database.into(), collection)
    }

    /// The stricter rules for a name that is about to exist.
    pub fn check_creatable(&self) -> Result<()> {
        let name = &*self.collection;
        let reserved = name.starts_with("system.") && !matches!(name, "system.views" | "system.js");
        ensure!(
            !reserved && !name.contains('$'),
            INVALID_NAMESPACE,
            "Invalid collection name: '{name}'"
        );
        let short = self.database.len() + 1 + name.len() <= MAX_NAMESPACE_BYTES;
        ensure!(
            short,
            INVALID_NAMESPACE,
            "the name '{self}' is longer than {MAX_NAMESPACE_BYTES} bytes"
        );
        Ok(())
    }

    /// Refuses `system.views`, which is there only to be listed. Dumps leave out whatever it holds.
    pub fn check_holds_documents(&self) -> Result<()> {
        ensure!(self.collection != "system.views", INVALID_NAMESPACE, "{self} is reserved");
        Ok(())
    }

    /// Its name in the catalog.
    pub fn parts(&self) -> [&str; 2] {
        [&self.database, &self.collection]
    }

    /// The collection or view of this name. A writer needs to read too, since replies tell what matched.
    pub fn find(&self, tx: &Transaction) -> Result<Option<Arc<Collection>>> {
        check_right(tx.caller(), Right::Read, &self.database)?;
        Ok(catalog::get(tx, &self.parts())?)
    }

    /// As [`Self::find`], through a handle that is used for this name alone.
    pub fn find_through(
        &self,
        tx: &Transaction,
        handle: &catalog::Handle<crate::collection::Definition>,
    ) -> Result<Option<Arc<Collection>>> {
        check_right(tx.caller(), Right::Read, &self.database)?;
        Ok(handle.get(tx, &self.parts())?)
    }

    /// The collection of this name. A view is an error.
    pub fn find_stored(&self, tx: &Transaction) -> Result<Option<Arc<Collection>>> {
        let found = self.find(tx)?;
        let is_view = found.as_ref().is_some_and(|found| found.definition.view().is_some());
        ensure!(
            !is_view,
            code::COMMAND_NOT_SUPPORTED_ON_VIEW,
            "Namespace {self} is a view, not a collection"
        );
        Ok(found)
    }

    /// Like [`find_stored`](Self::find_stored), for one that must exist.
    pub fn require(&self, tx: &Transaction) -> Result<Arc<Collection>> {
        self.find_stored(tx)?.ok_or_else(|| self.not_found())
    }

    /// The error for a collection that does not exist.
    pub fn not_found(&self) -> crate::Error {
        error!(code::NAMESPACE_NOT_FOUND, "ns does not exist: {self}")
    }
}

impl Display for Namespace {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.database, self.collection)
    }
}
