//! Compiling the terms that read a row: columns, their parts, their metadata and aggregates.

use trefoil_wide::{Result, Type, Value, invalid, require};

use super::compile::{build, guess, takes_its_type, unknown_type};
use super::{Compiler, Expr, Metadata, Selection};
use crate::define::check_size;
use crate::functions::aggregate::Aggregate;
use crate::syntax::ast::Term;

impl Compiler<'_> {
    pub(super) fn selector(&mut self, term: &Term) -> Result<(Expr, Type)> {
        match term {
            Term::Column(name) => self.column(name),
            Term::CountRows => {
                Ok(self.aggregate(Aggregate::count(), Expr::Constant(Some(Value::new()))))
            }
            Term::Field(whole, name) => field(self.typed(whole, None)?, name),
            Term::Element(whole, key) => {
                let (compiled, name) = (self.typed(whole, None)?, whole.to_string());
                require!(
                    !matches!(compiled.1, Type::List(_)),
                    "only sets and maps have elements to select, and {name} is a list"
                );
                self.element(compiled, &name, key)
            }
            Term::Slice(whole, from, to) => {
                let (expr, ty) = self.typed(whole, None)?;
                let (Type::Set(key) | Type::Map(key, _)) = &ty else {
                    return Err(invalid!(
                        "only sets and maps can be sliced, and {whole} is a {ty}"
                    ));
                };
                let mut end = |end: &Option<Box<Term>>| {
                    end.as_ref()
                        .map(|end| self.term(end, key, &format!("key({whole})")))
                        .transpose()
                };
                let selection = Selection::Slice(end(from)?, end(to)?);
                Ok((Expr::Part(ty.clone(), Box::new(expr), Box::new(selection)), ty))
            }
            Term::Tuple(items) if items.len() == 1 => self.typed(&items[0], None),
            Term::List(items) | Term::Set(items) | Term::Map(items) | Term::Tuple(items)
                if !takes_its_type(term) =>
            {
                self.composite(term, items)
            }
            _ => Err(unknown_type(term)),
        }
    }

    /// A collection or tuple literal with columns inside, which give it its type.
    fn composite(&mut self, term: &Term, items: &[Term]) -> Result<(Expr, Type)> {
        let (mut parts, mut types) = (Vec::new(), Vec::new());
        for item in items {
            let (part, ty) = match guess(item).filter(|_| takes_its_type(item)) {
                Some(ty) => (self.term(item, &ty, "selector")?, ty),
                None => self.typed(item, None)?,
            };
            parts.push(part);
            types.push(ty);
        }
        let ty = match term {
            Term::List(_) => Type::list(types[0].clone()),
            Term::Set(_) => Type::set(types[0].clone()),
            Term::Map(_) => Type::map(types[0].clone(), types[1].clone()),
            _ => Type::Tuple(types.as_slice().into()),
        };
        check_size(&ty)?;
        require!(
            types.iter().enumerate().all(|(at, own)| ty.part(at) == Some(own)),
            "the items of {term} differ in type"
        );
        Ok((build(&ty, parts)?, ty))
    }

    pub(crate) fn column(&self, name: &str) -> Result<(Expr, Type)> {
        let position = self.schema.position(name)?;
        Ok((Expr::Column(position), self.schema.columns[position].ty.clone()))
    }

    /// Compiles what names an element of `name`: a list's index, a set's member or a map's key.
    pub(crate) fn element_key(&mut self, ty: &Type, name: &str, key: &Term) -> Result<Expr> {
        match ty {
            Type::List(_) => self.term(key, &Type::Int, &format!("idx({name})")),
            Type::Set(member) => self.term(key, member, &format!("value({name})")),
            Type::Map(key_type, _) => self.term(key, key_type, &format!("key({name})")),
            _ => Err(invalid!("{name} is a {ty}, which has no elements")),
        }
    }

    pub(super) fn element(
        &mut self,
        (whole, ty): (Expr, Type),
        name: &str,
        key: &Term,
    ) -> Result<(Expr, Type)> {
        let selection = Selection::Element(self.element_key(&ty, name, key)?);
        let element = ty.contained().unwrap_or(&ty).clone();
        Ok((Expr::Part(ty, Box::new(whole), Box::new(selection)), element))
    }

    fn aggregate(&mut self, aggregate: Aggregate, argument: Expr) -> (Expr, Type) {
        let compiled = (Expr::Aggregate(self.aggregates.len()), aggregate.returns());
        self.aggregates.push((aggregate, argument));
        compiled
    }

    /// Compiles an aggregate, `writetime`, `maxwritetime` or `ttl`. Gives nothing for any other function.
    pub(super) fn row_function(
        &mut self,
        name: &str,
        arguments: &[Term],
    ) -> Result<Option<(Expr, Type)>> {
        let metadata = match name {
            "writetime" => Some(Metadata::WriteTime),
            "maxwritetime" => Some(Metadata::MaxWriteTime),
            "ttl" => Some(Metadata::Ttl),
            _ if Aggregate::is_named(name) => None,
            _ => return Ok(None),
        };
        let [argument] = arguments else { return Err(invalid!("{name} takes one argument")) };
        let aggregates_before = self.aggregates.len();
        let (expr, ty) = self.typed(argument, None)?;
        require!(
            self.aggregates.len() == aggregates_before,
            "{name} cannot take an aggregate as its argument"
        );
        let Some(metadata) = metadata else {
            let mut reads_row = false;
            expr.visit_columns(&mut |_, _| reads_row = true);
            require!(reads_row, "{name} aggregates a column, in the list of a SELECT");
            return Ok(Aggregate::resolve(name, &ty)
                .transpose()?
                .map(|aggregate| self.aggregate(aggregate, expr)));
        };
        let (whole, is_one_cell) = match &expr {
            Expr::Part(_, whole, selection) => {
                (&**whole, !matches!(**selection, Selection::Slice(..)))
            }
            whole => (whole, false),
        };
        let Expr::Column(position) = whole else {
            return Err(invalid!("{name} takes a column, or one part of a column"));
        };
        let column = &self.schema.columns[*position];
        require!(
            !column.is_key(),
            "{name} does not apply to {}, which is part of the primary key",
            column.name
        );
        let one = if metadata == Metadata::Ttl { Type::Int } else { Type::BigInt };
        let is_list = column.spread && !is_one_cell && metadata != Metadata::MaxWriteTime;
        Ok(Some((
            Expr::Metadata(metadata, Box::new(expr)),
            if is_list { Type::list(one) } else { one },
        )))
    }
}

pub(super) fn field((whole, ty): (Expr, Type), name: &str) -> Result<(Expr, Type)> {
    let found = if let Type::User(user) = &ty { user.field(name) } else { None };
    let (position, field) = found.ok_or_else(|| invalid!("type {ty} has no field {name}"))?;
    Ok((
        Expr::Part(ty.clone(), Box::new(whole), Box::new(Selection::Field(position))),
        field.ty.clone(),
    ))
}
