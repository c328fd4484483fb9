//! From Rust values to CQL values. Serde describes the value first; the column's type then decides its bytes.

use serde::Serialize;
use serde_value::Value as Tree;

use super::{Value, checked, composite, text};
use crate::{Result, Type, invalid};

/// A Rust value that has not met its CQL type yet.
#[derive(Clone, Debug)]
pub struct Input(Tree);

impl Input {
    /// Captures any serializable value.
    pub fn new(value: &(impl Serialize + ?Sized)) -> Result<Input> {
        serde_value::to_value(value)
            .map(|tree| Input(unwrapped(tree)))
            .map_err(|cause| invalid!("{cause}"))
    }

    /// Whether this is a struct or a map.
    pub fn has_fields(&self) -> bool {
        matches!(self.0, Tree::Map(_))
    }

    /// The named fields of a struct or map.
    pub fn into_fields(self) -> Result<Vec<(String, Input)>> {
        let Tree::Map(fields) = self.0 else { return Err(invalid!("expected a struct or a map")) };
        let named = fields.into_iter().map(|(name, value)| match name {
            Tree::String(name) => Ok((name, Input(unwrapped(value)))),
            _ => Err(invalid!("field names must be strings")),
        });
        named.collect()
    }

    /// The items of a tuple or sequence; nothing for `()`; any other value by itself.
    pub fn into_items(self) -> Vec<Input> {
        match self.0 {
            Tree::Seq(items) => items.into_iter().map(|item| Input(unwrapped(item))).collect(),
            Tree::Unit => Vec::new(),
            single => vec![Input(single)],
        }
    }

    /// The same as [`Input::encode`], for a value that may be needed again.
    pub fn to_value(&self, ty: &Type) -> Result<Option<Value>> {
        Ok(Some(match (&self.0, ty) {
            (Tree::String(string), Type::Text) => super::text(string),
            (Tree::I64(number), Type::BigInt | Type::Timestamp) => super::bigint(*number),
            (Tree::I32(number), Type::Int) => super::int(*number),
            _ => return self.clone().encode(ty),
        }))
    }

    /// The value as a `ty`, or null for `None`.
    pub fn encode(self, ty: &Type) -> Result<Option<Value>> {
        let part = |position: usize, tree: Tree| match ty.part(position) {
            Some(part_type) => Input(unwrapped(tree)).encode(part_type),
            None => Err(invalid!("too many items for a {ty}")),
        };
        let parts = match (self.0, ty) {
            (Tree::Unit | Tree::Option(None), _) => return Ok(None),
            (Tree::Bytes(bytes), _) => return checked(ty, bytes.into()).map(Some),
            (Tree::String(string), _) if ty.is_native() => {
                return text::parse(ty, &string).map(Some);
            }
            (Tree::Char(symbol), _) if ty.is_text() => {
                return text::parse(ty, &symbol.to_string()).map(Some);
            }
            (Tree::Bool(truth), Type::Boolean) => return Ok(Some(super::boolean(truth))),
            (Tree::F64(number), Type::Double) => return Ok(Some(super::double(number))),
            (tree @ Tree::Seq(_), Type::Blob) => {
                let bytes: Vec<u8> = tree
                    .deserialize_into()
                    .map_err(|cause| invalid!("a blob needs bytes: {cause}"))?;
                return Ok(Some(bytes.into()));
            }
            (Tree::Seq(items), _) if !ty.is_native() && !matches!(ty, Type::Map(..)) => items
                .into_iter()
                .enumerate()
                .map(|(position, item)| part(position, item))
                .collect::<Result<_>>()?,
            (Tree::Map(entries), Type::Map(..)) => entries
                .into_iter()
                .flat_map(|(key, value)| [part(0, key), part(1, value)])
                .collect::<Result<_>>()?,
            (tree @ Tree::Map(_), Type::User(user)) => {
                let mut parts = vec![None; user.fields.len()];
                for (name, input) in Input(tree).into_fields()? {
                    let (position, field) = user
                        .field(&name)
                        .ok_or_else(|| invalid!("type {ty} has no field {name}"))?;
                    parts[position] = input.encode(&field.ty)?;
                }
                parts
            }
            (tree, _) => {
                let digits = digits(&tree)
                    .filter(|_| ty.is_number() || matches!(ty, Type::Timestamp | Type::Time));
                let digits = digits.ok_or_else(|| {
                    invalid!("{} is not a {ty}", crate::excerpt(&format!("{tree:?}")))
                })?;
                return text::parse(ty, &digits).map(Some);
            }
        };
        composite::assemble(ty, parts).map(Some)
    }
}

fn unwrapped(tree: Tree) -> Tree {
    match tree {
        Tree::Option(Some(inner)) | Tree::Newtype(inner) => unwrapped(*inner),
        plain => plain,
    }
}

/// Numbers go through text, so that one parser decides what fits each type.
fn digits(tree: &Tree) -> Option<String> {
    Some(match tree {
        Tree::I8(number) => number.to_string(),
        Tree::I16(number) => number.to_string(),
        Tree::I32(number) => number.to_string(),
        Tree::I64(number) => number.to_string(),
        Tree::U8(number) => number.to_string(),
        Tree::U16(number) => number.to_string(),
        Tree::U32(number) => number.to_string(),
        Tree::U64(number) => number.to_string(),
        Tree::F32(number) => number.to_string(),
        Tree::F64(number) => number.to_string(),
        _ => return None,
    })
}
