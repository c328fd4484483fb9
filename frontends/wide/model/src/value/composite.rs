//! Taking apart and putting together collections, tuples, user types and vectors.

use super::{Value, order, vint};
use crate::{Result, Type, invalid, require};

/// The parts of a composite value, in the order of [`Type::part`]. A tuple may hold fewer than its type has.
pub fn parts(ty: &Type, value: &Value) -> Result<Vec<Option<Value>>> {
    split(ty, value).ok_or_else(|| invalid!("the bytes are not a valid {ty}"))
}

/// The parts of a collection or vector, which are never null.
pub fn items(ty: &Type, value: &Value) -> Result<Vec<Value>> {
    parts(ty, value)?
        .into_iter()
        .map(|part| part.ok_or_else(|| invalid!("a {ty} cannot hold null")))
        .collect()
}

fn split(ty: &Type, value: &Value) -> Option<Vec<Option<Value>>> {
    let mut rest: &[u8] = value;
    let take_length = |rest: &mut &[u8]| rest.split_off(..4).map(super::as_i64);
    let expected = match ty {
        Type::Vector(_, size) => Some(*size),
        _ if !ty.is_collection() || rest.is_empty() => None,
        _ => Some(usize::try_from(take_length(&mut rest)?).ok()? * ty.inner().count()),
    };
    let mut parts = Vec::new();
    while !rest.is_empty() {
        let part_type = ty.part(parts.len())?;
        let length = match ty {
            Type::Vector(..) => {
                Some(packed_width(part_type).or_else(|| vint::take(&mut rest)?.try_into().ok())?)
            }
            _ => usize::try_from(take_length(&mut rest)?).ok(),
        };
        parts.push(match length {
            Some(length) => Some(value.slice_ref(rest.split_off(..length)?)),
            None => None,
        });
    }
    expected.is_none_or(|count| count == parts.len()).then_some(parts)
}

/// The width of an element that a vector stores without a length. Cassandra leaves out four fixed-width types.
fn packed_width(element: &Type) -> Option<usize> {
    match element {
        Type::TinyInt | Type::SmallInt | Type::Date | Type::Time => None,
        Type::Vector(inner, size) => packed_width(inner)?.checked_mul(*size),
        _ => element.width(),
    }
}

fn put_part(out: &mut Vec<u8>, part: Option<&Value>) {
    out.extend(part.map_or(-1, |part| part.len() as i32).to_be_bytes());
    out.extend_from_slice(part.map_or(&[], |part| part));
}

/// A tuple or user type value.
pub fn tuple<'a>(parts: impl IntoIterator<Item = Option<&'a Value>>) -> Value {
    let mut out = Vec::new();
    parts.into_iter().for_each(|part| put_part(&mut out, part));
    out.into()
}

/// A collection whose items are already in order.
pub fn collection<'a>(ty: &Type, items: impl IntoIterator<Item = &'a Value>) -> Value {
    let mut out = vec![0; 4];
    let count = items.into_iter().map(|item| put_part(&mut out, Some(item))).count()
        / ty.inner().count().max(1);
    out[..4].copy_from_slice(&(count as i32).to_be_bytes());
    out.into()
}

/// A composite value from parts as a user gave them: sets and maps are sorted, and the last of equal keys wins.
pub fn assemble(ty: &Type, parts: Vec<Option<Value>>) -> Result<Value> {
    if matches!(ty, Type::Tuple(_) | Type::User(_)) {
        return Ok(tuple(parts.iter().map(Option::as_ref)));
    }
    let items: Vec<Value> = parts
        .into_iter()
        .collect::<Option<_>>()
        .ok_or_else(|| invalid!("a {ty} cannot hold null"))?;
    match ty {
        Type::Set(key) | Type::Map(key, _) => {
            let mut entries: Vec<&[Value]> = items.chunks_exact(ty.inner().count()).rev().collect();
            entries.sort_by(|left, right| order::compare(key, &left[0], &right[0]));
            entries.dedup_by(|left, right| order::compare(key, &left[0], &right[0]).is_eq());
            Ok(collection(ty, entries.into_iter().flatten()))
        }
        Type::Vector(element, size) => {
            require!(items.len() == *size, "a {ty} needs {size} elements, not {}", items.len());
            let mut out = Vec::new();
            for item in &items {
                match packed_width(element) {
                    Some(width) => {
                        require!(item.len() == width, "a {ty} cannot hold an empty element")
                    }
                    None => vint::put(&mut out, item.len() as u64),
                }
                out.extend_from_slice(item);
            }
            Ok(out.into())
        }
        _ => Ok(collection(ty, &items)),
    }
}
