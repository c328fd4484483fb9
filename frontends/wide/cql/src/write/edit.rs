//! Assignments and column deletes, and the changes to cells that they mean.

use trefoil_wide::schema::Column;
use trefoil_wide::value::{self, as_i64, composite, order};
use trefoil_wide::{Change, Datum, Result, Type, Value, invalid, require};

use super::list;
use crate::expr::{Compiler, Expr};
use crate::run::Run;
use crate::syntax::ast::{Assignment, Operation, Part, Place};

/// One planned change to one column.
pub(super) struct Edit {
    pub position: usize,
    /// The element or field changed, if not the whole column.
    path: Option<Expr>,
    /// Nothing for a delete.
    value: Option<(Operation, Expr)>,
}

impl Edit {
    pub(super) fn assignment(
        compiler: &mut Compiler,
        Assignment { place, operation, value }: &Assignment,
    ) -> Result<Edit> {
        let (edit, part_type) = Edit::at(compiler, place)?;
        let Column { name, ty, spread, .. } = &compiler.schema.columns[edit.position];
        let (value_type, receiver) = match (&place.part, operation, ty) {
            (Part::Element(_), _, Type::Set(_)) => {
                return Err(invalid!("{name} is a set; add to it with {name} = {name} + {{...}}"));
            }
            (Part::Element(_), ..) => (part_type, format!("value({name})")),
            (Part::Field(field), ..) => (part_type, format!("{name}.{field}")),
            (_, Operation::Set, Type::Counter) => {
                return Err(invalid!("counter {name} can only be added to or subtracted from"));
            }
            (_, Operation::Set, _) | (_, Operation::Add | Operation::Subtract, Type::Counter) => {
                (part_type, name.clone())
            }
            (_, Operation::Subtract, Type::Map(key, _)) if *spread => {
                (Type::Set(key.clone()), name.clone())
            }
            (_, Operation::Add | Operation::Subtract, Type::Set(_) | Type::Map(..))
            | (_, _, Type::List(_))
                if *spread =>
            {
                (part_type, name.clone())
            }
            _ => {
                return Err(invalid!(
                    "{name} is a {}, which cannot be changed in this way",
                    ty.declaration(*spread)
                ));
            }
        };
        Ok(Edit {
            value: Some((*operation, compiler.term(value, &value_type, &receiver)?)),
            ..edit
        })
    }

    pub(super) fn delete(compiler: &mut Compiler, place: &Place) -> Result<Edit> {
        Ok(Edit::at(compiler, place)?.0)
    }

    /// A delete of `place`, and the type of what is there.
    fn at(compiler: &mut Compiler, place: &Place) -> Result<(Edit, Type)> {
        let position = compiler.schema.position(&place.column)?;
        let column = &compiler.schema.columns[position];
        let Column { name, ty, .. } = column;
        require!(!column.is_key(), "{name} is part of the primary key, and cannot be changed");
        require!(
            column.spread || matches!(place.part, Part::Whole),
            "{name} is a {}, which changes only as a whole",
            ty.declaration(false)
        );
        let (path, part_type) = match &place.part {
            Part::Whole => (None, ty),
            Part::Element(key) => {
                (Some(compiler.element_key(ty, name, key)?), ty.contained().unwrap_or(ty))
            }
            Part::Field(field) => {
                let found = if let Type::User(user) = ty { user.field(field) } else { None };
                let (place, field) =
                    found.ok_or_else(|| invalid!("type {ty} has no field {field}"))?;
                (Some(Expr::Constant(Some(value::bigint(place as i64)))), &field.ty)
            }
        };
        Ok((Edit { position, path, value: None }, part_type.clone()))
    }

