//! Planning a whole statement against the tables as they are now.

use std::collections::HashMap;
use std::sync::Arc;

use trefoil_engine::Transaction;
use trefoil_engine::catalog::Handle;
use trefoil_wide::schema::Schema;
use trefoil_wide::{Error, Result, Table, Type, catalog, invalid, require};

use crate::expr::{Compiler, Expr};
use crate::select::{Query, Source};
use crate::syntax::ast::{Batch, Modify, Name, Statement};
use crate::write::{Write, compile_timestamp};
use crate::{BatchKind, Param, Spec, system};

/// What a statement takes and gives.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// Its bind markers, in order.
    pub markers: Vec<Spec>,
    /// Which markers give the partition key, if they give all of it.
    pub partition_markers: Vec<usize>,
    /// The columns of its result, if it is a query.
    pub columns: Option<Arc<[Spec]>>,
    /// Whether `ALTER` can change those columns, as it can under `*` and in user types.
    pub may_change: bool,
    /// Whether it reads about as much as it returns, and so ends soon.
    pub is_brief: bool,
}

impl Shape {
    /// Puts values that were given by name into the order of the markers.
    pub fn arrange(&self, named: HashMap<String, Param>) -> Result<Vec<Param>> {
        let value = |marker: &Spec| {
            named
                .get(&marker.name)
                .cloned()
                .ok_or_else(|| invalid!("no value is given for {}", marker.name))
        };
        self.markers.iter().map(value).collect()
    }

    /// Refuses to run for a client whose idea of the statement would make it misread or miswrite values.
    pub fn check_against(self: &Arc<Shape>, believed: Option<&Arc<Shape>>) -> Result<()> {
        let is_stale =
            believed.filter(|believed| !Arc::ptr_eq(believed, self)).is_some_and(|believed| {
                believed.markers != self.markers
                    || believed.partition_markers != self.partition_markers
                    || believed.columns != self.columns
            });
        if is_stale { Err(Error::Stale) } else { Ok(()) }
    }
}

pub(crate) struct Plan {
    pub shape: Arc<Shape>,
    pub work: Work,
    /// The definitions that it was planned against.
    tables: Vec<(Table, Handle<Schema>)>,
}

pub(crate) enum Work {
    Query(Arc<Query>),
    /// A batch, or with no `kind` a single write.
    Writes {
        writes: Vec<Write>,
        kind: Option<BatchKind>,
        timestamp: Option<Expr>,
    },
    /// It is run straight from its syntax tree.
    Unplanned,
}

/// The keyspace that `name` is in.
pub(crate) fn keyspace_of<'a>(name: &'a Name, current: Option<&'a str>) -> Result<&'a str> {
    let keyspace = name.keyspace.as_deref().or(current);
    keyspace.ok_or_else(|| {
        invalid!(
            "No keyspace has been specified for {0}. USE a keyspace, or write keyspace.{0}",
            name.name
        )
    })
}

pub(crate) fn refuse_system(keyspace: &str) -> Result<()> {
    if system::has_keyspace(keyspace) {
        Err(Error::Unauthorized(format!("keyspace {keyspace} cannot be changed")))
    } else {
        Ok(())
    }
}

/// Finds a table that may be written.
pub fn stored_table(tx: &Transaction, keyspace: &str, name: &str) -> Result<Table> {
    refuse_system(keyspace)?;
    match catalog::table(tx, keyspace, name)? {
        Some(table) => Ok(table),
        None if catalog::keyspace(tx, keyspace)?.is_none() => {
            Err(Error::NotFound(format!("keyspace {keyspace}")))
        }
        None => Err(Error::NotFound(format!("table {keyspace}.{name}"))),
    }
}

impl Plan {
    /// Whether it is a query that names one row by its whole key.
    pub(crate) fn is_point_read(&self) -> bool {
        matches!(&self.work, Work::Query(query) if query.point.is_some())
    }

    pub(crate) fn new(
        tx: &Transaction,
        statement: &Statement,
        current: Option<&str>,
    ) -> Result<Plan> {
        let mut planner = Planner { tx, current, markers: Vec::new(), tables: Vec::new() };
        let work = match statement {
            Statement::Select(select) => {
                let (keyspace, name) = (keyspace_of(&select.table, current)?, &select.table.name);
                let source = if system::has_keyspace(keyspace) {
                    Source::System(system::table(keyspace, name)?)
                } else {
                    Source::Stored(planner.table(&select.table)?)
                };
                let mut compiler = Compiler::new(tx, source.schema());
                let query = Query::compile(&mut compiler, &source, select)?;
                planner.markers = compiler.markers;
                Work::Query(Arc::new(query))
            }
            Statement::Modify(modify) => {
                Work::Writes { writes: vec![planner.write(modify)?], kind: None, timestamp: None }
            }
            Statement::Batch(batch) => planner.batch(batch)?,
            _ => Work::Unplanned,
        };
        planner.markers.sort_by_key(|(number, _)| *number);
        let mut shape = Shape {
            markers: planner.markers.into_iter().map(|(_, marker)| marker).collect(),
            ..Shape::default()
        };
        match (&work, statement) {
            (Work::Query(query), Statement::Select(select)) => {
                let has_user_type =
                    |column: &Spec| column.ty.mentions(&|ty| matches!(ty, Type::User(_)));
                shape.partition_markers = query.restrictions.partition_markers();
                shape.columns = Some(query.columns.clone());
                shape.may_change =
                    select.selectors.is_empty() || query.columns.iter().any(has_user_type);
                shape.is_brief = query.is_brief();
            }
            (Work::Writes { writes, .. }, _) if planner.tables.len() == 1 => {
                shape.partition_markers =
                    writes.last().map(Write::partition_markers).unwrap_or_default();
            }
            _ => {}
        }
        let tables = planner.tables.into_iter().map(|table| (table, Handle::default())).collect();
        Ok(Plan { shape: Arc::new(shape), work, tables })
    }

    pub(crate) fn is_current(&self, tx: &Transaction) -> Result<bool> {
        self.tables
            .iter()
            .try_fold(true, |all, (table, handle)| Ok(all && table.is_current(tx, handle)?))
    }
}

struct Planner<'a> {
    tx: &'a Transaction,
    current: Option<&'a str>,
    markers: Vec<(usize, Spec)>,
    tables: Vec<Table>,
}

impl Planner<'_> {
    fn table(&mut self, name: &Name) -> Result<Table> {
        let table = stored_table(self.tx, keyspace_of(name, self.current)?, &name.name)?;
        if self.tables.iter().all(|known| known.uuid != table.uuid) {
            self.tables.push(table.clone());
        }
        Ok(table)
    }

    fn write(&mut self, modify: &Modify) -> Result<Write> {
        let table = self.table(&modify.table)?;
        let mut compiler = Compiler::new(self.tx, &table);
        let write = Write::compile(&mut compiler, &table, modify)?;
        self.markers.append(&mut compiler.markers);
        Ok(write)
    }

    fn batch(&mut self, batch: &Batch) -> Result<Work> {
        require!(batch.using.ttl.is_none(), "a batch takes no TTL; give one to each statement");
        let writes: Vec<Write> =
            batch.members.iter().map(|member| self.write(member)).collect::<Result<_>>()?;
        let mut timestamp = None;
        if let Some(first) = writes.first() {
            let mut compiler = Compiler::new(self.tx, &first.table);
            timestamp = compile_timestamp(&mut compiler, &batch.using)?;
            self.markers.append(&mut compiler.markers);
        }
        Ok(Work::Writes { writes, kind: Some(batch.kind), timestamp })
    }
}
