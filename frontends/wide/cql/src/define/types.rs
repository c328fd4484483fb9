//! Resolving type names, and defining user types.

use std::sync::Arc;

use trefoil_engine::Transaction;
use trefoil_wide::schema::{Keyspace, Role, Schema};
use trefoil_wide::{Error, Field, Result, Type, UserType, catalog, invalid, require};

use super::Effect;
use crate::syntax::MAX_DEPTH;
use crate::syntax::ast::{Alteration, Definition, NewColumn, TypeName};

/// The most parts that a type may have with its user types written out, as the protocol sends it.
const MAX_TYPE_PARTS: usize = 10_000;

/// The type that a name means, and whether it is a collection or user type that is not frozen.
pub(crate) fn resolve_type(
    keyspace: Option<&Keyspace>,
    name: &TypeName,
    frozen: bool,
) -> Result<(Type, bool)> {
    let inner = |name: &TypeName, frozen: bool| {
        let (ty, spread) = resolve_type(keyspace, name, frozen)?;
        require!(!spread, "{name} must be frozen inside a collection");
        require!(ty != Type::Counter, "a counter cannot be part of another type");
        Ok(ty)
    };
    let key = |name: &TypeName| {
        let ty = inner(name, frozen)?;
        require!(
            !ty.mentions_duration(),
            "durations have no order, so they cannot be a set's members or a map's keys"
        );
        Ok(ty)
    };
    let ty = match name {
        TypeName::Native(ty) => ty.clone(),
        TypeName::Frozen(name) => return resolve_type(keyspace, name, true),
        TypeName::List(item) => Type::list(inner(item, frozen)?),
        TypeName::Set(member) => Type::set(key(member)?),
        TypeName::Map(keys, values) => Type::map(key(keys)?, inner(values, frozen)?),
        TypeName::Tuple(parts) => {
            Type::Tuple(parts.iter().map(|part| inner(part, true)).collect::<Result<_>>()?)
        }
        TypeName::Vector(_, 0) => return Err(invalid!("a vector needs at least one dimension")),
        TypeName::Vector(item, size) => Type::Vector(Arc::new(inner(item, true)?), *size),
        TypeName::User(name) => {
            let own = keyspace
                .filter(|own| name.keyspace.as_ref().is_none_or(|named| *named == own.name));
            Type::User(
                own.and_then(|own| own.types.get(&name.name))
                    .ok_or_else(|| invalid!("this keyspace has no type {}", name.name))?
                    .clone(),
            )
        }
    };
    check_size(&ty)?;
    let spread = ty.can_spread() && !frozen;
    Ok((ty, spread))
}

pub(crate) fn check_size(ty: &Type) -> Result<()> {
    fn fits(ty: &Type, depth: usize, parts: &mut usize) -> bool {
        *parts += 1;
        depth <= MAX_DEPTH
            && *parts <= MAX_TYPE_PARTS
            && ty.inner().all(|inner| fits(inner, depth + 1, parts))
    }
    require!(
        fits(ty, 0, &mut 0),
        "a type may nest {MAX_DEPTH} deep and have {MAX_TYPE_PARTS} parts"
    );
    Ok(())
}

fn add_field(
    keyspace: &Keyspace,
    user: &mut UserType,
    NewColumn { name, ty, is_static }: &NewColumn,
) -> Result<()> {
    let (ty, unfrozen) = resolve_type(Some(keyspace), ty, false)?;
    require!(user.fields.len() < MAX_TYPE_PARTS, "a type may have {MAX_TYPE_PARTS} parts");
    require!(user.field(name).is_none(), "field {name} already exists");
    require!(!is_static && ty != Type::Counter, "field {name} can be neither static nor a counter");
    require!(!unfrozen || ty.is_collection(), "{ty} must be frozen inside another user type");
    require!(!ty.mentions_user_type(&user.name), "type {} cannot contain itself", user.name);
    user.fields.push(Field { name: name.clone(), ty, unfrozen });
    Ok(())
}