    /// Adds this edit's changes. Only a list changed by index or by value needs `current`, which reads the column.
    pub(super) fn plan(
        &self,
        column: &Column,
        run: &Run,
        timestamp: i64,
        current: impl FnOnce() -> Result<Datum>,
        changes: &mut Vec<Change>,
    ) -> Result<()> {
        let position = self.position;
        if self.value.as_ref().is_some_and(|(_, value)| value.is_unset(run)) {
            return Ok(());
        }
        let value = self.value.as_ref().map(|(_, value)| value.value(run)).transpose()?.flatten();
        if let Some(path) = &self.path {
            if self.value.is_none() && matches!(column.ty, Type::List(_)) && path.is_unset(run) {
                return Ok(());
            }
            let path = path.required(run, "an element's key or index")?;
            if matches!(column.ty, Type::List(_)) {
                let index = as_i64(&path);
                let item = list::items(&current()?, position, changes, timestamp)
                    .into_iter()
                    .nth(usize::try_from(index).unwrap_or(usize::MAX));
                let (slot, _) =
                    item.ok_or_else(|| invalid!("list {} has no index {index}", column.name))?;
                list::change(position, slot, value, changes);
            } else {
                changes.push(Change::Element(position, path, value));
            }
            return Ok(());
        }
        match (self.value.as_ref().map(|(operation, _)| *operation), value, &column.ty) {
            (None, ..) => changes.push(if column.spread {
                Change::Clear(position)
            } else {
                Change::Set(position, None)
            }),
            (Some(Operation::Set), value, _) => replace(position, column, value, changes)?,
            (_, None, Type::Counter) => {
                return Err(invalid!("counter {} cannot be changed by null", column.name));
            }
            (_, None, _) => {}
            (Some(operation), Some(step), Type::Counter) => {
                let step = if operation == Operation::Add {
                    Some(as_i64(&step))
                } else {
                    as_i64(&step).checked_neg()
                };
                changes.push(Change::Increment(
                    position,
                    step.ok_or_else(|| invalid!("the step is too large to subtract"))?,
                ));
            }
            (Some(Operation::Add), Some(value), _) => add(position, column, &value, changes)?,
            (Some(Operation::Prepend), Some(value), ty) => {
                changes.push(Change::Prepend(position, composite::items(ty, &value)?))
            }
            (Some(Operation::Subtract), Some(value), ty @ Type::List(item_type)) => {
                let mut unwanted = composite::items(ty, &value)?;
                unwanted.sort_by(|left, right| order::compare(item_type, left, right));
                let is_unwanted = |item: &Value| {
                    unwanted
                        .binary_search_by(|other| order::compare(item_type, other, item))
                        .is_ok()
                };
                let items = list::items(&current()?, position, changes, timestamp);
                for (slot, _) in items.into_iter().rev().filter(|(_, item)| is_unwanted(item)) {
                    list::change(position, slot, None, changes);
                }
            }
            (Some(Operation::Subtract), Some(value), _) => {
                let keys = composite::items(&Type::set(column.path_type().clone()), &value)?;
                changes.extend(keys.into_iter().map(|key| Change::Element(position, key, None)));
            }
        }
        Ok(())
    }
}

/// Gives a column a new value as a whole.
pub(super) fn replace(
    position: usize,
    column: &Column,
    value: Option<Value>,
    changes: &mut Vec<Change>,
) -> Result<()> {
    if !column.spread {
        changes.push(Change::Set(position, value));
        return Ok(());
    }
    changes.push(Change::Replace(position));
    value.map_or(Ok(()), |value| add(position, column, &value, changes))
}

/// Writes each element of `value` into a spread column.
fn add(position: usize, column: &Column, value: &Value, changes: &mut Vec<Change>) -> Result<()> {
    let put = |path: Value, value: Value| Change::Element(position, path, Some(value));
    match &column.ty {
        ty @ Type::List(_) => changes.push(Change::Append(position, composite::items(ty, value)?)),
        ty @ Type::Set(_) => changes.extend(
            composite::items(ty, value)?.into_iter().map(|member| put(member, Value::new())),
        ),
        ty @ Type::Map(..) => {
            changes.extend(
                composite::items(ty, value)?
                    .chunks_exact(2)
                    .map(|entry| put(entry[0].clone(), entry[1].clone())),
            );
        }
        ty => {
            let fields = (0..).zip(composite::parts(ty, value)?);
            changes.extend(
                fields.filter_map(|(place, field)| Some(put(value::bigint(place), field?))),
            );
        }
    }
    Ok(())
}
