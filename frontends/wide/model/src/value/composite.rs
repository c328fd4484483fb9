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

/// How many parts `value` has, and the most that it takes to open one of them down to its innermost parts.
/// It allocates nothing. Of bytes that are not valid, it counts the parts before the fault.
pub fn count_parts(ty: &Type, value: &[u8]) -> (usize, usize) {
    let (mut own, mut inner) = (0, 0);
    if !ty.is_native() {
        visit_parts(ty, value, |part_type, part| {
            let (level, below) = count_parts(part_type, part.unwrap_or_default());
            (own, inner) = (own + 1, inner.max(level + below));
        });
    }
    (own, inner)
}

fn split(ty: &Type, value: &Value) -> Option<Vec<Option<Value>>> {
    let mut parts = Vec::new();
    visit_parts(ty, value, |_, part| parts.push(part.map(|part| value.slice_ref(part))))?;
    Some(parts)
}

/// `None` if the bytes are not valid.
fn visit_parts(
    ty: &Type,
    mut rest: &[u8],
    mut visit: impl FnMut(&Type, Option<&[u8]>),
) -> Option<()> {
    let take_length = |rest: &mut &[u8]| rest.split_off(..4).map(super::as_i64);
    let expected = match ty {
        Type::Vector(_, size) => Some(*size),
        _ if !ty.is_collection() || rest.is_empty() => None,
        _ => Some(usize::try_from(take_length(&mut rest)?).ok()? * ty.inner().count()),
    };
    let mut count = 0;
    while !rest.is_empty() {
        let part_type = ty.part(count)?;
        let length = match ty {
            Type::Vector(..) => {
                Some(packed_width(part_type).or_else(|| vint::take(&mut rest)?.try_into().ok())?)
            }
            _ => usize::try_from(take_length(&mut rest)?).ok(),
        };
        match length {
            Some(length) => visit(part_type, Some(rest.split_off(..length)?)),
            None => visit(part_type, None),
        }
        count += 1;
    }
    expected.is_none_or(|expected| expected == count).then_some(())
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
