//! From terms to typed expressions.
//!
//! Types flow both ways. Columns, calls and hints have a type of their own; literals and markers take the type of the
//! place they stand in, and only fall back on a guess (`1` is an `int`) where nothing asks for one.

use trefoil_engine::Transaction;
use trefoil_wide::schema::Schema;
use trefoil_wide::value::{composite, text};
use trefoil_wide::{Result, Type, catalog, excerpt, invalid, require};

use super::Expr;
use crate::Spec;
use crate::functions::aggregate::Aggregate;
use crate::functions::{self, Function};
use crate::run::about;
use crate::syntax::ast::{LiteralKind, Term, TypeName};

/// Compiles the terms of one statement on one table.
pub(crate) struct Compiler<'a> {
    pub tx: &'a Transaction,
    pub schema: &'a Schema,
    /// The markers met so far, each with its number.
    pub markers: Vec<(usize, Spec)>,
    /// The aggregates met so far, each with its argument.
    pub aggregates: Vec<(Aggregate, Expr)>,
}

impl<'a> Compiler<'a> {
    pub(crate) fn new(tx: &'a Transaction, schema: &'a Schema) -> Self {
        Compiler { tx, schema, markers: Vec::new(), aggregates: Vec::new() }
    }

    /// Compiles a term that must be a `ty`. `receiver` names its place, for markers and messages.
    pub(crate) fn term(&mut self, term: &Term, ty: &Type, receiver: &str) -> Result<Expr> {
        let mismatch = || invalid!("{receiver}: {} is not a {ty}", excerpt(&term.to_string()));
        let parts: Vec<Option<&Term>> = match (term, ty) {
            (Term::Null, _) => return Ok(Expr::Constant(None)),
            (Term::Marker(number, name), _) => {
                self.markers.push((
                    *number,
                    Spec::new(self.schema, name.as_deref().unwrap_or(receiver), ty.clone()),
                ));
                return Ok(Expr::Marker(*number));
            }
            (Term::Literal(LiteralKind::String, spelling), Type::Timestamp)
                if spelling.eq_ignore_ascii_case("now") =>
            {
                return self.term(&Term::Call("currenttimestamp".into(), Vec::new()), ty, receiver);
            }
            (Term::Literal(kind, spelling), _) if accepts(ty, *kind) => {
                return Ok(Expr::Constant(Some(
                    text::parse(ty, spelling).map_err(about(receiver))?,
                )));
            }
            (Term::List(items), Type::Vector(..)) => items.iter().map(Some).collect(),
            (Term::List(items), Type::List(_))
            | (Term::Set(items), Type::Set(_))
            | (Term::Map(items), Type::Map(..)) => {
                let has_marker = items.iter().any(|item| matches!(item, Term::Marker(..)));
                require!(
                    !has_marker,
                    "{receiver}: bind the whole collection; markers cannot stand inside one"
                );
                items.iter().map(Some).collect()
            }
            (Term::Set(items), Type::Map(..)) if items.is_empty() => Vec::new(),
            (Term::Tuple(items), Type::Tuple(_) | Type::User(_))
                if items.len() <= ty.inner().count() =>
            {
                items.iter().map(Some).collect()
            }
            (Term::Tuple(items), _) if items.len() == 1 => {
                return self.term(&items[0], ty, receiver);
            }
            (Term::Record(fields), Type::User(user)) => {
                let mut parts = vec![None; user.fields.len()];
                for (name, value) in fields {
                    parts[user
                        .field(name)
                        .ok_or_else(|| invalid!("type {ty} has no field {name}"))?
                        .0] = Some(value);
                }
                parts
            }
            (
                Term::Literal(..)
                | Term::List(_)
                | Term::Set(_)
                | Term::Map(_)
                | Term::Tuple(_)
                | Term::Record(_),
                _,
            ) => {
                return Err(mismatch());
            }
            _ => {
                let (expr, own) = match term {
                    Term::Hint(name, inner) => self.hinted(name, inner, receiver)?,
                    _ => self.typed(term, Some(ty))?,
                };
                return if is_assignable(&own, ty) { Ok(expr) } else { Err(mismatch()) };
            }
        };
        let part = |(position, part): (usize, Option<&Term>)| match part.zip(ty.part(position)) {
            Some((part, part_type)) => {
                self.term(part, part_type, &part_name(ty, position, receiver))
            }
            None => Ok(Expr::Constant(None)),
        };
        build(ty, parts.into_iter().enumerate().map(part).collect::<Result<_>>()?)
            .map_err(about(receiver))
    }

