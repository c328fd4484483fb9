//! Typed expressions, and how they are evaluated.

mod compile;
mod selectors;
mod test;

pub(crate) use compile::Compiler;
pub(crate) use test::Test;
use trefoil_wide::schema::Schema;
use trefoil_wide::value::{self, as_i64, composite, order};
use trefoil_wide::{Cell, Datum, Fetch, Result, Row, Type, Value, invalid};

use crate::functions::Body;
use crate::run::Run;

/// A term whose names and types are settled.
pub(crate) enum Expr {
    Constant(Option<Value>),
    Marker(usize),
    /// A collection, tuple, user type or vector from its parts.
    Build(Type, Vec<Expr>),
    Call(Body, Vec<Expr>),
    Column(usize),
    /// The result of the statement's aggregate with this number.
    Aggregate(usize),
    /// A part of a composite value of the given type.
    Part(Type, Box<Expr>, Box<Selection>),
    /// What is known about the cells behind a column, or a part of one.
    Metadata(Metadata, Box<Expr>),
}

pub(crate) enum Selection {
    Field(usize),
    Element(Expr),
    /// Both ends are included.
    Slice(Option<Expr>, Option<Expr>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Metadata {
    WriteTime,
    MaxWriteTime,
    Ttl,
}

/// What an expression can see.
pub(crate) struct Env<'a> {
    pub run: &'a Run,
    pub row: Option<(&'a Schema, &'a Row)>,
    pub aggregates: &'a [Option<Value>],
}

impl Expr {
    /// Evaluates an expression that reads no row.
    pub(crate) fn value(&self, run: &Run) -> Result<Option<Value>> {
        self.eval(&Env { run, row: None, aggregates: &[] })
    }

    /// Like [`Expr::value`], where null is an error.
    pub(crate) fn required(&self, run: &Run, what: &str) -> Result<Value> {
        self.value(run)?.ok_or_else(|| invalid!("{what} cannot be null"))
    }

    pub(crate) fn is_unset(&self, run: &Run) -> bool {
        matches!(self, Expr::Marker(index) if run.marker(*index).is_none())
    }

    pub(crate) fn eval(&self, env: &Env) -> Result<Option<Value>> {
        let all =
            |items: &[Expr]| items.iter().map(|item| item.eval(env)).collect::<Result<Vec<_>>>();
        match self {
            Expr::Constant(value) => Ok(value.clone()),
            Expr::Marker(index) => env
                .run
                .marker(*index)
                .cloned()
                .ok_or_else(|| invalid!("bind marker {} cannot be left unset", index + 1)),
            Expr::Build(ty, parts) => composite::assemble(ty, all(parts)?).map(Some),
            Expr::Call(body, arguments) => body(&all(arguments)?, env.run),
            Expr::Column(position) => {
                Ok(env.row.and_then(|(schema, row)| row.value(schema, *position)))
            }
            Expr::Aggregate(number) => Ok(env.aggregates.get(*number).cloned().flatten()),
            Expr::Part(ty, whole, selection) => {
                let Some(value) = whole.eval(env)? else { return Ok(None) };
                let is_spread = matches!((&**whole, env.row), (Expr::Column(at), Some((schema, _))) if schema.columns[*at].spread);
                selection.pick(ty, &value, is_spread, env.run)
            }
            Expr::Metadata(metadata, of) => metadata.read(of, env),
        }
    }

    /// Calls `visit` for each use of a column, with the selection applied directly to it.
    pub(crate) fn visit_columns<'a>(
        &'a self,
        visit: &mut impl FnMut(usize, Option<&'a Selection>),
    ) {
        match self {
            Expr::Column(position) => visit(*position, None),
            Expr::Part(_, whole, selection) => match **whole {
                Expr::Column(position) => visit(position, Some(selection)),
                _ => whole.visit_columns(visit),
            },
            Expr::Metadata(_, inner) => inner.visit_columns(visit),
            Expr::Build(_, items) | Expr::Call(_, items) => {
                items.iter().for_each(|item| item.visit_columns(visit))
            }
            Expr::Constant(_) | Expr::Marker(_) | Expr::Aggregate(_) => {}
        }
    }
}

/// The elements of spread columns that these expressions read.
pub(crate) fn fetches<'a>(
    exprs: impl Iterator<Item = &'a Expr>,
    schema: &Schema,
    run: &Run,
) -> Result<Vec<(usize, Fetch)>> {
    let mut uses = Vec::new();
    if schema.columns.iter().all(|column| !column.spread) {
        return Ok(Vec::new());
    }
    for expr in exprs {
        expr.visit_columns(&mut |position, selection| {
            uses.extend(schema.columns[position].spread.then_some((position, selection)))
        });
    }
    let fetch = |(position, selection): (usize, Option<&Selection>)| match selection {
        // A list's index is not a path.
        Some(selection) if !matches!(schema.columns[position].ty, Type::List(_)) => {
            Ok((position, selection.paths(run)?))
        }
        _ => Ok((position, Fetch::default())),
    };
    uses.into_iter().map(fetch).collect()
}

