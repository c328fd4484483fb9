//! Loading rows of plain text, as a CSV file holds them.

use trefoil_engine::{Scope, Transaction};
use trefoil_wide::schema::{Column, Role};
use trefoil_wide::value::text;
use trefoil_wide::{Result, Table, Type, invalid, require};

use crate::call::{Action, Call, Operation, Operator, Target};
use crate::expr::{Compiler, Expr};
use crate::run::about;
use crate::{Cql, Param, Prepared, Request, syntax};

/// Inserts rows whose fields come in the order of a header. In a table of counters it adds them.
pub struct Importer {
    table: Table,
    /// The position of each field's column.
    positions: Vec<usize>,
    row: Write,
    /// For a partition that has static values and no row.
    statics: Option<Write>,
}

/// A statement, and the field that each of its markers takes.
struct Write {
    statement: Prepared,
    fields: Vec<usize>,
}

impl Write {
    fn new(table: &Table, positions: &[usize], is_wanted: fn(&Column) -> bool) -> Write {
        let column = |field: &usize| &table.columns[positions[*field]];
        let wanted = (0..positions.len()).filter(|field| is_wanted(column(field)));
        let (key, others): (Vec<_>, Vec<_>) = wanted.partition(|field| column(field).is_key());
        let name = |field: &usize| column(field).name.clone();
        let fields = [&others[..], &key].concat();
        let call = if table.has_counters() {
            let sums = others.iter().map(|field| (name(field), Target::Whole, Operation::Add));
            let update = Call::new(table, Action::Update(sums.collect()));
            key.iter().fold(update, |call, field| call.test(&name(field), Operator::Equal))
        } else {
            Call::new(table, Action::Insert(fields.iter().map(name).collect()))
        };
        Write { statement: Prepared::of(&call), fields }
    }
}

impl Importer {
    /// An importer for rows that hold the columns named in `header`.
    pub fn new(scope: &Scope, table: Table, header: &[String]) -> Result<Importer> {
        let positions: Vec<usize> =
            header.iter().map(|name| table.position(name)).collect::<Result<_>>()?;
        let row = Write::new(&table, &positions, |_| true);
        row.statement.shape(scope)?;
        let has_statics = positions.iter().any(|at| table.columns[*at].role == Role::Static);
        let statics = has_statics.then(|| Write::new(&table, &positions, is_of_partition));
        Ok(Importer { table, positions, row, statics })
    }

    /// Inserts one row. Collections, tuples and user types are written as CQL literals.
    pub fn insert(&self, cql: &Cql, tx: &Transaction, fields: &[Option<String>]) -> Result<()> {
        require!(
            fields.len() == self.positions.len(),
            "expected {} fields, found {}",
            self.positions.len(),
            fields.len()
        );
        let column = |field: usize| &self.table.columns[self.positions[field]];
        let has_no_row =
            || (0..fields.len()).all(|at| fields[at].is_none() || is_of_partition(column(at)));
        let write = self.statics.as_ref().filter(|_| has_no_row()).unwrap_or(&self.row);
        let params = write.fields.iter().map(|&at| match &fields[at] {
            Some(field) => self.param(tx, column(at), field),
            None if column(at).ty == Type::Counter => Ok(Param::Unset),
            None => Ok(Param::Null),
        });
        let request = Request { params: params.collect::<Result<_>>()?, ..Request::default() };
        cql.execute(&tx.scope(), &write.statement, &request).map(drop)
    }

    fn param(
        &self,
        tx: &Transaction,
        Column { name, ty, .. }: &Column,
        field: &str,
    ) -> Result<Param> {
        let field = if ty.is_text() { field } else { field.trim() };
        if ty.is_native() {
            return text::parse(ty, field).map(Param::Value).map_err(about(name));
        }
        let literal = syntax::parse_term(field)
            .map_err(|cause| invalid!("{name}: not a CQL literal: {cause}"))?;
        match Compiler::new(tx, &self.table).term(&literal, ty, name)? {
            Expr::Constant(value) => Ok(value.map_or(Param::Null, Param::Value)),
            _ => Err(invalid!("{name}: a field holds a literal, not a function or a marker")),
        }
    }
}

fn is_of_partition(column: &Column) -> bool {
    matches!(column.role, Role::Partition | Role::Static)
}
