//! Arrays, dictionaries and records.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::error::invalid;
use crate::library::natives;
use crate::runtime::{Call, Container, FromValue, Function, Name, Native, Record, Value, equal};
use crate::{Cell, Result};

type Array = Rc<Container<Vec<Value>>>;
type Dictionary = Rc<Container<BTreeMap<Cell, Value>>>;

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "contains"("value set") => |call| {
        let (value, set): (Value, Array) = (call.get("value")?, call.get("set")?);
        for element in &set.items {
            let mismatch = || invalid!("value type {} does not match set type {}", value.type_name(), element.type_name());
            if equal(&value, element).ok_or_else(mismatch)? {
                return Ok(true);
            }
        }
        Ok(false)
    },
    "length"("<-arr") => |call| Ok(call.get::<Array>("arr")?.items.len() as i64),
};

pub(crate) static ARRAY: &[Native] = natives! {
    "concat"("<-arr v") => |call| Value::array([call.get::<Vec<Value>>("arr")?, call.get("v")?].concat()),
    "map"("<-arr fn") => |call| each_element(call, |_, result| Ok(Some(result))),
    "filter"("<-arr fn") => |call| each_element(call, |element, verdict| {
        Ok((Option::<bool>::convert(verdict)? == Some(true)).then(|| element.clone()))
    }),
};

pub(crate) static DICT: &[Native] = natives! {
    "get"("dict key default") => |call| {
        let found = call.get::<Dictionary>("dict")?.items.get(&call.get("key")?).cloned();
        Ok(found.unwrap_or(call.get("default")?))
    },
    "insert"("dict key value") => |call| {
        let mut items = call.get::<Dictionary>("dict")?.items.clone();
        items.insert(call.get("key")?, call.get("value")?);
        Value::dictionary(items)
    },
    "remove"("dict key") => |call| {
        let mut items = call.get::<Dictionary>("dict")?.items.clone();
        items.remove(&call.get("key")?);
        Value::dictionary(items)
    },
    "fromList"("pairs") => |call| {
        let entry = |pair: Record| {
            let member = |name| pair.get(name).cloned().ok_or_else(|| invalid!("each pair needs a key and a value"));
            Ok((Cell::convert(member("key")?)?, member("value")?))
        };
        Value::dictionary(call.get::<Vec<Record>>("pairs")?.into_iter().map(entry).collect::<Result<_>>()?)
    },
};

pub(crate) static RECORD: &[Native] = natives! {
    "get"("r key default") => |call| {
        let (record, key): (Record, Name) = (call.get("r")?, call.get("key")?);
        Ok(record.get(&key).cloned().unwrap_or(call.get::<Value>("default")?))
    },
};

/// Calls `fn` on each element, and collects what `keep` makes of the element and the result.
fn each_element(call: &Call, keep: fn(&Value, Value) -> Result<Option<Value>>) -> Result<Value> {
    let function: Function = call.get("fn")?;
    let (mut kept, mut bytes) = (Vec::new(), 0);
    for element in &call.get::<Array>("arr")?.items {
        let value =
            keep(element, function.apply(call.context, call.position, [("x", element.clone())])?)?;
        bytes += value.as_ref().map_or(0, Value::size_bytes);
        Value::check_size(bytes)?;
        kept.extend(value);
    }
    Value::array(kept)
}
