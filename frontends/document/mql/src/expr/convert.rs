//! `$convert` and its shorthands.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use bson::oid::ObjectId;

use super::function::{Args, Function, named, null_if, unary};
use super::printing;

use crate::code::{BAD_VALUE, CONVERSION_FAILURE, FAILED_TO_PARSE};
use crate::value::{Decimal, TYPE_NAMES};
use crate::{Result, Value, bail, ensure, error};

const UUID_SUBTYPE: u8 = 4;

pub(super) const FUNCTIONS: &[Function] = &[
    named("$convert", "input to onError? onNull? format? byteOrder?", convert_operator),
    unary("$toBool", |args| shorthand(args, "bool")),
    unary("$toInt", |args| shorthand(args, "int")),
    unary("$toLong", |args| shorthand(args, "long")),
    unary("$toDouble", |args| shorthand(args, "double")),
    unary("$toDecimal", |args| shorthand(args, "decimal")),
    unary("$toDate", |args| shorthand(args, "date")),
    unary("$toString", |args| shorthand(args, "string")),
    unary("$toObjectId", |args| shorthand(args, "objectId")),
    unary("$toUUID", |args| {
        null_if!(args[0]);
        Target { name: "binData", subtype: UUID_SUBTYPE, format: "uuid", big_endian: false }
            .convert(&args[0])
    }),
];

pub(super) struct Target<'a> {
    name: &'a str,
    subtype: u8,
    /// How binary data is written as text.
    format: &'a str,
    big_endian: bool,
}

fn shorthand(args: &Args<'_>, name: &str) -> Result<Value> {
    null_if!(args[0]);
    Target::named(name).convert(&args[0])
}

fn convert_operator(args: &Args<'_>) -> Result<Value> {
    let to = args[1].get("type").present().unwrap_or_else(|| args[1].clone());
    let known = TYPE_NAMES
        .iter()
        .find(|(code, name)| to.as_str() == Some(name) || to.as_whole() == Some((*code).into()));
    let code = if to.as_str().is_some() { BAD_VALUE } else { FAILED_TO_PARSE };
    ensure!(known.is_some() || to.is_nullish(), code, "$convert does not know the type {to}");
    if args[0].is_nullish() {
        return Ok(args.given(3).cloned().unwrap_or(Value::Null));
    }
    let Some(&(_, name)) = known else { return Ok(Value::Null) };
    let subtype = args[1].get("subtype").present().unwrap_or(Value::Int(0));
    let subtype =
        subtype.as_whole().ok_or_else(|| args.wrong(4341108, "a whole subtype", &subtype))?;
    let subtype = u8::try_from(subtype)
        .map_err(|_| error!(4341107, "the subtype of $convert must be from 0 to 255"))?;
    let target = Target {
        name,
        subtype,
        format: args[4].as_str().unwrap_or(""),
        big_endian: match args.given(5).map(|_| args.text(5, 9130001)).transpose()? {
            None | Some("little") => false,
            Some("big") => true,
            Some(other) => {
                bail!(9130002, "the byteOrder of $convert is 'big' or 'little', not '{other}'")
            }
        },
    };
    match (target.convert(&args[0]), args.given(2)) {
        (Err(failure), Some(fallback)) if failure.code() == CONVERSION_FAILURE => {
            Ok(fallback.clone())
        }
        (outcome, _) => outcome,
    }
}

impl<'a> Target<'a> {
    pub(super) fn named(name: &'a str) -> Self {
        Self { name, subtype: 0, format: "auto", big_endian: false }
    }

    pub(super) fn convert(&self, input: &Value) -> Result<Value> {
        let converted = match (self.name, input) {
            (name, _) if name == input.type_name() && !matches!(name, "binData" | "regex") => {
                Some(input.clone())
            }
            ("bool", _) => Some(input.is_truthy().into()),
            ("string", Value::Binary(subtype, bytes)) => {
                self.binary_text(*subtype, bytes)?.map(Value::from)
            }
            ("string", _) => {
                input.check_limits().and_then(|()| printing::text(input))?.map(Value::from)
            }
            ("binData", _) => {
                self.binary(input)?.map(|bytes| Value::Binary(self.subtype, bytes.into()))
            }
            ("objectId", Value::String(text)) => {
                ObjectId::parse_str(&**text).ok().map(Value::ObjectId)
            }
            ("date", Value::String(text)) => Some(Value::Date(super::parse_date(text, None)?)),
            ("date", Value::Int(_)) | ("int", Value::Date(_)) => None,
            ("date", _) => input.as_instant().or_else(|| input.truncated()).map(Value::Date),
            ("int" | "long" | "double" | "decimal", _) => self.number(input),
            _ => None,
        };
        converted.ok_or_else(|| {
            error!(
                CONVERSION_FAILURE,
                "cannot convert {input} from {} to {}, and there is no onError",
                input.type_name(),
                self.name
            )
        })
    }

