//! Parsed statements, and the bounded registry that finds them again by id.

use std::collections::HashMap;
use std::sync::Arc;

use md5::{Digest, Md5};
use parking_lot::Mutex;
use trefoil_engine::rights::Right;
use trefoil_engine::{Scope, Transaction};
use trefoil_wide::{Result, catalog};

use crate::call::Call;
use crate::plan::{Plan, Shape, keyspace_of};
use crate::syntax::ast::{Name, Statement};
use crate::{Control, RoleStatement, syntax, system};

/// Roughly what the registry may hold, in bytes. A client prepares again what has been forgotten.
const REGISTRY_BYTES: usize = 16 << 20;
/// A guess at a statement's memory: this much, and [`BYTES_PER_CHARACTER`] for its text.
const BYTES_PER_STATEMENT: usize = 2048;
const BYTES_PER_CHARACTER: usize = 16;
const OPENING_BYTES: usize = 500;

/// A digest of a statement's text, and of the current keyspace if it relies on that. It is the same after a restart.
pub type StatementId = [u8; 16];

/// A statement that can be run many times.
pub struct Prepared {
    pub(crate) statement: Statement,
    /// The keyspace of names that give none.
    pub(crate) keyspace: Option<String>,
    opening: Box<str>,
    plan: Mutex<Option<Arc<Plan>>>,
}

impl Prepared {
    /// Parses one statement. Its names are looked up when it runs.
    pub fn parse(text: &str, keyspace: Option<&str>) -> Result<Prepared> {
        Ok(Prepared {
            statement: syntax::parse(text)?,
            keyspace: keyspace.map(str::to_owned),
            opening: text[..text.floor_char_boundary(OPENING_BYTES)].into(),
            plan: Mutex::new(None),
        })
    }

    /// The statement that says what `call` does.
    pub fn of(call: &Call) -> Prepared {
        Prepared {
            statement: call.statement(),
            keyspace: None,
            opening: "".into(),
            plan: Mutex::new(None),
        }
    }

    /// What it does to the transaction, if it is `BEGIN`, `COMMIT` or `ROLLBACK`.
    pub fn control(&self) -> Option<Control> {
        if let Statement::Control(control) = self.statement { Some(control) } else { None }
    }

    /// What it says and the keyspace of names that give none, if it is about roles or permissions.
    pub fn roles(&self) -> Option<(&RoleStatement, Option<&str>)> {
        let Statement::Roles(roles) = &self.statement else { return None };
        Some((roles, self.keyspace.as_deref()))
    }

    /// The start of its text.
    pub fn opening(&self) -> &str {
        &self.opening
    }

    /// Whether its text means the same where `keyspace` is the current one.
    pub fn is_same_in(&self, keyspace: Option<&str>) -> bool {
        self.statement.is_qualified() || self.keyspace.as_deref() == keyspace
    }