impl Selection {
    fn paths(&self, run: &Run) -> Result<Fetch> {
        let only = |path: Value| Fetch { from: Some(path.clone()), to: Some(path) };
        let end = |end: &Option<Expr>| {
            end.as_ref().map(|end| end.required(run, "the end of a slice")).transpose()
        };
        Ok(match self {
            Selection::Field(position) => only(value::bigint(*position as i64)),
            Selection::Element(key) => only(key.required(run, "an element's key")?),
            Selection::Slice(from, to) => Fetch { from: end(from)?, to: end(to)? },
        })
    }

    fn pick(&self, ty: &Type, value: &Value, is_spread: bool, run: &Run) -> Result<Option<Value>> {
        let paths = self.paths(run)?;
        let (Type::Set(key_type) | Type::Map(key_type, _)) = ty else {
            let position = usize::try_from(paths.from.map_or(0, |position| as_i64(&position)));
            let position = position.map_err(|_| invalid!("a list's index cannot be negative"))?;
            return Ok(composite::parts(ty, value)?.into_iter().nth(position).flatten());
        };
        let items = composite::items(ty, value)?;
        let mut entries = items
            .chunks_exact(ty.inner().count())
            .filter(|entry| covers(&paths, key_type, &entry[0]))
            .peekable();
        Ok(match self {
            Selection::Slice(..) if is_spread && entries.peek().is_none() => None,
            Selection::Slice(..) => Some(composite::collection(ty, entries.flatten())),
            _ => entries.next().and_then(|entry| entry.last().cloned()),
        })
    }
}

fn covers(paths: &Fetch, ty: &Type, path: &Value) -> bool {
    paths.from.as_ref().is_none_or(|from| order::compare(ty, from, path).is_le())
        && paths.to.as_ref().is_none_or(|to| order::compare(ty, path, to).is_le())
}

impl Metadata {
    fn read(self, of: &Expr, env: &Env) -> Result<Option<Value>> {
        let mut source = None;
        of.visit_columns(&mut |position, selection| source = Some((position, selection)));
        let (Some((position, selection)), Some((schema, row)), Some(_)) =
            (source, env.row, of.eval(env)?)
        else {
            return Ok(None);
        };
        let describe = |cell: &Cell| match self {
            Metadata::Ttl => cell
                .ends_at
                .map(|end| value::int((end - env.run.now_millis().div_euclid(1000)) as i32)),
            _ => Some(value::bigint(cell.timestamp)),
        };
        let (column, datum) =
            (&schema.columns[position], row.datum(schema.primary_key().len(), position));
        if let Datum::Single(cell) = datum {
            return Ok(describe(cell));
        }
        let paths =
            selection.map(|selection| selection.paths(env.run)).transpose()?.unwrap_or_default();
        let elements =
            datum.elements().iter().filter(|(path, _)| covers(&paths, column.path_type(), path));
        if self == Metadata::MaxWriteTime
            || matches!(selection, Some(Selection::Field(_) | Selection::Element(_)))
        {
            return Ok(elements
                .map(|(_, cell)| cell)
                .max_by_key(|cell| cell.timestamp)
                .and_then(describe));
        }
        let items: Vec<Option<Value>> = match &column.ty {
            Type::User(user) => (0..user.fields.len() as i64)
                .map(|field| {
                    elements
                        .clone()
                        .find(|(path, _)| as_i64(path) == field)
                        .and_then(|(_, cell)| describe(cell))
                })
                .collect(),
            _ => elements.map(|(_, cell)| describe(cell)).collect(),
        };
        // The one list that may hold nulls.
        Ok(Some(
            [value::int(items.len() as i32), composite::tuple(items.iter().map(Option::as_ref))]
                .concat()
                .into(),
        ))
    }
}
