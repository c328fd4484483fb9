//! The shell's named values: `true`, `ObjectId("…")`, `ISODate("…")` and the like.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bson::oid::ObjectId;
use trefoil_common::calendar::{Local, day_number};

use super::syntax::USE_MONGOSH;
use crate::code::FAILED_TO_PARSE;
use crate::expr::parse_date;
use crate::value::Decimal;
use crate::{Result, Value, bail, error, suggestion};

const NAMES: &str = "true false null ObjectId ISODate Date NumberInt NumberLong NumberDecimal Timestamp UUID BinData RegExp MinKey MaxKey";

pub(super) fn is_known(name: &str) -> bool {
    NAMES.split(' ').any(|known| known == name)
}

pub(super) fn build(name: &str, arguments: &[Value], now: i64) -> Result<Value> {
    let first = arguments.first().unwrap_or(&Value::Missing);
    let second = arguments.get(1).unwrap_or(&Value::Missing);
    let whole = || first.as_str().map_or_else(|| first.truncated(), |text| text.parse().ok());
    let uuid = |uuid: bson::Uuid| Value::Binary(4, uuid.bytes().to_vec().into());
    let built = || match (name, first) {
        ("true" | "false", _) => Some((name == "true").into()),
        ("null" | "undefined", _) => Some(Value::Null),
        ("NaN" | "Infinity", _) => name.parse().ok().map(Value::Double),
        ("MinKey", _) => Some(Value::MinKey),
        ("MaxKey", _) => Some(Value::MaxKey),
        ("ObjectId", Value::Missing) => {
            // Its first four bytes are the time, by the database's clock.
            let mut bytes = ObjectId::new().bytes();
            bytes[..4].copy_from_slice(&((now / 1000) as u32).to_be_bytes());
            Some(Value::ObjectId(bytes.into()))
        }
        ("print" | "printjson", _) if second.is_missing() => first.clone().present(),
        ("ObjectId", _) => ObjectId::parse_str(first.as_str()?).ok().map(Value::ObjectId),
        ("Date.now", _) => Some(Value::Double(now as f64)),
        ("Date" | "ISODate", Value::Missing) => Some(Value::Date(now)),
        ("Date" | "ISODate", Value::String(text)) => parse_date(text, None).ok().map(Value::Date),
        ("Date" | "ISODate", _) if second.is_missing() => first.truncated().map(Value::Date),
        ("Date", _) => date_from_parts(arguments),
        ("NumberInt" | "Int32", _) => whole()?.try_into().ok().map(Value::Int),
        ("NumberLong" | "Long", _) => whole().map(Value::Long),
        ("Double", _) => first.as_f64().map(Value::Double),
        ("NumberDecimal" | "Decimal128", _) => {
            Decimal::parse(first.as_str().unwrap_or(&first.to_string())).map(Value::from)
        }
        ("Timestamp", _) => {
            let halves = if first.as_doc().is_some() {
                [first.get("t"), first.get("i")]
            } else {
                [first.clone(), second.clone()]
            };
            let [seconds, counter] =
                halves.map(|half| u32::try_from(half.as_whole().unwrap_or(0)).ok().map(u64::from));
            Some(Value::Timestamp(seconds? << 32 | counter?))
        }
        ("UUID", Value::Missing) => Some(uuid(bson::Uuid::new())),
        ("UUID", _) => bson::Uuid::parse_str(first.as_str()?).ok().map(uuid),
        ("BinData", _) => Some(Value::Binary(
            first.as_whole()?.try_into().ok()?,
            BASE64_STANDARD.decode(second.as_str()?).ok()?.into(),
        )),
        ("RegExp", Value::String(pattern)) => {
            let options = second.as_str().unwrap_or("");
            (!pattern.contains('\0') && !options.contains('\0'))
                .then(|| Value::Regex(Arc::new((pattern.clone(), options.into()))))
        }
        _ => None,
    };
    match built() {
        Some(value) => Ok(value),
        None if is_known(name) => {
            bail!(FAILED_TO_PARSE, "{name} cannot be made from {first}")
        }
        None => Err(error!(
            FAILED_TO_PARSE,
            "'{name}' is not defined; {USE_MONGOSH}{}",
            suggestion(name, NAMES.split(' '))
        )),
    }
}

/// `new Date(year, month, day, …)` in UTC. JavaScript counts months from 0.
fn date_from_parts(parts: &[Value]) -> Option<Value> {
    let part = |number: usize, default: i32| {
        parts.get(number).map_or(Some(default), Value::as_i32).map(i64::from)
    };
    let day = day_number(part(0, 0)?, part(1, 0)? + 1, part(2, 1)?);
    let millis = ((part(3, 0)? * 60 + part(4, 0)?) * 60 + part(5, 0)?) * 1000 + part(6, 0)?;
    Local::at(day, millis).map(|local| Value::Date(local.0))
}
