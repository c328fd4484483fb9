//! Changes to the schema.

mod index;
mod keyspace;
pub(crate) mod options;
mod table;
mod types;

pub(crate) use table::new_schema;
use trefoil_engine::rights::Right;
use trefoil_engine::{ObjectId, Scope, Transaction};
use trefoil_wide::schema::Keyspace;
use trefoil_wide::{Error, Result, catalog};
pub(crate) use types::{check_size, resolve_type};

use crate::plan::{keyspace_of, refuse_system};
use crate::syntax::ast::{Action, Definition};
use crate::{Outcome, SchemaChange};

const LONGEST_KEYSPACE_NAME: usize = 48;
const LONGEST_TABLE_NAME: usize = 222;

/// What a definition did.
enum Effect {
    /// `IF EXISTS` or `IF NOT EXISTS` made it do nothing.
    Nothing,
    Created,
    Updated,
    Dropped,
    /// It dropped an index of this table.
    IndexDropped(String),
    /// It declared an index, which must now be built.
    IndexDeclared(ObjectId),
}

impl Definition {
    /// The outcome when the object is already there, or missing: nothing if the statement allowed for that.
    fn unless_lenient(&self, error: Error) -> Result<Effect> {
        if self.lenient { Ok(Effect::Nothing) } else { Err(error) }
    }
}

pub(crate) fn run(
    scope: &Scope,
    definition: &Definition,
    current: Option<&str>,
) -> Result<Outcome> {
    let name = &definition.name.name;
    let (target, keyspace) = match definition.action {
        Action::CreateKeyspace(_) | Action::AlterKeyspace(_) | Action::DropKeyspace => {
            ("KEYSPACE", name.as_str())
        }
        Action::CreateType(_) | Action::AlterType(_) | Action::DropType => {
            ("TYPE", keyspace_of(&definition.name, current)?)
        }
        _ => ("TABLE", keyspace_of(&definition.name, current)?),
    };
    refuse_system(keyspace)?;
    let (change, name) = match scope.write(|tx| apply(tx, definition, keyspace))? {
        Effect::Nothing => return Ok(Outcome::Done),
        Effect::Created => ("CREATED", name.clone()),
        Effect::Updated => ("UPDATED", name.clone()),
        Effect::Dropped => ("DROPPED", name.clone()),
        Effect::IndexDropped(table) => ("UPDATED", table),
        Effect::IndexDeclared(index) => {
            catalog::build_index(scope, index).map(|()| ("UPDATED", name.clone()))?
        }
    };
    let name = (target != "KEYSPACE").then_some(name);
    Ok(Outcome::SchemaChange(SchemaChange { change, target, keyspace: keyspace.to_owned(), name }))
}

fn apply(tx: &Transaction, definition: &Definition, keyspace: &str) -> Result<Effect> {
    let is_on_table = matches!(definition.action, Action::AlterTable(_) | Action::DropTable);
    catalog::check_right(tx, Right::Admin, keyspace, is_on_table.then_some(&definition.name.name))?;
    let missing = || Error::NotFound(format!("keyspace {keyspace}"));
    let keyspace: Keyspace = match (catalog::keyspace(tx, keyspace)?, &definition.action) {
        (Some(found), _) => found,
        (None, Action::CreateKeyspace(options)) => return keyspace::create(tx, keyspace, options),
        (None, Action::CreateTable(_) | Action::CreateType(_) | Action::CreateIndex(_)) => {
            return Err(missing());
        }
        (None, _) => return definition.unless_lenient(missing()),
    };
    match &definition.action {
        Action::CreateKeyspace(_) => definition
            .unless_lenient(Error::AlreadyExists { keyspace: keyspace.name, table: String::new() }),
        Action::AlterKeyspace(options) => {
            keyspace::configure(tx, keyspace, options).map(|()| Effect::Updated)
        }
        Action::DropKeyspace => {
            catalog::remove_keyspace(tx, &keyspace.name).map(|()| Effect::Dropped)
        }
        Action::CreateTable(new) => table::create(tx, definition, &keyspace, new),
        Action::AlterTable(alteration) => table::alter(tx, definition, &keyspace, Some(alteration)),
        Action::DropTable => table::alter(tx, definition, &keyspace, None),
        Action::CreateType(fields) => types::create(tx, definition, keyspace, fields),
        Action::AlterType(alteration) => types::alter(tx, definition, keyspace, alteration),
        Action::DropType => types::remove(tx, definition, keyspace),
        Action::CreateIndex(new) => index::create(tx, definition, &keyspace, new),
        Action::DropIndex => index::remove(tx, definition, &keyspace),
    }
}

/// Cassandra makes directories of these names, and so restricts them. Keeping to that keeps a schema portable.
fn check_name(name: &str, longest: usize) -> Result<(), String> {
    if name.len() <= longest
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        return Ok(());
    }
    Err(format!("the name {name} must be at most {longest} letters, digits and underscores"))
}
