//! Conversions between types. Null stays null.

use crate::error::{bail, invalid};
use crate::library::natives;
use crate::runtime::{Call, FromValue, Name, Native, Stream, Value};
use crate::syntax::parse_time;
use crate::time::Duration;
use crate::{Cell, Error, Kind, Result};

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "float"("v") => |call| convert(call.get("v")?, Kind::Float),
    "int"("v") => |call| convert(call.get("v")?, Kind::Int),
    "string"("v") => |call| convert(call.get("v")?, Kind::String),
    "uint"("v") => |call| convert(call.get("v")?, Kind::UInt),
    "bool"("v") => |call| convert(call.get("v")?, Kind::Bool),
    "time"("v") => |call| convert(call.get("v")?, Kind::Time),
    "duration"("v") => |call| duration(call.get("v")?),
    "bytes"("v") => |call| match call.get("v")? {
        Value::String(text) => Ok(Value::Bytes(text.as_bytes().into())),
        same @ Value::Bytes(_) => Ok(same),
        other => Err(cannot(&other, "bytes")),
    },
    "display"("v") => |call| Ok(call.get::<Value>("v")?.to_string()),
    "toFloat"("<-tables") => |call| convert_values(call, Kind::Float),
    "toInt"("<-tables") => |call| convert_values(call, Kind::Int),
    "toString"("<-tables") => |call| convert_values(call, Kind::String),
    "toUInt"("<-tables") => |call| convert_values(call, Kind::UInt),
    "toBool"("<-tables") => |call| convert_values(call, Kind::Bool),
    "toTime"("<-tables") => |call| convert_values(call, Kind::Time),
    "die"("msg") => |call| Err::<Value, _>(invalid!("{}", call.get::<Name>("msg")?)),
};

pub(crate) static ARRAY: &[Native] = natives! {
    "toFloat"("<-arr") => |call| convert_elements(call, |value| convert(value, Kind::Float)),
    "toInt"("<-arr") => |call| convert_elements(call, |value| convert(value, Kind::Int)),
    "toString"("<-arr") => |call| convert_elements(call, |value| convert(value, Kind::String)),
    "toUInt"("<-arr") => |call| convert_elements(call, |value| convert(value, Kind::UInt)),
    "toBool"("<-arr") => |call| convert_elements(call, |value| convert(value, Kind::Bool)),
    "toTime"("<-arr") => |call| convert_elements(call, |value| convert(value, Kind::Time)),
    "toDuration"("<-arr") => |call| convert_elements(call, duration),
};

pub(crate) static TYPES: &[Native] = natives! {
    "isType"("v type") => |call| Ok(*call.get::<Value>("v")?.type_name() == *call.get::<Name>("type")?),
    "isNumeric"("v") => |call| Ok(matches!(call.get("v")?, Value::Int(_) | Value::UInt(_) | Value::Float(_))),
};

fn cannot(value: &Value, target: &str) -> Error {
    match value.to_cell() {
        Some(cell) => {
            invalid!("cannot convert {} {:?} to {target}", value.type_name(), cell.to_string())
        }
        None => invalid!("cannot convert {} to {target}", value.type_name()),
    }
}

fn convert(value: Value, kind: Kind) -> Result<Value> {
    let whole = match value {
        Value::Null => return Ok(value),
        Value::Int(number) | Value::Time(number) => Some(number),
        Value::UInt(number) => Some(number as i64),
        Value::Bool(flag) => Some(flag.into()),
        Value::Duration(duration) => Some(duration.approximate()),
        _ => None,
    };
    let converted = match (kind, &value) {
        (Kind::String, Value::Bytes(bytes)) => str::from_utf8(bytes).ok().map(Value::from),
        (Kind::String, Value::String(_) | Value::Float(_) | Value::Regex(_)) => {
            Some(value.to_string().into())
        }
        (Kind::String, _) => whole.map(|_| value.to_string().into()),
        (Kind::Float, Value::String(text)) => text.parse().ok().map(Value::Float),
        (Kind::Int, Value::String(text)) => text.parse().ok().map(Value::Int),
        (Kind::UInt, Value::String(text)) => text.parse().ok().map(Value::UInt),
        (Kind::Bool, Value::String(text)) => text.parse().ok().map(Value::Bool),
        (Kind::Time, Value::String(text)) => parse_time(text).map(Value::Time),
        (Kind::Float, &Value::Float(number)) => Some(number.into()),
        (Kind::Int, &Value::Float(number)) => Some(Value::Int(number as i64)),
        (Kind::UInt, &Value::Float(number)) if number < 0.0 => {
            Some(Value::UInt(number as i64 as u64))
        }
        (Kind::UInt, &Value::Float(number)) => Some(Value::UInt(number as u64)),
        (Kind::Bool, &Value::Float(number)) => {
            [0.0, 1.0].contains(&number).then_some(Value::Bool(number == 1.0))
        }
        (Kind::Float, &Value::UInt(number)) => Some(Value::Float(number as f64)),
        (Kind::Float | Kind::Bool | Kind::Time, Value::Duration(_))
        | (Kind::Time, Value::Bool(_)) => None,
        (Kind::Float | Kind::Bool, Value::Time(_)) | (Kind::Null, _) => None,
        (Kind::Float, _) => whole.map(|number| Value::Float(number as f64)),
        (Kind::Int, _) => whole.map(Value::Int),
        (Kind::UInt, _) => whole.map(|number| Value::UInt(number as u64)),
        (Kind::Bool, _) => {
            whole.filter(|number| matches!(number, 0 | 1)).map(|number| Value::Bool(number == 1))
        }
        (Kind::Time, _) => whole.map(Value::Time),
    };
    converted.ok_or_else(|| cannot(&value, kind.name()))
}

fn duration(value: Value) -> Result<Value> {
    Ok(match value {
        Value::Null | Value::Duration(_) => value,
        Value::String(text) => text.parse::<Duration>()?.into(),
        Value::Int(number) => Duration::exact(number).into(),
        Value::UInt(number) => Duration::exact(number as i64).into(),
        other => bail!("cannot convert {} to duration", other.type_name()),
    })
}

fn convert_values(call: &Call, kind: Kind) -> Result<Stream> {
    call.tables()?.regroup_if_keyed(call, vec!["_value".into()], move |_, mut table| {
        for column in table.columns.iter_mut().filter(|column| column.name() == "_value") {
            column.change(kind, |cell| Cell::convert(convert(cell.into(), kind)?))?;
        }
        Ok(table)
    })
}

fn convert_elements(call: &Call, convert: fn(Value) -> Result<Value>) -> Result<Value> {
    Value::array(call.get::<Vec<Value>>("arr")?.into_iter().map(convert).collect::<Result<_>>()?)
}