    /// Whether a table that it names may once have had other columns, and so given it another shape.
    pub fn may_have_changed(&self, scope: &Scope) -> Result<bool> {
        let tables = match &self.statement {
            Statement::Select(select) => vec![&select.table],
            Statement::Modify(modify) => vec![&modify.table],
            Statement::Batch(batch) => batch.members.iter().map(|it| &it.table).collect(),
            _ => Vec::new(),
        };
        let tx = scope.read()?;
        for table in tables {
            let keyspace = keyspace_of(table, self.keyspace.as_deref())?;
            if catalog::may_have_been_reshaped(&tx, keyspace, &table.name)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether it is `USE`.
    pub fn is_use(&self) -> bool {
        matches!(self.statement, Statement::Use(_))
    }

    /// Whether it is an `INSERT`, `UPDATE`, `DELETE` or batch.
    pub fn is_write(&self) -> bool {
        matches!(self.statement, Statement::Modify(_) | Statement::Batch(_))
    }

    pub(crate) fn only_deletes(&self) -> bool {
        use crate::syntax::ast::{Modify, Verb};
        let deletes = |modify: &Modify| matches!(modify.verb, Verb::Delete(_));
        match &self.statement {
            Statement::Modify(modify) => deletes(modify),
            Statement::Batch(batch) => batch.members.iter().all(deletes),
            _ => false,
        }
    }

    /// Whether it is a `SELECT`.
    pub fn is_query(&self) -> bool {
        matches!(self.statement, Statement::Select(_))
    }

    /// What it takes and gives under the present schema.
    pub fn shape(&self, scope: &Scope) -> Result<Arc<Shape>> {
        Ok(self.plan(&scope.read()?)?.shape.clone())
    }

    /// Statements and their plans are shared among all callers, so this comes before each use.
    fn check_rights(&self, tx: &Transaction) -> Result<()> {
        let check = |right, table: &Name| match keyspace_of(table, self.keyspace.as_deref())? {
            // Drivers must read these, which show only what the caller may see.
            keyspace if system::has_keyspace(keyspace) => Ok(()),
            keyspace => catalog::check_right(tx, right, keyspace, Some(&table.name)),
        };
        let writes = match &self.statement {
            Statement::Select(select) => return check(Right::Read, &select.table),
            Statement::Modify(modify) => std::slice::from_ref(&**modify),
            Statement::Batch(batch) => &batch.members,
            _ => &[],
        };
        writes.iter().try_for_each(|write| {
            check(Right::Write, &write.table)?;
            // A condition that fails answers with the row.
            if write.condition.is_some() { check(Right::Read, &write.table) } else { Ok(()) }
        })
    }

    /// Whether it named one row when it was last planned.
    pub(crate) fn was_point_read(&self) -> bool {
        self.plan.lock().as_ref().is_some_and(|plan| plan.is_point_read())
    }

    pub(crate) fn plan(&self, tx: &Transaction) -> Result<Arc<Plan>> {
        if tx.caller().is_some() {
            self.check_rights(tx)?;
        }
        let known = self.plan.lock().clone();
        if let Some(plan) = known
            && plan.is_current(tx)?
        {
            return Ok(plan);
        }
        let plan = Arc::new(Plan::new(tx, &self.statement, self.keyspace.as_deref())?);
        *self.plan.lock() = Some(plan.clone());
        Ok(plan)
    }
}

pub(crate) fn statement_id(text: &str, keyspace: Option<&str>) -> StatementId {
    Md5::new()
        .chain_update(keyspace.unwrap_or_default())
        .chain_update([0])
        .chain_update(text)
        .finalize()
        .into()
}

/// A statement in the registry.
#[derive(Clone)]
pub(crate) struct Registered {
    pub prepared: Arc<Prepared>,
    /// The shape that clients were last told.
    pub announced: Arc<Shape>,
    bytes: usize,
}

/// Two generations: when the young one is full the old one goes, and a statement that is used moves to the young.
#[derive(Default)]
pub(crate) struct Registry {
    young: HashMap<StatementId, Registered>,
    old: HashMap<StatementId, Registered>,
    young_bytes: usize,
}

impl Registry {
    pub(crate) fn get(&mut self, id: &StatementId) -> Option<Registered> {
        if let Some(entry) = self.old.remove(id) {
            self.keep(*id, entry);
        }
        self.young.get(id).cloned()
    }

    pub(crate) fn insert(
        &mut self,
        id: StatementId,
        text: &str,
        prepared: Arc<Prepared>,
        announced: Arc<Shape>,
    ) {
        self.old.remove(&id);
        self.keep(
            id,
            Registered {
                prepared,
                announced,
                bytes: BYTES_PER_STATEMENT + BYTES_PER_CHARACTER * text.len(),
            },
        );
    }

    fn keep(&mut self, id: StatementId, entry: Registered) {
        self.young_bytes -= self.young.remove(&id).map_or(0, |replaced| replaced.bytes);
        if self.young_bytes + entry.bytes > REGISTRY_BYTES / 2 {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += entry.bytes;
        self.young.insert(id, entry);
    }
}
