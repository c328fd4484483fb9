//! Operators on documents, and those that take any value.

use super::function::{Args, Function, binary, named_or_bare, null_if, unary};
use crate::value::memory::{ALLOCATION_BYTES, ELEMENT_BYTES, FIELD_BYTES};
use crate::{Doc, Result, Text, Value, bail, doc};

pub(super) const FUNCTIONS: &[Function] = &[
    binary("$ne", |args| Ok((!args[0].equals(&args[1], args.collation())).into())),
    binary("$cmp", |args| Ok(Value::Int(args[0].compare(&args[1], args.collation()) as i32))),
    unary("$not", |args| Ok((!args[0].is_truthy()).into())),
    unary("$type", |args| Ok(args[0].type_name().into())),
    unary("$isNumber", |args| Ok(args[0].is_number().into())),
    unary("$objectToArray", |args| {
        null_if!(args[0]);
        let fields = document(args, 0, 40390)?;
        args.reserve(fields.len(), ELEMENT_BYTES + ALLOCATION_BYTES + 2 * FIELD_BYTES)?;
        Ok(fields.iter().map(|(name, value)| doc! { "k": name, "v": value }).collect())
    }),
    unary("$arrayToObject", array_to_object),
    named_or_bare("$getField", "field input?", |args| {
        let name = args.text(0, 3041704)?;
        Ok(if matches!(args[1], Value::Null | Value::Undefined) {
            Value::Null
        } else {
            args[1].get(name)
        })
    }),
    unary("$bsonSize", |args| {
        null_if!(args[0]);
        Ok(Value::count(document(args, 0, 31393)?.size()))
    }),
    unary("$binarySize", |args| match &args[0] {
        Value::Binary(_, bytes) => Ok(Value::count(bytes.len())),
        other if other.is_nullish() => Ok(Value::Null),
        _ => Ok(Value::count(args.text(0, 51276)?.len())),
    }),
    unary("$toHashedIndexKey", |args| Ok(super::hash::of(&args[0].clone().or_null()).into())),
    unary("$tsSecond", |args| timestamp_half(args, 32, 5687301)),
    unary("$tsIncrement", |args| timestamp_half(args, 0, 5687302)),
];

fn document<'a>(args: &'a Args<'_>, number: usize, code: i32) -> Result<&'a Doc> {
    args[number].as_doc().ok_or_else(|| args.wrong(code, "an object", &args[number]))
}

fn array_to_object(args: &Args<'_>) -> Result<Value> {
    null_if!(args[0]);
    let items = args.array(0, 40386)?;
    let field = |item: &Value| -> Result<(Text, Value)> {
        let (name, value, code) = match (&items[0], item) {
            (Value::Array(_), Value::Array(pair)) => match &pair[..] {
                [name, value] => (name.clone(), value.clone(), 40395),
                _ => return Err(args.wrong(40397, "pairs", item)),
            },
            (Value::Doc(_), Value::Doc(pair)) if pair.len() != 2 => {
                return Err(args.wrong(40392, "objects of k and v", item));
            }
            (Value::Doc(_), Value::Doc(pair)) if pair.contains("k") && pair.contains("v") => {
                (pair.get("k"), pair.get("v"), 40394)
            }
            (Value::Doc(_), Value::Doc(_)) => {
                return Err(args.wrong(40393, "objects of k and v", item));
            }
            (Value::Array(_), _) => return Err(args.wrong(40396, "only pairs", item)),
            (Value::Doc(_), _) => return Err(args.wrong(40391, "only objects", item)),
            _ => return Err(args.wrong(40398, "pairs or objects", item)),
        };
        match name {
            Value::String(name) if name.contains('\0') => {
                bail!(4940400, "a field name cannot hold a zero byte")
            }
            Value::String(name) => Ok((name, value)),
            other => Err(args.wrong(code, "string keys", &other)),
        }
    };
    Ok(Doc::merging(items.iter().map(field).collect::<Result<Vec<_>>>()?).into())
}

fn timestamp_half(args: &Args<'_>, shift: u32, code: i32) -> Result<Value> {
    null_if!(args[0]);
    let Value::Timestamp(bits) = args[0] else {
        return Err(args.wrong(code, "a timestamp", &args[0]));
    };
    Ok(Value::Long(((bits >> shift) as u32).into()))
}
