//! Values from and to JSON, in Cassandra's dialect.
//!
//! Input is read one level at a time as raw text, so that numbers of any length reach their own type's parser
//! without passing through a double.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{Value, as_f64, as_i64, composite, temporal, text};
use crate::names::{quote_name, unquote_name};
use crate::{Result, Type, excerpt, invalid, require};

/// About a million values, as many as a statement may have.
const MAX_PARSED_BYTES: usize = 128 << 20;

fn check_size(json: &str) -> Result<()> {
    require!(
        trefoil_common::parsed::json_bytes(json.as_bytes()) <= MAX_PARSED_BYTES,
        "the JSON text has too many values; the limit is about a million"
    );
    Ok(())
}

/// Reads JSON text as a value of `ty`.
pub fn parse(ty: &Type, json: &str) -> Result<Option<Value>> {
    let json = read::<&RawValue>(json, "JSON")?.get();
    if json == "null" {
        return Ok(None);
    }
    let string: Option<String> =
        json.starts_with('"').then(|| read(json, "a string")).transpose()?;
    if ty.is_native() {
        let is_bare_allowed = ty.is_number() || matches!(ty, Type::Boolean | Type::Timestamp);
        require!(
            string.is_some() || is_bare_allowed,
            "a {ty} needs a JSON string, not {}",
            excerpt(json)
        );
        return text::parse(ty, string.as_deref().unwrap_or(json)).map(Some);
    }
    // A composite value may arrive as JSON inside a string, as a map's keys must.
    let json = string.as_deref().unwrap_or(json);
    let mut parts = Vec::new();
    match ty {
        Type::Map(key_type, value_type) => {
            for (key, value) in members(json)? {
                parts.push(if key_type.is_native() {
                    Some(text::parse(key_type, &key)?)
                } else {
                    parse(key_type, &key)?
                });
                parts.push(parse(value_type, value)?);
            }
        }
        Type::User(user) => {
            parts.resize(user.fields.len(), None);
            for (name, value) in members(json)? {
                let name = unquote_name(&name);
                let (position, field) =
                    user.field(&name).ok_or_else(|| invalid!("type {ty} has no field {name}"))?;
                parts[position] = parse(&field.ty, value)?;
            }
        }
        _ => {
            check_size(json)?;
            let items: Vec<&RawValue> = read(json, "a JSON array")?;
            if let Type::Tuple(types) = ty {
                require!(
                    items.len() == types.len(),
                    "a {ty} needs {} items, not {}",
                    types.len(),
                    items.len()
                );
            }
            for (position, item) in items.iter().enumerate() {
                parts.extend(
                    ty.part(position).map(|item_type| parse(item_type, item.get())).transpose()?,
                );
            }
        }
    }
    composite::assemble(ty, parts).map(Some)
}

/// The members of a JSON object, with their values left as JSON text.
pub fn members(json: &str) -> Result<Vec<(String, &str)>> {
    check_size(json)?;
    let object: BTreeMap<String, &RawValue> = read(json, "a JSON object")?;
    Ok(object.into_iter().map(|(name, value)| (name, value.get())).collect())
}

fn read<'a, T: serde::Deserialize<'a>>(json: &'a str, expected: &str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|cause| invalid!("expected {expected} in {}: {cause}", excerpt(json)))
}

/// A value as JSON text. As in Cassandra, NaN and the infinities are null.
pub fn format(ty: &Type, value: Option<&Value>) -> Result<String> {
    spell(ty, value, false)
}

/// Like [`format`], but NaN and the infinities are strings, which [`parse`] reads back.
pub fn format_exactly(ty: &Type, value: Option<&Value>) -> Result<String> {
    spell(ty, value, true)
}

fn spell(ty: &Type, value: Option<&Value>, is_exact: bool) -> Result<String> {
    let Some(value) = value else { return Ok("null".into()) };
    let part = |parts: &[Option<Value>], position: usize| {
        ty.part(position).map_or(Ok(String::new()), |ty| {
            spell(ty, parts.get(position).and_then(Option::as_ref), is_exact)
        })
    };
    Ok(match ty {
        _ if value.is_empty() && ty.is_native() => string(&text::format(ty, value)),
        Type::Float | Type::Double if !as_f64(value).is_finite() => match is_exact {
            true => string(&text::format(ty, value)),
            false => "null".into(),
        },
        _ if ty.is_number() || *ty == Type::Boolean => text::format(ty, value),
        Type::Timestamp => string(&temporal::format_timestamp(as_i64(value), ' ')),
        _ if ty.is_native() => string(&text::format(ty, value)),
        Type::Map(..) => {
            let parts = composite::parts(ty, value)?;
            let entries = (0..parts.len()).step_by(2).map(|position| {
                let key = part(&parts, position)?;
                let key = if key.starts_with('"') { key } else { string(&key) };
                Ok(format!("{key}: {}", part(&parts, position + 1)?))
            });
            format!("{{{}}}", entries.collect::<Result<Vec<_>>>()?.join(", "))
        }
        Type::User(user) => {
            let parts = composite::parts(ty, value)?;
            let members = user.fields.iter().enumerate().map(|(position, field)| {
                Ok(format!("{}: {}", string(&member_name(&field.name)), part(&parts, position)?))
            });
            format!("{{{}}}", members.collect::<Result<Vec<_>>>()?.join(", "))
        }
        _ => {
            let parts = composite::parts(ty, value)?;
            let count = if let Type::Tuple(types) = ty { types.len() } else { parts.len() };
            format!(
                "[{}]",
                (0..count)
                    .map(|position| part(&parts, position))
                    .collect::<Result<Vec<_>>>()?
                    .join(", ")
            )
        }
    })
}

/// How a column or field is named in JSON: in quotes of its own if its case matters.
pub fn member_name(name: &str) -> Cow<'_, str> {
    if name.chars().any(char::is_uppercase) { quote_name(name) } else { name.into() }
}

/// Named values as a JSON object.
pub fn object<'a>(
    members: impl Iterator<Item = (impl AsRef<str>, &'a Type, Option<&'a Value>)>,
) -> Result<String> {
    let members = members
        .map(|(name, ty, value)| Ok(format!("{}: {}", string(name.as_ref()), format(ty, value)?)));
    Ok(format!("{{{}}}", members.collect::<Result<Vec<_>>>()?.join(", ")))
}

fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