    /// Compiles a term and finds its type. `expected` only helps to choose among overloads.
    pub(crate) fn typed(&mut self, term: &Term, expected: Option<&Type>) -> Result<(Expr, Type)> {
        match term {
            Term::Hint(name, inner) => self.hinted(name, inner, "[selection]"),
            Term::Cast(inner, to) => match self.typed(inner, None)? {
                (expr, from) if from == *to => Ok((expr, from)),
                (expr, from) => {
                    Ok((Expr::Call(functions::cast(&from, to)?.body, vec![expr]), to.clone()))
                }
            },
            Term::Call(name, arguments) => match self.row_function(name, arguments)? {
                Some(compiled) => Ok(compiled),
                None => {
                    let schema = self.schema;
                    self.call(name, arguments, |types| {
                        functions::resolve(name, types, expected, schema)
                    })
                }
            },
            Term::Negate(inner) => self.call("_negate", std::slice::from_ref(inner), |types| {
                functions::negation(
                    types[0].as_ref().or(expected).ok_or_else(|| unknown_type(term))?,
                )
            }),
            Term::Arithmetic(symbol, sides) => self.call("operator", &**sides, |types| {
                let [left, right] =
                    operand_types(sides, types, expected).ok_or_else(|| unknown_type(term))?;
                functions::operator(*symbol, &left, &right)
            }),
            _ => self.selector(term),
        }
    }

    /// Compiles `(name) term`.
    fn hinted(&mut self, name: &TypeName, term: &Term, receiver: &str) -> Result<(Expr, Type)> {
        let keyspace = catalog::keyspace(self.tx, &self.schema.keyspace)?;
        let ty = crate::define::resolve_type(keyspace.as_ref(), name, true)?.0;
        Ok((self.term(term, &ty, receiver)?, ty))
    }

    /// Compiles the arguments that have a type, chooses the overload, then compiles the rest to fit it.
    fn call(
        &mut self,
        name: &str,
        arguments: &[Term],
        choose: impl FnOnce(&[Option<Type>]) -> Result<Function>,
    ) -> Result<(Expr, Type)> {
        let (mut exprs, mut types) = (Vec::new(), Vec::new());
        for argument in arguments {
            let compiled =
                (!takes_its_type(argument)).then(|| self.typed(argument, None)).transpose()?;
            let (expr, ty) = compiled.unzip();
            exprs.push(expr);
            types.push(ty.or_else(|| guess(argument)));
        }
        let function = choose(&types)?;
        let mut fitted = Vec::new();
        for (position, (expr, parameter)) in exprs.into_iter().zip(&function.parameters).enumerate()
        {
            fitted.push(match expr.zip(types[position].as_ref()) {
                Some((expr, ty)) if is_assignable(ty, parameter) => expr,
                Some((_, ty)) => {
                    return Err(invalid!(
                        "{name} needs a {parameter} as argument {}, not a {ty}",
                        position + 1
                    ));
                }
                None => self.term(
                    &arguments[position],
                    parameter,
                    &format!("arg{position}(system.{name})"),
                )?,
            });
        }
        Ok((Expr::Call(function.body, fitted), function.returns))
    }
}

pub(super) fn unknown_type(term: &Term) -> trefoil_wide::Error {
    invalid!("cannot tell the type of {}; give it one, as in (int) 1", excerpt(&term.to_string()))
}

/// A composite of its parts, put together now if they are all constant.
pub(super) fn build(ty: &Type, parts: Vec<Expr>) -> Result<Expr> {
    let constants = parts
        .iter()
        .map(|part| if let Expr::Constant(value) = part { Some(value.clone()) } else { None });
    Ok(match constants.collect() {
        Some(values) => Expr::Constant(Some(composite::assemble(ty, values)?)),
        None => Expr::Build(ty.clone(), parts),
    })
}

/// Whether a term has no type until its place gives it one.
pub(super) fn takes_its_type(term: &Term) -> bool {
    match term {
        Term::Null | Term::Literal(..) | Term::Marker(..) | Term::Record(_) => true,
        Term::List(items) | Term::Set(items) | Term::Map(items) | Term::Tuple(items) => {
            items.iter().all(takes_its_type)
        }
        Term::Arithmetic(_, sides) => sides.iter().all(takes_its_type),
        Term::Negate(inner) => takes_its_type(inner),
        _ => false,
    }
}

