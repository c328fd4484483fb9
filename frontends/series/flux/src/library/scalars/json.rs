//! JSON in and out.

use std::rc::Rc;

use serde_json::Value as Json;

use crate::Result;
use crate::error::{bail, invalid};
use crate::library::natives;
use crate::runtime::{Native, Record, Value};

pub(crate) static ENCODE: &[Native] = natives! {
    "encode"("v") => |call| Ok(Value::Bytes(to_json(&call.get("v")?)?.to_string().as_bytes().into())),
};

pub(crate) static PARSE: &[Native] = natives! {
    "parse"("data") => |call| {
        from_json(serde_json::from_slice(&call.get::<Rc<[u8]>>("data")?).map_err(|error| invalid!("invalid JSON: {error}"))?)
    },
};

fn to_json(value: &Value) -> Result<Json> {
    let object = |members: Vec<(String, &Value)>| {
        let mut members: Vec<_> = members
            .into_iter()
            .map(|(name, value)| Ok((name, to_json(value)?)))
            .collect::<Result<_>>()?;
        members.sort_by(|left, right| left.0.cmp(&right.0));
        Ok(Json::Object(members.into_iter().collect()))
    };
    match value {
        Value::Record(record) => {
            object(record.iter().map(|(name, value)| (name.to_string(), value)).collect())
        }
        Value::Dictionary(entries) => {
            object(entries.items.iter().map(|(key, value)| (key.to_string(), value)).collect())
        }
        Value::Array(array) => array.items.iter().map(to_json).collect(),
        Value::Duration(_) | Value::Regex(_) => Ok(value.to_string().into()),
        Value::Bytes(bytes) => {
            Ok(base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes).into())
        }
        // JSON has one kind of number, and Flux prints a whole one without a fraction.
        &Value::Float(number) if number == number as i32 as f64 => Ok((number as i32).into()),
        _ => match value.to_cell() {
            Some(cell) => Ok(cell.to_json()),
            None => bail!("a {} cannot be encoded as JSON", value.type_name()),
        },
    }
}

fn from_json(json: Json) -> Result<Value> {
    Ok(match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => number.as_f64().map_or(Value::Null, Value::Float),
        Json::String(text) => text.into(),
        Json::Array(items) => {
            Value::array(items.into_iter().map(from_json).collect::<Result<_>>()?)?
        }
        Json::Object(members) => {
            let members =
                members.into_iter().map(|(name, value)| Ok((name.into(), from_json(value)?)));
            Record::new(members.collect::<Result<_>>()?)?.into()
        }
    })
}
