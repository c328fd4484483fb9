//! From the values of an `INSERT` to its effects.

use trefoil_wide::names::unquote_name;
use trefoil_wide::schema::{Role, Schema};
use trefoil_wide::value::json;
use trefoil_wide::{Change, Effect, Result, Value, invalid};

use super::edit;
use crate::restrictions::check_key;
use crate::run::about;

/// How much of the primary key an `INSERT` of these columns gives: all of it, or the partition key if it sets only
/// static columns.
pub(super) fn given_key_len(
    schema: &Schema,
    positions: impl Iterator<Item = usize> + Clone,
) -> Result<usize> {
    let names =
        |role: Role| positions.clone().any(|position| schema.columns[position].role == role);
    let is_static_only = names(Role::Static) && !names(Role::Regular) && !names(Role::Clustering);
    let key = if is_static_only { schema.partition_key() } else { schema.primary_key() };
    match (0..key.len()).find(|wanted| !positions.clone().any(|position| position == *wanted)) {
        Some(missing) => Err(invalid!("primary key column {} is missing", key[missing].name)),
        None => Ok(key.len()),
    }
}

pub(super) fn insert(
    schema: &Schema,
    key_len: usize,
    values: Vec<(usize, Option<Value>)>,
) -> Result<Vec<(Vec<Value>, Effect)>> {
    let mut key = vec![Value::new(); key_len];
    let (mut statics, mut regulars) = (Vec::new(), Vec::with_capacity(values.len()));
    regulars.push(Change::MarkLive);
    for (position, value) in values {
        let column = &schema.columns[position];
        match column.role {
            Role::Static => edit::replace(position, column, value, &mut statics)?,
            Role::Regular => edit::replace(position, column, value, &mut regulars)?,
            _ => {
                key[position] = value
                    .ok_or_else(|| invalid!("primary key column {} cannot be null", column.name))?
            }
        }
    }
    check_key(schema, &key)?;
    let names_row = key_len == schema.primary_key().len();
    let of_statics = (!statics.is_empty() || !names_row)
        .then(|| (key[..schema.partition_key().len()].to_vec(), Effect::Change(statics)));
    Ok(of_statics.into_iter().chain(names_row.then_some((key, Effect::Change(regulars)))).collect())
}

pub(super) fn json_values(
    schema: &Schema,
    text: &str,
    keep_missing: bool,
) -> Result<Vec<(usize, Option<Value>)>> {
    let mut values = vec![(!keep_missing).then_some(None); schema.columns.len()];
    for (name, member) in json::members(text)? {
        let position = schema.position(&unquote_name(&name))?;
        values[position] =
            Some(json::parse(&schema.columns[position].ty, member).map_err(about(&name))?);
    }
    Ok(values
        .into_iter()
        .enumerate()
        .filter_map(|(position, value)| Some((position, value?)))
        .collect())
}