/// The type that a literal has where nothing asks for one.
pub(super) fn guess(term: &Term) -> Option<Type> {
    Some(match term {
        Term::Literal(LiteralKind::Integer, digits) if digits.parse::<i32>().is_ok() => Type::Int,
        Term::Literal(LiteralKind::Integer, digits) if digits.parse::<i64>().is_ok() => {
            Type::BigInt
        }
        Term::Literal(LiteralKind::Integer, _) => Type::VarInt,
        Term::Literal(LiteralKind::Float, _) => Type::Double,
        Term::Literal(LiteralKind::String, _) => Type::Text,
        Term::Literal(LiteralKind::Boolean, _) => Type::Boolean,
        Term::Literal(LiteralKind::Blob, _) => Type::Blob,
        Term::Literal(LiteralKind::Uuid, _) => Type::Uuid,
        Term::Literal(LiteralKind::Duration, _) => Type::Duration,
        Term::List(items) => Type::list(guess(items.first()?)?),
        Term::Set(items) => Type::set(guess(items.first()?)?),
        Term::Map(items) => Type::map(guess(items.first()?)?, guess(items.get(1)?)?),
        Term::Tuple(items) if items.len() == 1 => guess(&items[0])?,
        Term::Tuple(items) => Type::Tuple(items.iter().map(guess).collect::<Option<_>>()?),
        Term::Negate(inner) => guess(inner)?,
        Term::Arithmetic(symbol, sides) => {
            let [left, right] = operand_types(sides, &[guess(&sides[0]), guess(&sides[1])], None)?;
            functions::operator(*symbol, &left, &right).ok()?.returns
        }
        _ => return None,
    })
}

fn operand_types(
    sides: &[Term; 2],
    known: &[Option<Type>],
    expected: Option<&Type>,
) -> Option<[Type; 2]> {
    let is_instant = |ty: &&Type| matches!(ty, Type::Timestamp | Type::Date);
    let own_left = known[0].as_ref().filter(|_| !takes_its_type(&sides[0]));
    if known[1] == Some(Type::Duration) || own_left.filter(is_instant).is_some() {
        let instant = own_left.or(expected.filter(is_instant)).unwrap_or(&Type::Timestamp);
        return Some([instant.clone(), Type::Duration]);
    }
    if let Some(ty) =
        expected.filter(|ty| (ty.is_number() || ty.is_text()) && sides.iter().all(takes_its_type))
    {
        return Some([ty.clone(), ty.clone()]);
    }
    Some([known[0].clone().or(known[1].clone())?, known[1].clone().or(known[0].clone())?])
}

fn accepts(ty: &Type, literal: LiteralKind) -> bool {
    let is_temporal = matches!(ty, Type::Timestamp | Type::Date | Type::Time);
    match literal {
        LiteralKind::String => ty.is_text() || is_temporal || *ty == Type::Inet,
        LiteralKind::Integer => ty.is_number() || is_temporal,
        LiteralKind::Float => ty.is_number() && !ty.is_integer(),
        LiteralKind::Boolean => *ty == Type::Boolean,
        LiteralKind::Blob => *ty == Type::Blob,
        LiteralKind::Uuid => matches!(ty, Type::Uuid | Type::TimeUuid),
        LiteralKind::Duration => *ty == Type::Duration,
    }
}

/// Whether the bytes of every `from` are also a `to`, with the meaning that Cassandra allows.
fn is_assignable(from: &Type, to: &Type) -> bool {
    from == to
        || matches!(
            (from, to),
            (_, Type::Blob)
                | (Type::Ascii, Type::Text)
                | (Type::TimeUuid, Type::Uuid)
                | (Type::BigInt, Type::Timestamp | Type::Counter)
                | (Type::Timestamp | Type::Counter, Type::BigInt)
                | (Type::Int | Type::BigInt | Type::Timestamp, Type::VarInt)
        )
}

/// The name that Cassandra gives a marker standing for part of a value.
fn part_name(ty: &Type, position: usize, receiver: &str) -> String {
    match ty {
        Type::User(user) => format!("{receiver}.{}", user.fields[position].name),
        Type::Tuple(_) => format!("{receiver}[{position}]"),
        Type::Map(..) if position.is_multiple_of(2) => format!("key({receiver})"),
        _ => format!("value({receiver})"),
    }
}