pub(super) fn create(
    tx: &Transaction,
    definition: &Definition,
    mut keyspace: Keyspace,
    fields: &[NewColumn],
) -> Result<Effect> {
    let name = &definition.name.name;
    if keyspace.types.contains_key(name) {
        return definition.unless_lenient(invalid!("type {name} already exists"));
    }
    require!(Type::native(name).is_none(), "{name} is the name of a native type");
    let mut user =
        UserType { keyspace: keyspace.name.clone(), name: name.clone(), fields: Vec::new() };
    fields.iter().try_for_each(|field| add_field(&keyspace, &mut user, field))?;
    let user = Arc::new(user);
    check_size(&Type::User(user.clone()))?;
    keyspace.types.insert(name.clone(), user);
    catalog::save_keyspace(tx, keyspace).map(|()| Effect::Created)
}

pub(super) fn alter(
    tx: &Transaction,
    definition: &Definition,
    mut keyspace: Keyspace,
    alteration: &Alteration,
) -> Result<Effect> {
    let name = &definition.name.name;
    let Some(old) = keyspace.types.get(name).cloned() else {
        return definition.unless_lenient(Error::NotFound(format!("type {name}")));
    };
    let mut user = UserType::clone(&old);
    match alteration {
        Alteration::Add { columns, lenient } => {
            let mut new =
                columns.iter().filter(|field| !lenient || old.field(&field.name).is_none());
            new.try_for_each(|field| add_field(&keyspace, &mut user, field))?;
        }
        Alteration::Rename { pairs, lenient } => {
            for (from, to) in pairs.iter().filter(|(from, _)| !lenient || old.field(from).is_some())
            {
                let (position, _) =
                    old.field(from).ok_or_else(|| invalid!("type {name} has no field {from}"))?;
                user.fields[position].name.clone_from(to);
            }
            for (_, to) in pairs {
                require!(
                    user.fields.iter().filter(|field| field.name == *to).count() <= 1,
                    "field {to} already exists"
                );
            }
        }
        _ => return Err(invalid!("a user type can only have fields added or renamed")),
    }
    if user == *old {
        return Ok(Effect::Nothing);
    }
    let (has_grown, user) = (user.fields.len() > old.fields.len(), Arc::new(user));
    for table in catalog::tables(tx, &keyspace.name)?.iter().filter(|table| uses(table, name)) {
        let mut schema = Schema::clone(table);
        for column in schema.columns.iter_mut().filter(|column| column.ty.mentions_user_type(name))
        {
            // A longer value would have another token.
            require!(
                !has_grown || column.role != Role::Partition,
                "type {name} is in the partition key of table {}",
                table.name
            );
            column.ty = column.ty.with_user_type(&user);
            require!(
                !column.is_key() || !column.ty.mentions_duration(),
                "type {name} is in the primary key of table {}",
                table.name
            );
            check_size(&column.ty)?;
        }
        table.alter(tx, schema)?;
    }
    for known in keyspace.types.values_mut() {
        let renewed = Type::User(known.clone()).with_user_type(&user);
        check_size(&renewed)?;
        if let Type::User(renewed) = renewed {
            *known = renewed;
        }
    }
    catalog::save_keyspace(tx, keyspace).map(|()| Effect::Updated)
}

pub(super) fn remove(
    tx: &Transaction,
    definition: &Definition,
    mut keyspace: Keyspace,
) -> Result<Effect> {
    let name = &definition.name.name;
    if keyspace.types.remove(name).is_none() {
        return definition.unless_lenient(Error::NotFound(format!("type {name}")));
    }
    let tables = catalog::tables(tx, &keyspace.name)?;
    let types = keyspace
        .types
        .values()
        .filter(|user| user.fields.iter().any(|field| field.ty.mentions_user_type(name)));
    let mut users = types
        .map(|user| &user.name)
        .chain(tables.iter().filter(|table| uses(table, name)).map(|table| &table.name));
    if let Some(user) = users.next() {
        return Err(invalid!("type {name} is still used by {user}"));
    }
    catalog::save_keyspace(tx, keyspace).map(|()| Effect::Dropped)
}

fn uses(schema: &Schema, name: &str) -> bool {
    schema.columns.iter().any(|column| column.ty.mentions_user_type(name))
}