    fn number(&self, input: &Value) -> Option<Value> {
        let number = match (input, self.name) {
            (Value::Bool(flag), _) => Value::Int((*flag).into()),
            (Value::Date(millis), _) => Value::Long(*millis),
            (Value::String(text), "int" | "long") => Value::Long(text.parse().ok()?),
            (Value::String(text), "double") => {
                Value::Double(text.parse().ok().filter(|number: &f64| {
                    number.is_finite() || !text.contains(char::is_numeric)
                })?)
            }
            (Value::String(text), _) => Decimal::parse(text)?.into(),
            (Value::Binary(_, bytes), _) => self.number_from_bytes(bytes.to_vec())?,
            _ => input.clone(),
        };
        Some(match self.name {
            "int" => Value::Int(number.truncated()?.try_into().ok()?),
            "long" => Value::Long(number.truncated()?),
            "double" => Value::Double(number.as_f64()?),
            _ => number.as_decimal()?.into(),
        })
    }

    fn number_from_bytes(&self, mut bytes: Vec<u8>) -> Option<Value> {
        if self.big_endian {
            bytes.reverse();
        }
        Some(match (self.name, bytes.len()) {
            ("double", 4) => f64::from(f32::from_le_bytes(*bytes.first_chunk()?)).into(),
            ("double", 8) => f64::from_le_bytes(*bytes.first_chunk()?).into(),
            ("int" | "long", 1 | 2 | 4) | ("long", 8) => {
                let sign = i64::from(*bytes.last()? as i8) >> 7;
                bytes.iter().rev().fold(sign, |number, &byte| number << 8 | i64::from(byte)).into()
            }
            _ => return None,
        })
    }

    fn binary(&self, input: &Value) -> Result<Option<Vec<u8>>> {
        let ordered = |bytes: &[u8]| {
            if self.big_endian { bytes.iter().rev().copied().collect() } else { bytes.to_vec() }
        };
        Ok(match (input, self.format) {
            (Value::Binary(subtype, bytes), _) if *subtype == self.subtype => Some(bytes.to_vec()),
            (Value::Int(number), _) => Some(ordered(&number.to_le_bytes())),
            (Value::Long(number), _) => Some(ordered(&number.to_le_bytes())),
            (Value::Double(number), _) => Some(ordered(&number.to_le_bytes())),
            (Value::String(_), format) if (format == "uuid") != (self.subtype == UUID_SUBTYPE) => {
                None
            }
            (Value::String(text), "uuid") => {
                bson::Uuid::parse_str(&**text).ok().map(|uuid| uuid.bytes().to_vec())
            }
            (Value::String(text), "base64") => BASE64_STANDARD.decode(&**text).ok(),
            (Value::String(text), "base64url") => {
                BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
            }
            (Value::String(text), "hex") => hex::decode(&**text).ok(),
            (Value::String(text), "utf8") => Some(str::as_bytes(text).to_vec()),
            (Value::String(_), _) => bail!(4341115, "$convert to binData needs a format"),
            _ => None,
        })
    }

    fn binary_text(&self, subtype: u8, bytes: &[u8]) -> Result<Option<String>> {
        Ok(match self.format {
            "uuid" | "auto" if subtype == UUID_SUBTYPE => {
                bytes.try_into().ok().map(|bytes| bson::Uuid::from_bytes(bytes).to_string())
            }
            "base64" | "auto" => Some(BASE64_STANDARD.encode(bytes)),
            "base64url" => Some(BASE64_URL_SAFE_NO_PAD.encode(bytes)),
            "hex" => Some(hex::encode_upper(bytes)),
            "utf8" => String::from_utf8(bytes.to_vec()).ok(),
            "uuid" => None,
            _ => bail!(4341115, "$convert from binData needs a format"),
        })
    }
}
