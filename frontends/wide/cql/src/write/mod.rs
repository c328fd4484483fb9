//! `INSERT`, `UPDATE` and `DELETE`: checking them against the table.

mod batch;
mod conditions;
mod edit;
mod insert;
mod list;
mod mutations;
mod trial;

pub(crate) use batch::{Member, run_batch};
use conditions::Guard;
use edit::Edit;
use insert::given_key_len;
use trefoil_wide::schema::Role;
use trefoil_wide::value::as_i64;
use trefoil_wide::{Result, Table, Type, invalid, require};

use crate::expr::{Compiler, Expr, Test};
use crate::restrictions::Restrictions;
use crate::run::Run;
use crate::syntax::ast::{Modify, Using, Verb};

/// Twenty years, in seconds.
pub(crate) const MAX_TTL: i64 = 630_720_000;

/// A planned write.
pub(crate) struct Write {
    pub table: Table,
    form: Form,
    timestamp: Option<Expr>,
    ttl: Option<Expr>,
    guard: Option<Guard>,
}

enum Form {
    /// Values by column position.
    Insert(Vec<(usize, Expr)>),
    InsertJson {
        json: Expr,
        keep_missing: bool,
    },
    /// An `UPDATE`, or a `DELETE` of columns.
    Edit(Restrictions, Vec<Edit>),
    DeleteRows(Restrictions),
}

/// Compiles the `TIMESTAMP` of a `USING` clause.
pub(crate) fn compile_timestamp(compiler: &mut Compiler, using: &Using) -> Result<Option<Expr>> {
    using
        .timestamp
        .as_ref()
        .map(|term| compiler.term(term, &Type::BigInt, "[timestamp]"))
        .transpose()
}

/// The value of a `USING TIMESTAMP`, if it has one.
pub(crate) fn given_timestamp(expr: Option<&Expr>, run: &Run) -> Result<Option<i64>> {
    expr.filter(|expr| !expr.is_unset(run))
        .map(|expr| Ok(as_i64(&expr.required(run, "a timestamp")?)))
        .transpose()
}

impl Write {
    pub(crate) fn compile(
        compiler: &mut Compiler,
        table: &Table,
        modify: &Modify,
    ) -> Result<Write> {
        let guard = modify
            .condition
            .as_ref()
            .map(|condition| Guard::compile(compiler, condition))
            .transpose()?;
        let form = match &modify.verb {
            Verb::Insert(names, terms) => {
                require!(
                    names.len() == terms.len(),
                    "{} columns are named, but {} values given",
                    names.len(),
                    terms.len()
                );
                let mut values: Vec<(usize, Expr)> = Vec::new();
                for (name, term) in names.iter().zip(terms) {
                    let position = table.position(name)?;
                    require!(
                        values.iter().all(|(earlier, _)| *earlier != position),
                        "column {name} is named twice"
                    );
                    values
                        .push((position, compiler.term(term, &table.columns[position].ty, name)?));
                }
                given_key_len(table, values.iter().map(|(position, _)| *position))?;
                Form::Insert(values)
            }
            Verb::InsertJson { json, keep_missing } => Form::InsertJson {
                json: compiler.term(json, &Type::Text, "[json]")?,
                keep_missing: *keep_missing,
            },
            Verb::Delete(places) if places.is_empty() => {
                Form::DeleteRows(key_restrictions(compiler, modify)?)
            }
            Verb::Delete(places) => {
                let edits = places
                    .iter()
                    .map(|place| Edit::delete(compiler, place))
                    .collect::<Result<_>>()?;
                Form::Edit(key_restrictions(compiler, modify)?, edits)
            }
            Verb::Update(assignments) => {
                let edits = assignments
                    .iter()
                    .map(|assignment| Edit::assignment(compiler, assignment))
                    .collect::<Result<_>>()?;
                Form::Edit(key_restrictions(compiler, modify)?, edits)
            }
        };
        let ttl = modify
            .using
            .ttl
            .as_ref()
            .map(|term| compiler.term(term, &Type::Int, "[ttl]"))
            .transpose()?;
        let write = Write {
            table: table.clone(),
            form,
            timestamp: compile_timestamp(compiler, &modify.using)?,
            ttl,
            guard,
        };
        write.check()?;
        Ok(write)
    }

    fn check(&self) -> Result<()> {
        let table = &self.table;
        if table.has_counters() {
            require!(
                matches!(self.form, Form::Edit(..) | Form::DeleteRows(_)),
                "counters are written with UPDATE, not INSERT"
            );
            let is_plain = self.timestamp.is_none() && self.ttl.is_none() && self.guard.is_none();
            require!(is_plain, "a write to counters takes no TIMESTAMP, TTL or condition");
        }
        require!(
            self.guard.is_none() || self.timestamp.is_none(),
            "a conditional write cannot choose its TIMESTAMP"
        );
        let (Form::Edit(restrictions, _) | Form::DeleteRows(restrictions)) = &self.form else {
            return Ok(());
        };
        let tested = self.guard.iter().flat_map(Guard::columns);
        let is_static_only = match &self.form {
            Form::Edit(_, edits) => edits
                .iter()
                .map(|edit| edit.position)
                .chain(tested)
                .all(|at| table.columns[at].role == Role::Static),
            _ if self.guard.is_none() => return Ok(()),
            _ => false,
        };
        if is_static_only {
            require!(
                !restrictions.restricts(table, Role::Clustering),
                "a write to static columns alone names no clustering column"
            );
        } else {
            require!(
                restrictions.names_rows(table),
                "this write needs every clustering column restricted by = or IN"
            );
        }
        Ok(())
    }

    /// Whether it names its rows with `IN`.
    fn has_choice(&self) -> bool {
        matches!(&self.form, Form::Edit(key, _) | Form::DeleteRows(key) if key.all().any(Test::is_choice))
    }

    /// The markers that give the partition key, if markers give all of it.
    pub(crate) fn partition_markers(&self) -> Vec<usize> {
        match &self.form {
            Form::Edit(restrictions, _) | Form::DeleteRows(restrictions) => {
                restrictions.partition_markers()
            }
            Form::InsertJson { .. } => Vec::new(),
            Form::Insert(values) => {
                let marker = |wanted: usize| match values
                    .iter()
                    .find(|(position, _)| *position == wanted)?
                {
                    (_, Expr::Marker(number)) => Some(*number),
                    _ => None,
                };
                (0..self.table.partition_key().len())
                    .map(marker)
                    .collect::<Option<_>>()
                    .unwrap_or_default()
            }
        }
    }
}

fn key_restrictions(compiler: &mut Compiler, modify: &Modify) -> Result<Restrictions> {
    let restrictions = Restrictions::compile(compiler, &modify.relations)?;
    require!(restrictions.tokens.is_empty(), "token() cannot restrict a write");
    require!(
        !restrictions.partition.is_empty(),
        "a write needs the whole partition key restricted by = or IN"
    );
    match restrictions.filters.first().map(|test| &compiler.schema.columns[test.columns.start].name)
    {
        Some(name) => Err(invalid!(
            "a write finds rows by a prefix of the primary key, which {name} does not continue"
        )),
        None => Ok(restrictions),
    }
}
